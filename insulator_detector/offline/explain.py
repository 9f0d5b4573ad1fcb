"""Grad-CAM: where in a photo a network finds its evidence for each class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from insulator_detector.detection.detections import Detections, defect_mask
from insulator_detector.detection.drawing import draw_detections
from insulator_detector.detection.letterbox import best_shape, letterbox
from insulator_detector.detection.suppression import suppress
from insulator_detector.errors import InputError
from insulator_detector.offline.export.exporting import DEFAULT_SHAPES
from insulator_detector.offline.networks.heads import STRIDES
from insulator_detector.offline.networks.network import Network, network_input

_CAPTION_PX = 26
_GAP_PX = 4
_MIN_PANEL_PX = 360
_WHITE = (255, 255, 255)


@dataclass(frozen=True)
class Explanation:
    """One class in one photo, at the size that the network saw the photo.

    `heat` runs from 0 to 1, and is all 0 if no anchor passed the minimum score.
    """

    photo: NDArray[np.uint8]
    found: Detections
    heat: NDArray[np.float32]


def grad_cam(
    network: Network, photo: NDArray[np.uint8], min_score: float, *, local: bool = False
) -> dict[str, Explanation]:
    """For each class, Grad-CAM of its anchors that pass `min_score`, on the neck's three maps.

    Grad-CAM gives a channel one weight for the whole map, so it also lights up whatever merely
    resembles the evidence. With `local`, each position keeps its own gradient.
    """
    canvas, placed = letterbox(photo, best_shape(DEFAULT_SHAPES, *photo.shape[:2]))
    rows = slice(placed.top, placed.top + placed.height)
    columns = slice(placed.left, placed.left + placed.width)
    unscaled = replace(placed, source_width=placed.width, source_height=placed.height)
    predictions = network.eval()(network_input(torch.from_numpy(canvas[None])).requires_grad_())
    maps, logits = predictions.maps[-len(STRIDES) :], predictions.score_logits[0]
    boxes, scores = predictions.boxes_xyxy()[0].detach(), logits.sigmoid().detach()

    explanations, voting = {}, defect_mask(network.classes)
    for class_id, object_class in enumerate(network.classes):
        only_this = np.where(np.arange(scores.shape[1]) == class_id, min_score, np.inf)
        found = suppress(
            boxes.numpy(), scores.numpy(), only_this.astype(np.float32), unscaled, voting=voting
        )
        target = logits[scores[:, class_id] >= min_score, class_id].sum()
        gradients = torch.autograd.grad(target, maps, retain_graph=True)
        if not local:
            # The sum, where the method has the mean, so that levels of any size can be added.
            gradients = tuple(each.sum((2, 3), keepdim=True) for each in gradients)
        levels = [(x.detach() * w).sum(1)[0].relu() for x, w in zip(maps, gradients, strict=True)]
        size = (canvas.shape[1], canvas.shape[0])
        heat = np.sum([cv2.resize(level.numpy(), size) for level in levels], axis=0)[rows, columns]
        heat /= max(heat.max(), np.finfo(np.float32).tiny)
        explanations[object_class.name] = Explanation(canvas[rows, columns], found, heat)
    return explanations


def common_classes(networks: Sequence[tuple[str, Network]], wanted: Sequence[str]) -> list[str]:
    """The `wanted` classes, which every network must have, or else all that they share."""
    first, *others = ([each.name for each in network.classes] for _, network in networks)
    shared = [name for name in first if all(name in other for other in others)]
    if not shared:
        raise InputError("the models have no class in common: explain them one at a time")
    if missing := [name for name in wanted if name not in shared]:
        raise InputError(f"not every model has the class {missing[0]!r}: use {', '.join(shared)}")
    return list(wanted) or shared


def side_by_side(
    networks: Sequence[tuple[str, Network]],
    photo: NDArray[np.uint8],
    class_names: Sequence[str],
    min_score: float,
    *,
    local: bool = False,
) -> NDArray[np.uint8]:
    """A sheet with a column for each titled network and a row for each class."""
    columns = []
    for title, network in networks:
        explained = grad_cam(network, photo, min_score, local=local)
        panels = [_panel(explained[name], network, f"{title}: {name}") for name in class_names]
        columns.append(np.vstack(panels))
    return np.hstack(columns)


def _panel(explanation: Explanation, network: Network, title: str) -> NDArray[np.uint8]:
    heat = explanation.heat
    colours = cv2.applyColorMap(np.asarray(255 * heat, np.uint8), cv2.COLORMAP_TURBO)
    # In grey, so that the only colour is heat; cold parts stay clear.
    grey = cv2.cvtColor(cv2.cvtColor(explanation.photo, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    opacity = np.minimum(1.5 * heat, np.float32(0.6))
    blended = np.asarray(cv2.blendLinear(grey, colours, 1 - opacity, opacity), np.uint8)
    drawn = draw_detections(blended, explanation.found, network.classes)
    right = _GAP_PX + max(_MIN_PANEL_PX - drawn.shape[1], 0)
    panel = cv2.copyMakeBorder(drawn, _CAPTION_PX, 0, 0, right, cv2.BORDER_CONSTANT, value=_WHITE)
    caption = f"{title}, {len(explanation.found) or 'none'} found"
    cv2.putText(panel, caption, (4, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (0, 0, 0), 1, cv2.LINE_AA)
    return np.asarray(panel, np.uint8)
