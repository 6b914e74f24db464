"""The layout of the French Street Name Signs dataset, which Attention OCR trains on."""

import json
from typing import Any

from ...errors import BadRow
from ...lazy import tf
from ..fields import Field, Key, Plain, RawArray, Stored, Values, features_of
from ..image_fields import CHANNELS, ENCODED, FORMAT, HEIGHT, WIDTH, EncodedImage
from ..schema import Feature, Schema
from .base import Layout, filename_and_columns

PADDED, UNPADDED, ORIGINAL_WIDTH = "image/class", "image/unpadded_class", "image/orig_width"
CONFIG, CHARSET = "fsns_config.json", "charset.txt"
UNPADDED_WIDTH = "image/unpadded_width"  # The kind of target that a picture brings if it is padded already.
LENGTH = 37  # Of the padded texts in FSNS itself, and so the default.

_SIZES = dict.fromkeys((WIDTH, ORIGINAL_WIDTH, HEIGHT), Key("int64"))


def _sizes(values: Values) -> Stored:
    picture = values["image"]
    unpadded_width = values.get(UNPADDED_WIDTH, picture.geometry.scaled.width)
    return {WIDTH: [picture.shape[1]], ORIGINAL_WIDTH: [unpadded_width], HEIGHT: [picture.shape[0]]}


class _Png(EncodedImage):
    """The image as a PNG, with its sizes."""

    def __init__(self, feature: Feature, keep_metadata: bool) -> None:
        super().__init__(feature, "png", keep_metadata=keep_metadata)
        del self.keys[CHANNELS]
        self.keys |= _SIZES

    def encode(self, values: Values) -> list[bytes]:
        file, _ = values["image"].encode("png", None, self.keep_metadata)
        return self._entries({ENCODED: [file], FORMAT: [b"png"], **_sizes(values)})


class _Raw(RawArray):
    """The image as row-major bytes, with its sizes."""

    def __init__(self, feature: Feature) -> None:
        super().__init__("image", ENCODED, feature, WIDTH)
        self.keys = {ENCODED: Key("bytes"), FORMAT: Key("bytes"), **_SIZES}
        self.needs = (ENCODED,) if feature.fixed else (ENCODED, HEIGHT, WIDTH)

    def encode(self, values: Values) -> list[bytes]:
        return self._entries({ENCODED: [values["image"].pixels.tobytes()], FORMAT: [b"raw"], **_sizes(values)})

    def shape(self, stored: Stored) -> Any:
        height, width = (size[0] if isinstance(size, list) else size for size in (stored[HEIGHT], stored[WIDTH]))
        return [height, width, self.feature.shape[2]]

    def shape_code(self) -> str:
        return f"[x[{HEIGHT!r}], x[{WIDTH!r}], {self.feature.shape[2]}]"


class _Ids(Plain):
    """The text as ids: padded to one length, or as it is."""

    def __init__(self, name: str, key: str, length: int | None, schema: Schema) -> None:
        super().__init__(name, key, Feature("int64", (length,)), schema.charset and schema.charset.null_id)
        self.schema, self.length = schema, length

    def encode(self, values: Values) -> list[bytes]:
        charset, limit, text = self.schema.charset, self.schema.max_length, values["text"]
        assert charset and limit
        if not text:
            raise BadRow("no text", "The text is empty. Fill it in, or remove the row.")
        if "\n" in text or "\r" in text:
            raise BadRow("second line of text", "An image has one line of text. Join the lines, or cut the image.")
        ids = charset.encode(text)
        if len(ids) > limit:
            raise BadRow("text too long", f"It has {len(ids)} characters, and --max-length is {limit}. Raise it.")
        return self._entries({self.key: ids + [charset.null_id] * ((self.length or 0) - len(ids))})


class Measure(Plain):
    """A number that readers give, from a key that another field writes."""

    def __init__(self, name: str, key: str) -> None:
        super().__init__(name, key, Feature("int64"))

    def encode(self, values: Values) -> list[bytes]:
        return []


class _Length(Measure):
    """The number of ids in the text, without its padding."""

    def __init__(self) -> None:
        super().__init__("length", UNPADDED)
        self.keys, self.batchable = {UNPADDED: Key("int64", (None,))}, False

    def decode(self, parsed: Stored) -> Values:
        return {self.name: tf.size(parsed[UNPADDED], tf.int64)}

    def read(self, stored: Stored) -> Values:
        return {self.name: len(stored[UNPADDED])}

    def snippet(self) -> dict[str, str]:
        return {self.name: f"tf.size(x[{UNPADDED!r}], tf.int64)"}


def measures_beside(fields: list[Field]) -> list[Field]:
    """Return the width before padding and the text's length, where `fields` have their keys and not their names."""
    keys = {key: spec for field in fields for key, spec in field.keys.items()}
    taken = features_of(fields)
    measures = (Measure("orig_width", ORIGINAL_WIDTH), _Length())
    return [each for each in measures if each.name not in taken and each.keys.items() <= keys.items()]


def without_measures(fields: list[Field]) -> list[Field]:
    """Leave out the fields that a conversion works out for itself."""
    return [field for field in fields if not isinstance(field, Measure)]


def fields(schema: Schema) -> list[Field]:
    """List the fields of a record. A user's column keeps its name, even that of a measure."""
    stored = [
        _Raw(schema.image) if schema.format == "raw" else _Png(schema.image, schema.keep_metadata),
        _Ids("label", PADDED, schema.max_length, schema),
        _Ids("unpadded_label", UNPADDED, None, schema),
        Plain("text", "image/text", Feature("string")),
        *filename_and_columns(schema, "image/filename"),
    ]
    return stored + measures_beside(stored)


def side_files(schema: Schema, records: dict[str, int]) -> dict[str, str]:
    """Return the charset, and the `config` that Attention OCR's `datasets.fsns.get_split` takes."""
    assert schema.charset
    config = {
        "name": "imgshard",
        "splits": {name: {"size": count, "pattern": f"{name}-*-of-*.tfrecord"} for name, count in records.items()},
        "charset_filename": CHARSET,
        "image_shape": schema.image.shape,
        "num_of_views": 1,  # One line of text. FSNS itself has four views side by side.
        "max_sequence_length": schema.max_length,
        "null_code": schema.charset.null_id,
        "items_to_descriptions": {
            "image": "A picture of one line of text.",
            "label": "The ids of its characters, padded with the null code.",
            "text": "The text, in UTF-8.",
            "length": "The length of the text.",
            "num_of_views": "How many views the picture holds.",
        },
    }
    return {CHARSET: schema.charset.to_text(), CONFIG: json.dumps(config, indent=2) + "\n"}


LAYOUT = Layout(
    "fsns",
    fields,
    ((ENCODED, "bytes"), (UNPADDED, "int64")),
    dtypes=("uint8",),
    formats=("png", "raw"),
    targets=("text", UNPADDED_WIDTH),
    size=(150, 600),
    align="left",
    max_length=LENGTH,
    side_files=side_files,
)
