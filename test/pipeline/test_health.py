import threading
from copy import copy
from types import SimpleNamespace

import pytest

from insulator_detector.pipeline import health
from insulator_detector.pipeline.health import Level
from insulator_detector.pipeline.intake import FrameStatistics
from insulator_detector.pipeline.live import LiveStream
from insulator_detector.pipeline.processing import Pipeline
from insulator_detector.pipeline.settings import Settings
from insulator_detector.telemetry.board import BoardHealth
from insulator_detector.telemetry.thermal import ThermalReading

FRAME = SimpleNamespace(
    header=SimpleNamespace(stamp=SimpleNamespace(sec=1, nanosec=0), frame_id=""),
    width=1,
    height=1,
    encoding="mono8",
    is_bigendian=0,
    step=1,
    data=b"\x80",
)


def active_status(stream, **settings):
    return health.detector_status(
        Settings(**settings), stream, state="active", problems=[], rate_hz=0, frames_annotated=0
    )


def test_a_stall_is_an_error_and_the_drops_behind_it_a_warning(probe_model, monkeypatch):
    pipeline = Pipeline(Settings(model=str(probe_model), backend="onnxruntime"))
    meeting = threading.Barrier(2)
    stream = LiveStream(pipeline, lambda *_: (meeting.wait(), meeting.wait()), 0)
    (intake,) = stream.intakes.values()
    intake.receive([FRAME], 10**9 + 7_000_000)
    meeting.wait()
    for _ in range(3):
        intake.receive([copy(FRAME) for _ in range(3)], 10**9)
    stream.worker.drop_waiting()
    monkeypatch.setattr(health, "STALLED_AFTER_S", 0)
    stall, drops = active_status(stream).problems
    assert (stall.level, drops.level) == (Level.ERROR, Level.WARN)
    assert "stays stuck" in stall.text
    assert "frames are dropped" in drops.text

    meeting.wait()
    assert stream.worker.close()
    status = active_status(stream, dropped_warn_percent=100, latency_warn_ms=60_000)
    values = status.values
    assert status.level is Level.OK
    assert [values[f"frames_{n}"] for n in ("received", "processed", "dropped")] == [10, 1, 9]
    assert values["stamp_latency_p50_ms"] == pytest.approx(values["latency_p50_ms"] + 7)

    stream.timings.latency.add(100_000)
    slow = active_status(stream, dropped_warn_percent=100)
    assert (slow.level, "above latency_warn_ms" in slow.message) == (Level.WARN, True)


def test_rejecting_some_frames_warns_and_rejecting_all_is_an_error():
    statistics = FrameStatistics()
    statistics.bad_frames.note("it is cut short")
    assert health.camera_status("a", statistics, silence=None, about={}).level is Level.ERROR
    statistics.processed.add()
    assert health.camera_status("a", statistics, silence=None, about={}).level is Level.WARN


@pytest.mark.parametrize(
    ("board", "level", "words"),
    [
        (BoardHealth(), Level.OK, "power unavailable"),
        (BoardHealth(14.0, thermal=ThermalReading({"tj": 89.9})), Level.OK, "14.0 W"),
        (BoardHealth(15.5), Level.WARN, "above power_warn_w"),
        (BoardHealth(faults=("cannot read curr1_input",)), Level.WARN, "curr1_input"),
        (BoardHealth(thermal=ThermalReading({"cpu": 40, "tj": 90})), Level.WARN, "90 C"),
        (BoardHealth(thermal=ThermalReading({"tj": 99}, ("cpufreq",))), Level.ERROR, "cpufreq"),
    ],
)
def test_board_levels(board, level, words):
    status = health.board_status(Settings(power_warn_w=15), board, rate_hz=0)
    assert (status.level, words in status.message) == (level, True)
    assert status.values["energy_per_frame_j"] is None
