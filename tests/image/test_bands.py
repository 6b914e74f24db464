"""No band is lost unasked."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import imgshard
from imgshard.transforms.image.decode import open_picture

from helpers import convert, examples, image_of, loaded, picture, pixels, rejections, write

KEEP = {"channels": "keep", "dtype": "keep"}


def tiff(bands, dtype="uint8", photometric="rgb", planarconfig="contig", name="a.tif"):
    """Write a TIFF none of whose bands is alpha, and return its samples."""
    samples = pixels(0, channels=bands).astype(dtype)
    if dtype != "uint8":
        samples = samples * 100 + 1
    stored = np.moveaxis(samples, 2, 0) if planarconfig == "separate" else samples
    extra = ["unspecified"] * (bands - {"rgb": 3, "separated": 4}.get(photometric, 1))
    tifffile.imwrite(name, stored, photometric=photometric, planarconfig=planarconfig, extrasamples=extra)
    return samples


@pytest.mark.parametrize(
    ("layout", "kind"),
    [
        ("tensor-example", (4, "uint8")),
        ("raw", (4, "uint16", "rgb", "separate")),
        ("raw", (4, "uint16", "separated")),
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


@pytest.mark.parametrize("kind", [(4,), (6,), (2, "uint8", "minisblack"), (4, "uint16", "separated")])
def test_extra_bands_are_refused_until_the_channels_are_stated(kind):
    tiff(*kind)
    with pytest.raises(imgshard.UsageError, match=r"a\.tif: The TIFF has \d bands.*--channels"):
        convert({"a.tif": 0})


@pytest.mark.parametrize(
    ("kind", "channels", "kept"),
    [
        ((4,), 3, 3),
        ((4,), 4, 4),
        ((4,), "keep", 4),
        ((6,), 4, 4),
        ((5, "uint8", "minisblack"), 3, 3),
        ((5, "uint8", "minisblack"), 1, 1),
        ((3, "uint8", "minisblack"), None, 3),
        ((4, "uint8", "separated"), "keep", 4),
    ],
)
def test_channels_states_the_bands_of_an_encoded_picture(kind, channels, kept):
    samples = tiff(*kind)
    summary = convert({"a.tif": 0}, channels=channels)
    np.testing.assert_array_equal(image_of(examples()[0]), samples[..., :kept])
    assert ("extra band dropped" in summary.changes) == (kept < kind[0])


def test_more_bands_than_a_png_holds_are_refused_with_a_layout_that_does():
    tiff(5)
    with pytest.raises(imgshard.UsageError, match="--layout tensor-example"):
        convert({"a.tif": 0}, **KEEP)


def test_a_band_that_only_pads_each_pixel_is_no_data():
    padded = np.dstack([pixels(), np.full((12, 16), 255, np.uint8)])
    tifffile.imwrite("a.tif", padded, photometric="rgb", extrasamples=["unspecified"])
    convert({"a.tif": 0})
    np.testing.assert_array_equal(image_of(examples()[0]), pixels())


def test_depth_that_a_decoder_cuts_is_counted():
    deep = imagecodecs.avif_encode(pixels().astype(np.uint16) * 4, bitspersample=10, speed=10)
    assert open_picture(bytes(deep)).changes() == {"10 bits to 8"}
    assert open_picture(bytes(imagecodecs.avif_encode(pixels(), speed=10))).changes() == set()


def test_dicom_is_named():
    convert({write("a.dcm", bytes(128) + b"DICM\2\0\0\0UL\4\0"): 0, picture("b.png"): 0})
    assert rejections() == {"a.dcm": "DICOM file"}
