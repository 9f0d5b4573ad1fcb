"""The fields of the vendors' messages, for bags that store no definitions, as Humble's do not."""

from pathlib import Path

_FOLDER = Path(__file__).with_name("messages")


def _read(pattern: str) -> dict[str, str]:
    return {
        f"{path.relative_to(_FOLDER).parts[0]}/msg/{path.stem}": path.read_text()
        for path in sorted(_FOLDER.glob(pattern))
    }


DEFINITIONS = _read("*/*.msg")
"""The text of each type's .msg file. PX4's are those of 1.16."""
OLDER_DEFINITIONS = DEFINITIONS | _read("*/older/*.msg")
"""With PX4 1.14's and 1.15's position and gimbal. Their sizes differ, so only one set can fit."""
