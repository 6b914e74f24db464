"""What the records of one split hold, and the role that each value has in a row."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ..reader.contents import Contents, undecoded
from ..reader.decoding import image_size
from ..reader.foreign import keys as foreign_keys
from ..reader.records import RecordReader, ShardRecord
from ..transforms.checks import suggestion
from ..transforms.errors import UsageError
from ..transforms.format.fields import Field, Values, features_of
from ..transforms.format.image_fields import CHANNELS, FORMAT, HEIGHT, MASK_FORMAT, WIDTH, EncodedImage
from ..transforms.format.layouts import fsns
from ..transforms.format.object_fields import OBJECT_KEYS, OBJECT_LABELS, OBJECTS, Boxes
from ..transforms.format.schema import Feature
from ..transforms.options import SourceOptions
from ..transforms.targets.cells import CellType
from .objects import TFDS_BOXES, TFDS_KEYS, TFDS_LABELS

LABEL_NAMES = "image/class/text"
_NONE = "none"
_RECORDS_LOOKED_AT = 16
# These describe the image or its mask, and are worked out again where the layout has them.
_DERIVED_KEYS = {FORMAT, HEIGHT, WIDTH, CHANNELS, MASK_FORMAT, "image/colorspace", "image/key/sha256"}
_SIDE_KEYS = (foreign_keys.HEIGHT_KEY, foreign_keys.WIDTH_KEY, foreign_keys.CHANNELS_KEY, foreign_keys.SHAPE_KEY)
_KINDS = {"i": "int", "u": "int", "b": "int", "f": "float"}


@dataclass
class RowContents:
    """`label` and `split` are names under which the fields give a value."""

    found: Contents  # All that the reader has found.
    fields: list[Field]  # Only those that a row has a use for. A mask's file stays bytes.
    image: Feature
    holds_files: bool  # Whether the image is a JPEG or the like, and not bare pixels.
    first_size: tuple[int, ...] | None = None  # The height and width of the first image.
    mask: Feature | None = None
    label: str | None = None
    label_type: CellType | None = None
    label_key: str | None = None  # If the records have objects, it is that of their class ids.
    has_objects: bool = False
    is_spelt: bool = False  # Whether its text is also there as ids, as in fsns.
    split: str | None = None
    text: str = "text"  # The column that is the text.
    columns: dict[str, CellType] = field(default_factory=dict)
    aligned: dict[str, str] = field(default_factory=dict)  # The kind of each column that is an aligned picture.
    left_out: list[str] = field(default_factory=list)  # What no column can hold.

    @property
    def keys(self) -> set[str]:
        """All that the records are known to have."""
        return self.found.keys

    @property
    def object_lists(self) -> list[str]:
        """The columns that have items for each object. They are stored as they are."""
        return [name for name, type in self.columns.items() if type.many and name.startswith((OBJECTS, "objects/"))]

    def sound_records(self) -> Iterator[ShardRecord]:
        """Yield each record that has no fault. The others are for the manifest to report."""
        return RecordReader(self.fields, all_keys=True).sound_records(self.found.shards)


def contents_of(found: Contents, options: SourceOptions, with_objects: bool, wants_objects: bool) -> RowContents:
    """Give a role to each field that the reader has found. Raises UsageError if there is no image.

    `with_objects` says that its source has objects, though this split may have none.
    """
    found.check_has_image()
    fields, keys = fsns.without_measures(found.fields), found.keys
    features = features_of(fields)
    image_field = _field_of("image", fields)
    contents = RowContents(found, [], features["image"], isinstance(image_field, EncodedImage))
    contents.is_spelt = found.layout == "fsns" and "text" in features

    taken = set(image_field.keys)  # The keys that have a role, and so are no columns.
    if with_objects:
        contents.has_objects = options.label_column != _NONE or wants_objects
        contents.label_key = options.label_key or (TFDS_LABELS if TFDS_BOXES in keys else OBJECT_LABELS)
        taken |= {*OBJECT_KEYS, TFDS_BOXES, *TFDS_KEYS, contents.label_key}
    elif contents.is_spelt:
        taken |= {fsns.PADDED, fsns.UNPADDED, fsns.ORIGINAL_WIDTH}
    elif "label" in features:
        label_field = _field_of("label", fields)
        contents.label, contents.label_key = "label", label_field.needs[0]
        taken |= set(label_field.keys)
    if "mask" in features:
        taken |= set(_field_of("mask", fields).keys)
        contents.mask = None if options.mask_column == _NONE else features["mask"]
    if not found.info:
        taken |= _DERIVED_KEYS
        if contents.label and found.has_usual_label:
            taken.add(LABEL_NAMES)

    others = [each for each in fields if not taken.issuperset(each.needs) and not isinstance(each, Boxes)]
    roles = {"image", contents.label, "mask" if contents.mask else None}
    contents.fields = [undecoded(each) for each in fields if each in others or roles & each.gives.keys()]
    _add_columns(contents, features_of(others))
    _apply_named_columns(contents, features, options)
    return contents


def _field_of(name: str, fields: list[Field]) -> Field:
    return next(each for each in fields if name in each.gives)


def _add_columns(contents: RowContents, features: dict[str, Feature]) -> None:
    samples = [record.values for record in itertools.islice(contents.sound_records(), _RECORDS_LOOKED_AT)]
    if samples:
        contents.first_size = image_size(samples[0]["image"])
    for name, feature in features.items():
        if name == "filename" or (not contents.found.info and _repeats_the_shape(name, samples, contents)):
            continue
        if feature.aligned:
            contents.aligned[name] = feature.aligned
            contents.columns[name] = CellType("bytes")
        elif len(feature.shape) > 1 and not feature.array:
            contents.left_out.append(name)
        elif name != "text" and not all(_is_text(values[name]) for values in samples):
            contents.columns[name] = CellType("bytes")
        else:
            contents.columns[name] = _cell_type(feature)
            if feature.dtype == "float64" and not feature.array:
                contents.columns[name] = CellType("double", many=bool(feature.shape))


def _repeats_the_shape(name: str, samples: list[Values], contents: RowContents) -> bool:
    """Whether a key such as `height` is the image's, which would be wrong after a resize, and not a person's."""
    if not contents.first_size or not any(pattern.fullmatch(name) for pattern in _SIDE_KEYS):
        return False
    return set(np.ravel(samples[0][name]).tolist()) <= {*contents.first_size, contents.image.shape[-1]}


def _is_text(value: object) -> bool:
    return not isinstance(value, bytes) or value.decode(errors="ignore").encode() == value


def _cell_type(feature: Feature) -> CellType:
    if feature.array:
        return CellType("array")
    if feature.dtype == "string":
        return CellType("text", many=bool(feature.shape), is_escaped=True)
    return CellType(_KINDS[np.dtype(feature.dtype).kind], many=bool(feature.shape))


def _apply_named_columns(contents: RowContents, features: dict[str, Feature], options: SourceOptions) -> None:
    """Follow --label-column and the like, which name a column of the records or say none."""
    named = {role: name for role, name in options.named_columns().items() if name not in (_NONE, role)}
    for role, name in named.items():
        if role == "mask":
            raise UsageError("Only the mask that records have can be their mask. --mask-column takes just none here.")
        if name not in contents.columns:
            known = ", ".join(contents.columns) or "none"
            hint = suggestion(name, contents.columns)
            raise UsageError(f"{contents.found.path} has no column {name!r}. Its columns are: {known}.{hint}")
    if options.split_column == "split" and "split" in contents.columns:
        named["split"] = "split"

    contents.text = named.get("text", "text")
    if "split" in named:
        contents.split = named["split"]
        del contents.columns[contents.split]
    if options.label_column == _NONE:
        contents.label = None
    elif "label" in named:
        contents.label, contents.label_key = named["label"], None
        contents.columns.pop(contents.label, None)
    if contents.label:
        label = features[contents.label]
        # Another tool's class id may be a tensor of no axes. Our own dataset.json says what its label is.
        is_tensor_id = not contents.found.info and not label.shape and "int" in label.dtype
        contents.label_type = CellType("int") if is_tensor_id else _cell_type(label)
