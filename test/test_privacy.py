"""No command and no node reaches for the network, nor does any library that they load."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from insulator_detector.cli.app import app

NAMESPACES = ("unshare", "--map-root-user", "--net", "--mount")
# All else is dropped: with CI set, or an opt-out in the home folder, libraries keep quiet anyway.
KEPT = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "AMENT_PREFIX_PATH", "OMP_NUM_THREADS")

# Each runs in a process of its own, since the first import of a runtime is what calls home.
VEHICLE = (
    "simulate --out bag --towers 1 --width 128 --height 96 --fps 1 --no-film-spans",
    "replay bag --out replayed --model probe.onnx --backend onnxruntime --video",
    "delay bag",
    "survey card --out surveyed --model probe.onnx --backend openvino",
    "report surveyed replayed",
    "detect card --model probe.onnx",
    "info probe.onnx",
    "engine --model probe.onnx",
    "doctor --model probe.onnx --seconds 0",
    "bench --model probe.onnx --size 64x64 --frames 2 --warm-up 0",
    "audit set",
    "evaluate set --model probe.onnx --split val",
)
OFFLINE = (
    "train set --recipe tiny.yaml --out run",
    "prune run/best.safetensors set --recipe tiny.yaml --rounds 1 --ratio 1.1 --out pruned",
    "export run/best.safetensors --out run/tiny.onnx --shape 64x64",
    "explain card/a.jpg --model run/best.safetensors --out explained",
    "reproduce fs-yolo set --recipe tiny.yaml --row yolo11n --seed 0 --out reproduced",
)
# These fail for want of a GPU, or of a flight long enough, once they have loaded everything.
MAY_FAIL = ("delay", "engine", "doctor")
RECIPE = """{model: yolo11n, image_size: 64, budget: {steps: 1}, validations: 1,
phases: [{until: 1, crop: 64, batch: 2}], precision: 32-true}"""

CAMERA_AND_NODE = """
import array, signal, subprocess, sys, rclpy
from sensor_msgs.msg import Image
from std_msgs.msg import String
settings = "-p model:=probe.onnx -p record:=true -p triggered:=true".split()
node = subprocess.Popen([sys.executable, "-m", "insulator_detector.ros", "--ros-args", *settings])
rclpy.init()
camera, findings = rclpy.create_node("camera"), []
camera.create_subscription(String, "insulator_detector/findings", findings.append, 10)
frames = camera.create_publisher(Image, "camera/image_raw", 10)
pixels = array.array("B", [200, 200, 0] * 64 * 64)
while not findings and node.poll() is None:
    frames.publish(Image(width=64, height=64, step=192, encoding="bgr8", data=pixels))
    rclpy.spin_once(camera, timeout_sec=0.2)
node.send_signal(signal.SIGINT)
sys.exit(node.wait() or not findings)
"""
OWN_LISTENER = """
import contextlib, socket, subprocess
subprocess.run("ip address add 192.0.2.1/32 dev lo".split(), check=True)
with socket.create_server(("192.0.2.1", 0)) as listener:
    socket.create_connection(listener.getsockname()).close()
with contextlib.suppress(socket.gaierror):
    socket.getaddrinfo("listener.test.", 80)
"""


@pytest.fixture
def attempts_of(tmp_path, probe_model, write_photo, write_video):
    import numpy as np

    if not shutil.which("ip") or subprocess.call([*NAMESPACES, "true"]):
        pytest.skip("needs iproute2, and root or user namespaces")
    shutil.copy(probe_model, tmp_path / "probe.onnx")
    write_photo(tmp_path / "card/a.jpg", (0, 200, 200))
    write_video(tmp_path / "card/b.mp4", np.zeros((2, 64, 64, 3), np.uint8))
    for number, split in enumerate(("train", "train", "val", "test")):
        photo = write_photo(tmp_path / f"set/{split}/{number}.png", (60 * number, 90, 0))
        photo.with_suffix(".txt").write_text("0 0.5 0.5 0.5 0.25\n1 0.5 0.5 0.2 0.2\n")
    (tmp_path / "set/data.yaml").write_text(
        "{train: train, val: val, test: test, names: [insulator, broken, flashover]}"
    )
    (tmp_path / "tiny.yaml").write_text(RECIPE)
    environment = {name: os.environ[name] for name in KEPT if name in os.environ}

    def watch(*command):
        watcher = Path(__file__).with_name("network_watch.py")
        done = subprocess.run(
            [*NAMESPACES, sys.executable, watcher, "attempts.json", *command],
            cwd=tmp_path,
            env=environment | {"HOME": str(tmp_path)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1200,
        )
        assert done.returncode == 0 and "Traceback" not in done.stdout, done.stdout
        return json.loads((tmp_path / "attempts.json").read_text())

    return watch


def script(lines):
    program = f"{shlex.quote(sys.executable)} -m insulator_detector"
    steps = (f"{program} {line}" + " || [ $? = 1 ]" * line.startswith(MAY_FAIL) for line in lines)
    return "sh", "-exc", "\n".join(steps)


def test_the_watch_sees_a_connection_and_a_look_up(attempts_of):
    attempts = attempts_of(sys.executable, "-c", OWN_LISTENER)
    assert attempts == ["look-up of listener.test", "packet to 192.0.2.1"]


def test_every_command_is_watched():
    commands = {command.callback.__name__ for command in app.registered_commands}
    assert commands == {line.split()[0] for line in VEHICLE + OFFLINE}


def test_the_vehicle_commands_stay_on_this_machine(attempts_of):
    assert attempts_of(*script(VEHICLE)) == []


@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch, which `make setup` installs")
def test_the_training_commands_stay_on_this_machine(attempts_of):
    assert attempts_of(*script(OFFLINE)) == []


@pytest.mark.skipif(not find_spec("vision_msgs"), reason="needs ROS, which `make setup` installs")
def test_the_node_stays_on_this_machine(attempts_of):
    assert attempts_of(sys.executable, "-c", CAMERA_AND_NODE) == []
