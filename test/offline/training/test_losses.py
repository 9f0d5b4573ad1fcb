import pytest
import torch
from torchvision.ops import complete_box_iou, generalized_box_iou

from insulator_detector.offline.networks.network import Network
from insulator_detector.offline.training import losses
from insulator_detector.offline.training.assignment import assign
from insulator_detector.offline.training.distillation import Distiller
from insulator_detector.offline.training.recipe import Distillation
from insulator_detector.offline.training.samples import Batch

STRING, DEFECT, SPECK = [20.0, 4, 50, 92], [26.0, 40, 46, 58], [69.0, 69, 73, 73]


def batch_of(boxes, class_ids, labelled=(True, True, True)):
    """Two images, the first of which is empty."""
    ids = torch.tensor(class_ids, dtype=torch.long)
    flags = torch.tensor([labelled] * 2)
    return Batch(None, flags, torch.tensor(boxes).view(-1, 4), ids, torch.ones_like(ids))


@pytest.fixture
def predictions():
    torch.manual_seed(0)
    found = Network("yolo11n")(torch.rand(2, 3, 96, 96))
    boxes, scores = (x.detach().requires_grad_() for x in found[:2])
    return found._replace(box_logits=boxes, score_logits=scores)


def test_overlaps_equal_torchvision():
    corners = torch.rand(2, 50, 4, generator=torch.Generator().manual_seed(0)) * 50 + 2
    a, b = torch.cat([corners[..., :2], corners[..., :2] + corners[..., 2:]], -1)
    torch.testing.assert_close(losses.generalised_iou(a, b), generalized_box_iou(a, b).diag())
    torch.testing.assert_close(
        losses.complete_iou(a, b), complete_box_iou(a, b).diag(), atol=1e-3, rtol=0
    )


def test_every_box_gets_anchors_of_its_own(predictions):
    batch = batch_of([STRING, DEFECT, SPECK], [0, 1, 2])
    assigned = assign(predictions, batch)
    taken = assigned.anchor_ids[assigned.positive]
    assert assigned.positive.any(1).all()
    assert len(taken.unique()) == len(taken)
    centres = predictions.centres_xy[assigned.anchor_ids[1][assigned.positive[1]]]
    assert ((centres > batch.boxes_xyxy[1, :2]) & (centres < batch.boxes_xyxy[1, 2:])).all()
    torch.testing.assert_close(assigned.alignment.amax(1), assigned.iou.amax(1))


@pytest.mark.parametrize("kind", ["yolo", "gfl"])
def test_descending_the_loss_finds_the_boxes(predictions, kind):
    batch = batch_of([STRING, DEFECT], [0, 1])
    optimiser = torch.optim.Adam(predictions[:2], 0.3)
    for _ in range(150):
        optimiser.zero_grad()
        sum(losses.detection_losses(predictions, batch, kind).values()).backward()
        optimiser.step()
    scores, best = predictions.score_logits[1].sigmoid().max(0)
    torch.testing.assert_close(
        predictions.boxes_xyxy()[1, best[:2]], batch.boxes_xyxy, atol=2, rtol=0
    )
    assert scores[:2].min() > 0.7
    assert max(scores[2], predictions.score_logits[0].sigmoid().max()) < 0.1


@pytest.mark.parametrize("kind", ["yolo", "gfl"])
def test_an_unlabelled_class_is_not_pushed_down_in_an_empty_batch(predictions, kind):
    batch = batch_of([], [], labelled=(True, False, True))
    sum(losses.detection_losses(predictions, batch, kind).values()).backward()
    pushed = predictions.score_logits.grad.sum((0, 1)) > 0
    assert pushed.tolist() == [True, False, True]
    assert predictions.box_logits.grad.eq(0).all()


def test_distillation_draws_a_student_to_its_teacher(predictions):
    network = Network("yolo11n")
    distiller = Distiller(network, network, Distillation())
    teacher = predictions._replace(
        box_logits=2 * torch.randn_like(predictions.box_logits),
        score_logits=2 * torch.randn_like(predictions.score_logits),
        maps=[x.detach() for x in predictions.maps],
    )
    student = predictions._replace(maps=teacher.maps)
    optimiser = torch.optim.Adam([{"params": student[:2], "lr": 0.3}], 0.01)
    optimiser.add_param_group({"params": distiller.parameters()})
    history = []
    for _ in range(100):
        optimiser.zero_grad()
        history.append(distiller(student, teacher))
        sum(history[-1].values()).backward()
        optimiser.step()
    assert all(history[-1][name] < 0.1 * first for name, first in history[0].items())
