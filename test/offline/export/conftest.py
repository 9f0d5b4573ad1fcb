"""Networks with random weights, tuned so that every parameter matters and errors do not grow."""

import functools
from itertools import islice

import numpy as np
import pytest

torch = pytest.importorskip("torch")

ARCHITECTURES = ("yolo11n", "fs-yolo", "lsd-yolo", "mobile-yolo")
PRUNED = tuple(f"{name} pruned" for name in ARCHITECTURES[1:])


@pytest.fixture(scope="session")
def pictures():
    from insulator_detector.simulation.stills import render_still

    rng = np.random.default_rng(0)
    return np.stack([render_still(rng, 160, 96, disc_px=(20, 40)).image for _ in range(8)])


@pytest.fixture(scope="session")
def make_network(pictures):
    """Gives the same object for the same name: copy it before changing it."""
    from insulator_detector.offline.networks.network import Network, network_input
    from insulator_detector.offline.pruning.channels import Rules, layer_widths, remove_channels

    @functools.cache
    def make(name):
        torch.manual_seed(0)
        network = Network(name.split()[0]).eval()
        if name.endswith("pruned"):
            widths = layer_widths(network)
            list(islice(remove_channels(network, widths, Rules()), 60))
            assert layer_widths(network) != widths
        with torch.no_grad():
            for layer in network.modules():
                if isinstance(layer, torch.nn.BatchNorm2d):
                    layer.momentum = 1.0
                    layer.weight.fill_(0.4)
                    layer.bias.fill_(0.5)
            for key, parameter in network.named_parameters():
                if parameter.dim() < 2 or "quality" in key:
                    parameter += 0.1 * torch.randn_like(parameter)
            network.train()(network_input(torch.from_numpy(pictures)))
        return network.eval()

    return make


@pytest.fixture(params=ARCHITECTURES + PRUNED)
def network(request, make_network):
    return make_network(request.param)


@pytest.fixture
def differences():
    """Box and score differences between two outputs, each box against the nearest of the other."""

    def measure(expected, outputs):
        box_px, score = [], []
        for boxes, scores, other_boxes, other_scores in zip(*expected, *outputs, strict=True):
            apart = np.abs(boxes[:, None] - other_boxes).max(axis=2)
            box_px.append(apart.min(axis=1))
            score.append(np.abs(scores - other_scores[apart.argmin(axis=1)]) / scores.max())
        return np.concatenate(box_px), np.concatenate(score)

    return measure
