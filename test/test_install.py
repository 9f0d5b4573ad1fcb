"""A wheel and real colcon builds, made from a copy of the sources and used from elsewhere."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = [
    "config",
    "insulator_detector",
    "launch",
    "package.xml",
    "resource",
    "scripts",
    "setup.cfg",
    "setup.py",
]
LOOK_AROUND = """
import json, insulator_detector
from insulator_detector.resources import CONFIG_DIR, MODELS_DIR
insulator_detector.Detector("probe", backend="onnxruntime")
print(json.dumps([insulator_detector.__file__, str(MODELS_DIR), str(CONFIG_DIR)]))
"""


def run(*command, cwd, **environment):
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(folder):
    return {str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def source(tmp_path, probe_model):
    source = tmp_path / "src" / "insulator_detector"
    (source / "models" / "runs").mkdir(parents=True)
    for name in SOURCES:
        if (ROOT / name).is_dir():
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=ignore)
        else:
            shutil.copy(ROOT / name, source)
    for name in ("probe.onnx", "probe.safetensors", "runs/other.onnx"):
        shutil.copy(probe_model, source / "models" / name)
    return source


def test_a_wheel_carries_its_models_and_config(source, tmp_path):
    site = tmp_path / "site"
    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--use-pep517")
    run(sys.executable, "-m", "pip", "install", *offline, "--target", site, source, cwd=tmp_path)
    shutil.rmtree(source)

    found = run(sys.executable, "-c", LOOK_AROUND, cwd=tmp_path, PYTHONPATH=str(site))
    package, models, config = json.loads(found)
    assert Path(package).is_relative_to(site)
    assert files_in(models) == {"probe.onnx", "probe.safetensors"}
    assert files_in(config) == files_in(ROOT / "config")
    assert "detect" in run(
        site / "bin/insulator-detector", "--help", cwd=site, PYTHONPATH=str(site)
    )


@pytest.mark.skipif(not find_spec("colcon_ros"), reason="needs colcon, which `make setup` installs")
@pytest.mark.parametrize("options", [(), ("--symlink-install",)], ids=["copied", "symlinked"])
def test_colcon_builds_an_ament_package(source, tmp_path, options):
    run(sys.executable, "-m", "colcon", "build", *options, cwd=tmp_path)
    prefix = tmp_path / "install" / "insulator_detector"

    def sourced(*command):
        return run("sh", "-c", '. install/setup.sh && exec "$@"', "sh", *command, cwd=tmp_path)

    package, models, config = json.loads(sourced(sys.executable, "-c", LOOK_AROUND))
    assert Path(package).is_relative_to(tmp_path)
    assert Path(models, "probe.safetensors").is_file()
    assert files_in(config) == files_in(ROOT / "config")
    assert sourced("which", "insulator-detector").strip() == str(prefix / "bin/insulator-detector")
    assert "detect" in sourced("insulator-detector", "--help")
    assert os.access(prefix / "lib/insulator_detector/detector_node", os.X_OK)
    assert {
        "ament_index/resource_index/packages/insulator_detector",
        "insulator_detector/package.xml",
        "insulator_detector/launch/uav.launch.py",
        "insulator_detector/launch/railway.launch.py",
        "insulator_detector/config/uav.yaml",
        "insulator_detector/config/railway.yaml",
        "insulator_detector/config/large_frames.xml",
    } <= files_in(prefix / "share")
