"""Ray-traces one disc into a small picture, which a string then repeats along its length.

The view is orthographic, since a disc is small beside its distance. In the disc's own frame the
picture's right is +x and the viewer stands towards +y, raised by the tilt towards the cap.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from insulator_detector.simulation import discs
from insulator_detector.simulation.camera import Bgr, Daylight, Vectors, unit
from insulator_detector.simulation.discs import REACH, Defect, DiscShape, Field, Finish

_STEPS = 18
_MAX_TRACED_RADIUS_PX = 46.0
_BARE_PORCELAIN: Bgr = (226, 236, 242)


@dataclass(frozen=True)
class DiscView:
    """How a disc is seen and lit. Directions are in the disc's frame."""

    radius_px: float
    tilt_rad: float
    up: Vectors
    light: Daylight


@dataclass(frozen=True)
class Sprite:
    """A disc's picture, centred on its origin, with the cap towards the top.

    `colour` is premultiplied, and `clearness` is the share of the background that shows through.
    `damage_xy` lists the places that show a defect, in radii from the centre.
    """

    colour: NDArray[np.uint8]
    clearness: NDArray[np.uint8]
    radius_px: float
    damage_xy: Field


@dataclass(frozen=True)
class _Surface:
    """What the rays hit. Points and normals are (3, 1, hits), the rest (1, hits)."""

    points: Field
    normals: Field
    is_shell: NDArray[np.bool_]
    is_fracture: NDArray[np.bool_]


def render_disc(
    shape: DiscShape, finish: Finish, view: DiscView, defect: Defect | None = None
) -> Sprite:
    """One disc, shadowed by its neighbours. The defect's bearing counts from the frame's +x."""
    sine, cosine = math.sin(view.tilt_rad), math.cos(view.tilt_rad)
    to_viewer, down = np.array([0, cosine, sine]), np.array([0, sine, -cosine])
    traced_px = min(max(2 * view.radius_px, 14.0), _MAX_TRACED_RADIUS_PX)
    half_height = max(abs(sine) + 0.4 * cosine, (shape.pitch - 0.2) * cosine + 0.3 * abs(sine))
    rows, columns = (2 * math.ceil(half * traced_px) + 2 for half in (half_height + 0.03, 1.03))
    y, x = np.mgrid[:rows, :columns].astype(np.float32)
    x, y = (x - (columns - 1) / 2) / traced_px, (y - (rows - 1) / 2) / traced_px
    starts = np.stack([x, y * down[1], y * down[2]]).astype(np.float32)

    broken = defect if defect is not None and defect.kind != "flash" else None
    gap, surface = _trace(shape, starts, to_viewer, broken, 1 / traced_px)
    hit = gap < 1 / traced_px
    albedo, burnt = _albedo(shape, finish, surface, defect)
    colour, opacity = _shade(shape, finish, view, to_viewer, surface, albedo, burnt)
    bgra = np.zeros((rows, columns, 4), np.float32)
    bgra[hit] = (np.concatenate([colour, opacity[None]])[:, 0] * 255).T
    bgra *= np.clip(1.5 - 1.5 * gap * traced_px, 0, 1)[..., None]

    damaged = np.zeros_like(hit)
    damaged[hit] = (surface.is_fracture | (burnt > 0.3))[0]
    damage_xy = np.stack([x[damaged], y[damaged]], axis=1)
    if broken is not None and broken.kind != "missing" and len(damage_xy):
        damage_xy = np.vstack(
            [damage_xy, _lost_rim(shape, broken) * np.array([1, sine], np.float32)]
        )

    radius_px = min(view.radius_px * 1.15, traced_px)
    size = (
        max(round(columns * radius_px / traced_px), 2),
        max(round(rows * radius_px / traced_px), 2),
    )
    small = cv2.convertScaleAbs(cv2.resize(bgra, size, interpolation=cv2.INTER_AREA))
    return Sprite(
        np.asarray(cv2.cvtColor(small, cv2.COLOR_BGRA2BGR), np.uint8),
        np.asarray(cv2.cvtColor(255 - small[..., 3], cv2.COLOR_GRAY2BGR), np.uint8),
        traced_px * size[0] / columns,
        damage_xy,
    )


def _turned(x: Field, y: Field, angle_rad: float) -> tuple[Field, Field]:
    """Coordinates along and across a bearing."""
    cosine, sine = math.cos(angle_rad), math.sin(angle_rad)
    return x * cosine + y * sine, y * cosine - x * sine


def _lost_rim(shape: DiscShape, defect: Defect) -> Field:
    """Where the rim used to be: labels of real chips take in the gap as well as its edge."""
    turn = np.linspace(0, 2 * np.pi, 48, dtype=np.float32)[None]
    x, y = np.array([np.cos(turn), np.sin(turn)], np.float32) * np.float32(0.95)
    lost = discs.sample(discs.fracture(defect, shape), *_turned(x, y, defect.bearing_rad)) > 0
    return np.stack([x[lost], y[lost]], axis=1)


def _trace(
    shape: DiscShape, starts: Field, to_viewer: Vectors, broken: Defect | None, pixel: float
) -> tuple[Field, _Surface]:
    """Sphere tracing: how closely each ray passes the disc, and the surface where it hits."""
    section = discs.section(shape)
    cut = None if broken is None else discs.fracture(broken, shape)
    # Porcelain flakes off at a slant, which turns the bare face towards one side.
    slant = bearing = 0.0
    if broken is not None and broken.kind != "missing":
        slant = math.copysign(0.3 + broken.seed % 7 / 8, to_viewer[2])
        bearing = broken.bearing_rad
    x, y, z = starts
    ahead = np.sqrt(np.maximum(REACH**2 - x * x - y * y - z * z, 0)) * 0.9
    gap, nearest = np.full_like(x, 9), ahead.copy()
    toward_y, toward_z = float(to_viewer[1]), float(to_viewer[2])
    for _ in range(_STEPS):
        now_y, now_z = y + ahead * toward_y, z + ahead * toward_z
        radius = np.sqrt(x * x + now_y * now_y)
        if cut is None:
            step = discs.sample(section.whole, radius, now_z)
        else:
            lost = discs.sample(cut, *_turned(x, now_y, bearing)) + slant * now_z
            shell = np.maximum(discs.sample(section.shell, radius, now_z), 0.75 * lost)
            step = np.minimum(shell, discs.sample(section.metal, radius, now_z))
        np.copyto(nearest, ahead, where=step < gap)
        gap = np.minimum(gap, step)
        ahead = ahead - np.where(step > 0.2 * pixel, step + 0.4 * pixel, step)

    hit = gap < pixel
    nearest = nearest[hit][None]
    x, y, z = x[hit][None], y[hit] + nearest * toward_y, z[hit] + nearest * toward_z
    radius = np.sqrt(x * x + y * y) + 1e-6
    whole, outward, upward = discs.sample(section.whole_with_gradient, radius, z).transpose(2, 0, 1)
    normals = np.stack([outward * x / radius, outward * y / radius, upward])
    is_shell = discs.sample(section.metal, radius, z) > np.maximum(whole, 0) + 0.6 * pixel
    is_fracture = np.zeros_like(is_shell)
    if broken is not None and broken.kind == "missing":
        is_shell = is_fracture  # What stays inside the cap is as dark as the cap.
    elif cut is not None:
        at_cut = discs.sample(discs.with_gradient(cut), *_turned(x, y, bearing))
        lost, along, across = at_cut.transpose(2, 0, 1)
        is_fracture = is_shell & (lost + slant * z > -0.03)
        face = np.stack([*_turned(along, across, -bearing), np.full_like(x, slant)])
        normals = np.where(is_fracture, face, normals)
    normals /= np.sqrt((normals * normals).sum(axis=0)) + 1e-6
    return gap, _Surface(np.stack([x, y, z]), normals, is_shell, is_fracture)


def _column(values: Vectors | Bgr) -> Field:
    return np.asarray(values, np.float32).reshape(3, 1, 1)


def _mix(first: Field, second: Field, share: Field | NDArray[np.bool_]) -> Field:
    return np.asarray(first + (second - first) * share, np.float32)


def _albedo(
    shape: DiscShape, finish: Finish, surface: _Surface, defect: Defect | None
) -> tuple[Field, Field]:
    """Linear colour of each hit, and how burnt it is."""
    x, y, z = surface.points
    rng = np.random.default_rng(int(sum(finish.shell_bgr) * 100))
    stains = discs.sample(discs.mottle(rng, 12) + 0.6 * discs.mottle(rng, 60), x, y + z)
    radius = np.sqrt(x * x + y * y)
    shell = _column(finish.shell_bgr) * (1 + 0.14 * finish.grime * stains)
    if finish.opacity < 1:
        shell = shell * (1 + 0.2 * np.cos(radius * 27))  # The ribs show through glass.
    else:
        shell = shell * (1 + 0.3 * finish.grime * np.clip(radius * 10 - 9, 0, 1))  # Thin glaze.
    shell = _mix(shell, _column((95, 115, 135)), finish.grime * np.clip(0.9 - radius, 0, 1))
    burnt = np.zeros_like(x)
    if defect is not None and defect.kind == "flash":
        shell, burnt = _burn(shell, *_turned(x, y, defect.bearing_rad), defect, shape)
        burnt = burnt * surface.is_shell
    shell = _mix(shell, _column(_BARE_PORCELAIN) * (1 + 0.04 * stains), surface.is_fracture)
    cap = _column(finish.cap_bgr) * (1 + (0.03 + 0.1 * finish.grime) * stains)
    return np.square(_mix(cap, shell, surface.is_shell) / 255), burnt


def _burn(
    glaze: Field, along: Field, across: Field, defect: Defect, shape: DiscShape
) -> tuple[Field, Field]:
    """An arc's track from the cap outwards: a tan halo, then bleached, then a sooty core."""
    rng = np.random.default_rng(defect.seed)
    length = 0.2 + 0.2 * defect.size
    width = length * rng.uniform(0.55, 1.1)
    middle = min(shape.cap_radius + length * rng.uniform(0.9, 1.8), 0.85)
    ragged = discs.sample(discs.mottle(rng, 44), along, across)
    spread = np.hypot((along - middle) / length, across / width) + ragged * rng.uniform(0.03, 0.13)
    halo = np.clip((1.3 - spread) * 2, 0, 1)
    pale = float(glaze.mean()) > 135
    tan = _column((105, 140, 165) if pale else (rng.uniform(30, 110), rng.uniform(130, 175), 225))
    glaze = _mix(glaze, tan, halo * rng.uniform(0.55, 0.95))
    heat = rng.random()
    if heat > 0.25:
        bleached = np.clip((0.85 - spread) * rng.uniform(2, 9), 0, 1)
        glaze = _mix(glaze, _column((200, 228, 245)) * (1 + 0.05 * ragged), bleached)
    if heat > (0.45 if pale else 0.68):
        soot = _column((70, 95, 120)) * rng.uniform(0.6, 1.4)
        glaze = _mix(glaze, soot, np.clip((rng.uniform(0.4, 0.68) - spread) * 9, 0, 1))
    return glaze, halo


def _open_towards(shape: DiscShape, points: Field, direction: Field) -> Field:
    """1 where a ray from each point clears the next disc and this disc's cap, else 0."""
    x, y, z = points
    along_x, along_y, along_z = direction
    travel = (shape.pitch - 0.08 - z * np.sign(along_z)) / (np.abs(along_z) + 1e-3)
    clear = np.hypot(x + travel * along_x, y + travel * along_y) - 1
    level = np.hypot(along_x, along_y) + 1e-6
    behind_cap = (x * along_x + y * along_y < 0) & (z * along_z < 0.5) & (z > 0) & (along_z > 0)
    beside_cap = np.abs(x * along_y - y * along_x) / level - 0.85 * shape.cap_radius
    return np.asarray(
        np.clip(np.where(behind_cap, np.minimum(clear, beside_cap), clear) * 20 + 0.5, 0, 1),
        np.float32,
    )


def _shade(
    shape: DiscShape,
    finish: Finish,
    view: DiscView,
    to_viewer: Vectors,
    surface: _Surface,
    albedo: Field,
    burnt: Field,
) -> tuple[Field, Field]:
    """Premultiplied display colour and opacity of each hit."""
    normals, (x, y, _) = surface.normals, surface.points
    sun, sky = _column(view.light.sun_bgr), _column(view.light.sky_bgr)

    def facing(direction: Vectors, vectors: Field = normals) -> Field:
        return np.asarray((vectors * _column(direction)).sum(axis=0), np.float32)

    glazed = surface.is_shell & ~surface.is_fracture
    glass = glazed * np.float32(finish.opacity < 1)
    sunlit = _open_towards(shape, surface.points, _column(view.light.towards_sun))
    sunlit = np.maximum(sunlit, np.float32(finish.opacity < 1) * 0.55)
    to_sun = facing(view.light.towards_sun)
    sheltered = np.where(surface.is_shell, 0.15 + 0.9 * np.sqrt(x * x + y * y), 0.85)
    diffuse = sky * ((0.8 + 0.45 * facing(view.up) + 0.25 * to_sun) * sheltered)
    diffuse = diffuse + sun * (sunlit * np.maximum(to_sun, 0) + 0.05)
    diffuse = _mix(diffuse, 0.6 * (sun + sky), 0.6 * glass)  # Glass glows from within.

    squarely = np.clip(facing(to_viewer), 0, 1)
    mirrored = 2 * squarely * normals - _column(to_viewer)
    skyward = np.clip(facing(view.up, mirrored) * 8 + 1, 0.2, 1)
    skyward *= 1 + 0.6 * facing(view.light.towards_sun, mirrored)
    fresnel = 0.07 + 0.4 * (1 - squarely) ** 3
    polish = np.where(glazed, finish.gloss * (1 - 0.8 * burnt), np.float32(0.08))
    sheen = (sky + 0.5) * (fresnel * skyward * _open_towards(shape, surface.points, mirrored))
    halfway = np.maximum(facing(unit(view.light.towards_sun + to_viewer + 1e-6)), 0.5)
    glint = (2.5 * np.exp((halfway - 1) * 180) + 0.09 * np.exp((halfway - 1) * 16)) * sunlit
    shine = (sheen * (1 + 1.5 * glass) + (sun + 0.2) * glint) * polish

    thickness = finish.opacity + 0.5 * (1 - squarely) ** 2 + 0.12 * np.cos(np.hypot(x, y) * 27)
    opacity = _mix(np.ones_like(x), np.clip(thickness + shine[1], 0, 1), glass)
    return np.sqrt(np.clip(albedo * diffuse + shine, 0, 1)) * opacity, opacity
