"""Starts the node and a source of frames, and listens to what the node publishes."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import rclpy
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from vision_msgs.msg import Detection2DArray

from insulator_detector.errors import DetectorError
from insulator_detector.resources import CONFIG_DIR
from insulator_detector.ros.diagnostics import UNAVAILABLE

UAV_PARAMETERS = CONFIG_DIR / "uav.yaml"
INSPECTIONS = "inspections"
_DIAGNOSTICS_TIMEOUT_S = 60.0
_EXIT_TIMEOUT_S = 30.0


class Rig:
    def __init__(
        self, viewer: Node, source: "subprocess.Popen[bytes]", detector: "subprocess.Popen[bytes]"
    ) -> None:
        self.viewer, self.source, self._detector = viewer, source, detector
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(viewer)
        self._timed: dict[str, str] = {}
        viewer.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)

    def listen(self, kind: type, topic: str, callback: Callable[[Any], None]) -> None:
        """Subscribe to one of the node's own topics."""
        self.viewer.create_subscription(kind, f"insulator_detector/{topic}", callback, 100)

    def wait(self, done: Callable[[], bool], timeout_s: float = float("inf")) -> bool:
        deadline_s = time.monotonic() + timeout_s
        while not done() and time.monotonic() < deadline_s:
            if self._detector.poll() is not None:
                raise DetectorError("the node has stopped; its reason is above")
            if self.source.poll():
                raise DetectorError("the camera has stopped; its reason is above")
            self._executor.spin_once(timeout_sec=0.1)
        return done()

    def describe_node(self) -> str:
        """From the node's latest diagnostics that have timed a frame."""
        if not self.wait(lambda: bool(self._timed), _DIAGNOSTICS_TIMEOUT_S):
            raise DetectorError("the node timed no frame; see its log above")
        values = self._timed
        return (
            f"{values['model']} on {values['backend']}: "
            f"{float(values['inference_p50_ms']):.1f} ms a frame in the network. "
            f"Power in watts: {values['power_w']}."
        )

    def _on_diagnostics(self, array: DiagnosticArray) -> None:
        own = f"{self.viewer.get_namespace()}/insulator_detector".lstrip("/")
        statuses = [status for status in array.status if status.name.startswith(own)]
        values = {pair.key: pair.value for status in statuses for pair in status.values}
        if values.get("inference_p50_ms", UNAVAILABLE) != UNAVAILABLE:
            self._timed = values


def describe_boxes(array: Detection2DArray) -> str:
    return (
        ", ".join(
            f"{found.results[0].hypothesis.class_id} {found.results[0].hypothesis.score:.2f} "
            f"at ({found.bbox.center.position.x:.0f}, {found.bbox.center.position.y:.0f})"
            for found in array.detections
        )
        or "nothing detected"
    )


def inspection_in(folder: Path) -> Path:
    """The folder that the node made for its inspection."""
    for store in (folder / INSPECTIONS).glob("*/inspection.db"):
        return store.parent
    raise DetectorError("the node stored no inspection; see its log above")


@contextmanager
def running_rig(
    folder: Path,
    environment: Mapping[str, str],
    parameters: Mapping[str, Any],
    source: Sequence[str],
    namespace: str = "/",
) -> Iterator[Rig]:
    """`source` is a module and its arguments. This process takes on `environment` for good."""
    environment = {**environment, "ROS_LOG_DIR": str(folder / "log")}
    os.environ.clear()
    os.environ.update(environment)
    own = folder / "parameters.yaml"
    parameters = {**parameters, "inspections_dir": str(folder / INSPECTIONS)}
    own.write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))
    node_command = [sys.executable, "-m", "insulator_detector.ros", "--ros-args"]
    node_command += ["--params-file", str(UAV_PARAMETERS), "--params-file", str(own)]
    node_command += ["-r", f"__ns:={namespace}"]

    with ExitStack() as stack:
        processes = []
        for command in ([sys.executable, "-m", *source], node_command):
            process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0)
            stack.callback(process.communicate, timeout=_EXIT_TIMEOUT_S)
            stack.callback(process.terminate)
            processes.append(process)
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.shutdown)
        viewer = rclpy.create_node("viewer", namespace=namespace)
        stack.callback(viewer.destroy_node)
        yield Rig(viewer, *processes)
