"""Sources with columns: which column is the image, which are targets, and which is the split."""

import abc
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...errors import UsageError
from ...messages import some
from ...options import SourceOptions
from ...storage.web.addresses import START, is_address, is_only_an_address
from ...targets import KINDS
from ...targets.cells import as_name, as_word, decoded_text, file_and_name, has_bytes_inside, is_empty, stored_name
from ...targets.text import Text
from ..fetch import fault_of
from ..ignoring import SourceFiles
from ..rows import MOST_COLUMNS, PIXELS_ADVICE, Row, Slice
from ..sidecars import read_sidecar_of
from ..stated import as_stated, stated_partners
from .pictures_in_cells import ADDRESS_NAMES, holds_a_picture, mask_column, picture_column

# For each role, the names of the columns that play it, in order of preference.
KNOWN_NAMES = {
    "image": (
        *("path", "filepath", "imagepath", "filename", "file", "image", "img"),
        *("imgpath", "imagename", "imgname", "imagefile", "imageid", "id"),
        *ADDRESS_NAMES,
    ),
    **{name: kind.column_names for name, kind in KINDS.items()},
    "split": ("split",),
}
_NAME_COLUMNS = ("path", "filepath", "imagepath", "filename", "file")  # Beside a picture's bytes, these name it.
_INDEX_COLUMN = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__|")  # As pandas saves its index.
_FLAG_DIGITS = dict.fromkeys(("1", "1.0", "1,0", "true", "yes"), 1) | dict.fromkeys(
    ("0", "0.0", "0,0", "-1", "-1.0", "false", "no", ""), 0
)
_MOST_NAMES_SHOWN = 30
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))  # All that `str.strip` takes off.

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
    """A slice whose format has only to yield `lines`."""

    def __init__(self, name: str, root: str, files: SourceFiles, options: SourceOptions, wants_text: bool) -> None:
        super().__init__(name, wants_text)
        self.root = options.root or root
        self.options = options
        self.files = files
        self.split: str | None = None  # For rows without a split column.
        self.flag_columns: Names = ()  # The 0/1 columns that make up the label, if it is given so.
        self._named = options.named_columns()
        self._complete: Callable[[Row], Row] | None = None

    @abc.abstractmethod
    def lines(self) -> Iterator[Line]:
        """Yield the column names and the cells of each row."""

    def first_cells(self) -> dict[str, Any]:
        """Return the cells of the first row that can be read, by their columns' names."""
        lines = (dict(zip(names, cells, strict=True)) for names, cells in self.lines() if names is not None)
        return next(lines, {})

    def classes_of(self, column: str) -> Names:
        """Return the names that the ids in a column stand for, if the table's schema has them."""
        return ()

    def complete_with(self, complete: Callable[[Row], Row]) -> None:
        """Have each row pass through a function that knows more about its picture."""
        self._complete, self.can_be_read_again = complete, False

    def names_a_file(self, cell: str) -> bool:
        """Whether `cell` is the path or the id of a file that exists. A web address is taken at its word."""
        if is_address(cell.strip()):
            return is_only_an_address(cell)
        return bool(cell) and not fault_of(self.files, self.root, cell)

    @property
    def can_be_cut(self) -> bool:
        """Whether each row is read without regard to the others. Patterns and partners judge a file's rows together."""
        return not (self.options.pattern or self.options.masks or self.options.aligned or self._complete)

    def rows(self) -> Iterator[Row]:
        rows = self._without_ignored(self._rows()) if self.options.ignore else self._rows()
        if self._complete:
            return map(self._complete, rows)
        if self.can_be_cut:
            return rows
        columns = self.first_cells() if self.options.aligned else ()
        return as_stated(rows, self, self.options, stated_partners(self.options, self.root, self.files, columns))

    def row_of_columns(self, names: Names, columns: list[pa.Array]) -> Row | None:
        """Return what `Slice.columns` is to, given the texts in each column. It is None if any row needs more care."""
        self.chosen, self.flag_columns, self.column_names = {}, (), names
        if not len(columns[0]) or len(names) > MOST_COLUMNS:
            return None
        self._choose_columns({name: column[0].as_py() for name, column in zip(names, columns, strict=True)})
        if "image" not in self.chosen:
            return None
        self._check_choice(list(names))
        return _Header(self, names).row_of_columns(columns)

    def _without_ignored(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Leave out the rows of ignored pictures. A row whose mask is ignored has none."""
        for row in rows:
            mask = row.targets.get("mask")
            if isinstance(mask, str) and mask and self.files.is_ignored(row.root, mask.strip().replace("\\", "/")):
                row = row._replace(targets={**row.targets, "mask": None})
            if not self.files.is_row_ignored(row):
                yield row

    def _rows(self) -> Iterator[Row]:
        self.chosen, self.flag_columns = {}, ()
        seen: dict[str, None] = {}  # Every column's name, in order.
        headers: dict[Names, _Header] = {}  # JSON rows need not all have the same keys.
        for names, cells in self.lines():
            if names is None:
                yield Row("", None, split=self.split, problem=("malformed row", f"{self.name}: {cells}"))
                continue
            if names not in headers:
                seen.update(dict.fromkeys(names))
                if len(seen) > MOST_COLUMNS:
                    raise UsageError(f"{self.name} has over {MOST_COLUMNS:,} columns. Keep those that you need.")
                self.column_names = tuple(seen)
                self._choose_columns(dict(zip(names, cells, strict=True)))
                if "image" not in self.chosen:
                    raise self._lacks("image", seen)
                headers[names] = _Header(self, names)
            yield headers[names].row(cells)
        if seen:
            self._check_choice(list(seen))

    def _choose_columns(self, cells: dict[str, Any]) -> None:
        """Give each role that has no column yet the best free one. Columns that the user named are given out first."""
        self._choose_flags(tuple(cells))
        aligned = [each.place for each in self.options.aligned_pictures]
        for role in sorted(KNOWN_NAMES, key=lambda role: (not self._named.get(role), role == "label")):
            taken = (*self.chosen.values(), *self.flag_columns, *aligned)
            free = {name: cell for name, cell in cells.items() if name not in taken}
            if role not in self.chosen and (column := self._best_column(role, free)) is not None:
                self.chosen[role] = column
        self.chosen = {role: self.chosen[role] for role in (*KNOWN_NAMES, *self.chosen) if role in self.chosen}
        has_text = Text.name in self.chosen or self._named.get(Text.name)
        if self.wants_text and not has_text and "label" in self.chosen:
            self.chosen[Text.name] = self.chosen.pop("label")

    def _choose_flags(self, names: Names) -> None:
        """--label-column a,b,c names a 0/1 column for each class, unless one column has that very name."""
        named = self._named.get("label", "")
        if "," not in named or named in names or self.flag_columns:
            return
        by_plain_name = {plain_name(name): name for name in names}
        wanted = [name.strip() for name in named.split(",")]
        for name in wanted:
            if plain_name(name) not in by_plain_name:
                columns = some(names, _MOST_NAMES_SHOWN)
                raise UsageError(
                    f"{self.name} has no column {name!r}. Its columns are: {columns}. Mend --label-column."
                )
        self.flag_columns = tuple(
            dict.fromkeys(name if name in names else by_plain_name[plain_name(name)] for name in wanted)
        )
        self.chosen["label"] = named
        self.class_names, self.labels_are_flags = tuple(map(as_name, self.flag_columns)), True

    def _best_column(self, role: str, free: dict[str, Any]) -> str | None:
        """A name says most, but a cell's type says more where it holds a picture."""
        named = self._named.get(role)
        if named in free:
            return named
        wanted = (plain_name(named),) if named else KNOWN_NAMES[role]
        by_name = [name for known in wanted for name in free if plain_name(name) == known]
        if named or role == "split":
            return next(iter(by_name), None)
        if role == "image":
            of_addresses = [name for name in by_name if plain_name(name) in ADDRESS_NAMES]
            others = [name for name in by_name if name not in of_addresses]
            return picture_column(free, others, of_addresses, self.names_a_file)
        if role == "mask":
            return next(iter(by_name), None) or mask_column(free)
        return next((name for name in by_name if not holds_a_picture(free[name])), None)

    def _check_choice(self, names: list[str]) -> None:
        for role, named in self._named.items():
            if role not in self.chosen and named != "none":
                raise self._lacks(role, names)

    def _lacks(self, role: str, names: Iterable[str]) -> UsageError:
        named = self._named.get(role)
        what = f"column {named!r}" if named else f"{role} column"
        advice = f"Name one with --{role}-column."
        if not self.has_header:
            advice = "Name them with --columns."
        elif role == "image" and any(plain_name(name).startswith("pixel") for name in names):
            advice = f"If they hold pixels, {PIXELS_ADVICE} Otherwise name one with --image-column."
        return UsageError(f"{self.name} has no {what}. Its columns are: {some(names, _MOST_NAMES_SHOWN)}. {advice}")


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
        self._flags = [names.index(name) if name in names else None for name in table.flag_columns]
        text_is_in_path = {Text.name, "label"} & set(table.options.pattern_names())
        self._needs_sidecar = table.wants_text and Text.name not in table.chosen and not text_is_in_path

        aligned = {each.place: each.name for each in table.options.aligned_pictures}
        self._columns: dict[str, int] = {}
        for position, name in enumerate(names):
            if position not in (*positions.values(), *self._flags) and not _INDEX_COLUMN.fullmatch(name):
                is_taken = name in aligned.values() or name == Text.name
                self._columns[aligned.get(name) or (f"column/{name}" if is_taken else name)] = position
        self._name = next((at for name, at in self._columns.items() if plain_name(name) in _NAME_COLUMNS), None)

    def row(self, cells: Sequence[Any]) -> Row:
        table = self._table
        image, filename = file_and_name(None if self._image is None else cells[self._image])
        if isinstance(image, bytes) and not filename and self._name is not None:
            _, filename = file_and_name(cells[self._name])
        split = table.split if self._split is None else as_word(decoded_text(cells[self._split]))
        targets: dict[str, Any] = {}
        columns: dict[str, Any] = {}
        for kind, position in self._targets:
            if kind.is_column:
                columns[kind.name] = kind.tidy(_without_wrapper(cells[position]))
            else:
                targets[kind.name] = kind.tidy(cells[position])
        for name, position in self._columns.items():
            cell = cells[position]
            columns |= _as_columns(name, cell) if isinstance(cell, dict) else {name: cell}

        problem = None
        if self._flags:
            targets["label"], problem = _flags([None if at is None else cells[at] for at in self._flags])
        label = targets.get("label")
        if image is None:
            problem = ("no path", f"{table.name}: the image cell is empty. Fill it in, or remove the row.")
        elif "\n" in filename or (isinstance(label, str) and "\n" in label.strip()):
            problem = ("malformed row", f"{table.name}: a path or label runs over several lines. Check its quotes.")
            targets.pop("label", None)
        elif self._needs_sidecar and isinstance(image, str):
            columns[Text.name], problem = read_sidecar_of(table.root, image, table.options, table.files)
        return Row(filename, image, targets, split, columns, table.root, problem)

    def row_of_columns(self, cells: list[pa.Array]) -> Row | None:
        """Do as `row` does for many rows of texts at once, unless one of them may have a problem."""
        table = self._table
        if self._flags or self._needs_sidecar or self._image is None:
            return None
        paths = pc.replace_substring(pc.utf8_trim(cells[self._image], _SPACES), "\\", "/")
        if pc.any(pc.match_substring_regex(paths, f"^{START}")).as_py():
            return None
        filenames = paths if pc.all(pc.string_is_ascii(paths)).as_py() else _for_each_cell(stored_name, paths)
        split = table.split if self._split is None else _for_each_cell(as_word, cells[self._split])
        if any(pc.index(column, "").as_py() >= 0 for column in (paths, split) if isinstance(column, pa.Array)):
            return None
        targets: dict[str, Any] = {}
        columns: dict[str, Any] = {}
        for kind, position in self._targets:
            (columns if kind.is_column else targets)[kind.name] = _for_each_cell(kind.tidy, cells[position])
        columns |= {name: cells[position] for name, position in self._columns.items()}
        return Row(filenames, paths, targets, split, columns, table.root)


def _for_each_cell(change: Callable[[str], str | None], column: pa.Array) -> pa.Array:
    """Apply `change` once to each of the different cells."""
    encoded = column.dictionary_encode()
    cells = encoded.dictionary.to_numpy(zero_copy_only=False)
    return pa.array(list(map(change, cells)), pa.string()).take(encoded.indices)


def _flags(cells: list[Any]) -> tuple[str | None, tuple[str, str] | None]:
    """Return a digit for each 0/1 cell, or the row's problem. Some tables write -1 for 0, or leave it out."""
    if all(map(is_empty, cells)):
        return None, None
    digits = [_FLAG_DIGITS.get(as_word(cell).lower()) for cell in cells]
    if None in digits:
        found = cells[digits.index(None)]
        return None, ("label is not 0 or 1", f"One of its columns has {found!r}. Mend it, or remove the row.")
    return "".join(map(str, digits)), None


def _as_columns(name: str, cell: Any) -> dict[str, Any]:
    """A structure is one column of JSON. One with bytes in it cannot be spelt, and is a column for each field."""
    cell = _without_wrapper(cell)
    if not (isinstance(cell, dict) and has_bytes_inside(cell)):
        return {name: cell}
    return {key: each for field, value in cell.items() for key, each in _as_columns(f"{name}/{field}", value).items()}


def _without_wrapper(cell: Any) -> Any:
    """Hugging Face wraps a file's bytes in a dict, with its path."""
    if isinstance(cell, dict) and isinstance(cell.get("bytes"), bytes):
        return cell["bytes"]
    return cell
