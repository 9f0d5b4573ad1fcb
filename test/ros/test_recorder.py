import signal

import pytest

from insulator_detector.evaluation.replay import Request, replay
from insulator_detector.frames.bags.reader import BagReader
from insulator_detector.frames.bags.types import MessageTypes, stored_types
from insulator_detector.inspection.store import read_inspection
from insulator_detector.pipeline.settings import Settings


@pytest.mark.parametrize("name", ["CameraInfo", "Imu", "NavSatFix", "Range"])
def test_definitions_are_those_of_the_installed_types(ros, name):
    from insulator_detector.ros.recorder import _definition

    name = f"sensor_msgs/msg/{name}"
    ours = stored_types(name, _definition(name))
    assert ours.hash_rihs01(name) in {
        MessageTypes(humble=humble).store.hash_rihs01(name) for humble in (False, True)
    }


def test_a_recorded_flight_replays_to_a_placed_finding(start_node, probe_model, tmp_path):
    from sensor_msgs.msg import CameraInfo, NavSatFix

    bench = start_node(record=True, record_fps=30.0, inspections_dir=tmp_path)
    camera = bench.camera()
    gps = bench.node.create_publisher(NavSatFix, "gps/fix", 10)
    info = bench.node.create_publisher(CameraInfo, "camera/camera_info", 10)
    bench.until(lambda: gps.get_subscription_count() and info.get_subscription_count())
    fix, sent = NavSatFix(latitude=47.0, longitude=8.0), []
    fix.status.status = 0

    def fly():
        gps.publish(bench.stamped(fix))
        info.publish(bench.stamped(CameraInfo(width=128, height=64)))
        sent.append(bench.frame((200, 100 + len(sent) % 50, 0)))
        camera.publish(sent[-1])

    before = len(bench.arrays)
    bench.report(lambda report: int(report.values["recorded_frames"]) > before + 20, fly)
    bench.process.send_signal(signal.SIGINT)
    assert bench.process.wait(60) == 0

    (folder,) = (tmp_path / "recordings").iterdir()
    with BagReader(folder) as bag:
        assert {topic.removeprefix(bench.namespace) for topic in bag.topics} == {
            "/camera/image_raw/compressed",
            "/camera/camera_info",
            "/gps/fix",
            "/insulator_detector/detections",
        }
        *_, last = bag.messages([f"{bench.namespace}/insulator_detector/detections"])
        assert [one.results[0].hypothesis.class_id for one in last[2].detections] == [
            "insulator",
            "broken",
        ]
    report = replay(Request(folder, tmp_path / "out", Settings(model=str(probe_model)))).report
    assert report["frames"] > 20 and not report["damage"] and not report["warnings"]
    places = [one.position for one in read_inspection(tmp_path / "out").findings if one.position]
    assert places[0].latitude_deg == pytest.approx(47)
