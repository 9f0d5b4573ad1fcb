"""Detections as YOLO labels, so that a person corrects boxes instead of drawing them.

One folder serves Label Studio (`classes.txt`) and CVAT (`data.yaml`, `train.txt`), with the
photos in `images/` and their boxes in `labels/`. A file that exists is never replaced.
"""

import hashlib
import json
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
        classes = folder / "classes.txt"
        if classes.exists():
            listed = classes.read_text(encoding="utf-8-sig", errors="replace").strip().splitlines()
            if listed != list(class_names):
                raise InputError(
                    f"{classes} lists {', '.join(listed)}, but the model has "
                    f"{', '.join(class_names)}; give --labels a new folder"
                )
        elif any((folder / name).exists() for name in ("labels", "data.yaml", "train.txt")):
            raise InputError(f"{folder} holds another data set; give --labels a new folder")
        else:
            write_atomically(classes, "".join(f"{name}\n" for name in class_names).encode())
        if not (folder / "data.yaml").exists():
            # A JSON string is a YAML string, so a class called `no` or `1` stays text.
            names = "".join(
                f"  {class_id}: {json.dumps(name, ensure_ascii=False)}\n"
                for class_id, name in enumerate(class_names)
            )
            text = f"path: .\ntrain: train.txt\nnames:\n{names}"
            write_atomically(folder / "data.yaml", text.encode())
        self._photos = {photo.stem: photo for photo in list_photos(folder / "images")}

    def add(self, photo: Path, image: NDArray[np.uint8], found: Detections) -> bool:
        """Store a photo and its boxes. False if it has a label already, which is then kept."""
        label = self._folder / "labels" / f"{self._store(photo, image).stem}.txt"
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
        """Add the photos to `train.txt`, the list that CVAT reads."""
        listing = self._folder / "train.txt"
        lines = listing.read_bytes().splitlines() if listing.exists() else []
        lines += [bytes(photo.relative_to(self._folder)) for photo in self._photos.values()]
        write_atomically(listing, b"".join(line + b"\n" for line in dict.fromkeys(lines)))

    def _store(self, photo: Path, image: NDArray[np.uint8]) -> Path:
        stem, suffix = photo.stem, photo.suffix.lower()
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
