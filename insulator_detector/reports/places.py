"""Which strings of two inspections may be the same, by position or by railway kilometre."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pymap3d
from numpy.typing import NDArray
from scipy.spatial import KDTree

from insulator_detector.reports.worklist import Item

MAX_NEIGHBOURS = 48
"""More than the strings of any one tower. It bounds the work where many views share a spot."""
SURE_WITHIN_M = 1.0
"""Above this uncertainty, a position cannot tell a string from the next phase's."""
# Each end of a string may be taken for its middle.
_STRING_M = 0.5
# Two runs never start at quite the same kilometre.
_START_M = 5.0

Neighbours = dict[Item, dict[Item, float]]


def is_placed(item: Item) -> bool:
    """Whether there is anything to compare it by."""
    rail = item.lead.record.rail
    return item.position is not None or (rail is not None and rail.kilometre is not None)


def neighbours(items: Sequence[Item], others: Sequence[Item]) -> Neighbours:
    """For each item, the others that may be the same string and their distances, nearest first."""
    found: Neighbours = {item: {} for item in items}
    theirs = _spaces(others)
    for space, (ours, points, radii_m) in _spaces(items).items():
        if space not in theirs:
            continue
        candidates, their_points, their_radii_m = theirs[space]
        nearest = list(range(1, min(MAX_NEIGHBOURS, len(candidates)) + 1))
        distances_m, indices = KDTree(their_points).query(points, nearest)
        reach_m = radii_m[:, None] + their_radii_m[indices]
        own, other_heights = _heights(ours)[:, None], _heights(candidates)[indices]
        rises_m = np.where(own[..., 2] == other_heights[..., 2], (own - other_heights)[..., 0], 0)
        too_high = np.abs(rises_m) > (own + other_heights)[..., 1]
        close = (distances_m <= reach_m) & ~too_high
        spans_m = np.hypot(distances_m, rises_m)[close].tolist()
        pairs = zip(spans_m, close.nonzero()[0].tolist(), indices[close].tolist(), strict=True)
        for span_m, row, index in sorted(pairs):
            item, other = ours[row], candidates[index]
            one, two = item.match.asset, other.match.asset
            if one is None or two is None or one is two:
                found[item][other] = span_m
    return found


def sure_pairs(near: Neighbours) -> dict[Item, Item]:
    """The strings that were measured well and can each be only the other."""
    claims: dict[Item, int] = defaultdict(int)
    for others in near.values():
        for other in others:
            claims[other] += 1
    return {
        item: other
        for item, others in near.items()
        for other in others
        if len(others) == claims[other] == 1 and _is_sure(item) and _is_sure(other)
    }


def _is_sure(item: Item) -> bool:
    at = item.position
    if not item.strings or at is None or item.lead.record.rail:
        return False
    return at.method != "vehicle" and at.uncertainty_m <= SURE_WITHIN_M


def _heights(items: Sequence[Item]) -> NDArray[np.float64]:
    """Each string's measured height, its uncertainty, and a number for its datum."""
    heights = np.full((len(items), 3), np.nan)
    for row, item in enumerate(items):
        at = item.position
        if at and at.method != "vehicle" and at.altitude_m is not None and at.datum != "unknown":
            doubt_m = at.vertical_uncertainty_m or 2 * at.uncertainty_m
            heights[row] = at.altitude_m, doubt_m + _STRING_M, at.datum == "amsl"
    return heights


def _spaces(
    items: Sequence[Item],
) -> dict[tuple[str, ...], tuple[list[Item], NDArray[np.float64], NDArray[np.float64]]]:
    """The items on each railway track and those on the globe, with points and radii in metres."""
    members: dict[tuple[str, ...], list[Item]] = defaultdict(list)
    rows: dict[tuple[str, ...], list[tuple[float, float, float]]] = defaultdict(list)
    for item in items:
        rail, at = item.lead.record.rail, item.position
        space: tuple[str, ...] = ()
        if rail and rail.kilometre is not None:
            space = (rail.line, rail.track)
            rows[space].append((rail.kilometre * 1000, 0, (rail.uncertainty_m or 0) + _START_M))
        elif at:
            rows[space].append((at.latitude_deg, at.longitude_deg, at.uncertainty_m + _STRING_M))
        else:
            continue
        members[space].append(item)
    spaces = {}
    for space, listed in members.items():
        first, second, radii_m = np.array(rows[space], float).T
        points = (first, second) if space else pymap3d.geodetic2ecef(first, second, 0.0)
        spaces[space] = listed, np.stack(points, axis=1), radii_m
    return spaces
