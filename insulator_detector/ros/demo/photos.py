"""The demo on the user's photos: each is one triggered frame, printed and saved annotated."""

import os
import statistics
from contextlib import suppress
from pathlib import Path

from rclpy.time import Time
from sensor_msgs.msg import CompressedImage
from vision_msgs.msg import Detection2DArray

from insulator_detector.errors import DetectorError
from insulator_detector.frames.photos import find_photos
from insulator_detector.reports.writing import write_reports
from insulator_detector.ros.demo.rig import Rig, describe_boxes, inspection_in, running_rig
from insulator_detector.ros.localhost import localhost_environment

_RETRIGGER_S = 5.0
_TRIGGERS = 12


def show_photos(photos: Path, model: str | None, folder: Path) -> Path:
    """Gives the report's page."""
    names = [path.stem for path in find_photos([photos])]
    namespace = f"/demo_{os.getpid()}"
    # The camera fires on demand, so its silence is no fault.
    parameters = {"triggered": True, "frame_timeout_s": 60.0} | ({"model": model} if model else {})
    camera = ["insulator_detector.ros.demo.camera", namespace, str(photos)]
    latencies_ms = []
    with running_rig(
        folder, localhost_environment(os.environ), parameters, camera, namespace
    ) as rig:
        trigger = _Trigger(rig)
        for index, name in enumerate(names):
            array, latency_ms, jpeg = trigger.shoot(index)
            path = folder / f"{index:03d}-{name}.jpg"
            path.write_bytes(jpeg)
            print(f"{path.name}  {latency_ms:5.1f} ms  {describe_boxes(array)}", flush=True)
            latencies_ms.append(latency_ms)
        print(f"\n{rig.describe_node()}", flush=True)
    print(f"Median latency: {statistics.median(latencies_ms):.1f} ms from camera to viewer.")
    print(f"Annotated pictures: {folder}")
    written = write_reports([inspection_in(folder)])
    print(written.sentence)
    return written.page


class _Trigger:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._arrays: dict[str, tuple[Detection2DArray, float]] = {}
        self._pictures: dict[str, bytes] = {}
        rig.listen(Detection2DArray, "detections", self._on_detections)
        rig.listen(CompressedImage, "annotated/compressed", self._on_picture)
        # No time limit: on a GPU the first start builds engines, and a failed start exits.
        rig.wait(lambda: rig.viewer.count_subscribers("camera/image_raw") > 0)

    def shoot(self, index: int) -> tuple[Detection2DArray, float, bytes]:
        """Boxes, latency and annotated picture. A first frame can be lost to discovery."""
        key, camera = str(index), self._rig.source.stdin
        assert camera is not None
        self._arrays.clear()
        self._pictures.clear()
        for _ in range(_TRIGGERS):
            with suppress(BrokenPipeError):  # Waiting reports a camera that has ended.
                camera.write(f"{key}\n".encode())
            if self._rig.wait(lambda: key in self._arrays and key in self._pictures, _RETRIGGER_S):
                return *self._arrays[key], self._pictures[key]
        raise DetectorError(f"the node gave no answer for picture {index}; see its log above")

    def _on_detections(self, array: Detection2DArray) -> None:
        age = self._rig.viewer.get_clock().now() - Time.from_msg(array.header.stamp)
        self._arrays[array.header.frame_id] = array, age.nanoseconds / 1e6

    def _on_picture(self, picture: CompressedImage) -> None:
        self._pictures[picture.header.frame_id] = bytes(picture.data)
