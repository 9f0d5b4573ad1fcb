"""What a memory card holds: photos, videos, pictures that cannot be read, and stray files."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from insulator_detector.errors import InputError
from insulator_detector.frames.photos import DRAWN_NAME, PHOTO_SUFFIXES

VIDEO_SUFFIXES = frozenset({".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".ts", ".mts"})
# Passing over these in silence would leave a tower unexamined without anyone knowing.
_FOREIGN_SUFFIXES = frozenset(
    {".dng", ".arw", ".cr2", ".cr3", ".nef", ".orf", ".raf", ".rw2", ".iiq"}
    | {".heic", ".heif", ".avif", ".jxl", ".h264", ".h265", ".mxf", ".mpg", ".wmv", ".flv"}
)
# Bins, and the thumbnails that DJI, Sony and Synology keep in folders of their own.
_NOT_THE_USERS = re.compile(r"\..*|\$RECYCLE\.BIN|System Volume Information|THM|THMBNL|@eaDir")
# A report's pictures have boxes drawn on them, and would be found again as new defects.
_REPORTED = re.compile(r"(^|/)pictures/(synthetic-)?[0-9a-f]{8}-\d+(\.edited-\d+)?\.jpg$")
_THERMAL_VIDEO = re.compile(r"DJI_\d{14}_\d{4}_T")


@dataclass(frozen=True)
class Card:
    media: list[Path] = field(default_factory=list)
    """Photos and videos, in a fixed order."""
    unreadable: dict[Path, str] = field(default_factory=dict)
    """Folders that cannot be listed and pictures in other formats, each with its error."""


def list_card(paths: Iterable[Path], leave_out: Path) -> Card:
    """Files as given, and the pictures in and below folders other than `leave_out`."""
    card, seen = Card(), {leave_out.resolve()}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist; give photos, videos or folders of them")
        seen.discard(path.resolve())
        for file in _walk(path, seen, card.unreadable) if path.is_dir() else [path]:
            if os.path.isfile(file):  # noqa: PTH113, since Path raises without permission
                card.media.append(file)
            else:
                card.unreadable[file] = f"{file} is a broken link or no plain file; copy it again"
    if not card.media:
        others = next(iter(card.unreadable.values()), None)
        raise InputError(others or "no photos or videos were found there; check the path")
    return card


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def is_thermal_video(path: Path) -> bool:
    return is_video(path) and bool(_THERMAL_VIDEO.match(path.name))


def content_id(path: Path) -> str:
    """What tells files apart, since every card holds a DJI_0001.JPG."""
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}; check the card") from error
    return digest.hexdigest()


def _walk(folder: Path, seen: set[Path], unreadable: dict[Path, str]) -> Iterator[Path]:
    def note(error: OSError) -> None:
        name = error.filename
        unreadable[Path(name)] = f"{name} cannot be listed: {error.strerror}; check the card"

    for root, folders, names in os.walk(folder, onerror=note, followlinks=True):
        if (real := Path(root).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not _NOT_THE_USERS.fullmatch(name))
        files = [Path(root, name) for name in sorted(names) if not name.startswith(".")]
        media = [
            file
            for file in files
            if (file.suffix.lower() in PHOTO_SUFFIXES or is_video(file))
            and not (DRAWN_NAME.search(file.name) or _REPORTED.search(file.as_posix()))
        ]
        stems = {file.stem for file in media}
        for file in files:
            if file.suffix.lower() in _FOREIGN_SUFFIXES and file.stem not in stems:
                unreadable[file] = f"{file} is in a format that is not read; save it as JPEG or MP4"
        yield from media
