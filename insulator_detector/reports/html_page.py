"""`report.html`: the list, the map, the pictures and the code to review them, in one file."""

import base64
import json
from collections.abc import Iterator
from dataclasses import asdict
from importlib.resources import files
from typing import Any

import jinja2

from insulator_detector.inspection.records import Sighted
from insulator_detector.inspection.store import StoredInspection
from insulator_detector.reports.coverage import path_lines
from insulator_detector.reports.notices import coverage_notices, model_notices
from insulator_detector.reports.pictures import (
    PictureId,
    Pictures,
    fitted,
    picture_ids,
    share_bytes,
)
from insulator_detector.reports.report import STATUSES, SYNTHETIC, Report, utc_text
from insulator_detector.reports.worklist import Defect, Item, Sighting, stable_id

_SCRIPTS = ("verdicts.js", "elements.js", "map.js", "list.js", "detail.js", "main.js")
_MAX_MAP_ASSETS = 20_000


def page_parts(report: Report, pictures: Pictures, import_command: str) -> Iterator[bytes]:
    """The page in pieces, since its pictures need never be in memory together."""
    tiers = _tiers(report)
    sizes = [{picture: pictures.size(picture) for picture in tier} for tier in tiers]
    shares = share_bytes(sizes)
    numbers = {picture: number for number, picture in enumerate(shares)}
    folder = files(__package__) / "page"
    template = jinja2.Template((folder / "report.html").read_text("utf-8"), autoescape=True)
    parts = template.generate(
        report=report,
        statuses=STATUSES,
        synthetic=SYNTHETIC,
        about=[_about(each) for each in report.inspections],
        model_notices=model_notices(report),
        coverage_notices=coverage_notices(report),
        reduced=sum(shares.get(p, 0) < size for tier in sizes for p, size in tier.items()),
        import_command=import_command,
        style=(folder / "report.css").read_text("utf-8"),
        script="\n".join((folder / name).read_text("utf-8") for name in _SCRIPTS),
        # With no "<" in it, no name can end the element that holds it.
        data=json.dumps(_data(report, numbers), separators=(",", ":")).replace("<", "\\u003c"),
        pictures=(
            base64.b64encode(fitted(pictures.read(picture), share)).decode()
            for picture, share in shares.items()
        ),
    )
    return (part.encode(errors="replace") for part in parts)


def _tiers(report: Report) -> list[list[PictureId]]:
    """Each picture once: the defects' crops, then what surrounds them, then the other strings'."""
    tiers: list[list[PictureId]] = [[], [], [], []]
    for item in report.items:
        defects = [*item.defects, *item.gone, *(d.before for d in item.defects if d.before)]
        urgent = bool(defects or item.missed)
        views: list[tuple[Sighting[Sighted], int]]
        views = [(each, 0) for defect in defects for each in defect.sightings]
        views += [(each, 1 if urgent else 2) for each in item.strings if not item.earlier]
        for view, tier in views:
            if view.record.evidence:
                crop, context = picture_ids(view)
                tiers[tier].append(crop)
                tiers[1 if urgent else 3].append(context)
    first: dict[PictureId, int] = {}
    for number, listed in enumerate(tiers):
        for picture in listed:
            first.setdefault(picture, number)
    return [[p for p, tier in first.items() if tier == number] for number in range(len(tiers))]


def _about(inspection: StoredInspection) -> dict[str, Any]:
    header = inspection.header
    seen = [*inspection.strings, *inspection.findings]
    utc_ns = min((each.utc_ns for each in seen if each.utc_ns), default=header.started_utc_ns)
    local = min((each.local_time for each in seen if each.local_time), default="")
    return {"header": header, "when": _time(utc_ns, local), "files": len(inspection.sources)}


def _time(utc_ns: int | None, local_time: str) -> str:
    if utc := utc_text(utc_ns):
        return utc.replace("T", " ").replace("Z", " UTC")
    return f"{local_time[:19].replace('T', ' ')} camera time, zone unknown" if local_time else ""


def _data(report: Report, numbers: dict[PictureId, int]) -> dict[str, Any]:
    def view(sighting: Sighting[Sighted]) -> dict[str, Any]:
        seen = sighting.record
        found = {
            "id": sighting.id,
            "score": round(seen.score, 2),
            "frames": seen.frames,
            "time": _time(seen.utc_ns, seen.local_time),
        }
        if evidence := seen.evidence:
            crop, context = picture_ids(sighting)
            found |= {
                "crop": numbers.get(crop),
                "context": numbers.get(context),
                "frame": evidence.frame_size,
                "cropBox": evidence.crop_xyxy,
                "box": [round(edge, 1) for edge in evidence.box_xyxy],
                "source": evidence.source,
            }
        return found

    def defect(each: Defect) -> dict[str, Any]:
        return {
            "name": each.class_name,
            "confirmed": each.confirmed,
            "change": each.change,
            "byPlace": each.by_place,
            "views": [view(sighting) for sighting in each.sightings],
            "stoodBefore": bool(each.before and each.before.stands),
            "before": each.before and view(each.before.sightings[0]),
        }

    def item(each: Item) -> dict[str, Any]:
        seen, at = each.lead.record, each.position
        return {
            "id": each.id,
            "examined": each.examined,
            "earlier": each.earlier,
            "synthetic": each.lead.inspection.header.synthetic,
            "asset": each.match.asset and each.match.asset.name,
            "candidates": [asset.name for asset in each.match.candidates],
            "position": at and vars(at),
            "rail": seen.rail and vars(seen.rail),
            "camera": seen.camera,
            "order": [order[each.lead.inspection.header.id], seen.id],
            "links": each.links,
            "strings": [] if each.earlier else [view(string) for string in each.strings],
            "defects": [defect(one) for one in sorted(each.defects, key=lambda d: not d.confirmed)],
            "gone": [defect(one) for one in each.gone],
        }

    every = (*report.previous, *report.inspections)
    order = {inspection.header.id: number for number, inspection in enumerate(every)}
    return {
        "items": [item(each) for each in report.items],
        "verdicts": {
            stable_id(inspection, verdict.id): asdict(verdict)
            for inspection in report.inspections
            for verdict in inspection.verdicts.values()
        },
        "classes": {
            each.header.id: [c.name for c in each.header.classes if c.role == "defect"]
            for each in report.inspections
        },
        "rules": [vars(rule) for rule in report.rules],
        "railway": report.railway,
        "synthetic": report.synthetic,
        "paths": [line for each in report.inspections for line in path_lines(each)],
        "blind": [
            {"line": blind.line, "kilometres": [blind.from_kilometre, blind.to_kilometre]}
            for blind in report.blind
        ],
        "assets": _map_assets(report),
    }


def _map_assets(report: Report) -> list[tuple[float, float, str, bool]]:
    """Of a whole network's list, the assets nearest to the inspection."""
    assets = list(report.assets)
    if at := next((item.position for item in report.items if item.position), None):
        here = complex(at.latitude_deg, at.longitude_deg)
        assets.sort(key=lambda asset: abs(complex(asset.latitude_deg, asset.longitude_deg) - here))
    return [
        (asset.longitude_deg, asset.latitude_deg, asset.name, asset in report.refly)
        for asset in assets[:_MAX_MAP_ASSETS]
    ]
