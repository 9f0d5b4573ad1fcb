import json
import shlex
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from insulator_detector.autopilots.adapter import Adapter
from insulator_detector.autopilots.wiring import Wiring
from insulator_detector.evaluation.flights import true_frame_from
from insulator_detector.inspection.assets_files import read_assets
from insulator_detector.inspection.intrinsics import Intrinsics
from insulator_detector.inspection.readings import Attitude, Fix, Gimbal, Range, Travel
from insulator_detector.inspection.store import read_inspection
from insulator_detector.pipeline.replay import open_bag, read_truth
from insulator_detector.simulation.bag import GENERIC_SETTINGS, write_bag
from insulator_detector.simulation.drone import fly
from insulator_detector.simulation.film import Film
from insulator_detector.simulation.railway import ride
from insulator_detector.simulation.scenario import Scenario

TINY = Scenario(towers=1, width=320, height=180, fps=1, hover_share=0, rangefinder=True)
TINY_OPTIONS = ["--towers", "1", "--width", "320", "--height", "180", "--fps", "1"]


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "insulator_detector", *map(str, arguments)],
        capture_output=True,
        text=True,
        check=False,
    )


def read_back(flight, folder, kinds, **options):
    write_bag(flight, folder, **options)
    named = GENERIC_SETTINGS if "generic" in options.values() else {}
    adapter = Adapter(Wiring(**named, railway_line="L7" if flight.railway else ""))
    with open_bag(folder) as bag:
        messages = bag.messages(adapter.choose(bag.topics))
        read = [
            each for topic, at, message in messages for each in adapter.read(topic, message, at)
        ]
    return adapter.stack, [
        [r for r in rs if isinstance(r, k)] for k in kinds for rs in (read, flight.readings)
    ]


@pytest.mark.parametrize("autopilot", ["mavros", "generic"])
def test_the_adapter_reads_back_what_the_drone_reported(autopilot, tmp_path):
    kinds = Fix, Attitude, Gimbal, Range
    stack, found = read_back(fly(TINY), tmp_path / "bag", kinds, autopilot=autopilot)
    fixes, told_fixes, bodies, told_bodies, gimbals, told_gimbals, ranges, told_ranges = found
    assert stack == autopilot
    assert fixes == told_fixes
    assert [r.distance_m for r in ranges] == pytest.approx([r.distance_m for r in told_ranges])
    body = Rotation.from_quat([each.body_to_enu for each in bodies])
    told_body = Rotation.from_quat([each.body_to_enu for each in told_bodies])
    gimbal = Rotation.from_quat([each.camera_to_level for each in gimbals])
    told_gimbal = Rotation.from_quat([each.camera_to_level for each in told_gimbals])
    if gimbals[0].yaw_from == "east":
        told_gimbal = Rotation.from_euler("z", body.as_euler("ZYX")[:, :1]) * told_gimbal
    assert (body.inv() * told_body).magnitude().max() < 1e-6
    assert (gimbal.inv() * told_gimbal).magnitude().max() < 1e-6


def test_the_adapter_reads_back_the_trains_odometry(tmp_path):
    _, (read, told) = read_back(ride(TINY), tmp_path / "bag", [Travel], storage="sqlite3")
    assert [each.distance_m for each in read] == pytest.approx([each.distance_m for each in told])


def test_the_bag_holds_the_truth_the_lens_and_the_asset_list(tmp_path):
    flight = fly(TINY)
    write_bag(flight, tmp_path / "bag")
    with open_bag(tmp_path / "bag") as bag:
        assert read_truth(bag) == flight.truth
        arrays = [message for *_, message in bag.messages(["/ground_truth/camera"])]
        infos = [message for *_, message in bag.messages(["/camera/camera_info"])]
    assert Intrinsics.from_camera_info(infos[0]).fx == TINY.focal_px
    for array, (_, drawn) in zip(arrays, Film(flight), strict=True):
        read = true_frame_from(array, "camera")
        assert (read.stamp_ns, read.ids) == (drawn.stamp_ns, drawn.ids)
        assert np.allclose(read.boxes_xyxy, drawn.boxes_xyxy, atol=1e-3)
        assert np.array_equal(read.class_ids, drawn.class_ids)
        assert np.array_equal(read.positions_m, drawn.positions_m)
    (asset,), (tower,) = read_assets(tmp_path / "bag/assets.csv"), flight.truth.towers
    assert (asset.name, asset.latitude_deg) == (tower.id, pytest.approx(tower.latitude_deg))


def test_a_seed_gives_the_same_bytes_and_no_bag_is_overwritten(tmp_path):
    bags = [tmp_path / name / "bag" for name in "abc"]
    for bag, seed in zip(bags, (1, 1, 2), strict=True):
        done = command("simulate", "--out", bag, "--seed", seed, "--json", *TINY_OPTIONS)
        assert json.loads(done.stdout)["synthetic"] is True
    refused = command("simulate", "--out", bags[0], *TINY_OPTIONS)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "already exists" in refused.stderr
    first, again, other = ((bag / "bag_0.mcap").read_bytes() for bag in bags)
    assert first == again != other


@pytest.mark.parametrize("options", [[], ["--railway"]])
def test_the_printed_command_scores_the_bag_and_its_report_says_synthetic(
    options, probe_model, tmp_path
):
    made = command("simulate", "--out", tmp_path / "my bag", *TINY_OPTIONS, *options)
    replayed = command(*shlex.split(made.stdout.splitlines()[-1])[1:], "--model", probe_model)
    assert replayed.returncode == 0, replayed.stderr
    assert "Defects found" in replayed.stdout
    header = read_inspection(tmp_path / "my bag-results").header
    assert header.synthetic and header.railway == bool(options)
    assert "synthetic" in (tmp_path / "my bag-results/findings.geojson").read_text().lower()
