"""A data set, whatever its layout on disk, and the checks that every label passes."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from insulator_detector.errors import InputError
from insulator_detector.frames.photos import photo_size

SPLIT_NAMES = ("train", "val", "test")
SPLIT_ALIASES = {"valid": "val", "validation": "val", "training": "train", "testing": "test"}
# Labelling tools let a box overhang the edge. Much more than this means other units or axes.
MAX_OVERHANG = 0.1
# Matching compares every label of a photo with every detection.
MAX_LABELS = 10_000

Report = Callable[[str], None]
"""Receives one line for each bad label or photo."""


@dataclass(frozen=True)
class LabelledImage:
    """A photo and its true boxes, in pixels after EXIF rotation.

    A class in `unlabelled_ids` may be in the photo without a box, and is not scored on it.
    """

    path: Path
    width: int
    height: int
    boxes_xyxy: NDArray[np.float32]
    class_ids: NDArray[np.int64]
    unlabelled_ids: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Label:
    """One box in pixels, unchecked; `where` is its file and line."""

    where: str
    class_name: str
    box_xyxy: Sequence[float]


@dataclass(frozen=True)
class Entry:
    """A photo, and the function that reads its labels given its width and height."""

    photo: Path
    read_labels: Callable[[int, int, Report], Iterable[Label]]
    coco_id: int | str | None = None
    coco_record: Mapping[str, object] = field(default_factory=dict)


def refuse(problem: str) -> None:
    """Stop at the first bad label."""
    raise InputError(problem)


def split_name(name: str) -> str:
    """Spell a split as `train`, `val` or `test` where it is one of those."""
    return SPLIT_ALIASES.get(name.lower(), name.lower())


def split_among(names: Iterable[str], folder: Path) -> str:
    """Find the split in names such as `instances_val2017` or `obj_Test_data`.

    Failing that, it is their folder's if that is called just so, and else `train`.
    """
    words = [*re.findall("[a-z]+", " ".join(names).lower()), folder.absolute().name]
    return next((word for word in map(split_name, words) if word in SPLIT_NAMES), "train")


def class_name(written: object, where: object) -> str:
    """Make names that look the same be the same: one form of accents, and plain spaces."""
    name = " ".join(unicodedata.normalize("NFC", str(written)).split())
    if not name or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise InputError(f"{where}: the class name {name!r} is empty or unprintable; retype it")
    return name


def check_labelled_size(where: str, labelled: tuple[object, object], size: tuple[int, int]) -> None:
    """Refuse pixel labels drawn on a photo of another size, or before it was turned upright."""
    try:
        width, height = (round(float(str(side))) for side in labelled)
    except (ValueError, OverflowError):
        return  # the size is optional
    if width and height and (width, height) != size:
        turned = "its EXIF rotation" if (height, width) == size else "resizing"
        raise InputError(
            f"{where} was labelled at {width}x{height}, but the photo is {size[0]}x{size[1]} "
            f"after {turned}; use the photo as it was labelled, or label it again"
        )


@dataclass(frozen=True)
class Dataset:
    """Named splits of labelled photos. A split is read when it is asked for.

    `unlabelled` holds the classes that may be in the photos without a box.
    """

    path: Path
    class_names: tuple[str, ...]
    finders: Mapping[str, Callable[[], Sequence[Entry]]] = field(repr=False)
    unlabelled: frozenset[str] = frozenset()
    # From a name in the files to its class id; None drops the class's boxes.
    ids: Mapping[str, int | None] | None = field(default=None, repr=False)
    coco_categories: Mapping[int | str, str] = field(default_factory=dict, repr=False)
    # Gives a line for each label file that lies among these photos' labels but has no photo.
    find_strays: Callable[[Iterable[Path]], list[str]] = field(default=lambda _: [], repr=False)

    @property
    def splits(self) -> tuple[str, ...]:
        """The names of the splits present."""
        return tuple(name for name in SPLIT_NAMES if name in self.finders)

    def photos(self, name: str) -> list[Path]:
        """List a split's photos without reading them."""
        return [entry.photo for entry in self.entries(name)]

    def split(self, name: str, report: Report = refuse) -> list[LabelledImage]:
        """Read a split. With a `report` that returns, bad labels and photos are left out."""
        images = []
        for entry in self.entries(name):
            try:
                images.append(self.labelled(entry, *photo_size(entry.photo), report))
            except InputError as error:
                report(str(error))
        return images

    def labelled(
        self, entry: Entry, width: int, height: int, report: Report = refuse
    ) -> LabelledImage:
        """Read one entry's labels, for a picture of this size. Its photo need not exist."""
        labels = list(entry.read_labels(width, height, report))
        boxes, class_ids = _checked(labels, width, height, self._ids(), report)
        unlabelled_ids = frozenset(map(self.class_names.index, self.unlabelled))
        return LabelledImage(entry.photo, width, height, boxes, class_ids, unlabelled_ids)

    def for_classes(
        self, names: Sequence[str], rename: Mapping[str, str] | None = None
    ) -> "Dataset":
        """Number the classes as in `names`, matching them by name, in any letter case.

        `rename` maps a class of the set to one of `names`, or to "" to drop its boxes.
        Those of `names` that the set does not have become `unlabelled`.
        """
        wanted = {name.casefold(): index for index, name in enumerate(names)}
        renamed = {old.casefold(): new for old, new in (rename or {}).items()}
        new_ids: list[int | None] = []
        for name in self.class_names:
            target = renamed.get(name.casefold(), name)
            if target and target.casefold() not in wanted:
                raise InputError(
                    f"{self.path}: class '{target}' is not among the model's ({', '.join(names)}); "
                    "rename it to one of those, or use a model that has it"
                )
            new_ids.append(wanted[target.casefold()] if target else None)
        labelled = {
            new_id
            for name, new_id in zip(self.class_names, new_ids, strict=True)
            if name not in self.unlabelled
        }
        return replace(
            self,
            class_names=tuple(names),
            unlabelled=frozenset(n for index, n in enumerate(names) if index not in labelled),
            ids={name: None if old is None else new_ids[old] for name, old in self._ids().items()},
        )

    def _ids(self) -> Mapping[str, int | None]:
        return self.ids or {name: index for index, name in enumerate(self.class_names)}

    def entries(self, name: str) -> Sequence[Entry]:
        """List a split's photos, with their labels still unread."""
        find = self.finders.get(split_name(name))
        if find is None:
            raise InputError(
                f"{self.path} has no '{name}' split, only {', '.join(self.splits)}; "
                "add that split, or use another"
            )
        return find()


def _checked(
    labels: Iterable[Label], width: int, height: int, ids: Mapping[str, int | None], report: Report
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    # A dict keeps the order and drops a repeated box, which no detector could find twice.
    rows: dict[tuple[float, ...], None] = {}
    for number, label in enumerate(labels, 1):
        if number > MAX_LABELS:
            raise InputError(
                f"{label.where}: one photo is above the limit of {MAX_LABELS:,} boxes; "
                "cut it into tiles"
            )
        x1, y1, x2, y2 = label.box_xyxy
        clipped = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
        overhang = max(-x1 / width, -y1 / height, x2 / width - 1, y2 / height - 1)
        if not all(map(math.isfinite, label.box_xyxy)):
            report(f"{label.where}: the box holds NaN or infinity; redraw or delete it")
        elif not (x2 > x1 and y2 > y1):
            report(f"{label.where}: the box has no area; redraw or delete it")
        elif not (overhang <= MAX_OVERHANG and clipped[2] > clipped[0] and clipped[3] > clipped[1]):
            report(
                f"{label.where}: the box ({x1:.0f}, {y1:.0f}, {x2:.0f}, {y2:.0f}) lies outside "
                f"the {width}x{height} photo; check its units, or redraw it"
            )
        elif (class_id := ids[label.class_name]) is not None:
            rows[(class_id, *clipped)] = None
    table = np.array(list(rows), np.float32).reshape(-1, 5)
    return table[:, 1:].copy(), table[:, 0].astype(np.int64)
