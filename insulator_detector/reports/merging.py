"""Several inspections as one list, and what changed since earlier ones."""

from collections.abc import Iterator, Sequence
from itertools import product

from insulator_detector.inspection.assets import AssetList
from insulator_detector.inspection.records import Finding
from insulator_detector.inspection.store import StoredInspection
from insulator_detector.reports.places import MAX_NEIGHBOURS, is_placed, neighbours, sure_pairs
from insulator_detector.reports.worklist import Defect, Item, Sighting, link, list_items

MAX_LINKS = 6
_MAX_ROUNDS = 10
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
    same = sure_pairs(neighbours(previous, items))
    found_again = _find_again(previous, items, same)
    damaged = [old for old in previous if old.defects]
    examined_then = neighbours(damaged, [old for old in previous if old.examined])
    examined_now = neighbours(damaged, [item for item in items if item.examined])
    carried = []
    for old in damaged:
        gone = [defect for defect in old.defects if defect not in found_again and defect.stands]
        # If fewer strings were examined there than before, this one may have been left out.
        known = 1 if old in same else len(examined_then[old].keys() | {old})
        looked = len(examined_now[old]) >= min(known, MAX_NEIGHBOURS)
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


def _find_again(
    previous: Sequence[Item], items: Sequence[Item], same: dict[Item, Item]
) -> set[Defect]:
    """Pair earlier defects with present ones of their class, nearest first, each only once."""
    paired: set[Defect] = set()

    def free(listed: Sequence[Item]) -> dict[Item, list[Defect]]:
        found = {
            item: [d for d in item.defects if d not in paired and d.decision != "rejected"]
            for item in listed
        }
        return {item: defects for item, defects in found.items() if defects}

    # Many photos from one spot can hold more defects than one search for neighbours returns.
    for _round in range(_MAX_ROUNDS):
        olds, news, count = free(previous), free(items), len(paired)
        pairs = [
            (_cost(before, now, distance_m), old, before, now)
            for old, others in neighbours(list(olds), list(news)).items()
            for item, distance_m in others.items()
            for before, now in product(olds[old], news[item])
            if before.class_name == now.class_name
        ]
        for _, old, before, now in sorted(pairs, key=lambda pair: pair[0]):
            if before not in paired and now not in paired:
                paired |= {before, now}
                now.change, now.by_place, now.before = "still present", old not in same, before
        if len(paired) == count:
            break
    return paired


def _cost(before: Defect, now: Defect, distance_m: float) -> tuple[bool, bool, float]:
    return not before.stands, not now.stands, distance_m + _apart(before, now)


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
