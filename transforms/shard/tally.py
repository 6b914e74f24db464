"""The figures of dataset.json, counted for each piece and added up."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import ConversionError


@dataclass
class Extent:
    """The range of one feature's shapes."""

    dtype: str
    count: int
    least: list[int]
    most: list[int]
    total: list[int]


@dataclass
class Tally:
    records: int = 0
    classes: Counter[Any] = field(default_factory=Counter)
    changes: Counter[str] = field(default_factory=Counter)
    extents: dict[str, Extent] = field(default_factory=dict)

    def add_shape(self, name: str, dtype: str, shape: tuple[int, ...], count: int) -> None:
        self._widen(name, Extent(dtype, count, list(shape), list(shape), [size * count for size in shape]))

    def _widen(self, name: str, new: Extent) -> None:
        if (old := self.extents.get(name)) is None:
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
            [a + b for a, b in zip(old.total, new.total, strict=True)],
        )

    def add(self, other: "Tally") -> None:
        self.records += other.records
        self.classes.update(other.classes)
        self.changes.update(other.changes)
        for name, extent in other.extents.items():
            self._widen(name, extent)

    def to_json(self) -> dict[str, Any]:
        extents = {name: vars(extent) for name, extent in self.extents.items()}
        return {"records": self.records, "classes": self.classes, "changes": self.changes, "extents": extents}

    @classmethod
    def from_json(cls, json: Mapping[str, Any]) -> "Tally":
        classes = Counter({int(id): count for id, count in json["classes"].items()})
        extents = {name: Extent(**extent) for name, extent in json["extents"].items()}
        return cls(json["records"], classes, Counter(json["changes"]), extents)
