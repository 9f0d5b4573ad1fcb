"""Telling the layouts apart."""

from pathlib import Path

from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets.coco import load_coco
from insulator_detector.evaluation.datasets.dataset import Dataset
from insulator_detector.evaluation.datasets.voc import load_voc
from insulator_detector.evaluation.datasets.yolo import NAME_FILES, load_yolo, load_yolo_folder

YAML_SUFFIXES = (".yaml", ".yml")


def load_dataset(path: Path | str) -> Dataset:
    """Open a data set, given its folder, its `data.yaml` or one COCO file."""
    dataset = find_dataset(Path(path))
    if dataset is None:
        raise InputError(
            f"{path} is not a data set; give a folder with data.yaml or classes.txt (YOLO), "
            "with JSON annotations (COCO) or with XML annotations (Pascal VOC)"
        )
    return dataset


def find_dataset(path: Path) -> Dataset | None:
    """Open a data set, or give None where there is no sign of labels."""
    if not path.exists():
        raise InputError(f"{path} does not exist; give a data set's folder or its data.yaml")
    if not path.is_dir():
        if path.suffix.lower() in YAML_SUFFIXES:
            return load_yolo(path)
        return load_coco(path, [path]) if path.suffix.lower() == ".json" else None

    top = _visible(path, "*")
    described = [file for file in top if file.suffix.lower() in YAML_SUFFIXES]
    described = [file for file in described if file.stem.lower() == "data"] or described
    if len(described) > 1:
        raise InputError(
            f"{path} has several YAML files; give the one meant, such as {described[0]}"
        )
    if described:
        return load_yolo(described[0])

    below = _visible(path, "**/*")
    if xml := [file for file in below if file.suffix.lower() == ".xml"]:
        return load_voc(path, xml)
    # Before COCO, because Label Studio puts a notes.json beside its classes.txt.
    if names := [file for file in top + below if file.name.lower() in NAME_FILES]:
        return load_yolo_folder(path, names[0])
    json = [file for file in below if file.suffix.lower() == ".json"]
    # COCO's own download also holds captions and keypoints of the same photos.
    json = [file for file in json if file.name.startswith("instances_")] or json
    return load_coco(path, json) if json else None


def _visible(folder: Path, pattern: str) -> list[Path]:
    depth = len(folder.parts)
    paths = folder.glob(pattern)
    return sorted(p for p in paths if not any(part.startswith(".") for part in p.parts[depth:]))
