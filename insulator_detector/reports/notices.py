"""What a reader must know before trusting the list: the model's misses and the gaps in coverage."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from insulator_detector.inspection.records import Inspection
from insulator_detector.reports.coverage import NEVER_SEEN, Blind
from insulator_detector.reports.report import RAILWAY, SYNTHETIC, Report

_SHIPPED = ("fs-yolo", "lsd-yolo", "mobile-yolo")
_UNTESTED = "railway photos, composite insulators, real night, real weather or real video"


@dataclass(frozen=True)
class Notice:
    title: str
    text: str
    warning: bool = False
    details: list[str] = field(default_factory=list)


def model_notices(report: Report) -> list[Notice]:
    """Measured recall and untested domains."""
    notices = [Notice("Railway", RAILWAY, warning=True)] if report.railway else []
    models = {each.header.model_sha256: each.header for each in report.inspections}
    for header in models.values():
        measured = list(_recalls(header))
        text = f"{header.model_name} found {'; '.join(measured)}."
        if not measured:
            text = f"The file of {header.model_name} records no measured recall."
        notices.append(Notice("Measured recall", text, warning=not measured))
    untested = "Anything unlike its test photos."
    if any(header.model_name.partition(".")[0] in _SHIPPED for header in models.values()):
        untested += f" The shipped weights were never tested on {_UNTESTED}."
    limits = {(h.examined_px, h.examined_sharpness) for h in (i.header for i in report.inspections)}
    size_px, sharpness = min(limits)
    meaning = (
        f"The string was examined at least {size_px:g} px thick and at a sharpness of "
        f"{sharpness:g} or more, and the model saw nothing. It may still be damaged."
    )
    return [*notices, Notice("Untested", untested), Notice("No defect detected", meaning)]


def coverage_notices(report: Report) -> list[Notice]:
    """Whether the inspections ended, and what they skipped, could not see or never passed."""
    cut = [each.header.id for each in report.inspections if each.torn or not each.header.ended]
    ending = Notice("Ending", "Ended normally.")
    if cut:
        text = (
            f"{', '.join(cut)} did not end normally or is still running. What followed is missing."
        )
        ending = Notice("Cut off", text, warning=True)
    skipped = [f"{s.path}: {s.reason}" for each in report.inspections for s in each.skipped]
    blind = f"{report.summary['blind_s']:g} s in which a camera examined nothing."
    unseen = sum(reason == NEVER_SEEN for reason in report.refly.values())
    refly = f"{unseen} of {len(report.assets)} listed assets never seen."
    if len(report.refly) > unseen:
        refly += f" At {len(report.refly) - unseen} more, no string is known to be examined."
    if report.assets and unseen == len(report.assets) and any(i.position for i in report.items):
        refly += " None is near a string: check the list's signs and its order of coordinates."
    notices = [
        ending,
        _listing("Skipped images", f"{len(skipped)} could not be examined.", skipped),
        _listing("Blind stretches", blind, [_blind_text(stretch) for stretch in report.blind]),
        _listing("Re-fly", refly, [f"{a.name}: {why}" for a, why in report.refly.items()], refly)
        if report.assets
        else Notice("Re-fly", "Unknown without an asset list."),
    ]
    now = [item for item in report.items if not item.earlier]
    places = [(item.position, item.lead.record.rail) for item in now]
    unplaced = sum(not at and (not rail or rail.kilometre is None) for at, rail in places)
    vehicle = sum(at is not None and at.method == "vehicle" and not rail for at, rail in places)
    parts = [f"{unplaced} of {len(now)} rows have no position."] if unplaced else []
    parts += [f"{vehicle} of {len(now)} rows have only the vehicle's position."] if vehicle else []
    if not now:
        notices.append(Notice("No strings", "None was seen, so nothing was examined.", True))
    return notices + ([Notice("Positions", " ".join(parts), unplaced > 0)] if parts else [])


def notice_lines(report: Report) -> list[str]:
    """All of it as plain sentences, for the exports."""
    notices = model_notices(report) + coverage_notices(report)
    return [SYNTHETIC] * report.synthetic + [f"{n.title}: {n.text}" for n in notices]


def _listing(title: str, text: str, details: list[str], otherwise: str = "None.") -> Notice:
    return Notice(title, text if details else otherwise, bool(details), details)


def _blind_text(blind: Blind) -> str:
    where = f"from minute {blind.after_s // 60:.0f}:{blind.after_s % 60:02.0f}"
    if blind.from_kilometre is not None and blind.to_kilometre is not None:
        where = f"from km {blind.from_kilometre:.3f} to {blind.to_kilometre:.3f}"
    return f"{blind.seconds:g} s {where}, {blind.camera or 'every camera'}: {blind.cause}"


def _recalls(header: Inspection) -> Iterator[str]:
    evaluations: Any = header.accuracy.get("evaluations")
    for data, figures in evaluations.items() if isinstance(evaluations, dict) else ():
        match figures:
            case {"defects_found": {"count": int(found), "of": int(total)}} if total:
                yield f"{found} of {total} defects ({found / total:.0%}) in {data}"
