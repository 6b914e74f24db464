"""Telling a damaged file from a lack of memory, which is never the file's fault.

Decoders report that lack in many ways: libwebp "could not create decoder object", and OpenJPEG has a "broken data
stream". So their words are not trusted. After a failure, the system is asked for the memory that was needed.
"""

import mmap
import re

# The hungriest decoder, OpenJPEG, holds four samples as int32 beside two copies of the result.
_BYTES_PER_PIXEL = 40
_BYTES_FOR_ANY_FILE = 64 << 20  # For a decoder's library, tables and threads.
_MENTIONS_MEMORY = re.compile("memory|alloc|backing store|returned NULL", re.IGNORECASE)


def require(size: int) -> None:
    """Raise MemoryError unless `size` more bytes can be had. None of them is touched, so this takes no time."""
    try:
        mmap.mmap(-1, size, access=mmap.ACCESS_COPY).close()
    except (OSError, OverflowError):
        raise MemoryError(f"{size:,} more bytes are not to be had") from None


def rule_out_shortage(error: Exception, pixels: int = 0, *, is_vague: bool = False) -> None:
    """Raise MemoryError if a lack of memory may be why a decoder raised `error` on a picture of `pixels` pixels.

    `is_vague` is for a decoder that reports that lack in the same words as damage.
    """
    if isinstance(error, MemoryError):
        raise error
    if is_vague or isinstance(error, ImportError) or _MENTIONS_MEMORY.search(str(error)):
        require(_BYTES_FOR_ANY_FILE + _BYTES_PER_PIXEL * pixels)
