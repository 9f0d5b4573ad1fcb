"""A wheel, a git URL and colcon builds, made from a copy of the sources and used elsewhere."""

import ast
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from insulator_detector.ros.localhost import localhost_environment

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
PIP = sys.executable, "-m", "pip"
OFFLINE = "--no-deps", "--no-index", "--no-build-isolation", "--use-pep517"
SOURCED = "sh", "-c", '. install/setup.sh && exec "$@"', "sh"
LOOK_AROUND = """
import json, insulator_detector
from insulator_detector.resources import CONFIG_DIR, MODELS_DIR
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


@pytest.fixture
def check_survey(tmp_path, write_photo):
    """The main job, which needs the models and the report's templates."""

    def check(run_command):
        assert re.fullmatch(r"insulator-detector \d+\.\d+\.\d+\n", run_command("--version"))
        photo = write_photo(tmp_path / "card/a.jpg", (0, 200, 200))
        options = "--model", "probe", "--backend", "onnxruntime", "--json"
        result = json.loads(run_command("survey", photo, "--out", tmp_path / "out", *options))
        assert "broken" in Path(result["page"]).read_text()
        assert "broken" in (tmp_path / "out/findings.csv").read_text()

    return check


def wheel(source):
    run(*PIP, "wheel", *OFFLINE, source, cwd=source.parent)
    return next(source.parent.glob("*.whl"))


def git_url(source):
    shutil.copy(ROOT / ".gitignore", source)
    author = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for step in (("init",), ("add", "."), (*author, "commit", "--no-gpg-sign", "-m", "Test")):
        run("git", *step, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("packed", [wheel, git_url])
def test_pip_installs_all_that_a_survey_needs(source, tmp_path, check_survey, packed):
    site = tmp_path / "site"
    wanted = files_in(source / "insulator_detector")
    run(*PIP, "install", *OFFLINE, "--target", site, packed(source), cwd=tmp_path)
    shutil.rmtree(source)

    found = run(sys.executable, "-c", LOOK_AROUND, cwd=tmp_path, PYTHONPATH=str(site))
    package, models, config = json.loads(found)
    assert Path(package).is_relative_to(site)
    assert wanted - files_in(site / "insulator_detector") == set()
    assert files_in(models) == {"probe.onnx", "probe.safetensors"}
    assert files_in(config) == files_in(ROOT / "config")
    check_survey(partial(run, site / "bin/insulator-detector", cwd=site, PYTHONPATH=str(site)))


@pytest.mark.skipif(not find_spec("colcon_ros"), reason="needs colcon, which `make setup` installs")
@pytest.mark.parametrize("options", [(), ("--symlink-install",)], ids=["copied", "symlinked"])
def test_colcon_builds_an_ament_package(source, tmp_path, check_survey, options):
    run(sys.executable, "-m", "colcon", "build", *options, cwd=tmp_path)
    prefix = tmp_path / "install" / "insulator_detector"
    sourced = partial(run, *SOURCED, cwd=tmp_path)
    package, models, config = json.loads(sourced(sys.executable, "-c", LOOK_AROUND))
    assert Path(package).is_relative_to(tmp_path)
    assert Path(models, "probe.safetensors").is_file()
    assert files_in(config) == files_in(ROOT / "config")
    assert sourced("which", "insulator-detector").strip() == str(prefix / "bin/insulator-detector")
    check_survey(partial(sourced, "insulator-detector"))
    assert os.access(prefix / "lib/insulator_detector/detector_node", os.X_OK)
    assert {
        "ament_index/resource_index/packages/insulator_detector",
        "insulator_detector/package.xml",
        "insulator_detector/launch/uav.launch.py",
        "insulator_detector/launch/railway.launch.py",
        "insulator_detector/launch/replay.launch.py",
        "insulator_detector/config/insulator-detector@.service",
        "insulator_detector/config/uav.yaml",
        "insulator_detector/config/railway.yaml",
        "insulator_detector/config/large_frames.xml",
    } <= files_in(prefix / "share")


@contextmanager
def launched(workspace, *arguments):
    """Gives a function that reads launch's log up to a pattern. Ends with Ctrl-C, as a user."""
    environment = localhost_environment(os.environ)
    with subprocess.Popen(
        [*SOURCED, "ros2", "launch", "insulator_detector", *arguments],
        cwd=workspace,
        env=environment | {"PYTHONUNBUFFERED": "1", "ROS_LOG_DIR": str(workspace / "log")},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as launch:

        def send(number):
            with suppress(ProcessLookupError):
                os.killpg(launch.pid, number)

        def until(pattern):
            for line in launch.stdout:
                print(line, end="")
                if match := re.search(pattern, line):
                    return match
            pytest.fail(f"launch ended without {pattern!r}")

        patience = threading.Timer(300, send, [signal.SIGKILL])
        patience.start()
        try:
            yield until
        finally:
            send(signal.SIGINT)
            print(launch.communicate()[0])
            patience.cancel()


@pytest.mark.skipif(not find_spec("ros2launch"), reason="the ROS wheels lack `ros2 launch`")
def test_the_launch_files_run_and_respawn_the_node(source, tmp_path):
    run(sys.executable, "-m", "colcon", "build", cwd=tmp_path)
    probe = "model:=probe", "backend:=onnxruntime", f"inspections_dir:={tmp_path / 'inspections'}"

    with launched(tmp_path, "uav.launch.py", "image_topic:=/gimbal/image", *probe) as until:
        pid = int(until(r"started with pid \[(\d+)")[1])
        until("waiting for frames on /gimbal/image")
        os.kill(pid, signal.SIGKILL)
        until("starting it again")
        until("waiting for frames on /gimbal/image")
    assert len(list(tmp_path.glob("inspections/*/inspection.db"))) == 1

    arguments = "namespace:=car", "image_topic:=roof", "railway_line:=0042", "min_scor:=0.5"
    with launched(tmp_path, "railway.launch.py", *arguments, *probe) as until:
        until("min_scor.*min_score")
        until("waiting for frames on /car/roof")

    with launched(tmp_path, "camera.launch.py", "camera:=dji", "model:=missing.onnx") as until:
        until("'missing.onnx' is neither a file")
        until("NOTHING IS INSPECTED")

    tiny = "--towers=1", "--width=64", "--height=64", "--fps=1", "--autopilot=generic"
    run(*SOURCED, "insulator-detector", "simulate", "--out=bag", *tiny, cwd=tmp_path)
    with launched(tmp_path, "replay.launch.py", "bag:=bag", "rate:=4", *probe) as until:
        until(r"frames played, [1-9]\d* answered")


def imported_names():
    names = set()
    for file in [*(ROOT / "insulator_detector").rglob("*.py"), *ROOT.glob("launch/*.py")]:
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                names.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names.add(node.module.partition(".")[0])
    return names


def test_package_xml_is_valid_and_names_the_ros_packages_in_use():
    package = pytest.importorskip("catkin_pkg.package").parse_package(ROOT, warnings := [])
    assert warnings == []
    in_use = {name for name in imported_names() if re.search("_(msgs|srvs|ros)$|^rcl", name)}
    # An autopilot's own messages come with its driver.
    in_use -= {folder.name for folder in ROOT.glob("insulator_detector/autopilots/messages/*")}
    assert in_use <= {dependency.name for dependency in package.exec_depends}


def test_a_jetson_install_leaves_jetpacks_own_packages_alone():
    [call] = (
        node
        for node in ast.walk(ast.parse((ROOT / "setup.py").read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "setup"
    )
    given = {k.arg: ast.literal_eval(k.value) for k in call.keywords if "require" in k.arg}
    extras = given["extras_require"]
    waiting, reached = [*given["install_requires"], *extras["tensorrt"], *extras["mavlink"]], set()
    while waiting:
        needed = Requirement(waiting.pop())
        if needed.marker and not needed.marker.evaluate({"extra": ""}):
            continue
        if needed.name == "numpy" and sys.version_info < (3, 11):
            assert "1.21.5" in needed.specifier
        if needed.name not in reached:
            reached.add(needed.name)
            with suppress(metadata.PackageNotFoundError):
                waiting += metadata.requires(needed.name) or []
    assert "protobuf" in reached
    assert [name for name in reached if name.lower().startswith(("opencv", "tensorrt"))] == []
