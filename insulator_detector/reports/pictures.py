"""Evidence pictures: fitted into the page, and drawn for work orders."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image, ImageDraw

from insulator_detector.inspection.records import Box, Sighted
from insulator_detector.inspection.store_file import StoreFile
from insulator_detector.reports.worklist import Item, Sighting

PAGE_BYTES = 100_000_000
"""What the pictures of one page may take. Chromium opens such a page in a few seconds."""
# Below these, a defect's crop and any other picture show too little, and are left out.
_LEAST_BYTES = (2_500, 12_000)
# Of a shrunken photo, with a margin.
_BYTES_PER_PIXEL = 0.15
_SLOW_PIXELS = 250_000
_MAX_PIXELS = 64_000_000
_DEFECT_RGB = (255, 70, 220)

PictureId = tuple[Path, int]


class Pictures:
    """Reads pictures one at a time, so that memory does not grow with an inspection."""

    def __init__(self) -> None:
        self._files: dict[Path, StoreFile] = {}

    def read(self, picture: PictureId) -> bytes:
        return self._file(picture[0]).picture(picture[1])

    def size(self, picture: PictureId) -> int:
        return self._file(picture[0]).picture_bytes(picture[1])

    def close(self) -> None:
        for file in self._files.values():
            file.close()

    def _file(self, path: Path) -> StoreFile:
        if path not in self._files:
            self._files[path] = StoreFile(path)
        return self._files[path]


def picture_ids(sighting: Sighting[Sighted]) -> tuple[PictureId, PictureId]:
    """The crop and the context frame of a sighting that has evidence."""
    crop, context = sighting.inspection.picture_rows[sighting.record.id]
    return (sighting.inspection.file, crop), (sighting.inspection.file, context)


def share_bytes(tiers: Sequence[Mapping[PictureId, int]]) -> dict[PictureId, int]:
    """The bytes that each picture may have in the page, given their sizes by importance.

    A tier that does not fit takes most of what is left, in equal shares, from its start.
    """
    shares: dict[PictureId, int] = {}
    left = PAGE_BYTES
    wanted = sum(sum(tier.values()) for tier in tiers)
    for number, tier in enumerate(tiers):
        own = sum(tier.values())
        allowed = left if wanted <= left or wanted == own else int(left * 0.8)
        cap = max(_fair_share(sorted(tier.values()), allowed), _LEAST_BYTES[number > 0])
        for picture, size in tier.items():
            share = min(size, cap)
            if share <= allowed:
                shares[picture] = share
                allowed, left = allowed - share, left - share
        wanted -= own
    return shares


def fitted(jpeg: bytes, max_bytes: int) -> bytes:
    """A picture as it is, or shrunk to about `max_bytes`. Empty if it cannot be read."""
    if len(jpeg) <= max_bytes:
        return jpeg
    with suppress(OSError, ValueError):
        image = _open(jpeg)
        pixels = image.width * image.height
        # A JPEG decodes at a half, a quarter or an eighth several times as fast as it resizes.
        factor = 2 if pixels > _SLOW_PIXELS else 1
        while pixels / factor**2 * _BYTES_PER_PIXEL > max_bytes:
            factor *= 2
        image.draft(None, (max(image.width // factor, 1), max(image.height // factor, 1)))
        image = image.reduce(factor // 8) if factor > 8 else image
        return _encode(image, 70)
    return b""


def drawn(item: Item, pictures: Pictures) -> bytes:
    """The item's picture at the camera's resolution, with its defects boxed."""
    shown = item.shown
    if shown is None or (evidence := shown.record.evidence) is None:
        return b""
    jpeg = pictures.read(picture_ids(shown)[0])
    with suppress(OSError, ValueError):
        image = _open(jpeg).convert("RGB")
        left, top, right, _ = evidence.crop_xyxy
        scale, width = image.width / max(right - left, 1), max(max(image.size) // 300, 2)
        pen = ImageDraw.Draw(image)
        for x1, y1, x2, y2 in _boxes(item, shown):
            # Outside the box, so that the line covers none of the damage.
            low = (x1 - left) * scale - width, (y1 - top) * scale - width
            high = (x2 - left) * scale + width, (y2 - top) * scale + width
            pen.rectangle((low, high), outline=_DEFECT_RGB, width=width)
        return _encode(image, 90)
    return jpeg


def _boxes(item: Item, shown: Sighting[Sighted]) -> Iterator[Box]:
    yield from (missed.box_xyxy for missed in shown.verdict.missed if missed.box_xyxy)
    for defect in item.defects + item.gone:
        for each in defect.sightings:
            wanted = each is shown or defect.decision != "rejected"
            if wanted and each.record.evidence and frame_of(each) == frame_of(shown):
                yield each.record.evidence.box_xyxy


def frame_of(sighting: Sighting[Sighted]) -> tuple[object, ...]:
    """What tells the frame of a sighting's evidence from every other."""
    evidence = sighting.record.evidence
    moment = (evidence.stamp_ns, evidence.source) if evidence else (sighting.id,)
    return sighting.inspection.header.id, sighting.record.camera, *moment


def _fair_share(sizes: Sequence[int], total: int) -> int:
    """The largest cap under which ascending sizes add up to `total`."""
    for done, size in enumerate(sizes):
        if size * (len(sizes) - done) > total:
            return total // (len(sizes) - done)
        total -= size
    return sizes[-1] if sizes else 0


def _open(jpeg: bytes) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
    except Image.DecompressionBombError as error:
        raise ValueError(error) from error
    if image.width * image.height > _MAX_PIXELS:
        raise ValueError("larger than any crop")
    return image


def _encode(image: Image.Image, quality: int) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=quality)
    return encoded.getvalue()
