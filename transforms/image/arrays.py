"""Arrays in .npy files."""

import io
import math

import numpy as np

from ..errors import BadRow

MAGIC = b"\x93NUMPY"


def open_array(data: bytes) -> np.ndarray:
    """A view of the file's bytes. The header is trusted with nothing: no unpickling, and no allocation."""
    file = io.BytesIO(data)
    try:
        major, _ = np.lib.format.read_magic(file)
        read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
        if dtype.kind not in "biufc" or dtype.char in "gG":
            raise BadRow("not a numeric array", f"Its dtype is {dtype}; pickles are never loaded. Save plain numbers.")
        array = np.frombuffer(data, dtype, math.prod(shape), file.tell()).reshape(shape, order="F" if fortran else "C")
    except (BadRow, MemoryError):
        raise
    except Exception as error:  # numpy's header parser raises several types.
        raise BadRow("damaged array", f"{error}. Save it again with numpy.save.") from error
    return array.astype(np.uint8 if dtype.kind == "b" else dtype.newbyteorder("="), copy=False)


def cast(array: np.ndarray, dtype: str) -> np.ndarray | None:
    """The same values in another type, or None if an integer type cannot hold them."""
    if array.dtype == dtype:
        return array
    if array.dtype.kind == "c":
        return None
    with np.errstate(invalid="ignore", over="ignore"):
        result = array.astype(dtype)
    if result.dtype.kind == "f":
        return result if np.array_equal(np.isfinite(result), np.isfinite(array)) else None
    return result if np.array_equal(result, array) else None
