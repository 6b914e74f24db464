"""Rows: what a source says about each image, small enough to shuffle."""

import abc
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..storage import Store
from ..targets.cells import Blob

PIXELS_ADVICE = "load them as arrays in Python, and give imgshard.convert rows of an array and a label."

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

    archives: tuple[Store, ...] = ()  # Those that it reads from. A worker mounts them as it unpickles the slice.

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
