"""Things seen twice. Doubt gives a link, and only proof a merge, which could hide a defect."""

import math
from collections import OrderedDict
from dataclasses import replace
from typing import NamedTuple, TypeVar

from insulator_detector.inspection.pose import metres_per_degree, wrapped
from insulator_detector.inspection.records import Box, Finding, Position, Sighted, String

Seen = TypeVar("Seen", String, Finding)

_CELL_DEG = 0.002
_MAX_CELLS = 2048
_MAX_PER_CELL = 128
_MAX_LINKS = 3
_LINK_WITHIN_NS = 30_000_000_000
_TWIN_SPACING_M = 0.4
"""No two strings hang closer than this."""
_SAME_PLACE_ALONG = 0.02
"""Half a disc of a string of 25."""


class _Known(NamedTuple):
    record: Sighted
    scene: str
    upright: bool


class Revisits:
    """Remembers a bounded number of the latest places."""

    def __init__(self) -> None:
        self._cells: OrderedDict[object, dict[int, _Known]] = OrderedDict()
        self._merged: OrderedDict[int, int] = OrderedDict()

    def compare(self, record: Seen, scene: str, string_box: Box | None, final: bool) -> Seen:
        """Fill in `links` and `same_as`. Stamps compare only within one `scene`."""
        upright = bool(
            string_box and string_box[3] - string_box[1] > 3 * (string_box[2] - string_box[0])
        )
        new = _Known(record, scene, upright)
        near = {
            known.record.id: known
            for cell in _cells(record)
            for known in self._cells.get(cell, {}).values()
            if known.record.id < record.id and _may_be_same(known, new)
        }
        ranked = sorted(near.values(), key=lambda k: (_apart_m(k.record, record), -k.record.id))
        proven = [known for known in ranked if final and self._proven(known, new)]
        same = {known.record.same_as or known.record.id for known in proven}
        if len(same) == 1 and not self._taken(min(same), new):
            record = replace(record, same_as=min(same))
            self._merged[record.id] = min(same)
            if len(self._merged) > _MAX_CELLS:
                self._merged.popitem(last=False)
        else:
            record = replace(record, links=tuple(known.record.id for known in ranked[:_MAX_LINKS]))
        self.remember(record, scene, upright)
        return record

    def remember(self, record: String | Finding, scene: str, upright: bool = False) -> None:
        if isinstance(record, Finding) and not record.confirmed:
            return
        home, *others = _cells(record)
        for other in others:
            self._cells.get(other, {}).pop(record.id, None)
        cell = self._cells.setdefault(home, {})
        cell[record.id] = _Known(replace(record, evidence=None), scene, upright)
        if len(cell) > _MAX_PER_CELL:
            del cell[next(iter(cell))]
        self._cells.move_to_end(home)
        if len(self._cells) > _MAX_CELLS:
            self._cells.popitem(last=False)

    def _proven(self, old: _Known, new: _Known) -> bool:
        a, b = old.record, new.record
        if isinstance(a, Finding) and isinstance(b, Finding):
            # Only an upright string has the same end on top from every side.
            return (
                b.confirmed
                and old.upright
                and new.upright
                and b.string_id in self._merged
                and self._merged[b.string_id] == self._merged.get(a.string_id or 0, a.string_id)
                and a.along_string is not None
                and b.along_string is not None
                and abs(a.along_string - b.along_string) < _SAME_PLACE_ALONG
            )
        p, q = _measured(a), _measured(b)
        if not p or not q or p.datum != q.datum:
            return False
        apart_m = math.hypot(_apart_m(a, b), (p.altitude_m or 0) - (q.altitude_m or 0))
        return apart_m + math.hypot(p.uncertainty_m, q.uncertainty_m) < _TWIN_SPACING_M

    def _taken(self, original: int, new: _Known) -> bool:
        """Whether something seen together with the new record already stands for the original."""
        return any(
            original in (known.record.same_as, known.record.id) and _together(known, new)
            for cell in _cells(new.record)
            for known in self._cells.get(cell, {}).values()
            if known.record.id != new.record.id
        )


def _cells(record: Sighted) -> list[object]:
    """Its own cell, then those around it."""
    if record.rail:
        return [record.rail.post]
    if record.position is None:
        return [record.camera]
    row = round(record.position.latitude_deg / _CELL_DEG)
    column = round(record.position.longitude_deg / _CELL_DEG)
    return [(row + down, column + right) for down in (0, -1, 1) for right in (0, -1, 1)]


def _together(a: _Known, b: _Known) -> bool:
    one, other = a.record, b.record
    return (
        (a.scene, one.camera) == (b.scene, other.camera)
        and one.first_stamp_ns <= other.last_stamp_ns
        and other.first_stamp_ns <= one.last_stamp_ns
    )


def _may_be_same(old: _Known, new: _Known) -> bool:
    a, b = old.record, new.record
    if a.class_name != b.class_name or _together(old, new):
        return False
    p, q = _measured(a), _measured(b)
    if p and q and p.datum == q.datum:
        climb_m = abs((p.altitude_m or 0) - (q.altitude_m or 0))
        if climb_m > (p.vertical_uncertainty_m or 0) + (q.vertical_uncertainty_m or 0) + 0.3:
            return False
    elif isinstance(b, String) and not b.rail:
        # The vehicle's position would link every string of a tower with every other.
        return False
    if b.rail:
        return True
    if a.position and b.position:
        return _apart_m(a, b) <= a.position.uncertainty_m + b.position.uncertainty_m
    return abs(b.first_stamp_ns - a.last_stamp_ns) < _LINK_WITHIN_NS


def _measured(record: Sighted) -> Position | None:
    return record.position if record.position and record.position.method != "vehicle" else None


def _apart_m(a: Sighted, b: Sighted) -> float:
    if not a.position or not b.position:
        return 0.0
    east_m, north_m = metres_per_degree(a.position.latitude_deg)
    return math.hypot(
        wrapped(a.position.longitude_deg - b.position.longitude_deg) * east_m,
        (a.position.latitude_deg - b.position.latitude_deg) * north_m,
    )
