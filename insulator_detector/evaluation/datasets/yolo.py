"""The YOLO layout, as Ultralytics, Roboflow, CVAT, Label Studio and LabelImg write it."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import yaml

from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets.dataset import (
    MAX_OVERHANG,
    SPLIT_ALIASES,
    SPLIT_NAMES,
    Dataset,
    Entry,
    Label,
    Report,
    class_name,
    split_among,
    split_name,
)
from insulator_detector.evaluation.datasets.files import locate, photos_in, read_bytes, read_lines

SPLIT_KEYS = (*SPLIT_NAMES, *SPLIT_ALIASES)
NAME_FILES = ("classes.txt", "obj.names")
YAML_NULLS = ("", "~", "null", "Null", "NULL")
MAX_YAML_MIB = 1

_log = logging.getLogger(__name__)


def load_yolo(path: Path) -> Dataset:
    """Read a `data.yaml`."""
    try:
        # BaseLoader keeps every value as text: a class may well be called `no` or `110`.
        settings = yaml.load(read_bytes(path, MAX_YAML_MIB), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{path}:{line}: {error.problem}; write valid YAML, with plain spaces, "
            "and Windows paths in single quotes or none"
        ) from error
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not YAML in UTF-8; save it as that") from error
    if not isinstance(settings, dict):
        raise InputError(f"{path} describes no data set; it needs `names` and `train` or `test`")
    settings = {key.lower(): value for key, value in settings.items() if value not in YAML_NULLS}
    names = _class_names(path, settings)
    written_root = "".join(_texts(path, "path", settings.get("path", ".")))
    root = locate(written_root, path.parent) or path.parent
    sources = {split_name(k): _texts(path, k, v) for k, v in settings.items() if k in SPLIT_KEYS}
    # Roboflow names a test folder even when it exports none.
    tests = sources.get("test", [])
    if tests and len(sources) > 1 and not any(locate(t, root, path.parent) for t in tests):
        _log.warning("%s: there is no %s, so it has no test split", path, sources.pop("test")[0])
    finders = {name: partial(_find_split, path, root, s, names) for name, s in sources.items() if s}
    if not finders:
        raise InputError(f"{path} names no split; add a line such as `train: images/train`")
    unlabelled = frozenset(_texts(path, "unlabelled", settings.get("unlabelled", [])))
    if unknown := unlabelled - set(names):
        raise InputError(f"{path}: unlabelled class '{min(unknown)}' is not in `names`; add it")
    return Dataset(path, names, finders, unlabelled, find_strays=_strays)


def load_yolo_folder(root: Path, names_file: Path) -> Dataset:
    """Read a labelling tool's export, which lists its classes in a text file and has no YAML."""
    names = _distinct(names_file, [line for _, line in read_lines(names_file)])
    splits: dict[str, list[Path]] = {}
    for photo in photos_in(root):
        name = split_among(photo.relative_to(root).parts[:-1], root)
        splits.setdefault(name, []).append(photo)
    if not splits:
        raise InputError(f"{root} holds no photos; put them in {root / 'images'}")
    finders = {name: partial(_entries, photos, names) for name, photos in splits.items()}
    return Dataset(root, names, finders, find_strays=_strays)


def _label_folder(photo_folder: Path) -> Path:
    """Swap the last `images` in a path for `labels`; without one, labels lie beside photos."""
    for folder in (photo_folder, *photo_folder.parents):
        if folder.name.lower() == "images":
            for spelling in ("labels", "Labels", "LABELS"):
                labels = folder.with_name(spelling) / photo_folder.relative_to(folder)
                if labels.is_dir():
                    return labels
            break
    return photo_folder


def _texts(path: Path, key: str, value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in values):
        raise InputError(f"{path}: `{key}` must be text or a list of texts; correct it")
    return [item.strip() for item in values]


def _class_names(path: Path, settings: dict[str, Any]) -> tuple[str, ...]:
    names = settings.get("names")
    if isinstance(names, dict):
        if set(names) != {str(index) for index in range(len(names))}:
            raise InputError(f"{path}: number the classes in `names` from 0, without gaps")
        names = [names[str(index)] for index in range(len(names))]
    if not isinstance(names, list) or not names:
        raise InputError(f"{path} lists no classes; add `names: [insulator, broken]` or the like")
    if settings.get("nc", str(len(names))) != str(len(names)):
        raise InputError(f"{path}: `names` has {len(names)} classes, unlike `nc`; correct either")
    return _distinct(path, _texts(path, "names", names))


def _distinct(path: Path, names: Sequence[str]) -> tuple[str, ...]:
    names = [class_name(name, path) for name in names]
    if not names or len(set(names)) < len(names):
        raise InputError(f"{path}: a class name is missing or repeated; name each class once")
    return tuple(names)


def _find_split(path: Path, root: Path, sources: list[str], names: Sequence[str]) -> list[Entry]:
    photos: list[Path] = []
    for written in sources:
        source = locate(written, root, path.parent)
        if source is None:
            raise InputError(f"{path}: there is no {written} under {root}; correct the path")
        photos += photos_in(source)
    if not photos:
        raise InputError(f"{path}: {', '.join(sources)} holds no photos; correct the path")
    return _entries(list(dict.fromkeys(photos)), names)


def _label_files(photo_folder: Path) -> dict[str, Path]:
    files = _label_folder(photo_folder).iterdir()
    labels = {file.stem: file for file in files if file.suffix.lower() == ".txt"}
    # On Windows, img_1.txt labels IMG_1.JPG.
    return {stem.casefold(): file for stem, file in labels.items()} | labels


def _label_file(photo: Path, files: Mapping[str, Path]) -> Path | None:
    return files.get(photo.stem) or files.get(photo.stem.casefold())


def _strays(photos: Iterable[Path]) -> list[str]:
    """Name labels whose photo was renamed or lost: a renamed one would pass for background."""
    strays = []
    for folder in sorted({photo.parent for photo in photos}):
        files = _label_files(folder)
        used = {_label_file(p, files) for p in folder.iterdir() if p.suffix.lower() != ".txt"}
        strays += [
            f"{file} has no photo of its name in {folder}; rename or delete it"
            for file in sorted(set(files.values()) - used)
            if file.stem not in ("classes", *SPLIT_KEYS) and not file.name.startswith(".")
        ]
    return strays


def _entries(photos: Sequence[Path], names: Sequence[str]) -> list[Entry]:
    label_files = cache(_label_files)
    files = [_label_file(photo, label_files(photo.parent)) for photo in photos]
    if not any(files):
        raise InputError(
            f"no photo in {photos[0].parent} has a label file; put NAME.txt for each NAME.jpg in "
            "the matching `labels` folder (an empty file for a photo with nothing to find)"
        )
    pairs = zip(photos, files, strict=True)
    return [Entry(photo, partial(_read_labels, file, names)) for photo, file in pairs]


def _read_labels(
    file: Path | None, names: Sequence[str], width: int, height: int, report: Report
) -> Iterator[Label]:
    for number, line in read_lines(file) if file else []:
        try:
            name, (x1, y1, x2, y2) = _parse(line, names)
        except InputError as error:
            report(f"{file}:{number}: {error}")
        else:
            yield Label(
                f"{file}:{number}", name, (x1 * width, y1 * height, x2 * width, y2 * height)
            )


def _parse(line: str, names: Sequence[str]) -> tuple[str, tuple[float, float, float, float]]:
    try:
        class_id, *values = map(float, line.split())
    except ValueError:
        class_id, values = math.nan, []
    is_polygon = len(values) >= 6 and len(values) % 2 == 0
    if not (len(values) == 4 or is_polygon) or not all(map(math.isfinite, values)):
        raise InputError(
            f"cannot read {line[:60]!r}; write `class x_centre y_centre width height`, "
            "five numbers with decimal points and spaces between them"
        )
    if not (class_id.is_integer() and 0 <= class_id < len(names)):
        raise InputError(
            f"class {class_id:g} is not among 0 to {len(names) - 1}; add or correct it"
        )
    if max(values) > 1 + 2 * MAX_OVERHANG:
        raise InputError(f"{max(values):g} is above 1; give fractions of the photo, not pixels")
    if is_polygon:
        xs, ys = values[0::2], values[1::2]
        return names[int(class_id)], (min(xs), min(ys), max(xs), max(ys))
    x, y, width, height = values
    return names[int(class_id)], (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
