"""Manifests in Parquet, which may hold the images themselves."""

import itertools
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import pyarrow as pa

from ...errors import ConversionError, UsageError
from ...options import SourceOptions
from ...storage.base import Changed
from ..ignoring import SourceFiles
from ..rows import BYTES_FOR_A_ROW, Slice
from .base import KNOWN_NAMES, Line, Table, plain_name
from .parquet_footer import ColumnSize, column_sizes
from .typed_lines import arrow_lines

_BATCH_BYTES = 1 << 24
_BATCH_ROWS = 1024
_VALUE_BYTES = {"INT32": 1, "INT64": 8, "INT96": 8, "FLOAT": 4, "DOUBLE": 8}  # The least that each takes in memory.
_STORED_PER_BYTE = 4  # The most that a byte of a cell takes in the file: an int8 is stored as an int32.
_HEADER_BYTES = 1 << 16  # Room for a column's page headers, with their statistics.
_WORD_ROLES = ("label", "text", "split")  # Bytes in these columns are words, and no files.


class _Span(NamedTuple):
    """Some row groups, or some rows of one."""

    groups: range
    rows: int
    cost: int
    start: int = 0  # The rows ahead of its own, in its first group.
    stop: int | None = None  # The row of its only group at which it ends, unless it goes on to the end.


class Parquet(Table):
    """It is read in batches of a bounded size, however large its cells are.

    --max-row-bytes holds for all cells but files' bytes. A small file can inflate to gigabytes, so its metadata is
    judged first, and then each batch before it becomes Python objects.
    """

    typed = True

    def __init__(self, path: str, root: str, files: SourceFiles, options: SourceOptions, wants_text: bool) -> None:
        import pyarrow.parquet

        super().__init__(path, root, files, options, wants_text)
        self._spans: list[_Span] = []  # One for each row group, or the one that it was cut to.
        self._group_count = 0
        try:
            with self.files.open(path) as file:
                table = pyarrow.parquet.ParquetFile(file)
                self.read_metadata(table.schema.to_arrow_schema().metadata or {})
                self._spans = [_whole_group(table, index) for index in range(table.num_row_groups)]
                self._group_count = table.num_row_groups
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            if _is_fault_of_storage(error):  # If the file is damaged instead, reading its rows will say so.
                raise

    def read_metadata(self, metadata: dict[bytes, bytes]) -> None:
        """Learn what the file's writer has added to its schema."""

    def cost(self) -> int:
        return sum(span.cost for span in self._spans)

    def cut(self, cost: int) -> list[Slice]:
        is_in_archive = self.files.is_in_archive(self.name)
        if self.cost() < 2 * cost or is_in_archive or not self.can_be_cut:
            return [self]
        return [self._narrowed(span) for span in _spans_costing(cost, self._spans)]

    def with_the_rest(self) -> Slice:
        (span,) = self._spans
        return self._narrowed(span._replace(groups=range(span.groups.start, self._group_count), stop=None))

    def _narrowed(self, span: _Span) -> Slice:
        cut = self.copy_to_cut(continues_its_file=bool(span.groups.start or span.start))
        cut._spans = [span]
        return cut

    def lines(self) -> Iterator[Line]:
        import pyarrow.parquet

        with self.files.open(self.name) as file:
            try:
                table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
                yield from arrow_lines(self._batches(table, file))
            except MemoryError as error:
                raise ConversionError(
                    f"Memory ran out on {self.name}. Allow more, or save it again with smaller cells."
                ) from error
            except UsageError:
                raise
            except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
                if _is_fault_of_storage(error):
                    raise
                cause = str(error).strip()
                raise UsageError(
                    f"{self.name} is not a whole Parquet file ({cause}). Save or copy it again."
                ) from error

    def _batches(self, table: Any, file: IO[bytes]) -> Iterator[pa.RecordBatch]:
        groups = [table.metadata.row_group(index) for index in range(table.num_row_groups)]
        row_bytes = max((group.total_byte_size // max(1, group.num_rows) for group in groups), default=1)
        span = self._spans[0] if self.is_cut else _Span(range(len(groups)), 0, 0)
        if span.groups.stop > len(groups):
            raise Changed(self.name)
        rows_before = [0, *itertools.accumulate(group.num_rows for group in groups)]
        has_lists = any(leaf.max_repetition_level for leaf in _leaves(table))
        if has_lists or any(group.total_byte_size > self.options.max_row_bytes for group in groups):
            for index, (group, sizes) in enumerate(zip(groups, column_sizes(file), strict=True)):
                if index in span.groups:
                    self._check_group(table, index, sizes, rows_before[index])
                values = sum(size.values for size in sizes)  # Equal ones take room only in memory.
                row_bytes = max(row_bytes, 8 * values // max(1, group.num_rows))

        batch_rows = min(_BATCH_ROWS, max(1, _BATCH_BYTES // max(1, row_bytes)))
        number = rows_before[span.groups.start] + span.start
        for batch in _rows_of(span, table.iter_batches(batch_rows, row_groups=span.groups, use_threads=False)):
            self._check_batch(batch, number)
            number += batch.num_rows
            yield batch

    def _check_group(self, table: Any, index: int, sizes: list[ColumnSize], rows_before: int) -> None:
        """Refuse a row group whose metadata shows that its average row is over the limit."""
        group, limit = table.metadata.row_group(index), self.options.max_row_bytes
        least = stored = 0
        for leaf, size in zip(_leaves(table), sizes, strict=True):
            if not self._holds_files(leaf):
                stored += size.uncompressed_bytes
                least += _least_bytes(size, leaf.physical_type, group.num_rows)
        if group.num_rows > 0 and least > limit * group.num_rows:
            raise self._too_long(rows_before + 1, rows_before + group.num_rows)
        if stored > limit:  # One huge value may fill every row, though the file stores it once.
            for first_row in table.iter_batches(1, row_groups=[index], use_threads=False):
                self._check_batch(first_row, rows_before)
                break

    def _check_batch(self, batch: pa.RecordBatch, rows_before: int) -> None:
        limit = self.options.max_row_bytes
        if batch.get_total_buffer_size() <= limit:
            return
        columns = []
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            columns += [column] if self._holds_words(name) else _without_files(column)
        if sum(column.get_total_buffer_size() for column in columns) <= limit:
            return
        for row in range(batch.num_rows):
            if sum(_cell_bytes(column, row) for column in columns) > limit:
                raise self._too_long(rows_before + row + 1, rows_before + row + 1)

    def _holds_words(self, column: str) -> bool:
        for role in _WORD_ROLES:
            named = self._named.get(role)
            if plain_name(column) in ([plain_name(named)] if named else KNOWN_NAMES[role]):
                return True
        return False

    def _holds_files(self, leaf: Any) -> bool:
        """Whether a column of the file's own schema has plain bytes, one value for each row."""
        is_bytes = leaf.physical_type.endswith("BYTE_ARRAY") and leaf.logical_type.type == "NONE"
        return is_bytes and leaf.max_repetition_level == 0 and not self._holds_words(leaf.path)

    def _too_long(self, first: int, last: int) -> UsageError:
        place = f"row {first:,}" if first == last else f"among rows {first:,} to {last:,}"
        return UsageError(
            f"{self.name} has a row of over {self.options.max_row_bytes:,} bytes, apart from any files' bytes "
            f"({place}). Leave out its large columns, or raise --max-row-bytes."
        )


def _whole_group(table: Any, index: int) -> _Span:
    group = table.metadata.row_group(index)
    cost = group.num_rows + group.total_byte_size // BYTES_FOR_A_ROW
    return _Span(range(index, index + 1), group.num_rows, cost)


def _spans_costing(cost: int, groups: list[_Span]) -> Iterator[_Span]:
    """Gather small row groups, and part those of many rows. Passing over a row takes far less than reading it."""
    held = None
    for group in groups:
        shares = group.rows // cost
        if held and (shares > 1 or held.cost >= cost):
            yield held
            held = None
        if shares > 1:
            for start, stop in itertools.pairwise(group.rows * share // shares for share in range(shares + 1)):
                yield _Span(group.groups, stop - start, cost, start, stop if stop < group.rows else None)
        elif held:
            held = _Span(range(held.groups.start, group.groups.stop), held.rows + group.rows, held.cost + group.cost)
        else:
            held = group
    if held:
        yield held


def _rows_of(span: _Span, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Narrow the batches of a span's row groups to its own rows."""
    first = 0  # The number of a batch's first row.
    for batch in batches:
        start = max(0, span.start - first)
        stop = batch.num_rows if span.stop is None else span.stop - first
        if start < batch.num_rows:
            yield batch[start:stop]
        first += batch.num_rows
        if span.stop is not None and first >= span.stop:
            return


def _is_fault_of_storage(error: Exception) -> bool:
    """Arrow reports damage as a bare OSError with no number. Storage gives a number, a path or a type of its own."""
    if isinstance(error, pa.ArrowException) or not isinstance(error, OSError):
        return False
    return bool(error.errno or error.filename) or type(error) is not OSError


def _leaves(table: Any) -> list[Any]:
    """List the columns as the file has them, where each field of a dict is one of its own."""
    return [table.schema.column(position) for position in range(table.metadata.num_columns)]


def _least_bytes(size: ColumnSize, type: str, rows: int) -> int:
    """Return the fewest bytes that the cells of one column of a row group can take, judged by its metadata."""
    # Equal values take next to no room in the file. A row without a value counts as one there.
    by_count = max(0, size.values - rows) * _VALUE_BYTES.get(type, 0)
    by_size = size.uncompressed_bytes - _HEADER_BYTES
    if type == "INT32":
        by_size //= _STORED_PER_BYTE
    return max(by_count, by_size // 2)  # The rest may be the file's own bookkeeping.


def _without_files(column: pa.Array) -> list[pa.Array]:
    """Return a column, or the fields of one with dicts in it, but for those that hold plain bytes."""
    if isinstance(column, pa.ExtensionArray):
        return _without_files(column.storage)
    if pa.types.is_struct(column.type):
        return [kept for field in column.flatten() for kept in _without_files(field)]
    type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if type in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(type):
        return []
    return [column]


def _cell_bytes(column: pa.Array, row: int) -> int:
    cell = column.slice(row, 1)
    if pa.types.is_dictionary(cell.type):
        cell = cell.dictionary_decode()
    if cell.type in (pa.string_view(), pa.binary_view()):  # A slice of these counts all of the column's buffers.
        cell = cell.cast(pa.large_binary())
    return cell.nbytes
