"""What every backend gives the Detector, and the test that it must pass first."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.known_answer import Outputs, Precision, check_known_answer
from insulator_detector.detection.letterbox import PAD_GREY, InputShape
from insulator_detector.detection.model_file import ModelFile, ModelMetadata
from insulator_detector.errors import BackendError, DetectorError


class Session(Protocol):
    """A model compiled for one input shape, with buffers of its own."""

    # (N, H, W, 3). Callers write into it, which saves a copy.
    images: NDArray[np.uint8]

    def run(self) -> Outputs:
        """Boxes and scores for `images`, valid until the next run."""


@dataclass(frozen=True)
class Compiled:
    """A model on one backend."""

    session: Callable[[InputShape], Session]
    """Gives a verified session for one of the model's shapes, which it may first have to build."""
    precision: Precision
    warnings: tuple[str, ...] = ()


class Backend(Protocol):
    """A backend is a module with this function."""

    def compile_model(self, model: ModelFile, threads: int | None = None) -> Compiled:
        """Building a session, here or when it is first asked for, may raise BackendError."""


def run_images(session: Session, images: NDArray[np.uint8]) -> Outputs:
    """Run a batch that is not yet in the session's buffer."""
    session.images[...] = images
    return session.run()


def verify(session: Session, shape: InputShape, metadata: ModelMetadata) -> None:
    """Raise BackendError unless the session gives the known answer. This also warms it up."""
    session.images.fill(PAD_GREY)
    boxes, scores = session.run()
    classes = len(metadata.classes)
    if boxes.shape[2:] != (4,) or scores.shape != (*boxes.shape[:2], classes):
        raise BackendError(
            f"the model gives boxes {boxes.shape} and scores {scores.shape} for {classes} classes"
        )
    if metadata.known_answer is not None:
        check_known_answer(
            metadata.known_answer, lambda x: run_images(session, x), shape, metadata.precision
        )
    elif not (np.isfinite(boxes).all() and np.isfinite(scores).all()):
        raise BackendError(f"the model gives NaN or infinity for a plain picture at {shape}")


def cpu_precision(metadata: ModelMetadata) -> Precision:
    """What is computed once FP16 is widened."""
    return "int8" if metadata.precision == "int8" else "fp32"


@contextmanager
def failures_of(runtime: str) -> Iterator[None]:
    """Turn a runtime's own exceptions, which share no base class, into one-line BackendErrors."""
    try:
        yield
    except DetectorError:
        raise
    except Exception as error:
        raise BackendError(f"{runtime} failed: {' '.join(str(error).split())[:400]}") from error
