"""`record:=true`: what the node receives and finds, handed on to a `Recording`.

It subscribes to nothing, so that no message crosses DDS or the executor twice.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from rclpy.node import Node
from rclpy.serialization import serialize_message

from insulator_detector.pipeline.cameras import output_topic
from insulator_detector.pipeline.health import Values
from insulator_detector.pipeline.inspections import inspections_dir
from insulator_detector.pipeline.processing import FrameResult
from insulator_detector.pipeline.settings import Settings
from insulator_detector.ros.autopilot import message_class

if TYPE_CHECKING:
    from insulator_detector.pipeline.recording import Recording

# rclpy describes fields in IDL's words.
_FIELD = re.compile(r"(?P<sequence>sequence<)?(?P<base>[\w/]+)(<\d+>)?(?P<length>\[\d+\])?")
_MSG_WORDS = {"double": "float64", "float": "float32", "boolean": "bool", "octet": "byte"}


class Recorder:
    """Does nothing unless `record` is set. Any thread may add, and none waits for the disk."""

    def __init__(self, node: Node, settings: Settings, cameras: Mapping[str, str]) -> None:
        """`cameras` gives each camera's resolved image topic."""
        self._clock = node.get_clock()
        self._recording: Recording | None = None
        if not settings.record:
            return
        # Here, since a node that does not record has no use for rosbags.
        from insulator_detector.pipeline import recording

        own = node.get_fully_qualified_name()
        self._topics = {
            camera: (
                re.sub(r"(/compressed|/ffmpeg|/foxglove)?$", "/compressed", topic, count=1),
                output_topic(camera, "detections", own),
            )
            for camera, topic in cameras.items()
        }
        self._recording = recording.Recording(inspections_dir(settings) / "recordings", settings)

    def add(self, result: FrameResult, class_names: Sequence[str], message: Any = None) -> None:
        """A processed frame. `message` is the camera's own."""
        if self._recording:
            topics, now_ns = self._topics[result.frame.camera], self._clock.now().nanoseconds
            self._recording.add_result(result, class_names, topics, now_ns, message)

    def add_message(self, topic: str, message: Any) -> None:
        """A pose or a CameraInfo, as it arrives."""
        if self._recording:
            name, now_ns = _type_name(type(message)), self._clock.now().nanoseconds
            data = serialize_message(message)
            self._recording.add_serialized(topic, name, _definition(name), now_ns, data)

    def troubles(self) -> list[str]:
        return self._recording.troubles() if self._recording else []

    def describe(self) -> Values:
        if not self._recording:
            return {}
        return {
            "recording": str(self._recording.folder or "none"),
            "recorded_frames": self._recording.frames,
            "messages_not_recorded": self._recording.dropped,
        }

    def close(self) -> None:
        if self._recording:
            self._recording.close()


def _type_name(kind: type) -> str:
    return f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"


@cache
def _definition(type_name: str) -> str:
    """The text of the installed type and those within it, whichever release it comes from."""
    texts: list[str] = []
    names = [type_name]
    for name in names:
        lines = [f"{'=' * 80}\nMSG: {name.replace('/msg/', '/')}"] if texts else []
        for field, kind in message_class(name).get_fields_and_field_types().items():
            parts = _FIELD.match(kind)
            assert parts
            base = _MSG_WORDS.get(parts["base"], parts["base"])
            lines.append(f"{base}{'[]' if parts['sequence'] else parts['length'] or ''} {field}")
            if "/" in base and (inner := base.replace("/", "/msg/")) not in names:
                names.append(inner)
        texts.append("\n".join(lines))
    return "\n".join(texts) + "\n"
