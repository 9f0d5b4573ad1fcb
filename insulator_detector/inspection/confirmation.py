"""What counts for and against a track: its sightings, and the looks that should have found it."""

from collections.abc import Sequence

from insulator_detector.detection.detections import View
from insulator_detector.inspection.layout import touching
from insulator_detector.inspection.records import Box
from insulator_detector.inspection.tracks import Track

_SAME_ZOOM = 0.7
_CONFIRM_S = 0.06
_MISS_WEIGHT = 0.3
_SLIP = 0.008
"""Of the frame's long side."""


def count_look(track: Track, views: Sequence[View], now_s: float) -> None:
    """Take in a frame that holds the track's place."""
    zoom = zoom_on(track.box, views)
    if len(views) > 1 and zoom > 1.2 * max(views[0].zoom, _search_zoom(track, views)):
        track.cropped_s = now_s
    if track.seen_s == now_s:
        return
    track.unboxed += 1
    if zoom >= _SAME_ZOOM * track.least_zoom:
        track.misses += 1
        track.support = max(track.support - _MISS_WEIGHT, 0.0)


def has_lasted(defect: Track, confirm_frames: int) -> bool:
    is_brief = confirm_frames > 1 and defect.seen_s - defect.born_s < _CONFIRM_S
    return defect.support >= confirm_frames and not is_brief


def without_slips(
    undecided: list[Track], tracks: Sequence[Track], now_s: float, side_px: int
) -> list[Track]:
    """A box beside a confirmed defect is a second defect once two frames have shown both."""
    new = [track for track in undecided if track.paired < 2]
    if not (new and (known := [track for track in tracks if track.confirmed])):
        return undecided
    margin = _SLIP * side_px
    regions = [
        (x1 - margin, y1 - margin, x2 + margin, y2 + margin)
        for x1, y1, x2, y2 in (track.box for track in new)
    ]
    slips: set[Track] = set()
    paired: set[Track] = set()
    rows, columns = touching(regions, [track.box for track in known])
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        if new[row].class_id == known[column].class_id:
            (paired if known[column].seen_s == now_s else slips).add(new[row])
    for track in paired - slips:
        track.paired += 1
    return [track for track in undecided if track not in slips]


def zoom_on(box: Box, views: Sequence[View]) -> float:
    """The zoom at which all of a box was looked at, in one view or several."""
    if len(views) < 2:
        return views[0].zoom if views else 1.0
    x1, y1, x2, y2 = box
    zooms = []
    for share in (0.2, 0.5, 0.8):
        x, y = x1 + share * (x2 - x1), y1 + share * (y2 - y1)
        zoom = views[0].zoom
        for view in views:
            left, top, right, bottom = view.box_xyxy
            if view.zoom > zoom and left <= x <= right and top <= y <= bottom:
                zoom = view.zoom
        zooms.append(zoom)
    return min(zooms)


def _search_zoom(track: Track, views: Sequence[View]) -> float:
    """The zoom of the search tiles, which are a large part of the frame and no crop of a string."""
    _, _, width, height = views[0].box_xyxy
    extent = 2 * max(track.x.size, track.y.size)
    wide = [
        view.zoom
        for view in views
        if view.box_xyxy[2] - view.box_xyxy[0] > max(width / 3.1, extent)
        and view.box_xyxy[3] - view.box_xyxy[1] > height / 3.1
    ]
    return max(wide, default=0.0)
