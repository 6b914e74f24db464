"""Gathering items by their image, in a temporary file, since a source may list millions of objects in any order."""

import contextlib
import itertools
import marshal
import sqlite3
from collections.abc import Iterator
from typing import Any

from ...errors import ConversionError

_ITEMS_HELD = 2_000


class Groups:
    """Items of plain types under keys. Groups come in the order of their first items, and keep the order of theirs."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._numbers: dict[str, int] = {}  # Of the groups, by key.
        self._held: list[tuple[int, bytes]] = []
        database.execute("CREATE TABLE items (number INTEGER, item BLOB)")

    def add(self, key: str, item: Any) -> None:
        """Put an item in the group of `key`."""
        self._held.append((self._numbers.setdefault(key, len(self._numbers)), marshal.dumps(item)))
        if len(self._held) == _ITEMS_HELD:
            self._store()

    def clear(self) -> None:
        """Forget all items."""
        self._numbers.clear()
        self._held.clear()
        self._database.execute("DELETE FROM items")

    def _store(self) -> None:
        self._database.executemany("INSERT INTO items VALUES (?, ?)", self._held)
        self._held.clear()

    def __iter__(self) -> Iterator[list[Any]]:
        self._store()
        rows = self._database.execute("SELECT number, item FROM items ORDER BY number, rowid")
        for _, group in itertools.groupby(rows, lambda row: row[0]):
            yield [marshal.loads(item) for _, item in group]


@contextlib.contextmanager
def temporary_groups(source: str) -> Iterator[Groups]:
    """Give empty groups for the objects of `source`. SQLite deletes their file even if the process is killed."""
    try:
        with contextlib.closing(sqlite3.connect("")) as database:
            yield Groups(database)
    except sqlite3.OperationalError as error:
        raise ConversionError(
            f"Cannot gather the objects of {source} in a temporary file: {error}. Make room for it, or set TMPDIR."
        ) from error
