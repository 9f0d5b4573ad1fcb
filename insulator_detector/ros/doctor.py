"""`doctor`'s checks of the running vehicle, or why they cannot be made. It loads without ROS."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

from insulator_detector.pipeline.preflight.checks import Check, guarded
from insulator_detector.pipeline.settings import DEFINITIONS, Settings
from insulator_detector.telemetry.power_modes import read_power_modes

_NEED_ROS = ("camera", "clocks", "position", "gimbal", "alerts", "network")


def vehicle_checks(settings: Settings, namespace: str, seconds: float) -> Iterator[Check]:
    if seconds and find_spec("rclpy"):
        yield from guarded("ros", partial(_listen, settings, namespace, seconds))
        return
    why = "needs ROS 2" if seconds else "left out by --seconds 0"
    if seconds:
        # A laptop may well lack ROS. A Jetson, or whoever names a camera, means to use it.
        is_wanted = read_power_modes() or settings.image_topic != DEFINITIONS["image_topic"].default
        text = "rclpy is not importable; on a vehicle, source ROS 2's setup.bash"
        yield Check("ros", "failed" if is_wanted else "unchecked", text)
    for name in _NEED_ROS:
        yield Check(name, "unchecked", why)


def _listen(settings: Settings, namespace: str, seconds: float) -> Iterator[Check]:
    from insulator_detector.ros.listener import listen

    return listen(settings, namespace, seconds)
