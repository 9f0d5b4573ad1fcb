"""A flight as a bag to replay later. Callers only queue: a thread encodes and writes."""

import shutil
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2

from insulator_detector.errors import InputError
from insulator_detector.frames.bags.types import DETECTIONS, header
from insulator_detector.frames.bags.writer import BagWriter
from insulator_detector.frames.decoding import is_video
from insulator_detector.inspection.store import new_folder
from insulator_detector.pipeline.detection_messages import serialize_detections
from insulator_detector.pipeline.processing import FrameResult
from insulator_detector.pipeline.settings import Settings
from insulator_detector.pipeline.troubles import Troubles, explain

# Left on the disk for findings, which matter more.
RESERVE_BYTES = 10**9
_MAX_QUEUED_BYTES = 2**27
_SYNC_PERIOD_S = 1.0
_RETRY_PERIOD_S = 2.0
_CLOSE_TIMEOUT_S = 10.0
# Roughly what a message costs beside its data: in the queue, in a file, and once for each file.
_OVERHEAD_BYTES, _FRAMING_BYTES, _SUMMARY_BYTES = 1024, 128, 32768
_PICTURE, _OWN_FORMAT = "sensor_msgs/msg/CompressedImage", "bgr8; jpeg compressed bgr8"

_Write = Callable[[BagWriter], None]


class Recording:
    """Each bag goes to a new folder in `root`, which as a whole stays under the quota.

    Nothing is ever deleted. Recording pauses, and goes on in a new bag when there is room.
    """

    def __init__(self, root: Path, settings: Settings) -> None:
        self._root, self._settings = root, settings
        self.folder: Path | None = None
        self.frames = self.dropped = 0
        self._paused: str | None = None
        self._troubles = Troubles()
        self._due_ns: dict[str, float] = {}
        self._changed = threading.Condition()
        self._queue: deque[tuple[_Write, int]] = deque()
        self._queued_bytes = 0
        self._closed = False
        self._writer: BagWriter | None = None
        self._room_bytes = self._file_bytes = 0
        self._retry_s = 0.0
        self._thread = threading.Thread(target=self._run, name="recording", daemon=True)
        self._thread.start()

    def add_result(
        self,
        result: FrameResult,
        class_names: Sequence[str],
        topics: tuple[str, str],
        time_ns: int,
        message: Any = None,
    ) -> None:
        """`topics` are the frame's and the detections'. A JPEG or PNG `message` is kept as is."""
        frame = result.frame

        def write_frame(writer: BagWriter) -> None:
            if hasattr(message, "format") and not is_video(message):
                kind, data = message.format, message.data
            else:
                quality = cv2.IMWRITE_JPEG_QUALITY, self._settings.record_jpeg_quality
                kind, data = _OWN_FORMAT, cv2.imencode(".jpg", frame.image, quality)[1]
            stamp = header(frame.stamp_ns, frame.frame_id)
            picture = writer.make(_PICTURE, header=stamp, format=kind, data=memoryview(data))
            self._spend(len(data))
            writer.write(topics[0], time_ns, picture)
            self.frames += 1

        if frame.still or self._is_due(frame.camera, time_ns):
            self._submit(write_frame, frame.image.nbytes)
        boxes = serialize_detections(
            frame.stamp_ns, frame.frame_id, result.found, result.track_ids, class_names
        )
        self.add_serialized(topics[1], DETECTIONS, "", time_ns, boxes)

    def add_serialized(
        self, topic: str, type_name: str, definition: str, time_ns: int, data: bytes
    ) -> None:
        def write(writer: BagWriter) -> None:
            self._spend(len(data))
            writer.write_serialized(topic, type_name, time_ns, data, definition)

        self._submit(write, len(data))

    def troubles(self) -> list[str]:
        return [*filter(None, [self._paused]), *self._troubles.recent()]

    def close(self) -> None:
        """Write what is queued, and finish the bag."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join(_CLOSE_TIMEOUT_S)

    def _is_due(self, camera: str, time_ns: int) -> bool:
        period_ns, due_ns = 1e9 / self._settings.record_fps, self._due_ns.get(camera)
        if due_ns is not None and due_ns - 2 * period_ns < time_ns < due_ns:
            return False
        # Counted from when it was due, so that the camera's own rhythm does not lower the rate.
        is_in_step = due_ns is not None and 0 <= time_ns - due_ns < period_ns
        self._due_ns[camera] = (due_ns if due_ns and is_in_step else time_ns) + period_ns
        return True

    def _submit(self, write: _Write, size: int) -> None:
        with self._changed:
            if self._queued_bytes > _MAX_QUEUED_BYTES:
                self.dropped += 1
                self._troubles.note("the recording cannot keep up; lower record_fps")
            elif not self._closed:
                self._queue.append((write, size + _OVERHEAD_BYTES))
                self._queued_bytes += size + _OVERHEAD_BYTES
                # Small messages wait for the next frame or sync, which spares the wake-ups.
                if size > _SUMMARY_BYTES:
                    self._changed.notify()

    def _run(self) -> None:
        sync_s = 0.0
        while True:
            with self._changed:
                if not self._queue:
                    if self._closed:
                        break
                    self._changed.wait(_SYNC_PERIOD_S / 4)
                write, size = self._queue.popleft() if self._queue else (None, 0)
                self._queued_bytes -= size
            try:
                if write and (writer := self._writer or self._open()):
                    write(writer)
                    self._paused = None
                elif write:
                    self.dropped += 1
                if self._writer and time.monotonic() > sync_s:
                    sync_s = time.monotonic() + _SYNC_PERIOD_S
                    self._sync(self._writer)
            except Exception as error:
                self.dropped += 1
                self._paused = f"recording is paused: {self._explain(error)}"
                self._retry_s = time.monotonic() + _RETRY_PERIOD_S
                self._finish()
        self._finish()

    def _spend(self, size: int) -> None:
        size += _FRAMING_BYTES
        if size > self._room_bytes:
            self._measure(size)
        if self._writer and self._file_bytes + size > self._settings.record_split_mb * 1e6:
            self._writer.split()
            self._file_bytes = 0
            self._room_bytes -= _SUMMARY_BYTES
        self._room_bytes -= size
        self._file_bytes += size

    def _sync(self, writer: BagWriter) -> None:
        writer.sync()
        # Others fill the disk too. Measuring the folder each second would cost too much.
        free_bytes = shutil.disk_usage(self._root).free - RESERVE_BYTES
        self._room_bytes = min(self._room_bytes, free_bytes)

    def _measure(self, needed_bytes: int) -> None:
        """Find how much more may be written, and raise if that is less than is needed."""
        if self._writer:
            self._writer.sync()
        files = (path for path in self._root.rglob("*") if path.is_file())
        used_bytes = sum(path.stat().st_size for path in files)
        quota_bytes = self._settings.record_quota_gb * 1e9
        # A hundredth is kept for the index, which is written last.
        allowed_bytes = int(quota_bytes * 0.99) - used_bytes - _SUMMARY_BYTES
        free_bytes = shutil.disk_usage(self._root).free - RESERVE_BYTES
        self._room_bytes = min(allowed_bytes, free_bytes)
        if allowed_bytes < needed_bytes:
            raise InputError(
                f"{self._root} has reached record_quota_gb; move older bags away, or raise it"
            )
        if free_bytes < needed_bytes:
            raise InputError(
                f"the disk's last {RESERVE_BYTES / 1e9:g} GB is kept for findings; free some space"
            )

    def _open(self) -> BagWriter | None:
        if time.monotonic() < self._retry_s:
            return None
        self._root.mkdir(parents=True, exist_ok=True)
        # With room for more than a crumb, or each retry would leave a tiny bag.
        self._measure(int(self._settings.record_quota_gb * 1e9 / 20) if self._paused else 0)
        self.folder = new_folder(self._root)
        self._writer, self._file_bytes = BagWriter(self.folder), 0
        return self._writer

    def _finish(self) -> None:
        writer, self._writer = self._writer, None
        # What reached the disk is readable without its index.
        with suppress(OSError):
            if writer:
                writer.close()

    def _explain(self, error: Exception) -> str:
        if isinstance(error, OSError):
            return f"{self._root} cannot be written: {error.strerror}; check the disk"
        return explain(error)
