"""What is really there on a flight: `simulate` writes it, and flights are scored against it."""

import json
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.detections import Detections
from insulator_detector.errors import InputError

TRUTH_TOPICS = "/ground_truth"
WORLD_TOPIC = f"{TRUTH_TOPICS}/world"
"""std_msgs/String: one `Truth` as JSON."""
BOXES_TOPIC = "/ground_truth/{camera}"
"""vision_msgs/Detection2DArray: a `TrueFrame` for each frame, with the frame's header."""


@dataclass(frozen=True)
class TrueObject:
    """A tower, a string or a defect. Its id is a path: `T003`, `T003/S2`, `T003/S2/D1`."""

    id: str
    kind: str
    latitude_deg: float
    longitude_deg: float
    altitude_m: float
    """Above the ellipsoid."""
    travel_m: float | None = None
    """On a railway, the distance along the track from where the run starts."""

    @property
    def tower(self) -> str:
        return self.id.partition("/")[0]


@dataclass(frozen=True)
class Truth:
    towers: tuple[TrueObject, ...]
    strings: tuple[TrueObject, ...]
    defects: tuple[TrueObject, ...]
    revisit_stamps_ns: tuple[int, ...] = ()
    """When each pass after the first begins."""
    synthetic: bool = True

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_json(text: str) -> "Truth":
        try:
            fields = json.loads(text)
            towers, strings, defects = (
                tuple(TrueObject(**each) for each in fields[name])
                for name in ("towers", "strings", "defects")
            )
            revisits = tuple(fields["revisit_stamps_ns"])
            return Truth(towers, strings, defects, revisits, fields["synthetic"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{WORLD_TOPIC} is not as `simulate` writes it ({error!r}); render the bag again"
            ) from error


@dataclass(frozen=True)
class TrueFrame:
    """The strings and defects that one frame shows. Class ids are those of `INSULATOR_CLASSES`."""

    stamp_ns: int
    camera: str
    ids: tuple[str, ...]
    boxes_xyxy: NDArray[np.float32]
    class_ids: NDArray[np.int64]
    positions_m: NDArray[np.float64]
    """(boxes, 3) in the camera's optical frame: right, down, forward."""

    def as_detections(self) -> Detections:
        """What a faultless detector would find."""
        return Detections(self.boxes_xyxy, np.ones(len(self.ids), np.float32), self.class_ids)
