"""A Jetson's power modes, from nvpmodel's own files, which need no root."""

import math
import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class PowerModes:
    current: int
    names: dict[int, str]

    @property
    def name(self) -> str:
        return self.names.get(self.current, f"mode {self.current}")

    @property
    def fastest(self) -> int | None:
        """The mode with no power limit, or else the one with the highest."""
        limits_w = {
            number: math.inf if "MAXN" in name else int(watts[1])
            for number, name in self.names.items()
            if (watts := re.search(r"MAXN|(\d+)W", name))
        }
        return max(limits_w, key=lambda n: (limits_w[n], n == self.current), default=None)


def read_power_modes(root: Path = Path("/")) -> PowerModes | None:
    """None on any other computer."""
    try:
        status = re.search(r"pmode:(\d+)", (root / "var/lib/nvpmodel/status").read_text())
        modes = (root / "etc/nvpmodel.conf").read_text()
    except OSError:
        return None
    # The file's opening comment holds examples of the same form.
    names = re.findall(r"^\s*<\s*POWER_MODEL\s+ID=(\d+)\s+NAME=([^\s>]+)", modes, re.MULTILINE)
    return PowerModes(int(status[1]), {int(n): name for n, name in names}) if status else None
