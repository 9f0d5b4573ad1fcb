"""Replacements for the blocks whose training form is slow, or overflows, once deployed.

Each computes the same function as the block's own `forward`, with fewer passes over the map.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import nn

from insulator_detector.offline.export.graph import IN_FLOAT, Value, array, group_norm
from insulator_detector.offline.networks.blocks import Attention, upsample
from insulator_detector.offline.networks.fs_blocks import Cfglu, ChannelNorm, Fuse
from insulator_detector.offline.networks.lsd_blocks import Dpcf, Ls, Tssa

# Its square leaves FP16, whose largest number is 65504, room for the shift.
_MAX_SQUARED = 200.0
# Over so few channels, a convolution takes a mean in half the time of a reduction.
_NARROW = 16


def _channel_norm(norm: nn.LayerNorm, x: Value) -> Value:
    """Channel means in FP32, with no transposes. The gain folds into the next convolution."""
    wide, width = x.to(x.graph.exact), len(norm.weight)
    if width <= _NARROW:
        mean = np.full((1, width, 1, 1), 1 / width)
        centred = wide.conv(np.eye(width)[..., None, None] - mean, doc_string=IN_FLOAT)
        variance = (centred * centred).conv(mean, np.array([norm.eps]), doc_string=IN_FLOAT)
    else:
        centred = wide - wide.op("ReduceMean", axes=[1])
        variance = (centred * centred).op("ReduceMean", axes=[1]) + norm.eps
    spread = variance.op("Sqrt")
    return (centred / spread).to(x.dtype).scaled(array(norm.weight))


def _cfglu(block: Any, x: Value) -> Value:
    """StarReLU's scale moves into the convolutions around it, such that no square overflows."""
    norm, expand, star, spread, project = block.mixer
    scale, shift = float(star.scale), float(star.shift)
    # A normalised pixel is no longer than the root of its width, which bounds what is squared.
    kernels = array(expand.weight)[..., 0, 0] * array(norm.weight)
    largest = np.linalg.norm(kernels, axis=1).max() * np.sqrt(kernels.shape[1] * abs(scale))
    outer = np.copysign(max(largest / _MAX_SQUARED, 1.0) ** 2, scale)
    wide = expand(norm(x)).affine(np.sqrt([scale / outer]), np.zeros(1)).op("Relu")
    x = x + project(spread((wide * wide + shift / outer).scaled(outer)))
    z = block.norm(x)
    y: Value = block.project(block.gate(z) * block.value(z)) + (x + z)
    return y


def _fuse(block: Fuse, maps: Sequence[Value]) -> Value:
    """The largest share folds into the next convolutions."""
    shares = array(block.shares())
    first, *rest = np.argsort(-shares)
    total: Value = maps[first]
    for index in rest:
        total = total + maps[index] * (shares[index] / max(shares[first], 1e-30))
    return total.scaled(shares[first])


def _attention(block: Any, x: Value) -> Value:
    """The products of queries and keys are unbounded, so they and their softmax are FP32."""
    key_width, value_width, exact = block.KEY_WIDTH, block.VALUE_WIDTH, x.graph.exact
    grouped = block.qkv(x).grouped(block.heads)
    query, key, value = x.graph.ops(
        "Split", 3, grouped, [key_width, key_width, value_width], axis=2
    )
    query, key = (part.reshape(0, 0, 0, -1).to(exact) for part in (query, key))
    logits = (query * key_width**-0.5).op("Transpose", perm=[0, 1, 3, 2]).op("MatMul", key)
    weights = logits.op("Softmax", axis=3).to(x.dtype).op("Transpose", perm=[0, 1, 3, 2])
    mixed = value.reshape(0, 0, 0, -1).op("MatMul", weights).op("Reshape", x.op("Shape"))
    y: Value = block.project(block.position(value.ungrouped()) + mixed)
    return y


def _ls(block: Any, x: Value) -> Value:
    """The dynamic 3x3 filter as nine shifted maps, each times one tap of every kernel."""
    conv, norm = block.taps
    by_tap = np.arange(conv.out_channels).reshape(-1, 9).T.ravel()
    taps = block.perceive(x).conv(array(conv.weight)[by_tap], array(conv.bias)[by_tap])
    gain, shift = array(norm.weight)[by_tap], array(norm.bias)[by_tap]
    taps = group_norm(taps, by_tap // 9, gain, shift, norm.eps).grouped(9)
    # Maps shift by uneven padding, and are cropped once: a slice costs TensorRT's parser 27
    # layers, and that of TensorRT 10 refuses a negative pad.
    taps, grouped, products = taps.op("Pad", [0, 0, 0, 1, 1] * 2), x.grouped(8), []
    for index, tap in enumerate(x.graph.ops("Split", 9, taps, axis=1)):
        row, column = divmod(index, 3)
        pads = [0, 0, 0, 2 - row, 2 - column, 0, 0, 0, row, column]
        products.append(grouped.op("Pad", pads) * tap)
    filtered = sum(products[1:], products[0]).op("Slice", [1, 1], [-1, -1], [3, 4])
    x = x + block.norm(filtered.ungrouped())
    y: Value = x + block.feed(x)
    return y


def _tssa(block: Any, x: Value) -> Value:
    """Sums over all positions overflow FP16, and the epsilons vanish in it: all is FP32."""
    u = block.embed(x).reshape(0, block.heads, block.HEAD_WIDTH, -1).to(x.graph.exact)
    squares = u * u
    energy = (squares / squares.op("ReduceSum", [3]).op("Max", 1e-24)).op("ReduceSum", [2])
    membership = (energy * array(block.temperature).reshape(-1, 1, 1)).op("Softmax", axis=1)
    moment = (squares * membership).op("ReduceSum", [3]) / (membership.op("ReduceSum", [3]) + 1e-8)
    mixed = (u * membership / (moment + 1.0)).to(x.dtype).op("Reshape", x.op("Shape"))
    y: Value = block.project(mixed.scaled(-1.0))
    return y


def _dpcf(block: Any, coarse: Value, fine: Value) -> Value:
    """The merging convolution takes each map with its share, the coarse one before it grows."""
    share, merge = float(block.gate.sigmoid()), block.merge
    gain = array(merge.norm.weight) / np.sqrt(array(merge.norm.running_var) + merge.norm.eps)
    from_coarse = merge.conv(block.align(coarse)).affine(share * gain, np.zeros(1))
    y: Value = merge.act(merge.norm(merge.conv(fine.scaled(1 - share))) + upsample(from_coarse))
    return y


LEAN_FORMS: dict[type[nn.Module], Callable[..., Value]] = {
    Attention: _attention,
    Cfglu: _cfglu,
    ChannelNorm: _channel_norm,
    Dpcf: _dpcf,
    Fuse: _fuse,
    Ls: _ls,
    Tssa: _tssa,
}
