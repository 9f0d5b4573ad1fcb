"""Scores an inspection's findings against the truth of its flight."""

import bisect
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pymap3d

from insulator_detector.detection.boxes import box_ious
from insulator_detector.detection.detections import INSULATOR_CLASSES, Detections
from insulator_detector.evaluation.flight_scores import FlightScores, Outcome, Placing
from insulator_detector.frames.decoding import stamp_ns
from insulator_detector.inspection.assets import Asset, AssetList
from insulator_detector.inspection.records import Finding, Sighted
from insulator_detector.inspection.store import read_inspection
from insulator_detector.inspection.truth import TrueFrame, TrueObject, Truth

DEFECT_IOU = 0.25
"""Low, since a defect is a few pixels wide and has no sharp outline."""
STRING_IOU = 0.5
TRUE_SHARE = 1 / 3
"""A track shows something real if this share of its boxes lay on a true box."""
MERGED_SIGHTINGS = 3
"""A finding holds a second defect if so many of its boxes lay on that one."""

_CLASS_IDS = {each.name: index for index, each in enumerate(INSULATOR_CLASSES)}


def true_frame_from(message: Any, camera: str) -> TrueFrame:
    """From a Detection2DArray on a ground-truth topic."""
    known = [d for d in message.detections if d.results[0].hypothesis.class_id in _CLASS_IDS]
    boxes = [detection.bbox for detection in known]
    centres = np.reshape([(b.center.position.x, b.center.position.y) for b in boxes], (-1, 2))
    halves = np.reshape([(b.size_x / 2, b.size_y / 2) for b in boxes], (-1, 2))
    places = [detection.results[0].pose.pose.position for detection in known]
    return TrueFrame(
        stamp_ns(message),
        camera,
        tuple(detection.id for detection in known),
        np.hstack([centres - halves, centres + halves]).astype(np.float32),
        np.array([_CLASS_IDS[d.results[0].hypothesis.class_id] for d in known], np.int64),
        np.reshape([(place.x, place.y, place.z) for place in places], (-1, 3)),
    )


class FlightScorer:
    """Ties each track to what its boxes lay on. A finding's position has no say in that."""

    def __init__(self, truth: Truth) -> None:
        self._truth = truth
        self._defects = {defect.id: defect for defect in truth.defects}
        self._strings = {string.id for string in truth.strings}
        self._assets = AssetList(
            [Asset(t.id, t.latitude_deg, t.longitude_deg) for t in truth.towers]
        )
        self._boxes = Counter[int]()
        self._on_defects: dict[int, Counter[str]] = defaultdict(Counter)
        self._on_strings: dict[int, Counter[str]] = defaultdict(Counter)
        self._nearest_m: dict[str, float] = {}

    def add(self, true: TrueFrame, found: Detections, track_ids: Sequence[int]) -> None:
        """Note one labelled frame."""
        for name, range_m in zip(true.ids, np.linalg.norm(true.positions_m, axis=1), strict=True):
            self._nearest_m[name] = min(self._nearest_m.get(name, math.inf), float(range_m))
        self._boxes.update(track_ids)
        if not true.ids:
            return
        ious = box_ious(found.boxes_xyxy, true.boxes_xyxy)
        for names, least, votes in (
            (self._defects, DEFECT_IOU, self._on_defects),
            (self._strings, STRING_IOU, self._on_strings),
        ):
            of_kind = ious * [name in names for name in true.ids]
            for track_id, row in zip(track_ids, of_kind, strict=True):
                if row.max() >= least:
                    votes[track_id][true.ids[row.argmax()]] += 1

    def score(self, folder: Path) -> FlightScores:
        """Judge the confirmed findings of the finished inspection in `folder`."""
        stored = read_inspection(folder)
        findings = [each for each in stored.findings if each.confirmed and self._boxes[each.id]]
        shown = self._shown(findings, self._on_defects)
        rows = _rows(stored.findings)
        # A row of the work list stands for one defect: the first that it showed.
        owners = _owners(shown, rows)
        listed = set(owners.values())
        real = [finding for finding in findings if finding.id in shown]
        merged = {(rows[f.id], shown[f.id]) for f in real if shown[f.id] != owners[rows[f.id]]}
        merged |= {
            (rows[finding.id], name)
            for finding in real
            for name, boxes in self._on_defects[finding.id].items()
            if boxes >= MERGED_SIGHTINGS and name not in listed
        }
        strings, string_rows = self._shown(stored.strings, self._on_strings), _rows(stored.strings)
        string_owners = _owners(strings, string_rows)
        for_review = set(self._shown(stored.findings, self._on_defects).values())
        # Each of a train's cameras reports what it sees.
        passes = {(shown[f.id], self._pass_of(f), f.camera, rows[f.id]) for f in real}
        rows_by_pass: dict[str, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
        for name, number, _, row in passes:
            rows_by_pass[name][number].add(row)
        again = [list(each.values()) for each in rows_by_pass.values() if len(each) > 1]
        in_view = [name for name in self._defects if name in self._nearest_m]
        return FlightScores(
            synthetic=self._truth.synthetic,
            towers=len({name.partition("/")[0] for name in self._nearest_m}),
            defects=tuple(
                Outcome(n, self._defects[n].kind, self._nearest_m[n], n in listed, n in for_review)
                for n in in_view
            ),
            placings=tuple(
                self._placing(finding, self._defects[shown[finding.id]], stored.header.settings)
                for finding in real
            ),
            false_findings=len({rows[finding.id] for finding in findings} - owners.keys()),
            wrong_merges=len(merged),
            wrong_string_merges=sum(
                name != string_owners[string_rows[n]] for n, name in strings.items()
            ),
            defect_passes=len({each[:3] for each in passes}),
            duplicates=len(passes) - len({each[:3] for each in passes}),
            found_again=len(again),
            joined_again=sum(bool(set.intersection(*each)) for each in again),
        )

    def _shown(
        self, records: Iterable[Sighted], votes: Mapping[int, Counter[str]]
    ) -> dict[int, str]:
        """What each record mostly showed, for those that showed something real."""
        return {
            record.id: counts.most_common(1)[0][0]
            for record in records
            if (counts := votes.get(record.id))
            and counts.total() >= TRUE_SHARE * self._boxes[record.id]
        }

    def _pass_of(self, finding: Finding) -> int:
        return bisect.bisect(self._truth.revisit_stamps_ns, finding.first_stamp_ns)

    def _placing(
        self, finding: Finding, defect: TrueObject, settings: Mapping[str, Any]
    ) -> Placing:
        range_m, at, rail = self._nearest_m[defect.id], finding.position, finding.rail
        if rail and rail.kilometre is not None and defect.travel_m is not None:
            travelled_m = 1000 * abs(rail.kilometre - settings["railway_start_km"])
            error_m = abs(travelled_m - defect.travel_m)
            return Placing(range_m, "odometry", error_m, error_m <= (rail.uncertainty_m or 0))
        if at is None:
            return Placing(range_m, "none")
        east_m, north_m, _ = pymap3d.geodetic2enu(
            *(at.latitude_deg, at.longitude_deg, defect.altitude_m),
            *(defect.latitude_deg, defect.longitude_deg, defect.altitude_m),
        )
        error_m = math.hypot(east_m, north_m)
        named = self._assets.match(
            at.latitude_deg, at.longitude_deg, at.uncertainty_m, of_vehicle=at.method == "vehicle"
        ).asset
        right_tower = named.name == defect.tower if named else None
        return Placing(range_m, at.method, error_m, error_m <= at.uncertainty_m, right_tower)


def _rows(records: Iterable[Sighted]) -> dict[int, int]:
    """For each record, the first of those that the inspection takes to be the same thing."""
    rows: dict[int, int] = {}
    for record in sorted(records, key=lambda record: record.id):
        rows[record.id] = rows.get(record.same_as or record.id, record.same_as or record.id)
    return rows


def _owners(shown: Mapping[int, str], rows: Mapping[int, int]) -> dict[int, str]:
    return {rows[track_id]: name for track_id, name in sorted(shown.items(), reverse=True)}
