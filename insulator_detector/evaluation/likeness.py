"""How alike two pictures are, whichever way one was mirrored, turned, stretched or padded.

The disc in the middle of a picture is unrolled into rings. Turning the picture shifts the rings
and mirroring reverses them, so correlating them gives the turn, and with it the whole pictures
can be laid over each other.
"""

import contextlib
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft

Grey = NDArray[Any]  # a float32 thumbnail
Rings = NDArray[np.int8]

DISC_PX = 64
RINGS, ANGLES, HARMONICS = 12, 96, 16
TURNS = 4 * ANGLES
FILL_TOLERANCE = 6
CAMERA_ASPECTS = (4 / 3, 3 / 2, 16 / 9)
# Above this, refining the overlay cannot change the verdict.
CLEARLY_ALIKE = 0.9


def unrolled(grey: Grey) -> dict[tuple[int, int], Rings]:
    """Give the rings for each frame (width, height) in which a copy may hold the same disc."""
    height, width = grey.shape
    side = min(height, width)
    frames = [(side, side)]
    rows, columns = np.nonzero(_padding(grey))
    to_padding = np.hypot(rows - (height - 1) / 2, columns - (width - 1) / 2).min(initial=side)
    content = int(2 * to_padding - 2)
    if max(height, width) > 1.02 * side:
        frames.append((width, height))  # matches copies that were stretched to another shape
    elif len(rows) and content > 0.8 * side:
        # A square with only its corners filled may have been turned first and squeezed after.
        for narrow in (round(side / aspect) for aspect in CAMERA_ASPECTS):
            frames += [(narrow, side), (side, narrow)]
    if len(rows) and 0.3 * side < content < 0.95 * side:
        frames.append((content, content))  # matches the original of a padded copy
    return {frame: _unroll(cv2.getRectSubPix(grey, frame, _centre(grey))) for frame in frames}


def signatures(rings: Rings) -> NDArray[np.float32]:
    """Give, for a stack of rings, unit vectors that turning or mirroring leaves unchanged."""
    parts = []
    for start in range(0, len(rings), 4096):
        spectra = fft.rfft(rings[start : start + 4096].astype(np.float32))[..., 1 : HARMONICS + 1]
        # A turn adds the same phase to all rings, and a mirror negates it: the cosine of the
        # difference between two rings stays.
        products = spectra[:, 3:] * spectra[:, :-3].conj()
        features = products.real / np.sqrt(np.abs(products) + 1e-3)
        parts.append(_unit(features.reshape(len(features), -1)))
    return np.concatenate(parts)


def ring_correlations(stack: Rings, rings: Rings) -> NDArray[np.float32]:
    """Correlate `rings` with each of a stack: (stack, as it is or mirrored, TURNS)."""
    theirs, ours = (
        fft.rfft(_unit(r.reshape(-1, RINGS * ANGLES).astype(np.float32)).reshape(-1, RINGS, ANGLES))
        for r in (stack, rings)
    )
    spectra = np.stack([(theirs * ours.conj()).sum(axis=1), (theirs * ours).sum(axis=1)], axis=1)
    return np.asarray(TURNS / ANGLES * fft.irfft(spectra, TURNS))


def likeness(first: Grey, second: Grey) -> float:
    """Lay one picture over the other and correlate their detail: 1 for a perfect copy.

    The discs alone would not do: one string on plain sky looks much like any other.
    """
    ours, theirs = unrolled(first), unrolled(second)
    stack = np.stack(list(theirs.values()))
    table = np.stack([ring_correlations(stack, rings) for rings in ours.values()])
    our_frame, their_frame, mirrored, turn = np.unravel_index(table.argmax(), table.shape)
    cos, sin = np.cos(2 * np.pi * turn / TURNS), np.sin(2 * np.pi * turn / TURNS)
    turned = np.array([[cos, -sin], [sin, cos]]) * (1, -1 if mirrored else 1)
    linear = np.diag(list(theirs)[their_frame]) @ turned / list(ours)[our_frame]
    warp = np.column_stack([linear, _centre(second) - linear @ _centre(first)]).astype(np.float32)

    laid, shared = _overlay(first, second, warp)
    detail = _detail(first, shared)
    value = _correlation(detail, _detail(laid, shared))
    if value < CLEARLY_ALIKE:
        # A slight crop, or padding measured a pixel off, leaves a little to correct.
        with contextlib.suppress(cv2.error):  # raised when the pictures do not converge
            criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 1e-3
            mask = (~_padding(second)).astype(np.uint8)
            pictures = _detail(first, ~_padding(first)), _detail(second, mask > 0)
            _, fine = cv2.findTransformECC(*pictures, warp, cv2.MOTION_AFFINE, criteria, mask, 3)
            laid, shared = _overlay(first, second, fine)
            value = max(value, _correlation(_detail(first, shared), _detail(laid, shared)))
    return min(value, 1.0)


def _centre(grey: Grey) -> tuple[float, float]:
    return (grey.shape[1] - 1) / 2, (grey.shape[0] - 1) / 2


def _padding(grey: Grey) -> NDArray[np.bool_]:
    """Find the area of one colour that reaches all four corners, if there is one."""
    corners = grey[[0, 0, -1, -1], [0, -1, 0, -1]]
    if np.ptp(corners) > FILL_TOLERANCE:
        return np.zeros(grey.shape, bool)
    is_fill = (np.abs(grey - np.median(corners)) <= FILL_TOLERANCE).astype(np.uint8)
    # Opened, so that the fill does not creep along thin lines of its own colour.
    is_fill = np.pad(is_fill, 3, constant_values=1)
    regions = cv2.connectedComponents(cv2.morphologyEx(is_fill, cv2.MORPH_OPEN, np.ones((3, 3))))[1]
    padding = (regions == regions[0, 0])[3:-3, 3:-3]
    # One that reaches the middle is a plain background.
    height, width = padding.shape
    reach = max(1, min(height, width) // 7)
    middle = padding[max(height // 2 - reach, 0) :, max(width // 2 - reach, 0) :]
    return np.asarray(padding & ~middle[: 2 * reach, : 2 * reach].any())


def _overlay(first: Grey, second: Grey, warp: NDArray[Any]) -> tuple[Grey, NDArray[np.bool_]]:
    """Give `second` in the frame of `first`, and where both have content."""
    size, flags = first.shape[::-1], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    laid = cv2.warpAffine(second, warp, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    content = cv2.warpAffine((~_padding(second)).astype(np.uint8), warp, size, flags=flags)
    # Eroded, because the edge of the padding is strong detail that only one picture has.
    both = ((content > 0) & ~_padding(first)).astype(np.uint8)
    return laid, cv2.erode(both, np.ones((11, 11))) > 0


def _detail(grey: Grey, mask: NDArray[np.bool_]) -> Grey:
    # Only middling detail tells photos apart: most share "sky above, ground below".
    detail = cv2.GaussianBlur(grey, (0, 0), 1.0) - cv2.GaussianBlur(grey, (0, 0), 2.5)
    detail *= mask
    # Compressed, so that one dark string does not outweigh the rest of the scene.
    return np.asarray(np.tanh(detail / (0.3 * np.abs(detail).mean() + 0.1)), np.float32)


def _correlation(first: Grey, second: Grey) -> float:
    units = _unit(np.stack([first.ravel(), second.ravel()]))
    return float(units[0] @ units[1])


def _unroll(square: Grey) -> Rings:
    disc = cv2.resize(square, (DISC_PX, DISC_PX), interpolation=cv2.INTER_AREA)
    radii = DISC_PX * np.linspace(0.1, 0.44, RINGS, dtype=np.float32)[:, None]
    angles = np.linspace(0, 2 * np.pi, ANGLES, endpoint=False, dtype=np.float32)
    x, y = (DISC_PX - 1) / 2 + radii * np.array([[np.cos(angles)], [np.sin(angles)]])
    inside = np.hypot(*(np.indices(disc.shape) - (DISC_PX - 1) / 2)) < 0.47 * DISC_PX
    rings = cv2.remap(_detail(disc, inside), x, y, cv2.INTER_LINEAR)
    return np.asarray((63 * (rings - rings.mean(axis=1, keepdims=True))).round(), np.int8)


def _unit(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6), np.float32)
