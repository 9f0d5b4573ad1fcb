"""Every setting, defined once. The node's parameters and docs/parameters.md come from here."""

import dataclasses
import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

from insulator_detector.detection.backends.choice import BACKENDS
from insulator_detector.errors import InputError

_TYPE_NAMES = {bool: "bool", int: "integer", float: "double", str: "string"}


class Change(Enum):
    """When a setting may change."""

    LIVE = "live"
    UNCONFIGURED = "while unconfigured"
    AT_START = "at start"


@dataclass(frozen=True)
class Definition:
    default: Any
    description: str
    change: Change
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()

    @property
    def type_name(self) -> str:
        return _TYPE_NAMES[type(self.default)]

    @property
    def allowed(self) -> str:
        """The range or the choices in words, or nothing if the type alone limits the value."""
        return "{:g} to {:g}".format(*self.limits) if self.limits else ", ".join(self.choices)

    def check(self, name: str, value: object) -> Any:
        """The value in the setting's own type."""
        # People write 1 for 1.0.
        if isinstance(self.default, float) and type(value) is int:
            value = float(value)
        if type(value) is not type(self.default):
            raise InputError(
                f"{name} cannot be {value!r}; give a value of type {self.type_name}, "
                f"such as {self.default!r}"
            )
        if self.choices and value not in self.choices:
            raise InputError(f"{name} cannot be {value!r}; give one of {self.allowed}")
        if self.limits and not self.limits[0] <= value <= self.limits[1]:  # type: ignore[operator]
            raise InputError(f"{name} cannot be {value!r}; give a value from {self.allowed}")
        return value


def _setting(default: Any, description: str, change: Change = Change.LIVE, **allowed: Any) -> Any:
    definition = Definition(default, description, change, **allowed)
    return dataclasses.field(default=default, metadata={"definition": definition})


@dataclass(frozen=True)
class Settings:
    image_topic: str = _setting(
        "camera/image_raw",
        "The camera's Image or CompressedImage topic. A relative name follows the namespace.",
        Change.UNCONFIGURED,
    )
    model: str = _setting(
        "fs-yolo", "A shipped model's name, or the path of an ONNX file.", Change.UNCONFIGURED
    )
    backend: str = _setting(
        "auto",
        "The inference runtime. auto takes the first of the others that this machine has.",
        Change.UNCONFIGURED,
        choices=("auto", *BACKENDS),
    )
    threads: int = _setting(
        0,
        "The most threads that a CPU backend uses. 0 leaves it to the backend.",
        Change.UNCONFIGURED,
        limits=(0, 256),
    )
    autostart: bool = _setting(
        True, "Configure and activate at start, without a lifecycle manager.", Change.AT_START
    )
    min_score: float = _setting(
        0.0,
        "The lowest score that is published. 0 keeps the model's own threshold for each class.",
        limits=(0.0, 1.0),
    )
    class_min_scores: str = _setting(
        "", "Thresholds that override min_score for single classes, as in broken=0.3,flashover=0.5."
    )
    frame_timeout_s: float = _setting(
        2.0, "Silence from the camera beyond this is an error.", limits=(0.1, 3600.0)
    )
    latency_warn_ms: float = _setting(
        200.0, "Warn when latency_p95_ms is above this.", limits=(0.1, 60000.0)
    )
    dropped_warn_percent: float = _setting(
        50.0, "Warn when more of the recent frames than this are dropped.", limits=(0.0, 100.0)
    )
    power_warn_w: float = _setting(
        0.0, "Warn when power_w is above this. 0 never warns.", limits=(0.0, 2000.0)
    )
    temperature_warn_c: float = _setting(
        90.0, "Warn when any sensor is this hot.", limits=(0.0, 150.0)
    )
    temperature_error_c: float = _setting(
        99.0, "Report an error when any sensor is this hot.", limits=(0.0, 150.0)
    )
    annotated_max_side_px: int = _setting(
        1280, "Annotated pictures shrink to this longer side.", limits=(64, 8192)
    )
    annotated_jpeg_quality: int = _setting(
        80, "The JPEG quality of annotated pictures.", limits=(1, 100)
    )
    sysfs_root: str = _setting(
        "/sys",
        "Where the sensors are read, for a container that mounts the host's /sys elsewhere.",
        Change.AT_START,
    )

    def __post_init__(self) -> None:
        for name, definition in DEFINITIONS.items():
            object.__setattr__(self, name, definition.check(name, getattr(self, name)))
        self._class_min_scores()

    def thresholds(self, own: Mapping[str, float]) -> dict[str, float]:
        """The threshold of each class, given the model's own."""
        chosen = self._class_min_scores()
        if unknown := sorted(chosen.keys() - own.keys()):
            raise InputError(
                f"class_min_scores names {', '.join(unknown)}, which the model lacks; "
                f"its classes are {', '.join(own)}"
            )
        return {name: chosen.get(name, self.min_score or own[name]) for name in own}

    def _class_min_scores(self) -> dict[str, float]:
        scores = {}
        for entry in filter(str.strip, self.class_min_scores.split(",")):
            name, _, text = (part.strip() for part in entry.rpartition("="))
            try:
                score = float(text)
            except ValueError:
                score = -1
            if not name or name in scores or not 0 <= score <= 1:
                raise InputError(
                    f"class_min_scores cannot hold {entry.strip()!r}; name each class once with "
                    "a score from 0 to 1, as in broken=0.3,flashover=0.5"
                )
            scores[name] = score
        return scores


DEFINITIONS: dict[str, Definition] = {
    field.name: field.metadata["definition"] for field in dataclasses.fields(Settings)
}


def explain_unknown(name: str) -> str:
    """What to tell someone who gave a setting that does not exist."""
    near = difflib.get_close_matches(name, DEFINITIONS, n=1)
    remedy = f"did you mean {near[0]}?" if near else "see docs/parameters.md"
    return f"there is no parameter {name}, so it has no effect; {remedy}"
