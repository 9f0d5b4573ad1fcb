"""Time `report` and its page on a synthetic inspection with pictures of the usual size.

python benchmarks/reports.py 1000 10000
"""

import itertools
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import sync_playwright

from insulator_detector.detection.detections import INSULATOR_CLASSES
from insulator_detector.inspection.records import (
    Evidence,
    Finding,
    Inspection,
    PathPoint,
    Position,
    String,
)
from insulator_detector.inspection.store import Store

# Widths and heights that a 1080p flight stores.
DEFECT_PX, STRING_PX, CONTEXT_PX = (150, 150), (140, 520), (960, 540)
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def pictures(size: tuple[int, int], quality: int) -> Iterator[bytes]:
    """One texture, made distinct by a number after its end, as the store keeps equal ones once."""
    coarse = np.random.default_rng(0).integers(60, 200, (size[1] // 6, size[0] // 6, 3), np.uint8)
    jpeg = cv2.imencode(".jpg", cv2.resize(coarse, size), (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
    return (jpeg.tobytes() + b"%d" % number for number in itertools.count())


def write_inspection(folder: Path, findings: int) -> None:
    """A line with six strings a tower and a defect on every string."""
    header = Inspection(
        "bench", "replay", "", "none", "", INSULATOR_CLASSES, {}, {}, 24, 0.3, synthetic=True
    )
    defects, strings = pictures(DEFECT_PX, 92), pictures(STRING_PX, 92)
    contexts = pictures(CONTEXT_PX, 75)
    towers = ["name,latitude,longitude"]
    with closing(Store.create(folder, header)) as store:
        for tower in range(0, findings, 6):
            latitude, longitude = 47 + 0.05 * np.sin(tower / 300), 8 + tower / 2000
            towers.append(f"T{tower // 6},{latitude},{longitude}")
            records: list[String | Finding | PathPoint] = [PathPoint(tower, latitude, longitude)]
            for n in range(tower, min(tower + 6, findings)):
                at = Position(latitude, longitude, 400.0 + n % 6 * 4, "amsl", "triangulated", 0.5)
                seen = {"score": 0.5, "camera": "camera", "frames": 9, "position": at}
                seen |= {"first_stamp_ns": n, "last_stamp_ns": n}
                box, context = (50, 50, 100, 100), next(contexts)
                whole, close = (
                    Evidence(n, "", (1920, 1080), box, (0, 0, *size), next(crops), context)
                    for size, crops in ((STRING_PX, strings), (DEFECT_PX, defects))
                )
                records.append(String(id=2 * n, class_name="insulator", evidence=whole, **seen))
                seen |= {"confirmed": True, "string_id": 2 * n}
                records.append(Finding(id=2 * n + 1, class_name="broken", evidence=close, **seen))
            store.write(*records)
    (folder / "towers.csv").write_text("\n".join(towers))


def time_report(folder: Path) -> list[str]:
    command = [sys.executable, "-m", "insulator_detector", "report", folder]
    started = time.perf_counter()
    subprocess.run([*command, "--assets", folder / "towers.csv"], check=True, capture_output=True)
    return [
        f"{(folder / 'inspection.db').stat().st_size / 1e6:.0f}",
        f"{time.perf_counter() - started:.1f}",
        f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3:.0f}",
        f"{(folder / 'report.html').stat().st_size / 1e6:.0f}",
    ]


def time_page(folder: Path) -> list[str]:
    """Each action until the frame that shows it is painted."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})

        def timed(action: str, *arguments: str) -> float:
            started = time.perf_counter()
            getattr(page, action)(*arguments)
            page.evaluate(PAINTED)
            return time.perf_counter() - started

        opening = timed("goto", (folder / "report.html").as_uri())
        verdict = np.median([timed("press", "body", "a") for _ in range(9)])
        sort = timed("dispatch_event", "[data-sort=place]", "click")
        search = timed("fill", "#search", "T12")
    return [f"{opening:.1f}", *(f"{seconds * 1000:.0f}" for seconds in (verdict, sort, search))]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folders = {count: Path(scratch, count) for count in sorted(sys.argv[1:], key=int)}
        for count, folder in folders.items():
            write_inspection(folder, int(count))
        # Every report first: the peak memory of child processes would include the browser's.
        reports = {count: time_report(folder) for count, folder in folders.items()}
        print(
            "| Findings | Store, MB | `report`, s | Memory, MB | Page, MB | Opens, s "
            f"| Verdict, ms | Sort, ms | Search, ms |\n{'|---' * 9}|"
        )
        for count, folder in folders.items():
            print(f"| {' | '.join([f'{int(count):,}', *reports[count], *time_page(folder)])} |")


if __name__ == "__main__":
    main()
