"""What an inspection keeps besides its tracks: the header, the path and the blind stretches."""

from dataclasses import replace
from itertools import count
from math import isfinite

from insulator_detector.inspection.readings import Fix, Utc
from insulator_detector.inspection.records import BlindStretch, Inspection, PathPoint, Record
from insulator_detector.inspection.store import StoredInspection
from insulator_detector.inspection.vehicle import Vehicle

RESTARTED = "the detector was stopped, and started again"

_PATH_STEP_NS = 1_000_000_000
_MAX_OPEN_STRETCHES = 64
_LONG = 64


class Journal:
    """Gathers records until they are taken. Without a header, no inspection is open."""

    def __init__(self, vehicle: Vehicle, header: Inspection | None) -> None:
        self._vehicle = vehicle
        self._header = self._written = header
        self._path: list[PathPoint] = []
        self._path_ns: int | None = None
        self._stretches: dict[tuple[str, int], BlindStretch] = {}
        self._changed: dict[int, BlindStretch] = {}
        self._ids = count(1)
        self._stamp_ns: int | None = None
        self._gap: BlindStretch | None = None
        self._dated_by_gps = False

    def carry_on(self, stored: StoredInspection) -> None:
        """A live inspection was blind from its last record until the next frame."""
        header = stored.header
        self._ids = count(max((stretch.id for stretch in stored.blind), default=0) + 1)
        self._dated_by_gps = header.started_utc_ns is not None
        if header.kind == "live" and header.last_stamp_ns is not None:
            last_ns = header.last_stamp_ns
            kilometre = header.milepost.kilometre if header.milepost else None
            self._gap = BlindStretch(
                next(self._ids), "", RESTARTED, last_ns, last_ns, start_kilometre=kilometre
            )
            self._changed[self._gap.id] = self._gap

    def forget(self) -> None:
        """The next stamps are on another clock."""
        self._path_ns = None
        self._stretches.clear()

    def note_fix(self, fix: Fix) -> None:
        if self._header is None:
            return
        if self._path_ns is None or abs(fix.stamp_ns - self._path_ns) >= _PATH_STEP_NS:
            self._path_ns = fix.stamp_ns
            altitude_m = fix.altitude_m if isfinite(fix.altitude_m or 0) else None
            utc_ns = self._vehicle.utc_ns(fix.stamp_ns, delayed=False)
            place = fix.latitude_deg, fix.longitude_deg, altitude_m
            self._path.append(PathPoint(fix.stamp_ns, *place, utc_ns))

    def note_frame(self, stamp_ns: int) -> None:
        header, vehicle = self._header, self._vehicle
        if header is None:
            return
        self._stamp_ns = stamp_ns
        if self._gap:
            self._extend(self._gap, stamp_ns)
            self._gap = None
        by_gps = vehicle.timeline.has(Utc)
        if not self._dated_by_gps and (by_gps or header.started_utc_ns is None):
            self._dated_by_gps = by_gps
            if (utc_ns := vehicle.utc_ns(stamp_ns)) is not None:
                self._header = replace(header, started_utc_ns=utc_ns)

    def note_blind(self, camera: str, start_ns: int, end_ns: int, cause: str) -> None:
        """A stretch with the same camera and start is extended."""
        if self._header is None:
            return
        stretch = self._stretches.pop((camera, start_ns), None)
        if stretch is None:
            position, kilometre = self._vehicle.position(start_ns), self._kilometre(start_ns)
            stretch = BlindStretch(
                next(self._ids), camera, cause, start_ns, start_ns, position, None, kilometre
            )
        self._stretches[camera, start_ns] = self._extend(stretch, end_ns)
        if len(self._stretches) > _MAX_OPEN_STRETCHES:
            del self._stretches[next(iter(self._stretches))]

    def is_long(self) -> bool:
        return len(self._path) + len(self._changed) > _LONG

    def take(self, progress: bool) -> list[Record]:
        """With `progress`, the header says how far the inspection has got."""
        records: list[Record] = [*self._path, *self._changed.values()]
        self._path, self._changed = [], {}
        if header := self._header:
            header = replace(header, railway=header.railway or self._vehicle.on_rails)
            if progress:
                stamp_ns = header.last_stamp_ns if self._stamp_ns is None else self._stamp_ns
                milepost = self._vehicle.railway.latest
                header = replace(header, last_stamp_ns=stamp_ns, milepost=milepost)
            if header != self._written:
                records.append(header)
            self._header = self._written = header
        return records

    def end(self) -> None:
        self._header = self._header and replace(self._header, ended=True)

    def _extend(self, stretch: BlindStretch, end_ns: int) -> BlindStretch:
        # A clock that was set back must not give a stretch of negative length.
        self._changed[stretch.id] = replace(
            stretch,
            end_stamp_ns=max(end_ns, stretch.end_stamp_ns),
            end_position=self._vehicle.position(end_ns),
            end_kilometre=self._kilometre(end_ns),
        )
        return self._changed[stretch.id]

    def _kilometre(self, stamp_ns: int) -> float | None:
        place = self._vehicle.kilometre(stamp_ns)
        return place and place[0]
