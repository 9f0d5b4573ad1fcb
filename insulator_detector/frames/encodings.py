"""Camera messages to 8-bit BGR, with the pixel values that cv_bridge gives.

Messages are duck-typed, so rclpy's and a bag reader's both fit and ROS is not imported.
"""

import io
from dataclasses import dataclass
from typing import Any, Protocol, cast

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from insulator_detector.errors import InputError
from insulator_detector.frames.jpeg import is_cut_jpeg
from insulator_detector.frames.limits import check_size


class ImageMessage(Protocol):
    """The fields of sensor_msgs/Image."""

    height: int
    width: int
    encoding: str
    is_bigendian: int
    step: int
    data: Any


class CompressedImageMessage(Protocol):
    """The fields of sensor_msgs/CompressedImage."""

    format: str
    data: Any


@dataclass(frozen=True)
class _Layout:
    channels: int
    to_bgr: int | None
    sample_bytes: int = 1
    # How many pixels across and down share one colour sample.
    chroma_block: tuple[int, int] = (1, 1)


_CHANNEL_ORDERS = {
    "bgr": (3, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    "mono": (1, cv2.COLOR_GRAY2BGR),
    # ROS names a mosaic by its first two rows, and OpenCV by the pixels from (1, 1).
    "bayer_rggb": (1, cv2.COLOR_BayerBG2BGR),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2BGR),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2BGR),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2BGR),
}
_LAYOUTS = {
    f"{order}{8 * sample_bytes}": _Layout(channels, to_bgr, sample_bytes)
    for order, (channels, to_bgr) in _CHANNEL_ORDERS.items()
    for sample_bytes in (1, 2)
} | {
    "uyvy": _Layout(2, cv2.COLOR_YUV2BGR_UYVY, chroma_block=(2, 1)),
    "yuyv": _Layout(2, cv2.COLOR_YUV2BGR_YUY2, chroma_block=(2, 1)),
    "nv12": _Layout(1, cv2.COLOR_YUV2BGR_NV12, chroma_block=(2, 2)),
    "nv21": _Layout(1, cv2.COLOR_YUV2BGR_NV21, chroma_block=(2, 2)),
}
_ALIASES = {
    "yuv422": "uyvy",
    "yuv422_yuy2": "yuyv",
    "8uc1": "mono8",
    "16uc1": "mono16",
    "8uc3": "bgr8",
    "8uc4": "bgra8",
}


def decode_image(message: ImageMessage) -> NDArray[np.uint8]:
    """A raw frame as (height, width, 3) BGR. For `bgr8` this is a view of the message's data."""
    layout = _layout(message.encoding)
    width, height, step = message.width, message.height, message.step
    frame = f"the {width}x{height} {message.encoding} frame"
    data = np.frombuffer(message.data, np.uint8)
    if not (width and height and data.size):
        raise InputError(f"{frame} is empty; check the camera driver")
    check_size(width, height, frame)
    across, down = layout.chroma_block
    if width % across or height % down:
        raise InputError(f"{frame} has an odd side, which this encoding cannot; use an even size")
    pixel_bytes = layout.channels * layout.sample_bytes
    if step < width * pixel_bytes:
        raise InputError(
            f"{frame} needs {width * pixel_bytes} bytes a row but its step is {step}; "
            "check the driver's pixel format"
        )
    rows = height * 3 // 2 if down == 2 else height
    if data.size < rows * step:
        raise InputError(
            f"{frame} needs {rows * step} bytes but holds {data.size}; "
            "check the driver's pixel format"
        )
    sample = np.dtype(f"{'>' if message.is_bigendian else '<'}u{layout.sample_bytes}")
    pixels = data[: rows * step].reshape(rows, step)[:, : width * pixel_bytes]
    if layout.sample_bytes > 1:
        pixels = np.ascontiguousarray(pixels).view(sample).astype(np.uint16, copy=False)
    return _to_bgr(pixels.reshape(rows, width, layout.channels), layout.to_bgr)


def decode_compressed(message: CompressedImageMessage) -> NDArray[np.uint8]:
    """A JPEG, PNG or TIFF frame as (height, width, 3) BGR."""
    frame = f"the compressed frame ({message.format!r})"
    if "compressedDepth" in message.format:
        raise InputError(f"{frame} is a depth map; use the camera's colour topic")
    data = bytes(message.data)
    try:
        with Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "TIFF")) as header:
            size, is_grey = header.size, len(header.getbands()) == 1
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(
            f"{frame} of {len(data)} bytes has no usable JPEG, PNG or TIFF header; "
            "publish one of these, or raw frames"
        ) from error
    check_size(*size, source=frame)
    # `format` reads like "rgb8; jpeg compressed bgr8": the camera's encoding, then the stored one.
    original, _, stored = message.format.lower().partition(";")
    is_mosaic = is_grey and original.startswith("bayer_")
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(
        np.frombuffer(data, np.uint8), flags if is_mosaic else flags | cv2.IMREAD_COLOR
    )
    if pixels is None or is_cut_jpeg(data):
        raise InputError(f"{frame} is cut short or damaged; check the camera's link")
    if is_mosaic:
        return _to_bgr(pixels, _layout(original).to_bgr)
    return _to_bgr(pixels, cv2.COLOR_RGB2BGR if " rgb" in stored else None)


def _layout(encoding: str) -> _Layout:
    name = encoding.lower()
    layout = _LAYOUTS.get(_ALIASES.get(name, name))
    if layout is None:
        raise InputError(
            f"the encoding {encoding!r} is not supported; have the camera publish "
            "rgb, bgr, rgba, bgra, mono or Bayer (8 or 16 bits), yuyv, uyvy, nv12 or nv21"
        )
    return layout


def _to_bgr(pixels: NDArray[Any], conversion: int | None) -> NDArray[np.uint8]:
    if conversion is not None:
        pixels = cv2.cvtColor(pixels, conversion)
    if pixels.dtype != np.uint8:
        pixels = cv2.convertScaleAbs(pixels, alpha=255 / 65535)
    return cast("NDArray[np.uint8]", pixels)
