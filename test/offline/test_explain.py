import numpy as np
import pytest

torch = pytest.importorskip("torch")

from insulator_detector.offline.explain import grad_cam  # noqa: E402
from insulator_detector.offline.networks.heads import STRIDES  # noqa: E402
from insulator_detector.offline.networks.network import Network  # noqa: E402


class Colours(torch.nn.Module):
    def forward(self, images):
        saturated = images - images.amin(1, keepdim=True)
        return [torch.nn.functional.avg_pool2d(saturated, stride) for stride in (4, *STRIDES)]


class Finest(torch.nn.Module):
    def forward(self, level, x):
        logits = 10 * x.flatten(2).transpose(1, 2) - (7 if level == 0 else 20)
        return torch.zeros(*logits.shape[:2], 4, 16), logits


class Last(torch.nn.Module):
    def forward(self, maps):
        return maps[1:]


@pytest.fixture(scope="module")
def network():
    """Sees insulators in red, breaks in green and flashovers in blue."""
    network = Network("yolo11n")
    network.backbone, network.neck, network.head = Colours(), Last(), Finest()
    return network


@pytest.fixture
def photo():
    """Twice the network's size, and letterboxed: red, faint red, and green squares."""
    photo = np.zeros((600, 1280, 3), np.uint8)
    photo[100:200, 100:200, 2] = 255
    photo[400:500, 100:200, 2] = 128
    photo[300:400, 900:1000, 1] = 255
    return photo


@pytest.mark.parametrize("local", [False, True])
def test_each_class_is_hot_on_its_own_evidence(network, photo, local):
    explained = grad_cam(network, photo, 0.5, local=local)
    red, green = explained["insulator"].heat, explained["broken"].heat
    assert red.shape == (300, 640)
    assert (red[75, 75], red[175, 475]) == pytest.approx((1, 0), abs=0.01)
    assert (green[75, 75], green[175, 475]) == pytest.approx((0, 1), abs=0.01)
    assert red[225, 75] == pytest.approx(0 if local else 0.5, abs=0.01)
    assert set(explained["broken"].found.class_ids) == {1}


def test_a_class_that_is_not_found_has_no_heat(network, photo):
    explained = grad_cam(network, photo, 0.5)["flashover"]
    assert len(explained.found) == 0
    assert not explained.heat.any()
