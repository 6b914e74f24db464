"""Manifests in Parquet, which may hold the images themselves."""

from collections.abc import Iterator

import pyarrow as pa

from .. import storage
from ..errors import UsageError
from .tables import Line, Table
from .typed_lines import arrow_lines

_BATCH_BYTES = 1 << 24


class Parquet(Table):
    """It is read in batches of a bounded size, however large its cells are."""

    typed = True

    def lines(self) -> Iterator[Line]:
        import pyarrow.parquet

        try:
            with storage.store(self.name).open(self.name) as file:
                table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
                groups = [table.metadata.row_group(i) for i in range(table.num_row_groups)]
                row_bytes = max((group.total_byte_size // max(1, group.num_rows) for group in groups), default=1)
                rows = min(1024, max(1, _BATCH_BYTES // max(1, row_bytes)))
                yield from arrow_lines(table.iter_batches(rows, use_threads=False))
        except pa.ArrowException as error:
            raise UsageError(f"{self.name} is not a whole Parquet file ({error}). Save or copy it again.") from error
