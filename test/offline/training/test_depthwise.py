from copy import deepcopy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from insulator_detector.offline.training.depthwise import quicken_depthwise


def results(conv, x):
    x = x.clone().requires_grad_()
    y = conv(x)
    y.backward(torch.randn(y.shape, generator=torch.Generator().manual_seed(0)).to(y.dtype))
    return [y, x.grad, *(parameter.grad for parameter in conv.parameters())]


@given(
    size=st.sampled_from([1, 3, 5, 7, 9]),
    stride=st.integers(1, 2),
    shape=st.tuples(st.integers(1, 3), st.integers(2, 9), st.integers(1, 12), st.integers(1, 12)),
    bias=st.booleans(),
    frozen=st.booleans(),
)
def test_results_and_gradients_are_pytorchs(size, stride, shape, bias, frozen):
    torch.manual_seed(0)
    plain = nn.Conv2d(shape[1], shape[1], size, stride, size // 2, groups=shape[1], bias=bias)
    plain.weight.requires_grad_(not frozen)
    quicken_depthwise(quick := deepcopy(plain))
    x = torch.randn(shape).contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(results(quick, x), results(plain, x), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("size", "stride"), [(7, 1), (3, 2)])
def test_they_are_ours_and_as_exact_in_bfloat16(size, stride):
    plain = nn.Conv2d(16, 16, size, stride, size // 2, groups=16, bias=False)
    quicken_depthwise(quick := deepcopy(plain))
    x = torch.randn(4, 16, 20, 20)
    with torch.autocast("cpu", torch.bfloat16):
        ours = results(quick, x)
    assert (ours[0].grad_fn.name(), ours[0].dtype) == ("_DepthwiseBackward", torch.bfloat16)
    for got, exact in zip(ours, results(plain, x), strict=True):
        assert (got - exact).norm() < 0.02 * exact.norm()
