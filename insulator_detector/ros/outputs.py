"""The node's result topics."""

import array

import cv2
from rclpy.lifecycle import LifecycleNode
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray, LabelInfo

from insulator_detector.detection.drawing import draw_detections
from insulator_detector.pipeline.processing import FrameResult, Pipeline
from insulator_detector.pipeline.troubles import explain
from insulator_detector.pipeline.worker import NewestWorker
from insulator_detector.ros.messages import DetectionMessages, label_info

ANNOTATED_TOPIC = "~/annotated/compressed"


class Outputs:
    def __init__(self, node: LifecycleNode) -> None:
        self._node = node
        self._detections = node.create_lifecycle_publisher(Detection2DArray, "~/detections", 10)
        self._annotated = node.create_lifecycle_publisher(CompressedImage, ANNOTATED_TOPIC, 1)
        self._labels = node.create_publisher(
            LabelInfo,
            "~/label_info",
            QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL),
        )
        self._messages = DetectionMessages()
        # On its own thread, so that a viewer never holds up the next frame's detections.
        self._painter = NewestWorker("annotation", self._annotate, on_error=self._log)
        self.frames_annotated = 0

    def announce(self, pipeline: Pipeline) -> None:
        header = Header(stamp=self._node.get_clock().now().to_msg())
        self._labels.publish(label_info(header, pipeline.detector.thresholds))

    def publish(self, pipeline: Pipeline, result: FrameResult) -> None:
        names = pipeline.detector.class_names
        self._detections.publish(self._messages.fill(result.header, result.found, names))
        if self._annotated.get_subscription_count():
            self._painter.submit((pipeline, result))

    def close(self) -> None:
        self._painter.close()

    def _annotate(self, job: tuple[Pipeline, FrameResult]) -> None:
        pipeline, result = job
        settings = pipeline.settings
        picture = draw_detections(
            result.image,
            result.found,
            pipeline.detector.classes,
            max_side=settings.annotated_max_side_px,
        )
        quality = [cv2.IMWRITE_JPEG_QUALITY, settings.annotated_jpeg_quality]
        jpeg = array.array("B", cv2.imencode(".jpg", picture, quality)[1].tobytes())
        self._annotated.publish(
            CompressedImage(header=result.header, format="bgr8; jpeg compressed bgr8", data=jpeg)
        )
        self.frames_annotated += 1

    def _log(self, error: Exception) -> None:
        self._node.get_logger().error(f"cannot draw: {explain(error)}", throttle_duration_sec=10)
