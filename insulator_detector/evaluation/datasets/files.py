"""Finding and reading a data set's files, which were often written on another machine."""

import json
import os
from pathlib import Path, PureWindowsPath
from typing import Any

from insulator_detector.errors import InputError
from insulator_detector.frames.photos import list_photos

MAX_FILE_MIB = 1024
# One photo's labels, or a list of half a million photos.
MAX_TEXT_MIB = 32


def read_bytes(path: Path, max_mib: int = MAX_FILE_MIB) -> bytes:
    """Read a file, or say why not."""
    try:
        if path.stat().st_size > max_mib << 20:
            raise InputError(
                f"{path} is above the limit of {max_mib} MiB; check the path, or split it"
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error


def read_json(path: Path) -> Any:
    """Parse a JSON file, or name the line where it breaks."""
    try:
        return json.loads(read_bytes(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: {error.msg}; it must be valid JSON") from error
    except (UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not JSON in UTF-8; save it as that") from error


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Give the number and text of each line that is neither blank nor a comment."""
    try:
        lines = read_bytes(path, MAX_TEXT_MIB).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    stripped = enumerate((line.strip() for line in lines), 1)
    return [(number, line) for number, line in stripped if line and not line.startswith("#")]


def locate(written: str, *folders: Path) -> Path | None:
    """Find a path as written in a data set, which may have moved since, under `folders`.

    Leading parts are dropped until the rest exists. That also reads Roboflow's
    `../train/images`, which means `train/images`.
    """
    parts = PureWindowsPath(written).parts
    tails = [Path(written.replace("\\", "/"))] + [Path(*parts[n:]) for n in range(1, len(parts))]
    for tail in tails:
        # `images` alone holds every split, so it cannot stand for `val/images`.
        if tail is tails[0] or str(tail).lower() != "images":
            for folder in folders:
                if os.path.exists(folder / tail):  # noqa: PTH110, since Path raises on a long name
                    return folder / tail
    return None


def photos_in(source: Path, *other_folders: Path) -> list[Path]:
    """List the photos under a folder, or those that a text file names, one to a line."""
    if source.is_dir():
        return list_photos(source)
    photos = []
    for number, line in read_lines(source):
        photo = locate(line.strip('"'), source.parent, *other_folders)
        if photo is None or photo.is_dir():
            raise InputError(f"{source}:{number}: no photo at {line}; correct or delete the line")
        photos.append(photo)
    return photos
