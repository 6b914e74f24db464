"""Fields. Each owns its keys, its encoding, its parse spec and its decoding, so writer and reader cannot drift."""

import abc
import math
from typing import Any, NamedTuple

import numpy as np

from ..lazy import tf
from . import protos
from .schema import Feature, Shape

Values = dict[str, Any]  # By the names that the reader gives: image, label, filename and so on.
Stored = dict[str, Any]  # By key: lists of values, or their tensors.

BARE = ""  # The key of a record that is no Example, but one value.
WAY_BACK = "image/way_back"  # Only a record whose picture was turned, cut, scaled or padded has it.
FLOAT64_BITS = "image/float64/"  # It goes in front of a column's key. No column's own key starts with image/.

DTYPES = {"bytes": "string", "float": "float32", "int64": "int64"}  # Of the three kinds of list in an Example.
SIGNED_TWINS = {"uint32": "int32", "uint64": "int64"}  # Several of TensorFlow's ops lack these two types.


class Key(NamedTuple):
    """What the records hold under one key."""

    kind: str  # bytes, float or int64
    shape: Shape = ()  # One value, (n,) or (None,).
    in_steps: bool = False  # Whether it is a SequenceExample's feature list. `shape` is then that of one step.

    def spec(self) -> Any:
        """Return what tells TensorFlow how to parse it."""
        dtype = tf.as_dtype(DTYPES[self.kind])
        if self.in_steps and None in self.shape:
            return tf.io.VarLenFeature(dtype)
        if self.in_steps:
            return tf.io.FixedLenSequenceFeature(self.shape, dtype, allow_missing=True)
        if None in self.shape:
            return tf.io.FixedLenSequenceFeature([], dtype, allow_missing=True)
        return tf.io.FixedLenFeature(self.shape, dtype)

    def spec_code(self) -> str:
        """Return `spec` as Python source."""
        dtype = f"tf.{DTYPES[self.kind]}"
        if self.in_steps and None in self.shape:
            return f"tf.io.VarLenFeature({dtype})"
        if self.in_steps:
            return f"tf.io.FixedLenSequenceFeature({list(self.shape)}, {dtype}, allow_missing=True)"
        if None in self.shape:
            return f"tf.io.FixedLenSequenceFeature([], {dtype}, allow_missing=True)"
        return f"tf.io.FixedLenFeature({list(self.shape)}, {dtype})"


class Field(abc.ABC):
    """One thing that a record holds, such as its image, with the keys that it takes up."""

    keys: dict[str, Key]  # What the field writes.
    needs: tuple[str, ...]  # The keys that `decode` uses. Others are not parsed.
    gives: dict[str, Feature]  # What `decode` returns.
    batchable: bool = False  # Whether `decode` also takes a batch, which is several times as fast.
    padding: dict[str, Any] = {}  # noqa: RUF012  What fills a batch of mixed lengths, where not zero.
    snippet_imports: tuple[str, ...] = ()  # The lines that `snippet` needs, beside the import of TensorFlow.

    def encode(self, values: Values) -> list[bytes]:
        """Return its share of a record's bytes, in pieces."""
        raise NotImplementedError(f"{type(self).__name__} only reads.")

    def _entries(self, stored: Stored) -> list[bytes]:
        """Serialize these lists of values as an Example holds them."""
        return [piece for key, items in stored.items() for piece in protos.entry(key, self.keys[key].kind, items)]

    @abc.abstractmethod
    def decode(self, parsed: Stored) -> Values:
        """Turn parsed tensors into what the field gives, with TensorFlow ops."""

    @abc.abstractmethod
    def read(self, stored: Stored) -> Values:
        """Do as `decode` does, without TensorFlow. Raises ValueError for a record that contradicts itself."""

    @abc.abstractmethod
    def snippet(self) -> dict[str, str]:
        """Return, for each name, plain TensorFlow code that decodes it from the dict `x`."""


class Plain(Field):
    """A number, a text, or a list of them."""

    def __init__(self, name: str, key: str, feature: Feature, padding: Any = None) -> None:
        self.name, self.key, self.feature = name, key, feature
        self._kind = {dtype: kind for kind, dtype in DTYPES.items()}[feature.dtype]
        self.keys, self.needs, self.gives = {key: Key(self._kind, feature.shape)}, (key,), {name: feature}
        self.batchable = feature.fixed
        self.padding = {} if padding is None else {name: padding}

    def encode(self, values: Values) -> list[bytes]:
        value = values[self.name]
        items = list(map(_encoded, value)) if self.feature.shape else [_encoded(value)]
        return protos.entry(self.key, self._kind, items)

    def decode(self, parsed: Stored) -> Values:
        return {self.name: parsed[self.key]}

    def read(self, stored: Stored) -> Values:
        return {self.name: stored[self.key] if self.feature.shape else stored[self.key][0]}

    def snippet(self) -> dict[str, str]:
        return {self.name: f"x[{self.key!r}]"}


class Remark(Plain):
    """A value that other readers expect, and that ours has no need of."""

    def __init__(self, name: str, key: str, feature: Feature) -> None:
        super().__init__(name, key, feature)
        self.needs, self.gives, self.batchable = (), {}, True

    def decode(self, parsed: Stored) -> Values:
        return {}

    def read(self, stored: Stored) -> Values:
        return {}

    def snippet(self) -> dict[str, str]:
        return {}


class Double(Field):
    """A float64, or a list of them. An Example has no such type, so their bits are stored as integers.

    Other readers find the numbers under `key`, rounded to float32.
    """

    def __init__(self, name: str, key: str, feature: Feature) -> None:
        self.name, self.key, self.feature, self.bits_key = name, key, feature, FLOAT64_BITS + key
        self.keys = {key: Key("float", feature.shape), self.bits_key: Key("int64", feature.shape)}
        self.needs, self.gives = (self.bits_key,), {name: feature}
        self.batchable = feature.fixed

    def encode(self, values: Values) -> list[bytes]:
        numbers = np.array(values[self.name], np.float64, ndmin=1)
        return self._entries({self.key: numbers.tolist(), self.bits_key: numbers.view(np.int64).tolist()})

    def decode(self, parsed: Stored) -> Values:
        return {self.name: tf.bitcast(parsed[self.bits_key], tf.float64)}

    def read(self, stored: Stored) -> Values:
        numbers = np.array(stored[self.bits_key], np.int64).view(np.float64).tolist()
        return {self.name: numbers if self.feature.shape else numbers[0]}

    def snippet(self) -> dict[str, str]:
        return {self.name: f"tf.bitcast(x[{self.bits_key!r}], tf.float64)"}


class Tensor(Field):
    """An array as `tf.io.serialize_tensor` writes it, with its dtype and shape."""

    def __init__(self, name: str, key: str, feature: Feature) -> None:
        self.name, self.key, self.feature = name, key, feature
        self.keys, self.needs, self.gives = {key: Key("bytes")}, (key,), {name: feature}
        self.batchable = feature.fixed

    def encode(self, values: Values) -> list[bytes]:
        tensor = protos.serialize_tensor(as_array(values[self.name], self.feature))
        return [tensor] if self.key == BARE else protos.entry(self.key, "bytes", [tensor])

    def decode(self, parsed: Stored) -> Values:
        return {self.name: decode_tensor(parsed[self.key], self.feature)}

    def read(self, stored: Stored) -> Values:
        array = protos.parse_tensor(stored[self.key][0])
        if (array.dtype.name, array.ndim) != (self.feature.dtype, len(self.feature.shape)):
            raise ValueError(f"its {self.name} is {array.dtype} {list(array.shape)}, where {self.feature} should be")
        return {self.name: array}

    def snippet(self) -> dict[str, str]:
        serialized = "x" if self.key == BARE else f"x[{self.key!r}]"
        return {self.name: f"tf.io.parse_tensor({serialized}, tf.{self.feature.dtype})"}


class RawArray(Field):
    """An array's bytes in row-major order. Its shape is the list under `shape_key`."""

    def __init__(self, name: str, key: str, feature: Feature, shape_key: str) -> None:
        self.name, self.key, self.feature, self.shape_key = name, key, feature, shape_key
        self.keys = {key: Key("bytes"), shape_key: Key("int64", (len(feature.shape),))}
        self.needs, self.gives = (key,) if feature.fixed else (key, shape_key), {name: feature}
        self.batchable = feature.fixed

    def encode(self, values: Values) -> list[bytes]:
        array = as_array(values[self.name], self.feature)
        return self._entries({self.key: [array.tobytes()], self.shape_key: array.shape})

    def shape(self, stored: Stored) -> Any:
        return stored[self.shape_key]

    def decode(self, parsed: Stored) -> Values:
        flat = decode_raw(parsed[self.key], self.feature.dtype)
        if self.feature.fixed:
            return {self.name: unflatten(flat, self.feature.shape)}
        return {self.name: tf.ensure_shape(tf.reshape(flat, self.shape(parsed)), self.feature.shape)}

    def read(self, stored: Stored) -> Values:
        return {self.name: protos.from_bytes(stored[self.key][0], self.feature.dtype, self.shape(stored))}

    def shape_code(self) -> str:
        return f"x[{self.shape_key!r}]"

    def snippet(self) -> dict[str, str]:
        shape = list(self.feature.shape) if self.feature.fixed else self.shape_code()
        flat = decode_raw_code(f"x[{self.key!r}]", self.feature.dtype)
        return {self.name: f"tf.reshape({flat}, {shape})"}


def _encoded(value: Any) -> Any:
    return value.encode("utf-8", "backslashreplace") if isinstance(value, str) else value


def checked_values(key: str, spec: Key, held: protos.ValueList | None) -> list[Any]:
    """Return the values under `key`, if they are of the kind and number that `spec` asks for."""
    wanted = spec.shape[0] if spec.shape else 1
    if held is None:
        if spec.in_steps or wanted is None:
            return []
        raise ValueError(f"it has nothing under {key!r}, where {wanted} {spec.kind} should be")
    if isinstance(held, protos.StepList) != spec.in_steps:
        raise ValueError(f"it has {'no' if spec.in_steps else 'a'} feature list under {key!r}, unlike other records")
    for values in held.values if spec.in_steps else [held.values]:
        if held.kind != spec.kind or wanted not in (None, len(values)):
            found = f"{len(values)} {held.kind} values"
            raise ValueError(f"it has {found} under {key!r}, where {wanted or 'some'} {spec.kind} should be")
    return held.values


def needed_keys(fields: list[Field]) -> dict[str, Key]:
    """Return the keys that must be parsed to decode `fields`."""
    return {key: field.keys[key] for field in fields for key in field.needs}


def features_of(fields: list[Field]) -> dict[str, Feature]:
    """Return all that `fields` give, by name."""
    return {name: feature for field in fields for name, feature in field.gives.items()}


def as_array(value: Any, feature: Feature) -> np.ndarray:
    """Pictures and arrays have their own dtype. Python's numbers take the feature's."""
    value = getattr(value, "pixels", value)
    return value if isinstance(value, np.ndarray) else np.asarray(value, feature.dtype)


def decode_raw(data: Any, dtype: str) -> Any:
    """Do as `tf.io.decode_raw` does, for the types that it lacks too."""
    if dtype in SIGNED_TWINS:
        return tf.bitcast(tf.io.decode_raw(data, SIGNED_TWINS[dtype]), dtype)
    return tf.io.decode_raw(data, dtype)


def decode_raw_code(data: str, dtype: str) -> str:
    """Return `decode_raw` as Python source."""
    if dtype in SIGNED_TWINS:
        return f"tf.bitcast(tf.io.decode_raw({data}, tf.{SIGNED_TWINS[dtype]}), tf.{dtype})"
    return f"tf.io.decode_raw({data}, tf.{dtype})"


def unflatten(flat: Any, shape: Shape) -> Any:
    """Give the last axis of one record's values, or of a batch's, a fixed `shape`."""
    return tf.reshape(flat, shape if flat.shape.rank == 1 else (tf.shape(flat)[0], *shape))


def tensor_content(serialized: Any, feature: Feature, start: int, length: int) -> Any:
    """Bytes of a fixed-shape tensor's content, which ends its proto. Cutting them out is quicker than parsing."""
    total = math.prod(feature.shape) * np.dtype(feature.dtype).itemsize  # type: ignore[arg-type]
    return tf.strings.substr(serialized, tf.constant(start - total, tf.int64), tf.constant(length, tf.int64))


def decode_tensor(serialized: Any, feature: Feature) -> Any:
    """Parse one serialized tensor, or a batch of them that have a fixed shape."""
    if serialized.shape.rank == 0:
        return tf.ensure_shape(tf.io.parse_tensor(serialized, feature.dtype), feature.shape)
    length = math.prod(feature.shape) * np.dtype(feature.dtype).itemsize  # type: ignore[arg-type]
    return unflatten(decode_raw(tensor_content(serialized, feature, 0, length), feature.dtype), feature.shape)


def label_padding(label: Feature) -> dict[str, Any]:
    """Class ids are padded with -1, since 0 is a class."""
    return {"label": -1} if label.dtype == "int64" and not label.array else {}


def value_field(name: str, key: str, feature: Feature) -> Field:
    """Return the field for a label or another column."""
    if feature.array:
        return Tensor(name, key, feature)
    if feature.dtype == "float64":
        return Double(name, key, feature)
    return Plain(name, key, feature, label_padding(feature).get(name))
