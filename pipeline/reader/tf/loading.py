"""`load`: a dataset as a tf.data pipeline."""

import dataclasses
import itertools
import math
import statistics
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

from ...machine import keep_freed_memory, usable_cores
from ...transforms import storage
from ...transforms.checks import parse_int
from ...transforms.format import framing
from ...transforms.lazy import import_tensorflow, tf
from ..contents import Contents
from ..datasets import open_dataset
from ..request import Request, SampleOptions, with_valid
from ..shards import ShardFile
from ..versions import ShardReader, check_count, with_versions
from . import tensors
from .finishing import Finish
from .shares import Share
from .streams import LARGE_RECORD, RecordStream, plain_function

_PARSE_BYTES, _PARSE_RECORDS = 1 << 21, 512  # Small records parsed in one call.
_LARGE_BATCH = 24 << 20  # From 32 MB on, malloc maps fresh pages for each copy, and records one by one are faster.
_FEWEST_CALLS = 8  # Parsed at once. AUTOTUNE stops at the number of cores, and then threads wait for one another.
_RECORDS_MEASURED = 16
_MOST_BYTES_COUNTED = 1 << 30
# So little of one of our datasets is read through on opening, so that damage shows before training starts.
_MOST_BYTES_CHECKED, _MOST_RECORDS_CHECKED = 16 << 20, 10_000


def load(
    path: Any,
    split: str | Sequence[str] | None = None,
    *,
    size: Any = None,
    fit: str = "stretch",
    crop_fraction: float | None = None,
    flip: bool = False,
    flip_pairs: Iterable[Sequence[str | int]] | None = None,
    method: str = "bilinear",
    antialias: bool = True,
    dtype: Any = None,
    mean: Any = None,
    std: Any = None,
    shuffle: bool = False,
    seed: int | None = None,
    epoch: int | None = None,
    batch_size: int | None = None,
    drop_remainder: bool = False,
    as_supervised: bool = False,
    box_format: str | None = None,
    mask_fill: int | None = None,
    geometry: bool = False,
    num_shards: int = 1,
    shard_index: int = 0,
    even: bool = False,
    shape: Any = None,
    stored_dtype: Any = None,
    label_key: str | None = None,
    image_key: str | None = None,
) -> Any:
    """Return a tf.data.Dataset of dicts with `image`, `label`, `filename` and the other columns.

    `path` is a dataset's folder, or any TFRecord files: one, a list, a glob or a folder. `split` may be a list.
    `size=(height, width)` scales images by `method`, to the picture that `open` gives unless `antialias` is off.
    `fit` is stretch, pad, crop or random-crop, and `crop_fraction` narrows the crop. `flip` mirrors half of the
    pictures, at random. Every target follows, or the call is refused. `flip_pairs` lists the keypoints that change
    places in a mirror, by name or index, where the dataset does not tell. `dtype` casts images and never rescales them.
    `mean` and `std` give float32 pictures, as `(image / 255 - mean) / std` for 8 bits.
    Each pass has its own order, crops and flips. A call that states `seed` or `epoch` gives the same passes every time.
    A batch of mixed sizes is padded, and `image_shape` has the true shapes. Lists of objects are padded with -1.
    `mask_fill` is the class index under any padding of masks: by default their ignore index, or 0 if they are binary.
    `box_format` is xyxy, xywh, yxyx or center_xywh in pixels, or one of those after rel_. The default is rel_yxyx.
    `as_supervised` gives (image, label), or (image, mask) without labels. For a detection dataset of ours, or with
    `box_format`, it gives (image, {"boxes": ..., "labels": ...}).
    `geometry` adds `geometry`, with which `boxes_to_source` and `mask_to_source` map a prediction back.
    `num_shards` and `shard_index` give each of several training workers its own part. With `even`, all get the same
    number of batches: `drop_remainder` drops the excess, or else the end is padded and `valid` marks the real samples.
    `shape` and `stored_dtype` describe raw pixels in another tool's records that do not state them.
    `label_key` and `image_key` name that tool's keys. An image in bands has several, as in "B4,B3,B2".
    """
    options = SampleOptions(
        size, fit, crop_fraction, flip, method, antialias, dtype, as_supervised, box_format, mask_fill, flip_pairs
    )
    options = dataclasses.replace(options, geometry=geometry, mean=mean, std=std)
    batch_size = parse_int("batch_size", batch_size, 1)
    num_shards = parse_int("num_shards", num_shards, 1)
    shard_index = parse_int("shard_index", shard_index, 0, num_shards - 1)
    if (epoch := parse_int("epoch", epoch, 0)) is not None:
        seed = zlib.crc32(f"{seed or 0}/{epoch}".encode())
    is_batched = (batch_size or 1) > 1

    dataset = open_dataset(path, shape, stored_dtype, cast=dtype, label_key=label_key, image_key=image_key)
    splits = dataset.choose(split)
    shards = with_versions(dataset.shards_of(splits))
    request = Request(dataset.contents_to_read(splits), options, tensors.METHODS, is_batched)
    request.check_mask_fill(batches_all=is_batched)
    finish = Finish(request, is_padded_later=bool(batch_size) and any(map(request.has_mixed_sizes, ("image", "mask"))))
    import_tensorflow()  # If it is missing, that is said before any shard is read through.

    keep_freed_memory()
    shards, record_bytes, is_checked = _measured(request.contents, shards, needs_counts=even)
    share = Share(shards, num_shards, shard_index, (batch_size or 1) if even else None, drop_remainder)
    stream = RecordStream(share, shuffle, seed, record_bytes, is_checked)

    examples = _examples(stream, finish, batch_size, drop_remainder or share.is_levelled)
    if request.normalising:
        examples = examples.map(plain_function(lambda *parts: finish.normalised(parts if parts[1:] else parts[0])))
    if even and not drop_remainder:
        examples = _with_valid(examples, share.real_count, batch_size)
    if share.count is not None:
        rounded = math.floor if drop_remainder else math.ceil
        examples = examples.apply(tf.data.experimental.assert_cardinality(rounded(share.count / (batch_size or 1))))
    return examples.prefetch(tf.data.AUTOTUNE) if batch_size else examples


def _measured(contents: Contents, shards: list[ShardFile], needs_counts: bool) -> tuple[list[ShardFile], float, bool]:
    """Return the shards with the counts that are found, a record's mean size, and whether all were read through."""
    is_remote = any(storage.is_remote(shard.path) for shard in shards)
    if contents.info:
        records, record_bytes = sum(shard.records or 0 for shard in shards), _record_bytes(shards)
        is_quick = not is_remote and records <= _MOST_RECORDS_CHECKED and records * record_bytes <= _MOST_BYTES_CHECKED
    else:  # Another tool's files have to be counted too.
        record_bytes = contents.record_bytes
        is_quick = sum(shard.size for shard in shards) <= _MOST_BYTES_COUNTED
    if is_quick:
        shards = [_counted(shard) for shard in shards]
    elif needs_counts:
        shards = storage.for_each(_counted_by_headers, shards, is_remote)
    return shards, record_bytes, is_quick


def _examples(stream: RecordStream, finish: Finish, batch_size: int | None, drop: bool) -> Any:
    """Parse and batch the records, in the order of those steps that is quickest for their size."""
    request = finish.request
    size = request.fit.size
    # A batch of planes would be taken for one image.
    has_plane = bool(size) and any(len(request.features[name].shape) != 3 for name in ("image", *request.planes))
    together = all(field.batchable for field in request.fields) and not has_plane and not finish.is_for_one_record
    if together and stream.record_bytes < LARGE_RECORD:
        heaviest = max(stream.record_bytes, 3 * math.prod(size or [0]))
        length = max(1, min(_PARSE_RECORDS, int(_PARSE_BYTES / heaviest)))
        return _parsed_together(stream, finish, length, batch_size, drop)
    if together and batch_size and not size and batch_size * stream.record_bytes < _LARGE_BATCH:
        # This is all copying, so more cores would only hold more batches in memory.
        return _parsed(stream.records().batch(batch_size, drop), finish, _FEWEST_CALLS)
    examples = _parsed(stream.seeded_records() if request.fit.is_random else stream.records(), finish)
    if not batch_size:
        return examples
    batches = _batched(examples, request, batch_size, drop)
    if finish.is_padded_later:
        return batches.map(plain_function(lambda batch: finish.padded(batch)))
    return batches


def _with_valid(examples: Any, real_count: int | None, batch_size: int | None) -> Any:
    """Mark the first `real_count` samples as the real ones."""

    @plain_function
    def mark(number: Any, example: Any) -> Any:
        if not batch_size:
            return with_valid(example, number < real_count)
        some_values = tf.nest.flatten(example)[0]
        places = number * batch_size + tf.range(tf.shape(some_values, tf.int64)[0])
        return with_valid(example, tf.ensure_shape(places < real_count, some_values.shape[:1]))

    return examples.enumerate().map(mark)


def _record_bytes(shards: list[ShardFile]) -> float:
    """Return a record's mean size in memory, which if it is compressed can be a thousand times that on the disk."""
    stored = sum(shard.size for shard in shards) / sum(shard.records or 0 for shard in shards)
    if shards[0].compression == "none":
        return stored
    first = itertools.islice(ShardReader(shards[0]).records(), _RECORDS_MEASURED)
    return max(stored, statistics.fmean([*map(len, first)] or [0]))


def _parsed(records: Any, finish: Finish, calls: int | None = None) -> Any:
    parse = plain_function(lambda *record: finish(*record))
    return records.map(parse, num_parallel_calls=calls or max(_FEWEST_CALLS, usable_cores()))


def _parsed_together(stream: RecordStream, finish: Finish, length: int, batch_size: int | None, drop: bool) -> Any:
    """About `length` records are parsed in one call, and then cut into batches."""
    if not batch_size:
        return _parsed(stream.runs(length), finish).unbatch()
    if length < 2 * batch_size:
        return _parsed(stream.records().batch(batch_size, drop), finish)
    return _parsed(stream.runs(length - length % batch_size), finish).rebatch(batch_size, drop)


def _batched(examples: Any, request: Request, size: int, drop: bool) -> Any:
    specs = examples.element_spec
    if all(spec.shape.is_fully_defined() for spec in tf.nest.flatten(specs)):
        return examples.batch(size, drop)

    def padding(name: str, spec: Any) -> Any:
        return tf.constant(request.paddings[name], spec.dtype) if name in request.paddings else tf.zeros((), spec.dtype)

    if isinstance(specs, tuple):
        return examples.padded_batch(size, None, tf.nest.map_structure(padding, ("image", request.target), specs), drop)
    return examples.padded_batch(size, None, {name: padding(name, spec) for name, spec in specs.items()}, drop)


def _counted(shard: ShardFile) -> ShardFile:
    count = sum(1 for _ in ShardReader(shard).records())
    check_count(shard, count)
    return shard._replace(records=count)


def _counted_by_headers(shard: ShardFile) -> ShardFile:
    """Count a shard's records in the quickest way, unless their number is listed."""
    if shard.records is not None:
        return shard
    if shard.compression != "none":
        return _counted(shard)
    return shard._replace(records=len(framing.find_records(shard.path, shard.size)) - 1)
