"""JPEG or PNG bytes, under the keys that TF-Slim, ImageNet and Model Garden input code reads."""

from ..fields import Field, Remark, value_field
from ..image_fields import ENCODED, EncodedImage, EncodedMask
from ..schema import Feature, Schema
from .base import Layout, filename_and_columns


def fields(schema: Schema) -> list[Field]:
    """List the fields of a record: the image, its label and mask, and the columns."""
    found: list[Field] = [EncodedImage(schema.image, schema.format, schema.quality, keep_metadata=schema.keep_metadata)]
    if label := schema.label:
        found.append(value_field("label", "image/class/label", label))
        if not label.array:
            found.append(Remark("label_text", "image/class/text", Feature("string", label.shape)))
    if schema.mask:
        found.append(EncodedMask(schema.mask))
    return found + filename_and_columns(schema, "image/filename")


LAYOUT = Layout("encoded", fields, ((ENCODED, "bytes"),), dtypes=("uint8", "uint16"), formats=("keep", "jpeg", "png"))
