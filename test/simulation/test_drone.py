from dataclasses import replace

import numpy as np
import pymap3d
import pytest
from scipy.spatial.transform import Rotation

from insulator_detector.errors import InputError
from insulator_detector.inspection.readings import Attitude, Fix, Gimbal, Range
from insulator_detector.inspection.truth import Truth
from insulator_detector.simulation.drone import fly
from insulator_detector.simulation.scenario import Scenario


def of_kind(readings, kind):
    return {each.stamp_ns: each for each in readings if isinstance(each, kind)}


def offset_m(place, origin):
    degrees = [(p.latitude_deg, p.longitude_deg, p.altitude_m) for p in (place, origin)]
    return np.array(pymap3d.geodetic2enu(*degrees[0], *degrees[1]))


def yaw_deg(attitude):
    return Rotation.from_quat(attitude.body_to_enu).as_euler("ZYX", degrees=True)[0]


@pytest.mark.parametrize("seed", range(3))
def test_the_true_readings_put_each_true_defect_in_its_box(seed):
    scenario = Scenario(seed, towers=2, fps=5, damaged_share=1, video_delay_ms=120)
    flight = fly(scenario)
    fixes, bodies, gimbals = (of_kind(flight.true_readings, k) for k in (Fix, Attitude, Gimbal))
    defects, checked = {defect.id: defect for defect in flight.truth.defects}, 0
    for shot in flight.shots[::3]:
        captured_ns, true = shot.stamp_ns - 120_000_000, flight.true_boxes(shot)
        nose = Rotation.from_euler("z", yaw_deg(bodies[captured_ns]), degrees=True)
        camera = nose * Rotation.from_quat(gimbals[captured_ns].camera_to_level)
        for name, box, place_m in zip(true.ids, true.boxes_xyxy, true.positions_m, strict=True):
            if name in defects:
                ahead, left, up = camera.inv().apply(offset_m(defects[name], fixes[captured_ns]))
                assert (-left, -up, ahead) == pytest.approx(place_m, abs=0.01)
                pixel = np.array([-left, -up]) / ahead * scenario.focal_px + (960, 540)
                disc_px = scenario.focal_px * 0.27 / ahead
                assert pixel == pytest.approx((box[:2] + box[2:]) / 2, abs=0.7 * disc_px)
                checked += 1
    assert checked > 20


def test_the_sensors_err_as_asked_and_change_nothing_else():
    drifts_m = []
    for seed in range(30):
        sound = Scenario(seed, towers=1, fps=1)
        flight = fly(replace(sound, gps_drift_m=3, heading_bias_deg=5))
        assert flight.truth == fly(sound).truth
        (told, body), (true, true_body) = (
            [next(iter(of_kind(readings, kind).values())) for kind in (Fix, Attitude)]
            for readings in (flight.readings, flight.true_readings)
        )
        drifts_m.append(offset_m(told, true))
        assert told.horizontal_error_m == 3
        assert (yaw_deg(true_body) - yaw_deg(body)) % 360 == pytest.approx(5, abs=0.8)
    assert np.std(drifts_m) == pytest.approx(3, rel=0.2)


def test_every_string_is_seen_from_10_to_30_m_and_the_line_is_varied():
    flight = fly(Scenario(1, towers=25, fps=2, film_spans=False))
    nearest_m = {}
    for true in map(flight.true_boxes, flight.shots):
        for name, range_m in zip(true.ids, np.linalg.norm(true.positions_m, axis=1), strict=True):
            nearest_m[name] = min(nearest_m.get(name, np.inf), range_m)
    truth = flight.truth
    ranges_m = [nearest_m[each.id] for each in truth.strings + truth.defects]
    assert 9.5 < min(ranges_m) < 13
    assert 26 < max(ranges_m) < 31
    assert {defect.kind for defect in truth.defects} == {"missing", "stub", "chip", "flash"}
    assert {string.kind for string in truth.strings} == {"glass", "porcelain"}
    assert {len(each) for tower in flight.towers for each in tower.insulators} == {1, 2}
    assert any(defect.id.endswith("/D3") for defect in truth.defects)
    assert Truth.from_json(truth.to_json()) == truth


@pytest.mark.parametrize("share", [0, 1])
def test_a_hover_stands_still(share):
    flight = fly(Scenario(towers=1, hover_share=share))
    positions_m = np.array([shot.view.position_m for shot in flight.shots])
    in_a_second_m = np.linalg.norm(positions_m[10:] - positions_m[:-10], axis=1)
    assert (in_a_second_m.min() < 0.2) == bool(share)


def test_a_revisit_leaves_the_tower_and_sees_it_again():
    flight = fly(Scenario(towers=1, revisits=1, fps=4))
    (turn_ns,) = flight.truth.revisit_stamps_ns
    seen_ns = np.array([s.stamp_ns for s in flight.shots if flight.true_boxes(s).ids]) - turn_ns
    assert seen_ns.min() < -5e9 < 5e9 < seen_ns.max()
    assert np.abs(seen_ns).min() > 1e9


def test_the_rangefinder_finds_strings_and_otherwise_the_ground():
    flight = fly(Scenario(towers=1, nearest_m=12, furthest_m=20, rangefinder=True))
    distances_m = np.array([each.distance_m for each in of_kind(flight.readings, Range).values()])
    assert 0.1 < ((distances_m > 11) & (distances_m < 21)).mean() < 0.9
    assert not ((distances_m > 22) & (distances_m < 30)).any()


@pytest.mark.parametrize(
    "bad",
    [
        {"towers": 0},
        {"seed": -1},
        {"fps": float("nan")},
        {"width": 10**6},
        {"revisits": 4},
        {"nearest_m": 40},
    ],
)
def test_an_impossible_scenario_is_refused_by_name(bad):
    with pytest.raises(InputError, match=next(iter(bad))[:7]):
        Scenario(**bad)
