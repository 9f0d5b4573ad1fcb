"""The work list as KML, for Google Earth and the map apps of crews."""

import html
import re
from collections.abc import Iterator, Mapping
from typing import Any

from insulator_detector.reports.coverage import Line
from insulator_detector.reports.exports import coverage
from insulator_detector.reports.notices import notice_lines
from insulator_detector.reports.report import STATUSES, Report, Row

# Alpha, blue, green, red; and the icon's scale. No icon is named: it would have to be fetched.
_STYLES = {
    "defect": ("ff2828c6", 1.2),
    "unconfirmed": ("ff0090e8", 1.0),
    "no defect detected": ("ffa86f3b", 0.6),
    "not examined": ("ff909090", 0.6),
    "path": ("ffd8c0a0", 0.4),
    "blind stretch": ("ffb0279c", 0.8),
    "re-fly": ("ffb0279c", 1.0),
}
_IN_BALLOON = (
    *("id", "status", "priority", "action", "asset_candidates", "line", "track", "kilometre"),
    *("post", "defects", "unconfirmed", "change", "verdict", "note", "method", "uncertainty_m"),
    *("reason", "seconds", "caution"),
)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def findings_kml(report: Report) -> bytes:
    """A folder of strings, and one for the path, the blind stretches and the re-fly list."""
    return _NOT_XML.sub("\ufffd", "\n".join(_document(report))).encode()


def _document(report: Report) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield '<kml xmlns="http://www.opengis.net/kml/2.2"><Document>'
    yield f"<name>{'Synthetic insulator' if report.synthetic else 'Insulator'} inspection</name>"
    yield _description(notice_lines(report))
    for name, (colour, scale) in _STYLES.items():
        # The usual balloon would show names and data as HTML.
        yield (
            f'<Style id="{_style(name)}"><IconStyle><color>{colour}</color><scale>{scale}</scale>'
            f"</IconStyle><LabelStyle><scale>{int(name not in (*STATUSES[2:], 'path'))}</scale>"
            f"</LabelStyle><LineStyle><color>{colour}</color><width>3</width></LineStyle>"
            "<BalloonStyle><text>$[description]</text></BalloonStyle></Style>"
        )
    yield "<Folder><name>findings</name>"
    columns = report.columns
    for row in report.rows:
        points = [] if row["latitude"] is None else [(row["longitude"], row["latitude"])]
        yield _placemark(_title(row), row["status"], points, {name: row[name] for name in columns})
    yield "</Folder><Folder><name>coverage</name>"
    for line, fields in coverage(report):
        title = f"{fields['kind']}: {fields['name']}"
        yield _placemark(title, fields["kind"], line, {k: fields[k] for k in fields if k != "name"})
    yield "</Folder></Document></kml>"


def _title(row: Row) -> str:
    place = row["asset"] or (
        row["id"] if row["kilometre"] is None else f"km {row['kilometre']:.3f}"
    )
    what = row["defects"] or (row["priority"] and row["change"]) or row["status"]
    return f"{place}: {what}{' (vehicle position)' if row['method'] == 'vehicle' else ''}"


def _placemark(title: str, style: str, points: Line, fields: Mapping[str, Any]) -> str:
    given = {name: value for name, value in fields.items() if value is not None and value != ""}
    given["synthetic"] = str(fields["synthetic"]).lower()
    title = f"[synthetic] {title}" if fields["synthetic"] else title
    lines = [f"{name.replace('_', ' ')}: {given[name]}" for name in _IN_BALLOON if name in given]
    data = "".join(
        f'<Data name="{name}"><value>{html.escape(str(value), quote=False)}</value></Data>'
        for name, value in given.items()
    )
    kind = "Point" if len(points) == 1 else "LineString"
    coordinates = " ".join(f"{longitude:.7f},{latitude:.7f}" for longitude, latitude in points)
    geometry = f"<{kind}><coordinates>{coordinates}</coordinates></{kind}>" if points else ""
    return (
        f"<Placemark><name>{html.escape(title)}</name>{_description([title, *lines])}"
        f"<styleUrl>#{_style(style)}</styleUrl><ExtendedData>{data}</ExtendedData>"
        f"{geometry}</Placemark>"
    )


def _description(lines: list[str]) -> str:
    # Viewers read a description as HTML, so its text is escaped for that as well as for XML.
    return f"<description><![CDATA[{'<br>'.join(map(html.escape, lines))}]]></description>"


def _style(name: str) -> str:
    return name.replace(" ", "-")
