"""Parquet as Hugging Face writes it: labels are ids, and the names of the classes are in the schema's metadata."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ...targets.cells import as_name
from ..rows import Row
from .base import Names
from .parquet import Parquet

_NO_LABEL = -1


class HuggingFaceParquet(Parquet):
    """A Parquet file that has no such metadata is read as any other."""

    form = "a Parquet table"
    _classes_by_column: Mapping[str, Names] = {}

    def read_metadata(self, metadata: dict[bytes, bytes]) -> None:
        self._classes_by_column = _class_labels(metadata)

    def _choose_columns(self, names: Names) -> None:
        super()._choose_columns(names)
        if classes := self._classes_by_column.get(self.chosen.get("label", "")):
            self.class_names, self.form = classes, "a Parquet table, with Hugging Face's class names"

    def _rows(self) -> Iterator[Row]:
        for row in super()._rows():
            if self.class_names and row.targets.get("label") in (_NO_LABEL, [_NO_LABEL]):
                row = row._replace(targets={**row.targets, "label": None})
            yield row


def _class_labels(metadata: dict[bytes, bytes]) -> dict[str, Names]:
    """Return the class names of each column that is a ClassLabel, or a list of them."""
    try:
        features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features") or {}
        return {column: names for column, feature in features.items() if (names := _class_names(feature))}
    except (ValueError, AttributeError, TypeError):
        return {}


def _class_names(feature: Any) -> Names:
    if isinstance(feature, list):
        return _class_names(feature[0]) if feature else ()
    if feature.get("_type") == "ClassLabel":
        return tuple(map(as_name, feature.get("names") or ()))
    return _class_names(feature["feature"]) if "feature" in feature else ()
