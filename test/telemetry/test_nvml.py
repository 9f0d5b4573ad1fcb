"""NVIDIA's real Python bindings, on a small C library in place of the driver's."""

import json
import os
import shutil
import subprocess
import sys

import pytest

DRIVER = """
int nvmlInitWithFlags(unsigned flags) { return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) { *device = device; return 0; }
int nvmlDeviceGetPowerUsage(void *device, unsigned *mw) { *mw = 123500; return STATUS; }
int nvmlDeviceGetTemperature(void *device, int sensor, unsigned *c) { *c = 83; return STATUS; }
int nvmlDeviceGetCurrentClocksThrottleReasons(void *device, unsigned long long *reasons) {
    *reasons = 0x20;
    return STATUS;
}
"""
READ = """
import json, pathlib, sys
from insulator_detector.telemetry import nvml, power, thermal
root, gpu = pathlib.Path(sys.argv[1]), nvml.find_gpu()
meter, heat = power.find_power_meter(root, gpu), thermal.ThermalSensors(root, gpu).read()
watts, gpu_c = meter.read().total_w, heat.temperatures_c.get("gpu")
print(json.dumps([meter.source.split()[0], watts, gpu_c, heat.throttled_by]))
"""
SUCCESS, NOT_SUPPORTED = 0, 3


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize(
    ("board", "status", "expected"),
    [
        ("server", SUCCESS, ["NVML", 123.5, 83, ["GPU temperature"]]),
        ("server", NOT_SUPPORTED, ["RAPL", 0, None, None]),
        ("orin_nano", NOT_SUPPORTED, ["Jetson", pytest.approx(11), 49, []]),
        ("thor", SUCCESS, ["Jetson", pytest.approx(61.5), 83, ["GPU temperature"]]),
    ],
)
def test_nvml_comes_after_the_rails_and_before_rapl(sysfs, tmp_path, board, status, expected):
    library = tmp_path / "libnvidia-ml.so.1"
    command = ["cc", "-shared", "-fPIC", f"-DSTATUS={status}", "-o", library, "-xc", "-"]
    command.append(f"-Wl,-soname,{library.name}")
    subprocess.run(command, input=DRIVER, text=True, check=True)
    output = subprocess.check_output(
        [sys.executable, "-c", READ, sysfs(board)], env=os.environ | {"LD_PRELOAD": str(library)}
    )
    assert json.loads(output) == expected
