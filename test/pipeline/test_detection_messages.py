import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from insulator_detector.detection.detections import Detections
from insulator_detector.frames.bags.types import DETECTIONS, MessageTypes
from insulator_detector.frames.decoding import stamp_ns
from insulator_detector.pipeline.detection_messages import serialize_detections

STORE = MessageTypes().store
TEXT = st.text("aü/_", max_size=9)


@given(
    st.integers(0, 2 * 10**18), TEXT, st.lists(st.tuples(TEXT, st.integers(1, 10**9)), max_size=4)
)
def test_rosbags_reads_back_what_was_packed(stamp, frame_id, rows):
    names, track_ids, count = [name for name, _ in rows], [track for _, track in rows], len(rows)
    boxes = np.float32([[1, 2, 11, 32]] * count).reshape(-1, 4)
    found = Detections(boxes, np.full(count, 0.5, np.float32), np.arange(count))
    array = STORE.deserialize_cdr(
        serialize_detections(stamp, frame_id, found, track_ids, names), DETECTIONS
    )
    assert (stamp_ns(array), array.header.frame_id) == (stamp, frame_id)
    for one, (name, track_id) in zip(array.detections, rows, strict=True):
        (result,), box = one.results, one.bbox
        assert (one.header, one.id) == (array.header, str(track_id))
        assert (result.hypothesis.class_id, result.hypothesis.score) == (name, 0.5)
        assert result.pose.pose.orientation.w == 1 and not result.pose.covariance.any()
        assert (box.center.position.x, box.center.position.y, box.size_x, box.size_y) == (
            6,
            17,
            10,
            30,
        )
