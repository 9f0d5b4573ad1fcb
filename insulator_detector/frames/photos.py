"""Photos as people save them, read as upright 8-bit BGR."""

import re
import struct
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin, UnidentifiedImageError

from insulator_detector.errors import InputError
from insulator_detector.frames.jpeg import is_cut_jpeg
from insulator_detector.frames.limits import (
    MAX_PHOTO_BYTES,
    MAX_PIXELS,
    check_file_size,
    check_size,
)

PHOTO_SUFFIXES = frozenset({".jpg", ".jpeg", ".mpo", ".png", ".tif", ".tiff", ".webp", ".bmp"})
# What `detect --out` draws, which a later run must not take for photos.
DRAWN_NAME = re.compile(r"\.boxes\d*\.jpg$")

# Named, because some of Pillow's other readers start outside programs.
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP")
_ORIENTATION_TAG = 0x0112
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)

# Pillow warns from 89 megapixels, which is below our own limit.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# And about odd tags, which either do not matter here or end in an error of ours.
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")


def read_photo(path: Path | str) -> NDArray[np.uint8]:
    """Decode a photo to (height, width, 3) BGR, turned as its EXIF tag says."""
    with opened_photo(path) as stored:
        if stored.format in ("JPEG", "MPO") and is_cut_jpeg(Path(path).read_bytes()):
            raise OSError("the picture has no end")
        # Pillow turns a TIFF itself while loading it.
        turn = None if stored.format == "TIFF" else _UPRIGHT.get(_orientation(stored))
        stored.load()
        photo = stored if turn is None else stored.transpose(turn)
        if photo.mode == "F":
            raise InputError(f"{path} holds floating-point samples; save it with 8 or 16 bits")
        if photo.mode.startswith("I"):
            # Pillow's own conversion clips 16-bit grey instead of scaling it.
            grey = cv2.convertScaleAbs(np.asarray(photo, np.uint16), alpha=255 / 65535)
            return cast("NDArray[np.uint8]", cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR))
        rgb = np.asarray(photo if photo.mode == "RGB" else photo.convert("RGBA"))
        return cast("NDArray[np.uint8]", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))


def photo_size(path: Path | str) -> tuple[int, int]:
    """The (width, height) of what `read_photo` gives, from the header alone."""
    with opened_photo(path) as stored:
        width, height = stored.size
        if isinstance(stored, TiffImagePlugin.TiffImageFile):
            # Whether `size` is already turned depends on Pillow's version.
            width = stored.tag_v2[TiffImagePlugin.IMAGEWIDTH]
            height = stored.tag_v2[TiffImagePlugin.IMAGELENGTH]
        return (height, width) if _orientation(stored) in _SIDEWAYS else (width, height)


def list_photos(folder: Path) -> list[Path]:
    """The photos in and below a folder, sorted, without hidden ones such as macOS's `._` files."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in PHOTO_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )


def find_photos(paths: Iterable[Path]) -> list[Path]:
    """Files as given and folders replaced by their photos, each once."""
    photos = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist; give a photo or a folder of photos")
        found = list_photos(path) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no photos ({', '.join(sorted(PHOTO_SUFFIXES))})")
        photos += found
    return list(dict.fromkeys(photos))


def _orientation(stored: Image.Image) -> int:
    # The base class's method, because PNG's decodes the whole picture to look behind it.
    return cast(int, Image.Image.getexif(stored).get(_ORIENTATION_TAG, 1))


@contextmanager
def opened_photo(path: Path | str) -> Iterator[Image.Image]:
    """The undecoded photo. Failures to open or read it become one-line errors."""
    try:
        check_file_size(Path(path), MAX_PHOTO_BYTES, "cut it into tiles or shrink it")
        # Given a path, Pillow 12 maps an uncompressed TIFF into memory with its sides already
        # swapped for the rotation, which scrambles it.
        with Path(path).open("rb") as file, Image.open(file, formats=_FORMATS) as stored:
            check_size(*stored.size, source=str(path))
            yield stored
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path} is above the limit of {MAX_PIXELS // 10**6} megapixels; "
            "cut it into tiles or shrink it"
        ) from error
    except UnidentifiedImageError as error:
        if Path(path).stat().st_size == 0:
            raise InputError(f"{path} is empty; copy it from the camera again") from error
        raise InputError(
            f"{path} is not a whole JPEG, PNG, TIFF, WebP or BMP photo; save it as one of these"
        ) from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}; check the path") from error
    except (OSError, ValueError, SyntaxError, LookupError, TypeError, struct.error) as error:
        raise InputError(
            f"{path} is cut short or damaged ({error}); copy it from the camera again"
        ) from error
