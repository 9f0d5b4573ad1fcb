import pytest
import torch

from insulator_detector.detection.detections import ObjectClass
from insulator_detector.errors import InputError
from insulator_detector.offline.networks.network import NAMES, Architecture, Network
from insulator_detector.offline.networks.reclass import with_classes
from insulator_detector.offline.networks.summary import count_gflops, count_parameters
from insulator_detector.offline.reproduction.published import FS_YOLO, LSD_YOLO

# BatchNorm folded, three classes.
FS_ROWS = (2582721, 2313237, 2122786, 2424833, 1980346, 2155349, 1983842, 1841402)
LSD_ROWS = (2582721, 2274555, 2564803, 2595331, 2256637, 2287165, 2577413, 2269247)
# The counts that match the LSD-YOLO paper leave the norms inside its LS units unfolded.
LS_UNFOLDED = 1656


@pytest.mark.parametrize(
    ("name", "parameters"), [("yolo11n", 2590409), ("fs-yolo", 1850122), ("lsd-yolo", 2275791)]
)
def test_parameter_counts_are_exact(name, parameters):
    assert count_parameters(Network(name)) == parameters


@pytest.mark.parametrize(
    ("name", "parameters", "published_gflops"),
    [
        *((n, p, f[3]) for (n, f), p in zip(FS_YOLO.ablation.items(), FS_ROWS, strict=False)),
        *((n, p, f[3]) for (n, f), p in zip(LSD_YOLO.ablation.items(), LSD_ROWS, strict=True)),
    ],
)
def test_every_ablation_row_has_its_published_size(name, parameters, published_gflops):
    network = Network(name)
    unfolded = LS_UNFOLDED * ("ls" in network.architecture.modules)
    assert count_parameters(network, folded=True) + unfolded == parameters
    assert count_gflops(network) == pytest.approx(published_gflops, abs=0.3)


@pytest.mark.parametrize("name", NAMES)
def test_every_parameter_takes_part(name):
    network = Network(name)
    found = network(torch.rand(2, 3, 64, 96))
    assert found.boxes_xyxy().shape == (2, 8 * 12 + 4 * 6 + 2 * 3, 4)
    (found.boxes_xyxy().sum() + found.score_logits.sum()).backward()
    assert [key for key, value in network.named_parameters() if value.grad is None] == []


def test_boxes_are_decoded_from_cell_centres_in_strides():
    found = Network("yolo11n")(torch.rand(2, 3, 64, 64))
    sides = torch.nn.functional.one_hot(torch.tensor([1, 2, 3, 4]), 16) * 100.0
    boxes = found._replace(box_logits=sides.expand_as(found.box_logits)).boxes_xyxy()[0]
    assert boxes[1].tolist() == [12 - 8, 4 - 16, 12 + 24, 4 + 32]
    assert boxes[-1].tolist() == [48 - 32, 48 - 64, 48 + 96, 48 + 128]


def test_switching_on_all_of_a_papers_modules_gives_its_network():
    assert Architecture.named("yolo11n+scdh+cfglu+mbmsfpn").name == "fs-yolo"


@pytest.mark.parametrize("name", ["yolo12", "yolo11n+se", "yolo11n+ls+cfglu", "fs-yolo+ls"])
def test_unknown_architectures_are_refused(name):
    with pytest.raises(InputError, match=r"choose|only one"):
        Network(name)


@pytest.mark.parametrize("name", ["fs-yolo", "mobile-yolo"])
def test_known_classes_keep_their_scores_in_a_new_list(name):
    network, images = Network(name).eval(), torch.rand(1, 3, 64, 64)
    before = network(images).score_logits
    classes = [ObjectClass(n, "defect") for n in ("Flashover", "nest", "rust", "insulator")]
    after = with_classes(network, classes)(images).score_logits
    torch.testing.assert_close(after[..., [3, 0]], before[..., [0, 2]])
    assert after.shape[-1] == 4
