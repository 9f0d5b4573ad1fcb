"""The papers' blocks against their equations, written out the slow way."""

import itertools

import torch

from insulator_detector.offline.networks.fs_blocks import Fuse
from insulator_detector.offline.networks.heads import Head, SharedHead
from insulator_detector.offline.networks.lsd_blocks import DynamicConv, Tssa


def test_dynamic_filter():
    torch.manual_seed(0)
    x, taps = torch.randn(1, 16, 3, 4), torch.randn(1, 18, 3, 4)
    expected = torch.zeros_like(x)
    for j, row, column, t in itertools.product(range(16), range(3), range(4), range(9)):
        r, c = row + t // 3 - 1, column + t % 3 - 1
        if 0 <= r < 3 and 0 <= c < 4:
            expected[0, j, row, column] += taps[0, 9 * (j % 2) + t, row, column] * x[0, j, r, c]
    torch.testing.assert_close(DynamicConv()(x, taps), expected)


def test_token_statistics():
    torch.manual_seed(0)
    block, x = Tssa(128), torch.randn(1, 128, 2, 3)
    block.temperature.data = torch.tensor([0.5, 2.0])
    u = block.embed(x).view(2, 64, 6)
    energy = torch.nn.functional.normalize(u, dim=2).square().sum(1)
    membership = (block.temperature[:, None] * energy).softmax(0)
    moment = torch.einsum("ki,kdi->kd", membership / membership.sum(1, keepdim=True), u**2)
    mixed = -torch.einsum("kdi,ki,kd->kdi", u, membership, 1 / (1 + moment))
    torch.testing.assert_close(block(x), block.project(mixed.reshape(x.shape)))


def test_fusion_ignores_an_input_with_a_negative_weight():
    fuse = Fuse(3)
    fuse.weight.data = torch.tensor([1.0, -5.0, 3.0])
    mixed = fuse([torch.tensor(4.0), torch.tensor(100.0), torch.tensor(8.0)])
    torch.testing.assert_close(mixed, torch.tensor(28 / 4.0001))


def test_shared_head_scores_are_class_times_box_quality():
    torch.manual_seed(0)
    head, x = SharedHead([64] * 3, 3), torch.randn(1, 64, 2, 2)
    for parameter in (head.scales, *head.quality.parameters()):
        torch.nn.init.normal_(parameter)
    boxes, classes = Head.forward(head, 1, x)
    top = (boxes * head.scales[1]).softmax(-1).topk(4).values
    statistics = torch.cat([top, top.mean(-1, keepdim=True)], -1).flatten(-2)
    quality = head.quality[1].output(head.quality[1].hidden(statistics).relu()).sigmoid()
    scores = head(1, x)[1].sigmoid()
    torch.testing.assert_close(scores, classes.sigmoid() * quality, atol=0, rtol=1e-4)
