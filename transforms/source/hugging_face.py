"""Parquet as Hugging Face writes it: labels are ids, and the names of the classes are in the schema's metadata."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from .. import storage
from ..options import SourceOptions
from ..targets.cells import as_name
from .parquet import Parquet
from .rows import Row
from .tables import Names

_NO_LABEL = -1


class HuggingFaceParquet(Parquet):
    """A Parquet file that has no such metadata is read as any other."""

    form = "a Parquet table"

    def __init__(self, path: str, root: str, options: SourceOptions, wants_text: bool) -> None:
        super().__init__(path, root, options, wants_text)
        self._classes_by_column = _class_labels(path)

    def _choose_columns(self, names: Names) -> None:
        super()._choose_columns(names)
        if classes := self._classes_by_column.get(self.chosen.get("label", "")):
            self.class_names, self.form = classes, "a Parquet table, with Hugging Face's class names"

    def _rows(self) -> Iterator[Row]:
        for row in super()._rows():
            if self.class_names and row.targets.get("label") in (_NO_LABEL, [_NO_LABEL]):
                row = row._replace(targets={**row.targets, "label": None})
            yield row


def _class_labels(path: str) -> dict[str, Names]:
    """Return the class names of each column that is a ClassLabel, or a list of them."""
    import pyarrow.parquet

    try:
        with storage.store(path).open(path) as file:
            metadata = pyarrow.parquet.read_schema(file).metadata or {}
        features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features") or {}
        return {column: names for column, feature in features.items() if (names := _class_names(feature))}
    except (pa.ArrowException, OSError, ValueError, AttributeError, TypeError):
        return {}  # If the file is damaged, reading its rows will say so.


def _class_names(feature: Any) -> Names:
    if isinstance(feature, list):
        return _class_names(feature[0]) if feature else ()
    if feature.get("_type") == "ClassLabel":
        return tuple(map(as_name, feature.get("names") or ()))
    return _class_names(feature["feature"]) if "feature" in feature else ()
