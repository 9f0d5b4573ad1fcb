"""The processes of replay.launch.py, started from the same plan."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from importlib.util import find_spec

import cv2
import numpy as np
import pytest

from insulator_detector.evaluation.replay import Request, replay
from insulator_detector.frames.bags.reader import BagReader
from insulator_detector.frames.bags.types import header
from insulator_detector.frames.bags.writer import BagWriter
from insulator_detector.frames.decoding import stamp_ns
from insulator_detector.pipeline.settings import Settings
from insulator_detector.ros.replay_plan import plan_replay
from insulator_detector.simulation.stills import render_still

START_NS, FRAMES = 1_600_000_000 * 10**9, 6
SETPOINTS = {
    "/mavros/setpoint_position/local": "geometry_msgs/msg/PoseStamped",
    "/cmd_vel": "geometry_msgs/msg/Twist",
    "/mavros/vision_pose/pose": "geometry_msgs/msg/PoseStamped",
}
MODEL = {"model": "mobile-yolo", "backend": "onnxruntime"}
FIX = "/mavros/global_position/global"


@pytest.fixture
def bag(tmp_path):
    scene = render_still(np.random.default_rng(0), 1400, 720).image
    with BagWriter(tmp_path / "bag") as writer:
        for index in range(FRAMES):
            time_ns = START_NS + index * 5 * 10**8
            head, jpeg = (
                header(time_ns, "eye"),
                cv2.imencode(".jpg", scene[:, 9 * index :][:, :1280]),
            )
            frame = writer.make("sensor_msgs/msg/CompressedImage", header=head, data=jpeg[1])
            writer.write("/eye/image/compressed", time_ns, frame)
            fix = writer.make(
                "sensor_msgs/msg/NavSatFix", header=head, latitude=47.0, longitude=8.0
            )
            writer.write(FIX, time_ns, fix)
            for topic, type_name in SETPOINTS.items():
                writer.write(topic, time_ns, writer.make(type_name))
    return tmp_path / "bag"


def boxes(array):
    found = [
        (one.results[0].hypothesis, one.bbox.center.position, one.bbox) for one in array.detections
    ]
    rows = [(h.class_id, h.score, at.x, at.y, box.size_x, box.size_y) for h, at, box in found]
    return stamp_ns(array), rows


def test_the_vehicles_file_cannot_turn_alerts_on_or_choose_the_network(bag, tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "85")
    monkeypatch.setenv("ROS_DISCOVERY_SERVER", "127.0.0.1:11811")
    own = {"alerts": "mavros", "record": True, "inspections_dir": "/real", "railway_line": "0042"}
    (tmp_path / "uav.yaml").write_text(json.dumps({"/**": {"ros__parameters": own}}))
    given = {"bag": str(bag), "rate": "1", "params_file": str(tmp_path / "uav.yaml")}
    plan = plan_replay(given | {"alerts": "mavros"})
    os.rmdir(plan.parameters["inspections_dir"])  # noqa: PTH106
    assert (plan.parameters["alerts"], plan.parameters["railway_line"]) == ("none", "0042")
    assert plan.parameters["use_sim_time"] and "record" not in plan.parameters
    assert plan.environment["ROS_DOMAIN_ID"] != "85"
    assert "ROS_DISCOVERY_SERVER" not in plan.environment
    assert plan.environment["FASTRTPS_DEFAULT_PROFILES_FILE"].endswith("localhost.xml")


def test_the_node_gives_replays_boxes_and_hears_no_setpoint(ros, bag, tmp_path):
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions
    from vision_msgs.msg import Detection2DArray

    # With a deadline for crops, a busy machine would take fewer.
    given = {"crop_time_ms": "0", **MODEL, "attitude_topic": next(iter(SETPOINTS))}
    plan = plan_replay({"bag": str(bag), "rate": "1", "inspections_dir": str(tmp_path), **given})
    (tmp_path / "node.yaml").write_text(json.dumps({"/**": {"ros__parameters": plan.parameters}}))
    with ExitStack() as stack:
        context, domain = ros.Context(), int(plan.environment["ROS_DOMAIN_ID"])
        ros.init(
            args=[],
            context=context,
            domain_id=domain,
            signal_handler_options=SignalHandlerOptions.NO,
        )
        stack.callback(context.shutdown)
        listener, arrays = ros.create_node("listener", context=context), []
        stack.callback(listener.destroy_node)
        listener.create_subscription(
            Detection2DArray, "/insulator_detector/detections", arrays.append, 50
        )
        executor = SingleThreadedExecutor(context=context)
        executor.add_node(listener)

        def start(module, *arguments):
            command = [sys.executable, "-m", f"insulator_detector.{module}", *arguments]
            process = subprocess.Popen(
                command, env=plan.environment, stdout=subprocess.PIPE, text=True
            )
            stack.enter_context(process)
            stack.callback(process.send_signal, signal.SIGINT)
            return process

        node = start("ros", "--ros-args", "--params-file", tmp_path / "node.yaml")
        published, deadline_s = set(), time.monotonic() + 180
        # The player waits for the node, but not for this listener to have found it.
        while not listener.count_publishers("/insulator_detector/detections"):
            assert time.monotonic() < deadline_s and node.poll() is None
            executor.spin_once(timeout_sec=0.1)
        player = start("ros.player", *plan.player_arguments)
        while player.poll() is None or len(arrays) < 2:
            assert time.monotonic() < deadline_s and node.poll() is None and not player.poll()
            executor.spin_once(timeout_sec=0.1)
            published |= {
                t for t, _ in listener.get_topic_names_and_types() if listener.count_publishers(t)
            }
        assert f"camera: {FRAMES} frames played" in player.stdout.read()

    assert {FIX, "/clock"} <= published and not published & SETPOINTS.keys()
    replay(Request(bag, tmp_path / "out", Settings(**MODEL)))
    with BagReader(tmp_path / "out/detections") as written:
        offline = dict(boxes(array) for *_, array in written.messages())
    for stamp, live in map(boxes, arrays):
        assert live and live == offline[stamp]


def test_a_missing_message_package_is_named(ros, tmp_path):
    if find_spec("foxglove_msgs"):
        pytest.skip("foxglove_msgs is installed")
    with BagWriter(tmp_path / "bag") as writer:
        writer.write("/video", 1, writer.make("foxglove_msgs/msg/CompressedVideo", format="h264"))
    command = [sys.executable, "-m", "insulator_detector.ros.player", tmp_path / "bag"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=180)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and "needs the ROS package foxglove_msgs" in line
