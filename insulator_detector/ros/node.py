"""The lifecycle node: camera frames in, detections and diagnostics out."""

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

from insulator_detector.errors import InputError
from insulator_detector.pipeline.health import board_status, camera_status, detector_status
from insulator_detector.pipeline.live import FrameStatistics, LiveStream
from insulator_detector.pipeline.processing import Pipeline
from insulator_detector.pipeline.settings import DEFINITIONS, Change
from insulator_detector.pipeline.troubles import explain
from insulator_detector.ros.camera import Camera
from insulator_detector.ros.diagnostics import Diagnostics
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
        self._state = "unconfigured"
        self._failure: str | None = None
        self._stream: LiveStream | None = None
        self._camera: Camera | None = None
        self._statistics = FrameStatistics()
        self._outputs = Outputs(self)
        self._diagnostics = Diagnostics(self)
        self._board = BoardMonitor(Path(self.settings.sysfs_root))
        self.add_on_set_parameters_callback(self._on_parameters)
        # A steady clock keeps ticking under use_sim_time while nothing publishes /clock.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(_FOLLOW_PERIOD_S, self._follow_camera, clock=steady)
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
        state, camera, statistics = self._state, self._camera, self._statistics
        # Once, so that the joules per frame follow from the rate beside them.
        rate_hz = statistics.processed.rate_hz()
        statuses = [
            detector_status(
                self.settings,
                statistics,
                state=state,
                failure=self._failure,
                stream=self._stream,
                rate_hz=rate_hz,
                frames_annotated=self._outputs.frames_annotated,
            ),
            camera_status(
                statistics,
                silence=camera.silence if camera else None,
                about=dict(camera.describe()) if camera else {},
            ),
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
            camera = Camera(self, self.settings.image_topic, self._on_frame)
            pipeline = Pipeline(self.settings)
            self._outputs.announce(pipeline)
        except Exception as error:  # rclpy would swallow it unlogged.
            self._state, self._failure = "unconfigured", f"cannot start: {explain(error)}"
            self.get_logger().error(self._failure)
            return TransitionCallbackReturn.FAILURE
        self._camera, self._statistics = camera, FrameStatistics()
        publish = partial(self._outputs.publish, pipeline)
        self._stream = LiveStream(pipeline, self._statistics, publish)
        self._state = "inactive"
        return super().on_configure(state)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._camera is not None
        self._camera.open()
        self._state = "active"
        self.get_logger().info(f"active, waiting for frames on {self._camera.topic}")
        return super().on_activate(state)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._camera is not None and self._stream is not None
        self._state = "inactive"
        self._camera.close()
        self._stream.worker.drop_waiting()
        self.get_logger().info("inactive")
        return super().on_deactivate(state)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._release("unconfigured")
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
        self._state = state
        if self._camera is not None:
            self._camera.close()
        if self._stream is not None and not self._stream.worker.close():
            self.has_stuck_thread = True
        self._camera = self._stream = None

    def _change_state(self, change: Callable[[Any, Any], Any], request: Any, response: Any) -> Any:
        try:
            return change(request, response)
        except RuntimeError:
            # rclpy raises on a transition that the state lacks, which would end the node.
            self.get_logger().warning(f"no transition {request.transition.id} while {self._state}")
            response.success = False
            return response

    def _follow_camera(self) -> None:
        if self._state == "active" and self._camera is not None:
            self._camera.follow(self.settings.frame_timeout_s)

    def _on_frame(self, message: Any) -> None:
        if self._state == "active" and self._stream is not None:
            self._stream.submit(message, self.get_clock().now().nanoseconds)

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = {
            parameter.name: parameter.value
            for parameter in parameters
            if parameter.name in DEFINITIONS
        }
        try:
            settings = dataclasses.replace(self.settings, **changes)
            if self._stream is not None and settings != self.settings:
                for name in changes:
                    differs = getattr(settings, name) != getattr(self.settings, name)
                    if differs and DEFINITIONS[name].change is not Change.LIVE:
                        raise InputError(
                            f"{name} changes only while the node is unconfigured; "
                            "deactivate and clean it up first, or restart it"
                        )
                self._stream.pipeline.apply(settings)
                self._outputs.announce(self._stream.pipeline)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = settings
        return SetParametersResult(successful=True)
