"""Draws strings and steelwork, given in metres, as a camera sees them, and boxes what shows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from insulator_detector.simulation.camera import (
    NEAR_M,
    UP,
    Daylight,
    PinholeCamera,
    Vectors,
    cross,
    perpendiculars,
    unit,
)
from insulator_detector.simulation.discs import Defect, DiscShape, Finish
from insulator_detector.simulation.sprite_cache import Lighting, shared_disc
from insulator_detector.simulation.sprites import Sprite
from insulator_detector.simulation.steelwork import Members, draw_members

INSULATOR, BROKEN, FLASHOVER = range(3)
_MIN_VISIBLE_SHARE = 0.25
_MIN_DEFECT_PX = 3.0
_TURNS = np.linspace(0, 2 * np.pi, 24, endpoint=False)[:, None]


@dataclass(frozen=True)
class DiscString:
    """A row of discs. `axis` is the unit vector from the first disc's pin to its cap."""

    first_disc_m: Vectors
    axis: Vectors
    count: int
    radius_m: float
    shape: DiscShape
    finish: Finish
    defects: tuple[Defect, ...] = ()
    sag_m: float = 0.0
    replaced: tuple[int, ...] = ()
    replacement: Finish | None = None

    def centres_m(self) -> Vectors:
        """Where each disc is, (count, 3); a defect lies at `centres_m()[defect.disc]`."""
        return self._centres_m

    @cached_property
    def _centres_m(self) -> Vectors:
        steps = np.arange(self.count)[:, None]
        share = steps / max(self.count - 1, 1)
        droop = 4 * share * (1 - share) * self.sag_m * (UP - self.axis * self.axis[2])
        centres: Vectors = self.first_disc_m + steps * self.pitch_m * self.axis - droop
        return centres

    @property
    def pitch_m(self) -> float:
        """The distance from one disc to the next."""
        return self.shape.pitch * self.radius_m

    def rims_m(self, centres_m: Vectors) -> Vectors:
        """Points on the rims of discs at these centres, (discs x points, 3)."""
        first, second = perpendiculars(self.axis)
        ring = self.radius_m * (np.cos(_TURNS) * first + np.sin(_TURNS) * second)
        rims: Vectors = (centres_m[:, None] + ring).reshape(-1, 3)
        return rims

    @cached_property
    def sphere_m(self) -> tuple[Vectors, float]:
        """The centre and radius of a sphere that holds it."""
        return self._centres_m.mean(axis=0), self.count * self.pitch_m / 2 + 2 * self.radius_m

    @cached_property
    def outline_m(self) -> Vectors:
        """Points whose bounds are the string's box."""
        caps_m = self._centres_m + 0.75 * self.pitch_m * self.axis
        return np.vstack([self.rims_m(self._centres_m), caps_m])

    def gap_m(self, disc: int) -> Vectors:
        """Points whose bounds are a missing disc's box, which reaches to its neighbours."""
        return self.rims_m(self._centres_m[disc] + np.outer([-0.8, 0.9], self.pitch_m * self.axis))

    def outward(self, defect: Defect) -> Vectors:
        """The unit vector from the string's axis towards a defect."""
        first, second = perpendiculars(self.axis)
        return math.cos(defect.bearing_rad) * first + math.sin(defect.bearing_rad) * second


Insulator = tuple[DiscString, ...]
"""A single string, or twin strings, which share one box as they do in the labelled photos."""


@dataclass(frozen=True)
class Label:
    """A true box, with the index of its insulator in the scene and the defect that it shows."""

    box_xyxy: Vectors
    class_id: int
    insulator: int
    defect: Defect | None = None


@dataclass(frozen=True)
class _Damage:
    """A drawn defect: the pixels that show it unless a later layer covers them."""

    defect: Defect
    insulator: int
    layer: int
    pixels: Vectors
    outline: Vectors | None


def class_of(defect: Defect) -> int:
    return FLASHOVER if defect.kind == "flash" else BROKEN


def draw_scene(
    image: NDArray[np.uint8],
    camera: PinholeCamera,
    light: Daylight,
    insulators: Sequence[Insulator],
    steelwork: Sequence[Members] = (),
) -> list[Label]:
    """Paint over `image` from far to near. Each insulator's label precedes its defects'."""
    parts: list[tuple[int, DiscString | Members]] = [
        (index, string) for index, insulator in enumerate(insulators) for string in insulator
    ]
    parts += [(-1, members) for members in steelwork]
    parts = [part for part in parts if camera.sees(*part[1].sphere_m)]
    parts.sort(key=lambda part: -float(camera.depth_m(part[1].sphere_m[0])))
    painter = _Painter(image, camera, light)
    for index, part in parts:
        if isinstance(part, Members):
            painter.layer += 1
            draw_members(image, painter.layers, painter.layer, camera, light, part)
        else:
            painter.draw_string(part, index)
    drawn = sorted(set(painter.layer_insulators.values()))
    return [label for index in drawn for label in painter.labels(insulators[index], index)]


class _Painter:
    """Remembers which layer was painted last at each pixel, to tell what stays in view."""

    def __init__(self, image: NDArray[np.uint8], camera: PinholeCamera, light: Daylight) -> None:
        self.image, self.camera, self.light = image, camera, light
        self.layers = np.zeros(image.shape[:2], np.uint16)
        self.layer = 0
        self.damage: list[_Damage] = []
        self.layer_insulators: dict[int, int] = {}
        self.size = np.array([camera.width, camera.height])

    def draw_string(self, string: DiscString, insulator: int) -> None:
        camera, centres_m = self.camera, string.centres_m()
        depths_m, centres = camera.depth_m(centres_m), camera.project(centres_m)
        radii_px = camera.focal_px * string.radius_m / np.maximum(depths_m, NEAR_M)
        off_centre = np.abs(centres - self.size / 2) - 1.3 * radii_px[:, None]
        seen = np.flatnonzero((depths_m > NEAR_M) & (off_centre < self.size / 2).all(axis=1))
        if not len(seen):
            return
        to_camera = camera.position_m - centres_m
        distances_m = np.linalg.norm(to_camera, axis=1)
        tilts = np.arcsin(np.clip(to_camera @ string.axis / distances_m, -1, 1))
        capwards = camera.project(centres_m + 0.01 * string.axis) - centres
        angles = np.arctan2(capwards[:, 0], -capwards[:, 1])

        middle = seen[len(seen) // 2]
        right = unit(cross(string.axis, to_camera[middle]) + 1e-9)
        frame = np.array([right, cross(right, string.axis), string.axis])
        lighting = Lighting.rounded(self.light, frame)
        defects = {defect.disc: defect for defect in string.defects}
        for disc in seen[np.argsort(-distances_m[seen])].tolist():
            defect = turned = defects.get(disc)
            finish = (disc in string.replaced and string.replacement) or string.finish
            if defect is not None:
                x, y, _ = frame @ string.outward(defect)
                turned = replace(defect, bearing_rad=math.atan2(y, x))
            sprite = shared_disc(
                string.shape, finish, radii_px[middle], tilts[disc], lighting, turned
            )
            cosine, sine = math.cos(angles[disc]), math.sin(angles[disc])
            to_pixels = radii_px[disc] * np.array([[cosine, -sine], [sine, cosine]])
            # No two real discs are quite the same shade.
            gain = 1 + 0.15 * finish.grime * math.sin(disc * disc * 12.9 + string.count)
            self._paste(sprite, centres[disc], to_pixels, gain)
            self.layer_insulators[self.layer] = insulator
            if defect is not None:
                pixels = sprite.damage_xy @ to_pixels.T + centres[disc]
                outline = None
                if defect.kind == "missing":
                    outline = camera.project(string.gap_m(disc))
                    pixels = camera.project(string.rims_m(centres_m[disc][None]))
                self.damage.append(_Damage(defect, insulator, self.layer, pixels, outline))

    def _paste(self, sprite: Sprite, centre: Vectors, to_pixels: Vectors, gain: float) -> None:
        self.layer += 1
        linear = to_pixels / sprite.radius_px
        half = np.array(sprite.colour.shape[1::-1]) / 2
        reach = np.abs(linear) @ half
        left, top = (max(int(edge), 0) for edge in centre - reach)
        right, bottom = np.minimum(centre + reach + 1, self.size).astype(int)
        if right <= left or bottom <= top:
            return
        shift = centre - 0.5 - (left, top) - linear @ (half - 0.5)
        warp, size = np.column_stack([linear, shift]), (int(right - left), int(bottom - top))
        colour = cv2.warpAffine(sprite.colour, warp, size)
        clearness = cv2.warpAffine(sprite.clearness, warp, size, borderValue=(255, 255, 255))
        window = self.image[top:bottom, left:right]
        behind = cv2.multiply(window, clearness, scale=1 / 255)
        window[:] = cv2.addWeighted(behind, 1, colour, gain, 0)
        self.layers[top:bottom, left:right][clearness[..., 0] < 100] = self.layer

    def labels(self, insulator: Insulator, index: int) -> list[Label]:
        outline_m = np.vstack([string.outline_m for string in insulator])
        outline = self.camera.project(outline_m[self.camera.depth_m(outline_m) > NEAR_M])
        in_frame = self._in_frame(outline)
        if in_frame.sum() < len(_TURNS):
            return []
        own = [layer for layer, owner in self.layer_insulators.items() if owner == index]
        columns, rows = outline[in_frame].astype(int).T
        if (self.layers[rows, columns] <= max(own)).mean() < _MIN_VISIBLE_SHARE:
            return []
        # Points just outside carry the box up to the frame's edge.
        margin = 0.15 * np.ptp(outline[in_frame], axis=0).min()
        whole = self._box(outline[self._in_frame(outline, margin)], 1.0)
        labels = [Label(whole, INSULATOR, index)]
        for damage in self.damage:
            if damage.insulator == index and (box := self._visible_box(damage)) is not None:
                box = np.clip(box, np.tile(whole[:2], 2), np.tile(whole[2:], 2))
                if (box[2:] - box[:2]).min() >= _MIN_DEFECT_PX:
                    labels.append(Label(box, class_of(damage.defect), index, damage.defect))
        return labels

    def _visible_box(self, damage: _Damage) -> Vectors | None:
        pixels = damage.pixels[self._in_frame(damage.pixels)]
        columns, rows = pixels.astype(int).T
        pixels = pixels[self.layers[rows, columns] <= damage.layer]
        if len(pixels) < max(_MIN_VISIBLE_SHARE * len(damage.pixels), 4):
            return None
        if damage.outline is not None:
            return self._box(damage.outline, 0.0)
        return self._box(pixels, 0.5 + 0.08 * np.ptp(pixels, axis=0).max())

    def _in_frame(self, pixels: Vectors, margin_px: float = 0.0) -> NDArray[np.bool_]:
        return np.asarray(((pixels >= -margin_px) & (pixels < self.size + margin_px)).all(axis=1))

    def _box(self, pixels: Vectors, margin_px: float) -> Vectors:
        corners = np.array([pixels.min(axis=0) - margin_px, pixels.max(axis=0) + margin_px])
        box: Vectors = np.clip(corners, 0, self.size).ravel()
        return box
