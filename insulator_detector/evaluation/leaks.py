"""Photos that occur in two splits, also when mirrored, rotated, resized or recompressed.

Three steps, each dearer than the last and run on far fewer pairs: a matrix product of
signatures, the correlation of the photos' central discs, and an overlay of the whole photos.
"""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image

from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets.dataset import Report, refuse
from insulator_detector.evaluation.likeness import (
    ANGLES,
    RINGS,
    Grey,
    Rings,
    likeness,
    ring_correlations,
    signatures,
    unrolled,
)
from insulator_detector.frames.photos import opened_photo

THUMBNAIL_PX = 128
MIN_SIGNATURE_COSINE = 0.5
MIN_RING_CORRELATION = 0.75
MIN_LIKENESS = 0.65
MAX_CANDIDATES = 32
BLOCK_ELEMENTS = 1 << 23


@dataclass(frozen=True)
class Leak:
    """Two photos of different splits that show the same picture; `similarity` is at most 1."""

    first_split: str
    first: Path
    second_split: str
    second: Path
    similarity: float

    def __str__(self) -> str:
        return f"{self.first} ({self.first_split}) = {self.second} ({self.second_split})"


def find_leaks(splits: Mapping[str, Sequence[Path]], report: Report = refuse) -> list[Leak]:
    """Name the pairs of near-duplicates across splits, the most alike first."""
    if sum(1 for photos in splits.values() if photos) < 2:
        return []
    rings = {name: _read_split(photos, report) for name, photos in splits.items()}
    thumbnail = lru_cache(maxsize=1024)(_thumbnail)
    leaks = []
    for first, second in combinations(splits, 2):
        (first_rings, first_photos), (second_rings, second_photos) = rings[first], rings[second]
        matches = matching_rings(first_rings, second_rings)
        for a, b in dict.fromkeys((first_photos[i], second_photos[j]) for i, j in matches):
            if (similarity := likeness(thumbnail(a), thumbnail(b))) >= MIN_LIKENESS:
                leaks.append(Leak(first, a, second, b, similarity))
    return sorted(leaks, key=lambda leak: -leak.similarity)


def matching_rings(first: Rings, second: Rings) -> Iterator[tuple[int, int]]:
    """Give the indices of the discs that match between two stacks of rings."""
    if len(first) < len(second):
        yield from ((i, j) for j, i in matching_rings(second, first))
    elif len(second):
        # Each disc of the smaller split asks the larger, which is where copies pile up.
        known, asking = signatures(first), signatures(second)
        step = max(1, BLOCK_ELEMENTS // len(known))
        for start in range(0, len(asking), step):
            for column, cosines in enumerate(asking[start : start + step] @ known.T, start):
                rows = np.flatnonzero(cosines >= MIN_SIGNATURE_COSINE)
                if len(rows):
                    rows = rows[np.argsort(-cosines[rows])[:MAX_CANDIDATES]]
                    best = ring_correlations(first[rows], second[column]).max(axis=(1, 2))
                    yield from ((int(row), column) for row in rows[best >= MIN_RING_CORRELATION])


def _thumbnail(path: Path) -> Grey:
    with opened_photo(path) as photo:
        # A JPEG decodes at an eighth of its size in a fraction of the time.
        photo.draft("L", (THUMBNAIL_PX, THUMBNAIL_PX))
        scale = THUMBNAIL_PX / np.sqrt(photo.width * photo.height)
        size = max(1, round(photo.width * scale)), max(1, round(photo.height * scale))
        return np.asarray(photo.convert("F").resize(size, Image.Resampling.BILINEAR))


def _read_split(photos: Sequence[Path], report: Report) -> tuple[Rings, list[Path]]:
    """Give all the photos' rings, and the photo that each came from."""

    def read(path: Path) -> list[Rings]:
        try:
            return list(unrolled(_thumbnail(path)).values())
        except InputError as error:
            report(str(error))
            return []

    with ThreadPoolExecutor() as pool:
        views = list(pool.map(read, photos))
    stack = np.array([rings for view in views for rings in view], np.int8)
    owners = [photo for photo, view in zip(photos, views, strict=True) for _ in view]
    return stack.reshape(-1, RINGS, ANGLES), owners
