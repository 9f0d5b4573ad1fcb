"""Subscriptions to whichever autopilot is present, which follow its topics as they come and go."""

import dataclasses
from collections import deque
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from insulator_detector.autopilots.adapter import Adapter
from insulator_detector.autopilots.stacks import TYPE_NAMES
from insulator_detector.errors import InputError
from insulator_detector.inspection.readings import Arming, Reading
from insulator_detector.pipeline.settings import Settings
from insulator_detector.pipeline.troubles import Troubles, explain
from insulator_detector.ros.receiver import Receiver

_FOLLOW_PERIOD_S = 0.5
# Best effort matches every publisher. The depth rides out a busy moment.
_STREAM = QoSProfile(depth=20, reliability=ReliabilityPolicy.BEST_EFFORT)
# ArduPilot says that it is armed only once, which may be before this node starts.
_LATCHED = QoSProfile(
    depth=1, reliability=ReliabilityPolicy.RELIABLE, durability=DurabilityPolicy.TRANSIENT_LOCAL
)


def message_class(type_name: str) -> Any:
    """Imports a message package only once one of its topics is wanted."""
    package, _, name = type_name.split("/")
    try:
        return getattr(import_module(f"{package}.msg"), name)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"{type_name} needs the ROS package {package}; "
            "install or build it, and source it before starting"
        ) from error


class Autopilot:
    """Make and close it on the executor's thread.

    Once the executor runs, each topic calls back from a thread of its own, since poses come too
    often for the executor. Only Arming comes on the executor's thread.
    """

    def __init__(
        self,
        node: Node,
        settings: Settings,
        on_reading: Callable[[Reading], None],
        on_message: Callable[[str, Any], None] = lambda topic, message: None,
    ) -> None:
        self._node, self._on_reading, self._on_message = node, on_reading, on_message
        self._names: dict[str, str] = {}
        named = {
            f"{role}_topic": self._resolve(f"{role}_topic", topic)
            for role, topic in settings.wiring.named().items()
        }
        self.adapter = Adapter(dataclasses.replace(settings.wiring, **named))
        self._near = self._resolve("image_topic", next(iter(settings.cameras.values())).image)
        self._subscriptions: dict[tuple[str, str, bool], Receiver] = {}
        self._armings: deque[Arming] = deque()
        self._unreadable = Troubles()
        self._missing: list[str] = []
        self._types: dict[str, str] | None = None
        self._wanted: dict[str, str] = {}
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._timer = node.create_timer(_FOLLOW_PERIOD_S, self._follow, clock=steady)

    def now_ns(self) -> int:
        return int(self._node.get_clock().now().nanoseconds)

    def note_frame(self, stamp_ns: int, arrival_ns: int) -> None:
        self.adapter.note_frame(stamp_ns, arrival_ns)

    def troubles(self) -> list[str]:
        return [*self._missing, *self._unreadable.recent(), *self.adapter.troubles(self.now_ns())]

    def describe(self) -> dict[str, str]:
        return self.adapter.describe(self.now_ns())

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        while self._subscriptions:
            self._subscriptions.popitem()[1].close()

    def _resolve(self, setting: str, topic: str) -> str:
        try:
            resolved = str(self._node.resolve_topic_name(topic))
        except RuntimeError as error:
            raise InputError(
                f"{setting} {topic!r} is not a topic name; use letters, digits, _ and /"
            ) from error
        # rclpy remaps the names that it is given, and a name must not be remapped twice.
        self._names[resolved] = topic
        return resolved

    def _follow(self) -> None:
        node = self._node
        while self._armings:
            self._on_reading(self._armings.popleft())
        # The graph also lists topics that have only subscribers, such as this very node.
        types = {
            topic: type_names[0]
            for topic, type_names in node.get_topic_names_and_types()
            if type_names[0] in TYPE_NAMES or topic in self._names
            if node.count_publishers(topic)
        }
        if types != self._types:
            self._types, self._wanted = types, self.adapter.choose(types, self._near)
        wanted = {(*pair, self._is_latched(pair[0])) for pair in self._wanted.items()}
        if stale := self._subscriptions.keys() - wanted:
            # DDS takes another type only once the executor has let go of a subscription.
            for key in stale:
                self._subscriptions.pop(key).close()
            return
        missing = []
        for topic, type_name, latched in sorted(wanted - self._subscriptions.keys()):
            try:
                kind = message_class(type_name)
            except InputError as error:
                missing.append(f"cannot read {topic}: {error}")
                continue
            self._subscriptions[topic, type_name, latched] = Receiver(
                node,
                kind,
                self._names.get(topic, topic),
                _LATCHED if latched else _STREAM,
                partial(self._receive, topic),
                partial(self._on_error, topic),
            )
            node.get_logger().info(f"reading {topic} ({self.adapter.stack})")
        self._missing = missing

    def _is_latched(self, topic: str) -> bool:
        arming = self.adapter.feeds.get("arming")
        if arming is None or arming.choice.topic != topic:
            return False
        offers = [info.qos_profile for info in self._node.get_publishers_info_by_topic(topic)]
        return all(
            (offer.reliability, offer.durability) == (_LATCHED.reliability, _LATCHED.durability)
            for offer in offers
        )

    def _receive(self, topic: str, taken: list[tuple[Any, int | None]]) -> None:
        now_ns = self.now_ns()
        for message, _ in taken:
            self._on_message(topic, message)
            for reading in self.adapter.read(topic, message, now_ns):
                if isinstance(reading, Arming):
                    self._armings.append(reading)
                else:
                    self._on_reading(reading)

    def _on_error(self, topic: str, error: Exception) -> None:
        self._unreadable.note(
            f"a message on {topic} is unreadable ({explain(error)}); "
            "build its package from the autopilot's own release"
        )
