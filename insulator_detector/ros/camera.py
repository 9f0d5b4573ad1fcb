"""One camera's frames and calibration, and why they stay away."""

import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node

from insulator_detector.frames.decoding import CAMERA_TYPES
from insulator_detector.inspection.intrinsics import Intrinsics
from insulator_detector.pipeline.cameras import info_topic_beside
from insulator_detector.pipeline.health import Values
from insulator_detector.pipeline.intake import Intake
from insulator_detector.pipeline.processing import Pipeline
from insulator_detector.pipeline.troubles import explain
from insulator_detector.ros.topic import FollowedTopic

# Deep enough that it is the worker that drops frames, and counts them, and not DDS. Fast DDS keeps
# the memory of its fullest moment, so raw frames get less than video, which must lose no packet.
_RAW_DEPTH = 8
_COMPRESSED_DEPTH = 60
# A triggered camera may rest for minutes, but its driver must be there.
_ABSENT_AFTER_S = 1.5


class Camera:
    """After `open`, call `follow` regularly on the executor's thread."""

    def __init__(
        self,
        node: Node,
        pipeline: Pipeline,
        intake: Intake,
        on_info: Callable[[str, Any], None],
        on_frame: Callable[[int, int], None] | None = None,
    ) -> None:
        """`on_frame` gets each frame's stamp and its time of arrival."""
        self.intake = intake
        self.silence: str | None = None
        """Why no frames arrive, once they have stayed away too long."""
        self._node = node
        self._pipeline = pipeline
        self._on_frame = on_frame
        self._pass_on_info = on_info
        self._intrinsics: Intrinsics | None = None
        self._heard_s = self._present_s = 0.0

        settings = pipeline.settings
        topics = settings.cameras[intake.name]
        depths = dict.fromkeys(CAMERA_TYPES, _COMPRESSED_DEPTH) | {CAMERA_TYPES[0]: _RAW_DEPTH}
        if settings.triggered:
            depths = {name: max(depth, settings.queue_frames) for name, depth in depths.items()}
        self.images = FollowedTopic(node, topics.image, depths, self._on_images, self._on_error)
        self._info = calibration_of(node, self.images, topics.info, self._on_info, self._on_error)

    def describe(self) -> Values:
        match = self.images.match
        reliability = "reliable" if match and match.reliable else "best effort"
        return {
            "topic": self.images.name,
            "type": match.type_name if match else "none",
            "reliability": reliability if match else "none",
            "camera_info": self._info.name if self._intrinsics else "none",
            "frames_lost": self.intake.statistics.lost if self.images.counts_losses else None,
        }

    def open(self) -> None:
        self._heard_s = self._present_s = time.monotonic()

    def close(self) -> None:
        self.images.close()
        self._info.close()
        self.intake.interrupt()
        self.silence = None

    def follow(self) -> None:
        self._info.follow()
        now_s = time.monotonic()
        if self.images.follow():
            # A camera that has only just appeared is not yet a silent one.
            self._heard_s = now_s
            self._node.get_logger().info(
                "subscribed to {topic} ({type}, {reliability})".format(**self.describe())
            )
        if self.images.publishers and self.images.match:
            self._present_s = now_s
        silent_s = now_s - self._heard_s
        is_absent = self.intake.triggered and now_s - self._present_s > _ABSENT_AFTER_S
        if is_absent or silent_s > self._pipeline.settings.frame_timeout_s:
            cause = explain_silence(self._node, self.images)
            self.silence = f"no frames on {self.images.name} for {silent_s:.0f} s: {cause}"
        else:
            self.silence = None

    def _on_images(self, messages: list[Any], lost: int) -> None:
        self._heard_s = time.monotonic()
        self.intake.receive(messages, self._node.get_clock().now().nanoseconds, lost)
        if self._on_frame and (latest := self.intake.stamps.latest):
            self._on_frame(*latest)

    def _on_info(self, messages: list[Any], lost: int) -> None:
        self._pass_on_info(self._info.name, messages[-1])
        intrinsics = Intrinsics.from_camera_info(messages[-1])
        if intrinsics != self._intrinsics:
            self._intrinsics = intrinsics
            self._pipeline.set_intrinsics(self.intake.name, intrinsics)

    def _on_error(self, error: Exception) -> None:
        self.intake.statistics.bad_frames.note(f"its message is unreadable ({explain(error)})")


def calibration_of(
    node: Node,
    images: FollowedTopic,
    named: str,
    on_info: Callable[[list[Any], int], None],
    on_error: Callable[[Exception], None],
) -> FollowedTopic:
    """The CameraInfo topic that is named, or else the one beside the images."""
    name, depths = named or info_topic_beside(images.name), {"sensor_msgs/msg/CameraInfo": 1}
    return FollowedTopic(node, name, depths, on_info, on_error, take_latched=True)


def explain_silence(node: Node, images: FollowedTopic) -> str:
    """Why no frames arrive, what to do about it, and the image topics that exist."""
    types = {publisher.topic_type for publisher in images.publishers}
    if not types:
        cause = "nothing publishes it; start the camera, or set image_topic"
    elif types.isdisjoint(CAMERA_TYPES):
        cause = f"it carries {', '.join(sorted(types))}; set image_topic to an image topic"
    else:
        cause = images.unreadable or (
            "its publisher is silent or its frames are lost on the way; check the camera, "
            "and give its driver the DDS profile config/large_frames.xml"
        )
    topics = sorted(
        name
        for name, types_there in node.get_topic_names_and_types()
        if types_there[0] in CAMERA_TYPES
        and not name.startswith(f"{node.get_fully_qualified_name()}/")
        and node.count_publishers(name)
    )
    return f"{cause}. Image topics: {', '.join(topics) or 'none'}"
