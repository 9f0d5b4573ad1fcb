"""The settings as ROS parameters."""

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node

from insulator_detector.pipeline.settings import (
    DEFINITIONS,
    Change,
    Definition,
    Settings,
    explain_unknown,
)


def declare_settings(node: Node) -> Settings:
    """Declare every setting, and return what the command line and the YAML files chose."""
    # rclpy has no public way to see a name that was given but is never declared.
    given = {name: parameter.value for name, parameter in node._parameter_overrides.items()}
    settings = Settings(**{name: given[name] for name in given.keys() & DEFINITIONS.keys()})
    for name, definition in DEFINITIONS.items():
        value = getattr(settings, name)
        node.declare_parameter(name, value, _descriptor(definition), ignore_override=True)
    for name in given:
        if not node.has_parameter(name):
            node.get_logger().warning(explain_unknown(name))
    return settings


def _descriptor(definition: Definition) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=definition.description,
        additional_constraints=", ".join(definition.choices),
        read_only=definition.change is Change.AT_START,
        # A fixed type would refuse 1 for 1.0. Settings checks the type instead.
        dynamic_typing=isinstance(definition.default, float),
    )
    if definition.limits:
        low, high = definition.limits
        if isinstance(definition.default, float):
            descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
        else:
            descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
    return descriptor
