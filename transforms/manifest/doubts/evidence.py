"""What the checks look at, and the words that they share."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ...image.signatures import IMAGE_EXTENSIONS, extension
from ...messages import some
from ...options import SourceOptions
from ...sources.rows import Row
from ...targets.cells import as_int
from ..scan import Scan

MASK_COLUMN = re.compile(r"mask|seg|annot|label|truth|gt|target", re.IGNORECASE)


@dataclass(frozen=True)
class Evidence:
    scan: Scan
    options: SourceOptions
    source: str
    is_folder: bool
    rows: list[Row]  # The trial rows, in the source's order.
    classes: tuple[str, ...]  # Those that were found, where the user has said nothing about labels.

    @property
    def guessed_labels(self) -> bool:
        options = self.options
        return not (options.label_column or options.pattern or options.columns or options.classes)

    @property
    def label_column(self) -> str:
        return self.scan.chosen.get("label", "")

    def cells(self, column: str) -> list[Any]:
        return [row.columns[column] for row in self.rows if row.columns.get(column) not in (None, "")]

    def labels(self) -> list[Any]:
        return [row.targets["label"] for row in self.rows if row.targets.get("label") not in (None, "")]

    def flag_columns(self) -> list[str]:
        few_values = self.scan.few_values
        return [name for name, values in few_values.items() if {as_int(value) for value in values} <= {-1, 0, 1}]


def as_typed(flag: str, value: str) -> str:
    return f"{flag} {shlex.quote(value)}"


def some_sorted(names: Iterable[str]) -> str:
    return some(sorted(names), 4)


def are_image_names(cells: list[Any]) -> bool:
    names = [cell for cell in cells if isinstance(cell, str) and extension(cell.strip()) in IMAGE_EXTENSIONS - {".npy"}]
    return len(names) > len(cells) / 2
