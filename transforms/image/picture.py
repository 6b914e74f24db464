"""An image with the steps that are still to be done to it.

The stages only add steps. So the last one can see that nothing has to change and keep the file's bytes, or that
the result is small and decode a JPEG at a fraction of its size.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from ..errors import BadRow
from . import colour as colours
from . import geometry, jpeg, orientation, pillow, png
from .geometry import Fit, Size
from .options import Colour, Frame
from .origin import TENSORFLOW_LIMIT, Origin, decoded


@dataclass(eq=False)
class Picture:
    origin: Origin
    orientation: int = 1
    colour: Colour | None = None
    frame: Frame | None = None

    def __post_init__(self) -> None:
        shape, self.dtype = self.origin.shape, self.origin.dtype
        self._steps = set() if self.orientation == 1 else {"turned upright"}
        if self.colour:
            shape, self.dtype = colours.target(self.origin, self.colour)
            self._steps |= colours.changes(self.origin, self.colour, shape, self.dtype)
        if orientation.swaps_sides(self.orientation):
            shape = (shape[1], shape[0], *shape[2:])
        self.fit: Fit | None = None
        if self.frame:
            if len(shape) not in (2, 3) or self.dtype.startswith("complex"):
                raise BadRow("array cannot be resized", f"It is {self.dtype} {shape}. Leave out --resize and --size.")
            size = Size(*shape[:2])
            how = geometry.fit(size, self.frame)
            if how != (size, size, size):
                self.fit = how
                self._steps.add("resized")
            shape = (*how.canvas, *shape[2:])
        self.shape = shape

    @classmethod
    def of(cls, image: Any, like: "Picture | None" = None) -> "Picture":
        """A picture from a numpy array or a Pillow image that takes the place of `like`."""
        if isinstance(image, Image.Image):
            origin = pillow.from_image(image)
        elif like and like.origin.is_array:
            origin = Origin(np.shape(image), np.asarray(image).dtype.name, is_array=True, pixels=np.asarray(image))
        else:
            origin = decoded(np.asarray(image), "")
        if like:
            origin.lossy, origin.changes = like.origin.lossy, like.changes()
            if not (origin.icc or (like.colour and like.colour.to_srgb)):
                origin.icc = like.origin.icc  # It still describes the pixels, and a later step may apply it.
        return cls(origin)

    def normalised(self, colour: Colour) -> "Picture":
        start = Picture.of(self.pixels, self) if self.colour or self.frame else self
        return Picture(start.origin, start.orientation, colour)

    def framed(self, frame: Frame) -> "Picture":
        start = Picture.of(self.pixels, self) if self.frame else self
        return Picture(start.origin, start.orientation, start.colour, frame)

    @functools.cached_property
    def pixels(self) -> np.ndarray:
        origin = self.origin
        # Scaling comes before turning: there is less to turn, and a shrunken JPEG's ragged edge stays where it is.
        how = self.fit.transposed() if self.fit and orientation.swaps_sides(self.orientation) else self.fit
        pixels, shrunk = origin.load(how.spare_scale() if how else 1)
        if self.colour:
            pixels = colours.normalise(pixels, origin, self.colour)
        if how:
            alpha = not origin.is_array and pixels.shape[2] % 2 == 0
            pixels = geometry.lanczos(pixels, Size(*origin.shape[:2]), how, shrunk, alpha=alpha)
        pixels = orientation.apply(pixels, self.orientation)
        if self.fit and self.frame and self.fit.scaled != self.fit.canvas:
            fill = 0 if origin.is_array else colours.fill(self.frame.background, pixels.shape[2], pixels.dtype)
            pixels = geometry.pad(pixels, self.frame, self.fit.canvas, fill)
        pixels = pixels.view()
        pixels.flags.writeable = False  # A change in place would be lost whenever the file's own bytes are kept.
        return pixels

    def _pixels_for_jpeg(self) -> np.ndarray:
        """`pixels`. A colour JPEG that is only resized gets a spare fourth channel, which saves three copies."""
        origin, how = self.origin, self.fit
        only_resized = self._steps == {"resized"} and "pixels" not in vars(self)
        if only_resized and isinstance(origin, jpeg.Jpeg) and how and how.scaled == how.canvas:
            pixels, shrunk = origin.load(how.spare_scale(), "RGBX")
            return geometry.lanczos(pixels, Size(*origin.shape[:2]), how, shrunk)
        return self.pixels

    @property
    def width_before_padding(self) -> int:
        return self.fit.scaled.width if self.fit else self.shape[1]

    def changes(self) -> set[str]:
        """How the result differs from the file, for the summary."""
        return self._steps | self.origin.changes

    def encode(self, format: str, quality: int | None) -> tuple[bytes, str]:
        """Bytes that TensorFlow decodes to `pixels`, and "jpg" or "png". `format` is jpeg, png or keep."""
        origin = self.origin
        height, width, channels = self.shape
        if height * width * channels >= TENSORFLOW_LIMIT:
            raise BadRow("too large for TensorFlow", f"It cannot decode {height}x{width}x{channels}. Add --resize.")

        # Naming both JPEG and a quality asks for new files. Either alone applies only where it has to.
        wanted = format in ("keep", {"jpg": "jpeg"}.get(origin.format, origin.format))
        if origin.portable and wanted and not (format == "jpeg" and quality) and not self._steps:
            origin.check()
            return origin.portable, origin.format

        jpeg_fits = self.dtype == "uint8" and channels in (1, 3) and max(height, width) <= jpeg.LONGEST_SIDE
        if format == "jpeg" and not jpeg_fits:
            raise BadRow("does not fit JPEG", f"It is {self.dtype} {height}x{width}x{channels}. Use --format png.")
        if format == "jpeg" or (format == "keep" and origin.lossy and jpeg_fits):
            data, name = jpeg.encode(self._pixels_for_jpeg(), quality or 95), "jpg"
        else:
            data, name = png.encode(self.pixels), "png"
        if origin.format and {"JPEG": "jpg"}.get(origin.format, origin.format) != name:
            origin.changes.add(f"{origin.format.upper()} re-encoded as {name.upper()}")
        return data, name
