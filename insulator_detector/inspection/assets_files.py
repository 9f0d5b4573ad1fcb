"""Asset lists as spreadsheets, GIS tools and Google Earth save them."""

import json
import logging
import math
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from insulator_detector.errors import InputError
from insulator_detector.inspection.assets import Asset
from insulator_detector.inspection.spreadsheets import heading, table_rows, tidy

MAX_FILE_BYTES = 64 << 20

# Headings in order of preference, in lower case, without spaces, signs or anything in brackets.
_KINDS = ("tower", "pylon", "structure", "pole", "post", "mast", "asset")
_NAMES = (
    *(kind + end for kind in _KINDS for end in ("name", "id", "number", "no", "nr", "ref", "")),
    *("name", "ref", "label", "title", "id", "number", "no"),
)
_LINES = ("line", "linename", "lineid", "circuit", "route")
_LATITUDES = ("latitude", "lat", "y", "pointy", "ycoord")
_LONGITUDES = ("longitude", "lon", "long", "lng", "x", "pointx", "xcoord")
_SHAPES = ("wkt", "geometry", "geom", "wktgeom")

_NUMBER = r"(\d+(?:[.,]\d+)?(?:e[-+]\d+)?)"
_ANGLE = re.compile(
    rf"([nsew]?)\s*([-+]?){_NUMBER}(?:[°º:\s]+{_NUMBER}(?:['\u2032\u2019:\s]+{_NUMBER})?)?"
    r"[°º'\"\u2032\u2033\u2019\u201d\s]*([nsew]?)"
)
_POINT = re.compile(r"(?:multi)?point\s*z?m?[\s(]+(\S+)\s+([^\s)]+)[^,]*", re.IGNORECASE)

_log = logging.getLogger(__name__)


class _Entry(NamedTuple):
    where: str
    fields: Mapping[str, str]
    latitude: str
    longitude: str


def read_assets(path: Path) -> list[Asset]:
    """The assets of a CSV, GeoJSON, KML or KMZ file, each under a name of its own."""
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsx", ".ods", ".shp", ".gpkg"):
        raise InputError(f"{path} cannot be read as an asset list; save it as CSV or GeoJSON")
    try:
        contents = _contents(path)
        entries: Iterable[_Entry]
        if suffix in (".kml", ".kmz"):
            entries = (entry for content in contents for entry in _kml_entries(content))
        elif suffix in (".json", ".geojson"):
            entries = _geojson_entries(json.loads(contents[0]))
        else:
            entries = _csv_entries(contents[0])
        return _assets(entries, path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}; check the path") from error
    except (
        ValueError, LookupError, TypeError, AttributeError, RuntimeError, OverflowError,
        ElementTree.ParseError, zipfile.BadZipFile, zlib.error, EOFError,
    ) as error:  # fmt: skip
        raise InputError(f"{path} is not a whole asset list ({error}); export it again") from error


def _contents(path: Path) -> list[bytes]:
    """The file, or each KML file in a KMZ: GDAL writes one for each layer."""
    if path.suffix.lower() == ".kmz":
        with zipfile.ZipFile(path) as archive:
            layers = [each for each in archive.infolist() if each.filename.lower().endswith(".kml")]
            if sum(layer.file_size for layer in layers) <= MAX_FILE_BYTES:
                return [archive.open(layer).read(layer.file_size) for layer in layers]
    elif path.stat().st_size <= MAX_FILE_BYTES:
        return [path.read_bytes()]
    raise InputError("it is above the limit of 64 MiB; export only the line that was flown")


def _assets(entries: Iterable[_Entry], path: Path) -> list[Asset]:
    found: dict[tuple[str, float, float], str] = {}
    unplaced = []
    for entry in entries:
        name = _first(entry.fields, _NAMES)
        if not entry.latitude and not entry.longitude:
            unplaced += [name] if name else []
        elif not name:
            raise InputError(f"{entry.where} has no name; give it one under name, tower or id")
        else:
            place = (
                _degrees(entry.latitude, "latitude", entry.where),
                _degrees(entry.longitude, "longitude", entry.where),
            )
            if place == (0, 0):
                unplaced.append(name)
            else:
                found[(name, *place)] = _first(entry.fields, _LINES)
    if not found:
        raise InputError("it holds no towers or posts; export them as points, not as a line")
    if unplaced:
        shown = ", ".join(unplaced[:5])
        _log.warning("%s: %d left out for want of a position: %s", path, len(unplaced), shown)
    # Towers are numbered from 1 on every line.
    if max(Counter(name for name, _, _ in found).values()) > 1:
        found = {(f"{line} {n}".strip(), lat, lon): "" for (n, lat, lon), line in found.items()}
    uses = Counter(name for name, _, _ in found)
    return [
        Asset(name if uses[name] == 1 else f"{name} ({lat:.6f}, {lon:.6f})", lat, lon)
        for name, lat, lon in found
    ]


def _first(fields: Mapping[str, str], headings: Sequence[str]) -> str:
    return next((fields[name] for name in headings if fields.get(name)), "")


def _degrees(text: str, axis: str, where: str) -> float:
    limit, sides = (90, "ns") if axis == "latitude" else (180, "ew")
    parts = _ANGLE.fullmatch(text[:64].lower().replace("\u2212", "-").lstrip("'"))
    if parts and (side := parts[1] + parts[6]) in ("", *sides):
        whole, minutes, seconds = (float((parts[n] or "0").replace(",", ".")) for n in (3, 4, 5))
        value = whole + minutes / 60 + seconds / 3600
        if value <= limit and max(minutes, seconds) <= 60:
            return -value if parts[2] == "-" or side == sides[1] else value
    raise InputError(
        f"{where} has the {axis} {text[:40]!r}; give WGS 84 degrees (EPSG:4326), "
        f"from -{limit} to {limit}"
    )


def _csv_entries(content: bytes) -> Iterator[_Entry]:
    wanted = {
        "name": _NAMES,
        "latitude": _LATITUDES + _SHAPES,
        "longitude": _LONGITUDES + _SHAPES,
    }
    for where, fields in table_rows(content, wanted):
        latitude, longitude = _first(fields, _LATITUDES), _first(fields, _LONGITUDES)
        if not latitude and (point := _POINT.fullmatch(_first(fields, _SHAPES))):
            longitude, latitude = point.groups()
        yield _Entry(where, fields, latitude, longitude)


def _geojson_entries(document: Any) -> Iterator[_Entry]:
    system = str((document.get("crs") or {}).get("properties", {}).get("name", "CRS84"))
    if not system.endswith(("CRS84", ":4326", ":4979", ":4258", ":4269")):
        raise InputError(f"its coordinates are in {system}; export it in WGS 84 (EPSG:4326)")
    for number, feature in enumerate(document.get("features", [document]), 1):
        properties = {"id": feature.get("id")} | (feature.get("properties") or {})
        fields = {heading(key): tidy(value) for key, value in properties.items()}
        geometry = feature.get("geometry") or {"type": "MultiPoint", "coordinates": []}
        kind, points = geometry["type"], geometry.get("coordinates")
        if kind in ("Point", "MultiPoint", "Polygon", "MultiPolygon"):
            while points and isinstance(points[0], list) and isinstance(points[0][0], list):
                points = points[0]
            points = [points] if kind == "Point" and points else points
            yield _Entry(f"feature {number}", fields, *_centre(points or [], f"feature {number}"))


def _kml_entries(content: bytes) -> Iterator[_Entry]:
    root = ElementTree.fromstring(content.lstrip())
    folders = {child: f for f in root.iterfind(".//{*}Folder") for child in f}
    for number, mark in enumerate(root.iterfind(".//{*}Placemark"), 1):
        data = [(d.get("name", ""), d.text) for d in mark.iterfind(".//{*}SimpleData")]
        data += [(d.get("name", ""), d.findtext("{*}value")) for d in mark.iterfind(".//{*}Data")]
        fields = {"line": tidy(folders[mark].findtext("{*}name"))} if mark in folders else {}
        fields |= {heading(key): tidy(value) for key, value in data}
        if name := tidy(mark.findtext("{*}name")):
            fields[_NAMES[0]] = name
        text = mark.findtext(".//{*}Point/{*}coordinates") or mark.findtext(
            ".//{*}outerBoundaryIs//{*}coordinates"
        )
        if text is not None:
            points = [p.split(",") for p in " ".join(text.split()).replace(", ", ",").split()]
            yield _Entry(f"placemark {number}", fields, *_centre(points, f"placemark {number}"))


def _centre(points: Sequence[Sequence[Any]], where: str) -> tuple[str, str]:
    """The latitude and longitude of a point, or of the middle of a footprint."""
    if any(not 2 <= len(point) <= 3 for point in points):
        raise InputError(f"{where} is not longitude, latitude and height; export it again")
    if not points:
        return "", ""
    longitudes, latitudes = ([float(point[axis]) for point in points] for axis in (0, 1))
    if math.dist((min(longitudes), min(latitudes)), (max(longitudes), max(latitudes))) > 0.002:
        return "", ""  # A corridor or a substation, far larger than any tower.
    return (
        f"{(min(latitudes) + max(latitudes)) / 2:.9f}",
        f"{(min(longitudes) + max(longitudes)) / 2:.9f}",
    )
