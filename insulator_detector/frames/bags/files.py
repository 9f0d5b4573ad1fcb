"""The files of a bag, each opened by what it holds, so that no metadata.yaml is needed."""

import re
import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml
from rosbags import rosbag1
from rosbags.interfaces import Connection, MessageDefinitionFormat
from rosbags.rosbag2.storage_mcap import DECOMPRESSORS, McapReader
from rosbags.rosbag2.storage_sqlite3 import Sqlite3Reader

from insulator_detector.errors import InputError
from insulator_detector.frames.bags import salvage
from insulator_detector.frames.bags.salvage import Channel, Scan, unpacked, zstd
from insulator_detector.frames.bags.writer import METADATA_FILE, METADATA_KEY

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_FORMATS: dict[bytes, tuple[Any, Callable[[Path], Scan]]] = {
    b"\x89MCAP": (McapReader, salvage.scan_mcap),
    # rosbags puts the path in a URI as it is.
    b"SQLite format 3": (lambda path: Sqlite3Reader(Path(quote(bytes(path)))), salvage.scan_sqlite),
    b"#ROSBAG V2.0": (rosbag1.Reader, salvage.scan_ros1),
}
_FILE_NAME = re.compile(r"[^.].*\.(mcap|db3|bag|bag\.active)(\.zstd)?", re.IGNORECASE)
_WHAT_TO_GIVE = "give a rosbag2 folder, or an .mcap, .db3 or .bag file"

# rosbags would unpack a chunk to any size.
DECOMPRESSORS.update(
    lz4=lambda data, _: unpacked(data, b"lz4"), zstd=lambda data, _: unpacked(data, b"zstd")
)
rosbag1.reader.decompressors.update(
    lz4=lambda data: unpacked(data, b"lz4"), bz2=lambda data: unpacked(data, b"bz2")
)


def list_files(path: Path) -> list[Path]:
    """A bag's files in the order of their numbers, with any that its metadata names but lacks."""
    if not path.exists():
        raise InputError(f"{path} does not exist; {_WHAT_TO_GIVE}")
    folder = path.parent if path.name == METADATA_FILE else path
    if not folder.is_dir():
        return [path]
    names = {file.name for file in folder.iterdir() if _FILE_NAME.fullmatch(file.name)}
    names = {name for name in names if (folder / name).is_file()}
    if not names:
        inner = sorted({file.parent for file in folder.glob("*/*") if _FILE_NAME.match(file.name)})
        remedy = f"give one of the bags in it, such as {inner[0]}" if inner else _WHAT_TO_GIVE
        raise InputError(f"{folder} holds no bag files; {remedy}")
    with suppress(OSError, yaml.YAMLError, LookupError, TypeError, RecursionError):
        metadata = yaml.safe_load((folder / METADATA_FILE).read_bytes())[METADATA_KEY]
        listed = {Path(name).name for name in metadata["relative_file_paths"]}
        # Files that were all renamed are not missing.
        names |= listed if listed & names else set()
    # A recorder that stopped while compressing a file leaves it in both forms.
    names -= {f"{name}.zstd" for name in names}
    return [folder / name for name in sorted(names, key=_natural_order)]


def _natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


class BagFile:
    """One file: read through its index if it was finished, and scanned if it was not."""

    def __init__(self, path: Path, cleanup: ExitStack) -> None:
        self.path = path
        self.is_whole = True
        self.counts = Counter[Channel]()
        self._cleanup = cleanup
        self._readable = self._plain_file()
        magic = _magic(self._readable)
        kind = next((kind for start, kind in _FORMATS.items() if magic.startswith(start)), None)
        if not magic.strip(b"\0"):
            raise InputError(f"{path} is empty; copy the bag from the vehicle again")
        if kind is None:
            raise InputError(f"{path} is not a bag; {_WHAT_TO_GIVE}, or use survey for photos")
        self._reader, self._scan = kind
        self._indexed = not _beside(self._readable, "-journal") and self._count_by_index()
        if not self._indexed:
            self.is_whole = False
            self.counts.update(channel for channel, _, _ in self._scanned())

    def messages(self, topics: Collection[str]) -> Scan:
        """Never raises for damage: the messages end early, and `is_whole` turns false."""
        due = Counter({one: count for one, count in self.counts.items() if one.topic in topics})
        given = Counter[Channel]()
        if self._indexed and due:
            with suppress(Exception), closing(self._opened()) as reader:
                wanted = [one for one in reader.connections if one.topic in topics]
                channels = {one.id: _channel(one) for one in wanted}
                for connection, time_ns, data in reader.messages(wanted):
                    given[channel := channels[connection.id]] += 1
                    yield channel, time_ns, data
        # rosbags also stops short in sound MCAP files that were written without indexes.
        if due - given:
            seen = Counter[Channel]()
            for channel, time_ns, data in self._scanned():
                seen[channel] += 1
                if channel in due and seen[channel] > given[channel]:
                    yield channel, time_ns, data
            self.is_whole &= not due - seen

    def _opened(self) -> Any:
        reader = self._reader(self._readable)
        reader.open()
        return reader

    def _count_by_index(self) -> bool:
        try:
            with closing(self._opened()) as reader:
                for connection in reader.connections:
                    self.counts[_channel(connection)] += connection.msgcount
        except Exception:
            # Damage surfaces in rosbags as errors of SQLite, struct, zstd and its own alike.
            return False
        return True

    def _scanned(self) -> Iterator[tuple[Channel, int, bytes]]:
        with suppress(Exception):
            yield from self._scan(self._readable)

    def _plain_file(self) -> Path:
        """The file itself, or a copy that is decompressed or has its write-ahead log applied."""
        is_compressed, log = _magic(self.path).startswith(ZSTD_MAGIC), _beside(self.path, "-wal")
        if not is_compressed and not log:
            return self.path
        copy = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory())) / "bag"
        if log:
            self.is_whole = False
            shutil.copyfile(self.path, copy)
            shutil.copyfile(log, f"{copy}-wal")
            with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(copy)) as database:
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return copy
        with zstd.open(self.path) as packed, copy.open("wb") as plain:
            try:
                while block := packed.read1(2**20):
                    plain.write(block)
            except (EOFError, zstd.ZstdError):
                self.is_whole = False
        return copy


def _magic(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(16)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}; copy the bag again") from error


def _beside(path: Path, ending: str) -> Path | None:
    other = path.with_name(path.name + ending)
    return other if other.is_file() and other.stat().st_size else None


def _channel(connection: Connection) -> Channel:
    encoding = {MessageDefinitionFormat.MSG: "ros2msg", MessageDefinitionFormat.IDL: "ros2idl"}.get(
        connection.msgdef.format, ""
    )
    if isinstance(connection.owner, rosbag1.Reader):
        encoding = "ros1msg"
    return Channel(connection.topic, connection.msgtype, connection.msgdef.data, encoding)
