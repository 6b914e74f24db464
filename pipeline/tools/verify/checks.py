"""Checking each record of a shard."""

import contextlib
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ...reader.contents import Contents
from ...reader.decoding import has_shape, image_files
from ...reader.opened import Dataset
from ...reader.records import RecordReader, ShardRecord
from ...transforms.errors import BadRow
from ...transforms.format.fields import Values
from ..class_names import HIDDEN_LABEL
from ..places import Place, Stripe
from .census import Census
from .duplicates import MARK, mark
from .fingerprints import FINGERPRINT, fingerprint
from .group_leaks import groups_in
from .image_checks import aligned_faults, checked_origins
from .label_checks import name_faults, named_ids, text_faults
from .object_checks import ObjectRules, object_faults
from .object_survey import note_objects
from .old_defaults import flaws_of, lost_pixels, lost_pixels_sought


@dataclass
class Checked:
    """What the check of one stripe has found."""

    records: int = 0
    sha256: str = ""  # Of the whole shard. Only its first stripe has it.
    faults: list[tuple[int, str]] = field(default_factory=list)  # Each with its record's number.
    unreadable: str = ""  # Why the file could not be read to its end.
    other_kind: str = ""  # What to say of a file that is no TFRecord file at all.
    census: Census = field(default_factory=Census)


class SplitChecker:
    """It holds the records of one split to their dataset. Where none is sound, it checks only their framing."""

    def __init__(self, dataset: Dataset, split: str, group_by: str | None, similar: bool) -> None:
        info = self._info = dataset.info
        self._contents = dataset.sound_splits.get(split) or Contents(dataset.path, [split], dataset.splits[split])
        self._features = self._contents.features
        self._group_by = group_by
        self._similar = similar
        self._num_classes = dataset.num_classes
        self._classes = dataset.classes if self._contents.has_usual_label else None
        self._object_rules = ObjectRules.of(self._contents)
        self._flaws_sought = lost_pixels_sought(info) if info else frozenset()

    def check(self, stripe: Stripe) -> Checked:
        """Check the records of a stripe."""
        checked, digest = Checked(), hashlib.sha256()
        reader = RecordReader(self._contents.fields, all_keys=True)
        try:
            for record in reader.walk(stripe.shard, stripe.numbers, digest.update if 0 in stripe.numbers else None):
                if record.damage and record.damage.is_other_kind:
                    checked.other_kind = record.damage.cause
                    break
                checked.records += 1
                place = Place(stripe.split, stripe.shard, record.number)
                checked.faults += ((record.number, cause) for cause in self._faults(record, place, checked.census))
        except OSError as error:
            checked.unreadable = f"it cannot be read: {error.strerror or error}"
        checked.census.note("other key", reader.other_keys, Place(stripe.split, stripe.shard, 0))
        checked.sha256 = digest.hexdigest()
        return checked

    def _faults(self, record: ShardRecord, place: Place, census: Census) -> Iterator[str]:
        """Yield the faults of a record, and tell the `census` what can be judged only with the other records."""
        if record.damage or record.misfit:
            yield record.damage.cause if record.damage else record.misfit
            return
        values = record.values
        shapes = {name: value.shape for name, value in values.items() if isinstance(value, np.ndarray)}
        yield from self._array_faults(values, shapes)
        if "image" in values:
            yield from self._image_faults(values, shapes, place, census)
        elif (key := self._contents.empty_image_key) and not any(record.stored[key]):
            yield f"its image is empty: there are no bytes under {key!r}"
        yield from self._label_faults(record, place, census)
        if self._object_rules:
            yield from object_faults(record.stored, values, self._object_rules)
            note_objects(census, record.stored, place, self._object_rules)
        if self._group_by and values:
            census.note("group", groups_in(values[self._group_by]), place)

    def _array_faults(self, values: Values, shapes: dict[str, tuple[int, ...]]) -> Iterator[str]:
        for name, shape in shapes.items():
            feature = self._features[name]
            if not has_shape(feature, shape):
                yield f"its {name} has the shape {shape}, and the dataset has {feature}"
            if name != "mask" and values[name].dtype != feature.dtype:
                yield f"its {name} is {values[name].dtype}, and the dataset has {feature}"

    def _image_faults(
        self, values: Values, shapes: dict[str, tuple[int, ...]], place: Place, census: Census
    ) -> Iterator[str]:
        image, ours = values["image"], bool(self._info)
        census.keep(MARK, mark(values, place.record), place)
        if self._similar:
            with contextlib.suppress(BadRow):  # That is a fault below.
                census.keep(FINGERPRINT, fingerprint(image, place.record), place)
        shape = shapes.get("image", ())
        if files := image_files(image):
            try:
                origins = checked_origins(files, self._features["image"], ours)
            except ValueError as error:
                yield str(error)
                return
            shape = origins[0].shape
            flaws = {flaw for file, origin in zip(files, origins, strict=True) for flaw in flaws_of(file, origin, ours)}
            census.note("flaw", flaws, place)
        if "mask" in shapes and shapes["mask"][:2] != shape[:2]:
            yield f"its mask is {shapes['mask'][:2]} and its image {shape[:2]}"
        for name in (name for name, feature in self._features.items() if feature.aligned):
            yield from aligned_faults(name, values[name], self._features[name], shape)
        if self._flaws_sought:
            census.note("flaw", self._flaws_sought & {lost_pixels(image)}, place)

    def _label_faults(self, record: ShardRecord, place: Place, census: Census) -> Iterator[str]:
        """Hold the record's ids to the classes, and to its own names or text."""
        values, info = record.values, self._info
        if self._num_classes and "label" in values:
            lowest = 0 if info else HIDDEN_LABEL
            ids = [id for id in np.ravel(np.asarray(values["label"], object)).tolist() if type(id) is int]
            for id in [id for id in ids if not lowest <= id < self._num_classes][:1]:
                yield f"its label {id} is outside 0 to {self._num_classes - 1}"
            if self._classes:
                census.note("class id", ids, place)
        if info and info.charset:
            yield from text_faults(values, info.charset)
        elif self._classes and "label" in values:
            yield from name_faults(record.stored, self._classes, bool(info))
        elif not info and self._contents.has_usual_label:
            census.note("named id", named_ids(record.stored), place)
