"""Checks of one camera, from a few seconds of its messages."""

import statistics
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from insulator_detector.errors import InputError
from insulator_detector.frames import decoding
from insulator_detector.frames.frame import Frame
from insulator_detector.inspection.intrinsics import Intrinsics
from insulator_detector.pipeline.blindness import Blindness
from insulator_detector.pipeline.preflight.checks import Check, State
from insulator_detector.pipeline.settings import Settings
from insulator_detector.pipeline.stamps import stamp_oddity

CAMERA_CHECKS = ("qos", "encoding", "rate", "frames lost", "frame clock", "calibration")
# Seldom enough that this listener is never what loses frames.
_DECODE_EVERY_NS = 250_000_000
_LEAST_RATE_HZ, _GOOD_RATE_HZ = 1.0, 4.5
_NOTABLE_LOSS, _GRAVE_LOSS = 0.02, 0.3


class CameraSample:
    """What one camera sent. Judge it once nothing more is received."""

    def __init__(self, settings: Settings) -> None:
        self.stamps_ns: list[int] = []
        self.intrinsics: Intrinsics | None = None
        self.error: str | None = None
        self._settings = settings
        self._arrivals_ns: list[int] = []
        self._lost = 0
        self._decoder, self._blindness = decoding.FrameDecoder(), Blindness()
        self._decoded_ns = 0
        self._frame: Frame | None = None
        self._encoding = ""
        self._is_video = False
        self._blind: str | None = None
        self._oddity: str | None = None

    def receive(self, messages: list[Any], now_ns: int, lost: int) -> None:
        self._lost += lost
        for message in messages:
            self._is_video = decoding.is_video(message)
            self._encoding = getattr(message, "encoding", None) or getattr(message, "format", "")
            if not self._is_video:
                self._note(decoding.stamp_ns(message), now_ns)
                if now_ns - self._decoded_ns < _DECODE_EVERY_NS:
                    continue
            self._decoded_ns = now_ns
            try:
                frames = self._decoder.decode(message)
            except InputError as error:
                self.error, frames = str(error), []
            for self._frame in frames:
                self._blind = self._blindness.reason(self._frame)
                if self._is_video:
                    # Whoever joins a video must wait for a keyframe, which is no fault.
                    self.error = None
                    self._note(self._frame.stamp_ns, now_ns)

    def _note(self, stamp_ns: int, now_ns: int) -> None:
        previous_ns = self.stamps_ns[-1] if self.stamps_ns else None
        self._oddity = self._oddity or stamp_oddity(stamp_ns, previous_ns, now_ns)
        self.stamps_ns.append(stamp_ns)
        self._arrivals_ns.append(now_ns)

    def checks(self, end_ns: int, *, counts_losses: bool) -> Iterator[Check]:
        """All of CAMERA_CHECKS but the first. `end_ns` is when the listening ended."""
        frame = self._frame
        if frame is None or self.error or self._blind:
            cause = self.error or self._blind or "no keyframe came; listen longer with --seconds"
            yield Check("encoding", "failed", cause)
        else:
            size = "{1}x{0}".format(*frame.image.shape)
            yield Check("encoding", "ok", f"{self._encoding}, {size}")
        yield self._rate(end_ns)
        yield self._losses(counts_losses)
        yield self._clock()
        yield self._calibration()

    def _rate(self, end_ns: int) -> Check:
        arrivals_ns = self._arrivals_ns
        if self._settings.triggered:
            return Check("rate", "ok", f"triggered: {len(arrivals_ns)} stills came")
        # To the end, so that a camera which has stopped does not pass.
        span_s = (end_ns - arrivals_ns[0]) / 1e9 if arrivals_ns else 0
        rate_hz = (len(arrivals_ns) - 1) / span_s if span_s > 0 else 0
        if rate_hz >= _GOOD_RATE_HZ:
            return Check("rate", "ok", f"{rate_hz:.1f} Hz")
        state: State = "warning" if rate_hz >= _LEAST_RATE_HZ else "failed"
        remedy = (
            "mend the losses" if self._lost else "raise it to 5 Hz, or set triggered for stills"
        )
        return Check("rate", state, f"{rate_hz:.1f} Hz is slow for tracking; {remedy}")

    def _losses(self, counted: bool) -> Check:
        lost, how = self._lost, "by sequence numbers"
        if not counted:
            gaps_ns = [after - before for before, after in pairwise(self.stamps_ns)]
            if self._settings.triggered or len(gaps_ns) < 5 or min(gaps_ns) <= 0:
                text = "no sequence numbers, and the stamps cannot tell; compare the driver's count"
                return Check("frames lost", "unchecked", text)
            # The shorter gaps show the camera's period even when most frames are lost.
            period_ns = statistics.quantiles(gaps_ns, n=4)[0]
            lost = sum(max(int(gap_ns / period_ns + 0.25) - 1, 0) for gap_ns in gaps_ns)
            how = "by gaps between stamps"
        sent = lost + max(len(self.stamps_ns), 1)
        text = f"{lost} of {sent}, {how}"
        # A lost packet or still costs more than a lost frame, which the next one replaces.
        costly = self._is_video or self._settings.triggered
        if lost <= (0 if costly else _NOTABLE_LOSS * sent):
            return Check("frames lost", "ok", text)
        state: State = "failed" if lost > _GRAVE_LOSS * sent else "warning"
        remedy = "give the camera's driver the DDS profile config/large_frames.xml"
        return Check("frames lost", state, f"{text}; {remedy}")

    def _clock(self) -> Check:
        if not self.stamps_ns:
            return Check("frame clock", "unchecked", "no frame could be decoded")
        if self._oddity:
            return Check("frame clock", "warning", self._oddity)
        pairs = zip(self._arrivals_ns, self.stamps_ns, strict=True)
        age_ms = statistics.median(arrival - stamp for arrival, stamp in pairs) / 1e6
        return Check(
            "frame clock",
            "ok",
            f"frames arrive {age_ms:.0f} ms after their stamps; "
            f"video_delay_ms is {self._settings.video_delay_ms:g}",
        )

    def _calibration(self) -> Check:
        if self._frame is None:
            return Check("calibration", "unchecked", "no frame could be decoded")
        height, width = self._frame.image.shape[:2]
        if sized := self.intrinsics and self.intrinsics.sized(width, height):
            return Check("calibration", "ok", f"CameraInfo, focal length {sized.fx:.0f} px")
        if degrees := self._settings.horizontal_fov_deg:
            return Check("calibration", "ok", f"horizontal_fov_deg is {degrees:g}")
        return Check(
            "calibration",
            "warning",
            f"no CameraInfo for {width}x{height}, so findings get only the vehicle's position; "
            "calibrate the camera, or set horizontal_fov_deg",
        )
