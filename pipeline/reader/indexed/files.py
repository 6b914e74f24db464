"""Image files to the pixels that TensorFlow's decoders give for them."""

import io

import numpy as np
import simplejpeg
from PIL import Image

from ...transforms.format.schema import Feature
from ...transforms.image import jpeg, png

_GREY_WEIGHTS = np.array([9797, 19234, 3737])  # libpng's, in 32,768ths, for the shares that TensorFlow asks of it.
_JPEG_COLOURS = {1: "GRAY", 3: "RGB"}


def decode_file(data: bytes, feature: Feature) -> np.ndarray:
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
