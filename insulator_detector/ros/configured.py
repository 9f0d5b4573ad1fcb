"""Everything that exists between configure and cleanup, joined up."""

from contextlib import ExitStack, closing
from typing import Any

from rclpy.node import Node

from insulator_detector.inspection.readings import Arming, Reading
from insulator_detector.inspection.records import Finding
from insulator_detector.pipeline import health
from insulator_detector.pipeline.inspections import Inspections
from insulator_detector.pipeline.live import LiveStream
from insulator_detector.pipeline.processing import FrameResult, Pipeline
from insulator_detector.pipeline.settings import Settings
from insulator_detector.ros.alerts import Alerts
from insulator_detector.ros.autopilot import Autopilot
from insulator_detector.ros.camera import Camera
from insulator_detector.ros.findings import finding_feature, load_assets
from insulator_detector.ros.outputs import Outputs
from insulator_detector.ros.recorder import Recorder


class Configured:
    """Use it on the executor's thread. `statuses` may run on another."""

    def __init__(self, node: Node, settings: Settings, outputs: Outputs) -> None:
        self.is_active = False
        self._outputs = outputs
        self._armed: bool | None = None
        self._assets = load_assets(settings.assets)
        # Before the model loads, so that subscribers have connected by the first frame.
        outputs.advertise(settings.cameras)
        with ExitStack() as parts:
            self._autopilot = parts.enter_context(
                closing(Autopilot(node, settings, self._on_reading, self._record))
            )
            self._alerts = parts.enter_context(closing(Alerts(node, settings, self._autopilot)))
            self.pipeline = parts.enter_context(
                closing(Pipeline(settings, live=True, on_finding=self._on_finding))
            )
            self.stream = LiveStream(self.pipeline, self._on_result, self._autopilot.now_ns())
            parts.callback(self.stream.worker.close)
            # Readings are brought to the first camera's clock.
            self.cameras = [
                Camera(
                    node,
                    self.pipeline,
                    intake,
                    self._record,
                    None if i else self._autopilot.note_frame,
                )
                for i, intake in enumerate(self.stream.intakes.values())
            ]
            images = {camera.intake.name: camera.images.name for camera in self.cameras}
            self._recorder = parts.enter_context(closing(Recorder(node, settings, images)))
            self.topics = ", ".join(camera.images.name for camera in self.cameras)
            self.inspections = Inspections(self.stream, self.topics)
            outputs.announce(self.pipeline)
            self._parts = parts.pop_all()

    def activate(self) -> None:
        settings = self.pipeline.settings
        if self.inspections.folder is None:
            self.inspections.carry_on()
        if settings.follow_arming:
            self._follow_arming()
        elif settings.auto_inspect:
            self.inspections.start()
        for camera in self.cameras:
            camera.open()
        self.is_active = True

    def deactivate(self) -> None:
        """The inspection stays open, and records the pause."""
        self.is_active = False
        for camera in self.cameras:
            camera.close()
        self.stream.finish_queue()
        self.stream.worker.drop_waiting()

    def close(self) -> bool:
        """False means that a frame is stuck in the backend."""
        if self.is_active:
            self.deactivate()
        with self._parts:
            has_stopped = self.stream.worker.close()
            self.inspections.end()
        return has_stopped

    def follow(self) -> None:
        """Call it regularly."""
        for camera in self.cameras:
            if self.is_active:
                camera.follow()
                self.stream.watch(camera.intake.name, is_silent=camera.silence is not None)
            elif self.inspections.folder:
                camera.intake.unseen.lasts("the node was inactive")
        self.inspections.mark()

    def statuses(self, detector: health.Status) -> list[health.Status]:
        """Those beside the detector's. The pilot is told what they add up to."""
        cameras = [
            health.camera_status(
                camera.intake.name,
                camera.intake.statistics,
                silence=camera.silence,
                about=camera.describe(),
            )
            for camera in self.cameras
        ]
        storage, autopilot, alerts = self.pipeline.status(), self._autopilot, self._alerts
        alerts.condition(
            active=self.is_active,
            blind=any(status.level is health.Level.ERROR for status in (detector, *cameras)),
            disk_full=storage.disk_full,
        )
        return [
            *cameras,
            health.inspection_status(
                storage,
                waiting=self._waiting(),
                recorder_troubles=self._recorder.troubles(),
                about=self._recorder.describe(),
            ),
            health.autopilot_status(
                autopilot.describe() | alerts.describe(), autopilot.troubles() + alerts.troubles()
            ),
        ]

    def _waiting(self) -> str | None:
        is_unheard = self.pipeline.settings.follow_arming and self._armed is None
        if self.is_active and is_unheard and self.inspections.folder is None:
            return (
                "nothing is saved: follow_arming is set, and no autopilot says whether it is "
                "armed; check its link, or call start_inspection"
            )
        return None

    def _on_reading(self, reading: Reading) -> None:
        self.pipeline.add_reading(reading)
        if isinstance(reading, Arming):
            self._armed = reading.armed
            if self.pipeline.settings.follow_arming and (self.is_active or not reading.armed):
                self._follow_arming()

    def _follow_arming(self) -> None:
        if self._armed:
            self.inspections.start()
        elif self._armed is not None:
            self.inspections.end()

    def _on_result(self, result: FrameResult, message: Any) -> None:
        self._outputs.publish(self.pipeline, result)
        self._recorder.add(result, self.pipeline.detector.class_names, message)

    def _record(self, topic: str, message: Any) -> None:
        self._recorder.add_message(topic, message)

    def _on_finding(self, finding: Finding, saved: bool) -> None:
        # An inspection that is carried on may announce before its start has returned.
        folder = self.inspections.folder or (self.pipeline.status().folder if saved else None)
        self._outputs.publish_finding(
            finding_feature(finding, saved=saved, folder=folder, assets=self._assets)
        )
        self._alerts.finding(finding.class_name, finding.score, finding.id)
