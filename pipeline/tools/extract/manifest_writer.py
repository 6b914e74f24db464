"""What `extract` writes beside the images of most datasets: a manifest with a line for each record."""

import json
from typing import Any

import numpy as np

from ...reader.decoding import as_text, image_size
from ...reader.foreign.spelling import Spelling
from ...reader.foreign.split_names import NO_SPLIT
from ...reader.opened import Dataset
from ...reader.records import ShardRecord
from ...transforms.format.fields import Values
from ...transforms.format.image_fields import ImageFile
from ...transforms.format.layouts import LAYOUTS, fsns
from ...transforms.format.schema import PICTURE, Feature
from ...transforms.options.images import MASK_DTYPES
from ..class_names import HIDDEN_LABEL, names_for_a_source
from ..json_values import as_json
from .output_folder import CHARSET, OutputFolder

MANIFEST = "manifest.jsonl"


class ManifestWriter:
    """It lists one record after another, and notes what converting them again will take."""

    names = (MANIFEST,)

    def __init__(self, folder: OutputFolder, dataset: Dataset) -> None:
        self._folder, self._dataset = folder, dataset
        self._classes = names_for_a_source(dataset.classes or [])
        self._spelling = Spelling()
        self._line_sizes: set[tuple[int, ...]] = set()  # Of the pictures of text lines.
        self._file = folder.open_text(MANIFEST)

    def image_folder(self, split: str) -> str:
        """Return where a split's images go, which is at the top for all."""
        return ""

    def add(self, record: ShardRecord, split: str, path: str) -> None:
        """List a record whose image has been saved at `path`. Its arrays are saved beside that."""
        values = record.values
        columns = {name: value for name, value in values.items() if name not in ("image", "filename")}
        if self._dataset.contents(split).has_boxes:
            del columns["boxes"]  # Their four lists are columns already.
        if _is_text_line(values):  # The text is the target, and the ids only spell it.
            self._spelling.add(as_text(values.get("text", "")), columns.pop("unpadded_label"), columns.pop("label", []))
            self._line_sizes.update(filter(None, [image_size(values["image"])]))

        row: dict[str, Any] = {"path": path}
        info = self._dataset.info
        aligned = info.schema.aligned if info else {}
        if "label" in columns and not (info and info.features["label"].array):
            label = as_json(columns.pop("label"))
            if not self._classes or label != HIDDEN_LABEL:
                row["label"] = self._named(label)
        if split != NO_SPLIT or info:
            row["split"] = split
        for name, value in columns.items():
            if isinstance(value, ImageFile | np.ndarray):
                is_picture = name == "mask" or (name in aligned and aligned[name].aligned == PICTURE)
                value = self._folder.save_beside(path, name, value, is_picture)
            row[_column_name(name, row)] = as_json(value)
        print(json.dumps(row, ensure_ascii=False), file=self._file)

    def _named(self, label: Any) -> Any:
        if isinstance(label, list):
            return [self._named(item) for item in label]
        if isinstance(label, int) and 0 <= label < len(self._classes):
            return self._classes[label]
        return label

    def close(self) -> None:
        """End the manifest."""
        self._file.close()

    def arguments(self) -> list[str]:
        """Return the arguments of `convert` that give the same images and labels, and save the files they name."""
        # A test split may lack the label.
        contents = max(self._dataset.sound_splits.values(), key=lambda contents: "label" in contents.features)
        features = contents.features
        return [
            f"{self._folder.path}/{MANIFEST}",
            "OUT",
            *self._layout_arguments(contents.layout),
            *self._folder.image_arguments(features["image"]),
            *self._label_arguments(features.get("label")),
            *self._size_arguments(),
            *_mask_arguments(features.get("mask")),
            *(f"--with={name}={name}:{feature.aligned}" for name, feature in features.items() if feature.aligned),
        ]

    def _layout_arguments(self, layout: str) -> list[str]:
        if layout not in LAYOUTS or layout == "detection":  # Detection records come here if they have no boxes.
            layout = "tensor-example" if self._folder.has_arrays else "encoded"
        return [] if layout == "encoded" else ["--layout", layout]

    def _size_arguments(self) -> list[str]:
        heights = {height for height, _ in self._line_sizes}
        if len(heights) != 1:
            return []
        height, width = min(self._line_sizes)
        return ["--size", f"{height}x{width}" if len(self._line_sizes) == 1 else f"{height}x"]

    def _label_arguments(self, label: Feature | None) -> list[str]:
        arguments = self._folder.save_classes(self._classes) if self._classes else []
        if not label:
            return [*arguments, "--label-column", "none"]  # Or a column such as category would be taken for it.
        if label.dtype == "float32" and not label.array:
            arguments += ["--label-type", "float"]
        info = self._dataset.info
        charset = info.charset if info else self._spelling.charset()
        if label.shape and charset:
            arguments += ["--charset", self._folder.save_text(CHARSET, charset.to_text())]
            arguments += ["--max-length", str(label.shape[0] or fsns.LENGTH)]
        return arguments


def _mask_arguments(mask: Feature | None) -> list[str]:
    """To state their type also says that the masks hold class indices, whatever they look like."""
    return ["--mask-dtype", mask.dtype] if mask and mask.dtype in MASK_DTYPES else []


def _column_name(name: str, row: dict[str, Any]) -> str:
    """Return what a manifest calls the column `name`. Only the names that `row` already has are taken there."""
    if name in ("column/filename", "column/image"):
        name = name.removeprefix("column/")
    return f"column/{name}" if name in row else name


def _is_text_line(values: Values) -> bool:
    lists = values.get("unpadded_label"), values.get("label", [])
    return all(isinstance(ids, list) and all(isinstance(id, int) for id in ids) for ids in lists)
