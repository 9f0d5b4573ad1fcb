"""The node's result topics."""

import array
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

import cv2
from rclpy.lifecycle import LifecycleNode
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import Header, String
from vision_msgs.msg import Detection2DArray, LabelInfo

from insulator_detector.detection.drawing import draw_detections
from insulator_detector.pipeline.cameras import output_topic
from insulator_detector.pipeline.detection_messages import serialize_detections
from insulator_detector.pipeline.processing import FrameResult, Pipeline
from insulator_detector.pipeline.troubles import explain
from insulator_detector.pipeline.worker import NewestWorker
from insulator_detector.ros.messages import frame_header, label_info

# For a consumer that starts late, and for a burst that outruns a slow link.
_FINDINGS_KEPT = 100


class _CameraOutputs(NamedTuple):
    detections: Any
    annotated: Any


class Outputs:
    def __init__(self, node: LifecycleNode) -> None:
        self._node = node
        self._cameras: dict[str, _CameraOutputs] = {}
        self._labels = node.create_publisher(LabelInfo, "~/label_info", _latched(1))
        # No lifecycle publisher: a finding may be saved only after the node was deactivated.
        self._findings = node.create_publisher(String, "~/findings", _latched(_FINDINGS_KEPT))
        # On its own thread, so that a viewer never holds up the next frame's detections.
        self._painter = NewestWorker("annotation", self._annotate, on_error=self._log)
        self.frames_annotated = 0

    def advertise(self, cameras: Iterable[str]) -> None:
        """A camera that was there before keeps its publishers, and so its subscribers."""
        node, earlier = self._node, self._cameras
        self._cameras = {}
        for name in cameras:
            boxes = output_topic(name, "detections", "~")
            pictures = output_topic(name, "annotated/compressed", "~")
            self._cameras[name] = earlier.get(name) or _CameraOutputs(
                node.create_lifecycle_publisher(Detection2DArray, boxes, 10),
                node.create_lifecycle_publisher(CompressedImage, pictures, 1),
            )
        for name in earlier.keys() - self._cameras.keys():
            for publisher in earlier[name]:
                node.destroy_lifecycle_publisher(publisher)

    def announce(self, pipeline: Pipeline) -> None:
        header = Header(stamp=self._node.get_clock().now().to_msg())
        self._labels.publish(label_info(header, pipeline.detector.thresholds))

    def publish(self, pipeline: Pipeline, result: FrameResult) -> None:
        frame, names = result.frame, pipeline.detector.class_names
        topics = self._cameras[frame.camera]
        topics.detections.publish(
            serialize_detections(
                frame.stamp_ns, frame.frame_id, result.found, result.track_ids, names
            )
        )
        if topics.annotated.get_subscription_count():
            self._painter.submit((pipeline, result), lane=frame.camera)

    def publish_finding(self, feature: dict[str, Any]) -> None:
        self._findings.publish(String(data=json.dumps(feature)))

    def close(self) -> None:
        self._painter.close()

    def _annotate(self, job: tuple[Pipeline, FrameResult]) -> None:
        pipeline, result = job
        settings, frame = pipeline.settings, result.frame
        picture = draw_detections(
            frame.image,
            result.found,
            pipeline.detector.classes,
            max_side=settings.annotated_max_side_px,
        )
        quality = [cv2.IMWRITE_JPEG_QUALITY, settings.annotated_jpeg_quality]
        jpeg = array.array("B", cv2.imencode(".jpg", picture, quality)[1].tobytes())
        format_ = "bgr8; jpeg compressed bgr8"
        self._cameras[frame.camera].annotated.publish(
            CompressedImage(header=frame_header(frame), format=format_, data=jpeg)
        )
        self.frames_annotated += 1

    def _log(self, error: Exception) -> None:
        self._node.get_logger().error(f"cannot draw: {explain(error)}", throttle_duration_sec=10)


def _latched(depth: int) -> QoSProfile:
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)
