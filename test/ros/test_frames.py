"""Frames in and detections out. The probe model's scores are the pixel values that it was given."""

import sys

import cv2
import numpy as np
import pytest

BGR = (200, 120, 80)
SEEN = {"insulator": 200, "broken": 120, "flashover": 80}
GREY = dict.fromkeys(SEEN, 130)
Y, U, V = 117, 168, 105  # BGR in BT.601 with limited range, which gives back:
FROM_YUV = {"insulator": 198, "broken": 121, "flashover": 81}
# Given a path as frame_id, this node makes the file and holds the frame until the file is gone.
HOLDING_NODE = """
import pathlib, time
from insulator_detector.pipeline.processing import Pipeline
from insulator_detector.ros.main import main
def holding(self, frame, *rest, process=Pipeline.process):
    if (hold := pathlib.Path(frame.frame_id)).is_absolute():
        hold.touch()
        while hold.exists():
            time.sleep(0.01)
    return process(self, frame, *rest)
Pipeline.process = holding
main()
"""


def tiled(tile, dtype=np.uint8):
    """The rows of a 128x64 frame, from the samples of a 2x2 block of pixels."""
    return np.tile(np.array(tile, dtype), (32, 64)).view(np.uint8)


def packed(*samples, dtype=np.uint8):
    return tiled([samples * 2] * 2, dtype)


def planar(first, second):
    return np.vstack([packed(Y), tiled([[first, second]])])


def bayer(order, dtype=np.uint8, gain=1):
    return tiled(np.reshape([BGR["bgr".index(c)] * gain for c in order], (2, 2)), dtype)


ENCODINGS = [
    ("bgr8", 0, packed(*BGR), SEEN),
    ("rgb8", 0, packed(*BGR[::-1]), SEEN),
    ("bgra8", 0, packed(*BGR, 9), SEEN),
    ("rgba8", 0, packed(*BGR[::-1], 9), SEEN),
    ("mono8", 0, packed(130), GREY),
    ("mono16", 0, packed(0x8240, dtype="<u2"), GREY),
    ("mono16", 1, packed(0x8240, dtype=">u2"), GREY),
    ("yuv422_yuy2", 0, tiled([[Y, U, Y, V]] * 2), FROM_YUV),
    ("yuyv", 0, tiled([[Y, U, Y, V]] * 2), FROM_YUV),
    ("yuv422", 0, tiled([[U, Y, V, Y]] * 2), FROM_YUV),
    ("uyvy", 0, tiled([[U, Y, V, Y]] * 2), FROM_YUV),
    ("nv12", 0, planar(U, V), FROM_YUV),
    ("nv21", 0, planar(V, U), FROM_YUV),
    *((f"bayer_{order}8", 0, bayer(order), SEEN) for order in ("rggb", "bggr", "gbrg", "grbg")),
    ("bayer_rggb16", 1, bayer("rggb", ">u2", 256), SEEN | {"insulator": 199}),
]


@pytest.mark.parametrize(
    ("encoding", "big_endian", "rows", "expected"), ENCODINGS, ids=[e[0] for e in ENCODINGS]
)
def test_each_encoding_with_padded_rows_reaches_the_model(
    bench, camera, encoding, big_endian, rows, expected
):
    padded = np.pad(rows, ((0, 0), (0, 6)), constant_values=255)
    frame = bench.frame(
        encoding=encoding, is_bigendian=big_endian, step=padded.shape[1], data=padded.tobytes()
    )
    assert bench.scores(camera, frame) == expected


@pytest.mark.parametrize(("width", "height"), [(64, 64), (1920, 1080), (480, 640), (1920, 1440)])
def test_boxes_are_in_source_pixels_as_the_size_changes(bench, camera, width, height):
    frame = bench.frame((255, 0, 0), width=width, height=height)
    (detection,) = bench.detect(camera, frame).detections
    box, side = detection.bbox, max(width, height)
    assert (box.center.position.x, box.center.position.y) == pytest.approx((width / 2, height / 2))
    assert (box.size_x, box.size_y) == pytest.approx((side / 2, side / 4))
    assert detection.header == frame.header


def test_an_empty_frame_gets_an_empty_array_with_its_header(bench, camera):
    assert len(bench.detect(camera, bench.frame(BGR)).detections) == 3
    frame = bench.frame((0, 0, 0))
    array = bench.detect(camera, frame)
    assert (array.header, list(array.detections)) == (frame.header, [])


def test_odd_stamps_warn_and_lose_no_frame(bench, camera):
    before = int(bench.report().values["odd_stamps"])
    for seconds in (lambda now: now + 3600, lambda now: now - 1, lambda now: 0, lambda now: 5):
        frame = bench.frame(BGR)
        frame.header.stamp.sec, frame.header.stamp.nanosec = seconds(frame.header.stamp.sec), 0
        assert bench.scores(camera, frame) == SEEN
    report = bench.report()
    assert int(report.values["odd_stamps"]) == before + 4
    assert report.levels["camera"] >= 1
    for cause in ("in the future", "run backwards", "are zero", "s old"):
        assert cause in report.messages["camera"]
    # None of them may pass for a latency.
    assert 0 < float(report.values["stamp_latency_p99_ms"]) < 60_000


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"encoding": "32FC1"}, "camera", "'32FC1' is not supported"),
        ({"data": b"cut"}, "camera", "holds 3"),
        ({"width": 0, "height": 0}, "camera", "is empty"),
        ({"bgr": (13, 13, 13)}, "detector", "NaN"),
    ],
)
def test_a_bad_frame_is_counted_and_explained_and_the_node_goes_on(
    bench, camera, fields, status, cause
):
    before = int(bench.report().values["frames_rejected"])
    bad = bench.frame(**fields)
    camera.publish(bad)
    report = bench.report(lambda report: int(report.values["frames_rejected"]) == before + 1)
    assert cause in report.messages[status]
    assert report.levels[status] >= 1
    assert bench.scores(camera, bench.frame(BGR)) == SEEN
    assert bad.header not in [array.header for array in bench.arrays]
    bench.until(lambda: cause in bench.log)


def test_a_busy_node_keeps_taking_frames_and_answers_the_newest(start_node, tmp_path):
    bench = start_node(command=(sys.executable, "-c", HOLDING_NODE))
    camera = bench.camera()

    def counts(report):
        return [int(report.values[f"frames_{n}"]) for n in ("received", "processed", "dropped")]

    held, hold = bench.frame(), tmp_path / "hold"
    held.header.frame_id = str(hold)
    camera.publish(held)
    bench.until(hold.exists)
    received, processed, dropped = counts(bench.report())
    assert received == processed + dropped + 1
    waiting = [bench.frame() for _ in range(4)]
    for frame in waiting:
        camera.publish(frame)
    bench.report(lambda report: counts(report) == [received + 4, processed, dropped + 3])

    hold.unlink()
    bench.until(lambda: bench.arrays[-1].header == waiting[-1].header)
    assert bench.arrays[-2].header == held.header
    bench.report(lambda report: counts(report) == [received + 4, processed + 2, dropped + 3])


def test_pictures_are_drawn_only_while_someone_subscribes(bench, camera):
    from sensor_msgs.msg import CompressedImage

    bench.detect(camera, bench.frame(BGR))
    assert bench.report().values["frames_annotated"] == "0"
    pictures = []
    topic = "insulator_detector/annotated/compressed"
    viewer = bench.node.create_subscription(CompressedImage, topic, pictures.append, 1)
    frame = bench.frame((255, 0, 0), width=1920, height=1080)
    bench.until(lambda: pictures, each=lambda: camera.publish(frame))
    bench.node.destroy_subscription(viewer)

    assert pictures[0].header == frame.header
    picture = cv2.imdecode(np.frombuffer(pictures[0].data, np.uint8), cv2.IMREAD_COLOR)
    assert picture.shape == (720, 1280, 3)
    box_edge, background = picture[360, 320], picture[360, 100]
    assert box_edge[1] > 100 > background[1]

    def a_frame_goes_undrawn():
        drawn = bench.report().values["frames_annotated"]
        bench.detect(camera, bench.frame(BGR))
        # The second report, by when a picture that was under way has been counted.
        bench.report()
        return bench.report().values["frames_annotated"] == drawn != "0"

    # The node learns a moment later that the viewer has left.
    bench.until(a_frame_goes_undrawn)


def test_the_generated_vision_msgs_is_the_released_type(bench):
    topic = f"{bench.namespace}/insulator_detector/detections"
    (publisher,) = bench.until(lambda: bench.node.get_publishers_info_by_topic(topic))
    if not hasattr(publisher, "topic_type_hash"):
        pytest.skip("ROS 2 Humble has no type hashes")
    assert str(publisher.topic_type_hash) == (
        "RIHS01_214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968"
    )
