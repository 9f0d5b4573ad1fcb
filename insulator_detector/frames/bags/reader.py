"""One reader for MCAP, sqlite3 and ROS 1 bags: split, compressed, bare or cut short."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from rosbags.typesys.store import Typestore

from insulator_detector.errors import InputError
from insulator_detector.frames.bags.files import ZSTD_MAGIC, BagFile, list_files
from insulator_detector.frames.bags.salvage import Channel, unpacked
from insulator_detector.frames.bags.types import MessageTypes, stored_types


@dataclass(frozen=True)
class Record:
    """A message that is not parsed until it is asked for."""

    topic: str
    time_ns: int
    """When the recorder received it."""
    data: bytes = field(repr=False)
    channel: Channel = field(repr=False)
    bag: "BagReader" = field(repr=False)

    def message(self) -> Any:
        """With the fields of the ROS message. Raises InputError if it is damaged."""
        name = self.channel.type_name
        for store in self.bag.types_of(self.channel):
            with suppress(Exception):
                if self.channel.encoding == "ros1msg":
                    return store.deserialize_ros1(self.data, name)
                return store.deserialize_cdr(memoryview(self.plain_data()), name)
        if self.channel.definition:
            raise InputError(f"a message on {self.topic} is damaged; copy the bag again")
        raise InputError(
            f"a message on {self.topic} is damaged, or of another release's {name}; "
            "record to MCAP, which stores each definition"
        )

    def plain_data(self) -> bytes:
        """The message as it was published."""
        # No CDR message starts like this, so the bag's metadata is not needed.
        return unpacked(self.data, b"zstd") if self.data.startswith(ZSTD_MAGIC) else self.data


class BagReader:
    """Types come from the bag. Humble's sqlite3 bags store none, and get Humble's own.

    Other packages' types in such a bag are tried from each set of `definitions` in turn.
    """

    def __init__(self, path: Path, *definitions: Mapping[str, str]) -> None:
        self.path = path
        self.damage: list[str] = []
        """One line for each file that is missing or cut short, complete once all is read."""
        self._definitions = definitions
        self._stores: dict[Channel, list[Typestore]] = {}
        self._files: list[BagFile] = []
        with ExitStack() as cleanup:
            for file in list_files(path):
                try:
                    self._files.append(BagFile(file, cleanup))
                except InputError as error:
                    self.damage.append(str(error))
            if not self._files:
                raise InputError(self.damage[0])
            self._channels = sum((file.counts for file in self._files), Counter[Channel]())
            if not self._channels:
                is_whole = all(file.is_whole for file in self._files)
                cause = "holds no messages" if is_whole else "is cut off before its first message"
                raise InputError(f"{path} {cause}; check that the recorder ran, or copy it again")
            self._cleanup = cleanup.pop_all()
        self.topics = {channel.topic: channel.type_name for channel in self._channels}
        """The type of each topic that has messages."""
        self.counts = Counter[str]()
        for channel, count in self._channels.items():
            self.counts[channel.topic] += count

    def records(self, topics: Collection[str] | None = None) -> Iterator[Record]:
        """The messages on these topics, or on all, in the order of bag time within each file."""
        topics = self.topics if topics is None else topics
        start_ns = time_ns = None
        for file in self._files:
            for channel, time_ns, data in file.messages(topics):
                start_ns = time_ns if start_ns is None else start_ns
                yield Record(channel.topic, time_ns, data, channel, self)
            cut = f"{file.path} is cut short or damaged"
            if not file.is_whole and not any(line.startswith(cut) for line in self.damage):
                where = "before its first message"
                if start_ns is not None and time_ns is not None:
                    where = (
                        f"{(time_ns - start_ns) / 1e9:.2f} s into the bag, at {time_ns / 1e9:.3f}"
                    )
                self.damage.append(f"{cut}: it ends {where}")

    def messages(self, topics: Collection[str] | None = None) -> Iterator[tuple[str, int, Any]]:
        """(topic, time received in ns, message). A damaged message raises InputError."""
        return ((one.topic, one.time_ns, one.message()) for one in self.records(topics))

    def types_of(self, channel: Channel) -> list[Typestore]:
        if channel not in self._stores:
            self._stores[channel] = self._types(channel)
        return self._stores[channel]

    def close(self) -> None:
        self._cleanup.close()

    def __enter__(self) -> "BagReader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _known(self) -> list[MessageTypes]:
        return [MessageTypes(each, humble=True) for each in self._definitions or [{}]]

    def _types(self, channel: Channel) -> list[Typestore]:
        name = channel.type_name
        if channel.definition.strip():
            try:
                return [stored_types(name, channel.definition, is_idl="idl" in channel.encoding)]
            except Exception as error:
                raise InputError(
                    f"the bag's definition of {name!r}, on {channel.topic}, is not a ROS message "
                    "definition; record it again with `ros2 bag record`"
                ) from error
        stores = [types.store for types in self._known if name in types]
        if not stores:
            raise InputError(
                f"the bag does not define {name}, on {channel.topic}; convert it to MCAP with "
                "`ros2 bag convert` where that package is installed"
            )
        return stores
