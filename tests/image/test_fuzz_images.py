"""Whatever is done to a file's structure, it gives a picture of the promised shape or a rejected row."""

import functools
import io
import re
import struct
import zlib

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from imgshard.transforms.errors import BadRow
from imgshard.transforms.image.colour import Colour
from imgshard.transforms.image.decode import open_picture
from imgshard.transforms.image.geometry import Geometry
from imgshard.transforms.image.masks import open_mask

from helpers import encoded, pixels

MAX_PIXELS = 10**6
NUMBERS = [0, 1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 17, 32, 64, 255, 256, 1000, 32767, 65535, 2**31, 2**32 - 1]
COLOURS = [Colour(None, None), Colour("keep", "keep"), Colour(1, "float32", to_srgb=True), Colour(4, "uint16")]


def saved(mode, format, **options):
    exif = Image.Exif()
    exif[0x112] = 6
    Image.fromarray(pixels(0, 24, 32)).convert(mode).save(file := io.BytesIO(), format, exif=exif, **options)
    return file.getvalue()


def tiff(array, **options):
    tifffile.imwrite(file := io.BytesIO(), array, **options)
    return file.getvalue()


@functools.cache
def sound_files(format):
    if format == "JPEG":
        kinds = [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"icc_profile": b"profile"}]
        return [saved(mode, "JPEG", **kind) for mode in ("L", "RGB", "CMYK") for kind in kinds]
    if format == "PNG":
        files = [saved(mode, "PNG", icc_profile=b"profile") for mode in ("1", "L", "P", "RGB", "RGBA")]
        return [*files, saved("P", "PNG", transparency=0), encoded(pixels(channels=1).astype(np.uint16))]
    rgb, four = pixels(0, 24, 32), pixels(0, 24, 32, 4)
    return [
        saved("RGB", "TIFF"),
        saved("P", "TIFF", compression="tiff_lzw"),
        saved("1", "TIFF", compression="group4"),
        saved("RGB", "TIFF", compression="jpeg"),
        tiff(rgb.astype(np.uint16), rowsperstrip=8),
        tiff(rgb.astype(np.uint16), tile=(16, 16), compression="zlib", predictor=True),
        tiff(rgb[..., 0] / np.float32(255), compression="zstd"),
        tiff(four, photometric="rgb", extrasamples=["unspecified"]),
        tiff(four.astype(np.uint16), photometric="rgb", extrasamples=["assocalpha"]),
        tiff(np.moveaxis(four, 2, 0), photometric="minisblack", planarconfig="separate"),
    ]


def changed_bytes(content, random):
    """Overwrite, insert or remove a few bytes, most often near the start."""
    at = random.randrange(min(len(content), random.choice([12, 40, 10**6])) + 1)
    new = random.choice([random.randbytes(random.randrange(4)), random.choice(NUMBERS).to_bytes(4)[2:]])
    return content[:at] + new + content[at + random.choice([len(new), len(new), 0, 9]) :]


def changed_pieces(pieces, random):
    """Damage, drop, repeat or move one of a file's segments or chunks."""
    index = random.randrange(len(pieces))
    piece = pieces.pop(index)
    action = random.randrange(6)
    if action < 4:
        pieces.insert(index, changed_bytes(piece, random) if action else piece)
    if action in (0, 4):
        pieces.insert(random.randrange(len(pieces) + 1), piece)
    return pieces or [piece]


def damaged_jpeg(content, random):
    segments = re.split(rb"(?=\xff[\xc0-\xfe])", content[2:])[1:]
    for _ in range(random.randint(1, 3)):
        segments = changed_pieces(segments, random)
    return content[:2] + b"".join(segments)


def damaged_png(content, random):
    """Lengths and checksums stay true, so that the damage gets past them."""
    chunks, at = [], 8
    while at < len(content):
        end = at + 8 + int.from_bytes(content[at : at + 4])
        chunks.append(content[at + 4 : end])
        at = end + 4
    for _ in range(random.randint(1, 3)):
        chunks = changed_pieces(chunks, random)
    return content[:8] + b"".join(len(c[4:]).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in chunks)


def damaged_tiff(content, random):
    """Change the code, type, count or value of a few tags."""
    result = bytearray(content)
    (directory,) = struct.unpack_from("<I", content, 4)
    (tags,) = struct.unpack_from("<H", content, directory)
    codes = [256, 257, 258, 262, 274, 277, 278, 284, 317, 322, 323, 338, 339, 530, 32997, 32998, 34675, 9]
    fields = [(0, "<H", codes), (2, "<H", range(19)), (4, "<I", NUMBERS), (8, "<I", NUMBERS), (8, "<I", NUMBERS)]
    for _ in range(random.randint(1, 3)):
        offset, layout, values = random.choice(fields)
        struct.pack_into(layout, result, directory + 2 + 12 * random.randrange(tags) + offset, random.choice(values))
    return bytes(result)


DAMAGE = {"JPEG": damaged_jpeg, "PNG": damaged_png, "TIFF": damaged_tiff}


def take_through_every_step(content, random):
    try:
        picture = open_picture(content, MAX_PIXELS).normalised(random.choice(COLOURS))
        if random.randrange(2):
            picture = picture.resized(Geometry.fitting(picture.geometry.canvas, (9, 7), "pad"))
        assert picture.pixels.shape == picture.shape
        assert picture.pixels.dtype == picture.dtype
        if picture.dtype == "uint8" and picture.shape[2] <= 4:
            picture.encode("keep", None)
        open_mask(content, MAX_PIXELS)
    except BadRow:
        pass


@pytest.mark.parametrize("format", DAMAGE)
@settings(max_examples=250)
@given(st.randoms(use_true_random=True))
def test_any_structure_gives_a_picture_or_a_rejection(format, random):
    take_through_every_step(DAMAGE[format](random.choice(sound_files(format)), random), random)
