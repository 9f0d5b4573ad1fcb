"""The papers' own figures, in per cent, on the papers' own data. None was measured here."""

from collections.abc import Mapping
from dataclasses import dataclass

from insulator_detector.errors import InputError

SEEDS = (0, 1234, 2025)
"""The FS-YOLO paper's. The LSD-YOLO paper reports one run."""
PRUNED_ROW, PRUNED_RATIO = "fs-yolo pruned", 1.4

Figures = tuple[float, float, float, float]
"""mAP50, mAP50-95, millions of parameters and GFLOPs."""


@dataclass(frozen=True)
class Paper:
    """`ablation` starts with the baseline, and `sweep` is keyed by pruning ratio."""

    name: str
    ablation: Mapping[str, Figures]
    others: Mapping[str, Figures]
    sweep: Mapping[float, Figures]
    out_of_reach: tuple[str, ...]


_OTHER_DETECTORS = (
    "Other detectors are other people's code: train them on the same split, and add each "
    "one's COCO predictions with --against NAME=FILE."
)

FS_YOLO = Paper(
    "fs-yolo",
    ablation={  # table 4
        "yolo11n": (87.2, 57.2, 2.58, 6.3),
        "yolo11n+cfglu": (88.0, 58.1, 2.31, 6.1),
        "yolo11n+mbmsfpn": (87.6, 58.2, 2.12, 6.5),
        "yolo11n+scdh": (88.6, 58.5, 2.42, 5.6),
        "yolo11n+cfglu+mbmsfpn": (88.6, 58.5, 1.98, 6.4),
        "yolo11n+cfglu+scdh": (89.8, 59.4, 2.16, 5.4),
        "yolo11n+mbmsfpn+scdh": (88.9, 58.8, 1.98, 5.9),
        "fs-yolo": (90.1, 59.8, 1.84, 5.7),
        PRUNED_ROW: (92.9, 62.9, 0.88, 4.1),
    },
    others={  # table 5
        "YOLOv5n": (85.3, 55.7, 2.18, 5.8),
        "YOLOv6n": (86.7, 57.8, 4.16, 11.5),
        "YOLOv8n": (88.3, 58.6, 2.69, 6.8),
        "YOLOv10n": (86.2, 56.6, 2.7, 8.2),
        "YOLO12n": (86.7, 57.0, 2.51, 5.8),
        "YOLO13n": (89.3, 59.2, 2.45, 6.1),
        "YOLOLS": (92.7, 61.1, 1.27, 3.9),
        "LDDFSF-YOLO11": (92.5, 61.7, 1.12, 4.3),
    },
    sweep={  # table 3
        1.1: (93.2, 64.1, 1.34, 5.2),
        1.2: (93.1, 63.5, 1.07, 4.7),
        1.3: (92.9, 63.3, 0.95, 4.4),
        1.4: (92.9, 62.9, 0.88, 4.1),
        1.5: (92.4, 62.7, 0.80, 3.8),
        1.6: (92.2, 62.1, 0.74, 3.5),
        1.7: (92.3, 61.9, 0.68, 3.3),
        1.8: (92.0, 61.4, 0.65, 3.2),
        1.9: (91.7, 61.4, 0.60, 2.9),
        2.0: (91.6, 61.0, 0.57, 2.8),
        2.1: (91.1, 60.4, 0.54, 2.7),
        2.2: (91.0, 60.2, 0.51, 2.5),
        2.3: (90.8, 59.8, 0.49, 2.4),
        2.4: (90.0, 59.4, 0.47, 2.3),
        2.5: (89.5, 58.7, 0.45, 2.2),
    },
    out_of_reach=(
        "The paper's accuracy: the random split of its 4,192 relabelled photos is not given, and "
        "their public part holds mirrored twins, which a random split puts on both sides.",
        "Its speeds: they were measured on an RTX A4000.",
        "Its exact training: the values marked `assumed` in the recipe are not in the paper.",
        _OTHER_DETECTORS,
    ),
)

LSD_YOLO = Paper(
    "lsd-yolo",
    ablation={  # table 3
        "yolo11n": (82.1, 55.7, 2.61, 6.5),
        "yolo11n+ls": (82.6, 55.2, 2.30, 6.0),
        "yolo11n+c2tssa": (83.5, 55.1, 2.60, 6.5),
        "yolo11n+dpcf": (83.7, 55.0, 2.62, 6.5),
        "yolo11n+c2tssa+ls": (84.2, 55.9, 2.29, 6.0),
        "yolo11n+dpcf+ls": (85.5, 56.9, 2.32, 6.0),
        "yolo11n+c2tssa+dpcf": (85.7, 56.6, 2.61, 6.5),
        "lsd-yolo": (86.2, 57.7, 2.30, 6.0),
    },
    others={  # table 4
        "YOLOv5n": (81.1, 53.5, 2.50, 7.1),
        "YOLOv8n": (82.2, 55.6, 3.00, 8.1),
        "YOLOv10n": (82.9, 54.4, 2.26, 6.5),
        "YOLO12n": (83.5, 55.6, 2.50, 5.8),
        "YOLO13n": (80.9, 53.7, 2.45, 6.1),
        "Hyper-YOLO": (84.8, 57.5, 3.62, 9.5),
        "RT-DETR-r18": (79.6, 50.7, 20.00, 57.3),
    },
    sweep={},
    out_of_reach=(
        "The paper's accuracy and its real-against-synthetic night test: its 2,448 railway "
        "photos are not public.",
        "Its sizes: they match these networks with 80 classes, not with its three.",
        "Its speed and power: they were measured on a Jetson Nano.",
        "Its exact training: it states no loss, optimiser or schedule, so the recipe assumes them.",
        _OTHER_DETECTORS,
    ),
)


def find_paper(name: str) -> Paper:
    for paper in (FS_YOLO, LSD_YOLO):
        if paper.name == name:
            return paper
    raise InputError(f"there is no paper on {name!r}: choose fs-yolo or lsd-yolo")
