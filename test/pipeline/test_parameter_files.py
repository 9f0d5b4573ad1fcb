import pytest

from insulator_detector.errors import InputError
from insulator_detector.pipeline.parameter_files import gather_settings
from insulator_detector.resources import CONFIG_DIR

FILE = """
/car1/insulator_detector:
  ros__parameters: {model: own, min_score: 1e-2}
/**:
  ros__parameters: {model: any, threads: 2, backend: openvino, use_sim_time: true}
mavros:
  ros__parameters: {fcu_url: /dev/ttyTHS1}
"""


def test_the_shipped_files_are_read():
    assert gather_settings([], CONFIG_DIR / "uav.yaml").model == "fs-yolo"
    assert gather_settings([], CONFIG_DIR / "railway.yaml").model == "lsd-yolo"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_assignments_beat_options_which_beat_the_file(tmp_path, encoding):
    (tmp_path / "node.yaml").write_text(FILE, encoding, newline="\r\n")
    options = {"model": None, "backend": "onnxruntime", "threads": 3}
    settings = gather_settings(["threads=4"], tmp_path / "node.yaml", **options)
    assert (settings.model, settings.min_score) == ("own", 0.01)
    assert (settings.backend, settings.threads) == ("onnxruntime", 4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no ros__parameters"),
        ("model: fs-yolo", "no ros__parameters"),
        ("a: [", "not YAML"),
        ("a: !!python/object/apply:print [1]", "not YAML"),
        ("a: &a [1]\nb: *a", "alias"),
        ("/**: {ros__parameters: {modle: x}}", "did you mean model"),
        (FILE + "/car2/insulator_detector: {ros__parameters: {}}", "several detector nodes"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, text, cause):
    (tmp_path / "node.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        gather_settings([], tmp_path / "node.yaml")
