"""The slow half of a record: its position, its pictures and its links."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from insulator_detector.inspection.evidence import Encoder, Shot
from insulator_detector.inspection.geolocation import locate
from insulator_detector.inspection.rays import Ray
from insulator_detector.inspection.records import Finding, Position, String
from insulator_detector.inspection.revisits import Revisits
from insulator_detector.inspection.rules import Rules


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


def finish(
    drafts: Sequence[Draft], revisits: Revisits, class_names: Sequence[str]
) -> list[String | Finding]:
    encoder = Encoder(class_names)
    pictured = [(n, draft.shot) for n, draft in enumerate(drafts) if draft.shot]
    pictured.sort(key=lambda each: id(each[1].frame))
    evidence = {n: encoder.encode(shot) for n, shot in pictured}
    strings: dict[int | None, Position | None] = {}
    records = []
    for n, draft in enumerate(drafts):
        record, position = draft.record, locate(draft.rays, draft.rules)
        if isinstance(record, String):
            strings[record.id] = position
        elif draft.string_rays and (position is None or position.method == "vehicle"):
            if record.string_id not in strings:
                strings[record.string_id] = locate(draft.string_rays, draft.rules)
            position = _from_string(strings[record.string_id], draft.string_rays) or position
        record = replace(record, position=position, evidence=evidence.get(n))
        records.append(revisits.compare(record, draft.scene, draft.rays, draft.rules))
    return records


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
