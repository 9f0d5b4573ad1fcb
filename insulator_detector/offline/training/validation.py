"""A network's accuracy during training, through the Detector's own letterbox and suppression."""

import math

import torch

from insulator_detector.detection.detections import Detections, defect_mask
from insulator_detector.detection.letterbox import InputShape, letterbox
from insulator_detector.detection.suppression import suppress
from insulator_detector.evaluation.datasets import LabelledImage
from insulator_detector.evaluation.metrics import AveragePrecisions, average_precisions
from insulator_detector.evaluation.runs import MIN_SCORE
from insulator_detector.frames.photos import read_photo
from insulator_detector.offline.export.conversion import KEPT_ANCHORS
from insulator_detector.offline.networks.network import Network, network_input

from .data import TrainingData


def validate(network: Network, data: TrainingData, image_size: int) -> AveragePrecisions:
    """AP on every set's `val` photos. A class is not judged in a set that leaves it unlabelled."""
    network.eval()
    photos = [image for pool in data.pools for image in pool.val]
    found = [_detect(network, image, image_size) for image in photos]
    return average_precisions(found, photos, len(data.classes))


@torch.no_grad()
def _detect(network: Network, image: LabelledImage, image_size: int) -> Detections:
    scale = image_size / max(image.width, image.height)
    height, width = (32 * math.ceil(round(scale * s) / 32) for s in (image.height, image.width))
    canvas, placement = letterbox(read_photo(image.path), InputShape(height, width))
    device = next(network.parameters()).device
    predictions = network(network_input(torch.from_numpy(canvas)[None].to(device)))
    scores = predictions.score_logits[0].sigmoid()
    best = scores.amax(1).topk(min(KEPT_ANCHORS, len(scores))).indices
    thresholds = [
        math.inf if c in image.unlabelled_ids else MIN_SCORE for c in range(scores.shape[1])
    ]
    candidates = predictions.boxes_xyxy()[0, best].cpu().numpy(), scores[best].cpu().numpy()
    return suppress(*candidates, thresholds, placement, voting=defect_mask(network.classes))
