"""dataset.json: everything about a dataset that can be known without reading a record."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .. import storage
from ..errors import DatasetError, UsageError
from ..storage.base import reading
from . import documents
from .charset import Charset
from .class_weights import balanced_weights
from .documents import check, checked
from .layouts import LAYOUTS
from .names import DATASET_JSON, SHARD_NAME, STATE_FOLDER
from .schema import Feature, Schema

FORMAT_VERSION = 1

_OPTIONAL = ("mask_pixels", "repairs", "updates", "left_out", "keeps_geometry")


@dataclass(frozen=True)
class ShardInfo:
    """One shard, as it was written."""

    file: str
    records: int
    bytes: int
    sha256: str


@dataclass(frozen=True)
class SplitInfo:
    """The shards of one split, and the figures of its records."""

    records: int
    shards: list[ShardInfo]
    lacks: list[str]  # Which of label and mask this split has not, though others have.
    class_counts: dict[str, int]  # By class name, or by the label's digits.
    sizes: dict[str, dict[str, float]]  # The min, mean and max of height and width.

    @property
    def bytes(self) -> int:
        return sum(shard.bytes for shard in self.shards)


@dataclass(frozen=True)
class DatasetInfo:
    """All that dataset.json says. `path` is the dataset's folder."""

    path: str
    layout: str
    schema: Schema = field(repr=False)
    splits: dict[str, SplitInfo] = field(repr=False)
    num_classes: int | None
    compression: str
    rejected: dict[str, int] = field(repr=False)  # Rows, by reason.
    changes: dict[str, int] = field(repr=False)  # Images, by what was done to them.
    options: dict[str, Any] | None = field(repr=False)  # None if a user's own pipeline wrote the dataset.
    source: dict[str, Any] | None = field(repr=False)
    files: list[str] = field(repr=False)  # All that belongs to the dataset, beside shards and dataset.json.
    # For each split whose masks were counted, the pixels in each class.
    mask_pixels: dict[str, dict[str, int]] = field(default_factory=dict, repr=False)
    repairs: dict[str, int] = field(default_factory=dict, repr=False)  # How often each was made to an annotation.
    updates: dict[str, Any] | None = field(default=None, repr=False)  # It is None until --sync changes the dataset.
    left_out: dict[str, int] = field(default_factory=dict, repr=False)  # Rows, by --min-size and by --transform.
    keeps_geometry: bool = field(default=False, repr=False)  # Whether each record has its way back to the source.

    @property
    def records(self) -> int:
        return sum(self.counts.values())

    @property
    def counts(self) -> dict[str, int]:
        """Records in each split."""
        return {name: split.records for name, split in self.splits.items()}

    @property
    def classes(self) -> list[str] | None:
        """Class names, by id."""
        return list(self.schema.classes) if self.schema.classes else None

    @property
    def charset(self) -> Charset | None:
        return self.schema.charset

    @property
    def features(self) -> dict[str, Feature]:
        return self.schema.features

    @property
    def shards(self) -> list[ShardInfo]:
        return [shard for split in self.splits.values() for shard in split.shards]

    def class_weights(self, split: str | list[str] | None = None) -> dict[int, float]:
        """Return a weight for each class id that evens the classes out, as Keras's `class_weight` takes it.

        The labels of `split` are counted: by default those of train, or of all splits if none has that name.
        """
        counts = {name: listed.class_counts for name, listed in self.splits.items()}
        return balanced_weights(counts, split, self.schema, self.num_classes, self.path)

    def to_text(self) -> str:
        """Return the content of dataset.json."""
        document = {
            "format_version": FORMAT_VERSION,
            "layout": self.layout,
            "compression": self.compression,
            "records": self.records,
            "num_classes": self.num_classes,
            **self.schema.to_json(),
            "splits": {
                name: {**vars(split), "shards": [vars(shard) for shard in split.shards]}
                for name, split in self.splits.items()
            },
            **{name: getattr(self, name) for name in ("rejected", "changes", "options", "source", "files")},
        }
        document |= {name: getattr(self, name) for name in _OPTIONAL if getattr(self, name)}
        return json.dumps(document, indent=1, ensure_ascii=False) + "\n"


def find_info(folder: str, store: storage.Reader) -> DatasetInfo | None:
    """Read the folder's dataset.json. Return None if it has none."""
    path = f"{folder}/{DATASET_JSON}"
    with reading(path):
        data = store.read_if_there(path)
    try:
        document = None if data is None else checked(data, documents.Versioned)
        if document is None:
            return None
        if (version := document["format_version"]) <= FORMAT_VERSION:
            return as_info(document, folder)
    except ValueError as error:
        raise DatasetError(
            f"{path} is damaged, or is not imgshard's: {error}. Move it away, then run the convert command again."
        ) from error
    raise UsageError(f"{path} has format version {version}, and this is {FORMAT_VERSION}. Upgrade imgshard.")


def as_info(document: dict[str, Any], folder: str) -> DatasetInfo:
    """Raises ValueError unless every value has its type, and they agree with one another."""
    check(document, documents.DatasetJson)
    splits = {}
    for name, split in document["splits"].items():
        shards = [ShardInfo(each["file"], each["records"], each["bytes"], each["sha256"]) for each in split["shards"]]
        splits[name] = SplitInfo(split["records"], shards, split["lacks"], split["class_counts"], split["sizes"])
    required = ("num_classes", "compression", "rejected", "changes", "options", "source", "files")
    values = {key: document[key] for key in (*required, *_OPTIONAL) if key in document}
    info = DatasetInfo(folder, document["layout"], Schema.from_json(document), splits, **values)
    for fault in _contradictions(info):
        raise ValueError(fault)
    return info


def _contradictions(info: DatasetInfo) -> Iterator[str]:
    for shard in info.shards:
        if not SHARD_NAME.fullmatch(shard.file):
            yield f"{shard.file!r} is no shard's name"
    if info.layout not in LAYOUTS:
        yield f"{info.layout!r} is no layout of this release. Upgrade imgshard, if a later one wrote it"
    for name, split in info.splits.items():
        if "image" in split.lacks or "image" not in info.features:
            yield f"{name} has no images"
        if not LAYOUTS[info.layout].can_hold(info.schema.without(*split.lacks)):
            yield f"its features do not suit the {info.layout} layout"


def check_not_unfinished(folder: str, store: storage.Reader) -> None:
    """Raise DatasetError if a job has begun to write to `folder`, which has no dataset.json."""
    if STATE_FOLDER in store.names(folder):
        raise DatasetError(f"The dataset in {folder} is unfinished. Run the same convert command to finish it.")
