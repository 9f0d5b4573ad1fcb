"""From frames to findings on the topic and on the disk."""

import os
from pathlib import Path

import pytest

from insulator_detector.inspection.store import read_inspection

DEFECT, NOTHING = (200, 200, 0), (40, 40, 40)


@pytest.fixture(scope="module")
def bench(start_module_node, tmp_path_factory):
    towers = tmp_path_factory.mktemp("assets") / "towers.csv"
    towers.write_text("name,latitude,longitude\nT1,47.0001,8\nT2,47.01,8\n")
    return start_module_node(assets=towers, inspections_dir=None)


@pytest.fixture(scope="module")
def camera(bench):
    return bench.camera(bench.frame(NOTHING))


def test_a_hover_is_one_track_and_one_finding_saved_before_it_is_published(bench, camera):
    from sensor_msgs.msg import NavSatFix

    findings, gps = bench.findings(), bench.node.create_publisher(NavSatFix, "fix", 10)

    def hover(bgr):
        fix = NavSatFix(latitude=47.0, longitude=8.0, altitude=500.0)
        fix.status.status = 0
        gps.publish(bench.stamped(fix))
        camera.publish(bench.frame(bgr))

    bench.report(lambda report: report.values["position"] == "known", lambda: hover(NOTHING))
    (feature,) = bench.until(lambda: findings, lambda: hover(DEFECT))
    about = feature["properties"]
    (stored,) = read_inspection(Path(about["inspection"]), pictures=True).findings
    assert (stored.id, stored.confirmed, about["saved"]) == (feature["id"], True, True)
    assert stored.evidence.crop_jpeg
    assert feature["geometry"] == {"type": "Point", "coordinates": pytest.approx([8, 47])}
    assert (about["class_name"], about["method"], about["asset"]) == ("broken", "vehicle", "T1")

    array = bench.detect(camera, bench.frame(DEFECT))
    ids = {found.results[0].hypothesis.class_id: found.id for found in array.detections}
    assert ids == {"insulator": str(about["string_id"]), "broken": str(feature["id"])}
    assert bench.report(each=lambda: hover(DEFECT)).values["findings"] == "1"
    assert len(findings) == 1


def test_camera_info_that_was_published_once_is_read(bench):
    from rclpy.qos import DurabilityPolicy, QoSProfile
    from sensor_msgs.msg import CameraInfo

    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    info = CameraInfo(width=128, height=64, k=[90.0, 0.0, 64.0, 0.0, 90.0, 32.0, 0.0, 0.0, 1.0])
    assert bench.report().values["camera_info"] == "none"
    bench.node.create_publisher(CameraInfo, "camera/camera_info", latched).publish(info)
    bench.report(lambda r: r.values["camera_info"] == f"{bench.namespace}/camera/camera_info")


def test_services_end_and_start_inspections_and_a_pause_is_blind(bench, camera):
    first = bench.trigger("end_inspection")
    assert first.success and read_inspection(Path(first.message)).header.ended
    assert Path(first.message).parent == Path(os.environ["INSULATOR_DETECTOR_INSPECTIONS"])
    assert "no inspection is open" in bench.trigger("end_inspection").message

    findings = bench.findings()
    bench.until(lambda: findings)
    count = len(findings)
    bench.until(lambda: findings[count:], lambda: camera.publish(bench.frame(DEFECT)))
    assert not findings[-1]["properties"]["saved"]

    second = bench.trigger("start_inspection")
    assert second.success and second.message != first.message
    bench.report(lambda report: report.values["folder"] == second.message)
    assert bench.transition("deactivate")
    assert "activate it first" in bench.trigger("start_inspection").message
    bench.until(lambda: any("inactive" in stretch.cause for stretch in bench.stored().blind))
    assert bench.transition("cleanup")
    assert bench.stored().header.ended
