"""A bag through the live node, on simulated time, for latency and drop figures.

Any setting may be given as an argument. For accuracy, use `insulator-detector replay`.
"""

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from insulator_detector.ros.replay_plan import plan_replay


def processes(context: LaunchContext) -> list[Node]:
    plan = plan_replay(context.launch_configurations)
    # With its type stated, launch_ros does not take a line called 0042 for a number.
    parameters = {n: ParameterValue(v, value_type=type(v)) for n, v in plan.parameters.items()}
    common = {"package": "insulator_detector", "env": plan.environment, "output": "screen"}
    return [
        Node(executable="detector_node", parameters=[parameters], on_exit=Shutdown(), **common),
        Node(
            executable="bag_player", arguments=plan.player_arguments, on_exit=Shutdown(), **common
        ),
    ]


def generate_launch_description() -> LaunchDescription:
    optional = {
        "params_file": "YAML file of the node's parameters.",
        "image_topic": "The camera's topic, or all. By default, the bag's only camera.",
        "model": "Replaces the file's model.",
        "backend": "Replaces the file's backend.",
    }
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="A rosbag2 folder, or one file of a bag."),
            DeclareLaunchArgument(
                "rate", default_value="1", description="A multiple of real time."
            ),
            *(
                DeclareLaunchArgument(name, default_value="", description=text)
                for name, text in optional.items()
            ),
            OpaqueFunction(function=processes),
        ]
    )
