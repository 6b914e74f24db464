"""TensorFlow's Example and TensorProto messages, without importing TensorFlow.

The schema below is the part of example.proto, feature.proto and tensor.proto that records use. Features are a list
of entries here and a map there. The bytes are the same, but a list keeps its order, so equal records are equal bytes.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory, unknown_fields

from ..image import memory

_MESSAGES = {
    "Bytes": ["repeated bytes value 1"],
    "Floats": ["repeated float value 1"],
    "Ints": ["repeated int64 value 1"],
    "Feature": ["Bytes bytes 1", "Floats float 2", "Ints int64 3"],
    "Entry": ["string key 1", "Feature value 2"],
    "Features": ["repeated Entry feature 1"],
    "Steps": ["repeated Feature step 1"],
    "StepsEntry": ["string key 1", "Steps value 2"],
    "FeatureLists": ["repeated StepsEntry feature_list 1"],
    "Example": ["Features features 1", "FeatureLists feature_lists 2"],  # With both, it is a SequenceExample.
    "KeyedFeatures": ["repeated FeatureEntry feature 1"],  # A map, which is quicker where only some keys are wanted.
    "KeyedExample": ["KeyedFeatures features 1"],
    "Dimension": ["int64 size 1"],
    "Shape": ["repeated Dimension dim 2"],
    "Tensor": ["int32 dtype 1", "Shape shape 2", "bytes content 4"],
}
# From types.proto.
_DTYPE_IDS = {
    "float32": 1, "float64": 2, "int32": 3, "uint8": 4, "int16": 5, "int8": 6, "complex64": 8, "int64": 9,
    "bool": 10, "uint16": 17, "complex128": 18, "float16": 19, "uint32": 22, "uint64": 23,
}  # fmt: skip
_DTYPE_NAMES = {id: name for name, id in _DTYPE_IDS.items()}


class ValueList(NamedTuple):
    """What an Example holds under one key."""

    kind: str  # bytes, float or int64
    values: list[Any]


class StepList(ValueList):
    """What a SequenceExample holds under the key of a feature list. Its values are a list for each step."""

    __slots__ = ()


Example = dict[str, ValueList]


def _message_classes() -> dict[str, Any]:
    Field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="imgshard.proto", package="imgshard", syntax="proto3")
    for name, lines in _MESSAGES.items():
        fields = file.message_type.add(name=name).field
        for line in lines:
            *repeated, kind, field_name, number = line.split()
            label = Field.LABEL_REPEATED if repeated else Field.LABEL_OPTIONAL
            type = {"type": f"TYPE_{kind.upper()}"} if kind.islower() else {"type_name": kind}
            fields.add(name=field_name, number=int(number), label=label, **type)
    messages = {each.name: each for each in file.message_type}
    messages["KeyedFeatures"].nested_type.add(
        name="FeatureEntry", field=messages["Entry"].field, options={"map_entry": True}
    )
    return message_factory.GetMessages([file], pool=descriptor_pool.DescriptorPool())


_CLASSES = _message_classes()
_Example, _Features, _Tensor = (_CLASSES[f"imgshard.{name}"] for name in ("Example", "Features", "Tensor"))
_KeyedExample = _CLASSES["imgshard.KeyedExample"]
STEPS_PREFIX = "feature_lists/"  # For a feature list whose key the context has too.
_LARGE_MESSAGE = 1 << 22
_ROOM_TO_PARSE = 3  # Times a message's size: protobuf copies it into blocks that double.
_MOST_ROOM_TO_PARSE = 16  # A number of one byte becomes eight, in an array that doubles.
_LONGEST_SHARED = 12  # Bytes. Formats and most class names are shorter, and filenames longer.


def example(entries: list[bytes]) -> bytes:
    """Return the bytes of the Example that has these `entries`. A message is its fields, one after another."""
    return b"".join([_head(1, sum(map(len, entries))), *entries])


def entry(key: str, kind: str, values: Sequence[Any]) -> list[bytes]:
    """Serialize one feature, in pieces. Its `kind` is bytes, float or int64.

    An image is only framed, which saves copying it twice, and what many records share is serialized once.
    """
    if len(values) != 1 or kind == "float":  # Floats that compare equal, as 0.0 and -0.0 do, may differ.
        return [_entry(key, kind, *values)]
    (value,) = values
    if kind == "bytes" and len(value) > _LONGEST_SHARED:
        return [_framing(key, len(value)), value]
    return [_shared_entry(key, kind, value)]


def _entry(key: str, kind: str, *values: Any) -> bytes:
    features = _Features()
    holder = getattr(features.feature.add(key=key).value, kind)
    holder.SetInParent()
    holder.value.extend(values)
    return features.SerializeToString()


_shared_entry = functools.lru_cache(8192)(_entry)


@functools.lru_cache(4096)
def _framing(key: str, length: int) -> bytes:
    """Return what comes before the only value of a bytes feature."""
    framing = b""
    for field in (1, 1, 2):  # From the inside: Bytes.value, Feature.bytes, Entry.value.
        framing = _head(field, len(framing) + length) + framing
    framing = _head(1, len(name := key.encode())) + name + framing
    return _head(1, len(framing) + length) + framing


@functools.lru_cache(4096)
def _head(field: int, length: int) -> bytes:
    """Return a field's number, and its length as a varint."""
    head = [field << 3 | 2]
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length])


def _parse(message_class: Any, data: bytes, what: str) -> Any:
    """Parse a message. Where memory is short, protobuf crashes or calls it corrupt, so that is ruled out here."""
    is_large = len(data) >= _LARGE_MESSAGE
    if is_large:
        memory.require(_ROOM_TO_PARSE * len(data))
    try:
        return message_class.FromString(data)
    except message.DecodeError as error:
        if is_large and message_class is not _Tensor:
            memory.require(_MOST_ROOM_TO_PARSE * len(data))
        raise ValueError(f"it is not {what}") from error


def parse_example(record: bytes) -> Example:
    """Return what an Example or a SequenceExample holds, by key. Raises ValueError if `record` is neither."""
    parsed = _parse(_Example, record, "an Example")
    has_lists = parsed.HasField("feature_lists")
    if record and not has_lists and not parsed.HasField("features"):
        raise ValueError("it is not an Example")
    features = {}
    for item in parsed.features.feature:
        for field, holder in item.value.ListFields():
            features[item.key] = ValueList(field.name, list(holder.value))
    if has_lists:
        for item in parsed.feature_lists.feature_list:
            # The two parts may use the same key.
            key = f"{STEPS_PREFIX}{item.key}" if item.key in features else item.key
            if steps := _step_list(item.key, item.value.step):
                features[key] = steps
    return features


def parse_keys(record: bytes, kinds: dict[str, str]) -> dict[str, list[Any]]:
    """Return the values under only some keys of an Example. A key that is missing, or of another kind, has none."""
    features = _parse(_KeyedExample, record, "an Example").features.feature
    return {key: getattr(features[key], kind).value[:] for key, kind in kinds.items()}


def _step_list(key: str, steps: Any) -> StepList | None:
    """Return the steps of a feature list, or None if it has none that tells its kind."""
    kinds = {field.name for step in steps for field, _ in step.ListFields()}
    if not kinds:
        return None
    if len(kinds) > 1:
        raise ValueError(f"its feature list {key!r} mixes {' and '.join(sorted(kinds))}")
    kind = kinds.pop()
    return StepList(kind, [list(getattr(step, kind).value) for step in steps])


def holds_more_than_example(record: bytes) -> bool:
    """Whether a record that parses as an Example has other fields too, as a message of another type may."""
    return len(unknown_fields.UnknownFieldSet(_parse(_Example, record, "an Example"))) > 0


def serialize_tensor(array: np.ndarray) -> bytes:
    """Return the bytes that `tf.io.serialize_tensor` would give."""
    tensor = _Tensor(dtype=_DTYPE_IDS[array.dtype.name], content=array.tobytes())
    tensor.shape.SetInParent()
    for size in array.shape:
        tensor.shape.dim.add(size=size)
    return tensor.SerializeToString()


def parse_tensor(data: bytes) -> np.ndarray:
    """Return the array in a serialized tensor. Raises ValueError if `data` is not a whole numeric one."""
    tensor = _parse(_Tensor, data, "a serialized tensor")
    if tensor.dtype not in _DTYPE_NAMES or not tensor.HasField("shape"):
        raise ValueError("it is not a serialized tensor")
    return from_bytes(tensor.content, _DTYPE_NAMES[tensor.dtype], [dim.size for dim in tensor.shape.dim])


def from_bytes(data: bytes, dtype: str, shape: Iterable[int]) -> np.ndarray:
    """Return `data` as an array. Raises ValueError if its length does not fit `dtype` and `shape`."""
    shape = tuple(shape)
    if min(shape, default=0) < 0 or math.prod(shape) * np.dtype(dtype).itemsize != len(data):
        raise ValueError(f"its {len(data):,} bytes are not {dtype} of the shape {shape}")
    return np.frombuffer(data, dtype).reshape(shape)
