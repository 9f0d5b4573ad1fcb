import json
import zipfile

import pymap3d
import pytest
from hypothesis import given
from hypothesis import strategies as st

from insulator_detector.errors import InputError
from insulator_detector.inspection import assets_files
from insulator_detector.inspection.assets import Asset, AssetList
from insulator_detector.inspection.assets_files import read_assets

KML = """<?xml version="1.0" encoding="UTF-8"?><kml xmlns="http://earth.google.com/kml/2.1">
<Folder><Placemark><name>Line</name><LineString><coordinates>1,2 3,4</coordinates></LineString>
</Placemark><Placemark>{}<Point><coordinates>
  -8.25, 47.5, 0 </coordinates></Point></Placemark></Folder></kml>"""
DATA = '<ExtendedData><Data name="TOWER"><value>007</value></Data></ExtendedData>'


def geojson(kind, coordinates, **more):
    geometry = {"type": kind, "coordinates": coordinates}
    feature = {"type": "Feature", "id": 3, "properties": {"Ref": "007"}, "geometry": geometry}
    return json.dumps({"type": "FeatureCollection", "features": [feature]} | more)


def read(tmp_path, text, suffix=".csv"):
    path = tmp_path / f"towers{suffix}"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_assets(path)


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".csv", "name,lat,lon\n007,47.5,-8.25\n007,47.5,-8.25\n"),
        (
            ".csv",
            "\ufeffsep=;\r\nL7\r\n\r\nID;Tower No.;Lat (°);LONG\r\n1;007;47,5;-8,25\r\n;;;\r\n",
        ),
        (".txt", "Name\tLat_DD\tLon_DD\r007\t47°30'00.0\"N\tW 8° 15\u2032\rTotal\t\t\r"),
        (".csv", "name,lat,lon\n,deg,deg\n007,47.5,-8.25\nTotal,47.5,-8.25\n"),
        (".csv", 'X,Y,name\n\u22128.25, 47.5, "007"\n'),
        (".csv", 'WKT,structure_id\n"POINT Z (-8.25 47.5 410)",="007"\n'),
        (".geojson", "\ufeff" + geojson("Point", [-8.25, 47.5, 410])),
        (".json", geojson("MultiPoint", [[-8.25, 47.5]])),
        (".geojson", geojson("Polygon", [[[-8.2501, 47.4999], [-8.2499, 47.5001], [-8.25, 47.5]]])),
        (".KML", KML.format("<name> 007 </name>")),
        (".kml", KML.format(DATA)),
    ],
)
def test_lists_as_people_save_them(tmp_path, suffix, text):
    assert read(tmp_path, text, suffix) == [Asset("007", 47.5, -8.25)]


def test_kmz_within_the_limit(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "towers.kmz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("doc.kml", "<kml/>")
        archive.writestr("layers/towers.kml", KML.format(DATA))
    assert read_assets(tmp_path / "towers.kmz") == [Asset("007", 47.5, -8.25)]
    monkeypatch.setattr(assets_files, "MAX_FILE_BYTES", 100)
    with pytest.raises(InputError, match="above the limit"):
        read_assets(tmp_path / "towers.kmz")


def test_equal_names_are_told_apart_and_rows_without_a_place_are_named(tmp_path, caplog):
    found = read(tmp_path, "line,tower,lat,lon\nA,1,47,8\nB,1,48,8\nB,1,49,8\nB,2,,\nB,3,0,0\n")
    assert [asset.name for asset in found] == [
        "A 1",
        "B 1 (48.000000, 8.000000)",
        "B 1 (49.000000, 8.000000)",
    ]
    assert "2 left out for want of a position: 2, 3" in caplog.text


@pytest.mark.parametrize(
    ("suffix", "text", "cause"),
    [
        (".csv", "name,x,y\nT1,465000,5260000\n", "line 2 has the latitude '5260000'; give WGS 84"),
        (".csv", "name,lat,lon\nT1,8 E,47 N\n", "line 2 has the latitude '8 E'"),
        (".csv", "name,lat,lon\nT1,47,5,8,25\n", "line 2 has more cells than headings"),
        (".csv", "name,lat,lon\nT1,47.5,\n", "line 2 has the longitude ''"),
        (".csv", "name,lat,lon\n,47.5,8\n", "line 2 has no name"),
        (".csv", "T1,47.5,8\n", "no row has the headings name, latitude, longitude"),
        (".csv", "name,lat,lon\nSüd,47,8\n".encode("cp1252"), "CSV UTF-8"),
        (".xlsx", "PK", "save it as CSV"),
        (".json", geojson("LineString", [[8, 47], [9, 47]]), "as points, not as a line"),
        (".json", geojson("Point", [8, 47], crs={"properties": {"name": "EPSG:2056"}}), "2056"),
        (".json", "[1]", "not a whole asset list"),
        (".kml", KML[:200], "not a whole asset list"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, suffix, text, cause):
    with pytest.raises(InputError, match=f"towers{suffix}.*{cause}"):
        read(tmp_path, text, suffix)


@given(st.floats(-90, 90), st.floats(-180, 180))
def test_coordinates_survive_a_spreadsheet(tmp_path_factory, latitude, longitude):
    text = f"name;lat;lon\nT0;1;1\nT1;{latitude!r};{longitude!r}\n".replace(".", ",")
    found = read(tmp_path_factory.getbasetemp(), text)
    assert found[1:] == [Asset("T1", latitude, longitude)] * bool(latitude or longitude)


@pytest.mark.parametrize(
    ("east_m", "uncertainty_m", "of_vehicle", "named", "candidates"),
    [
        (6, 5, False, "A", []),
        (120, 5, False, None, []),
        (40, 40, True, "A", []),
        (90, 30, True, None, ["A"]),
        (303, 1, False, "B", []),
        (303, 1, True, None, ["B", "C"]),
        (314, 1, False, None, ["C", "B"]),
        (303, 9, False, None, ["B", "C"]),
    ],
)
def test_a_tower_is_named_only_when_near_and_unambiguous(
    east_m, uncertainty_m, of_vehicle, named, candidates
):
    def place(east_m):
        return map(float, pymap3d.enu2geodetic(east_m, 0, 0, 65.0, 179.999, 0)[:2])

    towers = AssetList([Asset(n, *place(e)) for n, e in (("A", 0), ("B", 300), ("C", 326))])
    match = towers.match(*place(east_m), uncertainty_m, of_vehicle=of_vehicle)
    assert (match.asset and match.asset.name) == named
    assert [asset.name for asset in match.candidates] == candidates
