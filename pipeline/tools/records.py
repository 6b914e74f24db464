"""Records as plain Python values."""

import base64
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..reader.foreign.fields import Clip
from ..reader.opened import Dataset
from ..reader.shards import ShardFile
from ..transforms.errors import DatasetError, UsageError
from ..transforms.format import framing, protos
from ..transforms.format.fields import BARE, Field, Stored, Values, checked_values, features_of
from ..transforms.format.image_fields import ImageFile
from ..transforms.format.memory import needing_memory

_MOST_CHANNELS = 4


class RecordReader:
    """It reads records as TensorFlow would with some fields, but without TensorFlow."""

    def __init__(self, fields: list[Field]) -> None:
        self._fields = fields
        self._keys = {key: spec for field in fields for key, spec in field.keys.items()}
        self.other_keys: set[str] = set()  # Those that the records so far have had, and that no field reads.

    def read(self, record: bytes) -> Values:
        """Return the values of `record`. Raises ValueError if TensorFlow could not parse it."""
        return self.values(self.stored(record))

    def stored(self, record: bytes) -> Stored:
        """Return the lists of `record` by key. Raises ValueError if they are not as the fields expect."""
        if not self._fields or BARE in self._keys:
            return {BARE: [record]}
        example = protos.parse_example(record)
        self.other_keys |= example.keys() - self._keys.keys()
        stored = {key: held.values for key, held in example.items() if not isinstance(held, protos.StepList)}
        for key, spec in self._keys.items():
            stored[key] = checked_values(key, spec, example.get(key))
        return stored

    def values(self, stored: Stored) -> Values:
        """Return what the fields make of a record's lists. Raises ValueError if those contradict each other."""
        return {name: value for field in self._fields for name, value in field.read(stored).items()}

    def read_or_refuse(self, record: bytes, shard: ShardFile, number: int) -> Values:
        """Do as `read` does, but raise a DatasetError that names the record."""
        try:
            return self.read(record)
        except ValueError as error:
            raise DatasetError(f"{shard.path}, record {number}: {error}. Run imgshard verify for more.") from error


def read_all(shards: Iterable[ShardFile], fields: list[Field]) -> Iterator[Values]:
    """Yield the values of every record, and raise DatasetError at the first fault."""
    reader = RecordReader(fields)
    for shard in shards:
        with needing_memory(shard.path):
            for number, record in enumerate(framing.records(shard.path, shard.compression)):
                yield reader.read_or_refuse(record, shard, number)


def require_images(dataset: Dataset) -> None:
    """Raise UsageError unless an image is known in the records of every split."""
    for split in dataset.splits:
        if "image" not in features_of(dataset.decodable_fields(split)):
            raise UsageError(f"No image was found in {dataset.path}. Give --image-key, or --shape for raw pixels.")


def as_text(value: Any) -> str:
    """Return a value for people to read. Bytes that are no UTF-8 are spelt out."""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def as_json(value: Any) -> Any:
    """Return a value as JSON can hold it. Bytes that are not text become base64."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list):
        return list(map(as_json, value))
    if isinstance(value, complex):
        return str(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return base64.b64encode(value).decode()
    return value


def image_files(image: Any) -> list[ImageFile]:
    """Return the files that hold a record's image: one, one for each frame, or none if it is an array."""
    if isinstance(image, Clip):
        return image.frames
    return [image] if isinstance(image, ImageFile) else []


def image_size(image: Any) -> tuple[int, ...] | None:
    """Return an image's height and width without decoding it, or None if they are not certain.

    They come from the image itself, since what a record states beside it may be wrong.
    """
    if files := image_files(image):
        return files[0].size()
    if image is None or image.ndim not in (2, 3):
        return None
    if image.ndim == 3 and image.shape[0] <= _MOST_CHANNELS < image.shape[2]:
        return None  # The channels may come first.
    return image.shape[:2]
