"""What the rows of an export hold, whatever its format."""

import dataclasses
import itertools
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...reader.contents import Contents, undecoded
from ...reader.foreign.split_names import NO_SPLIT
from ...reader.opened import Dataset
from ...reader.records import RecordReader
from ...transforms.errors import UsageError
from ...transforms.format.classes import BACKGROUND, MOST_CLASSES
from ...transforms.format.fields import Field, features_of
from ...transforms.format.image_fields import CHANNELS, FORMAT, HEIGHT, MASK_FORMAT, WIDTH, ImageFile
from ...transforms.format.names import unused_class
from ...transforms.format.object_fields import KEYPOINT_KEYS, OBJECT_KEYS, OBJECT_MASKS
from ...transforms.format.objects import OBJECT_LISTS
from ...transforms.format.schema import VALUES, Feature
from ...transforms.image import png
from ...transforms.messages import warn
from ..categories import Categories

# The kinds of column: an image file, an array, a number or a text, and other bytes. The last two may be lists.
PICTURE, ARRAY, PLAIN, BYTES = "picture", "array", "plain", "bytes"
OBJECTS, IMAGE_ID = "objects", "image_id"

_OF_OBJECTS = {*OBJECT_LISTS, "source_id"}
_OF_THE_FILE = {FORMAT, HEIGHT, WIDTH, CHANNELS, MASK_FORMAT}
_RECORDS_LOOKED_AT = 64


class Column(NamedTuple):
    """One value of each row. It is None in a split that lacks it."""

    name: str
    source: str  # The name that readers give it.
    kind: str
    dtype: str
    rank: int
    member: str = ""  # The ending of its file in a tar, if it is a picture or an array.

    @property
    def is_class_id(self) -> bool:
        """Whether it is a label of one whole number."""
        return (self.name, self.kind, self.dtype, self.rank) == ("label", PLAIN, "int64", 0)


@dataclass(frozen=True)
class Columns:
    """The columns of all splits. The objects of a picture are one more, which has a list for each of `object_lists`."""

    columns: list[Column]
    features: dict[str, Feature]  # By the names that readers give.
    classes: tuple[str, ...] | None
    object_lists: tuple[str, ...]
    categories: Categories | None  # Only another tool's records need them.

    @classmethod
    def of(cls, dataset: Dataset, binary: Collection[str]) -> "Columns":
        """Look into a dataset. `binary` names the columns that are known to hold bytes which are no text."""
        features, firsts = _features_and_first_values(dataset)
        is_detection = any(contents.is_detection for contents in dataset.sound_splits.values())
        categories = None if dataset.info else Categories(dataset)
        classes = _classes_of(dataset, categories, is_detection)
        if classes and not is_detection and "label" in features:
            features["label"] = dataclasses.replace(features["label"], dtype="int64")

        taken = {OBJECTS, IMAGE_ID} if is_detection else set()
        left_out = _no_columns(is_ours=dataset.info is not None, is_detection=is_detection)
        columns: list[Column] = []
        for source, feature in features.items():
            if source in left_out:
                continue
            if feature.dtype == "string" and len(feature.shape) > 1:
                warn(f"{source} holds lists of lists of texts, and is not exported.")
                continue
            name = f"column/{source}" if source in taken or source.startswith("image/") else source
            kind = _kind_of(source, feature, firsts.get(source, []), source in binary)
            column = Column(name, source, kind, feature.dtype, len(feature.shape))
            columns.append(column._replace(member=_member_of(column, firsts.get(source, []), columns)))
        object_lists = _object_lists(dataset, features) if is_detection else ()
        return cls(columns, features, classes, object_lists, categories)

    @property
    def sides(self) -> list[str]:
        """The picture's sides that go beside its objects. A user's own column of such a name takes their place."""
        return [name for name in ("height", "width") if name not in self.features]


def fields_of(contents: Contents) -> list[Field]:
    """Return the fields that read a split's records and decode no image file."""
    return list(map(undecoded, contents.quick_fields))


def split_name(split: str, dataset: Dataset) -> str:
    """Another tool's records whose names tell no split are for training, as `convert` takes them."""
    if split == NO_SPLIT and not dataset.info and "train" not in dataset.splits:
        return "train"
    return re.sub(r"[^\w.-]", "_", split)


def _no_columns(is_ours: bool, is_detection: bool) -> set[str]:
    """Return the names of the values that the objects hold, or that only describe another tool's image file."""
    names = set() if is_ours else set(_OF_THE_FILE)
    if is_detection:
        names |= _OF_OBJECTS
    if is_detection and not is_ours:
        names.update(OBJECT_KEYS)
    return names


def _features_and_first_values(dataset: Dataset) -> tuple[dict[str, Feature], dict[str, list[object]]]:
    features: dict[str, Feature] = {}
    firsts: dict[str, list[object]] = {}
    for split, contents in sorted(dataset.sound_splits.items()):
        records = RecordReader(fields_of(contents), all_keys=True).sound_records(contents.shards[:1])
        first = [record.values for record in itertools.islice(records, _RECORDS_LOOKED_AT)]
        for name, feature in features_of(contents.quick_fields).items():
            known = features.setdefault(name, feature)
            if (known.dtype, len(known.shape)) != (feature.dtype, len(feature.shape)):
                raise UsageError(
                    f"{name} is {feature} in the split {split} of {dataset.path}, and {known} in another. "
                    "Export each split's shards to a folder of their own."
                )
            sides = zip(known.shape, feature.shape, strict=True)
            features[name] = dataclasses.replace(known, shape=tuple(a if a == b else None for a, b in sides))
            firsts.setdefault(name, []).extend(values[name] for values in first)
    return features, firsts


def _classes_of(dataset: Dataset, categories: Categories | None, is_detection: bool) -> tuple[str, ...] | None:
    if categories is None or (dataset.classes and not is_detection):
        return tuple(dataset.classes or ()) or None
    names = {id: name for id, name in categories.names.items() if id != -1}
    has_names = is_detection or any(name != str(id) for id, name in names.items())
    if not (names and has_names and min(names) >= 0 and max(names) <= MOST_CLASSES):
        return None
    return tuple(names.get(id, unused_class(id) if id else BACKGROUND) for id in range(max(names) + 1))


def _kind_of(source: str, feature: Feature, firsts: list[object], is_binary: bool) -> str:
    if feature.dtype == "string":
        return BYTES if is_binary else PLAIN
    if any(isinstance(value, ImageFile | bytes) for value in firsts) and source != "label":
        return PICTURE
    if source in ("image", "mask") or feature.aligned:
        return PICTURE if _is_whole_as_png(feature) else ARRAY
    is_array = feature.array or len(feature.shape) > 1 or np.dtype(feature.dtype).kind == "c"
    return ARRAY if is_array else PLAIN


def _is_whole_as_png(feature: Feature) -> bool:
    """Pillow, and so the other libraries, would read only 8 bits of a colour PNG that has 16."""
    channels = {"uint8": (1, 3, 4), "uint16": (1,)}.get(feature.dtype, ())
    return len(feature.shape) == 3 and feature.shape[2] in channels and feature.aligned != VALUES


def _member_of(column: Column, firsts: list[object], earlier: list[Column]) -> str:
    """One ending must serve all rows, also where JPEG and PNG are mixed. Decoders go by the bytes."""
    if column.kind not in (PICTURE, ARRAY):
        return ""
    ending = "npy" if column.kind == ARRAY else "png"
    if any(isinstance(value, ImageFile) and not value.data.startswith(png.MAGIC) for value in firsts):
        ending = "jpg"
    if column.name == "image":
        return ending
    member = f"{re.sub('[^a-z0-9]', '_', column.name.lower())[:40]}.{ending}"
    return f"{len(earlier)}_{member}" if any(member == each.member for each in earlier) else member


def _object_lists(dataset: Dataset, features: dict[str, Feature]) -> tuple[str, ...]:
    keys = {key for contents in dataset.sound_splits.values() for key in contents.keys}
    has_keypoints = "keypoints" in features or KEYPOINT_KEYS[0] in keys
    optional = ("keypoints",) * has_keypoints + ("mask",) * (OBJECT_MASKS in keys)
    return ("bbox", "category", "area", "iscrowd", "difficult", *optional)
