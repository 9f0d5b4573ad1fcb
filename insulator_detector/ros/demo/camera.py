"""A triggered camera: publishes photo N, as JPEG, for each line N on standard input."""

import array
import functools
import signal
import sys
from pathlib import Path
from typing import Any

import cv2
import rclpy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CompressedImage

from insulator_detector.errors import InputError
from insulator_detector.frames.photos import find_photos, read_photo


def main(namespace: str, folder: str) -> None:
    # The viewer ends this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    photos = find_photos([Path(folder)])
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("camera", namespace=namespace)
    publisher = node.create_publisher(CompressedImage, "camera/image_raw", 1)

    @functools.lru_cache(maxsize=1)
    def picture(index: int) -> Any:
        jpeg = cv2.imencode(".jpg", read_photo(photos[index]))[1]
        return CompressedImage(format="jpeg", data=array.array("B", jpeg.tobytes()))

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
