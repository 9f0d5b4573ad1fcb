"""Starts the camera and the node, and collects what the node publishes for each picture."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.time import Time
from sensor_msgs.msg import CompressedImage
from vision_msgs.msg import Detection2DArray

from insulator_detector.errors import DetectorError
from insulator_detector.resources import CONFIG_DIR
from insulator_detector.ros.diagnostics import UNAVAILABLE
from insulator_detector.ros.localhost import localhost_environment

_RETRIGGER_S = 3.0
_TRIGGERS = 20
_EXIT_TIMEOUT_S = 10.0


@dataclass(frozen=True)
class Shot:
    detections: list[Any]
    latency_ms: float
    """From the camera's stamp until the detections reached this process."""
    annotated_jpeg: bytes


class Rig:
    def __init__(
        self, node: Node, camera: "subprocess.Popen[bytes]", detector: "subprocess.Popen[bytes]"
    ) -> None:
        self._node = node
        self._camera = camera
        self._detector = detector
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        self._arrays: dict[str, tuple[list[Any], float]] = {}
        self._pictures: dict[str, bytes] = {}
        self._diagnostics: dict[str, str] = {}
        node.create_subscription(
            Detection2DArray, "insulator_detector/detections", self._on_detections, 10
        )
        node.create_subscription(
            CompressedImage, "insulator_detector/annotated/compressed", self._on_picture, 10
        )
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        # No time limit: on a GPU the first start builds engines, and a failed start exits.
        self._wait(lambda: node.count_subscribers("camera/image_raw") > 0, float("inf"))

    def shoot(self, index: int) -> Shot:
        """Trigger the camera until the node answers: a first frame can precede discovery."""
        key = str(index)
        self._arrays.clear()
        self._pictures.clear()
        assert self._camera.stdin is not None
        for _ in range(_TRIGGERS):
            with suppress(BrokenPipeError):  # Waiting reports a camera that has ended.
                self._camera.stdin.write(f"{key}\n".encode())
            if self._wait(lambda: key in self._arrays and key in self._pictures, _RETRIGGER_S):
                return Shot(*self._arrays[key], self._pictures[key])
        raise DetectorError(f"the node gave no answer for picture {index}; see its log above")

    def diagnostics(self) -> dict[str, str]:
        """The values of the node's next report that has timed a picture."""
        self._diagnostics.clear()
        if not self._wait(
            lambda: self._diagnostics.get("inference_p50_ms", UNAVAILABLE) != UNAVAILABLE,
            _RETRIGGER_S * _TRIGGERS,
        ):
            raise DetectorError("the node published no diagnostics; see its log above")
        return self._diagnostics

    def _wait(self, done: Callable[[], bool], timeout_s: float) -> bool:
        deadline_s = time.monotonic() + timeout_s
        while not done() and time.monotonic() < deadline_s:
            for name, process in (("camera", self._camera), ("node", self._detector)):
                if process.poll() is not None:
                    raise DetectorError(f"the {name} has stopped; its reason is above")
            self._executor.spin_once(timeout_sec=0.1)
        return done()

    def _on_detections(self, array: Detection2DArray) -> None:
        age = self._node.get_clock().now() - Time.from_msg(array.header.stamp)
        self._arrays[array.header.frame_id] = array.detections, age.nanoseconds / 1e6

    def _on_picture(self, picture: CompressedImage) -> None:
        self._pictures[picture.header.frame_id] = bytes(picture.data)

    def _on_diagnostics(self, array: DiagnosticArray) -> None:
        for status in array.status:
            if status.name.startswith(f"{self._node.get_namespace().lstrip('/')}/"):
                self._diagnostics |= {pair.key: pair.value for pair in status.values}


@contextmanager
def running_rig(model: str | None, photos: Path | None, log_dir: Path) -> Iterator[Rig]:
    """This process joins the same private domain, so its environment changes for good."""
    environment = localhost_environment(os.environ) | {"ROS_LOG_DIR": str(log_dir)}
    os.environ.clear()
    os.environ.update(environment)
    namespace = f"/demo_{os.getpid()}"
    camera_command = [sys.executable, "-m", "insulator_detector.ros.demo.camera", namespace]
    camera_command += [str(photos)] if photos else []
    node_command = [sys.executable, "-m", "insulator_detector.ros", "--ros-args"]
    node_command += ["--params-file", str(CONFIG_DIR / "uav.yaml"), "-r", f"__ns:={namespace}"]
    # The camera fires on demand, so its silence is no fault.
    node_command += ["-p", "frame_timeout_s:=60"] + (["-p", f"model:={model}"] if model else [])

    with ExitStack() as stack:
        camera = stack.enter_context(
            subprocess.Popen(camera_command, stdin=subprocess.PIPE, bufsize=0)
        )
        detector = subprocess.Popen(node_command, stdin=subprocess.DEVNULL)
        stack.callback(detector.wait, _EXIT_TIMEOUT_S)
        stack.callback(detector.terminate)
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.shutdown)
        node = rclpy.create_node("viewer", namespace=namespace)
        stack.callback(node.destroy_node)
        yield Rig(node, camera, detector)
