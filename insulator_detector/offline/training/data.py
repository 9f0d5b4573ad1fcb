"""The photos of a run: several data sets under one class list, checked for leaks."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from insulator_detector.detection.detections import (
    INSULATOR_CLASSES,
    ObjectClass,
    Role,
    defect_mask,
)
from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets import Dataset, LabelledImage
from insulator_detector.evaluation.leaks import find_leaks
from insulator_detector.evaluation.outcomes import labelled, unboxed_assets

from .recipe import Recipe, Source

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pool:
    """One data set's part in a run. `labelled` has a flag for each class."""

    train: list[LabelledImage]
    val: list[LabelledImage]
    set_aside: list[LabelledImage]
    labelled: tuple[bool, ...]
    share: float
    enlarge: float


@dataclass(frozen=True)
class TrainingData:
    classes: tuple[ObjectClass, ...]
    pools: tuple[Pool, ...]

    @property
    def photo_count(self) -> int:
        return sum(len(pool.train) for pool in self.pools)


def dataset_name(dataset: Dataset) -> str:
    """What a recipe's `sources` call a data set: its folder's name."""
    path = dataset.path.resolve()
    return (path if path.is_dir() else path.parent).name


def choose_classes(
    datasets: Sequence[Dataset], known: Sequence[ObjectClass], roles: Mapping[str, Role]
) -> tuple[ObjectClass, ...]:
    """The sets' classes, with those of `known` first and in its order, each with its role."""
    names = {name.casefold(): name for each in datasets for name in each.class_names}
    for name in roles:
        if name.casefold() not in names:
            raise InputError(f"no data set has a class '{name}': {', '.join(names.values())}")
    role_of = {each.name.casefold(): each.role for each in (*INSULATOR_CLASSES, *known)}
    role_of |= {name.casefold(): role for name, role in roles.items()}
    if missing := [name for key, name in names.items() if key not in role_of]:
        options = " ".join(f"--defect '{name}'" for name in missing)
        raise InputError(
            f"say what each new class is: {options}, or --asset for the things that defects lie on"
        )
    ordered = {each.name.casefold(): each.name for each in known if each.name.casefold() in names}
    ordered |= {key: name for key, name in names.items() if key not in ordered}
    return tuple(ObjectClass(name, role_of[key]) for key, name in ordered.items())


def gather(
    datasets: Sequence[Dataset], classes: Sequence[ObjectClass], recipe: Recipe, left_out: set[Path]
) -> TrainingData:
    """Read the sets' `train` and `val` splits. The recipe's `sources` must all be among them."""
    names = [dataset_name(each) for each in datasets]
    if absent := sorted(set(recipe.sources) - set(names)):
        raise InputError(
            f"the recipe's sources name {', '.join(absent)}, but the data sets given are "
            f"{', '.join(names)}: add those sets, or take them out of the recipe"
        )
    pools = tuple(
        _pool(dataset, classes, recipe.sources.get(name, Source()), left_out)
        for dataset, name in zip(datasets, names, strict=True)
    )
    if not any(labelled(image).any() for pool in pools for image in pool.val):
        raise InputError(
            "no labelled `val` photos to choose the best weights on: move about a fifth of the "
            "photos, from other towers or days, to a val split"
        )
    if not any(len(image.class_ids) for pool in pools for image in pool.train):
        raise InputError(
            "no labelled `train` photos: add a train split, or put its labels in place"
        )
    return TrainingData(tuple(classes), _with_shares(pools))


def leaked_photos(datasets: Sequence[Dataset]) -> set[Path]:
    """The training photos that have a twin among those that a model is judged on."""
    photos: dict[str, list[Path]] = {"train": [], "held out": []}
    for dataset in datasets:
        for split in dataset.splits:
            photos["train" if split == "train" else "held out"] += dataset.photos(split)
    return {leak.first for leak in find_leaks(photos)}


def _pool(
    dataset: Dataset, classes: Sequence[ObjectClass], source: Source, left_out: set[Path]
) -> Pool:
    names = [each.name for each in classes]
    if unknown := set(source.unlabelled) - set(names):
        raise InputError(f"unlabelled class '{min(unknown)}' is none of {', '.join(names)}")
    dataset = dataset.for_classes(names)
    dataset = replace(dataset, unlabelled=dataset.unlabelled | set(source.unlabelled))
    photos, val = (dataset.split(s) if s in dataset.splits else [] for s in ("train", "val"))
    train = sorted((i for i in photos if i.path not in left_out), key=lambda image: image.path)
    if photos and not train:
        raise InputError(
            f"{dataset.path} has no `train` photos that differ from the held-out ones: "
            "give each split photos of its own, or leave the set out"
        )
    unlabelled = set(dataset.unlabelled)
    if assets := unboxed_assets(photos, defect_mask(classes)):
        log.info("%s boxes defects but no assets, so finding one is not punished", dataset.path)
        unlabelled |= {names[class_id] for class_id in assets}
    unboxed = unboxed_assets(val, defect_mask(classes))
    healthy = [i for i in train if all(classes[c].role == "asset" for c in i.class_ids)]
    # One block of names, since neighbouring photos often show the same scene.
    set_aside = healthy[len(healthy) - int(source.set_aside * len(healthy)) :]
    held = {image.path for image in set_aside}
    return Pool(
        train=[image for image in train if image.path not in held],
        val=[replace(image, unlabelled_ids=image.unlabelled_ids | unboxed) for image in val],
        set_aside=set_aside,
        labelled=tuple(name not in unlabelled for name in names),
        share=(source.share or 0.0) if train else 0.0,
        enlarge=source.enlarge,
    )


def _with_shares(pools: Sequence[Pool]) -> tuple[Pool, ...]:
    """Sets without a share of their own divide what is left by their sizes."""
    left = 1 - sum(pool.share for pool in pools)
    unshared = sum(len(pool.train) for pool in pools if not pool.share)
    if unshared and left < 1e-6:
        raise InputError("the recipe's shares leave nothing for the other data sets: lower them")
    shares = [pool.share or left * len(pool.train) / max(unshared, 1) for pool in pools]
    return tuple(replace(p, share=s / sum(shares)) for p, s in zip(pools, shares, strict=True))
