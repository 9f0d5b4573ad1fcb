"""The photos of an evaluation, with their classes numbered as the model's."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from insulator_detector.detection.detections import ObjectClass, defect_mask
from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets import Dataset, LabelledImage
from insulator_detector.evaluation.datasets.dataset import split_name
from insulator_detector.evaluation.datasets.files import photos_in
from insulator_detector.evaluation.datasets.layouts import find_dataset
from insulator_detector.evaluation.outcomes import unboxed_assets
from insulator_detector.frames.photos import PHOTO_SUFFIXES, photo_size

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PhotoSet:
    """One split of a data set, or loose photos, which have neither `dataset` nor `split`."""

    name: str
    images: Sequence[LabelledImage]
    dataset: Dataset | None = None
    split: str | None = None

    @property
    def is_for_testing(self) -> bool:
        """Whether these are a test split, or loose photos of which one lies in a test folder."""
        if self.split is not None:
            return self.split == "test"
        folders = {image.path.absolute().parent for image in self.images}
        names = {f.parent.name if f.name.lower() == "images" else f.name for f in folders}
        return "test" in map(split_name, names)


def labelled_set(
    dataset: Dataset,
    split: str,
    classes: Sequence[ObjectClass],
    only: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
) -> PhotoSet:
    """Read a split. With `only`, the other classes are not scored."""
    names = [object_class.name for object_class in classes]
    for unknown in set(only) - set(names):
        raise InputError(f"the model has no class '{unknown}'; choose among {', '.join(names)}")
    images = dataset.for_classes(names, rename).split(split)
    unscored = {index for index, name in enumerate(names) if only and name not in only}
    if assets := unboxed_assets(images, defect_mask(classes)) - unscored:
        _log.info("%s boxes defects but no assets, so only defects are scored", dataset.path)
        unscored |= assets
    images = [replace(image, unlabelled_ids=image.unlabelled_ids | unscored) for image in images]
    return PhotoSet(
        f"{_title(dataset.path)}/{split_name(split)}", images, dataset, split_name(split)
    )


def healthy_set(
    path: Path, split: str, classes: Sequence[ObjectClass], rename: Mapping[str, str] | None = None
) -> PhotoSet:
    """Read photos without defects: a folder, a list in a text file, or such photos of a split."""
    is_defect = defect_mask(classes)
    assets = frozenset(np.flatnonzero(~is_defect).tolist())
    if dataset := find_dataset(path):
        if split_name(split) not in dataset.splits:
            raise InputError(
                f"{path} has no '{split}' split; give --healthy-split {' or '.join(dataset.splits)}"
            )
        whole = labelled_set(dataset, split, classes, rename=rename)
        images = [
            replace(image, unlabelled_ids=image.unlabelled_ids & assets)
            for image in whole.images
            if not is_defect[image.class_ids].any()
        ]
        photos = replace(whole, images=images)
    else:
        paths = (
            [path]
            if path.suffix.lower() in PHOTO_SUFFIXES
            else dict.fromkeys(photos_in(path, Path()))
        )
        boxes, class_ids = np.zeros((0, 4), np.float32), np.zeros(0, np.int64)
        images = [LabelledImage(p, *photo_size(p), boxes, class_ids, assets) for p in paths]
        photos = PhotoSet(_title(path), images)
    if not images:
        raise InputError(f"{path} holds no photo without defects; give healthy photos")
    return photos


def distinctly_named(sets: Sequence[PhotoSet]) -> list[PhotoSet]:
    """Number the sets that share a name."""
    names = [photos.name for photos in sets]
    return [
        replace(photos, name=f"{photos.name} ({repeats + 1})")
        if (repeats := names[:index].count(photos.name))
        else photos
        for index, photos in enumerate(sets)
    ]


def _title(path: Path) -> str:
    """Name a set without its place on this machine, since the name goes into model files."""
    path = path.resolve()
    if path.is_dir():
        return path.name
    return path.parent.name if path.stem.lower() == "data" else path.stem
