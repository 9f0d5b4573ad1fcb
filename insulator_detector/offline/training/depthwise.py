"""Quick gradients of depthwise convolutions on a CPU.

oneDNN has fast kernels for their forward pass, but falls back to a general one for the weight
gradient of kernels above 3x3, and for the input gradient at a stride. That takes about half of a
training step. Both gradients are depthwise convolutions themselves, and are computed so here.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad


def quicken_depthwise(network: nn.Module) -> None:
    """Change how the network's gradients are computed. Its results and weights stay the same."""
    for conv in network.modules():
        if isinstance(conv, nn.Conv2d) and conv.groups == conv.in_channels == conv.out_channels:
            size, stride = conv.kernel_size[0], conv.stride[0]
            if size >= (3 if stride > 1 else 5) and conv.padding == (size // 2,) * 2:
                conv.forward = partial(_forward, conv)  # type: ignore[method-assign]


def _forward(conv: nn.Conv2d, x: Tensor) -> Tensor:
    kind = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
    y: Tensor = _Depthwise.apply(x.to(kind), conv.weight.to(kind), conv.stride[0])
    return y if conv.bias is None else y + conv.bias.to(kind)[:, None, None]


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride = stride
        return conv2d(x, weight, None, stride, weight.shape[2] // 2, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        x, weight = ctx.saved_tensors
        margin, channels = weight.shape[2] // 2, len(weight)
        if ctx.stride > 1:
            spread = torch.zeros_like(x)
            spread[:, :, :: ctx.stride, :: ctx.stride] = gradient
            gradient = spread
        of_input = conv2d(gradient, weight.flip(2, 3), padding=margin, groups=channels)
        if not ctx.needs_input_grad[1]:
            return of_input, None, None
        # The batch becomes one tall picture, over which the gradient slides as the kernel.
        tall = pad(x.permute(0, 2, 3, 1), (0, 0, *(margin,) * 4)).flatten(0, 1)
        kernel = pad(gradient.permute(0, 2, 3, 1), (0, 0, 0, 0, 0, 2 * margin)).flatten(0, 1)
        of_weight = conv2d(
            tall[None].permute(0, 3, 1, 2),
            kernel[: -2 * margin].permute(2, 0, 1)[:, None],
            groups=channels,
        )
        return of_input, of_weight.transpose(0, 1), None
