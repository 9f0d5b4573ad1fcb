"""The COCO layout, as the COCO set itself, Roboflow, CVAT and Label Studio write it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets.dataset import (
    Dataset,
    Entry,
    Label,
    Report,
    check_labelled_size,
    class_name,
    split_among,
)
from insulator_detector.evaluation.datasets.files import locate, read_bytes, read_json

Id = int | str
# Marks the predictions that `evaluate` saves, which may end up in a data set's folder.
PREDICTIONS_INFO = {"description": "predictions, not labels"}


def load_coco(path: Path, files: Sequence[Path]) -> Dataset:
    """Read annotation files, each of which is the split that its name or folder says."""
    documents = {file: read_json(file) for file in files}
    # Other JSON files are passed over; without any labels, reading them says what is missing.
    documents = {file: d for file, d in documents.items() if _is_labels(d)} or documents
    categories = {file: _categories(file, document) for file, document in documents.items()}
    names = tuple(dict.fromkeys(name for by_id in categories.values() for name in by_id.values()))
    splits: dict[str, list[Path]] = {}
    for file in documents:
        splits.setdefault(split_among([file.stem], file.parent), []).append(file)

    def find(split_files: Sequence[Path]) -> list[Entry]:
        return [e for f in split_files for e in _entries(f, documents[f], categories[f])]

    # Files that number their categories differently leave a prediction's id without meaning.
    numbering = {key: name for by_id in categories.values() for key, name in by_id.items()}
    agreed = all(by_id.items() <= numbering.items() for by_id in categories.values())
    finders = {name: partial(find, split_files) for name, split_files in splits.items()}
    return Dataset(path, names, finders, coco_categories=numbering if agreed else {})


def coco_id(value: Any) -> Id:
    """Make 7, 7.0 and "7" one id."""
    text = str(value).strip()
    return int(text.removesuffix(".0")) if re.fullmatch(r"-?\d{1,100}(\.0)?", text) else text


def coco_box(record: Any) -> tuple[float, float, float, float]:
    """Turn a record's `bbox` into corners; raises KeyError, TypeError or ValueError."""
    if not isinstance(record["bbox"], list):
        raise TypeError("`bbox` is no list")
    x, y, width, height = map(float, record["bbox"])
    return x, y, x + width, y + height


def _is_labels(document: Any) -> bool:
    is_coco = isinstance(document, dict) and "images" in document and "categories" in document
    return is_coco and document.get("info") != PREDICTIONS_INFO


def _records(file: Path, document: Any, key: str, *fields: str) -> list[dict[str, Any]]:
    records = document.get(key) if isinstance(document, dict) else None
    if not isinstance(records, list):
        raise InputError(f"{file} has no `{key}` list; export the labels as COCO JSON")
    for index, record in enumerate(records):
        for field in fields:
            if not isinstance(record, dict) or record.get(field) is None:
                raise InputError(f"{file}: {key}[{index}] has no `{field}`; add it")
    if "id" in fields and len({coco_id(record["id"]) for record in records}) < len(records):
        raise InputError(f"{file}: two `{key}` share an id; give each its own")
    return records


def _categories(file: Path, document: Any) -> dict[Id, str]:
    records = _records(file, document, "categories", "id", "name")
    annotations = _records(file, document, "annotations", "image_id", "category_id")
    used = {coco_id(annotation["category_id"]) for annotation in annotations}
    # Roboflow lists the project as a category without boxes, above the real ones.
    parents = {str(r.get("supercategory")) for r in records if r.get("supercategory") != r["name"]}
    names = {
        coco_id(record["id"]): class_name(record["name"], file)
        for record in records
        if coco_id(record["id"]) in used or str(record["name"]) not in parents
    }
    if not names:
        raise InputError(f"{file} lists no categories; add the classes to `categories`")
    return dict(sorted(names.items(), key=lambda item: (isinstance(item[0], str), item[0])))


def _entries(file: Path, document: Any, categories: Mapping[Id, str]) -> list[Entry]:
    images = {coco_id(i["id"]): i for i in _records(file, document, "images", "id")}
    annotations: dict[Id, list[tuple[str, Any]]] = {key: [] for key in images}
    for index, (line, annotation) in enumerate(_numbered(file, document["annotations"])):
        where = f"{file}:{line}: annotations[{index}]"
        if (key := coco_id(annotation["image_id"])) not in images:
            raise InputError(f"{where}: image {key} is not in `images`; add it or delete the box")
        annotations[key].append((where, annotation))
    if not images:
        raise InputError(f"{file} lists no images; export the labels again")

    # annotations/instances_val2017.json goes with val2017/ or images/val2017/.
    here = file.absolute().parent
    subsets = dict.fromkeys(
        (file.stem.partition("_")[2], file.stem, split_among([file.stem], here), "")
    )
    folders = [
        folder
        for subset in subsets
        for base in (here, here.parent)
        for folder in (base / subset, base / "images" / subset, base / subset / "images")
        if folder.is_dir()
    ]
    entries = []
    for key, image in images.items():
        # Labels for a bag's frames have a stamp, and no file.
        written = str(image.get("file_name") or key)
        photo = locate(written, *folders) or here / PureWindowsPath(written).name
        read = partial(_read_labels, file, image, annotations[key], categories)
        entries.append(Entry(photo, read, key, image))
    return entries


def _numbered(file: Path, annotations: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    """Pair annotations with the lines of their `image_id`, since json keeps no positions."""
    content = read_bytes(file)
    text = content.decode(json.detect_encoding(content), "replace")
    starts = (match.start() for match in re.finditer(r'"image_id"\s*:', text))
    line, position = 1, 0
    for annotation in annotations:
        start = next(starts, position)
        line, position = line + text.count("\n", position, start), start
        yield line, annotation


def _read_labels(
    file: Path,
    image: Mapping[str, Any],
    annotations: Sequence[tuple[str, Any]],
    categories: Mapping[Id, str],
    width: int,
    height: int,
    report: Report,
) -> Iterator[Label]:
    labelled_size = image.get("width"), image.get("height")
    check_labelled_size(
        f"{file}: {image.get('file_name') or image['id']}", labelled_size, (width, height)
    )
    for where, annotation in annotations:
        category = coco_id(annotation["category_id"])
        try:
            box = coco_box(annotation)
        except (KeyError, TypeError, ValueError, OverflowError):
            report(f"{where}: `bbox` must be four numbers, [x, y, width, height]; correct it")
            continue
        if category not in categories:
            report(f"{where}: category {category} is not in `categories`; add or correct it")
        elif coco_id(annotation.get("iscrowd")) in (1, "True"):
            report(f"{where}: a crowd region cannot be used; box each object, or delete it")
        elif all(edge <= 1 for edge in box):
            report(f"{where}: `bbox` lies within one pixel; give pixels, not fractions")
        else:
            yield Label(where, categories[category], box)
