"""A Geometry moves a plane as Pillow moves the same picture."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from imgshard.transforms.image.geometry import Geometry, Size, shorter_side

PLANE = np.arange(1, 6 * 10 + 1, dtype=np.uint8).reshape(6, 10)


def upright_by_pillow(turn):
    image = Image.fromarray(PLANE)
    image.getexif()[0x0112] = turn
    return ImageOps.exif_transpose(image)


def test_portrait_keeps_its_aspect_ratio():
    assert shorter_side(Size(height=500, width=375), 224) == Size(height=298, width=224)


@pytest.mark.parametrize("turn", range(1, 9))
@pytest.mark.parametrize(("fit", "side", "by_pillow"), [("pad", 20, ImageOps.pad), ("crop", 12, ImageOps.fit)])
def test_a_turn_and_a_fit_are_one_geometry(turn, fit, side, by_pillow):
    turning = Geometry.turning(Size(6, 10), turn)
    geometry = Geometry.fitting(turning.canvas, (side, side), fit).after(turning)
    expected = by_pillow(upright_by_pillow(turn), (side, side), Image.NEAREST)
    np.testing.assert_array_equal(geometry.move_nearest(PLANE), expected)
