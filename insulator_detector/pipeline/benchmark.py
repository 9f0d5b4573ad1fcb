"""How fast one model runs on this machine, and what that costs in memory and power."""

import os
import platform
import re
import resource
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.detector import Detector
from insulator_detector.detection.letterbox import best_shape
from insulator_detector.frames.frame import Frame
from insulator_detector.pipeline.processing import Pipeline
from insulator_detector.pipeline.settings import Settings
from insulator_detector.telemetry.board import BoardHealth, BoardMonitor
from insulator_detector.telemetry.power_modes import read_power_modes
from insulator_detector.telemetry.timing import Percentiles

Picture = NDArray[np.uint8]
# A still takes up to twenty passes, so a tenth as many of them are timed.
_FRAMES_PER_STILL = 10


@dataclass(frozen=True)
class Timed:
    """A run of frames, one after another. Without a sensor, power and heat are None."""

    frames: int
    fps: float
    mean_ms: float
    stages: dict[str, Percentiles]
    """The last is `total`."""
    power_w: float | None
    joules_per_frame: float | None
    power_source: str | None
    hottest_c: float | None
    throttled_by: tuple[str, ...]


@dataclass(frozen=True)
class Benchmark:
    model: str
    backend: str
    precision: str
    input_shape: str
    parameters: int
    gflops: float | None
    size_mb: float
    load_s: float
    memory_mb: float
    """The most that the process has held, with its pictures and libraries."""
    one_pass: Timed
    """The papers' protocol: a frame in memory to boxes, without the second look."""
    still: Timed
    """A triggered frame, as the node takes it: with its second look, tracks and evidence."""
    warnings: tuple[str, ...]


def benchmark(
    settings: Settings,
    pictures: Sequence[Picture],
    warm_up: int,
    frames: int,
    sysfs: Path = Path("/sys"),
) -> Benchmark:
    """Time the pictures in turn. They share one size."""
    started_s = time.perf_counter()
    with closing(Pipeline(settings, live=True)) as pipeline, TemporaryDirectory() as folder:
        load_s, detector = time.perf_counter() - started_s, pipeline.detector

        def process(index: int) -> Mapping[str, float]:
            image = pictures[index % len(pictures)]
            return pipeline.process(Frame(image, (index + 1) * 10**9, still=True)).stages_ms

        second_look, detector.second_look = detector.second_look, False
        one_pass = _time(lambda index: _detect(detector, pictures, index), warm_up, frames, sysfs)
        detector.second_look = second_look
        pipeline.start_inspection(Path(folder) / "inspection", synthetic=True)
        still_warm_up, stills = (-(-count // _FRAMES_PER_STILL) for count in (warm_up, frames))
        still = _time(process, still_warm_up, stills, sysfs)
        pipeline.end_inspection()
    metadata = detector.metadata
    return Benchmark(
        detector.model_path.name,
        detector.backend,
        detector.precision,
        str(best_shape(metadata.input_shapes, *pictures[0].shape[:2])),
        metadata.parameters,
        metadata.gflops,
        detector.model_path.stat().st_size / 1e6,
        load_s,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6,
        one_pass,
        still,
        detector.warnings,
    )


def highest_speed_kmh(
    still: Timed, settings: Settings, cameras: int, frames_per_post: int, post_spacing_m: float
) -> float | None:
    """The speed at which a post's frames, each taking the p95, are done by the next post.

    None if a burst alone overflows a camera's queue.
    """
    if frames_per_post > settings.queue_frames:
        return None
    post_s = cameras * frames_per_post * still.stages["total"].p95_ms / 1000
    return 3.6 * post_spacing_m / post_s


def describe_machine(threads: int = 0) -> dict[str, str]:
    """What a timing depends on. INT8 gains most on a CPU with VNNI."""
    cpu = Path("/proc/cpuinfo").read_text()
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.+)", cpu, re.MULTILINE))
    facts = {"CPU": fields.pop("model name", platform.machine()), **fields}
    if found := sorted(set(re.findall(r"\b(?:avx\w*_vnni|avx512_bf16|amx_int8)\b", cpu))):
        facts["with"] = " ".join(found)
    with suppress(OSError):
        facts["board"] = Path("/proc/device-tree/model").read_text().strip("\0\n")
    if modes := read_power_modes():
        facts["power mode"] = modes.name
    facts["threads"] = str(threads or len(os.sched_getaffinity(0)))
    facts["Python"] = platform.python_version()
    for name in ("insulator_detector", "numpy", "tensorrt", "openvino", "onnxruntime"):
        with suppress(PackageNotFoundError):
            facts[name] = version(name)
    return facts


def _detect(detector: Detector, pictures: Sequence[Picture], index: int) -> dict[str, float]:
    detector.detect(pictures[index % len(pictures)])
    return {name.removesuffix("_ms"): ms for name, ms in asdict(detector.timings).items()}


def _time(
    step: Callable[[int], Mapping[str, float]], warm_up: int, frames: int, sysfs: Path
) -> Timed:
    # Started only now, so that the mean power holds no idle time.
    with closing(BoardMonitor(sysfs)) as board:
        for index in range(warm_up):
            step(index)
        rows: list[dict[str, float]] = []
        healths: list[BoardHealth] = []
        for index in range(warm_up, warm_up + frames):
            started_s = time.perf_counter()
            stages_ms = step(index)
            rows.append({**stages_ms, "total": 1e3 * (time.perf_counter() - started_s)})
            healths.append(board.health())
    stages = {name: Percentiles.of([row[name] for row in rows]) for name in rows[0]}
    mean_ms = fmean(row["total"] for row in rows)
    watts = [health.power_w for health in healths if health.power_w is not None]
    power_w = fmean(watts) if watts else None
    return Timed(
        frames,
        1000 / mean_ms,
        mean_ms,
        stages,
        power_w,
        power_w and power_w * mean_ms / 1000,
        next((health.power_source for health in healths if health.power_source), None),
        max((c for h in healths for c in h.thermal.temperatures_c.values()), default=None),
        tuple(sorted({cause for h in healths for cause in h.thermal.throttled_by or ()})),
    )
