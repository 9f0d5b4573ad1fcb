"""What replay.launch.py starts, apart from `launch` itself, so that tests start the same."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from insulator_detector.pipeline.bag_cameras import with_cameras
from insulator_detector.pipeline.parameter_files import gather_settings
from insulator_detector.pipeline.replay import open_bag, read_truth
from insulator_detector.pipeline.settings import DEFINITIONS
from insulator_detector.ros.localhost import localhost_environment

# Whatever the vehicle's file says: a recorded flight must not speak to a pilot.
_FORCED = {"alerts": "none", "record": False, "autostart": True}


@dataclass(frozen=True)
class ReplayPlan:
    environment: dict[str, str]
    parameters: dict[str, Any]
    player_arguments: list[str]


def plan_replay(given: Mapping[str, str]) -> ReplayPlan:
    """`given` holds the launch arguments: bag, rate, params_file and any setting."""
    assignments = [f"{name}={text}" for name, text in given.items() if name in DEFINITIONS and text]
    params = Path(given["params_file"]) if given.get("params_file") else None
    with open_bag(Path(given["bag"]).expanduser()) as bag:
        settings = with_cameras(bag, gather_settings(assignments, params))
        truth = read_truth(bag)
    parameters: dict[str, Any] = asdict(settings) | _FORCED
    parameters["synthetic"] |= bool(truth and truth.synthetic)
    # Among the real inspections, the node would carry on one that a power cut left open.
    parameters["inspections_dir"] = given.get("inspections_dir") or tempfile.mkdtemp("_replay")
    parameters = {n: value for n, value in parameters.items() if value != DEFINITIONS[n].default}
    environment = localhost_environment(os.environ)
    arguments = [str(bag.path), "--rate", given["rate"], "--domain", environment["ROS_DOMAIN_ID"]]
    arguments += [f"--set={name}={value}" for name, value in parameters.items()]
    return ReplayPlan(environment, parameters | {"use_sim_time": True}, arguments)
