"""A bag's frames as a COCO data set whose boxes are the model's, for a person to correct."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2

from insulator_detector.atomic import write_atomically
from insulator_detector.detection.detections import Detections
from insulator_detector.frames.frame import Frame

_VAL_SHARE = 0.2
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 95)


class FrameExport:
    """Takes every still, and a video frame every `every_s`, since its neighbours teach nothing."""

    def __init__(
        self, folder: Path, class_names: Sequence[str], every_s: float, synthetic: bool
    ) -> None:
        self._folder, self._class_names, self._every_ns = folder, class_names, every_s * 1e9
        self._about = "model-labelled " + ("synthetic frames" if synthetic else "frames of a bag")
        self._last_ns: dict[str, int] = {}
        self.frames: dict[str, tuple[dict[str, Any], Detections]] = {}

    def add(self, frame: Frame, found: Detections) -> None:
        # Labelling tools keep a file's name and drop fields that they do not know.
        name = f"{frame.camera}_{frame.stamp_ns:019d}.jpg"
        last_ns = None if frame.still else self._last_ns.get(frame.camera)
        # A millisecond's grace, since stamps are rounded.
        is_early = last_ns is not None and abs(frame.stamp_ns - last_ns) + 1e6 < self._every_ns
        if is_early or name in self.frames:
            return
        self._last_ns[frame.camera] = frame.stamp_ns
        jpeg = cv2.imencode(".jpg", frame.image, _JPEG)[1].tobytes()
        write_atomically(self._folder / "images" / name, jpeg)
        height, width = frame.image.shape[:2]
        record = {"id": len(self.frames) + 1, "file_name": name, "width": width, "height": height}
        self.frames[name] = record | {"camera": frame.camera, "stamp_ns": frame.stamp_ns}, found

    def finish(self) -> None:
        """The end of the flight is held out as one block, so that it shows other towers."""
        frames = list(self.frames.values())
        cut = max(int(len(frames) * (1 - _VAL_SHARE)), 1)
        for split, chosen in (("train", frames[:cut]), ("val", frames[cut:])):
            if chosen:
                text = json.dumps(self._document(chosen), indent=1)
                write_atomically(self._folder / f"{split}.json", text.encode())

    def _document(self, frames: Sequence[tuple[dict[str, Any], Detections]]) -> dict[str, Any]:
        annotations: list[dict[str, Any]] = []
        for record, found in frames:
            for box, class_id in zip(found.boxes_xyxy.tolist(), found.class_ids, strict=True):
                x, y, width, height = box[0], box[1], box[2] - box[0], box[3] - box[1]
                # A sliver at the frame's edge is no label, and would be refused as one.
                if min(width, height) >= 1:
                    annotations.append(
                        {
                            "id": len(annotations) + 1,
                            "image_id": record["id"],
                            "category_id": int(class_id) + 1,
                            "bbox": [round(value, 2) for value in (x, y, width, height)],
                            "area": round(width * height, 2),
                            "iscrowd": 0,
                        }
                    )
        return {
            "info": {"description": self._about},
            "categories": [{"id": n + 1, "name": name} for n, name in enumerate(self._class_names)],
            "images": [record for record, _ in frames],
            "annotations": annotations,
        }
