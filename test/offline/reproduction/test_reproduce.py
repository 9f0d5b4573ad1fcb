import json

import pytest

from insulator_detector.detection.second_look import SecondLook
from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets import load_dataset
from insulator_detector.offline.reproduction.tables import verdict
from insulator_detector.offline.training.recipe import load_recipe


@pytest.mark.parametrize(
    ("ours", "comparisons", "expected"),
    [
        ([0.60, 0.61, 0.62], 8, "higher"),
        ([0.40, 0.41, 0.42], 8, "lower"),
        ([0.45, 0.55, 0.65], 1, "within the spread"),
        ([0.53, 0.54, 0.55], 1, "higher"),
        ([0.53, 0.54, 0.55], 8, "within the spread"),
        ([0.99], 1, "no spread to judge by"),
    ],
)
def test_a_ranking_needs_the_spread_behind_it(ours, comparisons, expected):
    assert verdict(ours, [0.50, 0.51, 0.52], comparisons) == expected


def test_rows_seeds_and_another_detector(command, rendered_set, tiny_recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(SecondLook, "look", lambda *_: pytest.fail("the protocol is one pass"))
    perfect = [
        {"image_id": i.path.name, "category_id": c, "bbox": [x, y, x2 - x, y2 - y], "score": 0.9}
        for i in load_dataset(rendered_set).split("test")
        for (x, y, x2, y2), c in zip(i.boxes_xyxy.tolist(), i.class_ids.tolist(), strict=True)
    ]
    (tmp_path / "perfect.json").write_text(json.dumps(perfect))
    (tmp_path / "gfl.yaml").write_text(f"extends: {tiny_recipe}\nloss: gfl\n")
    out = tmp_path / "run"
    table = command(
        *("reproduce", "fs-yolo", rendered_set, "--recipe", tmp_path / "gfl.yaml", "--out", out),
        *("--row", "yolo11n", "--row", "yolo11n+scdh", "--seed", 0, "--seed", 1),
        *("--against", f"YOLOv8n={tmp_path / 'perfect.json'}"),
    )
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]
    rows = {cells[0]: cells for cells in lines if cells}
    assert rows["yolo11n+scdh"][1] == "2"
    assert "±" in rows["yolo11n+scdh"][4]
    assert rows["yolo11n+scdh"][-4] == rows["yolo11n+scdh"][-1] == "2.42 / 5.6"
    assert rows["YOLOv8n"][1:6] == ["1", *["100.0"] * 4]
    assert rows["YOLOv8n"][-3:-1] == ["no spread to judge by", "88.3 / 58.6"]
    assert "cannot be reproduced" in table
    recipes = [
        load_recipe(out / f"seed-1/{row}/recipe.yaml") for row in ("yolo11n", "yolo11n+scdh")
    ]
    assert [(each.seed, each.loss) for each in recipes] == [(1, "yolo"), (1, "gfl")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["yolo11n"], "no paper"),
        (["lsd-yolo", "--sweep"], "does not prune"),
        (["fs-yolo", "--row", "yolo11n+ls"], "no row"),
        (["fs-yolo", "--against", "results.json"], "NAME=FILE"),
    ],
)
def test_a_bad_plan_is_refused_before_training(command, rendered_set, arguments, message):
    with pytest.raises(InputError, match=message):
        command("reproduce", arguments[0], rendered_set, *arguments[1:])


def test_bad_test_labels_and_predictions_are_refused_before_training(
    command, write_dataset, tmp_path
):
    data, file = write_dataset(tmp_path / "lines"), tmp_path / "theirs.json"
    file.write_text('[{"image_id": "00", "category_id": 1, "bbox": [0, 0, 9, 9], "score": 1}]')
    line = "reproduce", "fs-yolo", data, "--against", f"theirs={file}", "--out", tmp_path / "never"
    with pytest.raises(InputError, match="give --first-category-id"):
        command(*line)
    with pytest.raises(InputError, match="category 1 is none of"):
        command(*line, "--first-category-id", 2)
    for label in data.glob("labels/test/*"):
        label.write_text("")
    with pytest.raises(InputError, match="`test` photos have no boxes"):
        command(*line)
    assert not (tmp_path / "never").exists()
