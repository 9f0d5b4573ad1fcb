"""Directory trees laid out like each board's /sys."""

import pytest


def ina3221(number, *rails):
    device = f"class/hwmon/hwmon{number}"
    files = {
        f"{device}/name": "ina3221",
        f"{device}/in4_input": 2000,
        f"{device}/in7_label": "sum of shunt voltages",
        f"{device}/in7_input": 9000,
        f"{device}/curr4_input": 9000,
    }
    for channel, (label, millivolts, milliamps) in enumerate(rails, 1):
        files[f"{device}/in{channel}_label"] = label
        files[f"{device}/in{channel}_input"] = millivolts
        files[f"{device}/curr{channel}_input"] = milliamps
    return files


def numbered(folder, value_file, *entries):
    files = {}
    for number, (kind, value) in enumerate(entries):
        files[f"class/thermal/{folder}{number}/type"] = kind
        files[f"class/thermal/{folder}{number}/{value_file}"] = value
    return files


def rapl(zone, name):
    folder = f"class/powercap/{zone}"
    return {
        f"{folder}/name": name,
        f"{folder}/energy_uj": 90_000_000,
        f"{folder}/max_energy_range_uj": 100_000_000,
    }


BOARDS = {
    "orin_nano": {
        "class/hwmon/hwmon0/name": "pwmfan",
        **ina3221(1, ("VDD_IN", 5000, 2200), ("VDD_CPU_GPU_CV", 5000, 800), ("VDD_SOC", 5000, 500)),
        "class/hwmon/hwmon3/name": "soctherm_oc",
        "class/hwmon/hwmon3/oc1_event_cnt": 4,
        "class/hwmon/hwmon3/oc2_event_cnt": 0,
        "class/hwmon/hwmon3/oc3_event_cnt": 1000,
        **numbered(
            "thermal_zone",
            "temp",
            ("cpu-thermal", 51250),
            ("gpu-thermal", 49000),
            ("cv0-thermal", -256000),
            ("cv1-thermal", ""),
            ("tj-thermal", 52500),
        ),
        **numbered(
            "cooling_device",
            "cur_state",
            ("cpufreq-cpu0", 0),
            ("devfreq-17000000.gpu", 0),
            ("pwm-fan", 2),
        ),
    },
    "agx_orin": {
        **ina3221(
            3, ("VDD_GPU_SOC", 20000, 700), ("VDD_CPU_CV", 20000, 150), ("VIN_SYS_5V0", 5000, 1000)
        ),
        **ina3221(4, ("NC", 0, 0), ("VDDQ_VDD2_1V8AO", 5000, 200), ("NC", 0, 0)),
    },
    "thor": {
        **ina3221(2, ("VDD_GPU", 12000, 2000)),
        "class/hwmon/hwmon5/name": "ina238",
        "class/hwmon/hwmon5/power1_input": 61_500_000,
    },
    "server": {
        **rapl("intel-rapl:0", "package-0"),
        **rapl("intel-rapl:0:0", "core"),
        **rapl("intel-rapl:1", "package-1"),
        **rapl("intel-rapl:2", "psys"),
        **rapl("intel-rapl-mmio:0", "package-0"),
        **numbered("thermal_zone", "temp", ("x86_pkg_temp", 60000), ("x86_pkg_temp", 70000)),
    },
    "bare": {},
}


@pytest.fixture
def sysfs(tmp_path):
    def lay_out(board):
        for name, value in BOARDS[board].items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{value}\n")
        return tmp_path

    return lay_out
