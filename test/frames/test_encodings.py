import array
import json
import subprocess
from contextlib import suppress
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from insulator_detector.errors import InputError
from insulator_detector.frames.encodings import decode_compressed, decode_image

HEIGHT, WIDTH = 12, 16
MOSAICS = ("rggb", "bggr", "gbrg", "grbg")
CHANNELS = {"rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4, "mono": 1} | {
    f"bayer_{m}": 1 for m in MOSAICS
}
PIXEL_BYTES = {f"{name}{8 * n}": c * n for name, c in CHANNELS.items() for n in (1, 2)}
PIXEL_BYTES["yuv422"] = 2
COLOUR = (40, 120, 200)
# COLOUR in BT.601 at studio range.
Y, U, V = 132, 81, 169

CV_BRIDGE = """
import json, sys
from cv_bridge import CvBridge
from sensor_msgs.msg import Image
images = [Image(**dict(fields, data=bytes(fields["data"]))) for fields in json.load(sys.stdin)]
print(json.dumps([CvBridge().imgmsg_to_cv2(image, "bgr8").tolist() for image in images]))
"""


def message(encoding, rows, *, padding=0, big_endian=False, **fields):
    rows = np.pad(rows.reshape(len(rows), -1).view(np.uint8), ((0, 0), (0, padding)))
    defaults = {"height": HEIGHT, "width": WIDTH, "step": rows.shape[1]}
    defaults["data"] = array.array("B", rows.tobytes())
    return SimpleNamespace(encoding=encoding, is_bigendian=int(big_endian), **defaults | fields)


def noise(encoding):
    return np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH * PIXEL_BYTES[encoding]), "u1")


def mosaic(order):
    tile = np.array([COLOUR["bgr".index(letter)] for letter in order], np.uint8).reshape(2, 2)
    return np.tile(tile, (HEIGHT // 2, WIDTH // 2))


def test_pixel_values_equal_cv_bridge():
    # Debian's package, under the system's Python: cv_bridge does not load under numpy 2.
    python = ["/usr/bin/python3", "-I", "-c"]
    try:
        subprocess.run([*python, "import cv_bridge, sensor_msgs"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("python3-cv-bridge and python3-sensor-msgs are not installed")
    cases = [(encoding, big_endian) for encoding in PIXEL_BYTES for big_endian in (False, True)]
    # This cv_bridge ignores `step`, so it is given the rows without their padding.
    frames = [vars(message(name, noise(name), big_endian=big)) for name, big in cases]
    request = json.dumps(frames, default=list)
    reply = subprocess.check_output([*python, CV_BRIDGE], input=request, text=True)
    for (name, big), expected in zip(cases, json.loads(reply), strict=True):
        for padding in (0, 7):
            image = decode_image(message(name, noise(name), padding=padding, big_endian=big))
            assert np.array_equal(image, expected), (name, big, padding)


def packed(*samples):
    return np.tile(np.array(samples, np.uint8), (HEIGHT, WIDTH // 2))


def planar(*chroma):
    return np.vstack([packed(Y, Y), packed(*chroma)[: HEIGHT // 2]])


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize(
    ("encoding", "rows"),
    [
        ("bgr8", packed(*COLOUR * 2)),
        ("8UC3", packed(*COLOUR * 2)),
        ("rgba8", packed(*(*COLOUR[::-1], 9) * 2)),
        ("yuyv", packed(Y, U, Y, V)),
        ("yuv422_yuy2", packed(Y, U, Y, V)),
        ("uyvy", packed(U, Y, V, Y)),
        ("nv12", planar(U, V)),
        ("nv21", planar(V, U)),
        *((f"bayer_{order}8", mosaic(order)) for order in MOSAICS),
        ("bayer_rggb16", mosaic("rggb").astype("<u2") * 257),
    ],
)
def test_a_known_colour_comes_through(encoding, rows, padding):
    image = decode_image(message(encoding, rows, padding=padding))
    assert image.shape == (HEIGHT, WIDTH, 3) and image.dtype == np.uint8
    assert np.abs(image.astype(int) - COLOUR).max() <= 2


@pytest.mark.parametrize("order", "<>")
def test_either_byte_order(order):
    rows = np.full((HEIGHT, WIDTH), 0x8001, f"{order}u2")
    assert (decode_image(message("mono16", rows, big_endian=order == ">")) == 128).all()


def test_bgr8_is_not_copied():
    frame = message("bgr8", noise("bgr8"), padding=4)
    assert np.shares_memory(decode_image(frame), np.frombuffer(frame.data, np.uint8))


@pytest.mark.parametrize(
    ("encoding", "fields", "cause"),
    [
        ("h264", {}, "'h264' is not supported"),
        ("rgb8", {"data": b""}, "is empty"),
        ("rgb8", {"data": bytes(100)}, "needs 576 bytes but holds 100"),
        ("rgba8", {}, "64 bytes a row but its step is 48"),
        ("yuyv", {"width": 15}, "odd side"),
        ("rgb8", {"width": 50_000, "height": 50_000}, "megapixels"),
    ],
)
def test_a_bad_frame_is_explained(encoding, fields, cause):
    with pytest.raises(InputError, match=cause):
        decode_image(message(encoding, noise("rgb8"), **fields))


@given(st.sampled_from([*PIXEL_BYTES, "nv12"]), *[st.integers(0, 6)] * 2, st.integers(0, 50))
def test_any_header_gives_an_image_or_an_explanation(encoding, height, width, step):
    frame = message(encoding, noise("mono8"), height=height, width=width, step=step)
    with suppress(InputError):
        assert decode_image(frame).shape == (height, width, 3)


def compressed(format, pixels, suffix=".png", edit=bytes):
    return SimpleNamespace(format=format, data=edit(cv2.imencode(suffix, pixels)[1].tobytes()))


BGR = np.full((HEIGHT, WIDTH, 3), COLOUR, np.uint8)


@pytest.mark.parametrize(
    "frame",
    [
        compressed("jpeg", BGR, ".jpg"),
        compressed("", BGR, ".jpg", edit=lambda data: data + bytes(99)),
        compressed("rgb8; jpeg compressed bgr8", BGR, ".jpg"),
        compressed("rgb8; jpeg compressed rgb8", BGR[..., ::-1], ".jpg"),
        compressed("bgr16; png compressed bgr16", BGR.astype(np.uint16) * 257),
        compressed("bayer_gbrg8; png compressed ", mosaic("gbrg")),
    ],
    ids=lambda frame: frame.format,
)
def test_compressed_frames_keep_their_colours(frame):
    assert np.abs(decode_compressed(frame).astype(int) - COLOUR).max() <= 2


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (compressed("jpeg", noise("rgb8"), ".jpg", lambda data: data[:-99]), "cut short"),
        (compressed("png", noise("rgb8"), ".png", lambda data: data[:-99]), "cut short"),
        (compressed("jpeg", BGR, ".jpg", lambda _: b""), "of 0 bytes"),
        (compressed("h264", BGR, ".jpg", lambda _: b"\0\0\0\1g"), "no usable JPEG"),
        (compressed("16UC1; compressedDepth png", BGR), "depth map"),
    ],
)
def test_a_bad_compressed_frame_is_explained(frame, cause):
    with pytest.raises(InputError, match=cause):
        decode_compressed(frame)
