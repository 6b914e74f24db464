"""Parquet as Hugging Face writes it: labels are ids, and the names of the classes are in the schema's metadata."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...json_text import parse_json
from ...messages import as_typed, some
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

    def _choose_columns(self, cells: dict[str, Any]) -> None:
        super()._choose_columns(cells)
        labels = [name for name in cells if name in self._classes_by_column and name not in self.chosen.values()]
        if labels and "label" not in self.chosen and not self.options.label_column:
            self.chosen["label"] = labels[0]
            if labels[1:]:
                ways_out = ", or ".join(f"add {as_typed('--label-column', name)}" for name in labels)
                self.doubt(f"{self.name} has classes in {some(map(repr, labels))}. Choose the label: {ways_out}.")
        if classes := self._classes_by_column.get(self.chosen.get("label", "")):
            self.class_names, self.form = classes, "a Parquet table, with Hugging Face's class names"

    def classes_of(self, column: str) -> Names:
        return self._classes_by_column.get(column, ())

    def _rows(self) -> Iterator[Row]:
        for row in super()._rows():
            if self.class_names and row.targets.get("label") in (_NO_LABEL, [_NO_LABEL]):
                row = row._replace(targets={**row.targets, "label": None})
            yield row


def _class_labels(metadata: dict[bytes, bytes]) -> dict[str, Names]:
    """Return the class names of each column that is a ClassLabel, or a list of them."""
    try:
        features = parse_json(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features") or {}
        return dict(_class_names(features, ""))
    except (ValueError, AttributeError, TypeError, IndexError):
        return {}


def _class_names(feature: Any, column: str) -> Iterator[tuple[str, Names]]:
    """A field of a structure is called as in objects/category."""
    if isinstance(feature, list) or (column and isinstance(feature.get("_type"), str) and "feature" in feature):
        yield from _class_names(feature[0] if isinstance(feature, list) else feature["feature"], column)
    elif feature.get("_type") == "ClassLabel":
        if names := tuple(map(as_name, feature.get("names") or ())):
            yield column, names
    elif "_type" not in feature:
        for name, field in feature.items():
            yield from _class_names(field, f"{column}/{name}" if column else name)
