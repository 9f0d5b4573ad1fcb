"""Ground and clouds as two textured planes, so that they move with the camera as real ones do."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from insulator_detector.simulation.backgrounds import render_ground, render_sky
from insulator_detector.simulation.camera import PinholeCamera

_GROUND_TEXELS, _GROUND_TEXEL_M = 1024, 0.06
_SKY_TEXELS, _SKY_TEXEL_M, _CLOUD_BASE_M = 256, 15.0, 900.0
_LEVELS = 8
_BAND_ROWS = 16
_HAZE_BGR = np.array([215.0, 205.0, 195.0])


@dataclass(frozen=True)
class _Plane:
    """A level texture that repeats without end, at ever coarser scales."""

    levels: tuple[NDArray[np.uint8], ...]
    texel_m: float
    height_m: float
    visibility_m: float


@dataclass(frozen=True)
class Landscape:
    ground: _Plane
    sky: _Plane

    def render(self, camera: PinholeCamera, shrink: int = 1) -> NDArray[np.uint8]:
        """What a camera without roll sees, drawn `shrink` times smaller and enlarged."""
        width, height = -(-camera.width // shrink), -(-camera.height // shrink)
        image = np.empty((height, width, 3), np.uint8)
        x, y = camera.width / width, camera.height / height
        pixel_to_ray = camera.axes.T @ np.array(
            [
                [x, 0, (x - camera.width) / 2],
                [0, y, (y - camera.height) / 2],
                [0, 0, camera.focal_px],
            ]
        )
        # Without roll a row lies at one distance, so each band needs one scale and one haze.
        for top in range(0, height, _BAND_ROWS):
            band = image[top : top + _BAND_ROWS]
            to_ray = pixel_to_ray @ np.array([[1, 0, 0], [0, 1, top], [0, 0, 1]])
            _paint(band, self, camera, to_ray, x)
        return np.asarray(cv2.resize(image, (camera.width, camera.height)), np.uint8)


def _paint(
    band: NDArray[np.uint8],
    landscape: Landscape,
    camera: PinholeCamera,
    to_ray: NDArray[np.float64],
    pixel: float,
) -> None:
    rows, columns = band.shape[:2]
    first, last = to_ray[2, 2], to_ray[2, 2] + rows * to_ray[2, 1]
    plane = landscape.ground if first < 0 else landscape.sky
    climb_m = plane.height_m - camera.position_m[2]
    if first * last <= 0 or first * climb_m <= 0:
        band[:] = _HAZE_BGR
        return
    ray = to_ray @ (columns / 2, rows / 2, 1)
    reach, length = climb_m / ray[2], float(np.linalg.norm(ray))
    # A pixel's patch is longer than wide; the mean of the two keeps detail without flicker.
    patch_m = reach * pixel * (length / abs(ray[2])) ** 0.5
    level = int(np.clip(np.log2(patch_m / plane.texel_m) + 0.5, 0, _LEVELS - 1))
    texture, texel_m = plane.levels[level], plane.texel_m * 2**level
    to_texels = np.vstack(
        [(climb_m * to_ray[:2] + np.outer(camera.position_m[:2], to_ray[2])) / texel_m, to_ray[2]]
    )
    middle = to_texels @ (columns / 2, rows / 2, 1)
    # OpenCV wraps slowly, and only within 16 bits: start from the nearest copy of the texture.
    whole_tiles = np.floor(middle[:2] / middle[2] / len(texture)) * len(texture)
    to_texels[:2] -= np.outer(whole_tiles + 0.5, to_texels[2])
    cv2.warpPerspective(
        texture,
        to_texels,
        (columns, rows),
        band,
        cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        cv2.BORDER_WRAP,
    )
    clear = np.exp(-reach * length / plane.visibility_m)
    cv2.transform(band, np.column_stack([clear * np.eye(3), (1 - clear) * _HAZE_BGR]), band)


@lru_cache(maxsize=24)
def landscape(seed: int) -> Landscape:
    rng = np.random.default_rng([seed, 4])
    ground = _pyramid(render_ground(rng, _GROUND_TEXELS))
    sky = _pyramid(render_sky(rng, _SKY_TEXELS))
    return Landscape(
        _Plane(ground, _GROUND_TEXEL_M, 0.0, rng.uniform(700, 2500)),
        _Plane(sky, _SKY_TEXEL_M, _CLOUD_BASE_M, 12_000.0),
    )


def _pyramid(texture: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], ...]:
    levels = [_seamless(texture)]
    for _ in range(_LEVELS - 1):
        half = cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        levels.append(np.asarray(half, np.uint8))
    return tuple(levels)


def _seamless(texture: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Fade each edge into the texture's own middle, where the two sides of a seam agree."""
    side = len(texture)
    inward = np.minimum(np.arange(side), np.arange(side)[::-1]) * (16 / side)
    own = np.tile(np.clip(inward, 0, 1).astype(np.float32), (side, 1))
    for axis, share in ((1, own), (0, np.ascontiguousarray(own.T))):
        rolled = np.roll(texture, side // 2, axis)
        texture = np.asarray(cv2.blendLinear(texture, rolled, share, 1 - share), np.uint8)
    return texture
