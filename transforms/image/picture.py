"""An image with the steps that are still to be done to it.

The stages only note their steps. So the last one can see that nothing has to change and keep the file's bytes, or
that the result is small and decode a JPEG at a fraction of its size.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from ..errors import BadRow
from . import colour as colours
from . import jpeg, lanczos, losses, memory, orientation, pillow, png, profiles
from .colour import WHITE, Colour
from .depth import full_scale
from .geometry import Geometry, Size
from .metadata import METADATA_CUT, without_metadata
from .origin import TENSORFLOW_LIMIT, Bands, Origin, from_pixels
from .way_back import UNKNOWN, WayBack, back_through

_DEFAULT_QUALITY = 95
_LEAST_MEMORY_CHECKED = 1 << 23  # Ordinary pictures are spared the system call.


@dataclass(eq=False)
class Picture:
    """What a file holds, and what is to be done to its colours and its frame. `shape` and `dtype` are the result's."""

    origin: Origin
    geometry: Geometry
    colour: Colour | None = None
    background: tuple[int, ...] = WHITE  # What padding is filled with.
    has_chosen_size: bool = False  # Whether a stage or a user's DoFn has given it a size.
    max_pixels: int = TENSORFLOW_LIMIT  # The limit that it was opened with, which holds for resizing too.
    way_back: WayBack | None = None  # From the origin to the source's picture, unless the origin is that.

    def __post_init__(self) -> None:
        self.shape, self.dtype = self.origin.shape, self.origin.dtype
        self._steps: set[str] = set()
        if self.colour:
            self.shape, self.dtype = colours.shape_and_dtype(self.origin, self.colour)
            self._steps = colours.changes(self.origin, self.colour, self.shape, self.dtype)
        if self.geometry.turn != 1:
            self._steps.add("turned upright")
        if self.geometry.resizes:
            self._steps.add("resized")
        if self.geometry.canvas != self.geometry.source:
            self.shape = (*self.geometry.canvas, *self.shape[2:])
        self.weight = math.prod(self.origin.shape) + math.prod(self.shape)  # The values that computing it takes.

    @classmethod
    def of(cls, image: Any, like: "Picture | None" = None) -> "Picture":
        """Make a picture from a numpy array or a Pillow image that takes the place of `like`."""
        if isinstance(image, Image.Image):
            origin = pillow.from_image(image)
        elif like and like.origin.is_array:
            array = np.asarray(image)
            origin = Origin(array.shape, array.dtype.name, is_array=True, pixels=array)
        else:
            origin = from_pixels(np.asarray(image), "")
            if like and isinstance(like.origin, Bands) and origin.shape[2:] == like.shape[2:]:
                origin = Bands(**vars(origin))
        picture = cls(origin, Geometry.turning(Size.of(origin.shape)))
        if like:
            picture._inherit(like)
        return picture

    def _inherit(self, earlier: "Picture") -> None:
        self.max_pixels = earlier.max_pixels
        self.way_back = earlier.whole_way_back() if earlier.geometry.canvas == self.geometry.canvas else UNKNOWN
        self.origin.lossy = earlier.origin.lossy
        self.origin.changes = earlier.changes()
        self.has_chosen_size = earlier.has_chosen_size or earlier.geometry.canvas != self.geometry.canvas
        if earlier.origin.dtype == "uint8" or earlier.origin.stated_white:  # However dark it is, its scale is known.
            self.origin.stated_white = full_scale(np.dtype(self.origin.dtype))
        profile_is_applied = earlier.colour and profiles.is_applied(earlier.origin, earlier.colour.to_srgb)
        if not (self.origin.icc or profile_is_applied):
            # It still describes the pixels, and a later step may apply it.
            self.origin.icc, self.origin.deflated_icc = earlier.origin.icc, earlier.origin.deflated_icc

    def _computed(self) -> "Picture":
        """Carry out the pending steps, for a step that cannot be merged with them."""
        return Picture.of(self.pixels, like=self)

    def normalised(self, colour: Colour) -> "Picture":
        """Return the picture with its channels and dtype as `colour` says. Raises Doubt where data would be lost."""
        if not self.colour and colours.is_met(self.origin, colour) and not isinstance(self.origin, Bands):
            return self
        start = self._computed() if self.colour or self.geometry.resizes else self
        if found := losses.doubts_about(start.origin, colour):
            raise found[0]
        origin = start.origin.for_channels(colour.channels)
        return Picture(origin, start.geometry, colour, WHITE, start.has_chosen_size, self.max_pixels, start.way_back)

    def resized(self, geometry: Geometry, background: tuple[int, ...] = WHITE) -> "Picture":
        """Return the picture after `geometry`, which starts from its present size and does not turn."""
        if len(self.shape) not in (2, 3) or self.dtype.startswith("complex"):
            raise BadRow("array cannot be resized", f"It is {self.dtype} {self.shape}. Leave out --resize and --size.")
        start = self._computed() if self.geometry.resizes else self
        whole = geometry.after(start.geometry)
        return Picture(start.origin, whole, start.colour, background, True, self.max_pixels, start.way_back)

    def whole_way_back(self) -> WayBack | None:
        """Return the way from the result to the source's picture, or None if they have the same frame."""
        if not self._steps:
            return self.way_back
        return back_through(self.geometry, self.way_back)

    @functools.cached_property
    def pixels(self) -> np.ndarray:
        """The result of all the steps, as a read-only array."""
        origin, geometry = self.origin, self.geometry
        pixels, shrunk = origin.load(lanczos.spare_scale(geometry) if geometry.resizes else 1)
        if self.colour:
            pixels = colours.normalise(pixels, origin, self.colour)
        has_colours = not (origin.is_array or isinstance(origin, Bands))
        if geometry.resizes:
            has_alpha = has_colours and colours.has_alpha(pixels.shape[2])
            pixels = _scale(pixels, geometry, shrunk, has_alpha)
        pixels = orientation.apply(pixels, geometry.turn)
        if geometry.pads:
            fill = colours.fill(self.background, pixels.shape[2], pixels.dtype) if has_colours else 0
            pixels = geometry.pad(pixels, fill)
        pixels = pixels.view()
        pixels.flags.writeable = False  # A change in place would be lost whenever the file's own bytes are kept.
        return pixels

    def changes(self) -> set[str]:
        """Say how the result differs from the file, for the summary."""
        return self._steps | self.origin.changes

    def encode(self, format: str, quality: int | None, keep_metadata: bool = False) -> tuple[bytes, str]:
        """Return bytes that TensorFlow decodes to `pixels`, and "jpg" or "png". `format` is jpeg, png or keep."""
        origin = self.origin
        height, width, channels = self.shape
        if height * width * channels >= TENSORFLOW_LIMIT:
            raise BadRow("too large for TensorFlow", f"It cannot decode {height}x{width}x{channels}. Add --resize.")
        if origin.portable and self._may_keep_file(format, quality):
            origin.check()
            file = origin.portable if keep_metadata else without_metadata(origin.portable, origin.plain_until)
            if len(file) < len(origin.portable):
                origin.changes.add(METADATA_CUT)
            return file, origin.format

        fits_jpeg = self.dtype == "uint8" and channels in (1, 3) and max(height, width) <= jpeg.LONGEST_SIDE
        if format == "jpeg" and not fits_jpeg:
            raise BadRow("does not fit JPEG", f"It is {self.dtype} {height}x{width}x{channels}. Use --format png.")
        if format == "jpeg" or (format == "keep" and origin.lossy and fits_jpeg):
            data, name = jpeg.encode(self._pixels_for_jpeg(), quality or _DEFAULT_QUALITY), "jpg"
        else:
            data, name = png.encode(self.pixels), "png"
        former_name = "jpg" if origin.format == "JPEG" else origin.format
        if former_name not in ("", name):
            origin.changes.add(f"{origin.format.upper()} re-encoded as {name.upper()}")
        return data, name

    def _may_keep_file(self, format: str, quality: int | None) -> bool:
        if self._steps:
            return False
        if format == "jpeg":  # Naming both JPEG and a quality asks for new files.
            return self.origin.format == "jpg" and not quality
        return format in ("keep", self.origin.format)

    def _pixels_for_jpeg(self) -> np.ndarray:
        """Return the pixels. A colour JPEG that is only scaled gets a spare channel, which saves three copies."""
        is_only_scaled = self._steps == {"resized"} and not self.geometry.pads
        is_computed = "pixels" in vars(self)
        if is_only_scaled and not is_computed and isinstance(self.origin, jpeg.Jpeg):
            pixels, shrunk = self.origin.load(lanczos.spare_scale(self.geometry), "RGBX")
            return _scale(pixels, self.geometry, shrunk, has_alpha=False)
        return self.pixels


def _scale(pixels: np.ndarray, geometry: Geometry, shrunk: int, has_alpha: bool) -> np.ndarray:
    """Scale once the memory is known to be there. Where it is not, the resizer ends the whole process."""
    pixel_bytes = pixels.nbytes // math.prod(pixels.shape[:2])
    if has_alpha:
        copies = 3
    elif pixels.dtype == np.uint8 and pixels.shape[2:] == (4,):
        copies = 0
    else:
        copies = 2
    new_pixels = geometry.halfway_pixels // shrunk + 2 * math.prod(geometry.scaled)
    needed = copies * pixels.nbytes + new_pixels * pixel_bytes
    if needed >= _LEAST_MEMORY_CHECKED:
        memory.require(needed + _LEAST_MEMORY_CHECKED)
    return lanczos.scale(pixels, geometry, shrunk, alpha=has_alpha)
