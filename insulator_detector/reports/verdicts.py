"""The page's `verdicts.json`, imported into the inspections that it speaks of."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from insulator_detector.errors import InputError
from insulator_detector.frames.limits import check_file_size
from insulator_detector.inspection.records import Finding, Sighted
from insulator_detector.inspection.store import StoredInspection, Verdict, add_verdicts
from insulator_detector.reports.worklist import stable_id

_MAX_BYTES = 100_000_000


@dataclass(frozen=True)
class _VerdictFile:
    format: Literal[1]
    verdicts: dict[str, dict[str, Any]]


def import_verdicts(paths: Sequence[Path], inspections: Sequence[StoredInspection]) -> int:
    """Store the verdicts that are newer than the stored ones, and count them.

    Every file is checked before anything is written.
    """
    known: dict[str, tuple[StoredInspection, Sighted]] = {
        stable_id(inspection, record.id): (inspection, record)
        for inspection in inspections
        for record in (*inspection.strings, *inspection.findings)
    }
    newer: dict[Path, dict[int, Verdict]] = {inspection.file: {} for inspection in inspections}
    for path in paths:
        check_file_size(path, _MAX_BYTES, "give the verdicts.json that the page saved")
        try:
            listed = msgspec.json.decode(path.read_text("utf-8-sig"), type=_VerdictFile).verdicts
            for name, fields in listed.items():
                if name not in known:
                    raise InputError(
                        f"{path} has a verdict on {name}, which is in none of these inspections; "
                        "give every folder that the page was made from"
                    )
                inspection, record = known[name]
                verdict = msgspec.convert(fields | {"id": record.id}, Verdict)
                _check(verdict, record, inspection, f"{path}: {name}")
                held = newer[inspection.file].get(record.id) or inspection.verdicts.get(record.id)
                if held is None or verdict.utc_ms > held.utc_ms:
                    newer[inspection.file][record.id] = verdict
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(
                f"{path} holds no verdicts of this release ({error}); save it from the page again"
            ) from error
    for inspection in inspections:
        if verdicts := newer[inspection.file]:
            add_verdicts(inspection.file, list(verdicts.values()))
    return sum(map(len, newer.values()))


def _check(verdict: Verdict, record: Sighted, inspection: StoredInspection, name: str) -> None:
    defects = {each.name for each in inspection.header.classes if each.role == "defect"}
    if verdict.missed if isinstance(record, Finding) else verdict.decision:
        raise InputError(f"{name} mistakes a finding for a string; save it from the page again")
    for missed in verdict.missed:
        x1, y1, x2, y2 = missed.box_xyxy or (0, 0, 1, 1)
        if missed.class_name not in defects or x2 <= x1 or y2 <= y1:
            raise InputError(
                f"{name} has a missed defect with an empty box, or none of the classes "
                f"{', '.join(sorted(defects))}; flag it on the page again"
            )
