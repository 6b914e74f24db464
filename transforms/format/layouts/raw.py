"""Decoded pixels, with their shape in one list."""

from typing import Any

from ..fields import Field, Key, RawArray, Stored, Values, value_field
from ..schema import Feature, Schema
from .base import Layout, filename_and_columns

SHAPE = "img_shape"


class _Mask(RawArray):
    """A mask's bytes. It has the image's height and width, and so no shape of its own."""

    def __init__(self, feature: Feature, image: Feature) -> None:
        super().__init__("mask", "mask", feature, SHAPE)
        self.keys[SHAPE] = Key("int64", (len(image.shape),))

    def encode(self, values: Values) -> list[bytes]:
        return self._entries({self.key: [values["mask"].tobytes()]})

    def shape(self, stored: Stored) -> Any:
        return [stored[SHAPE][0], stored[SHAPE][1], 1]

    def shape_code(self) -> str:
        return f"[x[{SHAPE!r}][0], x[{SHAPE!r}][1], 1]"


def fields(schema: Schema) -> list[Field]:
    """List the fields of a record: the image, its label and mask, and the columns."""
    found: list[Field] = [RawArray("image", "image", schema.image, SHAPE)]
    if schema.label:
        found.append(value_field("label", "label", schema.label))
    if schema.mask:
        found.append(_Mask(schema.mask, schema.image))
    return found + filename_and_columns(schema, "filename")


LAYOUT = Layout("raw", fields, (("image", "bytes"), (SHAPE, "int64")))
