"""Predictions in COCO's results format, through which any other detector can be scored."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from insulator_detector.detection.detections import Detections
from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets import Dataset, LabelledImage
from insulator_detector.evaluation.datasets.coco import PREDICTIONS_INFO, Id, coco_box, coco_id
from insulator_detector.evaluation.datasets.files import read_json


def read_predictions(
    path: Path,
    dataset: Dataset,
    split: str,
    class_names: Sequence[str] | None = None,
    *,
    first_category_id: int | None = None,
    rename: Mapping[str, str] | None = None,
) -> list[Detections]:
    """Give one `Detections` for each photo of a split, with ids into `class_names`.

    `dataset` is as loaded, with its classes in its own order: a bare `category_id` counts
    those, from `first_category_id` where the file does not show whether that is 0 or 1.
    """
    names = {name.casefold(): i for i, name in enumerate(class_names or dataset.class_names)}
    renamed = {old.casefold(): new.casefold() for old, new in (rename or {}).items()}
    document = read_json(path)
    if not isinstance(document, dict):
        document = {"annotations": document}
    where = "it"
    try:
        rows = document["annotations"]
        files = {coco_id(image["id"]): image["file_name"] for image in document.get("images", [])}
        categories = _categories(path, document, dataset, first_category_id)
        find_photo = _photo_finder(dataset, split)
        tables: list[list[tuple[float, ...]]] = [[] for _ in dataset.photos(split)]
        for index, row in enumerate(rows):
            where = f"prediction {index + 1}"
            key, category = coco_id(row["image_id"]), coco_id(row["category_id"])
            photo = find_photo(key, row.get("file_name") or files.get(key))
            name = str(row.get("category_name") or categories.get(category, category))
            target = renamed.get(name.casefold(), name.casefold())
            x1, y1, x2, y2 = coco_box(row)
            score = float(row["score"])
            if target and target not in names:
                raise ValueError(f"category {name} is none of {', '.join(names)}")
            if not (0 <= score <= 1 and x2 >= x1 and y2 >= y1 and math.isfinite(x2 + y2)):
                raise ValueError("it needs a score from 0 to 1 and finite sides of 0 or more")
            if target:
                tables[photo].append((x1, y1, x2, y2, score, names[target]))
    except InputError:
        raise
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path}: {where} cannot be used ({cause}); give a list of COCO results for the "
            f"{split} split, each with image_id, category_id, bbox and score"
        ) from error
    return [_detections(table) for table in tables]


def predictions_json(
    predictions: Sequence[Detections], images: Sequence[LabelledImage], class_names: Sequence[str]
) -> bytes:
    """Write predictions with their `images` and `categories`, so that no id is left to guess."""
    document = {
        "info": PREDICTIONS_INFO,
        "images": [
            {"id": key, "file_name": image.path.name, "width": image.width, "height": image.height}
            for key, image in enumerate(images, 1)
        ],
        "categories": [{"id": key, "name": name} for key, name in enumerate(class_names, 1)],
        "annotations": [
            {"image_id": key, "category_id": c + 1, "bbox": [x, y, x2 - x, y2 - y], "score": score}
            for key, found in enumerate(predictions, 1)
            for (x, y, x2, y2), score, c in zip(
                found.boxes_xyxy.tolist(),
                found.scores.tolist(),
                found.class_ids.tolist(),
                strict=True,
            )
        ],
    }
    return json.dumps(document).encode()


def _categories(
    path: Path, document: Mapping[str, Any], dataset: Dataset, first_id: int | None
) -> Mapping[Id, str]:
    if "categories" in document:
        return {coco_id(category["id"]): category["name"] for category in document["categories"]}
    if first_id is None:
        rows = document["annotations"]
        ids = {coco_id(row["category_id"]) for row in rows if not row.get("category_name")}
        if dataset.coco_categories or not ids:
            return dataset.coco_categories
        if (0 in ids) == (len(dataset.class_names) in ids):
            raise InputError(
                f"{path} does not show whether its category ids count the classes "
                f"({', '.join(dataset.class_names)}) from 0 or 1; give --first-category-id"
            )
        first_id = 0 if 0 in ids else 1
    return dict(enumerate(dataset.class_names, first_id))


def _photo_finder(dataset: Dataset, split: str) -> Callable[[Id, str | None], int]:
    """Find a photo by file name, else by its id in a COCO set, else by its name as the id."""
    by_id: dict[Id | None, set[int]] = {}
    by_name: dict[Id, set[int]] = {}
    for index, entry in enumerate(dataset.entries(split)):
        by_id.setdefault(entry.coco_id, set()).add(index)
        # Ultralytics writes the stem as the id, and as a number where it is one.
        for name in (entry.photo.name, coco_id(entry.photo.stem)):
            by_name.setdefault(name, set()).add(index)

    def find(key: Id, file_name: str | None) -> int:
        if file_name:
            indices = by_name.get(PureWindowsPath(file_name).name)
        elif isinstance(key, int) and None not in by_id:
            indices = by_id.get(key)
        else:
            indices = by_id.get(key) or by_name.get(key)
        if not indices or len(indices) > 1:
            raise ValueError(
                f"{'several photos are' if indices else 'no photo is'} {file_name or key}"
            )
        return min(indices)

    return find


def _detections(rows: Sequence[tuple[float, ...]]) -> Detections:
    table = np.array(sorted(rows, key=lambda row: -row[4]), np.float32).reshape(-1, 6)
    return Detections(table[:, :4], table[:, 4], table[:, 5].astype(np.int64))
