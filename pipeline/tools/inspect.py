"""`inspect`: what a dataset holds."""

import collections
from dataclasses import asdict, dataclass, field
from typing import Any

from ..console import counted, ranked, size_text, table
from ..notebook import ShownInline
from ..reader.datasets import Dataset, open_dataset
from ..reader.shards import ShardFile
from ..transforms.format.fields import Field, features_of
from ..transforms.format.schema import Feature
from ..transforms.format.tally import Form, Tally
from ..transforms.messages import printable
from .records import class_names, each, image_size, in_parallel
from .snippet import snippet


@dataclass
class SplitReport:
    records: int
    shards: int
    bytes: int
    class_counts: dict[str, int]
    sizes: dict[str, dict[str, float]]


@dataclass
class Inspection(ShownInline):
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
        rows.append(("Rejected", ranked(self.rejected)))
        title = printable(f"{self.path}: {counted(self.records, 'record')}")
        code = "\n".join(map(printable, self.snippet.split("\n")))
        return f"{title}\n{table(rows)}\n\nWithout imgshard:\n\n{code}"

    def _range(self, side: str) -> str:
        splits = [split for split in self.splits.values() if side in split.sizes]
        if not splits:
            return ""
        low, high = min(s.sizes[side]["min"] for s in splits), max(s.sizes[side]["max"] for s in splits)
        mean = sum(s.sizes[side]["mean"] * s.records for s in splits) / sum(s.records for s in splits)
        return f"{low}" if low == high else f"{low} to {high}, mean {mean:.0f}"


def inspect(path: Any, shape: Any = None, dtype: Any = None) -> Inspection:
    """A whole dataset of ours is described from its dataset.json alone. Other files are read through."""
    return describe(open_dataset(path, shape, dtype))


def describe(dataset: Dataset) -> Inspection:
    info = dataset.info
    splits = {name: _split_report(dataset, name) for name in dataset.splits}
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
    )


def _split_report(dataset: Dataset, name: str) -> SplitReport:
    shards = dataset.splits[name]
    size = sum(shard.size for shard in shards)
    if dataset.info and len(shards) == len((split := dataset.info.splits[name]).shards):
        return SplitReport(split.records, len(shards), size, split.class_counts, split.sizes)
    total = Tally()
    for tally in in_parallel(_tally, [(shard, dataset.fields(name), dataset.classes) for shard in shards]):
        total.add(tally)
    sizes = total.extents["image"].side_statistics() if total.extents else {}
    return SplitReport(total.records, len(shards), size, dict(sorted(total.classes.items())), sizes)


def _tally(shard: ShardFile, fields: list[Field], classes: list[str] | None) -> Tally:
    tally, sizes = Tally(), collections.Counter[Any]()
    for values in each([shard], fields):
        tally.records += 1
        tally.classes.update(class_names(values, classes))
        sizes[image_size(values.get("image"))] += 1
    for size, count in sizes.items():
        if size:
            tally.add_form(Form("image", "", size), count)
    return tally
