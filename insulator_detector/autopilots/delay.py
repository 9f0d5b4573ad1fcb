"""How long after capture a frame is stamped, found by lining up picture motion with attitude.

The pictures' shift and roll are fitted to the camera's turns at each trial delay. The fit finds
its own scale and axes, so it needs neither intrinsics nor the camera's mounting.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from insulator_detector.errors import InputError
from insulator_detector.frames.frame import Frame
from insulator_detector.inspection.readings import Attitude, Gimbal, Reading

Floats = NDArray[np.float64]

LEAST_DELAY_S, MOST_DELAY_S = -0.5, 2.0
_COARSE_S, _FINE_S = 0.02, 0.001
_WIDTH_PX = 320
_LEAST_POINTS = 12
_LONGEST_GAP_S = 0.55
_LONGEST_POSE_GAP_S = 0.3
_SPAN_S = 0.3
_LEAST_STEPS = 30
_PARTS = 6
_LEAST_MATCH = 0.5
_RIVAL_DISTANCE_S = 0.2
_CLEAR_LEAD = 0.15
"""By this much of the match, the best delay must beat every other."""
_REMEDY = "record 20 s or more while panning or yawing back and forth at an uneven pace"


@dataclass(frozen=True)
class DelayEstimate:
    delay_ms: int
    """A frame's stamp minus its time of capture."""
    uncertainty_ms: int
    """One standard deviation, from leaving out each part of the flight in turn."""
    match: float
    """The share of the pictures' changes of motion that the turns explain, up to 1."""
    frames: int
    compared_with: str


class DelayEstimator:
    """Takes one camera's frames in order, and the readings, and keeps a few numbers for each."""

    def __init__(self) -> None:
        self._previous: tuple[int, NDArray[np.uint8]] | None = None
        self._origin_ns: int | None = None
        self._steps: list[tuple[float, ...]] = []
        self._attitudes: list[tuple[float, ...]] = []
        self._gimbals: list[tuple[float, ...]] = []

    def add_reading(self, reading: Reading) -> None:
        if isinstance(reading, Attitude):
            self._attitudes.append((self._seconds(reading.stamp_ns), *reading.body_to_enu))
        elif isinstance(reading, Gimbal):
            rides = float(reading.yaw_from == "vehicle")
            self._gimbals.append((self._seconds(reading.stamp_ns), *reading.camera_to_level, rides))

    def add_frame(self, frame: Frame) -> None:
        grey = _small_grey(frame.image)
        previous, self._previous = self._previous, (frame.stamp_ns, grey)
        if previous is None or previous[1].shape != grey.shape:
            return
        start_s, end_s = self._seconds(previous[0]), self._seconds(frame.stamp_ns)
        if 0 < end_s - start_s <= _LONGEST_GAP_S and (motion := _motion(previous[1], grey)):
            self._steps.append((start_s, end_s, *motion))

    def estimate(self) -> DelayEstimate:
        """Raises InputError where the flight does not settle the delay."""
        turns = _Turns(self._attitudes, self._gimbals)
        fit = _Fit(np.array(self._steps).reshape(-1, 5), turns)
        trials_s = np.arange(LEAST_DELAY_S, MOST_DELAY_S + _COARSE_S / 2, _COARSE_S)
        misfits = np.array([fit.misfits(trial_s).mean() for trial_s in trials_s])
        best = int(misfits.argmin())
        rival = misfits[np.abs(trials_s - trials_s[best]) > _RIVAL_DISTANCE_S].min()
        fine_s = trials_s[best] + np.arange(-2 * _COARSE_S, 2 * _COARSE_S, _FINE_S)
        parts = np.array(
            [[part.sum() for part in np.array_split(fit.misfits(s), _PARTS)] for s in fine_s]
        )
        totals = parts.sum(axis=1)
        match = 1 - float(totals.min()) / fit.unexplained if fit.unexplained else 0.0
        if match < _LEAST_MATCH or best in (0, len(trials_s) - 1):
            raise InputError(
                f"the pictures do not move with the {turns.name} at any delay from "
                f"{LEAST_DELAY_S:g} to {MOST_DELAY_S:g} s; {_REMEDY}"
            )
        if rival - misfits[best] < _CLEAR_LEAD * fit.unexplained / fit.count:
            raise InputError(f"the camera's turns fit more than one delay; {_REMEDY}")
        without_each_s = fine_s[(totals[:, None] - parts).argmin(axis=0)]
        spread_s = max(float(without_each_s.std()) * math.sqrt(_PARTS - 1), _FINE_S)
        delay_s = float(fine_s[totals.argmin()])
        return DelayEstimate(
            round(delay_s * 1000), round(spread_s * 1000), round(match, 2), fit.count, turns.name
        )

    def _seconds(self, stamp_ns: int) -> float:
        self._origin_ns = stamp_ns if self._origin_ns is None else self._origin_ns
        return (stamp_ns - self._origin_ns) / 1e9


def _small_grey(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    height = max(round(_WIDTH_PX * image.shape[0] / image.shape[1]), 1)
    # Averaging from twice the size is as good as from the whole frame, and far quicker.
    double = cv2.resize(image, (2 * _WIDTH_PX, 2 * height), interpolation=cv2.INTER_LINEAR)
    grey = cv2.cvtColor(double, cv2.COLOR_BGR2GRAY)
    return np.asarray(cv2.resize(grey, (_WIDTH_PX, height), interpolation=cv2.INTER_AREA), np.uint8)


def _motion(before: NDArray[np.uint8], after: NDArray[np.uint8]) -> tuple[float, ...] | None:
    """How far most of the picture moved at its centre, and rolled at its edge, in pixels."""
    points = cv2.goodFeaturesToTrack(before, 120, 0.003, 14)
    if points is None or len(points) < _LEAST_POINTS:
        return None
    moved, found, _ = cv2.calcOpticalFlowPyrLK(before, after, points, points.copy(), maxLevel=4)
    kept = found.ravel() == 1
    if kept.sum() < _LEAST_POINTS:
        return None
    centre = np.array(before.shape[::-1], np.float32) / 2
    similarity, agree = cv2.estimateAffinePartial2D(
        points[kept] - centre, moved[kept] - centre, ransacReprojThreshold=1.5
    )
    if similarity is None or agree.sum() < _LEAST_POINTS:
        return None
    return similarity[0, 2], similarity[1, 2], similarity[1, 0] * _WIDTH_PX / 2


class _Turns:
    """The angle that the camera has turned through about each of its own axes, against time."""

    def __init__(
        self, attitudes: list[tuple[float, ...]], gimbals: list[tuple[float, ...]]
    ) -> None:
        self.name = "gimbal" if gimbals else "attitude"
        if len(gimbals or attitudes) < _LEAST_STEPS:
            raise InputError(
                "the bag holds too little attitude to compare with; record the autopilot's "
                "attitude and gimbal topics, or name them (docs/autopilots.md)"
            )
        samples = _in_order(gimbals or attitudes)
        self._times_s = samples[:, 0]
        if np.median(np.diff(self._times_s)) > _LONGEST_POSE_GAP_S:
            raise InputError(f"the {self.name} comes too seldom; raise its rate to 10 Hz or more")
        camera = Rotation.from_quat(samples[:, 1:5])
        if gimbals and attitudes:
            body = _in_order(attitudes)
            forward = Rotation.from_quat(body[:, 1:5]).apply([1.0, 0.0, 0.0])
            headings = np.unwrap(np.arctan2(forward[:, 1], forward[:, 0]))
            carried = np.interp(self._times_s, body[:, 0], headings) * samples[:, 5]
            camera = Rotation.from_rotvec(np.outer(carried, [0, 0, 1])) * camera
        steps = (camera[:-1].inv() * camera[1:]).as_rotvec()
        self._angles = np.vstack([np.zeros(3), np.cumsum(steps, axis=0)])

    def at(self, times_s: Floats) -> Floats:
        return np.column_stack([np.interp(times_s, self._times_s, axis) for axis in self._angles.T])


def _in_order(samples: list[tuple[float, ...]]) -> Floats:
    table = np.array(samples)
    return np.asarray(table[np.unique(table[:, 0], return_index=True)[1]])


class _Fit:
    """Compares changes of motion, since flying past things moves them too, but steadily."""

    def __init__(self, steps: Floats, turns: _Turns) -> None:
        self._turns = turns
        self._starts_s, self._ends_s = steps[:, 0], steps[:, 1]
        # From one fast frame to the next, motion changes by less than tracking errs.
        span = round(_SPAN_S / np.median(steps[:, 1] - steps[:, 0])) if len(steps) else 1
        self._span = max(span, 1)
        runs = np.cumsum(np.r_[True, self._starts_s[1:] != self._ends_s[:-1]])
        firsts = np.arange(len(steps) - 2 * self._span + 1)
        self._firsts = firsts[runs[firsts] == runs[firsts + 2 * self._span - 1]]
        self.count = len(self._firsts)
        if self.count < _LEAST_STEPS:
            raise InputError(
                f"motion can be followed in only {self.count} frames; {_REMEDY}, "
                "with ground or structures in view"
            )
        self._changes = self._change(steps[:, 2:])
        sizes = np.linalg.norm(self._changes, axis=1)
        # Misfits far above a usual change are frames that were tracked wrongly.
        self._scale = max(float(np.median(sizes)), 0.05)
        self.unexplained = float(np.log1p((sizes / self._scale) ** 2).sum())

    def misfits(self, delay_s: float) -> Floats:
        at = self._turns.at
        turned = self._change(at(self._ends_s - delay_s) - at(self._starts_s - delay_s))
        weights = np.ones(self.count)
        for _ in range(5):
            weighted = turned.T * weights
            gains = np.linalg.solve(weighted @ turned + 1e-12 * np.eye(3), weighted @ self._changes)
            squares = (((self._changes - turned @ gains) / self._scale) ** 2).sum(axis=1)
            weights = 1 / (1 + squares)
        return np.asarray(np.log1p(squares))

    def _change(self, moves: Floats) -> Floats:
        """Between each span of frames and the next, in movement per span."""
        table = np.column_stack([self._ends_s - self._starts_s, moves])
        sums = np.vstack([np.zeros(4), np.cumsum(table, axis=0)])
        start, middle, end = (sums[self._firsts + n * self._span] for n in range(3))
        early, late = middle - start, end - middle
        return np.asarray(_SPAN_S * (late[:, 1:] / late[:, :1] - early[:, 1:] / early[:, :1]))
