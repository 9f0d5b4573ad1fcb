from dataclasses import replace

import numpy as np
import pytest

from insulator_detector.simulation.camera import UP, Daylight, PinholeCamera, perpendiculars, unit
from insulator_detector.simulation.discs import SHAPES, Defect, Finish
from insulator_detector.simulation.scene import DiscString, draw_scene
from insulator_detector.simulation.steelwork import Members

CAMERA = PinholeCamera(
    480, 480, 2000.0, np.array([0, -10.0, 5]), PinholeCamera.level_axes(0, -0.46)
)
LIGHT = Daylight(unit(np.array([0.2, -1, 0.5])), np.full(3, 0.7), np.full(3, 0.6))
BROWN = Finish((30, 48, 125), (200, 200, 200))


def string(axis=UP, defects=()):
    axis = unit(np.array(axis, float))
    return DiscString(-0.6 * axis, axis, 9, 0.135, SHAPES[0], BROWN, defects)


def facing_camera(kind):
    first, second = perpendiculars(UP)
    return Defect(kind, 4, np.arctan2(CAMERA.position_m @ second, CAMERA.position_m @ first))


def draw(*strings, steelwork=()):
    image = np.full((480, 480, 3), (0, 255, 0), np.uint8)
    return image, draw_scene(image, CAMERA, LIGHT, [strings], steelwork)


def extent(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


def test_unproject_undoes_project():
    point = CAMERA.unproject(100, 300, 7.0)
    assert CAMERA.project(point) == pytest.approx([100, 300])
    assert CAMERA.depth_m(point) == pytest.approx(7.0)


@pytest.mark.parametrize("axis", [(0, 0, 1), (0, 0, -1), (1, 0, 0), (-1, 1, 0.3), (1, -1, 1)])
def test_the_box_fits_what_was_drawn(axis):
    image, (label,) = draw(string(axis))
    assert label.box_xyxy == pytest.approx(extent(image[..., 1] < 240), abs=6)


def test_twin_strings_share_one_box():
    left = string()
    image, (label,) = draw(left, replace(left, first_disc_m=left.first_disc_m + np.eye(3)[0] * 0.4))
    assert label.box_xyxy == pytest.approx(extent(image[..., 1] < 240), abs=6)


@pytest.mark.parametrize(
    ("kind", "class_id"), [("missing", 1), ("stub", 1), ("chip", 1), ("flash", 2)]
)
def test_a_defect_is_boxed_where_it_changes_the_picture(kind, class_id):
    damaged = string(defects=(facing_camera(kind),))
    image, (_, label) = draw(damaged)
    changed = extent(np.abs(image.astype(int) - draw(string())[0]).max(axis=2) > 40)
    assert label.class_id == class_id
    assert (label.box_xyxy[:2] - 6 <= changed[:2]).all()
    assert (changed[2:] <= label.box_xyxy[2:] + 6).all()
    centre = (label.box_xyxy[:2] + label.box_xyxy[2:]) / 2
    assert centre == pytest.approx(CAMERA.project(damaged.centres_m()[4]), abs=15)


@pytest.mark.parametrize(("width_m", "class_ids"), [(0.3, [0]), (3.0, [])])
def test_what_steel_hides_is_not_labelled(width_m, class_ids):
    beam = Members(np.array([[[-2, -1, 0.5], [2, -1, 0.5]]]), width_m, (90, 90, 90))
    _, labels = draw(string(defects=(facing_camera("flash"),)), steelwork=[beam])
    assert [label.class_id for label in labels] == class_ids


def test_a_string_behind_the_camera_is_neither_drawn_nor_labelled():
    image, labels = draw(replace(string(), first_disc_m=np.array([0, -20.0, 10])))
    assert labels == []
    assert (image == (0, 255, 0)).all()
