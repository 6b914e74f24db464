"""What a file holds, before anything is done to it."""

import functools
import zlib
from dataclasses import dataclass, field, replace

import numpy as np

from ..errors import BadRow
from . import memory

TENSORFLOW_LIMIT = 2**29  # Its JPEG and PNG decoders refuse this many samples.

_LARGEST_METADATA = 1 << 23

# Changes, as the summary counts them.
REPAIRED = "stray bytes repaired"
FIRST_FRAME = "first frame taken"
FROM_CMYK = "CMYK to RGB"
BAND_DROPPED = "extra band dropped"
CLIPPED = "clipped to the range"


@dataclass(eq=False)
class Origin:
    """Pixels as grey, grey and alpha, RGB or RGBA, in the orientation that they are stored in."""

    shape: tuple[int, ...]
    dtype: str
    format: str = ""
    lossy: bool = False
    orientation: int = 1
    icc: bytes | None = None
    deflated_icc: bytes = b""  # As a PNG holds its profile. Few conversions need it inflated.
    is_array: bool = False  # Numbers that are no picture, and so are never rescaled.
    portable: bytes | None = None  # File bytes that TensorFlow decodes to exactly these pixels.
    plain_until: int = 0  # Up to here, those bytes are known to hold no metadata.
    changes: set[str] = field(default_factory=set)
    pixels: np.ndarray | None = None
    stated_white: int | None = None  # Of a file that states its depth, such as 4095. The pixels are spread from that.
    frames: int = 1  # The pictures of equal rank that the file holds. This is one of them.

    @property
    def has_alpha(self) -> bool:
        """Whether the last channel is opacity."""
        return not self.is_array and self.shape[2:] in ((2,), (4,))

    def load(self, shrink: int = 1) -> tuple[np.ndarray, int]:
        """Return the pixels, and by what factor they were shrunk: at most `shrink`, and only where that is free."""
        assert self.pixels is not None
        return self.pixels, 1

    def colour_profile(self) -> bytes | None:
        """Return the ICC profile, unless there is none or it is damaged."""
        if self.icc or not self.deflated_icc:
            return self.icc
        return inflate(self.deflated_icc)

    def check(self) -> None:
        """Raise BadRow unless the whole picture decodes."""

    def for_channels(self, channels: int | str | None) -> "Origin":
        """Return the file with those of its bands that --channels asks for."""
        return self

    def as_picture(self) -> "Origin":
        """Return the file with only its colours and alpha."""
        return self


@dataclass(eq=False)
class Bands(Origin):
    """Pixels with bands such as near infrared. Any number is allowed, and none is taken for alpha."""

    picture: Origin | None = None  # The colours and alpha, if the file says which bands those are.
    has_extra_data: bool = True  # Whether `as_picture` leaves out anything that matters.

    @property
    def has_alpha(self) -> bool:
        return False

    def for_channels(self, channels: int | str | None) -> Origin:
        bands = self.shape[2]
        if channels == "keep" or channels == bands == 4:
            return self
        if channels == 4 and bands > 4:
            return self._first(4)
        if channels == 1 and not self.picture:
            return self._first(1)
        return self.as_picture()

    def as_picture(self) -> Origin:
        return self.picture or self._first(3 if self.shape[2] >= 3 else 1)

    def _first(self, count: int) -> Origin:
        """Return the first bands. One is grey and three are colours, but a fourth is no alpha."""
        assert self.pixels is not None
        pixels = self.pixels[..., :count]
        changes = self.changes | {BAND_DROPPED} if count < self.shape[2] else self.changes
        first = replace(self, shape=pixels.shape, pixels=pixels, changes=changes, picture=None)
        if count == 4:
            return first
        return Origin(**{name: getattr(first, name) for name in Origin.__dataclass_fields__})


def cut_to_8_bits(bits: int) -> str:
    """Name the change for a file of which a decoder gives only the highest 8 bits."""
    return f"{bits} bits to 8"


@functools.lru_cache(16)  # Many pictures have the same colour profile.
def inflate(metadata: bytes) -> bytes:
    """Inflate a block of metadata, up to a limit. A damaged one gives nothing."""
    try:
        return zlib.decompressobj().decompress(metadata, _LARGEST_METADATA)
    except zlib.error:
        return b""


def from_pixels(pixels: np.ndarray, format: str) -> Origin:
    """Make the origin of a file that is decoded already."""
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    return Origin(pixels.shape, pixels.dtype.name, format, pixels=pixels)


def from_stated_depth(samples: np.ndarray, white: int, format: str) -> Origin:
    """Make the origin of a file that says which value is `white`, such as 4095."""
    origin = from_pixels(to_full_range(samples, white), format)
    if white < np.iinfo(samples.dtype).max:
        origin.stated_white = white
    return origin


def check_size(height: int, width: int, max_pixels: int, bands: int = 1) -> None:
    """Judge a header's figures, before any memory is spent. Every four bands count as one picture."""
    if height * width > max_pixels:
        raise too_many_pixels(f"{height}x{width}", max_pixels)
    if height * width * bands > 4 * max_pixels:
        raise too_many_pixels(f"{height}x{width} in {bands} bands", max_pixels)
    if height < 1 or width < 1:
        raise damaged(f"its header gives the size {height}x{width}")


def too_many_pixels(what: str, max_pixels: int) -> BadRow:
    """Return the fault of a picture that is over --max-pixels."""
    return BadRow("too many pixels", f"{what} is over the limit of {max_pixels:,}. Raise --max-pixels.")


def damaged(cause: object) -> BadRow:
    """Return the fault of a file that does not decode."""
    return BadRow("damaged image", f"{str(cause)[:300].rstrip('.')}. Replace the file, or remove the row.")


def decoder_fault(error: Exception, pixels: int = 0, *, is_vague: bool = False) -> BadRow:
    """Return the row's fault for whatever a decoder raised, or raise MemoryError if the machine may be to blame.

    Decoders read from memory, so no other error of theirs would pass on a second try.
    """
    if isinstance(error, BadRow):
        return error
    memory.rule_out_shortage(error, pixels, is_vague=is_vague)
    return damaged(str(error) or type(error).__name__)


def to_full_range(pixels: np.ndarray, highest: int) -> np.ndarray:
    """Spread samples that run to `highest`, such as 12-bit ones, over all of their type."""
    full = np.iinfo(pixels.dtype).max
    if highest == full:
        return pixels
    return np.rint(np.minimum(pixels, highest) * (full / highest)).astype(pixels.dtype)
