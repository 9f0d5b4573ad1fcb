"""Detections as YOLO labels, so that a person corrects boxes instead of drawing them.

The folder is what Label Studio's converter reads: `classes.txt`, `images/` and `labels/`. CVAT
gets the same labels as `cvat.zip`. A photo or label that exists is never replaced.
"""

import hashlib
import io
import os
import zipfile
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from insulator_detector.atomic import write_atomically
from insulator_detector.detection.detections import Detections
from insulator_detector.errors import InputError
from insulator_detector.frames.photos import list_photos

# Both tools show photos in a browser. Anything else is stored as PNG.
_COPIED_SUFFIXES = (".jpg", ".jpeg", ".png")


class LabelFolder:
    """A folder of photos and labels, new or from an earlier run with the same classes."""

    def __init__(self, folder: Path, class_names: Sequence[str]) -> None:
        self._folder = folder
        self._names = "".join(f"{name}\n" for name in class_names)
        classes = folder / "classes.txt"
        if classes.exists():
            listed = classes.read_text(encoding="utf-8-sig", errors="replace").strip().splitlines()
            if listed != list(class_names):
                raise InputError(
                    f"{classes} lists {', '.join(listed)}, but the model has "
                    f"{', '.join(class_names)}; give --labels a new folder"
                )
        elif any((folder / name).exists() for name in ("labels", "data.yaml", "cvat.zip")):
            raise InputError(f"{folder} holds another data set; give --labels a new folder")
        else:
            write_atomically(classes, self._names.encode())
        self._photos = {photo.stem: photo for photo in list_photos(folder / "images")}

    def add(self, photo: Path, image: NDArray[np.uint8], found: Detections) -> bool:
        """Store a photo and its boxes. False if it has a label already, which is then kept."""
        label = self._label(self._store(photo, image))
        if label.exists():
            return False
        height, width = image.shape[:2]
        corners = found.boxes_xyxy.astype(np.float64) / (width, height, width, height)
        lines = [
            f"{class_id} {(x1 + x2) / 2:.6f} {(y1 + y2) / 2:.6f} {x2 - x1:.6f} {y2 - y1:.6f}\n"
            for class_id, (x1, y1, x2, y2) in zip(found.class_ids, corners, strict=True)
        ]
        write_atomically(label, "".join(lines).encode())
        return True

    def finish(self) -> None:
        """Pack `labels/` as it now stands into `cvat.zip`, in CVAT's "YOLO 1.1" format."""
        packed, listing = io.BytesIO(), []
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            for photo in self._photos.values():
                if self._label(photo).exists():
                    listing.append(f"obj_train_data/{photo.name}\n")
                    archive.writestr(
                        f"obj_train_data/{photo.stem}.txt", self._label(photo).read_bytes()
                    )
            archive.writestr("train.txt", "".join(listing))
            archive.writestr("obj.names", self._names)
            archive.writestr("obj.data", "names = obj.names\ntrain = train.txt\n")
        write_atomically(self._folder / "cvat.zip", packed.getvalue())

    def _label(self, photo: Path) -> Path:
        return self._folder / "labels" / f"{photo.stem}.txt"

    def _store(self, photo: Path, image: NDArray[np.uint8]) -> Path:
        # Both tools need names that are valid UTF-8.
        stem, suffix = os.fsencode(photo.stem).decode(errors="replace"), photo.suffix.lower()
        if stem in self._photos and self._photos[stem].samefile(photo):
            return self._photos[stem]
        if suffix in _COPIED_SUFFIXES:
            content = photo.read_bytes()
        else:
            content, suffix = cv2.imencode(".png", image)[1].tobytes(), ".png"
        # Cameras number each card and folder from 1 again, so a name alone identifies nothing.
        if stem in self._photos and self._photos[stem].read_bytes() != content:
            stem = f"{stem}-{hashlib.sha256(content).hexdigest()[:8]}"
        if stem not in self._photos:
            path = self._folder / "images" / f"{stem}{suffix}"
            write_atomically(path, content)
            self._photos[stem] = path
        return self._photos[stem]
