"""A confirmed finding as the GeoJSON Feature that `~/findings` carries. This imports no ROS."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

from insulator_detector.inspection.records import Finding

if TYPE_CHECKING:
    from insulator_detector.inspection.assets import AssetList


def load_assets(path: str) -> "AssetList | None":
    if not path:
        return None
    # Here, since SciPy would add a third to every node's start.
    from insulator_detector.inspection.assets import AssetList
    from insulator_detector.inspection.assets_files import read_assets

    return AssetList(read_assets(Path(path).expanduser()))


def finding_feature(
    finding: Finding, *, saved: bool, folder: Path | None, assets: "AssetList | None"
) -> dict[str, Any]:
    position, asset = finding.position, None
    if position and assets:
        asset = assets.match(
            position.latitude_deg,
            position.longitude_deg,
            position.uncertainty_m,
            of_vehicle=position.method == "vehicle",
        ).asset
    return {
        "type": "Feature",
        "id": finding.id,
        "geometry": position
        and {"type": "Point", "coordinates": [position.longitude_deg, position.latitude_deg]},
        "properties": {
            "class_name": finding.class_name,
            "score": round(finding.score, 3),
            "camera": finding.camera,
            "stamp_ns": finding.last_stamp_ns,
            "utc_ns": finding.utc_ns,
            "string_id": finding.string_id,
            "saved": saved,
            "inspection": folder and str(folder),
            "altitude_m": position and position.altitude_m,
            "altitude_datum": position and position.datum,
            "method": position and position.method,
            "uncertainty_m": position and position.uncertainty_m,
            "asset": asset and asset.name,
            "railway": finding.rail and dataclasses.asdict(finding.rail),
        },
    }
