from itertools import count

from insulator_detector.telemetry.thermal import ThermalReading, ThermalSensors


def test_offline_zones_are_left_out_and_a_fan_is_not_throttling(sysfs):
    assert ThermalSensors(sysfs("orin_nano"), None).read() == ThermalReading(
        {"cpu": 51.25, "gpu": 49.0, "tj": 52.5}, throttled_by=(), overcurrent_events_per_s=0
    )


def test_a_lowered_clock_is_throttling(sysfs):
    root = sysfs("orin_nano")
    (root / "class/thermal/cooling_device1/cur_state").write_text("3")
    assert ThermalSensors(root, None).read().throttled_by == ("devfreq-17000000.gpu",)


def test_overcurrent_is_a_rate_and_only_a_new_serious_alarm_is_throttling(sysfs):
    root = sysfs("orin_nano")
    sensors = ThermalSensors(root, None, clock=count(step=2).__next__)
    (root / "class/hwmon/hwmon3/oc3_event_cnt").write_text("1010")
    reading = sensors.read()
    assert (reading.overcurrent_events_per_s, reading.throttled_by) == (5, ())
    (root / "class/hwmon/hwmon3/oc1_event_cnt").write_text("5")
    assert sensors.read().throttled_by == ("over-current alarm oc1",)
    assert sensors.read().throttled_by == ()


def test_zones_of_one_type_stay_apart(sysfs):
    reading = ThermalSensors(sysfs("server"), None).read()
    assert reading.temperatures_c == {"x86_pkg_temp": 60, "x86_pkg_temp1": 70}


def test_a_machine_that_cannot_tell_does_not_claim_full_speed(sysfs):
    assert ThermalSensors(sysfs("bare"), None).read().throttled_by is None


def test_an_unreadable_cooler_or_alarm_hides_no_other_reading(sysfs):
    root = sysfs("orin_nano")
    for name in ("thermal/cooling_device0/cur_state", "hwmon/hwmon3/oc1_event_cnt"):
        (root / "class" / name).write_text("")
    sensors = ThermalSensors(root, None)
    (root / "class/thermal/cooling_device1/cur_state").write_text("1")
    (root / "class/hwmon/hwmon3/oc1_event_cnt").write_text("4")
    reading = sensors.read()
    assert reading.temperatures_c["tj"] == 52.5
    assert reading.throttled_by == ("devfreq-17000000.gpu",)
