"""Everything that a report says, before it takes the form of a page or an export."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, get_args

from insulator_detector.inspection.assets import Asset, AssetList
from insulator_detector.inspection.records import Sighted
from insulator_detector.inspection.store import StoredInspection
from insulator_detector.reports.coverage import Blind, blind_stretches, refly_list
from insulator_detector.reports.merging import compare, merge
from insulator_detector.reports.priorities import Rule, first_rule
from insulator_detector.reports.worklist import Item, Sighting, Status

STATUSES: tuple[Status, ...] = get_args(Status)
SYNTHETIC = "Synthetic: these pictures and positions were rendered, and show no real line."
RAILWAY = (
    "The shipped weights were never tested on railway photos. "
    "Fine-tune on your own (docs/training.md) before you rely on them."
)

Row = dict[str, Any]


@dataclass(frozen=True)
class Report:
    inspections: Sequence[StoredInspection]
    previous: Sequence[StoredInspection]
    items: Sequence[Item]
    """Most urgent first."""
    rules: Sequence[Rule]
    assets: Sequence[Asset]
    refly: dict[Asset, str]
    blind: Sequence[Blind]

    @cached_property
    def synthetic(self) -> bool:
        return any(each.header.synthetic for each in (*self.inspections, *self.previous))

    @cached_property
    def railway(self) -> bool:
        return any(each.header.railway for each in self.inspections) or any(
            item.lead.record.rail for item in self.items
        )

    @cached_property
    def rows(self) -> list[Row]:
        """The items as the exports have them."""
        return [self._row(item) for item in self.items]

    @property
    def columns(self) -> list[str]:
        rail = ["line", "track", "kilometre", "kilometre_uncertainty_m", "post"]
        return [
            *("id", "status", "priority", "action", "asset", "asset_candidates"),
            *(rail if self.railway else []),
            *("defects", "defect_count", "unconfirmed"),
            *(["change"] if self.previous else []),
            *("verdict", "note", "picture", "latitude", "longitude", "altitude_m"),
            *("altitude_datum", "method", "uncertainty_m", "utc", "camera_time", "camera"),
            *("source", "findings", "may_be_same_as", "inspection", "synthetic", "caution"),
        ]

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The counts, as JSON values."""
        now = [item for item in self.items if not item.earlier]
        statuses = Counter(item.status for item in now)
        changes = Counter(d.change for item in self.items for d in item.defects + item.gone)
        return {
            "strings": {status: statuses[status] for status in STATUSES},
            "defects": sum(item.standing.total() for item in now),
            "changes": dict(changes) if self.previous else None,
            "without_position": sum(item.position is None for item in now),
            "refly": len(self.refly),
            "skipped": sum(len(each.skipped) for each in self.inspections),
            "blind_s": round(sum(blind.seconds for blind in self.blind), 1),
            "cut_off": any(each.torn or not each.header.ended for each in self.inspections),
            "synthetic": self.synthetic,
        }

    def _row(self, item: Item) -> Row:
        seen, at, header = item.lead.record, item.position, item.lead.inspection.header
        rail, rule = seen.rail, first_rule(self.rules, item.open_defects)
        decisions = [defect.decision or "not reviewed" for defect in item.defects]
        doubtful = [defect.class_name for defect in item.defects if defect.state == "unconfirmed"]
        changes = [
            f"{d.class_name}: {d.change}{' (by place)' if d.by_place else ''}"
            for d in item.defects + item.gone
            if d.decision != "rejected"
        ]
        cautions = {
            RAILWAY: self.railway,
            "The inspection was cut off.": not header.ended,
            "No string was found around this defect.": not item.strings,
            "From the previous inspection.": item.earlier,
        }
        return {
            "id": item.id,
            "status": item.status,
            "priority": rule and rule.priority,
            "action": rule and rule.action,
            "asset": item.match.asset and item.match.asset.name,
            "asset_candidates": "; ".join(asset.name for asset in item.match.candidates),
            "line": rail and rail.line,
            "track": rail and rail.track,
            "kilometre": _rounded(rail and rail.kilometre, 4),
            "kilometre_uncertainty_m": _rounded(rail and rail.uncertainty_m, 1),
            "post": rail and rail.post,
            "defects": _counted(item.standing),
            "defect_count": item.standing.total(),
            "unconfirmed": _counted(Counter(doubtful)),
            "change": "; ".join(changes),
            "verdict": _counted(Counter(decisions + ["missed defect"] * len(item.missed))),
            "note": item.note,
            "picture": picture_name(item),
            "latitude": _rounded(at and at.latitude_deg, 7),
            "longitude": _rounded(at and at.longitude_deg, 7),
            "altitude_m": _rounded(at and at.altitude_m, 1),
            "altitude_datum": at and at.datum,
            "method": at.method if at else "none",
            "uncertainty_m": _rounded(at and at.uncertainty_m, 2),
            "utc": utc_text(seen.utc_ns),
            "camera_time": seen.local_time,
            "camera": seen.camera,
            "source": seen.evidence and seen.evidence.source,
            "findings": " ".join(each.id for d in item.defects for each in d.sightings),
            "may_be_same_as": " ".join(item.links),
            "inspection": header.id,
            "synthetic": header.synthetic,
            "caution": " ".join(text for text, holds in cautions.items() if holds),
        }


def build_report(
    inspections: Sequence[StoredInspection],
    previous: Sequence[StoredInspection],
    assets: Sequence[Asset],
    rules: Sequence[Rule],
) -> Report:
    """Merge, compare and rank."""
    asset_list = AssetList(assets) if assets else None
    items = merge(inspections, asset_list)
    if previous:
        items += compare(items, merge(previous, asset_list))

    def urgency(item: Item) -> tuple[int, float]:
        rule = first_rule(rules, item.open_defects)
        rank = STATUSES.index(item.status)
        return min(rank, 1) if item.gone else rank, rule.priority if rule else float("inf")

    items.sort(key=urgency)
    blind = [stretch for each in inspections for stretch in blind_stretches(each)]
    return Report(inspections, previous, items, rules, assets, refly_list(assets, items), blind)


def picture_name(item: Item) -> str | None:
    """Where the picture of an item that calls for work or review is written."""
    wanted = item.defects or item.gone or item.missed
    return f"pictures/{file_stem(item.lead)}.jpg" if wanted and item.shown else None


def file_stem(sighting: Sighting[Sighted]) -> str:
    """A name for a sighting's files that is safe whatever its id holds."""
    prefix = "synthetic-" if sighting.inspection.header.synthetic else ""
    return prefix + re.sub(r"[^A-Za-z0-9_-]", "_", sighting.id)


def utc_text(utc_ns: int | None) -> str | None:
    """ISO 8601 to the second."""
    if utc_ns is None:
        return None
    return f"{(datetime(1970, 1, 1) + timedelta(seconds=utc_ns // 10**9)).isoformat()}Z"


def _counted(names: Counter[str]) -> str:
    return "; ".join(name if n == 1 else f"{name} x{n}" for name, n in names.items())


def _rounded(value: Any, digits: int) -> float | None:
    return None if value is None else round(value, digits)
