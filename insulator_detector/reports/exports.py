"""The work list as CSV and GeoJSON."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from typing import Any

from insulator_detector.reports.coverage import Line, path_lines
from insulator_detector.reports.notices import notice_lines
from insulator_detector.reports.report import Report

# What a spreadsheet would take for the start of a formula.
_FORMULA = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def findings_csv(report: Report) -> bytes:
    """A row for each string."""
    columns = report.columns
    return _csv(columns, ([row[name] for name in columns] for row in report.rows))


def refly_csv(report: Report) -> bytes:
    """The assets to visit again, as a list that `--assets` reads."""
    rows = (
        (asset.name, asset.latitude_deg, asset.longitude_deg, reason, report.synthetic)
        for asset, reason in report.refly.items()
    )
    return _csv(("name", "latitude", "longitude", "reason", "synthetic"), rows)


def findings_geojson(report: Report) -> bytes:
    """A point for each string. Heights stay in the properties, as their datums differ."""
    columns = report.columns
    features = [
        _feature(
            [] if row["latitude"] is None else [(row["longitude"], row["latitude"])],
            {name: None if row[name] == "" else row[name] for name in columns},
        )
        for row in report.rows
    ]
    return _collection(report, "findings", features)


def coverage(report: Report) -> list[tuple[Line, dict[str, Any]]]:
    """The path, the blind stretches and the re-fly list, each with its properties."""
    found: list[tuple[Line, dict[str, Any]]] = []
    for inspection in report.inspections:
        about = {"kind": "path", "name": inspection.header.id}
        found += [(line, about) for line in path_lines(inspection)]
    for blind in report.blind:
        fields = {
            "kind": "blind stretch",
            "name": blind.camera or "every camera",
            "reason": blind.cause,
            "seconds": blind.seconds,
            "from_kilometre": blind.from_kilometre,
            "to_kilometre": blind.to_kilometre,
        }
        found.append((blind.line, fields))
    for asset, reason in report.refly.items():
        about = {"kind": "re-fly", "name": asset.name, "reason": reason}
        found.append(([(asset.longitude_deg, asset.latitude_deg)], about))
    return [(line, fields | {"synthetic": report.synthetic}) for line, fields in found]


def coverage_geojson(report: Report) -> bytes:
    """`coverage` in a file of its own, so that the findings stay one layer of points."""
    return _collection(report, "coverage", [_feature(*each) for each in coverage(report)])


def _feature(points: Line, properties: dict[str, Any]) -> dict[str, Any]:
    geometry: dict[str, Any] | None = None
    if len(points) > 1:
        geometry = {"type": "LineString", "coordinates": points}
    elif points:
        geometry = {"type": "Point", "coordinates": points[0]}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _collection(report: Report, name: str, features: list[dict[str, Any]]) -> bytes:
    collection = {
        "type": "FeatureCollection",
        "name": name,
        "description": " ".join(notice_lines(report)),
        "synthetic": report.synthetic,
        "features": features,
    }
    return json.dumps(collection, ensure_ascii=False, allow_nan=False).encode(errors="replace")


def _csv(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_cell(value) for value in row] for row in rows)
    # Excel needs the byte-order mark to read UTF-8.
    return text.getvalue().encode("utf-8-sig", errors="replace")


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        value = value.replace("\0", "")
        return f"'{value}" if value.lstrip().startswith(_FORMULA) else value
    return str(value).lower() if isinstance(value, bool) else value
