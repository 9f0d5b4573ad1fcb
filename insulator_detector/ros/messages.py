"""Results as vision_msgs. Numbers go in as Python floats: rclpy garbles numpy's in a float64."""

from collections.abc import Mapping, Sequence

from std_msgs.msg import Header
from vision_msgs.msg import (
    Detection2D,
    Detection2DArray,
    LabelInfo,
    ObjectHypothesisWithPose,
    VisionClass,
)

from insulator_detector.frames.frame import Frame
from insulator_detector.pipeline.processing import FrameResult


class DetectionMessages:
    """Refills the same messages, as making one costs several times more than filling it.

    A result is therefore valid until the next call.
    """

    def __init__(self) -> None:
        self._array = Detection2DArray()
        self._pool: list[Detection2D] = []

    def fill(self, result: FrameResult, class_names: Sequence[str]) -> Detection2DArray:
        found, header = result.found, frame_header(result.frame)
        while len(self._pool) < len(found):
            self._pool.append(Detection2D(results=[ObjectHypothesisWithPose()]))
        detections = self._pool[: len(found)]
        rows = found.boxes_xyxy.tolist(), found.scores.tolist(), found.class_ids.tolist()
        for detection, track_id, (x1, y1, x2, y2), score, class_id in zip(
            detections, result.track_ids, *rows, strict=True
        ):
            detection.header, detection.id = header, str(track_id)
            box, hypothesis = detection.bbox, detection.results[0].hypothesis
            centre = box.center.position
            centre.x, centre.y = (x1 + x2) / 2, (y1 + y2) / 2
            box.size_x, box.size_y = x2 - x1, y2 - y1
            hypothesis.class_id, hypothesis.score = class_names[class_id], score
        self._array.header, self._array.detections = header, detections
        return self._array


def frame_header(frame: Frame) -> Header:
    header = Header(frame_id=frame.frame_id)
    header.stamp.sec, header.stamp.nanosec = divmod(frame.stamp_ns, 10**9)
    return header


def label_info(header: Header, thresholds: Mapping[str, float]) -> LabelInfo:
    """The message has room for one threshold, and gets the lowest."""
    classes = [VisionClass(class_id=i, class_name=name) for i, name in enumerate(thresholds)]
    return LabelInfo(header=header, class_map=classes, threshold=float(min(thresholds.values())))
