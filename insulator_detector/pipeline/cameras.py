"""The cameras that the settings name, and their topics."""

import re
from dataclasses import dataclass

from insulator_detector.errors import InputError

ONLY_CAMERA = "camera"
"""The name of a single camera that was given none."""

_EXAMPLE = "left=/left/image_raw,right=/right/image_raw"
_TRANSPORTS = ("compressed", "ffmpeg", "foxglove", "h264", "h265")


@dataclass(frozen=True)
class CameraTopics:
    image: str
    info: str
    """Empty for the one beside the image's."""


def parse_cameras(image_topic: str, camera_info_topic: str = "") -> dict[str, CameraTopics]:
    images = _by_name("image_topic", image_topic)
    if not images:
        raise InputError("image_topic is empty; give the camera's topic")
    infos = _by_name("camera_info_topic", camera_info_topic)
    if len(images) == 1 and list(infos) == [ONLY_CAMERA]:
        infos = dict.fromkeys(images, infos[ONLY_CAMERA])
    if unknown := sorted(infos.keys() - images.keys()):
        raise InputError(
            f"camera_info_topic is for {', '.join(unknown)}, which image_topic lacks; "
            f"use the names {', '.join(images)}"
        )
    return {name: CameraTopics(topic, infos.get(name, "")) for name, topic in images.items()}


def info_topic_beside(image_topic: str) -> str:
    """Where image_transport puts a camera's CameraInfo."""
    parts = image_topic.split("/")
    is_transport = parts[-1] in _TRANSPORTS and len(parts) > 2
    return "/".join([*parts[: -2 if is_transport else -1], "camera_info"])


def output_topic(camera: str, kind: str, node: str = "/insulator_detector") -> str:
    """Where the node publishes a camera's results, and so where bags and the player have them."""
    return f"{node}/{kind}" if camera == ONLY_CAMERA else f"{node}/{camera}/{kind}"


def _by_name(setting: str, text: str) -> dict[str, str]:
    entries = [entry.strip() for entry in text.split(",") if entry.strip()]
    topics: dict[str, str] = {}
    for entry in entries:
        name, _, topic = (part.strip() for part in entry.rpartition("="))
        if not name and len(entries) == 1:
            name = ONLY_CAMERA
        elif not name:
            name = info_topic_beside(topic).removesuffix("camera_info").strip("/").split("/")[-1]
        # It becomes part of a topic's name.
        if name in topics or not topic or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
            raise InputError(
                f"{setting} cannot hold {entry!r}; give each camera a name of its own that starts "
                f"with a letter, as in {_EXAMPLE}"
            )
        topics[name] = topic
    return topics
