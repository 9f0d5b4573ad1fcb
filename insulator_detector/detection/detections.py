"""What a detector finds, and the classes that it tells apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Role = Literal["asset", "defect"]


@dataclass(frozen=True)
class ObjectClass:
    """A class and its role: an asset is inspected, and a defect lies on one."""

    name: str
    role: Role


INSULATOR_CLASSES = (
    ObjectClass("insulator", "asset"),
    ObjectClass("broken", "defect"),
    ObjectClass("flashover", "defect"),
)


def defect_mask(classes: Sequence[ObjectClass]) -> NDArray[np.bool_]:
    """Tell, by class id, which classes are defects."""
    return np.array([object_class.role == "defect" for object_class in classes])


@dataclass(frozen=True)
class View:
    """A part of an image that went through the network."""

    box_xyxy: tuple[float, float, float, float]
    zoom: float
    """Pixels of the network's input for each pixel of the image."""


@dataclass(frozen=True)
class Detections:
    """The boxes of one image, best score first."""

    boxes_xyxy: NDArray[np.float32]
    scores: NDArray[np.float32]
    class_ids: NDArray[np.int64]
    views: tuple[View, ...] = ()
    """Where the Detector looked: the whole image, then each crop of the second look."""

    def __len__(self) -> int:
        return len(self.scores)
