"""Telling the layouts apart."""

from pathlib import Path

from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets.dataset import Dataset
from insulator_detector.evaluation.datasets.yolo import load_yolo


def load_dataset(path: Path | str) -> Dataset:
    """Open a data set, given its folder or its `data.yaml`."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"there is no data set at {path}; give its folder or its data.yaml")
    return load_yolo(path / "data.yaml" if path.is_dir() else path)
