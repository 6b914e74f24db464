"""An Example in which each array is a serialized tensor, with its own dtype and shape."""

from ..fields import Field, Tensor, label_padding
from ..schema import Schema
from .base import Layout, filename_and_columns


def fields(schema: Schema) -> list[Field]:
    """List the fields of a record: a tensor for the image and for each target, and the columns."""
    arrays = [Tensor(name, name, schema.features[name]) for name in schema.features if name not in schema.columns]
    if schema.label:
        arrays[1].padding = label_padding(schema.label)
    return [*arrays, *filename_and_columns(schema, "filename")]


LAYOUT = Layout("tensor-example", fields, (("image", "bytes"),))
