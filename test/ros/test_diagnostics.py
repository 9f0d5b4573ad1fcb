import numpy as np
import pytest

STAGES = ("wait", "decode", "preprocess", "inference", "postprocess", "publish")


def test_a_working_node_reports_every_stage(bench, camera):
    report = bench.report(
        lambda report: not any(report.levels.values()), each=lambda: camera.publish(bench.frame())
    )
    for name in ("latency", "stamp_latency", *STAGES):
        p50, p95, p99 = (float(report.values[f"{name}_p{rank}_ms"]) for rank in (50, 95, 99))
        assert 0 < p50 <= p95 <= p99
    assert float(report.values["stamp_latency_p50_ms"]) > float(report.values["latency_p50_ms"])
    assert float(report.values["rate_hz"]) > 0
    assert report.values["backend"] in ("tensorrt", "openvino", "onnxruntime")


def test_reports_come_once_a_second(bench):
    bench.until(lambda: len(bench.reports) > 4)
    stamps_s = [report.stamp_s for report in bench.reports[1:]]
    assert np.median(np.diff(stamps_s)) == pytest.approx(1, abs=0.3)


def test_a_jetsons_power_heat_and_throttling_are_reported(start_node, tmp_path):
    files = {
        "hwmon/hwmon1": {"name": "ina3221", "in1_label": "VDD_IN", "in1_input": 5000},
        "thermal/thermal_zone0": {"type": "tj-thermal", "temp": 50000},
        "thermal/cooling_device0": {"type": "cpufreq-cpu0", "cur_state": 0},
    }
    files["hwmon/hwmon1"]["curr1_input"] = 2400
    root = tmp_path / "class"
    for folder, values in files.items():
        (root / folder).mkdir(parents=True)
        for name, value in values.items():
            (root / folder / name).write_text(f"{value}\n")
    bench = start_node(sysfs_root=tmp_path)
    camera = bench.camera()

    def board_when(condition):
        return bench.report(condition, each=lambda: camera.publish(bench.frame()))

    report = board_when(lambda report: report.values["energy_per_frame_j"] != "unavailable")
    values = report.values
    assert (report.levels["board"], values["throttling"]) == (0, "none")
    assert float(values["power_w"]) == float(values["rail_vdd_in_w"]) == 12
    assert float(values["temperature_tj_c"]) == 50
    joules = float(values["energy_per_frame_j"])
    assert joules == pytest.approx(12 / float(values["rate_hz"]), rel=0.01)

    (root / "thermal/cooling_device0/cur_state").write_text("2")
    assert board_when(lambda r: r.values["throttling"] == "cpufreq-cpu0").levels["board"] == 1
    (root / "thermal/thermal_zone0/temp").write_text("101000")
    assert "101 C" in board_when(lambda report: report.levels["board"] == 2).messages["board"]
