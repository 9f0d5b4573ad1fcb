"""A camera's driver and the detector together: camera:=usb, csi, rtsp or dji.

Each function below is a whole example. The arguments of uav.launch.py apply too.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    IncludeLaunchDescription,
    OpaqueFunction,
)
from launch_ros.actions import Node

Given = Mapping[str, str]

IS_JETSON = Path("/etc/nv_tegra_release").exists()


def usb(given: Given) -> Action:
    parameters = {
        "video_device": given["source"] or "/dev/video0",
        "image_width": int(given["width"]),
        "image_height": int(given["height"]),
        "framerate": float(given["fps"]),
        # USB 2 carries HD video only as MJPEG.
        "pixel_format": "mjpeg2rgb",
        # The driver's default is a fixed value, whatever the camera's scale.
        "brightness": -1,
    }
    return driver(given, "usb_cam", "usb_cam_node_exe", "/camera", parameters)


def csi(given: Given) -> Action:
    size = "width={width},height={height},framerate={fps}/1".format(**given)
    return gscam(
        given,
        f"nvarguscamerasrc sensor-id={int(given['source'] or 0)} "
        f"! video/x-raw(memory:NVMM),{size} ! nvvidconv",
    )


def rtsp(given: Given) -> Action:
    url = given["source"]
    if not url.startswith(("rtsp://", "rtsps://")) or set(url) & set('"\\ '):
        raise ValueError("camera:=rtsp needs source:=rtsp://HOST/PATH, without spaces or quotes")
    # rtspsrc holds 2 s of video back unless it is told otherwise.
    return gscam(
        given,
        f'rtspsrc location="{url}" latency=100 ! application/x-rtp,media=video ! decodebin '
        f"! {'nvvidconv' if IS_JETSON else 'videoconvert'}",
    )


def dji(given: Given) -> Action:
    """psdk_ros2 runs from its own launch file, and sends no video until it is asked."""
    request = "{payload_index: 1, camera_source: 0, start_stop: true, decoded_output: false}"
    # The service is there before the aircraft is, and refuses until then.
    call = 'timeout 20 ros2 service call "$@" | grep success=True'
    ask = f"for _ in $(seq 30); do {call} && exit; sleep 2; done; exit 1"
    service = f"{psdk_namespace(given)}/camera_setup_streaming"
    return ExecuteProcess(
        cmd=["sh", "-c", ask, "sh", service, "psdk_interfaces/srv/CameraSetupStreaming", request],
        name="start_dji_stream",
        output="screen",
    )


def psdk_namespace(given: Given) -> str:
    return f"/{given['source'].strip('/') or 'wrapper'}/psdk_ros2"


def gscam(given: Given, pipeline: str) -> Action:
    parameters = {
        "gscam_config": pipeline,
        # Two bytes a pixel, which the Jetson's converter makes without the CPU.
        "image_encoding": "yuv422",
        "use_gst_timestamps": True,
        "sync_sink": False,
        "reopen_on_eof": True,
    }
    return driver(given, "gscam", "gscam_node", "", parameters)


def driver(
    given: Given, package: str, executable: str, below: str, parameters: dict[str, Any]
) -> Action:
    if calibration := given["calibration"]:
        parameters["camera_info_url"] = f"file://{Path(calibration).resolve(strict=True)}"
    profile = given["dds_profile"]
    return Node(
        package=package,
        executable=executable,
        namespace=given["namespace"].rstrip("/") + below,
        parameters=[parameters],
        # Without the profile, HD frames are lost on the way.
        additional_env={"FASTRTPS_DEFAULT_PROFILES_FILE": profile} if profile else {},
        respawn=True,
        respawn_delay=2.0,
        output="screen",
    )


CAMERAS = {"usb": usb, "csi": csi, "rtsp": rtsp, "dji": dji}


def detector(context: LaunchContext) -> list[Action]:
    given = context.launch_configurations
    is_dji = given["camera"] == "dji"
    topic = f"{psdk_namespace(given)}/main_camera_stream" if is_dji else "camera/image_raw"
    uav = str(Path(__file__).with_name("uav.launch.py"))
    return [IncludeLaunchDescription(uav, launch_arguments=[("image_topic", topic)])]


def camera(context: LaunchContext) -> list[Action]:
    return [CAMERAS[context.launch_configurations["camera"]](context.launch_configurations)]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "camera", choices=list(CAMERAS), description="The camera's kind."
            ),
            DeclareLaunchArgument(
                "source",
                default_value="",
                description="USB device, CSI sensor id, RTSP address, or psdk_ros2's namespace.",
            ),
            DeclareLaunchArgument("width", default_value="1920", description="For USB and CSI."),
            DeclareLaunchArgument("height", default_value="1080", description="For USB and CSI."),
            DeclareLaunchArgument("fps", default_value="30", description="For USB and CSI."),
            DeclareLaunchArgument(
                "calibration", default_value="", description="camera_calibration's YAML file."
            ),
            # The detector first, since it declares the namespace and the DDS profile.
            OpaqueFunction(function=detector),
            OpaqueFunction(function=camera),
        ]
    )
