"""Which of a bag's topics are the cameras to examine."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from insulator_detector.errors import InputError
from insulator_detector.frames.bags.reader import BagReader
from insulator_detector.frames.decoding import CAMERA_TYPES
from insulator_detector.pipeline.cameras import info_topic_beside, parse_cameras
from insulator_detector.pipeline.settings import DEFINITIONS, Settings

ALL = "all"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"

_NOT_A_CAMERA = re.compile(r"[/_](annotated|depth|compressedDepth)([/_]|$)")
# What image_transport and our recorder append to a camera's topic.
_TRANSPORTS = ("", "/compressed", "/ffmpeg", "/foxglove")


def with_cameras(bag: BagReader, settings: Settings) -> Settings:
    """The settings, with each camera's topics named as the bag names them.

    An `image_topic` at its default takes the only camera, and `all` takes every one.
    """
    present = sorted(topic for topic, kind in bag.topics.items() if kind in CAMERA_TYPES)
    if not present:
        raise InputError(
            f"{bag.path} has no camera frames, only {', '.join(sorted(bag.topics)[:12])}; "
            "record the camera's topic too"
        )
    if settings.image_topic in (ALL, DEFINITIONS["image_topic"].default):
        settings = replace(settings, image_topic=_found(bag, present, settings.image_topic == ALL))
    calibrations = [topic for topic, kind in bag.topics.items() if kind == CAMERA_INFO]
    images, infos = {}, {}
    for name, wanted in settings.cameras.items():
        matches = (_match(wanted.image + ending, present) for ending in _TRANSPORTS)
        if not (image := next(filter(None, matches), None)):
            raise InputError(
                f"{bag.path} has no camera {wanted.image}; "
                f"give --topic (image_topic:= in a launch) one of {_listed(bag, present)}"
            )
        images[name] = image
        # The last is for /camera/h264 or /camera/compressed, which image_transport did not name.
        beside = info_topic_beside(image), f"{image.rpartition('/')[0]}/camera_info"
        matches = (_match(one, calibrations) for one in ([wanted.info] if wanted.info else beside))
        if info := next(filter(None, matches), None):
            infos[name] = info
        elif wanted.info:
            raise InputError(
                f"{bag.path} has no CameraInfo on {wanted.info}; set camera_info_topic to "
                f"{' or '.join(calibrations) or 'nothing'}"
            )
    return replace(settings, image_topic=_joined(images), camera_info_topic=_joined(infos))


def _found(bag: BagReader, present: Sequence[str], take_all: bool) -> str:
    likely = [topic for topic in present if not _NOT_A_CAMERA.search(topic)] or present
    if len(likely) > 1 and not take_all:
        raise InputError(
            f"{bag.path} has several cameras: {_listed(bag, likely)}; "
            f"give --topic (image_topic:= in a launch) one of them, or {ALL}"
        )
    # One camera that was recorded in two forms is still one camera.
    twins = {topic + ending for topic in likely for ending in _TRANSPORTS[1:]}
    topics = [topic for topic in likely if topic not in twins]
    try:
        parse_cameras(",".join(topics))
    except InputError:
        return _joined({f"camera{number}": topic for number, topic in enumerate(topics, 1)})
    return ",".join(topics)


def _match(wanted: str, present: Sequence[str]) -> str | None:
    tail = f"/{wanted.lstrip('/')}"
    exact = [topic for topic in present if f"/{topic.lstrip('/')}" == tail]
    # A relative name was in the vehicle's namespace.
    found = exact or [topic for topic in present if topic.endswith(tail) and wanted[0] != "/"]
    return found[0] if len(found) == 1 else None


def _joined(topics: Mapping[str, str]) -> str:
    return ",".join(f"{name}={topic}" for name, topic in topics.items())


def _listed(bag: BagReader, topics: Sequence[str]) -> str:
    # With a slash, so that none reads as image_topic's default when it is given back.
    return ", ".join(f"/{topic.lstrip('/')} ({bag.counts[topic]} frames)" for topic in topics)
