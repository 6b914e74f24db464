"""Arrays in .npy files."""

import io
import math

import numpy as np

from ..errors import BadRow

MAGIC = b"\x93NUMPY"
PICTURE_MAGIC = b"\x93PIXELS"  # Ahead of a .npy file's bytes, it says that they are a picture and not just numbers.


def open_array(data: bytes) -> np.ndarray:
    """Return a view of the file's bytes. The header is trusted with nothing: no unpickling, and no allocation."""
    file = io.BytesIO(data)
    try:
        major, _ = np.lib.format.read_magic(file)
        read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
        if dtype.kind not in "biufc" or dtype.char in "gG":
            raise BadRow("not a numeric array", f"Its dtype is {dtype}; pickles are never loaded. Save plain numbers.")
        values = np.frombuffer(data, dtype, math.prod(shape), file.tell())
        array = values.reshape(shape, order="F" if is_fortran else "C")
    except (BadRow, MemoryError):
        raise
    except Exception as error:  # numpy's header parser raises several types.
        raise BadRow("damaged array", f"{error}. Save it again with numpy.save.") from error
    if dtype.kind == "b":
        return array.astype(np.uint8)
    return array.astype(dtype.newbyteorder("="), copy=False)


def cast(array: np.ndarray, dtype: str) -> np.ndarray | None:
    """Return the same values in another type, or None if an integer type cannot hold them."""
    if array.dtype == dtype:
        return array
    if array.dtype.kind == "c":
        return None
    with np.errstate(invalid="ignore", over="ignore"):
        result = array.astype(dtype)
    if result.dtype.kind == "f":
        fits = np.array_equal(np.isfinite(result), np.isfinite(array))
    else:
        fits = np.array_equal(result, array)
    return result if fits else None
