"""Statuses to /diagnostics, and their problems to the log."""

import logging
import socket
from collections.abc import Sequence

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from rclpy.time import Time

from insulator_detector.pipeline.health import Level, Problem, Status
from insulator_detector.pipeline.troubles import Troubles, kind_of

PERIOD_S = 1.0
UNAVAILABLE = "unavailable"


class Diagnostics:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        # With the namespace, since every node of a vehicle shares the topic.
        self._prefix = node.get_fully_qualified_name().lstrip("/")
        self._host = socket.gethostname()
        self._logged: dict[str, set[tuple[Level, str]]] = {}

    def publish(self, stamp: Time, statuses: Sequence[Status]) -> None:
        array = DiagnosticArray(status=[self._to_message(status) for status in statuses])
        array.header.stamp = stamp.to_msg()
        self._publisher.publish(array)

    def log_changes(self, statuses: Sequence[Status]) -> None:
        """Log each problem when it begins, and say when the last one has ended."""
        logger = self._node.get_logger()
        for status in statuses:
            before = self._logged.get(status.name, set())
            now = {(problem.level, kind_of(problem.text)): problem for problem in status.problems}
            for key, problem in now.items():
                if key in before or problem.is_logged:
                    continue
                # rclpy ties a severity to each line that logs.
                if problem.level is Level.ERROR:
                    logger.error(problem.text)
                else:
                    logger.warning(problem.text)
            if before and not now:
                logger.info(f"{status.name} recovered: {status.summary}")
            self._logged[status.name] = set(now)

    def _to_message(self, status: Status) -> DiagnosticStatus:
        return DiagnosticStatus(
            level=bytes([status.level]),
            name=f"{self._prefix}: {status.name}",
            message=status.message,
            hardware_id=self._host,
            values=[KeyValue(key=key, value=_text(value)) for key, value in status.values.items()],
        )


class LibraryLog(logging.Handler):
    """Takes the package's own log to ROS's, and keeps its recent warnings for the diagnostics."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._logger = node.get_logger()
        self._warnings = Troubles()

    def problems(self) -> list[Problem]:
        return [Problem(Level.WARN, text, is_logged=True) for text in self._warnings.recent()]

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record).removeprefix("warning: ")
        if record.levelno < logging.WARNING:
            self._logger.info(text)
            return
        if kind_of(text) not in map(kind_of, self._warnings.recent()):
            self._logger.warning(text)
        self._warnings.note(text)


def _text(value: object) -> str:
    if value is None:
        return UNAVAILABLE
    return f"{value:.3f}" if isinstance(value, float) else str(value)
