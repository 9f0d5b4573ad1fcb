"""The node as a real process with the shipped YAML, and this process as its camera and listener."""

import array
import itertools
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from insulator_detector.resources import CONFIG_DIR
from insulator_detector.ros.localhost import localhost_environment

PATIENCE_S = 60
NODE = (sys.executable, "-m", "insulator_detector.ros")

_numbers = itertools.count()


@pytest.fixture(scope="session")
def ros(tmp_path_factory):
    if not (find_spec("rclpy") and find_spec("vision_msgs")):
        pytest.skip("needs rclpy and vision_msgs, which `make setup` installs")
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    private = localhost_environment(os.environ)
    with pytest.MonkeyPatch.context() as patch:
        for name in os.environ.keys() - private.keys():
            patch.delenv(name)
        for name, value in private.items():
            patch.setenv(name, value)
        patch.setenv("ROS_LOG_DIR", str(tmp_path_factory.mktemp("ros_log")))
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        yield rclpy
        rclpy.shutdown()


class Bench:
    """One node process in a namespace of its own, and everything that it has published."""

    def __init__(self, rclpy, folder, parameters, config, command):
        from diagnostic_msgs.msg import DiagnosticArray
        from rclpy.executors import SingleThreadedExecutor
        from vision_msgs.msg import Detection2DArray

        self.namespace = f"/test_{os.getpid()}_{next(_numbers)}"
        self._log = folder / "node.log"
        arguments = ["--params-file", CONFIG_DIR / config, "-r", f"__ns:={self.namespace}"]
        own = {"sysfs_root": folder / "no_sensors", "inspections_dir": folder / "inspections"}
        self.parameters = own | parameters
        for name, value in self.parameters.items():
            arguments += [] if value is None else ["-p", f"{name}:={value}"]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, "--ros-args", *arguments], stdout=log, stderr=log
            )
        self.node = rclpy.create_node("bench", namespace=self.namespace)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self.arrays = self.listen(Detection2DArray, "insulator_detector/detections")
        self.reports = []
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_report, 10)

    def _on_report(self, message):
        prefix = f"{self.namespace[1:]}/insulator_detector: "
        if message.status[0].name.startswith(prefix):
            statuses = {status.name.removeprefix(prefix): status for status in message.status}
            self.reports.append(
                SimpleNamespace(
                    stamp_s=message.header.stamp.sec + message.header.stamp.nanosec / 1e9,
                    levels={name: ord(status.level) for name, status in statuses.items()},
                    messages={name: status.message for name, status in statuses.items()},
                    # The detector's come last, as each of several cameras repeats some keys.
                    values={p.key: p.value for s in reversed(message.status) for p in s.values},
                    by_status={n: {p.key: p.value for p in s.values} for n, s in statuses.items()},
                )
            )

    @property
    def log(self):
        return self._log.read_text()

    def listen(self, kind, topic, qos=50):
        received = []
        self.node.create_subscription(kind, topic, received.append, qos)
        return received

    def until(self, condition, each=lambda: None):
        """Spin until `condition` gives something, calling `each` about ten times a second."""
        deadline_s, next_s = time.monotonic() + PATIENCE_S, 0
        while not (found := condition()):
            # The condition may be this very end, which can come between the two looks.
            assert self.process.poll() is None or condition(), self.log
            assert time.monotonic() < deadline_s, (self.log, self.reports[-1:])
            if time.monotonic() > next_s:
                each()
                next_s = time.monotonic() + 0.1
            self._executor.spin_once(timeout_sec=0.02)
        return found

    def report(self, condition=lambda report: True, each=lambda: None):
        """The first report from now on that meets the condition."""
        now_s = time.time()
        return self.until(
            lambda: next((r for r in self.reports if r.stamp_s > now_s and condition(r)), None),
            each,
        )

    def frame(self, bgr=(200, 100, 0), *, width=128, height=64, **fields):
        """A raw frame of one colour, with a new frame_id and stamp."""
        from sensor_msgs.msg import Image

        fields = {"encoding": "bgr8", "step": 3 * width, **fields}
        pixels = bytearray(bytes(bgr) * width * height)
        # As a sensor's noise would, this tells it from a frozen picture.
        pixels[:3] = (next(_numbers) % 2**24).to_bytes(3, "little") if pixels else b""
        data = array.array("B", fields.pop("data", pixels))
        return self.stamped(Image(width=width, height=height, data=data, **fields))

    def compressed(self, data, format):
        from sensor_msgs.msg import CompressedImage

        return self.stamped(CompressedImage(format=format, data=array.array("B", bytes(data))))

    def stamped(self, message):
        message.header.frame_id = f"frame_{next(_numbers)}"
        message.header.stamp = self.node.get_clock().now().to_msg()
        return message

    def camera(self, sample=None, qos=10, topic="camera/image_raw"):
        """A publisher of frames like `sample`, once one of them has been answered."""
        sample = sample or self.frame()
        publisher = self.node.create_publisher(type(sample), topic, qos)
        self.connect(publisher, sample)
        return publisher

    def connect(self, publisher, sample):
        sent = set()

        def send():
            sent.add(self.stamped(sample).header.frame_id)
            publisher.publish(sample)

        self.until(lambda: any(a.header.frame_id in sent for a in self.arrays), send)

    def detect(self, publisher, frame):
        """Publish a frame once, and return the array that answers it."""
        publisher.publish(frame)
        return self.until(lambda: next((a for a in self.arrays if a.header == frame.header), None))

    def scores(self, publisher, frame):
        found = [d.results[0].hypothesis for d in self.detect(publisher, frame).detections]
        return {hypothesis.class_id: round(hypothesis.score * 255) for hypothesis in found}

    def call(self, kind, service, **request):
        client = self.node.create_client(kind, f"insulator_detector/{service}")
        self.until(client.service_is_ready)
        future = client.call_async(kind.Request(**request))
        self.until(future.done)
        self.node.destroy_client(client)
        return future.result()

    def set(self, **values):
        from rcl_interfaces.srv import SetParametersAtomically
        from rclpy.parameter import Parameter

        changes = [Parameter(name, value=v).to_parameter_msg() for name, v in values.items()]
        return self.call(
            SetParametersAtomically, "set_parameters_atomically", parameters=changes
        ).result

    def trigger(self, service):
        from std_srvs.srv import Trigger

        return self.call(Trigger, service)

    def findings(self):
        """A list that fills with each finding's GeoJSON Feature."""
        from rclpy.qos import DurabilityPolicy, QoSProfile
        from std_msgs.msg import String

        features = []
        self.node.create_subscription(
            String,
            "insulator_detector/findings",
            lambda message: features.append(json.loads(message.data)),
            QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL),
        )
        return features

    def stored(self):
        """The open inspection, as the disk holds it now."""
        from insulator_detector.inspection.store import read_inspection

        folders = (report.values.get("folder", "none") for report in reversed(self.reports))
        return read_inspection(Path(next(folder for folder in folders if folder != "none")))

    def transition(self, name):
        from lifecycle_msgs.msg import Transition
        from lifecycle_msgs.srv import ChangeState

        transition = Transition(id=getattr(Transition, f"TRANSITION_{name.upper()}"))
        return self.call(ChangeState, "change_state", transition=transition).success

    def close(self):
        self._executor.shutdown()
        self.node.destroy_node()
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGINT)
            try:
                assert self.process.wait(PATIENCE_S) == 0, self.log
            finally:
                self.process.kill()
        assert "Traceback" not in self.log


def _starter(ros, probe_model, tmp_path_factory):
    running = ExitStack()

    def start(config="uav.yaml", command=NODE, **parameters):
        folder = tmp_path_factory.mktemp("bench")
        parameters = {"model": probe_model, **parameters}
        return running.enter_context(closing(Bench(ros, folder, parameters, config, command)))

    with running:
        yield start


start_node = pytest.fixture(_starter, name="start_node")
start_module_node = pytest.fixture(_starter, name="start_module_node", scope="module")


@pytest.fixture(scope="module")
def bench(start_module_node):
    """A node that the tests of one file share."""
    return start_module_node()


@pytest.fixture(scope="module")
def camera(bench):
    return bench.camera()
