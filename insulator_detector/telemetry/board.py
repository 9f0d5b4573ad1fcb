"""Samples the board's sensors on a thread of their own, since a sensor file can hang."""

import statistics
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from insulator_detector.telemetry.nvml import Gpu, find_gpu
from insulator_detector.telemetry.power import PowerMeter, PowerReading, find_power_meter
from insulator_detector.telemetry.sysfs import SensorError
from insulator_detector.telemetry.thermal import ThermalReading, ThermalSensors
from insulator_detector.telemetry.timing import RATE_WINDOW_S

_PERIOD_S = 0.5
_HUNG_AFTER_S = 1.5


@dataclass(frozen=True)
class BoardHealth:
    """None means that nothing was measured, and never stands for zero."""

    power_w: float | None = None
    """The mean over the window of the frame rate, so that their ratio is joules per frame."""
    power_source: str | None = None
    rails_w: dict[str, float] = field(default_factory=dict)
    thermal: ThermalReading = field(default_factory=ThermalReading)
    faults: tuple[str, ...] = ()


class BoardMonitor:
    def __init__(self, sysfs: Path = Path("/sys")) -> None:
        self._sysfs = sysfs
        self._gpu: Gpu | None = None
        self._meter: PowerMeter | None = None
        self._thermal: ThermalSensors | None = None
        self._recent_w: deque[float] = deque(maxlen=round(RATE_WINDOW_S / _PERIOD_S))
        self._latest = time.monotonic(), BoardHealth()
        self.has_measured = threading.Event()
        """Set once the sensors have been both found and read."""
        self._closed = threading.Event()
        threading.Thread(target=self._run, name="sensors", daemon=True).start()

    def health(self) -> BoardHealth:
        """The latest sample. This touches no file, and so never blocks."""
        sampled_s, health = self._latest
        age_s = time.monotonic() - sampled_s
        if age_s > _HUNG_AFTER_S:
            return BoardHealth(faults=(f"a sensor under {self._sysfs} has stopped answering",))
        return health

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        self._gpu = find_gpu()
        while True:
            were_found = self._thermal is not None
            health = self._sample()
            self._latest = time.monotonic(), health
            if were_found:
                self.has_measured.set()
            if self._closed.wait(_PERIOD_S):
                return

    def _sample(self) -> BoardHealth:
        faults = []
        power, thermal = None, ThermalReading()
        try:
            power = self._read_power()
        except SensorError as error:
            faults.append(str(error))
            self._recent_w.clear()
        try:
            thermal = self._read_thermal()
            faults += thermal.faults
        except SensorError as error:
            faults.append(str(error))
        if power is None or self._meter is None:
            return BoardHealth(thermal=thermal, faults=tuple(faults))
        self._recent_w.append(power.total_w)
        mean_w = statistics.fmean(self._recent_w)
        return BoardHealth(mean_w, self._meter.source, power.rails_w, thermal, tuple(faults))

    # A sensor is first read one period after it is found, since its counters need an interval.

    def _read_power(self) -> PowerReading | None:
        if self._meter is None:
            self._meter = find_power_meter(self._sysfs, self._gpu)
            return None
        reading = self._meter.read()
        # A running computer draws power: zero is a counter that a virtual machine has frozen.
        return reading if reading.total_w > 0 else None

    def _read_thermal(self) -> ThermalReading:
        if self._thermal is None:
            self._thermal = ThermalSensors(self._sysfs, self._gpu)
            return ThermalReading()
        return self._thermal.read()
