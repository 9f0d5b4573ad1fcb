"""`replay` as users run it. The probe scores a frame by the colour of its centre."""

import json
import shutil
import subprocess
import sys
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from rosbags import rosbag1
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore
from typer.testing import CliRunner

from insulator_detector.cli.app import app
from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets import load_dataset
from insulator_detector.frames.bags.reader import BagReader
from insulator_detector.frames.bags.types import DETECTIONS, header
from insulator_detector.frames.bags.writer import BagWriter
from insulator_detector.inspection.store import read_inspection

START_NS, STEP_NS, LATE_NS = 1_700_000_000_123_456_789, 10**8, 30_000_000
BROKEN = [0.8, 0.8, 0.8, 0.8, 0.6, 0.4, 0.2, 0.1, 0.0, 0.0]
IS_BROKEN = [True, True, True, True, False, True, True, False, False, False]
BOX = [32, 48, 64, 32]
CAMERA = "/camera/image_raw/compressed"


def picture(index, broken=None):
    image = np.random.default_rng(index).integers(0, 255, (128, 128, 3), dtype=np.uint8)
    image[56:72, 56:72] = 230, round(255 * (BROKEN[index] if broken is None else broken)), 0
    return image


def stamp(index):
    return START_NS + index * STEP_NS


def flight(folder, storage="mcap", topics=(CAMERA,), spoilt=(), stamp=stamp):
    with BagWriter(folder, storage=storage) as bag:
        for index in range(len(BROKEN)):
            head, time_ns = header(stamp(index), "eye"), START_NS + index * STEP_NS + LATE_NS
            place = {"latitude": 47 + index * 1e-6, "longitude": 8.0, "altitude": 500.0}
            bag.write(
                "/gps/fix", time_ns, bag.make("sensor_msgs/msg/NavSatFix", header=head, **place)
            )
            data = b"junk" if index in spoilt else cv2.imencode(".png", picture(index))[1]
            for topic in topics:
                frame = bag.make("sensor_msgs/msg/CompressedImage", header=head, data=data)
                bag.write(topic, time_ns, frame)
            box = {"center": {"position": {"x": 64, "y": 64}}, "size_x": 64, "size_y": 32}
            boxes = [
                {"results": [{"hypothesis": {"class_id": name}}], "bbox": box}
                for name in ["insulator", "broken"][: 1 + IS_BROKEN[index]]
            ]
            bag.write("/truth", time_ns, bag.make(DETECTIONS, header=head, detections=boxes))
    return folder


def coco(path, indices=range(10), key=lambda index: {"stamp_ns": stamp(index)}):
    images = [{"id": index} | key(index) for index in indices]
    boxes = [
        {"image_id": image["id"], "category_id": category, "bbox": BOX}
        for index, image in zip(indices, images, strict=True)
        for category in [7, 3][: 1 + IS_BROKEN[index]]
    ]
    categories = [{"id": 3, "name": "broken"}, {"id": 7, "name": "insulator"}]
    path.write_text(json.dumps({"images": images, "annotations": boxes, "categories": categories}))
    return path


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def bag(tmp_path):
    return flight(tmp_path / "bag")


@pytest.fixture
def replay(probe_model, tmp_path):
    def run(bag, *arguments, out="out", status=0, model=probe_model):
        chosen = ["--model", model, "--backend", "onnxruntime"] if model else []
        result = invoke("replay", bag, "--out", tmp_path / out, *chosen, "--json", *arguments)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout)

    return run


def arrays(folder):
    with AnyReader([folder / "detections"]) as reader:
        return [
            (c.topic, t, reader.deserialize(data, c.msgtype)) for c, t, data in reader.messages()
        ]


def test_every_frame_gets_its_boxes_and_the_reports_follow(replay, bag, tmp_path):
    report = replay(bag)
    assert (report["frames"], report["detections"]["broken"]) == (10, 6)
    written = arrays(tmp_path / "out")
    assert [(topic, time_ns) for topic, time_ns, _ in written] == [
        ("/insulator_detector/detections", stamp(index) + LATE_NS) for index in range(10)
    ]
    first = written[0][2]
    assert (first.header.stamp.nanosec, first.header.frame_id) == (123_456_789, "eye")
    string, defect = first.detections
    assert (defect.results[0].hypothesis.class_id, defect.bbox.size_x) == ("broken", 64)
    assert string.id == written[9][2].detections[0].id != defect.id
    (finding,) = read_inspection(tmp_path / "out").findings
    assert finding.position.latitude_deg == pytest.approx(47, abs=1e-4)
    assert report["report"] == str(tmp_path / "out/report.html")
    assert "broken" in (tmp_path / "out/findings.csv").read_text()


def test_results_are_the_same_twice_in_either_storage_and_with_labels(replay, bag, tmp_path):
    replay(bag, out="a/out")
    replay(bag, "--labels", "/truth", out="b/out")
    shutil.rmtree(bag)
    replay(flight(bag, "sqlite3"), out="c/out")
    for name in (
        "detections/detections_0.mcap",
        "findings.geojson",
        "findings.csv",
        "findings.kml",
    ):
        assert len({(tmp_path / run / "out" / name).read_bytes() for run in "abc"}) == 1, name
    assert len({(tmp_path / run / "out/replay.json").read_bytes() for run in "ac"}) == 1


def test_the_figures_are_those_of_evaluate(replay, bag, tmp_path, probe_model):
    for index in range(10):
        cv2.imwrite(str(tmp_path / f"{stamp(index)}.png"), picture(index))
    labels = coco(tmp_path / "labels.json", key=lambda i: {"file_name": f"{stamp(i)}.png"})
    photos = json.loads(invoke("evaluate", labels, "--model", probe_model, "--json").stdout)
    frames = replay(bag, "--labels", labels)
    assert 0.5 < frames["map50"] < 1
    for key in photos.keys() - {"data", "backend", "computed_in"}:
        assert frames[key] == photos[key], key
    assert replay(bag, "--labels", "/truth", out="topic")["map50"] == frames["map50"]


@pytest.mark.parametrize(
    "key",
    [
        lambda index: {"stamp_ns": float(stamp(index))},
        lambda index: {"stamp": stamp(index) / 1e9},
        lambda index: {"stamp": header(stamp(index))["stamp"]},
        lambda index: {"id": stamp(index), "file_name": f"frame_{index:06d}.jpg"},
        lambda index: {"file_name": f"12345678-camera_{stamp(index)}_jpg.rf.0a1b.jpg"},
    ],
)
def test_unlabelled_frames_are_not_counted_as_empty(replay, bag, tmp_path, key):
    report = replay(bag, "--labels", coco(tmp_path / "labels.json", [3, 5, 9], key))
    assert (report["frames"], report["photos"], report["map50"]) == (10, 3, 1)
    assert report["classes"]["broken"]["precision"]["of"] == 2


def test_bad_labels_are_refused_with_the_cause(replay, bag, tmp_path):
    late = coco(tmp_path / "late.json", key=lambda index: {"stamp_ns": stamp(index) + LATE_NS})
    small = coco(
        tmp_path / "small.json", key=lambda i: {"stamp": stamp(i), "width": 9, "height": 9}
    )
    twice = coco(tmp_path / "twice.json", key=lambda index: {"stamp_ns": START_NS})
    for labels, cause in (
        ("/absent", "or one of /truth"),
        (small, "lies outside"),
        (twice, "the same stamp"),
        (late, "give header stamps"),
    ):
        with pytest.raises(InputError, match=cause):
            replay(bag, "--labels", labels)
        assert not (tmp_path / "out").exists()


def test_limits_set_the_exit_status(replay, bag):
    met = replay(bag, "--labels", "/truth", "--min-map50", 0.9, "--max-false-alarm-rate", 0.25)
    assert met["failed"] == []
    limits = "--min-map50", 0.999, "--min-defect-recall", 0.8, "--max-false-findings", 5
    failed = replay(bag, "--labels", "/truth", *limits, out="failed", status=3)["failed"]
    assert len(failed) == 2 and "--min-map50 0.999" in failed[0] and "cannot show" in failed[1]
    with pytest.raises(InputError, match="add --labels"):
        replay(bag, "--min-map50", 0.5, out="blind")
    with pytest.raises(InputError, match="fraction from 0 to 1"):
        replay(bag, "--labels", "/truth", "--min-map50", 90, out="percent")


def test_two_models_are_compared_on_the_same_frames(bag, tmp_path, probe_model):
    models = "--model", probe_model, "--against", probe_model, "--backend", "onnxruntime"
    text = invoke("replay", bag, "--out", tmp_path / "out", "--labels", "/truth", *models).stdout
    assert "+0.000 (+0.000 to +0.000)" in text and (tmp_path / "out/against/report.html").exists()


def test_exported_frames_are_labels_for_replay_and_a_set_for_train(replay, bag, tmp_path):
    assert replay(bag, "--export-frames", "--export-every-s", 0.2)["exported_frames"] == 5
    frames = tmp_path / "out/frames"
    assert replay(bag, "--labels", frames, out="own")["map50"] == 1
    document = json.loads((frames / "val.json").read_text())
    document["annotations"].append({"image_id": 5, "category_id": 2, "bbox": [1, 1, 9, 9]})
    (frames / "val.json").write_text(json.dumps(document))
    corrected = replay(bag, "--labels", frames, out="corrected")
    assert (corrected["photos"], corrected["defects_found"]["share"]) == (5, 0.75)
    dataset = load_dataset(frames)
    assert [len(image.class_ids) for image in dataset.split("train")] == [2, 2, 2, 1]
    assert [len(image.class_ids) for image in dataset.split("val")] == [2]


def test_a_single_named_camera_has_the_nodes_topic(replay, bag, tmp_path):
    replay(bag, "--topic", "left=/camera/image_raw")
    with BagReader(tmp_path / "out/detections") as written:
        assert list(written.topics) == ["/insulator_detector/left/detections"]


def test_exported_frames_say_when_the_setting_marks_them_synthetic(replay, bag, tmp_path):
    replay(bag, "--export-frames", "--set", "synthetic=true")
    assert "synthetic frames" in (tmp_path / "out/frames/train.json").read_text()


def test_the_video_has_every_frame_at_its_time(replay, bag, tmp_path):
    replay(bag, "--video")
    with av.open(str(tmp_path / "out/annotated.mp4")) as video:
        times_s = [frame.time for frame in video.decode(video=0)]
    assert times_s == pytest.approx(np.arange(10) / 10, abs=0.002)


def test_several_cameras_are_listed_and_then_replayed_together(replay, tmp_path):
    bag = flight(
        tmp_path / "bag", topics=("/left/image", "/right/image", "/x/annotated/compressed")
    )
    with pytest.raises(InputError, match=r"cameras: /left/image \(10 frames\), /right/image \(10"):
        replay(bag)
    assert replay(bag, "--topic", "right/image", out="one")["frames"] == 10
    labels = coco(tmp_path / "labels.json", key=lambda i: {"stamp_ns": stamp(i), "camera": "left"})
    report = replay(bag, "--topic", "all", "--set", "triggered=true", "--labels", labels)
    assert (report["frames"], report["photos"]) == (20, 10)
    assert {topic for topic, _, _ in arrays(tmp_path / "out")} == {
        "/insulator_detector/left/detections",
        "/insulator_detector/right/detections",
    }
    assert {one.camera for one in read_inspection(tmp_path / "out").findings} == {"left", "right"}


def test_the_nodes_own_file_sets_up_the_replay(replay, tmp_path, probe_model):
    bag = flight(tmp_path / "bag", topics=("/uav/main/image/compressed", "/uav/fpv/image"))
    own = {"model": str(probe_model), "image_topic": "main/image", "min_score": 0.7}
    params = tmp_path / "uav.yaml"
    params.write_text(json.dumps({"uav": {"insulator_detector": {"ros__parameters": own}}}))
    report = replay(bag, "--params", params, model=None)
    assert report["cameras"] == {"camera": "/uav/main/image/compressed"}
    assert report["detections"]["broken"] == 4
    lower = replay(bag, "--params", params, "--set", "min_score=0.5", model=None, out="lower")
    assert lower["detections"]["broken"] == 5


def test_bad_frames_are_a_blind_stretch_and_get_no_empty_array(replay, tmp_path):
    report = replay(flight(tmp_path / "bag", spoilt=(0, 4, 5)))
    assert (report["frames"], report["rejected_frames"], len(arrays(tmp_path / "out"))) == (7, 3, 7)
    assert "3 of the frames could not be examined" in report["warnings"][0]
    stretches = read_inspection(tmp_path / "out").blind
    assert [(one.start_stamp_ns, one.end_stamp_ns) for one in stretches] == [
        (stamp(0), stamp(1)),
        (stamp(4), stamp(6)),
    ]
    with pytest.raises(InputError, match=r"no frame of .* can be decoded"):
        replay(flight(tmp_path / "junk", spoilt=range(10)), out="nothing")
    assert not (tmp_path / "nothing").exists()


def test_frames_without_stamps_take_the_bags_time(replay, tmp_path):
    replay(flight(tmp_path / "bag", stamp=lambda index: 0))
    assert read_inspection(tmp_path / "out").findings[0].first_stamp_ns == START_NS + LATE_NS


def test_a_cut_bag_is_reported_and_passes_no_limit_on_the_rest(replay, bag, tmp_path):
    file = bag / "bag_0.mcap"
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 55 // 100])
    report = replay(bag)
    assert report["frames"] == 5 and "s into the bag" in report["damage"][0]
    assert "cut short" in (tmp_path / "out/report.html").read_text()
    labels = coco(tmp_path / "labels.json")
    replay(bag, "--labels", labels, "--min-map50", 0.1, out="gated", status=3)


def test_h264_with_reordered_frames_keeps_every_frame_and_stamp(replay, tmp_path):
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt = 128, 128, "yuv420p"
    encoder.time_base, encoder.options = Fraction(1, 10), {"x264-params": "b-adapt=0:scenecut=0"}
    frames = [av.VideoFrame.from_ndarray(picture(index), format="bgr24") for index in range(10)]
    for index, frame in enumerate(frames):
        frame.pts = index
    packets = [packet for frame in [*frames, None] for packet in encoder.encode(frame)]
    with BagWriter(tmp_path / "bag") as bag:
        for index, packet in enumerate(packets):
            fields = {"timestamp": header(stamp(packet.pts))["stamp"], "data": bytes(packet)}
            video = bag.make("foxglove_msgs/msg/CompressedVideo", format="h264", **fields)
            bag.write("/video", stamp(index), video)
    report = replay(tmp_path / "bag", "--labels", coco(tmp_path / "labels.json"))
    assert report["frames"] == report["photos"] == 10 and report["defects_found"]["count"] == 5


def test_a_ros_1_bag_gives_the_same_boxes_and_its_calibration(replay, bag, tmp_path):
    store = get_typestore(Stores.ROS1_NOETIC)
    with BagReader(bag) as reader, rosbag1.Writer(tmp_path / "old.bag") as writer:
        kinds = {CAMERA: reader.topics[CAMERA], "/camera/camera_info": "sensor_msgs/msg/CameraInfo"}
        image, info = (writer.add_connection(*pair, typestore=store) for pair in kinds.items())
        for _, time_ns, message in reader.messages([CAMERA]):
            message.header = store.types["std_msgs/msg/Header"](0, message.header.stamp, "eye")
            writer.write(image, time_ns, store.serialize_ros1(message, image.msgtype))
        roi = store.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
        matrices = np.zeros(5), np.eye(3).ravel(), np.zeros(9), np.zeros(12)
        message = store.types[info.msgtype](message.header, 128, 128, "", *matrices, 0, 0, roi)
        writer.write(info, time_ns, store.serialize_ros1(message, info.msgtype))
    assert replay(tmp_path / "old.bag", out="old")["warnings"] == []
    replay(bag)
    name = "detections/detections_0.mcap"
    assert (tmp_path / "old" / name).read_bytes() == (tmp_path / "out" / name).read_bytes()
    settings = read_inspection(tmp_path / "old").header.settings
    assert settings["camera_info_topic"] == "camera=/camera/camera_info"


def test_a_rendered_flight_is_marked_and_its_findings_are_scored(replay, tmp_path):
    size = "--width", 192, "--height", 108, "--fps", 2, "--towers", 1, "--damaged-share", 1
    invoke("simulate", "--out", tmp_path / "bag", *size)
    report = replay(tmp_path / "bag", "--min-flight-recall", 0.9, status=3)
    assert report["synthetic"] and report["autopilot"] == "mavros"
    assert report["photos"] == report["frames"] and report["flight"]["defects"] > 0
    assert read_inspection(tmp_path / "out").header.synthetic


def test_earlier_results_are_never_replaced(replay, bag):
    replay(bag)
    with pytest.raises(InputError, match="choose another --out"):
        replay(bag)


def test_a_photo_given_as_a_bag_gets_one_line(tmp_path):
    cv2.imwrite(str(tmp_path / "photo.jpg"), picture(0))
    command = [sys.executable, "-m", "insulator_detector", "replay", tmp_path / "photo.jpg"]
    result = subprocess.run([*command, "--out", tmp_path / "out"], capture_output=True, text=True)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and "photo.jpg is not a bag" in line


def test_a_repeated_stamp_is_kept_for_the_boxes_while_bag_time_places_them(replay, bag, tmp_path):
    with BagReader(bag) as reader, BagWriter(tmp_path / "stuck") as stuck:
        for topic, time_ns, message in reader.messages([CAMERA, "/gps/fix"]):
            if topic == CAMERA:
                message.header.stamp.nanosec = START_NS % 10**9
                message.header.stamp.sec = START_NS // 10**9
            stuck.write(topic, time_ns, message)
    replay(bag, out="sound")
    replay(tmp_path / "stuck")
    assert {array.header.stamp.nanosec for *_, array in arrays(tmp_path / "out")} == {123_456_789}
    sound, stuck = (read_inspection(tmp_path / out).findings[0] for out in ("sound", "out"))
    assert (stuck.last_stamp_ns, stuck.position) == (sound.last_stamp_ns, sound.position)


def test_a_fix_before_the_first_frame_counts_whatever_the_recorders_clock(replay, bag, tmp_path):
    with BagReader(bag) as reader, BagWriter(tmp_path / "late") as late:
        for topic, time_ns, message in reader.messages([CAMERA, "/gps/fix"]):
            if topic == CAMERA or time_ns < stamp(1):
                late.write(topic, time_ns + 10**15, message)
    replay(tmp_path / "late")
    assert read_inspection(tmp_path / "out").findings[0].position.latitude_deg == 47


def test_the_default_topic_can_be_chosen_and_the_settings_assets_count(replay, tmp_path):
    bag = flight(tmp_path / "bag", topics=("camera/image_raw", "/other/image"))
    with pytest.raises(InputError, match=" /camera/image_raw "):
        replay(bag)
    (tmp_path / "towers.csv").write_text("name,latitude,longitude\nMast 7,47,8\n")
    report = replay(bag, "--topic", "camera/image_raw", "--set", f"assets={tmp_path}/towers.csv")
    assert report["cameras"] == {"camera": "camera/image_raw"}
    assert "Mast 7" in (tmp_path / "out/findings.csv").read_text()


def test_black_frames_and_an_unused_heading_are_said_aloud(replay, tmp_path):
    with BagWriter(tmp_path / "bag") as bag:
        black = cv2.imencode(".png", np.zeros((64, 64, 3), np.uint8))[1]
        for topic, kind, fields in (
            ("/imu", "Imu", {"orientation": {"w": 1}}),
            ("/eye/camera_info", "CameraInfo", {}),
            ("/eye/compressed", "CompressedImage", {"data": black}),
        ):
            bag.write(topic, START_NS, bag.make(f"sensor_msgs/msg/{kind}", **fields))
    dark, heading = replay(tmp_path / "bag", "--set", "camera_mount_deg=0,20,0")["warnings"]
    assert "all black" in dark and "set autopilot to generic" in heading
    settings = read_inspection(tmp_path / "out").header.settings
    assert settings["camera_info_topic"] == "camera=/eye/camera_info"
