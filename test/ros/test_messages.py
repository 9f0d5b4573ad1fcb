"""The packed Detection2DArray, read back by ROS's own deserialiser."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from insulator_detector.detection.detections import Detections
from insulator_detector.frames.frame import Frame
from insulator_detector.pipeline.detection_messages import serialize_detections

TEXT = st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=9)


@given(
    stamp_ns=st.integers(-(10**18), 2 * 10**18),
    frame_id=TEXT,
    names=st.lists(TEXT, min_size=2, max_size=2),
    track_ids=st.lists(st.integers(0, 10**9), max_size=5),
)
def test_every_field_survives_any_length_of_text(ros, stamp_ns, frame_id, names, track_ids):
    from rclpy.serialization import deserialize_message
    from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

    from insulator_detector.ros.messages import frame_header

    numbers = np.arange(len(track_ids))
    boxes = np.float32(numbers[:, None] + [10, 20, 40, 70])
    found = Detections(boxes, np.float32(numbers / 8), numbers % 2)
    header = frame_header(Frame(None, stamp_ns, frame_id=frame_id))
    expected = Detection2DArray(header=header)
    for number, track_id in enumerate(track_ids):
        result = ObjectHypothesisWithPose()
        result.hypothesis.class_id, result.hypothesis.score = names[number % 2], number / 8
        detection = Detection2D(header=header, results=[result], id=str(track_id))
        box = detection.bbox
        box.center.position.x, box.center.position.y = number + 25.0, number + 45.0
        box.size_x, box.size_y = 30.0, 50.0
        expected.detections.append(detection)
    packed = serialize_detections(stamp_ns, frame_id, found, track_ids, names)
    assert deserialize_message(packed, Detection2DArray) == expected
