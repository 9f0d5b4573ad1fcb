"""The adapters behind `replay` and `delay`, on real bags."""

import dataclasses
import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import flyby
import numpy as np
import pytest

from insulator_detector.autopilots.definitions import DEFINITIONS, OLDER_DEFINITIONS
from insulator_detector.autopilots.delay import DelayEstimator
from insulator_detector.errors import InputError
from insulator_detector.frames.bags.types import header
from insulator_detector.frames.bags.writer import BagWriter
from insulator_detector.frames.frame import Frame
from insulator_detector.inspection.readings import Attitude, Gimbal
from insulator_detector.inspection.rotations import from_angles
from insulator_detector.inspection.store import read_inspection
from insulator_detector.pipeline.bag_cameras import with_cameras
from insulator_detector.pipeline.processing import Pipeline
from insulator_detector.pipeline.replay import open_bag, replay_bag
from insulator_detector.pipeline.settings import Settings
from insulator_detector.simulation.bag import write_bag
from insulator_detector.simulation.drone import fly
from insulator_detector.simulation.scenario import Scenario

START_NS = 1_800_000_000 * 10**9


def write_flyby(folder, stack, definitions=DEFINITIONS, storage="mcap"):
    with BagWriter(folder, storage=storage, definitions=definitions) as bag:
        for step in range(80):
            stamp_ns = START_NS + step * 50_000_000
            said = flyby.messages(stack, step / 20, stamp_ns)
            if step % 2:
                image = {"header": header(stamp_ns), **flyby.picture(step)}
                said.append(("/camera/image_raw", "sensor_msgs/msg/Image", image))
            for topic, kind, fields in said:
                if kind.startswith("px4"):
                    fields = {k: v for k, v in fields.items() if f" {k}\n" in definitions[kind]}
                bag.write(topic, stamp_ns + 2_000_000, bag.make(kind, **fields))


def finding_in(folder, out, model, **settings):
    settings = Settings(model=str(model), **flyby.CAMERA, **settings)
    with open_bag(folder) as bag, closing(Pipeline(with_cameras(bag, settings))) as pipeline:
        summary = replay_bag(bag, pipeline, out)
    (finding,) = read_inspection(out).findings
    return finding, summary


@pytest.mark.parametrize("stack", flyby.DATUMS)
def test_one_flight_in_each_convention_gives_the_same_position(stack, tmp_path, probe_model):
    write_flyby(tmp_path / "bag", stack)
    asked = {"autopilot": "generic"} if stack == "generic" else {}
    finding, summary = finding_in(tmp_path / "bag", tmp_path / "out", probe_model, **asked)
    assert (summary.autopilot, finding.position.method) == (stack, "triangulated")
    assert flyby.miss_m(finding.position, stack) < 0.05
    if stack in ("mavros", "px4", "ardupilot"):
        ahead_ns = finding.utc_ns - finding.first_stamp_ns
        assert ahead_ns == pytest.approx(flyby.UTC_AHEAD_NS, abs=5e6)


@pytest.mark.parametrize("definitions", [DEFINITIONS, OLDER_DEFINITIONS], ids=["1.16", "1.15"])
def test_a_humble_bag_of_px4_stores_no_definitions(definitions, tmp_path, probe_model):
    write_flyby(tmp_path / "bag", "px4", definitions, "sqlite3")
    with closing(sqlite3.connect(next((tmp_path / "bag").glob("*.db3")))) as database:
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version=3")
    finding, _ = finding_in(tmp_path / "bag", tmp_path / "out", probe_model)
    assert flyby.miss_m(finding.position, "px4") < 0.05


def test_the_delay_of_a_rendered_flight(tmp_path):
    scenario = Scenario(11, towers=1, width=320, height=180, hover_share=1, video_delay_ms=230)
    write_bag(fly(scenario), tmp_path / "bag")
    command = [sys.executable, "-m", "insulator_detector", "delay", tmp_path / "bag", "--json"]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert found["delay_ms"] == pytest.approx(230, abs=20)
    assert found["uncertainty_ms"] < 20


def panned(yaw_at, delay_s=0.3, reported=Attitude):
    """A camera that pans over a texture, 20 times a second for 6 s."""
    texture = np.random.default_rng(0).integers(0, 255, (20, 100, 1), np.uint8)
    texture = np.kron(texture, np.ones((8, 8, 3), np.uint8))
    estimator = DelayEstimator()
    for time_s in np.arange(-3, 9, 0.02):
        reading = Attitude(round(time_s * 1e9), from_angles(0, 0, yaw_at(time_s)))
        if reported is Gimbal:
            # A gimbal that follows the nose, and so reports no turn of its own.
            estimator.add_reading(Gimbal(reading.stamp_ns, (0, 0, 0, 1), "vehicle"))
        elif reported is None:
            reading = dataclasses.replace(reading, body_to_enu=(0, 0, 0, 1))
        estimator.add_reading(reading)
    for time_s in np.arange(0, 6, 0.05):
        left = 240 - round(400 * yaw_at(time_s))
        estimator.add_frame(Frame(texture[:, left : left + 320], round((time_s + delay_s) * 1e9)))
    return estimator


def uneven(time_s):
    return 0.1 * np.sin(2.3 * time_s) + 0.04 * np.sin(0.6 * time_s**2)


@pytest.mark.parametrize(("delay_s", "reported"), [(1.2, Attitude), (-0.1, Gimbal)])
def test_the_delay_against_the_body(delay_s, reported):
    found = panned(uneven, delay_s, reported).estimate()
    assert found.delay_ms == pytest.approx(delay_s * 1000, abs=10)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((lambda time_s: 0.0,), "do not move with"),
        ((lambda time_s: 0.05 * time_s,), "do not move with"),
        ((lambda time_s: 0.1 * np.sin(5 * time_s),), "more than one delay"),
        ((uneven, 0.3, None), "do not move with"),
    ],
    ids=["still", "steady", "periodic", "stuck attitude"],
)
def test_a_flight_that_cannot_tell_the_delay_gives_no_number(arguments, cause):
    with pytest.raises(InputError, match=cause):
        panned(*arguments).estimate()
