"""`load`: a dataset as a tf.data pipeline."""

import itertools
import math
import statistics
from dataclasses import dataclass
from typing import Any

from ..machine import keep_freed_memory, usable_cores
from ..transforms import storage
from ..transforms.checks import parse_choice, parse_dimensions, parse_int
from ..transforms.errors import UsageError
from ..transforms.format import framing
from ..transforms.format.boxes import BOX_FORMATS, READERS_FORMAT, BoxFormat
from ..transforms.format.fields import Field, Values, features_of
from ..transforms.format.schema import Feature
from ..transforms.lazy import tf
from ..transforms.messages import some, warn
from ..transforms.targets import KINDS
from ..transforms.targets.mask import holds
from . import objects, tensors
from .datasets import check_sizes, open_dataset
from .fitting import FITS, Fitting
from .opened import Dataset
from .parsing import decode, parse_keys
from .shards import ShardFile
from .streams import LARGE_RECORD, RecordStream

_PARSE_BYTES, _PARSE_RECORDS = 1 << 21, 512  # Small records parsed in one call.
_LARGE_BATCH = 24 << 20  # From 32 MB on, malloc maps fresh pages for each copy, and records one by one are faster.
_FEWEST_CALLS = 8  # Parsed at once. AUTOTUNE stops at the number of cores, and then threads wait for one another.
_RECORDS_MEASURED = 16
_MOST_BYTES_COUNTED = 1 << 30
# Reading so little of one of our datasets on opening is quicker than building the guards that name a damaged shard.
_MOST_BYTES_CHECKED, _MOST_RECORDS_CHECKED = 16 << 20, 10_000

_Target = str | dict[str, str]  # The name of a feature, or several under the keys that they are given by.


def load(
    path: Any,
    split: str | None = None,
    *,
    size: Any = None,
    fit: str = "stretch",
    method: str = "bilinear",
    dtype: Any = None,
    shuffle: bool = False,
    seed: int | None = None,
    batch_size: int | None = None,
    drop_remainder: bool = False,
    as_supervised: bool = False,
    box_format: str | None = None,
    mask_fill: int = 0,
    num_shards: int = 1,
    shard_index: int = 0,
    shape: Any = None,
    stored_dtype: Any = None,
    label_key: str | None = None,
    image_key: str | None = None,
) -> Any:
    """Return a tf.data.Dataset of dicts with `image`, `label`, `filename` and the other columns.

    `path` is a dataset's folder, or any TFRecord files: one, a list, a glob or a folder.
    `size=(height, width)` scales images by `method`, and masks by nearest neighbour. `fit` is stretch, pad or crop,
    and boxes and keypoints follow. `dtype` casts images and never rescales them.
    A batch of mixed sizes is padded, and `image_shape` has the true shapes. Lists of objects are padded with -1.
    `mask_fill` is the class index under any padding of masks.
    `box_format` is xyxy, xywh, yxyx or center_xywh in pixels, or one of those after rel_. The default is rel_yxyx.
    `as_supervised` gives (image, label), or (image, mask) without labels. For a detection dataset of ours, or with
    `box_format`, it gives (image, {"boxes": ..., "labels": ...}).
    `num_shards` and `shard_index` give each of several training workers its own part.
    `shape` and `stored_dtype` describe raw pixels in another tool's records that do not state them.
    `label_key` and `image_key` name that tool's keys. An image in bands has several, as in "B4,B3,B2".
    """
    size = parse_dimensions("size", (size, size) if isinstance(size, int) else size, "HxW")
    fit = parse_choice("fit", fit, FITS)
    if fit != "stretch" and not size:
        raise UsageError(f"fit={fit!r} needs a size to fit into. Add size=(height, width).")
    box_format = parse_choice("box_format", box_format, BOX_FORMATS)
    method = parse_choice("method", method, tensors.METHODS)
    batch_size = parse_int("batch_size", batch_size, 1)
    num_shards = parse_int("num_shards", num_shards, 1)
    shard_index = parse_int("shard_index", shard_index, 0, num_shards - 1)

    dataset = open_dataset(path, shape, stored_dtype, cast=dtype, label_key=label_key, image_key=image_key)
    splits = dataset.choose(split)
    shards = [shard for name in splits for shard in dataset.splits[name]]
    check_sizes(shards)
    fields = dataset.decodable_fields(*splits)
    for doubt in dataset.doubts(*splits):
        warn(doubt)
    features = features_of(fields)
    if (size or dtype or as_supervised or box_format) and "image" not in features:
        raise UsageError(f"No image was found in {dataset.path}. Give image_key=, or shape= if it holds raw pixels.")
    if box_format and not objects.object_lists(fields):
        raise UsageError(f"{dataset.path} has no boxes in {', '.join(splits)}. Leave out box_format.")
    target: _Target | None = None
    if as_supervised:
        gives_objects = objects.object_lists(fields) and (dataset.info or box_format)
        target = _objects_target(features) if gives_objects else _target(features, dataset, splits)
        wanted = {"image", *tf.nest.flatten(target), *(["boxes"] if fit == "crop" else [])}
        fields = [field for field in fields if not wanted.isdisjoint(field.gives)]
    resized = _resizable(features, dataset) if size else []
    adds_shape = bool(batch_size) and not size and "image" in features and not features["image"].fixed
    box_format = box_format or READERS_FORMAT
    if adds_shape and isinstance(target, dict) and BoxFormat.named(box_format).is_relative:
        warn("Boxes are shares of each picture's own sides, and a batch pads the pictures. Add size=, or use pixels.")
    paddings = _paddings(fields, mask_fill)
    lists = objects.object_lists(fields)
    finish = _Finish(size, fit, method, dtype, resized, paddings.get("mask", 0), lists, box_format, adds_shape, target)

    keep_freed_memory()
    if dataset.info:
        record_bytes = _record_bytes(shards)
        is_checked = _check_if_small(shards, record_bytes)
    else:  # Another tool's files are counted, and so checked, if that is quick.
        record_bytes = dataset.guess(*splits).record_bytes
        is_checked = sum(shard.size for shard in shards) <= _MOST_BYTES_COUNTED
        if is_checked:
            shards = [_counted(shard) for shard in shards]
    stream = RecordStream(shards, num_shards, shard_index, shuffle, seed, record_bytes, is_checked)

    examples = _examples(stream, fields, finish, batch_size, drop_remainder, paddings)
    if stream.count is not None:
        rounded = math.floor if drop_remainder else math.ceil
        examples = examples.apply(tf.data.experimental.assert_cardinality(rounded(stream.count / (batch_size or 1))))
    return examples.prefetch(tf.data.AUTOTUNE) if batch_size else examples


@dataclass(frozen=True)
class _Finish:
    """What is done to decoded values, of one record or of a batch, before the user gets them."""

    size: tuple[int, int] | None
    fit: str
    method: str
    dtype: Any
    resized: list[str]  # The features that `size` applies to, beside the objects.
    mask_fill: int
    object_lists: list[str]
    box_format: str
    adds_shape: bool  # Whether images will be padded, and so need their true shapes beside them.
    target: _Target | None  # What is paired with the image, in place of a dict.

    def __call__(self, values: Values) -> Any:
        if self.size and self.is_for_one_record:
            self._fit(values, Fitting.of(values["image"], self.size, self.fit))
        elif self.size:
            values["image"] = tensors.resize(values["image"], self.size, self.method, self.dtype)
            for name in self.resized:
                if name != "image" and name in values:
                    values[name] = tensors.resize(values[name], self.size, "nearest")
        elif self.dtype:
            values["image"] = tensors.cast(values["image"], self.dtype)
        if self.object_lists:
            objects.reformat(values, self.object_lists, self.box_format)
        if self.adds_shape:
            values.setdefault("image_shape", tf.shape(values["image"]))
        return (values["image"], tf.nest.map_structure(values.get, self.target)) if self.target else values

    @property
    def is_for_one_record(self) -> bool:
        """Whether it depends on a picture's own size, and so cannot be done to a batch."""
        return self.fit != "stretch" or bool(self.object_lists)

    def _fit(self, values: Values, fitting: Fitting) -> None:
        values["image"] = fitting.move_pixels(values["image"], self.method, self.dtype)
        for name in self.resized:
            if name != "image" and name in values:
                values[name] = fitting.move_pixels(values[name], "nearest", fill=self.mask_fill)
        if self.object_lists:
            objects.follow(values, self.object_lists, fitting)


def _examples(
    stream: RecordStream, fields: list[Field], finish: _Finish, batch_size: int | None, drop: bool, paddings: Values
) -> Any:
    """Parse and batch the records, in the order of those steps that is quickest for their size."""
    features = features_of(fields)
    # A batch of planes would be taken for one image.
    has_plane = any(len(features[name].shape) != 3 for name in finish.resized if name in features)
    together = all(field.batchable for field in fields) and not has_plane and not finish.is_for_one_record
    if together and stream.record_bytes < LARGE_RECORD:
        heaviest = max(stream.record_bytes, 3 * math.prod(finish.size or [0]))
        length = max(1, min(_PARSE_RECORDS, int(_PARSE_BYTES / heaviest)))
        return _parsed_together(stream, fields, finish, length, batch_size, drop)
    if together and batch_size and not finish.size and batch_size * stream.record_bytes < _LARGE_BATCH:
        # This is all copying, so more cores would only hold more batches in memory.
        return _parsed(stream.batches(batch_size, drop), fields, finish, _FEWEST_CALLS)
    examples = _parsed(stream.records(), fields, finish)
    return _batched(examples, paddings, batch_size, drop, finish.target) if batch_size else examples


def _target(features: dict[str, Feature], dataset: Dataset, splits: list[str]) -> str:
    """Return the feature that `as_supervised` pairs with the image."""
    for name in ("label", "mask"):
        if name in features:
            return name
    way_out = "Leave out as_supervised."
    others = [name for name in features if name != "image"]
    if others and not dataset.info:
        way_out = f"Name one of {some(others, 40)} with label_key=, or leave out as_supervised."
    raise UsageError(f"{dataset.path} has no labels in {', '.join(splits)}. {way_out}")


def _objects_target(features: dict[str, Feature]) -> _Target:
    """These are the keys that KerasHub's detectors take."""
    return {key: name for key, name in (("boxes", "boxes"), ("labels", "label")) if name in features}


def _resizable(features: dict[str, Feature], dataset: Dataset) -> list[str]:
    """Return the features that `size` applies to."""
    per_pixel = ["image", *(name for name, kind in KINDS.items() if kind.per_pixel)]
    names = [name for name in per_pixel if name in features and features[name].shape]
    for name in names:
        sides = features[name].shape
        channels_first = not dataset.info and len(sides) == 3 and sides[0] in (1, 3) and (sides[2] or 5) > 4
        if len(sides) not in (2, 3) or channels_first:
            raise UsageError(
                f"size= is for height x width x channels, and the {name} is {features[name]}. Leave it out."
            )
    return names


def _record_bytes(shards: list[ShardFile]) -> float:
    """Return a record's mean size in memory, which if it is compressed can be a thousand times that on the disk."""
    stored = sum(shard.size for shard in shards) / sum(shard.records or 0 for shard in shards)
    if shards[0].compression == "none":
        return stored
    first = itertools.islice(framing.records(shards[0].path, shards[0].compression), _RECORDS_MEASURED)
    return max(stored, statistics.fmean([*map(len, first)] or [0]))


def _parsed(records: Any, fields: list[Field], finish: _Finish, calls: int | None = None) -> Any:
    @tf.autograph.experimental.do_not_convert
    def parse(data: Any) -> Any:
        return finish(decode(fields, parse_keys(fields, data)))

    return records.map(parse, num_parallel_calls=calls or max(_FEWEST_CALLS, usable_cores()))


def _parsed_together(
    stream: RecordStream, fields: list[Field], finish: _Finish, length: int, batch_size: int | None, drop: bool
) -> Any:
    """About `length` records are parsed in one call, and then cut into batches."""
    if not batch_size:
        return _parsed(stream.batches(length), fields, finish).unbatch()
    if length < 2 * batch_size:
        return _parsed(stream.batches(batch_size, drop), fields, finish)
    return _parsed(stream.batches(length - length % batch_size), fields, finish).rebatch(batch_size, drop)


def _paddings(fields: list[Field], mask_fill: int) -> Values:
    """Return what fills each feature in a batch of mixed sizes, where that is not zero."""
    paddings = {name: value for field in fields for name, value in field.padding.items()}
    mask_fill = parse_int("mask_fill", mask_fill, -(2**31), 2**31 - 1)
    mask = features_of(fields).get("mask")
    if not (mask and mask_fill):
        return paddings
    if mask.dtype == "string" or not holds(mask.dtype, mask_fill):
        raise UsageError(
            f"The masks are {mask.dtype}, which cannot hold mask_fill={mask_fill}. "
            "Choose another index, or convert with a wider --mask-dtype."
        )
    return paddings | {"mask": mask_fill}


def _batched(examples: Any, paddings: Values, size: int, drop: bool, target: _Target | None) -> Any:
    specs = examples.element_spec
    if all(spec.shape.is_fully_defined() for spec in tf.nest.flatten(specs)):
        return examples.batch(size, drop)

    def padding(name: str, spec: Any) -> Any:
        return tf.constant(paddings[name], spec.dtype) if name in paddings else tf.zeros((), spec.dtype)

    if isinstance(specs, tuple):
        return examples.padded_batch(size, None, tf.nest.map_structure(padding, ("image", target), specs), drop)
    return examples.padded_batch(size, None, {name: padding(name, spec) for name, spec in specs.items()}, drop)


def _check_if_small(shards: list[ShardFile], record_bytes: float) -> bool:
    """Read the shards of a small local dataset through, and return whether it was one."""
    records = sum(shard.records or 0 for shard in shards)
    is_small = records <= _MOST_RECORDS_CHECKED and records * record_bytes <= _MOST_BYTES_CHECKED
    if not is_small or any(storage.is_url(shard.path) for shard in shards):
        return False
    for shard in shards:
        _counted(shard)
    return True


def _counted(shard: ShardFile) -> ShardFile:
    return shard._replace(records=sum(1 for _ in framing.records(shard.path, shard.compression)))
