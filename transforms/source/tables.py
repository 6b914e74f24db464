"""Sources with columns: which column is the image, which are targets, and which is the split."""

import abc
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..errors import UsageError
from ..options import SourceOptions
from ..targets import KINDS
from ..targets.cells import as_word, decoded_text, file_and_name
from ..targets.text import Text
from .rows import Row, Slice
from .sidecars import read_sidecar, sidecar_of

# For each role, the names of the columns that play it, in order of preference.
KNOWN_NAMES = {
    "image": ("path", "filepath", "imagepath", "filename", "file", "image", "img", "imageid", "id"),
    **{name: kind.column_names for name, kind in KINDS.items()},
    "split": ("split",),
}
_INDEX_COLUMN = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__|")  # As pandas saves its index.

Names = tuple[str, ...]
# The names of a row's cells and the cells, or no names and why the row cannot be read.
Line = tuple[Names, Sequence[Any]] | tuple[None, str]


def plain_name(name: str) -> str:
    """Return a column's name as it is compared: without spaces, underscores or capitals."""
    return re.sub(r"[\s_\ufeff]", "", name).casefold()


def image_names(options: SourceOptions) -> Names:
    """List the plain names that the image's column may have."""
    return (plain_name(options.image_column),) if options.image_column else KNOWN_NAMES["image"]


class Table(Slice):
    """A slice whose format has only to yield `lines`. With `wants_text`, the target is a text and not a label."""

    def __init__(self, name: str, root: str, options: SourceOptions, wants_text: bool) -> None:
        super().__init__(name)
        self.root = options.root or root
        self.options = options
        self.wants_text = wants_text
        self.split: str | None = None  # For rows without a split column.
        self._named = options.named_columns()

    @abc.abstractmethod
    def lines(self) -> Iterator[Line]:
        """Yield the column names and the cells of each row."""

    def rows(self) -> Iterator[Row]:
        self.chosen = {}
        seen: dict[str, None] = {}  # Every column's name, in order.
        headers: dict[Names, _Header] = {}  # JSON rows need not all have the same keys.
        for names, cells in self.lines():
            if names is None:
                yield Row("", None, split=self.split, problem=("malformed row", f"{self.name}: {cells}"))
                continue
            if names not in headers:
                seen.update(dict.fromkeys(names))
                self._choose_columns(names)
                if "image" not in self.chosen:
                    raise self._lacks("image", seen)
                headers[names] = _Header(self, names)
            yield headers[names].row(cells)
        if seen:
            self._check_choice(list(seen))

    def _choose_columns(self, names: Names) -> None:
        """Give each role that has no column yet the best free one. Columns that the user named are given out first."""
        for role in sorted(KNOWN_NAMES, key=lambda role: not self._named.get(role)):
            free = [name for name in names if name not in self.chosen.values()]
            if role not in self.chosen and (column := self._best_column(role, free)) is not None:
                self.chosen[role] = column
        has_text = Text.name in self.chosen or self._named.get(Text.name)
        if self.wants_text and not has_text and "label" in self.chosen:
            self.chosen[Text.name] = self.chosen.pop("label")

    def _best_column(self, role: str, free: list[str]) -> str | None:
        named = self._named.get(role)
        if named in free:
            return named
        wanted = (plain_name(named),) if named else KNOWN_NAMES[role]
        return next((name for known in wanted for name in free if plain_name(name) == known), None)

    def _check_choice(self, names: list[str]) -> None:
        for role, named in self._named.items():
            if role not in self.chosen and named != "none":
                raise self._lacks(role, names)
        others = [name for name in names if name not in self.chosen.values() and not _INDEX_COLUMN.fullmatch(name)]
        if others and not self.options.label_column and self.chosen.keys().isdisjoint(KINDS):
            self.warn(
                f"{self.name} has no label column. If one of {', '.join(others)} is, name it with --label-column."
            )

    def _lacks(self, role: str, names: Iterable[str]) -> UsageError:
        named = self._named.get(role)
        what = f"column {named!r}" if named else f"{role} column"
        return UsageError(
            f"{self.name} has no {what}. Its columns are: {', '.join(names)}. Name one with --{role}-column."
        )


class _Header:
    """Where each role's cell lies in the lines that have one set of column names."""

    def __init__(self, table: Table, names: Names) -> None:
        self._table = table
        positions = {role: names.index(name) for role, name in table.chosen.items() if name in names}
        if table.wants_text:  # The text is the target then, and a label is one more column.
            positions.pop("label", None)
        self._image = positions.get("image")
        self._split = positions.get("split")
        self._targets = [(KINDS[role], position) for role, position in positions.items() if role in KINDS]
        self._needs_sidecar = table.wants_text and Text.name not in table.chosen

        self._columns: dict[str, int] = {}
        for position, name in enumerate(names):
            if position not in positions.values() and not _INDEX_COLUMN.fullmatch(name):
                is_taken = name in positions and name in KINDS and KINDS[name].is_column
                self._columns[f"column/{name}" if is_taken else name] = position

    def row(self, cells: Sequence[Any]) -> Row:
        table = self._table
        image, filename = file_and_name(None if self._image is None else cells[self._image])
        split = table.split if self._split is None else as_word(decoded_text(cells[self._split]))
        targets: dict[str, Any] = {}
        columns: dict[str, Any] = {}
        for kind, position in self._targets:
            if kind.is_column:
                columns[kind.name] = kind.tidy(_without_wrapper(cells[position]))
            else:
                targets[kind.name] = kind.tidy(cells[position])
        for name, position in self._columns.items():
            columns[name] = _without_wrapper(cells[position])

        problem = None
        label = targets.get("label")
        if image is None:
            problem = ("no path", f"{table.name}: the image cell is empty. Fill it in, or remove the row.")
        elif "\n" in filename or (isinstance(label, str) and "\n" in label.strip()):
            problem = ("malformed row", f"{table.name}: a path or label runs over several lines. Check its quotes.")
            targets.pop("label", None)
        elif self._needs_sidecar and isinstance(image, str):
            columns[Text.name], problem = read_sidecar(table.root, sidecar_of(image), table.options)
        return Row(filename, image, targets, split, columns, table.root, problem)


def _without_wrapper(cell: Any) -> Any:
    """Hugging Face wraps a file's bytes in a dict, with its path."""
    if isinstance(cell, dict) and isinstance(cell.get("bytes"), bytes):
        return cell["bytes"]
    return cell
