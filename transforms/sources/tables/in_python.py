"""Sources that are objects in Python."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sized
from typing import Any

import numpy as np
import pyarrow as pa

from ...options import SourceOptions
from ..ignoring import SourceFiles
from .base import Line, Table, image_names, plain_name
from .typed_lines import arrow_lines, as_line, column_lines, mapping_lines, plain


class PythonRows(Table):
    """A dict, a pyarrow table, a pandas frame, or an iterable of rows. An iterator can be read only once."""

    form = "rows from Python"
    typed = True
    can_be_read_again = False

    def __init__(self, source: Any, files: SourceFiles, options: SourceOptions, wants_text: bool) -> None:
        super().__init__(f"The {type(source).__name__}", os.getcwd(), files, options, wants_text)
        is_sized = isinstance(source, Sized) or hasattr(source, "schema")
        self._source = source if is_sized else iter(source)

    def first_cells(self) -> dict[str, Any]:
        if not isinstance(self._source, Iterator):
            return super().first_cells()
        rest, self._source = self._source, list(itertools.islice(self._source, 1))
        cells = super().first_cells()
        self._source = itertools.chain(self._source, rest)
        return cells

    def lines(self) -> Iterator[Line]:
        source = self._source
        if isinstance(source, pa.Table | pa.RecordBatch):
            return arrow_lines(pa.table(source).to_batches(1024))
        if hasattr(source, "itertuples"):
            frame = source.reset_index() if source.index.name not in (None, *source.columns) else source
            names = tuple(map(str, frame.columns))
            return ((names, [plain(cell) for cell in row]) for row in frame.itertuples(index=False, name=None))
        if not isinstance(source, Mapping):
            return map(as_line, source)
        for key, cells in source.items():
            if isinstance(cells, list | tuple | np.ndarray) and plain_name(str(key)) in image_names(self.options):
                return column_lines(source, "the dict")
        return mapping_lines(source.items(), self)
