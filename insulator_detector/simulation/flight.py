"""A simulated flight or railway run: its world, its frames, and what the vehicle reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymap3d

from insulator_detector.inspection.readings import Reading
from insulator_detector.inspection.truth import TrueFrame, TrueObject, Truth
from insulator_detector.simulation.camera import PinholeCamera, Vectors
from insulator_detector.simulation.outlines import outline_labels
from insulator_detector.simulation.scene import Insulator, Label
from insulator_detector.simulation.towers import Tower

ORIGIN = (47.0, 8.0, 500.0)
"""Latitude, longitude and ellipsoid height of the world's origin. Its axes are east, north, up."""
START_NS = 1_750_000_000 * 10**9
_VISIBLE_M = 110.0
_TOWER_RADIUS_M = 12.0


def stamp_ns(time_s: float) -> int:
    return START_NS + round(time_s * 1e6) * 1000


def geodetic(point_m: Vectors) -> tuple[float, float, float]:
    latitude_deg, longitude_deg, altitude_m = pymap3d.enu2geodetic(*point_m, *ORIGIN)
    return float(latitude_deg), float(longitude_deg), float(altitude_m)


@dataclass(frozen=True)
class Shot:
    """One frame before it is drawn."""

    camera: str
    stamp_ns: int
    """What the frame's header says: later than its capture by the video delay."""
    view: PinholeCamera
    """The true pose and intrinsics at capture."""
    shutter_view: PinholeCamera
    """The same when the shutter closes."""
    gain: float = 1.0


@dataclass(frozen=True)
class Flight:
    seed: int
    towers: tuple[Tower, ...]
    shots: tuple[Shot, ...]
    readings: tuple[Reading, ...]
    """As the vehicle reports them, errors included, in order of their stamps."""
    true_readings: tuple[Reading, ...]
    revisit_stamps_ns: tuple[int, ...] = ()
    railway: bool = False
    """Its frames are grey, triggered stills, and its track starts at the origin."""

    @cached_property
    def truth(self) -> Truth:
        levels: tuple[list[TrueObject], ...] = ([], [], [])
        for tower in self.towers:
            travel_m = float(tower.base_m @ tower.along) if self.railway else None
            things = [(tower.name, "post" if self.railway else "tower", tower.base_m)]
            for index in range(len(tower.insulators)):
                things += _parts(tower, index).values()
            for name, kind, point_m in things:
                levels[name.count("/")].append(TrueObject(name, kind, *geodetic(point_m), travel_m))
        towers, strings, defects = map(tuple, levels)
        return Truth(towers, strings, defects, self.revisit_stamps_ns)

    def true_boxes(self, shot: Shot) -> TrueFrame:
        """The frame's boxes without drawing it. Those that steel would hide are among them."""
        towers = [
            tower
            for tower in self.towers_near(shot)
            if shot.view.sees(tower.centres_m.mean(axis=0), _TOWER_RADIUS_M)
        ]
        return true_frame(shot, towers, outline_labels(shot.view, insulators_of(towers)))

    def towers_near(self, shot: Shot) -> list[Tower]:
        distances_m = np.linalg.norm(self._bases_m - shot.view.position_m, axis=1)
        return [self.towers[index] for index in np.flatnonzero(distances_m < _VISIBLE_M)]

    @cached_property
    def _bases_m(self) -> Vectors:
        return np.array([tower.base_m for tower in self.towers])


def insulators_of(towers: Sequence[Tower]) -> list[Insulator]:
    return [insulator for tower in towers for insulator in tower.insulators]


def true_frame(shot: Shot, towers: Sequence[Tower], labels: list[Label]) -> TrueFrame:
    """Name the labels of a scene made of `insulators_of(towers)`."""
    owners = [(tower, index) for tower in towers for index in range(len(tower.insulators))]
    things = [_parts(*owners[label.insulator])[label.defect] for label in labels]
    points_m = np.reshape([point_m for _, _, point_m in things], (-1, 3))
    return TrueFrame(
        shot.stamp_ns,
        shot.camera,
        tuple(name for name, _, _ in things),
        np.array([label.box_xyxy for label in labels], np.float32).reshape(-1, 4),
        np.array([label.class_id for label in labels], np.int64),
        (points_m - shot.view.position_m) @ shot.view.axes.T,
    )


def _parts(tower: Tower, index: int) -> dict[object, tuple[str, str, Vectors]]:
    """Id, kind and position of an insulator, under None, and of each defect, under itself."""
    insulator, name = tower.insulators[index], f"{tower.name}/S{index + 1}"
    material = "glass" if insulator[0].finish.opacity < 1 else "porcelain"
    parts: dict[object, tuple[str, str, Vectors]] = {None: (name, material, tower.centres_m[index])}
    for string in insulator:
        for defect in string.defects:
            parts[defect] = f"{name}/D{len(parts)}", defect.kind, string.centres_m()[defect.disc]
    return parts
