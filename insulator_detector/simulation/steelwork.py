"""Everything on a line that is not an insulator: lattice, conductors, fittings and dampers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from insulator_detector.simulation.camera import (
    NEAR_M,
    UP,
    Bgr,
    Daylight,
    PinholeCamera,
    Vectors,
    cross,
    perpendiculars,
    unit,
)

_SUBPIXEL_BITS = 3
# Lengthwise strips across a member: from, to (both -1 to 1), and how far the strip faces sideways.
_Strips = tuple[tuple[float, float, float], ...]
_ANGLE_STRIPS: _Strips = ((-1.0, 1.0, -0.75), (-0.2, 1.0, 0.6))
_ROUND_STRIPS: _Strips = (
    (-1.0, 1.0, -0.9),
    (-0.65, 1.0, 0.9),
    (-0.65, 0.65, -0.4),
    (-0.1, 0.65, 0.35),
)


@dataclass(frozen=True)
class Members:
    """Straight pieces of one width and colour; `ends_m` is (pieces, 2, 3)."""

    ends_m: Vectors
    width_m: float
    bgr: Bgr
    profile: Literal["angle", "round", "stranded"] = "round"

    @cached_property
    def sphere_m(self) -> tuple[Vectors, float]:
        """The centre and radius of a sphere that holds them all."""
        centre_m = self.ends_m.mean(axis=(0, 1))
        return centre_m, float(np.linalg.norm(self.ends_m - centre_m, axis=2).max()) + self.width_m


def path(points_m: Vectors) -> Vectors:
    """The pieces that join points in order."""
    return np.stack([points_m[:-1], points_m[1:]], axis=1)


def conductor(start_m: Vectors, end_m: Vectors, sag_m: float, width_m: float, bgr: Bgr) -> Members:
    """A hanging stranded wire."""
    share = np.linspace(0, 1, 13)[:, None]
    points = start_m + share * (end_m - start_m) - 4 * share * (1 - share) * sag_m * UP
    return Members(path(points), width_m, bgr, "stranded")


def ring(centre_m: Vectors, axis: Vectors, radius_m: float, bgr: Bgr) -> Members:
    """A grading ring about a string's live end."""
    first, second = perpendiculars(axis)
    turn = np.linspace(0, 2 * np.pi, 17)[:, None]
    points = centre_m + radius_m * (np.cos(turn) * first + np.sin(turn) * second)
    return Members(path(points), 0.03, bgr)


def damper(clamp_m: Vectors, along: Vectors, bgr: Bgr) -> list[Members]:
    """A Stockbridge damper: two weights on a short cable under the conductor."""
    centre = clamp_m - 0.09 * UP
    weights = centre + np.array([[-0.24, -0.11], [0.11, 0.24]])[..., None] * along
    hanger = np.array([[clamp_m, centre], weights[:, 0]])
    return [Members(hanger, 0.02, bgr), Members(weights, 0.06, bgr)]


def lattice(
    base_m: Vectors,
    tip_m: Vectors,
    widths_m: tuple[float, float],
    bays: int,
    bgr: Bgr,
    face: Vectors | None = None,
) -> list[Members]:
    """A square, cross-braced truss that tapers from base to tip: a tower body or a cross-arm.

    `face` is the unit normal of one of its sides.
    """
    axis = unit(tip_m - base_m)
    first, second = perpendiculars(axis) if face is None else (face, cross(axis, face))
    share = np.linspace(0, 1, bays + 1)[:, None, None]
    square = np.array([first + second, first - second, -first - second, second - first]) / 2
    width = widths_m[0] + share * (widths_m[1] - widths_m[0])
    joints = base_m + share * (tip_m - base_m) + width * square
    beside = np.roll(joints, 1, axis=1)
    pairs = [(joints[:-1], beside[1:]), (beside[:-1], joints[1:]), (joints[::2], beside[::2])]
    braces = np.concatenate([np.stack(pair, axis=2).reshape(-1, 2, 3) for pair in pairs])
    legs = np.stack([joints[0], joints[-1]], axis=1)
    leg_m = min(0.06 * widths_m[0], 0.14)
    return [Members(braces, 0.45 * leg_m, bgr, "angle"), Members(legs, leg_m, bgr, "angle")]


def draw_members(
    image: NDArray[np.uint8],
    layers: NDArray[np.uint16],
    layer: int,
    camera: PinholeCamera,
    light: Daylight,
    members: Members,
) -> None:
    """Paint the pieces that lie ahead of the camera, and mark their pixels in `layers`."""
    depths_m, ends = camera.depth_m(members.ends_m), camera.project(members.ends_m)
    halves_px = camera.focal_px * members.width_m / 2 / np.maximum(depths_m, NEAR_M)
    reach = halves_px.max(axis=1, keepdims=True)
    seen = (ends.max(axis=1) > -reach) & (ends.min(axis=1) < reach + image.shape[1::-1])
    keep = np.flatnonzero(seen.all(axis=1) & (depths_m.min(axis=1) > NEAR_M))
    if not len(keep):
        return
    keep = keep[np.argsort(-depths_m[keep].sum(axis=1))]
    ends, halves_px = ends[keep] - 0.5, halves_px[keep]
    run = ends[:, 1] - ends[:, 0]
    lengths_px = np.linalg.norm(run, axis=1, keepdims=True) + 1e-9
    sideways = run[:, ::-1] * (1, -1) / lengths_px
    offsets = sideways[:, None] * halves_px[..., None]

    strips = _ANGLE_STRIPS if members.profile == "angle" else _ROUND_STRIPS
    if halves_px.max() < 1.5:
        strips = ((-0.3, 0.3, 0.2),)  # Smoothing the edges adds about a pixel of width.
    polygons, colours = [], []
    for start, stop, lean in strips:
        corners = np.concatenate([ends + start * offsets, (ends + stop * offsets)[:, ::-1]], axis=1)
        polygons.append(_fixed_point(corners))
        normals = lean * sideways @ camera.axes[:2] - (1 - lean**2) ** 0.5 * camera.axes[2]
        lit = np.outer(np.maximum(normals @ light.towards_sun, 0) + 0.05, light.sun_bgr)
        lit += np.outer(0.7 + 0.35 * normals[:, 2], light.sky_bgr)
        colours.append((np.sqrt(lit) * members.bgr).tolist())
    for piece in range(len(keep)):
        for polygon, colour in zip(polygons, colours, strict=True):
            cv2.fillConvexPoly(image, polygon[piece], colour[piece], cv2.LINE_AA, _SUBPIXEL_BITS)
        cv2.fillConvexPoly(layers, polygons[0][piece], (layer,), cv2.LINE_8, _SUBPIXEL_BITS)
        if members.profile == "stranded" and (half_px := halves_px[piece].mean()) > 2.5:
            # The lay of the strands is a row of ribs too, and must not pass for a string.
            count = min(int(lengths_px[piece, 0] / half_px / 1.3) + 1, 400)
            middles = ends[piece, 0] + (np.arange(count)[:, None] + 0.5) / count * run[piece]
            slant = 0.85 * half_px * (sideways[piece] + 2 * run[piece] / lengths_px[piece])
            grooves = list(_fixed_point(np.stack([middles - slant, middles + slant], axis=1)))
            shade = [0.7 * value for value in colours[-1][piece]]
            cv2.polylines(image, grooves, False, shade, 1, cv2.LINE_AA, _SUBPIXEL_BITS)


def _fixed_point(pixels: Vectors) -> NDArray[np.int32]:
    return np.asarray(np.round(pixels * 2**_SUBPIXEL_BITS), np.int32)
