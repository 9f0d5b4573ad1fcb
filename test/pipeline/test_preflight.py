import json
import shutil
import subprocess
import sys
from importlib import metadata
from ipaddress import IPv4Address
from pathlib import Path
from types import SimpleNamespace

import flyby
import numpy as np
import pytest

from insulator_detector.autopilots.adapter import Adapter
from insulator_detector.autopilots.definitions import DEFINITIONS
from insulator_detector.frames.bags.types import MessageTypes, header
from insulator_detector.pipeline.preflight import machine
from insulator_detector.pipeline.preflight.camera import CameraSample
from insulator_detector.pipeline.preflight.checks import guarded
from insulator_detector.pipeline.preflight.network import judge_sockets
from insulator_detector.pipeline.preflight.vehicle import VehicleSample
from insulator_detector.pipeline.settings import Settings

NOW, MS = 1_800_000_000 * 10**9, 10**6
TYPES = MessageTypes(DEFINITIONS)


def by_name(checks):
    return {check.name: f"{check.state}: {check.text}" for check in checks}


def camera(numbers=range(60), lost=0, counted=False, stamp=lambda ns: ns, **fields):
    sample = CameraSample(Settings())
    for number in numbers:
        at_ns = NOW + number * 50 * MS
        image = {"header": header(stamp(at_ns)), **flyby.picture(number), **fields}
        sample.receive([TYPES.make("sensor_msgs/msg/Image", **image)], at_ns + 8 * MS, lost)
    return by_name(sample.checks(NOW + 2958 * MS, counts_losses=counted))


def test_a_good_camera():
    found = camera()
    assert found["rate"] == "ok: 20.0 Hz" and found["frames lost"].startswith("ok: 0 of 60")
    assert found["frame clock"].startswith("ok: frames arrive 8 ms")
    assert found["calibration"].startswith("warning: no CameraInfo")


@pytest.mark.parametrize(
    ("fault", "name", "expected"),
    [
        ({"encoding": "32FC7"}, "encoding", "failed: "),
        ({"data": bytes(64 * 192)}, "encoding", "failed: the picture is all black"),
        ({"data": flyby.picture(0)["data"]}, "encoding", "failed: the picture is frozen"),
        ({"numbers": range(3)}, "rate", "failed: 0.7 Hz"),
        ({"numbers": [0, 30]}, "frames lost", "unchecked"),
        ({"numbers": [n for n in range(61) if n % 10 != 5]}, "frames lost", "warning: 6 of 61"),
        ({"lost": 1, "counted": True}, "frames lost", "failed: 60 of 120"),
        ({"stamp": lambda ns: 0}, "frame clock", "warning: image stamps are zero"),
        ({"stamp": lambda ns: 0}, "frames lost", "unchecked"),
    ],
)
def test_a_camera_fault_is_named(fault, name, expected):
    assert camera(**fault)[name].startswith(expected)


def test_joining_a_video_between_keyframes_is_no_fault():
    import av

    encoder = av.CodecContext.create("h264", "w")
    encoder.width = encoder.height = 64
    encoder.pix_fmt, encoder.options = (
        "yuv420p",
        {"g": "10", "tune": "zerolatency", "sc_threshold": "0"},
    )
    sample = CameraSample(Settings())
    for number in range(25):
        picture = np.frombuffer(flyby.picture(number)["data"], np.uint8).reshape(64, 64, 3)
        (packet,) = encoder.encode(av.VideoFrame.from_ndarray(picture, "bgr24"))
        at_ns = NOW + number * 50 * MS
        fields = {"header": header(at_ns), "encoding": "h264", "data": bytes(packet)}
        if number > 2:
            sample.receive([TYPES.make("sensor_msgs/msg/Image", **fields)], at_ns, 0)
        if number == 8:
            assert by_name(sample.checks(at_ns, counts_losses=True))["encoding"].startswith(
                "failed"
            )
    assert by_name(sample.checks(at_ns, counts_losses=True))["encoding"] == "ok: h264, 64x64"


def vehicle(stack, period_s=0.1, **settings):
    settings = Settings(**settings)
    sample, adapter = VehicleSample(settings), Adapter(settings.wiring)
    for step in range(5):
        at_ns = NOW + round(step * period_s * 1e9)
        said = flyby.messages(stack, step * period_s, at_ns)
        adapter.choose({topic: kind for topic, kind, _ in said})
        for topic, kind, fields in said:
            sample.readings += adapter.read(topic, TYPES.make(kind, **fields), at_ns)
    return by_name(sample.checks(adapter, adapter.troubles(at_ns), at_ns))


def test_the_vehicle():
    assert all(text.startswith("ok") for text in vehicle("dji", follow_arming=True).values())
    assert "at 1 Hz; raise" in vehicle("dji", period_s=1)["gimbal"]
    assert "no camera_mount_deg" in vehicle("ardupilot")["gimbal"]
    assert vehicle("ardupilot", camera_mount_deg="0,0,0")["gimbal"].startswith("ok")
    assert "set autopilot to generic" in vehicle("generic")["gimbal"]
    assert vehicle("generic", follow_arming=True)["arming"].startswith("failed")
    assert vehicle("px4")["pose clock"].startswith("warning: another clock")
    assert vehicle("px4", autopilot="dji")["position"].startswith("failed: no dji topics")


@pytest.mark.parametrize(
    ("sockets", "state", "words"),
    [
        (["0100007F:1CF3", "00000000:1CE8", "00000000:0035"], "ok", "this computer alone"),
        (["0100007F:1CF3", "00000000:1CF5"], "warning", "eth0 (192.0.2.7), wlan0"),
        (["070200C0:1CF3"], "warning", "eth0 (192.0.2.7), where"),
        (["00000000:1DED"], "unchecked", "nothing listens"),
    ],
)
def test_where_dds_listens(sockets, state, words):
    table = "\n".join(["heading", *(f" 1: {local} 00000000:0000 07" for local in sockets)])
    addresses = {"lo": "127.0.0.1", "eth0": "192.0.2.7", "wlan0": "198.51.100.2"}
    check = judge_sockets(table, {n: IPv4Address(a) for n, a in addresses.items()}, 0)
    assert check.state == state and words in check.text


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ("pmode:0002", "ok: MAXN_SUPER"),
        ("pmode:0000 fmode:quiet", "warning: 15W; if the supply"),
        ("pmode:0009", "unchecked"),
        ("", "unchecked"),
    ],
)
def test_the_power_mode(tmp_path, status, expected):
    modes = "# < POWER_MODEL ID=9 NAME=MAXN >\n" + "".join(
        f"< POWER_MODEL ID={n} NAME={name} >\n"
        for n, name in enumerate(["15W", "25W", "MAXN_SUPER"])
    )
    for name, text in {"var/lib/nvpmodel/status": status, "etc/nvpmodel.conf": modes}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert by_name(machine.check_power_mode(tmp_path))["power mode"].startswith(expected)


@pytest.mark.parametrize(("degrees", "expected"), [(50, "ok: 9.0 W"), (101, "failed: the board")])
def test_the_sensors(tmp_path, degrees, expected):
    files = {
        "hwmon/hwmon0/name": "ina238",
        "hwmon/hwmon0/power1_input": 9_000_000,
        "thermal/thermal_zone0/type": "gpu-thermal",
        "thermal/thermal_zone0/temp": degrees * 1000,
    }
    for name, value in files.items():
        (tmp_path / "class" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "class" / name).write_text(str(value))
    found = by_name(machine.check_sensors(Settings(sysfs_root=str(tmp_path))))
    assert found["sensors"].startswith(expected)


def test_the_disk(tmp_path, monkeypatch):
    def disk(folder):
        return by_name(machine.check_disk(Settings(inspections_dir=str(folder))))["disk"]

    (tmp_path / "file").touch()
    assert "cannot be written" in disk(tmp_path / "file/below")
    for free, state in [(1e8, "failed"), (1e9, "warning")]:
        monkeypatch.setattr(shutil, "disk_usage", lambda _, free=free: SimpleNamespace(free=free))
        assert disk(tmp_path / "new").startswith(state)
    assert not (tmp_path / "new").exists()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1e12))
    if "/dev/shm tmpfs" in Path("/proc/mounts").read_text():
        assert "lost at power-off" in disk("/dev/shm/inspections")


def test_the_engine_cache(probe_model, tmp_path, monkeypatch):
    pytest.importorskip("openvino")

    def cache(folder):
        monkeypatch.setenv("INSULATOR_DETECTOR_CACHE", str(folder))
        settings = Settings(model=str(probe_model), backend="openvino")
        return by_name(machine.check_model(settings))["engine cache"]

    assert cache(tmp_path / "cache").startswith("ok: built just now")
    assert cache(tmp_path / "cache").startswith("ok: loaded")
    (tmp_path / "file").touch()
    assert cache(tmp_path / "file/cache").startswith("warning")


def test_a_damaged_model_fails_and_passes_nothing(probe_model, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(probe_model.read_bytes()[:200])
    settings = Settings(model=str(tmp_path / "cut.onnx"))
    found = {c.name: c.state for c in guarded("model", lambda: machine.check_model(settings))}
    assert found == {"model": "failed", "backend": "unchecked", "engine cache": "unchecked"}


def test_an_asset_list(tmp_path):
    (path := tmp_path / "towers.csv").write_text("name,latitude,longitude\nT1,47.3,8.5\n")
    assert by_name(machine.check_assets(path))["assets"].startswith("ok: 1 in")


def test_a_requirement_that_colcon_left_out(monkeypatch):
    requires = ["numpy>=1", "numpy>=99", "not-there>=1", 'torch; extra == "offline"']
    monkeypatch.setattr(
        metadata, "version", lambda name, real=metadata.distribution: real(name).version
    )
    monkeypatch.setattr(metadata, "distribution", lambda _: SimpleNamespace(requires=requires))
    assert by_name(machine.check_versions())["versions"] == (
        "failed: missing or too old; pip install 'numpy>=99' 'not-there>=1'"
    )


@pytest.mark.parametrize(("arguments", "status"), [([], 0), (["--strict"], 1), (["--topic=/a"], 1)])
def test_a_laptop_without_ros(probe_model, arguments, status):
    prelude = "import sys; sys.modules['rclpy'] = None; "
    prelude += "from insulator_detector.cli.app import main; main()"
    command = [sys.executable, "-c", prelude, "doctor", "--json", "--model", probe_model]
    done = subprocess.run([*command, *arguments], capture_output=True, check=False)
    states = {check["name"]: check["state"] for check in json.loads(done.stdout)}
    assert states["model"] == states["backend"] == "ok"
    assert {states[name] for name in ("camera", "position", "clocks", "network")} == {"unchecked"}
    assert done.returncode == status, states
