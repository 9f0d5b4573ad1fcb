"""Rounds a disc's view, so that neighbouring discs and frames share one traced picture."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from insulator_detector.simulation.camera import UP, Daylight, Vectors, unit
from insulator_detector.simulation.discs import Defect, DiscShape, Finish
from insulator_detector.simulation.sprites import DiscView, Sprite, render_disc

_TILT_STEP_RAD = math.radians(6)
_BEARING_STEP_RAD = math.radians(10)
_DIRECTION_STEP = 0.3
_SIZES_PER_OCTAVE = 2
_Triple = tuple[float, ...]


class Lighting(NamedTuple):
    """Daylight and the vertical in a disc's frame."""

    towards_sun: _Triple
    up: _Triple
    sun_bgr: _Triple
    sky_bgr: _Triple

    @staticmethod
    def rounded(light: Daylight, frame: Vectors) -> "Lighting":
        """The rows of `frame` are the disc's axes."""
        sun, up = (np.round(frame @ each / _DIRECTION_STEP) for each in (light.towards_sun, UP))
        return Lighting(*(tuple(each.tolist()) for each in (sun, up, light.sun_bgr, light.sky_bgr)))


def shared_disc(
    shape: DiscShape,
    finish: Finish,
    radius_px: float,
    tilt_rad: float,
    lighting: Lighting,
    defect: Defect | None,
) -> Sprite:
    """As `render_disc`. The result depends on the arguments alone, never on earlier calls."""
    if defect is not None:
        bearing_rad = round(defect.bearing_rad / _BEARING_STEP_RAD) * _BEARING_STEP_RAD
        defect = replace(defect, bearing_rad=bearing_rad)
    size = round(math.log2(radius_px) * _SIZES_PER_OCTAVE)
    return _traced(shape, finish, size, round(tilt_rad / _TILT_STEP_RAD), lighting, defect)


@lru_cache(maxsize=512)
def _traced(
    shape: DiscShape,
    finish: Finish,
    size: int,
    tilt: int,
    lighting: Lighting,
    defect: Defect | None,
) -> Sprite:
    towards_sun, up, sun_bgr, sky_bgr = map(np.array, lighting)
    view = DiscView(
        2 ** (size / _SIZES_PER_OCTAVE),
        min(max(tilt * _TILT_STEP_RAD, -1.5), 1.5),
        unit(up),
        Daylight(unit(towards_sun), sun_bgr, sky_bgr),
    )
    return render_disc(shape, finish, view, defect)
