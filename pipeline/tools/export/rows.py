"""From a record to the row that is exported. No image file is decoded."""

from typing import Any

import numpy as np

from ...reader.decoding import as_numpy, as_text, image_size
from ...reader.objects import RecordObjects
from ...reader.opened import Dataset
from ...reader.records import ShardRecord
from ...transforms.format.image_fields import ImageFile
from ...transforms.format.object_fields import OBJECT_MASKS, SOURCE_ID
from ...transforms.image import png
from ..class_names import HIDDEN_LABEL, classes_in
from ..coco_objects import describe_objects
from .columns import ARRAY, BYTES, IMAGE_ID, OBJECTS, PICTURE, Column, Columns

Row = dict[str, Any]


class NotText(Exception):
    """A column that was taken for text holds other bytes. Its argument is the name that readers give it."""


def row_of(record: ShardRecord, split: str, dataset: Dataset, columns: Columns) -> Row:
    """Return each column's value: a file's bytes, an array, or what JSON could hold but for bytes."""
    values = record.values
    try:
        if columns.categories and columns.classes and "label" in values and not columns.object_lists:
            values = values | {"label": _class_ids(record, split, dataset, columns)}
        row = {each.name: _cell(values.get(each.source), each, columns) for each in columns.columns}
        return row | _with_objects(record, split, dataset, columns) if columns.object_lists else row
    except ValueError as error:
        raise record.error(error) from error


def has_objects(row: Row, columns: list[Column]) -> bool:
    """Whether a row has the lists of a picture's objects, and not just a column of that name."""
    return OBJECTS in row and all(column.name != OBJECTS for column in columns)


def _class_ids(record: ShardRecord, split: str, dataset: Dataset, columns: Columns) -> Any:
    """Another tool's label may be a name."""
    assert columns.categories
    labels = classes_in(record.values, dataset, split)
    ids = columns.categories.ids_of(labels, len(labels))
    return ids if columns.features["label"].shape else next(iter(ids), HIDDEN_LABEL)


def _cell(value: Any, column: Column, columns: Columns) -> Any:
    if value is None and column.is_class_id:
        return HIDDEN_LABEL
    if value is None or column.kind == BYTES:
        return value
    if column.kind == PICTURE:
        if isinstance(value, np.ndarray):
            return png.encode(value)
        return value.data if isinstance(value, ImageFile) else value
    if column.kind == ARRAY:
        return np.asarray(as_numpy(column.source, value, columns.features[column.source]))
    if column.dtype != "string":
        return value.tolist() if isinstance(value, np.ndarray) else value
    try:
        return [item.decode() for item in value] if column.rank else value.decode()
    except UnicodeDecodeError:
        raise NotText(column.source) from None


def _with_objects(record: ShardRecord, split: str, dataset: Dataset, columns: Columns) -> Row:
    """Return the columns of the Hub's detection sets. A box is x, y, width and height in pixels."""
    values, size = record.values, image_size(record.values["image"])
    if size is None:
        raise ValueError("its image has no size")
    lists: dict[str, list[Any]] = {name: [] for name in columns.object_lists}
    if dataset.contents(split).has_boxes:
        objects = RecordObjects(record, strict=True)
        described = list(describe_objects(objects, size[0], size[1], with_masks=False))
        lists = {name: [each.get(name, 0) for each in described] for name in columns.object_lists}
        lists["category"] = values.get("label", [])
        if columns.categories:
            lists["category"] = columns.categories.ids_of(classes_in(values, dataset, split), len(described))
        if "keypoints" in lists:
            lists["keypoints"] = [list(map(float, each.get("keypoints", ()))) for each in described]
        if "mask" in lists:
            lists["mask"] = objects.listed(OBJECT_MASKS)
    lengths = {"height": size[0], "width": size[1]}
    sides = {name: lengths[name] for name in columns.sides}
    return {IMAGE_ID: _image_id(record), **sides, OBJECTS: lists}


def _image_id(record: ShardRecord) -> int | None:
    id = record.values.get("source_id", next(iter(record.stored.get(SOURCE_ID, ())), ""))
    digits = as_text(id)
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 19 else None
