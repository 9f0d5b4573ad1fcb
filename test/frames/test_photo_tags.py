"""EXIF and DJI XMP, written by Pillow as cameras write them."""

from datetime import datetime, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL.ExifTags import GPS, Base

from insulator_detector.frames.capture import Aim, Capture
from insulator_detector.frames.photo_tags import parse_dji_xmp, read_capture

ZURICH = {1: "N", 2: (47.0, 22.0, 12.0), 3: "E", 4: (8.0, 32.0, 24.0)}
NOON = {Base.DateTimeOriginal: "2024:06:01 12:00:00"}
GIMBAL = {"GimbalYawDegree": "+84.10", "GimbalPitchDegree": "-24.50", "GimbalRollDegree": "+0.00"}


def ns(*fields):
    return int(datetime(*fields, tzinfo=timezone.utc).timestamp()) * 10**9


@pytest.fixture(scope="module")
def capture(tmp_path_factory, write_photo):
    folder = tmp_path_factory.mktemp("tags")
    return lambda name="a.jpg", **tags: read_capture(write_photo(folder / name, **tags))


def test_a_photo_without_tags_claims_nothing(capture):
    assert capture() == Capture()


@given(st.floats(-89.9, 89.9), st.floats(0.001, 179.9), st.booleans())
def test_coordinates_come_back_in_every_hemisphere(capture, latitude, longitude, west):
    def parts(degrees):
        minutes, seconds = divmod(abs(degrees) * 3600, 60)
        return *divmod(minutes, 60), round(seconds, 4)

    gps = {1: "NS"[latitude < 0], 2: parts(latitude), 3: "EW"[west], 4: parts(longitude)}
    place = capture(gps=gps).place
    assert place.latitude_deg == pytest.approx(latitude, abs=1e-7)
    assert place.longitude_deg == pytest.approx(-longitude if west else longitude, abs=1e-7)


@pytest.mark.parametrize("name", ["a.jpg", "a.tif", "a.webp", "a.png"])
def test_each_format_gives_its_tags(capture, name):
    found = capture(name, gps=ZURICH, exif=NOON)
    assert found.place.latitude_deg == pytest.approx(47.37)
    assert found.clock_ns == ns(2024, 6, 1, 12)


@pytest.mark.parametrize(
    "tags",
    [
        {"gps": ZURICH | {2: (0.0, 0.0, 0.0), 4: (0.0, 0.0, 0.0)}},
        {"gps": ZURICH | {2: (91.0, 0.0, 0.0)}},
        {"gps": ZURICH | {GPS.GPSStatus: "V"}},
        {"gps": ZURICH | {1: ""}},
        {"gps": ZURICH, "dji": {"GpsStatus": "Invalid"}},
        {"dji": {"GpsLatitude": "nan", "GpsLongitude": "8"}},
    ],
)
def test_no_fix_is_no_place(capture, tags):
    assert capture(**tags).place is None


def test_each_altitude_names_its_datum(capture):
    def altitude(**tags):
        place = capture(**tags).place
        return place.altitude_m, place.datum, place.horizontal_error_m

    high = ZURICH | {GPS.GPSAltitude: 20.0}
    rtk = {"AbsoluteAltitude": "+68.5", "RtkStdLat": "0.02", "RtkStdLon": "0.01"}
    assert altitude(gps=ZURICH) == (None, "unknown", None)
    assert altitude(gps=high | {GPS.GPSAltitudeRef: b"\x01"}) == (-20, "amsl", None)
    assert altitude(gps=high, dji=rtk | {"RtkFlag": "50"}) == (68.5, "ellipsoid", 0.02)
    assert altitude(gps=high, dji=rtk | {"RtkFlag": "16"}) == (68.5, "unknown", None)


@pytest.mark.parametrize(
    ("tags", "utc_ns"),
    [
        ({}, None),
        ({"exif": {Base.OffsetTimeOriginal: "   :  "}}, None),
        ({"exif": {Base.OffsetTimeOriginal: "-03:30"}}, ns(2024, 6, 1, 15, 30)),
        ({"gps": {29: "2024:06:01", 7: (10.0, 0.0, 2.0)}}, ns(2024, 6, 1, 10, 0, 2)),
        ({"dji": {"UTCAtExposure": "2024-06-01T10:00:18.141386"}}, ns(2024, 6, 1, 10)),
    ],
)
def test_utc_needs_a_zone_or_a_satellite(capture, tags, utc_ns):
    found = capture(**tags | {"exif": NOON | tags.get("exif", {})})
    assert (found.clock_ns, found.utc_ns) == (ns(2024, 6, 1, 12), utc_ns)


def test_an_unset_clock_is_no_time(capture):
    assert capture(exif={Base.DateTimeOriginal: "0000:00:00 00:00:00"}).clock_ns is None


@pytest.mark.parametrize(
    ("more", "from_north"),
    [
        ({"FlightYawDegree": "+84.50"}, True),
        ({"FlightYawDegree": "-156.70"}, False),
        ({}, False),
        ({"FlightYawDegree": "-156.70", "RtkFlag": "50"}, True),
        ({"FlightYawDegree": "+84.50", "GimbalReverse": "1"}, False),
    ],
)
def test_a_yaw_is_a_heading_only_with_evidence(capture, more, from_north):
    assert capture(dji=GIMBAL | more).aim == Aim(84.1, -24.5, 0, from_north)


@pytest.mark.parametrize(
    ("status", "distance", "range_m"),
    [
        ("Normal", "24.6", 24.6),
        ("TooFar", "24.6", None),
        (None, "24.6", None),
        ("Normal", "0", None),
    ],
)
def test_a_range_counts_only_when_valid(capture, status, distance, range_m):
    dji = {"LRFTargetDistance": distance} | ({"LRFStatus": status} if status else {})
    assert capture(dji=dji).range_m == range_m


def test_xmp_reads_as_attributes_and_as_elements():
    packet = b"""<a drone-dji:A="+1" drone-dji:B='2'><drone-dji:C> 3 </drone-dji:C>\n</a>"""
    assert parse_dji_xmp(packet) == {"A": "+1", "B": "2", "C": "3"}


def test_a_wide_photo_has_the_focal_length_of_its_whole_sensor(capture):
    exif = {Base.FocalLengthIn35mmFilm: 24}
    whole, band = (capture(size=(400, high), exif=exif).lens for high in (300, 225))
    assert band.fx == whole.fx == pytest.approx(24 * 500 / 43.27, rel=1e-3)
    turned = capture(size=(400, 300), exif=exif, orientation=6).lens
    assert (turned.fx, turned.cx, turned.cy) == (whole.fx, 150, 200)


def test_a_lens_follows_shrinking_but_not_cropping_or_digital_zoom(capture):
    exif = {Base.ExifImageWidth: 6000, Base.ExifImageHeight: 4000, Base.FocalLength: 50.0}
    exif |= {Base.FocalPlaneXResolution: 6000 / 3.6, Base.FocalPlaneResolutionUnit: 3}
    assert capture(size=(360, 240), exif=exif).lens.fx == pytest.approx(500)
    assert capture(size=(360, 360), exif=exif).lens is None
    assert capture(size=(360, 240), exif=exif | {Base.DigitalZoomRatio: 2.0}).lens is None


def test_the_factory_calibration_holds_at_its_own_size_only(capture):
    dji = {"CalibratedOpticalCenterX": "200.0", "CalibratedOpticalCenterY": "150.0"}
    dji |= {"DewarpFlag": "0", "DewarpData": "2022-06-08;371,370,7,-8,-0.11,0.01,0,0,-0.02"}
    lens = capture(size=(400, 300), dji=dji).lens
    assert (lens.fx, lens.cx, lens.cy, lens.distortion[0]) == (371, 207, 142, -0.11)
    assert capture(size=(200, 150), dji=dji).lens is None


def test_real_dji_photos(insulator_data):
    photos = sorted((insulator_data / "towers/images/test").glob("*.JPG"))
    assert photos
    for found in map(read_capture, photos):
        assert found.place.latitude_deg == pytest.approx(55.87, abs=0.01)
        assert found.clock_ns and found.utc_ns is None
        assert not found.aim.from_north
        # A 4.49 mm lens on a sensor 6.17 mm wide.
        assert found.lens.fx == pytest.approx(4.49 / 6.17 * 4000, rel=0.05)
