"""Rows: what a source says about each image, small enough to shuffle."""

import abc
import hashlib
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

IMAGE_EXTENSIONS = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .apng .webp .gif .bmp .dib .tif .tiff .avif .heic .heif "  # noqa: SIM905
    ".jp2 .j2k .jpx .jpf .ppm .pgm .pbm .pnm .pfm .ico .qoi .tga .pcx .psd .npy".split()
)
SPLIT_NAMES = frozenset({"train", "training", "val", "valid", "validation", "dev", "test", "testing"})
TEXT = "text"  # The column that holds the text of an image.


class Row(NamedTuple):
    """Cells are as the source has them. One that names a file is a path, the file's bytes, or a spooled blob."""

    filename: str
    image: Any
    label: Any = None
    split: str | None = None
    mask: Any = None
    columns: dict[str, Any] = {}  # noqa: RUF012
    root: str = ""
    problem: tuple[str, str] | None = None  # The reason and detail, if the source alone shows the row to be bad.


class Chunk(abc.ABC):
    """A part of a source that one worker reads from start to end, such as one manifest."""

    name: str
    typed = False  # Whether cells have types. Otherwise all are text, and "7" may mean a number.
    decimal_comma = False
    float_labels = True

    def __init__(self, name: str) -> None:
        self.name = name
        self.chosen: dict[str, str] = {}  # Which column plays which role.
        self.warnings: list[str] = []

    @abc.abstractmethod
    def rows(self) -> Iterator[Row]: ...

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)


def extension(path: str) -> str:
    dot = path.rfind(".")
    return path[dot:].lower() if dot > path.rfind("/") else ""


def stored_name(path: str) -> str:
    """With `/` and in NFC. Bytes of a file name that are not UTF-8 are spelt out."""
    if path.isascii():
        return path
    return unicodedata.normalize("NFC", path.encode(errors="backslashreplace").decode())


def fingerprint(row: Row, typed: bool) -> bytes:
    """What must be equal for two runs to have the same row. Where the source lies is no part of it."""
    cells = [row.label, row.mask, *row.columns.values()]
    if typed:
        cells = [digested(cell) for cell in (*cells, None if isinstance(row.image, str) else row.image)]
    return ascii((row.filename, row.split, row.problem is None, *row.columns, *cells)).encode()


def content_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def digested(cell: Any) -> Any:
    """Bytes, spooled or not, as their digest. Any other cell as it is."""
    return content_digest(cell) if isinstance(cell, bytes) else cell[0] if isinstance(cell, tuple) else cell
