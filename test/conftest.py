"""Settings and fixtures of the whole suite. This file loads on a machine without ROS."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

# Without this, rclpy serialises an int or np.float32 in a float64 field as garbage, silently.
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def insulator_data():
    """The folder of real labelled photos, which is not part of the repository."""
    folder = os.environ.get("INSULATOR_DATA")
    if not folder:
        pytest.skip("INSULATOR_DATA does not name the folder of real photos")
    assert Path(folder).is_dir(), f"INSULATOR_DATA is {folder}, which is not a folder"
    return Path(folder)
