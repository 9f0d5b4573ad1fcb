"""A drone flies along the left of a line, and its gimbal turns to each string of each tower."""

import math
from dataclasses import dataclass

import numpy as np

from insulator_detector.simulation.camera import UP, PinholeCamera, Vectors, cross
from insulator_detector.simulation.flight import Flight, Shot, stamp_ns
from insulator_detector.simulation.motion import Motion, smoothed, wander
from insulator_detector.simulation.scenario import Scenario
from insulator_detector.simulation.sensors import drone_readings
from insulator_detector.simulation.towers import Tower, lattice_tower

_STEP_S = 0.01
_CRUISE_M_S = 10.0
_DWELL_S = 0.45
_TURN_S = 0.55
_HOVER_S = 3.0
_LEAD_S = 1.0
"""Readings begin this long before the first frame, and end as long after the last."""
_TOWER_DEPTH_M = 8.0
"""How much further the far side's strings are than the near side's."""
_TENSION_ORDER = (4, 2, 0, 1, 3, 5)
"""Each far string is looked at when it stands clear of the tower's body."""
_GIMBAL_SHAKE_RAD = math.radians(0.12)


@dataclass(frozen=True)
class _Waypoint:
    time_s: float
    position_m: Vectors
    aim_m: Vectors


def fly(scenario: Scenario) -> Flight:
    """Plan a flight. Nothing is drawn yet, and its errors change neither the world nor the path."""
    world_rng, path_rng, sensor_rng = (np.random.default_rng([scenario.seed, n]) for n in range(3))
    bare = _line(world_rng, scenario)
    visits = [(tower, 1) for tower in bare] + [(tower, -1) for tower in bare[::-1]]
    towers: list[Tower] = []
    waypoints: list[_Waypoint] = []
    windows_s = []
    for tower, way in visits[: scenario.towers + scenario.revisits]:
        visit = _visit(path_rng, scenario, tower, way, waypoints[-1] if waypoints else None)
        if way > 0:
            viewer_m = np.mean([each.position_m for each in visit], axis=0)
            towers.append(tower.with_defects(world_rng, scenario.damaged_share, viewer_m))
        waypoints += visit
        windows_s.append((visit[0].time_s, visit[-1].time_s))
        if len(windows_s) == scenario.towers and scenario.revisits:
            # Fly on and look away, so that coming back is a pass of its own.
            last, beyond_m = visit[-1], 25 * tower.along
            waypoints.append(
                _Waypoint(last.time_s + 4, last.position_m + beyond_m, last.aim_m + 1.5 * beyond_m)
            )

    motion = _motion(path_rng, waypoints)
    filmed_s = [(windows_s[0][0], windows_s[-1][1])] if scenario.film_spans else windows_s
    times_s = np.concatenate([np.arange(*window, 1 / scenario.fps) for window in filmed_s])
    # Automatic exposure hunts, and clouds pass.
    gains = np.exp(0.11 * wander(path_rng, times_s, 6.0, 1)[:, 0])

    def view(time_s: float) -> PinholeCamera:
        size = scenario.width, scenario.height
        return PinholeCamera(*size, scenario.focal_px, *motion.camera_at(time_s))

    shots = tuple(
        Shot(
            "camera",
            stamp_ns(time_s + scenario.video_delay_ms / 1000),
            view(time_s),
            view(time_s + scenario.shutter_ms / 1000),
            gain,
        )
        for time_s, gain in zip(times_s.tolist(), gains.tolist(), strict=True)
    )
    reported, true = drone_readings(sensor_rng, scenario, motion, towers)
    turned_ns = [stamp_ns(windows_s[scenario.towers - 1][1] + 4)] if scenario.revisits else []
    return Flight(scenario.seed, tuple(towers), shots, reported, true, tuple(turned_ns))


def _line(rng: np.random.Generator, scenario: Scenario) -> list[Tower]:
    heading = rng.uniform(0, 2 * np.pi)
    along = np.array([math.sin(heading), math.cos(heading), 0.0])
    return [
        lattice_tower(rng, f"T{n + 1:03d}", n * scenario.span_m * along, along, scenario.span_m)
        for n in range(scenario.towers)
    ]


def _visit(
    rng: np.random.Generator, scenario: Scenario, tower: Tower, way: int, last: _Waypoint | None
) -> list[_Waypoint]:
    """Drift past a tower, a little above its strings, dwelling on each in turn."""
    furthest_m = max(scenario.furthest_m - _TOWER_DEPTH_M, scenario.nearest_m)
    range_m, dip = rng.uniform(scenario.nearest_m, furthest_m), rng.uniform(0.26, 0.5)
    left, aims_m = cross(UP, tower.along), tower.centres_m
    reach_m = ((aims_m - tower.base_m) @ left).max()
    if abs(tower.insulators[0][0].axis[2]) > 0.7:
        # From abeam, the tower's body would hide the strings that hang on its far side.
        middle_rad, sweep_rad = rng.choice([-0.75, 0.75]), 0.5
    else:
        middle_rad, sweep_rad = 0.0, 0.75
        aims_m = aims_m[list(_TENSION_ORDER[::way])]
    hover_at = rng.integers(len(aims_m)) if rng.random() < scenario.hover_share else -1
    stops: list[_Waypoint] = []
    time_s = 0.0
    for index, aim_m in enumerate(aims_m):
        for end in (0, 1):
            progress = (index + end * _DWELL_S) / (len(aims_m) - _TURN_S) - 0.5
            height_m = 0.4 * aim_m[2] + 0.6 * aims_m[:, 2].mean() + (range_m + 2) * math.sin(dip)
            turn_rad = middle_rad + way * progress * sweep_rad
            outward = math.cos(turn_rad) * left + math.sin(turn_rad) * tower.along
            position_m = tower.base_m + reach_m * left + range_m * math.cos(dip) * outward
            position_m += height_m * UP
            stops.append(_Waypoint(time_s, position_m, aim_m))
            if index == hover_at and not end:
                time_s += _HOVER_S
                stops.append(_Waypoint(time_s, position_m, aim_m))
            time_s += _TURN_S if end else _DWELL_S
    start_s = _LEAD_S
    if last is not None:
        transit_m = float(np.linalg.norm(stops[0].position_m - last.position_m))
        start_s = last.time_s + max(transit_m / _CRUISE_M_S, 3.0)
    # The gimbal settles on the first string, and rests on the last, while the drone is slow.
    stops = [_Waypoint(-0.3, stops[0].position_m, aims_m[0]), *stops]
    stops.append(_Waypoint(stops[-1].time_s + 0.3, stops[-1].position_m, aims_m[-1]))
    return [_Waypoint(start_s + 0.3 + each.time_s, each.position_m, each.aim_m) for each in stops]


def _motion(rng: np.random.Generator, waypoints: list[_Waypoint]) -> Motion:
    keys_s = [each.time_s for each in waypoints]
    times_s = np.arange(0, keys_s[-1] + _LEAD_S + 2, _STEP_S)

    def through(points_m: list[Vectors]) -> Vectors:
        return np.column_stack(
            [np.interp(times_s, keys_s, axis) for axis in np.transpose(points_m)]
        )

    planned_m = through([each.position_m for each in waypoints])
    positions_m = smoothed(planned_m, 0.5 / _STEP_S) + 0.04 * wander(rng, times_s, 4.0, 3)
    # Between towers the aim keeps pace with the drone, and so runs along the wires.
    aims_m = through([each.aim_m for each in waypoints])
    east, north, up = smoothed(aims_m - positions_m, 0.12 / _STEP_S).T
    angles = np.column_stack(
        [np.unwrap(np.arctan2(east, north)), np.arctan2(up, np.hypot(east, north))]
    )
    headings = (
        smoothed(angles[:, :1], 2 / _STEP_S)[:, 0] + 0.05 * wander(rng, times_s, 5.0, 1)[:, 0]
    )
    angles += _GIMBAL_SHAKE_RAD * wander(rng, times_s, 0.9, 2)
    return Motion(times_s, positions_m, angles, headings)
