"""The largest inputs that are accepted. Each is above real use, and docs/input.md lists them."""

from pathlib import Path

from insulator_detector.errors import InputError

# Above the 150-megapixel backs that survey aircraft carry.
MAX_PIXELS = 160_000_000
# That many pixels, uncompressed, with four samples of 16 bits.
MAX_PHOTO_BYTES = 1_500_000_000
# Two hours with a subtitle for each of 60 frames a second.
MAX_SUBTITLE_BYTES = 150_000_000


def check_size(width: int, height: int, source: str) -> None:
    """Refuse a picture by its declared size, before any memory is spent on it."""
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{source} is {width}x{height}, above the limit of {MAX_PIXELS // 10**6} megapixels; "
            "cut it into tiles or shrink it"
        )


def check_file_size(path: Path, max_bytes: int, remedy: str) -> None:
    """Refuse a file that is read whole, before reading it."""
    if (size := path.stat().st_size) > max_bytes:
        raise InputError(
            f"{path} holds {size / 1e6:,.0f} MB, above the limit of {max_bytes / 1e6:,.0f} MB; "
            f"{remedy}"
        )
