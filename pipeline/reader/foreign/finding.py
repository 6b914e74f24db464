"""Finding the fields of records that have no dataset.json, from a sample of them."""

import contextlib
import statistics

from ...transforms.errors import DatasetError, UsageError
from ...transforms.format import protos
from ...transforms.format.fields import BARE, DTYPES, FLOAT64_BITS, Double, Field, Plain, Tensor
from ...transforms.format.layouts import LAYOUTS, fsns
from ...transforms.format.memory import needing_memory
from ...transforms.format.object_fields import BOX_KEYS, OBJECT_LABELS, OBJECTS, Boxes
from ...transforms.format.schema import Feature, Shape
from ...transforms.messages import as_typed, some
from ...transforms.storage.base import reading
from ..contents import Contents
from ..records import RecordReader
from . import images as foreign_images
from . import keys as foreign_keys
from .examples import Examples
from .fields import Bands, Frames, Pixels, Steps
from .hints import Hints

_RECORDS_SAMPLED = 4096


def find_fields(contents: Contents, hints: Hints) -> None:
    """Fill `contents` in from a sample of its shards. Raises DatasetError if none of their records is sound."""
    place = contents.shards[0].path
    with needing_memory(place):
        with reading(place):
            sample = list(RecordReader([]).sample(contents.shards, _RECORDS_SAMPLED))
        records = [record.data for record in sample if record and not record.damage]
        if not records:
            for damaged in filter(None, sample):
                damaged.check()
            raise DatasetError(f"{place} is empty, and holds no record. Copy or write it again.")
        contents.record_bytes = max(1, statistics.fmean(map(len, records)))
        _find_in_records(contents, records, len(records) == len(sample), hints, place)


def _find_in_records(contents: Contents, records: list[bytes], complete: bool, hints: Hints, place: str) -> None:
    """`complete` says whether the `records` are all that there are."""
    examples, first_example = [], b""
    for record in records:
        with contextlib.suppress(ValueError):
            if example := protos.parse_example(record):
                examples.append(example)
                first_example = first_example or record
    mostly_examples = 2 * len(examples) >= len(records)
    if not mostly_examples and (feature := foreign_images.tensor_feature(records, complete)):
        contents.layout, contents.fields = "tensor", [Tensor("image", BARE, feature)]
    elif not examples:
        found = "are neither Examples nor tensors"
        contents.refusal = UsageError(f"The records of {place} {found}. Parse them with TensorFlow.")
        contents.notes.append(f"The records {found}. They are counted, but what they hold is not looked into.")
    else:
        _FieldFinder(contents, Examples(examples, complete, place), hints).find()
        if protos.holds_more_than_example(first_example):
            contents.doubts.append("The records have parts that no Example has. Those are not read.")


class _FieldFinder:
    """It gives every key of some Examples a field: first the image, the mask and the label, then what is left."""

    def __init__(self, contents: Contents, examples: Examples, hints: Hints) -> None:
        self._examples = examples
        self._hints = hints
        self._contents = contents
        self._left = list(examples.kinds)  # The keys that have no field yet.
        self._image: Field | None = None

    def find(self) -> None:
        try:
            self._find_image()
        except UsageError as refusal:
            self._contents.refusal = refusal
            self._contents.needs_hint = True
        self._find_mask()
        self._add_other_keys(self._find_label())
        self._find_boxes()
        self._contents.layout = self._layout()
        if self._contents.layout == "fsns":
            self._contents.fields += fsns.measures_beside(self._contents.fields)
        if self._contents.has_usual_label:
            self._contents.class_names = _stated_class_names(self._examples)

    def _image_keys(self) -> list[str]:
        """Return the key of the image, or those of its bands. The list is empty if the records have no image."""
        examples = self._examples
        if self._hints.image_key:
            keys = foreign_keys.stated_image_keys(self._hints.image_key, examples.kinds)
            return keys if set(keys) <= set(examples.kinds) else []
        candidates = foreign_keys.image_candidates(examples, self._hints)
        if len(candidates) > 1 and candidates[0] not in foreign_keys.IMAGE_KEYS:
            raise UsageError(
                f"{examples.place}: any of {some(map(repr, candidates))} could be the image. "
                f"Name it, as in {as_typed('--image-key', candidates[0])}, or image_key= in Python."
            )
        return candidates[:1]

    def _find_image(self) -> None:
        examples, contents = self._examples, self._contents
        keys = self._image_keys()
        if not keys:
            return
        key = keys[0]
        empty = [value == b"" for value in examples.firsts(key)]
        if all(empty):
            cause = f"{key!r} is empty in every sampled record, so there are no images"
            contents.empty_image_key = key
            contents.refusal = DatasetError(f"{examples.place}: {cause}. Write the file again, with the images' bytes.")
            contents.notes.append(f"{cause}.")
            return
        if any(empty):
            contents.doubts.append(
                f"{key!r} is empty in some records, which cannot be read. imgshard verify names them."
            )
        if examples.holds_files(key) and foreign_images.frames_differ_in_size(examples, key):
            contents.doubts.append(f"The image files that a record lists under {key!r} differ in size, and stay bytes.")
            return
        self._image = foreign_images.image_field(examples, keys, self._hints)
        contents.fields.append(self._image)
        self._left = [other for other in self._left if other not in keys]

    def _find_mask(self) -> None:
        if not self._image:
            return
        examples = self._examples
        usual = [key for key in foreign_keys.MASK_KEYS if key in self._left]
        label_key = self._hints.label_key or foreign_keys.usual_label_key(self._left)
        if label_key in self._left:
            # A label that turns out to be a picture is the mask. One that the user has named comes first.
            keys = [label_key, *usual] if self._hints.label_key else [*usual, label_key]
        else:
            alike = [key for key in foreign_keys.mask_like_keys(self._left) if examples.kinds[key] == "bytes"]
            keys = usual + alike if len(alike) == 1 else usual
        for key in keys:
            mask = foreign_images.png_mask(examples, key) or foreign_images.raw_mask(examples, key, self._image)
            if mask:
                self._contents.fields.append(mask)
                if key in usual or key == label_key:  # Any other key is given under its own name too.
                    self._left.remove(key)
                return

    def _find_label(self) -> dict[str, str]:
        """Return the label's key, if there is one, with the name that it is given in place of its own."""
        contents, stated = self._contents, self._hints.label_key
        usual = foreign_keys.usual_label_key(self._left)
        alike = foreign_keys.label_like_keys(self._examples, self._left)
        if any(key in self._examples.kinds for key in foreign_keys.MASK_KEYS):
            alike = []  # The mask is the target of such records, unless a label is certain.
        if stated:
            contents.label_key = stated if stated in self._left else None
            contents.has_usual_label = usual in (None, stated)
        elif usual:
            contents.label_key = usual
        elif len(alike) == 1:
            contents.label_key = alike[0]
        elif alike:
            contents.notes.append(f"Any of {some(map(repr, alike))} could be the label. Name it with --label-key.")

        key = contents.label_key
        if key is None:
            return {}
        if key == stated or key in foreign_keys.LABEL_KEYS:
            return {key: "label"}
        contents.fields.append(self._column("label", key))  # It is given under its own name too.
        return {}

    def _add_other_keys(self, names: dict[str, str]) -> None:
        """Give each key that is left a field. `names` has those that are not given under their own name."""
        for name, keys in foreign_keys.OTHER_ROLES.items():
            if key := next((key for key in keys if key in self._left and key not in names), None):
                names[key] = name
        taken = {name for field in self._contents.fields for name in field.gives} | set(names.values())
        if self._hints.label_key:
            taken.add("label")
        taken.add("image")  # It means pixels, so nothing else is given under it.
        for key in self._left:
            if key.startswith(FLOAT64_BITS) and key.removeprefix(FLOAT64_BITS) in self._left:
                continue  # It is a part of that column.
            own_name = f"column/{key}" if key in taken else key
            self._contents.fields.append(self._column(names.get(key, own_name), key))

        decoded = {key for field in self._contents.fields if "mask" in field.gives for key in field.keys}
        files = [key for key in self._left if key not in decoded and self._examples.holds_files(key)]
        if files:
            self._contents.notes.append(
                f"The image files under {some(map(repr, files))} stay bytes, and are not decoded or checked. "
                "--image-key makes one of them the image."
            )

    def _find_boxes(self) -> None:
        """The four lists stay under their own keys too. If they differ in length, the records still load without."""
        examples = self._examples
        are_floats = all(examples.kinds.get(key) == "float" and key not in examples.step_keys for key in BOX_KEYS)
        if not are_floats or "boxes" in self._contents.features or isinstance(self._image, Frames):
            return
        if all(len({len(row.get(key, ())) for key in BOX_KEYS}) == 1 for row in examples.rows):
            self._contents.fields.append(Boxes())
        else:
            self._contents.doubts.append(
                "The lists of box corners differ in length, so there are no boxes. Run verify."
            )

    def _column(self, name: str, key: str) -> Field:
        """Return the field that gives the values under `key` as they are."""
        examples = self._examples
        kind, lengths = examples.kinds[key], examples.lengths(key)
        padding = -1 if name.endswith("label") and kind == "int64" else None
        if key in examples.step_keys:
            return Steps(name, key, kind, _list_shape(examples.step_lengths(key)), padding)
        may_be_tensor = kind == "bytes" and lengths == {1} and isinstance(self._image, Tensor)
        if may_be_tensor and (feature := foreign_images.tensor_feature(examples.firsts(key), examples.complete)):
            return Tensor(name, key, feature)
        always_varies = key.startswith(OBJECTS) or "/bbox/" in key or key == fsns.UNPADDED
        shape = (None,) if always_varies else _list_shape(lengths)
        if kind == "float" and examples.kinds.get(FLOAT64_BITS + key) == "int64":
            return Double(name, key, Feature("float64", shape))
        return Plain(name, key, Feature(DTYPES[kind], shape), padding)

    def _layout(self) -> str:
        """Return the layout of ours whose keys and kind of image these are, or else a plain description."""
        kinds = self._examples.kinds
        if self._examples.step_keys:
            return "sequence-example"
        if not self._image:
            return "example"
        if isinstance(self._image, Frames):
            return "frames"
        if any(key.startswith(f"{OBJECTS}class") for key in kinds) and "image/class/label" not in kinds:
            return "detection"
        if set(kinds.items()) >= set(LAYOUTS["fsns"].marker):
            return "fsns"
        if isinstance(self._image, Tensor):
            return "tensor-example"
        return "raw" if isinstance(self._image, Pixels | Bands) else "encoded"


def _list_shape(lengths: set[int]) -> Shape:
    """Return the shape of lists that have these `lengths`. One value alone is no list."""
    if lengths == {1}:
        return ()
    if len(lengths) > 1 or lengths == {0}:
        return (None,)
    return (min(lengths),)


def _stated_class_names(examples: Examples) -> dict[int, bytes]:
    names: dict[int, bytes] = {}
    for key in ("image/class/label", OBJECT_LABELS):
        text_key = key.replace("label", "text")
        if examples.step_keys.isdisjoint((key, text_key)):
            for row in examples.rows:
                names.update(zip(row.get(key, ()), row.get(text_key, ()), strict=False))
    return names
