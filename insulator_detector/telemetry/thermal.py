"""Temperatures, and whether heat or current is slowing the processors."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from insulator_detector.telemetry.nvml import Gpu
from insulator_detector.telemetry.sysfs import SensorError, hwmon_devices, read_int, read_text

# The zone of a block that is powered down, as Orin Nano's cv0-2, fails or reads this.
_OFFLINE_MILLI_C = -256_000
# Cooling devices that lower a clock. A fan is a cooling device too, and costs no speed.
_CLOCK_COOLERS = ("cpufreq", "devfreq", "thermal-cpufreq", "thermal-devfreq", "Processor")
# This alarm fires under ordinary load, so it counts towards the rate and is not called throttling.
_ROUTINE_ALARM = "oc3"


@dataclass(frozen=True)
class ThermalReading:
    temperatures_c: dict[str, float] = field(default_factory=dict)
    throttled_by: tuple[str, ...] | None = None
    """Empty at full speed, and None where the machine cannot tell."""
    overcurrent_events_per_s: float | None = None
    faults: tuple[str, ...] = ()


class ThermalSensors:
    def __init__(
        self, sysfs: Path, gpu: Gpu | None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._gpu = gpu
        self._clock = clock
        self._zones: dict[str, Path] = {}
        for path in sorted(sysfs.glob("class/thermal/thermal_zone*/type")):
            name = read_text(path).lower().removesuffix("-thermal")
            if name in self._zones:
                name += path.parent.name.removeprefix("thermal_zone")
            self._zones[name] = path.with_name("temp")
        self._coolers = [
            (name, path.with_name("cur_state"))
            for path in sorted(sysfs.glob("class/thermal/cooling_device*/type"))
            if (name := read_text(path)).startswith(_CLOCK_COOLERS)
        ]
        self._alarms = {
            path.name.removesuffix("_event_cnt"): path
            for device in hwmon_devices(sysfs, "soctherm_oc")
            for path in sorted(device.glob("oc?_event_cnt"))
        }
        self._previous = self._count_alarms([])

    def read(self) -> ThermalReading:
        faults: list[str] = []
        temperatures_c = {
            name: milli_c / 1000
            for name, milli_c in _readable(self._zones.items(), faults)
            if milli_c > _OFFLINE_MILLI_C
        }

        limits = [(name, state > 0) for name, state in _readable(self._coolers, faults)]
        if self._gpu is not None:
            if (gpu_c := self._gpu.temperature_c()) is not None:
                temperatures_c.setdefault("gpu", gpu_c)
            if (slowed := self._gpu.is_slowed_by_heat()) is not None:
                limits.append(("GPU temperature", slowed))

        (start_s, before), (end_s, after) = self._previous, self._count_alarms(faults)
        self._previous = end_s, after
        events = {name: after[name] - before[name] for name in after if name in before}
        limits += [
            (f"over-current alarm {name}", count > 0 and name != _ROUTINE_ALARM)
            for name, count in events.items()
        ]
        return ThermalReading(
            temperatures_c,
            tuple(dict.fromkeys(name for name, active in limits if active)) if limits else None,
            sum(events.values()) / (end_s - start_s) if events else None,
            tuple(faults),
        )

    def _count_alarms(self, faults: list[str]) -> tuple[float, dict[str, int]]:
        return self._clock(), dict(_readable(self._alarms.items(), faults))


def _readable(files: Iterable[tuple[str, Path]], faults: list[str]) -> Iterator[tuple[str, int]]:
    """One file that fails must not hide an overheating that the others show."""
    for name, path in files:
        try:
            yield name, read_int(path)
        except SensorError as error:
            if not error.is_offline:
                faults.append(str(error))
