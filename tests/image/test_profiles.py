"""A colour profile is applied if it is far from sRGB. Expected values come from the sRGB formula, or from Pillow."""

import io
import itertools
import struct

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms

from imgshard.transforms.image.colour import Colour
from imgshard.transforms.image.decode import open_picture

from helpers import convert, encoded, examples, image_of, pixels, write

D65, D50 = (0.3127, 0.3290, 1.0), (0.3457, 0.3585, 1.0)
SRGB = (D65, (0.64, 0.33, 0.30, 0.60, 0.15, 0.06))
DISPLAY_P3 = (D65, (0.68, 0.32, 0.265, 0.69, 0.15, 0.06))
ADOBE_RGB = (D65, (0.64, 0.33, 0.21, 0.71, 0.15, 0.06))
PROPHOTO = (D50, (0.7347, 0.2653, 0.1596, 0.8404, 0.0366, 0.0001))


def rgb_profile(space, gamma):
    white, corners = space
    primaries = [value for x, y in zip(corners[::2], corners[1::2], strict=True) for value in (x, y, 1.0)]
    return bytes(imagecodecs.cms_profile("rgb", whitepoint=white, primaries=primaries, gamma=gamma))


def grey_profile(gamma):
    return bytes(imagecodecs.cms_profile("gray", whitepoint=D50, gamma=gamma))


def press_profile():
    """An ICC profile with one table, in which each ink darkens and tints the paper a little."""
    inks = itertools.product((0, 1), repeat=4)
    labs = [(250 - 50 * (c + m) - 10 * y - 130 * k, 128 + 40 * (m - c), 128 + 50 * y - 30 * c) for c, m, y, k in inks]
    matrix = struct.pack(">9i", *(65536 * np.eye(3, dtype=int).ravel()))
    line = bytes(range(256))
    table = b"mft1\0\0\0\0\4\3\2\0" + matrix + line * 4 + bytes(itertools.chain(*labs)) + line * 3
    header = struct.pack(">I4xI12s12x4s88x", 144 + len(table), 0x02100000, b"prtrCMYKLab ", b"acsp")
    return header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


def stored(content, **options):
    convert({write("a", content): 0}, overwrite=True, **options)
    return examples()[0]


@pytest.mark.parametrize(
    ("profile", "channels", "is_far"),
    [
        (rgb_profile(SRGB, 1.0), 3, True),
        (rgb_profile(PROPHOTO, 1.8), 3, True),
        (rgb_profile(PROPHOTO, 2.2), 3, True),
        (grey_profile(1.0), 1, True),
        (rgb_profile(DISPLAY_P3, 2.2), 3, False),
        (rgb_profile(ADOBE_RGB, 2.2), 3, False),
        (rgb_profile(SRGB, 1.8), 3, False),
        (grey_profile(1.8), 1, False),
        (rgb_profile(SRGB, 1.0), 1, False),
        (rgb_profile(SRGB, 1.0)[:200], 3, False),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_only_a_sound_profile_far_from_srgb_changes_the_values(profile, channels, is_far):
    source = pixels(channels=channels)
    result = open_picture(encoded(source, icc_profile=profile)).normalised(Colour(channels, None, to_srgb=None))
    assert np.array_equal(result.pixels, source) != is_far
    assert ("colour profile applied" in result.changes()) == is_far


def test_linear_values_get_the_curve_of_srgb_unless_profiles_are_switched_off():
    linear = pixels() / 255
    expected = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055) * 255
    content = encoded(pixels(), icc_profile=rgb_profile(SRGB, 1.0))
    np.testing.assert_allclose(image_of(stored(content)), expected, atol=2)
    assert stored(content, to_srgb=False)["image/encoded"] == [content]


def test_inks_are_converted_by_their_profile():
    inks, file = Image.frombytes("CMYK", (16, 12), pixels(channels=4).tobytes()), io.BytesIO()
    inks.save(file, "TIFF", icc_profile=press_profile())
    srgb = ImageCms.createProfile("sRGB")
    expected = ImageCms.profileToProfile(inks, io.BytesIO(press_profile()), srgb, outputMode="RGB")
    np.testing.assert_array_equal(image_of(stored(file.getvalue())), expected)
