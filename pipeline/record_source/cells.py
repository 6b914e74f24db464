"""A record's files and arrays as cells. Where it can, a cell points into the shard, so that nothing is copied."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..transforms.image import arrays
from ..transforms.sources.rows import content_digest
from ..transforms.targets.cells import Blob

_BYTES_SOUGHT = 64  # Looking for a value's start is much quicker than looking for all of it.
_PLACES_TRIED = 16


@dataclass(frozen=True)
class RecordCells:
    """It makes the cells of one record."""

    record: bytes
    path: str
    offset: int | None  # Of the record's bytes in the file. It is None where the file is compressed or damaged.

    def of_bytes(self, data: bytes, head: bytes = b"") -> Any:
        """Return the cell that stands for `head` and then `data`."""
        start = self._find(data)
        if start is None or self.offset is None:
            return head + data
        digest, is_array = content_digest(head + data), head.startswith(arrays.MAGIC)
        return tuple(Blob(digest, is_array, self.path, self.offset + start, len(data), is_spooled=False, head=head))

    def of_array(self, array: np.ndarray, is_picture: bool = False) -> Any:
        """Return the cell that stands for `array` as a .npy file."""
        head = io.BytesIO()
        if is_picture:
            head.write(arrays.PICTURE_MAGIC)
        np.lib.format.write_array_header_1_0(
            head, {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
        )
        return self.of_bytes(array.tobytes(), head.getvalue())

    def _find(self, data: bytes) -> int | None:
        """Return where the record has `data`. It has not, if the pixels are numbers in a list or parted into bands."""
        if self.offset is None or len(data) < _BYTES_SOUGHT:
            return None
        start = -1
        for _ in range(_PLACES_TRIED):
            start = self.record.find(data[:_BYTES_SOUGHT], start + 1)
            if start < 0:
                return None
            if self.record.startswith(data, start):
                return start
        return None
