"""What a file holds, before anything is done to it."""

import zlib
from dataclasses import dataclass, field

import numpy as np

from ..errors import BadRow

TENSORFLOW_LIMIT = 2**29  # Its JPEG and PNG decoders refuse this many samples.

_LARGEST_METADATA = 1 << 23

REPAIRED = "stray bytes repaired"
FIRST_FRAME = "first frame taken"
FROM_CMYK = "CMYK to RGB"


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
    changes: set[str] = field(default_factory=set)
    pixels: np.ndarray | None = None

    def load(self, shrink: int = 1) -> tuple[np.ndarray, int]:
        """The pixels, and by what factor they were shrunk: at most `shrink`, and only where that is free."""
        assert self.pixels is not None
        return self.pixels, 1

    def colour_profile(self) -> bytes | None:
        """Return the ICC profile, unless there is none or it is damaged."""
        return self.icc or inflate(self.deflated_icc)

    def check(self) -> None:
        """Raise BadRow unless the whole picture decodes."""


def inflate(metadata: bytes) -> bytes:
    """Inflate a block of metadata, up to a limit. A damaged one gives nothing."""
    try:
        return zlib.decompressobj().decompress(metadata, _LARGEST_METADATA)
    except zlib.error:
        return b""


def decoded(pixels: np.ndarray, format: str) -> Origin:
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    return Origin(pixels.shape, pixels.dtype.name, format, pixels=pixels)


def check_size(height: int, width: int, max_pixels: int) -> None:
    """Called with a header's figures, before any memory is spent."""
    if height * width > max_pixels:
        raise BadRow("too many pixels", f"{height}x{width} is over the limit of {max_pixels:,}. Raise --max-pixels.")
    if height < 1 or width < 1:
        raise damaged(f"its header gives the size {height}x{width}")


def damaged(cause: object) -> BadRow:
    return BadRow("damaged image", f"{str(cause).rstrip('.')}. Replace the file, or remove the row.")


def widen(pixels: np.ndarray, top: int) -> np.ndarray:
    """Samples that run to `top`, such as 12-bit ones, spread over all of their type."""
    full = np.iinfo(pixels.dtype).max
    return pixels if top == full else np.rint(np.minimum(pixels, top) * (full / top)).astype(pixels.dtype)
