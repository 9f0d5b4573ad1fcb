"""Cap-and-pin discs: their shapes as distance fields, their finishes and their defects.

Lengths are in disc radii. The z axis runs from the pin to the cap, with the rim at z = 0.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from insulator_detector.simulation.camera import Bgr

Field = NDArray[np.float32]
DefectKind = Literal["missing", "stub", "chip", "flash"]

REACH = 1.3
"""No part of a disc is further than this from its origin."""
_EXTENT = 2.0
_CELLS_PER_RADIUS = 64
_FINE = 4


@dataclass(frozen=True)
class DiscShape:
    """The proportions of one make of disc."""

    pitch: float
    dome: float
    rim: float
    ribs: float
    cap_radius: float
    second_shed: bool = False


SHAPES = (
    DiscShape(pitch=1.15, dome=0.22, rim=0.10, ribs=0.16, cap_radius=0.36),
    DiscShape(pitch=1.15, dome=0.30, rim=0.14, ribs=0.16, cap_radius=0.38),
    DiscShape(pitch=1.12, dome=0.16, rim=0.13, ribs=0.12, cap_radius=0.33),
    DiscShape(pitch=1.25, dome=0.24, rim=0.08, ribs=0.20, cap_radius=0.40),
    DiscShape(pitch=1.05, dome=0.20, rim=0.07, ribs=0.22, cap_radius=0.34),
    DiscShape(pitch=1.04, dome=0.34, rim=0.20, ribs=0.26, cap_radius=0.35),
    DiscShape(pitch=0.92, dome=0.15, rim=0.06, ribs=0.08, cap_radius=0.29),
    DiscShape(pitch=1.18, dome=0.20, rim=0.07, ribs=0.05, cap_radius=0.37, second_shed=True),
)


@dataclass(frozen=True)
class Finish:
    """What a disc is made of. An opacity below one makes it glass; the rest run from 0 to 1."""

    shell_bgr: Bgr
    cap_bgr: Bgr
    opacity: float = 1.0
    gloss: float = 1.0
    grime: float = 0.2


@dataclass(frozen=True)
class Defect:
    """Damage to one disc of a string.

    A `missing` disc leaves its cap, a `stub` a jagged collar as well, a `chip` is a bite out of
    the rim, and a `flash` is glaze burnt by an arc. `bearing_rad` turns about the string from
    the first of its `perpendiculars`, `size` runs from 0 to 1, and `seed` fixes the outline.
    """

    kind: DefectKind
    disc: int
    bearing_rad: float = 0.0
    size: float = 0.5
    seed: int = 0


def sample(field: Field, x: Field, y: Field) -> Field:
    """A field's values at the given coordinates, which are two-dimensional arrays."""
    scale = np.float32(field.shape[0] / (2 * _EXTENT))
    centre = np.float32(field.shape[0] / 2 - 0.5)
    values = cv2.remap(
        field,
        x * scale + centre,
        y * scale + centre,
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return np.asarray(values, np.float32)


def with_gradient(field: Field) -> Field:
    """A square field stacked with its slopes along x and y."""
    along_y, along_x = np.gradient(field, 2 * _EXTENT / len(field))
    return np.dstack([field, along_x, along_y]).astype(np.float32)


@dataclass(frozen=True)
class Section:
    """Signed distances over (radius, z) to a disc's parts, and to the whole with its slopes."""

    shell: Field
    metal: Field
    whole: Field
    whole_with_gradient: Field


@lru_cache(maxsize=32)
def section(shape: DiscShape) -> Section:
    """The cross-section that is turned about the z axis to make the disc."""
    shell, metal = _distance_to(_shell_outline(shape)), _distance_to(_metal_outline(shape))
    whole = np.minimum(shell, metal)
    return Section(shell, metal, whole, with_gradient(whole))


def _shell_outline(shape: DiscShape) -> list[tuple[float, float]]:
    sweep = np.linspace(0, np.pi / 2, 24)
    radii = 0.2 + 0.8 * np.sin(sweep)
    heights = shape.dome * (0.55 * np.cos(sweep) + 0.45 * (1 - np.sin(sweep)))
    outline = [(0.0, shape.dome), *zip(radii, heights + 0.03, strict=True)]
    outline += [(1.0, 0.02 - shape.rim), (0.96, -shape.rim), (0.92, 0.02 - shape.rim)]
    if shape.second_shed:
        return [*outline, (0.45, 0.02), (0.45, -0.1), (0.9, -0.24), (0.9, -0.31), (0.0, -0.2)]
    for radius in (0.73, 0.5, 0.28):
        outline += [(radius + 0.12, 0.0), (radius + 0.06, -0.03), (radius + 0.03, -shape.ribs)]
        outline += [(radius - 0.03, -shape.ribs), (radius - 0.06, -0.02)]
    return [*outline, (0.0, 0.0)]


def _metal_outline(shape: DiscShape) -> list[tuple[float, float]]:
    base, top = shape.dome - 0.02, shape.pitch - 0.27
    bell = [(1.0, 0.0), (1.04, 0.06), (1.0, 0.15), (0.93, 0.2), (0.9, 0.42), (0.8, 0.56)]
    bell += [(0.62, 0.68), (0.58, 0.92), (0.45, 1.0), (0.0, 1.0)]
    cap = [(radius * shape.cap_radius, base + z * (top - base)) for radius, z in bell]
    return [(0.0, -0.29), (0.09, -0.29), (0.09, -0.02), (0.2, 0.02), (0.2, base), *cap]


def _distance_to(outline: list[tuple[float, float]]) -> Field:
    cells = int(2 * _EXTENT * _CELLS_PER_RADIUS)
    scale = _CELLS_PER_RADIUS * _FINE
    half = np.array(outline)
    corners = (np.vstack([half, half[::-1] * (-1, 1)]) + _EXTENT) * scale
    inside = np.zeros((cells * _FINE, cells * _FINE), np.uint8)
    cv2.fillPoly(inside, [corners.round().astype(np.int32)], (1,))
    outward, inward = (cv2.distanceTransform(side, cv2.DIST_L2, 0) for side in (1 - inside, inside))
    coarse = cv2.resize((outward - inward) / scale, (cells, cells), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.GaussianBlur(coarse, (0, 0), 0.9), np.float32)


def mottle(rng: np.random.Generator, cells: int, size: int = 96) -> Field:
    """A smooth random field over the disc's plane, of about unit spread."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return np.asarray(cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC), np.float32)


def fracture(defect: Defect, shape: DiscShape) -> Field:
    """Over the disc's plane, how far inside the lost part each point is; +x is its bearing."""
    rng = np.random.default_rng(defect.seed)
    y, x = (np.mgrid[:96, :96].astype(np.float32) - 47.5) * (2 * _EXTENT / 96)
    if defect.kind == "missing":
        return np.asarray(np.hypot(x, y) - 0.45 * shape.cap_radius, np.float32)
    jagged = 0.035 * mottle(rng, 14) + 0.015 * mottle(rng, 36)
    if defect.kind == "stub":
        kept = shape.cap_radius + 0.1 + 0.25 * (1 - defect.size)
        return np.asarray(np.hypot(x + rng.uniform(0, 0.2), y) - kept + 1.6 * jagged, np.float32)
    radius, depth = rng.uniform(0.3, 0.6) + defect.size**2 * 1.5, 0.18 + 0.42 * defect.size
    lost = radius - np.hypot(x - (1 - depth + radius), y)
    for turn in rng.normal(0, 0.25 + 0.6 * defect.size, rng.integers(3)):
        flake = rng.uniform(0.15, 0.3 + 0.2 * defect.size)
        lost = np.maximum(lost, flake - np.hypot(x - np.cos(turn), y - np.sin(turn)))
    return np.asarray(lost + jagged, np.float32)
