"""An export as the dataset that it was made of. Its rows become records again as they are read."""

import functools
import types
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...reader.decoding import as_numpy
from ...reader.opened import Dataset
from ...reader.shards import ShardFile
from ...transforms import storage
from ...transforms.errors import ImgshardError, UsageError
from ...transforms.format import protos
from ...transforms.format.dataset_json import DatasetInfo
from ...transforms.format.fields import BARE, Field, Values
from ...transforms.format.framing import Damage
from ...transforms.format.image_fields import ImageFile, read_mask
from ...transforms.format.layouts import LAYOUTS
from ...transforms.format.schema import Feature, Schema
from ...transforms.image import png
from ...transforms.storage.base import StoreError
from .columns import IMAGE_ID, OBJECTS, PICTURE, Column
from .formats import form_named
from .listing import LISTING, Listing
from .rows import Row, has_objects


def is_export(folder: str) -> bool:
    """Whether `folder` holds an export, whole or not."""
    return storage.store(folder).stat(f"{folder}/{LISTING}") is not None


def open_export(folder: str) -> Dataset:
    """Return a dataset whose shards are the export's files. They can only be walked through."""
    listing = Listing.find(folder)
    info = listing and listing.info(folder)
    if not (listing and info):
        raise UsageError(
            f"{folder} was exported from another tool's records, in no layout of ours. Name those instead."
        )
    splits: dict[str, list[ShardFile]] = {}
    for file in listing.files:
        unpack = _Unpacker(listing.format, listing.columns, info, file.split)
        shard = ShardFile(f"{folder}/{file.name}", listing.format, file.size, file.records, unpack=unpack)
        splits.setdefault(file.split, []).append(shard)
    return Dataset(folder, splits, info)


@dataclass(frozen=True, eq=False)
class _Unpacker:
    format: str
    columns: list[Column]
    info: DatasetInfo
    split: str

    def __call__(self, path: str) -> Iterator[bytes | Damage]:
        schema = self.info.schema.without(*self.info.splits[self.split].lacks)
        fields, form = LAYOUTS[self.info.layout].fields(schema), form_named(self.format)
        with storage.store(path).open(path) as file:
            try:
                for row in form.read(file, self.columns):
                    yield row if isinstance(row, bytes) else _record_of(_values_of(row, self.columns, schema), fields)
            except (ImgshardError, StoreError, MemoryError):
                raise
            except Exception as error:  # Each library has errors of its own.
                yield Damage(f"the file cannot be read from there on ({type(error).__name__}: {error})")


def _record_of(values: Values, fields: list[Field]) -> bytes:
    pieces = [piece for field in fields for piece in field.encode(values)]
    return pieces[0] if BARE in fields[0].keys else protos.example(pieces)


class _StoredPicture:
    """It stands for a picture towards the fields that write one, and keeps its file as it is."""

    def __init__(self, data: bytes, feature: Feature, unpadded_width: int | None) -> None:
        self._file, self._feature = ImageFile(data), feature
        height, width = self._file.size() or (0, 0)
        self.shape = (height, width, feature.shape[2] or 0)
        self.geometry = types.SimpleNamespace(scaled=types.SimpleNamespace(width=unpadded_width or width))

    def encode(self, *options: Any) -> tuple[bytes, str]:
        return self._file.data, "png" if self._file.data.startswith(png.MAGIC) else "jpg"

    @functools.cached_property
    def pixels(self) -> np.ndarray:
        return as_numpy("image", self._file, self._feature)


def _values_of(row: Row, columns: list[Column], schema: Schema) -> Values:
    values: Values = {"filename": ""}
    for column in columns:
        value, feature = row.get(column.name), schema.features.get(column.source)
        if value is None:
            continue
        if column.kind == PICTURE and feature and column.source == "mask":
            value = read_mask(value).astype(feature.dtype)
        elif column.kind == PICTURE and feature:
            value = _StoredPicture(value, feature, row.get("orig_width"))
        elif isinstance(value, np.ndarray) and feature and not value.size:  # Empty lists do not tell their later sides.
            value = value.reshape([own or side or 0 for own, side in zip(value.shape, feature.shape, strict=True)])
        values[column.source] = value
    if has_objects(row, columns):
        values |= _objects_of(row, values["image"].shape[:2], schema)
    return values | {"label_text": np.full(np.shape(values.get("label", 0)), "").tolist()}


def _objects_of(row: Row, size: tuple[int, int], schema: Schema) -> Values:
    lists, sides = row[OBJECTS], np.array(size, float)
    boxes = np.reshape(lists["bbox"], (-1, 2, 2))[..., ::-1].cumsum(axis=1) / sides
    values = {"boxes": boxes.reshape(-1, 4), "label": lists["category"], "source_id": row.get(IMAGE_ID) or 0}
    values |= {"area": lists["area"], "is_crowd": lists["iscrowd"], "difficult": lists["difficult"]}
    if "keypoints" in schema.features:
        values["keypoints"] = np.reshape(lists["keypoints"], (-1, 3))[:, [1, 0, 2]] / (*sides, 1)
    return values | {"masks": (read_mask(file)[..., 0] for file in lists.get("mask", ()))}
