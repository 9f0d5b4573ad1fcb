"""Power-line inspection from a drone, with FS-YOLO."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.substitutions import LaunchConfiguration

SHARE = Path(__file__).parents[1]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "params_file",
                default_value=str(SHARE / "config/uav.yaml"),
                description="YAML file of the node's parameters.",
            ),
            IncludeLaunchDescription(
                str(SHARE / "launch/detector.launch.py"),
                launch_arguments=[("params_file", LaunchConfiguration("params_file"))],
            ),
        ]
    )
