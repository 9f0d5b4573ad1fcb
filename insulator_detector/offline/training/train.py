"""Training from start to end. The same call again resumes a run that was cut short."""

import hashlib
import logging
import os
import pickle
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer, seed_everything
from lightning.pytorch.plugins import TorchCheckpointIO

from insulator_detector.atomic import write_atomically
from insulator_detector.detection.detections import INSULATOR_CLASSES, Role
from insulator_detector.errors import DetectorError, InputError
from insulator_detector.evaluation.datasets import load_dataset
from insulator_detector.offline.networks.network import PRETRAINED, Network
from insulator_detector.offline.networks.reclass import with_classes
from insulator_detector.offline.weights import find_weights, load_weights

from .data import TrainingData, choose_classes, gather, leaked_photos
from .learner import Learner
from .recipe import Recipe
from .run_folder import RunFolder
from .supervisor import Supervisor

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DataOptions:
    """The data sets of a run, and the roles of classes that are new."""

    paths: Sequence[Path]
    roles: Mapping[str, Role] = field(default_factory=dict)
    allow_leaks: bool = False


@dataclass(frozen=True)
class Hardware:
    """`devices` counts GPUs, or else CPU processes; `workers` counts loaders for each."""

    devices: int = 1
    workers: int | None = None


def read_data(options: DataOptions, recipe: Recipe) -> TrainingData:
    """The sets under the class list that the recipe's network will have, after the leak check."""
    datasets = [load_dataset(path) for path in options.paths]
    known = load_weights(recipe.start).classes if recipe.start else INSULATOR_CLASSES
    classes = choose_classes(datasets, known, options.roles)
    if leaked := leaked_photos(datasets):
        log.warning(
            "training photos with a twin in val or test: %d, such as %s (`audit` lists them). %s",
            len(leaked),
            min(leaked),
            "Scores will flatter the model." if options.allow_leaks else "They are left out.",
        )
    return gather(datasets, classes, recipe, set() if options.allow_leaks else leaked)


def train(data: TrainingData, recipe: Recipe, out: Path, hardware: Hardware) -> RunFolder:
    """Train into the folder `out`, whose `best` weights are the result."""
    folder = RunFolder(out)
    with folder.claim(recipe, fingerprint(data, recipe, hardware)):
        if not folder.finished:
            held = [f"{image.path.resolve()}\n" for pool in data.pools for image in pool.set_aside]
            if held:
                write_atomically(out / "set_aside.txt", "".join(held).encode())
            _fit(data, recipe, folder, hardware)
        if not folder.finished:
            raise InputError(
                "training diverged: lower the recipe's learning_rate, and start again in a new "
                "folder"
            )
        folder.checkpoint.unlink(missing_ok=True)
    return folder


def _fit(data: TrainingData, recipe: Recipe, folder: RunFolder, hardware: Hardware) -> None:
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    seed_everything(recipe.seed, verbose=False)
    resume = folder.checkpoint if folder.checkpoint.exists() else None
    if resume:
        log.info("resuming from %s", resume)
    on_gpu = torch.cuda.is_available()
    if on_gpu and hardware.devices > torch.cuda.device_count():
        raise InputError(f"there are {torch.cuda.device_count()} GPUs: lower --devices")
    # On a CPU, loaders would only take cores from the network.
    spare = min(8, (os.cpu_count() or 1) // hardware.devices - 1) if on_gpu else 0
    learner = Learner(
        _student(data, recipe, resuming=resume is not None),
        _teacher(data, recipe),
        data,
        recipe,
        spare if hardware.workers is None else hardware.workers,
    )
    trainer = Trainer(
        accelerator="cuda" if on_gpu else "cpu",
        devices=hardware.devices,
        strategy="ddp_spawn" if hardware.devices > 1 else "auto",
        precision=_precision(recipe, on_gpu),
        max_epochs=-1,
        accumulate_grad_batches=recipe.batches_per_update(hardware.devices),
        callbacks=[Supervisor(folder)],
        plugins=[_AtomicCheckpoints()],
        benchmark=on_gpu,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        use_distributed_sampler=False,
        default_root_dir=folder.path,
    )
    with warnings.catch_warnings():
        # Lightning's advice on workers and on resuming within an epoch does not apply here.
        warnings.filterwarnings("ignore", module="lightning")
        try:
            trainer.fit(learner, ckpt_path=resume, weights_only=True)
        except SystemExit as stop:
            # Lightning exits without a word on Ctrl-C, and on SIGTERM as if it had succeeded.
            raise DetectorError(
                f"training in {folder.path} was stopped unfinished: the same command resumes it"
            ) from stop
        except torch.OutOfMemoryError as error:
            raise DetectorError(
                "the GPU's memory is too small: lower `batch` in the recipe's phases"
            ) from error


class _AtomicCheckpoints(TorchCheckpointIO):
    """Lightning's own goes by way of /tmp, and from another disk a kill would leave half a file."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        content = BytesIO()
        torch.save(checkpoint, content)
        write_atomically(Path(path), content.getvalue())

    def load_checkpoint(self, path: str | Path, *args: Any, **options: Any) -> dict[str, Any]:
        try:
            return super().load_checkpoint(path, *args, **options)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise InputError(
                f"{path} is damaged: start a new run --from the last.safetensors beside it"
            ) from error


def _student(data: TrainingData, recipe: Recipe, *, resuming: bool) -> Network:
    names = {each.name for each in data.classes}
    ours = [each.name for each in INSULATOR_CLASSES]
    if (recipe.rendered or recipe.augmentation.erase_disc) and not names.issuperset(ours):
        raise InputError(
            f"rendered frames and erased discs need the classes {', '.join(ours)}: "
            "set rendered and erase_disc to 0 in the recipe"
        )
    if recipe.start:
        return with_classes(load_weights(recipe.start), data.classes)
    if resuming or not recipe.pretrained or recipe.model not in PRETRAINED:
        return Network(recipe.model, data.classes)
    log.info("%s starts from ImageNet weights, which come from Hugging Face", recipe.model)
    try:
        return Network(recipe.model, data.classes, pretrained=True)
    except Exception as error:  # The hub's client passes on each HTTP library's own errors.
        raise DetectorError(
            f"the ImageNet weights of {recipe.model} could not be downloaded "
            f"({type(error).__name__}): connect to the internet, fine-tune with --from "
            "mobile-yolo, or set `pretrained: false` in the recipe"
        ) from error


def _teacher(data: TrainingData, recipe: Recipe) -> Network | None:
    if recipe.distillation.teacher is None:
        return None
    teacher = load_weights(recipe.distillation.teacher)
    if missing := {c.name for c in data.classes} - {c.name for c in teacher.classes}:
        raise InputError(
            f"the teacher does not know {', '.join(sorted(missing))}: "
            "train it on these classes first, or train without one"
        )
    return with_classes(teacher, data.classes).requires_grad_(False)


def _precision(recipe: Recipe, on_gpu: bool) -> Any:
    if recipe.precision != "auto":
        return recipe.precision
    if on_gpu:
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return "bf16-mixed" if native else "16-mixed"
    # Without the instructions, bfloat16 is emulated and slower than FP32.
    return "bf16-mixed" if torch.cpu._is_avx512_bf16_supported() else "32-true"


def fingerprint(data: TrainingData, recipe: Recipe, hardware: Hardware) -> dict[str, object]:
    """What must be the same, beside the recipe, for a run to resume."""
    digest = hashlib.sha256()
    for image in (image for pool in data.pools for image in (*pool.train, *pool.val)):
        digest.update(os.fsencode(image.path.name))
        digest.update(image.boxes_xyxy.tobytes() + image.class_ids.tobytes())
    weights = [find_weights(name) for name in (recipe.start, recipe.distillation.teacher) if name]
    return {
        "weights_sha256": [hashlib.sha256(path.read_bytes()).hexdigest() for path in weights],
        "classes": {each.name: each.role for each in data.classes},
        "training_photos": [len(pool.train) for pool in data.pools],
        "names_and_labels_sha256": digest.hexdigest(),
        "devices": hardware.devices,
    }
