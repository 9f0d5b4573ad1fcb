"""A subscription that follows the type and the QoS of a topic's publishers."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from insulator_detector.errors import InputError
from insulator_detector.ros.autopilot import message_class
from insulator_detector.ros.receiver import Receiver


class Match(NamedTuple):
    type_name: str
    reliable: bool
    latched: bool


class FollowedTopic:
    """Call `follow` regularly on the executor's thread.

    `on_messages` runs on a thread of its own, and also gets how many messages were lost.
    `depths` has the types that are taken, best first.
    """

    def __init__(
        self,
        node: Node,
        name: str,
        depths: dict[str, int],
        on_messages: Callable[[list[Any], int], None],
        on_error: Callable[[Exception], None],
        *,
        take_latched: bool = False,
    ) -> None:
        try:
            self.name: str = node.resolve_topic_name(name)
        except RuntimeError as error:
            raise InputError(
                f"{name!r} is not a topic name; use letters, digits, _ and /"
            ) from error
        self.match: Match | None = None
        self.publishers: Sequence[Any] = ()
        self.unreadable: str | None = None
        """Why its type cannot be subscribed to."""
        self.counts_losses = False
        self._node = node
        # rclpy remaps the names that it is given, and a name must not be remapped twice.
        self._unresolved = name
        self._depths = depths
        self._on_messages = on_messages
        self._on_error = on_error
        self._take_latched = take_latched
        self._receiver: Receiver | None = None
        self._sender: list[int] | None = None
        self._numbered: tuple[list[int] | None, int] = None, 0

    def follow(self) -> bool:
        """Whether it has just subscribed."""
        self.publishers = self._node.get_publishers_info_by_topic(self._unresolved)
        self._sender = self.publishers[0].endpoint_gid if len(self.publishers) == 1 else None
        wanted = self._best_match()
        if wanted is None or wanted == self.match:
            return False
        if self._receiver is not None:
            # DDS takes another type only once the executor has let go of this subscription.
            self.close()
            return False
        try:
            kind = message_class(wanted.type_name)
        except InputError as error:
            self.unreadable = str(error)
            return False
        # Reliable delivery repairs a frame that lost a fragment, but matches reliable publishers
        # only. Best effort matches every publisher.
        reliability = ReliabilityPolicy["RELIABLE" if wanted.reliable else "BEST_EFFORT"]
        durability = DurabilityPolicy["TRANSIENT_LOCAL" if wanted.latched else "VOLATILE"]
        depth = self._depths[wanted.type_name]
        qos = QoSProfile(depth=depth, reliability=reliability, durability=durability)
        self.match, self.unreadable, self._numbered = wanted, None, (None, 0)
        self._receiver = Receiver(
            self._node, kind, self._unresolved, qos, self._receive, self._on_error
        )
        return True

    def close(self) -> None:
        if self._receiver is not None:
            self._receiver.close()
        self._receiver = self.match = None

    def _best_match(self) -> Match | None:
        for type_name in self._depths:
            if offers := [p.qos_profile for p in self.publishers if p.topic_type == type_name]:
                reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in offers)
                latched = all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in offers)
                return Match(type_name, reliable, self._take_latched and latched)
        return None

    def _receive(self, taken: list[tuple[Any, int | None]]) -> None:
        numbers = [number for _, number in taken if number is not None]
        # Each publisher counts for itself, and rclpy does not say whose a message is.
        sender, (previous_sender, previous) = self._sender, self._numbered
        self.counts_losses = bool(numbers) and sender is not None
        lost = 0
        if self.counts_losses:
            run = [previous, *numbers] if sender == previous_sender else numbers
            lost = sum(max(after - before - 1, 0) for before, after in pairwise(run))
        self._numbered = sender, numbers[-1] if numbers else 0
        self._on_messages([message for message, _ in taken], lost)
