import flyby
import pytest

from insulator_detector.autopilots.adapter import Adapter
from insulator_detector.autopilots.wiring import Wiring, plan_topics

FIX, RANGE = "sensor_msgs/msg/NavSatFix", "sensor_msgs/msg/Range"


def topics(stack, namespace=""):
    return {namespace + topic: kind for topic, kind, _ in flyby.messages(stack, 0, 1)}


def chosen(types, near="", **wiring):
    plan = plan_topics(Wiring(**wiring), types, near)
    return {role: choice.topic for role, choice in plan.choices.items()}, " ".join(plan.problems)


@pytest.mark.parametrize("namespace", ["", "/fleet/uav2"])
@pytest.mark.parametrize("stack", flyby.DATUMS)
def test_the_stack_is_found_in_any_namespace(stack, namespace):
    plan = plan_topics(Wiring(), topics(stack, namespace))
    assert plan.stack == stack and not plan.problems
    assert {"fix", "attitude"} <= plan.choices.keys()


def test_mavros_under_another_name_keeps_to_its_own_topics():
    types = {t.replace("/mavros", "/uas1"): kind for t, kind in topics("mavros").items()}
    types |= {"/camera/imu/data": "sensor_msgs/msg/Imu", "/uas1/global_position/raw/fix": FIX}
    roles, _ = chosen(types)
    assert (roles["fix"], roles["attitude"]) == ("/uas1/global_position/global", "/uas1/imu/data")


def test_nothing_present_is_no_problem_unless_a_stack_was_asked_for():
    assert plan_topics(Wiring(), {"/rosout": "rcl_interfaces/msg/Log"}).stack == "none"
    assert chosen(topics("mavros"), autopilot="none") == ({}, "")
    roles, problems = chosen(topics("mavros"), autopilot="px4")
    assert not roles and "no px4 topics" in problems


def test_two_stacks_on_one_vehicle():
    both = topics("px4") | topics("mavros")
    assert plan_topics(Wiring(), both).stack == "mavros"
    assert chosen(both, autopilot="px4")[0]["fix"] == "/fmu/out/vehicle_global_position"


def test_it_never_guesses_between_vehicles():
    fleet = topics("mavros", "/uav1") | topics("mavros", "/uav10")
    roles, problems = chosen(fleet, "/uav/image")
    assert not roles and "set autopilot_namespace" in problems
    assert chosen(fleet, "/uav10/camera/image")[0]["fix"].startswith("/uav10/")
    assert chosen(fleet, autopilot_namespace="uav1")[0]["fix"].startswith("/uav1/")
    mixed = topics("mavros", "/uav1") | topics("px4", "/uav2")
    assert chosen(mixed)[0] == {}


def test_two_receivers_need_a_name_and_a_home_point_is_none():
    roles, problems = chosen({"/a/fix": FIX, "/b/fix": FIX})
    assert not roles and "set fix_topic" in problems
    assert chosen({"/a/fix": FIX, "/b/fix": FIX}, fix_topic="b/fix") == ({"fix": "/b/fix"}, "")
    assert chosen({"/home_point": FIX, "/goal_pose": "geometry_msgs/msg/PoseStamped"})[0] == {}


def test_an_altimeter_is_not_taken_for_the_camera_rangefinder():
    types = topics("mavros") | {"/mavros/distance_sensor/down": RANGE}
    assert "range" not in chosen(types)[0]
    assert chosen(types | {"/gimbal/range": RANGE})[0]["range"] == "/gimbal/range"


def test_a_named_topic_that_is_absent_or_of_another_type_is_never_replaced():
    roles, problems = chosen(topics("mavros"), fix_topic="/rtk/fix")
    assert "fix" not in roles and "/rtk/fix is not present" in problems
    roles, problems = chosen(topics("mavros"), gimbal_topic="/mavros/imu/data")
    assert "gimbal" not in roles and "QuaternionStamped" in problems


def test_a_drones_odometry_does_not_put_it_on_rails():
    wheels = {"/odom": "nav_msgs/msg/Odometry"}
    assert chosen(wheels | {"/fix": FIX}) == ({"fix": "/fix"}, "")
    assert "odometry" in chosen(wheels | {"/fix": FIX}, railway_line="L7")[0]
    assert "odometry" in chosen(wheels | {"/fix": FIX}, odometry_topic="/odom")[0]


def test_odometry_that_appears_before_the_gps_is_not_read_and_says_so():
    adapter = Adapter()
    assert adapter.choose({"/odom": "nav_msgs/msg/Odometry"}) == {}
    (trouble,) = adapter.troubles(0)
    assert "/odom" in trouble and "set railway_line" in trouble
    # `delay` refuses a plan with problems, and needs no position.
    assert not adapter.plan.problems
