"""Writing ordinary rosbag2 folders, which `ros2 bag play` and Foxglove open."""

import os
import shutil
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import yaml
from rosbags.interfaces import Connection
from rosbags.rosbag2 import StoragePlugin, Writer

from insulator_detector.atomic import write_atomically
from insulator_detector.errors import InputError
from insulator_detector.frames.bags.types import MessageTypes, stored_types

METADATA_FILE, METADATA_KEY = "metadata.yaml", "rosbag2_bagfile_information"


class BagWriter:
    """Writes a new bag. An MCAP bag that is never closed is readable up to its last `sync`."""

    def __init__(
        self,
        folder: Path,
        *,
        storage: Literal["mcap", "sqlite3"] = "mcap",
        definitions: Mapping[str, str] | None = None,
    ) -> None:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} already exists; name a new folder for the bag")
        if storage == "sqlite3" and set("?#%") & set(str(folder)):
            # rosbags would take them for parts of a URI, and write elsewhere.
            raise InputError(f"{folder} cannot hold a sqlite3 bag; use a path without ?, # or %")
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.types = MessageTypes(definitions)
        self.make = self.types.make
        self._storage = StoragePlugin[storage.upper()]
        self._writer: Writer | None = None
        self._connections: dict[str, Connection] = {}
        self._finished: list[dict[str, Any]] = []

    def write(self, topic: str, time_ns: int, message: Any) -> None:
        """Add a message from `make`, as received at `time_ns`."""
        name = message.__msgtype__
        self.write_serialized(topic, name, time_ns, self.types.store.serialize_cdr(message, name))

    def write_serialized(
        self,
        topic: str,
        type_name: str,
        time_ns: int,
        data: bytes | memoryview,
        definition: str = "",
    ) -> None:
        """Add a message that is in CDR already, with the full text of its type if that is known."""
        writer = self._writer or self._open()
        if topic not in self._connections:
            store = stored_types(type_name, definition) if definition else self.types.store
            self._connections[topic] = writer.add_connection(topic, type_name, typestore=store)
        writer.write(self._connections[topic], int(time_ns), data)

    def sync(self) -> None:
        """Put what an MCAP bag has been given on the disk."""
        if self._writer:
            self._sync(self._writer)

    def split(self) -> None:
        """Finish the current file. The next message starts another."""
        writer, self._writer, self._connections = self._writer, None, {}
        if writer is None:
            return
        try:
            if self._storage is StoragePlugin.MCAP:
                self._sync(writer)
            writer.close()
            self._finished.append(yaml.safe_load(writer.metapath.read_bytes())[METADATA_KEY])
            if self._storage is StoragePlugin.SQLITE3:
                self._move_up(writer)
        finally:
            writer.abort()
            shutil.rmtree(writer.path, ignore_errors=True)

    def close(self) -> None:
        if not self._finished and self._writer is None:
            self._open()
        self.split()
        metadata = yaml.safe_dump({METADATA_KEY: _merged(self._finished)})
        write_atomically(self.folder / METADATA_FILE, metadata.encode())

    def __enter__(self) -> "BagWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _sync(self, writer: Writer) -> None:
        storage: Any = writer.storage
        if storage.chunk.msgs:
            storage.close_chunk()
        storage.bio.flush()
        os.fsync(storage.bio.fileno())

    def _open(self) -> Writer:
        # rosbags writes one file to a folder of its own, from which we take it. Version 8 is the
        # last whose QoS entries Humble can parse.
        name = f"{self.folder.name}_{len(self._finished)}"
        writer = Writer(self.folder / name, version=8, storage_plugin=self._storage)
        writer.open()
        if self._storage is StoragePlugin.MCAP:
            # At once, so that it is in its place after a power cut. SQLite minds being moved.
            self._move_up(writer)
        self._writer = writer
        return writer

    def _move_up(self, writer: Writer) -> None:
        for path in list(writer.path.iterdir()):
            if path.name != METADATA_FILE:
                path.rename(self.folder / path.name)


def _merged(parts: list[dict[str, Any]]) -> dict[str, Any]:
    files = [file for part in parts for file in part["files"]]
    starts = [file["starting_time"]["nanoseconds_since_epoch"] for file in files]
    ends = [at + file["duration"]["nanoseconds"] for at, file in zip(starts, files, strict=True)]
    topics, counts = {}, Counter[str]()
    for entry in (entry for part in parts for entry in part["topics_with_message_count"]):
        name = entry["topic_metadata"]["name"]
        topics[name] = entry["topic_metadata"]
        counts[name] += entry["message_count"]
    return parts[0] | {
        "files": files,
        "relative_file_paths": [file["path"] for file in files],
        "starting_time": {"nanoseconds_since_epoch": min(starts)},
        "duration": {"nanoseconds": max(ends) - min(starts)},
        "message_count": sum(counts.values()),
        "topics_with_message_count": [
            {"topic_metadata": topics[name], "message_count": counts[name]} for name in topics
        ],
    }
