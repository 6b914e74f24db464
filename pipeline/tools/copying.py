"""What `extract` and `export` share: reading every record of a dataset, and making files of its arrays."""

import contextlib
import hashlib
import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..reader.datasets import open_dataset
from ..reader.opened import Dataset
from ..reader.records import RecordReader, ShardRecord
from ..reader.shards import ShardFile
from ..reader.versions import check_sizes
from ..transforms.errors import ConversionError, DatasetError
from ..transforms.format.fields import Field
from ..transforms.format.memory import needing_memory
from ..transforms.messages import warn


def open_to_copy(path: Any, shape: Any, dtype: Any, label_key: str | None, image_key: str | None) -> Dataset:
    """Open a dataset whose shards are all there and hold images, and say how another tool's are understood."""
    dataset = open_dataset(path, shape, dtype, label_key=label_key, image_key=image_key)
    check_sizes(dataset.shards)
    for split in dataset.splits:
        dataset.contents(split).check_has_image()
    for doubt in dict.fromkeys(doubt for split in dataset.splits for doubt in dataset.contents(split).doubts):
        warn(doubt)
    return dataset


def all_records(shard: ShardFile, fields: list[Field]) -> Iterator[ShardRecord]:
    """Yield each record with all its keys. Raises DatasetError at a fault, or if the shard is not the listed one."""
    digest = hashlib.sha256()
    yield from RecordReader(fields, all_keys=True).checked_records(shard, tap=digest.update if shard.sha256 else None)
    if shard.sha256 not in (None, digest.hexdigest()):
        raise DatasetError(f"{shard.path} has changed since it was listed. Run imgshard verify, then try again.")


@contextlib.contextmanager
def copying(dataset: Dataset, folder: str, way_out: str) -> Iterator[None]:
    """Explain a failure to fill `folder`."""
    try:
        with needing_memory(dataset.path):
            yield
    except OSError as error:
        raise ConversionError(f"Cannot write {error.filename or folder}: {error.strerror}. {way_out}") from error


def as_npy(array: np.ndarray) -> bytes:
    """Return the .npy file of an array."""
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def from_npy(data: bytes) -> np.ndarray:
    """Return the array of a .npy file. Nothing is unpickled."""
    return np.load(io.BytesIO(data), allow_pickle=False)
