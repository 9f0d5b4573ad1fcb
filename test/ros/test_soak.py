import subprocess
import sys
from pathlib import Path

import pytest

SOAK = Path(__file__).parents[2] / "benchmarks" / "soak.py"


def test_a_short_soak_leaks_nothing_and_accounts_for_every_frame(ros, probe_model):
    pytest.importorskip("av")
    short = ["--minutes", "0", "--pause-s", "0.2", "--every", "3", "--height", "72"]
    # How soon a fault is named depends on the machine's load.
    command = [sys.executable, SOAK, *short, "--named-within-s", "60", "--model", probe_model]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count(" threads, ") == 2
