"""Reshaping and resizing inside a tf.data graph."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...transforms.checks import parse_choice
from ...transforms.format.charset import Charset
from ...transforms.format.fields import SIGNED_TWINS, decode_raw
from ...transforms.lazy import tf

_KERNELS = {
    "bilinear": "triangle",
    "bicubic": "keyscubic",
    "area": "box",
    "lanczos3": "lanczos3",
    "lanczos5": "lanczos5",
    "gaussian": "gaussian",
    "mitchellcubic": "mitchellcubic",
}
METHODS = ("nearest", *_KERNELS)
_BLURRING = ("gaussian", "mitchellcubic")  # These would change rows that are not scaled at all.
_BOX_NUDGE = 1e-3  # A pixel whose centre is on the edge between two boxes goes to the first, as in Pillow.


def reshape(data: Any, shape: Any, dtype: Any = "uint8", channels: int | None = None) -> Any:
    """Raw bytes, or flat values, as an image of `shape`. Give `channels` to have it static when `shape` is a tensor."""
    data = tf.convert_to_tensor(data)
    image = tf.reshape(decode_raw(data, tf.as_dtype(dtype).name) if data.dtype == tf.string else data, shape)
    return tf.ensure_shape(image, (None, None, channels)) if channels else image


class Window(NamedTuple):
    """The part of an image that is scaled. Its pairs are float64 pixels, y first, and need not be whole."""

    corner: Any
    sides: Any


def resize(
    image: Any, size: Sequence[Any] | int, method: str = "bilinear", dtype: Any = None, antialias: bool = True
) -> Any:
    """Stretch an image or a batch to (height, width). It keeps its dtype unless `dtype` is given, and its range."""
    return resize_window(image, None, size, method, dtype, antialias)


def resize_window(
    image: Any, window: Window | None, size: Any, method: str, dtype: Any = None, antialias: bool = True
) -> Any:
    """Do as `resize` does, to a `window` of the image if one is given."""
    image = tf.convert_to_tensor(image)
    size = (size, size) if isinstance(size, int) else size
    if image.shape.rank == 2:
        return resize_window(image[..., None], window, size, method, dtype, antialias)[..., 0]
    dtype = tf.as_dtype(dtype or image.dtype)
    method = parse_choice("method", method, METHODS) or "bilinear"
    sides = image.shape[-3:-1]
    if window is None and sides.is_fully_defined() and sides.as_list() == _static_sides(size):
        return cast(image, dtype)
    whole = Window(tf.zeros(2, tf.float64), tf.cast(tf.shape(image)[-3:-1], tf.float64))
    if method == "nearest":
        return cast(_with_static_shape(_nearest(image, window or whole, size), image, size), dtype)

    pixels = tf.cast(image, tf.float32) if image.dtype.name in SIGNED_TWINS else image

    def filtered() -> Any:
        return _with_static_shape(_filtered(pixels, window or whole, size, method), image, size)

    def interpolated() -> Any:
        return tf.image.resize(_whole_pixels_of(pixels, window) if window else pixels, size, method)

    if not antialias:
        resized = interpolated()
    elif method == "bilinear" and not window:  # If neither side shrinks, the quicker way gives the same picture.
        resized = tf.cond(tf.reduce_any(whole.sides > tf.cast(size, tf.float64)), filtered, interpolated)
    else:
        resized = filtered()
    if method == "bilinear" and image.dtype == dtype == tf.uint8:  # This gives the same as the rest, more quickly.
        return tf.cast(tf.math.rint(resized), dtype)
    if image.dtype.is_integer and method != "bilinear":  # Sharp filters overshoot.
        resized = tf.clip_by_value(resized, float(image.dtype.min), float(image.dtype.max))
    return tf.saturate_cast(tf.round(resized), dtype) if dtype.is_integer else tf.cast(resized, dtype)


def _static_sides(size: Any) -> list[int | None]:
    return [tf.get_static_value(size[axis]) for axis in (0, 1)]


def _with_static_shape(resized: Any, image: Any, size: Any) -> Any:
    return tf.ensure_shape(resized, (*image.shape[:-3], *_static_sides(size), image.shape[-1]))


def _whole_pixels_of(image: Any, window: Window) -> Any:
    top, left = tf.unstack(tf.cast(window.corner, tf.int32))
    height, width = tf.unstack(tf.maximum(1, tf.cast(tf.round(window.sides), tf.int32)))
    return image[..., top : top + height, left : left + width, :]


def _nearest(image: Any, window: Window, size: Any) -> Any:
    """Take the old pixel under the centre of each new one, as `Geometry.move_nearest` does."""
    for side, axis in enumerate((-3, -2)):
        count = tf.cast(size[side], tf.float64)
        centres = window.corner[side] + (tf.range(count) + 0.5) * window.sides[side] / count
        image = tf.gather(image, tf.cast(centres, tf.int32), axis=axis)
    return image


def _filtered(image: Any, window: Window, size: Any, method: str) -> Any:
    """Scale with antialiasing, to float32.

    TensorFlow's op is quick from row to row and slow along a row. So it only ever scales the rows here, once of the
    image and once of its transpose, which gives the same pixels and saves `load` a tenth of its time.
    """
    shape = tf.shape(image)
    height, width, channels = shape[-3], shape[-2], shape[-1]
    rows = tf.reshape(image, (-1, height, 1, width * channels))
    rows = _scaled_rows(rows, window.corner[0], window.sides[0], size[0], method)
    columns = tf.reshape(_transposed(rows, size[0]), (-1, width, 1, channels * size[0]))
    columns = _scaled_rows(columns, window.corner[1], window.sides[1], size[1], method)
    scaled = _transposed(columns, size[1] * channels)
    return tf.reshape(scaled, tf.concat([shape[:-3], [size[0], size[1], channels]], 0))


def _transposed(images: Any, rows: Any) -> Any:
    """Take each of `images` for a table that has so many `rows`, and transpose it."""
    return tf.transpose(tf.reshape(images, (tf.shape(images)[0], rows, -1)), (0, 2, 1))


def _scaled_rows(images: Any, start: Any, length: Any, count: Any, method: str) -> Any:
    """Scale `length` rows of images that have one column, from `start` on, to `count` rows."""
    scale = tf.cast(count, tf.float64) / length
    nudge = _BOX_NUDGE if method == "area" else 0

    def scaled(kernel: str) -> Any:
        return tf.raw_ops.ScaleAndTranslate(
            images=images,
            size=[count, 1],
            scale=[tf.cast(scale, tf.float32), 1.0],
            translation=[tf.cast(-(start + nudge) * scale, tf.float32), 0.0],
            kernel_type=kernel,
        )

    if method not in _BLURRING:
        return scaled(_KERNELS[method])
    is_only_cut = (scale == 1) & (start == tf.floor(start))
    return tf.cond(is_only_cut, lambda: scaled("triangle"), lambda: scaled(_KERNELS[method]))


def resize_shorter_side(
    image: Any, side: int, method: str = "bilinear", dtype: Any = None, antialias: bool = True
) -> Any:
    """Scale the shorter side to `side`, and the other in proportion, rounded down as `--resize` does."""
    size = tf.shape(image, tf.int64)[-3:-1]
    return resize(image, tf.cast(size * side // tf.reduce_min(size), tf.int32), method, dtype, antialias)


def cast(image: Any, dtype: Any) -> Any:
    """The same values, never rescaled. Those that an integer type cannot hold are clipped, not wrapped."""
    dtype = tf.as_dtype(dtype)
    if image.dtype == dtype:
        return image
    return tf.saturate_cast(image, dtype) if dtype.is_integer else tf.cast(image, dtype)


def ids_to_text(ids: Any, charset: Charset) -> Any:
    """The texts that the last axis of `ids` spells, without the null padding. `charset` is `info(path).charset`."""
    ids = tf.convert_to_tensor(ids)
    ids = tf.where(ids < 0, tf.cast(charset.null_id, ids.dtype), ids)  # CTC decoders pad with -1.
    return tf.strings.reduce_join(tf.gather(tf.constant(charset.characters), ids), axis=-1)
