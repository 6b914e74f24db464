"""Rows: what a source says about each image, small enough to shuffle."""

import abc
import copy
import dataclasses
import hashlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from ..storage import Stores
from ..targets.cells import Blob, Notation
from ..text import find_encoding

PIXELS_ADVICE = "load them as arrays in Python, and give imgshard.convert rows of an array and a label."

MOST_COLUMNS = 4096
_MOST_WARNINGS = 100
BYTES_FOR_A_ROW = 2000  # Reading this many bytes of images takes about as long as a row of a manifest does.


class Row(NamedTuple):
    """Cells are as the source has them. One that names a file is a path, the file's bytes, or a spooled blob."""

    filename: str
    image: Any
    targets: dict[str, Any] = {}  # noqa: RUF012  By the name of their kind.
    split: str | None = None
    columns: dict[str, Any] = {}  # noqa: RUF012
    root: str = ""  # What its paths start from.
    problem: tuple[str, str] | None = None  # The reason and detail, if the source alone shows the row to be bad.

    def cells(self) -> tuple[Any, ...]:
        """Return its image, its targets and its columns."""
        return self.image, *self.targets.values(), *self.columns.values()

    def with_cells(self, change: Callable[[Any], Any]) -> "Row":
        """Return the row with `change` applied to each of those."""
        targets = {name: change(cell) for name, cell in self.targets.items()}
        columns = {name: change(cell) for name, cell in self.columns.items()}
        return self._replace(image=change(self.image), targets=targets, columns=columns)


class Slice(abc.ABC):
    """A part of a source that one worker reads from start to end, such as one manifest."""

    # Reading its rows may change these. `Notation` says what they mean.
    form = "a table"
    has_header = True
    column_names: tuple[str, ...] = ()
    is_folder = False
    typed = False
    decimal_comma = False
    float_labels = True
    class_names: tuple[str, ...] | None = None
    labels_are_flags = False
    class_ids: Mapping[str, int] = {}
    keypoint_names: tuple[str, ...] | None = None
    flip_idx: tuple[int, ...] | None = None

    can_be_read_again = True  # Whether it can be pickled, and a worker would get the same rows from it.
    is_cut = False  # Whether it is one of several that a file was cut into.
    continues_its_file = False  # Whether it is any but the first of those.

    def __init__(self, name: str, wants_text: bool = False) -> None:
        self.name = name
        self.wants_text = wants_text
        self.chosen: dict[str, str] = {}
        self.warnings: list[str] = []
        self.doubts: list[str] = []
        self.advice: list[str] = []
        self.roles: dict[str, int] = {}

    @abc.abstractmethod
    def rows(self) -> Iterator[Row]:
        """Yield its rows."""

    def warn(self, message: str) -> None:
        """Keep a warning, which is shown once the source is read."""
        if len(self.warnings) < _MOST_WARNINGS and message not in self.warnings:
            self.warnings.append(message)

    def doubt(self, message: str) -> None:
        """Keep a doubt, which refuses the source together with all others once it is read."""
        if message not in self.doubts:
            self.doubts.append(message)

    def encoding_of(self, stores: Stores, path: str, given: str | None) -> str:
        """Return the encoding of one of its text files. A guess is told, and one that is unsure is a doubt."""
        encoding = find_encoding(stores, path, given)
        found = f"{path} is not UTF-8. Read as {encoding.name}, it has {encoding.sample!r}."
        if not encoding.is_sure:
            self.doubt(
                f"{found} If that is right, add --encoding {encoding.name}. Otherwise name another, such as cp1250."
            )
        elif encoding.sample:
            self.warn(f"{found} If that is wrong, name its encoding with --encoding.")
        return encoding.name

    def notation(self) -> Notation:
        """Return what a manifest keeps of it beside its rows."""
        return Notation(*(copy.copy(getattr(self, field.name)) for field in dataclasses.fields(Notation)))

    # The rest is for speed with a large source. The defaults suit a slice that is small, or of unknown size.

    def columns(self) -> Row | None:
        """Return all that `rows` would give as one row, whose cells are Arrow columns or the same for all, or None."""
        return None

    def cost(self) -> int:
        """Estimate how long reading it takes, in rows of a plain manifest."""
        return 0

    def cut(self, cost: int) -> list["Slice"]:
        """Return slices of about this cost that have its rows between them, or else only the slice itself.

        If one that starts at a row ends inside a row, its `rows` must raise an error.
        """
        return [self]

    def with_the_rest(self) -> "Slice":
        """Return the slice from the start of this cut one to the end of its file."""
        raise NotImplementedError

    def copy_to_cut(self, continues_its_file: bool) -> Self:
        """Return a copy that is to be narrowed to some of its rows."""
        cut = copy.copy(self)
        cut.is_cut, cut.continues_its_file = True, continues_its_file
        cut.chosen, cut.warnings, cut.doubts = dict(self.chosen), list(self.warnings), list(self.doubts)
        return cut


def content_digest(data: bytes) -> str:
    """Return a short name for `data`."""
    return hashlib.sha256(data).hexdigest()[:16]


def digested(cell: Any) -> Any:
    """Return the digest of a cell that holds bytes, spooled or not, and any other cell as it is."""
    if isinstance(cell, bytes):
        return content_digest(cell)
    if isinstance(cell, tuple):
        return Blob(*cell).digest
    return cell
