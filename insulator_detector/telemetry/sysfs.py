"""Reading the kernel's one-value sensor files."""

import errno
import os
from pathlib import Path

_OFFLINE_ERRORS = (errno.EAGAIN, errno.EINVAL, errno.ENODATA)


class SensorError(Exception):
    """A sensor exists but gave no usable value."""

    def __init__(self, message: str, *, is_offline: bool = False) -> None:
        super().__init__(message)
        self.is_offline = is_offline
        """It answered that it has no value, as that of a powered-down block does."""


def read_text(path: Path) -> str:
    # One os.read: an offline thermal zone answers EAGAIN, on which buffered readers go wrong.
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, 256).decode(errors="replace").strip()
        finally:
            os.close(descriptor)
    except OSError as error:
        is_offline = error.errno in _OFFLINE_ERRORS
        raise SensorError(f"cannot read {path}: {error.strerror}", is_offline=is_offline) from error


def read_int(path: Path) -> int:
    text = read_text(path)
    try:
        return int(text)
    except ValueError:
        raise SensorError(f"{path} holds {text!r}, not a number", is_offline=not text) from None


def hwmon_devices(sysfs: Path, name: str) -> list[Path]:
    """The hwmon folders of one driver. Their numbers change from boot to boot."""
    names = sorted(sysfs.glob("class/hwmon/hwmon*/name"))
    return [path.parent for path in names if read_text(path) == name]
