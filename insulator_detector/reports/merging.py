"""Several inspections as one list, and what changed since earlier ones."""

from collections.abc import Iterator, Sequence

from insulator_detector.inspection.assets import AssetList
from insulator_detector.inspection.records import Finding
from insulator_detector.inspection.store import StoredInspection
from insulator_detector.reports.places import Neighbours, is_placed, neighbours, sure_pairs
from insulator_detector.reports.worklist import Defect, Item, Sighting, link, list_items

MAX_LINKS = 6
# As a share of the string's length: about one disc either way.
_SAME_DISC = 0.1


def merge(inspections: Sequence[StoredInspection], assets: AssetList | None) -> list[Item]:
    """One item for each string. Strings that only may be the same stay apart, and are linked."""
    merged: list[Item] = []
    for inspection in inspections:
        items = list_items(inspection, assets)
        near = neighbours(items, merged) if merged else {}
        same = sure_pairs(near)
        renamed = {item.id: first.id for item, first in same.items()}
        for item in items:
            item.links = [renamed.get(other, other) for other in item.links]
            if item in same:
                _fold(item, same[item])
                continue
            merged.append(item)
            if item.defects:
                names = {defect.class_name for defect in item.defects}
                alike = [
                    other
                    for other in near.get(item, ())
                    if any(defect.class_name in names for defect in other.defects)
                ]
                link(item, alike[:MAX_LINKS])
    return merged


def compare(items: Sequence[Item], previous: Sequence[Item]) -> list[Item]:
    """Mark each defect's change. Returns the earlier items that must be listed as well."""
    for item in items:
        for defect in item.defects:
            defect.change = "new" if is_placed(item) else "not compared"
    for old in previous:
        old.defects = [*old.defects, *_flagged(old)]
    near = neighbours(previous, items)
    same = sure_pairs(near)
    found_again: set[Defect] = set()
    for _, old, before, defect in sorted(_candidates(near), key=lambda pair: pair[0]):
        if before not in found_again and defect.before is None:
            found_again.add(before)
            defect.change, defect.by_place, defect.before = "still present", old not in same, before
    around = neighbours([old for old in previous if old.defects], previous)
    carried = []
    for old in around:
        gone = [
            defect
            for defect in old.defects
            if defect not in found_again and defect.state in ("accepted", "confirmed")
        ]
        # Unless as many strings were examined there as were known, this one may have been left out.
        known = 1 if old in same else max(sum(bool(other.strings) for other in around[old]), 1)
        looked = sum(item.examined for item in near[old]) >= known
        for defect in gone:
            defect.change = "no longer detected" if looked else "not re-inspected"
            defect.by_place = looked and old not in same
        if old in same:
            same[old].gone += gone
        elif gone:
            old.defects, old.gone, old.earlier, old.links = [], gone, True, []
            carried.append(old)
    return carried


def _fold(item: Item, first: Item) -> None:
    first.strings += item.strings
    first.links += [other for other in item.links if other not in first.links]
    free = list(first.defects)
    for defect in item.defects:
        twins = [
            other
            for other in free
            if other.class_name == defect.class_name and _apart(defect, other) <= _SAME_DISC
        ]
        if len(twins) == 1:
            twins[0].sightings += defect.sightings
            free.remove(twins[0])
        else:
            first.defects.append(defect)


def _candidates(near: Neighbours) -> Iterator[tuple[tuple[bool, float], Item, Defect, Defect]]:
    """Earlier and present defects that may be one, each pair with a cost."""
    present = {
        item: [defect for defect in item.defects if defect.decision != "rejected"]
        for item in {item for others in near.values() for item in others}
    }
    for old, others in near.items():
        for before in old.defects:
            if before.decision == "rejected":
                continue
            doubtful = before.state == "unconfirmed"
            for item, distance_m in others.items():
                for defect in present[item]:
                    if defect.class_name == before.class_name:
                        yield (doubtful, distance_m + _apart(before, defect)), old, before, defect


def _apart(one: Defect, two: Defect) -> float:
    first, second = (defect.sightings[0].record.along_string for defect in (one, two))
    return 1.0 if first is None or second is None else abs(first - second)


def _flagged(item: Item) -> Iterator[Defect]:
    """What an engineer flagged as missed, as findings: the model may well miss them again."""
    for string in item.strings:
        seen = string.record
        for missed in string.verdict.missed:
            finding = Finding(
                id=seen.id,
                class_name=missed.class_name,
                score=0.0,
                camera=seen.camera,
                first_stamp_ns=seen.first_stamp_ns,
                last_stamp_ns=seen.last_stamp_ns,
                frames=0,
                position=seen.position,
                evidence=seen.evidence,
                confirmed=True,
            )
            yield Defect([Sighting(string.inspection, finding)])
