"""What `extract` writes so that Hugging Face's `imagefolder` finds the labels and the texts."""

import json
import posixpath

from ...reader.decoding import as_text
from ...reader.opened import Dataset
from ...reader.records import ShardRecord
from ..class_names import classes_in
from ..json_values import as_json
from .output_folder import METADATA, OutputFolder


class MetadataWriter:
    """Each folder of images gets its own list, since `imagefolder` sees only the folders of one split at a time."""

    def __init__(self, folder: OutputFolder, dataset: Dataset) -> None:
        self._folder, self._dataset = folder, dataset
        features = [contents.features for contents in dataset.sound_splits.values()]
        self._label = next((each["label"] for each in features if "label" in each), None)
        self._has_text = any("text" in each for each in features)

    def add(self, record: ShardRecord, split: str, path: str) -> None:
        """List a record whose image has been saved at `path`."""
        below, name = posixpath.split(path)
        line: dict[str, object] = {"file_name": name, "split": split}
        if self._has_text:
            line["text"] = as_text(record.values.get("text", ""))
        if self._label and "unpadded_label" not in record.values:
            line["label"] = self._label_of(record, split)
        self._folder.append_line(posixpath.join(below, METADATA), json.dumps(line))

    def _label_of(self, record: ShardRecord, split: str) -> object:
        """Return the names of a record's classes, or else its numbers. An empty one stands for none."""
        assert self._label
        if not self._dataset.classes:
            return as_json(record.values.get("label"))
        names = [label.name for label in classes_in(record.values, self._dataset, split)]
        return names if self._label.shape else "".join(names)
