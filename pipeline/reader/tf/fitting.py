"""Cropping, scaling, padding and flipping inside a tf.data graph, as a `Geometry` does for arrays."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from ...transforms.format.schema import PICTURE, Feature
from ...transforms.image.geometry import Size
from ...transforms.lazy import tf
from ..fit_options import CROP_AREAS, CROP_RATIOS, FitOptions
from ..request import Request
from . import tensors

_CROP_TRIES = 100  # Then the whole picture is taken.


class TensorFitting(NamedTuple):
    """A `Fitting` in a graph: a `window` is `scaled`, laid on the canvas, and flipped. Pairs are pixels, y first."""

    source: Any
    window_corner: Any  # These two are whole pixels, but in a centred crop.
    window: Any
    scaled: Any
    picture_corner: Any
    options: FitOptions
    is_flipped: Any  # None if no picture is.

    @classmethod
    def of(cls, source: Any, options: FitOptions, seed: Any) -> "TensorFitting":
        """Return what is done to a picture of the size `source`. `seed` is two random integers, or None."""
        canvas = tf.constant(options.size) if options.size else source
        corner, window, scaled = tf.zeros_like(source), source, canvas
        if options.fit == "crop":
            corner, window = _centred_window(source, canvas, options.crop_fraction)
        elif options.fit == "random-crop":
            corner, window = _random_window(source, seed)
        elif options.fit == "pad":
            scaled = _whole_pixels(tf.cast(source, tf.float64) * tf.reduce_min(canvas / source))
        is_flipped = seed[0] % 2 == 0 if options.flip else None
        return cls(source, corner, window, scaled, (canvas - scaled) // 2, options, is_flipped)

    @property
    def pads(self) -> Any:
        return tf.reduce_any(self.scaled != self.options.size)

    def move_pixels(self, pixels: Any, fill: int = 0) -> Any:
        resolution = tf.shape(pixels)[:2] / self.source
        corner, sides = (tf.cast(pair, tf.float64) * resolution for pair in (self.window_corner, self.window))
        return self._placed(pixels, tensors.Window(corner, sides), "nearest", fill=fill)

    def move_aligned(self, pixels: Any, feature: Feature, request: Request) -> Any:
        own = self._magnified(feature.scale) if self.options.size else self
        if feature.aligned == PICTURE:
            return own.place(own.cut(pixels), request.dtype, request.options.antialias)
        return own.move_pixels(pixels)

    def _magnified(self, scale: int) -> "TensorFitting":
        assert self.options.size
        options = dataclasses.replace(self.options, size=Size(*(scale * side for side in self.options.size)))
        return TensorFitting._make([*(scale * pair for pair in self[:5]), options, self.is_flipped])

    def move_masks(self, masks: Any) -> Any:
        # They are moved as the channels of one picture, with a spare one, since TensorFlow cannot resize none.
        channels = tf.transpose(tf.pad(masks, [[0, 1], [0, 0], [0, 0]]), (1, 2, 0))
        return tf.transpose(self.move_pixels(channels), (2, 0, 1))[:-1]

    def cut(self, image: Any) -> Any:
        """Return as much of the image as `place` takes: the window of a random crop, and otherwise all."""
        if self.options.fit != "random-crop":
            return image
        (top, left), (height, width) = tf.unstack(self.window_corner), tf.unstack(self.window)
        return image[top : top + height, left : left + width]

    def place(self, cut: Any, dtype: Any, antialias: bool) -> Any:
        """Take what `cut` has left of the image through the other steps."""
        window = tensors.Window(self.window_corner, self.window) if self.options.fit == "crop" else None
        return self._placed(cut, window, self.options.method, dtype, antialias)

    def _placed(
        self,
        pixels: Any,
        window: tensors.Window | None,
        method: str,
        dtype: Any = None,
        antialias: bool = True,
        fill: int = 0,
    ) -> Any:
        size = self.options.size
        if not size:
            placed = tensors.cast(pixels, dtype) if dtype else pixels
        elif self.options.fit != "pad":
            placed = tensors.resize_window(pixels, window, size, method, dtype, antialias)
        else:
            scaled = tensors.resize_window(pixels, window, self.scaled, method, dtype, antialias)
            margins = tf.stack([self.picture_corner, size - self.scaled - self.picture_corner], axis=1)
            margins = tf.pad(margins, [[0, scaled.shape.rank - 2], [0, 0]])
            padded = tf.pad(scaled, margins, constant_values=tf.cast(fill, scaled.dtype))
            placed = tf.ensure_shape(padded, (*size, *scaled.shape[2:]))
        return self.if_flipped(placed, lambda: tf.reverse(placed, [1]))

    def if_flipped(self, value: Any, flipped: Callable[[], Any]) -> Any:
        if self.is_flipped is None:
            return value
        return tf.cond(self.is_flipped, flipped, lambda: value)

    def place_points(self, points: Any) -> Any:
        source, corner, window, scaled, offset = (tf.cast(pair, tf.float64) for pair in self[:5])
        pixels = (tf.cast(points, tf.float64) * source - corner) * scaled / window + offset
        return tf.cast(pixels / self.options.size, tf.float32)

    def geometry(self, stored: Any) -> Any:
        """Return a sample's geometry. `stored` is the record's way back, which is empty if the writer moved nothing."""
        source, corner, window, scaled, offset = (tf.cast(pair, tf.float64) for pair in self[:5])
        canvas = tf.constant(self.options.size, tf.float64) if self.options.size else source
        step = window / scaled
        back = tf.concat([tf.linalg.diag(step), (corner - offset * step)[:, None]], 1)
        mirror = tf.convert_to_tensor([[1, 0, 0], [0, -1, canvas[1]], [0, 0, 1]], tf.float64)
        back = tf.concat([self.if_flipped(back, lambda: back @ mirror), [[0, 0, 1]]], 0)
        way = tf.concat([tf.cast(stored, tf.float64), [1, 0, 0, 0, 1, 0], source], 0)[:8]
        numbers = [tf.reshape(tf.reshape(way[:6], (2, 3)) @ back, [6]), way[6:], canvas]
        return tf.ensure_shape(tf.cast(tf.concat(numbers, 0), tf.float32), [10])

    @property
    def area_scale(self) -> Any:
        return tf.cast(tf.reduce_prod(tf.cast(self.scaled, tf.float64) / tf.cast(self.window, tf.float64)), tf.float32)


def _whole_pixels(sides: Any) -> Any:
    return tf.maximum(1, tf.cast(tf.round(sides), tf.int32))


def _centred_window(source: Any, canvas: Any, fraction: float) -> tuple[Any, Any]:
    """Return the corner and the sides that `FitOptions.geometry` gives a centred crop."""
    source, canvas = tf.cast(source, tf.float64), tf.cast(canvas, tf.float64)
    window = tf.minimum(source, canvas / tf.reduce_max(canvas / source)) * fraction
    is_only_cut = tf.abs(fraction * tf.reduce_min(source / canvas) - 1) <= 1e-9
    corner = tf.where(is_only_cut, (source - canvas) // 2, (source - window) / 2)
    return corner, tf.where(is_only_cut, canvas, window)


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
