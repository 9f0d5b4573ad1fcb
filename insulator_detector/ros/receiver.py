"""A subscription with a thread of its own.

rclpy's executor spends about a millisecond of Python on each message, and a slow service holds up
all of them. This waits as `rclpy.wait_for_message` does, with calls that Humble and Jazzy share.
"""

import threading
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.qos import QoSProfile

_WAIT_NS = 100_000_000


class _HiddenFromExecutor(ReentrantCallbackGroup):  # type: ignore[misc]
    def can_execute(self, entity: object) -> bool:
        return False


class Receiver:
    """Make and close it on the executor's thread, which owns the node's list of subscriptions.

    `on_messages` gets all that waited, oldest first, each with its publisher's sequence number.
    Humble does not pass those on, and gives None.
    """

    def __init__(
        self,
        node: Node,
        kind: type,
        topic: str,
        qos: QoSProfile,
        on_messages: Callable[[list[tuple[Any, int | None]]], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self._node = node
        self._on_messages = on_messages
        self._on_error = on_error
        self._subscription = node.create_subscription(
            kind, topic, lambda message: None, qos, callback_group=_HiddenFromExecutor()
        )
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="receiver", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed = True
        self._thread.join()
        self._node.destroy_subscription(self._subscription)

    def _run(self) -> None:
        wait_set = rclpy_implementation.WaitSet(1, 0, 0, 0, 0, 0, self._node.context.handle)
        while not self._closed:
            wait_set.clear_entities()
            wait_set.add_subscription(self._subscription.handle)
            wait_set.wait(_WAIT_NS)
            try:
                self._deliver()
            except Exception as error:
                self._on_error(error)
        wait_set.destroy_when_not_in_use()

    def _deliver(self) -> None:
        subscription = self._subscription
        messages = []
        try:
            # Bounded, since a publisher may be faster than this loop.
            for _ in range(subscription.qos_profile.depth):
                if not (taken := subscription.handle.take_message(subscription.msg_type, False)):
                    break
                messages.append((taken[0], taken[1].get("publication_sequence_number")))
        finally:
            # Taking raises for a text field that is not UTF-8, which must not cost the others.
            if messages:
                self._on_messages(messages)
