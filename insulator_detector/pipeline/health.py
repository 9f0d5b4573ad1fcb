"""What the diagnostics say: the figures, and the problems that they show."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

from insulator_detector.pipeline import processing
from insulator_detector.pipeline.cameras import ONLY_CAMERA
from insulator_detector.pipeline.intake import FrameStatistics
from insulator_detector.pipeline.live import STALLED_AFTER_S, LiveStream, Timings
from insulator_detector.pipeline.settings import Settings
from insulator_detector.pipeline.troubles import kind_of
from insulator_detector.telemetry.board import BoardHealth
from insulator_detector.telemetry.timing import LatencyWindow

Values = dict[str, str | int | float | None]
"""Keys end in their unit. None is a figure that could not be measured."""


class Level(IntEnum):
    """As in diagnostic_msgs."""

    OK = 0
    WARN = 1
    ERROR = 2


@dataclass(frozen=True)
class Problem:
    level: Level
    text: str
    is_logged: bool = False


@dataclass(frozen=True)
class Status:
    name: str
    summary: str
    """What to say when there is no problem."""
    problems: list[Problem]
    values: Values

    @property
    def level(self) -> Level:
        return max((problem.level for problem in self.problems), default=Level.OK)

    @property
    def message(self) -> str:
        worst_first = sorted(self.problems, key=lambda problem: -problem.level)
        return " | ".join(problem.text for problem in worst_first) or self.summary


def detector_status(
    settings: Settings,
    stream: LiveStream | None,
    *,
    state: str,
    problems: list[Problem],
    rate_hz: float,
    frames_annotated: int,
) -> Status:
    """`state` is the lifecycle's, and `problems` the node's own, such as a failed transition."""
    detector = stream.pipeline.detector if stream else None
    timings = stream.timings if stream else Timings()
    cameras = [intake.statistics for intake in stream.intakes.values()] if stream else []
    values: Values = {
        "state": state,
        "model": settings.model,
        "backend": detector.backend if detector else None,
        "precision": detector.precision if detector else None,
        "rate_hz": rate_hz,
    }
    values |= _percentiles("latency", timings.latency)
    values |= _percentiles("stamp_latency", timings.stamp_latency)
    for stage, window in timings.stages.items():
        values |= _percentiles(stage, window)
    values |= _counts(cameras) | {"frames_annotated": frames_annotated}

    problems = list(problems)
    if state != "active" or stream is None:
        problems.append(Problem(Level.WARN, f"{state}, so not detecting"))
        return Status("detector", state, problems, values)
    causes = {kind_of(cause): cause for camera in cameras for cause in camera.failures.recent()}
    problems += [Problem(Level.ERROR, f"detection failed: {cause}") for cause in causes.values()]
    said = {problem.text for problem in problems}
    warnings = [warning for warning in stream.pipeline.detector.warnings if warning not in said]
    problems += [Problem(Level.WARN, warning, is_logged=True) for warning in warnings]
    if (busy_s := stream.worker.busy_s()) > STALLED_AFTER_S:
        text = f"stalled: one frame has taken {busy_s:.0f} s; if the backend stays stuck, restart"
        problems.append(Problem(Level.ERROR, text))
    # Stills are meant to wait in their queue, whose overflow is their camera's error.
    if not settings.triggered and (received_hz := sum(c.received.rate_hz() for c in cameras)):
        latency = timings.latency.percentiles()
        if latency and latency.p95_ms > settings.latency_warn_ms:
            text = f"p95 latency is {latency.p95_ms:.0f} ms, above latency_warn_ms"
            problems.append(Problem(Level.WARN, text))
        dropped_percent = min(100 * sum(c.dropped.rate_hz() for c in cameras) / received_hz, 100)
        if dropped_percent > settings.dropped_warn_percent:
            text = (
                f"{dropped_percent:.0f}% of frames are dropped; "
                "use a faster model or backend, or a lower frame rate"
            )
            problems.append(Problem(Level.WARN, text))
    return Status("detector", state, problems, values)


def camera_status(
    name: str, statistics: FrameStatistics, *, silence: str | None, about: Values
) -> Status:
    """`silence` is why no frames arrive, once they have stayed away too long."""
    errors = ([silence] if silence else []) + statistics.missed_stills.recent()
    problems = [Problem(Level.ERROR, error) for error in errors]
    processed_hz = statistics.processed.rate_hz()
    if statistics.blind and processed_hz and not silence:
        problems.append(Problem(Level.ERROR, f"blind: {statistics.blind}"))
    level = Level.WARN if processed_hz else Level.ERROR
    problems += [Problem(level, f"frame rejected: {why}") for why in statistics.bad_frames.recent()]
    problems += [Problem(Level.WARN, oddity) for oddity in statistics.odd_stamps.recent()]
    rate_hz = statistics.received.rate_hz()
    values = about | {
        "input_rate_hz": rate_hz,
        "processed_rate_hz": processed_hz,
        "odd_stamps": statistics.oddly_stamped.total,
    }
    if name != ONLY_CAMERA:
        values |= _counts([statistics]) | _percentiles("latency", statistics.latency)
    title = "camera" if name == ONLY_CAMERA else f"camera {name}"
    return Status(title, "receiving" if rate_hz else "no recent frames", problems, values)


def inspection_status(
    storage: processing.Status, *, waiting: str | None, recorder_troubles: list[str], about: Values
) -> Status:
    """`waiting` is why no inspection is open, if that deserves a warning."""
    problems = [Problem(Level.ERROR, f"not saving: {storage.error}")] if storage.error else []
    problems += [Problem(Level.WARN, text) for text in filter(None, [waiting, *recorder_troubles])]
    values: Values = {
        "folder": str(storage.folder or "none"),
        "findings": storage.findings,
        "findings_unsaved": storage.unsaved,
        "position": storage.no_position or "known",
        **about,
    }
    summary = f"saving to {storage.folder}" if storage.folder else "no inspection is open"
    return Status("inspection", summary, problems, values)


def autopilot_status(about: Mapping[str, str], troubles: list[str]) -> Status:
    problems = [Problem(Level.WARN, trouble) for trouble in troubles]
    return Status("autopilot", about["autopilot"], problems, dict(about))


def board_status(settings: Settings, board: BoardHealth, rate_hz: float) -> Status:
    thermal = board.thermal
    hottest = max(thermal.temperatures_c.items(), key=lambda zone: zone[1], default=None)
    throttled_by = None if thermal.throttled_by is None else ", ".join(thermal.throttled_by)
    values: Values = {
        "power_w": board.power_w,
        "power_source": board.power_source,
        "energy_per_frame_j": board.power_w / rate_hz if board.power_w and rate_hz else None,
        **{f"rail_{rail.lower()}_w": watts for rail, watts in board.rails_w.items()},
        "temperature_max_c": hottest[1] if hottest else None,
        **{f"temperature_{zone}_c": degrees for zone, degrees in thermal.temperatures_c.items()},
        "throttling": "none" if throttled_by == "" else throttled_by,
        "overcurrent_rate_hz": thermal.overcurrent_events_per_s,
    }

    problems = [Problem(Level.WARN, fault) for fault in board.faults]
    if hottest and hottest[1] >= min(settings.temperature_warn_c, settings.temperature_error_c):
        level = Level.ERROR if hottest[1] >= settings.temperature_error_c else Level.WARN
        problems.append(Problem(level, f"the board is at {hottest[1]:.0f} C; check its cooling"))
    if throttled_by:
        text = f"throttled by {throttled_by}; check the cooling and the power supply"
        problems.append(Problem(Level.WARN, text))
    if board.power_w and 0 < settings.power_warn_w < board.power_w:
        problems.append(Problem(Level.WARN, f"power is {board.power_w:.1f} W, above power_warn_w"))
    summary = f"{board.power_w:.1f} W" if board.power_w else "power unavailable"
    return Status("board", summary, problems, values)


def _counts(cameras: list[FrameStatistics]) -> Values:
    # Received is read last, so that it is never below the sum of the others.
    return {
        f"frames_{fate}": sum(getattr(camera, fate).total for camera in cameras)
        for fate in ("processed", "dropped", "rejected", "received")
    }


def _percentiles(name: str, window: LatencyWindow) -> Values:
    found = window.percentiles()
    return {
        f"{name}_{rank}": getattr(found, rank) if found else None
        for rank in ("p50_ms", "p95_ms", "p99_ms")
    }
