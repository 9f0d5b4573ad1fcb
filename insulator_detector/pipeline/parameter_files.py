"""The node's parameter file, read without ROS, so that offline commands run as the vehicle does."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from insulator_detector.errors import InputError
from insulator_detector.frames.limits import check_file_size
from insulator_detector.pipeline.settings import DEFINITIONS, Settings, explain_unknown

_MAX_BYTES = 2**20


def gather_settings(
    assignments: Iterable[str], params: Path | None = None, **options: Any
) -> Settings:
    """NAME=VALUE assignments, over the options that are not None, over the parameter file."""
    given = read_parameter_file(params) if params else {}
    given |= {name: value for name, value in options.items() if value is not None}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        name = name.removesuffix(":")
        if not equals:
            raise InputError(f"--set {assignment} has no value; write NAME=VALUE")
        if name not in DEFINITIONS:
            raise InputError(explain_unknown(name))
        kind = type(DEFINITIONS[name].default)
        try:
            given[name] = (
                {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
            )
        except (KeyError, ValueError):
            # Settings refuses it, and names the type.
            given[name] = text
    return Settings(**given)


def read_parameter_file(path: Path) -> dict[str, Any]:
    """The settings that it gives the node. As in ROS, the node's own name overrides a wildcard."""
    try:
        check_file_size(path, _MAX_BYTES, "give the node's parameter file")
        content = path.read_bytes()
        # ROS allows no aliases, and a few of them can stand for billions of values.
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(content)):
            raise InputError(f"{path} uses a YAML alias, which ROS refuses; write the values out")
        sections = list(_sections(yaml.safe_load(content), ""))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}; check the path") from error
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}:{mark.line + 1}" if mark else path
        raise InputError(f"{where}: this is not YAML in UTF-8; correct it") from error
    wildcards = [(name, values) for name, values in sections if "*" in name.rpartition("/")[2]]
    named = [(name, values) for name, values in sections if name.endswith("/insulator_detector")]
    if len(named) > 1 and len({name for name, _ in named if "*" not in name}) > 1:
        raise InputError(f"{path} sets up several detector nodes; give a file for one of them")
    if not wildcards + named:
        raise InputError(
            f"{path} has no ros__parameters under /** or insulator_detector; "
            "give a file like config/uav.yaml"
        )
    given: dict[str, Any] = {}
    for name, values in wildcards + named:
        for key, value in values.items():
            if key in DEFINITIONS:
                given[key] = _as_ros_reads(key, value)
            elif key != "use_sim_time" and not str(key).startswith("qos_overrides"):
                raise InputError(f"{path}: under {name}, {explain_unknown(str(key))}")
    return given


def _sections(tree: Any, name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for key, value in tree.items() if isinstance(tree, dict) else ():
        if key == "ros__parameters" and isinstance(value, dict):
            yield name, value
        else:
            yield from _sections(value, f"{name}/{str(key).strip('/')}")


def _as_ros_reads(name: str, value: Any) -> Any:
    # PyYAML takes 1e-3 for text.
    if isinstance(DEFINITIONS[name].default, float) and isinstance(value, str):
        try:
            return float(value)
        except ValueError:
            return value
    return value
