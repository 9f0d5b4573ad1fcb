import json

import pytest

from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets import load_dataset
from insulator_detector.evaluation.prediction_files import predictions_json, read_predictions

PHOTOS = {"val/007.jpg": None, "val/b.jpg": None}
YOLO = {**PHOTOS, "val/b.txt": "", "data.yaml": "val: val\nnames: [insulator, broken]"}
TABLES = {
    "images": [{"id": 7, "file_name": "b.jpg"}, {"id": 1, "file_name": "007.jpg"}],
    "categories": [{"id": 0, "name": "broken"}, {"id": 5, "name": "insulator"}],
}
COCO = {**PHOTOS, "val.json": json.dumps({**TABLES, "annotations": []})}


def row(image_id, category_id, **more):
    box = {"bbox": [1, 2, 10, 20], "score": 0.5}
    return {"image_id": image_id, "category_id": category_id, **box, **more}


@pytest.fixture
def read(write, tmp_path):
    def read_rows(files, document, **options):
        dataset = load_dataset(write(files))
        (tmp_path / "p.json").write_text(json.dumps(document))
        found = read_predictions(
            tmp_path / "p.json", dataset, "val", ["broken", "insulator"], **options
        )
        pairs = zip(dataset.photos("val"), found, strict=True)
        return {p.name: (f.class_ids.tolist(), f.boxes_xyxy.tolist()) for p, f in pairs if len(f)}

    return read_rows


@pytest.mark.parametrize(
    ("files", "document", "options"),
    [
        (YOLO, [row(7, 0)], {}),
        (YOLO, [row("007", 1)], {"first_category_id": 1}),
        (YOLO, [row(99, 9, file_name="C:\\x\\007.jpg", category_name="Insulator")], {}),
        (YOLO, {**TABLES, "annotations": [row(1, 5)]}, {}),
        (COCO, [row(1, 5)], {}),
    ],
)
def test_ids_lead_to_the_right_photo_and_class(read, files, document, options):
    assert read(files, document, **options) == {"007.jpg": ([1], [[1, 2, 11, 22]])}


def test_saved_predictions_do_not_become_labels(write):
    root = write(COCO)
    (root / "predictions.json").write_bytes(predictions_json([], [], ["other"]))
    assert (load_dataset(root).splits, len(load_dataset(root).class_names)) == (("val",), 2)


def test_the_last_id_shows_counting_from_one(read):
    assert read(YOLO, [row("b", 2), row("b", 1, score=0.9)])["b.jpg"][0] == [1, 0]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([row("b", 1)], "give --first-category-id"),
        ([row("b", 0), row("c", 0)], r"prediction 2 .*no photo is c\)"),
        ([row("b", 0), row("b", 5)], "category 5 is none of"),
        ([row("b", 0, score=87)], "score from 0 to 1"),
        ([row("b", 0, bbox=None)], "prediction 1"),
        ({"boxes": []}, "'annotations' is missing"),
        ([1, 2], "list of COCO results"),
    ],
)
def test_nothing_is_guessed(read, document, message):
    with pytest.raises(InputError, match=message):
        read(YOLO, document)
