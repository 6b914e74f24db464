"""Finding the fields of records that have no dataset.json, from a sample of them."""

import contextlib
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..transforms.checks import parse_dimensions
from ..transforms.errors import DatasetError, UsageError
from ..transforms.format import protos
from ..transforms.format.fields import BARE, DTYPES, Field, Plain, Tensor
from ..transforms.format.framing import Damage, frames
from ..transforms.format.image_fields import MASK, EncodedMask
from ..transforms.format.layouts import LAYOUTS, fsns
from ..transforms.format.schema import Feature
from . import foreign_images
from .foreign_images import Example, common_shape, values_of
from .shards import ShardFile

_MOST_FILES, _MOST_RECORDS, _MOST_BYTES = 32, 4096, 64 << 20
_OBJECTS = "image/object/"
# What the reader gives, and the keys that it may come from, in order of preference.
_ROLES = {
    "label": ("image/class/label", fsns.PADDED, "label", "image/label", "labels", "class_id", "class", "target"),
    "filename": ("image/filename", "filename", "file_name", "image_name"),
    "unpadded_label": (fsns.UNPADDED,),
    "text": ("image/text",),
}


@dataclass(frozen=True)
class Hints:
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    # The dtype that is wanted. Where pixels have its size and nothing else tells, it is theirs.
    cast: str | None = None

    @classmethod
    def of(cls, shape: Any, dtype: Any, cast: Any) -> "Hints":
        plane = len(shape.lower().split("x") if isinstance(shape, str) else shape or ()) == 2
        return cls(parse_dimensions("shape", shape, "HxW" if plane else "HxWxC"), _dtype_name(dtype), _dtype_name(cast))


def _dtype_name(dtype: Any) -> str | None:
    try:
        return None if dtype is None else np.dtype(getattr(dtype, "name", dtype)).name
    except TypeError:
        raise UsageError(f"--dtype must be a type such as uint8, uint16 or float32, not {dtype!r}.") from None


@dataclass(frozen=True)
class Guess:
    layout: str
    fields: list[Field]
    record_bytes: float
    names: dict[int, bytes]  # The class names that the sample gives its ids.


def guess(shards: list[ShardFile], hints: Hints) -> Guess:
    sample, complete = _sample(shards)
    place = shards[0].path
    if not sample:
        raise DatasetError(f"{place} holds no sound record. If it is a TFRecord file, imgshard verify tells why.")
    size = max(1, sum(map(len, sample)) / len(sample))

    examples, tensors = [], []
    for record in sample:
        with contextlib.suppress(ValueError):
            examples.append(protos.parse_example(record))
            continue
        tensors.append(record)
    if len(tensors) > len(examples):
        if not (feature := _tensor_feature(tensors, complete)):
            raise UsageError(f"The records of {place} are neither Examples nor tensors. Parse them with TensorFlow.")
        return Guess("tensor", [Tensor("image", BARE, feature)], size, {})
    fields = _fields(examples, complete, hints, place)
    return Guess(_layout(examples[0], fields), fields, size, _names(examples))


def _names(examples: list[Example]) -> dict[int, bytes]:
    names: dict[int, bytes] = {}
    for example, prefix in itertools.product(examples, ("image/", _OBJECTS)):
        ids, texts = (example.get(f"{prefix}class/{key}", ("", []))[1] for key in ("label", "text"))
        names.update(zip(ids, texts, strict=False))
    return names


def _sample(shards: list[ShardFile]) -> tuple[list[bytes], bool]:
    """The first records of files from all over the list, and whether that was all of them."""
    chosen = shards[:: -(-len(shards) // _MOST_FILES)]
    sample: list[bytes] = []
    complete = len(chosen) == len(shards)
    for shard in chosen:
        room = _MOST_BYTES // len(chosen)
        for number, frame in enumerate(frames(shard.path, shard.compression)):
            if room < 0 or number * len(chosen) >= _MOST_RECORDS:
                complete = False
                break
            if isinstance(frame, Damage):
                complete = False
            else:
                sample.append(frame)
                room -= len(frame)
    return sample, complete


def _tensor_feature(values: list[Any], complete: bool) -> Feature | None:
    try:
        arrays = [protos.parse_tensor(value) for value in values]
    except (ValueError, TypeError):
        return None
    return Feature(arrays[0].dtype.name, common_shape([array.shape for array in arrays], complete), array=True)


def _fields(examples: list[Example], complete: bool, hints: Hints, place: str) -> list[Field]:
    kinds = {key: kind for example in examples for key, (kind, _) in example.items()}
    fields: list[Field] = []
    rest = sorted(kinds)
    if key := foreign_images.image_key(examples, kinds, hints.shape):
        feature = _tensor_feature(values_of(examples, key), complete)
        pixels = foreign_images.Sampled(examples, key, kinds, complete, place)
        fields.append(Tensor("image", key, feature) if feature else pixels.field(hints.shape, hints.dtype, hints.cast))
        rest.remove(key)
        if MASK in rest and all(value[25:26] == b"\0" for value in values_of(examples, MASK)):  # Grey PNGs.
            deep = any(value[24] == 16 for value in values_of(examples, MASK))
            fields.append(EncodedMask(Feature("uint16" if deep else "uint8", (None, None, 1))))
            rest.remove(MASK)
        elif "mask" in rest and (mask := foreign_images.raw_mask(examples, fields[0])):
            fields.append(mask)
            rest.remove("mask")

    names = {key: key for key in rest}
    for name, keys in _ROLES.items():
        if (found := next((key for key in keys if key in rest), None)) and name not in rest:
            names[found] = name
    pairs = list(names.items())
    if "label" not in names.values() and f"{_OBJECTS}class/label" in rest:
        pairs.append((f"{_OBJECTS}class/label", "label"))
    for key, name in pairs:
        feature = _tensor_feature(values_of(examples, key), complete) if kinds[key] == "bytes" else None
        lengths = {len(example[key][1]) if key in example else 0 for example in examples}
        if feature and lengths == {1} and fields and isinstance(fields[0], Tensor):
            fields.append(Tensor(name, key, feature))
            continue
        varies = (
            len(lengths) > 1 or lengths == {0} or key.startswith(_OBJECTS) or "/bbox/" in key or key == fsns.UNPADDED
        )
        shape = (None,) if varies else () if lengths == {1} else (min(lengths),)
        padding = -1 if name.endswith("label") and kinds[key] == "int64" else None
        fields.append(Plain(name, key, Feature(DTYPES[kinds[key]], shape), padding))
    return fields


def _layout(example: Example, fields: list[Field]) -> str:
    """Ours whose keys and kind of image these are, or else a plain description."""
    image = next((field for field in fields if "image" in field.gives), None)
    if not image:
        return "example"
    if any(key.startswith(f"{_OBJECTS}class") for key in example) and "image/class/label" not in example:
        return "detection"
    present = {(key, kind) for key, (kind, _) in example.items()}
    if present >= set(LAYOUTS["fsns"].marker):
        return "fsns"
    kinds = ((Tensor, "tensor-example"), (foreign_images.Pixels, "raw"))
    return next((name for kind, name in kinds if isinstance(image, kind)), "encoded")
