"""H.264 and H.265 packets to pictures. No picture is given that was built on a lost one."""

from collections import deque
from contextlib import suppress
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from insulator_detector.errors import InputError
from insulator_detector.frames.h264 import FrameNumbers, unit_starts
from insulator_detector.frames.limits import MAX_PIXELS

# Several times the largest keyframe of an 8K stream.
_MAX_PENDING_BYTES = 2**25

Picture = tuple[int, NDArray[np.uint8]]


class VideoStream:
    """`codec` is h264 or hevc. With `chunked`, data may be cut anywhere, not only between frames.

    The end of such a frame shows only when the next begins, so it comes out one frame late.
    """

    def __init__(self, codec: str, *, chunked: bool) -> None:
        self.codec = codec
        self._chunked = chunked
        self._context: Any = av.CodecContext.create(codec, "r")
        self._context.options = {"err_detect": "explode", "max_pixels": str(MAX_PIXELS)}
        self._reformatter = VideoReformatter()
        self._numbers = FrameNumbers()
        self._parameter_sets = b""
        self._is_running: bool = False
        self._key_pending: bool = False
        self._forget_chunks()

    def decode(self, data: bytes, stamp_ns: int) -> list[Picture]:
        """The pictures that are now complete, each with the stamp of its own data."""
        packets = self._join(data, stamp_ns) if self._chunked else [(data, stamp_ns)]
        pictures = [picture for packet in packets for picture in self._decode(*packet)]
        if not (pictures or self._is_running or self._holds_start(data, packets)):
            raise InputError(
                f"the {self.codec} stream lost packets or began between keyframes, so it waits for "
                "the next keyframe; check the link, and have the camera send one every second"
            )
        return pictures

    def flush(self) -> list[Picture]:
        """The pictures still held back at the end of the stream."""
        packets = self._join(None, 0) if self._chunked else []
        return [picture for packet in packets for picture in self._decode(*packet)] + self._stop()

    def lost(self) -> None:
        self._forget_chunks()
        self._stop()

    def _holds_start(self, data: bytes, packets: list[tuple[bytes, int]]) -> bool:
        """Whether silence is only the wait for the rest of a keyframe."""
        if not self._chunked:
            return bool(self._parameter_sets) and self._parameter_sets.endswith(data or b"\xff")
        self._key_pending = self._kinds(data)[1] or (self._key_pending and not packets)
        return self._key_pending

    def _decode(self, data: bytes, stamp_ns: int) -> list[Picture]:
        has_picture, is_key = self._kinds(data)
        if has_picture is False:
            # Some encoders send parameter sets by themselves, which FFmpeg takes for an error.
            self._parameter_sets = (self._parameter_sets + data)[-(2**16) :]
            return []
        data, self._parameter_sets = self._parameter_sets + data, b""
        if has_picture is None:
            return self._stop()
        is_loss = self.codec == "h264" and self._numbers.follows_loss(data)
        pictures = self._stop() if is_loss else []
        packet = av.Packet(data)
        packet.pts = stamp_ns
        try:
            frames = self._context.decode(packet)
        except av.FFmpegError:
            # H.265's decoder may still give the damaged picture, so nothing is drained.
            self._context.flush_buffers()
            self._is_running = False
            return pictures
        if any(frame.is_corrupt for frame in frames):
            self._stop()
            return pictures
        # FFmpeg gives H.264 pictures only once they are whole, which for a stream that is
        # refreshed in strips happens without any keyframe.
        self._is_running |= is_key or (self.codec == "h264" and bool(frames))
        return pictures + self._pictures(frames)

    def _stop(self) -> list[Picture]:
        pictures = []
        if self._is_running:
            with suppress(av.FFmpegError):
                pictures = self._pictures(self._context.decode(None))
            self._context.flush_buffers()
        self._is_running = False
        return pictures

    def _pictures(self, frames: list[Any]) -> list[Picture]:
        convert: Any = self._reformatter.reformat
        return [
            (frame.pts, convert(frame, format="bgr24").to_ndarray())
            for frame in frames
            if self._is_running and frame.pts is not None
        ]

    def _kinds(self, data: bytes) -> tuple[bool | None, bool]:
        """Whether it holds a picture (None if it holds no unit at all), and whether a keyframe."""
        has_picture = None
        for at in unit_starts(data):
            kind = data[at] & 0x1F if self.codec == "h264" else data[at] >> 1 & 0x3F
            if kind in (range(1, 6) if self.codec == "h264" else range(32)):
                return True, kind == 5 if self.codec == "h264" else 16 <= kind <= 21
            has_picture = False
        return has_picture, False

    def _join(self, data: bytes | None, stamp_ns: int) -> list[tuple[bytes, int]]:
        """Whole frames, each stamped as the chunk in which it began. None ends the stream."""
        if data == b"":
            return []
        if self._fed - self._parsed > _MAX_PENDING_BYTES:
            self.lost()
        self._fed += len(data or b"")
        self._chunk_ends.append((self._fed, stamp_ns))
        packets = []
        for packet in self._parser.parse(data):
            while len(self._chunk_ends) > 1 and self._chunk_ends[0][0] <= self._parsed:
                self._chunk_ends.popleft()
            packets.append((bytes(packet), self._chunk_ends[0][1]))
            self._parsed += packet.size
        return packets

    def _forget_chunks(self) -> None:
        self._parser: Any = av.CodecContext.create(self.codec, "r")
        self._chunk_ends: deque[tuple[int, int]] = deque()
        self._fed = self._parsed = 0
        self._key_pending = False
