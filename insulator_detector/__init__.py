"""Find damaged power-line and railway insulators in camera frames."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from insulator_detector.detection.detector import Detector

__all__ = ["Detector"]


def __getattr__(name: str) -> Any:
    # Lazy, so that `--help` does not pay for OpenCV and onnx.
    if name == "Detector":
        from insulator_detector.detection.detector import Detector

        return Detector
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
