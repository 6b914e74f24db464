"""JPEG or PNG bytes with the picture's objects, as Model Garden and the Object Detection API read them."""

from ..fields import Field, Plain, Remark
from ..image_fields import ENCODED, EncodedImage
from ..label_map import label_map_text
from ..names import LABEL_MAP
from ..object_fields import (
    AREA,
    DIFFICULT,
    IS_CROWD,
    NO_OBJECT,
    OBJECT_LABELS,
    OBJECT_NAMES,
    SOURCE_ID,
    Boxes,
    Keypoints,
    ObjectMasks,
    SourceId,
)
from ..objects import OBJECT_LISTS
from ..schema import Feature, Schema
from .base import OBJECTS_TARGET, Layout, filename_and_columns

_INTS = Feature("int64", (None,))


def object_fields(schema: Schema) -> list[Field]:
    """List the fields of the objects. Keypoints and masks are there only if the schema has them."""
    found: list[Field] = [
        SourceId(),
        Boxes(),
        Plain("label", OBJECT_LABELS, _INTS, NO_OBJECT),
        Remark("label_text", OBJECT_NAMES, Feature("string", (None,))),
        Plain("area", AREA, Feature("float32", (None,)), NO_OBJECT),
        Plain("is_crowd", IS_CROWD, _INTS, NO_OBJECT),
        Plain("difficult", DIFFICULT, _INTS, NO_OBJECT),
    ]
    if keypoints := schema.features.get("keypoints"):
        found.append(Keypoints(keypoints.shape[1] or 0))
    if "masks" in schema.features:
        found.append(ObjectMasks(schema.image))
    return found


def fields(schema: Schema) -> list[Field]:
    """List the fields of a record: the image, its objects, and the columns."""
    image = EncodedImage(schema.image, schema.format, schema.quality, keep_metadata=schema.keep_metadata)
    columns = filename_and_columns(schema.without(*LAYOUT.reserved_names), "image/filename")
    return [image, *object_fields(schema), *columns]


def _side_files(schema: Schema, counts: dict[str, int]) -> dict[str, str]:
    return {LABEL_MAP: label_map_text(schema.classes or ())}


LAYOUT = Layout(
    "detection",
    fields,
    marker=((ENCODED, "bytes"), (SOURCE_ID, "bytes")),
    dtypes=("uint8",),
    formats=("keep", "jpeg", "png"),
    targets=(OBJECTS_TARGET,),
    reserved_names=(*OBJECT_LISTS, "source_id"),
    side_files=_side_files,
)
