"""Every awkward file is stored as the picture that a person sees, or is rejected with its reason."""

import io
import struct
import zlib

import numpy as np
import png
import pytest
import tensorflow as tf
from PIL import Image, ImageOps, PngImagePlugin

from helpers import by_name, convert, encoded, examples, image_of, pixels, psnr, rejections, write

REJECTED = {
    "made/empty.jpg": "empty file",
    "made/html.jpg": "not an image",
    "made/png_bad_idat_crc.png": "damaged image",
    "made/png_cut50.png": "damaged image",
    "pillow/10ct_32bit_128.tiff": "values outside the picture range",
    "pillow/multipage.tiff": "stack of pictures",
    "pillow/transparent_background_text.png": "blank on white",
    "pillow/ultrahdr.jpg": "damaged image",  # It ends two bytes into its picture.
}
CLUTTER = {"made/Thumbs.db", "made/._a.jpg"}
# Pillow cannot read these, or reads them wrongly. Each has a twin that shows the same picture.
TWINS = {
    "pillow/bmp_g_rgb32bf.bmp": "pillow/bmp_g_rgb32.bmp",
    "libjpeg-turbo/monkey12.jpg": "libjpeg-turbo/monkey16.png",
}


def over_white(samples):
    """From grey, grey and alpha, RGB or RGBA in 0 to 1."""
    if samples.shape[2] % 2 == 0:
        samples = samples[..., :-1] * samples[..., -1:] + 1 - samples[..., -1:]
    return np.rint(np.broadcast_to(samples, (*samples.shape[:2], 3)) * 255)


def by_pypng(path):
    chunks = [chunk for chunk in png.Reader(bytes=path.read_bytes()).chunks() if chunk[0] != b"sBIT"]
    png.write_chunks(file := io.BytesIO(), chunks)
    width, height, rows, about = png.Reader(bytes=file.getvalue()).asDirect()
    return np.array(list(rows)).reshape(height, width, -1) / (2 ** about["bitdepth"] - 1)


def seen(path):
    """The picture, by decoders other than ours for PNG and JPEG, and by Pillow's plain route for the rest."""
    content = path.read_bytes() + b"\xff\xd9" * (path.name == "no_eoi.jpg")
    image = Image.open(io.BytesIO(content))
    if image.format == "PNG" and image.getexif().get(0x112, 1) == 1 and "no_iend" not in path.name:
        return over_white(by_pypng(path))
    image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":
        samples = np.atleast_3d(image)
        full = (1 if samples.max() <= 1 else 255) if image.mode == "F" else 4095 if "12bit.c" in path.name else 65535
        return over_white(samples / full)
    return over_white(np.asarray((image.convert("RGB") if image.mode == "LAB" else image).convert("RGBA")) / 255)


@pytest.mark.parametrize("layout", ["encoded", "raw"])
def test_every_awkward_file(data, layout, monkeypatch):
    monkeypatch.setattr(PngImagePlugin, "MAX_TEXT_CHUNK", 10**8)
    folder = data / "awkward"
    summary = convert(folder, layout=layout, range="full", max_rejected="100%")
    files = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    stored = by_name()
    assert rejections() == REJECTED
    assert stored.keys() == files - REJECTED.keys() - CLUTTER
    assert summary.changes["turned upright"] >= 7

    wrong = {}
    for name, example in stored.items():
        expected, image = seen(folder / TWINS.get(name, name)), image_of(example)
        lossy = example.get("image/format") == [b"jpg"]
        kept = lossy and example["image/encoded"][0] == (folder / name).read_bytes()
        least = 28 if name in TWINS else 100 if kept else 33 if lossy else 48
        if image.shape != expected.shape or psnr(image, expected) < least:
            wrong[name] = image.shape == expected.shape and psnr(image, expected)
    assert wrong == {}


@pytest.mark.parametrize("layout", ["encoded", "raw"])
@pytest.mark.parametrize(("name", "channels"), [("basn0g16.png", 1), ("basn2c16.png", 3), ("basn6a16.png", 4)])
def test_16_bits_are_kept_exactly(data, layout, name, channels):
    path = data / "awkward/pngsuite" / name
    convert({path: 0}, layout=layout, dtype="uint16", channels=channels)
    np.testing.assert_array_equal(image_of(examples()[0], "uint16"), np.rint(by_pypng(path) * 65535))


def test_lossy_sources_become_jpeg_and_lossless_ones_png(data):
    files = {"pillow/hopper.webp": b"jpg", "made/webp_lossless.webp": b"png", "made/lossless_rgb.jpg": b"png"}
    convert(dict.fromkeys(files, 0), root=data / "awkward")
    assert {name: example["image/format"][0] for name, example in by_name().items()} == files


def damaged(content, chance):
    at, length = chance.integers(2, len(content)), chance.integers(1, 30)
    noise = chance.bytes(length)
    return [
        content[:at],
        content[:at] + content[-12:],
        content[:at] + noise + content[at:],
        content[:at] + noise + content[at + length :],
        content[:at] + content[at + length :],
        content[:at] + bytes([content[at] ^ 1 << chance.integers(8)]) + content[at + 1 :],
    ][chance.integers(6)]


def with_true_checksums(content):
    """So that damage reaches the decoder."""
    result, at = bytearray(content), 8
    while at + 12 <= len(content) and (end := at + 8 + struct.unpack_from(">I", content, at)[0]) + 4 <= len(content):
        result[end : end + 4] = zlib.crc32(content[at + 4 : end]).to_bytes(4)
        at = end + 4
    return bytes(result)


@pytest.mark.parametrize("options", [{}, {"resize": 16}])
def test_damaged_files_are_rejected_or_decode_in_tensorflow(options):
    chance, source = np.random.default_rng(7), {}
    kinds = [("JPEG", {}), ("JPEG", {"progressive": True}), ("JPEG", {"restart_marker_rows": 1}), ("PNG", {})]
    for i in range(1200):
        format, settings = kinds[i % 4]
        content = damaged(encoded(pixels(i, 72, 80, 1 if i % 5 == 0 else 3), format, **settings), chance)
        source[write(f"in/{i}", with_true_checksums(content) if i % 8 == 7 else content)] = 0
    summary = convert(source, max_rejected="100%", max_pixels=10**6, **options)
    assert summary.written + summary.rejected == 1200
    assert min(summary.written, summary.rejected) > 50
    for example in examples():
        shape = tuple(example[f"image/{side}"][0] for side in ("height", "width", "channels"))
        assert tf.io.decode_image(example["image/encoded"][0]).shape == shape


def test_half_a_jpeg_with_an_end_marker_is_rejected():
    whole = encoded(pixels(0, 200, 200), "JPEG")
    convert({write("half.jpg", whole[: len(whole) // 2] + b"\xff\xd9"): 0, write("whole.jpg", whole): 0})
    assert rejections() == {"half.jpg": "damaged image"}


def test_damaged_exif_does_not_reject_a_good_picture():
    content = encoded(pixels(), "JPEG", exif=b"Exif\0\0MM\0*\xff\xff\xff\xff nonsense")
    assert convert({write("a.jpg", content): 0}).written == 1
