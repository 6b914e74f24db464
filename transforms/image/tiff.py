"""TIFF. Its tags are checked first, since both Pillow and tifffile fill in with black whatever a file lacks."""

import contextlib
import io
import logging
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import BadRow
from . import orientation, pillow
from .origin import (
    BAND_DROPPED,
    FIRST_FRAME,
    Bands,
    Origin,
    check_size,
    cut_to_8_bits,
    damaged,
    decoder_fault,
    from_pixels,
    to_full_range,
)

MAGICS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

# The values of PhotometricInterpretation, ExtraSamples, Compression and PlanarConfiguration.
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _YCBCR = 0, 1, 2, 6
_UNSPECIFIED, _PREMULTIPLIED = 0, 1
_UNCOMPRESSED, _OLD_JPEG = 1, 6
_INTERLEAVED, _IN_PLANES = 1, 2

# The width, length and depth of the image and of a tile, and the samples in a pixel.
_SIZE_TAGS = (256, 257, 32997, 322, 323, 32998, 277)
_INTEGER_TYPES = (1, 3, 4, 6, 8, 9, 16, 17)
_MOST_TAGS = 4096  # tifffile refuses more.
_LARGEST_USUAL_TILE = 4096 * 4096

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # It reports damage that rejected.csv reports too.

Page = Any  # A tifffile.TiffPage. That library is imported only when a TIFF is met.


@dataclass(eq=False)
class _WithoutExtraBand(Origin):
    """The colours of a TIFF that has one more band. That is decoded only if it is asked for."""

    data: bytes = b""
    max_pixels: int = 0

    def with_all_bands(self) -> Origin:
        with _first_page(self.data, self.max_pixels) as page:
            return _bands(page, picture=self)


def open_tiff(data: bytes, max_pixels: int) -> Origin:
    """Decode the first page: with Pillow, unless that would lose bits or cannot read it."""
    origin = None
    with _first_page(data, max_pixels) as page:
        is_grey_or_rgb = page.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB)
        if is_grey_or_rgb and page.samplesperpixel > _colour_count(page) + 1:
            return _bands(page, picture=None)
        has_extra_band = page.samplesperpixel > _colour_count(page) and _UNSPECIFIED in page.extrasamples
        bits = page.bitspersample if isinstance(page.bitspersample, int) else 8
        is_grey_with_extra_band = has_extra_band and page.samplesperpixel == 2 and bits == 8
        if is_grey_or_rgb and (bits > 8 or is_grey_with_extra_band):
            origin = _origin(page, _colours(page))
    if origin is None:
        origin = pillow.open_image(data, max_pixels)
        if bits > 8 and origin.dtype == "uint8":
            origin.changes.add(cut_to_8_bits(bits))
    if has_extra_band:
        origin.changes.add(BAND_DROPPED)
        if is_grey_or_rgb:
            return _WithoutExtraBand(**vars(origin), data=data, max_pixels=max_pixels)
    return origin


def _bands(page: Page, picture: Origin | None) -> Bands:
    bands = Bands(**vars(_origin(page, _samples(page))), picture=picture)
    bands.icc = None  # It describes only the colours.
    if picture:  # The frame is turned by then, as the other decoder said.
        bands.orientation = picture.orientation
        if bands.shape[:2] != picture.shape[:2]:
            raise damaged("the TIFF's tags give it two sizes")
    return bands


@contextlib.contextmanager
def _first_page(data: bytes, max_pixels: int) -> Iterator[Page]:
    """Give a page whose tags are sound. Whatever is raised inside the block is the decoder's."""
    import tifffile

    pixels = 0
    try:
        _check_size_tags(data)
        with tifffile.TiffFile(io.BytesIO(data)) as file:
            page = file.pages.first
            _check_sizes(page, max_pixels)
            _check_segments(page, len(data))
            pixels = page.imagelength * page.imagewidth * math.ceil(page.samplesperpixel / 4)
            yield page
    except Exception as error:
        raise decoder_fault(error, pixels, is_vague=pixels > 0) from error


def _check_size_tags(data: bytes) -> None:
    """See that each size is one whole number. tifffile multiplies them as it opens a file, even lists and texts."""
    order = "<" if data.startswith(b"II") else ">"
    is_big_tiff = b"+" in data[2:4]
    header, tag_count, entry = ("8xQ", "Q", "HHQ8x") if is_big_tiff else ("4xI", "H", "HHI4x")
    try:
        (start,) = struct.unpack_from(order + header, data)
        (tags,) = struct.unpack_from(order + tag_count, data, start)
        start += struct.calcsize(order + tag_count)
        end = start + min(tags, _MOST_TAGS) * struct.calcsize(order + entry)
        entries = list(struct.iter_unpack(order + entry, data[start:end]))
    except (struct.error, OverflowError):
        raise damaged("the TIFF ends before its tags do") from None
    for tag, type, count in entries:
        if tag in _SIZE_TAGS and (count != 1 or type not in _INTEGER_TYPES):
            raise damaged("a size in the TIFF's tags is not one whole number")


def _check_sizes(page: Page, max_pixels: int) -> None:
    """Judge every figure that a decoder would allocate memory by."""
    figures = (page.imagelength, page.imagewidth, page.imagedepth, page.samplesperpixel, page.rowsperstrip)
    tile = (page.tilelength, page.tilewidth, page.tiledepth)
    if not all(isinstance(figure, int) and figure >= 0 for figure in figures + tile):
        raise damaged("a size in the TIFF's tags is not one whole number")
    if page.samplesperpixel < 1 or page.imagedepth < 1:
        raise damaged("the TIFF's tags give it no samples")
    check_size(page.imagelength, page.imagewidth, max_pixels, page.samplesperpixel)
    if page.imagedepth > 1:
        raise BadRow("TIFF volume", f"It is {page.imagedepth} slices deep. Save it as a .npy array.")
    if math.prod(tile) > max(_LARGEST_USUAL_TILE, 4 * page.imagelength * page.imagewidth):
        raise damaged(f"the TIFF's tiles of {page.tilelength}x{page.tilewidth} are far larger than its picture")


def _check_segments(page: Page, file_size: int) -> None:
    """See that the file has every strip or tile that its size calls for."""
    if page.compression == _OLD_JPEG:  # Its data need not lie where these tags say.
        return
    name = "tiles" if page.is_tiled else "strips"
    needed = _segment_count(page)
    offsets = page.dataoffsets[:needed]
    if "StripByteCounts" in page.tags or "TileByteCounts" in page.tags:
        lengths = page.databytecounts
    else:
        lengths = [file_size - offset for offset in offsets]
    if needed == 1 and tuple(lengths) == (0,):  # Some writers never go back to fill in the only length.
        lengths = [file_size - offset for offset in offsets]

    present = 0
    for index, (offset, length) in enumerate(zip(offsets, lengths, strict=False)):
        if offset > 0 and min(length, file_size - offset) >= _least_length(page, index):
            present += 1
    if present < needed:
        raise damaged(f"{needed - present:,} of the TIFF's {needed:,} {name} are missing or cut short")


def _segment_size(page: Page) -> tuple[int, int]:
    """Return the height and width of a whole strip or tile."""
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return page.rowsperstrip or page.imagelength, page.imagewidth


def _plane_count(page: Page) -> int:
    if page.samplesperpixel > 1 and page.planarconfig not in (_INTERLEAVED, _IN_PLANES):
        raise damaged("the TIFF's tags do not say how its bands are laid out")
    return page.samplesperpixel if page.planarconfig == _IN_PLANES else 1


def _segment_count(page: Page) -> int:
    height, width = _segment_size(page)
    return math.ceil(page.imagelength / height) * math.ceil(page.imagewidth / width) * _plane_count(page)


def _least_length(page: Page, index: int) -> int:
    """Return the fewest bytes that can hold the part of the picture in one strip or tile."""
    if page.compression != _UNCOMPRESSED or page.photometric == _YCBCR or not isinstance(page.bitspersample, int):
        return 1
    height, width = _segment_size(page)
    across, down = math.ceil(page.imagewidth / width), math.ceil(page.imagelength / height)
    top, left = index // across % down * height, index % across * width
    pixels = min(height, page.imagelength - top) * min(width, page.imagewidth - left)
    return max(1, pixels * (page.samplesperpixel // _plane_count(page)) * page.bitspersample // 8)


def _colour_count(page: Page) -> int:
    return 3 if page.photometric == _RGB else 1


def _samples(page: Page) -> np.ndarray:
    """Decode every band, as height x width x bands."""
    if page.dtype is None:
        raise damaged(f"the TIFF's samples of {page.bitspersample} bits are of no known type")
    if page.samplesperpixel < _colour_count(page):
        raise damaged("the TIFF has fewer bands than colours")
    samples = page.asarray(maxworkers=1)  # Every core has a worker of its own.
    if page.axes.startswith("S"):
        samples = np.moveaxis(samples, 0, -1)
    samples = samples.reshape(page.imagelength, page.imagewidth, page.samplesperpixel)
    if samples.dtype in (np.uint8, np.uint16) and isinstance(page.bitspersample, int):
        return to_full_range(samples, 2**page.bitspersample - 1)
    return samples


def _colours(page: Page) -> np.ndarray:
    """Decode the colours, with 0 for black, and any alpha."""
    pixels = _samples(page)
    if tuple(page.extrasamples) == (_UNSPECIFIED,):  # Such as near infrared. It is no alpha.
        pixels = pixels[..., : _colour_count(page)]
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2 and page.photometric == _WHITE_IS_ZERO:
        pixels = ~pixels
    if pixels.dtype == np.uint16 and tuple(page.extrasamples) == (_PREMULTIPLIED,):
        straight = pixels[..., :-1] * (65535.0 / np.maximum(pixels[..., -1:], 1))
        pixels[..., :-1] = np.minimum(np.rint(straight), 65535)
    return pixels


def _origin(page: Page, pixels: np.ndarray) -> Origin:
    origin = from_pixels(pixels, "TIFF")
    origin.orientation = orientation.from_tag(page.tags.valueof("Orientation"))
    profile = page.tags.valueof("InterColorProfile")
    if isinstance(profile, bytes):
        origin.icc = profile
    if len(page.parent.pages) > 1:
        origin.changes.add(FIRST_FRAME)
    return origin
