"""What fields have read, as the numpy values that `load` would give. Pixels are those of TensorFlow's decoders."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import simplejpeg
from PIL import Image

from ..transforms.format.image_fields import ImageFile
from ..transforms.format.schema import Feature
from ..transforms.image import jpeg, png
from .foreign.fields import Clip

StoredImage = ImageFile | Clip | np.ndarray  # What a field reads as the image.

_MOST_CHANNELS = 4
_GREY_WEIGHTS = np.array([9797, 19234, 3737])  # libpng's, in 32,768ths, for the shares that TensorFlow asks of it.
_JPEG_COLOURS = {1: "GRAY", 3: "RGB"}


def as_numpy(name: str, value: Any, feature: Feature, padding: Any = None) -> Any:
    """Return one value of a record with the type of `feature`. Raises ValueError if it has another shape or type."""
    if isinstance(value, bytes):
        return value
    if isinstance(value, int | float):
        return np.dtype(feature.dtype).type(value)
    if isinstance(value, list):
        return _list_as_array(value, feature, padding)
    if isinstance(value, ImageFile):
        value = _decode_file(value.data, feature)
    elif isinstance(value, Clip):
        value = _decode_clip(value, feature)
    elif name == "mask":  # A PNG has the narrowest type that holds its indices.
        value = value.astype(feature.dtype, copy=False)
    if value.dtype != feature.dtype or not has_shape(feature, value.shape):
        raise ValueError(f"its {name} is {Feature(value.dtype.name, value.shape)}, and the dataset has {feature}")
    return value


def has_shape(feature: Feature, shape: tuple[int, ...]) -> bool:
    """Whether a value of `feature` may have `shape`."""
    sides = zip(shape, feature.shape, strict=False)
    return len(shape) == len(feature.shape) and all(wanted in (None, side) for side, wanted in sides)


def as_text(value: object) -> str:
    """Return a value for people to read. Bytes that are no UTF-8 are spelt out."""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def image_files(image: StoredImage | None) -> list[ImageFile]:
    """Return the files that hold a record's image: one, one for each frame, or none if it is an array."""
    if isinstance(image, Clip):
        return image.frames
    return [image] if isinstance(image, ImageFile) else []


def image_size(image: StoredImage | None) -> tuple[int, ...] | None:
    """Return an image's height and width without decoding it, or None if they are not certain.

    They come from the image itself, since what a record states beside it may be wrong.
    """
    if files := image_files(image):
        return files[0].size()
    if not isinstance(image, np.ndarray) or image.ndim not in (2, 3):
        return None
    if image.ndim == 3 and image.shape[0] <= _MOST_CHANNELS < image.shape[2]:
        return None  # The channels may come first.
    return image.shape[:2]


def numpy_type(feature: Feature) -> np.dtype:
    """Return the type of an array that holds `feature`. Texts are bytes objects."""
    return np.dtype(object if feature.dtype == "string" else feature.dtype)


def _list_as_array(items: list[Any], feature: Feature, padding: Any) -> np.ndarray:
    dtype = numpy_type(feature)
    if len(feature.shape) == 1:
        return np.array(items, dtype)
    if not items:
        return np.empty([side or 0 for side in feature.shape], dtype)
    return stack([np.array(step, dtype) for step in items], padding)


def _decode_clip(clip: Clip, feature: Feature) -> np.ndarray:
    frames = [_decode_file(frame.data, feature) for frame in clip.frames]
    if len({frame.shape for frame in frames}) > 1:
        raise ValueError("its frames differ in size")
    return np.stack(frames)


def stack(values: Sequence[Any], padding: Any = None) -> np.ndarray:
    """Join values along a new first axis. Arrays of mixed shapes are padded at their ends, by default with zeros."""
    first = values[0]
    if isinstance(first, bytes | str):
        return np.array(values, object)  # numpy's own strings would lose any zeros at their ends.
    if isinstance(first, np.generic | int | float):
        return np.array(values)
    arrays = [np.asarray(value) for value in values]
    shapes = {array.shape for array in arrays}
    if len(shapes) == 1:
        return np.stack(arrays)
    if padding is None:
        padding = b"" if arrays[0].dtype == object else 0
    largest = [max(sides) for sides in zip(*shapes, strict=True)]
    padded = np.full((len(arrays), *largest), padding, arrays[0].dtype)
    for row, array in zip(padded, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return padded


def _decode_file(data: bytes, feature: Feature) -> np.ndarray:
    """Return a file's pixels, with the type and the channels of `feature`. Raises ValueError if it does not decode."""
    channels = feature.shape[-1]
    try:
        if data.startswith(png.MAGIC):
            pixels = _decode_png(data)
        elif data.startswith(jpeg.MAGIC):
            pixels = _decode_jpeg(data, channels)
        else:
            pixels = _decode_with_pillow(data, channels)
    except MemoryError:
        raise
    except Exception as error:  # Each decoder has errors of its own.
        cause = (
            "it is no JPEG, PNG, GIF, BMP or WebP file" if isinstance(error, Image.UnidentifiedImageError) else error
        )
        raise ValueError(f"its image does not decode ({cause if data else 'it is empty'})") from error
    return _with_depth(_with_channels(pixels, channels), feature.dtype)


def _decode_png(data: bytes) -> np.ndarray:
    import imagecodecs

    return np.atleast_3d(imagecodecs.png_decode(data))


def _decode_jpeg(data: bytes, channels: int | None) -> np.ndarray:
    try:
        colour_space = simplejpeg.decode_jpeg_header(data)[2]
        if colour_space not in ("CMYK", "YCCK"):
            stored_channels = 1 if colour_space == "Gray" else 3
            return simplejpeg.decode_jpeg(data, _JPEG_COLOURS.get(channels or stored_channels, "RGB"))
    except (ValueError, KeyError):
        pass  # Like TensorFlow, Pillow takes rare samplings and stray bytes, and refuses a file that is cut.
    return _decode_with_pillow(data, channels)


def _decode_with_pillow(data: bytes, channels: int | None) -> np.ndarray:
    with Image.open(io.BytesIO(data), formats=("JPEG", "GIF", "BMP", "WEBP")) as image:
        if image.mode == "CMYK":
            return _without_inks(np.asarray(image), is_adobes="adobe" in image.info)
        if channels == 1:
            image.draft("L", None)  # A JPEG's own luminance.
        mode = "RGBA" if channels == 4 else "RGB"
        return np.atleast_3d(np.array(image if image.mode == "L" else image.convert(mode)))


def _without_inks(inks: np.ndarray, is_adobes: bool) -> np.ndarray:
    """Turn CMYK into RGB. Pillow takes every file for Adobe's, whose inks are inverted, and TensorFlow does not."""
    light = (255 - inks if is_adobes else inks).astype(np.uint16)
    return (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)


def _with_channels(pixels: np.ndarray, channels: int | None) -> np.ndarray:
    """Repeat or weigh the colours, and drop or add an alpha channel."""
    stored = pixels.shape[2]
    if channels in (None, stored):
        return pixels
    has_alpha = stored in (2, 4)
    colours = pixels[..., :-1] if has_alpha else pixels
    if channels in (3, 4) and stored < 3:
        colours = colours.repeat(3, 2)
    elif channels in (1, 2) and stored >= 3:
        colours = (colours @ _GREY_WEIGHTS >> 15).astype(pixels.dtype)[..., None]
    if channels in (1, 3):
        return np.ascontiguousarray(colours)
    alpha = pixels[..., -1:] if has_alpha else np.full_like(pixels[..., :1], np.iinfo(pixels.dtype).max)
    return np.concatenate([colours, alpha], 2)


def _with_depth(pixels: np.ndarray, dtype: str) -> np.ndarray:
    if pixels.dtype == dtype:
        return pixels
    if dtype == "uint8":
        return (pixels >> 8).astype(np.uint8)
    return pixels.astype(np.uint16) * np.uint16(257)
