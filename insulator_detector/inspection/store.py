"""`inspection.db`: an inspection's records, their evidence and an engineer's verdicts."""

import fcntl
import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from insulator_detector.errors import InputError
from insulator_detector.inspection.copies import outdone
from insulator_detector.inspection.records import (
    BlindStretch,
    Box,
    Evidence,
    Finding,
    Inspection,
    PathPoint,
    Record,
    Sighted,
    Skipped,
    Source,
    String,
)
from insulator_detector.inspection.store_file import (
    PICTURE,
    Contents,
    Row,
    StoreFile,
    create_file,
    picture_key,
    sync_folder,
)

FILE_NAME = "inspection.db"
_MAX_KNOWN_PICTURES = 4096
"""A picture that comes again after these are forgotten is merely stored twice."""

_Seen = TypeVar("_Seen", bound=Sighted)


@dataclass(frozen=True)
class Missed:
    """A defect that an engineer saw in a string's crop and the model did not."""

    class_name: str
    box_xyxy: Box | None = None


@dataclass(frozen=True)
class Verdict:
    """An engineer's word on the string or finding `id`. The latest one holds."""

    id: int
    utc_ms: int
    decision: Literal["accepted", "rejected"] | None = None
    """Of a finding."""
    missed: tuple[Missed, ...] = ()
    note: str = ""


@dataclass(frozen=True)
class _StoredEvidence:
    evidence: Evidence
    crop: str
    context: str


_KINDS: dict[type, str] = {
    Inspection: "inspection",
    String: "string",
    Finding: "finding",
    PathPoint: "path",
    BlindStretch: "blind",
    Skipped: "skipped",
    Source: "source",
    Verdict: "verdict",
    _StoredEvidence: "evidence",
}
_TYPES = {kind: record_type for record_type, kind in _KINDS.items()}
_FROM_A_SOURCE = "string", "finding", "path", "blind"


@dataclass(frozen=True)
class StoredInspection:
    """The latest form of every record, in the order of their first writes."""

    file: Path
    header: Inspection
    strings: list[String]
    findings: list[Finding]
    path: list[PathPoint]
    blind: list[BlindStretch]
    skipped: list[Skipped]
    sources: list[Source]
    verdicts: dict[int, Verdict]
    last_id: int
    """The highest that a string or finding ever had."""
    torn: bool
    """The file ends in half a write, which is left out."""
    picture_rows: dict[int, tuple[int, int]] = field(repr=False)
    """The crop and the context frame of each string and finding, for `StoreFile.picture`."""


class Store:
    """The one writer of an inspection. Any thread may call it, one at a time."""

    def __init__(self, folder: Path, header: Inspection | None) -> None:
        self.folder = folder
        path = folder / FILE_NAME
        self._lock: int | None = os.open(folder, os.O_RDONLY)
        try:
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"{folder} is being written by another process; stop it, or use another folder"
                ) from None
            if header is not None:
                if path.exists():
                    raise InputError(f"{folder} already holds an inspection; use a new folder")
                path.with_name(f"{FILE_NAME}-journal").unlink(missing_ok=True)
                create_file(path, [_row(header)])
            self._file, contents = _open_whole(path)
        except BaseException:
            os.close(self._lock)
            raise
        self._pictures = set(contents.pictures)

    @classmethod
    def create(cls, folder: Path, header: Inspection) -> "Store":
        """Start an inspection in a folder that holds none."""
        folder.mkdir(parents=True, exist_ok=True)
        sync_folder(folder.parent)
        return cls(folder, header)

    @classmethod
    def resume(cls, folder: Path) -> "Store":
        """Carry on an inspection, whether it ended or was cut off."""
        return cls(locate(folder).parent, None)

    def write(self, *records: Record, commit: bool = True) -> None:
        """Store the records, all or none, and sync them.

        Without `commit` they wait for the next write that has it, and share its fate.
        """
        if len(self._pictures) > _MAX_KNOWN_PICTURES:
            self._pictures.clear()
        try:
            rows = [row for record in records for row in self._rows(record)]
            (self._file.append if commit else self._file.stage)(rows)
        except BaseException:
            self._pictures.clear()
            raise

    def close(self) -> None:
        """Drop whatever was not committed. The header says whether the inspection ended."""
        if self._lock is not None:
            self._file.close()
            os.close(self._lock)
            self._lock = None

    def _rows(self, record: Record) -> Iterator[Row]:
        if isinstance(record, String | Finding) and (evidence := record.evidence):
            keys = []
            for jpeg in (evidence.crop_jpeg, evidence.context_jpeg):
                keys.append(picture_key(jpeg))
                if keys[-1] not in self._pictures:
                    self._pictures.add(keys[-1])
                    yield Row(PICTURE, keys[-1], jpeg)
            bare = _StoredEvidence(replace(evidence, crop_jpeg=b"", context_jpeg=b""), *keys)
            yield _row(bare)._replace(key=str(record.id))
            record = replace(record, evidence=None)
        yield _row(record)


def new_folder(parent: Path) -> Path:
    """Create a folder that nobody else has, named so that the order survives a wrong clock."""
    parent.mkdir(parents=True, exist_ok=True)
    numbers = [path.name.partition("_")[0] for path in parent.glob("[0-9]*_*")]
    for number in count(max((int(n) for n in numbers if n.isdecimal()), default=0) + 1):
        folder = parent / f"{number:04d}_{time.strftime('%Y-%m-%d_%H%M%S')}"
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    sync_folder(parent)
    return folder


def locate(place: Path) -> Path:
    """The file of an inspection, given the file or its folder."""
    path = place / FILE_NAME if place.is_dir() else place
    if not path.is_file():
        raise InputError(
            f"{path} does not exist; give a folder that the node, `survey` or `replay` wrote"
        )
    return path


def read_inspection(
    place: Path, *, pictures: bool = False, outdone_too: bool = False
) -> StoredInspection:
    """Read an inspection, even as it is written. Without `pictures`, each JPEG is empty.

    What a damaged video showed is left out once there is a better copy, unless `outdone_too`.
    """
    with closing(StoreFile(locate(place))) as file:
        contents = file.read()
        try:
            return _decode(file, contents, pictures, outdone_too)
        except (msgspec.DecodeError, ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"{file.path} is damaged ({error}); copy it from the vehicle again"
            ) from error


def add_verdicts(place: Path, verdicts: Sequence[Verdict]) -> None:
    """Store verdicts, all or none, also beside a running node."""
    file, _ = _open_whole(locate(place))
    with closing(file):
        file.append([_row(verdict) for verdict in verdicts])


def _open_whole(path: Path) -> tuple[StoreFile, Contents]:
    file = StoreFile(path)
    try:
        contents = file.read()
        if contents.torn:
            file.drop_after(contents.end)
    except BaseException:
        file.close()
        raise
    return file, contents


def _row(record: Any) -> Row:
    key = None if isinstance(record, Inspection) else getattr(record, "id", None)
    plain = msgspec.to_builtins(record, enc_hook=_plain)
    msgspec.convert(plain, type(record))  # A wrong type must fail this write, not every read.
    # Unlike msgspec's own encoder, json keeps file names that are not valid Unicode.
    body = json.dumps(plain, separators=(",", ":"))
    return Row(_KINDS[type(record)], None if key is None else str(key), body)


def _plain(value: Any) -> Any:
    """numpy's numbers, and paths."""
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)


def _latest(rows: Sequence[Row], outdone_too: bool) -> tuple[dict[str, dict[object, Any]], int]:
    """Each kind's records by name, less those of outdone videos, and the highest id of all."""
    latest: dict[str, dict[object, Any]] = {kind: {} for kind in _TYPES}
    videos: dict[Source, set[tuple[str, object]]] = {}
    since_source: set[tuple[str, object]] = set()
    for number, (kind, key, body) in enumerate(rows):
        record: Any = msgspec.convert(json.loads(body), _TYPES[kind])
        name: object = record.path if kind == "skipped" else number if kind == "path" else key
        if kind == "blind":
            # The id of one that is left out may be given again.
            name = len(videos), key
        if isinstance(record, Source):
            latest["skipped"].pop(record.path, None)
            if record.marks:
                videos[record] = since_source
            since_source = set()
        elif kind in _FROM_A_SOURCE:
            since_source.add((kind, name))
        latest[kind][name] = record
    ids = [record.id for kind in ("string", "finding") for record in latest[kind].values()]
    # An engineer's work stays, with the string that it is about.
    reviewed = {*latest["verdict"]}
    reviewed |= {str(f.string_id) for key, f in latest["finding"].items() if key in reviewed}
    for video in [] if outdone_too else outdone(list(videos)):
        latest["skipped"].pop(video.damage, None)
        for kind, name in videos[video]:
            if name not in reviewed:
                del latest[kind][name]
    return latest, max(ids, default=0)


def _decode(
    file: StoreFile, contents: Contents, pictures: bool, outdone_too: bool
) -> StoredInspection:
    latest, last_id = _latest(contents.rows, outdone_too)
    evidence: dict[int, _StoredEvidence] = {int(str(k)): e for k, e in latest["evidence"].items()}
    rows = {
        n: (contents.pictures[e.crop], contents.pictures[e.context]) for n, e in evidence.items()
    }

    def with_evidence(records: Iterable[_Seen]) -> Iterator[_Seen]:
        for record in records:
            view = evidence[record.id].evidence if record.id in evidence else None
            if view and pictures:
                crop, context = map(file.picture, rows[record.id])
                view = replace(view, crop_jpeg=crop, context_jpeg=context)
            yield replace(record, evidence=view)

    return StoredInspection(
        file=file.path,
        header=latest["inspection"][None],
        strings=list(with_evidence(latest["string"].values())),
        findings=list(with_evidence(latest["finding"].values())),
        path=list(latest["path"].values()),
        blind=list(latest["blind"].values()),
        skipped=list(latest["skipped"].values()),
        sources=list(latest["source"].values()),
        verdicts={verdict.id: verdict for verdict in latest["verdict"].values()},
        last_id=last_id,
        torn=contents.torn,
        picture_rows=rows,
    )
