"""`inspect`: what a dataset holds."""

import collections
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..console import counted, ranked, size_text, table
from ..notebook import ShownInline
from ..reader.datasets import open_dataset
from ..reader.opened import Dataset
from ..reader.shards import ShardFile
from ..transforms.errors import UsageError
from ..transforms.format import framing
from ..transforms.format.fields import Field, features_of
from ..transforms.format.schema import Feature
from ..transforms.format.tally import Form, Tally, count_classes
from ..transforms.messages import printable, some
from .class_names import ClassFinder, distinct_names
from .records import RecordReader, image_size
from .snippet import snippet
from .workers import in_parallel


@dataclass
class SplitReport:
    """The figures of one split."""

    records: int
    shards: int
    bytes: int
    class_counts: dict[str, int]
    sizes: dict[str, dict[str, float]]
    mask_pixels: dict[str, int] = field(default_factory=dict)  # By class. It is empty if they were not counted.


@dataclass
class Inspection(ShownInline):
    """What `inspect` has found."""

    path: str
    layout: str
    compression: str
    records: int
    splits: dict[str, SplitReport]
    features: dict[str, Feature]
    num_classes: int | None
    classes: list[str] | None = field(repr=False)
    rejected: dict[str, int]
    snippet: str = field(repr=False)
    notes: list[str] = field(default_factory=list)  # What is not decoded, or may have been read wrongly.

    @property
    def class_counts(self) -> collections.Counter[str]:
        return sum((collections.Counter(split.class_counts) for split in self.splits.values()), collections.Counter())

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        rows = [("Layout", self.layout + f", {self.compression}" * (self.compression != "none"))]
        for number, (name, split) in enumerate(self.splits.items()):
            shards = f"{counted(split.shards, 'shard')} ({size_text(split.bytes)})"
            rows.append(("Splits" * (number == 0), f"{name}: {counted(split.records, 'record')} in {shards}"))
        rows += (("Features" * (i == 0), f"{name}: {kind}") for i, (name, kind) in enumerate(self.features.items()))
        rows += ((side.capitalize(), self._range(side)) for side in ("height", "width"))
        if counts := self.class_counts:
            least, most = min(counts.values()), max(counts.values())
            spread = f"{least:,} to " * (least < most) + counted(most, "label")
            rows += [("Classes", f"{len(counts):,} in use, with {spread} each"), ("", ranked(counts))]
        rows += self._mask_rows()
        rows.append(("Rejected", ranked(self.rejected)))
        rows += (("Note", note) for note in self.notes)
        title = printable(f"{self.path}: {counted(self.records, 'record')}")
        code = "\n".join(map(printable, self.snippet.split("\n")))
        return f"{title}\n{table(rows)}\n\nWithout imgshard:\n\n{code}"

    def _mask_rows(self) -> list[tuple[str, str]]:
        """List the pixels in each class of the masks, for each split."""
        rows: list[tuple[str, str]] = []
        for name, split in self.splits.items():
            total = sum(split.mask_pixels.values())
            shares = [f"{index}: {count:,} ({100 * count / total:.3g}%)" for index, count in split.mask_pixels.items()]
            if shares:
                rows.append(("" if rows else "Pixels", f"{name}, by class: {some(shares, 40)}"))
        return rows

    def _range(self, side: str) -> str:
        splits = [split for split in self.splits.values() if side in split.sizes]
        if not splits:
            return ""
        low, high = min(s.sizes[side]["min"] for s in splits), max(s.sizes[side]["max"] for s in splits)
        mean = sum(s.sizes[side]["mean"] * s.records for s in splits) / sum(s.records for s in splits)
        return f"{low}" if low == high else f"{low} to {high}, mean {mean:.0f}"


def inspect(
    path: Any, shape: Any = None, dtype: Any = None, *, label_key: str | None = None, image_key: str | None = None
) -> Inspection:
    """Describe a dataset. A whole one of ours is described from its dataset.json alone. Other files are read through.

    `shape`, `dtype`, `label_key` and `image_key` describe another tool's records, where they do not tell.
    """
    return describe(open_dataset(path, shape, dtype, label_key=label_key, image_key=image_key))


def describe(dataset: Dataset) -> Inspection:
    """Do as `inspect` does, for a dataset that is open."""
    info = dataset.info
    tallies = {name: _tally_split(dataset, name) for name in dataset.splits if not _is_listed_whole(dataset, name)}
    splits = _split_reports(dataset, tallies)
    if not info:
        _check_understood(dataset, splits)
    notes = [note for name in splits for note in dataset.notes(name)]
    if unfit := sum(tally.unfit for tally in tallies.values()):
        notes.append(f"The figures leave out {counted(unfit, 'record')} unlike the rest. imgshard verify names them.")
    main = max(splits, key=lambda name: (len(dataset.fields(name)), name == "train", splits[name].records))
    fields = dataset.fields(main)
    return Inspection(
        path=dataset.path,
        layout=dataset.layout(main),
        compression=", ".join(dict.fromkeys(shard.compression for shard in dataset.shards)),
        records=sum(split.records for split in splits.values()),
        splits=splits,
        features=features_of(fields),
        num_classes=info.num_classes if info else len(dataset.classes or ()) or None,
        classes=dataset.classes,
        rejected=info.rejected if info else {},
        snippet=snippet(fields, dataset.splits[main]),
        notes=list(dict.fromkeys(notes)),
    )


def _check_understood(dataset: Dataset, splits: dict[str, SplitReport]) -> None:
    """Ask for what the records do not settle about their image, and say what is known of them so far."""
    for name, split in splits.items():
        guess = dataset.guess(name)
        if guess.needs_hint:
            features = some((f"{key}: {feature}" for key, feature in features_of(guess.fields).items()), 40)
            raise UsageError(f"{guess.refusal} It has {counted(split.records, 'record')}, with {features}.")


@dataclass
class _Count(Tally):
    """What reading some records has shown. Its classes are `ClassLabel`s."""

    unfit: int = 0  # The records that do not have the fields of the others.


class _CountTask(NamedTuple):
    shard: ShardFile
    fields: list[Field]
    classes: ClassFinder


def _is_listed_whole(dataset: Dataset, name: str) -> bool:
    """Whether dataset.json has the figures of the split, as it has unless only some of its shards were picked."""
    return dataset.info is not None and len(dataset.splits[name]) == len(dataset.info.splits[name].shards)


def _split_reports(dataset: Dataset, tallies: dict[str, _Count]) -> dict[str, SplitReport]:
    class_names = distinct_names(label for tally in tallies.values() for label in tally.classes)
    reports = {}
    for name, shards in dataset.splits.items():
        size = sum(shard.size for shard in shards)
        if dataset.info and name not in tallies:
            listed = dataset.info.splits[name]
            pixels = dataset.info.mask_pixels.get(name, {})
            reports[name] = SplitReport(listed.records, len(shards), size, listed.class_counts, listed.sizes, pixels)
            continue
        tally = tallies[name]
        class_counts = dict(sorted((class_names[label], count) for label, count in tally.classes.items()))
        sizes = tally.extents["image"].side_statistics() if tally.extents else {}
        reports[name] = SplitReport(tally.records, len(shards), size, class_counts, sizes, tally.pixels_by_class())
    return reports


def _tally_split(dataset: Dataset, name: str) -> _Count:
    fields, classes = dataset.fields(name), ClassFinder.of(dataset, name)
    total = _Count()
    for tally in in_parallel(_tally_shard, [_CountTask(shard, fields, classes) for shard in dataset.splits[name]]):
        total.add(tally)
        total.unfit += tally.unfit
    return total


def _tally_shard(task: _CountTask) -> _Count:
    tally, sizes = _Count(), collections.Counter[Any]()
    reader = RecordReader(task.fields)
    for record in framing.records(task.shard.path, task.shard.compression):
        tally.records += 1
        try:
            values = reader.read(record)
        except ValueError:
            tally.unfit += 1
            continue
        tally.classes.update(task.classes.find(values))
        mask = values.get("mask")
        tally.add_mask_pixels(count_classes(mask) if isinstance(mask, np.ndarray) else None)
        sizes[image_size(values.get("image"))] += 1
    for size, count in sizes.items():
        if size:
            tally.add_form(Form("image", "", size), count)
    return tally
