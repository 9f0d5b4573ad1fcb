"""The detector node with a parameter file. The other launch files include this.

Any parameter may be given as an argument, which then replaces the file's value.
"""

import difflib
import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import launch.logging
import yaml
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import LifecycleNode

from insulator_detector.pipeline.settings import DEFINITIONS, explain_unknown
from insulator_detector.ros.respawn import STOPPED, Respawns

PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
LISTED = ("image_topic", "model", "backend", "autopilot", "alerts", "record", "inspections_dir")

log = launch.logging.get_logger("insulator_detector")


def default_dds_profile() -> str:
    # The profile's UDP transport listens on every interface, which would undo ROS_LOCALHOST_ONLY.
    if PROFILE_VARIABLE in os.environ or os.environ.get("ROS_LOCALHOST_ONLY") == "1":
        return ""
    return str(Path(__file__).parents[1] / "config" / "large_frames.xml")


def overrides(given: Mapping[str, Any]) -> dict[str, Any]:
    chosen = {}
    for name, text in given.items():
        if text == "":
            continue
        if name in DEFINITIONS and isinstance(DEFINITIONS[name].default, str):
            # A line named 12 stays text.
            chosen[name] = text
        elif name in DEFINITIONS or name == "use_sim_time":
            chosen[name] = yaml.safe_load(text)
        elif difflib.get_close_matches(name, DEFINITIONS, cutoff=0.85):
            log.warning(explain_unknown(name))
    return chosen


def detector(context: LaunchContext) -> list[LifecycleNode]:
    given = dict(context.launch_configurations)
    for name in ("params_file", "dds_profile"):
        # launch_ros and Fast DDS would both carry on without the file.
        if given[name] and not Path(given[name]).is_file():
            raise FileNotFoundError(f"{name}:={given[name]} is not a file; check the path")
    parameters = {"run_id": f"run-{secrets.token_hex(8)}", **overrides(given)}
    respawns = Respawns()

    def node() -> LifecycleNode:
        return LifecycleNode(
            package="insulator_detector",
            executable="detector_node",
            name="insulator_detector",
            namespace=given["namespace"],
            parameters=[given["params_file"], parameters],
            additional_env={PROFILE_VARIABLE: given["dds_profile"]} if given["dds_profile"] else {},
            output="screen",
            on_exit=respawn,
        )

    # In place of launch's respawn=True, which would repeat a bad configuration for ever.
    def respawn(event: Any, context: LaunchContext) -> list[LifecycleNode]:
        if context.is_shutdown or event.returncode == STOPPED:
            return []
        again, reason = respawns.after_exit(event.returncode)
        log.error(reason)
        return [node()] if again else []

    return [node()]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("params_file", description="YAML file of the node's parameters."),
            DeclareLaunchArgument(
                "namespace", default_value="", description="The node's namespace."
            ),
            *(
                DeclareLaunchArgument(
                    name, default_value="", description=DEFINITIONS[name].description
                )
                for name in LISTED
            ),
            DeclareLaunchArgument(
                "dds_profile",
                default_value=default_dds_profile(),
                description=f"Fast DDS profile, unless {PROFILE_VARIABLE} already names one.",
            ),
            OpaqueFunction(function=detector),
        ]
    )
