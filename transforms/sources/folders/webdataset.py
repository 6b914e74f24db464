"""WebDataset's form, packed or not: pictures whose class and columns lie beside them in .cls and .json files."""

import collections
from collections.abc import Iterator
from dataclasses import replace

from ...errors import BadRow
from ...options import SourceOptions
from ..rows import Row
from ..tables.base import Line, Table, plain_name
from ..tables.typed_lines import as_line
from .folder import Folder


class WebDataset(Table):
    """Each row of a folder becomes a line, so that the keys of its .json get their roles as any table's columns do."""

    form = "WebDataset shards"
    typed = True
    can_be_read_again = False

    def __init__(self, folder: Folder, options: SourceOptions) -> None:
        options = replace(options, root=None, pattern=None, masks=None, aligned=None, ignore=None)
        super().__init__(folder.name, folder.name, folder.files, options, folder.wants_text)
        self._folder = folder
        self._waiting: collections.deque[Row] = collections.deque()  # The folder's rows of the lines that are out.

    def rows(self) -> Iterator[Row]:
        self._waiting.clear()
        for row in super().rows():
            own = self._waiting.popleft()
            if own.problem:
                yield own
            else:
                yield row._replace(image=own.image, targets=own.targets | row.targets)

    def lines(self) -> Iterator[Line]:
        for row in self._folder.rows():
            cells = {"path": row.filename, **row.columns}
            cells |= {role: cell for role, cell in (("split", row.split), *row.targets.items()) if cell is not None}
            try:
                self._add_beside(cells, row)
            except BadRow as fault:
                row = row._replace(problem=row.problem or (fault.reason, fault.detail))
            self._waiting.append(row)
            yield as_line(cells)

    def _add_beside(self, cells: dict[str, object], row: Row) -> None:
        """A key of the .json never takes the role of a file or a folder."""
        label, columns = self._folder.cells_beside(row.image)
        cells |= label
        taken = set(cells)
        cells |= {f"json/{name}" if plain_name(name) in taken else name: cell for name, cell in columns.items()}
