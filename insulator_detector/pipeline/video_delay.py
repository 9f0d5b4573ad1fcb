"""The video delay of a bag's camera."""

from collections.abc import Callable
from pathlib import Path

from insulator_detector.autopilots.delay import DelayEstimate, DelayEstimator
from insulator_detector.errors import InputError
from insulator_detector.frames.read_ahead import read_ahead
from insulator_detector.pipeline.bag_cameras import with_cameras
from insulator_detector.pipeline.bag_source import BagSource, Shot
from insulator_detector.pipeline.replay import open_bag
from insulator_detector.pipeline.settings import Settings


def estimate_video_delay(
    path: Path, settings: Settings, on_progress: Callable[[float], None] = lambda fraction: None
) -> DelayEstimate:
    estimator = DelayEstimator()
    with open_bag(path) as bag:
        settings = with_cameras(bag, settings)
        if len(settings.cameras) > 1:
            raise InputError("each camera has its own delay; give --topic one of them")
        source = BagSource(bag, settings)
        if problems := source.adapter.plan.problems:
            raise InputError(problems[0])
        with read_ahead(source.steps(), depth=3) as steps:
            for readings, item in steps:
                for reading in readings:
                    estimator.add_reading(reading)
                if isinstance(item, Shot):
                    estimator.add_frame(item.frame)
                on_progress(source.fraction)
    return estimator.estimate()
