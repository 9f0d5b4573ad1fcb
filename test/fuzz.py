"""Fuzzes our parsers with atheris. Anything but a result or an InputError is a fault.

    pip install atheris
    python test/fuzz.py srt -max_total_time=60

test_fuzz.py runs the same targets briefly, without atheris.
"""

import contextlib
import io
import json
import logging
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
from PIL import Image

if __name__ == "__main__":
    import atheris

    instrumented = atheris.instrument_imports(include=["insulator_detector"])
else:
    instrumented = contextlib.nullcontext()

with instrumented:
    from insulator_detector.detection.detections import INSULATOR_CLASSES
    from insulator_detector.detection.loading import load_model
    from insulator_detector.detection.model_file import parse_metadata
    from insulator_detector.errors import InputError
    from insulator_detector.evaluation.datasets import load_dataset
    from insulator_detector.evaluation.prediction_files import read_predictions
    from insulator_detector.frames.bags.reader import BagReader
    from insulator_detector.frames.bags.types import header
    from insulator_detector.frames.bags.writer import BagWriter
    from insulator_detector.frames.encodings import decode_compressed, decode_image
    from insulator_detector.frames.photo_tags import read_capture
    from insulator_detector.frames.streams import VideoStream
    from insulator_detector.frames.subtitles import parse_cues, read_srt
    from insulator_detector.inspection import records
    from insulator_detector.inspection.assets import AssetList
    from insulator_detector.inspection.assets_files import read_assets
    from insulator_detector.inspection.store import Store, read_inspection
    from insulator_detector.inspection.truth import Truth
    from insulator_detector.offline.training.recipe import load_recipe
    from insulator_detector.pipeline.parameter_files import read_parameter_file
    from insulator_detector.pipeline.settings import Settings
    from insulator_detector.pipeline.survey_sources import photo_shot, readings_of, video_shots
    from insulator_detector.reports.priorities import DEFAULT_TABLE, read_rules
    from insulator_detector.reports.verdicts import import_verdicts
    from insulator_detector.resources import CONFIG_DIR

SRT = b"""1
00:00:00,000 --> 00:00:00,033
2024-06-01 12:00:00.250
[focal_len: 24.00] [dzoom_ratio: 1.00] [latitude: 47.5] [longtitude: 8.25] [abs_alt: 85.5]
[gb_yaw: 120.0 gb_pitch: -20.0 gb_roll: 0.0]

2
00:00:01,000 --> 00:00:02,000
GPS (8.2500, 47.5000, 16), F.PRY (-5.3, 2.1, 28.3), G.PRY (-40.0, 0.0, 28.2)
"""
DJI = """AbsoluteAltitude="+68.5" RtkFlag="50" RtkStdLat="0.02" GimbalYawDegree="+84.1"
GimbalPitchDegree="-24.5" GimbalRollDegree="0" LRFStatus="Normal" LRFTargetDistance="24.6"
UTCAtExposure="2024-06-01T10:00:18" CalibratedOpticalCenterX="8" CalibratedOpticalCenterY="8"
DewarpFlag="0" DewarpData="2022;37,37,1,1,0.1,0,0,0,0" """
CSV = b'Line 4\n\nname;lat;lon\nT1;47,5;8,25\n"T 2";47 30\' 1" N;8 15\' W\n'
GEOJSON = b"""{"features": [{"id": 1, "properties": {"name": "T1"},
"geometry": {"type": "Polygon", "coordinates": [[[8.25, 47.5], [8.2501, 47.5, 3]]]}}]}"""
KML = b"""<?xml version="1.0" encoding="UTF-8"?><kml><Folder><name>L</name><Placemark>
<name>T1</name><Point><coordinates>8.25,47.5,0</coordinates></Point></Placemark></Folder></kml>"""
COCO = b"""{"images": [{"id": 1, "file_name": "a.jpg", "width": 16, "height": 16}],
"categories": [{"id": 1, "name": "broken"}],
"annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 8, 8], "score": 0.5}]}"""
VOC = b"""<annotation><filename>a.jpg</filename><size><width>16</width><height>16</height></size>
<object><name>broken</name><difficult>0</difficult>
<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></object></annotation>"""
YOLO = {"data.yaml": b"val: .\nnc: 1\nnames: {0: broken}\n", "a.txt": b"0 0.5 0.5 0.25 0.25\n"}
SETTINGS = b"""/**:
  ros__parameters:
    min_score: 1e-1
    confirm_frames: 2
    class_min_scores: broken=0.3,flashover=0.5
    camera_mount_deg: left=0,0,90; right=0,30,-90
    image_topic: left=/l/image,right=/r/image
"""
VERDICTS = b"""{"format": 1, "verdicts": {"f-2": {"utc_ms": 5, "decision": "accepted", "note": "x"},
"f-1": {"utc_ms": 5, "missed": [{"class_name": "broken", "box_xyxy": [1, 2, 3, 4]}]}}}"""
TRUTH = b"""{"towers": [], "strings": [], "revisit_stamps_ns": [1], "synthetic": true, "defects":
[{"id": "T1/S1/D1", "kind": "broken", "latitude_deg": 1, "longitude_deg": 2, "altitude_m": 3}]}"""


def picture(kind="JPEG"):
    tags, file = Image.Exif(), io.BytesIO()
    tags[0x0112], tags[0x0110] = 1, "FC7203"
    tags[0x8769] = {0x9003: "2024:06:01 12:00:00", 0x9011: "+02:00", 0xA405: 24, 0xA002: 16}
    tags[0x8825] = {1: "N", 2: (47.0, 30.0, 0.0), 3: "E", 4: (8.0, 15.0, 0.0), 6: 20.0}
    xmp = " ".join(f"drone-dji:{each}" for each in DJI.split()).encode()
    Image.new("RGB", (16, 16), "teal").save(file, kind, exif=tags.tobytes(), xmp=xmp)
    return file.getvalue()


def video(path, kind):
    with av.open(str(path), "w", kind) as container:
        stream = container.add_stream("h264", 10)
        stream.codec_context.width = stream.codec_context.height = 16
        for grey in (0, 80, 160):
            image = np.full((16, 16, 3), grey, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    return path.read_bytes()


def bag(path, storage):
    with BagWriter(path.parent / "bag", storage=storage) as writer:
        for stamp in (1, 2):
            fields = {"header": header(stamp), "format": "jpeg", "data": b"picture"}
            writer.write("/a", stamp, writer.make("sensor_msgs/msg/CompressedImage", **fields))
    return next((path.parent / "bag").glob(f"*{path.suffix}")).read_bytes()


def inspection(folder):
    seen = {"score": 0.5, "camera": "c", "first_stamp_ns": 1, "last_stamp_ns": 2, "frames": 3}
    seen["position"] = records.Position(47.5, 8.25, 20.0, "amsl", "vehicle", 30.0)
    about = records.Inspection("f", "survey", "", "m", "0", INSULATOR_CLASSES, {}, {}, 24.0, 0.3)
    with contextlib.closing(Store.create(folder, about)) as store:
        store.write(records.String(id=1, class_name="insulator", **seen))
        store.write(records.Finding(id=2, class_name="broken", string_id=1, **seen))
    return (folder / "inspection.db").read_bytes()


def read_bag(path):
    with BagReader(path) as reader:
        list(reader.messages())


def read_labels(path):
    dataset = load_dataset(path.parent)
    return [dataset.split(name) for name in dataset.splits]


def read_raw(path):
    sizes, _, rest = path.read_bytes().partition(b"|")
    encoding, _, data = rest.decode("latin-1").partition("|")
    width, height, step, order = sizes.ljust(4)[:4]
    fields = {"width": width, "height": height, "step": step, "is_bigendian": order}
    decode_image(SimpleNamespace(encoding=encoding, data=data.encode("latin-1"), **fields))


def read_stream(path):
    stream, data = VideoStream("h264", chunked=True), path.read_bytes()
    for at in range(0, len(data), 200):
        with contextlib.suppress(InputError):
            stream.decode(data[at : at + 200], at)
    stream.flush()


def target(name, folder):
    """A file's path, a sample of it that reads without error, and its reader."""

    def labels(file, sample, others=()):
        for other, content in {"a.jpg": picture(), **dict(others)}.items():
            (folder / other).write_bytes(content)
        return file, sample, read_labels

    def predictions():
        labels("", b"", {"labels.json": COCO})
        dataset = load_dataset(folder / "labels.json")
        return "p.json", COCO, lambda path: read_predictions(path, dataset, dataset.splits[0])

    def model():
        file = load_model("fs-yolo")
        [entry] = (each for each in file.graph.metadata_props if each.value.startswith("{"))
        fields = json.loads(entry.value) | {"accuracy": {}}
        fields["known_answer"]["picture_png"] = "AAAA"

        def read(path):
            entry.value = path.read_bytes().decode(errors="replace")
            parse_metadata(file.graph, path)

        return "a.json", json.dumps(fields).encode(), read

    def verdicts():
        inspection(folder)
        return "v.json", VERDICTS, lambda path: import_verdicts([path], [read_inspection(folder)])

    def assets(path):
        AssetList(read_assets(path)).match(47.5, 8.25, 5.0, of_vehicle=False)

    def photo(path):
        photo_shot(path, read_capture(path))

    def srt(path):
        return [readings_of(cue.capture, 0) for cue in parse_cues(read_srt(path), 16, 16)]

    def compressed(path):
        decode_compressed(SimpleNamespace(format="jpeg", data=path.read_bytes()))

    file, sample, read = {
        "jpeg": lambda: ("a.jpg", picture(), photo),
        "tiff": lambda: ("a.tif", picture("TIFF"), photo),
        "png": lambda: ("a.png", picture("PNG"), photo),
        "webp": lambda: ("a.webp", picture("WEBP"), photo),
        "srt": lambda: ("a.srt", SRT, srt),
        "mp4": lambda: ("a.mp4", video(folder / "v", "mp4"), lambda p: list(video_shots(p, 30))),
        "raw": lambda: ("a", b"\2\2\14\0|rgb16|" + bytes(24), read_raw),
        "compressed": lambda: ("a", picture(), compressed),
        "h264": lambda: ("a", video(folder / "v", "h264"), read_stream),
        "mcap": lambda: ("a.mcap", bag(folder / "a.mcap", "mcap"), read_bag),
        "db3": lambda: ("a.db3", bag(folder / "a.db3", "sqlite3"), read_bag),
        "truth": lambda: ("a", TRUTH, lambda path: Truth.from_json(path.read_text("latin-1"))),
        "store": lambda: ("inspection.db", inspection(folder), read_inspection),
        "verdicts": verdicts,
        "rules": lambda: ("a.csv", DEFAULT_TABLE, read_rules),
        "csv": lambda: ("a.csv", CSV, assets),
        "geojson": lambda: ("a.geojson", GEOJSON, assets),
        "kml": lambda: ("a.kml", KML, assets),
        "settings": lambda: ("a.yaml", SETTINGS, lambda p: Settings(**read_parameter_file(p))),
        "recipe": lambda: ("a.yaml", (CONFIG_DIR / RECIPE).read_bytes(), load_recipe),
        "model": model,
        "coco": lambda: labels("a.json", COCO),
        "voc": lambda: labels("a.xml", VOC),
        "yolo": lambda: labels("a.txt", YOLO["a.txt"], YOLO),
        "data.yaml": lambda: labels("data.yaml", YOLO["data.yaml"], YOLO),
        "predictions": predictions,
    }[name]()
    return folder / file, sample, read


RECIPE = "recipes/fs-yolo-paper.yaml"
TARGETS = """jpeg tiff png webp srt mp4 raw compressed h264 mcap db3 truth store verdicts rules csv
geojson kml settings recipe model coco voc yolo data.yaml predictions""".split()  # noqa: SIM905


def attempt(path, read, content):
    path.write_bytes(content)
    with contextlib.suppress(InputError):
        read(path)


if __name__ == "__main__":
    if sys.argv[1:2] == [] or sys.argv[1] not in TARGETS:
        sys.exit(f"give one of: {' '.join(TARGETS)}")
    logging.disable()
    with tempfile.TemporaryDirectory() as files, tempfile.TemporaryDirectory() as corpus:
        path, sample, read = target(sys.argv[1], Path(files))
        Path(corpus, "sample").write_bytes(sample)
        options = [sys.argv[0], "-timeout=20", *sys.argv[2:], corpus]
        atheris.Setup(options, lambda content: attempt(path, read, content))
        atheris.Fuzz()
