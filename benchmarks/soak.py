"""Runs the real node at 30 Hz with one fault after another, and fails if it suffers from them.

    python benchmarks/soak.py [--minutes 30] [--model NAME] [--height 360]

Each fault must be named in the diagnostics, and detections must come again after it. Memory,
threads and open files, read after each round of faults, must not grow from the first quarter of
the rounds to the last. Every frame received must have been processed, dropped or rejected.
"""

import argparse
import array
import copy
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import node_rig as rig
import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image, NavSatFix
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection2DArray

from insulator_detector.inspection.store import read_inspection

PATIENCE_S = 60
ALLOWED_GROWTH_MB = 20


class Vehicle:
    """The node's surroundings: a camera, a GPS, a sensor file and a ground station."""

    def __init__(self, frames: list[Any], sensor: Path) -> None:
        self.node = rclpy.create_node("vehicle")
        self.frames: Iterator[Any] | None = cycle(frames)
        self.camera = self.node.create_publisher(Image, "camera/image_raw", 10)
        self.stamp_ns: Callable[[], int] = time.time_ns
        self.latitude_deg: float | None = 47.0
        self.sensor = sensor
        self.arrays = 0
        self.report = DiagnosticArray()
        self._gps = self.node.create_publisher(NavSatFix, "fix", 10)
        self._fix = NavSatFix(longitude=8.0)
        self._fix.status.status = 0
        self._due_s = 0.0
        self._clients: dict[str, Any] = {}
        self.node.create_subscription(Detection2DArray, "soak/detections", self._count, 9, raw=True)
        self.node.create_subscription(
            DiagnosticArray, "/diagnostics", lambda report: setattr(self, "report", report), 1
        )
        self._executor = rclpy.executors.SingleThreadedExecutor()
        self._executor.add_node(self.node)

    def fly_until(self, condition: Callable[[], object], what: str) -> float:
        """The seconds that it took."""
        started_s = time.monotonic()
        while not condition():
            now_s = time.monotonic()
            if now_s > started_s + PATIENCE_S:
                sys.exit(f"FAILED: gave up waiting for {what}; the node says: {self.messages()}")
            if now_s >= self._due_s:
                self._due_s = max(self._due_s + 1 / rig.RATE_HZ, now_s)
                self._send()
            self._executor.spin_once(timeout_sec=max(self._due_s - time.monotonic(), 0))
        return time.monotonic() - started_s

    def fly(self, seconds: float) -> None:
        end_s = time.monotonic() + seconds
        self.fly_until(lambda: time.monotonic() >= end_s, "time to pass")

    def await_detections(self) -> float:
        enough = self.arrays + 3
        return self.fly_until(lambda: self.arrays >= enough, "detections")

    def call(self, kind: Any, service: str, **request: Any) -> None:
        if service not in self._clients:
            self._clients[service] = self.node.create_client(kind, f"soak/{service}")
        self.fly_until(self._clients[service].service_is_ready, service)
        future = self._clients[service].call_async(kind.Request(**request))
        self.fly_until(future.done, service)
        if not future.result().success:
            sys.exit(f"FAILED: {service} refused {request}")

    def messages(self) -> str:
        return " | ".join(status.message for status in self.report.status if ord(status.level))

    def counts(self) -> dict[str, int]:
        values = {pair.key: pair.value for pair in self.report.status[0].values}
        fates = ("received", "processed", "dropped", "rejected")
        return {fate: int(values[f"frames_{fate}"]) for fate in fates}

    def _count(self, data: bytes) -> None:
        self.arrays += 1

    def _send(self) -> None:
        if self.frames is not None:
            frame = next(self.frames)
            frame.header.stamp.sec, frame.header.stamp.nanosec = divmod(self.stamp_ns(), 10**9)
            self.camera.publish(frame)
        if self.latitude_deg is not None:
            self._fix.header.stamp = self.node.get_clock().now().to_msg()
            self._fix.latitude = self.latitude_deg + 1e-4 * np.sin(time.monotonic() / 10).item()
            self._gps.publish(self._fix)


@dataclass(frozen=True)
class Fault:
    name: str
    words: str
    """What the diagnostics must say. Nothing for a change that is no trouble."""
    lasting: Callable[[], AbstractContextManager[None]]
    resets: bool = False
    """It would hide what grows within one inspection, so it comes in the first two rounds only."""


def faults(vehicle: Vehicle, pictures: list[rig.Picture], pid: int) -> list[Fault]:
    @contextmanager
    def changed(**values: Any) -> Iterator[None]:
        before = {name: getattr(vehicle, name) for name in values}
        vars(vehicle).update(values)
        yield
        vars(vehicle).update(before)

    def sending(frames: list[Any]) -> Callable[[], AbstractContextManager[None]]:
        return lambda: changed(frames=cycle(frames))

    def spoilt(**fields: Any) -> Callable[[], AbstractContextManager[None]]:
        frame = copy.deepcopy(good)
        for name, value in fields.items():
            setattr(frame, name, value)
        return sending([frame])

    def restart_camera(kind: type, qos: Any) -> None:
        vehicle.node.destroy_publisher(vehicle.camera)
        vehicle.camera = vehicle.node.create_publisher(kind, "camera/image_raw", qos)

    def other_camera(encoding: str) -> Callable[[], AbstractContextManager[None]]:
        frames = rig.messages(pictures, encoding)

        @contextmanager
        def lasting() -> Iterator[None]:
            restart_camera(type(frames[0]), qos_profile_sensor_data)
            with changed(frames=cycle(frames)):
                yield
            restart_camera(Image, 10)

        return lasting

    @contextmanager
    def unreadable_sensor() -> Iterator[None]:
        vehicle.sensor.write_text("hot")
        yield
        vehicle.sensor.write_text("50000")

    @contextmanager
    def hung_sensor() -> Iterator[None]:
        pipe, link = vehicle.sensor.with_name("pipe"), vehicle.sensor.with_name("link")
        os.mkfifo(pipe)
        os.link(pipe, link)
        link.replace(vehicle.sensor)
        yield
        link.write_text("50000")
        link.replace(vehicle.sensor)
        pipe.write_text("50000")
        pipe.unlink()

    @contextmanager
    def full_disk() -> Iterator[None]:
        # Unlike a small disk, a limit on the size of files needs no root.
        limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, limits[1]))
        yield
        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)

    @contextmanager
    def between(down: list[str], up: list[str]) -> Iterator[None]:
        for label in down:
            vehicle.call(ChangeState, "change_state", transition=Transition(label=label))
        yield
        for label in up:
            vehicle.call(ChangeState, "change_state", transition=Transition(label=label))

    @contextmanager
    def next_inspection() -> Iterator[None]:
        vehicle.call(Trigger, "start_inspection")
        yield

    (good,) = rig.messages(pictures[:1], "bgr8")
    black = array.array("B", bytes(len(good.data)))
    small = [picture[::2, ::2] for picture in pictures]
    return [
        Fault(
            "the node is cleaned up",
            "unconfigured",
            lambda: between(["deactivate", "cleanup"], ["configure", "activate"]),
            resets=True,
        ),
        Fault("the camera stops", "no frames", lambda: changed(frames=None)),
        Fault("another size and encoding", "", sending(rig.messages(small, "nv12"))),
        Fault("a restart with best effort", "", other_camera("rgb8")),
        Fault("empty frames", "is empty", spoilt(width=0)),
        Fault("zero stamps", "are zero", lambda: changed(stamp_ns=lambda: 0)),
        Fault("truncated frames", "holds 9", spoilt(data=black[:9])),
        Fault("a restart with JPEG", "", other_camera("jpeg")),
        Fault("NaN from the GPS", "no valid value", lambda: changed(latitude_deg=float("nan"))),
        Fault("wrongly labelled frames", "its step", spoilt(encoding="rgba8")),
        Fault("an unreadable sensor", "not a number", unreadable_sensor),
        Fault("frozen frames", "frozen", spoilt()),
        Fault("the disk refuses", "not saving", full_disk),
        Fault("black frames", "all black", spoilt(data=black)),
        Fault("stamps in the future", "future", lambda: changed(stamp_ns=_shifted(3600))),
        Fault("a restart with H.264", "", other_camera("h264")),
        Fault("the GPS is lost", "nothing new", lambda: changed(latitude_deg=None)),
        Fault("a sensor hangs", "stopped answering", hung_sensor),
        Fault("stamps run backwards", "backwards", lambda: changed(stamp_ns=_backwards())),
        Fault("the node is deactivated", "inactive", lambda: between(["deactivate"], ["activate"])),
        Fault("another inspection", "", next_inspection, resets=True),
    ]


def _shifted(seconds: int) -> Callable[[], int]:
    return lambda: time.time_ns() + seconds * 10**9


def _backwards() -> Callable[[], int]:
    turn_ns = time.time_ns()
    return lambda: 2 * turn_ns - time.time_ns()


def suffer(vehicle: Vehicle, fault: Fault, lasting_s: float) -> tuple[float, float]:
    """The seconds until the fault was named, and until detections came after it."""
    if fault.words:
        vehicle.fly_until(lambda: fault.words not in vehicle.messages(), f"no {fault.name}")
    with fault.lasting():
        named_s = vehicle.fly_until(lambda: fault.words in vehicle.messages(), fault.name)
        if not fault.words:
            vehicle.await_detections()
        vehicle.fly(lasting_s)
    return named_s, vehicle.await_detections()


def at_rest(vehicle: Vehicle, pid: int) -> tuple[float, int, int]:
    """Memory, threads and open files, once the frames add up with the camera silent."""

    def adds_up() -> bool:
        received, *fates = vehicle.counts().values()
        return "no frames" in vehicle.messages() and received == sum(fates)

    frames, vehicle.frames = vehicle.frames, None
    vehicle.fly_until(adds_up, "received to equal processed plus dropped plus rejected")
    # The least of several looks, since a write opens a journal for a moment.
    looks = []
    for _ in range(5):
        looks.append([len(list(Path(f"/proc/{pid}/{what}").iterdir())) for what in ("task", "fd")])
        vehicle.fly(0.05)
    vehicle.frames = frames
    return rig.memory_mb([pid]), *np.min(looks, axis=0).tolist()


def soak(folder: Path, arguments: argparse.Namespace) -> list[str]:
    """What went wrong."""
    zone = folder / "class/thermal/thermal_zone0"
    zone.mkdir(parents=True)
    (zone / "type").write_text("tj")
    (zone / "temp").write_text("50000")
    pictures = rig.pan(rig.scene(arguments.photo), arguments.height * 16 // 9, arguments.height)
    vehicle = Vehicle(rig.messages(pictures, "bgr8"), zone / "temp")
    parameters = {"model": arguments.model, "sysfs_root": folder, "threads": 1, "synthetic": "true"}
    with rig.running(rig.node_command(folder, "soak", parameters), folder / "node.log") as node:
        every_fault = faults(vehicle, pictures, node.pid)[:: arguments.every]
        vehicle.await_detections()
        worst_s = {fault.name: np.zeros(2) for fault in every_fault}
        end_s, rounds = time.monotonic() + 60 * arguments.minutes, []
        while len(rounds) < 2 or time.monotonic() < end_s:
            for fault in every_fault:
                if fault.resets and len(rounds) >= 2:
                    continue
                took_s = suffer(vehicle, fault, arguments.pause_s)
                worst_s[fault.name] = np.maximum(worst_s[fault.name], took_s)
                vehicle.fly(arguments.pause_s)
            rounds.append(at_rest(vehicle, node.pid))
            print("{:.1f} MB, {} threads, {} files,".format(*rounds[-1]), vehicle.counts())
            sys.stdout.flush()

    print("\n| Fault | Named within, s | Detections again within, s |\n|---|---:|---:|")
    for fault in every_fault:
        named_s, recovered_s = worst_s[fault.name]
        print(f"| {fault.name} | {f'{named_s:.1f}' if fault.words else ''} | {recovered_s:.1f} |")
    stored = [read_inspection(path) for path in (folder / "inspections").iterdir()]
    print(f"\n{len(stored)} inspections, {sum(len(one.blind) for one in stored)} blind stretches")
    quarter = max(len(rounds) // 4, 1)
    first, last = np.median(rounds[:quarter], axis=0), np.median(rounds[-quarter:], axis=0)
    growth_mb, threads, files = last - first
    checks = {
        f"memory grew by {growth_mb:.0f} MB": growth_mb > ALLOWED_GROWTH_MB,
        f"{threads:.0f} more threads": threads > 0,
        f"{files:.0f} more open files": files > 0,
        f"the node ended with {node.returncode}": node.returncode != 0,
        "an inspection was cut off": not all(one.header.ended for one in stored),
        **{
            f"{name} took {took_s[0]:.1f} s to be named": took_s[0] > arguments.named_within_s
            for name, took_s in worst_s.items()
        },
    }
    return [failure for failure, has_failed in checks.items() if has_failed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=30, help="at least two rounds run")
    parser.add_argument("--model", default="mobile-yolo")
    parser.add_argument("--photo", type=Path, help="in place of a synthetic picture")
    parser.add_argument("--height", type=int, default=360, help="of the frames, a multiple of 36")
    parser.add_argument("--pause-s", type=float, default=2, help="of each fault, and after it")
    parser.add_argument("--every", type=int, default=1, help="take only every nth fault")
    parser.add_argument("--named-within-s", type=float, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        rig.join_private_domain(Path(name))
        failures = soak(Path(name), arguments)
    if failures:
        sys.exit(f"FAILED: {'; '.join(failures)}")
    print("passed")


if __name__ == "__main__":
    main()
