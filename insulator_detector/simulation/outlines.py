"""True boxes from geometry alone: a hundredth of the cost of drawing, but blind to what hides."""

from collections.abc import Sequence

import numpy as np

from insulator_detector.simulation.camera import NEAR_M, PinholeCamera, Vectors
from insulator_detector.simulation.discs import Defect
from insulator_detector.simulation.scene import INSULATOR, DiscString, Insulator, Label, class_of

_MIN_SIDE_PX = 3.0
_MIN_STRING_SHARE = 0.1
_MIN_DEFECT_SHARE = 0.4


def outline_labels(camera: PinholeCamera, insulators: Sequence[Insulator]) -> list[Label]:
    """As `draw_scene` gives them, except that chips and burns have a nominal size."""
    labels = []
    for index, insulator in enumerate(insulators):
        outline_m = np.vstack([string.outline_m for string in insulator])
        if (whole := _box(camera, outline_m, _MIN_STRING_SHARE)) is None:
            continue
        labels.append(Label(whole, INSULATOR, index))
        for string in insulator:
            for defect in string.defects:
                if (box := _box(camera, _extent_m(string, defect), _MIN_DEFECT_SHARE)) is not None:
                    box = np.clip(box, np.tile(whole[:2], 2), np.tile(whole[2:], 2))
                    labels.append(Label(box, class_of(defect), index, defect))
    return labels


def _extent_m(string: DiscString, defect: Defect) -> Vectors:
    if defect.kind == "missing":
        return string.gap_m(defect.disc)
    centre_m = string.centres_m()[defect.disc]
    rim_m = string.rims_m(np.outer([-0.2, 0.3], string.radius_m * string.axis))
    if defect.kind == "stub":
        return np.asarray(centre_m + rim_m)
    return np.asarray(centre_m + 0.6 * string.radius_m * string.outward(defect) + 0.4 * rim_m)


def _box(camera: PinholeCamera, points_m: Vectors, least_share: float) -> Vectors | None:
    """The points' bounds within the frame, if enough of them are in it."""
    pixels = camera.project(points_m[camera.depth_m(points_m) > NEAR_M])
    size = (camera.width, camera.height)
    if ((pixels >= 0) & (pixels < size)).all(axis=1).sum() < least_share * len(points_m):
        return None
    corners = np.clip([pixels.min(axis=0), pixels.max(axis=0)], 0, size)
    return np.asarray(corners.ravel()) if np.ptp(corners, axis=0).min() >= _MIN_SIDE_PX else None
