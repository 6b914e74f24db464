"""The file in which an export says whether it is whole, which files are its own, and what they hold."""

import dataclasses
import json
import re
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from ...reader.opened import Dataset
from ...transforms import storage
from ...transforms.errors import DatasetError
from ...transforms.format.dataset_json import DatasetInfo, ShardInfo, SplitInfo, as_info
from ...transforms.format.documents import Count, DType, checked
from ...transforms.format.layouts import LAYOUTS
from ...transforms.format.names import shard_name
from ...transforms.format.schema import Feature, Schema
from ...transforms.storage.base import reading
from .columns import ARRAY, PICTURE, Column, Columns, split_name
from .forms import Exported

LISTING = "imgshard_export.json"
DATA_FILE = re.compile(r"[\w.-]+-[0-9]{5,}\.(parquet|tar|array_record)")

_SIDE_FILE = re.compile(r"\w+\.(md|json|txt)")


class _ListingJson(TypedDict):
    format: Literal["parquet", "webdataset", "arrayrecord"]
    is_whole: bool
    files: list[tuple[str, str, Count, Count, str]]
    side_files: dict[str, list[str]]
    columns: list[tuple[str, str, Literal["picture", "array", "plain", "bytes"], DType, Count, str]]
    dataset: dict[str, Any] | None


@dataclass(frozen=True)
class Listing:
    """While it is not whole, it has both the old files and the new ones."""

    format: str
    is_whole: bool = False
    files: list[Exported] = field(default_factory=list)
    side_files: dict[str, list[str]] = field(default_factory=dict)  # The SHA-256 that each may have.
    columns: list[Column] = field(default_factory=list)
    dataset: dict[str, Any] | None = None  # The dataset.json of the records that its rows stand for.

    def to_bytes(self) -> bytes:
        return (json.dumps(vars(self), indent=1) + "\n").encode()

    @classmethod
    def find(cls, folder: str) -> "Listing | None":
        """Read the listing of `folder`. Return None if it has none."""
        path = f"{folder}/{LISTING}"
        with reading(path):
            data = storage.store(path).read_if_there(path)
        try:
            document = None if data is None else checked(data, _ListingJson)
            if document is None:
                return None
            files, columns = [Exported(*each) for each in document["files"]], map(Column._make, document["columns"])
            has_sound_names = all(DATA_FILE.fullmatch(file.name) for file in files)
            if not (has_sound_names and all(map(_SIDE_FILE.fullmatch, document["side_files"]))):
                raise ValueError("it lists a file that no export has")
            if document["dataset"]:
                as_info(document["dataset"], folder)
        except ValueError as error:
            raise DatasetError(f"{path} is damaged: {error}. Export the dataset to a new folder.") from error
        format, is_whole, side_files = (document[key] for key in ("format", "is_whole", "side_files"))
        return cls(format, is_whole, files, side_files, list(columns), document["dataset"])

    def info(self, folder: str) -> DatasetInfo | None:
        """Return what is known of the records. Raises DatasetError unless the export is whole."""
        if not self.is_whole:
            raise DatasetError(f"The export in {folder} is unfinished. Run the same export command to finish it.")
        return as_info(self.dataset, folder) if self.dataset else None


def described(
    dataset: Dataset, columns: Columns, files: list[Exported], holds_rows: bool
) -> tuple[list[Column], dict[str, Any] | None]:
    """Return the columns and the dataset of a listing. Another tool's rows are described in the nearest layout."""
    if dataset.info:
        return columns.columns, json.loads(dataset.info.to_text())
    as_ours = [column._replace(source=column.name) for column in columns.columns]
    schema, layout = _nearest_schema(columns)
    if not (holds_rows and LAYOUTS[layout].can_hold(schema)):
        return as_ours, None
    splits = {}
    for split, contents in dataset.sound_splits.items():
        lacks = [each.name for each in columns.columns if each.source not in contents.features]
        name = split_name(split, dataset)
        records = sum(file.records for file in files if file.split == name)
        as_one_shard = ShardInfo(shard_name(name, 0, 1, "none"), records, 1, "0" * 64)  # Nothing reads it.
        splits[name] = SplitInfo(records, [as_one_shard], lacks, dict.fromkeys(columns.classes or (), 0), {})
    info = DatasetInfo("", layout, schema, splits, None, "none", {}, {}, None, None, [])
    return as_ours, json.loads(info.to_text())


def _nearest_schema(columns: Columns) -> tuple[Schema, str]:
    features = {}
    for column in columns.columns:
        feature = columns.features[column.source]
        if column.kind not in (PICTURE, ARRAY) and feature.dtype not in ("string", "float64"):
            feature = dataclasses.replace(feature, dtype="float32" if "float" in feature.dtype else "int64")
        is_tensor = column.kind == ARRAY and column.name not in ("image", "mask")
        features[column.name] = dataclasses.replace(feature, array=is_tensor)
    features.pop("filename", None)
    if "keypoints" in columns.object_lists and "keypoints" in columns.features:
        features["keypoints"] = columns.features["keypoints"]
    if "mask" in columns.object_lists:
        features["masks"] = Feature("uint8", (None, None, None))
    has_files = all(each.kind == PICTURE for each in columns.columns if each.name in ("image", "mask"))
    layout = "encoded" if has_files else "tensor-example"
    if columns.object_lists:
        layout = "detection"
    return Schema(features, columns.classes), layout
