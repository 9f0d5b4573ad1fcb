"""The `detector_node` process: its threads, its signals and its exit status.

Transitions and callbacks run on a second thread, so that the main thread keeps publishing
diagnostics and answers signals even while an engine takes minutes to build.
"""

import faulthandler
import logging
import os
import queue
import signal
import sys
import threading
import time
import traceback
from typing import TYPE_CHECKING

from insulator_detector.errors import DetectorError
from insulator_detector.ros.allocator import keep_frame_buffers
from insulator_detector.ros.respawn import CANNOT_START, CRASHED, STOPPED

if TYPE_CHECKING:
    from insulator_detector.ros.node import DetectorNode

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_JOIN_TIMEOUT_S = 2.0
_RETRY_S = 0.01
HUNG_AFTER_S = 60


def main() -> None:
    # A SimpleQueue, because an Event can deadlock when a signal handler sets it.
    exit_statuses: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number in _SIGNALS:
        signal.signal(number, lambda *_: exit_statuses.put(STOPPED))
    keep_frame_buffers()

    # The slow imports come after the handlers, so that an early signal also exits cleanly.
    try:
        import rclpy
        from rclpy.signals import SignalHandlerOptions

        from insulator_detector.ros.node import DetectorNode
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error}; source ROS 2's setup.bash and install the dependencies")
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        node = DetectorNode()
    except (DetectorError, RuntimeError) as error:
        sys.exit(f"error: cannot start: {' '.join(str(error).split())}")
    library_log = logging.getLogger("insulator_detector")
    library_log.addHandler(node.library_log)
    library_log.setLevel(logging.INFO)

    stopping = threading.Event()
    executor = threading.Thread(
        target=_serve, args=(node, stopping, exit_statuses), name="executor", daemon=True
    )
    executor.start()
    # A library that deadlocks while it holds the GIL silences every thread and signal handler. The
    # kernel's alarm still comes: it prints the stacks and kills the process, for launch to respawn.
    faulthandler.register(signal.SIGALRM, chain=True)
    status = _report_until_exit(node, exit_statuses)
    signal.alarm(0)
    # Ctrl-C under `ros2 launch` arrives twice, and Python drops its handlers while it exits.
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    stopping.set()
    executor.join(_JOIN_TIMEOUT_S)
    if not executor.is_alive():
        node.stop()
        node.report()
    if executor.is_alive() or node.has_stuck_thread:
        # A thread inside a runtime cannot be interrupted, and can crash an ordinary exit.
        os._exit(status)
    node.destroy_node()
    rclpy.try_shutdown()
    sys.exit(status)


def _serve(
    node: "DetectorNode", stopping: threading.Event, exit_statuses: "queue.SimpleQueue[int]"
) -> None:
    from rclpy.executors import SingleThreadedExecutor

    from insulator_detector.pipeline.troubles import explain

    try:
        if node.settings.autostart and not node.start():
            exit_statuses.put(CANNOT_START)
            return
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        # The node's own timer wakes this ten times a second.
        while not stopping.is_set():
            try:
                executor.spin_once()
            except Exception as error:
                # Such as a message whose text is not UTF-8, which rclpy raises on as it takes it.
                node.callback_failures.note(f"a callback failed: {explain(error)}")
                stopping.wait(_RETRY_S)
        executor.shutdown()
    finally:
        # Any other status is ahead of this in the queue.
        exit_statuses.put(CRASHED)


def _report_until_exit(node: "DetectorNode", exit_statuses: "queue.SimpleQueue[int]") -> int:
    from insulator_detector.ros.diagnostics import PERIOD_S

    while True:
        signal.alarm(HUNG_AFTER_S)
        try:
            node.report()
        except Exception:
            # Python's own status for this would tell launch that the configuration is at fault.
            traceback.print_exc()
            os._exit(CRASHED)
        try:
            return exit_statuses.get(timeout=PERIOD_S - time.monotonic() % PERIOD_S)
        except queue.Empty:
            continue
