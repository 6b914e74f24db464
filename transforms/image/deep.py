"""PPM and JPEG 2000 with more than 8 bits a sample, which Pillow would cut to 8, and the BMPs that it refuses."""

import re
import struct

import numpy as np

from .origin import Origin, check_size, cut_to_8_bits, decoder_fault, from_pixels, from_stated_depth

_CODESTREAM = b"\xff\x4f\xff\x51"
_JPEG2000_MAGICS = (b"\0\0\0\x0cjP  ", _CODESTREAM)
_CODING_STYLE = b"\xff\x52"
_GAP = rb"(?:\s|#[^\n]*\n)+"
_PPM_HEADER = re.compile(rb"P([2356])" + rb"%s(\d{1,10})" % _GAP * 3 + rb"\s")
_32_BITS_IN_FIELDS = b"\x20\0\3\0\0\0"  # A BMP's bit count and compression.


def open_deep(data: bytes, max_pixels: int) -> Origin | None:
    """Decode the file, or return None if Pillow can read it without loss."""
    try:
        if data.startswith(_JPEG2000_MAGICS):
            return _open_jpeg2000(data, max_pixels)
        if data.startswith(b"BM") and data[28:34] == _32_BITS_IN_FIELDS:
            return _open_bitfield_bmp(data, max_pixels)
        header = _PPM_HEADER.match(data)
        if header:
            return _open_ppm(data, header, max_pixels)
    except Exception as error:
        raise decoder_fault(error) from error
    return None


def _open_jpeg2000(data: bytes, max_pixels: int) -> Origin | None:
    import imagecodecs

    start = data.index(_CODESTREAM)
    width, height, left, top = struct.unpack_from(">4I", data, start + 8)
    bands, highest_bit = struct.unpack_from(">HB", data, start + 40)
    # Pillow judges only the size in the file's outer box, which the decoder does not go by.
    check_size(height - top, width - left, max_pixels, bands)
    bits = highest_bit + 1
    if not 8 < bits <= 16:
        return None
    try:
        samples = imagecodecs.jpeg2k_decode(data)
    except Exception as error:
        raise decoder_fault(error, (height - top) * (width - left), is_vague=True) from error
    if samples.dtype.kind == "u":
        origin = from_stated_depth(samples, 2**bits - 1, "JPEG2000")
    else:
        origin = from_pixels(samples, "JPEG2000")
    origin.lossy = is_lossy_jpeg2000(data)
    return origin


def is_lossy_jpeg2000(data: bytes) -> bool:
    """Whether the file uses the irreversible wavelet."""
    coding_style = data.index(_CODING_STYLE, data.index(_CODESTREAM))
    return data[coding_style + 13] == 0


def _open_ppm(data: bytes, header: re.Match[bytes], max_pixels: int) -> Origin | None:
    kind, width, height, highest = map(int, header.groups())
    if not 255 < highest <= 65535:
        return None
    check_size(height, width, max_pixels)
    channels = 3 if kind in (3, 6) else 1
    count = height * width * channels
    is_binary = kind >= 5
    if is_binary:
        samples = np.frombuffer(data, ">u2", count, header.end())
    else:
        samples = np.array(data[header.end() :].split()[:count], int)
    pixels = samples.astype(np.uint16).reshape(height, width, channels)
    return from_stated_depth(pixels, highest, "PPM")


def _open_bitfield_bmp(data: bytes, max_pixels: int) -> Origin:
    """Decode 32 bits a pixel, with a mask that says where each channel lies."""
    offset, header_size, width, height = struct.unpack_from("<IIii", data, 10)
    check_size(abs(height), width, max_pixels)
    mask_count = 4 if header_size >= 56 else 3
    masks = [mask for mask in struct.unpack_from(f"<{mask_count}I", data, 54) if mask]
    words = np.frombuffer(data, "<u4", abs(height) * width, offset).reshape(-1, width)
    if height > 0:  # The bottom row comes first.
        words = words[::-1]
    if len(masks) == 4 and not (words & masks[3]).any():  # An alpha channel that the writer never filled in.
        masks.pop()
    channels = [np.rint((words & mask) / mask * 255).astype(np.uint8) for mask in masks]
    origin = from_pixels(np.stack(channels, -1), "BMP")
    bits = max(mask.bit_count() for mask in masks)
    if bits > 8:
        origin.changes.add(cut_to_8_bits(bits))
    return origin
