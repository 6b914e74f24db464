"""Reshaping and resizing inside a tf.data graph."""

from collections.abc import Sequence
from typing import Any

from ..transforms.checks import parse_choice
from ..transforms.format.charset import Charset
from ..transforms.format.fields import SIGNED_TWINS, decode_raw
from ..transforms.lazy import tf

METHODS = ("bilinear", "nearest", "bicubic", "area", "lanczos3", "lanczos5", "gaussian", "mitchellcubic")


def reshape(data: Any, shape: Any, dtype: Any = "uint8", channels: int | None = None) -> Any:
    """Raw bytes, or flat values, as an image of `shape`. Give `channels` to have it static when `shape` is a tensor."""
    data = tf.convert_to_tensor(data)
    image = tf.reshape(decode_raw(data, tf.as_dtype(dtype).name) if data.dtype == tf.string else data, shape)
    return tf.ensure_shape(image, (None, None, channels)) if channels else image


def resize(
    image: Any, size: Sequence[Any] | int, method: str = "bilinear", dtype: Any = None, antialias: bool = False
) -> Any:
    """Stretch an image or a batch to (height, width). It keeps its dtype unless `dtype` is given, and its range."""
    image = tf.convert_to_tensor(image)
    size = (size, size) if isinstance(size, int) else size
    if image.shape.rank == 2:
        return resize(image[..., None], size, method, dtype, antialias)[..., 0]
    dtype = tf.as_dtype(dtype or image.dtype)
    if parse_choice("method", method, METHODS) == "nearest":
        return cast(_nearest(image, size), dtype)
    stays_in_range = method == "bilinear" and image.dtype == dtype == tf.uint8
    if image.dtype.name in SIGNED_TWINS:
        image = tf.cast(image, tf.float32)
    resized = tf.image.resize(image, size, method, antialias=antialias)
    if stays_in_range:  # This gives the same pixels as the line below, more quickly.
        return tf.cast(tf.math.rint(resized), dtype)
    return tf.saturate_cast(tf.round(resized), dtype) if dtype.is_integer else tf.cast(resized, dtype)


def _nearest(image: Any, size: Any) -> Any:
    if not (signed := SIGNED_TWINS.get(image.dtype.name)):
        return tf.image.resize(image, size, "nearest")
    return tf.bitcast(tf.image.resize(tf.bitcast(image, signed), size, "nearest"), image.dtype)


def resize_shorter_side(image: Any, side: int, method: str = "bilinear", dtype: Any = None) -> Any:
    """Scale the shorter side to `side`, and the other in proportion, rounded down as `--resize` does."""
    size = tf.shape(image, tf.int64)[-3:-1]
    return resize(image, tf.cast(size * side // tf.reduce_min(size), tf.int32), method, dtype)


def cast(image: Any, dtype: Any) -> Any:
    """The same values, never rescaled. Those that an integer type cannot hold are clipped, not wrapped."""
    dtype = tf.as_dtype(dtype)
    return tf.saturate_cast(image, dtype) if dtype.is_integer else tf.cast(image, dtype)


def ids_to_text(ids: Any, charset: Charset) -> Any:
    """The texts that the last axis of `ids` spells, without the null padding. `charset` is `info(path).charset`."""
    return tf.strings.reduce_join(tf.gather(tf.constant(charset.characters), ids), axis=-1)
