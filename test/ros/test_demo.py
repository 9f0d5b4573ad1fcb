"""The demo's plumbing and its verdict. CI also runs `make demo` on the shipped weights."""

import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from insulator_detector.inspection.store import read_inspection
from insulator_detector.ros.localhost import localhost_environment


def demo(out, *arguments):
    command = [sys.executable, "-m", "insulator_detector.ros.demo", "--out", out, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)


def test_a_model_that_misses_the_strings_fails_the_demo(ros, probe_model, tmp_path):
    done = demo(tmp_path, "--model", probe_model, "--towers", "1")
    boxed, strings = map(int, re.search(r"Boxed (\d+) of (\d+) synthetic", done.stdout).groups())
    assert boxed < 0.8 * strings
    assert (done.returncode, "below 80%" in done.stderr) == (1, True)
    (store,) = tmp_path.glob("*/inspections/*/inspection.db")
    stored = read_inspection(store.parent)
    assert (stored.header.synthetic, stored.header.ended) == (True, True)
    assert stored.path[0].latitude_deg == pytest.approx(47, abs=0.001)


def test_photos_are_answered_and_saved_annotated(ros, probe_model, tmp_path):
    photos = tmp_path / "my photos"
    photos.mkdir()
    cv2.imwrite(str(photos / "blue.png"), np.full((300, 400, 3), (255, 0, 0), np.uint8))
    cv2.imwrite(str(photos / "dark.JPG"), np.zeros((2160, 3840, 3), np.uint8))
    done = demo(tmp_path / "out", "--model", probe_model, "--photos", photos)
    assert done.returncode == 0, done.stderr
    assert re.search(r"000-blue.jpg .* ms  insulator 1.00 at \(200, 150\)", done.stdout)
    assert re.search(r"001-dark.jpg .* ms  nothing detected", done.stdout)
    saved = sorted(tmp_path.glob("out/*/*.jpg"))
    assert [cv2.imread(str(path)).shape[:2] for path in saved] == [(300, 400), (720, 1280)]
    page = Path(done.stdout.splitlines()[-1].removeprefix("Report: "))
    assert page.is_file()
    assert not read_inspection(page.parent).header.synthetic


def test_a_bad_photo_is_named(ros, probe_model, tmp_path):
    (tmp_path / "cut.jpg").touch()
    done = demo(tmp_path / "out", "--model", probe_model, "--photos", tmp_path)
    assert done.returncode == 1
    assert "cut.jpg is empty" in done.stderr
    assert "Traceback" not in done.stderr


def test_the_demo_leaves_the_users_domain_and_peers():
    own = localhost_environment({})["ROS_DOMAIN_ID"]
    private = localhost_environment({"ROS_DOMAIN_ID": own, "ROS_STATIC_PEERS": "localhost"})
    assert private["ROS_DOMAIN_ID"] not in (own, "0")
    assert "ROS_STATIC_PEERS" not in private


def test_in_that_environment_the_node_binds_only_to_localhost(bench, camera):
    process = Path(f"/proc/{bench.process.pid}")
    links = {str(path.readlink()) for path in process.glob("fd/*") if path.is_socket()}
    sockets = [
        line.split()
        for table in ("udp", "udp6", "tcp", "tcp6")
        if (process / "net" / table).exists()
        for line in (process / "net" / table).read_text().splitlines()[1:]
    ]
    addresses = {row[1].split(":")[0] for row in sockets if f"socket:[{row[9]}]" in links}
    assert addresses == {"0100007F"}
