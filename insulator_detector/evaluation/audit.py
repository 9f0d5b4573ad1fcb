"""What is in a data set, and what is wrong with it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from insulator_detector.atomic import write_atomically
from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets import Dataset, LabelledImage
from insulator_detector.evaluation.figures import render_panels
from insulator_detector.evaluation.leaks import Leak, find_leaks
from insulator_detector.evaluation.metrics import Floats

OUTPUTS = ("audit.json", "box_sizes.png")
NETWORK_SIDE_PX = 640
# The finest stride of the networks: a narrower box may hold no anchor at all.
TINY_PX = 8


@dataclass(frozen=True)
class Audit:
    """The readable part of each split, a line for each thing left out, and the leaks."""

    class_names: tuple[str, ...]
    splits: Mapping[str, Sequence[LabelledImage]]
    problems: Sequence[str]
    leaks: Sequence[Leak]

    def to_json(self) -> dict[str, Any]:
        """Give counts by split, sizes by class, the problems and each leaking pair."""
        return {
            "splits": {name: self._counts(images) for name, images in self.splits.items()},
            "box_sizes": {name: self._sizes(c) for c, name in enumerate(self.class_names)},
            "problems": list(self.problems),
            "leaks": [
                asdict(leak) | {"first": str(leak.first), "second": str(leak.second)}
                for leak in self.leaks
            ],
        }

    def write(self, folder: Path, title: str) -> None:
        """Write the JSON and the picture of box sizes."""
        contents = json.dumps(self.to_json(), indent=2).encode(), self._size_plot(title)
        for name, content in zip(OUTPUTS, contents, strict=True):
            write_atomically(folder / name, content)

    def _counts(self, images: Sequence[LabelledImage]) -> dict[str, Any]:
        class_ids = [class_id for image in images for class_id in image.class_ids.tolist()]
        boxes = np.bincount(np.array(class_ids, int), minlength=len(self.class_names)).tolist()
        return {
            "photos": len(images),
            "background_photos": sum(not len(image.class_ids) for image in images),
            "boxes": dict(zip(self.class_names, boxes, strict=True)),
        }

    def _boxes(self, class_id: int) -> Floats:
        """Give a row for each box: its width and height, then its photo's."""
        rows = [
            (x2 - x1, y2 - y1, image.width, image.height)
            for images in self.splits.values()
            for image in images
            for x1, y1, x2, y2 in image.boxes_xyxy[image.class_ids == class_id].tolist()
        ]
        return np.array(rows, np.float64).reshape(-1, 4)

    def _sizes(self, class_id: int) -> dict[str, Any] | None:
        boxes = self._boxes(class_id)
        if not len(boxes):
            return None
        width, height = np.median(boxes[:, :2] / boxes[:, 2:], axis=0).tolist()
        seen_px = NETWORK_SIDE_PX * boxes[:, :2].min(axis=1) / boxes[:, 2:].max(axis=1)
        return {
            "boxes": len(boxes),
            "median_width": width,
            "median_height": height,
            "median_short_side_px_at_640": float(np.median(seen_px)),
            "under_8_px_at_640": int((seen_px < TINY_PX).sum()),
        }

    def _size_plot(self, title: str) -> bytes:
        """Draw relative width against height for each class, as the FS-YOLO paper's figure 10."""
        sizes = {name: self._boxes(c) for c, name in enumerate(self.class_names)}
        sizes = {name: boxes[:, :2] / boxes[:, 2:] for name, boxes in sizes.items() if len(boxes)}

        def draw(axes: Any, name: str) -> None:
            *_, mesh = axes.hist2d(
                *sizes[name].T, 40, ((0, 1), (0, 1)), cmin=1, vmin=0, cmap="viridis_r"
            )
            axes.set(xlabel="Width / photo's width", ylabel="Height / photo's height", aspect=1)
            axes.set_title(f"{name} ({len(sizes[name])} boxes)")
            axes.figure.colorbar(mesh, label="Boxes", shrink=0.7).locator.set_params(integer=True)

        return render_panels(f"Box sizes in {title}", list(sizes), draw)


def audit(dataset: Dataset) -> Audit:
    """Read every split to its end, collecting the problems, and look for leaks between splits."""
    problems: list[str] = []
    splits = {}
    for name in dataset.splits:
        try:
            splits[name] = dataset.split(name, problems.append)
        except InputError as error:
            problems.append(str(error))
    photos = {name: [image.path for image in images] for name, images in splits.items()}
    problems += dataset.find_strays(path for paths in photos.values() for path in paths)
    leaks = find_leaks(photos, problems.append)
    return Audit(dataset.class_names, splits, list(dict.fromkeys(problems)), leaks)
