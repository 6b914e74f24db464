"""Reading a split through, for the figures that `inspect` cannot take from a dataset.json."""

import collections
import dataclasses
import functools

import numpy as np

from ...reader.decoding import image_size
from ...reader.opened import Dataset
from ...reader.records import RecordReader
from ...transforms.format.tally import Form, Tally, count_classes
from ..class_names import classes_in
from ..pictures import image_pixels
from ..places import Stripe, stripes_of
from ..workers import in_parallel
from .pixel_statistics import Moments


@dataclasses.dataclass
class Count(Tally):
    """What reading some records has shown. Its classes are `ClassLabel`s."""

    misfits: int = 0  # The records that do not have the fields of the others.
    objects: int = 0
    most_objects: int = 0  # In one image.
    moments: Moments = dataclasses.field(default_factory=Moments)


def count_split(dataset: Dataset, split: str, pixels: bool) -> Count:
    """Count the records of `split`. Only with `pixels` are their images decoded."""
    _ = dataset.classes  # They are found once, and not by each worker.
    shards = dataset.splits[split]
    stripes = [Stripe(split, shard) for shard in shards]
    if pixels:
        stripes = [stripe for shard in shards for stripe in stripes_of(split, shard, len(shards))]
    total = Count()
    for count in in_parallel(functools.partial(_count_stripe, dataset, pixels), stripes):
        total.add(count)
        total.misfits += count.misfits
        total.objects += count.objects
        total.most_objects = max(total.most_objects, count.most_objects)
        total.moments.add(count.moments)
    return total


def _count_stripe(dataset: Dataset, pixels: bool, stripe: Stripe) -> Count:
    contents = dataset.contents(stripe.split)
    features, has_boxes = contents.features, contents.has_boxes
    count, sizes = Count(), collections.Counter[tuple[int, ...] | None]()
    for record in RecordReader(contents.quick_fields).checked_records(stripe.shard, stripe.numbers, allow_misfits=True):
        count.records += 1
        if record.misfit:
            count.misfits += 1
            continue
        values = record.values
        count.classes.update(classes_in(values, dataset, stripe.split))
        if has_boxes:
            count.objects += len(values["boxes"])
            count.most_objects = max(count.most_objects, len(values["boxes"]))
        mask = values.get("mask")
        count.add_mask_pixels(count_classes(mask) if isinstance(mask, np.ndarray) else None)
        sizes[image_size(values.get("image"))] += 1
        if pixels:
            count.moments.add_image(image_pixels(record, features["image"]))
    for size, records in sizes.items():
        if size:
            count.add_form(Form("image", "", size), records)
    return count
