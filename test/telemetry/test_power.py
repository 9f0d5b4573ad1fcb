import os

import pytest

from insulator_detector.telemetry.power import RaplMeter, find_power_meter
from insulator_detector.telemetry.sysfs import SensorError


@pytest.mark.parametrize(
    ("board", "total_w", "rails_w"),
    [
        ("orin_nano", 11, {"VDD_IN": 11, "VDD_CPU_GPU_CV": 4, "VDD_SOC": 2.5}),
        (
            "agx_orin",
            22,
            {"VDD_GPU_SOC": 14, "VDD_CPU_CV": 3, "VIN_SYS_5V0": 5, "VDDQ_VDD2_1V8AO": 1},
        ),
        ("thor", 61.5, {"VDD_GPU": 24, "INA238": 61.5}),
    ],
)
def test_a_jetson_total_counts_no_rail_twice(sysfs, board, total_w, rails_w):
    reading = find_power_meter(sysfs(board), None).read()
    assert reading.total_w == pytest.approx(total_w)
    assert reading.rails_w == pytest.approx(rails_w)


def test_a_machine_without_sensors_has_no_meter(sysfs):
    assert find_power_meter(sysfs("bare"), None) is None


def test_a_bad_rail_names_its_file(sysfs):
    root = sysfs("orin_nano")
    (root / "class/hwmon/hwmon1/curr1_input").write_text("")
    with pytest.raises(SensorError, match="curr1_input"):
        find_power_meter(root, None).read()


def test_rapl_takes_whole_packages_only(sysfs):
    root = sysfs("server")
    meter = find_power_meter(root, None)
    for zone in ("intel-rapl:0:0", "intel-rapl:2", "intel-rapl-mmio:0"):
        (root / "class/powercap" / zone / "energy_uj").write_text("95000000")
    assert meter.read().total_w == 0
    (root / "class/powercap/intel-rapl:1/energy_uj").write_text("95000000")
    assert meter.read().total_w > 0


def test_rapl_sums_packages_across_a_counter_wrap(sysfs):
    packages = [sysfs("server") / f"class/powercap/intel-rapl:{number}" for number in (0, 1)]
    meter = RaplMeter(packages, clock=iter([10.0, 12.0]).__next__)
    (packages[0] / "energy_uj").write_text("96000000")  # 6 J
    (packages[1] / "energy_uj").write_text("20000000")  # 30 J
    assert meter.read().total_w == pytest.approx(18)


def test_rapl_kept_for_root_is_no_meter(sysfs, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert find_power_meter(sysfs("server"), None) is None


def test_neither_a_spare_rail_nor_a_carrier_boards_meter_changes_the_total(sysfs):
    root = sysfs("orin_nano")
    (root / "class/hwmon/hwmon1/curr3_input").unlink()
    (carrier := root / "class/hwmon/hwmon9").mkdir()
    (carrier / "name").write_text("ina238")
    (carrier / "power1_input").write_text("300000000")
    assert find_power_meter(root, None).read().total_w == pytest.approx(11)
