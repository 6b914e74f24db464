"""Reading a split through, for the figures that `inspect` cannot take from a dataset.json."""

import collections
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...reader.opened import Dataset
from ...reader.shards import ShardFile
from ...transforms.errors import BadRow, DatasetError
from ...transforms.format import framing
from ...transforms.format.fields import Field, Values, features_of
from ...transforms.format.schema import Feature
from ...transforms.format.tally import Form, Tally, count_classes
from ..class_names import ClassFinder
from ..decoding import as_loaded
from ..record_objects import has_boxes, without_object_masks
from ..records import RecordReader, image_size
from ..workers import in_parallel, parts_for
from .pixel_statistics import Moments


@dataclass
class ObjectCounts:
    """How many objects some detection records have."""

    total: int = 0
    most: int = 0  # In one image.

    def add(self, other: "ObjectCounts") -> None:
        """Add the objects of other records to these."""
        self.total += other.total
        self.most = max(self.most, other.most)


@dataclass
class Count(Tally):
    """What reading some records has shown. Its classes are `ClassLabel`s."""

    unfit: int = 0  # The records that do not have the fields of the others.
    objects: ObjectCounts = field(default_factory=ObjectCounts)
    moments: Moments = field(default_factory=Moments)

    def add_count(self, other: "Count") -> None:
        """Add the records of another count to this one."""
        self.add(other)
        self.unfit += other.unfit
        self.objects.add(other.objects)
        self.moments.add(other.moments)


class _Task(NamedTuple):
    """One of the `parts` in which a shard is counted."""

    shard: ShardFile
    fields: list[Field]
    classes: ClassFinder
    pixels: bool
    part: int
    parts: int


def count_split(dataset: Dataset, split: str, pixels: bool) -> Count:
    """Count the records of `split`. Only with `pixels` are their images decoded."""
    fields, classes = without_object_masks(dataset.fields(split)), ClassFinder.of(dataset, split)
    shards = dataset.splits[split]
    tasks: list[_Task] = []
    for shard in shards:
        parts = parts_for(shard, len(shards)) if pixels else 1
        tasks += (_Task(shard, fields, classes, pixels, part, parts) for part in range(parts))
    total = Count()
    for count in in_parallel(_count_part, tasks):
        total.add_count(count)
    return total


def _count_part(task: _Task) -> Count:
    count, sizes = Count(), collections.Counter[Any]()
    reader = RecordReader(task.fields)
    features = features_of(task.fields)
    counts_objects = has_boxes(task.fields)
    for number, record in enumerate(framing.records(task.shard.path, task.shard.compression)):
        if number % task.parts != task.part:
            continue
        count.records += 1
        try:
            values = reader.read(record)
        except ValueError:
            count.unfit += 1
            continue
        count.classes.update(task.classes.find(values))
        if counts_objects:
            count.objects.add(ObjectCounts(total=len(values["boxes"]), most=len(values["boxes"])))
        mask = values.get("mask")
        count.add_mask_pixels(count_classes(mask) if isinstance(mask, np.ndarray) else None)
        sizes[image_size(values.get("image"))] += 1
        if task.pixels:
            count.moments.add_image(_decoded(values, features["image"], f"{task.shard.path}, record {number}"))
    for size, records in sizes.items():
        if size:
            count.add_form(Form("image", "", size), records)
    return count


def _decoded(values: Values, feature: Feature, place: str) -> np.ndarray:
    try:
        return as_loaded(values["image"], feature)
    except BadRow as fault:
        cause = f"its image does not decode ({fault.reason})"
        raise DatasetError(f"{place}: {cause}. Run imgshard verify for more.") from fault
