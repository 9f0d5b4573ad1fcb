"""`detect`: boxes for photos, drawn pictures, and labels to correct."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from insulator_detector.cli.options import (
    DEFAULT_MODEL,
    BackendOption,
    JsonOption,
    ModelOption,
    print_error,
    print_json,
)
from insulator_detector.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from insulator_detector.detection.detections import Detections


def detect(
    photos: Annotated[list[Path], typer.Argument(help="Photos, or folders of them.")],
    model: ModelOption = DEFAULT_MODEL,
    backend: BackendOption = "auto",
    min_score: Annotated[
        float | None, typer.Option(help="One threshold instead of the model's own for each class.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Folder for pictures with boxes drawn.")] = None,
    labels: Annotated[
        Path | None, typer.Option(help="Folder for YOLO labels to correct in CVAT or Label Studio.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Find insulators and their defects in photos."""
    import cv2

    from insulator_detector.atomic import write_atomically
    from insulator_detector.detection.detector import Detector
    from insulator_detector.detection.drawing import draw_detections
    from insulator_detector.detection.prelabels import LabelFolder
    from insulator_detector.frames.photos import DRAWN_NAME, find_photos

    for option, target in (("--out", out), ("--labels", labels)):
        if target is not None and target.is_file():
            raise InputError(f"{target} is a file; give {option} a folder")
    # A second run must not take the pictures of the first for photos.
    named = set(photos)
    paths = [p for p in find_photos(photos) if p in named or not DRAWN_NAME.search(p.name)]
    if not paths:
        raise InputError("these folders hold only pictures that --out drew; give the photos")
    detector: Detector | None = None
    folder: LabelFolder | None = None
    results, labelled = [], 0
    drawn_names = dict(zip(paths, _drawn_names(paths), strict=True))
    for path, image in _readable(paths):
        # Only now, so that a wrong file is refused without waiting for the model.
        if detector is None:
            detector = Detector(model, backend=backend, min_score=min_score, on_demand=True)
            folder = LabelFolder(labels, detector.class_names) if labels else None
        found = detector.detect(image)
        results.append(_result(path, image.shape, found, detector.class_names))
        if not as_json:
            _print_result(results[-1])
        if out:
            picture = draw_detections(image, found, detector.classes)
            write_atomically(out / drawn_names[path], cv2.imencode(".jpg", picture)[1].tobytes())
        if folder:
            labelled += folder.add(path, image, found)

    if out and results:
        typer.echo(f"{out}: {len(results)} drawn", err=True)
    if folder:
        folder.finish()
        kept = len(results) - labelled
        typer.echo(f"{labels}: {labelled} labelled, {kept} kept as they were", err=True)
    if as_json:
        print_json(results)
    if len(results) < len(paths):
        raise typer.Exit(1)


def _readable(paths: list[Path]) -> "Iterator[tuple[Path, NDArray[np.uint8]]]":
    """One bad file on a memory card must not cost the others."""
    from insulator_detector.frames.photos import read_photo
    from insulator_detector.frames.read_ahead import read_ahead

    def read(path: Path) -> "NDArray[np.uint8] | InputError":
        try:
            return read_photo(path)
        except InputError as error:
            return error

    with read_ahead(map(read, paths), 1) as images:
        for path, image in zip(paths, images, strict=True):
            if isinstance(image, InputError):
                print_error(image)
            else:
                yield path, image


def _drawn_names(paths: list[Path]) -> list[str]:
    """Distinct from each other, and from the photos in case --out is their own folder."""
    seen: Counter[str] = Counter()
    names = []
    for path in paths:
        seen[key := path.stem.lower()] += 1
        names.append(f"{path.stem}.boxes{seen[key] if seen[key] > 1 else ''}.jpg")
    return names


def _result(
    path: Path, shape: tuple[int, ...], found: "Detections", class_names: tuple[str, ...]
) -> dict[str, Any]:
    detections = [
        {
            "class_name": class_names[class_id],
            "score": round(float(score), 5),
            "box_xyxy": [round(float(edge), 2) for edge in box],
        }
        for box, score, class_id in zip(
            found.boxes_xyxy, found.scores, found.class_ids, strict=True
        )
    ]
    return {"path": str(path), "width": shape[1], "height": shape[0], "detections": detections}


def _print_result(result: dict[str, Any]) -> None:
    name = typer.format_filename(result["path"])
    count = len(result["detections"]) or "nothing"
    typer.echo(f"{name} ({result['width']}x{result['height']}): {count} detected")
    for found in result["detections"]:
        box = " ".join(f"{edge:5.0f}" for edge in found["box_xyxy"])
        typer.echo(f"  {found['class_name']:<12} {found['score']:.2f}  {box}")
