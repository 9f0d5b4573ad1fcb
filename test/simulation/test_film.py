from dataclasses import replace

import cv2
import numpy as np
import pytest

from insulator_detector.detection.boxes import box_ious
from insulator_detector.simulation.camera import PinholeCamera
from insulator_detector.simulation.drone import fly
from insulator_detector.simulation.film import Film, smeared
from insulator_detector.simulation.landscape import landscape
from insulator_detector.simulation.railway import CAMERAS, ride
from insulator_detector.simulation.scenario import Scenario

SMALL = Scenario(3, towers=1, width=960, height=540, fps=2, damaged_share=1, hover_share=0)


@pytest.mark.parametrize(("pitch_rad", "plane_m"), [(-0.5, 0.0), (-1.4, 0.0), (0.6, 900.0)])
def test_ground_and_clouds_move_as_the_geometry_says(pitch_rad, plane_m):
    first, second = (
        PinholeCamera(480, 320, 800.0, np.array(at_m), PinholeCamera.level_axes(turn, pitch_rad))
        for at_m, turn in (([4000.0, 7.0, 25.0], 1.0), ([4000.4, 7.2, 25.1], 1.004))
    )
    before, after = (landscape(0).render(camera)[..., 1] for camera in (first, second))
    pixels = cv2.goodFeaturesToTrack(before[30:-30, 30:-30], 40, 0.01, 20) + np.float32(30)
    moved = cv2.calcOpticalFlowPyrLK(before, after, pixels, None)[0][:, 0]
    rays = np.array([first.unproject(*(xy + 0.5), 1.0) for xy in pixels[:, 0]]) - first.position_m
    expected = second.project(first.position_m + rays * (plane_m - 25) / rays[:, 2:]) - 0.5
    assert np.median(np.linalg.norm(expected - pixels[:, 0], axis=1)) > 2
    assert np.median(np.linalg.norm(moved - expected, axis=1)) < 0.4


def test_a_frame_does_not_depend_on_those_drawn_before_it():
    flight = fly(SMALL)
    alone = Film(flight).render(flight.shots[4])[0].image
    film = Film(fly(SMALL))
    images = [film.render(shot)[0].image for shot in flight.shots[2:5]]
    assert np.array_equal(images[-1], alone)
    assert not np.array_equal(images[-2], alone)


def test_drawn_boxes_agree_with_those_from_geometry_and_cover_every_defect():
    flight, seen, ious = fly(SMALL), set(), []
    for shot, (_, drawn) in zip(flight.shots, Film(flight), strict=True):
        plain = flight.true_boxes(shot)
        table = box_ious(drawn.boxes_xyxy, plain.boxes_xyxy)
        seen |= set(drawn.ids)
        for row, name in zip(table, drawn.ids, strict=True):
            if name in plain.ids and name.count("/") == 1:
                ious.append(row[plain.ids.index(name)])
    assert seen == {each.id for each in flight.truth.strings + flight.truth.defects}
    assert np.median(ious) > 0.9


def test_exposure_and_a_slow_shutter_show():
    flight = fly(replace(SMALL, shutter_ms=30, fps=10))
    shot = max(flight.shots, key=lambda s: np.abs(s.view.axes - s.shutter_view.axes).sum())
    film, sharp = Film(flight), replace(shot, shutter_view=shot.view)
    blurred, still, dim = (
        film.render(each)[0].image for each in (shot, sharp, replace(sharp, gain=shot.gain / 2))
    )
    assert np.std([each.gain for each in flight.shots]) > 0.03
    assert dim.mean() == pytest.approx(still.mean() / 2, rel=0.1)
    detail = [cv2.Sobel(image, cv2.CV_32F, 0, 1).std() for image in (blurred, still)]
    assert detail[0] < 0.8 * detail[1]


def test_a_smear_runs_along_the_motion_and_keeps_its_centre():
    image = np.zeros((41, 41), np.uint8)
    image[20, 20] = 255
    rows, columns = np.nonzero(smeared(image, np.array([10.0, -4.0])))
    assert (np.ptp(columns), np.ptp(rows), columns.mean(), rows.mean()) == (10, 4, 20, 20)
    assert np.corrcoef(columns, rows)[0, 1] < -0.9


def test_each_railway_camera_takes_one_grey_still_of_each_post():
    run = ride(replace(SMALL, towers=2))
    taken = []
    for frame, true in Film(run):
        assert frame.still
        assert np.array_equal(frame.image[..., 0], frame.image[..., 2])
        near = np.linalg.norm(true.positions_m, axis=1) < 12
        taken += [(frame.camera, n) for n in np.array(true.ids)[near] if n.count("/") == 1]
    assert sorted(taken) == sorted((c, s.id) for c in CAMERAS for s in run.truth.strings)
    assert [post.travel_m for post in run.truth.towers] == pytest.approx([70, 140])
