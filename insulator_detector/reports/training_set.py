"""Reviewed crops as a YOLO data set, so that the next model learns from the verdicts."""

from collections import Counter
from pathlib import Path

import yaml

from insulator_detector.atomic import write_atomically
from insulator_detector.errors import InputError
from insulator_detector.inspection.records import Box, Evidence, Finding, Sighted
from insulator_detector.reports.pictures import Pictures, frame_of, picture_ids
from insulator_detector.reports.report import Report, file_stem
from insulator_detector.reports.worklist import Defect, Item, Sighting

Label = tuple[str, Box]
_Decisions = dict[tuple[object, ...], str | None]

# As a share of the string: about what the crop of a defect shows on either side of it.
_BESIDE = 0.15
_MIN_VISIBLE = 0.1
_HEADING = """\
# Crops of strings whose defects an engineer reviewed. Boxes are model-labelled, except those
# drawn for missed defects.
"""


def check_empty(folder: Path) -> None:
    """Refuse a folder in which labels may have been corrected since."""
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty; give --training-set a new folder")


def write_training_set(report: Report, pictures: Pictures, folder: Path) -> tuple[int, int]:
    """Write the reviewed strings' crops. Returns how many, and how many strings had none to give.

    A crop with an unlabelled defect would teach a model to miss it, so it is left out.
    """
    check_empty(folder)
    names = list(dict.fromkeys(c.name for each in report.inspections for c in each.header.classes))
    decisions: _Decisions = {
        (*frame_of(each), *each.record.evidence.box_xyxy): defect.decision
        for item in report.items
        for defect in item.defects
        for each in defect.sightings
        if each.record.evidence
    }
    reviewed = [i for i in report.items if i.missed or any(d.decision for d in i.defects)]
    crops: dict[Item, list[tuple[Sighting[Sighted], str]]] = {}
    for item in reviewed:
        complete = [
            (view, "".join(_line(names.index(name), box, evidence) for name, box in labels))
            for view in item.sightings
            if (evidence := view.record.evidence)
            and (labels := _labels(item, view, evidence, decisions)) is not None
        ]
        if complete:
            crops[item] = [each for each in complete if each[0] in item.strings][:1] or complete
    if not crops:
        raise InputError(
            "no crop has a verdict on every defect in it; review findings in report.html, "
            "save the verdicts and give them to --verdicts"
        )
    splits = _splits(list(crops))
    for item, split in splits.items():
        for view, lines in crops[item]:
            stem, jpeg = file_stem(view), pictures.read(picture_ids(view)[0])
            write_atomically(folder / "images" / split / f"{stem}.jpg", jpeg)
            write_atomically(folder / "labels" / split / f"{stem}.txt", lines.encode())
    paths = {split: f"images/{split}" for split in sorted(set(splits.values()))}
    settings = {**paths, "names": names, "synthetic": report.synthetic}
    text = _HEADING + yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
    write_atomically(folder / "data.yaml", text.encode())
    return sum(map(len, crops.values())), len(reviewed) - len(crops)


def _splits(items: list[Item]) -> dict[Item, str]:
    """Every fifth place goes to `val` whole, since its rows may show the same string."""
    items = sorted(items, key=lambda item: not item.standing)
    places: list[object] = [_place(item) for item in items]
    if len(set(places)) == 1:
        places = list(items)
    numbers = {place: number for number, place in enumerate(dict.fromkeys(places))}
    return {
        item: "val" if numbers[place] % 5 == 1 else "train"
        for item, place in zip(items, places, strict=True)
    }


def _place(item: Item) -> object:
    rail, at = item.lead.record.rail, item.position
    if item.match.asset:
        return item.match.asset
    if rail and rail.post is not None:
        return item.lead.inspection.header.id, rail.post
    # Cells of about 100 m.
    return (round(at.latitude_deg, 3), round(at.longitude_deg, 3)) if at else frame_of(item.lead)


def _labels(
    item: Item, view: Sighting[Sighted], evidence: Evidence, decisions: _Decisions
) -> list[Label] | None:
    """Every box of a crop, or None if the verdicts do not settle them all."""
    if any(defect.decision is None for defect in item.defects):
        return None
    roles = {each.name: each.role for each in view.inspection.header.classes}
    own = (view.record.class_name, evidence.box_xyxy)
    boxes = dict.fromkeys([own, *((box.class_name, box.box_xyxy) for box in evidence.boxes)])
    strings = [label for label in boxes if roles.get(label[0]) == "asset"]
    host = next((box for _, box in strings if _centred_in(evidence.box_xyxy, box)), own[1])
    labels = [(m.class_name, m.box_xyxy) for m in view.verdict.missed if m.box_xyxy]
    on_string = Counter(name for name, _ in labels)
    for name, box in boxes:
        if roles.get(name) != "defect":
            continue
        decision = decisions.get((*frame_of(view), *box))
        # In video, a defect's own evidence may be another frame.
        alike = {defect.decision for defect in item.defects if defect.class_name == name}
        if decision is None and len(alike) == 1 and _centred_in(box, host):
            decision = alike.pop()
        if decision is None:
            return None
        if decision == "accepted":
            labels.append((name, box))
            on_string[name] += _centred_in(box, host)
    return None if _expected(item, view) - on_string else strings + labels


def _expected(item: Item, view: Sighting[Sighted]) -> Counter[str]:
    """The defects that a crop must show: all of a string's, or those beside a finding."""
    along = view.record.along_string if isinstance(view.record, Finding) else None
    if along is None or item.missed:
        return item.standing
    return Counter(
        defect.class_name
        for defect in item.defects
        if defect.stands and abs(_along(defect, along) - along) < _BESIDE
    )


def _along(defect: Defect, unknown: float) -> float:
    along = defect.sightings[0].record.along_string
    return unknown if along is None else along


def _centred_in(box: Box, other: Box) -> bool:
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    return other[0] <= x <= other[2] and other[1] <= y <= other[3]


def _line(class_id: int, box: Box, evidence: Evidence) -> str:
    left, top, right, bottom = evidence.crop_xyxy
    x1, y1, x2, y2 = max(box[0], left), max(box[1], top), min(box[2], right), min(box[3], bottom)
    area = (box[2] - box[0]) * (box[3] - box[1])
    if min(x2 - x1, y2 - y1) < 2 or (x2 - x1) * (y2 - y1) < _MIN_VISIBLE * area:
        return ""
    width, height = right - left, bottom - top
    centre = ((x1 + x2) / 2 - left) / width, ((y1 + y2) / 2 - top) / height
    shares = (*centre, (x2 - x1) / width, (y2 - y1) / height)
    return f"{class_id} {' '.join(f'{share:.6f}' for share in shares)}\n"
