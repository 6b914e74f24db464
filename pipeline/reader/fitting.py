"""Stretching, padding or cropping to a size inside a tf.data graph, as `Geometry.fitting` does for a writer."""

from typing import Any, NamedTuple

from ..transforms.lazy import tf
from . import tensors

FITS = ("stretch", "pad", "crop")


class Fitting(NamedTuple):
    """A `window` of a picture is `scaled`, and laid on the `canvas`. Each part is a pair of whole pixels, y first."""

    source: Any
    window_corner: Any
    window: Any
    scaled: Any
    picture_corner: Any
    canvas: tuple[int, int]
    fit: str

    @classmethod
    def of(cls, image: Any, size: tuple[int, int], fit: str) -> "Fitting":
        """Return how one image gets the size `size`."""
        source, canvas = tf.shape(image)[:2], tf.constant(size)
        scales = canvas / source
        window, scaled = source, canvas
        if fit == "crop":
            window = _whole_pixels(tf.cast(canvas, tf.float64) / tf.reduce_max(scales))
        elif fit == "pad":
            scaled = _whole_pixels(tf.cast(source, tf.float64) * tf.reduce_min(scales))
        return cls(source, (source - window) // 2, window, scaled, (canvas - scaled) // 2, size, fit)

    def move_pixels(self, pixels: Any, method: str, dtype: Any = None, fill: int = 0) -> Any:
        """Take the image, or anything else of its height and width, through every step."""
        if self.fit == "crop":
            (top, left), (height, width) = tf.unstack(self.window_corner), tf.unstack(self.window)
            pixels = pixels[top : top + height, left : left + width]
        if self.fit != "pad":
            return tensors.resize(pixels, self.canvas, method, dtype)
        scaled = tensors.resize(pixels, self.scaled, method, dtype)
        margins = tf.stack([self.picture_corner, self.canvas - self.scaled - self.picture_corner], axis=1)
        margins = tf.pad(margins, [[0, scaled.shape.rank - 2], [0, 0]])
        padded = tf.pad(scaled, margins, constant_values=tf.cast(fill, scaled.dtype))
        return tf.ensure_shape(padded, (*self.canvas, *scaled.shape[2:]))

    def move_points(self, points: Any) -> Any:
        """Take points through every step. Their last axis is y and x, as shares of the sides."""
        if self.fit == "stretch":
            return points
        source, corner, window, scaled, offset = (tf.cast(pair, tf.float64) for pair in self[:5])
        pixels = (tf.cast(points, tf.float64) * source - corner) * scaled / window + offset
        return tf.cast(pixels / self.canvas, tf.float32)

    @property
    def area_scale(self) -> Any:
        """The factor by which areas grow."""
        return tf.cast(tf.reduce_prod(self.scaled / self.window), tf.float32)


def _whole_pixels(sides: Any) -> Any:
    return tf.maximum(1, tf.cast(tf.round(sides), tf.int32))
