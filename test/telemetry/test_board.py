import os
import time

import pytest

from insulator_detector.telemetry import board


@pytest.fixture
def watch(monkeypatch):
    monkeypatch.setattr(board, "_PERIOD_S", 0.01)
    monkeypatch.setattr(board, "_HUNG_AFTER_S", 0.3)
    monkeypatch.setattr(board, "find_gpu", lambda: None)
    monitors = []

    def start(root):
        monitors.append(board.BoardMonitor(root))
        return monitors[-1]

    yield start
    for monitor in monitors:
        monitor.close()


def health_when(monitor, condition):
    deadline_s = time.monotonic() + 20
    while not condition(health := monitor.health()):
        assert time.monotonic() < deadline_s, health
        time.sleep(0.005)
    return health


def test_an_unreadable_rail_is_named_and_power_returns_with_it(sysfs, watch):
    root = sysfs("orin_nano")
    monitor = watch(root)
    assert health_when(monitor, lambda health: health.power_w).power_w == pytest.approx(11)

    current = root / "class/hwmon/hwmon1/curr1_input"
    current.unlink()
    health = health_when(monitor, lambda health: "curr1_input" in "".join(health.faults))
    assert health.power_w is None
    assert health.thermal.temperatures_c
    # In every sample, since a report that takes every second one could miss it for good.
    for _ in range(4):
        health = health_when(monitor, lambda later, earlier=health: later is not earlier)
        assert health.faults

    current.write_text("1000")
    assert health_when(monitor, lambda health: health.power_w).power_w == pytest.approx(5)


def test_a_hung_sensor_blocks_no_caller_and_shows_no_old_value(sysfs, watch):
    root = sysfs("orin_nano")
    monitor = watch(root)
    health_when(monitor, lambda health: health.power_w)
    os.mkfifo(root / "pipe")
    (root / "pipe").replace(root / "class/thermal/thermal_zone0/temp")
    health = health_when(monitor, lambda health: "stopped answering" in "".join(health.faults))
    assert health.power_w is None


def test_a_frozen_counter_is_no_reading_rather_than_zero(sysfs, watch):
    monitor = watch(sysfs("server"))
    assert health_when(monitor, lambda health: health.thermal.temperatures_c).power_w is None
