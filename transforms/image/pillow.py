"""Every format but plain JPEG and PNG. Pillow reads them, except where it would lose bits."""

import contextlib
import io
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from ..errors import BadRow
from . import deep, orientation
from .origin import FIRST_FRAME, FROM_CMYK, Origin, check_size, damaged, decoded

# A closed list: some of Pillow's other plugins run outside programs.
_FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "JPEG2000", "PPM", "ICO", "QOI", "TGA", "PCX", "PSD"]
_HEIC = re.compile(rb"....ftyp(?:hei[cxms]|hev[cx]|m[is]f1(?!.{0,24}avif))", re.DOTALL)
_TIFF_COMPRESSIONS = ("jpeg", "tiff_jpeg")


@dataclass(eq=False)
class Cmyk(Origin):
    """RGB by the plain formula, with the inks kept for `--to-srgb`."""

    inks: Image.Image | None = None


@contextlib.contextmanager
def opened(data: bytes, max_pixels: int) -> Iterator[Image.Image]:
    """An image whose size is within bounds. Whatever a decoder raises inside the block is the file's fault."""
    formats = _FORMATS
    if _HEIC.match(data):
        _register_heic()
        formats = ["HEIF"]
    their_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, max_pixels
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data), formats=formats) as image:
            check_size(image.height, image.width, max_pixels)
            yield image
    except (BadRow, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise BadRow("too many pixels", f"It is over the limit of {max_pixels:,}. Raise --max-pixels.") from error
    except UnidentifiedImageError as error:
        raise BadRow("not an image", f"No image format starts with {data[:16]!r}. Replace or remove it.") from error
    except Exception as error:  # The decoders raise a dozen types. They read from memory, so none is a passing fault.
        raise damaged(error) from error
    finally:
        Image.MAX_IMAGE_PIXELS = their_limit


def _register_heic() -> None:
    try:
        import pillow_heif
    except ImportError:
        raise BadRow("HEIC needs the heic extra", 'In the checkout, run: pip install ".[heic]"') from None
    pillow_heif.register_heif_opener()


def open_any(data: bytes, max_pixels: int) -> Origin:
    if origin := deep.open_deep(data, max_pixels):
        return origin
    with opened(data, max_pixels) as image:
        format = image.format or ""
        turn = orientation.read(image)
        image.load()
        origin = from_image(image)
        if format == "TIFF" and turn != 1:  # Pillow has turned it already.
            assert origin.pixels is not None
            origin.pixels = orientation.undo(origin.pixels, turn)
            origin.shape = origin.pixels.shape
        origin.format, origin.orientation = format, turn
        origin.lossy = _is_lossy(format, data, image.info)
        with contextlib.suppress(Exception):  # Damage after the first frame does not matter.
            if getattr(image, "is_animated", False):
                origin.changes.add(FIRST_FRAME)
        return origin


def from_image(image: Image.Image) -> Origin:
    icc = image.info.get("icc_profile")
    if image.mode == "CMYK":
        pixels = np.asarray(image.convert("RGB"))
        return Cmyk(pixels.shape, "uint8", icc=icc, changes={FROM_CMYK}, pixels=pixels, inks=image.copy())
    if image.mode == "LAB":
        image, icc = image.convert("RGB"), None
    elif image.mode in ("1", "L", "LA", "La"):
        image = image.convert("LA" if image.has_transparency_data else "L")
    elif image.mode[0] not in "IF":
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    pixels = np.asarray(image)
    origin = decoded(pixels.astype(pixels.dtype.newbyteorder("="), copy=False), "")
    origin.icc = icc
    return origin


def _is_lossy(format: str, data: bytes, info: dict[Any, Any]) -> bool:
    if format == "WEBP":
        first_picture = re.search(rb"VP8[ L]", data[12:])
        return first_picture is not None and first_picture[0] == b"VP8 "
    if format == "JPEG2000":
        return deep.is_lossy_jpeg2000(data)
    return format in ("JPEG", "MPO", "AVIF", "HEIF") or info.get("compression") in _TIFF_COMPRESSIONS
