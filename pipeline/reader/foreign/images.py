"""Finding out how another tool has stored an image and its mask."""

import contextlib
import io
import itertools
import re
from typing import Any

import numpy as np
from PIL import Image

from ...transforms.errors import UsageError
from ...transforms.format import protos
from ...transforms.format.fields import DTYPES, Field, Key, Tensor
from ...transforms.format.image_fields import EncodedImage, ImageFile
from ...transforms.format.layouts import fsns
from ...transforms.format.schema import Feature
from ...transforms.image.signatures import PICTURE
from . import keys as foreign_keys
from .examples import Examples, common_shape
from .fields import (
    FROM_COUNT,
    PNG_BIT_DEPTH,
    PNG_COLOUR_TYPE,
    PNG_GREY,
    PNG_PALETTE,
    AnyFile,
    Bands,
    Frames,
    Pixels,
    PngMask,
    Side,
    StatedSide,
)
from .hints import Hints

_BASE64 = re.compile(rb"[A-Za-z0-9_-]+={0,2}")
_VALUES_STUDIED = 8  # For the tests that look at every byte, or at every frame.


def image_field(examples: Examples, keys: list[str], hints: Hints) -> Field:
    """Return the field for the image under `keys`. Raises UsageError if the records and `hints` do not settle it."""
    if len(keys) > 1:
        return _bands(examples, keys, hints)
    key = keys[0]
    if examples.holds_files(key):
        field = _files(key, [value for value in examples.firsts(key) if value])
        return field if examples.is_single(key) else Frames(field, key in examples.step_keys)
    if feature := tensor_feature(examples.firsts(key), examples.complete):
        return Tensor("image", key, feature)
    return _pixels(examples, key, hints)


def tensor_feature(values: list[Any], complete: bool) -> Feature | None:
    """Describe `values` if most are serialized tensors. The others are for `verify` to name."""
    arrays = []
    for value in values:
        with contextlib.suppress(ValueError, TypeError):
            arrays.append(protos.parse_tensor(value))
    if 2 * len(arrays) <= len(values):
        return None
    return Feature(arrays[0].dtype.name, common_shape([array.shape for array in arrays], complete), array=True)


def frames_differ_in_size(examples: Examples, key: str) -> bool:
    """Whether the image files that one record lists under `key` could not be stacked."""
    sizes = ({ImageFile(file).size() for file in files} - {None} for files in examples.lists(key)[:_VALUES_STUDIED])
    return any(len(of_one_record) > 1 for of_one_record in sizes)


def _files(key: str, files: list[bytes]) -> EncodedImage:
    """Return the field that decodes all of `files` without loss."""
    modes, is_deep = set(), set()
    has_other_format = False
    for file in files:
        try:
            with Image.open(io.BytesIO(file), formats=("JPEG", "PNG")) as image:
                modes.add(image.mode)
                is_deep.add(image.format == "PNG" and file[PNG_BIT_DEPTH] == 16)
        except MemoryError:
            raise
        except Exception:  # Damage is for verify to report.
            if PICTURE.match(file) and not file.startswith((b"\xff\xd8", b"\x89P")):
                has_other_format = True
                is_deep.add(False)

    channels = 3
    if modes <= {"1", "L", "I;16"} and not has_other_format:
        channels = 1
    elif modes == {"RGBA"}:
        channels = 4
    feature = Feature("uint16" if is_deep == {True} else "uint8", (None, None, channels))
    field_class = AnyFile if has_other_format else EncodedImage
    field = field_class(feature, key=key)
    field.keys = {key: Key("bytes")}
    if isinstance(field, AnyFile):
        field.misread_kind = next(filter(None, map(_misread_kind, files)), None)
    return field


def _misread_kind(file: bytes) -> str | None:
    """Name the kind of `file`, if it is one to which TensorFlow gives wrong pixels."""
    with contextlib.suppress(Exception), Image.open(io.BytesIO(file), formats=("GIF", "BMP")) as image:
        if image.format == "BMP" and image.mode == "P":
            return "BMP with a palette"
        if "transparency" in image.info:
            return "transparent GIF"
    return None


def _stated_sides(examples: Examples) -> list[Side]:
    """Return where the records state the height, the width and the channels."""
    first = examples.rows[0]
    lengths = {key: len(first[key]) for key in first if examples.kinds[key] == "int64"}
    lengths = {key: length for key, length in lengths.items() if key not in examples.step_keys}
    for key, length in lengths.items():
        if foreign_keys.SHAPE_KEY.fullmatch(key) and length > 1:
            listed: list[Side] = [StatedSide(key, place, length) for place in range(length)]
            return [*listed, FROM_COUNT] if length == 2 else listed

    def side(pattern: re.Pattern[str]) -> Side:
        return next((StatedSide(key) for key in lengths if pattern.fullmatch(key) and lengths[key] == 1), FROM_COUNT)

    height, width, channels = map(side, (foreign_keys.HEIGHT_KEY, foreign_keys.WIDTH_KEY, foreign_keys.CHANNELS_KEY))
    if fsns.UNPADDED in examples.kinds and height == channels == FROM_COUNT:
        channels = 3
    return [height, width, channels]


def _sides(examples: Examples, key: str, hints: Hints) -> list[Side]:
    """Return the sides of raw pixels, of which at most one follows from their count."""
    if key in examples.step_keys or (examples.kinds[key] == "bytes" and not examples.is_single(key)):
        raise UsageError(f"{examples.place}: {key!r} is a list, but not of image files. Name another key as the image.")
    sides = _stated_sides(examples)
    if hints.shape:
        sides = [*hints.shape, FROM_COUNT]
        del sides[3:]
    if sides.count(FROM_COUNT) > 1:
        raise UsageError(f"{examples.place}: the shape of {key!r} is not in the records. {_ask(hints)}")
    return sides


def _ask(hints: Hints) -> str:
    if hints.shape:
        return "Check the shape, and give the type with --dtype, or stored_dtype= in Python."
    return "Give it with --shape HxWxC and --dtype, or shape= and stored_dtype= in Python."


def _pixels(examples: Examples, key: str, hints: Hints, sides: list[Side] | None = None) -> Pixels:
    """Exactly one reading must fit. Bytes are taken as uint8 unless a record's own figures rule that out."""
    sides = sides or _sides(examples, key, hints)
    kind = examples.kinds[key]
    values = [value for value in examples.firsts(key) if value != b""]
    for dtype, in_base64 in itertools.product(_dtypes_to_try(kind, hints), _encodings_to_try(kind, values, sides)):
        shapes = _shapes(Pixels("image", key, kind, Feature(dtype), sides, in_base64), examples)
        if not shapes:
            continue
        channels_are_guessed = kind == "bytes" and not hints.dtype and sides[-1] == FROM_COUNT
        if channels_are_guessed and _may_be_wider(dtype, shapes[0][-1], values):
            continue
        shape = common_shape(shapes, examples.complete or bool(hints.shape))
        return Pixels("image", key, kind, Feature(dtype, shape), sides, in_base64)
    found = f"{foreign_keys.size(examples, key):,} {kind} of {key!r}"
    raise UsageError(f"{examples.place}: the {found} fit no shape and type that is known. {_ask(hints)}")


def _dtypes_to_try(kind: str, hints: Hints) -> list[str]:
    if kind != "bytes":
        return [DTYPES[kind]]
    if hints.dtype:
        return [hints.dtype]
    return ["uint8", hints.cast] if hints.cast else ["uint8"]


def _encodings_to_try(kind: str, values: list[Any], sides: list[Side]) -> list[bool]:
    """Return, for each reading to try, whether it takes the bytes for base64."""
    if kind != "bytes" or not values or not all(_BASE64.fullmatch(value) for value in values[:_VALUES_STUDIED]):
        return [False]
    if FROM_COUNT in sides and len(set(values[0])) < 16:
        return [False]  # A flat grey picture is valid base64 too.
    return [True, False]


def _may_be_wider(dtype: str, channels: int, values: list[bytes]) -> bool:
    """Whether `channels` that no record states could as well be the bytes of a wider type."""
    if dtype != "uint8" or channels != 4:
        return channels > 4 or (dtype, channels) == ("uint8", 2)
    # Read as 32-bit numbers, opaque RGBA pixels are enormous.
    data = b"".join(values[:_VALUES_STUDIED])
    floats = np.abs(np.frombuffer(data, "float32", len(data) // 4))
    return bool(np.mean(floats < 1e9) > 0.95)


def _shapes(field: Pixels, examples: Examples) -> list[tuple[int, ...]]:
    """Return the shapes that `field` reads, if it can read most examples. The rest are for `verify` to name."""
    rows = [row for row in examples.rows if row.get(field.key) != [b""]]
    shapes = []
    for row in rows:
        with contextlib.suppress(ValueError, LookupError):
            shapes.append(field.read(row)[field.name].shape)
    return shapes if 2 * len(shapes) >= len(rows) else []


def _bands(examples: Examples, keys: list[str], hints: Hints) -> Bands:
    if hints.shape and hints.shape[2:] not in ((), (len(keys),)):
        raise UsageError(f"--shape has {hints.shape[2]} channels, and --image-key {len(keys)} keys. Make them agree.")
    if files := [key for key in keys if examples.holds_files(key)]:
        raise UsageError(f"{examples.place}: {files[0]!r} holds image files, not a band. Give --image-key one key.")
    bands = [_pixels(examples, key, hints, [*_sides(examples, key, hints)[:2], 1]) for key in keys]
    if len({band.feature for band in bands}) > 1:
        raise UsageError(f"{examples.place}: {', '.join(keys)} differ in type or size. Name bands that are alike.")
    return Bands(bands)


def png_mask(examples: Examples, key: str) -> PngMask | None:
    """Return the field for `key` if it holds PNGs of class indices, which are grey or have a palette."""
    if not examples.is_single(key) or not examples.holds_files(key):
        return None
    files = [file for file in examples.firsts(key) if PICTURE.match(file) and len(file) > PNG_COLOUR_TYPE]
    if not all(file.startswith(b"\x89PNG") and file[PNG_COLOUR_TYPE] in (PNG_GREY, PNG_PALETTE) for file in files):
        return None
    is_deep = any(file[PNG_BIT_DEPTH] == 16 for file in files)
    return PngMask(key, "uint16" if is_deep else "uint8")


def raw_mask(examples: Examples, key: str, image: Field) -> Pixels | None:
    """Return the field for `key` if it holds one class index for each of a raw image's pixels."""
    if not isinstance(image, Pixels) or FROM_COUNT in image.sides[:2]:
        return None
    if examples.kinds[key] != "bytes" or not examples.is_single(key):
        return None
    for dtype in ("uint8", "uint16", "int32", "int64"):
        feature = Feature(dtype, (*image.feature.shape[:2], 1))
        mask = Pixels("mask", key, "bytes", feature, [*image.sides[:2], 1], in_base64=False)
        if _shapes(mask, examples):
            return mask
    return None
