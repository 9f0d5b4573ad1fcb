"""Checks of this computer: versions, model, backend, cache, power, sensors and disk."""

import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from importlib import import_module, metadata
from pathlib import Path

from packaging.requirements import Requirement

from insulator_detector.detection.backends.build_cache import cache_dir
from insulator_detector.pipeline.preflight.checks import Check, State, guarded
from insulator_detector.pipeline.settings import Settings
from insulator_detector.telemetry.power_modes import read_power_modes

_LEAST_FREE_GB, _AMPLE_FREE_GB = 0.2, 2.0
_SENSOR_WAIT_S = 2.5


def machine_checks(settings: Settings) -> Iterator[Check]:
    yield from guarded("model", partial(check_model, settings))
    yield from guarded("power mode", check_power_mode)
    yield from guarded("sensors", partial(check_sensors, settings))
    yield from guarded("disk", partial(check_disk, settings))
    if settings.assets:
        yield from guarded("assets", partial(check_assets, Path(settings.assets)))
    yield from guarded("versions", check_versions)


def check_assets(path: Path) -> Iterator[Check]:
    from insulator_detector.inspection.assets_files import read_assets

    yield Check("assets", "ok", f"{len(read_assets(path.expanduser()))} in {path}")


def check_versions() -> Iterator[Check]:
    """colcon installs none of what pip would, so each requirement is looked for."""
    found = [f"Python {platform.python_version()}"]
    found += [f"{name} {import_module(name).__version__}" for name in ("numpy", "cv2")]
    for name in ("tensorrt", "cuda-bindings", "openvino", "onnxruntime"):
        with suppress(metadata.PackageNotFoundError):
            found.append(f"{name} {metadata.version(name)}")
    if distribution := os.environ.get("ROS_DISTRO"):
        found.append(f"ROS {distribution}")
    try:
        ours = metadata.distribution("insulator_detector")
    except metadata.PackageNotFoundError:
        yield Check("versions", "unchecked", f"{', '.join(found)}; install this package to compare")
        return
    unmet = []
    for wanted in map(Requirement, ours.requires or ()):
        if wanted.marker is None or wanted.marker.evaluate({"extra": ""}):
            with suppress(metadata.PackageNotFoundError):
                if wanted.specifier.contains(metadata.version(wanted.name), prereleases=True):
                    continue
            unmet.append(f"'{wanted}'")
    if unmet:
        yield Check("versions", "failed", f"missing or too old; pip install {' '.join(unmet)}")
    else:
        yield Check("versions", "ok", ", ".join([f"insulator_detector {ours.version}", *found]))


def check_model(settings: Settings) -> Iterator[Check]:
    from insulator_detector.detection.detector import Detector

    before = _cache_times()
    try:
        detector = Detector(
            settings.model, backend=settings.backend, threads=settings.threads or None
        )
        settings.thresholds(detector.thresholds)
    except Exception:
        for name in ("backend", "engine cache"):
            yield Check(name, "unchecked", "the model does not run; see the next failure")
        raise
    shapes = len(detector.metadata.input_shapes)
    yield Check(
        "model", "ok", f"{detector.model_path.name} gives its known answer at {shapes} input shapes"
    )
    about = f"{detector.backend} in {detector.precision} ({detector.backend_reason})"
    state: State = "warning" if detector.warnings else "ok"
    yield Check("backend", state, "; ".join([about, *detector.warnings]))

    # Reading an entry touches it, as writing does.
    used = {path for path, time_ns in _cache_times().items() if before.get(path) != time_ns}
    if detector.backend == "onnxruntime":
        yield Check("engine cache", "ok", "onnxruntime builds nothing to keep")
    elif used:
        how = "loaded from" if used <= before.keys() else "built just now, and kept in"
        yield Check("engine cache", "ok", f"{how} {cache_dir()}")
    else:
        yield Check(
            "engine cache",
            "failed" if detector.backend == "tensorrt" else "warning",
            f"{cache_dir()} cannot be written, so a start may have to build the model again; "
            "set INSULATOR_DETECTOR_CACHE to a writable folder",
        )


def _cache_times() -> dict[Path, int]:
    try:
        return {path: path.stat().st_mtime_ns for path in cache_dir().iterdir()}
    except OSError:
        return {}


def check_power_mode(root: Path = Path("/")) -> Iterator[Check]:
    modes = read_power_modes(root)
    if modes is None:
        yield Check("power mode", "unchecked", "no nvpmodel status here; only a Jetson has one")
    elif modes.fastest is None or modes.current not in modes.names:
        yield Check("power mode", "unchecked", f"{modes.name} is unknown; see `nvpmodel -q`")
    elif modes.current == modes.fastest:
        yield Check("power mode", "ok", f"{modes.name}, the fastest")
    else:
        yield Check(
            "power mode",
            "warning",
            f"{modes.name}; if the supply and cooling allow {modes.names[modes.fastest]}, "
            f"run `sudo nvpmodel -m {modes.fastest}`",
        )


def check_sensors(settings: Settings) -> Iterator[Check]:
    from insulator_detector.pipeline.health import Level, board_status
    from insulator_detector.telemetry.board import BoardMonitor

    with closing(BoardMonitor(Path(settings.sysfs_root))) as monitor:
        # Longer than the monitor takes to call a sensor hung.
        monitor.has_measured.wait(_SENSOR_WAIT_S)
        board = monitor.health()
    status = board_status(settings, board, 0)
    hottest_c = max(board.thermal.temperatures_c.values(), default=None)
    found = [f"{board.power_w:.1f} W from {board.power_source}"] if board.power_w else []
    found += [] if hottest_c is None else [f"{hottest_c:.0f} C at the hottest"]
    if status.problems:
        yield Check(
            "sensors", "failed" if status.level is Level.ERROR else "warning", status.message
        )
    elif len(found) == 2:
        yield Check("sensors", "ok", ", ".join(found))
    else:
        wanted = {"power": board.power_w, "temperature": hottest_c}
        lacking = " or ".join(name for name, value in wanted.items() if value is None)
        found.append(f"no {lacking} sensor under {settings.sysfs_root}")
        yield Check("sensors", "unchecked", f"{', '.join(found)}; in a container, mount /sys")


def check_disk(settings: Settings) -> Iterator[Check]:
    from insulator_detector.pipeline.inspections import inspections_dir

    folder = inspections_dir(settings)
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    try:
        with tempfile.TemporaryFile(dir=existing) as trial:
            trial.write(bytes(4096))
            trial.flush()
            os.fsync(trial.fileno())
    except OSError as error:
        text = f"{folder} cannot be written ({error.strerror}); change inspections_dir"
        yield Check("disk", "failed", text)
        return
    free_gb = shutil.disk_usage(existing).free / 1e9
    wanted_gb = _AMPLE_FREE_GB + settings.record * settings.record_quota_gb
    about = f"{free_gb:.1f} GB free for {folder}"
    if free_gb < wanted_gb:
        state: State = "failed" if free_gb < _LEAST_FREE_GB else "warning"
        yield Check("disk", state, f"{about}; free {wanted_gb:g} GB, or change inspections_dir")
    elif _is_in_memory(existing):
        yield Check("disk", "failed", f"{folder} is lost at power-off; change inspections_dir")
    else:
        yield Check("disk", "ok", about)


def _is_in_memory(folder: Path) -> bool:
    device = folder.stat().st_dev
    with suppress(OSError):
        for line in Path("/proc/self/mountinfo").read_text().splitlines():
            if line.split()[2] == f"{os.major(device)}:{os.minor(device)}":
                return line.partition(" - ")[2].startswith(("tmpfs", "ramfs"))
    return False
