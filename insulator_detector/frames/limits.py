"""The largest picture that is accepted, from a file or from a camera."""

from insulator_detector.errors import InputError

# Above the 150-megapixel backs that survey aircraft carry.
MAX_PIXELS = 160_000_000


def check_size(width: int, height: int, source: str) -> None:
    """Refuse a picture by its declared size, before any memory is spent on it."""
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{source} is {width}x{height}, above the limit of {MAX_PIXELS // 10**6} megapixels; "
            "cut it into tiles or shrink it"
        )
