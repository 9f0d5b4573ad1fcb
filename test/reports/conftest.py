"""Small inspections, written through the real store."""

import csv
import io
import json
from dataclasses import replace

import pymap3d
import pytest
from PIL import Image

from insulator_detector.detection.detections import INSULATOR_CLASSES
from insulator_detector.inspection.records import (
    Evidence,
    Finding,
    Inspection,
    LabelledBox,
    Position,
    String,
)
from insulator_detector.inspection.store import Store
from insulator_detector.reports.writing import write_reports

STRING_BOX = (420.0, 320.0, 780.0, 380.0)


def jpeg(width, height, shade):
    encoded = io.BytesIO()
    Image.new("RGB", (width, height), (shade % 256, 140, 180)).save(encoded, "JPEG")
    return encoded.getvalue()


def position(east_m, north_m=0.0, up_m=30.0, uncertainty_m=0.3, method="triangulated"):
    place = pymap3d.enu2geodetic(east_m, north_m, up_m, 47.0, 8.0, 400.0)
    return Position(*map(float, place), "ellipsoid", method, uncertainty_m)


class Flight:
    """Gathers records. A defect is a class name, with a ? if it is unconfirmed."""

    at = staticmethod(position)

    def __init__(self, folder, **header):
        self.folder, self.records, self._count = folder, [], 0
        recall = {"evaluations": {"closeups/test": {"defects_found": {"count": 48, "of": 90}}}}
        plain = Inspection(
            folder.name, "live", "/camera", "fs-yolo", "ab" * 32, INSULATOR_CLASSES, {}, recall,
            24.0, 0.2, ended=True,
        )  # fmt: skip
        self.header = replace(plain, **header)

    def string(self, at, *defects, examined=True, found=True, **fields):
        """Add a string and its defects, seen in one frame. Returns its stable id."""
        number = self._count + 1
        self._count += 1 + len(defects)
        boxes = [
            LabelledBox(name.rstrip("?"), 0.6, (450.0 + 80 * n, 330.0, 490.0 + 80 * n, 370.0))
            for n, name in enumerate(defects)
        ]
        evidence = Evidence(
            number, "", (1280, 720), STRING_BOX, (400, 250, 800, 450),
            jpeg(400, 200, number), jpeg(320, 180, number),
            (LabelledBox("insulator", 0.9, STRING_BOX), *boxes),
        )  # fmt: skip
        seen = {"score": 0.6, "camera": "camera", "frames": 5, "position": at} | fields
        seen |= {"first_stamp_ns": number, "last_stamp_ns": number}
        if found:
            self.records.append(
                String(
                    id=number, class_name="insulator", evidence=evidence, examined=examined, **seen
                )
            )
        seen |= {"same_as": None, "links": ()}
        for n, (name, box) in enumerate(zip(defects, boxes, strict=True)):
            finding = Finding(
                id=number + 1 + n,
                class_name=box.class_name,
                evidence=replace(evidence, box_xyxy=box.box_xyxy),
                confirmed=not name.endswith("?"),
                string_id=number if found else None,
                along_string=0.15 + 0.22 * n,
                **seen,
            )
            self.records.append(finding)
        return f"{self.header.id}-{number if found else number + 1}"

    def save(self):
        if not (self.folder / "inspection.db").exists():
            store = Store.create(self.folder, self.header)
            store.write(*self.records)
            store.close()
        return self.folder

    def report(self, *others, **options):
        """Write the report, and return the CSV's rows by id."""
        self.written = write_reports([self.save(), *(each.save() for each in others)], **options)
        with self.written.page.with_name("findings.csv").open(encoding="utf-8-sig") as file:
            return {row["id"]: row for row in csv.DictReader(file)}

    def verdicts(self, by_number, utc_ms=1):
        path = self.folder.with_name(f"verdicts-{utc_ms}.json")
        named = {f"{self.header.id}-{n}": v | {"utc_ms": utc_ms} for n, v in by_number.items()}
        path.write_text(json.dumps({"format": 1, "verdicts": named}))
        return [path]

    def assets(self, **east_m):
        path = self.folder.with_name("towers.csv")
        with path.open("w", encoding="utf-8", newline="") as file:
            places = {name: position(east) for name, east in east_m.items()}
            rows = [(name, at.latitude_deg, at.longitude_deg) for name, at in places.items()]
            csv.writer(file).writerows([("name", "lat", "lon"), *rows])
        return path


@pytest.fixture
def new_flight(tmp_path):
    return lambda name="may", **header: Flight(tmp_path / name, **header)


@pytest.fixture
def flight(new_flight):
    return new_flight()
