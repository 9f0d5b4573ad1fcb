"""Settings and fixtures of the whole suite. This file loads on a machine without ROS."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

# Without this, rclpy serialises an int or np.float32 in a float64 field as garbage, silently.
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """The user's cache keeps only its latest entries, which test models must not push out."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INSULATOR_DETECTOR_CACHE", str(tmp_path_factory.mktemp("cache")))
        # Nor may a test's inspections land among the user's.
        patch.setenv("INSULATOR_DETECTOR_INSPECTIONS", str(tmp_path_factory.mktemp("inspections")))
        yield


@pytest.fixture(scope="session")
def insulator_data():
    """The folder of real labelled photos, which is not part of the repository."""
    folder = os.environ.get("INSULATOR_DATA")
    if not folder:
        pytest.skip("INSULATOR_DATA does not name the folder of real photos")
    assert Path(folder).is_dir(), f"INSULATOR_DATA is {folder}, which is not a folder"
    return Path(folder)


@pytest.fixture(scope="session")
def probe_model(tmp_path_factory):
    """A model file whose class scores are the centre pixel's blue, green and red over 255.

    Its box is (16, 24, 48, 40) in a 64x64 input, and a blue of 13 makes it compute NaN.
    """
    import numpy as np
    import onnx.parser
    from onnx.reference import ReferenceEvaluator

    from insulator_detector.detection.detections import INSULATOR_CLASSES
    from insulator_detector.detection.known_answer import record_known_answer
    from insulator_detector.detection.letterbox import InputShape
    from insulator_detector.detection.model_file import ModelMetadata, write_model

    graph = onnx.parser.parse_model(Path(__file__).with_name("probe_model.onnxtxt").read_text())
    shapes = (InputShape(64, 64),)
    known = record_known_answer(
        lambda images: ReferenceEvaluator(graph).run(None, {"images": images}),
        np.full((8, 8, 3), (200, 100, 50), np.uint8),
        shapes,
    )
    path = tmp_path_factory.mktemp("model") / "probe.onnx"
    metadata = ModelMetadata(
        "probe", INSULATOR_CLASSES, (0.3, 0.25, 0.2), shapes, "fp32", 0, 0, known
    )
    write_model(path, graph, metadata)
    return path


@pytest.fixture(scope="session")
def write_photo():
    """Writes a photo of one RGB colour, with EXIF, GPS and DJI XMP tags."""
    from PIL import ExifTags, Image

    def write(path, colour=(90, 90, 90), size=(64, 64), orientation=1, exif=(), gps=(), dji=()):
        tags = Image.Exif()
        tags[ExifTags.Base.Orientation] = orientation
        tags.update({k: dict(v) for k, v in ((0x8769, exif), (0x8825, gps)) if v})
        attributes = " ".join(f'drone-dji:{name}="{value}"' for name, value in dict(dji).items())
        path.parent.mkdir(parents=True, exist_ok=True)
        xmp = f"<rdf:Description {attributes}/>".encode()
        Image.new("RGB", size, colour).save(path, exif=tags.tobytes(), xmp=xmp)
        return path

    return write


@pytest.fixture(scope="session")
def write_video():
    """Writes BGR pictures as H.264, with an MP4's index at its start."""
    import av

    def write(path, images, fps=30):
        options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
        with av.open(str(path), "w", options=options) as container:
            stream = container.add_stream("h264", fps, {"g": "10", "crf": "10"})
            stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
            for image in images:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
            container.mux(stream.encode())
        return path

    return write
