"""The few quaternion steps between the autopilots' axes and ours.

Plain floats, since a scipy Rotation costs more than the rest of a message's handling.
"""

import math
from typing import Any

from insulator_detector.inspection.readings import Quaternion

_ROOT_HALF = math.sqrt(0.5)
_LENGTH_TOLERANCE = 0.1


def unit(x: float, y: float, z: float, w: float) -> Quaternion | None:
    """The rotation, or None for the zeros and NaN that mean "unknown"."""
    length = math.hypot(x, y, z, w)
    if not abs(length - 1) < _LENGTH_TOLERANCE:
        return None
    return float(x) / length, float(y) / length, float(z) / length, float(w) / length


def from_message(quaternion: Any) -> Quaternion | None:
    return unit(quaternion.x, quaternion.y, quaternion.z, quaternion.w)


def from_frd_to_ned(rotation: Quaternion) -> Quaternion:
    """Forward-right-down to north-east-down, as forward-left-up to east-north-up."""
    x, y, z, w = (_ROOT_HALF * part for part in rotation)
    return x + y, x - y, w - z, w + z


def from_frd_to_frd(rotation: Quaternion) -> Quaternion:
    """A rotation between two forward-right-down frames, as one between forward-left-up frames."""
    x, y, z, w = rotation
    return x, -y, -z, w
