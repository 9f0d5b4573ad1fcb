"""A train passes catenary posts, each of which triggers the grey cameras on its roof."""

import math

import numpy as np

from insulator_detector.inspection.readings import Reading, Travel
from insulator_detector.simulation.camera import UP, PinholeCamera, cross
from insulator_detector.simulation.flight import Flight, Shot, stamp_ns
from insulator_detector.simulation.scenario import Scenario
from insulator_detector.simulation.towers import railway_post

CAMERAS = {"front": -5.0, "side": -2.5, "rear": 5.0}
"""How far past the post each camera is when it fires, in metres."""
SPEED_M_S = 20.0
_ROOF_M = 4.2
_FLASH_SHARE = 0.05
"""The lamps' flash is this share of a drone's shutter time."""
_ODOMETRY_HZ = 20
_WHEEL_ERROR = 0.002


def ride(scenario: Scenario) -> Flight:
    """Plan a run. Each camera takes one frame of each post, with both of its insulators."""
    rng = np.random.default_rng([scenario.seed, 3])
    heading = rng.uniform(0, 2 * np.pi)
    along = np.array([math.sin(heading), math.cos(heading), 0.0])
    left, size = cross(UP, along), (scenario.width, scenario.height)
    posts, shots = [], []
    for number in range(1, scenario.towers + 1):
        track_m = number * scenario.span_m * along
        post = railway_post(rng, f"P{number:03d}", track_m, along, scenario.span_m)
        viewer_m = track_m + 4 * rng.choice([-1, 1]) * along + _ROOF_M * UP
        posts.append(post.with_defects(rng, scenario.damaged_share, viewer_m))
        for camera, past_m in CAMERAS.items():
            # The cameras are fixed, and stand on the roof's far edge to take in the cantilever.
            offset_m = past_m * along - 1.4 * left + _ROOF_M * UP
            axes = PinholeCamera.axes_towards(2.4 * left + 6.45 * UP - offset_m)
            smear_m = SPEED_M_S * _FLASH_SHARE * scenario.shutter_ms / 1000 * along
            # Beside the post the cantilever is nearest, so that camera's lens is shorter.
            focal_px = scenario.focal_px * (0.45 + 0.06 * abs(past_m))
            views = (
                PinholeCamera(*size, focal_px, track_m + offset_m + moved_m, axes)
                for moved_m in (0, smear_m)
            )
            time_s = (number * scenario.span_m + past_m) / SPEED_M_S
            shots.append(
                Shot(camera, stamp_ns(time_s), next(views), next(views), rng.uniform(0.8, 1.2))
            )

    times_s = np.arange(0, (scenario.towers + 0.5) * scenario.span_m / SPEED_M_S, 1 / _ODOMETRY_HZ)

    def odometry(scale: float) -> tuple[Reading, ...]:
        return tuple(Travel(stamp_ns(t), scale * SPEED_M_S * t) for t in times_s.tolist())

    worn = odometry(1 + rng.normal(0, _WHEEL_ERROR))
    return Flight(scenario.seed, tuple(posts), tuple(shots), worn, odometry(1.0), railway=True)
