"""Cropping, scaling, padding and flipping inside a tf.data graph, as a `Geometry` does for arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..transforms.lazy import tf
from . import tensors
from .fit_options import CROP_AREAS, CROP_RATIOS, FitOptions

_CROP_TRIES = 100  # Then the whole picture is taken.


class Fitting(NamedTuple):
    """A `window` of a picture is `scaled`, laid on the canvas, and flipped. Its pairs are whole pixels, y first."""

    source: Any
    window_corner: Any
    window: Any
    scaled: Any
    picture_corner: Any
    options: FitOptions
    is_flipped: Any  # None if no picture is.

    @classmethod
    def of(cls, source: Any, options: FitOptions, seed: Any) -> "Fitting":
        """Return what is done to a picture of the size `source`. `seed` is two random integers, or None."""
        canvas = tf.constant(options.size) if options.size else source
        window, scaled = source, canvas
        if options.fit == "crop":
            scale = options.crop_fraction * tf.reduce_min(source / canvas)
            window = _whole_pixels(tf.cast(canvas, tf.float64) * scale)
        elif options.fit == "pad":
            scaled = _whole_pixels(tf.cast(source, tf.float64) * tf.reduce_min(canvas / source))
        corner = (source - window) // 2
        if options.fit == "random-crop":
            corner, window = _random_window(source, seed)
        is_flipped = seed[0] % 2 == 0 if options.flip else None
        return cls(source, corner, window, scaled, (canvas - scaled) // 2, options, is_flipped)

    def move_pixels(self, pixels: Any, fill: int = 0) -> Any:
        """Take anything that has the picture's height and width through every step, by nearest neighbour."""
        return self.place(self.cut(pixels), "nearest", fill=fill)

    def cut(self, pixels: Any) -> Any:
        """Return the window of anything that has the picture's height and width."""
        if not self.options.crops:
            return pixels
        (top, left), (height, width) = tf.unstack(self.window_corner), tf.unstack(self.window)
        return pixels[top : top + height, left : left + width]

    def place(self, window: Any, method: str, dtype: Any = None, antialias: bool = False, fill: int = 0) -> Any:
        """Take the pixels of the window through the steps that are left."""
        size = self.options.size
        if not size:
            placed = tensors.cast(window, dtype) if dtype else window
        elif self.options.fit != "pad":
            placed = tensors.resize(window, size, method, dtype, antialias)
        else:
            scaled = tensors.resize(window, self.scaled, method, dtype, antialias)
            margins = tf.stack([self.picture_corner, size - self.scaled - self.picture_corner], axis=1)
            margins = tf.pad(margins, [[0, scaled.shape.rank - 2], [0, 0]])
            padded = tf.pad(scaled, margins, constant_values=tf.cast(fill, scaled.dtype))
            placed = tf.ensure_shape(padded, (*size, *scaled.shape[2:]))
        return self.if_flipped(placed, lambda: tf.reverse(placed, [1]))

    def if_flipped(self, value: Any, flipped: Callable[[], Any]) -> Any:
        """Return what `flipped` gives if this picture is flipped, and otherwise `value`."""
        if self.is_flipped is None:
            return value
        return tf.cond(self.is_flipped, flipped, lambda: value)

    def move_points(self, points: Any) -> Any:
        """Take points through every step. Their last axis is y and x, as shares of the sides."""
        if self.options.fit != "stretch":
            source, corner, window, scaled, offset = (tf.cast(pair, tf.float64) for pair in self[:5])
            pixels = (tf.cast(points, tf.float64) * source - corner) * scaled / window + offset
            points = tf.cast(pixels / self.options.size, tf.float32)
        return self.if_flipped(points, lambda: tf.stack([points[..., 0], 1 - points[..., 1]], axis=-1))

    @property
    def area_scale(self) -> Any:
        """The factor by which areas grow."""
        return tf.cast(tf.reduce_prod(self.scaled / self.window), tf.float32)


def _whole_pixels(sides: Any) -> Any:
    return tf.maximum(1, tf.cast(tf.round(sides), tf.int32))


def _random_window(source: Any, seed: Any) -> tuple[Any, Any]:
    corner, window, _ = tf.image.stateless_sample_distorted_bounding_box(
        tf.concat([source, [1]], 0),
        tf.zeros((1, 0, 4)),
        seed,
        min_object_covered=0,
        aspect_ratio_range=CROP_RATIOS,
        area_range=CROP_AREAS,
        max_attempts=_CROP_TRIES,
        use_image_if_no_bounding_boxes=True,
    )
    return corner[:2], window[:2]
