"""Photos that occur in two splits, also when mirrored, rotated, resized or recompressed.

The disc in the middle of a photo is unrolled into rings. Turning the photo shifts the rings and
mirroring reverses them, and neither changes their spectra's magnitudes. One matrix product over
those spectra proposes pairs; correlating the rings at every angle then decides.
"""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import fft

from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets.dataset import Report, refuse
from insulator_detector.frames.photos import _opened

THUMBNAIL_PX = 128
DISC_PX = 64
RINGS, ANGLES, HARMONICS = 12, 96, 16
FILL_TOLERANCE = 6
CAMERA_ASPECTS = (4 / 3, 3 / 2, 16 / 9)
MIN_SIGNATURE_COSINE = 0.5
MIN_CORRELATION = 0.85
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
    leaks = []
    for first, second in combinations(splits, 2):
        (first_rings, first_ids), (second_rings, second_ids) = rings[first], rings[second]
        best: dict[tuple[int, int], float] = {}
        for row, column, similarity in matching_rings(first_rings, second_rings):
            pair = first_ids[row], second_ids[column]
            best[pair] = max(similarity, best.get(pair, 0.0))
        leaks += [
            Leak(first, splits[first][i], second, splits[second][j], similarity)
            for (i, j), similarity in best.items()
        ]
    return sorted(leaks, key=lambda leak: -leak.similarity)


def matching_rings(
    first: NDArray[np.int8], second: NDArray[np.int8]
) -> Iterator[tuple[int, int, float]]:
    """Give the indices and correlation of the matching discs in two stacks of rings."""
    if len(first) < len(second):
        yield from ((i, j, similarity) for j, i, similarity in matching_rings(second, first))
    elif len(second):
        # Each disc of the smaller split asks the larger, which is where copies pile up.
        known, asking = _signatures(first), _signatures(second)
        step = max(1, BLOCK_ELEMENTS // len(known))
        for start in range(0, len(asking), step):
            for column, cosines in enumerate(asking[start : start + step] @ known.T, start):
                rows = np.flatnonzero(cosines >= MIN_SIGNATURE_COSINE)
                if len(rows):
                    rows = rows[np.argsort(-cosines[rows])[:MAX_CANDIDATES]]
                    correlations = _correlations(first[rows], second[column])
                    for row, value in zip(rows.tolist(), correlations.tolist(), strict=True):
                        if value >= MIN_CORRELATION:
                            yield row, column, min(value, 1.0)


def photo_rings(grey: NDArray[Any]) -> list[NDArray[np.int8]]:
    """Unroll a thumbnail's central disc, once for each way in which a copy may be framed."""
    height, width = grey.shape
    side = min(height, width)
    frames = [(side, side)]
    content = _content_diameter(grey)
    if max(height, width) > 1.02 * side:
        frames.append((width, height))  # matches copies that were stretched to another shape
    elif content > 0.8 * side:
        # A square with only its corners filled may have been turned first and squeezed after.
        for narrow in (round(side / aspect) for aspect in CAMERA_ASPECTS):
            frames += [(narrow, side), (side, narrow)]
    if 0.3 * side < content < 0.95 * side:
        frames.append((content, content))  # matches the original of a padded copy
    centre = (width - 1) / 2, (height - 1) / 2
    return [_unroll(cv2.getRectSubPix(grey, frame, centre)) for frame in frames]


def _read_split(photos: Sequence[Path], report: Report) -> tuple[NDArray[np.int8], list[int]]:
    """Give all the photos' rings, and the index of the photo that each came from."""

    def read(path: Path) -> list[NDArray[np.int8]]:
        try:
            with _opened(path) as photo:
                # A JPEG decodes at an eighth of its size in a fraction of the time.
                photo.draft("L", (THUMBNAIL_PX, THUMBNAIL_PX))
                scale = THUMBNAIL_PX / np.sqrt(photo.width * photo.height)
                size = max(1, round(photo.width * scale)), max(1, round(photo.height * scale))
                grey = np.asarray(photo.convert("F").resize(size, Image.Resampling.BILINEAR))
        except InputError as error:
            report(str(error))
            return []
        return photo_rings(grey)

    with ThreadPoolExecutor() as pool:
        views = list(pool.map(read, photos))
    stack = np.array([rings for view in views for rings in view], np.int8)
    return stack.reshape(-1, RINGS, ANGLES), [i for i, view in enumerate(views) for _ in view]


def _content_diameter(grey: NDArray[Any]) -> int:
    """Measure the widest central disc clear of padding: one colour that reaches the corners."""
    corners = grey[[0, 0, -1, -1], [0, -1, 0, -1]]
    if np.ptp(corners) > FILL_TOLERANCE:
        return 0
    is_fill = (np.abs(grey - np.median(corners)) <= FILL_TOLERANCE).astype(np.uint8)
    # Opened, so that the fill does not creep along thin lines of its own colour.
    is_fill = np.pad(is_fill, 2, constant_values=1)
    regions = cv2.connectedComponents(cv2.morphologyEx(is_fill, cv2.MORPH_OPEN, np.ones((3, 3))))[1]
    rows, columns = np.nonzero(regions == regions[0, 0])
    height, width = regions.shape
    return int(2 * np.hypot(rows - (height - 1) / 2, columns - (width - 1) / 2).min() - 2)


def _unroll(square: NDArray[Any]) -> NDArray[np.int8]:
    disc = cv2.resize(square, (DISC_PX, DISC_PX), interpolation=cv2.INTER_AREA)
    # Only middling detail tells photos apart: most share "sky above, ground below".
    detail = cv2.GaussianBlur(disc, (0, 0), 1.0) - cv2.GaussianBlur(disc, (0, 0), 2.5)
    radii = DISC_PX * np.linspace(0.1, 0.44, RINGS, dtype=np.float32)[:, None]
    angles = np.linspace(0, 2 * np.pi, ANGLES, endpoint=False, dtype=np.float32)
    x, y = (DISC_PX - 1) / 2 + radii * np.array([[np.cos(angles)], [np.sin(angles)]])
    rings = cv2.remap(detail, x, y, cv2.INTER_LINEAR)
    # Compressed, so that one bright wire does not outweigh the rest of the scene.
    rings = np.tanh(rings / (np.abs(rings).mean() + 0.05))
    rings -= rings.mean(axis=1, keepdims=True)
    return np.asarray((63 * rings).round(), np.int8)


def _signatures(rings: NDArray[np.int8]) -> NDArray[np.float32]:
    """Give unit vectors that turning or mirroring the rings leaves unchanged."""
    parts = []
    for start in range(0, len(rings), 4096):
        spectra = fft.rfft(rings[start : start + 4096].astype(np.float32))[..., 1 : HARMONICS + 1]
        # A turn adds the same phase to all rings, and a mirror negates it: the cosine of the
        # difference between two rings stays.
        products = spectra[:, 3:] * spectra[:, :-3].conj()
        features = products.real / np.sqrt(np.abs(products) + 1e-3)
        parts.append(features.reshape(len(features), -1))
    return _unit(np.concatenate(parts))


def _correlations(candidates: NDArray[np.int8], rings: NDArray[np.int8]) -> NDArray[np.float32]:
    """Give each candidate's best correlation with `rings`, over all turns, mirrored or not."""
    theirs, ours = (
        fft.rfft(_unit(r.reshape(-1, RINGS * ANGLES).astype(np.float32)).reshape(-1, RINGS, ANGLES))
        for r in (candidates, rings)
    )
    spectra = np.stack([(theirs * ours.conj()).sum(axis=1), (theirs * ours).sum(axis=1)])
    return np.asarray(4 * fft.irfft(spectra, 4 * ANGLES).max(axis=(0, 2)))


def _unit(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6), np.float32)
