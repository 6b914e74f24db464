"""How a reader brings each picture to the size that is asked for."""

import math
import numbers
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from ..transforms.checks import parse_choice, parse_size
from ..transforms.errors import UsageError
from ..transforms.image.geometry import Geometry, Size

FITS = ("stretch", "pad", "crop", "random-crop")

# The random crop is Inception's, as torchvision has it.
CROP_AREAS = (0.08, 1.0)  # As shares of the picture's.
CROP_RATIOS = (3 / 4, 4 / 3)  # Of the width to the height.
CROP_TRIES = 10  # If none fits into the picture, the largest centred window is taken.
# The random numbers of one sample: the flip, the window's top and left, and an area and a ratio for each try.
DRAWS = 3 + 2 * CROP_TRIES


@dataclass(frozen=True)
class FitOptions:
    """The arguments that move pixels."""

    size: Size | None = None
    fit: str = "stretch"
    crop_fraction: float = 1.0
    flip: bool = False
    method: str = "bilinear"

    @classmethod
    def of(
        cls, size: Any, fit: Any, crop_fraction: Any, flip: Any, method: Any, methods: Collection[str]
    ) -> "FitOptions":
        """Check the values as a user gave them. `methods` are those that the reader has."""
        sides = parse_size("size", size)
        fit = parse_choice("fit", fit, FITS) or "stretch"
        if fit != "stretch" and not sides:
            raise UsageError(f"fit={fit!r} needs a size to fit into. Add size=(height, width).")
        if crop_fraction is None:
            crop_fraction = 1.0
        if not isinstance(crop_fraction, numbers.Real) or not 0 < float(crop_fraction) <= 1:
            raise UsageError(f"crop_fraction must be above 0 and at most 1, such as 0.875, not {crop_fraction!r}.")
        if crop_fraction != 1 and fit != "crop":
            raise UsageError(f'crop_fraction is for fit="crop", not for {fit!r}. Add that, or leave it out.')
        method = parse_choice("method", method, methods) or "bilinear"
        return cls(sides and Size(*sides), fit, float(crop_fraction), bool(flip), method)

    @property
    def moves_pixels(self) -> bool:
        """Whether any picture may come out otherwise than it is stored."""
        return bool(self.size or self.flip)

    @property
    def crops(self) -> bool:
        """Whether some of a picture may be left out."""
        return self.fit in ("crop", "random-crop")

    @property
    def is_random(self) -> bool:
        """Whether each sample needs random numbers."""
        return self.flip or self.fit == "random-crop"

    def geometry(self, source: Size, draws: Sequence[float] = ()) -> Geometry:
        """Return what is done to a picture of the size `source`. `draws` are `DRAWS` numbers from 0 up to 1."""
        if not self.size:
            geometry = Geometry.turning(source)
        elif self.fit == "random-crop":
            geometry = _random_crop(source, self.size, draws)
        elif self.fit == "crop":
            geometry = _centre_crop(source, self.size, self.crop_fraction)
        else:
            geometry = Geometry.fitting(source, self.size, self.fit)
        if self.flip and draws[0] < 0.5:
            return geometry._replace(flip=True)
        return geometry


def _centre_crop(source: Size, size: Size, fraction: float) -> Geometry:
    scale = fraction * min(source.height / size.height, source.width / size.width)
    if math.isclose(scale, 1):  # Half a pixel off the centre is better than blurring all of them.
        corner = ((source.height - size.height) // 2, (source.width - size.width) // 2)
        return Geometry.cutting(source, corner, size, size)
    geometry = Geometry.fitting(source, size, "crop")
    return geometry._replace(window=(geometry.window[0] * fraction, geometry.window[1] * fraction))


def _random_crop(source: Size, size: Size, draws: Sequence[float]) -> Geometry:
    least_area, most_area = CROP_AREAS
    least_ratio, most_ratio = CROP_RATIOS
    for first in range(3, DRAWS, 2):
        area = source.height * source.width * (least_area + (most_area - least_area) * draws[first])
        ratio = least_ratio * (most_ratio / least_ratio) ** draws[first + 1]
        height, width = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < height <= source.height and 0 < width <= source.width:
            top = int(draws[1] * (source.height - height + 1))
            left = int(draws[2] * (source.width - width + 1))
            return Geometry.cutting(source, (top, left), (height, width), size)
    height = min(source.height, round(source.width / least_ratio))
    width = min(source.width, round(source.height * most_ratio))
    corner = ((source.height - height) // 2, (source.width - width) // 2)
    return Geometry.cutting(source, corner, (height, width), size)
