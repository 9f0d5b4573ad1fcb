"""Detections as a bag's Detection2DArray, with the fields that the node publishes."""

from collections.abc import Sequence
from typing import Any

from insulator_detector.detection.detections import Detections
from insulator_detector.frames.bags.types import DETECTIONS, MessageTypes


def detections_topic(camera: str, cameras: int, node: str = "/insulator_detector") -> str:
    return f"{node}/{camera}/detections" if cameras > 1 else f"{node}/detections"


def detections_message(
    types: MessageTypes,
    header: dict[str, Any],
    found: Detections,
    track_ids: Sequence[int],
    class_names: Sequence[str],
) -> Any:
    # Made once, since these are most of the nested messages.
    stamp = types.make("std_msgs/msg/Header", **header)
    no_pose = types.make("geometry_msgs/msg/PoseWithCovariance", pose={"orientation": {"w": 1.0}})
    rows = found.boxes_xyxy.tolist(), found.scores.tolist(), found.class_ids.tolist(), track_ids
    detections = [
        {
            "header": stamp,
            "results": [
                {"hypothesis": {"class_id": class_names[class_id], "score": score}, "pose": no_pose}
            ],
            "bbox": {
                "center": {"position": {"x": (x1 + x2) / 2, "y": (y1 + y2) / 2}},
                "size_x": x2 - x1,
                "size_y": y2 - y1,
            },
            "id": str(track_id),
        }
        for (x1, y1, x2, y2), score, class_id, track_id in zip(*rows, strict=True)
    ]
    return types.make(DETECTIONS, header=stamp, detections=detections)
