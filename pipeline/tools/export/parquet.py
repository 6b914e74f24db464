"""Parquet as Hugging Face's `datasets` reads it, with its features in the schema's metadata."""

import json
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from ...reader.records import ShardRecord
from ..class_names import ClassLabel, distinct_names
from ..copying import as_npy, from_npy
from .columns import ARRAY, BYTES, IMAGE_ID, OBJECTS, PICTURE, Column, Columns
from .forms import Exported, Form
from .rows import Row, has_objects

_ROWS_OF_A_GROUP = 100  # The Hub's viewer wants no more pictures than that.
_BYTES_OF_A_GROUP = 1 << 25


class _Type(NamedTuple):
    """A column's type, in Arrow's terms and in those of `datasets`."""

    arrow: Any
    feature: dict[str, Any]

    @classmethod
    def value(cls, dtype: str) -> "_Type":
        return cls(pa.type_for_alias(dtype), {"_type": "Value", "dtype": dtype})

    def in_lists(self, depth: int = 1) -> "_Type":
        if not depth:
            return self
        return _Type(pa.list_(self.arrow), {"_type": "Sequence", "feature": self.feature}).in_lists(depth - 1)


_IMAGE = _Type(pa.struct({"bytes": pa.binary(), "path": pa.string()}), {"_type": "Image"})


class Parquet(Form):
    ending = "parquet"

    def identity(self, columns: Columns) -> object:
        return [(name, each.feature) for name, each in _types(columns).items()]

    def write(self, file: IO[bytes], items: Iterator[tuple[ShardRecord, Row]], columns: Columns, key: str) -> None:
        types = _types(columns)
        features = {"info": {"features": {name: each.feature for name, each in types.items()}}}
        schema = pa.schema({name: each.arrow for name, each in types.items()}, {"huggingface": json.dumps(features)})
        # Packing image files, or looking for equal ones, would only take time.
        files = {f"{each.name}.bytes" for each in columns.columns if each.kind == PICTURE}
        others = [name for name in _leaves(schema) if name not in files]
        settings = {"use_dictionary": others, "write_statistics": others, "write_page_checksum": True}
        compression = dict.fromkeys(others, "snappy") | dict.fromkeys(files, "none")
        with pyarrow.parquet.ParquetWriter(file, schema, compression=compression, **settings) as writer:
            for rows in _in_groups(items):
                writer.write_batch(pa.record_batch(_as_arrays(rows, columns, schema), schema=schema))

    def read(self, file: IO[bytes], columns: list[Column]) -> Iterator[Row]:
        table = pyarrow.parquet.ParquetFile(file, page_checksum_verification=True)
        arrays = {each.name for each in columns if each.kind == ARRAY and "complex" not in each.dtype}
        for group in map(table.read_row_group, range(table.num_row_groups)):
            for number, row in enumerate(group.drop_columns(list(arrays)).to_pylist()):
                row |= {name: group[name].slice(number, 1).combine_chunks() for name in arrays}
                for column in columns:
                    row[column.name] = _as_written(row[column.name], column)
                if has_objects(row, columns) and "mask" in row[OBJECTS]:
                    row[OBJECTS]["mask"] = [mask["bytes"] for mask in row[OBJECTS]["mask"]]
                yield row

    def how_to_read(self, folder: str, files: list[Exported]) -> str:
        return f"datasets.load_dataset({json.dumps(folder, ensure_ascii=False)})"


def _types(columns: Columns) -> dict[str, _Type]:
    labels = [ClassLabel(name, id) for id, name in enumerate(columns.classes or ())]
    names = distinct_names(labels)
    class_id = _Type.value("int64")
    if labels:
        class_id = _Type(pa.int64(), {"_type": "ClassLabel", "names": [names[label] for label in labels]})

    types = {}
    for column in columns.columns:
        if column.kind == PICTURE:
            types[column.name] = _IMAGE
        elif "complex" in column.dtype:  # Arrow has no such numbers, so the cell is a .npy file.
            types[column.name] = _Type.value("binary")
        elif _is_class(column, columns):
            types[column.name] = class_id.in_lists(column.rank)
        else:
            types[column.name] = _Type.value("binary" if column.kind == BYTES else column.dtype).in_lists(column.rank)
    if columns.object_lists:
        types |= dict.fromkeys((IMAGE_ID, *columns.sides), _Type.value("int64"))
        types[OBJECTS] = _objects_type(columns.object_lists, class_id)
    return types


def _objects_type(names: tuple[str, ...], class_id: _Type) -> _Type:
    """Return the type of a structure that has a list under each of `names`, with an item for each object."""
    number, flag = _Type.value("float64"), _Type.value("int64")
    items = {
        "bbox": number.in_lists(),
        "category": class_id,
        "area": number,
        "iscrowd": flag,
        "difficult": flag,
        "keypoints": number.in_lists(),
        "mask": _IMAGE,
    }
    lists = {name: items[name].in_lists() for name in names}
    arrow = pa.struct({name: each.arrow for name, each in lists.items()})
    return _Type(arrow, {name: each.feature for name, each in lists.items()})


def _is_class(column: Column, columns: Columns) -> bool:
    return bool(columns.classes) and column.source == "label" and column.kind != ARRAY


def _leaves(schema: Any) -> list[str]:
    """Return the paths by which Parquet knows the columns."""

    def below(path: str, type: Any) -> list[str]:
        if pa.types.is_list(type):
            return below(f"{path}.list.element", type.value_type)
        if pa.types.is_struct(type):
            return [leaf for field in type for leaf in below(f"{path}.{field.name}", field.type)]
        return [path]

    return [leaf for field in schema for leaf in below(field.name, field.type)]


def _in_groups(items: Iterator[tuple[ShardRecord, Row]]) -> Iterator[list[Row]]:
    rows, size = [], 0
    for record, row in items:
        rows.append(row)
        size += len(record.data)
        if len(rows) == _ROWS_OF_A_GROUP or size >= _BYTES_OF_A_GROUP:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def _as_arrays(rows: list[Row], columns: Columns, schema: Any) -> list[Any]:
    cells = {name: [row[name] for row in rows] for name in schema.names}
    for column in columns.columns:
        own, type = cells[column.name], schema.field(column.name).type
        if column.kind == PICTURE:
            cells[column.name] = [data and {"bytes": data} for data in own]
        elif "complex" in column.dtype:
            cells[column.name] = [None if array is None else as_npy(array) for array in own]
        elif column.kind == ARRAY:
            cells[column.name] = pa.concat_arrays([_nested(array, type) for array in own])
    if "mask" in columns.object_lists:
        cells[OBJECTS] = [lists | {"mask": [{"bytes": data} for data in lists["mask"]]} for lists in cells[OBJECTS]]
    return [pa.array(cells[field.name], field.type) for field in schema]


def _nested(array: np.ndarray | None, type: Any) -> Any:
    """Return an Arrow array whose one item is `array`, as lists within lists."""
    if array is None:
        return pa.nulls(1, type)
    items = pa.array(array.ravel())
    for axis in reversed(range(array.ndim)):
        count = int(np.prod(array.shape[:axis]))
        items = pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32) * array.shape[axis], items)
    return items


def _as_written(cell: Any, column: Column) -> Any:
    if cell is None or column.kind not in (PICTURE, ARRAY):
        return cell
    if column.kind == PICTURE:
        return cell["bytes"]
    if isinstance(cell, bytes):
        return from_npy(cell)
    if cell.null_count:
        return None
    shape = []
    for _ in range(column.rank):
        items = cell.flatten()
        shape.append(len(items) // max(1, len(cell)))
        cell = items
    return cell.to_numpy(zero_copy_only=False).reshape(shape)
