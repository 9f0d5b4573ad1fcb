"""`bench`: this machine's speed, as tables to paste into a report."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from insulator_detector.cli.options import (
    JsonOption,
    OverBackendOption,
    ParamsOption,
    SetOption,
    print_json,
    settings_from,
)
from insulator_detector.errors import InputError
from insulator_detector.evaluation.markdown import markdown_table

if TYPE_CHECKING:
    from insulator_detector.pipeline.benchmark import Picture

_PICTURES = 4
_RENDERED_PX = 960
_RAILWAY = "Railway"


def bench(
    photos: Annotated[
        list[Path] | None,
        typer.Argument(help="Photos or folders to take four pictures from. Default: rendered."),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(help="A shipped model's name, or a file. Repeatable.", show_default="fs-yolo"),
    ] = None,
    backend: OverBackendOption = None,
    size: Annotated[
        str | None, typer.Option(help="The frame as WIDTHxHEIGHT.", show_default="1920x1080")
    ] = None,
    papers: Annotated[
        bool, typer.Option("--papers", help="Every shipped model at 640x640, as in the papers.")
    ] = False,
    frames: Annotated[int, typer.Option(min=1, max=10**6, help="How many are timed.")] = 1000,
    warm_up: Annotated[int, typer.Option(min=0, help="How many run before those.")] = 200,
    cameras: Annotated[
        int | None,
        typer.Option(min=1, help="Default: those of image_topic.", rich_help_panel=_RAILWAY),
    ] = None,
    frames_per_post: Annotated[
        int, typer.Option(min=1, help="From each camera.", rich_help_panel=_RAILWAY)
    ] = 4,
    post_spacing_m: Annotated[
        float, typer.Option(min=1, max=1000, help="The shortest span.", rich_help_panel=_RAILWAY)
    ] = 50.0,
    params: ParamsOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Time a model on this machine: stages, frame rate, memory, power and train speed."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    from insulator_detector.detection.model_file import resolve_model, shipped_models
    from insulator_detector.pipeline.benchmark import benchmark, describe_machine, highest_speed_kmh

    width, height = _parse_size(size or ("640x640" if papers else "1920x1080"))
    names: Sequence[str | None] = model or (shipped_models() if papers else [None])
    runs = [settings_from(assignments, params, model=name, backend=backend) for name in names]
    for settings in runs:
        resolve_model(settings.model)
    pictures = _pictures(photos, width, height)
    cameras = cameras or len(runs[0].cameras)
    results = []
    for settings in runs:
        typer.echo(f"timing {settings.model}", err=True)
        # In a process of its own, so that the memory is this model's alone.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            result = process.submit(benchmark, settings, pictures, warm_up, frames).result()
        speed = highest_speed_kmh(result.still, settings, cameras, frames_per_post, post_spacing_m)
        results.append(asdict(result) | {"highest_train_speed_kmh": speed})
    report = {
        "machine": describe_machine(runs[0].threads),
        "frame": f"{width}x{height}",
        "synthetic": not photos,
        "warm_up": warm_up,
        "railway": {
            "cameras": cameras,
            "frames_per_post": frames_per_post,
            "post_spacing_m": post_spacing_m,
        },
        "results": results,
    }
    (print_json if as_json else _print_report)(report)


def _parse_size(text: str) -> tuple[int, int]:
    from insulator_detector.frames.limits import check_size

    sides = re.fullmatch(r"(\d{2,6})x(\d{2,6})", text.lower())
    if sides is None or min(map(int, sides.groups())) < 32:
        raise InputError(f"--size is {text!r}; write WIDTHxHEIGHT from 32x32, such as 1920x1080")
    check_size(int(sides[1]), int(sides[2]), "--size")
    return int(sides[1]), int(sides[2])


def _pictures(photos: list[Path] | None, width: int, height: int) -> list["Picture"]:
    import cv2
    import numpy as np

    from insulator_detector.frames.photos import find_photos, read_photo
    from insulator_detector.simulation.stills import render_still

    if photos:
        paths = find_photos(photos)
        sources = map(read_photo, paths[:: max(len(paths) // _PICTURES, 1)][:_PICTURES])
        return [np.asarray(cv2.resize(source, (width, height))) for source in sources]
    shrink, rng = max(width / _RENDERED_PX, height / _RENDERED_PX, 1), np.random.default_rng(0)
    small = max(round(width / shrink), 32), max(round(height / shrink), 32)
    rendered = (render_still(rng, *small).image for _ in range(_PICTURES))
    return [np.asarray(cv2.resize(source, (width, height))) for source in rendered]


def _print_report(report: dict[str, Any]) -> None:
    results, railway = report["results"], report["railway"]
    kind = "synthetic pictures" if report["synthetic"] else "your photos"
    lines = [
        ", ".join(f"{name} {value}" for name, value in report["machine"].items()),
        "",
        f"One pass over {report['frame']} frames ({kind}), from memory to boxes: "
        f"{report['warm_up']} to warm up, {results[0]['one_pass']['frames']} timed.",
        *markdown_table([_deployment(result) for result in results]),
        "A still also gets its second look, tracks and evidence.",
        *markdown_table([row for result in results for row in _stages(result)]),
        "Highest train speed, with {cameras} camera(s), {frames_per_post} stills from each at a "
        "post, and posts {post_spacing_m:g} m apart:".format(**railway),
        "",
    ]
    for result in results:
        speed = result["highest_train_speed_kmh"]
        overflows = "none, as a burst overflows the queue; raise queue_frames"
        lines.append(f"- {result['model']}: {overflows if speed is None else f'{speed:.0f} km/h'}")
    source = next(filter(None, (r["one_pass"]["power_source"] for r in results)), None)
    lines += ["", f"Power: {source or 'no sensor gave a reading'}."]
    for result in results:
        causes = dict.fromkeys(result["one_pass"]["throttled_by"] + result["still"]["throttled_by"])
        for warning in (*result["warnings"], *(f"throttled by {cause}" for cause in causes)):
            lines.append(f"Warning, {result['model']}: {warning}.")
    typer.echo("\n".join(lines))


def _deployment(result: dict[str, Any]) -> dict[str, str]:
    def number(value: float | None, digits: int) -> str:
        return "-" if value is None else f"{value:.{digits}f}"

    timed = result["one_pass"]
    return {
        "Model": result["model"],
        "Runs on": f"{result['backend']} {result['precision']} {result['input_shape']}",
        "FPS": number(timed["fps"], 1),
        "Mean ms": number(timed["mean_ms"], 2),
        "W": number(timed["power_w"], 1),
        "J/frame": number(timed["joules_per_frame"], 3),
        "Peak C": number(timed["hottest_c"], 0),
        "Memory MB": number(result["memory_mb"], 0),
        "Load s": number(result["load_s"], 1),
        "Params M": number(result["parameters"] / 1e6, 2),
        "GFLOPs": number(result["gflops"], 1),
        "File MB": number(result["size_mb"], 1),
    }


def _stages(result: dict[str, Any]) -> list[dict[str, str]]:
    return [
        {"Model": result["model"], "Frame": kind.replace("_", " "), "Stage": stage}
        | {name.replace("_", " "): f"{ms:.2f}" for name, ms in percentiles.items()}
        for kind in ("one_pass", "still")
        for stage, percentiles in result[kind]["stages"].items()
    ]
