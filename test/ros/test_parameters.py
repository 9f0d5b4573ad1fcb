import pytest

from insulator_detector.pipeline.settings import DEFINITIONS

BGR = (200, 120, 80)


def test_thresholds_change_live_and_label_info_follows(bench, camera):
    from rclpy.qos import DurabilityPolicy, QoSProfile
    from vision_msgs.msg import LabelInfo

    latched = QoSProfile(depth=5, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    labels = bench.listen(LabelInfo, "insulator_detector/label_info", latched)
    (first,) = bench.until(lambda: labels)
    classes = [(entry.class_id, entry.class_name) for entry in first.class_map]
    assert classes == [(0, "insulator"), (1, "broken"), (2, "flashover")]
    assert first.threshold == pytest.approx(0.2)

    def classes_after(**values):
        assert bench.set(**values).successful
        return set(bench.scores(camera, bench.frame(BGR)))

    assert classes_after(min_score=0.5) == {"insulator"}
    bench.until(lambda: labels[-1].threshold == 0.5)
    assert classes_after(class_min_scores="flashover=0.1") == {"insulator", "flashover"}
    assert classes_after(min_score=1, class_min_scores="") == set()
    assert classes_after(min_score=0.0) == {"insulator", "broken", "flashover"}


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"min_score": 1.5}, "out of range"),
        ({"min_score": 7}, "from 0 to 1"),
        ({"min_score": float("nan")}, "nan"),
        ({"min_score": "high"}, "type double"),
        ({"min_score": 0.9, "class_min_scores": "rust=0.5"}, "insulator, broken, flashover"),
        ({"class_min_scores": "broken"}, "broken=0.3"),
        ({"model": "lsd-yolo"}, "only while the node is unconfigured"),
        ({"autostart": False}, "read-only"),
    ],
)
def test_a_bad_value_is_refused_with_the_reason_and_changes_nothing(bench, camera, values, reason):
    result = bench.set(**values)
    assert not result.successful
    assert reason in result.reason
    assert len(bench.scores(camera, bench.frame(BGR))) == 3


def test_the_node_describes_every_setting(bench):
    from rcl_interfaces.srv import DescribeParameters

    found = bench.call(DescribeParameters, "describe_parameters", names=list(DEFINITIONS))
    described = {descriptor.name: descriptor for descriptor in found.descriptors}
    assert {name: descriptor.description for name, descriptor in described.items()} == {
        name: definition.description for name, definition in DEFINITIONS.items()
    }
    assert described["min_score"].floating_point_range[0].to_value == 1
    assert described["annotated_jpeg_quality"].integer_range[0].to_value == 100
