"""Finding the camera, following it, and explaining its absence."""

import cv2
import numpy as np


def test_reliability_follows_the_publishers(start_node):
    from rclpy.qos import ReliabilityPolicy, qos_profile_sensor_data

    bench = start_node()

    def subscribed_as(policy):
        def offered():
            found = bench.node.get_subscriptions_info_by_topic("camera/image_raw")
            return [subscription.qos_profile.reliability for subscription in found]

        bench.until(lambda: offered() == [policy])

    reliable = bench.camera()
    subscribed_as(ReliabilityPolicy.RELIABLE)
    best_effort = bench.camera(qos=qos_profile_sensor_data)
    subscribed_as(ReliabilityPolicy.BEST_EFFORT)
    bench.connect(reliable, bench.frame())
    bench.node.destroy_publisher(best_effort)
    subscribed_as(ReliabilityPolicy.RELIABLE)
    bench.connect(reliable, bench.frame())
    assert bench.report().values["reliability"] == "reliable"


def test_raw_or_compressed_follows_the_topics_type(start_node):
    bench = start_node()
    bench.node.destroy_publisher(bench.camera())
    jpeg = cv2.imencode(".jpg", np.full((64, 64, 3), 130, np.uint8))[1]
    camera = bench.camera(bench.compressed(jpeg, "jpeg"))
    frame = bench.compressed(jpeg, "rgb8; jpeg compressed bgr8")
    assert set(bench.scores(camera, frame).values()) == {130}

    camera.publish(bench.compressed(jpeg[:-30], "jpeg"))
    report = bench.report(lambda report: report.values["frames_rejected"] == "1")
    assert report.values["type"] == "sensor_msgs/msg/CompressedImage"
    assert "frame rejected: the compressed frame" in report.messages["camera"]


def test_silence_gets_its_cause_and_the_image_topics_that_exist(start_node):
    from sensor_msgs.msg import CompressedImage, Image
    from std_msgs.msg import String

    bench = start_node(image_topic="typo", frame_timeout_s=0.5)
    bench.node.create_publisher(Image, "front/image", 1)
    bench.node.create_publisher(CompressedImage, "rear/compressed", 1)
    bench.listen(Image, "only_wanted")

    def error_saying(cause):
        report = bench.report(lambda report: cause in report.messages["camera"])
        assert report.levels["camera"] == 2
        bench.until(lambda: cause in bench.log)
        return report.messages["camera"]

    message = error_saying(f"{bench.namespace}/front/image, {bench.namespace}/rear/compressed")
    assert f"no frames on {bench.namespace}/typo" in message
    assert "nothing publishes it" in message
    assert "only_wanted" not in message
    assert f"{bench.namespace}/insulator_detector/annotated" not in message

    wrong = bench.node.create_publisher(String, "typo", 1)
    error_saying("it carries std_msgs/msg/String")
    bench.node.destroy_publisher(wrong)

    camera = bench.node.create_publisher(Image, "typo", 1)
    error_saying("its publisher is silent")
    bench.report(lambda r: r.levels["camera"] == 0, each=lambda: camera.publish(bench.frame()))
    bench.until(lambda: "camera recovered" in bench.log)
