import contextlib
import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets import load_dataset

# Every layout holds the same split: photo `a` with two boxes, and a background photo `b`.
BOXES = [[20, 10, 120, 90], [40, 20, 60, 40]]
NAMES = "names: [insulator, broken]\n"
LABELS = "0 0.35 0.5 0.5 0.8\n1 0.25 0.3 0.1 0.2\n"


def yolo(yaml="val: images/val\n" + NAMES, labels=LABELS, photo=None):
    return {
        "data.yaml": yaml,
        "images/val/a.jpg": photo,
        "images/val/b.jpg": None,
        "labels/val/a.txt": labels,
    }


def coco(prefix="", size=(200, 100), project=False, **second):
    categories = [{"id": 7, "name": "broken"}, {"id": 3, "name": "insulator"}]
    if project:
        categories = [{**c, "supercategory": "lines"} for c in categories]
        categories.append({"id": 0, "name": "lines", "supercategory": "none"})
    images = [
        {"id": key, "file_name": f"{prefix}{name}.jpg", "width": size[0], "height": size[1]}
        for key, name in ((5, "a"), (6, "b"))
    ]
    annotations = [
        {"image_id": 5, "category_id": 3, "bbox": [20, 10, 100, 80]},
        {"image_id": "5", "category_id": 7, "bbox": [40, 20, 20, 20], **second},
    ]
    rows = ",\n".join(map(json.dumps, annotations))
    head = json.dumps({"images": images, "categories": categories})[:-1]
    return f'{head}, "annotations": [\n{rows}]}}'


def voc(size=(200, 100), name="broken", xmin=40):
    box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>".format
    part = f"<part><name>cap</name>{box(1, 1, 5, 5)}</part>"
    return (
        "<annotation><filename>old name.jpg</filename>"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>\n"
        f"<object><name>insulator</name>{box(*BOXES[0])}{part}</object>\n"
        f"<object><name>{name}</name>{box(xmin, 20, 60, 40)}</object></annotation>"
    )


def beside(folder, **files):
    files = {name.replace("_", "."): content for name, content in files.items()}
    return {f"{folder}/{name}": c for name, c in {"a.jpg": None, "b.jpg": None, **files}.items()}


LAYOUTS = {
    "ultralytics": yolo("path: ../datasets/gone\nval: images/val\ntest:\n" + NAMES),
    "numbered names": yolo("val: [images/val]\nnames:\n  1: broken\n  0: insulator\n"),
    "roboflow": {
        "data.yaml": "val: ../valid/images\ntest: ../test/images\nnc: 2\n" + NAMES,
        **beside("valid/images"),
        "valid/labels/a.txt": LABELS,
        "valid/labels/b.txt": "",
    },
    "windows": {
        "DATA.YAML": "\ufeffpath: C:\\Users\\me\\set\r\nval: images\\val\r\n" + NAMES,
        "images/val/A.JPG": None,
        "images/val/b.PNG": None,
        "images/val/._A.JPG": b"resource fork",
        "labels/val/a.TXT": "\ufeff" + LABELS.replace("\n", "\r\n\r\n").replace(" ", "\t"),
    },
    "listed": {
        **yolo("val: val.txt\n" + NAMES),
        "val.txt": "D:\\old\\images\\val\\a.jpg\r\ndata/images/val/b.jpg\r\n",
    },
    "polygons": yolo(labels="0 .1 .1 .6 .1 .3 .9\n1.0 0.25 0.3 0.1 0.2\n1 0.25 0.3 0.1 0.2"),
    "cvat yolo": {"obj.names": "insulator\nbroken\n", **beside("obj_Valid_data", a_txt=LABELS)},
    "labelimg": beside("val", a_txt=LABELS, classes_txt="insulator\nbroken\n"),
    "coco": {"annotations/instances_val2017.json": coco(), **beside("val2017")},
    "cvat coco": {"annotations/instances_Validation.json": coco(), **beside("images/Validation")},
    "roboflow coco": {"valid/_annotations.coco.json": coco(project=True), **beside("valid")},
    "windows coco": {"VAL.JSON": coco("C:\\x\\images\\").encode("utf-16"), **beside("images")},
    "voc": {
        "Annotations/a.xml": voc(),
        "ImageSets/Main/val.txt": "a\r\nb\r\n",
        "SegmentationClass/a.png": None,
        **beside("JPEGImages", c_jpg=None),
    },
    "roboflow voc": beside("valid", a_XML=voc(size=(0, 0), name=" broken\xa0")),
}


def assert_clean(root):
    dataset = load_dataset(root)
    assert dataset.splits == ("val",)
    assert sorted(dataset.class_names) == ["broken", "insulator"]
    labelled, background = dataset.for_classes(["insulator", "broken"]).split("val")
    assert (labelled.width, labelled.height, labelled.class_ids.tolist()) == (200, 100, [0, 1])
    np.testing.assert_allclose(labelled.boxes_xyxy, BOXES, atol=1e-4)
    assert (labelled.boxes_xyxy.dtype, labelled.class_ids.dtype) == (np.float32, np.int64)
    assert background.boxes_xyxy.shape == (0, 4)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_boxes(write, layout):
    assert_clean(write(LAYOUTS[layout]))


@pytest.mark.parametrize(
    "layout",
    [
        lambda jpeg: yolo(photo=jpeg),
        lambda jpeg: beside("val", a_jpg=jpeg, labels_json=coco()),
        lambda jpeg: beside("val", a_jpg=jpeg, a_xml=voc()),
    ],
)
def test_boxes_are_on_the_upright_photo(write, sideways_jpeg, layout):
    assert_clean(write(layout(sideways_jpeg)))


BAD = [
    (yolo(labels=LABELS + "2 .5 .5 .1 .1"), r"a\.txt:3: class 2 is not among 0 to 1"),
    (yolo(labels=LABELS + "-1 .5 .5 .1 .1"), r"a\.txt:3: class -1"),
    (yolo(labels="\n0 0,5 0,5 0,1 0,1"), r"a\.txt:2: cannot read.*decimal points"),
    (yolo(labels="0 .5 .5 .1 .1 .93"), r"a\.txt:1: cannot read"),
    (yolo(labels="0 nan .5 .1 .1"), r"a\.txt:1: cannot read"),
    (yolo(labels="0 100 50 20 20"), r"a\.txt:1: .*not pixels"),
    (yolo(labels="0 .5 .5 0 .1"), r"a\.txt:1: the box has no area"),
    (yolo(labels="0 .9 .9 .9 .9"), r"a\.txt:1: .*outside the 200x100 photo"),
    (yolo(labels=LABELS.encode("utf-16")), r"a\.txt is not UTF-8"),
    (yolo(photo=b"not a photo"), r"a\.jpg is not a whole"),
    (yolo("val: images/val\nnames:\n\t0: a"), r"data\.yaml:3: "),
    (yolo("val: images/val\nnames: {0: a, 2: b}"), "without gaps"),
    (yolo("val: images/val\nnames: [a, a]"), "repeated"),
    (yolo("val: images/val\nnc: 3\n" + NAMES), "unlike `nc`"),
    (yolo("val: other/images\n" + NAMES), "there is no other/images"),
    (yolo("train: images/val\n" + NAMES), "no 'val' split, only train"),
    (yolo("#" * (1 << 20) + "\n"), "above the limit of 1 MiB"),
    ({"data.yaml": "val: val\n" + NAMES, **beside("val")}, "has a label file"),
    (beside("val"), "is not a data set"),
    (beside("val", x_json=coco(category_id=9)), r"x\.json:3: annotations\[1\]: category 9"),
    (beside("val", x_json=coco(image_id=9)), r"x\.json:3: .*image 9"),
    (beside("val", x_json=coco(bbox=[1, 2, 3])), r"x\.json:3: .*four numbers"),
    (beside("val", x_json=coco(bbox=[9, 9, float("inf"), 9])), r"x\.json:3: .*infinity"),
    (beside("val", x_json=coco(bbox=[0.1, 0.1, 0.5, 0.5])), "not fractions"),
    (beside("val", x_json=coco(iscrowd=1)), r"x\.json:3: .*crowd"),
    (beside("val", x_json=coco()[:-2]), r"x\.json:3: .*valid JSON"),
    (beside("val", x_json=coco(size=(100, 200))), "labelled at 100x200.*EXIF"),
    (beside("val", x_json=coco().replace("broken", "")), "class name '' is empty"),
    (beside("val", a_xml=voc(size=(400, 200))), r"a\.xml was labelled at 400x200.*resizing"),
    (beside("val", a_xml=voc(xmin="left")), r"a\.xml:3: <bndbox> needs a number"),
    (beside("val", a_xml=voc(xmin=70)), r"a\.xml:3: the box has no area"),
    (beside("val", a_xml=voc(name="")), r"a\.xml:3: .*no <name>"),
    (beside("val", a_xml=voc(), b_xml=voc(name="a & b")), r"b\.xml:3: not well-formed"),
    (beside("val", a_xml='<!DOCTYPE a [<!ENTITY e "x">]>' + voc()), "declares entities"),
]


@pytest.mark.parametrize(("files", "message"), BAD, ids=[message for _, message in BAD])
def test_bad_input_is_named(write, files, message):
    with pytest.raises(InputError, match=message):
        load_dataset(write(files)).split("val")


def test_a_small_overhang_is_clipped(write):
    image = load_dataset(write(yolo(labels="0 .5 .5 1.04 1"))).split("valid")[0]
    assert image.boxes_xyxy.tolist() == [[0, 0, 200, 100]]


def test_class_names_stay_text(write):
    dataset = load_dataset(write(yolo("val: images/val\nnames: [no, 010, 绝缘子]")))
    assert dataset.class_names == ("no", "010", "绝缘子")


def test_classes_are_matched_by_name_or_refused(write):
    dataset = load_dataset(write(yolo()))
    reordered = dataset.for_classes(["flashover", "Broken", "insulator"])
    assert reordered.split("val")[0].class_ids.tolist() == [2, 1]
    assert reordered.split("val")[0].unlabelled_ids == {0}
    again = reordered.for_classes(["insulator", "flashover", "broken"])
    assert (again.split("val")[0].class_ids.tolist(), again.unlabelled) == ([0, 2], {"flashover"})
    with pytest.raises(InputError, match="class 'broken' is not among the model's"):
        dataset.for_classes(["insulator", "defect"])
    renamed = dataset.for_classes(["defect"], {"broken": "defect", "insulator": ""})
    assert renamed.split("val")[0].boxes_xyxy.round().tolist() == BOXES[1:]


def test_a_set_can_declare_a_class_unlabelled(write):
    dataset = load_dataset(write(yolo("val: images/val\nunlabelled: [broken]\n" + NAMES)))
    assert dataset.for_classes(["broken", "insulator"]).split("val")[0].unlabelled_ids == {0}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(st.data())
def test_a_damaged_file_gives_sound_boxes_or_a_message(write, tmp_path, data):
    layout, name = data.draw(
        st.sampled_from(
            [
                ("ultralytics", "data.yaml"),
                ("ultralytics", "labels/val/a.txt"),
                ("coco", "annotations/instances_val2017.json"),
                ("voc", "Annotations/a.xml"),
            ]
        )
    )
    text = LAYOUTS[layout][name]
    start = data.draw(st.integers(0, len(text)))
    insert = data.draw(
        st.sampled_from(["", "-", "9", "e9", "[", "null", '"', "\n", "<", ": ", "é"])
    )
    damaged = text[:start] + insert + text[start + data.draw(st.integers(0, 4)) :]
    root = write({**LAYOUTS[layout], name: damaged}, tmp_path / layout)
    with contextlib.suppress(InputError):
        for image in load_dataset(root).split("val"):
            low, high = image.boxes_xyxy[:, :2], image.boxes_xyxy[:, 2:]
            assert ((low >= 0) & (low < high) & (high <= (200, 100))).all()


def test_the_real_closeups(insulator_data):
    images = load_dataset(insulator_data / "closeups").split("val")
    assert np.bincount(np.concatenate([i.class_ids for i in images])).tolist() == [45, 24, 48]
