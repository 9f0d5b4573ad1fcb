"""Wrong, broken and oversized files, given to each command under a cap on memory."""

import json
import os
import re
import struct
import subprocess
import sys
import zlib
from importlib.util import find_spec

import numpy as np
import pytest

from insulator_detector.cli.app import app

MEMORY_CAP = 1 << 30
# One process for all, since starting Python costs more than any refusal.
RUN_EACH = """
import json, logging, os, resource, sys, tempfile, traceback
cap, lines = int(sys.argv[1]), sys.argv[2:]
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
from insulator_detector.cli.app import main
results = {}
for number, line in enumerate(lines):
    sys.argv[1:] = line.replace("OUT", f"out{number}").split()
    logging.getLogger("insulator_detector").handlers.clear()
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        os.dup2(errors.fileno(), 2)
        try:
            main()
        except SystemExit as end:
            errors.seek(0)
            results[line] = end.code, errors.read()
        except Exception:
            results[line] = None, traceback.format_exc()
open("results.json", "w").write(json.dumps(results))
"""
PROGRESS = re.compile(r"timing |\S+ on onnxruntime in ")
PROBE = "--model probe.onnx --backend onnxruntime"
SURVEY, REPLAY = f"survey --out OUT {PROBE}", f"replay --out OUT {PROBE}"
VEHICLE = {
    **{
        f"{command} {file}": cause
        for command in (f"detect {PROBE}", SURVEY)
        for file, cause in {
            "missing.jpg": "does not exist",
            "empty.jpg": "is empty",
            "cut.jpg": "cut short",
            "lfs.onnx": "not a whole JPEG",
            "wide.png": "limit of 160 megapixels",
            "vast.png": "limit of 160 megapixels",
            "huge.jpg": "above the limit",
        }.items()
    },
    f"{SURVEY} empty.mp4": "is empty",
    f"{SURVEY} cut.mp4": "no whole video track",
    f"{SURVEY} huge.mp4": "not a whole MP4",
    f"{SURVEY} long.mp4": "long.SRT holds",
    f"{SURVEY} bare": "no photos or videos",
    f"{SURVEY} a.jpg --set min_scor=0.5": "did you mean min_score",
    f"{SURVEY} a.jpg --set min_score=high": "type double",
    f"{SURVEY} a.jpg --params typo.yaml": "did you mean min_score",
    f"{SURVEY} a.jpg --params huge.yaml": "above the limit",
    f"{SURVEY} a.jpg --params a.jpg": "not YAML",
    f"{SURVEY} a.jpg --params code.yaml": "not YAML",
    f"{SURVEY} a.jpg --assets huge.csv": "above the limit",
    f"{SURVEY} a.jpg --assets empty.csv": "headings",
    f"{SURVEY} a.jpg --assets laughs.kml": "laughs.kml",
    f"{SURVEY} a.jpg --out a.jpg": "is a file",
    **{
        f"{command} {file}": cause
        for command in (REPLAY, "delay")
        for file, cause in {"a.jpg": "not a bag", "empty.mcap": "empty", "bare": "no bag"}.items()
    },
    f"{REPLAY} huge.mcap": "huge.mcap",
    **{
        f"{command} {file}": cause
        for command in (
            "info",
            "engine --model",
            "detect a.jpg --model",
            "survey a.jpg --out OUT --model",
        )
        for file, cause in {
            "lfs.onnx": "git lfs pull",
            "empty.onnx": "not a whole ONNX",
            "cut.onnx": "not a whole ONNX",
            "huge.onnx": "above the limit",
            "code.pt": "code.pt",
        }.items()
    },
    "bench --model lfs.onnx": "git lfs pull",
    # A bad model or asset list is one of its checks, and fails as such.
    "doctor --seconds 0 --set min_scor=0.5": "did you mean min_score",
    "doctor --seconds 0 --params missing.yaml": "cannot be read",
    "doctor --seconds 0 --params huge.yaml": "above the limit",
    "doctor --seconds 0 --params code.yaml": "not YAML",
    "report bare": "does not exist",
    "report a.jpg": "not an SQLite file",
    "report empty.db": "is empty",
    "report huge.db": "not an SQLite file",
    "report surveyed --verdicts huge.json": "above the limit",
    "report surveyed --verdicts a.jpg": "no verdicts",
    "report surveyed --rules huge.csv": "above the limit",
    "simulate --out OUT --width 100000 --height 100000": "width",
    "simulate --out OUT --towers 100000000": "towers",
    **{
        f"{command} {file}": cause
        for command in ("audit", f"evaluate {PROBE}")
        for file, cause in {
            "huge.json": "above the limit",
            "huge.yaml": "above the limit",
            "empty.json": "valid JSON",
            "crowded": "limit of 10,000 boxes",
            "huge_text": "limit of 32 MiB",
            "bare": "bare",
        }.items()
    },
}
OFFLINE = {
    "train bare --out OUT": "not a data set",
    "train bare --out OUT --recipe huge.yaml": "bytes",
    "train bare --out OUT --recipe code.yaml": "YAML",
    "reproduce fs-yolo bare --out OUT": "not a data set",
    "explain cut.jpg --out OUT": "cut short",
    "prune empty.safetensors bare --out OUT": "not a data set",
    "export lfs.safetensors --out OUT.onnx": "git lfs pull",
    "export huge.safetensors --out OUT.onnx": "huge.safetensors",
    "export code.pt --out OUT.onnx": "code.pt",
}


def png_header(side):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    size = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + size) + chunk(b"IDAT")


@pytest.fixture
def folder(tmp_path, probe_model, write_photo, write_video):
    photo = write_photo(tmp_path / "a.jpg").read_bytes()
    video = write_video(tmp_path / "long.mp4", np.zeros((2, 64, 64, 3), np.uint8)).read_bytes()
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
    files = {
        "probe.onnx": probe_model.read_bytes(),
        "cut.onnx": probe_model.read_bytes()[:100],
        "cut.jpg": photo[:-20],
        "cut.mp4": video[:60],
        "wide.png": png_header(13_000),
        "vast.png": png_header(60_000),
        "lfs.onnx": pointer,
        "lfs.safetensors": pointer,
        "typo.yaml": b"/**: {ros__parameters: {min_scor: 0.5}}",
        "laughs.kml": f'<!DOCTYPE k [<!ENTITY e0 "ha">{entities}]><kml>&e10;</kml>'.encode(),
        # Each would make the folder `ran`, if it were loaded as its format allows.
        "code.yaml": b"!!python/object/apply:os.mkdir [ran]",
        "code.pt": b"cos\nmkdir\n(S'ran'\ntR.",
        "huge.jpg": photo,
        "huge.mcap": b"\x89MCAP0\r\n\x06" + struct.pack("<Q", 1 << 31),
        "long.SRT": b"1\n",
    }
    for suffix in ("jpg", "mp4", "mcap", "onnx", "db", "json", "yaml", "csv", "safetensors"):
        files = {f"empty.{suffix}": b"", f"huge.{suffix}": b""} | files
    for name in ("crowded", "huge_text"):
        write_photo(tmp_path / name / "a.jpg")
        (tmp_path / name / "data.yaml").write_text("{test: ., names: [broken]}")
        files[f"{name}/a.txt"] = b"0 0.5 0.5 0.2 0.2\n" * 10_001
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        if name.startswith("huge") or name == "long.SRT":
            # Sparse, so it takes no room.
            os.truncate(tmp_path / name, 2 * MEMORY_CAP)
    (tmp_path / "bare").mkdir()
    return tmp_path


def unclear_answers(folder, causes, *preparation, cap=MEMORY_CAP):
    command = [sys.executable, "-c", RUN_EACH, str(cap), *preparation, *causes]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    assert not (folder / "ran").exists()
    results, unclear = json.loads((folder / "results.json").read_text()), {}
    for line, cause in causes.items():
        status, text = results[line]
        said = [each for each in text.splitlines() if not PROGRESS.match(each)]
        if not (status and len(said) == 1 and said[0].startswith("error: ") and cause in said[0]):
            unclear[line] = f"{status} {text}"
    return "\n".join(f"{line}\n    {answer}" for line, answer in unclear.items())


def test_every_command_is_tried():
    commands = {command.callback.__name__ for command in app.registered_commands}
    assert {line.split()[0] for line in VEHICLE | OFFLINE} == commands


def test_vehicle_commands_refuse_each_in_one_line(folder):
    unclear = unclear_answers(folder, VEHICLE, f"survey a.jpg --out surveyed {PROBE}")
    assert not unclear, unclear


@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch, which `make setup` installs")
def test_training_commands_refuse_each_in_one_line(folder):
    # PyTorch alone takes most of a gigabyte.
    unclear = unclear_answers(folder, OFFLINE, cap=2 * MEMORY_CAP)
    assert not unclear, unclear
