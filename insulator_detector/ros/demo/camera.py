"""A triggered camera: publishes picture N for each line N on standard input.

Rendered pictures go out raw. Photos go out as JPEG, as a large one would from a real camera.
"""

import array
import functools
import signal
import sys
from pathlib import Path
from typing import Any

import cv2
import rclpy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CompressedImage, Image

from insulator_detector.errors import InputError
from insulator_detector.frames.photos import find_photos, read_photo
from insulator_detector.ros.demo.pictures import rendered_picture


def main(namespace: str, folder: str | None = None) -> None:
    # The viewer ends this process, by closing its input.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    photos = find_photos([Path(folder)]) if folder else []
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("camera", namespace=namespace)
    publisher = node.create_publisher(CompressedImage if photos else Image, "camera/image_raw", 1)

    @functools.lru_cache(maxsize=1)
    def picture(index: int) -> Any:
        if photos:
            jpeg = cv2.imencode(".jpg", read_photo(photos[index]))[1]
            return CompressedImage(format="jpeg", data=array.array("B", jpeg.tobytes()))
        image = rendered_picture(index).image
        height, width = image.shape[:2]
        data = array.array("B", image.tobytes())
        return Image(height=height, width=width, encoding="bgr8", step=3 * width, data=data)

    try:
        for line in sys.stdin:
            message = picture(int(line))
            message.header.frame_id = line.strip()
            message.header.stamp = node.get_clock().now().to_msg()
            publisher.publish(message)
    except InputError as error:
        sys.exit(f"error: {error}")
    finally:
        node.destroy_node()
        rclpy.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
