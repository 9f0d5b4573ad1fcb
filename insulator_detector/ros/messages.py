"""Small messages. Numbers go in as Python floats: rclpy garbles numpy's in a float64."""

from collections.abc import Mapping

from std_msgs.msg import Header
from vision_msgs.msg import LabelInfo, VisionClass

from insulator_detector.frames.frame import Frame


def frame_header(frame: Frame) -> Header:
    header = Header(frame_id=frame.frame_id)
    header.stamp.sec, header.stamp.nanosec = divmod(frame.stamp_ns, 10**9)
    return header


def label_info(header: Header, thresholds: Mapping[str, float]) -> LabelInfo:
    """The message has room for one threshold, and gets the lowest."""
    classes = [VisionClass(class_id=i, class_name=name) for i, name in enumerate(thresholds)]
    return LabelInfo(header=header, class_map=classes, threshold=float(min(thresholds.values())))
