"""The formats that Pillow reads: all but plain JPEG, PNG, and those in which it would lose bits."""

import contextlib
import io
import re
import struct
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from ..errors import BadRow
from . import deep, memory, orientation
from .doubts import no_such_frame
from .origin import (
    FIRST_FRAME,
    FROM_CMYK,
    Bands,
    Origin,
    check_size,
    cut_to_8_bits,
    decoder_fault,
    from_pixels,
    too_many_pixels,
)

# A closed list: some of Pillow's other plugins run outside programs.
_FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "JPEG2000", "PPM", "ICO", "QOI", "TGA", "PCX", "PSD"]
_HEIC = re.compile(rb"....ftyp(?:hei[cxms]|hev[cx]|m[is]f1(?!.{0,24}avif))", re.DOTALL)
_PIXEL_INFORMATION = re.compile(rb"\0\0\0.pixi\0{4}.(.)", re.DOTALL)  # In AVIF and HEIC: the first channel's bits.
_DICOM_MAGIC = slice(128, 132)
_LOSSY_FORMATS = ("JPEG", "MPO", "AVIF", "HEIF")
_LOSSY_TIFF_COMPRESSIONS = ("jpeg", "tiff_jpeg")
# Other libraries decode these for Pillow, which does not pass on why they fail.
_VAGUE_FORMATS = ("JPEG", "MPO", "WEBP", "TIFF", "AVIF", "HEIF", "JPEG2000")


@dataclass(eq=False)
class Cmyk(Origin):
    """RGB by the plain formula, with the inks kept for a colour profile."""

    inks: Image.Image | None = None

    def for_channels(self, channels: int | str | None) -> Origin:
        """Many tools tag any four bands of a TIFF as CMYK, so those can be kept as they are."""
        if channels != "keep" or self.format != "TIFF":
            return self
        bands = orientation.undo(np.asarray(self.inks), self.orientation)  # Pillow has turned them already.
        changes = self.changes - {FROM_CMYK}
        return Bands(bands.shape, "uint8", "TIFF", self.lossy, self.orientation, changes=changes, pixels=bands)


@contextlib.contextmanager
def opened(data: bytes, max_pixels: int) -> Iterator[Image.Image]:
    """Give an image whose size is within bounds. Whatever is raised inside the block is the decoder's."""
    formats = _FORMATS
    if _HEIC.match(data):
        _register_heic()
        formats = ["HEIF"]
    pixels, is_vague = _checked_webp_pixels(data, max_pixels), True
    their_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, max_pixels
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data), formats=formats) as image:
            check_size(image.height, image.width, max_pixels)
            pixels, is_vague = image.height * image.width, image.format in _VAGUE_FORMATS
            yield image
    except Image.DecompressionBombError as error:
        raise too_many_pixels("It", max_pixels) from error
    except UnidentifiedImageError as error:
        memory.rule_out_shortage(error, pixels, is_vague=True)  # Pillow passes over a plugin that fails to load.
        raise _unknown_format(data) from error
    except Exception as error:
        raise decoder_fault(error, pixels, is_vague=is_vague) from error
    finally:
        Image.MAX_IMAGE_PIXELS = their_limit


def _unknown_format(data: bytes) -> BadRow:
    if data[_DICOM_MAGIC] == b"DICM":
        return BadRow("DICOM file", "DICOM is not read. Save its pixels as PNG or .npy, such as with pydicom.")
    return BadRow("not an image", f"No image format starts with {data[:16]!r}. Replace or remove it.")


def _checked_webp_pixels(data: bytes, max_pixels: int) -> int:
    """Judge a WebP's size, since Pillow allocates its canvas before it tells that. Any other file gives 0."""
    if data[:4] != b"RIFF" or data[8:12] != b"WEBP" or len(data) < 30:
        return 0
    first_chunk = data[12:16]
    if first_chunk == b"VP8X":
        width, height = (int.from_bytes(data[start : start + 3], "little") + 1 for start in (24, 27))
    elif first_chunk == b"VP8L":
        (sides,) = struct.unpack_from("<I", data, 21)
        width, height = (sides & 0x3FFF) + 1, (sides >> 14 & 0x3FFF) + 1
    elif first_chunk == b"VP8 ":
        width, height = (side & 0x3FFF for side in struct.unpack_from("<HH", data, 26))
    else:
        return 0
    check_size(height, width, max_pixels)
    return height * width


def _register_heic() -> None:
    try:
        import pillow_heif
    except ModuleNotFoundError:
        raise BadRow("HEIC needs the heic extra", 'In the checkout, run: pip install ".[heic]"') from None
    pillow_heif.register_heif_opener()


def open_image(data: bytes, max_pixels: int, frame: int = 0) -> Origin:
    """Decode one frame of a file."""
    with opened(data, max_pixels) as image:
        seek(image, frame, max_pixels)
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
        bits = _stated_bits(format, data)
        if bits > 8 and origin.dtype == "uint8":
            origin.changes.add(cut_to_8_bits(bits))
        if frame == 0 and _has_more_frames(image):
            origin.changes.add(FIRST_FRAME)
        return origin


def seek(image: Image.Image, frame: int, max_pixels: int) -> None:
    """Go to a frame of an image that has just been opened, and judge its size."""
    if frame == 0:
        return
    try:
        image.seek(frame)
    except EOFError:
        raise no_such_frame(frame, getattr(image, "n_frames", 1)) from None
    check_size(image.height, image.width, max_pixels)


def _stated_bits(format: str, data: bytes) -> int:
    """Return the bits in a sample of an AVIF or HEIC file. Any other counts as having 8."""
    if format not in ("AVIF", "HEIF"):
        return 8
    box = _PIXEL_INFORMATION.search(data, 0, 1 << 16)
    return box[1][0] if box else 8


def _has_more_frames(image: Image.Image) -> bool:
    try:
        return bool(getattr(image, "is_animated", False))
    except MemoryError:
        raise
    except Exception:  # Damage after the first frame does not matter.
        return False


def from_image(image: Image.Image) -> Origin:
    """Make an origin from a Pillow image of any mode."""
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
    origin = from_pixels(pixels.astype(pixels.dtype.newbyteorder("="), copy=False), "")
    origin.icc = icc
    return origin


def _is_lossy(format: str, data: bytes, info: dict[Any, Any]) -> bool:
    if format == "WEBP":
        first_picture = re.search(rb"VP8[ L]", data[12:])
        return first_picture is not None and first_picture[0] == b"VP8 "
    if format == "JPEG2000":
        return deep.is_lossy_jpeg2000(data)
    return format in _LOSSY_FORMATS or info.get("compression") in _LOSSY_TIFF_COMPRESSIONS
