"""The lifecycle node: its transitions, services and parameters."""

import dataclasses
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter
from std_srvs.srv import Trigger

from insulator_detector.errors import InputError
from insulator_detector.pipeline.health import Level, Problem, Status, board_status, detector_status
from insulator_detector.pipeline.settings import DEFINITIONS, Change
from insulator_detector.pipeline.troubles import Troubles, explain
from insulator_detector.ros.allocator import settle_memory
from insulator_detector.ros.configured import Configured
from insulator_detector.ros.diagnostics import Diagnostics, LibraryLog
from insulator_detector.ros.outputs import Outputs
from insulator_detector.ros.parameters import declare_settings
from insulator_detector.telemetry.board import BoardMonitor

NODE_NAME = "insulator_detector"
_FOLLOW_PERIOD_S = 0.1


class DetectorNode(LifecycleNode):  # type: ignore[misc]
    """Callbacks and transitions share one executor thread. `report` may run on another."""

    def __init__(self) -> None:
        super().__init__(NODE_NAME)
        self.settings = declare_settings(self)
        self.has_stuck_thread = False
        self.callback_failures = Troubles()
        self.library_log = LibraryLog(self)
        self._state = "unconfigured"
        self._failure: str | None = None
        self._configured: Configured | None = None
        self._outputs = Outputs(self)
        self._diagnostics = Diagnostics(self)
        self._board = BoardMonitor(Path(self.settings.sysfs_root))
        self.add_on_set_parameters_callback(self._on_parameters)
        # A steady clock keeps ticking under use_sim_time while nothing publishes /clock.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(_FOLLOW_PERIOD_S, self._follow, clock=steady)
        self.create_service(Trigger, "~/start_inspection", self._start_inspection)
        self.create_service(Trigger, "~/end_inspection", self._end_inspection)
        for service in self.services:
            if service.srv_type is ChangeState:
                service.callback = partial(self._change_state, service.callback)

    def start(self) -> bool:
        """Configure and activate. A failure is logged."""
        success = TransitionCallbackReturn.SUCCESS
        return bool(self.trigger_configure() == success and self.trigger_activate() == success)

    def stop(self) -> None:
        if self._state != "finalized":
            self.trigger_shutdown()
        self._outputs.close()
        self._board.close()

    def report(self) -> None:
        """Publish the diagnostics once."""
        # First, so that no figure is older than its stamp.
        stamp = self.get_clock().now()
        state, configured = self._state, self._configured
        # Once, so that the joules per frame follow from the rate beside them.
        cameras = configured.cameras if configured else []
        rate_hz = sum((camera.intake.statistics.processed.rate_hz() for camera in cameras), 0.0)
        failures = filter(None, [self._failure, *self.callback_failures.recent()])
        detector = detector_status(
            self.settings,
            configured.stream if configured else None,
            state=state,
            problems=[Problem(Level.ERROR, text) for text in failures]
            + self.library_log.problems(),
            rate_hz=rate_hz,
            frames_annotated=self._outputs.frames_annotated,
        )
        statuses = [
            detector,
            *(configured.statuses(detector) if configured else [Status("camera", state, [], {})]),
            board_status(self.settings, self._board.health(), rate_hz),
        ]
        self._diagnostics.publish(stamp, statuses)
        # Transitions log for themselves.
        if state == "active":
            self._diagnostics.log_changes(statuses)

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._state, self._failure = "configuring", None
        self.get_logger().info(f"loading {self.settings.model}")
        try:
            self._configured = Configured(self, self.settings, self._outputs)
        except Exception as error:  # rclpy would swallow it unlogged.
            self._state, self._failure = "unconfigured", f"cannot start: {explain(error)}"
            self.get_logger().error(self._failure)
            return TransitionCallbackReturn.FAILURE
        settle_memory()
        self._state = "inactive"
        return super().on_configure(state)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._configured is not None
        try:
            self._configured.activate()
        except Exception as error:
            self._failure = f"cannot start: {explain(error)}"
            self.get_logger().error(self._failure)
            return TransitionCallbackReturn.FAILURE
        self._state, self._failure = "active", None
        self.get_logger().info(f"active, waiting for frames on {self._configured.topics}")
        return super().on_activate(state)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._configured is not None
        self._configured.deactivate()
        self._state = "inactive"
        self.get_logger().info("inactive")
        return super().on_deactivate(state)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._release("unconfigured")
        settle_memory()
        return super().on_cleanup(state)

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._release("finalized")
        return super().on_shutdown(state)

    def on_error(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._failure = f"the transition out of {state.label} failed; configure the node again"
        self.get_logger().error(self._failure)
        self._release("unconfigured")
        return super().on_error(state)

    def _release(self, state: str) -> None:
        configured, self._state = self._configured, state
        try:
            if configured is not None and not configured.close():
                self.has_stuck_thread = True
        finally:
            # A node that has shut down keeps its figures for the last report.
            self._configured = configured if state == "finalized" else None

    def _change_state(self, change: Callable[[Any, Any], Any], request: Any, response: Any) -> Any:
        try:
            return change(request, response)
        except RuntimeError:
            # rclpy raises on a transition that the state lacks, which would end the node.
            self.get_logger().warning(f"no transition {request.transition.id} while {self._state}")
            response.success = False
            return response

    def _follow(self) -> None:
        if self._configured is not None and self._state != "finalized":
            self._configured.follow()

    def _start_inspection(self, request: Any, response: Any) -> Any:
        if self._configured is None or self._state != "active":
            return Trigger.Response(message=f"the node is {self._state}; activate it first")
        self._configured.inspections.end()
        self._configured.inspections.start()
        return Trigger.Response(success=True, message=str(self._configured.inspections.folder))

    def _end_inspection(self, request: Any, response: Any) -> Any:
        if self._configured is None or (folder := self._configured.inspections.folder) is None:
            return Trigger.Response(message="no inspection is open; call start_inspection")
        if error := self._configured.inspections.end():
            return Trigger.Response(message=f"{folder} is not all saved yet: {error}")
        return Trigger.Response(success=True, message=str(folder))

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = {
            parameter.name: parameter.value
            for parameter in parameters
            if parameter.name in DEFINITIONS
        }
        try:
            settings = dataclasses.replace(self.settings, **changes)
            if self._configured is not None and settings != self.settings:
                for name in changes:
                    differs = getattr(settings, name) != getattr(self.settings, name)
                    if differs and DEFINITIONS[name].change is not Change.LIVE:
                        raise InputError(
                            f"{name} changes only while the node is unconfigured; "
                            "deactivate and clean it up first, or restart it"
                        )
                self._configured.pipeline.apply(settings)
                self._outputs.announce(self._configured.pipeline)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = settings
        return SetParametersResult(successful=True)
