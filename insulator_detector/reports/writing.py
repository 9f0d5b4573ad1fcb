"""From inspection folders to the files of a report."""

import hashlib
import json
import logging
import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from insulator_detector.atomic import write_atomically
from insulator_detector.errors import InputError
from insulator_detector.frames.card import content_id
from insulator_detector.inspection.assets_files import read_assets
from insulator_detector.inspection.store import StoredInspection, locate, read_inspection
from insulator_detector.reports import exports
from insulator_detector.reports.html_page import page_parts
from insulator_detector.reports.kml import findings_kml
from insulator_detector.reports.pictures import Pictures, drawn
from insulator_detector.reports.priorities import ANY, DEFAULT_TABLE, Rule, read_rules
from insulator_detector.reports.report import RAILWAY, Report, build_report
from insulator_detector.reports.training_set import check_empty, write_training_set
from insulator_detector.reports.verdicts import import_verdicts

PAGE = "report.html"
RULES = "priorities.csv"
_DIGESTS = ".report.json"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Written:
    page: Path
    summary: dict[str, Any]
    """The counts, as JSON values."""
    sentence: str
    """The same, for a terminal."""


def write_reports(
    folders: Sequence[Path],
    out: Path | None = None,
    *,
    assets: Path | None = None,
    rules: Path | None = None,
    previous: Sequence[Path] = (),
    verdicts: Sequence[Path] = (),
    training_set: Path | None = None,
) -> Written:
    """Write the page and the exports of one or more inspections, by default beside the first."""
    inspections, earlier = _read(folders), _read(previous)
    _check_distinct([*inspections, *earlier])
    command = _import_command(folders, previous, out=out, assets=assets, rules=rules)
    out = out or inspections[0].file.parent
    if out.exists() and not (out.is_dir() and os.access(out, os.W_OK)):
        raise InputError(f"{out} is not a folder that you may write to; give --out another")
    listed = read_assets(assets) if assets else []
    table = read_rules(rules or (out / RULES if (out / RULES).exists() else None))
    _check_classes(table, inspections)
    if training_set:
        check_empty(training_set)
    imported = 0
    if verdicts:
        # The page may be from before a damaged video was copied again.
        every = [read_inspection(each.file, outdone_too=True) for each in inspections]
        imported, inspections = import_verdicts(verdicts, every), _read(folders)
    report = build_report(inspections, earlier, listed, table)
    summary = report.summary | {"verdicts_imported": imported}
    with closing(Pictures()) as pictures, closing(_Folder(out)) as folder:
        if not rules and not (out / RULES).exists():
            write_atomically(out / RULES, DEFAULT_TABLE)
        folder.write("findings.csv", [exports.findings_csv(report)])
        folder.write("findings.geojson", [exports.findings_geojson(report)])
        folder.write("findings.kml", [findings_kml(report)])
        folder.write("coverage.geojson", [exports.coverage_geojson(report)])
        if listed or (out / "refly.csv").exists():
            folder.write("refly.csv", [exports.refly_csv(report)])
        for item, row in zip(report.items, report.rows, strict=True):
            if row["picture"]:
                folder.write_picture(row["picture"], drawn(item, pictures))
        folder.write(PAGE, page_parts(report, pictures, command))
        if training_set:
            crops, left_out = write_training_set(report, pictures, training_set)
            summary["training_set"] = {"crops": crops, "left_out": left_out}
    return Written(out / PAGE, summary, _sentence(report, summary))


class _Folder:
    """Replaces the files of an earlier report, but sets aside any that were edited since."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._digests: dict[str, str] = {}
        with suppress(OSError, ValueError, TypeError):
            self._digests = dict(json.loads((path / _DIGESTS).read_bytes()))

    def write(self, name: str, parts: Iterable[bytes]) -> None:
        path = self._clear_way(name)
        write_atomically(path, parts)
        self._digests[name] = content_id(path)

    def write_picture(self, name: str, jpeg: bytes) -> None:
        """Not synced, which would take longer than all the rest. The store has it safe."""
        path, digest = self._path / name, hashlib.sha256(jpeg).hexdigest()
        if not path.exists() or content_id(path) != digest:
            path.parent.mkdir(exist_ok=True)
            self._clear_way(name).write_bytes(jpeg)
        self._digests[name] = digest

    def _clear_way(self, name: str) -> Path:
        path = self._path / name
        if path.exists() and content_id(path) != self._digests.get(name):
            names = (path.with_stem(f"{path.stem}.edited-{number}") for number in count(1))
            kept = path.rename(next(each for each in names if not each.exists()))
            _log.warning("%s was changed since it was written, and is kept as %s", path, kept.name)
        return path

    def close(self) -> None:
        if self._digests:
            write_atomically(self._path / _DIGESTS, json.dumps(self._digests).encode())


def _read(places: Sequence[Path]) -> list[StoredInspection]:
    paths = {locate(place).resolve(): place for place in places}
    return [read_inspection(place) for place in paths.values()]


def _check_distinct(inspections: Sequence[StoredInspection]) -> None:
    seen: dict[str, Path] = {}
    for each in inspections:
        if each.header.id in seen:
            raise InputError(
                f"{seen[each.header.id]} and {each.file} are the same inspection; give it once"
            )
        seen[each.header.id] = each.file


def _check_classes(rules: Sequence[Rule], inspections: Sequence[StoredInspection]) -> None:
    known = {each.name.casefold() for one in inspections for each in one.header.classes}
    known |= {ANY, *(rule.defect for rule in read_rules(None))}
    for name in sorted({rule.defect for rule in rules} - known):
        _log.warning("the priority rule for %r never applies: the model has no such class", name)


def _import_command(
    folders: Sequence[Path], previous: Sequence[Path], **options: Path | None
) -> str:
    words = ["insulator-detector", "report", *map(str, folders)]
    for name, path in (*(("previous", each) for each in previous), *options.items()):
        words += [f"--{name}", str(path)] if path else []
    return shlex.join([*words, "--verdicts", "verdicts.json"])


def _sentence(report: Report, summary: dict[str, Any]) -> str:
    def parts() -> Iterator[str]:
        if report.synthetic:
            yield "Synthetic."
        yield f"Strings: {', '.join(f'{n} {name}' for name, n in summary['strings'].items())}."
        if changes := summary["changes"]:
            yield f"Defects: {', '.join(f'{n} {name}' for name, n in changes.items())}."
        if summary["refly"]:
            yield f"Assets to re-fly: {summary['refly']}."
        if summary["cut_off"]:
            yield "An inspection was cut off or is still running."
        if report.railway:
            yield RAILWAY

    return " ".join(parts())
