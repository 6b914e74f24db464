"""TIFF, PPM and JPEG 2000 with more than 8 bits a sample, and the BMPs that Pillow refuses."""

import io
import logging
import re
import struct

import numpy as np

from ..errors import BadRow
from .origin import FIRST_FRAME, Origin, check_size, damaged, decoded, widen

_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG2000 = (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")
_CODESTREAM = _JPEG2000[1]
_GAP = rb"(?:\s|#[^\n]*\n)+"
_PPM = re.compile(rb"P([2356])" + rb"%s(\d{1,10})" % _GAP * 3 + rb"\s")

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # It reports damage that rejected.csv reports too.


def open_deep(data: bytes, max_pixels: int) -> Origin | None:
    """None if Pillow can read the file without loss."""
    try:
        if data.startswith(_TIFF):
            return _tiff(data, max_pixels)
        if data.startswith(_JPEG2000):
            return _jpeg2000(data, max_pixels)
        if data.startswith(b"BM") and data[28:34] == b"\x20\0\3\0\0\0":
            return _bitfield_bmp(data, max_pixels)
        if header := _PPM.match(data):
            return _ppm(data, header, max_pixels)
    except (BadRow, MemoryError):
        raise
    except Exception as error:  # These read from memory, so no error is a passing fault.
        raise damaged(error) from error
    return None


def _tiff(data: bytes, max_pixels: int) -> Origin | None:
    import tifffile

    white_is_zero, black_is_zero, rgb, unspecified, premultiplied = 0, 1, 2, (0,), (1,)
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        colours = 3 if page.photometric == rgb else 1
        if page.samplesperpixel > colours + 1 and page.photometric in (black_is_zero, rgb):
            raise BadRow("too many bands", f"The TIFF has {page.samplesperpixel}. Save it as a .npy array.")
        bits = page.bitspersample
        if not isinstance(bits, int) or bits <= 8 or page.photometric not in (white_is_zero, black_is_zero, rgb):
            return None
        check_size(page.imagelength, page.imagewidth, max_pixels)
        pixels = page.asarray()
        if page.axes.startswith("S"):
            pixels = np.moveaxis(pixels, 0, -1)
        if tuple(page.extrasamples) == unspecified:  # Such as near infrared. It is no alpha.
            pixels = pixels[..., :colours]
        if pixels.dtype == np.uint16:
            pixels = widen(pixels, 2**bits - 1)
            if page.photometric == white_is_zero:
                pixels = ~pixels
            if tuple(page.extrasamples) == premultiplied:
                straight = pixels[..., :-1] * (65535.0 / np.maximum(pixels[..., -1:], 1))
                pixels[..., :-1] = np.minimum(np.rint(straight), 65535)
        origin = decoded(pixels, "TIFF")
        turn = page.tags.valueof("Orientation", 1)
        origin.orientation = int(turn) if turn in range(1, 9) else 1
        origin.icc = page.tags.valueof("InterColorProfile")
        if len(file.pages) > 1:
            origin.changes.add(FIRST_FRAME)
        return origin


def _jpeg2000(data: bytes, max_pixels: int) -> Origin | None:
    import imagecodecs

    start = data.index(_CODESTREAM)
    width, height = struct.unpack_from(">II", data, start + 8)
    bits = data[start + 42] + 1
    if not 8 < bits <= 16:
        return None
    check_size(height, width, max_pixels)
    origin = decoded(widen(imagecodecs.jpeg2k_decode(data), 2**bits - 1), "JPEG2000")
    origin.lossy = is_lossy_jpeg2000(data)
    return origin


def is_lossy_jpeg2000(data: bytes) -> bool:
    coding_style = data.index(b"\xff\x52", data.index(_CODESTREAM))
    return data[coding_style + 13] == 0  # The irreversible wavelet.


def _ppm(data: bytes, header: re.Match[bytes], max_pixels: int) -> Origin | None:
    kind, width, height, top = map(int, header.groups())
    if not 255 < top <= 65535:
        return None
    check_size(height, width, max_pixels)
    shape = (height, width, 3 if kind in (3, 6) else 1)
    count = height * width * shape[2]
    if kind >= 5:
        samples = np.frombuffer(data, ">u2", count, header.end())
    else:
        samples = np.array(data[header.end() :].split()[:count], int)
    return decoded(widen(samples.astype(np.uint16).reshape(shape), top), "PPM")


def _bitfield_bmp(data: bytes, max_pixels: int) -> Origin:
    """32 bits a pixel, with a mask that says where each channel lies."""
    offset, header_size, width, height = struct.unpack_from("<IIii", data, 10)
    check_size(abs(height), width, max_pixels)
    masks = [mask for mask in struct.unpack_from("<4I" if header_size >= 56 else "<3I", data, 54) if mask]
    words = np.frombuffer(data, "<u4", abs(height) * width, offset).reshape(-1, width)[:: -1 if height > 0 else 1]
    if len(masks) == 4 and not (words & masks[3]).any():  # An alpha channel that the writer never filled in.
        masks.pop()
    return decoded(np.stack([np.rint((words & mask) / mask * 255).astype(np.uint8) for mask in masks], -1), "BMP")
