"""How one source's rows become samples."""

import hashlib
from dataclasses import dataclass
from typing import Any

from ..errors import BadRow
from ..image.arrays import open_array
from ..sample import Piece, Place, Sample
from .cells import CellType, is_empty, no_label, typed_cell, typed_label
from .fetch import fetch, stamp
from .rows import Row

DEFAULT_SPLIT = "train"


def hashed_split(filename: str, shares: dict[str, float]) -> str:
    """From the filename alone, so that a row stays in its split when others are added. This must never change."""
    point = int.from_bytes(hashlib.sha256(filename.encode()).digest()[:8]) / 2**64 * sum(shares.values())
    for name, share in shares.items():
        if (point := point - share) < 0:
            return name
    return name


@dataclass(frozen=True)
class Recipe:
    label: CellType | None
    unlabelled: frozenset[str]  # Splits in which no row has a label.
    unmasked: frozenset[str]
    columns: dict[str, CellType]
    label_separator: str | None
    max_file_bytes: int
    decimal_comma: bool = False

    def _files(self, row: Row, split: str) -> list[tuple[str, Any]]:
        """The cells that stand for files, each with its part in the sample."""
        cells = [("image", row.image)]
        if split not in self.unmasked:
            cells.append(("mask", row.mask))
        if self.label and self.label.kind == "array" and split not in self.unlabelled:
            cells.append(("label", row.label))
        for name, type in self.columns.items():
            if type.kind in ("array", "bytes"):
                cells.append((f"column {name}", row.columns.get(name, None) or (b"" if type.kind == "bytes" else None)))
        return [(part, cell.strip().replace("\\", "/") if part != "image" and isinstance(cell, str) else cell)
                for part, cell in cells]  # fmt: skip

    def reads_only_images(self, split: str) -> bool:
        return len(self._files(Row("", None), split)) == 1

    def stamp(self, row: Row, split: str) -> str:
        """What `sample` stamps the row with, but without reading its files."""
        if row.problem:
            return ""
        return " ".join(stamp(row.root, cell) for _, cell in self._files(row, split) if not is_empty(cell))

    def sample(self, row: Row, number: int, piece: Piece, position: int) -> Sample:
        """Reads the row's files. A fault of the row's own gives a rejected sample."""
        split = piece.split
        try:
            if row.problem:
                raise BadRow(*row.problem)
            label = self._label(row, split)
            files, stamps = self._read(row, split)
            if "label" in files:
                label = _array(files, "label")
            columns = {name: self._column(row, name, type, files) for name, type in self.columns.items()}
        except BadRow as fault:
            place = Place(number, piece, position, self.stamp(row, split))
            return Sample(row.filename, split, place=place).reject(fault.reason, fault.detail)
        place = Place(number, piece, position, stamps)
        return Sample(row.filename, split, label, columns, files.get("mask"), files["image"], place)

    def _label(self, row: Row, split: str) -> Any:
        if not self.label or split in self.unlabelled:
            return None
        if is_empty(row.label):
            raise no_label()
        if self.label.kind == "array":
            return None
        return typed_label(row.label, self.label, self.label_separator, self.decimal_comma)

    def _read(self, row: Row, split: str) -> tuple[dict[str, bytes], str]:
        files, stamps = {}, []
        for part, cell in self._files(row, split):
            if not isinstance(cell, str | bytes | tuple) or is_empty(cell):
                raise BadRow(f"no {part}", "Other rows name a file there. Fill in the cell, or remove the row.")
            try:
                files[part], found = fetch(row.root, cell, self.max_file_bytes)
            except BadRow as fault:
                raise (fault if part == "image" else BadRow(f"{fault.reason} as {part}", fault.detail)) from None
            stamps.append(found)
        return files, " ".join(stamps)

    def _column(self, row: Row, name: str, type: CellType, files: dict[str, bytes]) -> Any:
        if type.kind == "array":
            return _array(files, f"column {name}")
        return files[f"column {name}"] if type.kind == "bytes" else typed_cell(row.columns.get(name), type)


def _array(files: dict[str, bytes], part: str) -> Any:
    try:
        return open_array(files[part])
    except BadRow as fault:
        raise BadRow(f"{fault.reason} as {part}", fault.detail) from None
