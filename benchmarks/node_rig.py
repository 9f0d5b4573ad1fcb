"""What node_speed.py and soak.py share: camera messages, node processes and their footprint."""

import array
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rclpy
from numpy.typing import NDArray
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CompressedImage, Image

from insulator_detector.frames.photos import read_photo
from insulator_detector.resources import CONFIG_DIR
from insulator_detector.ros.localhost import localhost_environment
from insulator_detector.simulation.stills import render_still

Picture = NDArray[np.uint8]
RATE_HZ = 30
_PAN_STEPS = 16


def join_private_domain(folder: Path) -> None:
    """This process and its children get 127.0.0.1 only, with large_frames.xml's segment."""
    profile = folder / "dds.xml"
    text = (CONFIG_DIR / "localhost.xml").read_text()
    profile.write_text(text.replace(f">{16 << 20}<", f">{128 << 20}<"))
    environment = localhost_environment(os.environ) | {
        "FASTRTPS_DEFAULT_PROFILES_FILE": str(profile),
        "ROS_LOG_DIR": str(folder),
        "ROS_PYTHON_CHECK_FIELDS": "0",
    }
    os.environ.clear()
    os.environ.update(environment)
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)


def scene(photo: Path | None) -> Picture:
    """A photo, or else a synthetic picture."""
    if photo:
        return read_photo(photo)
    rng = np.random.default_rng(5)
    return render_still(rng, 1920, 1080, disc_px=(50, 70), healthy_share=0).image


def pan(picture: Picture, width: int, height: int) -> list[Picture]:
    """A second of video that can repeat: there and back over the picture."""
    step = max(width // 480, 1)
    wide = cv2.resize(picture, (width + step * _PAN_STEPS, height), interpolation=cv2.INTER_AREA)
    there = [wide[:, i * step : i * step + width] for i in range(_PAN_STEPS)]
    return there + there[-2:0:-1]


def messages(pictures: Sequence[Picture], encoding: str) -> list[Any]:
    if encoding == "h264":
        return [CompressedImage(format="h264", data=array.array("B", p)) for p in _h264(pictures)]
    made = {id(picture): picture for picture in pictures}
    made = {key: _message(picture, encoding) for key, picture in made.items()}
    return [made[id(picture)] for picture in pictures]


def _message(picture: Picture, encoding: str) -> Any:
    if encoding == "jpeg":
        jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
        return CompressedImage(format="jpeg", data=array.array("B", jpeg.tobytes()))
    height, width = picture.shape[:2]
    pixels = _pixels(picture, encoding)
    data = array.array("B", pixels.tobytes())
    return Image(width=width, height=height, encoding=encoding, step=pixels[0].nbytes, data=data)


def _pixels(picture: Picture, encoding: str) -> NDArray[Any]:
    if encoding in ("bgr8", "rgb8"):
        return picture if encoding == "bgr8" else picture[..., ::-1]
    if encoding in ("mono8", "mono16"):
        grey = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
        return grey if encoding == "mono8" else grey.astype(np.uint16) * 257
    if encoding == "bayer_rggb8":
        mosaic = picture[..., 1].copy()
        mosaic[::2, ::2], mosaic[1::2, 1::2] = picture[::2, ::2, 2], picture[1::2, 1::2, 0]
        return mosaic
    height, width = picture.shape[:2]
    planes = cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_I420)
    chroma = planes[height:].reshape(2, -1).T.reshape(height // 2, width)
    if encoding == "nv12":
        return np.vstack([planes[:height], chroma])
    assert encoding == "yuv422_yuy2", encoding
    return np.dstack([planes[:height], chroma.repeat(2, axis=0)])


def _h264(pictures: Sequence[Picture]) -> list[bytes]:
    import av

    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width = pictures[0].shape[:2]
    encoder.pix_fmt, encoder.framerate = "yuv420p", RATE_HZ
    # 8 Mbit/s at 1080p, as a drone's video link.
    encoder.bit_rate = 4 * encoder.width * encoder.height
    encoder.options = {"preset": "superfast", "tune": "zerolatency"}
    frames = [av.VideoFrame.from_ndarray(np.ascontiguousarray(p), "bgr24") for p in pictures]
    return [bytes(packet) for frame in (*frames, None) for packet in encoder.encode(frame)]


def node_command(folder: Path, name: str, parameters: Mapping[str, object]) -> list[str]:
    command = [sys.executable, "-m", "insulator_detector.ros", "--ros-args"]
    command += ["--params-file", str(CONFIG_DIR / "uav.yaml"), "-r", f"__node:={name}"]
    for key, value in {"inspections_dir": folder / "inspections", **parameters}.items():
        command += ["-p", f"{key}:={value}"]
    return command


@contextmanager
def running(command: Sequence[str], log: Path) -> Iterator["subprocess.Popen[bytes]"]:
    with log.open("a") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(30)
            finally:
                process.kill()


def memory_mb(pids: Sequence[int]) -> float:
    """Resident memory. Libraries count once, and the cameras' shared memory not at all."""
    own, libraries = [], []
    for pid in pids:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        kilobytes = {line.split()[0]: int(line.split()[1]) for line in lines if line[:3] == "Rss"}
        own.append(kilobytes["RssAnon:"])
        libraries.append(kilobytes["RssFile:"])
    return (sum(own) + max(libraries)) * 1024 / 1e6


def cpu_s(pids: Sequence[int]) -> float:
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    return sum(int(own[11]) + int(own[12]) for own in fields) / os.sysconf("SC_CLK_TCK")
