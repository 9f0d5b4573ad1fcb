"""The slow half of a record: its position, its pictures and its links."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from insulator_detector.inspection.evidence import Encoder, Shot
from insulator_detector.inspection.geolocation import locate
from insulator_detector.inspection.rays import Ray, span_of
from insulator_detector.inspection.records import Finding, Position, String
from insulator_detector.inspection.revisits import Revisits
from insulator_detector.inspection.rules import Rules

_MAX_PLACED = 1024


@dataclass(frozen=True)
class Draft:
    """A track as it stood at one moment. Nothing in it changes afterwards."""

    record: String | Finding
    rules: Rules
    scene: str
    rays: tuple[Ray, ...]
    string_rays: tuple[Ray, ...]
    """Of a defect's string."""
    shot: Shot | None
    final: bool
    announce: bool
    """It is the first draft of a confirmed defect."""
    may_wait: bool
    """Another draft follows within seconds, with more rays."""


class Finisher:
    def __init__(self, class_names: Sequence[str]) -> None:
        self.revisits = Revisits()
        self._class_names = class_names
        self._placed: OrderedDict[int, tuple[int, Position | None]] = OrderedDict()

    def finish(self, drafts: Sequence[Draft]) -> list[String | Finding]:
        encoder = Encoder(self._class_names)
        pictured = [(n, draft.shot) for n, draft in enumerate(drafts) if draft.shot]
        pictured.sort(key=lambda each: id(each[1].frame))
        evidence = {n: encoder.encode(shot) for n, shot in pictured}
        records = []
        for n, draft in enumerate(drafts):
            record, position = draft.record, self._locate(draft.record.id, draft.rays, draft)
            unmeasured = position is None or position.method == "vehicle"
            if unmeasured and isinstance(record, Finding) and record.string_id:
                its = self._locate(record.string_id, draft.string_rays, draft)
                position = _from_string(its, draft.string_rays) or position
            record = replace(record, position=position, evidence=evidence.get(n))
            records.append(
                self.revisits.compare(record, draft.scene, draft.rays, draft.rules, draft.final)
            )
        return records

    def _locate(self, track_id: int, rays: Sequence[Ray], draft: Draft) -> Position | None:
        """A measured position stands until its track has lasted twice as long, or has ended."""
        span_ns = span_of(rays)
        placed_ns, position = self._placed.pop(track_id, (-1, None))
        measured = position is not None and position.method != "vehicle"
        if span_ns > (2 if measured and not draft.final else 1) * placed_ns or not span_ns:
            placed_ns, position = span_ns, locate(rays, draft.rules)
        self._placed[track_id] = placed_ns, position
        if len(self._placed) > _MAX_PLACED:
            self._placed.popitem(last=False)
        return position


def _from_string(position: Position | None, rays: Sequence[Ray]) -> Position | None:
    """A string's measured middle serves for its defect, which may be at either end."""
    if position is None or position.range_m is None:
        return None
    width_m, height_m = (
        position.range_m
        * max(
            (ray.box_xyxy[low + 2] - ray.box_xyxy[low]) / ray.viewpoint.intrinsics.fx
            for ray in rays
            if ray.viewpoint.intrinsics
        )
        for low in (0, 1)
    )
    return replace(
        position,
        uncertainty_m=math.hypot(position.uncertainty_m, width_m / 2),
        vertical_uncertainty_m=math.hypot(position.vertical_uncertainty_m or 0, height_m / 2),
    )
