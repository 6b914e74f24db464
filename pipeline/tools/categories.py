"""The classes of all splits, with an id for each. Another tool's records are read through once to find theirs."""

import collections

from ..reader.opened import Dataset
from ..transforms.format.names import unused_class
from .class_names import ClassLabel, distinct_names
from .inspect.counting import count_split


class Categories:
    """`names` has them by id. The ids that a detection dataset of ours does not use are not among them."""

    def __init__(self, dataset: Dataset) -> None:
        self._ids_by_name: dict[str, int] = {}  # For records that have only names.
        if dataset.info:
            ids = dataset.info.schema.class_ids
            self.names = {id: name for name, id in ids.items() if id and name != unused_class(id)}
        else:
            self.names = self._names_in_records(dataset)

    def _names_in_records(self, dataset: Dataset) -> dict[int, str]:
        """Of several names for one id the commonest wins."""
        counts = collections.Counter[ClassLabel]()
        for split in dataset.splits:
            counts += count_split(dataset, split, pixels=False).classes
        by_id = {label.id: label for label, _ in reversed(counts.most_common()) if label.id is not None}
        names = {label.id: name for label, name in distinct_names(by_id.values()).items() if label.id is not None}

        self._ids_by_name = {name: id for id, name in names.items()}
        unnumbered = sorted({label.name for label in counts if label.id is None} - self._ids_by_name.keys())
        has_objects = any(contents.is_detection for contents in dataset.sound_splits.values())
        for id, name in enumerate(unnumbered, start=max(names, default=0 if has_objects else -1) + 1):
            names[id], self._ids_by_name[name] = name, id
        return names

    def ids_of(self, labels: list[ClassLabel], boxes: int) -> list[int | None]:
        """Return the category of each box. They have none if the labels are not one for each."""
        if len(labels) != boxes:
            return [None] * boxes
        return [self._ids_by_name[label.name] if label.id is None else label.id for label in labels]
