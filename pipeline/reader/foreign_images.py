"""The ways in which other tools store an image in an Example."""

import base64
import contextlib
import io
import itertools
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from ..transforms.errors import UsageError
from ..transforms.format import protos
from ..transforms.format.fields import DTYPES, Field, Key, Stored, Values, decode_raw, decode_raw_code
from ..transforms.format.image_fields import EncodedImage
from ..transforms.format.layouts import fsns
from ..transforms.format.schema import Feature, Shape
from ..transforms.image.signatures import PICTURE
from ..transforms.lazy import tf

Example = dict[str, tuple[str, list[Any]]]

_IMAGE_KEY = re.compile(r"(\w+/)?(image|img|pixels)s?([_/](encoded|raw|data|bytes|string))?|encoded|jpe?g|png", re.I)
_PREFIX = r"(\w+/)?((image|img)[_/])?"
_SHAPE_KEY = re.compile(_PREFIX + "shape", re.I)
_SIDE_KEYS = [
    re.compile(f"{_PREFIX}({names})", re.I) for names in ("height|rows|h", "width|cols|w", "depth|channels?|c")
]
_BASE64 = re.compile(rb"[A-Za-z0-9_-]+={0,2}")


def values_of(examples: list[Example], key: str) -> list[Any]:
    """The first value under `key` in each example that has one."""
    return [example[key][1][0] for example in examples if key in example and example[key][1]]


def common_shape(shapes: list[tuple[int, ...]], complete: bool) -> Shape:
    """A sample that is not everything can vouch for the channels, but not for the sides."""
    sides = [set(sizes) for sizes in zip(*shapes, strict=False)]
    last = len(sides) - 1 if len(sides) != 2 else None
    return tuple(sizes.pop() if len(sizes) == 1 and (complete or i == last) else None for i, sizes in enumerate(sides))


def image_key(examples: list[Example], kinds: dict[str, str], shape: Any) -> str | None:
    first = {key: values[0] for key in kinds if (values := values_of(examples, key))}
    is_file = {key: isinstance(value, bytes) and bool(PICTURE.match(value)) for key, value in first.items()}
    sizes = {
        key: len(v) if isinstance(v, bytes) else len(examples[0].get(key, ("", ()))[1]) for key, v in first.items()
    }
    named = [key for key in first if _IMAGE_KEY.fullmatch(key) and (kinds[key] == "bytes" or sizes[key] > 1)]
    shaped = shape or any(pattern.fullmatch(key) for key in kinds for pattern in (_SHAPE_KEY, _SIDE_KEYS[0]))
    candidates = named or [key for key in first if is_file[key]] or (list(first) if shaped else [])
    return max(sorted(candidates), key=lambda key: (key in ("image/encoded", "image"), sizes[key]), default=None)


class _AnyFile(EncodedImage):
    """GIF, BMP or WebP among the files, which `decode_jpeg` does not take."""

    def decode(self, parsed: Stored) -> Values:
        image = tf.io.decode_image(parsed[self.key], self.feature.shape[2], expand_animations=False)
        return {"image": tf.ensure_shape(image, self.feature.shape)}

    def snippet(self) -> dict[str, str]:
        return {"image": f"tf.io.decode_image(x[{self.key!r}], {self.feature.shape[2]}, expand_animations=False)"}


class Pixels(Field):
    """Samples as bytes, base64 or a list of numbers.

    Each of `sides` is a number, -1 for the one that follows from the count, or a key with a place in its list.
    """

    def __init__(self, name: str, key: str, stored: Key, feature: Feature, sides: list[Any], in_base64: bool) -> None:
        self.name, self.key, self.feature, self.sides, self.in_base64 = name, key, feature, sides, in_base64
        self.keys, self.gives = {key: stored}, {name: feature}
        self.needs: tuple[str, ...] = (key,)

    def use(self, key: str, length: int) -> None:
        self.keys[key] = Key("int64", () if length == 1 else (length,))
        self.needs += (key,)

    def shape(self, stored: Stored, listed: bool) -> list[Any]:
        def size(key: str, place: int) -> Any:
            return stored[key][place] if listed or self.keys[key].shape else stored[key]

        return [side if isinstance(side, int) else size(*side) for side in self.sides]

    def decode(self, parsed: Stored) -> Values:
        flat = parsed[self.key]
        if self.keys[self.key].kind == "bytes":
            flat = decode_raw(tf.io.decode_base64(flat) if self.in_base64 else flat, self.feature.dtype)
        return {self.name: tf.ensure_shape(tf.reshape(flat, self.shape(parsed, False)), self.feature.shape)}

    def read(self, stored: Stored) -> Values:
        values, shape = stored[self.key], self.shape(stored, True)
        if self.keys[self.key].kind != "bytes":
            data = np.array(values, self.feature.dtype).tobytes()
        else:
            data = base64.urlsafe_b64decode(values[0] + b"==") if self.in_base64 else values[0]
        if -1 in shape:
            shape[shape.index(-1)] = len(data) // max(1, -math.prod(shape) * np.dtype(self.feature.dtype).itemsize)
        return {self.name: protos.from_bytes(data, self.feature.dtype, shape)}

    def snippet(self) -> dict[str, str]:
        flat = f"x[{self.key!r}]"
        if self.keys[self.key].kind == "bytes":
            flat = f"tf.io.decode_base64({flat})" if self.in_base64 else flat
            flat = decode_raw_code(flat, self.feature.dtype)
        sides = [
            str(side) if isinstance(side, int) else f"x[{side[0]!r}]" + f"[{side[1]}]" * bool(self.keys[side[0]].shape)
            for side in self.sides
        ]
        return {self.name: f"tf.reshape({flat}, [{', '.join(sides)}])"}


@dataclass
class Sampled:
    """The values under an image's key."""

    examples: list[Example]
    key: str
    kinds: dict[str, str]
    complete: bool
    place: str

    def field(self, shape: tuple[int, ...] | None, dtype: str | None, cast: str | None) -> Field:
        values = values_of(self.examples, self.key)
        if self.kinds[self.key] == "bytes" and 2 * sum(bool(PICTURE.match(value)) for value in values) > len(values):
            return self._files(values)
        return self._pixels(shape, dtype, cast)

    def _files(self, values: list[bytes]) -> Field:
        modes, formats = set(), set()
        for value in values:
            with contextlib.suppress(Exception), Image.open(io.BytesIO(value), formats=("JPEG", "PNG")) as image:
                modes.add(image.mode)
                formats.add("deep" if image.format == "PNG" and value[24] == 16 else "plain")
                continue
            formats.add("other" if PICTURE.match(value) and value[:2] not in (b"\xff\xd8", b"\x89P") else "plain")
        channels = 1 if modes <= {"1", "L", "I;16"} and "other" not in formats else 4 if modes == {"RGBA"} else 3
        feature = Feature("uint16" if formats == {"deep"} else "uint8", (None, None, channels))
        field = (_AnyFile if "other" in formats else EncodedImage)(feature, key=self.key)
        field.keys = {self.key: Key("bytes")}
        return field

    def _stated_sides(self) -> tuple[list[Any], dict[str, int]]:
        """Where the records state each side, and the length of each key that is used."""
        lengths = {key: len(values) for key, (kind, values) in self.examples[0].items() if kind == "int64"}
        for key, length in lengths.items():
            if _SHAPE_KEY.fullmatch(key) and length > 1:
                return [(key, place) for place in range(length)] + [-1] * (length == 2), {key: length}
        keys = [next((k for k in lengths if form.fullmatch(k) and lengths[k] == 1), None) for form in _SIDE_KEYS]
        sides: list[Any] = [(key, 0) if key else -1 for key in keys]
        if fsns.UNPADDED in self.kinds and not (keys[0] or keys[2]):
            sides[2] = 3
        return sides, dict.fromkeys(filter(None, keys), 1)

    def _pixels(self, shape: tuple[int, ...] | None, dtype: str | None, cast: str | None) -> Field:
        """Exactly one reading must fit. Bytes are taken as uint8 unless a record's own figures rule that out."""
        sides, used = ([*shape, -1][:3], {}) if shape else self._stated_sides()
        kind, values = self.kinds[self.key], values_of(self.examples, self.key)
        ask = f"Give it with {'' if shape else '--shape HxWxC and '}--dtype, or {'' if shape else 'shape= and '}"
        ask += "stored_dtype= in Python."
        if sides.count(-1) > 1:
            raise UsageError(f"{self.place}: the shape of {self.key!r} is not in the records. {ask}")

        stored = Key(kind, () if kind == "bytes" else (None,))
        dtypes = [DTYPES[kind]] if kind != "bytes" else [dtype] if dtype else ["uint8", cast]
        may_be_base64 = kind == "bytes" and all(_BASE64.fullmatch(value) for value in values[:8])
        for name, in_base64 in itertools.product(filter(None, dtypes), [True, False] if may_be_base64 else [False]):
            if in_base64 and -1 in sides and len(set(values[0])) < 16:
                continue  # A flat grey picture is valid base64 too.
            field = Pixels("image", self.key, stored, Feature(name), sides, in_base64)
            for key, length in used.items():
                field.use(key, length)
            shapes = _shapes(field, self.examples)
            if shapes and (dtype or sides[-1] != -1 or not _may_be_wider(name, shapes[0][-1], values)):
                found = common_shape(shapes, self.complete or bool(shape))
                field.feature = field.gives["image"] = Feature(name, found)
                return field
        size = len(values[0]) if kind == "bytes" else len(self.examples[0][self.key][1])
        raise UsageError(
            f"{self.place}: the {size:,} {kind} of {self.key!r} fit no shape and type that is known. {ask}"
        )


def _may_be_wider(dtype: str, channels: int, values: list[Any]) -> bool:
    """Whether `channels` that no record states could as well be the bytes of a wider type."""
    if dtype != "uint8" or channels != 4:
        return channels > 4 or (dtype, channels) == ("uint8", 2)
    # Read as 32-bit numbers, opaque RGBA pixels are enormous.
    data = b"".join(values[:8])
    floats = np.abs(np.frombuffer(data, "float32", len(data) // 4))
    return bool(np.mean(floats < 1e9) > 0.95)


def _shapes(field: Pixels, examples: list[Example]) -> list[tuple[int, ...]]:
    """Empty unless most examples can be read so. The rest are for `verify` to name."""
    shapes = []
    for example in examples:
        with contextlib.suppress(ValueError, LookupError):
            shapes.append(field.read({key: values for key, (_, values) in example.items()})[field.name].shape)
    return shapes if 2 * len(shapes) >= len(examples) else []


def raw_mask(examples: list[Example], image: Field) -> Field | None:
    """One class index for each of a raw image's pixels."""
    if not isinstance(image, Pixels) or -1 in image.sides[:2] or not isinstance(values_of(examples, "mask")[0], bytes):
        return None
    for dtype in ("uint8", "uint16", "int32", "int64"):
        feature = Feature(dtype, (*image.feature.shape[:2], 1))
        mask = Pixels("mask", "mask", Key("bytes"), feature, [*image.sides[:2], 1], in_base64=False)
        mask.keys |= {key: image.keys[key] for key in image.needs[1:]}
        mask.needs += image.needs[1:]
        if _shapes(mask, examples):
            return mask
    return None
