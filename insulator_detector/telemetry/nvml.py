"""A desktop GPU's sensors. On Orin, NVML starts but supports no reading, so each is optional."""

from collections.abc import Callable
from typing import Any

import pynvml

_THERMAL_SLOWDOWN = (
    pynvml.nvmlClocksThrottleReasonSwThermalSlowdown
    | pynvml.nvmlClocksThrottleReasonHwThermalSlowdown
)


class Gpu:
    def __init__(self, handle: Any) -> None:
        self._handle = handle

    def power_w(self) -> float | None:
        milliwatts = self._read(pynvml.nvmlDeviceGetPowerUsage)
        return None if milliwatts is None else milliwatts / 1000

    def temperature_c(self) -> float | None:
        return self._read(pynvml.nvmlDeviceGetTemperature, pynvml.NVML_TEMPERATURE_GPU)

    def is_slowed_by_heat(self) -> bool | None:
        reasons = self._read(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons)
        return None if reasons is None else bool(reasons & _THERMAL_SLOWDOWN)

    def _read(self, query: Callable[..., int], *arguments: int) -> int | None:
        try:
            return query(self._handle, *arguments)
        except pynvml.NVMLError:
            return None


def find_gpu() -> Gpu | None:
    """The first NVIDIA GPU, or None without one or without its driver."""
    try:
        pynvml.nvmlInit()
        return Gpu(pynvml.nvmlDeviceGetHandleByIndex(0))
    except pynvml.NVMLError:
        return None
