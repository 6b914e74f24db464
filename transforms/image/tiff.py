"""TIFF. Its tags are checked first, since both Pillow and tifffile fill in with black whatever a file lacks."""

import contextlib
import io
import logging
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import BadRow
from . import orientation, pillow, tiff_pages
from .doubts import no_such_frame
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
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _CMYK, _YCBCR = 0, 1, 2, 5, 6
_UNSPECIFIED, _PREMULTIPLIED = 0, 1
_UNCOMPRESSED, _OLD_JPEG = 1, 6
_INTERLEAVED, _IN_PLANES = 1, 2

_LARGEST_USUAL_TILE = 4096 * 4096

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # It reports damage that rejected.csv reports too.

Page = Any  # A tifffile.TiffPage. That library is imported only when a TIFF is met.


def open_tiff(data: bytes, max_pixels: int, frame: int = 0) -> Origin:
    """Decode one of the file's pictures, with all its bands."""
    numbers = tiff_pages.picture_pages(data)
    if frame >= len(numbers):
        raise no_such_frame(frame, len(numbers))
    with _page(data, numbers[frame], max_pixels) as page:
        origin = _decoded(page, data, max_pixels)
        origin.frames = max(len(numbers), tiff_pages.stated_count(page.description))
    for view in (origin, origin.as_picture()):
        view.changes.discard(FIRST_FRAME)  # Pillow counts thumbnails too.
        if origin.frames > 1:
            view.changes.add(f"frame {frame} taken" if frame else FIRST_FRAME)
    return origin


def _decoded(page: Page, data: bytes, max_pixels: int) -> Origin:
    """Decode a page: with Pillow, unless that would lose bits or bands, or cannot read it."""
    bits = page.bitspersample if isinstance(page.bitspersample, int) else 8
    extra_samples = page.samplesperpixel - _colour_count(page)
    has_extra_bands = extra_samples > 1 or (extra_samples == 1 and _UNSPECIFIED in page.extrasamples)
    is_grey_or_rgb = page.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB)
    if is_grey_or_rgb and has_extra_bands:
        return _colours_and_bands(page)
    if is_grey_or_rgb and bits > 8:
        return _colours(page, _samples(page))
    if page.photometric == _CMYK and (extra_samples > 0 or bits > 8):
        return _inks_or_bands(page, data, max_pixels)
    return _by_pillow(page, data, max_pixels)


def _by_pillow(page: Page, data: bytes, max_pixels: int) -> Origin:
    origin = pillow.open_image(data, max_pixels, page.index)
    if isinstance(page.bitspersample, int) and page.bitspersample > 8 and origin.dtype == "uint8":
        origin.changes.add(cut_to_8_bits(page.bitspersample))
    return origin


def _colours_and_bands(page: Page) -> Bands:
    """Tools such as GDAL tag any bands as one grey and others. Three of those are taken for colours."""
    bands = _bands(page)
    assert bands.pixels is not None
    if _colour_count(page) == 3 or page.samplesperpixel == 2:
        bands.picture = _colours(page, bands.pixels)
        bands.picture.changes.add(BAND_DROPPED)
    extra = bands.pixels[..., bands.as_picture().shape[2] :]
    bands.has_extra_data = bool((extra != extra[0, 0]).any())  # A band of one value only pads each pixel.
    return bands


def _inks_or_bands(page: Page, data: bytes, max_pixels: int) -> Bands:
    """Many tools tag any four bands as CMYK. Beyond four of 8 bits, only a profile shows that they are inks."""
    bands = _bands(page)
    if bands.dtype in ("uint8", "uint16") and page.samplesperpixel == 4 and _profile(page):
        bands.picture, bands.has_extra_data = _by_pillow(page, data, max_pixels), False
        if bands.shape[:2] != bands.picture.shape[:2]:
            raise damaged("the TIFF's tags give it two sizes")
    return bands


def _bands(page: Page) -> Bands:
    bands = Bands(**vars(_origin(page, _samples(page))))
    bands.icc = None  # It describes only the colours.
    return bands


@contextlib.contextmanager
def _page(data: bytes, number: int, max_pixels: int) -> Iterator[Page]:
    """Give a page whose tags are sound. Whatever is raised inside the block is the decoder's."""
    import tifffile

    pixels = 0
    try:
        # A TiffFile lives on in a cycle with its pages, and would keep `data` with it unless the stream is closed.
        with io.BytesIO(data) as stream, tifffile.TiffFile(stream) as file:
            page = file.pages.get(number)
            check_tags(page, len(data), max_pixels)
            pixels = page.imagelength * page.imagewidth * math.ceil(page.samplesperpixel / 4)
            yield page
    except Exception as error:
        raise decoder_fault(error, pixels, is_vague=pixels > 0) from error


def check_tags(page: Page, file_size: int, max_pixels: int) -> None:
    """Raise BadRow unless the page's sizes are sound, and its file has all of it."""
    _check_sizes(page, max_pixels)
    _check_segments(page, file_size)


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


def segment_size(page: Page) -> tuple[int, int]:
    """Return the height and width of a whole strip or tile."""
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return page.rowsperstrip or page.imagelength, page.imagewidth


def plane_count(page: Page) -> int:
    """Return how many planes the bands lie in."""
    if page.samplesperpixel > 1 and page.planarconfig not in (_INTERLEAVED, _IN_PLANES):
        raise damaged("the TIFF's tags do not say how its bands are laid out")
    return page.samplesperpixel if page.planarconfig == _IN_PLANES else 1


def _segment_count(page: Page) -> int:
    height, width = segment_size(page)
    return math.ceil(page.imagelength / height) * math.ceil(page.imagewidth / width) * plane_count(page)


def _least_length(page: Page, index: int) -> int:
    """Return the fewest bytes that can hold the part of the picture in one strip or tile."""
    if page.compression != _UNCOMPRESSED or page.photometric == _YCBCR or not isinstance(page.bitspersample, int):
        return 1
    height, width = segment_size(page)
    across, down = math.ceil(page.imagewidth / width), math.ceil(page.imagelength / height)
    top, left = index // across % down * height, index % across * width
    pixels = min(height, page.imagelength - top) * min(width, page.imagewidth - left)
    return max(1, pixels * (page.samplesperpixel // plane_count(page)) * page.bitspersample // 8)


def _colour_count(page: Page) -> int:
    return {_RGB: 3, _CMYK: 4}.get(page.photometric, 1)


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


def _colours(page: Page, samples: np.ndarray) -> Origin:
    """Return the colours among a page's samples, with 0 for black, and any alpha."""
    first_extra = next(iter(page.extrasamples), None)
    has_alpha = first_extra != _UNSPECIFIED and (first_extra or samples.shape[2] == _colour_count(page) + 1)
    pixels = samples[..., : _colour_count(page) + bool(has_alpha)]
    is_unsigned = pixels.dtype in (np.uint8, np.uint16)
    if is_unsigned and page.photometric == _WHITE_IS_ZERO:
        pixels = np.dstack([~pixels[..., :1], pixels[..., 1:]])
    if is_unsigned and first_extra == _PREMULTIPLIED and pixels.shape[2] % 2 == 0:
        opaque = np.iinfo(pixels.dtype).max
        straight = pixels[..., :-1] * (opaque / np.maximum(pixels[..., -1:], 1))
        pixels = np.dstack([np.minimum(np.rint(straight), opaque).astype(pixels.dtype), pixels[..., -1:]])
    return _origin(page, pixels)


def _origin(page: Page, pixels: np.ndarray) -> Origin:
    origin = from_pixels(pixels, "TIFF")
    origin.orientation = orientation.from_tag(page.tags.valueof("Orientation"))
    origin.icc = _profile(page)
    if pixels.dtype == np.uint16 and isinstance(page.bitspersample, int) and page.bitspersample < 16:
        origin.stated_white = 2**page.bitspersample - 1
    return origin


def _profile(page: Page) -> bytes | None:
    profile = page.tags.valueof("InterColorProfile")
    return profile if isinstance(profile, bytes) else None
