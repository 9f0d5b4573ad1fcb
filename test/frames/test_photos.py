import struct
import zlib
from contextlib import suppress

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from insulator_detector.errors import InputError
from insulator_detector.frames.photos import find_photos, photo_size, read_photo

ROWS, COLUMNS = np.indices((48, 64))
BGR = np.dstack([ROWS * 5, COLUMNS * 4, 255 - ROWS * 2 - COLUMNS]).astype(np.uint8)
PHOTO = Image.fromarray(BGR[..., ::-1])


def assert_reads_as(path, expected, within=0):
    image = read_photo(path)
    assert image.dtype == np.uint8 and image.shape == expected.shape and image.flags.writeable
    assert np.abs(image.astype(int) - expected).mean() <= within
    assert photo_size(path) == expected.shape[1::-1]


@pytest.mark.parametrize(
    ("name", "mode", "options", "within"),
    [
        ("絶縁体 ñ.PNG", "RGB", {}, 0),
        ("alpha.png", "RGBA", {}, 0),
        ("palette.png", "P", {}, 20),
        ("a.bmp", "RGB", {}, 0),
        ("a.webp", "RGB", {"lossless": True}, 0),
        ("a.tif", "RGB", {"compression": "tiff_lzw"}, 0),
        ("cmyk.tif", "CMYK", {}, 0),
        ("cmyk.jpg", "CMYK", {"quality": 95}, 2),
        ("progressive.jpg", "RGB", {"progressive": True, "quality": 95}, 2),
        ("really-png.jpg", "RGB", {"format": "PNG"}, 0),
    ],
)
def test_every_way_of_saving_gives_the_photo(tmp_path, name, mode, options, within):
    PHOTO.convert(mode).save(tmp_path / name, **options)
    assert_reads_as(tmp_path / name, BGR, within)


def test_a_multi_picture_jpeg_gives_its_main_picture(tmp_path):
    pytest.importorskip("PIL", "9.3", "an older Pillow cannot write one")
    PHOTO.save(tmp_path / "DJI.JPG", "MPO", save_all=True, append_images=[PHOTO.resize((8, 6))])
    assert_reads_as(tmp_path / "DJI.JPG", BGR, 3)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("pixels", [BGR, BGR[..., :1]], ids=["colour", "grey"])
@pytest.mark.parametrize("depth", [np.uint8(1), np.uint16(257)])
def test_grey_and_16_bit_are_scaled(tmp_path, suffix, pixels, depth):
    cv2.imwrite(str(tmp_path / f"a{suffix}"), pixels.astype(depth.dtype) * depth)
    assert_reads_as(tmp_path / f"a{suffix}", np.broadcast_to(pixels, BGR.shape))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_exif_rotation_is_applied_once(tmp_path, suffix, orientation, mode):
    if suffix == ".tif" and orientation in (0, 9):
        orientation = 1
    stored = PHOTO.convert(mode)
    stored.getexif()[0x0112] = orientation
    stored.save(tmp_path / f"a{suffix}", exif=stored.getexif())
    upright = np.asarray(ImageOps.exif_transpose(stored).convert("RGB"))[..., ::-1]
    assert_reads_as(tmp_path / f"a{suffix}", upright, 3)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".bmp"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.8])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_empty_and_cut_files_are_refused(tmp_path, suffix, share):
    path = tmp_path / f"a{suffix}"
    PHOTO.save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match=f"a{suffix} is (empty|cut short|not a whole)"):
        read_photo(path)


def test_a_jpeg_zero_filled_by_a_power_cut_is_refused_but_a_trailer_is_not(tmp_path):
    path, thumbnail = tmp_path / "a.jpg", b"\xff\xe5\x00\x06\xff\xd8\xff\xd9"
    PHOTO.save(path, quality=95)
    whole = b"\xff\xd8" + thumbnail + path.read_bytes()[2:]
    path.write_bytes(whole + b"video \xff\xda" + bytes(99))
    assert_reads_as(path, BGR, 2)
    path.write_bytes(whole[:-200] + bytes(9999))
    with pytest.raises(InputError, match="cut short"):
        read_photo(path)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_header_gives_a_photo_or_an_explanation(tmp_path, suffix):
    path, exif, random = tmp_path / f"a{suffix}", Image.Exif(), np.random.default_rng(0)
    exif[0x0112] = 6
    PHOTO.save(path, exif=exif)
    whole = path.read_bytes()
    for at in range(-40, 110):
        for value in (0, random.integers(256)):
            damaged = bytearray(whole)
            damaged[at] = value
            path.write_bytes(damaged)
            with suppress(InputError):
                assert read_photo(path).shape[2] == 3


@pytest.mark.parametrize("side", [13_000, 100_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_huge_photo_is_refused_from_its_header(tmp_path, side):
    PHOTO.save(tmp_path / "a.png")
    content = bytearray((tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match="160 megapixels"):
        read_photo(tmp_path / "a.png")


def test_folders_give_their_photos_once_without_hidden_ones(tmp_path):
    for name in ("b.JPG", "._b.JPG", "notes.txt", "in/a.png", ".trash/c.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_photos([tmp_path, tmp_path / "b.JPG"]) == [
        tmp_path / "b.JPG",
        tmp_path / "in/a.png",
    ]
    (tmp_path / "none").mkdir()
    with pytest.raises(InputError, match="holds no photos"):
        find_photos([tmp_path / "none"])
