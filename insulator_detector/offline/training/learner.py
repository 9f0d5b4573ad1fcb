"""One step of training, the schedule and the weight average, as a Lightning module."""

import fnmatch
import math
import time
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from itertools import count
from typing import Any

import cv2
import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.utils.data import DataLoader

from insulator_detector.errors import InputError
from insulator_detector.offline.networks.network import Network, Predictions, network_input

from .data import TrainingData
from .depthwise import quicken_depthwise
from .distillation import Distiller
from .losses import detection_losses
from .muon import Muon, is_matrix
from .recipe import Recipe
from .samples import Batch, Batches, Order

MAX_GRADIENT_NORM = 10.0


class Learner(LightningModule):
    """Trains `network`, and keeps a moving average of its weights in `average`.

    The whole run is one Lightning epoch. `progress` goes from 0 to 1 as the budget is spent.
    """

    def __init__(
        self,
        network: Network,
        teacher: Network | None,
        data: TrainingData,
        recipe: Recipe,
        workers: int,
    ) -> None:
        super().__init__()
        self.data, self.recipe, self.workers = data, recipe, workers
        self.network = _channels_last(network)
        _freeze(self.network, recipe.optimiser.frozen)
        self.average = deepcopy(self.network).requires_grad_(False)
        self.distiller = Distiller(network, teacher, recipe.distillation) if teacher else None
        # In a list, which keeps it out of checkpoints and of Lightning's train mode.
        self._teachers = [_channels_last(teacher).eval()] if teacher else []
        self.train()
        self.steps, self.samples, self.seconds = 0, 0, 0.0
        self._clock: float | None = None

    @property
    def progress(self) -> float:
        return self._progress(self.steps, self.samples)

    def _progress(self, steps: int, samples: int) -> float:
        budget = self.recipe.budget
        spent = [
            (steps, budget.steps),
            (samples / self.data.photo_count, budget.epochs),
            (self.seconds / 60, budget.minutes),
        ]
        return min(1.0, max(used / limit for used, limit in spent if limit))

    def train_dataloader(self) -> DataLoader[Batch]:
        cv2.setNumThreads(0)  # Its thread pool does not survive a fork.
        return DataLoader(
            Batches(self.data, self.recipe),
            batch_size=None,
            sampler=_Orders(self),
            num_workers=self.workers,
            multiprocessing_context="fork" if self.workers else None,
            pin_memory=self.device.type == "cuda",
        )

    def orders(self) -> Iterator[Order]:
        """The batches still to come. Workers fetch ahead, so this keeps its own counts."""
        samples = self.samples
        for step in count(self.steps):
            progress = self._progress(step, samples)
            yield Order(step, self.global_rank, progress)
            samples += self.recipe.phase_at(progress).batch * self.trainer.world_size

    def configure_optimizers(self) -> torch.optim.Optimizer:
        settings = self.recipe.optimiser
        groups: dict[tuple[float, float, bool], list[nn.Parameter]] = {}
        for name, parameter in self.named_parameters():
            if parameter.requires_grad:
                in_backbone = name.startswith("network.backbone.stages")
                factor = settings.backbone_factor if in_backbone else 1.0
                decay = settings.weight_decay if parameter.dim() > 1 else 0.0
                groups.setdefault((factor, decay, is_matrix(parameter)), []).append(parameter)
        listed = [
            {"params": parameters, "factor": factor, "weight_decay": decay, "matrices": matrices}
            for (factor, decay, matrices), parameters in groups.items()
        ]
        if settings.kind == "sgd":
            return torch.optim.SGD(listed, momentum=settings.momentum, nesterov=True, foreach=True)
        # A fused optimiser gets the gradients of FP16 training still scaled, too early to clip.
        fused = self.trainer.precision != "16-mixed"
        betas = settings.momentum, 0.99
        if settings.kind == "adamw":
            return torch.optim.AdamW(listed, betas=betas, fused=fused)
        muon = Muon(listed, betas=betas, fused=fused)
        if self.trainer.precision == "bf16-mixed":
            muon.arithmetic = torch.bfloat16
        return muon

    def on_train_start(self) -> None:
        for teacher in self._teachers:
            teacher.to(self.device)
        if self.device.type == "cpu":
            quicken_depthwise(self.network)
        self._clipped = [each for each in self.parameters() if each.requires_grad]
        self._live, self._averaged = (
            [value for value in each.state_dict().values() if value.is_floating_point()]
            for each in (self.network, self.average)
        )
        self._predict: Callable[[Tensor], tuple[Predictions, dict[str, Tensor]]] = self._forward
        if self.recipe.compile:
            # Each phase has one shape, and a graph for any shape would be slower.
            self._predict = torch.compile(self._forward, dynamic=False)

    def _forward(self, images_bgr: Tensor) -> tuple[Predictions, dict[str, Tensor]]:
        images = network_input(images_bgr)
        predictions, losses = self.network(images), {}
        if self.distiller:
            with torch.no_grad():
                taught = self._teachers[0](images)
            losses = self.distiller(predictions, taught)
        # Without the maps, a compiled graph has fewer outputs to take gradients for.
        return predictions._replace(maps=[]), losses

    def training_step(self, batch: Batch) -> dict[str, Tensor]:
        rate = self._learning_rate()
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = rate * group["factor"]
        predictions, losses = self._predict(batch.images_bgr)
        with torch.autocast(self.device.type, enabled=False):
            losses |= detection_losses(predictions, batch, self.recipe.loss)
        total = torch.stack(list(losses.values())).sum()
        if self.recipe.optimiser.sum_over:
            # Lightning averages over the devices and over the batches of an update.
            batches = self.trainer.world_size * self.trainer.accumulate_grad_batches
            total = total * len(batch.images_bgr) * batches
        return {"loss": total, **{name: value.detach() for name, value in losses.items()}}

    def _learning_rate(self) -> float:
        settings, progress = self.recipe.optimiser, self.progress
        cosine = (1 + math.cos(math.pi * progress)) / 2
        left = cosine if settings.decay == "cosine" else 1 - progress
        warmth = min(1.0, 0.01 + progress / settings.warm_up) if settings.warm_up else 1.0
        floor = settings.final_factor
        return settings.learning_rate * warmth * (floor + (1 - floor) * left)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        nn.utils.clip_grad_norm_(self._clipped, MAX_GRADIENT_NORM, foreach=True)

    def finish_step(self, batch: Batch) -> None:
        """Update the average and the counts. The clock starts after the first, slow step."""
        self.steps += 1
        self.samples += len(batch.images_bgr) * self.trainer.world_size
        keep = min(self.recipe.optimiser.average, self.steps / (self.steps + 15))
        torch._foreach_lerp_(self._averaged, self._live, 1 - keep)
        now = time.monotonic()
        # Every process must agree on the time, or they would stop at different steps.
        self.seconds += self.trainer.strategy.broadcast(now - (self._clock or now))
        self._clock = now

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["spent"] = self.steps, self.samples, self.seconds

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.steps, self.samples, self.seconds = checkpoint["spent"]


class _Orders:
    """A sampler that starts at whatever step a checkpoint has restored by then."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner

    def __iter__(self) -> Iterator[Order]:
        return self._learner.orders()


def _freeze(network: Network, patterns: Sequence[str]) -> None:
    parameters = dict(network.named_parameters())
    for pattern in patterns:
        if not (names := fnmatch.filter(parameters, pattern)):
            raise InputError(
                f"frozen holds {pattern!r}, which matches no parameter: give a pattern such as "
                "backbone.stages.0.*"
            )
        for name in names:
            parameters[name].requires_grad_(False)


def _channels_last(network: Network) -> Network:
    return network.to(memory_format=torch.channels_last)
