"""A TIFF that is too large to be decoded at once. Some of its rows at a time become a small TIFF of the same kind."""

import contextlib
import io
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from ..errors import BadRow
from . import tiff, tiff_pages
from .geometry import Size
from .origin import check_size, decoder_fault

MOST_BYTES_READ_WHOLE = 1 << 25

_MOST_PIXELS_DECODED_WHOLE = 1 << 25
_SEGMENTS_JUDGED = 32
_AS_THEY_ARE = (0, 1, 2, 3)  # Kinds of pixel: grey either way round, RGB and a palette's indices.
_RGB, _YCBCR, _JPEG = 2, 6, 7


class _FileBytes:
    """A file that is sliced as bytes are."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._length = file, file.seek(0, io.SEEK_END)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, span: slice) -> bytes:
        start, stop, _ = span.indices(self._length)
        self._file.seek(start)
        return self._file.read(max(0, stop - start))


@dataclass(frozen=True)
class LargeTiff:
    """It stands in a sample for the bytes of such a file. It has one picture, which is stored upright."""

    open_file: Callable[[], IO[bytes]]
    page_number: int
    size: Size
    is_lossy: bool

    @classmethod
    def of(cls, open_file: Callable[[], IO[bytes]]) -> "LargeTiff | None":
        """Return None for any file that is to be read whole: a small one, or one whose pieces cannot be taken apart."""
        with open_file() as file:
            data = _FileBytes(file)
            if not data[:4].startswith(tiff.MAGICS):
                return None
            first, *others = tiff_pages.picture_pages(data)
            with _page_of(file, first) as page:
                if others or not _is_read_in_pieces(page):
                    return None
                tiff.check_tags(page, len(data), max_pixels=2**62)
                return cls(open_file, first, Size(page.imagelength, page.imagewidth), page.compression == _JPEG)

    def bands(self, tops: list[int], height: int, max_pixels: int) -> Iterator[bytes]:
        """Yield a file of the `height` rows from each of the rising `tops`. No piece is decoded twice."""
        with self.open_file() as file, _page_of(file, self.page_number) as page:
            step, _ = tiff.segment_size(page)
            check_size(height + step, self.size.width, max_pixels, page.samplesperpixel)
            held: dict[int, np.ndarray] = {}
            for top in tops:
                wanted = range(top // step, (top + height - 1) // step + 1)
                held = {row: held[row] for row in wanted if row in held}
                held |= {row: _row_of_segments(page, file, row) for row in wanted if row not in held}
                pieces = [held[row][max(0, top - row * step) : top + height - row * step] for row in wanted]
                yield _as_tiff(np.concatenate(pieces), page)

    def overview(self) -> bytes:
        """Return a file of some pieces from all over, by which the whole is judged."""
        with self.open_file() as file, _page_of(file, self.page_number) as page:
            height, width = tiff.segment_size(page)
            places = list(itertools.product(range(self.size.height // height), range(self.size.width // width)))
            count = min(len(places), _SEGMENTS_JUDGED, math.ceil(_MOST_PIXELS_DECODED_WHOLE / 8 / height / width))
            chosen = np.random.RandomState(0).permutation(len(places))[:count].tolist()
            return _as_tiff(np.concatenate([_segment(page, file, *places[index]) for index in chosen]), page)


@contextlib.contextmanager
def _page_of(file: IO[bytes], number: int) -> Iterator[tiff.Page]:
    """A failure to read is the store's, and rejects no row. Any other inside the block is the decoder's."""
    import tifffile

    try:
        file.seek(0)
        with tifffile.TiffFile(file) as opened:
            yield opened.pages.get(number)
    except (OSError, BadRow):
        raise
    except Exception as error:
        raise decoder_fault(error) from error


def _is_read_in_pieces(page: tiff.Page) -> bool:
    height, width = tiff.segment_size(page)
    has_pieces = height <= page.imagelength and width <= page.imagewidth and height * width > 0
    is_large = page.imagelength * page.imagewidth > _MOST_PIXELS_DECODED_WHOLE >= height * width
    has_plain_pixels = page.photometric in _AS_THEY_ARE or (page.photometric, page.compression) == (_YCBCR, _JPEG)
    is_upright = page.tags.valueof("Orientation", 1) == 1
    return has_pieces and is_large and has_plain_pixels and is_upright and page.bitspersample in (1, 8, 16, 32, 64)


def _row_of_segments(page: tiff.Page, file: IO[bytes], row: int) -> np.ndarray:
    _, width = tiff.segment_size(page)
    segments = [_segment(page, file, row, column) for column in range(math.ceil(page.imagewidth / width))]
    return np.concatenate(segments, axis=1)[:, : page.imagewidth]


def _segment(page: tiff.Page, file: IO[bytes], row: int, column: int) -> np.ndarray:
    """Decode one tile or strip, as height x width x bands. Each band may lie in a plane of its own."""
    height, width = tiff.segment_size(page)
    across, down = math.ceil(page.imagewidth / width), math.ceil(page.imagelength / height)
    planes = []
    for index in range(row * across + column, tiff.plane_count(page) * across * down, across * down):
        file.seek(page.dataoffsets[index])
        pixels, _, _ = page.decode(file.read(page.databytecounts[index]), index, jpegtables=page.jpegtables)
        planes.append(pixels[0])
    return np.concatenate(planes, axis=-1)


def _as_tiff(pixels: np.ndarray, page: tiff.Page) -> bytes:
    import tifffile

    tags: dict[str, Any] = {"photometric": _RGB if page.photometric == _YCBCR else page.photometric}
    tags |= {"colormap": page.colormap, "iccprofile": page.iccprofile, "extrasamples": page.extrasamples or None}
    if pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    else:
        tags["planarconfig"] = "contig"
    with io.BytesIO() as file:
        tifffile.imwrite(file, pixels, metadata=None, **tags)
        return file.getvalue()
