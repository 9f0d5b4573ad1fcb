"""Writes the parameter reference: `python -m insulator_detector.pipeline.reference FILE`."""

import json
import sys
from pathlib import Path

from insulator_detector.pipeline.settings import DEFINITIONS, Change

_INTRODUCTION = f"""\
<!-- `make docs` writes this page from insulator_detector/pipeline/settings.py. -->

# Parameters

Put parameters in a copy of `config/uav.yaml` or `config/railway.yaml`, or change one on a running
node:

```sh
ros2 launch insulator_detector uav.launch.py params_file:=my_drone.yaml
ros2 param set /insulator_detector class_min_scores broken=0.3
```

A bad value stops the start, or is refused while running, with the reason. A mistyped name gets a
warning. To change a parameter marked *{Change.UNCONFIGURED.value}*, restart the node or
[clean it up](node.md#lifecycle) first.

| Name | Type | Default | Allowed | Changes | Meaning |
|---|---|---|---|---|---|
"""


def reference_page() -> str:
    return _INTRODUCTION + "".join(
        f"| `{name}` | {setting.type_name} | `{json.dumps(setting.default)}` | {setting.allowed} "
        f"| {setting.change.value} | {setting.description} |\n"
        for name, setting in DEFINITIONS.items()
    )


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(reference_page(), encoding="utf-8")
