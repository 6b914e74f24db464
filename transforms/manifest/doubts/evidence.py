"""What the checks look at, and the words that they share."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ...image.signatures import IMAGE_EXTENSIONS, extension
from ...messages import some
from ...options import SourceOptions
from ...sources.rows import Row
from ...targets.cells import Counted, as_int
from ...targets.label import Label
from ..chunk import target_key
from ..manifest import Manifest

_PICTURE_EXTENSIONS = IMAGE_EXTENSIONS - {".npy"}
_CONCLUSIVE_LEAD = 10_000  # With this many more other cells than names, a column needs no further look.
_EXCEPTIONS = 0.02  # Of the rows.


class Evidence:
    """The manifest, and what several checks want to know of it."""

    def __init__(self, manifest: Manifest, options: SourceOptions) -> None:
        self.manifest, self.options = manifest, options
        self.source, self.is_folder = manifest.notation.name, manifest.notation.is_folder

    @functools.cached_property
    def classes(self) -> tuple[str, ...]:
        """The classes that were found, where the user has said nothing about labels."""
        options, label = self.options, self.manifest.targets.get(Label.name)
        is_stated = options.pattern or options.classes or options.label_type != "auto"
        if is_stated or self.manifest.notation.class_names or not isinstance(label, Label):
            return ()
        return label.classes or ()

    @functools.cached_property
    def trial_rows(self) -> list[Row]:
        """The rows whose files may be looked up, in the source's order."""
        return [each.row for each in sorted(itertools.chain(*self.manifest.trial_rows.values()))]

    @property
    def guessed_labels(self) -> bool:
        options = self.options
        return not (options.label_column or options.pattern or options.columns or options.classes)

    @property
    def label_column(self) -> str:
        return self.manifest.chosen.get("label", "")

    def filled_cells(self, key: str) -> Iterator[Counted]:
        return (each for each in self.manifest.counted(key) if each.cell not in (None, ""))

    def nearly_every_label(self, is_so: Callable[[Any], bool]) -> bool:
        """Whether there are labels, and nearly all are so."""
        return self.nearly_all((is_so(each.cell), each.rows) for each in self.filled_cells(target_key(Label.name)))

    def nearly_every_row(self, keys: list[str], is_so: Callable[[tuple[Any, ...]], bool]) -> bool:
        """Whether these cells of nearly all usable rows are so."""
        chunks = self.manifest.chunks(keys, self.manifest.is_usable)
        rows = (cells for _, chunk in chunks for cells in zip(*map(chunk.cells, keys), strict=True))
        return self.nearly_all((is_so(cells), 1) for cells in rows)

    def nearly_all(self, answers: Iterable[tuple[bool, int]]) -> bool:
        """Each answer stands for some rows. A few slips in a long table must not silence a doubt."""
        most_exceptions = _EXCEPTIONS * self.manifest.rows
        rows_that_are = exceptions = 0
        for is_so, rows in answers:
            if is_so:
                rows_that_are += rows
                continue
            exceptions += rows
            if exceptions > most_exceptions:
                return False
        return exceptions < _EXCEPTIONS * rows_that_are

    def holds_image_names(self, key: str) -> bool:
        """Whether most of the filled cells in a column are names of pictures."""
        lead = 0
        for cell, rows, _, _ in self.filled_cells(key):
            lead += rows if is_image_name(cell) else -rows
            if lead < -_CONCLUSIVE_LEAD:
                break
        return lead > 0

    def flag_columns(self) -> list[str]:
        few_values = self.manifest.few_values
        return [name for name, values in few_values.items() if {as_int(value) for value in values} <= {-1, 0, 1}]


def some_sorted(names: Iterable[str]) -> str:
    return some(sorted(names), 4)


def is_image_name(cell: Any) -> bool:
    return isinstance(cell, str) and extension(cell.strip()) in _PICTURE_EXTENSIONS
