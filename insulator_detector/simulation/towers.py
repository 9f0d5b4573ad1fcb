"""What carries insulators: lattice towers of a power line, and the posts of a railway."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from insulator_detector.simulation import steelwork
from insulator_detector.simulation.camera import UP, Bgr, Vectors, cross, unit
from insulator_detector.simulation.discs import SHAPES
from insulator_detector.simulation.random_scenes import (
    DISC_RADIUS_M,
    damaged,
    random_finish,
    random_steel,
)
from insulator_detector.simulation.scene import DiscString, Insulator
from insulator_detector.simulation.steelwork import Members

_GLASS_SHARE = 0.5
_TWIN_SHARE = 0.25
_TENSION_SHARE = 0.3
_LINK_M = 0.3
"""The fittings at either end of a string."""


@dataclass(frozen=True)
class Tower:
    """A tower or a post. `along` is the level direction of the line, and +z is up."""

    name: str
    base_m: Vectors
    along: Vectors
    insulators: tuple[Insulator, ...]
    steel: tuple[Members, ...]

    @cached_property
    def centres_m(self) -> Vectors:
        """The middle of each insulator."""
        return np.array(
            [np.mean([s.centres_m() for s in each], axis=(0, 1)) for each in self.insulators]
        )

    def with_defects(
        self, rng: np.random.Generator, share: float, viewer_m: Vectors, disc_px: float = math.inf
    ) -> "Tower":
        """Damage about `share` of the insulators, on the side that faces the viewer."""
        insulators = []
        for insulator in self.insulators:
            hit = set(rng.integers(len(insulator), size=2)) if rng.random() < share else set()
            insulators.append(
                tuple(
                    damaged(rng, string, viewer_m, disc_px, np.arange(string.count))
                    if index in hit
                    else string
                    for index, string in enumerate(insulator)
                )
            )
        return replace(self, insulators=tuple(insulators))


def lattice_tower(
    rng: np.random.Generator, name: str, base_m: Vectors, along: Vectors, span_m: float
) -> Tower:
    """Six insulators, those on the line's left first, with half a span of wire either way.

    A suspension tower hangs two circuits. A tension tower holds one, from both directions.
    """
    left, bgr, wire_bgr = cross(UP, along), random_steel(rng), random_steel(rng, 0.4)
    tension, glass = rng.random() < _TENSION_SHARE, rng.random() < _GLASS_SHARE
    count = int(rng.integers(8, 26 if tension and glass else 17))
    pattern = _pattern(rng, glass, count, DISC_RADIUS_M)
    length_m = count * pattern.pitch_m + 2 * _LINK_M
    step_m, reach_m = (0 if tension else length_m) + rng.uniform(1.5, 2.2), rng.uniform(2.4, 3.4)
    step_m += 1.5 * tension
    arms = [(1, 1), (1, 0), (-1, 0)]
    if not tension:
        arms = [(1, 2), (1, 1), (1, 0), (-1, 0), (-1, 1), (-1, 2)]
    waist_m = base_m + rng.uniform(13, 18) * UP
    top_m = waist_m + (arms[0][1] * step_m + 3) * UP
    steel = steelwork.lattice(base_m, waist_m, (4.5, 1.6), 5, bgr, left)
    steel += steelwork.lattice(waist_m, top_m, (1.6, 0.6), 6, bgr, left)
    twin_gap_m = rng.uniform(0.36, 0.5) * (rng.random() < _TWIN_SHARE)
    wire_m, ringed, damped = rng.uniform(0.018, 0.03), rng.random() < 0.2, rng.random() < 0.6

    insulators = []
    for side, level in arms:
        root_m = waist_m + level * step_m * UP
        tip_m = root_m + side * (reach_m + 0.7 * (level == 1)) * left
        steel += steelwork.lattice(root_m + 0.4 * UP, tip_m, (1.1, 0.1), 3, bgr)
        if tension:
            hangs = [unit(way * along - rng.uniform(0.1, 0.3) * UP) for way in (-1, 1)]
        else:
            hangs = [unit(rng.normal(0, 0.03, 3) - UP)]
        clamps_m = [tip_m + length_m * hang for hang in hangs]
        for hang in hangs:
            string = replace(pattern, sag_m=0.02 * length_m * tension)
            if rng.random() < 0.12:
                swapped = tuple(rng.integers(count, size=rng.integers(1, 4)).tolist())
                string = replace(string, replaced=swapped, replacement=random_finish(rng, glass))
            beside = twin_gap_m * (left if tension else along)
            insulator, links = _hung(string, tip_m, hang, beside, bgr)
            insulators.append(insulator)
            steel.append(links)
            if ringed:
                live_m = tip_m + (length_m - _LINK_M) * hang
                steel.append(steelwork.ring(live_m, hang, 0.26 + twin_gap_m / 2, bgr))
        if tension:
            steel.append(steelwork.conductor(clamps_m[0], clamps_m[1], 1.3, wire_m, wire_bgr))
        for way, clamp_m in ((-1, clamps_m[0]), (1, clamps_m[-1])):
            far_m = tip_m + way * span_m / 2 * along - (length_m + 0.015 * span_m) * UP
            steel.append(steelwork.conductor(clamp_m, far_m, 0.004 * span_m, wire_m, wire_bgr))
            if damped:
                run = unit(far_m - clamp_m - 0.016 * span_m * UP)
                steel += steelwork.damper(clamp_m + 1.1 * run, run, bgr)
    return Tower(name, base_m, along, tuple(insulators), tuple(steel))


def railway_post(
    rng: np.random.Generator, name: str, track_m: Vectors, along: Vectors, span_m: float
) -> Tower:
    """A mast left of the track, whose cantilever stands on two porcelain insulators."""
    left, bgr = cross(UP, along), random_steel(rng)
    base_m = track_m + rng.uniform(2.9, 3.3) * left
    pattern = _pattern(rng, False, int(rng.integers(6, 9)), 0.1)
    apex_m = track_m + 7.2 * UP
    steel = [Members(np.array([[base_m, base_m + 8 * UP]]), 0.28, random_steel(rng), "angle")]
    insulators = []
    for height_m in (7.2, 5.4):
        root_m = base_m + height_m * UP - 0.14 * left
        hang = unit(apex_m - root_m)
        insulator, links = _hung(pattern, root_m, hang, np.zeros(3), bgr)
        insulators.append(insulator)
        steel += [links, Members(np.array([[insulator[0].first_disc_m, apex_m]]), 0.055, bgr)]
    contact_m = track_m + 5.7 * UP
    steady = np.array([[contact_m, (apex_m + root_m) / 2]])
    steel.append(Members(steady, 0.035, bgr))
    for held_m, droop_m in ((apex_m, 0.8), (contact_m, 0.0)):
        for way in (-1, 1):
            far_m = held_m + way * span_m / 2 * along - droop_m * UP
            steel.append(steelwork.conductor(held_m, far_m, droop_m / 4, 0.014, (60, 70, 80)))
    return Tower(name, base_m, along, tuple(insulators), tuple(steel))


def _pattern(rng: np.random.Generator, glass: bool, count: int, radius_m: float) -> DiscString:
    shape = SHAPES[rng.integers(len(SHAPES) - glass)]
    return DiscString(np.zeros(3), UP, count, radius_m, shape, random_finish(rng, glass))


def _hung(
    string: DiscString, from_m: Vectors, hang: Vectors, beside_m: Vectors, bgr: Bgr
) -> tuple[Insulator, Members]:
    """The string, caps towards `from_m`, and its links. It has a twin unless `beside_m` is zero."""
    discs_m = string.count * string.pitch_m
    earthed_m, live_m = (from_m + (_LINK_M + reach) * hang for reach in (0, discs_m))
    offsets_m = [-beside_m / 2, beside_m / 2] if beside_m.any() else [beside_m]
    first_m = live_m - 0.25 * string.pitch_m * hang
    joints = ((from_m, earthed_m), (live_m + _LINK_M * hang, live_m))
    links = [[joint, end + offset] for joint, end in joints for offset in offsets_m]
    strings = (replace(string, first_disc_m=first_m + offset, axis=-hang) for offset in offsets_m)
    return tuple(strings), Members(np.array(links), 0.04, bgr)
