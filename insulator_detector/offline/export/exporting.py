"""From a network to a model file that has been run, and checked, before it takes its name."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from numpy.typing import NDArray

from insulator_detector.detection.detector import Detector
from insulator_detector.detection.graph_forms import with_fp16_rounding
from insulator_detector.detection.known_answer import (
    Outputs,
    Precision,
    check_known_answer,
    record_known_answer,
)
from insulator_detector.detection.letterbox import InputShape
from insulator_detector.detection.model_file import ModelMetadata, write_model
from insulator_detector.errors import BackendError, InputError
from insulator_detector.evaluation.runs import MIN_SCORE
from insulator_detector.offline.export.conversion import KEPT_ANCHORS, to_onnx
from insulator_detector.offline.export.int8_gate import Int8Data, check_recall
from insulator_detector.offline.export.probing import runner
from insulator_detector.offline.export.quantisation import quantise
from insulator_detector.offline.networks.heads import STRIDES
from insulator_detector.offline.networks.network import Network
from insulator_detector.offline.networks.summary import count_gflops, count_parameters
from insulator_detector.simulation.stills import render_still

# For 16:9, 3:2, 4:3, square and upright frames.
DEFAULT_SHAPES = tuple(
    InputShape(*size) for size in ((384, 640), (448, 640), (480, 640), (640, 640), (640, 448))
)
DEFAULT_THRESHOLD = 0.25
_PICTURE_SEED = 0


def export_model(
    network: Network,
    out: Path,
    *,
    precision: Precision = "fp16",
    shapes: Sequence[InputShape] = DEFAULT_SHAPES,
    thresholds: Sequence[float] | None = None,
    int8_data: Int8Data | None = None,
) -> ModelMetadata:
    """Write the model file, once a CPU runtime has reproduced the network's answer from it.

    INT8 needs `int8_data`, and is refused if it loses too many of the validation defects.
    """
    if (precision == "int8") != (int8_data is not None):
        raise InputError("INT8, and no other precision, needs photos: give both or neither")
    for shape in shapes:
        if min(shape) < 1 or shape.height % STRIDES[-1] or shape.width % STRIDES[-1]:
            raise InputError(f"the shape {shape} cannot be run: make its sides multiples of 32")
    metadata = ModelMetadata(
        name=network.architecture.name,
        classes=network.classes,
        thresholds=tuple(thresholds or [DEFAULT_THRESHOLD] * len(network.classes)),
        input_shapes=tuple(dict.fromkeys(shapes)),
        precision="fp32" if int8_data else precision,
        parameters=count_parameters(network),
        gflops=round(count_gflops(network), 3),
        known_answer=None,
    )
    anchors = min(sum(s.height * s.width // stride**2 for stride in STRIDES) for s in shapes)
    kept = min(KEPT_ANCHORS, anchors)
    graph = to_onnx(network, np.float16 if precision == "fp16" else np.float32, kept)
    picture = render_still(np.random.default_rng(_PICTURE_SEED), 320, 192, disc_px=(40, 40)).image
    known = record_known_answer(partial(reference_outputs, network, kept), picture, shapes)
    metadata = replace(metadata, known_answer=known)

    with TemporaryDirectory() as folder:
        trial = Path(folder) / out.name
        write_model(trial, graph, metadata)
        detector = _verified(trial)
        if precision == "fp16":
            with _refusing():
                check_known_answer(known, runner(with_fp16_rounding(graph)), shapes[0], precision)
        if int8_data:
            graph = quantise(graph, int8_data.calibration_inputs(shapes))
            own = replace(record_known_answer(runner(graph), picture, shapes), quantised=True)
            metadata = replace(metadata, precision="int8", known_answer=own)
            write_model(trial, graph, metadata)
            measured = check_recall(detector, _verified(trial), int8_data)
            metadata = replace(metadata, accuracy={"int8_gate": measured})
    write_model(out, graph, metadata)
    return metadata


@torch.no_grad()
def reference_outputs(network: Network, kept: int, images: NDArray[np.uint8]) -> Outputs:
    """What the graph should give, from the network's own `forward`."""
    dtype = next(network.parameters()).dtype
    # As `network_input`, whose division is FP32 whatever the network's type.
    pixels = torch.from_numpy(images).flip(3).permute(0, 3, 1, 2).to(dtype) / 255
    head, class_logits = network.head, []
    convs = {head.outputs(level)[1] for level in range(len(STRIDES))}
    hooks = [conv.register_forward_hook(lambda _, __, y: class_logits.append(y)) for conv in convs]
    try:
        predictions = network.eval()(pixels)
    finally:
        for hook in hooks:
            hook.remove()
    best = torch.cat([y.amax(1).flatten(1) for y in class_logits], 1).topk(kept).indices[..., None]
    boxes, logits = (
        x.take_along_dim(best, 1) for x in (predictions.boxes_xyxy(), predictions.score_logits)
    )
    return boxes.numpy(), logits.sigmoid().numpy()


def _verified(path: Path) -> Detector:
    backend = "openvino" if find_spec("openvino") else "onnxruntime"
    with _refusing():
        return Detector(path, backend=backend, min_score=MIN_SCORE, second_look=False)


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except BackendError as error:
        raise BackendError(
            f"nothing was written, as the export failed its check ({error.__cause__ or error}); "
            "if the precision is fp16 or int8, try a higher one"
        ) from error
