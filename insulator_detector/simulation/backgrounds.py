"""Procedural ground, vegetation and sky, for when no photo is given to draw on."""

import cv2
import numpy as np
from numpy.typing import NDArray

# Dark and light BGR tones of grass, forest, dry grass, soil, winter scrub, crops and snow.
_GROUNDS = (
    ((45, 95, 70), (105, 165, 140)),
    ((20, 40, 28), (70, 135, 105)),
    ((65, 100, 125), (140, 180, 200)),
    ((55, 75, 100), (115, 140, 165)),
    ((55, 58, 65), (150, 155, 165)),
    ((70, 120, 90), (130, 185, 175)),
    ((170, 160, 155), (240, 236, 232)),
)
_SKIES = (((215, 160, 110), (240, 228, 220)), ((170, 165, 160), (232, 228, 225)))


def render_background(rng: np.random.Generator, width: int, height: int) -> NDArray[np.uint8]:
    """Patches of two kinds of ground, at times with a track across them or the sky above."""
    size = (max(width // 2, 2), max(height // 2, 2))
    first, second = (_GROUNDS[index] for index in rng.integers(len(_GROUNDS), size=2))
    grain = _clouds(rng, size, rng.uniform(0.75, 1.1), 7)
    patches = np.clip(_clouds(rng, size, 0.5, 4).astype(np.float32) / 32 - 4, 0, 1)
    image = cv2.blendLinear(_tinted(grain, first), _tinted(grain, second), 1 - patches, patches)
    if rng.random() < 0.3:
        track = (rng.uniform(-0.5, 1.5, (2, 2)) * size).astype(np.int32)
        tone = (rng.uniform(0.7, 1.2) * np.array([140, 155, 165])).tolist()
        marked = cv2.polylines(image.copy(), [track], False, tone, int(rng.integers(3, 20)))
        image = cv2.addWeighted(image, 0.35, marked, 0.65, 0)
    if rng.random() < 0.3:
        sky = cv2.resize(render_sky(rng, 64), size)
        rows = np.linspace(0, 1, size[1], dtype=np.float32)[:, None]
        above = (rng.uniform(0.15, 1.3) - rows) * 40 + grain.astype(np.float32) / 64 - 2
        above = np.clip(above, 0.12, 1).astype(np.float32)
        image = cv2.blendLinear(image, sky, 1 - above, above)
    return np.asarray(cv2.resize(image, (width, height)), np.uint8)


def render_sky(rng: np.random.Generator, side: int) -> NDArray[np.uint8]:
    """Clouds on blue, or an overcast sky."""
    return _tinted(_clouds(rng, (side, side), 0.6, 7), _SKIES[rng.integers(len(_SKIES))])


def render_ground(rng: np.random.Generator, side: int) -> NDArray[np.uint8]:
    """A square of land from above: two kinds of ground, with furrows, a track and bushes."""
    size = (side, side)
    first, second = (_GROUNDS[index] for index in rng.integers(len(_GROUNDS), size=2))
    grain = _clouds(rng, size, rng.uniform(0.95, 1.2), 9)
    tilled = grain.copy()
    if rng.random() < 0.4:  # Furrows are a row of ribs too, and must not pass for a string.
        rows = np.sin(np.arange(side) * 2 * np.pi * rng.integers(60, 160) / side)[:, None]
        tilled = (0.7 * grain + 38 * (1 + rows)).astype(np.uint8)
    patches = np.clip(_clouds(rng, size, 0.6, 6).astype(np.float32) / 12 - 10.5, 0, 1)
    image = cv2.blendLinear(_tinted(grain, first), _tinted(tilled, second), 1 - patches, patches)

    marked = image.copy()
    if rng.random() < 0.5:
        x, tone = (
            int(rng.uniform(0.2, 0.8) * side),
            rng.uniform(0.7, 1.2) * np.array([140, 155, 165]),
        )
        for rut in (x, x + side // 40):
            cv2.line(marked, (rut, 0), (rut, side), tone.tolist(), int(rng.integers(6, 30)))
    dark, light = np.array(_GROUNDS[rng.choice([0, 1, 1, 4])])
    for centre in rng.uniform(0, side, (rng.integers(10, 120), 2)):
        radius = side / 150 * rng.uniform(1, 2.4) ** 2
        shadow = (centre + 0.6 * radius).astype(int).tolist()
        cv2.circle(marked, shadow, int(radius), (0.6 * dark).tolist(), -1)
        for offset in rng.normal(0, 0.42, (24, 2)):
            lit = np.clip(0.5 - 0.45 * offset.sum() + rng.normal(0, 0.15), 0, 1)
            leaves = (centre + radius * offset).astype(int).tolist()
            tone = dark + lit * (light - dark)
            cv2.circle(marked, leaves, int(radius * rng.uniform(0.12, 0.35)), tone.tolist(), -1)
    image = cv2.addWeighted(image, 0.25, cv2.blur(marked, (3, 3)), 0.75, 0)
    speckle = cv2.cvtColor(_clouds(rng, size, 1.6, 9), cv2.COLOR_GRAY2BGR)
    strength = rng.uniform(0.1, 0.3)
    return np.asarray(cv2.addWeighted(image, 1, speckle, strength, -128 * strength), np.uint8)


def _clouds(
    rng: np.random.Generator, size: tuple[int, int], roughness: float, octaves: int
) -> NDArray[np.uint8]:
    """Fractal noise about mid-grey; each octave has `roughness` times the last one's weight."""
    field = rng.standard_normal((4 if size[0] == size[1] else 3, 4), np.float32)
    for octave in range(1, octaves):
        field = np.asarray(cv2.pyrUp(field), np.float32)
        field += roughness**octave * rng.standard_normal(field.shape, np.float32)
    grey = np.clip(128 + (field - field.mean()) * (55 / field.std()), 0, 255).astype(np.uint8)
    return np.asarray(cv2.resize(grey, size), np.uint8)


def _tinted(grey: NDArray[np.uint8], tones: tuple[tuple[int, ...], ...]) -> NDArray[np.uint8]:
    ramp = np.linspace(tones[0], tones[1], 256).astype(np.uint8)[:, None]
    return np.asarray(cv2.LUT(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), ramp), np.uint8)
