"""Where a live node's inspections go, and how one that was cut off is found again."""

import hashlib
import logging
import os
import secrets
import time
from contextlib import suppress
from pathlib import Path

from insulator_detector.errors import InputError
from insulator_detector.inspection.store import new_folder
from insulator_detector.pipeline.live import LiveStream
from insulator_detector.pipeline.settings import Settings

_log = logging.getLogger(__name__)


def inspections_dir(settings: Settings) -> Path:
    named = settings.inspections_dir or os.environ.get("INSULATOR_DETECTOR_INSPECTIONS")
    return Path(named or "~/insulator_inspections").expanduser().absolute()


class Inspections:
    """Starting and ending wait for the disk, so keep them off the frame path."""

    def __init__(self, stream: LiveStream, source: str) -> None:
        self.folder: Path | None = None
        self._stream = stream
        self._source = source
        settings = stream.pipeline.settings
        self._parent = inspections_dir(settings)
        # It lies in the folder of an open inspection.
        run = hashlib.sha256(settings.run_id.encode()).hexdigest()[:16]
        self._mark = f".open-{run}" if settings.run_id else None
        self._is_marked = False

    def carry_on(self) -> None:
        """Reopen the inspection that this run left open when it died, if there is one."""
        marks = self._parent.glob(f"*/{self._mark}") if self._mark else ()
        if (folder := max((mark.parent for mark in marks), default=None)) is None:
            return
        try:
            self._open(folder, resume=True)
        except InputError as error:
            _log.warning("cannot carry on the inspection in %s: %s", folder, error)
            self._unmark(folder)
        else:
            _log.warning("carrying on the inspection in %s, which was cut off", folder)

    def start(self) -> None:
        """Start a new inspection, unless one is open."""
        if self.folder is not None:
            return
        try:
            folder = new_folder(self._parent)
        except OSError:
            # The pipeline reports the cause, and makes the folder once it can.
            folder = self._parent / f"{time.strftime('%Y-%m-%d_%H%M%S')}_{secrets.token_hex(4)}"
        self._open(folder, resume=False)
        _log.info("inspecting into %s", folder)

    def end(self) -> str | None:
        """End the inspection that is open. The result is why some of it is not saved yet."""
        if (folder := self.folder) is None:
            return None
        self._stream.finish_queue()
        self._restart_blind_stretches()
        self._stream.pipeline.end_inspection()
        self.folder = None
        self._unmark(folder)
        if error := self._stream.pipeline.status().error:
            _log.warning("the inspection in %s is not all saved yet: %s", folder, error)
        else:
            _log.info("the inspection has ended; run insulator-detector report %s", folder)
        return error

    def mark(self) -> None:
        """Call it regularly, since the disk may take the mark only later."""
        if self._mark and self.folder and not self._is_marked:
            with suppress(OSError):
                (self.folder / self._mark).touch()
                self._is_marked = True

    def _unmark(self, folder: Path) -> None:
        if self._mark:
            with suppress(OSError):
                (folder / self._mark).unlink()

    def _open(self, folder: Path, *, resume: bool) -> None:
        self._restart_blind_stretches()
        pipeline = self._stream.pipeline
        synthetic = pipeline.settings.synthetic
        pipeline.start_inspection(folder, resume=resume, source=self._source, synthetic=synthetic)
        self.folder, self._is_marked = folder, False
        self.mark()

    def _restart_blind_stretches(self) -> None:
        for intake in self._stream.intakes.values():
            intake.unseen.restart()
