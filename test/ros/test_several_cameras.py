"""Cameras that share one detector: video, and a railway's triggered bursts."""

import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from insulator_detector.inspection.store import read_inspection

DEFECT, NOTHING = (200, 200, 0), (40, 40, 40)
SIDES = ("left", "right")
# While the file named by HOLD exists, this node's detector waits, and says so in that file.
HOLDING_NODE = """
import os, pathlib, time
from insulator_detector.detection.detector import Detector
from insulator_detector.ros.main import main
hold = pathlib.Path(os.environ["HOLD"])
def holding(self, *arguments, detect=Detector.detect):
    if hold.exists():
        hold.write_text("held")
    while hold.exists():
        time.sleep(0.01)
    return detect(self, *arguments)
Detector.detect = holding
main()
"""


@pytest.fixture
def start_holding(start_node, tmp_path):
    def start(config, **parameters):
        command = ("env", f"HOLD={tmp_path / 'hold'}", sys.executable, "-c", HOLDING_NODE)
        return start_node(config, command, **parameters), tmp_path / "hold"

    return start


def connect(bench, name):
    """A camera that has been answered, and the arrays that answer it from then on."""
    from sensor_msgs.msg import Image
    from vision_msgs.msg import Detection2DArray

    camera = bench.node.create_publisher(Image, f"{name}/image", 50)
    arrays = bench.listen(Detection2DArray, f"insulator_detector/{name}/detections")
    bench.until(lambda: arrays, lambda: camera.publish(bench.frame(NOTHING)))
    last = bench.frame(NOTHING)
    camera.publish(last)
    bench.until(lambda: arrays[-1].header == last.header)
    arrays.clear()
    return camera, arrays


def hold_detector(bench, hold, camera):
    hold.touch()
    camera.publish(bench.frame(NOTHING))
    bench.until(hold.read_text)


def test_a_burst_waits_in_a_bounded_queue_and_its_overflow_is_blind(start_holding):
    from nav_msgs.msg import Odometry

    bench, hold = start_holding(
        "railway.yaml",
        image_topic="left/image,right/image,top/image",
        queue_frames=4,
        railway_line="L7",
        railway_start_km=41.5,
    )
    findings = bench.findings()
    (left, left_arrays), (right, right_arrays) = connect(bench, "left"), connect(bench, "right")
    report = bench.report(lambda report: report.levels["camera top"] == 2)
    assert "nothing publishes it" in report.messages["camera top"]
    assert report.levels["camera right"] == 0
    before = {name: int(report.by_status[f"camera {name}"]["frames_received"]) for name in SIDES}

    hold_detector(bench, hold, right)
    bursts = {"left": [bench.frame(DEFECT) for _ in range(7)], "right": [bench.frame(DEFECT)]}
    for name, camera in (("left", left), ("right", right)):
        for frame in bursts[name]:
            camera.publish(frame)

    def has_all(report):
        received = [int(report.by_status[f"camera {name}"]["frames_received"]) for name in SIDES]
        return received == [before["left"] + 7, before["right"] + 2]

    report = bench.report(has_all)
    assert (report.levels["camera left"], report.levels["camera right"]) == (2, 0)
    assert "the queue overflowed" in report.messages["camera left"]

    hold.unlink()
    bench.until(lambda: (len(left_arrays), len(right_arrays), len(findings)) == (4, 2, 5))
    assert [array.header for array in left_arrays] == [f.header for f in bursts["left"][3:]]
    # The right camera did not wait for the whole of the left one's burst.
    assert "right" in [feature["properties"]["camera"] for feature in findings[:2]]

    odometer = bench.node.create_publisher(Odometry, "odometry", 10)

    def stand_at_a_post():
        odometer.publish(bench.stamped(Odometry()))
        right.publish(bench.frame(DEFECT))

    bench.until(lambda: findings[-1]["properties"]["railway"]["kilometre"], stand_at_a_post)
    place = findings[-1]["properties"]["railway"]
    assert (place["line"], place["kilometre"], findings[-1]["geometry"]) == ("L7", 41.5, None)

    def stamp_ns(frame):
        return frame.header.stamp.sec * 10**9 + frame.header.stamp.nanosec

    stored = read_inspection(Path(bench.trigger("end_inspection").message))
    overflows = [s for s in stored.blind if "overflow" in s.cause and s.camera == "left"]
    assert overflows[-1].end_stamp_ns == stamp_ns(bursts["left"][2])
    assert any(s.start_stamp_ns <= stamp_ns(bursts["left"][0]) <= s.end_stamp_ns for s in overflows)
    assert {stretch.camera for stretch in stored.blind if "no frames" in stretch.cause} >= {"top"}


def h264_packets(blues, keyframe_every):
    av = pytest.importorskip("av")
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.framerate = 128, 64, "yuv420p", 30
    encoder.options = {"tune": "zerolatency", "x264-params": f"keyint={keyframe_every}:scenecut=0"}
    pictures = [np.full((64, 128, 3), (blue, 30, 30), np.uint8) for blue in blues]
    frames = [av.VideoFrame.from_ndarray(picture, "bgr24") for picture in pictures]
    return [bytes(packet) for frame in (*frames, None) for packet in encoder.encode(frame)]


def test_h264_is_decoded_whole_while_frames_drop_and_resumes_at_a_keyframe(start_holding):
    blues = range(90, 250, 8)
    packets = h264_packets(blues, keyframe_every=8)
    bench, hold = start_holding("uav.yaml")
    camera = bench.camera(bench.compressed(packets[0], "h264"))

    def send(*numbers):
        frames = [bench.compressed(packets[number], "h264") for number in numbers]
        for frame in frames:
            camera.publish(frame)
        return [frame.header for frame in frames]

    def blue_of(header):
        array = bench.until(lambda: next((a for a in bench.arrays if a.header == header), None))
        return pytest.approx(array.detections[0].results[0].hypothesis.score * 255, abs=4)

    assert blue_of(*send(0)) == blues[0]
    hold.touch()
    send(1)
    bench.until(hold.read_text)
    dropped = int(bench.report().values["frames_dropped"])
    newest = send(2, 3, 4, 5, 6)[-1]
    bench.report(lambda report: int(report.values["frames_dropped"]) == dropped + 4)
    hold.unlink()
    assert blue_of(newest) == blues[6]

    assert blue_of(send(7, 8, 9)[-1]) == blues[9]
    after_loss = send(11, 12, 13, 14, 15)
    bench.report(lambda report: "waits for the next keyframe" in report.messages["camera"])
    assert blue_of(send(16, 17)[-1]) == blues[17]
    assert not [array for array in bench.arrays if array.header in after_loss]


def test_stills_that_are_lost_on_the_way_are_counted_and_blind(start_node):
    from rclpy.qos import QoSProfile, ReliabilityPolicy

    bench = start_node("railway.yaml", queue_frames=1)
    camera = bench.camera(qos=QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT))
    bench.detect(camera, bench.frame(NOTHING))
    before = bench.report().values
    if before["frames_lost"] == "unavailable":
        pytest.skip("ROS 2 Humble's rclpy gives no sequence numbers")
    # While the node is stopped, nothing empties its end of the transport.
    bench.process.send_signal(signal.SIGSTOP)
    frame = bench.frame(NOTHING)
    for _ in range(3000):
        camera.publish(bench.stamped(frame))
    bench.process.send_signal(signal.SIGCONT)
    sent = [3000]

    def send():
        sent[0] += 1
        camera.publish(bench.frame(NOTHING))

    bench.report(lambda report: report.values["frames_lost"] != before["frames_lost"], send)
    bench.detect(camera, bench.frame(NOTHING))

    def total(values):
        return int(values["frames_received"]) + int(values["frames_lost"])

    bench.report(lambda report: total(report.values) == total(before) + sent[0] + 1)
    assert "frames were lost on the way, so stills went unexamined" in bench.log
    bench.until(lambda: any("lost on the way" in s.cause for s in bench.stored().blind))
