"""The figures of dataset.json: what each record adds to them, and how they are added up."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..errors import ConversionError
from ..image.masks import count_pixels
from .rejections import Rejection

MaskPixels = dict[int, int]  # The number of pixels in each class.

_MOST_MASK_CLASSES = 4096  # More values than this are depths or instances, and would swell every checkpoint.


def count_classes(mask: np.ndarray) -> MaskPixels | None:
    """Count a mask's pixels in each class, unless its values are no classes."""
    if mask.dtype.kind not in "iu":
        return None
    counts = count_pixels(mask)
    return counts if len(counts) <= _MOST_MASK_CLASSES else None


class Form(NamedTuple):
    """The dtype and shape that one feature has in one record."""

    name: str
    dtype: str
    shape: tuple[int, ...]


class Repair(NamedTuple):
    """Something that was done to a target to make it sound."""

    what: str  # A short phrase to count by.
    dropped: str = ""  # Which box was lost by it, if one was.


class Facts(NamedTuple):
    """What dataset.json and an update are to know of a record. Many records have the same."""

    forms: tuple[Form, ...]
    class_ids: tuple[int, ...]
    changes: frozenset[str]  # What was done to the image.
    frame: tuple[int, ...]  # The height, width and turn of the image's file, which new targets would follow.
    mask_pixels: tuple[tuple[int, int], ...] | None
    repairs: tuple[Repair, ...]

    @classmethod
    def from_json(cls, cells: list[Any]) -> "Facts":
        """Read facts that JSON has made into lists."""
        forms, class_ids, changes, frame, pixels, repairs = cells
        return cls(
            tuple([Form(name, dtype, tuple(shape)) for name, dtype, shape in forms]),
            tuple(class_ids),
            frozenset(changes),
            tuple(frame),
            None if pixels is None else tuple(map(tuple, pixels)),
            tuple(map(Repair._make, repairs)),
        )


class Record(NamedTuple):
    """A record's bytes, with what is known of them."""

    data: bytes
    facts: Facts
    source_id: int | None


@dataclass
class Extent:
    """The range of one feature's shapes, over `count` records. Each list has a number for each side."""

    dtype: str
    count: int
    least: list[int]
    most: list[int]
    total: list[int]

    @property
    def shape(self) -> tuple[int | None, ...]:
        """The shape that all the records have, with None for a side in which they differ."""
        return tuple(low if low == high else None for low, high in zip(self.least, self.most, strict=True))

    def side_statistics(self) -> dict[str, dict[str, float]]:
        """Return the min, mean and max of an image's height and width."""
        sides = zip(("height", "width"), self.least, self.total, self.most, strict=False)
        return {
            side: {"min": low, "mean": round(total / self.count, 2), "max": high} for side, low, total, high in sides
        }


@dataclass
class Tally:
    """What some records add up to."""

    records: int = 0
    classes: Counter[Any] = field(default_factory=Counter)
    changes: Counter[str] = field(default_factory=Counter)
    extents: dict[str, Extent] = field(default_factory=dict)
    # It is None unless every record has a mask that was counted.
    mask_pixels: Counter[int] | None = field(default_factory=Counter)
    repairs: Counter[str] = field(default_factory=Counter)
    dropped: list[Rejection] = field(default_factory=list)  # One part's lost boxes. Sums leave them out.

    @classmethod
    def of(cls, outcomes: list[Facts | Rejection], rows: list[int | None], filenames: list[str]) -> "Tally":
        """Add up what came of some rows, which have these numbers and filenames."""
        tally = cls()
        forms: Counter[Form] = Counter()
        for facts, count in Counter(outcomes).items():
            if isinstance(facts, Rejection):
                continue
            tally.records += count
            for form in facts.forms:
                forms[form] += count
            for id in facts.class_ids:
                tally.classes[id] += count
            for change in facts.changes:
                tally.changes[change] += count
            for repair in facts.repairs:
                tally.repairs[repair.what] += count
            pixels = facts.mask_pixels
            tally.add_mask_pixels(None if pixels is None else {index: each * count for index, each in pixels})
        for form, count in forms.items():
            tally.add_form(form, count)
        if tally.repairs:
            for facts, row, filename in zip(outcomes, rows, filenames, strict=True):
                if isinstance(facts, Facts):
                    tally.dropped += [Rejection(row, filename, *repair) for repair in facts.repairs if repair.dropped]
        return tally

    def add_mask_pixels(self, counts: Mapping[int, int] | None) -> None:
        """Add the pixels of some records' masks. None stands for records whose pixels are not counted."""
        if counts is None or self.mask_pixels is None:
            self.mask_pixels = None
            return
        self.mask_pixels.update(counts)
        if len(self.mask_pixels) > _MOST_MASK_CLASSES:
            self.mask_pixels = None

    def pixels_by_class(self) -> dict[str, int]:
        """Return the masks' pixels in each class as JSON has them, or nothing if they were not all counted."""
        return {str(index): count for index, count in sorted((self.mask_pixels or {}).items())}

    def add_form(self, form: Form, count: int) -> None:
        """Note that `count` records have a feature in this form."""
        total = [size * count for size in form.shape]
        self._widen(form.name, Extent(form.dtype, count, list(form.shape), list(form.shape), total))

    def add(self, other: "Tally") -> None:
        """Add the records of another tally to this one."""
        self.records += other.records
        self.classes.update(other.classes)
        self.changes.update(other.changes)
        self.add_mask_pixels(other.mask_pixels)
        self.repairs.update(other.repairs)
        for name, extent in other.extents.items():
            self._widen(name, extent)

    def _widen(self, name: str, new: Extent) -> None:
        old = self.extents.get(name)
        if old is None:
            self.extents[name] = new
            return
        if (old.dtype, len(old.least)) != (new.dtype, len(new.least)):
            kinds = " and ".join(f"{extent.dtype} of rank {len(extent.least)}" for extent in (old, new))
            raise ConversionError(f"Records differ in the type of {name}: {kinds}. Make them alike, or set a dtype.")
        self.extents[name] = Extent(
            old.dtype,
            old.count + new.count,
            list(map(min, old.least, new.least)),
            list(map(max, old.most, new.most)),
            [first + second for first, second in zip(old.total, new.total, strict=True)],
        )

    def to_json(self) -> dict[str, Any]:
        """Return the tally as a checkpoint stores it."""
        extents = {name: vars(extent) for name, extent in self.extents.items()}
        json = {"records": self.records, "classes": self.classes, "changes": self.changes, "extents": extents}
        if self.mask_pixels:
            json["mask_pixels"] = self.pixels_by_class()
        if self.repairs:
            json |= {"repairs": self.repairs, "dropped": self.dropped}
        return json

    @classmethod
    def from_json(cls, json: Mapping[str, Any]) -> "Tally":
        """Read what `to_json` wrote. The first release counted no pixels."""
        classes = Counter({int(id): count for id, count in json["classes"].items()})
        extents = {name: Extent(**extent) for name, extent in json["extents"].items()}
        tally = cls(json["records"], classes, Counter(json["changes"]), extents)
        tally.repairs.update(json.get("repairs", {}))
        if "mask_pixels" in json:
            tally.add_mask_pixels({int(index): count for index, count in json["mask_pixels"].items()})
        elif tally.records:
            tally.add_mask_pixels(None)
        return tally
