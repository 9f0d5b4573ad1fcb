"""Messages from bag files whose writer never finished, which rosbags refuses for lack of an index.

Each scan goes through the file from its start, and stops at the first thing that is not whole.
"""

import bz2
import io
import sqlite3
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import lz4.frame

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

# Above any frame of MAX_PIXELS, and so any chunk of a real bag.
MAX_RECORD_BYTES = 2**30

_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"zstd": zstd.ZstdDecompressor,
    b"lz4": lz4.frame.LZ4FrameDecompressor,
    b"bz2": bz2.BZ2Decompressor,
}


@dataclass(frozen=True)
class Channel:
    """A topic in one file. `encoding` is that of its definition, or empty if none is stored."""

    topic: str
    type_name: str
    definition: str
    encoding: str


Scan = Iterator[tuple[Channel, int, bytes]]


class _Written(io.FileIO):
    """A file without the zeros at its end: a card that lost power keeps its length that way."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.end, block = self.seek(0, io.SEEK_END), b""
        while self.end and not block:
            start = self.seek(max(self.end - 2**20, 0))
            block = self.read(self.end - start).rstrip(b"\0")
            self.end = start + len(block)
        self.seek(0)

    def read(self, size: int | None = -1, /) -> bytes:
        assert size is not None
        return super().read(max(min(size, self.end - self.tell()), 0))


def unpacked(data: bytes, compression: bytes) -> bytes:
    """As much as can be decompressed, even if the end is missing."""
    if compression in (b"", b"none"):
        return data
    return bytes(_DECOMPRESSORS[compression]().decompress(data, MAX_RECORD_BYTES))


def scan_mcap(path: Path) -> Scan:
    schemas: dict[int, tuple[str, str, str]] = {}
    channels: dict[int, Channel] = {}
    with _Written(path) as file:
        file.seek(8)
        for opcode, body in _mcap_records(file):
            if opcode == 0x03:
                (key,) = struct.unpack("<H", body.read(2))
                name, encoding, text = (_sized(body).decode(errors="replace") for _ in range(3))
                schemas[key] = name, text, encoding
            elif opcode == 0x04:
                key, schema = struct.unpack("<HH", body.read(4))
                channels[key] = Channel(_sized(body).decode(), *schemas.get(schema, ("", "", "")))
            elif opcode == 0x05:
                key, _, time_ns, _ = struct.unpack("<HIQQ", body.read(22))
                if key in channels:
                    yield channels[key], time_ns, body.read()


def _mcap_records(file: BinaryIO, *, in_chunk: bool = False) -> Iterator[tuple[int, BinaryIO]]:
    while len(head := file.read(9)) == 9:
        opcode, size = struct.unpack("<BQ", head)
        # Zeros are what a power cut leaves, and 0x0F ends the data section.
        if opcode in (0x00, 0x0F):
            return
        data = file.read(min(size, MAX_RECORD_BYTES))
        body = io.BytesIO(data)
        if opcode == 0x06 and not in_chunk:
            body.seek(28)
            compression = _sized(body)
            body.seek(8, io.SEEK_CUR)
            # lz4 raises RuntimeError. The chunks behind a damaged one are still good.
            with suppress(zstd.ZstdError, RuntimeError):
                records = io.BytesIO(unpacked(body.read(), compression))
                yield from _mcap_records(records, in_chunk=True)
        elif len(data) == size:
            yield opcode, body


def scan_ros1(path: Path) -> Scan:
    channels: dict[bytes, Channel] = {}
    with _Written(path) as file:
        file.readline(16)
        for fields, data in _ros1_records(file):
            if fields[b"op"] == b"\x07":
                about = _ros1_fields(data)
                channels[fields[b"conn"]] = Channel(
                    fields[b"topic"].decode(),
                    about[b"type"].decode().replace("/", "/msg/"),
                    about[b"message_definition"].decode(),
                    "ros1msg",
                )
            elif fields[b"op"] == b"\x02":
                sec, nanosec = struct.unpack("<II", fields[b"time"])
                yield channels[fields[b"conn"]], sec * 10**9 + nanosec, data


def _ros1_records(file: BinaryIO) -> Iterator[tuple[dict[bytes, bytes], bytes]]:
    while len(file.read(4)) == 4:
        file.seek(-4, io.SEEK_CUR)
        fields = _ros1_fields(_sized(file))
        size = int.from_bytes(file.read(4), "little")
        if fields[b"op"] == b"\x05":
            # The size of a chunk is filled in when it is finished.
            data = unpacked(file.read(min(size or 2**32, MAX_RECORD_BYTES)), fields[b"compression"])
            yield from _ros1_records(io.BytesIO(data))
        elif len(data := file.read(min(size, MAX_RECORD_BYTES))) == size > 0:
            yield fields, data


def _ros1_fields(data: bytes) -> dict[bytes, bytes]:
    stream, fields = io.BytesIO(data), {}
    while stream.tell() < len(data):
        name, _, value = _sized(stream).partition(b"=")
        fields[name] = value
    return fields


def _sized(stream: BinaryIO) -> bytes:
    (size,) = struct.unpack("<I", stream.read(4))
    return stream.read(min(size, MAX_RECORD_BYTES))


def scan_sqlite(path: Path) -> Scan:
    """Reads the table's leaf pages themselves: the tree above them may lie beyond the cut.

    A rollback journal is left alone, since all it can do is take messages away.
    """
    channels = _sqlite_channels(path)
    with _Written(path) as file:
        size = int.from_bytes(file.read(18)[16:], "big")
        size = 65536 if size == 1 else size
        pages = min(path.stat().st_size, file.end + size - 1) // size

        def page(number: int) -> bytes:
            file.seek(max(number - 1, 0) * size)
            # A page may well end in zeros.
            return file.read(size).ljust(size, b"\0") if 0 < number <= pages else b""

        for number in range(2, pages + 1):
            leaf = page(number)
            cells = int.from_bytes(leaf[3:5], "big") if leaf[0] == 0x0D else 0
            for offset in struct.unpack_from(f">{cells}H", leaf, 8):
                row = _message_row(_cell_payload(leaf, offset, page))
                if row and row[0] in channels:
                    yield channels[row[0]], row[1], row[2]


def _sqlite_channels(path: Path) -> dict[int, Channel]:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as database:
        # Otherwise SQLite refuses a file that is shorter than its header says.
        database.execute("PRAGMA writable_schema=ON")
        stored = {}
        with suppress(sqlite3.DatabaseError):
            query = (
                "SELECT topic_type, encoded_message_definition, encoding FROM message_definitions"
            )
            stored = {name: rest for name, *rest in database.execute(query)}
        return {
            key: Channel(topic, name, *stored.get(name, ("", "")))
            for key, topic, name in database.execute("SELECT id, name, type FROM topics")
        }


def _cell_payload(leaf: bytes, at: int, page: Callable[[int], bytes]) -> bytes:
    """One row, with its overflow pages, as in section 1.6 of SQLite's file format."""
    total, at = _varint(leaf, at)
    _, at = _varint(leaf, at)
    most, least = len(leaf) - 35, (len(leaf) - 12) * 32 // 255 - 23
    local = total if total <= most else least + (total - least) % (len(leaf) - 4)
    local = least if local > most else local
    payload, link = bytearray(leaf[at : at + local]), leaf[at + local : at + local + 4]
    while len(payload) < min(total, MAX_RECORD_BYTES):
        overflow = page(int.from_bytes(link, "big"))
        if len(overflow) < len(leaf):
            return b""
        link = overflow[:4]
        payload += overflow[4:]
    return bytes(payload[:total])


def _message_row(payload: bytes) -> tuple[int, int, bytes] | None:
    """(topic id, time, data) if the row has the columns of rosbag2's table of messages."""
    if len(payload) < 5 or payload[1] != 0 or max(payload[2:4]) > 9:
        return None
    kind, at = _varint(payload, 4)
    if at != payload[0] or kind < 12 or kind % 2:
        return None
    numbers = []
    for code in payload[2:4]:
        width = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0)[code]
        numbers.append(1 if code == 9 else int.from_bytes(payload[at : at + width], "big"))
        at += width
    return numbers[0], numbers[1], payload[at:]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    while True:
        value, at = value << 7 | data[at] & 0x7F, at + 1
        if data[at - 1] < 0x80:
            return value, at
