import json
import os

import onnx
import pytest

from insulator_detector import Detector
from insulator_detector.detection import model_file
from insulator_detector.detection.model_file import read_model, resolve_model, update_model
from insulator_detector.errors import InputError


def test_an_update_changes_only_what_was_named(model):
    before = read_model(model)
    changed = update_model(model, thresholds=(0.1, 0.2, 0.3), accuracy={"map50": 0.5, "é": [1]})
    after = read_model(model)
    assert after.metadata == changed and changed.thresholds == (0.1, 0.2, 0.3)
    assert after.metadata.known_answer == before.metadata.known_answer
    assert after.graph.graph == before.graph.graph


def test_a_failed_update_leaves_the_file_as_it_was(model, monkeypatch):
    before = model.read_bytes()
    with pytest.raises(InputError, match="threshold"):
        update_model(model, thresholds=(0.1,))

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        update_model(model, thresholds=(0.1, 0.2, 0.3))
    assert model.read_bytes() == before and list(model.parent.iterdir()) == [model]


def test_a_name_means_the_int8_file_only_on_openvino(make_model, backend, tmp_path, monkeypatch):
    monkeypatch.setattr(model_file, "MODELS_DIR", tmp_path)
    half = make_model("cells.onnx")
    assert resolve_model("cells", int8=True) == half
    int8 = make_model("cells.int8.onnx", precision="int8")
    assert resolve_model("cells") == resolve_model(str(half), int8=True) == half
    assert Detector("cells", backend=backend).model_path == (
        int8 if backend == "openvino" else half
    )
    with pytest.raises(InputError, match=r"'cell' is neither.*one of: cells$"):
        resolve_model("cell")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda _: b"", "not a whole ONNX model"),
        (lambda content: content[: len(content) // 2], "not a whole ONNX model"),
        (lambda _: b"\xff\xd8\xff\xe0JFIF", "not a whole ONNX model"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_damaged_file_is_named(model, damage, cause):
    model.write_bytes(damage(model.read_bytes()))
    with pytest.raises(InputError, match=cause):
        read_model(model)


def test_a_huge_file_is_refused_unread(model):
    os.truncate(model, model_file.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="1 GiB"):
        read_model(model)


def test_weights_in_other_files_are_never_followed(model):
    onnx.save(onnx.load(model), model, save_as_external_data=True, size_threshold=0)
    with pytest.raises(InputError, match="single file"):
        read_model(model)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "format is 2"),
        ({"thresholds": [0.5, 0.5, float("nan")]}, "threshold"),
        ({"classes": [{"name": "a", "role": "asset"}] * 3}, "distinct"),
        ({"classes": [{"name": n, "role": "thing"} for n in "abc"]}, "role"),
        (
            {"classes": [{"name": n, "role": "asset"} for n in "abcd"], "thresholds": [0] * 4},
            "scores 3 classes",
        ),
        ({"input_shapes": []}, "input shapes"),
        ({"input_shapes": [[99999, 99999, 1]]}, "4096"),
        ({"input_shapes": [[128, 128, 1]]}, "cover every"),
        ({"precision": "fp4"}, "precision"),
        ({"known_answer": {}}, "'answers' is missing"),
        ({"parameters": None}, "unusable metadata"),
    ],
)
def test_bad_metadata_is_named(model, change, cause):
    graph = onnx.load(model)
    entry = graph.metadata_props[0]
    entry.value = json.dumps(json.loads(entry.value) | change)
    onnx.save(graph, model)
    with pytest.raises(InputError, match=cause):
        read_model(model)
