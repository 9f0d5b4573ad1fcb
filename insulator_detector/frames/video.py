"""Video files as upright BGR pictures, with the telemetry that the drone wrote beside or inside."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from numpy.typing import NDArray

from insulator_detector.errors import InputError
from insulator_detector.frames.capture import clock_ns
from insulator_detector.frames.limits import MAX_PIXELS, check_size
from insulator_detector.frames.subtitles import Cue, parse_cues, read_srt

# FFmpeg picks a reader by content, and a playlist would have it open other files and addresses.
_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpegts",
    "protocol_whitelist": "none",
    "max_pixels": str(MAX_PIXELS),
}
# A file's stated length may include a sound track that runs a little longer.
_END_SLACK_NS = 10**9


@dataclass(frozen=True)
class Picture:
    offset_ns: int
    """From the start of the video."""
    image: NDArray[np.uint8]


def read_pictures(path: Path, max_fps: float) -> Iterator[Picture]:
    """Evenly thinned to `max_fps`. After the last readable one, damage raises InputError."""
    with _opened(path) as (container, stream):
        # With frame threads, FFmpeg swallows errors near the end of a file.
        stream.codec_context.thread_type = "SLICE"
        start, last_ns, due_ns, damaged_ns = stream.start_time or 0, -1, 0.0, []
        for frame in _decoded(container, stream):
            if frame is None or frame.is_corrupt:
                damaged_ns.append(max(last_ns, 0))
            if frame is None or frame.pts is None:
                continue
            offset_ns = int((frame.pts - start) * stream.time_base * 10**9)
            if offset_ns <= last_ns:
                continue
            last_ns = offset_ns
            # A millisecond's grace, since containers round their times.
            if offset_ns + 10**6 >= due_ns:
                due_ns = max(due_ns + 1e9 / max_fps, offset_ns)
                image = np.rot90(frame.to_ndarray(format="bgr24"), _quarter_turns(frame))
                yield Picture(offset_ns, cast("NDArray[np.uint8]", np.ascontiguousarray(image)))
        remedy = "copy it from the camera again"
        if last_ns < 0:
            raise InputError(f"{path} holds no picture that can be decoded; {remedy}")
        length_ns = _length_ns(container, stream)
        if last_ns + _END_SLACK_NS + 1e9 / (stream.average_rate or 1) < length_ns:
            raise InputError(
                f"{path} is cut short at {timecode(last_ns)} of {timecode(length_ns)}; {remedy}"
            )
        if damaged_ns:
            raise InputError(f"{path} is damaged, first at {timecode(damaged_ns[0])}; {remedy}")


def read_cues(path: Path, width: int, height: int) -> list[Cue]:
    """From the SRT file of the same name, or else from the video's own subtitle track."""
    for suffix in (".SRT", ".srt"):
        if (beside := path.with_suffix(suffix)).is_file():
            if cues := parse_cues(read_srt(beside), width, height):
                return cues
            break
    return parse_cues(_subtitle_track(path), width, height)


def read_header(path: Path) -> tuple[int, int | None]:
    """The length, and the camera's clock at the start.

    MP4 defines that time as UTC, but many cameras write local time, so its zone is unknown.
    """
    with _opened(path) as (container, stream):
        fields = re.findall(r"\d{1,4}", container.metadata.get("creation_time", ""))
        return _length_ns(container, stream), clock_ns(*fields[:6])


def timecode(offset_ns: int) -> str:
    """Minutes and seconds, as a player shows them."""
    minutes, tenths = divmod(offset_ns // 10**8, 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def _quarter_turns(frame: Any) -> int:
    try:
        return round(float(frame.rotation) / 90)
    except ValueError:
        # A damaged display matrix has no angle.
        return 0


def _length_ns(container: Any, stream: Any) -> int:
    if stream.duration:
        return int(stream.duration * stream.time_base * 10**9)
    return int(container.duration or 0) * 1000


def _decoded(container: Any, stream: Any) -> Iterator[Any]:
    """Each frame, and None for each packet that is lost. Decoding goes on behind the damage."""
    try:
        for packet in container.demux(stream):
            try:
                yield from packet.decode()
            except av.FFmpegError:
                yield None
    except av.FFmpegError:
        yield None


def _subtitle_track(path: Path) -> Iterator[tuple[int, str]]:
    # Damage ends the telemetry, and is reported with the pictures.
    with _opened(path) as (container, _), suppress(av.FFmpegError):
        for track in container.streams.subtitles[:1]:
            for packet in container.demux(track):
                if packet.pts is not None:
                    text = bytes(packet).decode(errors="replace")
                    yield int(packet.pts * track.time_base * 10**9), text + "\n"


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    try:
        if path.stat().st_size == 0:
            raise InputError(f"{path} is empty; copy it from the camera again")
        with (
            path.open("rb") as file,
            av.open(file, "r", options=_OPTIONS) as container,
        ):
            stream = container.streams.best("video")
            decoder: Any = stream and stream.codec_context
            if not decoder:
                raise InputError(
                    f"{path} has no whole video track; copy it again, or use H.264 or H.265"
                )
            check_size(decoder.width, decoder.height, str(path))
            decoder.options = {"max_pixels": str(MAX_PIXELS)}
            yield container, stream
    except av.FFmpegError as error:
        raise InputError(
            f"{path} is not a whole MP4, MOV, MKV, AVI or TS video; copy it from the camera again, "
            "or repair it if power was lost while recording"
        ) from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} has tags that are not UTF-8; save it again without them"
        ) from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}; check the card") from error
