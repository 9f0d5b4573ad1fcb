"""Catenary inspection from a railway vehicle, with LSD-YOLO."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription

SHARE = Path(__file__).parents[1]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("params_file", default_value=str(SHARE / "config/railway.yaml")),
            IncludeLaunchDescription(str(SHARE / "launch/detector.launch.py")),
        ]
    )
