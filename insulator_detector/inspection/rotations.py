"""The little quaternion algebra that a frame needs, in plain floats: scipy is slow to import."""

import math

from insulator_detector.inspection.readings import Quaternion
from insulator_detector.inspection.rules import Triple


def multiply(a: Quaternion, b: Quaternion) -> Quaternion:
    ax, ay, az, aw = a
    bx, by, bz, bw = b
    return (
        aw * bx + ax * bw + ay * bz - az * by,
        aw * by - ax * bz + ay * bw + az * bx,
        aw * bz + ax * by - ay * bx + az * bw,
        aw * bw - ax * bx - ay * by - az * bz,
    )


def inverse(q: Quaternion) -> Quaternion:
    return -q[0], -q[1], -q[2], q[3]


def rotate(q: Quaternion, vector: Triple) -> Triple:
    (x, y, z, w), (a, b, c) = q, vector
    i, j, k = 2 * (y * c - z * b), 2 * (z * a - x * c), 2 * (x * b - y * a)
    return a + w * i + y * k - z * j, b + w * j + z * i - x * k, c + w * k + x * j - y * i


def from_angles(roll: float, pitch: float, yaw: float) -> Quaternion:
    """Turns about z, then the new y, then the new x, in radians."""
    about_z = 0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2)
    about_y = 0.0, math.sin(pitch / 2), 0.0, math.cos(pitch / 2)
    return multiply(multiply(about_z, about_y), (math.sin(roll / 2), 0.0, 0.0, math.cos(roll / 2)))


def yaw_of(q: Quaternion) -> float:
    x, y, _ = rotate(q, (1.0, 0.0, 0.0))
    return math.atan2(y, x)


def blend(a: Quaternion, b: Quaternion, share: float) -> Quaternion:
    """The rotation `share` of the short way from a to b. Readings are close, so a chord serves."""
    sign = math.copysign(1, sum(p * q for p, q in zip(a, b, strict=True)))
    x, y, z, w = (p + share * (sign * q - p) for p, q in zip(a, b, strict=True))
    length = math.hypot(x, y, z, w)
    return x / length, y / length, z / length, w / length


def turn_between(a: Quaternion, b: Quaternion) -> Triple:
    """The small rotation from a to b as a vector in the outer axes, in radians."""
    x, y, z, w = multiply(b, inverse(a))
    scale = math.copysign(2, w)
    return scale * x, scale * y, scale * z
