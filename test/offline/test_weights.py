import pytest
import torch
from safetensors.torch import save_file

from insulator_detector.detection.detections import ObjectClass
from insulator_detector.errors import InputError
from insulator_detector.offline import weights
from insulator_detector.offline.networks.network import Network
from insulator_detector.resources import MODELS_DIR


def test_round_trip_keeps_classes_and_outputs(tmp_path):
    classes = (ObjectClass("Isolator ä", "asset"), ObjectClass("nest", "defect"))
    network, images = Network("yolo11n+scdh", classes).eval(), torch.rand(1, 3, 64, 64)
    weights.save_weights(network, tmp_path / "a.safetensors")
    loaded = weights.load_weights(tmp_path / "a.safetensors")
    assert (loaded.classes, loaded.architecture) == (classes, network.architecture)
    torch.testing.assert_close(loaded(images)[:2], network(images)[:2], atol=5e-3, rtol=0)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-100]),
        lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"),
        lambda path: torch.save({"weight": torch.ones(1)}, path),
        lambda path: save_file({"weight": torch.ones(1)}, path),
    ],
    ids=["empty", "cut", "lfs pointer", "pickle", "foreign"],
)
def test_other_files_are_refused(tmp_path, spoil):
    path = tmp_path / "a.safetensors"
    weights.save_weights(Network("yolo11n"), path)
    spoil(path)
    with pytest.raises(InputError, match=r"damaged, or is not weights|is a Git LFS pointer"):
        weights.load_weights(path)


def test_a_later_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(weights, "FORMAT_VERSION", weights.FORMAT_VERSION + 1)
        weights.save_weights(Network("yolo11n"), tmp_path / "a.safetensors")
    with pytest.raises(InputError, match="upgrade"):
        weights.load_weights(tmp_path / "a.safetensors")


@pytest.mark.parametrize("path", sorted(MODELS_DIR.rglob("*.safetensors")), ids=lambda p: p.name)
def test_stored_weights_open(path):
    assert weights.load_weights(path).architecture.name == path.stem
