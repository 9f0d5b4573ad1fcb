"""Whether the rays of two tracks show one string, and those of two defects one disc of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from insulator_detector.inspection.fitting import Array, Bundle, Scatter, line_of, radius_m, usable
from insulator_detector.inspection.geolocation import MAX_MISFIT
from insulator_detector.inspection.layout import sides
from insulator_detector.inspection.pose import metres_per_degree, wrapped
from insulator_detector.inspection.rays import WHOLE, Cuts, Ray, landmark, shows
from insulator_detector.inspection.rules import Rules

_LANDMARKS: tuple[Cuts, ...] = (
    WHOLE,
    *((left, top, right, bottom) for left, top, right, bottom in np.eye(4, dtype=bool).tolist()),
)
_SCATTER = Scatter(0.02, 0.1)
_MAX_RAYS = 6
_SAME_BOX = 0.2
_NEAR_M = 1.5
_DEPTHS_M = tuple(3 * 1.25**n for n in range(16))
_GATE = 14.0
"""Squared standard deviations between two points that are one."""
_SHAPE_DOUBT = 0.05
"""A box's landmark wanders by this share of the string as the view changes."""
_DISC_PITCH_M = 0.14
_SAME_DISC = 0.6
"""Of a disc, or of a defect that is larger, like the next two."""
_SAME_PATTERN = 0.5
_CLEAR_LEAD = 0.7
_SAME_DISC_IN_PATTERN = 0.8
_PATTERN_SHARE = 0.7
_MAX_GROWTH = 1.35
_MAX_DEFECT_GROWTH = 2.0
_MAX_TURN_RAD = math.radians(40)
"""From further round, a box's edges are other parts of the string."""


@dataclass(frozen=True)
class Match:
    """Two tracks' rays, which meet."""

    doubt_m: float
    """Across the line of sight, another thing as far off as this could pass for it."""
    avoided: Cuts
    depths_m: tuple[float, float]
    """Of the landmark, from the old track's views and from the new one's."""
    length_m: float
    """The longer side of the boxes."""


def match_rays(
    old: Sequence[Ray], new: Sequence[Ray], rules: Rules, limit_m: float
) -> Match | None:
    """None where they show two things, or cannot be told from things `limit_m` apart."""
    old, new = (_typical([ray for ray in rays if usable(ray)]) for rays in (old, new))
    for avoided in _LANDMARKS:
        first, second = (_few([r for r in rays if shows(r.cuts, avoided)]) for rays in (old, new))
        if min(len(first), len(second)) >= min(2, len(old), len(new)) > 0:
            break
    else:
        return None
    if len({ray.viewpoint.pose.datum for ray in (*first, *second) if ray.viewpoint.pose}) > 1:
        return None
    if not _pass_near(first[-1], second[0], avoided, limit_m):
        return None
    bundle, split = Bundle([*first, *second], rules, avoided), len(first)
    rough_m = bundle.crossing(rules.standoff_m * 0.7)
    depths_m = bundle.depths_m(rough_m)
    if depths_m.min() < 2:
        depths_m = np.full(len(depths_m), max(rules.standoff_m * 0.7, 2))
    sights = bundle.directions[:split].mean(axis=0), bundle.directions[split:].mean(axis=0)
    cosine = sights[0] @ sights[1] / np.linalg.norm(sights[0]) / np.linalg.norm(sights[1])
    if cosine < math.cos(_MAX_TURN_RAD):
        return None

    guessed = np.array([split // 2, split + len(second) // 2])
    solution = bundle.solve(depths_m, guessed, _SCATTER, guessed=True, second_from=split)
    both, apart_m = solution.covariance, solution.points_m[0] - solution.points_m[1]
    covariance = both[:3, :3] + both[3:, 3:] - both[:3, 3:] - both[3:, :3]
    sizes_m = bundle.sizes_rad * depths_m[:, None]
    covariance += (_SHAPE_DOUBT * sizes_m.max()) ** 2 * np.eye(3)
    if solution.misfit > MAX_MISFIT or apart_m @ np.linalg.solve(covariance, apart_m) > _GATE:
        return None
    # Along the line of sight, where rays say least, another string would have another size.
    whole = [not (avoided[low] or avoided[low + 2]) for low in (0, 1)]
    growth = np.log(sizes_m[:split].max(axis=0) / sizes_m[split:].max(axis=0))[whole]
    if np.abs(growth).min() > math.log(_MAX_GROWTH):
        return None
    least, middle, _ = np.linalg.eigvalsh(covariance).tolist()
    depths = float(depths_m[:split].mean()), float(depths_m[split:].mean())
    return Match(radius_m(middle, least), avoided, depths, float(np.median(sizes_m.max(axis=1))))


def may_meet(old: Sequence[Ray], new: Sequence[Ray]) -> bool:
    """Whether the latest rays of two defects leave room for them to be one."""
    a, b = (next(filter(usable, reversed(rays)), None) for rays in (old, new))
    return bool(a and b and _pass_near(a, b, WHOLE, _NEAR_M))


def same_disc(
    olds: Sequence[Sequence[Ray]], news: Sequence[Sequence[Ray]], match: Match
) -> int | None:
    """Which of a string's old defects the first of its new ones is. All are of one class.

    A string's box may be a disc off. So no neighbour of either may fit nearly as well, unless all
    the defects lie in the same pattern both times.
    """
    old, new = (
        {n: spot for n, rays in enumerate(tracks) if (spot := _spot(rays, match, depth_m))}
        for tracks, depth_m in zip((olds, news), match.depths_m, strict=True)
    )
    if not old or 0 not in new:
        return None
    (a, size_a), (b, size_b) = (np.stack([*spots.values()], axis=1) for spots in (old, new))
    apart_m = a[:, None] - b
    disc_m = np.maximum(size_a[:, None], size_b).clip(min=_DISC_PITCH_M)
    # The scale is in doubt too, which tells most far from the landmark.
    scale_m = disc_m + 0.1 * np.linalg.norm(a[:, None] + b, axis=2, keepdims=True) / 2
    gaps = np.linalg.norm(apart_m / scale_m, axis=2)
    growth = size_a.max(axis=1)[:, None] / size_b.max(axis=1).clip(min=1e-3)
    gaps[(growth > _MAX_DEFECT_GROWTH) | (growth < 1 / _MAX_DEFECT_GROWTH)] += _SAME_DISC_IN_PATTERN
    best = int(gaps[:, 0].argmin())
    rivals = np.append(np.delete(gaps[:, 0], best), gaps[best, 1:])
    # For each old defect, how many others fall into place once it is laid on the first new one.
    left = np.linalg.norm((apart_m - apart_m[:, :1, None]) / scale_m, axis=3) < _SAME_PATTERN
    fitting = np.minimum(left.any(axis=1).sum(axis=1), left.any(axis=2).sum(axis=1))
    leader = int(fitting.argmax())
    is_pattern = fitting[leader] >= max(2, min(len(old), len(new)) * _PATTERN_SHARE)
    if is_pattern and (np.delete(fitting, leader) < fitting[leader]).all():
        is_alone = left[leader, :, 0].sum() == left[leader, leader].sum() == 1 or leader == best
        return [*old][leader] if is_alone and gaps[leader, 0] < _SAME_DISC_IN_PATTERN else None
    clear = gaps[best, 0] < _SAME_DISC and (rivals > gaps[best, 0] + _CLEAR_LEAD).all()
    return [*old][best] if clear else None


def _spot(rays: Sequence[Ray], match: Match, depth_m: float) -> tuple[Array, Array] | None:
    """A defect's way right and down from the landmark, and its size, in metres."""
    rows, avoided = [], match.avoided
    for ray in rays:
        lens = ray.viewpoint.intrinsics
        if lens and ray.string and shows(ray.string[1], avoided):
            # A box can stop short of the frame's edge that cuts its string, and so seem whole.
            length_m = max(sides(ray.string[0])) / lens.fx * depth_m
            if avoided == WHOLE and length_m < (1 - _SAME_BOX) * match.length_m:
                continue
            (x, y), (x1, y1, x2, y2) = landmark(ray.string[0], avoided), ray.box_xyxy
            pixels = (x1 + x2) / 2 - x, (y1 + y2) / 2 - y, x2 - x1, y2 - y1
            rows.append([each / lens.fx * depth_m for each in pixels])
    if not rows:
        return None
    mean = np.mean(rows, axis=0)
    return mean[:2], mean[2:]


def _pass_near(a: Ray, b: Ray, avoided: Cuts, limit_m: float) -> bool:
    """A generous test of two rays, which spares most pairs the fit."""
    (p, u), (q, v) = (line_of(ray, avoided) for ray in (a, b))
    if min(p.horizontal_error_m, q.horizontal_error_m) > 20 * limit_m:
        return False
    east_m, north_m = metres_per_degree(p.latitude_deg)
    way_m = (
        wrapped(q.longitude_deg - p.longitude_deg) * east_m,
        (q.latitude_deg - p.latitude_deg) * north_m,
        (q.altitude_m or 0) - (p.altitude_m or 0),
    )
    # A late frame of a turning camera points elsewhere than its attitude says.
    turning = max(math.hypot(*p.turning_rad_s), math.hypot(*q.turning_rad_s))
    slack = 0.02 + 0.2 * turning
    for depth_m in _DEPTHS_M:
        x, y, z = (depth_m * along - way for along, way in zip(u, way_m, strict=True))
        ahead_m = x * v[0] + y * v[1] + z * v[2]
        miss_m = math.sqrt(max(x * x + y * y + z * z - ahead_m**2, 0))
        if miss_m < limit_m / 2 + slack * depth_m + 0.12 * math.hypot(*way_m):
            return True
    return False


def _typical(rays: Sequence[Ray]) -> list[Ray]:
    """Without the boxes that held only a piece of the thing, or more than it."""
    sizes = [sides(ray.box_xyxy) for ray in rays if not any(ray.cuts)]
    if len(sizes) < 3:
        return list(rays)
    width, height = sorted(sizes, key=math.prod)[4 * len(sizes) // 5]
    slack_px = _SAME_BOX * max(width, height)
    return [
        ray
        for ray in rays
        if any(ray.cuts) or math.dist(sides(ray.box_xyxy), (width, height)) < slack_px
    ]


def _few(rays: list[Ray]) -> list[Ray]:
    if len(rays) <= _MAX_RAYS:
        return rays
    rays = sorted(rays, key=lambda ray: ray.viewpoint.capture_ns)
    return [rays[round(n * (len(rays) - 1) / (_MAX_RAYS - 1))] for n in range(_MAX_RAYS)]
