"""The detector node with a parameter file. uav.launch.py and railway.launch.py include this."""

import os
from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import LifecycleNode

PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
OVERRIDES = ("image_topic", "model", "backend")


def default_dds_profile() -> str:
    # The profile's UDP transport listens on every interface, which would undo ROS_LOCALHOST_ONLY.
    if PROFILE_VARIABLE in os.environ or os.environ.get("ROS_LOCALHOST_ONLY") == "1":
        return ""
    return str(Path(__file__).parents[1] / "config" / "large_frames.xml")


def detector(context: LaunchContext) -> list[LifecycleNode]:
    given = context.launch_configurations
    for name in ("params_file", "dds_profile"):
        # launch_ros and Fast DDS would both carry on without the file.
        if given[name] and not Path(given[name]).is_file():
            raise FileNotFoundError(f"{name}:={given[name]} is not a file; check the path")
    overrides = {name: given[name] for name in OVERRIDES if given[name]}
    return [
        LifecycleNode(
            package="insulator_detector",
            executable="detector_node",
            name="insulator_detector",
            namespace=given["namespace"],
            parameters=[given["params_file"], overrides],
            additional_env={PROFILE_VARIABLE: given["dds_profile"]} if given["dds_profile"] else {},
            output="screen",
        )
    ]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("params_file", description="YAML file of the node's parameters."),
            DeclareLaunchArgument(
                "namespace", default_value="", description="The node's namespace."
            ),
            *(
                DeclareLaunchArgument(
                    name, default_value="", description=f"Replaces the file's {name}."
                )
                for name in OVERRIDES
            ),
            DeclareLaunchArgument(
                "dds_profile",
                default_value=default_dds_profile(),
                description=f"Fast DDS profile, unless {PROFILE_VARIABLE} already names one.",
            ),
            OpaqueFunction(function=detector),
        ]
    )
