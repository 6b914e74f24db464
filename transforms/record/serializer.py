"""Samples to records."""

import itertools
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..errors import BadRow, UsageError
from ..manifest.cells import CellType, as_int, as_name, no_label
from ..manifest.rows import TEXT
from ..manifest.survey import Survey
from ..runs import Run
from ..sample import Place, Rejection, Sample
from . import protos
from .charset import Charset
from .fields import BARE, Field, Stored, Values
from .options import Writing, layouts_for, layouts_that
from .schema import Feature, Schema

# No column gets one of these names, one that starts with "image/", or one of its layout's keys.
_TAKEN = frozenset({"image", "label", "mask", "filename", "image_shape", "img_shape", "label_text", "unpadded_label"})
_DTYPES = {"int": "int64", "float": "float32", "text": "string", "bytes": "string", "array": ""}

Form = tuple[str, str, tuple[int, ...]]  # A feature's name, with its dtype and shape in one record.


@dataclass(slots=True)
class Record:
    """A record's bytes, with what dataset.json says about them."""

    data: bytes
    split: str
    place: Place | None
    forms: tuple[Form, ...] = ()
    class_ids: tuple[int, ...] = ()
    changes: frozenset[str] = frozenset()
    rejection: Rejection | None = None

    @classmethod
    def of_rejected(cls, sample: Sample) -> "Record":
        return cls(b"", sample.split, sample.place, rejection=sample.rejection)


class _Draft(NamedTuple):
    """A record in the making."""

    sample: Sample
    values: Values
    forms: tuple[Form, ...]
    class_ids: tuple[int, ...]
    fields: list[Field]  # The image's is the first.
    stored: list[Stored]  # What the fields have given so far.


def _feature(type: CellType) -> Feature:
    return Feature(_DTYPES[type.kind], (None,) if type.many else (), array=type.kind == "array")


def _stored_names(columns: list[str], taken: frozenset[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for name in columns:
        stored = f"column/{name}" if name in taken or name.startswith("image/") else name
        while stored in names.values():
            stored = f"column/{stored}"
        names[name] = stored
    return names


def _charset_of(survey: Survey | None, null_id: int | None) -> Charset:
    if not (survey and survey.characters):
        raise UsageError("No image has a text. Name a --text-column, or put a .txt file beside each image.")
    return Charset.of(survey.characters - {"\r"}, null_id)


class Serializer:
    """`expected` has the dtype and rank of features that must not differ between rows, where they are known."""

    def __init__(
        self,
        options: Writing,
        survey: Survey | None,
        label: CellType | None = None,
        classes: tuple[str, ...] | None = None,
        columns: Mapping[str, CellType] = {},
        expected: Mapping[str, tuple[str, int]] = {},
    ) -> None:
        layout = self.layout = options.spec
        recipe = survey.recipe if survey else None
        self._unlabelled = recipe.unlabelled if recipe and not label else frozenset()
        self._unmasked = recipe.unmasked if recipe else frozenset()
        self._offset = survey.label_offset if survey and not label else 0
        self._expected = expected
        if not label and survey and recipe and not layout.text:
            label, classes = recipe.label, survey.classes
        self._ids = {name: id for id, name in enumerate(classes or ())}

        features = {"image": Feature("", (None, None, None))}
        if label:
            features["label"] = _feature(CellType("int", label.many) if label.kind == "text" else label)
        if survey and survey.has_masks:
            features["mask"] = Feature("", (None, None, 1))
        types = {**(recipe.columns if recipe else {}), **columns}
        self.dropped = [] if layout.columns else list(types)
        self._known = {*types, *[TEXT] * layout.text}
        kept = [name for name in types if layout.columns and not (layout.text and name == TEXT)]
        self._names = _stored_names(kept, _TAKEN | layout.own_keys(features))
        features |= {stored: _feature(types[name]) for name, stored in self._names.items()}

        charset = options.charset or (_charset_of(survey, options.null_id) if layout.text else None)
        self.schema = Schema(features, classes, charset, options.max_length, options.format, options.quality)
        self._check_targets()
        self._fields: dict[tuple[Any, ...], list[Field]] = {}

    def _check_targets(self) -> None:
        schema, layout = self.schema, self.layout
        if schema.mask and not layout.masks:
            fitting = layouts_that(lambda other: other.masks)
            raise UsageError(f"The {layout.name} layout holds no mask. Use --mask-column none, or {fitting}.")
        if schema.mask and schema.label and layout.targets < 2:
            raise UsageError(
                f"The {layout.name} layout holds one target, and the source has labels and masks. "
                "Use --label-column none, --mask-column none, or --layout tensor-example."
            )

    def __call__(self, sample: Sample) -> Record:
        """Raises BadRow."""
        return self._finish(self._encode_image(self._draft(sample)))

    def records(self, samples: Run) -> Run:
        """One for each, in order, rejected or not. Each step is done for all before the next: see `runs`."""
        results: list[Any] = [Record.of_rejected(sample) if sample.rejection else sample for sample in samples]
        steps: list[Callable[[Any], Any]] = [self._draft, self._encode_image, self._finish]
        for step, (i, sample) in itertools.product(steps, enumerate(samples)):
            if not isinstance(results[i], Record):
                try:
                    results[i] = step(results[i])
                except BadRow as fault:
                    results[i] = Record.of_rejected(sample.reject(fault.reason, fault.detail))
        return Run(results)

    def _draft(self, sample: Sample) -> _Draft:
        picture, layout = sample.picture, self.layout
        if layout.dtypes is not None:
            if picture.origin.is_array:
                raise BadRow(f"array in the {layout.name} layout", f"It holds pictures. Use {layouts_for(None)}.")
            if picture.dtype not in layout.dtypes:
                raise BadRow(f"{picture.dtype} in the {layout.name} layout", f"Use {layouts_for(picture.dtype)}.")

        values: dict[str, Any] = {"image": picture, "filename": sample.filename}
        forms: list[Form] = [("image", picture.dtype, picture.shape)]
        class_ids = self._add_label(sample, values, forms)
        self._add_mask(sample, values, forms)
        self._add_columns(sample, values, forms)
        for name, dtype, shape in forms:
            if (wanted := self._expected.get(name)) and wanted != (dtype, len(shape)):
                found = f"It is {dtype} of rank {len(shape)}, and most are {wanted[0]} of rank {wanted[1]}."
                raise BadRow(f"{name} of another type", f"{found} Save all alike, or set --dtype for images.")
        return _Draft(sample, values, tuple(forms), class_ids, self._fields_for(forms), [])

    def _encode_image(self, draft: _Draft) -> _Draft:
        draft.stored.append(draft.fields[0].encode(draft.values))
        return draft

    def _finish(self, draft: _Draft) -> Record:
        sample, values, forms, class_ids, fields, stored = draft
        stored += [field.encode(values) for field in fields[1:]]
        data = (
            stored[0][BARE][0]
            if BARE in stored[0]
            else protos.serialize_example(
                (key, field.keys[key].kind, items)
                for field, entries in zip(fields, stored, strict=True)
                for key, items in entries.items()
            )
        )
        if len(data) >= 2**31:
            raise BadRow("record too large", "TensorFlow reads records of up to 2 GB. Add --resize.")
        return Record(data, sample.split, sample.place, forms, class_ids, frozenset(sample.picture.changes()))

    def _fields_for(self, forms: list[Form]) -> list[Field]:
        """Fields depend on dtypes and ranks, and on whether this row's split has labels and masks."""
        types = tuple((name, dtype, len(shape)) for name, dtype, shape in forms)
        if types not in self._fields:
            absent = {"label", "mask"} - {name for name, _, _ in types}
            schema = self.schema.without(*absent)
            for name, dtype, rank in types:
                schema.features[name] = Feature(dtype, (None,) * rank, schema.features[name].array)
            self._fields[types] = self.layout.fields(schema)
        return self._fields[types]

    def _add_label(self, sample: Sample, values: dict[str, Any], forms: list[Form]) -> tuple[int, ...]:
        label, feature = sample.label, self.schema.label
        if label is None:
            if feature and sample.split not in self._unlabelled:
                raise no_label()
            return ()
        if not feature:
            raise TypeError(f"{sample.filename} has a label and its source none. Give SerializeExamples a label_type.")
        if feature.array:
            values["label"] = np.asarray(label)
            forms.append(("label", values["label"].dtype.name, values["label"].shape))
            return ()
        items = [self._label_value(item, feature) for item in (label if feature.shape else [label])]
        classes = self.schema.classes
        texts = [classes[id] for id in items] if classes else [str(item) for item in items]
        values["label"], values["label_text"] = (items, texts) if feature.shape else (items[0], texts[0])
        forms.append(("label", feature.dtype, (len(items),) if feature.shape else ()))
        return tuple(items) if feature.dtype == "int64" else ()

    def _label_value(self, item: Any, feature: Feature) -> Any:
        classes = self.schema.classes
        if classes and isinstance(item, str):
            if item not in self._ids:
                item = as_name(item if (number := as_int(item)) is None else number)  # 3.0 is the class 3.
            if (id := self._ids.get(item)) is None:
                raise BadRow("unknown class", f"{item!r} is not among the classes. Add it, or mend the label.")
            return id
        if not issubclass(type(item), numbers.Integral if feature.dtype == "int64" else numbers.Real):
            raise TypeError(
                f"The label {item!r} is no {feature.dtype}. Give SerializeExamples a label_type or classes."
            )
        if classes and not self._offset <= int(item) + self._offset < len(classes):
            raise BadRow("unknown class", f"{item} is no id of the {len(classes)} classes. Mend the label.")
        return int(item) + self._offset if feature.dtype == "int64" else float(item)

    def _add_mask(self, sample: Sample, values: dict[str, Any], forms: list[Form]) -> None:
        if sample.mask is None:
            if self.schema.mask and sample.split not in self._unmasked:
                raise BadRow("no mask", "Other rows of its split have one.")
            return
        if not self.schema.mask:
            raise TypeError(f"{sample.filename} has a mask and its source none. Give ReadManifest a mask column.")
        mask, shape = np.atleast_3d(sample.mask), sample.picture.shape
        if mask.shape != (*shape[:2], 1) or len(shape) > 3:
            raise BadRow("mask of another size", f"The mask is {mask.shape} and its image {shape}.")
        values["mask"] = mask
        forms.append(("mask", mask.dtype.name, mask.shape))

    def _add_columns(self, sample: Sample, values: dict[str, Any], forms: list[Form]) -> None:
        if unknown := sample.columns.keys() - self._known:
            name = min(unknown)
            raise TypeError(
                f'The source has no column {name!r}. Declare it: SerializeExamples(columns={{"{name}": ...}})'
            )
        if self.layout.text:
            values[TEXT] = sample.columns.get(TEXT)
        for name, stored in self._names.items():
            if name not in sample.columns:
                raise TypeError(f"{sample.filename} lacks the column {name!r}. Every sample must keep every column.")
            value, feature = sample.columns[name], self.schema.features[stored]
            values[stored] = value
            if feature.array:
                forms.append((stored, value.dtype.name, value.shape))
            elif feature.shape:
                forms.append((stored, feature.dtype, (len(value),)))
