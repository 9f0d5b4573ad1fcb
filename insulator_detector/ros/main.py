"""The `detector_node` process: its threads, its signals and its exit status.

Transitions and callbacks run on a second thread, so that the main thread keeps publishing
diagnostics and answers signals even while an engine takes minutes to build.
"""

import logging
import os
import queue
import signal
import sys
import threading
import time
from typing import TYPE_CHECKING, Any

from insulator_detector.errors import DetectorError
from insulator_detector.ros.allocator import keep_frame_buffers

if TYPE_CHECKING:
    from insulator_detector.ros.node import DetectorNode

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_JOIN_TIMEOUT_S = 2.0


def main() -> None:
    # A SimpleQueue, because an Event can deadlock when a signal handler sets it.
    exit_statuses: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number in _SIGNALS:
        signal.signal(number, lambda *_: exit_statuses.put(0))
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
    library_log.addHandler(_ToRosLog(node.get_logger()))
    library_log.setLevel(logging.INFO)

    stopping = threading.Event()
    executor = threading.Thread(
        target=_serve, args=(node, stopping, exit_statuses), name="executor", daemon=True
    )
    executor.start()
    status = _report_until_exit(node, exit_statuses)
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

    try:
        if node.settings.autostart and not node.start():
            return
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        # The node's own timer wakes this ten times a second.
        while not stopping.is_set():
            executor.spin_once()
        executor.shutdown()
    finally:
        # After a signal, its 0 is ahead of this in the queue.
        exit_statuses.put(1)


def _report_until_exit(node: "DetectorNode", exit_statuses: "queue.SimpleQueue[int]") -> int:
    from insulator_detector.ros.diagnostics import PERIOD_S

    while True:
        node.report()
        try:
            return exit_statuses.get(timeout=PERIOD_S - time.monotonic() % PERIOD_S)
        except queue.Empty:
            continue


class _ToRosLog(logging.Handler):
    def __init__(self, logger: Any) -> None:
        super().__init__()
        self._logger = logger

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())
