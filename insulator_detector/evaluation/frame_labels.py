"""True boxes for some of a bag's frames, from a data set keyed by stamp or from a topic."""

import bisect
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path, PureWindowsPath
from typing import Any

from insulator_detector.detection.detections import ObjectClass
from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets import Dataset, LabelledImage, load_dataset
from insulator_detector.evaluation.datasets.dataset import Entry, Label
from insulator_detector.frames.bags.reader import BagReader, Record
from insulator_detector.frames.bags.types import DETECTIONS
from insulator_detector.frames.decoding import stamp_ns
from insulator_detector.frames.frame import Frame

# Stamps pass through tools that keep them as doubles or milliseconds. No camera is this fast.
_SAME_FRAME_NS = 1_000_000
# Seconds with a fraction, or nanoseconds. Labelling tools add hashes before and after it.
_STAMP_IN_NAME = re.compile(r"(?<![^\W_])(\d+\.\d{3,9}|\d{10,19})(?![^\W_])|^(\d{1,19})$")


@dataclass(frozen=True)
class FrameLabel:
    camera: str
    stamp_ns: int
    entry: Entry
    record: Record | None = None
    """The Detection2DArray, if it comes from a topic."""


class FrameLabels:
    """`source` is a file or folder, a topic, or the namespace of a topic for each camera."""

    def __init__(
        self,
        source: str,
        bag: BagReader,
        cameras: Mapping[str, str],
        classes: Sequence[ObjectClass],
        rename: Mapping[str, str] | None = None,
    ) -> None:
        self.topics = topics = _truth_topics(source, bag, cameras)
        if topics:
            dataset, labels = _from_topics(source, bag, topics, classes)
        elif Path(source).exists():
            dataset = load_dataset(source)
            labels = list(_from_dataset(dataset, cameras))
        else:
            present = [topic for topic, kind in bag.topics.items() if kind == DETECTIONS]
            raise InputError(
                f"--labels {source} is neither a file nor this camera's topic; give COCO JSON"
                + (f", or one of {', '.join(sorted(present))}" if present else "")
            )
        self._dataset = dataset.for_classes([each.name for each in classes], rename)
        self._labels: dict[str, dict[int, FrameLabel]] = {camera: {} for camera in cameras}
        for label in labels:
            earlier = self._labels[label.camera].setdefault(label.stamp_ns, label)
            if earlier is not label and not topics:
                raise InputError(
                    f"{source}: {earlier.entry.photo.name} and {label.entry.photo.name} have the "
                    "same stamp; keep one, or give each its `camera`"
                )
            # Where the size is known, a bad box is refused now and not in an hour.
            size = [label.entry.coco_record.get(side) for side in ("width", "height")]
            if all(type(side) is int and side > 0 for side in size):
                self._dataset.labelled(label.entry, *size)  # type: ignore[arg-type]
        self._stamps = {camera: sorted(labels) for camera, labels in self._labels.items()}
        self.total = sum(map(len, self._stamps.values()))
        if not self.total:
            raise InputError(f"{source} labels no frame of {', '.join(cameras)}; check its cameras")
        self._check_stamps(source, bag, cameras)

    def take(self, frame: Frame) -> tuple[FrameLabel, LabelledImage] | None:
        """The labels of this frame, if it has any. Each is given once."""
        near = self._labelled_stamp(frame.camera, frame.stamp_ns)
        if near is None or near not in self._labels[frame.camera]:
            return None
        label = self._labels[frame.camera].pop(near)
        height, width = frame.image.shape[:2]
        return label, self._dataset.labelled(label.entry, width, height)

    def _labelled_stamp(self, camera: str, stamp: int) -> int | None:
        stamps = self._stamps[camera]
        at = bisect.bisect_left(stamps, stamp)
        near = min(stamps[max(at - 1, 0) : at + 1], key=lambda s: abs(s - stamp), default=None)
        return near if near is not None and abs(near - stamp) < _SAME_FRAME_NS else None

    def _check_stamps(self, source: str, bag: BagReader, cameras: Mapping[str, str]) -> None:
        """Reads up to the first labelled frame, so that wrong labels do not cost a whole replay."""
        names, first = {topic: name for name, topic in cameras.items()}, None
        for record in bag.records(names):
            with suppress(InputError):
                stamp = stamp_ns(record.message()) or record.time_ns
                first = first or stamp
                if self._labelled_stamp(names[record.topic], stamp) is not None:
                    return
        if first:
            raise InputError(
                f"no label in {source} has the stamp of a frame; give header stamps, such as "
                f"the first frame's {first}, and not the bag's receive times"
            )


def _truth_topics(source: str, bag: BagReader, cameras: Mapping[str, str]) -> dict[str, str]:
    """The camera of each topic that `source` stands for."""
    present = {f"/{t.lstrip('/')}": t for t, kind in bag.topics.items() if kind == DETECTIONS}
    name = f"/{source.strip('/')}"
    if name in present and len(cameras) == 1:
        return {present[name]: next(iter(cameras))}
    chosen = {}
    for camera, image_topic in cameras.items():
        own = [f"{name}/{part}" for part in (*image_topic.split("/"), camera)]
        own += [name] if name.rpartition("/")[2] == camera else []
        if topic := next((topic for topic in own if topic in present), None):
            chosen[present[topic]] = camera
    return chosen


def _from_topics(
    source: str, bag: BagReader, topics: Mapping[str, str], classes: Sequence[ObjectClass]
) -> tuple[Dataset, list[FrameLabel]]:
    # A topic lists no classes, so it is taken to cover all of the model's.
    names, labels = dict.fromkeys(each.name for each in classes), []
    for record in bag.records(topics):
        message = record.message()
        stamp = stamp_ns(message) or record.time_ns
        where = f"{record.topic} at {stamp}"
        try:
            boxes = [_label(where, detection) for detection in message.detections]
        except (AttributeError, IndexError) as error:
            raise InputError(
                f"{where}: a box has no class, or is not of vision_msgs 4; give COCO JSON instead"
            ) from error
        names |= dict.fromkeys(box.class_name for box in boxes)
        entry = Entry(Path(where), lambda *_, boxes=boxes: boxes)
        labels.append(FrameLabel(topics[record.topic], stamp, entry, record))
    return Dataset(Path(source), tuple(names), {}), labels


def _label(where: str, detection: Any) -> Label:
    centre, x, y = detection.bbox.center.position, detection.bbox.size_x, detection.bbox.size_y
    box = centre.x - x / 2, centre.y - y / 2, centre.x + x / 2, centre.y + y / 2
    return Label(where, detection.results[0].hypothesis.class_id, box)


def _from_dataset(dataset: Dataset, cameras: Mapping[str, str]) -> Iterator[FrameLabel]:
    entries = [entry for split in dataset.splits for entry in dataset.entries(split)]
    named = [(_camera_named(entry), entry) for entry in entries]
    is_one = len(cameras) == 1 and len({name for name, _ in named}) == 1
    for name, entry in named:
        owners = [
            camera
            for camera, topic in cameras.items()
            if is_one or name == topic or name in (camera, *filter(None, topic.split("/")))
        ]
        if len(owners) == 1:
            yield FrameLabel(owners[0], _stamp_of(dataset.path, entry), entry)
        elif owners or not name:
            raise InputError(
                f"{dataset.path}: {entry.photo.name} does not name its camera; "
                f"give it a `camera`, one of {', '.join(cameras)}"
            )


def _stem(entry: Entry) -> str:
    written = PureWindowsPath(str(entry.coco_record.get("file_name") or entry.photo.name))
    return written.name if written.suffix[1:].isdigit() else written.stem


def _camera_named(entry: Entry) -> str:
    stem = _stem(entry)
    match = _STAMP_IN_NAME.search(stem)
    # Label Studio puts a hash before the name.
    prefix = re.sub(r"^[0-9a-f]{8}-", "", stem[: match.start()] if match else "")
    return str(entry.coco_record.get("camera") or prefix.rstrip("_-"))


def _stamp_of(path: Path, entry: Entry) -> int:
    record = entry.coco_record
    match = _STAMP_IN_NAME.search(_stem(entry))
    keys = record.get("stamp_ns"), record.get("stamp"), match and match[0], record.get("id")
    given = next((key for key in keys if key is not None), None)
    with suppress(ArithmeticError, LookupError, TypeError, ValueError):
        if isinstance(given, dict):
            return int(given["sec"]) * 10**9 + int(given["nanosec"])
        number = Decimal(str(given))
        is_seconds = "." in str(given) and number < 10**10 and "stamp_ns" not in record
        if 0 <= number < 2**63:
            return int(number * 10**9 if is_seconds else number)
    raise InputError(
        f"{path}: {entry.photo.name} has no stamp; give it `stamp_ns`, its frame's header stamp in "
        "nanoseconds, or put that number in its file name"
    )
