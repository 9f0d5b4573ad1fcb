"""What a drone's receiver, compass, gimbal and rangefinder say about its motion."""

import math
from collections.abc import Sequence
from itertools import starmap

import numpy as np
import pymap3d

from insulator_detector.inspection.readings import Attitude, Fix, Gimbal, Range, Reading
from insulator_detector.inspection.rotations import from_angles
from insulator_detector.simulation.camera import Vectors
from insulator_detector.simulation.flight import ORIGIN, stamp_ns
from insulator_detector.simulation.motion import Motion, wander
from insulator_detector.simulation.scenario import Scenario
from insulator_detector.simulation.towers import Tower

_ATTITUDE_HZ = 25
_FIX_HZ = 10
_DRIFT_PERIOD_S = 240.0
_COMPASS_NOISE_RAD = math.radians(0.2)
_ENCODER_NOISE_RAD = math.radians(0.03)
_MAX_RANGE_M = 200.0
_MAX_LEAN_RAD = 0.5
_GRAVITY_M_S2 = 9.81


def drone_readings(
    rng: np.random.Generator, scenario: Scenario, motion: Motion, towers: Sequence[Tower]
) -> tuple[tuple[Reading, ...], tuple[Reading, ...]]:
    """The readings as reported, and as faultless sensors would give them."""
    times_s = motion.times_s
    drift_m = scenario.gps_drift_m * wander(rng, times_s, _DRIFT_PERIOD_S, 3)
    compass_rad = _COMPASS_NOISE_RAD * wander(rng, times_s, 30.0, 1)[:, 0]
    compass_rad += math.radians(scenario.heading_bias_deg)
    encoders_rad = rng.normal(0, _ENCODER_NOISE_RAD, (len(times_s), 2))
    ranges = _ranges(motion, towers) if scenario.rangefinder else []
    reported, true = (
        tuple(sorted([*fixes, *attitudes, *ranges], key=lambda reading: reading.stamp_ns))
        for fixes, attitudes in (
            (
                _fixes(motion, drift_m, scenario.gps_drift_m),
                _attitudes(motion, compass_rad, encoders_rad),
            ),
            (_fixes(motion, 0.0, 0.0), _attitudes(motion, 0.0, 0.0)),
        )
    )
    return reported, true


def _every(motion: Motion, rate_hz: float) -> slice:
    return slice(None, -1, round(1 / (rate_hz * motion.times_s[1])))


def _fixes(motion: Motion, drift_m: Vectors | float, error_m: float) -> list[Reading]:
    kept = _every(motion, _FIX_HZ)
    places = np.transpose(pymap3d.enu2geodetic(*(motion.positions_m + drift_m)[kept].T, *ORIGIN))
    return [
        Fix(stamp_ns(time_s), latitude, longitude, altitude, "ellipsoid", error_m, error_m)
        for time_s, (latitude, longitude, altitude) in zip(
            motion.times_s[kept].tolist(), places.tolist(), strict=True
        )
    ]


def _attitudes(
    motion: Motion, compass_rad: Vectors | float, encoders_rad: Vectors | float
) -> list[Reading]:
    """The body leans into its acceleration. The gimbal is level, and counts yaw from the nose."""
    step_s, headings = motion.times_s[1], motion.body_headings_rad
    east, north, _ = np.gradient(np.gradient(motion.positions_m, step_s, axis=0), step_s, axis=0).T
    forward = east * np.sin(headings) + north * np.cos(headings)
    rightward = east * np.cos(headings) - north * np.sin(headings)
    pitch, roll = np.clip(
        np.array([forward, rightward]) / _GRAVITY_M_S2, -_MAX_LEAN_RAD, _MAX_LEAN_RAD
    )
    camera_headings, camera_pitches = (motion.camera_angles_rad + encoders_rad).T
    kept = _every(motion, _ATTITUDE_HZ)
    body_angles = np.column_stack([roll, pitch, np.pi / 2 - headings - compass_rad])
    gimbal_angles = np.column_stack([0 * roll, -camera_pitches, headings - camera_headings])
    bodies, gimbals = (starmap(from_angles, each[kept]) for each in (body_angles, gimbal_angles))
    stamps_ns = map(stamp_ns, motion.times_s[kept].tolist())
    return [
        reading
        for stamp, body, gimbal in zip(stamps_ns, bodies, gimbals, strict=True)
        for reading in (Attitude(stamp, body), Gimbal(stamp, gimbal, "vehicle"))
    ]


def _ranges(motion: Motion, towers: Sequence[Tower]) -> list[Reading]:
    """The beam stops at a disc of the nearest tower, or else goes on to the ground."""
    bases_m = np.array([tower.base_m for tower in towers])
    discs_m = [
        np.vstack([string.centres_m() for each in tower.insulators for string in each])
        for tower in towers
    ]
    readings: list[Reading] = []
    for time_s in motion.times_s[_every(motion, _FIX_HZ)].tolist():
        position_m, axes = motion.camera_at(time_s)
        nearest = int(np.linalg.norm(bases_m - position_m, axis=1).argmin())
        right, down, ahead = axes @ (discs_m[nearest] - position_m).T
        hit = (np.hypot(right, down) < towers[nearest].insulators[0][0].radius_m) & (ahead > 0)
        distance_m = ahead[hit].min(initial=position_m[2] / max(-axes[2, 2], 1e-6))
        if distance_m < _MAX_RANGE_M:
            readings.append(Range(stamp_ns(time_s), float(distance_m)))
    return readings
