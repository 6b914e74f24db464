"""Whatever is done to a file, it is rejected, or TensorFlow decodes what is stored to the pixels that we saw."""

import io
import random
import re
import struct
import zlib

import numpy as np
import png
import pytest
import tensorflow as tf
from PIL import Image

from imgshard.transforms.errors import BadRow
from imgshard.transforms.image.decode import open_picture
from imgshard.transforms.image.metadata import without_metadata

from helpers import by_name, convert, encoded, image_of, pixels, write

TRIES = 3000
PATTERN = np.tile(np.random.default_rng(0).integers(0, 256, (8, 24, 3), np.uint8), (4, 1, 1))  # It repeats far back.
CHUNK_KINDS = b"IHDR PLTE IDAT IEND tRNS gAMA sBIT bKGD iCCP cICP hIST tEXt eXIf fcTL ABCD abcd prVt".split()
SEGMENT_KINDS = [0x01, 0xC0, 0xC2, 0xC4, 0xCC, 0xD0, 0xD8, 0xD9, 0xDA, 0xDB, 0xDC, 0xDD, 0xE0, 0xE2, 0xEE, 0xF0, 0xFE]


def saved(mode, format, **options):
    Image.fromarray(PATTERN).convert(mode).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def interlaced(bits):
    writer = png.Writer(24, 32, greyscale=False, bitdepth=bits, interlace=True)
    writer.write(file := io.BytesIO(), PATTERN.reshape(32, -1).tolist())
    return file.getvalue()


def png_of(chunks):
    """Every chunk gets its right checksum, so that a change is not caught by that alone."""
    png.write_chunks(file := io.BytesIO(), chunks)
    return file.getvalue()


def chunks_of(file):
    return list(png.Reader(bytes=file).chunks())


def with_window(stream, size):
    first = (size.bit_length() - 9) << 4 | 8
    return bytes([first, -(first << 8) % 31]) + stream[2:]


def changed_bytes(body, draw):
    at = draw.randrange(min(len(body), draw.choice([16, 10**6])) + 1)
    new = draw.randbytes(draw.randrange(3))
    return body[:at] + new + body[at + draw.choice([len(new), len(new), 0, 5]) :]


def changed_stream(stream, draw):
    rows = zlib.decompress(stream)
    return draw.choice(
        [
            with_window(stream, 2 ** draw.randrange(8, 16)),
            stream + draw.randbytes(4),
            stream[: -draw.randrange(1, 6)],
            stream[:-4] + draw.randbytes(4),
            zlib.compress(changed_bytes(rows, draw)),
            zlib.compress(rows + bytes(draw.randrange(200))),
        ]
    )


def mutated_png(file, draw):
    chunks = chunks_of(file)
    if draw.random() < 0.4:
        chunks = [(kind, changed_stream(body, draw) if kind == b"IDAT" else body) for kind, body in chunks]
    for _ in range(draw.randrange(3)):
        index, place = draw.randrange(len(chunks)), draw.randrange(1, len(chunks) + 1)
        kind, body = chunks[index]
        action = draw.randrange(5)
        if action == 0:
            chunks[index] = (kind, changed_bytes(body, draw))
        elif action == 1:
            chunks.insert(place, chunks.pop(index))
        elif action == 2:
            chunks.insert(place, (kind, body))
        elif action == 3:
            chunks[index : index + 1] = [(kind, body[:-3]), (kind, body[-3:])]
        else:
            chunks.insert(place, (draw.choice(CHUNK_KINDS), draw.randbytes(draw.choice([0, 1, 4, 6, 13, 48, 900]))))
    return png_of(chunks)


def mutated_jpeg(file, draw):
    segments = re.split(rb"(?=\xff[^\x00\xff])", file)[1:]
    for _ in range(draw.randrange(1, 3)):
        index, place = draw.randrange(len(segments)), draw.randrange(1, len(segments) + 1)
        action = draw.randrange(5)
        if action == 0:
            segments[index] = changed_bytes(segments[index], draw)
        elif action == 1:
            segments.insert(place, segments.pop(index))
        elif action == 2:
            segments.insert(place, segments[index])
        elif action == 3:
            del segments[index]
        else:
            body = draw.choice([b"", b"JFIF\0\1\1", b"Adobe\0\x64\0\0\0\0"]) + draw.randbytes(draw.randrange(9))
            segments.insert(place, struct.pack(">BBH", 0xFF, draw.choice(SEGMENT_KINDS), len(body) + 2) + body)
    return b"".join(segments)


def is_stored_rightly(file):
    """Return False for a file that is rejected, and fail if TensorFlow does not see our pixels in what is stored."""
    try:
        picture = open_picture(file, 10**6)
        stored, format = picture.encode("keep", None, keep_metadata=True)
    except BadRow:
        return False
    cut, _ = picture.encode("keep", None)
    assert cut == without_metadata(stored)
    if format == "png":
        np.testing.assert_array_equal(tf.io.decode_png(cut, picture.shape[2], picture.dtype), picture.pixels)
    else:  # Two versions of libjpeg smooth a picture that lacks a scan in different ways.
        decoded = tf.io.decode_jpeg(cut, picture.shape[2])
        assert decoded.shape == picture.shape
        np.testing.assert_array_equal(decoded, tf.io.decode_jpeg(stored, picture.shape[2]))
    return True


SOUND_PNGS = [*(saved(mode, "PNG") for mode in ("1", "L", "P", "RGB", "RGBA")), interlaced(8), interlaced(16)]
CODINGS = [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"subsampling": 1}]
SOUND_JPEGS = [saved(mode, "JPEG", **coding) for mode in ("L", "RGB") for coding in CODINGS]


@pytest.mark.parametrize(
    ("files", "mutate"), [(SOUND_PNGS, mutated_png), (SOUND_JPEGS, mutated_jpeg)], ids=["PNG", "JPEG"]
)
def test_tensorflow_decodes_every_mutated_file_that_is_stored(files, mutate):
    draw = random.Random(0)
    outcomes = [is_stored_rightly(mutate(draw.choice(files), draw)) for _ in range(TRIES)]
    assert 0.2 < np.mean(outcomes) < 0.9


@pytest.mark.parametrize("file", SOUND_PNGS)
def test_a_sound_png_keeps_its_bytes(file):
    assert open_picture(file).encode("keep", None) == (file, "png")


def test_pngs_that_only_tensorflow_refuses_are_mended():
    header, (_, stream), end = chunks_of(encoded(PATTERN, compress_level=9))
    flawed = {
        "window.png": [header, (b"IDAT", with_window(stream, 256)), end],
        "critical.png": [header, (b"IDAT", stream), (b"ABCD", b"late"), end],
        "header.png": [header, (b"IDAT", stream), header, end],
    }
    for name, chunks in flawed.items():
        with pytest.raises(tf.errors.InvalidArgumentError):
            tf.io.decode_png(png_of(chunks))
        write(f"in/{name}", png_of(chunks))
    write("in/sound.png", encoded(pixels()))
    convert("in")
    for name in flawed:
        np.testing.assert_array_equal(image_of(by_name()[name]), PATTERN)
