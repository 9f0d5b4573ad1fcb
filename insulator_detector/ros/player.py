"""`bag_player`: a bag's camera and pose topics in real time, and how well the node kept up.

It always runs on localhost, in a ROS domain of its own, and publishes no other recorded topic.
"""

import os
import re
import struct
import sys
import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from insulator_detector.autopilots.adapter import Adapter
from insulator_detector.autopilots.definitions import DEFINITIONS
from insulator_detector.errors import DetectorError, InputError
from insulator_detector.frames.bags.reader import BagReader, Record
from insulator_detector.frames.bags.types import MessageTypes
from insulator_detector.frames.decoding import stamp_ns
from insulator_detector.frames.read_ahead import read_ahead
from insulator_detector.pipeline.bag_cameras import with_cameras
from insulator_detector.pipeline.cameras import output_topic
from insulator_detector.pipeline.parameter_files import gather_settings
from insulator_detector.pipeline.replay import open_bag
from insulator_detector.pipeline.settings import Settings
from insulator_detector.ros.localhost import DOMAINS, localhost_environment

# Refused even where a setting names one as the pose.
_COMMANDS = re.compile(r"setpoint|cmd|command|goal|flight_control|fmu/in/", re.IGNORECASE)
_TICK_S = 0.02
# A recorder's clock may jump by decades when it gets its first fix.
_LONGEST_GAP_S = 10.0
_QUIET_S = 3.0


class Player:
    def __init__(self, node: Any, bag: BagReader, settings: Settings) -> None:
        from rclpy.qos import DurabilityPolicy, QoSProfile

        from insulator_detector.ros.autopilot import message_class

        self._node, self._bag = node, bag
        self._types = MessageTypes(DEFINITIONS)
        self._cameras = {own.image: name for name, own in settings.cameras.items()}
        infos = [own.info for own in settings.cameras.values() if own.info]
        poses = Adapter(settings.wiring).choose(bag.topics, next(iter(self._cameras)))
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._publishers = {}
        for topic in [*self._cameras, *infos, *(t for t in poses if not _COMMANDS.search(t))]:
            try:
                kind = message_class(bag.topics[topic])
            except InputError as error:
                if topic in self._cameras:
                    raise
                typer.echo(f"warning: {topic} is not played: {error}", err=True)
                continue
            qos = latched if topic in infos else 30
            self._publishers[topic] = node.create_publisher(kind, topic, qos)
        self._clock = node.create_publisher(message_class("rosgraph_msgs/msg/Clock"), "/clock", 1)
        self._ticked_s = self._heard_s = self._slowest_s = 0.0
        self._ticked_ns = 0
        self._sent_s: dict[tuple[str, int], float] = {}
        self._sent = dict.fromkeys(settings.cameras, 0)
        self._latencies_ms: dict[str, list[float]] = {name: [] for name in settings.cameras}
        self._answers = [output_topic(name, "detections") for name in self._sent]
        kind = message_class("vision_msgs/msg/Detection2DArray")
        for name, topic in zip(self._sent, self._answers, strict=True):
            node.create_subscription(kind, topic, partial(self._on_answer, name), 100, raw=True)

    def play(self, rate: float) -> None:
        with read_ahead(self._messages(), depth=8) as messages:
            previous_ns, due_s = None, 0.0
            for topic, time_ns, stamp, data in messages:
                if previous_ns is None:
                    self._wait_for_node(time_ns)
                    previous_ns, due_s = time_ns, time.monotonic()
                due_s += min(max(time_ns - previous_ns, 0) / 1e9, _LONGEST_GAP_S) / rate
                previous_ns = time_ns
                while (early_s := due_s - time.monotonic()) > 0:
                    self._tick(time_ns - int(early_s * rate * 1e9))
                    time.sleep(min(early_s, _TICK_S))
                self._tick(time_ns)
                if camera := self._cameras.get(topic):
                    self._sent[camera] += 1
                    self._sent_s[camera, stamp] = time.perf_counter()
                self._publishers[topic].publish(data)
        self._heard_s = time.monotonic()
        # A slow node may still have a queue of stills.
        while self._sent_s and time.monotonic() < self._heard_s + _QUIET_S + self._slowest_s:
            time.sleep(_TICK_S)

    def figures(self) -> Iterator[str]:
        for camera, latencies_ms in self._latencies_ms.items():
            sent, answered = self._sent[camera], len(latencies_ms)
            line = f"{camera}: {sent} frames played, {answered} answered, {sent - answered} dropped"
            if latencies_ms:
                shares = np.percentile(latencies_ms, (50, 95, 99))
                line += "; latency p50 {:.1f} ms, p95 {:.1f} ms, p99 {:.1f} ms".format(*shares)
            yield line

    def _messages(self) -> Iterator[tuple[str, int, int, bytes]]:
        refused = set()
        for record in self._bag.records(self._publishers):
            try:
                stamp = stamp_ns(record.message()) if record.topic in self._cameras else 0
                yield record.topic, record.time_ns, stamp, self._serialized(record)
            except (InputError, AttributeError) as error:
                if record.topic not in refused:
                    refused.add(record.topic)
                    typer.echo(f"warning: not all of {record.topic} is played: {error}", err=True)

    def _serialized(self, record: Record) -> bytes:
        if record.channel.encoding == "ros1msg":
            name = record.channel.type_name
            return bytes(self._types.store.serialize_cdr(record.message(), name))
        return record.plain_data()

    def _wait_for_node(self, time_ns: int) -> None:
        typer.echo(f"waiting for the node, in ROS domain {os.environ['ROS_DOMAIN_ID']}", err=True)
        while True:
            self._tick(time_ns)
            time.sleep(_TICK_S)
            unheard = {t for t, one in self._publishers.items() if not one.get_subscription_count()}
            if unheard & self._cameras.keys() or not all(
                map(self._node.count_publishers, self._answers)
            ):
                self._heard_s = time.monotonic()
            # The node may have no use for a pose topic. Its side of a match can come later.
            elif time.monotonic() > self._heard_s + (_QUIET_S if unheard else 0.5):
                return

    def _tick(self, time_ns: int) -> None:
        # Each tick costs the node's executor about a millisecond, which shows in its latency.
        is_behind = abs(time_ns - self._ticked_ns) > 2e9 * _TICK_S
        if is_behind or time.monotonic() >= self._ticked_s + _TICK_S:
            self._ticked_s, self._ticked_ns = time.monotonic(), time_ns
            message = self._clock.msg_type()
            message.clock.sec, message.clock.nanosec = divmod(max(time_ns, 0), 10**9)
            self._clock.publish(message)

    def _on_answer(self, camera: str, data: bytes) -> None:
        # The header's stamp comes first, and parsing the boxes would delay the player.
        sec, nanosec = struct.unpack_from("<iI", data, 4)
        self._heard_s = time.monotonic()
        if sent_s := self._sent_s.pop((camera, sec * 10**9 + nanosec), None):
            latency_s = time.perf_counter() - sent_s
            self._latencies_ms[camera].append(latency_s * 1000)
            self._slowest_s = max(self._slowest_s, latency_s)


def play(
    bag: Path,
    assignments: Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE")] = None,
    rate: Annotated[float, typer.Option(min=0.001, help="A multiple of real time.")] = 1.0,
    domain: Annotated[
        int | None, typer.Option(min=DOMAINS[0], max=DOMAINS[-1], help="The node's ROS domain.")
    ] = None,
) -> None:
    """Play a bag's camera and pose topics to the detector node. replay.launch.py starts both."""
    private = localhost_environment(os.environ) | ({"ROS_DOMAIN_ID": str(domain)} if domain else {})
    os.environ.clear()
    os.environ.update(private)
    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions

    with open_bag(bag) as reader:
        settings = with_cameras(reader, gather_settings(assignments or ()))
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        node = rclpy.create_node("bag_player", start_parameter_services=False)
        player, executor = Player(node, reader, settings), SingleThreadedExecutor()
        executor.add_node(node)
        stopping = threading.Event()

        def listen() -> None:
            while not stopping.is_set():
                executor.spin_once(timeout_sec=0.1)

        listener = threading.Thread(target=listen)
        listener.start()
        try:
            player.play(rate)
        finally:
            stopping.set()
            listener.join()
            for line in reader.damage:
                typer.echo(f"warning: {line}", err=True)
            typer.echo("\n".join(player.figures()))
            rclpy.shutdown()


def main() -> None:
    # launch_ros always appends its own arguments.
    del sys.argv[[*sys.argv, "--ros-args"].index("--ros-args") :]
    try:
        typer.run(play)
    except (DetectorError, ModuleNotFoundError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
