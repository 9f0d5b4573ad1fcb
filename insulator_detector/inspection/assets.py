"""The operator's towers or posts, and which of them a position belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pymap3d
from scipy.spatial import KDTree

REACH_M = 25.0
"""How far from its listed point a tower's strings may hang, the list's own error included."""
IN_SIGHT_M = 150.0
"""Towers this near to a vehicle are candidates, if none is within the position's uncertainty."""
MAX_CANDIDATES = 5


@dataclass(frozen=True)
class Asset:
    """A tower or post, in WGS 84."""

    name: str
    latitude_deg: float
    longitude_deg: float


@dataclass(frozen=True)
class AssetMatch:
    """Either one asset, or those that it could be, nearest first, or nothing near."""

    asset: Asset | None = None
    candidates: tuple[Asset, ...] = ()


class AssetList:
    """Assets that can be searched by position."""

    def __init__(self, assets: Sequence[Asset]) -> None:
        self.assets = tuple(assets)
        points = np.array([(a.latitude_deg, a.longitude_deg) for a in assets]).reshape(-1, 2)
        self._tree = KDTree(np.stack(pymap3d.geodetic2ecef(*points.T, 0.0), axis=1))

    def match(
        self, latitude_deg: float, longitude_deg: float, uncertainty_m: float, *, of_vehicle: bool
    ) -> AssetMatch:
        """The asset of a string at a position, or of one seen from there if `of_vehicle`."""
        reach_m = uncertainty_m + REACH_M
        distances_m, indices = self._tree.query(
            pymap3d.geodetic2ecef(latitude_deg, longitude_deg, 0.0),
            k=MAX_CANDIDATES,
            distance_upper_bound=max(reach_m, IN_SIGHT_M) if of_vehicle else reach_m,
        )
        found = tuple(self.assets[index] for index in indices if index < len(self.assets))
        near = found[: np.count_nonzero(distances_m <= reach_m)]
        if not near:
            return AssetMatch(candidates=found)
        # A vehicle between two towers may be looking at the farther one. And a string on a long
        # cross-arm can hang nearer to the next tower's centre, hence a factor and no difference.
        clear = distances_m[1] - uncertainty_m > 2 * (distances_m[0] + uncertainty_m)
        if len(near) == 1 or (clear and not of_vehicle):
            return AssetMatch(near[0])
        return AssetMatch(candidates=near)
