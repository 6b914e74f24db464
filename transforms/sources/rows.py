"""Rows: what a source says about each image, small enough to shuffle."""

import abc
import copy
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

from ..storage import Store
from ..targets.cells import Blob

PIXELS_ADVICE = "load them as arrays in Python, and give imgshard.convert rows of an array and a label."

BYTES_FOR_A_ROW = 2000  # Scanning this many bytes of images takes about as long as a row of a manifest does.

_ALWAYS_LISTED = {"label": None, "mask": None}


class Row(NamedTuple):
    """Cells are as the source has them. One that names a file is a path, the file's bytes, or a spooled blob."""

    filename: str
    image: Any
    targets: dict[str, Any] = {}  # noqa: RUF012  By the name of their kind.
    split: str | None = None
    columns: dict[str, Any] = {}  # noqa: RUF012
    root: str = ""  # What its paths start from.
    problem: tuple[str, str] | None = None  # The reason and detail, if the source alone shows the row to be bad.


class Slice(abc.ABC):
    """A part of a source that one worker reads from start to end, such as one manifest."""

    form = "a table"  # What it is taken for, as the summary says.
    has_header = True  # False if the names of its columns are guesses.
    column_names: tuple[str, ...] = ()
    # These say how its cells are written. See `Notation`.
    typed = False
    decimal_comma = False
    float_labels = True
    class_names: tuple[str, ...] | None = None
    labels_are_flags = False
    class_ids: Mapping[str, int] = {}
    keypoint_names: tuple[str, ...] | None = None
    flip_idx: tuple[int, ...] | None = None

    archives: tuple[Store, ...] = ()  # Those that it reads from. A worker mounts them as it unpickles the slice.
    piece: int | None = None  # Its number among the pieces of a file that was cut.

    def __init__(self, name: str, wants_text: bool = False) -> None:
        self.name = name
        self.wants_text = wants_text  # Whether the target is a text, and not a label.
        self.chosen: dict[str, str] = {}  # Which column plays which role.
        self.warnings: list[str] = []

    @abc.abstractmethod
    def rows(self) -> Iterator[Row]:
        """Yield the same rows each time: once for the scan, and once more on a worker."""

    def warn(self, message: str) -> None:
        """Keep a warning, which is shown once after the scan."""
        if message not in self.warnings:
            self.warnings.append(message)

    # The rest is for the scan of a large source. The defaults suit a slice that is small, or of unknown size.

    def cost(self) -> int:
        """Estimate how long scanning it takes, in rows of a plain manifest."""
        return 0

    def row_count(self) -> int | None:
        """Return the number of its rows, if that is known without reading them."""
        return None

    def cut(self, cost: int) -> list["Slice"]:
        """Return pieces of about this cost that have its rows between them, or else only the slice itself."""
        return [self]

    def ends_between_rows(self) -> bool:
        """Whether a piece that starts at a row also ends at one. If it does not, `rows` must raise an error."""
        return True

    def up_to(self, last: Self) -> Self:
        """Return one piece from the start of this one to the end of `last`, to undo cuts that fell inside rows."""
        raise NotImplementedError

    def new_piece(self, number: int) -> Self:
        """Return a copy that is to be narrowed to one piece."""
        piece = copy.copy(self)
        piece.piece, piece.chosen, piece.warnings = number, dict(self.chosen), list(self.warnings)
        return piece


def fingerprint(row: Row, typed: bool) -> bytes:
    """Return what must be equal for two conversions to have the same row. Where the source lies is no part of it.

    Datasets store a digest of these, so the fingerprint of a row must not change. That is why a label and a mask
    always have a place in it, and other targets only where the row has them.
    """
    cells = [*(_ALWAYS_LISTED | row.targets).values(), *row.columns.values()]
    if typed:
        image_bytes = None if isinstance(row.image, str) else row.image
        cells = [digested(cell) for cell in (*cells, image_bytes)]
    return ascii((row.filename, row.split, row.problem is None, *row.columns, *cells)).encode()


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
