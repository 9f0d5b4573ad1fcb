"""The way from drafts to the disk: in step for a bag or a card, and on threads for a camera."""

import errno
import logging
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from insulator_detector.errors import InputError
from insulator_detector.inspection.drafts import Draft, Finisher
from insulator_detector.inspection.records import Finding, Inspection, Record, Sighted
from insulator_detector.inspection.store import FILE_NAME, Store

OnFinding = Callable[[Finding, bool], None]
"""Gets each confirmed finding once, and whether it is on the disk."""

RETRY_S = 1.0
STALL_S = 2.0
MAX_WAITING_BYTES = 64 << 20
"""Of pictures that wait for the disk to come back."""
_MAX_WAITING_BATCHES = 32
_RECORDS_PER_WRITE = 64
_CLOSE_S = 5.0

_log = logging.getLogger(__name__)


class Writer:
    """Without a folder it stores nothing, and announces each finding as unsaved."""

    def __init__(
        self,
        folder: Path | None,
        class_names: Sequence[str],
        on_finding: OnFinding,
    ) -> None:
        self.folder = folder
        self.finisher = Finisher(class_names)
        self.error: str | None = None
        self.disk_full = False
        self.findings = 0
        self.unsaved: set[int] = set()
        """Findings that were announced, and that the inspection's file still lacks."""
        self._on_finding = on_finding
        self._store: Store | None = None
        self._due: list[Finding] = []
        self._held: set[int] = set()

    def open(self, header: Inspection, resume: bool) -> None:
        assert self.folder
        try:
            self._store = Store.resume(self.folder) if resume else Store.create(self.folder, header)
        except OSError as error:
            raise InputError(self._explain(error)) from error

    def submit(
        self, records: Sequence[Record], drafts: Sequence[Draft] = (), commit: bool = True
    ) -> None:
        """A finding among `records` is announced as it is."""
        finished, announced = self._finish(records, drafts)
        due, self._due = [*self._due, *announced], []
        if self._store:
            try:
                self._store.write(*finished, commit=commit)
            except OSError as error:
                raise InputError(self._explain(error)) from error
        if not commit:
            self._due = due
            return
        for finding in due:
            self._announce(finding, self._store is not None)

    def close(self) -> None:
        if self._store:
            self._store.close()
            self._store = None

    def _finish(
        self, records: Sequence[Record], drafts: Sequence[Draft]
    ) -> tuple[list[Record], list[Finding]]:
        if self.folder is None:
            drafts = [replace(draft, shot=None) for draft in drafts]
        finished = self.finisher.finish(drafts)
        announced = [record for record in records if isinstance(record, Finding)]
        for n, (record, draft) in enumerate(zip(finished, drafts, strict=True)):
            if isinstance(record, Finding) and (draft.announce or record.id in self._held):
                self._held.discard(record.id)
                is_in_doubt = draft.may_wait and self.finisher.revisits.may_repeat(record.id)
                # A defect that is proven to be an earlier one is news only if that proof fails.
                if record.same_as is None and not is_in_doubt:
                    announced.append(record)
                elif not draft.final:
                    self._held.add(record.id)
                    finished[n] = replace(record, held=record.same_as is None)
        # A survey's video may hold thousands until it is done.
        return [*finished, *records], [replace(finding, evidence=None) for finding in announced]

    def _announce(self, finding: Finding, saved: bool) -> None:
        self.findings += 1
        self._on_finding(finding, saved)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, OSError):
            cause = "the disk is full" if error.errno == errno.ENOSPC else error.strerror or error
            return f"{self.folder} cannot be written: {cause}; free or remount the disk"
        return str(error)


class LiveWriter(Writer):
    """Never makes its caller wait. One thread encodes and announces; another may hang on a disk."""

    def __init__(
        self,
        folder: Path | None,
        class_names: Sequence[str],
        on_finding: OnFinding,
        on_idle: Callable[[], None],
    ) -> None:
        super().__init__(folder, class_names, on_finding)
        self._on_idle = on_idle
        self._changed = threading.Condition()
        self._inbox: deque[tuple[Sequence[Record], Sequence[Draft]]] = deque()
        self._outbox: dict[object, Record] = {}
        self._waiting: list[Finding] = []
        self._writing_since_s: float | None = None
        self._closing = self._drained = self._abandoned = False
        self._threads = [threading.Thread(target=self._prepare, name="evidence", daemon=True)]
        self._threads[0].start()

    def open(self, header: Inspection, resume: bool) -> None:
        self._header, self._exists = header, resume
        self._threads.append(threading.Thread(target=self._save, name="store", daemon=True))
        self._threads[1].start()

    def submit(
        self, records: Sequence[Record], drafts: Sequence[Draft] = (), commit: bool = True
    ) -> None:
        with self._changed:
            if len(self._inbox) > _MAX_WAITING_BATCHES:
                # Shots hold whole frames. Those of confirmed findings are few.
                drafts = [d if d.announce else replace(d, shot=None) for d in drafts]
                _log.warning("evidence comes faster than it is encoded, so pictures are left out")
            self._inbox.append((records, drafts))
            self._changed.notify_all()

    def close(self) -> None:
        """Wait a few seconds for the rest. If the disk refuses, retries go on until `abandon`."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._threads[0].join(_CLOSE_S)
        if not self.error:
            self._threads[-1].join(_CLOSE_S)

    def abandon(self) -> None:
        with self._changed:
            self._abandoned = True
            self._changed.notify_all()
        self._threads[-1].join(STALL_S)

    def _prepare(self) -> None:
        while True:
            with self._changed:
                if not (self._inbox or self._settled()):
                    if self._closing and not self._waiting:
                        self._drained = True
                        self._changed.notify_all()
                        return
                    self._changed.wait(0.25)
                batch = self._inbox.popleft() if self._inbox else None
            try:
                if batch:
                    self._take(*batch)
                elif not self._closing:
                    self._on_idle()
                self._announce_settled()
            except Exception:
                _log.exception("a finding could not be prepared or announced")

    def _take(self, records: Sequence[Record], drafts: Sequence[Draft]) -> None:
        finished, announced = self._finish(records, drafts)
        with self._changed:
            self._waiting += announced
            for record in finished if self.folder else ():
                key = _key(record)
                old = self._outbox.get(key)
                if isinstance(record, Sighted) and isinstance(old, Sighted):
                    record = replace(record, evidence=record.evidence or old.evidence)
                elif old:
                    # A header that says "ended" must follow everything else.
                    del self._outbox[key]
                self._outbox[key] = record
            self._shed_pictures()
            self._changed.notify_all()

    def _settled(self) -> list[Finding]:
        since_s = self._writing_since_s
        if since_s is not None and time.monotonic() - since_s > STALL_S:
            self.error = f"writing to {self.folder} has stalled; check the disk"
        return [f for f in self._waiting if self.error or _key(f) not in self._outbox]

    def _announce_settled(self) -> None:
        while True:
            with self._changed:
                if not (settled := self._settled()):
                    return
                finding = settled[0]
                self._waiting.remove(finding)
                if waits := _key(finding) in self._outbox:
                    self.unsaved.add(finding.id)
            self._announce(finding, self.folder is not None and not waits)

    def _shed_pictures(self) -> None:
        """Past the limit, the oldest pictures go: first of strings, last of confirmed findings."""
        if not self.error:
            return
        sizes = [
            (getattr(record, "confirmed", -1), key, record, len(v.crop_jpeg) + len(v.context_jpeg))
            for key, record in self._outbox.items()
            if isinstance(record, Sighted) and (v := record.evidence)
        ]
        excess = sum(each[3] for each in sizes) - MAX_WAITING_BYTES
        for _, key, record, size in sorted(sizes, key=lambda each: each[0]):
            if excess <= 0:
                break
            self._outbox[key] = replace(record, evidence=None)
            excess -= size

    def _save(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._outbox or self._drained or self._abandoned)
                if not self._outbox or (self._abandoned and self.error):
                    break
                batch = dict(islice(self._outbox.items(), _RECORDS_PER_WRITE))
                self._writing_since_s = time.monotonic()
            error = self._write(list(batch.values()))
            with self._changed:
                self._writing_since_s = None
                self.error, self.disk_full = error, "disk is full" in (error or "")
                for key, record in () if error else batch.items():
                    if isinstance(record, Finding):
                        self.unsaved.discard(record.id)
                    if self._outbox[key] is record:
                        del self._outbox[key]
                self._changed.notify_all()
                if error:
                    self._changed.wait_for(lambda: self._abandoned, RETRY_S)
        super().close()

    def _write(self, records: list[Record]) -> str | None:
        assert self.folder
        try:
            if self._store and not (self.folder / FILE_NAME).exists():
                raise InputError(f"{self.folder / FILE_NAME} was removed; it is started again")
            if self._store is None:
                super().open(self._header, self._exists and (self.folder / FILE_NAME).exists())
                self._exists = True
            assert self._store
            self._store.write(*records)
        except (OSError, sqlite3.Error, ValueError) as error:
            super().close()
            return self._explain(error)
        return None


def _key(record: Record) -> object:
    return type(record), getattr(record, "id", record)
