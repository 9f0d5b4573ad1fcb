"""What an inspection passed and what it left out: its path, blind stretches and re-fly list."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from insulator_detector.inspection.assets import Asset
from insulator_detector.inspection.store import StoredInspection
from insulator_detector.reports.worklist import Item

Line = list[tuple[float, float]]
"""Longitudes and latitudes."""

NEVER_SEEN = "never seen"
_MAX_GAP_NS = 10_000_000_000


@dataclass(frozen=True)
class Blind:
    camera: str
    cause: str
    seconds: float
    after_s: float
    """From the first thing that the inspection recorded."""
    line: Line
    from_kilometre: float | None
    to_kilometre: float | None


def path_lines(inspection: StoredInspection) -> list[Line]:
    """The vehicle's path, broken wherever nobody knows how it got from one point to the next."""
    lines: list[Line] = []
    last_ns = None
    for point in inspection.path:
        if last_ns is None or not 0 <= point.stamp_ns - last_ns <= _MAX_GAP_NS:
            lines.append([])
        lines[-1].append((round(point.longitude_deg, 7), round(point.latitude_deg, 7)))
        last_ns = point.stamp_ns
    return lines


def blind_stretches(inspection: StoredInspection) -> list[Blind]:
    """Each stretch with the part of the path that it covers."""
    path = sorted(inspection.path, key=lambda point: point.stamp_ns)
    stamps = [point.stamp_ns for point in path]
    starts = [each.first_stamp_ns for each in inspection.strings]
    first_ns = min(stamps + starts + [b.start_stamp_ns for b in inspection.blind], default=0)
    found = []
    for blind in inspection.blind:
        start, end = blind.start_stamp_ns, blind.end_stamp_ns
        between = path[bisect_left(stamps, start) : bisect_right(stamps, end)]
        points = [at for at in (blind.start_position, *between, blind.end_position) if at]
        found.append(
            Blind(
                blind.camera,
                blind.cause,
                round(max(end - start, 0) / 1e9, 1),
                round((start - first_ns) / 1e9),
                [(round(at.longitude_deg, 7), round(at.latitude_deg, 7)) for at in points],
                blind.start_kilometre,
                blind.end_kilometre,
            )
        )
    return found


def refly_list(assets: Sequence[Asset], items: Sequence[Item]) -> dict[Asset, str]:
    """The listed assets at which no string is known to have been examined, and why."""
    now = [item for item in items if not item.earlier]
    examined = {item.match.asset for item in now if item.examined}
    reasons = {c: "not told apart from its neighbours" for i in now for c in i.match.candidates}
    reasons |= {i.match.asset: "seen, but no string examined" for i in now if i.match.asset}
    return {asset: reasons.get(asset, NEVER_SEEN) for asset in assets if asset not in examined}
