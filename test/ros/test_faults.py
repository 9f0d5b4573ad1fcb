"""Each fault is named in the diagnostics, and the node recovers when it ends.

benchmarks/soak.py times how soon. A change of size, encoding, type or QoS, a late camera, odd
stamps and repeated transitions are in test_frames.py, test_camera.py and test_lifecycle.py.
"""

import os
import shutil
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from insulator_detector.inspection.store import read_inspection

STRING, DEFECT, NOTHING = (200, 0, 0), (200, 200, 0), (40, 40, 40)
# Its backend does what the file named by FAULT says.
FAULTY_NODE = """
import os, pathlib, time
from insulator_detector.detection.detector import Detector
from insulator_detector.ros.main import main
fault = pathlib.Path(os.environ["FAULT"])
def faulty(self, *arguments, detect=Detector.detect):
    while fault.read_text() == "stall":
        time.sleep(0.01)
    if fault.read_text() == "throw":
        raise RuntimeError("CUDA error 700")
    return detect(self, *arguments)
Detector.detect = faulty
main()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    zone = folder / "class/thermal/thermal_zone0"
    zone.mkdir(parents=True)
    (zone / "type").write_text("tj-thermal")
    (zone / "temp").write_text("50000")
    (folder / "fault").write_text("")
    return folder


@pytest.fixture(scope="module")
def bench(start_module_node, folder):
    command = ("env", f"FAULT={folder / 'fault'}", sys.executable, "-c", FAULTY_NODE)
    return start_module_node(command=command, sysfs_root=folder, frame_timeout_s=0.5)


def says(bench, status, words, level, each=lambda: None):
    bench.report(lambda r: words in r.messages[status] and r.levels[status] >= level, each)


def recovers(bench, camera, status, words):
    """Boxes come again, and the status no longer says so."""
    bench.report(
        lambda report: words not in report.messages[status],
        each=lambda: camera.publish(bench.frame(STRING)),
    )
    assert bench.scores(camera, bench.frame(STRING)) == {"insulator": 200}


def is_stored_as_blind(bench, words, each=lambda: None):
    def lasting():
        stretches = [s for s in bench.stored().blind if words in s.cause]
        return [s for s in stretches if s.end_stamp_ns > s.start_stamp_ns]

    return bench.until(lasting, each)


def test_a_camera_stops_and_restarts_with_another_qos_size_and_encoding(bench):
    from rclpy.qos import qos_profile_sensor_data

    camera = bench.camera()
    last = bench.detect(camera, bench.frame(STRING)).header.stamp
    bench.node.destroy_publisher(camera)
    says(bench, "camera", "nothing publishes it", 2)
    last_ns = last.sec * 10**9 + last.nanosec
    bench.until(lambda: last_ns in [s.start_stamp_ns for s in bench.stored().blind])

    grey = bench.frame(width=320, height=240, encoding="mono8", step=320, data=b"\x50" * 76800)
    camera = bench.camera(grey, qos=qos_profile_sensor_data)
    recovers(bench, camera, "camera", "no frames")
    bench.node.destroy_publisher(camera)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"width": 0, "height": 0}, "is empty"),
        ({"data": bytes(1000)}, "holds 1000"),
        ({"encoding": "rgba8"}, "check the driver's pixel format"),
        ({"encoding": "h264"}, "keyframe"),
    ],
    ids=["empty", "truncated", "wrongly labelled", "no video"],
)
def test_broken_frames_get_no_array_and_are_stored_as_blind(bench, camera, fields, words):
    sent = []

    def send():
        sent.append(bench.frame(**fields))
        camera.publish(sent[-1])

    says(bench, "camera", words, 1, send)
    is_stored_as_blind(bench, "rejected", send)
    assert bench.scores(camera, bench.frame(STRING)) == {"insulator": 200}
    answered = {array.header.frame_id for array in bench.arrays}
    assert answered.isdisjoint(frame.header.frame_id for frame in sent)


@pytest.mark.parametrize(("bgr", "words"), [((0, 0, 0), "all black"), (STRING, "frozen")])
def test_black_and_frozen_pictures_are_blind(bench, camera, bgr, words):
    frame = bench.frame(bgr)

    def send():
        camera.publish(bench.stamped(frame))

    says(bench, "camera", words, 2, send)
    is_stored_as_blind(bench, words, send)
    recovers(bench, camera, "camera", words)


@pytest.mark.parametrize(
    ("fault", "words", "stored"),
    [("throw", "CUDA error 700", "detection failed"), ("stall", "stalled", "stalled")],
)
def test_the_backend_fails_in_flight(bench, camera, folder, fault, words, stored):
    def send():
        camera.publish(bench.frame(STRING))

    (folder / "fault").write_text(fault)
    says(bench, "detector", words, 2, send)
    is_stored_as_blind(bench, stored, send)
    (folder / "fault").write_text("")
    recovers(bench, camera, "detector", words)


def test_a_message_that_rclpy_cannot_read_ends_nothing(bench, camera):
    from rclpy.serialization import serialize_message

    camera.publish(serialize_message(bench.frame()).replace(b"bgr8", b"bg\xff8"))
    says(bench, "camera", "frame rejected", 1)
    assert bench.scores(camera, bench.frame(STRING)) == {"insulator": 200}


def test_gps_turns_nan_is_lost_and_returns(bench, camera):
    from sensor_msgs.msg import NavSatFix

    gps = bench.node.create_publisher(NavSatFix, "fix", 10)

    def sending(latitude):
        def send():
            fix = NavSatFix(latitude=latitude, longitude=8.0)
            fix.status.status = 0
            gps.publish(bench.stamped(fix))
            camera.publish(bench.frame(STRING))

        return send

    def is_placed(report):
        return (report.levels["autopilot"], report.values["position"]) == (0, "known")

    bench.report(is_placed, sending(47.0))
    says(bench, "autopilot", "carries no valid value", 1, sending(float("nan")))
    says(bench, "autopilot", "nothing new", 1)
    bench.report(is_placed, sending(47.0))
    bench.node.destroy_publisher(gps)
    assert {point.latitude_deg for point in bench.stored().path} == {47.0}


def test_a_sensor_is_unreadable_and_then_hangs(bench, camera, folder):
    file, pipe = folder / "class/thermal/thermal_zone0/temp", folder / "pipe"
    file.write_text("hot")
    says(bench, "board", str(file), 1)
    os.mkfifo(pipe)
    os.link(pipe, folder / "link")
    (folder / "link").replace(file)
    says(bench, "board", "stopped answering", 1)
    assert bench.scores(camera, bench.frame(STRING)) == {"insulator": 200}
    (folder / "temp").write_text("60000")
    (folder / "temp").replace(file)
    pipe.write_text("60000")
    bench.report(lambda r: (r.levels["board"], r.values["temperature_max_c"]) == (0, "60.000"))


def test_after_all_that_every_frame_is_accounted_for(bench, camera):
    def adds_up(report):
        fates = sum(int(report.values[f"frames_{n}"]) for n in ("processed", "dropped", "rejected"))
        return int(report.values["frames_received"]) == fates

    bench.report(adds_up)
    bench.report(
        lambda report: report.levels["camera"] == 0, lambda: camera.publish(bench.frame(STRING))
    )


class Disk:
    """A real file system of one megabyte."""

    def __init__(self, path):
        self.path = path
        path.mkdir()
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m,ro", "tmpfs", path]).returncode:
            pytest.skip("mounting a small disk needs root")

    def close(self):
        subprocess.run(["umount", "--lazy", self.path], check=True)


def test_the_disk_is_read_only_and_later_full(start_node, tmp_path):
    with closing(Disk(tmp_path / "disk")) as disk:
        bench = start_node(inspections_dir=disk.path / "inspections", triggered="true")
        findings, camera = bench.findings(), bench.camera(bench.frame(NOTHING))

        def is_next_finding_saved():
            count = len(findings)
            bench.detect(camera, bench.frame(DEFECT))
            return bench.until(lambda: findings[count:])[0]["properties"]["saved"]

        def has_caught_up(report):
            return (report.levels["inspection"], report.values["findings_unsaved"]) == (0, "0")

        says(bench, "inspection", "ead-only", 2)
        assert not is_next_finding_saved()
        subprocess.run(["mount", "-o", "remount,rw", disk.path], check=True)
        bench.report(has_caught_up)
        assert is_next_finding_saved()

        with pytest.raises(OSError, match="No space"):
            (disk.path / "filler").write_bytes(bytes(2**20))
        assert not is_next_finding_saved()
        says(bench, "inspection", "full", 2)
        (disk.path / "filler").unlink()
        bench.report(has_caught_up)

        stored = read_inspection(next((disk.path / "inspections").iterdir()), pictures=True)
        assert [finding.id for finding in stored.findings] == [f["id"] for f in findings]
        assert all(finding.evidence.crop_jpeg for finding in stored.findings)
        assert bench.trigger("end_inspection").success


def test_a_damaged_model_is_named_and_a_damaged_engine_rebuilt(
    start_node, probe_model, tmp_path, monkeypatch
):
    pytest.importorskip("openvino")
    model = tmp_path / "model.onnx"
    model.write_bytes(probe_model.read_bytes()[:200])
    monkeypatch.setenv("INSULATOR_DETECTOR_CACHE", str(tmp_path / "cache"))
    bench = start_node(model=model, autostart="false", backend="openvino")
    assert not bench.transition("configure")
    says(bench, "detector", "model.onnx", 2)

    shutil.copy(probe_model, model)
    assert bench.transition("configure") and bench.transition("cleanup")
    (engine,) = (tmp_path / "cache").rglob("*.openvino")
    damaged = np.random.default_rng(0).bytes(engine.stat().st_size)
    engine.write_bytes(damaged)
    assert bench.transition("configure") and bench.transition("activate")
    assert bench.scores(bench.camera(), bench.frame(STRING)) == {"insulator": 200}
    assert engine.read_bytes() != damaged
    bench.until(
        lambda: any(f"{engine} is damaged" in r.messages["detector"] for r in bench.reports)
    )


def test_a_killed_node_carries_on_its_inspection_and_records_the_gap(start_node, tmp_path):
    features, stamps_ns = [], []
    for life in ("killed", "stopped"):
        bench = start_node(inspections_dir=tmp_path, run_id="flight", triggered="true")
        findings, camera = bench.findings(), bench.camera(bench.frame(NOTHING))
        bench.detect(camera, bench.frame(DEFECT))
        features += bench.until(findings.copy)
        stamps_ns.append(features[-1]["properties"]["stamp_ns"])
        bench.process.kill() if life == "killed" else bench.process.terminate()
        bench.process.wait()

    (folder,) = tmp_path.iterdir()
    stored = read_inspection(folder)
    assert [finding.id for finding in stored.findings] == [feature["id"] for feature in features]
    assert len(stored.findings) == 2 and stored.header.ended
    (gap,) = [stretch for stretch in stored.blind if not stretch.camera]
    assert stamps_ns[0] <= gap.start_stamp_ns < gap.end_stamp_ns <= stamps_ns[1]
    assert [file.name for file in folder.iterdir()] == ["inspection.db"]
