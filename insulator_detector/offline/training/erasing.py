"""Makes missing discs out of real strings, by painting one over with the background beside it."""

from dataclasses import replace

import cv2
import numpy as np

from .views import Scene

MIN_SLENDERNESS = 4.0
MIN_WIDTH_PX = 16
MIN_REGULARITY = 0.5
MIN_SOLIDITY = 0.9
CAP_SHARE = 0.3


def erase_disc(scene: Scene, string_id: int, broken_id: int, rng: np.random.Generator) -> Scene:
    """The scene with one more `broken` box, or unchanged where no string is upright and regular."""
    strings = scene.boxes_xyxy[scene.class_ids == string_id]
    if not len(strings):
        return scene
    left, top, right, bottom = (int(side) for side in rng.choice(strings))
    width, length = right - left, bottom - top
    beside = left - width if left >= width else right
    if width < MIN_WIDTH_PX or length < MIN_SLENDERNESS * width:
        return scene
    if beside + width > scene.bgr.shape[1]:
        return scene

    # How much each row differs from the background rises and falls with the discs.
    string = scene.bgr[top:bottom, left:right].astype(np.float32)
    ground = scene.bgr[top:bottom, beside : beside + width].astype(np.float32)
    contrast = np.abs(string - cv2.blur(ground, (width, width))).sum(2)
    rows = contrast.mean(1, keepdims=True)
    profile = (rows - cv2.blur(rows, (1, width))).ravel()
    correlation = np.correlate(profile, profile, "full")[length - 1 :]
    pitch = width // 4 + int(correlation[width // 4 : width].argmax())
    if correlation[pitch] <= MIN_REGULARITY * correlation[0] or pitch == width // 4:
        return scene

    start = int(rng.integers(pitch, length - 3 * pitch))
    start += int(profile[start : start + pitch].argmin())
    # Labels leave a margin around the string, so the disc's own width is measured.
    columns = contrast[start : start + pitch].max(0)
    disc = np.flatnonzero(columns > (columns.min() + columns.max()) / 2)
    if len(disc) < max(pitch, MIN_SOLIDITY * (np.ptp(disc) if len(disc) else 0)):
        return scene
    box = np.array([left + disc[0], top + start, left + disc[-1] + 1, top + start + pitch], float)
    defects = scene.boxes_xyxy[scene.class_ids != string_id]
    if ((defects[:, :2] < box[2:]) & (defects[:, 2:] > box[:2])).all(1).any():
        return scene
    outside_cap = np.abs(np.arange(width) - disc.mean()) > CAP_SHARE * len(disc) / 2
    cover = np.zeros((length, width), np.float32)
    cover[start : start + pitch] = outside_cap
    soft = np.asarray(cv2.blur(cover, (1 + width // 16,) * 2))[..., None]
    bgr = scene.bgr.copy()
    bgr[top:bottom, left:right] = string + soft * (ground - string)
    return replace(
        scene,
        bgr=bgr,
        boxes_xyxy=np.vstack([scene.boxes_xyxy, box]),
        class_ids=np.append(scene.class_ids, broken_id),
    )
