"""No band or depth is lost unannounced."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from imgshard.transforms.image.decode import open_picture

from helpers import convert, examples, image_of, loaded, picture, pixels, rejections, write

KEEP = {"channels": "keep", "dtype": "keep"}


def tiff(bands, dtype="uint8", photometric="rgb", planarconfig="contig", name="a.tif"):
    """Write a TIFF none of whose bands is alpha, and return its samples."""
    samples = pixels(0, channels=bands).astype(dtype)
    if dtype != "uint8":
        samples = samples * 100 + 1
    stored = np.moveaxis(samples, 2, 0) if planarconfig == "separate" else samples
    extra = ["unspecified"] * (bands - (3 if photometric == "rgb" else 1))
    tifffile.imwrite(name, stored, photometric=photometric, planarconfig=planarconfig, extrasamples=extra)
    return samples


@pytest.mark.parametrize(
    ("layout", "kind"),
    [
        ("tensor-example", (4, "uint8")),
        ("raw", (4, "uint16", "rgb", "separate")),
        ("tensor", (2, "uint8", "minisblack")),
        ("raw", (3, "int16", "minisblack")),
        ("tensor-example", (13, "float32", "minisblack", "separate")),
    ],
)
def test_an_array_layout_keeps_every_band_and_bit(layout, kind):
    samples = tiff(*kind)
    summary = convert({"a.tif": 0}, layout=layout, **KEEP)
    np.testing.assert_array_equal(loaded()[0]["image"], samples, strict=True)
    assert summary.changes == {}


def test_a_fourth_band_is_resized_as_a_band_and_not_as_alpha():
    samples = tiff(4)
    convert({"a.tif": 0}, layout="raw", size="6x8", **KEEP)
    expected = [Image.fromarray(samples[..., band]).resize((8, 6), Image.LANCZOS) for band in range(4)]
    np.testing.assert_allclose(image_of(examples()[0]), np.dstack(expected), atol=2)


@pytest.mark.parametrize("options", [{}, KEEP, {"channels": 4, "layout": "raw"}])
def test_a_picture_drops_one_band_and_says_so_but_is_not_made_of_more(options):
    samples = tiff(4)
    tiff(3, photometric="minisblack", name="b.tif")
    summary = convert({"a.tif": 0, "b.tif": 0}, **options)
    np.testing.assert_array_equal(image_of(examples()[0])[..., :3], samples[..., :3])
    assert summary.changes["extra band dropped"] == 1
    assert rejections() == {"b.tif": "too many bands"}


def test_twelve_bits_in_sixteen_bring_a_warning_whose_option_keeps_them(capsys):
    samples = pixels(channels=1).astype(np.uint16) * 16
    tifffile.imwrite("a.tif", samples[..., 0])
    assert convert({"a.tif": 0}).changes["nearly black"] == 1
    assert "--dtype uint16" in capsys.readouterr().err

    convert({"a.tif": 0}, "deep", dtype="uint16")
    np.testing.assert_array_equal(image_of(examples("deep")[0], "uint16")[..., :1], samples)
    assert "Warning" not in capsys.readouterr().err


def test_sixteen_bits_that_are_used_bring_no_warning(capsys):
    tifffile.imwrite("a.tif", pixels().astype(np.uint16) * 257)
    assert "nearly black" not in convert({"a.tif": 0}).changes
    assert "Warning" not in capsys.readouterr().err


def test_depth_that_a_decoder_cuts_is_counted():
    deep = imagecodecs.avif_encode(pixels().astype(np.uint16) * 4, bitspersample=10, speed=10)
    assert open_picture(bytes(deep)).changes() == {"10 bits to 8"}
    assert open_picture(bytes(imagecodecs.avif_encode(pixels(), speed=10))).changes() == set()


def test_dicom_is_named():
    convert({write("a.dcm", bytes(128) + b"DICM\2\0\0\0UL\4\0"): 0, picture("b.png"): 0})
    assert rejections() == {"a.dcm": "DICOM file"}
