"""Starting, changing state and stopping."""

import signal
import sys

import pytest

SLOW_BUILD = """
import time
from insulator_detector.pipeline.processing import Pipeline
from insulator_detector.ros.main import main
Pipeline.__init__ = lambda *_, **__: time.sleep(3600)
main()
"""


def test_a_manager_drives_it_through_every_state_with_diagnostics_in_each(start_node, probe_model):
    bench = start_node(autostart="false", model="missing.onnx", min_scor=0.5)

    def reaches(state):
        return bench.report(lambda report: report.values["state"] == state)

    report = reaches("unconfigured")
    assert report.levels["detector"] == 1
    for key in ("latency_p50_ms", "power_w", "energy_per_frame_j", "throttling"):
        assert report.values[key] == "unavailable"
    assert "no parameter min_scor, so it has no effect; did you mean min_score?" in bench.log
    assert not bench.transition("activate")

    assert not bench.transition("configure")
    report = reaches("unconfigured")
    assert report.levels["detector"] == 2
    assert "missing.onnx" in report.messages["detector"]

    assert bench.set(model=str(probe_model), backend="onnxruntime").successful
    assert bench.transition("configure")
    assert reaches("inactive").values["backend"] == "onnxruntime"
    assert bench.transition("activate")
    camera = bench.camera()

    assert bench.transition("deactivate")
    bench.until(lambda: not camera.get_subscription_count())
    for name in ("activate", "deactivate", "cleanup", "configure", "activate"):
        assert bench.transition(name)
    bench.connect(camera, bench.frame())

    assert bench.transition("active_shutdown")
    reaches("finalized")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_end_a_working_node_with_zero(start_node, number):
    bench = start_node()
    camera = bench.camera()
    # Again and again, as `ros2 launch` and the terminal both send one.
    bench.until(
        lambda: bench.process.poll() is not None,
        each=lambda: (camera.publish(bench.frame()), bench.process.send_signal(number)),
    )
    assert bench.process.returncode == 0


def test_a_long_engine_build_stops_neither_diagnostics_nor_signals(start_node):
    bench = start_node(command=(sys.executable, "-c", SLOW_BUILD))
    bench.until(lambda: sum(r.values["state"] == "configuring" for r in bench.reports) >= 2)
    bench.process.terminate()
    assert bench.process.wait(60) == 0


def test_simulated_time_without_a_clock_stops_nothing(start_node):
    bench = start_node(use_sim_time="true")
    camera = bench.camera()
    bench.until(
        lambda: any("in the future" in r.messages["camera"] for r in bench.reports),
        each=lambda: camera.publish(bench.frame()),
    )


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"model": "missing.onnx"}, "'missing.onnx' is neither a file nor a shipped model"),
        ({"backend": "cuda"}, "give one of auto, tensorrt, openvino, onnxruntime"),
        ({"image_topic": "my camera"}, "'my camera' is not a topic name"),
        ({"config": "missing.yaml"}, "missing.yaml"),
    ],
)
def test_a_failed_start_gives_its_cause_and_exits_non_zero(start_node, parameters, cause):
    bench = start_node(**parameters)
    assert bench.process.wait(60) == 1
    assert cause in bench.log


@pytest.mark.parametrize(("config", "model"), [("uav", "fs-yolo"), ("railway", "lsd-yolo")])
def test_the_shipped_yaml_runs_its_shipped_model(start_node, config, model):
    bench = start_node(f"{config}.yaml", model=None, build_ahead="false")
    bench.camera()
    assert bench.report().values["model"] == model
    assert "no parameter" not in bench.log


def test_a_process_that_hangs_with_the_gil_dies_and_shows_where(start_node):
    prelude = (
        "import ctypes, signal\n"
        "from insulator_detector.ros import main, node\n"
        "def deadlock(_):\n"
        "    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])\n"
        "    ctypes.CDLL(None).sleep(1), ctypes.PyDLL(None).sleep(600)\n"
        "main.HUNG_AFTER_S, node.DetectorNode.start = 4, deadlock\n"
        "main.main()"
    )
    bench = start_node(command=[sys.executable, "-c", prelude])
    assert bench.process.wait(60) == -signal.SIGALRM
    assert "in deadlock" in bench.log
