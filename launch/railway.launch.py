"""Catenary inspection from a railway vehicle, with LSD-YOLO."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, LogInfo
from launch.substitutions import LaunchConfiguration

from insulator_detector.pipeline.settings import DEFINITIONS

SHARE = Path(__file__).parents[1]
PLACE = ("railway_line", "railway_track", "railway_start_km", "railway_direction")
CAUTION = (
    "The shipped weights were never tested on railway photos. Fine-tune them on your own before "
    "relying on a result: see docs/railway.md."
)


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            LogInfo(msg=CAUTION),
            *(
                DeclareLaunchArgument(
                    name, default_value="", description=DEFINITIONS[name].description
                )
                for name in PLACE
            ),
            DeclareLaunchArgument(
                "params_file",
                default_value=str(SHARE / "config/railway.yaml"),
                description="YAML file of the node's parameters.",
            ),
            IncludeLaunchDescription(
                str(SHARE / "launch/detector.launch.py"),
                launch_arguments=[("params_file", LaunchConfiguration("params_file"))],
            ),
        ]
    )
