"""The demo's flight: rendered into a bag, played to the node in real time, and scored."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import String
from vision_msgs.msg import Detection2DArray

from insulator_detector.detection.boxes import box_ious, box_within
from insulator_detector.errors import DetectorError
from insulator_detector.evaluation.flights import STRING_IOU, FlightScorer, true_frame_from
from insulator_detector.frames.decoding import stamp_ns
from insulator_detector.inspection.truth import BOXES_TOPIC, TrueFrame, Truth
from insulator_detector.pipeline.replay import open_bag
from insulator_detector.reports.writing import write_reports
from insulator_detector.ros.demo.rig import UAV_PARAMETERS, inspection_in, running_rig
from insulator_detector.ros.replay_plan import plan_replay
from insulator_detector.simulation.bag import ASSETS_FILE, GENERIC_SETTINGS, write_bag
from insulator_detector.simulation.drone import fly
from insulator_detector.simulation.scenario import Scenario
from insulator_detector.simulation.scene import INSULATOR

_SEED = 5
_FURTHEST_M = 24.0
_MIN_BOXED_SHARE = 0.8


def fly_line(towers: int, model: str | None, folder: Path) -> Path:
    """Gives the report's page, unless the model fails to box the strings."""
    flight = fly(Scenario(_SEED, towers, span_m=60, furthest_m=_FURTHEST_M, hover_share=0))
    bag = folder / "bag"
    print(f"Rendering {len(flight.shots)} synthetic frames into {bag}", flush=True)
    write_bag(flight, bag, autopilot="generic")
    given = {"bag": bag, "rate": 1, "params_file": UAV_PARAMETERS, "model": model or ""}
    given |= {"assets": bag / ASSETS_FILE, "inspections_dir": folder, **GENERIC_SETTINGS}
    given["frame_timeout_s"] = 60  # The silence after landing is no fault.
    plan = plan_replay({name: str(value) for name, value in given.items()})

    watcher = _Watcher(flight.truth, bag, folder)
    player = ["insulator_detector.ros.player", *plan.player_arguments]
    with running_rig(folder, plan.environment, plan.parameters, player) as rig:
        rig.listen(Detection2DArray, "detections", watcher.on_detections)
        rig.listen(CompressedImage, "annotated/compressed", watcher.on_picture)
        rig.listen(String, "findings", _print_finding)
        rig.wait(lambda: rig.source.poll() == 0)
        print(rig.describe_node(), flush=True)

    inspection = inspection_in(folder)
    print("", *watcher.scorer.score(inspection).lines(), "", sep="\n")
    strings = list(watcher.boxed.values())
    boxed, views = sum(map(any, strings)), [view for string in strings for view in string]
    print(
        f"Boxed {boxed} of {len(strings)} synthetic strings, "
        f"in {sum(views)} of their {len(views)} appearances."
    )
    if not strings or boxed < _MIN_BOXED_SHARE * len(strings):
        raise DetectorError(
            f"that is below {_MIN_BOXED_SHARE:.0%}; check that the model is the shipped one"
        )
    print(f"Annotated pictures: {folder}")
    written = write_reports([inspection], assets=bag / ASSETS_FILE)
    print(written.sentence)
    return written.page


class _Watcher:
    """Holds the node's answers against the truth, and saves a picture for each second."""

    def __init__(self, truth: Truth, bag: Path, folder: Path) -> None:
        self.scorer, self._folder = FlightScorer(truth), folder
        self.boxed: dict[str, list[bool]] = defaultdict(list)
        with open_bag(bag) as reader:
            arrays = reader.messages([BOXES_TOPIC.format(camera="camera")])
            self._true = {stamp_ns(each): true_frame_from(each, "camera") for *_, each in arrays}

    def on_detections(self, array: Detection2DArray) -> None:
        answer = true_frame_from(array, "camera")
        true = self._true[answer.stamp_ns]
        self.scorer.add(true, answer.as_detections(), [int(track) for track in answer.ids])
        ious = box_ious(true.boxes_xyxy, answer.boxes_xyxy[answer.class_ids == INSULATOR])
        for index in _inspected(true):
            self.boxed[true.ids[index]].append(bool((ious[index] >= STRING_IOU).any()))

    def on_picture(self, picture: CompressedImage) -> None:
        path = self._folder / f"{(stamp_ns(picture) - min(self._true)) // 10**9:03d}-synthetic.jpg"
        if not path.exists():
            path.write_bytes(bytes(picture.data))


def _inspected(true: TrueFrame) -> list[int]:
    """The strings of the tower at hand that lie wholly in the frame."""
    near = np.linalg.norm(true.positions_m, axis=1) <= _FURTHEST_M
    whole = box_within(true.boxes_xyxy, (1, 1, Scenario.width - 1, Scenario.height - 1))
    return list(np.flatnonzero(near & whole & (true.class_ids == INSULATOR)))


def _print_finding(message: String) -> None:
    feature = json.loads(message.data)
    about = feature["properties"]
    line = f"Finding {feature['id']}: {about['class_name']} {about['score']:.2f}"
    if feature["geometry"]:
        longitude, latitude = feature["geometry"]["coordinates"][:2]
        line += f" at {latitude:.6f}, {longitude:.6f} within {about['uncertainty_m']:.1f} m"
        line += f" ({about['method']}), tower {about['asset'] or 'unknown'}"
    print(line, flush=True)
