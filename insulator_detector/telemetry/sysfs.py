"""Reading the kernel's one-value sensor files."""

import os
from pathlib import Path


class SensorError(Exception):
    """A sensor exists but gave no usable value."""


def read_text(path: Path) -> str:
    # One os.read: an offline thermal zone answers EAGAIN, on which buffered readers go wrong.
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, 256).decode(errors="replace").strip()
        finally:
            os.close(descriptor)
    except OSError as error:
        raise SensorError(f"cannot read {path}: {error.strerror}") from error


def read_int(path: Path) -> int:
    text = read_text(path)
    try:
        return int(text)
    except ValueError:
        raise SensorError(f"{path} holds {text!r}, not a number") from None


def hwmon_devices(sysfs: Path, name: str) -> list[Path]:
    """The hwmon folders of one driver. Their numbers change from boot to boot."""
    names = sorted(sysfs.glob("class/hwmon/hwmon*/name"))
    return [path.parent for path in names if read_text(path) == name]
