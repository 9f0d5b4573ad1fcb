"""The work list: one item for each string, with its defects and what an engineer said of them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

from insulator_detector.inspection.assets import AssetList, AssetMatch
from insulator_detector.inspection.records import Finding, Position, Sighted, String
from insulator_detector.inspection.store import Missed, StoredInspection, Verdict

Status = Literal["defect", "unconfirmed", "no defect detected", "not examined"]
Change = Literal["new", "still present", "no longer detected", "not re-inspected", "not compared"]

_SURENESS = ("accepted", "confirmed", "unconfirmed", "rejected")
_Record = TypeVar("_Record", bound=Sighted, covariant=True)


@dataclass(frozen=True, eq=False)
class Sighting(Generic[_Record]):
    """A record, and the inspection that it is from."""

    inspection: StoredInspection
    record: _Record

    @property
    def id(self) -> str:
        return stable_id(self.inspection, self.record.id)

    @property
    def verdict(self) -> Verdict:
        return self.inspection.verdicts.get(self.record.id) or Verdict(self.record.id, 0)


@dataclass(eq=False)
class Defect:
    """One defect, with each time that it was seen."""

    sightings: list[Sighting[Finding]]
    change: Change | None = None
    by_place: bool = False
    """`change` rests on the strings nearby, as the positions cannot tell which is which."""
    before: "Defect | None" = None
    """The same defect in the previous inspection."""

    @property
    def class_name(self) -> str:
        return self.sightings[0].record.class_name

    @property
    def confirmed(self) -> bool:
        return any(sighting.record.confirmed for sighting in self.sightings)

    @property
    def decision(self) -> str | None:
        """Rejected only if every sighting is, so that a wrong merge cannot hide a defect."""
        decisions = {sighting.verdict.decision for sighting in self.sightings}
        if "accepted" in decisions:
            return "accepted"
        return "rejected" if decisions == {"rejected"} else None

    @property
    def state(self) -> str:
        return self.decision or ("confirmed" if self.confirmed else "unconfirmed")

    @property
    def stands(self) -> bool:
        """Whether it calls for work."""
        return self.state in ("accepted", "confirmed")


@dataclass(eq=False)
class Item:
    """A string, or a defect whose string was not found."""

    lead: Sighting[Sighted]
    """The first sighting, which gives the item its id."""
    strings: list[Sighting[String]]
    defects: list[Defect] = field(default_factory=list)
    gone: list[Defect] = field(default_factory=list)
    """Defects of the previous inspection that were not found again."""
    earlier: bool = False
    """It is from the previous inspection, and listed only for those."""
    links: list[str] = field(default_factory=list)
    """Ids of items that may be the same string."""
    match: AssetMatch = field(default_factory=AssetMatch)

    @property
    def id(self) -> str:
        return self.lead.id

    @property
    def sightings(self) -> list[Sighting[Sighted]]:
        return [*self.strings, *(each for defect in self.defects for each in defect.sightings)]

    @property
    def position(self) -> Position | None:
        """The most certain of the string's positions, or else of its defects'."""
        strings = [each.record.position for each in self.strings if each.record.position]
        known = strings or [s.record.position for s in self.sightings if s.record.position]
        best = min(known, key=lambda p: (p.method == "vehicle", p.uncertainty_m), default=None)
        return best or self.lead.record.position

    @property
    def examined(self) -> bool:
        if self.earlier:
            return all(defect.change == "no longer detected" for defect in self.gone)
        return any(string.record.examined for string in self.strings)

    @property
    def missed(self) -> list[Missed]:
        strings = [] if self.earlier else self.strings
        return [missed for string in strings for missed in string.verdict.missed]

    @property
    def note(self) -> str:
        return " / ".join(each.verdict.note for each in self.sightings if each.verdict.note)

    @property
    def standing(self) -> Counter[str]:
        """The defects that call for work, by class."""
        names = [d.class_name for d in self.defects if d.stands]
        return Counter(names + [missed.class_name for missed in self.missed])

    @property
    def open_defects(self) -> Counter[str]:
        """Those, and the earlier ones that nobody has looked at again or ruled out."""
        unseen = [d.class_name for d in self.gone if d.change == "not re-inspected"]
        doubtful = [d for d in self.defects if d.state == "unconfirmed"]
        unseen += [d.class_name for d in doubtful if d.before and d.before.stands]
        return self.standing + Counter(unseen)

    @property
    def shown(self) -> Sighting[Sighted] | None:
        """The sighting whose picture stands for the item: of its surest defect, if it has any."""
        surest = sorted(self.defects, key=lambda d: _SURENESS.index(d.state))
        views: list[Sighting[Sighted]] = [s for d in surest + self.gone for s in d.sightings]
        views = [*self.strings, *views] if self.missed else [*views, *self.strings]
        return next((view for view in views if view.record.evidence), None)

    @property
    def status(self) -> Status:
        if self.standing:
            return "defect"
        if any(defect.state == "unconfirmed" for defect in self.defects):
            return "unconfirmed"
        return "no defect detected" if self.examined else "not examined"


def stable_id(inspection: StoredInspection, record_id: int) -> str:
    """The name of a string or finding in every report."""
    return f"{inspection.header.id}-{record_id}"


def list_items(inspection: StoredInspection, assets: AssetList | None) -> list[Item]:
    """The items of one inspection, with its proven duplicates folded together."""
    items: dict[int, Item] = {}
    for group in _same(inspection.strings):
        strings = [Sighting(inspection, string) for string in group]
        items |= dict.fromkeys((string.id for string in group), Item(strings[0], strings))
    for findings in _same(inspection.findings):
        seen = [Sighting(inspection, finding) for finding in findings]
        hosts = [items.get(finding.string_id or 0) for finding in findings]
        first = next(filter(None, hosts), None) or Item(seen[0], [])
        items |= {f.id: host or first for f, host in zip(findings, hosts, strict=True)}
        # Strings that stay two rows each keep it, or one would read "no defect detected".
        for item in dict.fromkeys(items[finding.id] for finding in findings):
            item.defects.append(Defect([each for each in seen if items[each.record.id] is item]))
            link(item, [first])
    listed = list(dict.fromkeys(items.values()))
    for item in listed:
        for sighting in item.sightings:
            link(item, (items[other] for other in sighting.record.links if other in items))
        if assets and (at := item.position):
            item.match = assets.match(
                at.latitude_deg,
                at.longitude_deg,
                at.uncertainty_m,
                of_vehicle=at.method == "vehicle",
            )
    return listed


def link(item: Item, others: Iterable[Item]) -> None:
    """Note on both sides that two items may be one string."""
    for other in others:
        if other is not item and other.id not in item.links:
            item.links.append(other.id)
            other.links.append(item.id)


def _same(records: Sequence[_Record]) -> list[list[_Record]]:
    """Those that name one record are a group, even if that one is no longer listed."""
    firsts: dict[int, int] = {}
    groups: dict[int, list[_Record]] = {}
    for record in sorted(records, key=lambda record: record.id):
        named = record.same_as or record.id
        firsts[record.id] = firsts.get(named, named)
        groups.setdefault(firsts[record.id], []).append(record)
    return list(groups.values())
