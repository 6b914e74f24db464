"""What a format of export must be able to do."""

import abc
from collections.abc import Iterator
from typing import IO, NamedTuple

from ...reader.records import ShardRecord
from .columns import Column, Columns
from .rows import Row


class Exported(NamedTuple):
    """One finished file of an export."""

    name: str
    split: str
    records: int
    size: int
    stamp: str  # It follows from all that decides the file's bytes.


class Form(abc.ABC):
    """A format that a dataset can be exported to."""

    ending: str
    holds_rows = True  # Otherwise it holds the records as they are.
    is_typed_by_last_split = False  # Whether `datasets` takes the columns from the split that is listed last.

    def identity(self, columns: Columns) -> object:
        """Return all that decides the bytes of a file, beside its records."""
        return columns.columns, columns.object_lists

    @abc.abstractmethod
    def write(self, file: IO[bytes], items: Iterator[tuple[ShardRecord, Row]], columns: Columns, key: str) -> None:
        """Write one shard's records, or their rows. `key` is a short name that no other shard has."""

    @abc.abstractmethod
    def read(self, file: IO[bytes], columns: list[Column]) -> Iterator[Row | bytes]:
        """Yield the rows or the records that `write` was given."""

    def side_files(self, files: list[Exported], columns: Columns) -> dict[str, str]:
        """Return the texts, by their names, that its readers look for beside the card."""
        return {}

    @abc.abstractmethod
    def how_to_read(self, folder: str, files: list[Exported]) -> str:
        """Return one line of Python that opens these files, which are those of one split."""
