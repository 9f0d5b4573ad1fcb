"""A pipeline without a network, and a drone that sees one string from known places."""

import math
import time
from types import SimpleNamespace

import numpy as np
import pymap3d

from insulator_detector.detection.detections import INSULATOR_CLASSES, Detections
from insulator_detector.detection.detector import StageTimings
from insulator_detector.frames.frame import Frame
from insulator_detector.inspection.intrinsics import Intrinsics
from insulator_detector.inspection.readings import Fix, Gimbal
from insulator_detector.inspection.store import read_inspection
from insulator_detector.pipeline.processing import Pipeline
from insulator_detector.pipeline.settings import Settings

ORIGIN = 47.0, 8.0, 500.0
LENS = Intrinsics(640, 360, 500, 500, 320, 180)
PLAIN = np.full((360, 640, 3), 128, np.uint8)
TEXTURE = np.random.default_rng(0).integers(0, 256, (45, 80, 3), np.uint8).repeat(8, 0).repeat(8, 1)
STRING = 0, 295, 80, 345, 280
BROKEN = 1, 305, 120, 335, 140
NORTH = 0.0, 0.0, math.sqrt(0.5), math.sqrt(0.5)


def until(condition):
    deadline_s = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline_s
        time.sleep(0.01)
    return result


def ns(time_s):
    return round((100 + time_s) * 1e9)


def moved(box, right=0.0, down=0.0):
    class_id, x1, y1, x2, y2 = box
    return class_id, x1 + right, y1 + down, x2 + right, y2 + down


def detections(boxes, views=()):
    table = np.array(boxes, np.float32).reshape(-1, 5)
    scores = np.full(len(table), 0.8, np.float32)
    return Detections(table[:, 1:], scores, table[:, 0].astype(np.int64), tuple(views))


def fix(time_s, east=0.0, north=0.0, error_m=0.02):
    place = map(float, pymap3d.enu2geodetic(east, north, 20, *ORIGIN))
    return Fix(ns(time_s), *place, "ellipsoid", error_m, error_m)


def error_m(position, east=0.0, north=20.0):
    place = position.latitude_deg, position.longitude_deg, position.altitude_m
    at = pymap3d.geodetic2enu(*place, *ORIGIN)
    return math.hypot(at[0] - east, at[1] - north)


def projected(camera_east, east=0.0, north=20.0, disc_m=0.5):
    """A 2 m string at the camera's height and a defect on it, for a camera that faces north."""
    scale = LENS.fx / north
    x, y = LENS.cx + (east - camera_east) * scale, LENS.cy
    string = 0, x - 0.15 * scale, y - scale, x + 0.15 * scale, y + scale
    y -= disc_m * scale
    return [string, (1, x - 0.15 * scale, y - 0.08 * scale, x + 0.15 * scale, y + 0.08 * scale)]


class Scripted:
    """Stands where the Detector would, and finds the boxes that it is told to."""

    def __init__(self, classes, model_path):
        self.classes, self.model_path = classes, model_path
        self.thresholds = {each.name: 0.25 for each in classes}
        self.metadata = SimpleNamespace(name="scripted", classes=classes, accuracy={})
        self.timings = StageTimings()
        self.found = self.budget = None

    def detect(self, image, budget=None):
        self.budget = budget
        return self.found


class Stage:
    def __init__(self, folder, *, classes=INSULATOR_CLASSES, live=False, start=None, **settings):
        self.folder, self.announced = folder / "out", []
        (folder / "model").write_bytes(b"model")
        self.detector = Scripted(classes, folder / "model")
        self.pipeline = Pipeline(
            Settings(**settings), live=live, on_finding=self._announce, detector=self.detector
        )
        self.pipeline.start_inspection(self.folder, **(start or {}))

    def _announce(self, finding, saved):
        on_disk = saved and read_inspection(self.folder, pictures=True).findings
        stored = next((each for each in on_disk or () if each.id == finding.id), None)
        self.announced.append(SimpleNamespace(finding=finding, saved=saved, stored=stored))

    def see(self, time_s, *boxes, image=PLAIN, views=(), **frame):
        return self.pipeline.inspect(Frame(image, ns(time_s), **frame), detections(boxes, views))

    def process(self, time_s, *boxes, image=TEXTURE, **frame):
        self.detector.found = detections(boxes)
        return self.pipeline.process(Frame(image, ns(time_s), **frame))

    def hover(self, start_s, seconds, *boxes, fps=10, **frame):
        count = round(seconds * fps)
        return [self.see(start_s + n / fps, *boxes, **frame) for n in range(count)]

    def fly(
        self, *, start_s=0.0, seconds=4.0, speed=3.0, error=0.02, readings=None, boxes=projected
    ):
        """Eastwards past the string. `readings` gives those of a moment, besides the fix."""
        readings = readings or (lambda stamp_ns: [Gimbal(stamp_ns, NORTH, "east")])
        for step in range(round(seconds * 10) + 1):
            time_s, east = start_s + step / 10, speed * (step / 10 - seconds / 2)
            for reading in (fix(time_s, east, error_m=error), *readings(ns(time_s))):
                self.pipeline.add_reading(reading)
            self.see(time_s, *boxes(east))

    def end(self):
        self.pipeline.end_inspection()
        return read_inspection(self.folder, pictures=True)
