"""An MP4 of frames with their boxes, which plays at the pace of their stamps."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2

from insulator_detector.detection.detections import Detections, ObjectClass
from insulator_detector.detection.drawing import draw_detections
from insulator_detector.frames.frame import Frame

_MILLISECOND = Fraction(1, 1000)
# A longer gap, or a step back in time, shows as a pause of this length.
_LONGEST_PAUSE_MS = 1000
# Browsers play H.264. An FFmpeg built without GPL parts may have only the last of these.
_ENCODERS = {
    "libx264": {"preset": "veryfast", "crf": "22", "tune": "zerolatency"},
    "libopenh264": {"b": "8M"},
    "mpeg4": {"b": "16M"},
}


class AnnotatedVideo:
    """The first frame sets the size. Frames of another shape are fitted into it."""

    def __init__(self, path: Path, classes: Sequence[ObjectClass], max_side_px: int) -> None:
        self._path, self._classes, self._max_side_px = path, classes, max_side_px
        self._stream: Any = None
        self._size = 0, 0
        self._stamp_ms = self._shown_ms = 0

    def add(self, frame: Frame, found: Detections) -> None:
        picture = draw_detections(frame.image, found, self._classes, max_side=self._max_side_px)
        height, width = picture.shape[:2]
        stamp_ms = frame.stamp_ns // 10**6
        if self._stream is None:
            self._open(width + width % 2, height + height % 2)
        else:
            gap_ms = stamp_ms - self._stamp_ms
            self._shown_ms += (
                max(gap_ms, 1) if 0 <= gap_ms < _LONGEST_PAUSE_MS else _LONGEST_PAUSE_MS
            )
        self._stamp_ms, stream = stamp_ms, self._stream
        full_width, full_height = self._size
        if (scale := min(full_width / width, full_height / height)) < 1:
            width, height = max(int(width * scale), 1), max(int(height * scale), 1)
            picture = cv2.resize(picture, (width, height)).astype(picture.dtype)
        margins = 0, full_height - height, 0, full_width - width
        padded: Any = cv2.copyMakeBorder(picture, *margins, cv2.BORDER_CONSTANT)
        shown = av.VideoFrame.from_ndarray(padded, format="bgr24")
        shown.pts, shown.time_base = self._shown_ms, _MILLISECOND
        stream.container.mux(stream.encode(shown))

    def close(self) -> None:
        if self._stream is not None:
            with self._stream.container as container:
                container.mux(self._stream.encode(None))

    def _open(self, width: int, height: int) -> None:
        name = next(name for name in _ENCODERS if name in av.codecs_available)
        # Absolute, since FFmpeg takes what precedes a colon for a protocol.
        container = av.open(str(self._path.absolute()), "w", format="mp4")
        stream: Any = container.add_stream(name, rate=30, options=_ENCODERS[name])
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = width, height, "yuv420p"
        encoder.time_base = _MILLISECOND
        self._stream, self._size = stream, (width, height)
