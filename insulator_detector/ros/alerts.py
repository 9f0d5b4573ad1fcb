"""Alerts for the pilot, through MAVROS or on a MAVLink link of the user's choosing."""

import time
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from insulator_detector.autopilots.announcer import Announcer
from insulator_detector.autopilots.mavlink import MavlinkLink, is_address
from insulator_detector.errors import InputError
from insulator_detector.pipeline.settings import Settings
from insulator_detector.ros.autopilot import Autopilot, message_class

STATUS_TEXT = "mavros_msgs/msg/StatusText"
_PERIOD_S = 0.25
# Time for the autopilot's topics to be discovered.
_GRACE_S = 5.0


def mavros_topic(settings: Settings, autopilot: Autopilot) -> str | None:
    plan = autopilot.adapter.plan
    if plan.stack == "mavros" and plan.namespace is not None:
        return f"{plan.namespace}/statustext/send"
    # Relative, so that it follows this node's namespace and remappings.
    return "mavros/statustext/send" if settings.alerts == "mavros" else None


class Alerts:
    """Make and close it on the executor's thread. Any thread may call the rest."""

    def __init__(self, node: Node, settings: Settings, autopilot: Autopilot) -> None:
        self._node, self._settings, self._autopilot = node, settings, autopilot
        self._announcer = Announcer()
        self._link: MavlinkLink | None = None
        self._timer: Any = None
        self._publisher: Any = None
        self._topic: str | None = None
        self._trouble: str | None = None
        self._sent = 0
        self._active_since_s: float | None = None
        if is_address(settings.alerts):
            self._link = MavlinkLink(settings.alerts, self._announcer, settings.mavlink_system_id)
        elif settings.alerts != "none":
            steady = Clock(clock_type=ClockType.STEADY_TIME)
            self._timer = node.create_timer(_PERIOD_S, self._send_through_mavros, clock=steady)

    def finding(self, class_name: str, score: float, number: int) -> None:
        self._announcer.finding(class_name, score, number)

    def condition(self, *, active: bool, blind: bool, disk_full: bool) -> None:
        """Call about once a second."""
        now_s, adapter = time.monotonic(), self._autopilot.adapter
        if self._active_since_s is None:
            if not active:
                return
            self._active_since_s = now_s
        placed = self._settings.autopilot == "none" or adapter.has_position(
            self._autopilot.now_ns()
        )
        troubles = {
            "blind": blind or not active,
            "disk full": disk_full,
            "no position": not placed and now_s - self._active_since_s > _GRACE_S,
        }
        holding = [name for name, holds in troubles.items() if holds]
        if not holding and placed and adapter.frames.arrival_ns is not None:
            holding = ["ready"]
        self._announcer.condition(holding, now_s)

    def troubles(self) -> list[str]:
        trouble = self._link.trouble if self._link else self._trouble
        return [trouble] if trouble else []

    def describe(self) -> dict[str, str]:
        if self._link is not None:
            return {"alerts": self._settings.alerts, "alerts_sent": str(self._link.alerts_sent)}
        return {"alerts": self._topic or "none", "alerts_sent": str(self._sent)}

    def close(self) -> None:
        if self._link is not None:
            self._link.close()
        if self._timer is not None:
            self._node.destroy_timer(self._timer)
        self._advertise(None)

    def _advertise(self, topic: str | None) -> None:
        if topic == self._topic:
            return
        if self._publisher is not None:
            self._node.destroy_publisher(self._publisher)
        self._publisher = self._topic = None
        if topic is not None:
            self._kind = message_class(STATUS_TEXT)
            self._publisher, self._topic = self._node.create_publisher(self._kind, topic, 10), topic

    def _send_through_mavros(self) -> None:
        try:
            self._advertise(mavros_topic(self._settings, self._autopilot))
        except InputError as error:
            self._trouble = f"no alerts: {error}"
            return
        if self._publisher is None or not self._publisher.get_subscription_count():
            self._trouble = self._topic and (
                f"no alerts: nothing listens on {self._topic}; "
                "enable MAVROS's sys_status plugin, or set alerts to none"
            )
            return
        self._trouble = None
        if alert := self._announcer.next_alert(time.monotonic()):
            message = self._kind(severity=alert.severity, text=alert.text)
            message.header.stamp = self._node.get_clock().now().to_msg()
            self._publisher.publish(message)
            self._sent += 1
