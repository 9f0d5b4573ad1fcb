"""A photo or a video as the frames, readings and intrinsics that the pipeline takes."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from datetime import datetime, timedelta
from itertools import chain
from pathlib import Path

from insulator_detector.frames.capture import Capture, Lens
from insulator_detector.frames.card import is_video
from insulator_detector.frames.frame import Frame
from insulator_detector.frames.photo_tags import read_capture
from insulator_detector.frames.photos import read_photo
from insulator_detector.inspection.intrinsics import Intrinsics
from insulator_detector.inspection.readings import Fix, Gimbal, Range, Reading, Utc
from insulator_detector.inspection.rotations import from_angles

# An equivalent focal length is rounded, and video is often cropped by a few percent more.
_NOMINAL_FOCAL_DOUBT = 0.05
# Older drones write a subtitle a second, and a pose is interpolated towards the next one.
_READ_AHEAD_NS = 1_100_000_000


@dataclass(frozen=True)
class Shot:
    frame: Frame
    readings: list[Reading]
    """Those that no earlier shot of the same file carried."""
    intrinsics: Intrinsics | None
    local_time: str = ""
    done: float = 1.0
    """The part of its file that has been read."""


def read_file_header(path: Path) -> Capture | None:
    """A photo's tags, or None for a video. Raises InputError for anything else."""
    if not is_video(path):
        return read_capture(path)
    # Loading FFmpeg takes time that a card of photos does not need.
    from insulator_detector.frames.video import read_header

    read_header(path)
    return None


def photo_shot(path: Path, capture: Capture) -> Shot:
    stamp_ns = capture.clock_ns or capture.utc_ns or 0
    frame = Frame(read_photo(path), stamp_ns, capture.camera, still=True, source=str(path))
    intrinsics = _intrinsics(capture.lens, frame.image.shape[1], frame.image.shape[0])
    local_time = iso_time(stamp_ns) if stamp_ns and capture.utc_ns is None else ""
    return Shot(frame, readings_of(capture, stamp_ns), intrinsics, local_time)


def video_shots(path: Path, max_fps: float) -> Iterator[Shot]:
    """Raises InputError after the last readable frame of a damaged file."""
    from insulator_detector.frames.video import read_cues, read_header, read_pictures, timecode

    length_ns, clock_ns = read_header(path)
    pictures = read_pictures(path, max_fps)
    first = next(pictures)
    height, width = first.image.shape[:2]
    cues = deque(read_cues(path, width, height))
    starts = (cue.capture.clock_ns - cue.offset_ns for cue in cues if cue.capture.clock_ns)
    start_ns = max(next(starts, clock_ns or 0), 0)
    lenses, lens = cues.copy(), None
    for picture in chain([first], pictures):
        offset_ns, readings = picture.offset_ns, []
        while cues and cues[0].offset_ns <= offset_ns + _READ_AHEAD_NS:
            cue = cues.popleft()
            readings += readings_of(cue.capture, start_ns + cue.offset_ns)
        # Subtitles round their times to a millisecond.
        while lenses and lenses[0].offset_ns <= offset_ns + 10**6:
            lens = lenses.popleft().capture.lens
        stamp_ns, source = start_ns + offset_ns, f"{path} at {timecode(offset_ns)}"
        yield Shot(
            Frame(picture.image, stamp_ns, "video", source=source),
            readings,
            _intrinsics(lens, width, height),
            iso_time(stamp_ns) if start_ns else "",
            min(offset_ns / length_ns, 1.0) if length_ns > 0 else 0.0,
        )


def readings_of(capture: Capture, stamp_ns: int) -> list[Reading]:
    readings: list[Reading] = []
    if capture.utc_ns is not None:
        readings.append(Utc(stamp_ns, capture.utc_ns))
    if capture.place:
        readings.append(Fix(stamp_ns, *astuple(capture.place)))
    if aim := capture.aim:
        turn = from_angles(*map(math.radians, (aim.roll_deg, -aim.pitch_deg, 90 - aim.yaw_deg)))
        readings.append(Gimbal(stamp_ns, turn, "east" if aim.from_north else "unknown"))
    if capture.range_m:
        readings.append(Range(stamp_ns, capture.range_m))
    return readings


def _intrinsics(lens: Lens | None, width: int, height: int) -> Intrinsics | None:
    if lens is None:
        return None
    doubt = Intrinsics.focal_doubt if lens.distortion else _NOMINAL_FOCAL_DOUBT
    pinhole = lens.fx, lens.fy, lens.cx, lens.cy
    return Intrinsics(width, height, *pinhole, lens.distortion, focal_doubt=doubt)


def iso_time(clock_ns: int) -> str:
    """A camera's clock, to the second and without a zone."""
    return (datetime(1970, 1, 1) + timedelta(seconds=clock_ns // 10**9)).isoformat()
