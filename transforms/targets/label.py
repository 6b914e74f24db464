"""Labels: a class, a number, a list of either, or an array."""

import dataclasses
import functools
import numbers
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import BadRow, DeclarationError, UsageError
from ..format.classes import MOST_CLASSES, as_the_labels_need, extended, with_offset
from ..format.schema import Feature, Schema
from ..format.tally import Form
from ..image.arrays import open_array
from ..image.picture import Picture
from ..options import RecordOptions, SourceOptions
from .base import Stored, Target
from .cells import CellType, Counted, as_float, as_int, as_name, decoded_text, is_array, is_empty
from .label_scan import (
    SeenLabels,
    blurred_by_float32,
    chosen_kind,
    label_items,
    parted,
)

_THOUSANDS = re.compile(r"\s*-?[1-9][0-9]{0,2},[0-9]{3}\s*")
_DIGITS = re.compile(r"\s*\+?[0-9]{1,18}\s*")

# The cell of a row that is known to have none of the labels. An empty list is a row whose labels are missing.
NO_LABELS: list[Any] = [[]]


class Label(Target):
    """A sample holds the source's own value. A class name becomes an id only when the record is made."""

    name = "label"
    column_names = ("label", "labels", "class", "classname", "category", "target")

    def __init__(self) -> None:
        super().__init__()
        self.type: CellType | None = None
        self.classes: tuple[str, ...] | None = None
        self._offset = 0  # It is added to labels that are integers already.
        self._separator: str | None = None
        self._renames: dict[str, str] = {}
        self._decimal_comma = False
        self._listed: tuple[str, ...] | None = None  # The classes that the source lists itself.
        self.blurred: str | None = None  # A label that float32 would round by much, beside how the labels differ.
        self._are_flags = False
        self._has_fixed_classes = False  # Whether --classes lists all that there may be.
        self._names_by_place: tuple[str, ...] | None = None  # If labels are ids into a list that is not the dataset's.

    @classmethod
    def declared(cls, type: CellType, classes: tuple[str, ...] | None) -> "Label":
        """Describe labels that a user's DoFn gives to every sample."""
        label = cls()
        label.splits_without = frozenset()
        label.type, label.classes = type, classes
        return label

    @staticmethod
    def tidy(cell: Any) -> Any:
        return decoded_text(cell)

    def _read_labels(self, cells: Iterable[Counted], separator: str | None) -> SeenLabels:
        seen = SeenLabels()
        for cell, _, _, notation in cells:
            self._decimal_comma |= notation.decimal_comma
            if notation.class_names is not self._listed:
                if (self._listed or seen.names) and notation.class_names != self._listed:
                    found = f"{notation.name} lists other classes than the files before it."
                    raise UsageError(f"{found} Convert them apart.")
                self._listed, self._are_flags = notation.class_names, notation.labels_are_flags
            if self._are_flags:
                seen.many |= cell.count("1") != 1
            else:
                seen.add(self._with_new_names(cell), notation, separator)
        return seen

    def _with_new_names(self, cell: Any) -> Any:
        if not self._renames or self._listed or is_array(cell) or cell == NO_LABELS:
            return cell
        items = list(dict.fromkeys(map(self._new_name, label_items(cell, self._separator))))
        return items if isinstance(cell, list) or self._separator or not items else items[0]

    def _new_name(self, item: Any) -> Any:
        name = as_name(item)
        if name in self._renames:
            self.renamed.add(name)
        return self._renames.get(name, item)

    def learn(self, cells: Iterable[Counted], source: str, options: SourceOptions) -> list[str]:
        self._separator, self._renames = options.label_separator, options.renames
        seen = self._read_labels(cells, options.label_separator)
        self._listed = self._listed and tuple(map(self._new_name, self._listed))
        if seen.kind == "array":
            self.type, self.is_file = CellType("array"), True
            return []

        names, warnings = as_the_labels_need(options.classes, seen.names)
        kind = chosen_kind(seen, options, names)
        if self._are_flags:
            kind, names = "text", names or self._listed
        elif self._listed and not names and options.label_type == "auto":
            kind, names = "int", self._listed
        earlier = self.earlier.classes if self.earlier else None
        are_merged = names and len(set(names)) < len(names) and self.renamed
        if earlier or are_merged:  # Names stay names, also once only those that look like numbers are left.
            self._names_by_place = names if kind == "int" else None
            kind, names = "text", names and tuple(dict.fromkeys(names) if are_merged else names)
        self.type = CellType(kind, seen.many)
        if self.type.kind == "text" and not names:
            if len(seen.names) > MOST_CLASSES:
                raise UsageError(f"{source} has over {MOST_CLASSES:,} labels. Name the right --label-column, or none.")
            names = tuple(sorted(seen.names))
        if names:
            self.classes = with_offset(names, options.label_offset)
        if earlier:
            self.classes = extended(earlier, self.classes or ())
        self._has_fixed_classes = bool(options.classes)
        if self.type.kind != "float":
            self.class_names = (self.classes if self._listed else None) or tuple(seen.names)
        elif options.label_type == "auto":
            self.blurred = blurred_by_float32(seen)
        if self.type.kind == "int":
            # A list that starts with background already is not shifted again, and nor are the ids into it.
            self._offset = len(self.classes) - len(names) if self.classes and names else options.label_offset
        return warnings

    @functools.cached_property
    def _class_set(self) -> frozenset[str]:
        return frozenset(self.classes or ())

    def classes_in(self, cell: Any) -> list[str]:
        assert self.type
        if self.type.kind not in ("text", "int"):
            return []
        try:
            value = self.load(cell)
        except BadRow:
            return []
        items = value if self.type.many else [value]
        if self.type.kind == "text":
            return [name for name in items if not self._has_fixed_classes or name in self._class_set]
        ids = [item + self._offset for item in items]
        if not self.classes:
            return [str(id) for id in ids if id >= 0]
        return [self.classes[id] for id in ids if self._offset <= id < len(self.classes)]

    def rules(self, split: str) -> tuple[Any, ...]:
        assert self.type
        if self._listed:  # Its labels mean what their places in the list say.
            return self._listed, self.type.many
        return self.type.kind, self.type.many, self._offset, self._decimal_comma, *self._renames.items()

    def load(self, cell: Any) -> Any:
        assert self.type
        if self.is_file:
            try:
                return open_array(cell)
            except BadRow as fault:
                raise fault.of(self.name) from None

        if self._are_flags:
            names = [name for name, digit in zip(self._listed or (), cell, strict=True) if digit == "1"]
            return names if self.type.many else names[0]

        if cell == NO_LABELS:
            return []
        items = label_items(self._with_new_names(cell), self._separator)
        if not items:
            raise self.missing()
        values: list[Any]
        if self._names_by_place:
            values = [self._listed_name(item) for item in items]
        elif self.type.kind == "text":
            values = [as_name(item) for item in items]
        else:
            self._refuse_gaps(cell)
            values = [_number(item, self.type.kind, self._decimal_comma) for item in items]
        return values if self.type.many else values[0]

    def _listed_name(self, item: Any) -> str:
        place, listed = int(_number(item, "int", self._decimal_comma)), self._names_by_place or ()
        if not 0 <= place < len(listed):
            raise BadRow("unknown class", f"{item} is no id of the {len(listed)} classes. Mend the label.")
        return listed[place]

    def _refuse_gaps(self, cell: Any) -> None:
        """Numbers may be a vector, in which each has its place. Only a list of ids may end in its separator."""
        assert self.type
        places = parted(cell, self._separator)
        if self.type.kind == "int" and isinstance(cell, str):
            places = places[:-1]
        if any(map(is_empty, places)):
            raise BadRow("label has a gap", f"It is {cell!r}. Fill in the number, or remove the row.")

    def add_to(self, schema: Schema, options: RecordOptions) -> Schema:
        if not self.type:
            return schema
        stored_type = CellType("int", self.type.many) if self.type.kind == "text" else self.type
        return dataclasses.replace(self._with_feature(schema, stored_type.feature()), classes=self.classes)

    def store(self, value: Any, picture: Picture, schema: Schema) -> Stored:
        feature = schema.label
        if not feature:
            raise DeclarationError("It has a label and its source none. Give SerializeExamples a label_type.")
        if feature.array:
            return super().store(value, picture, schema)

        label: Any
        shape: tuple[int, ...]
        if feature.shape:
            label = [self._stored_number(item, feature, schema) for item in value]
            values = {"label": label, "label_text": [_spelt(number, schema) for number in label]}
            shape, items = (len(label),), tuple(label)
        else:
            label = self._stored_number(value, feature, schema)
            values = {"label": label, "label_text": _spelt(label, schema)}
            shape, items = (), (label,)
        forms = (Form("label", feature.dtype, shape),)
        return Stored(values, forms, class_ids=items if feature.dtype == "int64" else ())

    def _stored_number(self, item: Any, feature: Feature, schema: Schema) -> Any:
        if schema.classes and isinstance(item, str):
            return _class_id(item, schema.class_ids)
        is_integer = feature.dtype == "int64"
        if not isinstance(item, numbers.Integral if is_integer else numbers.Real):
            raise DeclarationError(
                f"The label {item!r} is no {feature.dtype}. Give SerializeExamples a label_type or classes."
            )
        if not is_integer:
            return float(item)
        id = int(item) + self._offset  # type: ignore[call-overload]
        if schema.classes and not self._offset <= id < len(schema.classes):
            raise BadRow("unknown class", f"{item} is no id of the {len(schema.classes)} classes. Mend the label.")
        return id


def check_label_digits(targets: Mapping[str, Target]) -> None:
    """Refuse labels such as times or the latitudes of one town, which differ only in digits that float32 lacks."""
    label = targets.get(Label.name)
    if isinstance(label, Label) and label.blurred:
        raise UsageError(
            f"Labels are stored as float32, which would round those such as {label.blurred} to nearly one number. To "
            "keep every digit in a column, add --label-column none. To round them, add --label-type float."
        )


def _number(item: Any, kind: str, decimal_comma: bool) -> float:
    if isinstance(item, str):
        if not decimal_comma and _THOUSANDS.fullmatch(item):
            raise BadRow("label is ambiguous", f"The comma in {item!r} may be a point or not. Write it without one.")
        if _DIGITS.fullmatch(item):  # Where --label-type asks for numbers, 007 is 7.
            return int(item) if kind == "int" else float(item)
    number = as_int(item) if kind == "int" else as_float(item)
    if number is None:
        what = "an integer" if kind == "int" else "a number"
        raise BadRow(f"label is not {what}", f"It is {item!r}. Mend it, or set another --label-type.")
    return number


def _spelt(number: float, schema: Schema) -> str:
    return schema.classes[int(number)] if schema.classes else str(number)


def _class_id(name: str, ids: dict[str, int]) -> int:
    if name not in ids:
        number = as_int(name)
        name = as_name(name if number is None else number)  # 3.0 is the class 3.
    if name not in ids:
        raise BadRow("unknown class", f"{name!r} is not among the classes. Add it, or mend the label.")
    return ids[name]
