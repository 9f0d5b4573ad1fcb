"""Power in watts: a Jetson's rails, else a desktop GPU's NVML, else the CPU's RAPL counters."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from insulator_detector.telemetry.nvml import Gpu
from insulator_detector.telemetry.sysfs import SensorError, hwmon_devices, read_int, read_text

# The rails whose sum is the module's draw. The other rails lie inside these, so adding them too
# would count their power twice.
_TOTAL_RAILS = (
    ("VDD_IN",),  # Orin Nano, Orin NX
    ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"),  # AGX Orin, without its carrier board
    # Thor. Last, since an Orin's carrier board may have this chip on some other supply.
    ("INA238",),
)


@dataclass(frozen=True)
class PowerReading:
    total_w: float
    rails_w: dict[str, float] = field(default_factory=dict)


class PowerMeter(Protocol):
    source: str
    """What the total covers."""

    def read(self) -> PowerReading: ...


def find_power_meter(sysfs: Path, gpu: Gpu | None) -> PowerMeter | None:
    """The best meter of this machine, or None if it has none."""
    rails = _find_rails(sysfs)
    for total in _TOTAL_RAILS:
        if all(name in rails for name in total):
            return RailMeter(rails, total)
    if gpu is not None and gpu.power_w() is not None:
        return GpuMeter(gpu)
    # Zones such as intel-rapl:0:0 are parts of a package, and psys contains the packages.
    packages = [
        path.parent
        for path in sorted(sysfs.glob("class/powercap/intel-rapl:*/name"))
        # Current kernels keep the counter from everyone but root, which is no fault.
        if read_text(path).startswith("package") and os.access(path.parent / "energy_uj", os.R_OK)
    ]
    return RaplMeter(packages) if packages else None


@dataclass(frozen=True)
class _Rail:
    """Files whose product is the rail's power in microwatts."""

    factors: tuple[Path, ...]

    def read_w(self) -> float:
        watts = 1e-6
        for path in self.factors:
            watts *= read_int(path)
        return watts


def _find_rails(sysfs: Path) -> dict[str, _Rail]:
    rails = {}
    for device in hwmon_devices(sysfs, "ina3221"):
        # Inputs 4 to 7 are shunt voltages and their sum, not rails.
        for label in sorted(device.glob("in[123]_label")):
            channel, name = label.name[2], read_text(label)
            if name != "NC":
                rails[name] = _Rail(
                    (device / f"in{channel}_input", device / f"curr{channel}_input")  # mV, mA
                )
    for device in hwmon_devices(sysfs, "ina238"):
        rails["INA238"] = _Rail((device / "power1_input",))
    return rails


class RailMeter:
    def __init__(self, rails: dict[str, _Rail], total: tuple[str, ...]) -> None:
        self.source = f"Jetson rails ({' + '.join(total)})"
        self._rails = rails
        self._total = total

    def read(self) -> PowerReading:
        rails_w = {}
        for name, rail in self._rails.items():
            try:
                rails_w[name] = rail.read_w()
            except SensorError:
                # The driver refuses a channel that is switched off, which the total can spare.
                if name in self._total:
                    raise
        return PowerReading(sum(rails_w[name] for name in self._total), rails_w)


class GpuMeter:
    def __init__(self, gpu: Gpu) -> None:
        self.source = "NVML (the GPU alone)"
        self._gpu = gpu

    def read(self) -> PowerReading:
        watts = self._gpu.power_w()
        if watts is None:
            raise SensorError("NVML has stopped reporting the GPU's power")
        return PowerReading(watts)


class RaplMeter:
    """Mean power since the previous reading, from energy counters that wrap."""

    def __init__(self, packages: list[Path], clock: Callable[[], float] = time.monotonic) -> None:
        self.source = "RAPL (the CPU packages alone)"
        self._packages = packages
        self._clock = clock
        self._ranges_uj = [read_int(package / "max_energy_range_uj") for package in packages]
        self._previous = self._read_counters()

    def read(self) -> PowerReading:
        (start_s, starts_uj), (end_s, ends_uj) = self._previous, self._read_counters()
        self._previous = end_s, ends_uj
        used_uj = sum(
            (end - start) % span
            for start, end, span in zip(starts_uj, ends_uj, self._ranges_uj, strict=True)
        )
        return PowerReading(used_uj * 1e-6 / (end_s - start_s))

    def _read_counters(self) -> tuple[float, list[int]]:
        return self._clock(), [read_int(package / "energy_uj") for package in self._packages]
