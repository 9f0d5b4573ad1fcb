"""The subscription to the camera, which follows the type and reliability of its publishers."""

import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import CompressedImage, Image

from insulator_detector.errors import InputError
from insulator_detector.ros.outputs import ANNOTATED_TOPIC

_TYPES = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}
# Deeper than one, so that it is the worker that drops frames, and counts them, and not DDS.
_DEPTH = 5


class Camera:
    """After `open`, call `follow` regularly on the executor's thread."""

    def __init__(self, node: Node, topic: str, on_frame: Callable[[Any], None]) -> None:
        try:
            self.topic: str = node.resolve_topic_name(topic)
        except RuntimeError as error:
            raise InputError(
                f"image_topic {topic!r} is not a topic name; use letters, digits, _ and /"
            ) from error
        self.silence: str | None = None
        """Why no frames arrive, once they have stayed away too long."""
        self._node = node
        # rclpy remaps the names that it is given, and a name must not be remapped twice.
        self._unresolved = topic
        self._on_frame = on_frame
        self._subscription: Subscription | None = None
        self._subscribed: tuple[str, bool] | None = None
        self._heard_s = 0.0

    def describe(self) -> dict[str, str]:
        type_name, reliable = self._subscribed or ("none", None)
        reliability = {True: "reliable", False: "best effort", None: "none"}[reliable]
        return {"topic": self.topic, "type": type_name, "reliability": reliability}

    def open(self) -> None:
        self._heard_s = time.monotonic()

    def close(self) -> None:
        self._unsubscribe()
        self.silence = None

    def follow(self, timeout_s: float) -> None:
        self._match_publishers()
        if (silent_s := time.monotonic() - self._heard_s) > timeout_s:
            self.silence = f"no frames on {self.topic} for {silent_s:.0f} s: {self._explain()}"

    def _receive(self, message: Any) -> None:
        self._on_frame(message)
        self._heard_s, self.silence = time.monotonic(), None

    def _match_publishers(self) -> None:
        wanted = self._best_match()
        if wanted is None or wanted == self._subscribed:
            return
        if self._subscription is not None:
            # DDS takes another type only once the executor has let go of this subscription.
            self._unsubscribe()
            return
        type_name, reliable = wanted
        # Reliable delivery repairs a frame that lost a fragment, but matches reliable publishers
        # only. Best effort matches every publisher.
        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        self._subscription = self._node.create_subscription(
            _TYPES[type_name],
            self._unresolved,
            self._receive,
            QoSProfile(depth=_DEPTH, reliability=policy),
        )
        self._subscribed = wanted
        # A camera that has only just appeared is not yet a silent one.
        self._heard_s = time.monotonic()
        self._node.get_logger().info(
            "subscribed to {topic} ({type}, {reliability})".format(**self.describe())
        )

    def _unsubscribe(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._subscription = self._subscribed = None

    def _explain(self) -> str:
        """Why no frames arrive, what to do about it, and the image topics that exist."""
        types = {publisher.topic_type for publisher in self._publishers(self._unresolved)}
        if not types:
            cause = "nothing publishes it; start the camera, or set image_topic"
        elif types.isdisjoint(_TYPES):
            cause = f"it carries {', '.join(sorted(types))}; set image_topic to an image topic"
        else:
            cause = (
                "its publisher is silent or its frames are lost on the way; check the camera, "
                "and give its driver the DDS profile config/large_frames.xml"
            )
        own = self._node.resolve_topic_name(ANNOTATED_TOPIC)
        topics = sorted(
            name
            for name, types_there in self._node.get_topic_names_and_types()
            if name != own and not _TYPES.keys().isdisjoint(types_there) and self._publishers(name)
        )
        return f"{cause}. Image topics: {', '.join(topics) or 'none'}"

    def _publishers(self, topic: str) -> list[Any]:
        return list(self._node.get_publishers_info_by_topic(topic))

    def _best_match(self) -> tuple[str, bool] | None:
        publishers = self._publishers(self._unresolved)
        for type_name in _TYPES:
            policies = {p.qos_profile.reliability for p in publishers if p.topic_type == type_name}
            if policies:
                return type_name, policies == {ReliabilityPolicy.RELIABLE}
        return None
