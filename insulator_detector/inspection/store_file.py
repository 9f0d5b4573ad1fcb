"""The SQLite file of an inspection: one table that only ever grows at its end.

SQLite repairs an interrupted write from its journal, which a copy of the file alone lacks. With
a single table, no index and no updates, a write leaves the rows before it where they were. So
such a copy still reads, in order, up to the last write that was whole. Each write ends with a
`commit` row that holds its checksum.
"""

import hashlib
import os
import sqlite3
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import reduce
from pathlib import Path
from typing import NamedTuple

from insulator_detector.errors import InputError

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"InsD", "big")
PICTURE = "picture"
_COMMIT = "commit"

# Large pages put off the one event that moves old rows: a split of the tree's inner pages.
_PAGE_BYTES = 16384
# The first split would move them too, so two rows that cannot share a page bring it about early.
_SCHEMA = f"""
PRAGMA page_size = {_PAGE_BYTES};
PRAGMA auto_vacuum = NONE;
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE records (number INTEGER PRIMARY KEY, kind TEXT NOT NULL, key TEXT, body);
INSERT INTO records VALUES
    (1, 'padding', NULL, zeroblob({_PAGE_BYTES // 2})),
    (2, 'padding', NULL, zeroblob({_PAGE_BYTES // 2}));
"""
_FIRST_ROW = 3
# A reader holds up the node's next write for as long as it takes to read this many rows.
_ROWS_AT_ONCE = 500
_BUSY_S = 10


class Row(NamedTuple):
    """A record as JSON text, or a picture as JPEG. A later row replaces one of the same key."""

    kind: str
    key: str | None
    body: str | bytes


_Write = list[tuple[int, Row]]


class Contents(NamedTuple):
    """The rows of the whole writes in a file."""

    rows: list[Row]
    """Without the pictures."""
    pictures: dict[str, int]
    """The row number of each picture's key."""
    end: int
    """The number of the last of these rows."""
    torn: bool
    """Whether half a write follows."""


def picture_key(jpeg: bytes) -> str:
    """The key of a picture, by which it is also checked."""
    return hashlib.sha256(jpeg).hexdigest()[:32]


def create_file(path: Path, rows: Iterable[Row]) -> None:
    """Put a synced file that holds `rows` at `path`, all at once."""
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    try:
        with _explained(path), closing(sqlite3.connect(partial, isolation_level=None)) as file:
            file.executescript(f"PRAGMA journal_mode = OFF; {_SCHEMA}")
            _insert(file, rows)
            file.execute("COMMIT")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Make the names in a folder survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class StoreFile:
    """An open `inspection.db`, for one thread at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = self._connect()
        self._staged: int | None = None
        """The checksum of the staged rows, if there are any."""

    def stage(self, rows: list[Row]) -> None:
        """Hold rows for the next `append`, in a temporary file that blocks no reader."""
        staged, self._staged = self._staged, None
        with _explained(self.path), self._file:
            self._file.execute("BEGIN")
            if staged is None:
                self._file.execute("DROP TABLE IF EXISTS temp.staged")
                self._file.execute("CREATE TEMP TABLE staged (kind, key, body)")
            self._file.executemany("INSERT INTO temp.staged VALUES (?, ?, ?)", rows)
        self._staged = reduce(_add_to_checksum, rows, staged or 0)

    def append(self, rows: list[Row]) -> None:
        """Add the staged rows and these, all or none. They are on the disk when this returns."""
        staged, self._staged = self._staged, None
        if not rows and staged is None:
            return
        with _explained(self.path), self._file:
            self._file.execute("BEGIN IMMEDIATE")
            if staged is not None:
                self._file.execute(
                    "INSERT INTO records SELECT NULL, * FROM temp.staged ORDER BY rowid"
                )
            _insert(self._file, rows, staged or 0)

    def read(self) -> Contents:
        """Everything up to the last whole write."""
        writes: list[_Write] = []
        try:
            for write in self._writes():
                writes.append(write)
            self._check_length()
            torn = False
        except sqlite3.DatabaseError as error:
            if "malformed" not in str(error) and "decode" not in str(error):
                raise _explain(self.path, error) from error
            torn = True
        if writes and not all(self._is_whole(n, row) for n, row in writes[-1]):
            writes, torn = writes[:-1], True
        # Only the last write can have been interrupted.
        if not writes or (torn and len(writes) < self._writes_begun() - 1):
            raise _explain(self.path, f"{len(writes)} of {self._writes_begun()} writes are whole")
        numbered = [each for write in writes for each in write]
        return Contents(
            rows=[row for _, row in numbered if row.kind not in (PICTURE, _COMMIT)],
            pictures={str(row.key): number for number, row in numbered if row.kind == PICTURE},
            end=numbered[-1][0],
            torn=torn,
        )

    def picture(self, number: int) -> bytes:
        """The picture in a row."""
        with _explained(self.path):
            query = "SELECT CAST(body AS BLOB) FROM records WHERE number = ?"
            return bytes(self._file.execute(query, (number,)).fetchone()[0] or b"")

    def picture_bytes(self, number: int) -> int:
        """Its size, without reading it."""
        with _explained(self.path):
            query = "SELECT length(body) FROM records WHERE number = ?"
            return int(self._file.execute(query, (number,)).fetchone()[0] or 0)

    def drop_after(self, end: int) -> None:
        """Rewrite the file without the half write that follows row `end`."""
        query = "SELECT kind, key, body FROM records WHERE number = ?"
        every = (self._file.execute(query, (n,)).fetchone() for n in range(_FIRST_ROW, end))
        rows = (Row(*row) for row in every if row[0] != _COMMIT)
        create_file(self.path, rows)
        self._file.close()
        self._file = self._connect()

    def close(self) -> None:
        self._file.close()

    def _connect(self) -> sqlite3.Connection:
        path = self.path
        # On a write-protected card SQLite cannot undo a half write, so it must pass over it.
        frozen = path.with_name(f"{path.name}-journal").exists() and not os.access(path, os.W_OK)
        uri = f"{path.resolve().as_uri()}?{'immutable=1' if frozen else 'mode=rw'}"
        with _explained(path):
            file = sqlite3.connect(
                uri, _BUSY_S, uri=True, isolation_level=None, check_same_thread=False
            )
            try:
                # Without the first, SQLite refuses a file that is shorter than its header says.
                file.executescript(
                    "PRAGMA writable_schema = ON; PRAGMA trusted_schema = OFF;"
                    "PRAGMA synchronous = EXTRA;"
                )
                _check_format(file, path)
            except Exception:
                file.close()
                raise
        return file

    def _writes(self) -> Iterator[_Write]:
        write: _Write = []
        checksum = 0
        with closing(self._scan()) as rows:
            for number, row in rows:
                write.append((number, row))
                if row.kind != _COMMIT:
                    checksum = _add_to_checksum(checksum, row)
                    continue
                if row.body != str(checksum):
                    break
                yield write
                write, checksum = [], 0
        if write:
            raise sqlite3.DatabaseError("malformed write")

    def _is_whole(self, number: int, row: Row) -> bool:
        try:
            return row.kind != PICTURE or picture_key(self.picture(number)) == row.key
        except InputError as error:
            if "malformed" in str(error.__cause__):
                return False
            raise

    def _scan(self) -> Generator[tuple[int, Row], None, None]:
        # Row by row, since a cursor reads ahead and loses its last good row to a bad one.
        query = (
            "SELECT kind, key, "
            f"CASE kind WHEN '{PICTURE}' THEN '' ELSE body END FROM records WHERE number = ?"
        )
        number = _FIRST_ROW - 1
        while True:
            with self._file:
                self._file.execute("BEGIN")
                for _ in range(_ROWS_AT_ONCE):
                    number += 1
                    found = self._file.execute(query, (number,)).fetchone()
                    if found is None:
                        later = "SELECT 1 FROM records WHERE number > ? LIMIT 1"
                        if self._file.execute(later, (number,)).fetchone():
                            raise sqlite3.DatabaseError(f"malformed: row {number} is missing")
                        return
                    yield number, Row(*found)

    def _writes_begun(self) -> int:
        # SQLite's "file change counter", which no query gives.
        with self.path.open("rb") as file:
            return int.from_bytes(file.read(28)[24:], "big")

    def _check_length(self) -> None:
        self._file.execute("PRAGMA writable_schema = OFF")
        try:
            self._file.execute("PRAGMA page_count").fetchall()
        finally:
            self._file.execute("PRAGMA writable_schema = ON")


def _insert(file: sqlite3.Connection, rows: Iterable[Row], checksum: int = 0) -> None:
    query = "INSERT INTO records VALUES (NULL, ?, ?, ?)"
    for row in rows:
        file.execute(query, row)
        checksum = _add_to_checksum(checksum, row)
    file.execute(query, Row(_COMMIT, None, str(checksum)))


def _add_to_checksum(checksum: int, row: Row) -> int:
    body = "" if row.kind == PICTURE else row.body
    return zlib.crc32(f"{row.kind} {row.key or ''} {body!s}\n".encode(), checksum)


def _check_format(file: sqlite3.Connection, path: Path) -> None:
    version = file.execute("PRAGMA user_version").fetchone()[0]
    if file.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise InputError(f"{path} is empty or another program's database; check the path")
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this release reads {FORMAT_VERSION}; "
            "upgrade insulator_detector"
        )
    if file.execute("SELECT 1 FROM sqlite_master WHERE type IN ('view', 'trigger') "
                    "AND tbl_name = 'records'").fetchone():  # fmt: skip
        raise InputError(f"{path} was altered by another program; copy it from the vehicle again")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise _explain(path, error) from error


def _explain(path: Path, error: sqlite3.Error | str) -> InputError:
    # Python 3.10 gives no error codes.
    remedies = {
        "is full": "cannot be written, as the disk is full; free some space",
        "readonly": "is read-only; use a folder that you may write to",
        "locked": "is held by another program; close that program",
        "unable to open": "cannot be opened; check the folder and its permissions",
        "I/O error": "cannot be read or written; check the disk and its free space",
        "not a database": "is not an SQLite file; check the path, or copy it again",
    }
    damaged = f"is damaged ({error}); copy it from the vehicle again"
    return InputError(
        f"{path} {next((r for k, r in remedies.items() if k in str(error)), damaged)}"
    )
