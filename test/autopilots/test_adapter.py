import math

import flyby
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from insulator_detector.autopilots import rotations
from insulator_detector.autopilots.adapter import Adapter
from insulator_detector.autopilots.definitions import DEFINITIONS, OLDER_DEFINITIONS
from insulator_detector.autopilots.wiring import Wiring
from insulator_detector.frames.bags.types import MessageTypes, header
from insulator_detector.inspection.readings import Arming, Attitude, Fix, Gimbal, Utc

NOW = 1_800_000_000 * 10**9
MS = 10**6
TYPES = MessageTypes(DEFINITIONS)
FIX = "sensor_msgs/msg/NavSatFix"
angles = st.tuples(st.floats(-3.1, 3.1), st.floats(-1.5, 1.5), st.floats(-3.1, 3.1))


def hear(adapter, said, arrival_ns=NOW, types=TYPES):
    return [
        reading
        for topic, kind, fields in said
        for reading in adapter.read(topic, types.make(kind, **fields), arrival_ns)
    ]


def adapter_for(said, **wiring):
    adapter = Adapter(Wiring(**wiring))
    adapter.choose({topic: kind for topic, kind, _ in said})
    return adapter


def readings_of(said, **wiring):
    return {type(one): one for one in hear(adapter_for(said, **wiring), said)}


def only(stack, ending, stamp_ns=NOW, **changes):
    said = flyby.messages(stack, 0, stamp_ns)
    return [(t, kind, fields | changes) for t, kind, fields in said if t.endswith(ending)]


def degrees_apart(quaternion, rotation):
    return math.degrees((Rotation.from_quat(quaternion).inv() * rotation).magnitude())


@pytest.mark.parametrize("stack", flyby.DATUMS)
def test_each_stack_gives_the_same_place_and_aim(stack):
    said, now = flyby.messages(stack, 1.5, NOW), flyby.moment(1.5)
    found = readings_of(said, autopilot=stack)

    fix = found[Fix]
    assert (fix.latitude_deg, fix.longitude_deg, fix.datum) == (*now.place[:2], flyby.DATUMS[stack])
    assert fix.altitude_m + flyby.GEOID_M * (fix.datum == "amsl") == pytest.approx(now.place[2])
    camera = body = Rotation.from_quat(found[Attitude].body_to_enu)
    if Gimbal in found:
        assert degrees_apart(body.as_quat(), flyby.flu_to_enu(now.body)) < 0.001
        camera = Rotation.from_quat(found[Gimbal].camera_to_level)
        if found[Gimbal].yaw_from == "vehicle":
            camera = Rotation.from_euler("z", math.pi / 2 - now.body[0]) * camera
    assert camera.apply([1, 0, 0]) == pytest.approx(now.to_target, abs=3e-4)
    assert degrees_apart(camera.as_quat(), flyby.flu_to_enu(now.camera)) < 0.02
    assert found[Attitude].has_heading
    assert {one.stamp_ns for kind, one in found.items() if kind is not Utc} == {NOW}
    assert (Arming in found) == (stack != "generic")
    if stack in ("mavros", "px4", "ardupilot"):
        assert found[Utc].utc_ns - found[Utc].stamp_ns == flyby.UTC_AHEAD_NS


@given(angles)
def test_axes_agree_with_their_matrices(euler):
    rotation = flyby.frd_to_ned(euler)
    quaternion, flip = tuple(rotation.as_quat()), flyby.FLU_TO_FRD
    assert degrees_apart(rotations.from_frd_to_ned(quaternion), flyby.flu_to_enu(euler)) < 1e-4
    assert degrees_apart(rotations.from_frd_to_frd(quaternion), flip * rotation * flip) < 1e-4


@pytest.mark.parametrize(
    ("flags", "yaw_from"),
    [(64, "east"), (16, "east"), (32, "vehicle"), (48, "vehicle"), (0, "vehicle")],
)
def test_gimbal_flags_choose_the_frame_as_mavlink_defines(flags, yaw_from):
    assert readings_of(only("mavros", "attitude_status", flags=flags))[Gimbal].yaw_from == yaw_from


@pytest.mark.parametrize(
    "said",
    [
        only("mavros", "/global", status={"status": -1}),
        only("mavros", "/global", latitude=math.nan),
        only("dji", "fused", latitude=0.0, longitude=0.0),
        only("px4", "global_position", lat_lon_valid=False),
        only("px4", "vehicle_attitude", q=[math.nan] * 4),
        only("dji", "gimbal_angles", vector={"x": math.inf}),
        only("generic", "ahrs/data", orientation_covariance=[-1] + [0] * 8),
        only("generic", "ahrs/data", orientation={}),
    ],
)
def test_what_is_not_valid_gives_no_reading_and_is_named(said):
    adapter = adapter_for(said)
    assert hear(adapter, said) == []
    assert f"{said[0][0]} carries no valid value" in adapter.troubles(NOW)[-1]
    assert not adapter.has_position(NOW)


@given(st.floats(), st.floats(), st.floats(), st.floats())
def test_any_numbers_give_a_finite_fix_or_none(latitude, longitude, altitude, variance):
    said = [("/fix", FIX, flyby.nav_sat_fix(header(NOW), (latitude, longitude, altitude)))]
    said[0][2]["position_covariance"] = np.full(9, variance)
    for fix in readings_of(said).values():
        numbers = [value for value in vars(fix).values() if isinstance(value, float)]
        assert all(map(math.isfinite, numbers)) and abs(fix.latitude_deg) <= 90


def test_a_position_that_stops_is_named_until_it_returns():
    said = only("mavros", "/global")
    adapter, later = adapter_for(said), NOW + 2500 * MS
    hear(adapter, said)
    assert adapter.has_position(NOW) and not adapter.troubles(NOW)
    assert hear(adapter, said, later) == []
    assert "nothing new on /mavros/global_position/global" in adapter.troubles(later)[0]
    hear(adapter, only("mavros", "/global", later), later)
    assert adapter.has_position(later) and not adapter.troubles(later)


def test_px4_before_its_validity_flags():
    said = only("px4", "global_position")
    del said[0][2]["lat_lon_valid"], said[0][2]["alt_valid"]
    (fix,) = hear(adapter_for(said), said, types=MessageTypes(OLDER_DEFINITIONS))
    assert fix.horizontal_error_m == pytest.approx(0.03 / math.sqrt(2))


def test_an_unknown_layout_is_named():
    said = [("/fmu/out/vehicle_attitude_v9", "px4_msgs/msg/VehicleAttitude", {"timestamp": 5})]
    adapter = adapter_for(said)
    assert hear(adapter, said, types=MessageTypes({said[0][1]: "uint64 timestamp"})) == []
    assert "unknown layout" in adapter.troubles(NOW)[-1]


def test_ardupilot_keeps_to_one_receiver_until_it_fails():
    adapter = adapter_for(only("ardupilot", "navsat"))
    kept = []
    for time_ms, name in [(0, "0"), (10, "1"), (200, "0"), (210, "1"), (1300, "1"), (1310, "0")]:
        at_ns = NOW + time_ms * MS
        if hear(adapter, only("ardupilot", "navsat", header=header(at_ns, name)), at_ns):
            kept.append(time_ms)
    assert kept == [0, 200, 1300]


@pytest.mark.parametrize("topic", ["/pose/filtered", "/geopose/filtered"])
def test_ardupilot_without_an_attitude_is_not_taken_to_face_east(topic):
    assert Attitude in readings_of(only("ardupilot", topic))
    assert Attitude not in readings_of(only("ardupilot", topic, pose={"orientation": {"w": 1.0}}))


def test_ardupilot_geopose_serves_alone():
    found = readings_of(only("ardupilot", "geopose/filtered"))
    assert found.keys() == {Fix, Attitude} and found[Fix].datum == "amsl"


@pytest.mark.parametrize(("level", "fixes"), [(5, 2), (1, 1)])
def test_dji_position_that_freezes_on_a_weak_signal_is_no_fix(level, fixes):
    signal = only("dji", "signal_level", data=level)
    said = signal + only("dji", "fused") + only("dji", "fused", NOW + MS)
    assert len(hear(adapter_for(said), said)) == fixes


def test_arming_comes_on_a_change_and_not_from_a_lost_link():
    states = [(True, False), (True, True), (True, True), (False, False), (True, False)]
    said = [only("mavros", "state", connected=c, armed=a)[0] for c, a in states]
    assert [one.armed for one in hear(adapter_for(said), said)] == [False, True, False]


def test_a_heading_found_by_type_alone_is_not_trusted():
    said = flyby.messages("generic", 0, NOW)
    found = readings_of(said)
    assert not found[Attitude].has_heading and found[Gimbal].yaw_from == "unknown"
    assert "set autopilot to generic" in adapter_for(said).describe(NOW)["heading"]
    assert readings_of(said, attitude_topic="ahrs/data")[Attitude].has_heading


@pytest.mark.parametrize(("metres", "kept"), [(12, 1), (0.1, 0), (40, 0), (math.inf, 0)])
def test_a_range_counts_only_within_its_limits(metres, kept):
    fields = {"header": header(NOW), "min_range": 0.5, "max_range": 40, "range": metres}
    assert len(readings_of([("/gimbal/laser", "sensor_msgs/msg/Range", fields)])) == kept


def travelled(states):
    """For (x, y, speed) a second apart."""
    adapter = adapter_for([("/odom", "nav_msgs/msg/Odometry", {})], railway_line="L7")
    for second, (x, y, speed) in enumerate(states):
        at_ns = NOW + second * 10**9
        pose, twist = {"pose": {"position": {"x": x, "y": y}}}, {"twist": {"linear": {"x": speed}}}
        fields = {"header": header(at_ns), "pose": pose, "twist": twist}
        (travel,) = hear(adapter, [("/odom", "nav_msgs/msg/Odometry", fields)], at_ns)
    return travel.distance_m


def test_odometry_through_curves_reversing_resets_and_speed_alone():
    half_circle = [(100 * math.sin(a), 100 * math.cos(a), 10) for a in np.linspace(0, math.pi, 32)]
    assert travelled(half_circle) == pytest.approx(100 * math.pi, abs=0.2)
    assert travelled([(500, 0, 0), (520, 0, 0), (515, 0, 0)]) == 515
    assert travelled([(5000, 0, 20), (5020, 0, 20), (0, 0, 20), (20, 0, 20)]) == 5060
    assert travelled([(0, 0, 10), (0, 0, 20), (0, 0, 20)]) == 35


def stamp_errors_ms(pose_clock, frame_clock, arrival_clock=lambda ns: ns):
    """Each fix's stamp against that of a frame from the same instant, over jittery links."""
    adapter, rng, errors = adapter_for(only("mavros", "/global")), np.random.default_rng(0), []
    for true_ns in range(NOW, NOW + 20_000 * MS, 50 * MS):
        frame_late, pose_late = (int(ms * MS) for ms in 2 + rng.exponential(10, 2))
        adapter.note_frame(frame_clock(true_ns), arrival_clock(true_ns + frame_late))
        said = only("mavros", "/global", pose_clock(true_ns))
        (fix,) = hear(adapter, said, arrival_clock(true_ns + pose_late))
        errors.append(abs(fix.stamp_ns - frame_clock(true_ns)) / MS)
    return np.array(errors)


def same(ns):
    return ns


def since_boot(ns):
    return ns - NOW + 40_000 * MS


def test_stamps_on_one_clock_stay_as_they_are():
    assert stamp_errors_ms(same, same).max() == 0
    # As in a bag that another computer recorded.
    for ahead_ns in (10**15, 600 * MS, -105 * MS):
        assert stamp_errors_ms(same, same, lambda ns, by=ahead_ns: ns + by).max() == 0


@pytest.mark.parametrize(
    ("pose_clock", "frame_clock"),
    [
        (since_boot, same),
        (same, since_boot),
        (lambda ns: ns + 700 * MS, since_boot),
        (lambda ns: since_boot(ns) % (13_000 * MS) + 1, same),
        (lambda ns: ns if ns > NOW + 7_000 * MS else since_boot(ns), same),
    ],
    ids=["autopilot", "camera", "both", "reboots", "gets GPS time"],
)
def test_stamps_on_another_clock_come_to_the_frames(pose_clock, frame_clock):
    errors = stamp_errors_ms(pose_clock, frame_clock)
    assert np.percentile(errors, 95) < 5 and errors.max() < 60
