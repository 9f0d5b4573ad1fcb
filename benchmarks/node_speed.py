"""Times the real node between a camera and a listener, each a process of its own.

    python benchmarks/node_speed.py [--model NAME] [--photo FILE] [--seconds 10] [ROW ...]

The camera sends at 30 Hz. Latency runs from the stamp, set just before publishing, until the
listener holds the serialised detections. ROW picks the rows whose names begin so.
"""

import argparse
import multiprocessing
import struct
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import node_rig as rig
import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.qos import QoSProfile, qos_profile_sensor_data
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, CompressedImage, Imu, NavSatFix
from vision_msgs.msg import Detection2DArray

from insulator_detector.ros.allocator import keep_frame_buffers

SIZES = {"720p": (1280, 720), "1080p": (1920, 1080), "4K": (3840, 2160)}
ENCODINGS = ("rgb8", "mono8", "mono16", "yuv422_yuy2", "nv12", "bayer_rggb8", "jpeg", "h264")
ONE_PASS = {"second_look": "never"}
_WARM_UP_S = 1.5
_PATIENCE_S = 120
_POSES_PER_FRAME = 2


@dataclass(frozen=True)
class Row:
    size: str = "1080p"
    encoding: str = "bgr8"
    parameters: dict[str, object] = field(default_factory=lambda: ONE_PASS)
    cameras: int = 1
    node_each: bool = False
    everything: bool = False
    """Adds CameraInfo, a 60 Hz attitude, GPS and a viewer of the annotated pictures."""


_EVERYTHING = {"record": "true", "autopilot": "generic"}
ROWS = {
    **{f"{size} bgr8": Row(size) for size in SIZES},
    "1080p, build_ahead false": Row(parameters=ONE_PASS | {"build_ahead": "false"}),
    "1080p, a crop per frame": Row(parameters={}),
    "1080p, 300 boxes": Row(parameters=ONE_PASS | {"min_score": 0.000001}),
    **{f"1080p {encoding}": Row(encoding=encoding) for encoding in ENCODINGS},
    **{f"4K {encoding}": Row("4K", encoding) for encoding in ("nv12", "jpeg", "h264")},
    "four 1080p, one node": Row(cameras=4),
    "four 1080p, four nodes": Row(cameras=4, node_each=True),
    **{
        f"everything, four {size}": Row(size, "h264", _EVERYTHING, cameras=4, everything=True)
        for size in SIZES
    },
}
HEADING = (
    "| Case | Hz | Slowest camera, Hz | p50 ms | p99 ms | Boxes | CPU % | MB | First result, s |\n"
    "|---|" + "---:|" * 8
)


def send_frames(row: Row, picture: rig.Picture, is_sending: Any, stop: Any) -> None:
    keep_frame_buffers()
    rclpy.init(args=[])
    node = rclpy.create_node("camera")
    width, height = SIZES[row.size]
    frames = rig.messages(rig.pan(picture, width, height), row.encoding)
    names = [f"c{i}" for i in range(row.cameras)]
    cameras = [node.create_publisher(type(frames[0]), f"{name}/image", 5) for name in names]
    others = []
    if row.everything:
        info = CameraInfo(width=width, height=height)
        info.k = [float(v) for v in (width, 0, width / 2, 0, width, height / 2, 0, 0, 1)]
        others = [(node.create_publisher(CameraInfo, f"{n}/camera_info", 5), info) for n in names]
        fix = NavSatFix(latitude=47.0, longitude=8.0, altitude=500.0)
        fix.status.status = 0
        others += [(node.create_publisher(NavSatFix, "fix", qos_profile_sensor_data), fix)]
        imu = node.create_publisher(Imu, "imu", qos_profile_sensor_data)
        others += [(imu, Imu())] * _POSES_PER_FRAME
    is_sending.set()
    started_s, sent = time.monotonic(), 0
    while not stop.is_set():
        frame = frames[sent % len(frames)]
        for publisher, message in [*others, *((camera, frame) for camera in cameras)]:
            message.header.stamp = node.get_clock().now().to_msg()
            publisher.publish(message)
        sent += 1
        # A camera that has fallen behind does not catch up in a burst.
        started_s = max(started_s, time.monotonic() - sent / rig.RATE_HZ)
        time.sleep(max(started_s + sent / rig.RATE_HZ - time.monotonic(), 0))
    rclpy.shutdown()


def our_nodes(row: Row, folder: Path, model: str) -> tuple[list[list[str]], list[str]]:
    """The commands, and the topic of each camera's detections."""
    names = [f"c{i}" for i in range(row.cameras)]
    if row.node_each or row.cameras == 1:
        topics = {name: f"{name}/image" for name in names}
        outputs = [f"{name}/detections" for name in names]
    else:
        topics = {"all": ",".join(f"{name}/image" for name in names)}
        outputs = [f"all/{name}/detections" for name in names]
    commands = [
        rig.node_command(folder, name, {"model": model, "image_topic": topic, **row.parameters})
        for name, topic in topics.items()
    ]
    return commands, outputs


def measure(
    row: Row,
    picture: rig.Picture,
    folder: Path,
    seconds: float,
    commands: list[list[str]],
    outputs: list[str],
    kind: type = Detection2DArray,
) -> tuple[str, dict[str, str]]:
    """The cells of a row, and the last diagnostics. Any node whose messages have a header fits."""
    spawn = multiprocessing.get_context("spawn")
    is_sending, stop = spawn.Event(), spawn.Event()
    camera = spawn.Process(target=send_frames, args=(row, picture, is_sending, stop))
    listener = rclpy.create_node("listener")
    latencies_ms: list[list[float]] = [[] for _ in outputs]
    latest, diagnostics = [b""], {}

    def hear(heard_ms: list[float], data: bytes) -> None:
        seconds, nanoseconds = struct.unpack_from("<iI", data, 4)
        heard_ms.append((time.time_ns() - seconds * 10**9 - nanoseconds) / 1e6)
        latest[0] = data

    def note(array: DiagnosticArray) -> None:
        diagnostics.update((p.key, p.value) for s in reversed(array.status) for p in s.values)

    for topic, heard_ms in zip(outputs, latencies_ms, strict=True):
        listener.create_subscription(kind, topic, partial(hear, heard_ms), 10, raw=True)
    listener.create_subscription(DiagnosticArray, "/diagnostics", note, 1)
    if row.everything:
        viewed = outputs[0].replace("detections", "annotated/compressed")
        listener.create_subscription(CompressedImage, viewed, len, QoSProfile(depth=1), raw=True)
    executor = rclpy.executors.SingleThreadedExecutor()
    executor.add_node(listener)

    def listen(duration_s: float, until: Callable[[], bool] = lambda: False) -> bool:
        deadline_s = time.monotonic() + duration_s
        while time.monotonic() < deadline_s and not until():
            executor.spin_once(timeout_sec=0.1)
        return until()

    with ExitStack() as stack:
        stack.callback(listener.destroy_node)
        stack.callback(executor.shutdown)
        camera.start()
        stack.callback(camera.join)
        stack.callback(stop.set)
        if not is_sending.wait(_PATIENCE_S):
            raise SystemExit("the camera did not start; its reason is above")
        started_s, log = time.monotonic(), folder / "node.log"
        nodes = [stack.enter_context(rig.running(command, log)) for command in commands]
        pids = [node.pid for node in nodes]
        listen(_PATIENCE_S, lambda: all(latencies_ms) or any(node.poll() for node in nodes))
        if not all(latencies_ms):
            raise SystemExit(f"no detections came:\n{log.read_text()}")
        first_s = time.monotonic() - started_s
        listen(_WARM_UP_S)
        for heard_ms in latencies_ms:
            heard_ms.clear()
        cpu_before_s = rig.cpu_s(pids)
        listen(seconds)
        cpu_percent = 100 * (rig.cpu_s(pids) - cpu_before_s) / seconds
        memory_mb = rig.memory_mb(pids)

    rates_hz = [len(heard_ms) / seconds for heard_ms in latencies_ms]
    every_ms = [ms for heard_ms in latencies_ms for ms in heard_ms] or [np.nan]
    p50_ms, p99_ms = np.percentile(every_ms, (50, 99))
    boxes = len(deserialize_message(latest[0], kind).detections)
    cells = (
        f"{sum(rates_hz):.1f} | {min(rates_hz):.1f} | {p50_ms:.1f} | {p99_ms:.1f} | {boxes} | "
        f"{cpu_percent:.0f} | {memory_mb:.0f} | {first_s:.1f}"
    )
    return cells, diagnostics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", default=[""])
    parser.add_argument("--model", default="fs-yolo")
    parser.add_argument("--photo", type=Path, help="in place of a synthetic picture")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--stages", action="store_true", help="add the node's own medians")
    parser.add_argument("--write", type=Path, help="a page whose marked table to replace")
    arguments = parser.parse_args()
    picture = rig.scene(arguments.photo)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rig.join_private_domain(folder)
        print(HEADING)
        lines = []
        for title, row in ROWS.items():
            if not title.startswith(tuple(arguments.rows)):
                continue
            nodes = our_nodes(row, folder, arguments.model)
            cells, diagnostics = measure(row, picture, folder, arguments.seconds, *nodes)
            lines.append(f"| {title} | {cells} |")
            print(lines[-1], flush=True)
            if arguments.stages:
                medians = (f"{k} {v}" for k, v in diagnostics.items() if k.endswith("_p50_ms"))
                print("  ", ", ".join(medians).replace("_p50_ms", ""))
        rclpy.shutdown()
    if arguments.write:
        from speed import publish

        publish("node", ["", HEADING, *lines, ""], arguments.write)


if __name__ == "__main__":
    main()
