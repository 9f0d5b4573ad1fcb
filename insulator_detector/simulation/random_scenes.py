"""Draws lots for what a still shows: light, insulators, their defects and the steel around."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from insulator_detector.simulation import steelwork
from insulator_detector.simulation.camera import (
    UP,
    Bgr,
    Daylight,
    PinholeCamera,
    Vectors,
    perpendiculars,
    unit,
)
from insulator_detector.simulation.discs import SHAPES, Defect, DefectKind, Finish
from insulator_detector.simulation.scene import DiscString, Insulator
from insulator_detector.simulation.steelwork import Members

DISC_RADIUS_M = 0.135
_PORCELAIN: tuple[Bgr, ...] = (
    *((30, 48, 125), (35, 75, 175), (38, 40, 82), (45, 38, 48), (40, 105, 190), (55, 55, 110)),
    *((105, 105, 140), (80, 80, 105)),  # Dusty or silicone-coated.
    *((165, 160, 150), (190, 175, 160), (135, 138, 132), (228, 230, 230), (205, 218, 222)),
)
_GLASS: tuple[Bgr, ...] = (
    *((165, 190, 115), (130, 160, 85), (190, 205, 150), (95, 120, 65), (150, 175, 135)),
    *((200, 185, 120), (170, 150, 95), (215, 220, 195), (185, 195, 180)),
)
_STEEL: tuple[Bgr, ...] = ((205, 200, 195), (175, 168, 160), (230, 225, 220), (125, 122, 120))
_WEATHERED: tuple[Bgr, ...] = ((70, 70, 75), (60, 80, 115), (90, 100, 115), (48, 46, 46))
_GLASS_SHARE = 0.42
_TWIN_SHARE = 0.25
_MAX_GAP_TILT_RAD = math.radians(44)  # Nearer the axis, the next disc hides a gap.


def _pick(rng: np.random.Generator, colours: tuple[Bgr, ...]) -> Bgr:
    varied = colours[rng.integers(len(colours))] * rng.normal(rng.uniform(0.85, 1.1), 0.018, 3)
    blue, green, red = np.clip(varied, 0, 255).tolist()
    return blue, green, red


def random_steel(rng: np.random.Generator, weathered_share: float = 0.25) -> Bgr:
    """Bright galvanised steel, or dark and rusty."""
    return _pick(rng, _WEATHERED if rng.random() < weathered_share else _STEEL)


def random_daylight(rng: np.random.Generator) -> Daylight:
    """Anything from hard sun to overcast."""
    sun = rng.uniform(0.7, 1.6) if rng.random() < 0.7 else rng.uniform(0, 0.3)
    warmth, blueness = rng.uniform(0, 0.15), rng.uniform(0, 0.22) * sun
    return Daylight(
        towards_sun=unit(np.array([rng.normal(), rng.normal(-0.8), rng.uniform(0.3, 1.3)])),
        sun_bgr=sun * np.array([1 - warmth, 1, 1 + warmth]),
        sky_bgr=(1 - 0.4 * sun)
        * rng.uniform(0.6, 1.15)
        * np.array([1 + blueness, 1, 1 - blueness]),
    )


def random_finish(rng: np.random.Generator, glass: bool) -> Finish:
    """Toughened glass, or glazed porcelain."""
    return Finish(
        shell_bgr=_pick(rng, _GLASS if glass else _PORCELAIN),
        cap_bgr=random_steel(rng, 0.45 if glass else 0.25),
        opacity=rng.uniform(0.45, 0.85) if glass else 1.0,
        gloss=rng.uniform(0.6, 1.3) if glass or rng.random() < 0.85 else rng.uniform(0, 0.3),
        grime=rng.random() ** 2 * 0.8,
    )


def random_insulator(
    rng: np.random.Generator,
    camera: PinholeCamera,
    centre_px: Vectors,
    disc_px: float,
    healthy_share: float,
) -> Insulator:
    """A single or twin string about a pixel, its discs `disc_px` wide there."""
    x_px, y_px = centre_px
    middle_m = camera.unproject(x_px, y_px, camera.focal_px * 2 * DISC_RADIUS_M / disc_px)
    to_camera = unit(camera.position_m - middle_m)
    lean = rng.normal(0, 0.07) if rng.random() < 0.4 else rng.uniform(-np.pi, np.pi)
    across = unit(
        np.cross(to_camera, math.cos(lean) * camera.axes[0] + math.sin(lean) * camera.axes[1])
    )
    tilt = float(np.clip(rng.normal(0.42 if disc_px > 40 else 0.2, 0.36), -0.9, 1.05))
    axis = math.cos(tilt) * across + math.sin(tilt) * to_camera
    glass = rng.random() < _GLASS_SHARE * (1.3 if disc_px < 45 else 0.55)
    shape = SHAPES[rng.integers(len(SHAPES) - glass)]
    count = int(
        rng.integers(6, 17) if disc_px > 40 or rng.random() < 0.35 else rng.integers(14, 33)
    )
    length_m = (count - 1) * shape.pitch * DISC_RADIUS_M
    string = DiscString(
        middle_m - axis * length_m / 2, axis, count, DISC_RADIUS_M, shape, random_finish(rng, glass)
    )
    string = replace(string, sag_m=rng.uniform(0, 0.035) * length_m)
    if rng.random() < 0.15:
        swapped = tuple(rng.integers(count, size=rng.integers(1, 5)).tolist())
        string = replace(string, replaced=swapped, replacement=random_finish(rng, glass))
    strings = [string]
    if rng.random() < _TWIN_SHARE * (1.3 if disc_px < 45 else 0.5):
        beside, turn = unit(np.cross(axis, to_camera)), rng.uniform(-1.0, 1.0)
        apart = math.cos(turn) * beside + math.sin(turn) * np.cross(axis, beside)
        offset_m = apart * rng.uniform(0.17, 0.26)
        strings = [
            replace(string, first_disc_m=string.first_disc_m + s * offset_m) for s in (-1, 1)
        ]
    if rng.random() >= healthy_share:
        for index in {int(index) for index in rng.integers(len(strings), size=2)}:
            pixels = camera.project(strings[index].centres_m())
            in_view = ((pixels > 0) & (pixels < (camera.width, camera.height))).all(axis=1)
            strings[index] = damaged(
                rng, strings[index], camera.position_m, disc_px, np.flatnonzero(in_view)
            )
    return tuple(strings)


def damaged(
    rng: np.random.Generator,
    string: DiscString,
    viewer_m: Vectors,
    disc_px: float,
    discs: NDArray[np.intp],
) -> DiscString:
    """Give some of `discs` defects that suit the material, and that the viewer can make out."""
    to_viewer = unit(viewer_m - string.centres_m().mean(axis=0))
    tilt_rad = math.asin(to_viewer @ string.axis)
    glass, gap_shows = string.finish.opacity < 1, abs(tilt_rad) < _MAX_GAP_TILT_RAD
    weights = np.array(
        [
            (gap_shows and disc_px >= 7) * (1.0 if glass or disc_px < 20 else 0.15),
            (not glass and disc_px >= 14) * 0.14,
            (not glass and disc_px >= 20) * 0.4,
            (not glass and disc_px >= 22 and tilt_rad > 0.2) * 0.7,
        ]
    )
    if not weights.any():
        return string
    first, second = perpendiculars(string.axis)
    facing_rad = math.atan2(to_viewer @ second, to_viewer @ first)
    kinds: tuple[DefectKind, ...] = ("missing", "stub", "chip", "flash")
    defects: list[Defect] = []
    for disc in rng.permutation(discs)[: rng.integers(1, 3 if glass or disc_px < 20 else 5)]:
        kind = kinds[rng.choice(4, p=weights / weights.sum())]
        # A gap needs a disc on either side to be a gap, and a box of its own.
        near = [other.kind for other in defects if abs(other.disc - disc) < 3]
        at_end = disc in (0, string.count - 1)
        if "missing" not in near and (kind != "missing" or not (near or at_end)):
            bearing = facing_rad + rng.uniform(-1.5, 1.5)
            defects.append(Defect(kind, int(disc), bearing, rng.random(), int(rng.integers(2**31))))
    return replace(string, defects=tuple(defects))


def random_fittings(rng: np.random.Generator, insulator: Insulator) -> list[Members]:
    """What an insulator hangs from and what it holds."""
    axis, bgr, wire_bgr = insulator[0].axis, random_steel(rng), random_steel(rng, 0.4)
    ends_m = np.array([string.centres_m()[[0, -1]] for string in insulator])
    ends_m += np.outer([-0.04, 0.11], axis)
    live_m, earthed_m = ends_m.mean(axis=0) + np.outer([-1, 1], axis) * rng.uniform(0.12, 0.35)
    parts = [
        Members(np.array([[end, joint] for end in ends]), rng.uniform(0.025, 0.06), bgr)
        for ends, joint in ((ends_m[:, 0], live_m), (ends_m[:, 1], earthed_m))
    ]
    first, second = perpendiculars(axis)
    turn = rng.uniform(0, np.pi)
    across = math.cos(turn) * first + math.sin(turn) * second
    suspended = abs(axis[2]) > 0.6
    runs = [across, -across] if suspended else [unit(0.2 * across - axis), unit(across - UP)]
    width_m = rng.uniform(0.016, 0.034)
    for run in runs:
        far_m = live_m + 9 * run - 0.6 * axis
        parts.append(steelwork.conductor(live_m, far_m, rng.uniform(0, 0.2), width_m, wire_bgr))
        parts.append(Members(np.array([[live_m, live_m + 0.14 * run]]), 0.06, bgr))
        if rng.random() < 0.4:
            parts += steelwork.damper(live_m + rng.uniform(0.08, 0.2) * (far_m - live_m), run, bgr)
    if rng.random() < 0.2:
        parts.append(
            steelwork.ring(ends_m[:, 0].mean(axis=0), axis, 0.14 + 0.14 * len(insulator), bgr)
        )
    support, arm = rng.random(), unit(np.cross(axis, across) * rng.choice([-1, 1]) + 0.35 * axis)
    arm[1] = abs(arm[1])  # Away from the camera, which looks along +y, so that it hides little.
    if support < 0.55:
        widths_m = (rng.uniform(0.8, 1.8), 0.1)
        parts += steelwork.lattice(earthed_m + rng.uniform(3, 6) * arm, earthed_m, widths_m, 4, bgr)
    elif support < 0.85:
        beam_m = np.array([[earthed_m - 0.1 * arm, earthed_m + 5 * arm]]) + 0.05 * axis
        parts.append(Members(beam_m, rng.uniform(0.1, 0.3), random_steel(rng), "angle"))
    return parts


def random_clutter(
    rng: np.random.Generator, camera: PinholeCamera, depth_m: float
) -> list[Members]:
    """A tower and wires that belong to no insulator in view, mostly beyond `depth_m`."""

    def somewhere(nearest: float, furthest: float) -> Vectors:
        x_px, y_px = rng.random(2) * (camera.width, camera.height)
        return camera.unproject(x_px, y_px, depth_m * rng.uniform(nearest, furthest))

    parts: list[Members] = []
    span_m = depth_m * max(camera.width, camera.height) / camera.focal_px
    if rng.random() < 0.5:
        centre_m, upright = somewhere(1.15, 2.0), unit(UP + rng.normal(0, 0.15, 3))
        width_m, half_m = rng.uniform(1.2, 3.0), max(1.3 * span_m, 3.0)
        bays = int(np.clip(2 * half_m / width_m, 3, 12))
        base_m, tip_m = centre_m - half_m * upright, centre_m + half_m * upright
        parts += steelwork.lattice(
            base_m, tip_m, (1.4 * width_m, 0.6 * width_m), bays, random_steel(rng)
        )
    run = unit(rng.normal(0, 1, 3) * (1, 0.5, 0.3)) * 1.5 * span_m
    bgr = random_steel(rng, 0.5)
    for _ in range(rng.integers(4)):
        centre_m = somewhere(0.9, 2.5)
        parts.append(steelwork.conductor(centre_m - run, centre_m + run, 0.03 * span_m, 0.022, bgr))
        if rng.random() < 0.3:
            parts += steelwork.damper(centre_m - 0.03 * span_m * UP, unit(run), bgr)
    return parts
