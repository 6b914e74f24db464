"""Sources with columns: which column is the image, the label, the text, the mask or the split."""

import abc
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ..errors import UsageError
from .cells import is_array
from .options import Reading
from .rows import TEXT, Chunk, Row, stored_name
from .sidecars import read_sidecar, sidecar_of

# In order of preference.
KNOWN_NAMES = {
    "image": ("path", "filepath", "imagepath", "filename", "file", "image", "img", "imageid", "id"),
    "label": ("label", "labels", "class", "classname", "category", "target"),
    "text": ("text",),
    "mask": ("mask",),
    "split": ("split",),
}
_INDEX = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__|")

Names = tuple[str, ...]
# The names of a row's cells and the cells, or no names and why the row cannot be read.
Line = tuple[Names, Sequence[Any]] | tuple[None, str]


def plain_name(name: str) -> str:
    return re.sub(r"[\s_\ufeff]", "", name).casefold()


def image_names(options: Reading) -> Names:
    return (plain_name(options.image_column),) if options.image_column else KNOWN_NAMES["image"]


class Table(Chunk):
    def __init__(self, name: str, root: str, options: Reading, wants_text: bool) -> None:
        super().__init__(name)
        self.root = options.root or root
        self.options = options
        self.wants_text = wants_text
        self.split: str | None = None  # For rows without a split column.

    @abc.abstractmethod
    def lines(self) -> Iterator[Line]: ...

    def rows(self) -> Iterator[Row]:
        self.chosen = {}
        seen: dict[str, None] = {}
        makers = {}
        for names, cells in self.lines():
            if names is None:
                yield Row("", None, split=self.split, problem=("malformed row", f"{self.name}: {cells}"))
                continue
            if names not in makers:  # JSON rows need not all have the same keys.
                seen.update(dict.fromkeys(names))
                self._choose(names)
                makers[names] = self._row_maker(names)
                if "image" not in self.chosen:
                    raise self._lacks("image", seen)
            yield makers[names](cells)

        for role in KNOWN_NAMES:
            if seen and role not in self.chosen and self._asked(role) not in (None, "none"):
                raise self._lacks(role, seen)
        others = [name for name in seen if name not in self.chosen.values() and not _INDEX.fullmatch(name)]
        if others and not self.options.label_column and not self.chosen.keys() & {"label", "mask", "text"}:
            self.warn(
                f"{self.name} has no label column. If one of {', '.join(others)} is, name it with --label-column."
            )

    def _asked(self, role: str) -> str | None:
        return getattr(self.options, f"{role}_column")

    def _lacks(self, role: str, names: dict[str, None]) -> UsageError:
        what = f"column {self._asked(role)!r}" if self._asked(role) else f"{role} column"
        return UsageError(
            f"{self.name} has no {what}. Its columns are: {', '.join(names)}. Name one with --{role}-column."
        )

    def _choose(self, names: Names) -> None:
        """Columns that the user named are given out first."""
        for role in sorted(KNOWN_NAMES, key=lambda role: not self._asked(role)):
            asked = self._asked(role)
            free = [name for name in names if name not in self.chosen.values()]
            wanted = (plain_name(asked),) if asked else KNOWN_NAMES[role]
            found = [asked] if asked in free else [n for known in wanted for n in free if plain_name(n) == known]
            if found and role not in self.chosen:
                self.chosen[role] = found[0]
        if self.wants_text and "text" not in self.chosen and "label" in self.chosen and not self._asked("text"):
            self.chosen["text"] = self.chosen.pop("label")

    def _row_maker(self, names: Names) -> Any:
        at = {role: names.index(name) for role, name in self.chosen.items() if name in names}
        if self.wants_text:  # There the text is the target, and a label is one more column.
            at.pop("label", None)
        others = [(name, i) for i, name in enumerate(names) if i not in at.values() and not _INDEX.fullmatch(name)]
        if "text" in at:
            others = [(TEXT, at["text"]), *((f"column/{n}" if n == TEXT else n, i) for n, i in others)]
        image_at, label_at, mask_at, split_at = (at.get(role) for role in ("image", "label", "mask", "split"))
        needs_sidecar = self.wants_text and "text" not in self.chosen

        def make(cells: Sequence[Any]) -> Row:
            image, filename = _file(None if image_at is None else cells[image_at])
            columns = {name: _unpacked(cells[i]) for name, i in others}
            if TEXT in columns:
                columns[TEXT] = _decoded(columns[TEXT])
            label = None if label_at is None else _decoded(cells[label_at])
            problem = None
            if image is None:
                problem = ("no path", f"{self.name}: the image cell is empty. Fill it in, or remove the row.")
            elif "\n" in filename or (isinstance(label, str) and "\n" in label.strip()):
                problem = ("malformed row", f"{self.name}: a path or label runs over several lines. Check its quotes.")
                label = None
            elif needs_sidecar and isinstance(image, str):
                columns[TEXT], problem = read_sidecar(self.root, sidecar_of(image), self.options)
            split = self.split if split_at is None else _word(_decoded(cells[split_at]))
            mask = None if mask_at is None else _file(cells[mask_at])[0]
            return Row(filename, image, label, split, mask, columns, self.root, problem)

        return make


def _word(cell: Any) -> str:
    return "" if cell is None else str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def _decoded(cell: Any) -> Any:
    """Names and texts that come as bytes, as from TensorFlow or a Parquet column of type binary."""
    if isinstance(cell, list):
        return list(map(_decoded, cell))
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) and not is_array(cell) else cell


def _unpacked(cell: Any) -> Any:
    return cell["bytes"] if isinstance(cell, dict) and isinstance(cell.get("bytes"), bytes) else cell


def _file(cell: Any) -> tuple[Any, str]:
    """A cell that stands for a file: its path or bytes, and its name."""
    if isinstance(cell, dict):  # As Hugging Face stores images.
        path, name = _file(cell.get("path"))
        return cell["bytes"] if isinstance(cell.get("bytes"), bytes) else path, name
    if isinstance(cell, bytes):
        is_path = len(cell) < 1024 and cell.isascii() and cell.decode().isprintable()
        return _file(cell.decode()) if is_path else (cell, "")
    path = _word(cell).replace("\\", "/")
    return path or None, stored_name(path)
