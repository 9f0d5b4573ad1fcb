"""Things seen twice. Doubt gives a link, and only proof a merge, which could hide a defect."""

import math
from collections import OrderedDict
from dataclasses import dataclass, field, replace
from typing import TypeVar

from insulator_detector.inspection.pose import metres_per_degree, wrapped
from insulator_detector.inspection.rays import Ray, span_of
from insulator_detector.inspection.records import Finding, Position, Sighted, String
from insulator_detector.inspection.rules import Rules
from insulator_detector.inspection.sameness import Match, match_rays, may_meet, same_disc

Seen = TypeVar("Seen", bound=String | Finding)

_CELL_DEG = 0.002
_MAX_CELLS = 1024
_MAX_PER_CELL = 128
_MAX_WITH_RAYS = 512
_MAX_LINKS = 3
_MAX_COMPARED = 8
_LINK_WITHIN_NS = 30_000_000_000
_PHASE_SPACING_M = 1.5
"""Strings hang further apart than this, unless they are twins."""
_DISC_DOUBT_M = 0.08
"""Discs lie 0.15 m apart."""


@dataclass(eq=False)
class _Known:
    record: Sighted
    scene: str
    rays: tuple[Ray, ...] = ()
    matches: dict[int, Match] = field(default_factory=dict)
    """Of a string that was merged: the earlier tracks of it."""
    cell: object = None
    compared_ns: int = -1
    """How long the track had lasted when its rays were last compared."""
    met_row: int | None = None
    may_repeat: bool = False


class Revisits:
    """Remembers a bounded number of the latest places. Each draft of a record is judged anew."""

    def __init__(self) -> None:
        self._cells: OrderedDict[object, dict[int, _Known]] = OrderedDict()
        self._latest: OrderedDict[int, _Known] = OrderedDict()

    def compare(
        self, record: Seen, scene: str, rays: tuple[Ray, ...], rules: Rules, final: bool
    ) -> Seen:
        """Fill in `links` and `same_as`. Stamps compare only within one `scene`."""
        if record.same_as:
            # The tracker has fused it with an older string, which stands for both.
            self._forget(record.id)
            return record
        new = _Known(record, scene, rays)
        around = [
            known
            for cell in _cells(record)
            for known in self._cells.get(cell, {}).values()
            if known.record.class_name == record.class_name and known.record.id != record.id
        ]
        beside = [known for known in around if _together(known, new)]
        # Whatever was seen together with it is another thing, under any of its ids.
        others = {_row(known) for known in beside}
        earlier = [
            known
            for known in around
            if known.record.id < record.id and _row(known) not in others and _near(known, new)
        ]
        earlier.sort(key=lambda known: (_apart_m(known.record, record), -known.record.id))
        # Unconfirmed defects are not remembered, so two of one frame could join the same row.
        confirmed = isinstance(record, Finding) and record.confirmed
        same_as = self._same_defect(new, earlier, around) if confirmed else None
        if same_as is None and (confirmed or isinstance(record, String)):
            before, span_ns = self._latest.get(record.id), span_of(rays)
            stale = before is None or span_ns > (1 if final else 2) * before.compared_ns
            if before and not stale and before.met_row not in others:
                new = replace(before, record=record, rays=rays)
            else:
                new.compared_ns = span_ns
                new.met_row = self._same_by_rays(new, earlier, beside, rules)
            same_as = new.met_row
        if isinstance(record, String):
            # The vehicle's position would link every string of a tower with every other.
            earlier = [
                k for k in earlier if record.rail or (_measured(k.record) and _measured(record))
            ]
        new.may_repeat = confirmed and any(may_meet(k.rays, rays) for k in earlier[:_MAX_COMPARED])
        links = () if same_as else tuple(dict.fromkeys(map(_row, earlier)))[:_MAX_LINKS]
        record = replace(record, same_as=same_as, links=links)
        new.record = replace(record, evidence=None)
        self._keep(new)
        return record

    def may_repeat(self, finding_id: int) -> bool:
        """Whether further rays could prove a confirmed finding to be an earlier one."""
        return finding_id in self._latest and self._latest[finding_id].may_repeat

    def remember(self, record: String | Finding) -> None:
        """A record of an inspection that is carried on. Without its rays, it can only be linked."""
        self._keep(_Known(record, "before"))

    def _keep(self, known: _Known) -> None:
        record = known.record
        if isinstance(record, Finding) and not record.confirmed:
            return
        self._forget(record.id)
        self._latest[record.id] = known
        if len(self._latest) > _MAX_WITH_RAYS:
            self._latest.popitem(last=False)[1].rays = ()
        known.cell = _cells(record)[0]
        cell = self._cells.setdefault(known.cell, {})
        cell[record.id] = known
        if len(cell) > _MAX_PER_CELL:
            del cell[next(iter(cell))]
        self._cells.move_to_end(known.cell)
        if len(self._cells) > _MAX_CELLS:
            self._cells.popitem(last=False)

    def _forget(self, record_id: int) -> None:
        if before := self._latest.pop(record_id, None):
            self._cells.get(before.cell, {}).pop(record_id, None)

    def _same_by_rays(
        self, new: _Known, earlier: list[_Known], beside: list[_Known], rules: Rules
    ) -> int | None:
        """The one earlier track whose rays meet the new one's, if no other could."""
        is_string = isinstance(new.record, String)
        limit_m = _PHASE_SPACING_M if is_string else _DISC_DOUBT_M
        met = {
            known: match
            for known in [known for known in earlier if known.rays][:_MAX_COMPARED]
            if (match := match_rays(known.rays, new.rays, rules, limit_m))
        }
        if is_string:
            # A glimpse meets many rays, and says nothing against a close match.
            met = {known: match for known, match in met.items() if match.doubt_m <= limit_m}
        rows = {_row(known) for known in met}
        if len(rows) != 1 or min(match.doubt_m for match in met.values()) > limit_m:
            return None
        old = min(met, key=lambda known: met[known].doubt_m)
        # A twin that was seen beside it could be the earlier one as well.
        rivals = [k for k in beside if k.rays and not k.record.same_as and _near(k, old)]
        if any(
            match_rays(old.rays, rival.rays, rules, limit_m) for rival in rivals[:_MAX_COMPARED]
        ):
            return None
        new.matches = {known.record.id: match for known, match in met.items()}
        return rows.pop()

    def _same_defect(self, new: _Known, earlier: list[_Known], around: list[_Known]) -> int | None:
        """The one earlier defect on the same disc of the same string."""
        string = self._latest.get(_string_id(new))
        if string is None or not string.matches:
            return None
        news = [new, *(k for k in around if _string_id(k) == _string_id(new) and _together(k, new))]
        rows = set()
        for string_id, match in string.matches.items():
            olds = [known for known in around if _string_id(known) == string_id]
            index = same_disc([k.rays for k in olds], [k.rays for k in news], match)
            if index is not None and olds[index] in earlier:
                rows.add(_row(olds[index]))
        return rows.pop() if len(rows) == 1 else None


def _string_id(known: _Known) -> int:
    return getattr(known.record, "string_id", None) or 0


def _row(known: _Known) -> int:
    return known.record.same_as or known.record.id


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


def _near(old: _Known, new: _Known) -> bool:
    """Whether their places leave room for them to be one thing."""
    a, b = old.record, new.record
    if b.rail:
        return True
    p, q = _measured(a), _measured(b)
    if p and q and p.datum == q.datum:
        climb_m = abs((p.altitude_m or 0) - (q.altitude_m or 0))
        if climb_m > (p.vertical_uncertainty_m or 0) + (q.vertical_uncertainty_m or 0) + 0.5:
            return False
    if a.position and b.position:
        return _apart_m(a, b) <= a.position.uncertainty_m + b.position.uncertainty_m + 0.5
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
