"""Watches a run: shows progress, validates, saves, and ends it when it is spent or diverges."""

import math
import sys
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from tqdm import tqdm

from insulator_detector.offline.weights import save_weights

from .learner import Learner
from .run_folder import Row, RunFolder, fitness
from .validation import validate

CHECKPOINT_SECONDS = 120.0


class Supervisor(Callback):
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder

    def on_train_start(self, trainer: Trainer, learner: LightningModule) -> None:
        assert isinstance(learner, Learner)
        # A kill can fall between a row and its checkpoint; the steps that follow are done again.
        self._rows = [row for row in self._folder.rows() if row["steps"] <= learner.steps]
        self._losses: list[dict[str, torch.Tensor]] = []
        self._saved_at_s, self._validated = learner.seconds, self._due(learner)
        self._bar = tqdm(
            total=100,
            initial=100 * learner.progress,
            desc=learner.network.architecture.name,
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
            disable=None if trainer.is_global_zero else True,
        )

    def on_train_batch_end(
        self, trainer: Trainer, learner: LightningModule, outputs: Any, batch: Any, _: int
    ) -> None:
        assert isinstance(learner, Learner)
        learner.finish_step(batch)
        self._losses.append({name: value for name, value in outputs.items() if name != "loss"})
        self._bar.update(100 * learner.progress - self._bar.n)
        validating = self._due(learner) > self._validated
        if validating or learner.seconds - self._saved_at_s > CHECKPOINT_SECONDS:
            if not trainer.strategy.reduce_boolean_decision(math.isfinite(outputs["loss"])):
                # An error raised in one of several processes would arrive as a traceback.
                trainer.should_stop = True
                return
            if validating and trainer.is_global_zero:
                self._validate(learner)
            if validating:
                self._losses, self._validated = [], self._due(learner)
            if learner.progress < 1:
                trainer.save_checkpoint(self._folder.checkpoint)
            self._saved_at_s = learner.seconds
        trainer.should_stop = learner.progress >= 1

    def on_train_end(self, trainer: Trainer, learner: LightningModule) -> None:
        self._bar.close()

    @staticmethod
    def _due(learner: Learner) -> int:
        return int(learner.progress * learner.recipe.validations)

    def _validate(self, learner: Learner) -> None:
        # Tuning kernels for shapes that are seen only here would cost more than it saves.
        with torch.backends.cudnn.flags(enabled=True, benchmark=False):
            accuracy = validate(learner.average, learner.data, learner.recipe.image_size)
        row: Row = {
            "progress": learner.progress,
            "steps": learner.steps,
            "samples": learner.samples,
            "minutes": learner.seconds / 60,
            "val/mAP50": accuracy.map50,
            "val/mAP50-95": accuracy.map50_95,
        }
        for each, ap50 in zip(learner.data.classes, accuracy.ap50, strict=True):
            row[f"val/{each.name} AP50"] = float(ap50)
        for name in self._losses[0]:
            row[f"loss/{name}"] = torch.stack([step[name] for step in self._losses]).mean().item()
        if all(fitness(row) >= fitness(earlier) for earlier in self._rows):
            save_weights(learner.average, self._folder.best)
        save_weights(learner.average, self._folder.last)
        self._rows.append(row)
        self._folder.write_rows(self._rows)
        self._folder.draw_curves()
        # Not through logging, which the processes of several devices start without.
        self._bar.write(
            f"{learner.progress:4.0%}  {row['minutes']:.1f} min  {learner.samples} samples  "
            f"val mAP50 {accuracy.map50:.3f}  mAP50-95 {accuracy.map50_95:.3f}",
            file=sys.stderr,
        )
