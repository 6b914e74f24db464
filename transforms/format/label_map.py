"""label_map.pbtxt, in which the Object Detection API lists classes."""

import functools
from collections.abc import Sequence
from typing import Any

from ..errors import UsageError
from .names import unused_class

_MOST_ID = 10**6


@functools.cache
def _label_map_class() -> Any:
    """Return the part of string_int_label_map.proto that names the classes."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="label_map.proto")
    item = file.message_type.add(name="Item").field
    item.add(name="name", number=1, type="TYPE_STRING")
    item.add(name="id", number=2, type="TYPE_INT32")
    item.add(name="display_name", number=3, type="TYPE_STRING")
    file.message_type.add(name="LabelMap").field.add(name="item", number=1, label="LABEL_REPEATED", type_name="Item")
    return message_factory.GetMessages([file], pool=descriptor_pool.DescriptorPool())["LabelMap"]


def label_map_text(classes: Sequence[str]) -> str:
    """Return the file for these names by id. It leaves out the background and the gaps."""
    from google.protobuf import text_format

    label_map = _label_map_class()()
    for id, name in enumerate(classes):
        if id > 0 and name != unused_class(id):
            label_map.item.add(name=name, id=id)
    return text_format.MessageToString(label_map, as_utf8=True)


def parse_label_map(text: str, place: str) -> list[tuple[int, str, str]]:
    """Return the id, the name and any other name of each item of the file at `place`."""
    from google.protobuf import text_format

    try:
        items = text_format.Parse(text, _label_map_class()(), allow_unknown_field=True).item
    except (text_format.ParseError, RecursionError) as error:
        raise UsageError(
            f"{place} is no label map ({error}). Write each class as item {{ id: 1 name: 'cat' }}."
        ) from None
    pairs = []
    for item in items:
        is_code = item.name.startswith("/m/")  # The API's own map of COCO has Freebase codes for names.
        name = item.display_name if item.display_name and (is_code or not item.name) else item.name
        if not (name and item.HasField("id") and 0 <= item.id <= _MOST_ID):
            raise UsageError(f"{place} has an item without a name, or without an id from 0 to {_MOST_ID:,}. Mend it.")
        pairs.append((item.id, name, item.display_name if name == item.name else item.name))
    return pairs
