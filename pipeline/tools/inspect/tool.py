"""`inspect`: what a dataset holds."""

import collections
from dataclasses import asdict, dataclass, field
from typing import Any

from ...console import counted, ranked, size_text, table
from ...notebook import ShownInline
from ...reader.datasets import open_dataset
from ...reader.opened import Dataset
from ...reader.versions import check_sizes
from ...transforms.errors import UsageError
from ...transforms.format.schema import Feature
from ...transforms.messages import printable, some
from ..class_names import distinct_names
from .counting import Count, count_split
from .pixel_statistics import Moments, PixelStatistics
from .snippet import snippet

_WHITE = {"uint8": 255, "uint16": 65535}


@dataclass
class SplitReport:
    """The figures of one split."""

    records: int
    shards: int
    bytes: int
    class_counts: dict[str, int]
    sizes: dict[str, dict[str, float]]
    mask_pixels: dict[str, int] = field(default_factory=dict)  # By class. It is empty if they were not counted.
    pixels: PixelStatistics | None = None  # It is None unless it was asked for.
    objects: int | None = None  # These two are None unless the records have boxes.
    most_objects: int | None = None  # In one image.

    def summary(self) -> str:
        """Say how large the split is."""
        return f"{counted(self.records, 'record')} in {counted(self.shards, 'shard')} ({size_text(self.bytes)})"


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
    pixels: PixelStatistics | None = None  # Of all splits together.
    objects: int | None = None
    most_objects: int | None = None

    @property
    def class_counts(self) -> collections.Counter[str]:
        """The labels of each class, in all splits together."""
        return sum((collections.Counter(split.class_counts) for split in self.splits.values()), collections.Counter())

    def to_json(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return asdict(self)

    def __str__(self) -> str:
        layout = self.layout
        if self.compression != "none":
            layout += f", {self.compression}"
        rows = [
            ("Layout", layout),
            *_section("Splits", [f"{name}: {split.summary()}" for name, split in self.splits.items()]),
            *_section("Features", [f"{name}: {feature}" for name, feature in self.features.items()]),
            ("Height", self._range("height")),
            ("Width", self._range("width")),
            *_section("Channels", self._channel_lines()),
            *_section("Objects", self._object_lines()),
            *_section("Classes", self._class_lines()),
            *_section("Pixels", self._mask_lines()),
            ("Rejected", ranked(self.rejected)),
            *(("Note", note) for note in self.notes),
        ]
        title = printable(f"{self.path}: {counted(self.records, 'record')}")
        code = "\n".join(map(printable, self.snippet.split("\n")))
        return f"{title}\n{table(rows)}\n\nWithout imgshard:\n\n{code}"

    def _class_lines(self) -> list[str]:
        counts = self.class_counts
        if not counts:
            return []
        noun, listed = ("object", 100) if self.layout == "detection" else ("label", 8)
        least, most = min(counts.values()), max(counts.values())
        spread = counted(most, noun)
        if least < most:
            spread = f"{least:,} to {spread}"
        return [f"{len(counts):,} in use, with {spread} each", ranked(counts, listed)]

    def _object_lines(self) -> list[str]:
        return [
            f"{name}: {split.objects:,}, with at most {split.most_objects:,} in one image"
            for name, split in self.splits.items()
            if split.objects is not None
        ]

    def _channel_lines(self) -> list[str]:
        """List each channel's mean and standard deviation, for each split and for all together."""
        figures = [(name, split.pixels) for name, split in self.splits.items() if split.pixels]
        if self.pixels and len(figures) > 1:
            figures.append(("all splits", self.pixels))
        white = _WHITE.get(self.features["image"].dtype) if figures else None
        lines = []
        for name, pixels in figures:
            lines.append(f"{name}: {pixels.text()}")
            if white:
                lines.append(f"  divided by {white}: {pixels.text(white)}")
        return lines

    def _mask_lines(self) -> list[str]:
        """List the pixels in each class of the masks, for each split."""
        lines = []
        for name, split in self.splits.items():
            total = sum(split.mask_pixels.values())
            shares = [f"{index}: {count:,} ({100 * count / total:.3g}%)" for index, count in split.mask_pixels.items()]
            if shares:
                lines.append(f"{name}, by class: {some(shares, 40)}")
        return lines

    def _range(self, side: str) -> str:
        splits = [split for split in self.splits.values() if side in split.sizes]
        if not splits:
            return ""
        low, high = min(s.sizes[side]["min"] for s in splits), max(s.sizes[side]["max"] for s in splits)
        mean = sum(s.sizes[side]["mean"] * s.records for s in splits) / sum(s.records for s in splits)
        return f"{low}" if low == high else f"{low} to {high}, mean {mean:.0f}"


def _section(title: str, lines: list[str]) -> list[tuple[str, str]]:
    """Return the rows of a table that have `title` beside the first of `lines`."""
    return [("" if number else title, line) for number, line in enumerate(lines)]


def inspect(
    path: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    stored_dtype: Any = None,
    label_key: str | None = None,
    image_key: str | None = None,
    pixels: bool = False,
) -> Inspection:
    """Describe a dataset. A whole one of ours is described from its dataset.json alone, unless it has objects.

    With `pixels`, every image is decoded, for the mean and the standard deviation of each channel.

    `shape`, `stored_dtype` or `dtype`, `label_key` and `image_key` describe another tool's records.
    """
    return describe(open_dataset(path, shape, stored_dtype or dtype, label_key=label_key, image_key=image_key), pixels)


def describe(dataset: Dataset, pixels: bool = False) -> Inspection:
    """Do as `inspect` does, for a dataset that is open."""
    contents = {name: dataset.contents(name) for name in dataset.splits}
    for each in contents.values() if pixels else ():
        each.check_has_image()
    with_boxes = [name for name in contents if contents[name].has_boxes]  # dataset.json does not count their objects.
    if pixels or with_boxes:
        check_sizes(dataset.shards)
    to_read = [name for name in dataset.splits if pixels or name in with_boxes or not _is_listed_whole(dataset, name)]
    counts = {name: count_split(dataset, name, pixels) for name in to_read}
    splits = _split_reports(dataset, counts)
    for name, each in contents.items():
        if each.needs_hint:
            features = some((f"{key}: {feature}" for key, feature in each.features.items()), 40)
            raise UsageError(f"{each.refusal} It has {counted(splits[name].records, 'record')}, with {features}.")

    notes = [note for each in contents.values() for note in (*each.doubts, *each.notes)]
    if misfits := sum(count.misfits for count in counts.values()):
        notes.append(f"The figures leave out {counted(misfits, 'record')} unlike the rest. imgshard verify names them.")
    main = contents[max(splits, key=lambda name: (len(contents[name].fields), name == "train", splits[name].records))]
    report = Inspection(
        path=dataset.path,
        layout=main.layout,
        compression=", ".join(dict.fromkeys(shard.compression for shard in dataset.shards)),
        records=sum(split.records for split in splits.values()),
        splits=splits,
        features=main.features,
        num_classes=dataset.num_classes,
        classes=dataset.classes,
        rejected=dataset.info.rejected if dataset.info else {},
        snippet=snippet(main.fields, main.shards),
        notes=list(dict.fromkeys(notes)),
    )
    for name in with_boxes:
        splits[name].objects, splits[name].most_objects = counts[name].objects, counts[name].most_objects
        report.objects = (report.objects or 0) + counts[name].objects
        report.most_objects = max(report.most_objects or 0, counts[name].most_objects)
    if pixels:
        total = Moments()
        for name, count in counts.items():
            splits[name].pixels = count.moments.statistics()
            total.add(count.moments)
        report.pixels = total.statistics()
    return report


def _is_listed_whole(dataset: Dataset, name: str) -> bool:
    """Whether dataset.json has the figures of the split, as it has unless only some of its shards were picked."""
    return dataset.info is not None and len(dataset.splits[name]) == len(dataset.info.splits[name].shards)


def _split_reports(dataset: Dataset, counts: dict[str, Count]) -> dict[str, SplitReport]:
    class_names = distinct_names(label for count in counts.values() for label in count.classes)
    reports = {}
    for name, shards in dataset.splits.items():
        size = sum(shard.size for shard in shards)
        if dataset.info and _is_listed_whole(dataset, name):
            listed = dataset.info.splits[name]
            pixels = dataset.info.mask_pixels.get(name, {})
            reports[name] = SplitReport(listed.records, len(shards), size, listed.class_counts, listed.sizes, pixels)
            continue
        count = counts[name]
        class_counts = dict(sorted((class_names[label], labels) for label, labels in count.classes.items()))
        sizes = count.extents["image"].side_statistics() if count.extents else {}
        reports[name] = SplitReport(count.records, len(shards), size, class_counts, sizes, count.pixels_by_class())
    return reports
