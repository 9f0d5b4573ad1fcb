import math
import shutil
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pymap3d
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inspection.staging import (
    BROKEN,
    LENS,
    NORTH,
    ORIGIN,
    STRING,
    Stage,
    error_m,
    fix,
    ns,
    projected,
    until,
)
from scipy.spatial.transform import Rotation

from insulator_detector.errors import InputError
from insulator_detector.evaluation.flights import FlightScorer
from insulator_detector.frames.frame import Frame
from insulator_detector.inspection.intrinsics import Intrinsics
from insulator_detector.inspection.pose import metres_per_degree
from insulator_detector.inspection.readings import Attitude, Fix, Gimbal, Range, Travel, Utc
from insulator_detector.inspection.rotations import from_angles, rotate
from insulator_detector.pipeline.settings import Settings
from insulator_detector.simulation.drone import fly
from insulator_detector.simulation.scenario import Scenario

LEVEL = 0.0, 0.0, 0.0, 1.0


@pytest.fixture
def drone(stage):
    def make(**options):
        run = stage(**options)
        run.pipeline.set_intrinsics("camera", LENS)
        return run

    return make


def position(run):
    return run.end().findings[-1].position


@pytest.mark.parametrize(
    ("settings", "readings"),
    [
        ({}, lambda t: [Gimbal(t, NORTH, "east")]),
        (
            {},
            lambda t: [
                Attitude(t, from_angles(0.2, 0.3, math.pi / 2)),
                Gimbal(t, LEVEL, "vehicle"),
            ],
        ),
        ({"camera_mount_deg": "0,0,90"}, lambda t: [Attitude(t, LEVEL)]),
        (
            {"camera_mount_deg": "0,0,0; camera=0,30,0"},
            lambda t: [Attitude(t, from_angles(0, -math.pi / 6, math.pi / 2))],
        ),
    ],
    ids=["gimbal", "gimbal on a leaning body", "fixed", "fixed, by name"],
)
def test_a_pass_is_triangulated(drone, settings, readings):
    run = drone(**settings)
    run.fly(readings=readings)
    at = position(run)
    assert (at.method, at.datum) == ("triangulated", "ellipsoid")
    assert error_m(at) < 0.05 < at.uncertainty_m < 3
    assert (at.altitude_m, at.range_m) == pytest.approx((520.5, 20), abs=0.1)


def test_a_field_of_view_serves_as_intrinsics(stage):
    run = stage(horizontal_fov_deg=math.degrees(2 * math.atan(320 / 500)))
    run.fly()
    assert error_m(position(run)) < 0.05


@pytest.mark.parametrize(
    ("lens", "flight", "reason"),
    [
        (None, {}, "field of view"),
        (replace(LENS, height=480), {}, "field of view"),
        (LENS, {"readings": lambda t: [Gimbal(t, NORTH, "unknown")]}, "yaw is no heading"),
        (LENS, {"readings": lambda t: [Attitude(t, NORTH)]}, "direction is unknown"),
        (LENS, {"readings": lambda t: [Gimbal(ns(-9), NORTH, "east")]}, "stale"),
        (
            LENS,
            {"readings": lambda t: [Attitude(t, NORTH, False), Gimbal(t, LEVEL, "vehicle")]},
            "no true heading",
        ),
        (LENS, {"speed": 0.0}, "one direction"),
        (LENS, {"speed": 0.4, "error": 8.0}, "too little for its GPS error"),
        (LENS, {"boxes": lambda east: projected(-east)}, "do not meet"),
    ],
)
def test_each_fallback_gives_the_vehicle_and_says_why(stage, lens, flight, reason):
    run = stage()
    run.pipeline.set_intrinsics("camera", lens)
    run.fly(**flight)
    at = position(run)
    assert at.method == "vehicle"
    assert reason in at.reason
    assert error_m(at, north=0) < 6.1
    assert error_m(at) < at.uncertainty_m


@pytest.mark.parametrize(
    "reading",
    [None, fix(-10), Fix(ns(0), 0.0, 0.0), Fix(ns(0), math.nan, 8.0)],
    ids=["none", "stale", "zeros", "nan"],
)
def test_without_a_fresh_fix_there_is_no_position(drone, reading):
    run = drone()
    if reading:
        run.pipeline.add_reading(reading)
    run.hover(0, 1, STRING, BROKEN)
    assert "GPS fix" in run.pipeline.status().no_position
    [finding] = run.end().findings
    assert (finding.confirmed, finding.position) == (True, None)


@pytest.mark.parametrize(
    ("east", "range_m", "method"),
    [(0, 20, "rangefinder"), (2, 35, "vehicle"), (0, 120, "vehicle")],
    ids=["on the string", "beside it", "through it to the ground"],
)
def test_a_rangefinder_counts_only_on_the_string(drone, east, range_m, method):
    run = drone()
    run.fly(
        speed=0,
        readings=lambda t: [Gimbal(t, NORTH, "east"), Range(t, range_m)],
        boxes=lambda _: projected(0, east),
    )
    at = position(run)
    assert at.method == method
    assert error_m(at, north=20 * (method == "rangefinder")) < 0.05


def test_video_delay_and_the_camera_s_offset_are_taken_out(drone):
    run = drone(video_delay_ms=250.0, camera_offset_m="0,-1,0")
    run.fly(
        readings=lambda t: [Attitude(t, NORTH), Gimbal(t, NORTH, "east")],
        boxes=lambda east: projected(east + 1 - 3 * 0.25),
    )
    assert error_m(position(run)) < 0.15


def test_uncertainty_includes_speed_times_clock_doubt(drone):
    run = drone(clock_doubt_ms=1000.0, heading_doubt_deg=0.0)
    run.fly()
    assert position(run).uncertainty_m == pytest.approx(1.645 * 3, rel=0.05)


@pytest.mark.parametrize(("gps_m", "yaw_deg"), [(1.0, 0.0), (0.02, 0.5)])
def test_readings_that_scatter_are_still_triangulated(drone, gps_m, yaw_deg):
    run, rng = drone(), np.random.default_rng(1)
    for step in range(61):
        time_s, east = step / 10, (step - 30) * 0.4
        run.pipeline.add_reading(fix(time_s, *(rng.normal((east, 0), gps_m)), error_m=gps_m))
        turned = from_angles(0, 0, math.radians(rng.normal(90, yaw_deg)))
        run.pipeline.add_reading(Gimbal(ns(time_s), turned, "east"))
        run.see(time_s, *projected(east))
    at = position(run)
    assert at.method == "triangulated"
    assert error_m(at) < at.uncertainty_m < 8


def test_utc_comes_from_gps_and_never_from_a_boot_clock(drone):
    run = drone()
    run.see(0, STRING, BROKEN, still=True)
    run.pipeline.add_reading(Utc(ns(1), 1_750_000_000 * 10**9))
    run.see(3, STRING, BROKEN, still=True)
    assert [f.utc_ns for f in run.end().findings] == [None, 1_750_000_002 * 10**9]


def test_a_revisit_that_geometry_proves_is_merged_and_announced_once(drone):
    run = drone()
    run.fly()
    run.fly(start_s=60, speed=-3)
    stored = run.end()
    assert [(s.id, s.same_as) for s in stored.strings] == [(1, None), (3, 1)]
    assert [(f.id, f.same_as) for f in stored.findings] == [(2, None), (4, 2)]
    assert len(run.announced) == 1


@pytest.mark.parametrize(
    "second",
    [
        {"boxes": lambda east: projected(east, disc_m=0.2)},
        {"boxes": lambda east: projected(east, 0.5)},
        {"error": 3.0},
    ],
    ids=["two discs lower", "on a twin", "with a poor fix"],
)
def test_a_revisit_in_doubt_is_linked_and_not_merged(drone, second):
    run = drone()
    run.fly()
    run.fly(start_s=60, **second)
    first, again = run.end().findings
    assert (again.same_as, again.links) == (None, (first.id,))
    assert len(run.announced) == 2


def test_a_revisit_does_not_take_a_defect_for_its_neighbour(drone):
    def two(*discs_m):
        return lambda east: [projected(east)[0], *(projected(east, disc_m=m)[1] for m in discs_m)]

    run = drone()
    run.fly(boxes=two(0.5, 0.35))
    # As when the string's box ends a little short.
    run.fly(start_s=60, boxes=two(0.39, 0.24))
    upper, lower, upper_again, lower_again = run.end().findings
    assert (upper_again.same_as, lower_again.same_as) == (upper.id, lower.id)


def test_a_revisit_is_not_announced_while_its_rays_may_yet_prove_it(drone):
    def cut_at_first(east):
        string, defect = projected(east)
        return [(0, string[1], 0, string[3], 360) if east > 4 else string, defect]

    run = drone()
    run.fly()
    run.fly(start_s=60, speed=-3, boxes=cut_at_first)
    assert [finding.same_as for finding in run.end().findings] == [None, 2]
    assert len(run.announced) == 1


def test_a_defect_that_is_not_proven_an_earlier_one_is_announced_within_seconds(drone):
    run = drone()
    run.fly()
    run.fly(start_s=60, seconds=2.4, boxes=lambda east: projected(east, disc_m=0.2))
    assert [bool(each.stored.evidence) for each in run.announced] == [True, True]


def leave_a_finding_waiting(run):
    run.fly()
    run.fly(start_s=60, seconds=0.5, boxes=lambda east: projected(east, disc_m=0.2))


def test_a_finding_waits_no_longer_once_the_camera_is_silent(drone):
    run = drone(live=True)
    leave_a_finding_waiting(run)
    until(lambda: len(run.announced) == 2)
    run.end()


def test_a_finding_waits_no_longer_while_the_network_fails(drone):
    run = drone(live=True)
    run.detector.detect = lambda image, budget: 1 / 0
    leave_a_finding_waiting(run)

    def is_announced():
        with pytest.raises(ZeroDivisionError):
            run.process(60.5)
        return len(run.announced) == 2

    until(is_announced)


@pytest.mark.parametrize("live", [False, True])
def test_a_waiting_finding_is_announced_at_the_close_with_no_inspection_open(drone, live):
    run = drone(live=live)
    run.end()
    leave_a_finding_waiting(run)
    run.pipeline.close()
    assert [each.saved for each in run.announced] == [False, False]


@pytest.mark.parametrize("live", [False, True])
def test_a_finding_that_waited_at_a_kill_is_announced_once_after_it(drone, tmp_path, live):
    run = drone()
    leave_a_finding_waiting(run)
    assert len(run.announced) == 1
    shutil.copytree(run.folder, tmp_path / "again/out")
    for expected in ([4], []):
        again = Stage(tmp_path / "again", live=live, start={"resume": True})
        again.pipeline.close()
        assert [each.finding.id for each in again.announced] == expected
        assert all(each.stored.evidence.crop_jpeg for each in again.announced)


def test_a_revisit_that_misses_one_of_a_pattern_still_joins_the_others(drone):
    def at(*discs_m):
        return lambda east: [projected(east)[0], *(projected(east, disc_m=m)[1] for m in discs_m)]

    run = drone()
    run.fly(boxes=at(0.5, 0.35, -0.3, -0.8))
    run.fly(start_s=60, boxes=at(0.39, 0.24, -0.41))
    assert [finding.same_as for finding in run.end().findings[4:]] == [2, 3, 4]


def test_a_box_that_stops_short_of_its_string_s_end_does_not_move_a_defect(drone):
    def short_at_first(east):
        (_, x1, y1, x2, y2), _ = projected(east)
        defect = projected(east, disc_m=0.1)[1]
        return [(0, x1, y1 + 20, x2, y2), defect] if east < -3.5 else [(0, x1, y1, x2, y2)]

    run = drone()
    run.fly()
    run.fly(start_s=60, boxes=short_at_first)
    assert [finding.same_as for finding in run.end().findings] == [None, None]


def test_a_defect_of_quite_another_size_is_not_taken_for_an_earlier_one(drone):
    def chip(east):
        string, (_, x1, y1, x2, y2) = projected(east)
        return [string, (1, x1 + 2.5, y1 + 1, x2 - 2.5, y2 - 1)]

    run = drone()
    run.fly()
    run.fly(start_s=60, boxes=chip)
    assert [finding.same_as for finding in run.end().findings] == [None, None]


def test_two_glimpses_of_one_frame_never_join_an_earlier_defect(drone):
    def glimpse(east):
        string, defect = projected(east)
        return [string, defect, projected(east, disc_m=0.45)[1]] if east == 0 else [string]

    run = drone()
    run.fly()
    run.fly(start_s=60, boxes=glimpse)
    assert [finding.same_as for finding in run.end().findings] == [None] * 3


def test_the_vehicle_s_position_never_merges(stage):
    run = stage()
    run.fly(speed=0)
    run.fly(speed=0, start_s=10)
    assert [(f.same_as, f.links) for f in run.end().findings] == [(None, ()), (None, (2,))]


@pytest.mark.parametrize(
    "errors", [{}, {"gps_drift_m": 3.0, "heading_bias_deg": 5.0, "video_delay_ms": 100.0}]
)
def test_a_simulated_flight_gives_each_defect_once_at_its_tower(stage, errors):
    scenario = Scenario(100, 1, damaged_share=0.7, **errors)
    flight, run = fly(scenario), stage(horizontal_fov_deg=scenario.fov_deg)
    scorer, image = FlightScorer(flight.truth), np.zeros((1080, 1920, 3), np.uint8)
    for reading in flight.readings:
        run.pipeline.add_reading(reading)
    for shot in flight.shots:
        true = flight.true_boxes(shot)
        found = true.as_detections()
        scorer.add(true, found, run.pipeline.inspect(Frame(image, shot.stamp_ns), found))
    run.end()
    scores = scorer.score(run.folder)
    assert scores.defect_passes == len(flight.truth.defects) > 5
    assert (scores.wrong_merges, scores.false_findings) == (0, 0)
    assert scores.duplicates <= 1
    assert np.median([each.error_m for each in scores.placings]) < (10 if errors else 0.5)


@pytest.mark.parametrize(("direction", "sign"), [("increasing", 1), ("decreasing", -1)])
def test_a_railway_is_placed_by_odometry_and_grouped_by_post(stage, direction, sign):
    run = stage(
        railway_line="4000", railway_track="2", railway_start_km=12.0, railway_direction=direction
    )
    for step in range(100):
        # The odometer starts anywhere, and restarts halfway.
        run.pipeline.add_reading(Travel(ns(step / 10), 2.0 * step + (777 if step < 50 else -100)))
    for time_s, camera in [(2.0, "front"), (2.25, "rear"), (7.0, "front"), (30.0, "front")]:
        run.see(time_s, STRING, BROKEN, camera=camera, still=True)
    stored = run.end()
    places = [finding.rail for finding in stored.findings]
    assert [place.post for place in places] == [1, 1, 2, 3]
    kilometres = [12 + sign * metres / 1000 for metres in (40, 45, 140)]
    assert [place.kilometre for place in places] == pytest.approx([*kilometres, None])
    assert (places[0].line, places[0].track, stored.header.railway) == ("4000", "2", True)
    assert [finding.links for finding in stored.findings] == [(), (2,), (), ()]


@given(*[st.floats(-3, 3)] * 3)
def test_rotations_agree_with_scipy(roll, pitch, yaw):
    expected = Rotation.from_euler("ZYX", [yaw, pitch, roll]).apply([1.0, 2.0, 3.0])
    assert rotate(from_angles(roll, pitch, yaw), (1, 2, 3)) == pytest.approx(expected, abs=1e-9)


@given(st.floats(-80, 80))
def test_metres_per_degree_agree_with_pymap3d(latitude):
    east, north, _ = pymap3d.geodetic2enu(latitude + 1e-4, ORIGIN[1] + 1e-4, 0, latitude, 8, 0)
    assert metres_per_degree(latitude) == pytest.approx((east * 1e4, north * 1e4), rel=1e-4)


def test_camera_info_is_undistorted_as_opencv_projects():
    k, d = [500.0, 0, 330, 0, 510, 170, 0, 0, 1], [-0.2, 0.05, 0.001, 0.0, 0.0]
    roi = SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0)
    info = SimpleNamespace(k=k, d=d, distortion_model="plumb_bob", width=640, height=360, roi=roi)
    zero, point = np.zeros(3), np.array([[0.4, -0.2, 1.0]])
    x, y = cv2.projectPoints(point, zero, zero, np.reshape(k, (3, 3)), np.array(d))[0].ravel()
    ahead, left, up = Intrinsics.from_camera_info(info).sized(1280, 720).direction(2 * x, 2 * y)
    assert (left / ahead, up / ahead) == pytest.approx((-0.4, 0.2), abs=1e-4)
    info.k = [0.0] * 9
    assert Intrinsics.from_camera_info(info) is None


@pytest.mark.parametrize("text", ["1,2", "a=1,2,3; a=1,2,3", "0,nan,0", "down"])
def test_a_bad_mounting_is_refused(text):
    with pytest.raises(InputError, match="camera_mount_deg cannot hold"):
        Settings(camera_mount_deg=text)
