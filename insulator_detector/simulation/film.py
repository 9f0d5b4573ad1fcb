"""Draws a flight's frames: landscape, towers, motion blur, exposure and sensor noise."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from insulator_detector.frames.frame import Frame
from insulator_detector.inspection.truth import TrueFrame
from insulator_detector.simulation.camera import Vectors
from insulator_detector.simulation.flight import Flight, Shot, insulators_of, true_frame
from insulator_detector.simulation.landscape import landscape
from insulator_detector.simulation.random_scenes import random_daylight
from insulator_detector.simulation.scene import draw_scene

_BACKDROP_WIDTH_PX = 960
"""The landscape is out of focus, so a wider frame's is drawn smaller and enlarged."""
_NOISE_LEVELS = 7
_NOISE_SHIFTS = 64
_MAX_SMEAR_PX = 25.0
_EMPTY_DEPTH_M = 30.0


class Film:
    """Any shot can be drawn at any time, and always gives the same picture."""

    def __init__(self, flight: Flight) -> None:
        rng = np.random.default_rng([flight.seed, 5])
        self._flight = flight
        self._landscape = landscape(int(rng.integers(2**32, 2**62)))
        self._light = random_daylight(rng)
        view = flight.shots[0].view
        self._noise = rng.integers(
            _NOISE_LEVELS, size=(view.height + _NOISE_SHIFTS, view.width, 3), dtype=np.uint8
        )

    def __iter__(self) -> Iterator[tuple[Frame, TrueFrame]]:
        return map(self.render, self._flight.shots)

    def render(self, shot: Shot) -> tuple[Frame, TrueFrame]:
        """The frame, and the boxes of what can be seen in it."""
        towers, view = self._flight.towers_near(shot), shot.view
        image = self._landscape.render(view, -(-view.width // _BACKDROP_WIDTH_PX))
        steel = [part for tower in towers for part in tower.steel]
        labels = draw_scene(image, view, self._light, insulators_of(towers), steel)
        if labels:
            subjects_m = np.vstack([tower.centres_m for tower in towers])
            subject_m = subjects_m[np.linalg.norm(subjects_m - view.position_m, axis=1).argmin()]
            depth_m = float(np.linalg.norm(subject_m - view.position_m))
        else:
            depth_m = _EMPTY_DEPTH_M
        # The whole frame takes the blur of its subject, which is what decides detection.
        centre = np.array([view.width, view.height]) / 2
        image = smeared(
            image, shot.shutter_view.project(view.position_m + depth_m * view.axes[2]) - centre
        )
        shift = np.random.default_rng(shot.stamp_ns).integers(_NOISE_SHIFTS)
        noise = self._noise[shift : shift + view.height]
        cv2.addWeighted(image, shot.gain, noise, 1, -(_NOISE_LEVELS // 2), image)
        if self._flight.railway:
            cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR, image)
        frame = Frame(
            image, shot.stamp_ns, shot.camera, f"{shot.camera}_optical", self._flight.railway
        )
        return frame, true_frame(shot, towers, labels)


def smeared(image: NDArray[np.uint8], motion_px: Vectors) -> NDArray[np.uint8]:
    """The picture, moved by `motion_px` about its place while the shutter is open."""
    length_px = float(np.linalg.norm(motion_px))
    if length_px < 1:
        return image
    shares = np.linspace(-0.5, 0.5, 32)[:, None] * min(_MAX_SMEAR_PX / length_px, 1)
    steps = np.round(shares * motion_px).astype(int)
    reach = np.abs(steps).max(axis=0)
    kernel = np.zeros(2 * reach[::-1] + 1, np.float32)
    np.add.at(kernel, tuple((steps + reach).T[::-1]), 1 / len(steps))
    return np.asarray(cv2.filter2D(image, -1, kernel), np.uint8)
