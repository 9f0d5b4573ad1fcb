"""A picture stored in the model file with what the trained network gave for it.

A runtime can load a model and still compute nonsense: an FP16 overflow, a wrong layer fusion.
Replaying the answer at start finds that on the ground. It compares the graph's raw candidates
as logits, before any threshold, so it also bites on a model that detects nothing yet.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.letterbox import PAD_GREY, InputShape
from insulator_detector.errors import BackendError, InputError

Precision = Literal["fp32", "fp16", "int8"]
Outputs = tuple[NDArray[np.float32], NDArray[np.float32]]
# `images` (N, H, W, 3) to `boxes` (N, K, 4) and `scores` (N, K, classes).
Graph = Callable[[NDArray[np.uint8]], Outputs]

_RECORDED = 16
# Rounding may move a few candidates to a neighbouring anchor; a fault moves most.
_MAY_DIFFER = 0.25


@dataclass(frozen=True)
class _Tolerance:
    logit: float
    # A box edge may move by a pixel plus this share of the box's longer side.
    box_share: float


_TOLERANCES = {
    "fp32": _Tolerance(0.05, 0.02),
    "fp16": _Tolerance(0.25, 0.05),
    "int8": _Tolerance(1.5, 0.25),
}
# Against a quantised graph's own answer, runtimes differ only in how near ties are rounded.
_SAME_BYTES = _Tolerance(0.6, 0.1)


@dataclass(frozen=True)
class Candidate:
    """One of the best candidates, with the class that it scores highest for."""

    box_xyxy: tuple[float, float, float, float]
    class_id: int
    logit: float


@dataclass(frozen=True)
class Answer:
    """The best candidates at one input size, best first."""

    height: int
    width: int
    candidates: tuple[Candidate, ...]


@dataclass(frozen=True)
class KnownAnswer:
    """A lossless picture, and the answer at each size that the model runs at."""

    picture_png: bytes
    answers: tuple[Answer, ...]
    quantised: bool = False
    """Whether the answers are the INT8 graph's own, and not those of its float parent."""


def record_known_answer(
    graph: Graph, picture: NDArray[np.uint8], shapes: Iterable[InputShape]
) -> KnownAnswer:
    """Record what `graph`, the reference, gives for a small BGR picture (about 192x320)."""
    answers = []
    for height, width in dict.fromkeys((shape.height, shape.width) for shape in shapes):
        boxes, scores = graph(_as_input(picture, InputShape(height, width)))
        if not (np.isfinite(boxes).all() and np.isfinite(scores).all()):
            raise InputError("the network gives NaN or infinity; export weights from a sound run")
        logits = _logits(scores[0])
        candidates = []
        for index in np.argsort(-logits.max(axis=1), kind="stable")[:_RECORDED]:
            x1, y1, x2, y2 = (round(float(edge), 2) for edge in boxes[0, index])
            class_id, logit = int(logits[index].argmax()), round(float(logits[index].max()), 4)
            candidates.append(Candidate((x1, y1, x2, y2), class_id, logit))
        answers.append(Answer(height, width, tuple(candidates)))
    return KnownAnswer(cv2.imencode(".png", picture)[1].tobytes(), tuple(answers))


def check_known_answer(
    known: KnownAnswer, graph: Graph, shape: InputShape, precision: Precision
) -> None:
    """Raise BackendError unless `graph` reproduces the answer in every image of the batch."""
    picture = cv2.imdecode(np.frombuffer(known.picture_png, np.uint8), cv2.IMREAD_COLOR)
    if picture is None:
        raise InputError("the model's known-answer picture is damaged; copy or export it again")
    answer = next(a for a in known.answers if (a.height, a.width) == (shape.height, shape.width))
    allowed = _SAME_BYTES if known.quantised else _TOLERANCES[precision]
    for boxes, scores in zip(*graph(_as_input(np.asarray(picture), shape)), strict=True):
        difference = _difference(answer, boxes, scores, allowed)
        if difference:
            raise BackendError(f"the model's known answer at {shape} is not met: {difference}")


def _difference(
    answer: Answer, boxes: NDArray[np.float32], scores: NDArray[np.float32], allowed: _Tolerance
) -> str | None:
    if not (np.isfinite(boxes).all() and np.isfinite(scores).all()):
        return "the outputs hold NaN or infinity"
    logits = _logits(scores)
    ranked = np.sort(logits.max(axis=1))[::-1]
    # Sorted scores move no further than single ones, whichever anchors win a tie.
    for candidate, logit in zip(answer.candidates, ranked, strict=False):
        if abs(logit - candidate.logit) > allowed.logit:
            return f"a score's logit is {logit:.2f} instead of {candidate.logit:.2f}"
    missing = 0
    for candidate in answer.candidates:
        # The graph keeps only its best anchors, so one that ties with the last may be gone.
        if candidate.logit - ranked[-1] < allowed.logit / 4:
            continue
        x1, y1, x2, y2 = candidate.box_xyxy
        reach_px = 1 + allowed.box_share * max(x2 - x1, y2 - y1)
        near = np.abs(boxes - candidate.box_xyxy).max(axis=1) <= reach_px
        missing += not (
            abs(logits[near, candidate.class_id] - candidate.logit) <= allowed.logit
        ).any()
    if missing > _MAY_DIFFER * len(answer.candidates):
        return f"{missing} of its {len(answer.candidates)} best boxes moved or changed class"
    return None


def _as_input(picture: NDArray[np.uint8], shape: InputShape) -> NDArray[np.uint8]:
    # Pasted and not scaled, so that the input is the same under every OpenCV version.
    images = np.full(shape.nhwc, PAD_GREY, np.uint8)
    height, width = min(picture.shape[0], shape.height), min(picture.shape[1], shape.width)
    top, left = (shape.height - height) // 2, (shape.width - width) // 2
    images[:, top : top + height, left : left + width] = picture[:height, :width]
    return images


def _logits(scores: NDArray[np.float32]) -> NDArray[np.float64]:
    # Clipped, because runtimes approximate the sigmoid's far ends.
    clipped = np.clip(scores.astype(np.float64), 1e-5, 1 - 1e-3)
    logits: NDArray[np.float64] = np.log(clipped / (1 - clipped))
    return logits
