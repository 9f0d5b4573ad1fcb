"""A node that prints each finding. Start it before or after the detector."""

import json
from contextlib import suppress

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String


def on_finding(message: String) -> None:
    feature = json.loads(message.data)
    about, where = feature["properties"], "no position"
    if feature["geometry"]:
        longitude, latitude = feature["geometry"]["coordinates"][:2]
        where = f"{latitude:.6f}, {longitude:.6f} within {about['uncertainty_m']:.1f} m"
        where += f" ({about['method']})"
    print(f"#{feature['id']} {about['class_name']}: {where}", flush=True)


rclpy.init()
node = rclpy.create_node("print_findings")
# Transient local also brings the findings from before this node started.
qos = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
node.create_subscription(String, "insulator_detector/findings", on_finding, qos)
with suppress(KeyboardInterrupt, ExternalShutdownException):
    rclpy.spin(node)
