import pytest
import torch
from torch import nn

from insulator_detector.offline.training.muon import Muon, is_matrix


@pytest.mark.parametrize("shape", [(16, 8, 3, 3), (40, 8, 1, 1), (12, 30)])
def test_a_kernel_moves_as_under_pytorchs_muon_and_a_gain_as_under_adamw(shape):
    torch.manual_seed(0)
    start = torch.randn(shape) / 10
    kernel, gain = nn.Parameter(start.clone()), nn.Parameter(torch.ones(5))
    matrix, other_gain = nn.Parameter(start.flatten(1).clone()), nn.Parameter(torch.ones(5))
    settings = {"lr": 0.01, "weight_decay": 0.5}
    optimisers = [
        Muon([{"params": [p], "matrices": is_matrix(p)} for p in (kernel, gain)], **settings),
        torch.optim.Muon([matrix], momentum=0.9, adjust_lr_fn="match_rms_adamw", **settings),
        torch.optim.AdamW([other_gain], **settings),
    ]
    for _ in range(4):
        kernel.grad, gain.grad = torch.randn(shape), torch.randn(5)
        matrix.grad, other_gain.grad = kernel.grad.flatten(1).clone(), gain.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    # PyTorch's works in bfloat16.
    assert (kernel.flatten(1) - matrix).norm() < 0.05 * (kernel - start).norm()
    torch.testing.assert_close(gain, other_gain)


def test_depthwise_filters_are_left_to_adamw():
    assert not is_matrix(nn.Conv2d(64, 64, 7, groups=64).weight)
