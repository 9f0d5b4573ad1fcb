"""Labelled photos in the YOLO, COCO and Pascal VOC layouts."""

from insulator_detector.evaluation.datasets.dataset import Dataset, LabelledImage
from insulator_detector.evaluation.datasets.layouts import load_dataset

__all__ = ["Dataset", "LabelledImage", "load_dataset"]
