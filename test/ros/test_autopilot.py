"""Each autopilot's own message types over DDS, into the real node and the real `doctor`."""

import array
import itertools
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import flyby
import pytest

from insulator_detector.autopilots.definitions import DEFINITIONS
from insulator_detector.frames.bags.types import MessageTypes, header
from insulator_detector.inspection.store import read_inspection

EXAMPLE = Path(__file__).parents[2] / "docs/examples/print_findings.py"
# Of the .msg files in MAVROS 2.12, px4_msgs 1.16, ardupilot_msgs, psdk_ros2 and geographic_info.
UPSTREAM_HASHES = {
    "ardupilot_msgs/msg/Status": "879c4bf30bf94df9",
    "geographic_msgs/msg/GeoPoseStamped": "a8e603c050fa992a",
    "mavros_msgs/msg/GimbalDeviceAttitudeStatus": "9d9469b2a70c1003",
    "mavros_msgs/msg/State": "11ba7686163d2228",
    "mavros_msgs/msg/StatusText": "d3420a07bd2d933d",
    "psdk_interfaces/msg/FlightStatus": "6d9057f5f112303e",
    "px4_msgs/msg/GimbalDeviceAttitudeStatus": "3a57507951e55388",
    "px4_msgs/msg/SensorGps": "ee66c86474c0b31c",
    "px4_msgs/msg/VehicleAttitude": "9af74ac6c01335f3",
    "px4_msgs/msg/VehicleGlobalPosition": "cf9a06f6a8c328f7",
    "px4_msgs/msg/VehicleStatus": "828bddbb7d4c2aa6",
}

needs_vendors = pytest.mark.skipif(
    not all(find_spec(name.partition("/")[0]) for name in DEFINITIONS),
    reason="needs the autopilots' message packages, which `make setup` generates",
)


def test_our_field_lists_are_the_vendors():
    store = MessageTypes(DEFINITIONS).store
    assert {name: store.hash_rihs01(name)[7:23] for name in UPSTREAM_HASHES} == UPSTREAM_HASHES


def filled(message, fields):
    for name, value in fields.items():
        if isinstance(value, dict):
            filled(getattr(message, name), value)
        else:
            setattr(message, name, array.array("B", value) if isinstance(value, bytes) else value)
    return message


class Aircraft:
    """Flies by the clock, so that a busy machine only samples the same flight less often."""

    def __init__(self, bench, stack):
        self.armed = self.has_camera = self.has_fix = True
        self.defect = False
        self._node, self._namespace, self._stack = bench.node, bench.namespace, stack
        self._publishers, self._said = {}, {}
        self._start_ns, self._numbers = time.time_ns(), itertools.count()

    def speak(self):
        from insulator_detector.ros.autopilot import message_class

        now_ns = time.time_ns() // 1000 * 1000
        said = flyby.messages(self._stack, (now_ns - self._start_ns) / 1e9, now_ns, self.armed)
        said = said[not self.has_fix :]
        if self.has_camera:
            image = {"header": header(now_ns), **flyby.picture(next(self._numbers), self.defect)}
            said.append(("/camera/image_raw", "sensor_msgs/msg/Image", image))
        for topic, type_name, fields in said:
            kind = message_class(type_name)
            if topic not in self._publishers:
                self._publishers[topic] = self._node.create_publisher(
                    kind, self._namespace + topic, self._qos(topic)
                )
            # ArduPilot gives its status only when it changes.
            if topic != "/ap/status" or self._said.get(topic) != self.armed:
                self._publishers[topic].publish(filled(kind(), fields))
                self._said[topic] = self.armed

    def _qos(self, topic):
        from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

        latched = topic in ("/ap/status", "/mavros/state")
        reliable = latched or self._stack in ("dji", "generic") or "gimbal_control" in topic
        return QoSProfile(
            depth=5,
            reliability=ReliabilityPolicy["RELIABLE" if reliable else "BEST_EFFORT"],
            durability=DurabilityPolicy[
                "TRANSIENT_LOCAL" if latched or "/fmu/" in topic else "VOLATILE"
            ],
        )

    def close(self):
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)


def is_flying(stack):
    def condition(report):
        about = report.by_status.get("autopilot", {})
        return (
            about.get("autopilot") == stack
            and {"fix_age_s", "attitude_age_s"} <= about.keys()
            and (stack == "ardupilot" or "gimbal_age_s" in about)
            and report.levels["autopilot"] == 0
        )

    return condition


def circle(bench, aircraft, frames=20):
    aircraft.defect, before = True, len(bench.arrays)
    bench.until(lambda: len(bench.arrays) > before + frames, aircraft.speak)
    aircraft.defect = False


def stored_finding(bench, aircraft):
    """The one finding of the newest inspection, once that has ended."""
    folder = Path(bench.parameters["inspections_dir"])
    newest = max(folder.iterdir(), key=lambda path: path.stat().st_mtime_ns)
    bench.until(lambda: f"report {newest}" in bench.log, aircraft.speak)
    (finding,) = read_inspection(newest).findings
    return finding


@pytest.fixture(scope="module")
def waiting_node(start_module_node):
    bench = start_module_node(follow_arming=True, alerts="none", **flyby.CAMERA)
    bench.until(lambda: "waiting for frames" in bench.log)
    return bench


# ArduPilot first: a node that has heard a gimbal never takes the camera for a fixed one.
@needs_vendors
@pytest.mark.parametrize("stack", ["ardupilot", "mavros", "px4", "dji"])
def test_a_stack_that_starts_late_is_found_followed_and_gives_the_position(waiting_node, stack):
    bench, inspections = waiting_node, waiting_node.log.count("inspecting into")
    with closing(Aircraft(bench, stack)) as aircraft:
        bench.report(is_flying(stack), aircraft.speak)
        bench.until(lambda: bench.log.count("inspecting into") > inspections, aircraft.speak)
        circle(bench, aircraft)
        aircraft.armed = False
        position = stored_finding(bench, aircraft).position
    assert position.method == "triangulated" and flyby.miss_m(position, stack) < 0.5


def test_standard_messages_give_the_position_and_the_example_prints_it(start_node):
    from std_srvs.srv import Trigger

    bench = start_node(autopilot="generic", **flyby.CAMERA)
    with closing(Aircraft(bench, "generic")) as aircraft:
        bench.report(is_flying("generic"), aircraft.speak)
        circle(bench, aircraft)
        bench.call(Trigger, "end_inspection")
        assert flyby.miss_m(stored_finding(bench, aircraft).position, "generic") < 0.5
    command = [sys.executable, EXAMPLE, "--ros-args", "-r", f"__ns:={bench.namespace}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as example:
        try:
            os.set_blocking(example.stdout.fileno(), False)
            line = bench.until(example.stdout.readline).decode()
        finally:
            example.terminate()
    assert " broken: 47." in line and " within " in line
    assert example.returncode == 0


def test_a_rangefinder_is_found_and_odometry_is_left_to_railways(waiting_node):
    from nav_msgs.msg import Odometry
    from sensor_msgs.msg import Range

    node = waiting_node.node
    wheels = node.create_publisher(Odometry, "wheel/odom", 5)
    laser = node.create_publisher(Range, "gimbal/range", 5)
    waiting_node.until(lambda: "or set railway_line" in waiting_node.log)
    waiting_node.report(lambda report: "range_topic" in report.by_status["autopilot"])
    assert not wheels.get_subscription_count()
    node.destroy_publisher(wheels)
    node.destroy_publisher(laser)


@needs_vendors
def test_mavros_carries_the_alerts_and_the_node_commands_nothing(start_node):
    from mavros_msgs.msg import StatusText
    from rclpy.qos import qos_profile_sensor_data

    bench = start_node()
    alerts = bench.listen(StatusText, "mavros/statustext/send", qos_profile_sensor_data)

    def hear(words):
        bench.until(lambda: any(words in alert.text for alert in alerts), aircraft.speak)

    with closing(Aircraft(bench, "mavros")) as aircraft:
        hear("Insulator: ready")
        aircraft.defect = True
        hear("broken 90%")
        aircraft.has_camera = aircraft.has_fix = False
        hear("Insulator: blind")
        hear("Insulator: no position")
    assert sum("broken" in alert.text for alert in alerts) == 1

    node = "insulator_detector", bench.namespace
    published = {name for name, _ in bench.node.get_publisher_names_and_types_by_node(*node)}
    assert {name for name in published if "/insulator_detector/" not in name} == {
        "/diagnostics",
        "/parameter_events",
        "/rosout",
        f"{bench.namespace}/mavros/statustext/send",
    }
    assert bench.node.get_client_names_and_types_by_node(*node) == []


def test_a_full_disk_reaches_a_mavlink_receiver_and_a_missing_package_is_named(
    start_node, tmp_path
):
    dialect = pytest.importorskip("pymavlink.dialects.v20.common")
    # A node without px4_msgs, on a disk too full for a new folder.
    prelude = (
        "import errno, os, pathlib, sys; sys.modules['px4_msgs'] = None\n"
        "def full(*_, **__): raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))\n"
        "os.mkdir = pathlib.Path.mkdir = full\n"
        "from insulator_detector.ros.main import main; main()"
    )
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as station:
        station.bind(("127.0.0.1", 0))
        station.setblocking(False)
        address = f"udpout:127.0.0.1:{station.getsockname()[1]}"
        bench = start_node(command=(sys.executable, "-c", prelude), alerts=address)
        codec, messages = dialect.MAVLink(None), []

        def told():
            try:
                messages.extend(codec.parse_buffer(station.recv(4096)))
            except BlockingIOError:
                return False
            return getattr(messages[-1], "text", "") == "Insulator: disk full"

        bench.until(told)
    assert {message.get_type() for message in messages} == {"HEARTBEAT", "STATUSTEXT"}
    if find_spec("px4_msgs"):
        with closing(Aircraft(bench, "px4")) as aircraft:
            wanted = "needs the ROS package px4_msgs"
            bench.report(lambda report: wanted in report.messages["autopilot"], aircraft.speak)


def doctor(bench, each, *arguments):
    command = [sys.executable, "-m", "insulator_detector", "doctor", "--json", "--seconds", "2"]
    command += ["--namespace", bench.namespace, "--model", bench.parameters["model"], *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        bench.until(lambda: process.poll() is not None, each)
        checks = json.load(process.stdout)
    return process.returncode, {check["name"]: check for check in checks}


@needs_vendors
def test_doctor_passes_a_working_aircraft(waiting_node):
    from mavros_msgs.msg import StatusText

    alerts = waiting_node.listen(StatusText, "mavros/statustext/send")
    with closing(Aircraft(waiting_node, "mavros")) as aircraft:
        aircraft.armed = False
        status, checks = doctor(waiting_node, aircraft.speak, "--set", "horizontal_fov_deg=60")
    assert status == 0 and not alerts, checks
    for name in (
        "ros",
        "camera",
        "qos",
        "encoding",
        "calibration",
        "position",
        "alerts",
        "network",
    ):
        assert checks[name]["state"] == "ok", checks[name]
    assert "bgr8, 64x64" in checks["encoding"]["text"]
    assert "from the gimbal" in checks["gimbal"]["text"]
    assert "sequence numbers" in checks["frames lost"]["text"]
    assert "GPS time differs by 3600 s" in checks["pose clock"]["text"]


def test_doctor_fails_a_wrong_topic_and_a_missing_fix(waiting_node):
    with closing(Aircraft(waiting_node, "generic")) as aircraft:
        aircraft.has_fix = False
        status, checks = doctor(waiting_node, aircraft.speak, "--topic", "wrong")
    assert status == 1
    assert checks["camera"]["state"] == checks["position"]["state"] == "failed"
    assert f"{waiting_node.namespace}/camera/image_raw" in checks["camera"]["text"]
    assert {checks[name]["state"] for name in ("qos", "rate", "frames lost")} == {"unchecked"}
