"""The end of the graph: pick the best anchors by class logit, and decode only those, in FP32."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from insulator_detector.offline.export.graph import Value, array
from insulator_detector.offline.networks.heads import BINS, STRIDES, Dgqp, SharedHead


def decode(head: Any, maps: Sequence[Value], images: Value, kept: int) -> tuple[Value, Value]:
    """Boxes (batch, kept, 4) and scores (batch, kept, classes) from the neck's maps."""
    graph = images.graph
    box_rows, class_rows = [], []
    for level, x in enumerate(maps):
        box_output, class_output = head.outputs(level)
        box_tower, class_tower = head.towers(level, x)
        scale = array(head.scales[level]) if isinstance(head, SharedHead) else np.ones(1)
        box_rows.append(_rows(box_output(box_tower).affine(scale, np.zeros(1)), 4 * BINS))
        class_rows.append(_rows(class_output(class_tower), class_output.out_channels))

    graph.scope = "decode"
    class_logits = graph.op("Concat", *class_rows, axis=1).to(graph.exact)
    # OpenVINO's TopK is ten times quicker along a tensor's last axis.
    ranking = class_logits.op("ReduceMax", axes=[2], keepdims=0)
    best = graph.ops("TopK", 2, ranking, [kept], axis=1)[1].typed(np.int64)
    rows = best.op("Unsqueeze", [2])
    scores = class_logits.op("GatherND", rows, batch_dims=1).op("Sigmoid")
    box_logits = graph.op("Concat", *box_rows, axis=1).op("GatherND", rows, batch_dims=1)
    # From here the anchors run along the last axis, where a CPU takes sixteen at a time.
    sides = _turned(box_logits.to(graph.exact)).reshape(0, 4, BINS, kept).op("Softmax", axis=2)

    anchors = _Anchors(best.op("Unsqueeze", [1]).to(graph.exact), images)
    # One product takes the four distributions to their means, with left and top negated.
    to_offsets = np.kron(np.diag([-1.0, -1.0, 1.0, 1.0]), np.arange(BINS))
    offsets = graph.op("MatMul", to_offsets, sides.reshape(0, 4 * BINS, kept))
    if isinstance(head, SharedHead):
        # Quality only lowers a score, so one left out scores below the last kept class logit.
        scores = scores * _quality(list(head.quality), sides, anchors).reshape(0, kept, 1)
    return _turned((offsets + anchors.centres_xyxy) * anchors.strides), scores


def _turned(x: Value) -> Value:
    return x.op("Transpose", perm=[0, 2, 1])


def _rows(x: Value, channels: int) -> Value:
    return x.op("Transpose", perm=[0, 2, 3, 1]).reshape(0, -1, channels)


class _Anchors:
    """Where anchors lie, worked out from their numbers, so that no grid need be built.

    Centres are counted in strides. FP32 holds every anchor number of the largest input exactly.
    """

    def __init__(self, numbers: Value, images: Value) -> None:
        shape = images.op("Shape").typed(np.int64).to(numbers.dtype)
        height, width = (shape.op("Slice", [axis], [axis + 1]) for axis in (1, 2))
        pixels = height * width
        starts = [pixels * float(share) for share in np.cumsum(np.power(STRIDES[:2], -2.0))]
        self._before = [numbers.op("Less", start).typed(bool) for start in starts]
        # Whether an anchor lies past each level, as 0 or 1.
        past = [before.op("Not").to(numbers.dtype) for before in self._before]
        self.strides = past[0] * float(STRIDES[1] - STRIDES[0]) + float(STRIDES[0])
        self.strides += past[1] * float(STRIDES[2] - STRIDES[1])
        cell = numbers - past[0] * starts[0] - past[1] * (starts[1] - starts[0]) + 0.5
        columns = width / self.strides
        row = (cell / columns).op("Floor")
        x, y = cell - row * columns, row + 0.5
        self.centres_xyxy = x.op("Concat", y, x, y, axis=1)

    def choose(self, by_level: Sequence[Value]) -> Value:
        """For each anchor, the value that belongs to its level."""
        coarser = self._before[1].op("Where", by_level[1], by_level[2])
        return self._before[0].op("Where", by_level[0], coarser)


def _quality(judges: Sequence[Any], sides: Value, anchors: _Anchors) -> Value:
    """FS-YOLO's DGQP. All three levels' judges run as one, and each anchor takes its own."""
    graph = sides.graph
    top = graph.ops("TopK", 2, sides, [Dgqp.TOP], axis=2)[0].reshape(0, 4 * Dgqp.TOP, -1)
    first = np.vstack([array(judge.hidden.weight) for judge in judges]).reshape(-1, 4, Dgqp.TOP + 1)
    # The mean of a side's top values is an input too: its weight is shared out among them.
    shared = (first[..., :-1] + first[..., -1:] / Dgqp.TOP).reshape(len(first), -1)
    hidden = graph.op("MatMul", shared, top)
    hidden += np.hstack([array(judge.hidden.bias) for judge in judges])[:, None]
    second = block_diag(*(array(judge.output.weight) for judge in judges))
    logits = graph.op("MatMul", second, hidden.op("Relu"))
    logits += np.hstack([array(judge.output.bias) for judge in judges])[:, None]
    return anchors.choose(graph.ops("Split", len(judges), logits, axis=1)).op("Sigmoid")
