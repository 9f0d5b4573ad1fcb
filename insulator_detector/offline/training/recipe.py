"""A training recipe: every setting of a run, read from YAML and checked."""

import reprlib
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from difflib import get_close_matches
from math import inf
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import yaml

from insulator_detector.errors import InputError
from insulator_detector.resources import CONFIG_DIR

RECIPES_DIR = CONFIG_DIR / "recipes"
MAX_RECIPE_BYTES = 100_000
DISTANT_SCALE = 0.2


def _between(low: float, high: float, default: Any) -> Any:
    return field(default=default, metadata={"range": (low, high)})


def _share(default: float) -> Any:
    return _between(0, 1, default)


@dataclass(frozen=True)
class Budget:
    """The run ends at the first of these limits. The schedule stretches to fit."""

    minutes: float | None = _between(0.001, 1e6, None)
    epochs: float | None = _between(0.001, 1e6, None)
    steps: int | None = _between(1, 1e9, None)


@dataclass(frozen=True)
class Phase:
    """The size of the samples and batches until a share of the budget is spent."""

    until: float = _share(1.0)
    crop: int = _between(64, 2048, 640)
    batch: int = _between(1, 4096, 16)

    def __post_init__(self) -> None:
        if self.crop % 32:
            raise InputError(f"crop is {self.crop}: give a multiple of 32")


@dataclass(frozen=True)
class Optimiser:
    kind: Literal["adamw", "muon", "sgd"] = "adamw"
    learning_rate: float = _between(0, 10, 0.002)
    backbone_factor: float = _between(0, 10, 1.0)
    final_factor: float = _share(0.02)
    decay: Literal["cosine", "linear"] = "cosine"
    warm_up: float = _share(0.03)
    momentum: float = _between(0.01, 0.999, 0.9)
    weight_decay: float = _share(0.05)
    average: float = _share(0.999)
    sum_over: int | None = _between(1, 4096, None)
    frozen: tuple[str, ...] = ()


@dataclass(frozen=True)
class Augmentation:
    """Chances are per tile for geometry and colour, and per sample for the rest."""

    mosaic: float = _share(0.5)
    mosaic_until: float = _share(1.0)
    mixup: float = _share(0.0)
    whole: float = _share(0.25)
    on_defect: float = _share(0.7)
    min_scale: float = _between(0.05, 8, 0.6)
    max_scale: float = _between(0.05, 8, 1.4)
    distant: float = _share(0.0)
    stretch: float = _between(0, 0.5, 0.1)
    translate: float = _share(0.1)
    mirror: float = _share(0.5)
    upside_down: float = _share(0.5)
    quarter_turn: float = _share(0.3)
    rotate: float = _share(0.2)
    degrees: float = _between(0, 45, 20.0)
    hue: float = _between(0, 0.5, 0.015)
    saturation: float = _share(0.5)
    brightness: float = _between(0, 0.9, 0.35)
    erase_disc: float = _share(0.0)
    grey: float = _share(0.03)
    night: float = _share(0.0)
    fog: float = _share(0.02)
    blur: float = _share(0.03)
    rain: float = _share(0.0)

    def __post_init__(self) -> None:
        if self.min_scale > self.max_scale:
            raise InputError("min_scale is above max_scale: swap them, or set both")
        if self.distant and self.min_scale < DISTANT_SCALE:
            raise InputError(f"min_scale is below {DISTANT_SCALE} already: set distant to 0")


@dataclass(frozen=True)
class Source:
    """How one data set is used."""

    share: float | None = _between(0.001, 1, None)
    unlabelled: tuple[str, ...] = ()
    set_aside: float = _between(0, 0.9, 0.0)
    enlarge: float = _between(1, 8, 1.0)


@dataclass(frozen=True)
class Distillation:
    teacher: str | None = None
    maps: float = _between(0, 1000, 4.0)
    scores: float = _between(0, 1000, 1.0)
    boxes: float = _between(0, 1000, 1.0)


@dataclass(frozen=True)
class Recipe:
    """docs/recipes.md explains each setting."""

    model: str = "mobile-yolo"
    start: str | None = None
    pretrained: bool = True
    seed: int = _between(0, 2**32 - 1, 0)
    image_size: int = _between(64, 4096, 640)
    budget: Budget = Budget()
    phases: tuple[Phase, ...] = (Phase(),)
    loss: Literal["yolo", "gfl"] = "yolo"
    optimiser: Optimiser = Optimiser()
    augmentation: Augmentation = Augmentation()
    sources: dict[str, Source] = field(default_factory=dict)
    rendered: float = _between(0, 0.95, 0.0)
    distillation: Distillation = Distillation()
    validations: int = _between(1, 10_000, 10)
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed"] = "auto"
    compile: bool = False

    def __post_init__(self) -> None:
        if self.budget == Budget():
            raise InputError("budget is empty: give minutes, epochs or steps")
        ends = [phase.until for phase in self.phases]
        if ends != sorted(ends) or ends[-1:] != [1]:
            raise InputError(f"phases end at {ends}: list them in order, the last until 1")

    def phase_at(self, progress: float) -> Phase:
        return next((phase for phase in self.phases if progress < phase.until), self.phases[-1])

    def batches_per_update(self, devices: int) -> int:
        return max(1, round((self.optimiser.sum_over or 0) / (self.phases[0].batch * devices)))

    def to_yaml(self) -> str:
        return yaml.safe_dump(asdict(self), sort_keys=False, allow_unicode=True)


def load_recipe(name_or_path: str | Path) -> Recipe:
    """A recipe file, or the shipped recipe with this name. `extends` names one to build on."""
    path = _find(name_or_path, Path())
    try:
        recipe: Recipe = _convert(Recipe, _read(path, ()), "")
    except InputError as error:
        raise InputError(f"recipe {path}: {error}") from error
    return recipe


def _find(name: str | Path, beside: Path) -> Path:
    for path in (beside / name, beside / f"{name}.yaml", RECIPES_DIR / f"{name}.yaml"):
        if path.is_file():
            return path
    shipped = ", ".join(sorted(path.stem for path in RECIPES_DIR.glob("*.yaml")))
    raise InputError(f"no recipe {name}: give a YAML file, or one of {shipped}")


class _OnceLoader(yaml.SafeLoader):
    """PyYAML keeps the last of a repeated key, which would silently drop a whole section."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        for name, count in Counter(str(key.value) for key, _ in node.value).items():
            if count > 1:
                raise InputError(f"{name} is given {count} times: keep one")
        return super().construct_mapping(node, deep)


def _read(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in children:
        raise InputError(f"{path.name} extends itself: remove one `extends`")
    if path.stat().st_size > MAX_RECIPE_BYTES:
        raise InputError(f"over {MAX_RECIPE_BYTES} bytes, so no recipe: give a recipe's YAML file")
    try:
        settings = yaml.load(path.read_bytes(), _OnceLoader)
    except yaml.YAMLError as error:
        raise InputError(f"correct the YAML: {' '.join(str(error).split())}") from error
    if not isinstance(settings, dict):
        raise InputError("it holds no settings: write `name: value` lines")
    if "extends" not in settings:
        return settings
    parent = _find(str(settings.pop("extends")), path.parent)
    merged = _read(parent, (*children, path.resolve()))
    for key, value in settings.items():
        # A budget is replaced whole: an inherited limit would silently end the run early.
        both = key != "budget" and isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both else value
    return merged


def _convert(kind: Any, value: Any, where: str) -> Any:
    origin, options = get_origin(kind), get_args(kind)
    if origin in (UnionType, Union) and NoneType in options:
        return None if value is None else _convert(options[0], value, where)
    if is_dataclass(kind) and isinstance(value, dict):
        return _record(kind, value, where)
    if origin is dict and isinstance(value, dict):
        return {str(k): _convert(options[1], v, f"{where}.{k}") for k, v in value.items()}
    if origin is tuple and isinstance(value, list):
        return tuple(_convert(options[0], each, where) for each in value)
    if kind is float and type(value) in (int, str):
        # YAML 1.1 reads 1e-3 as text.
        with suppress(ValueError):
            return float(value)
    if type(value) is kind or (origin is Literal and value in options):
        return value
    words = {float: "a number", int: "a whole number", bool: "true or false", str: "text"}
    words[tuple] = "a list"
    wanted = " or ".join(options) if origin is Literal else words.get(origin or kind, "settings")
    raise InputError(f"{where} is {reprlib.repr(value)}: give {wanted}")


def _record(kind: Any, settings: dict[Any, Any], where: str) -> Any:
    types = get_type_hints(kind)
    limits = {each.name: each.metadata.get("range", (-inf, inf)) for each in fields(kind)}
    values = {}
    for key, raw in settings.items():
        name = f"{where}.{key}".lstrip(".")
        if key not in types:
            known = get_close_matches(str(key), types, 1) or types
            raise InputError(f"{name} is no setting: write {' or '.join(known)}")
        value = values[key] = _convert(types[key], raw, name)
        low, high = limits[key]
        if isinstance(value, int | float) and not low <= value <= high:
            raise InputError(f"{name} is {value}: give {low:g} to {high:g}")
    return kind(**values)
