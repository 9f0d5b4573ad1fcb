"""Listens to the cameras and the autopilot as the node would, for `doctor`. It sends nothing."""

import dataclasses
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import rclpy
from rclpy.context import Context
from rclpy.executors import SingleThreadedExecutor
from rclpy.logging import LoggingSeverity
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.utilities import get_rmw_implementation_identifier

from insulator_detector.autopilots.mavlink import is_address, require_pymavlink
from insulator_detector.frames.decoding import CAMERA_TYPES
from insulator_detector.inspection.intrinsics import Intrinsics
from insulator_detector.pipeline.cameras import CameraTopics
from insulator_detector.pipeline.preflight.camera import CAMERA_CHECKS, CameraSample
from insulator_detector.pipeline.preflight.checks import Check, guarded
from insulator_detector.pipeline.preflight.network import check_network
from insulator_detector.pipeline.preflight.vehicle import VehicleSample
from insulator_detector.pipeline.settings import Settings
from insulator_detector.pipeline.troubles import explain
from insulator_detector.ros.alerts import STATUS_TEXT, mavros_topic
from insulator_detector.ros.autopilot import Autopilot, message_class
from insulator_detector.ros.camera import calibration_of, explain_silence
from insulator_detector.ros.topic import FollowedTopic

_DISCOVERY_S = 3.0
_DEPTH = 30
# Pose2D and VisionClass came with vision_msgs 4, whose layout the node fills in.
_NODE_TYPES = (
    "vision_msgs/msg/Pose2D",
    "vision_msgs/msg/VisionClass",
    "diagnostic_msgs/msg/DiagnosticArray",
)


class _Camera:
    def __init__(self, node: Node, settings: Settings, topics: CameraTopics) -> None:
        self.sample = CameraSample(settings)
        self.is_heard = False
        self._node, self._triggered = node, settings.triggered
        depths = dict.fromkeys(CAMERA_TYPES, _DEPTH)
        self._images = FollowedTopic(node, topics.image, depths, self._on_images, self._on_error)
        self._info = calibration_of(node, self._images, topics.info, self._on_info, self._on_error)
        self._match = self._images.match

    def follow(self) -> None:
        self._images.follow()
        self._info.follow()
        self._match = self._images.match

    def close(self) -> None:
        self._images.close()
        self._info.close()

    def checks(self, end_ns: int) -> Iterator[Check]:
        images, match = self._images, self._match
        if match is None or not self.is_heard:
            if match and self._triggered:
                yield Check("camera", "unchecked", f"{images.name} is silent; trigger it meanwhile")
            else:
                why = self.sample.error or explain_silence(self._node, images)
                yield Check("camera", "failed", f"no frames on {images.name}: {why}")
            yield from (Check(name, "unchecked", "no frames came") for name in CAMERA_CHECKS)
            return
        if (count := len(images.publishers)) > 1:
            text = f"{count} publishers share {images.name}; give each camera a topic of its own"
            yield Check("camera", "warning", text)
        else:
            yield Check("camera", "ok", f"{images.name} ({match.type_name})")
        if self._triggered and not match.reliable:
            text = "best effort can lose a still for good; make the camera's publisher reliable"
            yield Check("qos", "warning", text)
        else:
            reliability = "reliable" if match.reliable else "best effort"
            yield Check("qos", "ok", f"{reliability}, which the node follows")
        yield from self.sample.checks(end_ns, counts_losses=images.counts_losses)

    def _on_images(self, messages: list[Any], lost: int) -> None:
        self.is_heard = True
        self.sample.receive(messages, self._node.get_clock().now().nanoseconds, lost)

    def _on_info(self, messages: list[Any], lost: int) -> None:
        self.sample.intrinsics = Intrinsics.from_camera_info(messages[-1])

    def _on_error(self, error: Exception) -> None:
        self.sample.error = f"a message is unreadable ({explain(error)}); check the driver"


def listen(settings: Settings, namespace: str, seconds: float) -> Iterator[Check]:
    context = Context()
    rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
    with ExitStack() as stack:
        stack.callback(context.try_shutdown)
        node = Node(
            f"insulator_doctor_{os.getpid()}",
            namespace=namespace,
            context=context,
            enable_rosout=False,
            start_parameter_services=False,
        )
        stack.callback(node.destroy_node)
        node.get_logger().set_level(LoggingSeverity.WARN)
        yield from guarded("ros", _check_packages)

        vehicle = VehicleSample(settings)
        autopilot = stack.enter_context(closing(Autopilot(node, settings, vehicle.readings.append)))
        with ExitStack() as subscribed:
            cameras = {
                name: subscribed.enter_context(closing(_Camera(node, settings, topics)))
                for name, topics in settings.cameras.items()
            }
            _spin(node, list(cameras.values()), seconds)
            end_ns = autopilot.now_ns()
            heard = list(vehicle.checks(autopilot.adapter, autopilot.troubles(), end_ns))
        for name, camera in cameras.items():
            for check in camera.checks(end_ns):
                label = f"{name}: {check.name}" if len(cameras) > 1 else check.name
                yield dataclasses.replace(check, name=label)
        yield from heard
        yield from guarded("alerts", partial(_check_alerts, node, settings, autopilot))
        yield from guarded("network", lambda: [check_network(context.get_domain_id())])


def _spin(node: Node, cameras: list[_Camera], seconds: float) -> None:
    """For `seconds` from when every camera is heard, or from the end of discovery."""
    executor = SingleThreadedExecutor(context=node.context)
    executor.add_node(node)
    end_s, follow_s = time.monotonic() + _DISCOVERY_S + seconds, 0.0
    while (now_s := time.monotonic()) < end_s:
        if now_s >= follow_s:
            follow_s = now_s + 0.1
            for camera in cameras:
                camera.follow()
            if all(camera.is_heard for camera in cameras):
                end_s = min(end_s, now_s + seconds)
        executor.spin_once(timeout_sec=0.1)
    executor.shutdown()


def _check_packages() -> Iterator[Check]:
    for type_name in _NODE_TYPES:
        message_class(type_name)
    middleware = get_rmw_implementation_identifier()
    yield Check("ros", "ok", f"rclpy on {middleware}, with vision_msgs 4")


def _check_alerts(node: Node, settings: Settings, autopilot: Autopilot) -> Iterator[Check]:
    if is_address(settings.alerts):
        require_pymavlink(settings.alerts)
        # Opening it would take the port, or half of its bytes, from a node that is running.
        text = f"{settings.alerts} is left to the node; wait for 'ready' on the ground station"
        yield Check("alerts", "unchecked", text)
    elif settings.alerts == "none":
        yield Check("alerts", "unchecked", "alerts is none, so the pilot is told nothing")
    elif topic := mavros_topic(settings, autopilot):
        message_class(STATUS_TEXT)
        if node.count_subscribers(node.resolve_topic_name(topic)):
            yield Check("alerts", "ok", f"MAVROS listens on {topic}")
        else:
            text = f"nothing listens on {topic}; enable MAVROS's sys_status plugin"
            yield Check("alerts", "warning", text)
    elif autopilot.adapter.stack == "dji":
        yield Check("alerts", "warning", "psdk_ros2 has no way to the pilot; set alerts to none")
    else:
        text = "without MAVROS the pilot is told nothing; set alerts to a MAVLink address, or none"
        yield Check("alerts", "warning", text)
