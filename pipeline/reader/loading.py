"""`load`: a dataset as a tf.data pipeline."""

import itertools
import math
import statistics
from collections.abc import Callable, Iterator
from typing import Any

from ..machine import keep_freed_memory, usable_cores
from ..transforms import storage
from ..transforms.checks import parse_choice, parse_dimensions, parse_int
from ..transforms.errors import UsageError
from ..transforms.format import framing
from ..transforms.format.fields import Field, Values, features_of
from ..transforms.format.schema import Feature
from ..transforms.lazy import tf
from ..transforms.targets import KINDS
from . import tensors
from .datasets import Dataset, check_sizes, open_dataset
from .parsing import decode, parse_keys
from .shards import ShardFile

_SHUFFLE_BYTES, _SHUFFLE_RECORDS = 1 << 28, 10_000  # Shards are shuffled already, so a buffer need not be large.
_OPEN_SHARDS = 8
_TF_COMPRESSION = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}
_PARSE_BYTES, _PARSE_RECORDS = 1 << 21, 512  # Small records parsed in one call.
_LARGE_RECORD = 1 << 15  # From here on, copying costs more than calls do, and a read buffer is one more copy.
_LARGE_BATCH = 24 << 20  # From 32 MB on, malloc maps fresh pages for each copy, and records one by one are faster.
_FEWEST_CALLS = 8  # Parsed at once. AUTOTUNE stops at the number of cores, and then threads wait for one another.
_RECORDS_MEASURED = 16
_MOST_BYTES_COUNTED = 1 << 30


def load(
    path: Any,
    split: str | None = None,
    *,
    size: Any = None,
    method: str = "bilinear",
    dtype: Any = None,
    shuffle: bool = False,
    seed: int | None = None,
    batch_size: int | None = None,
    drop_remainder: bool = False,
    as_supervised: bool = False,
    num_shards: int = 1,
    shard_index: int = 0,
    shape: Any = None,
    stored_dtype: Any = None,
) -> Any:
    """A tf.data.Dataset of dicts with `image`, `label`, `filename` and the other columns.

    `path` is a dataset's folder, or any TFRecord files: one, a list, a glob or a folder.
    `size=(height, width)` stretches images by `method`, and masks by nearest neighbour. `dtype` casts images and
    never rescales them. A batch of mixed sizes is padded, and `image_shape` has the true shapes.
    `as_supervised` gives (image, label), or (image, mask) without labels.
    `num_shards` and `shard_index` give each of several training workers its own part.
    `shape` and `stored_dtype` describe raw pixels in another tool's records that do not state them.
    """
    size = parse_dimensions("size", (size, size) if isinstance(size, int) else size, "HxW")
    method, batch_size = parse_choice("method", method, tensors.METHODS), parse_int("batch_size", batch_size, 1)
    shard_index = parse_int("shard_index", shard_index, 0, parse_int("num_shards", num_shards, 1) - 1)

    dataset = open_dataset(path, shape, stored_dtype, cast=dtype)
    splits = dataset.choose(split)
    shards = [shard for name in splits for shard in dataset.splits[name]]
    check_sizes(shards)
    fields = dataset.fields(*splits)
    features = features_of(fields)
    if (size or dtype or as_supervised) and "image" not in features:
        raise UsageError(f"No image was found in {dataset.path}. If it holds raw pixels, give shape=.")
    resized = _resizable(features, dataset) if size else []
    target = next((name for name in ("label", "mask") if name in features), None)
    if as_supervised:
        if not target:
            raise UsageError(f"{dataset.path} has no labels in {', '.join(splits)}. Leave out as_supervised.")
        fields = [field for field in fields if not field.gives.keys().isdisjoint(("image", target))]

    keep_freed_memory()
    shards = shards if dataset.info else _counted(shards)
    record_bytes = _record_bytes(shards) if dataset.info else dataset.guess(*splits).record_bytes
    records, count = _records(shards, num_shards, shard_index, shuffle, seed)
    if shuffle:
        buffer = max(2, min(_SHUFFLE_RECORDS, int(_SHUFFLE_BYTES / max(1, record_bytes))))
        records = records.shuffle(buffer, seed)

    def finish(values: Values) -> Any:
        if size:
            values["image"] = tensors.resize(values["image"], size, method, dtype)
            for name in values.keys() & set(resized) - {"image"}:
                values[name] = tensors.resize(values[name], size, "nearest")
        elif dtype:
            values["image"] = tensors.cast(values["image"], dtype)
        if batch_size and not size and "image" in values and not features["image"].fixed:
            values.setdefault("image_shape", tf.shape(values["image"]))
        return (values["image"], values[target or ""]) if as_supervised else values

    # A batch of planes would be taken for one image.
    together = all(field.batchable for field in fields) and all(len(features[n].shape) == 3 for n in resized)
    if together and record_bytes < _LARGE_RECORD:
        heaviest = max(record_bytes, 3 * math.prod(size or [0]))
        length = max(1, min(_PARSE_RECORDS, int(_PARSE_BYTES / heaviest)))
        examples = _parsed_together(records, fields, finish, length, batch_size, drop_remainder)
    elif together and batch_size and not size and batch_size * record_bytes < _LARGE_BATCH:
        # This is all copying, so more cores would only hold more batches in memory.
        examples = _parsed(records.batch(batch_size, drop_remainder), fields, finish, _FEWEST_CALLS)
    else:
        examples = _parsed(records, fields, finish)
        examples = _batched(examples, fields, batch_size, drop_remainder, target) if batch_size else examples
    if count is not None:
        batches = count // (batch_size or 1) if drop_remainder else -(-count // (batch_size or 1))
        examples = examples.apply(tf.data.experimental.assert_cardinality(batches))
    return examples.prefetch(tf.data.AUTOTUNE) if batch_size else examples


def _resizable(features: dict[str, Feature], dataset: Dataset) -> list[str]:
    """The features that `size` applies to."""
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
    """The mean size in memory, which for a compressed record can be a thousand times that on the disk."""
    stored = sum(shard.size for shard in shards) / sum(shard.records or 0 for shard in shards)
    if shards[0].compression == "none":
        return stored
    first = itertools.islice(framing.records(shards[0].path, shards[0].compression), _RECORDS_MEASURED)
    return max(stored, statistics.fmean([*map(len, first)] or [0]))


def _parsed(records: Any, fields: list[Field], finish: Callable[[Values], Any], calls: int | None = None) -> Any:
    @tf.autograph.experimental.do_not_convert
    def parse(data: Any) -> Any:
        return finish(decode(fields, parse_keys(fields, data)))

    return records.map(parse, num_parallel_calls=calls or max(_FEWEST_CALLS, usable_cores()))


def _parsed_together(
    records: Any, fields: list[Field], finish: Callable[[Values], Any], length: int, batch_size: int | None, drop: bool
) -> Any:
    """About `length` records are parsed in one call, and then cut into batches."""
    if not batch_size:
        return _parsed(records.batch(length), fields, finish).unbatch()
    if length < 2 * batch_size:
        return _parsed(records.batch(batch_size, drop), fields, finish)
    return _parsed(records.batch(length - length % batch_size), fields, finish).rebatch(batch_size, drop)


def _batched(examples: Any, fields: list[Field], size: int, drop: bool, target: str | None) -> Any:
    specs = examples.element_spec
    if all(spec.shape.is_fully_defined() for spec in tf.nest.flatten(specs)):
        return examples.batch(size, drop)
    paddings = {name: value for field in fields for name, value in field.padding.items()}

    def padding(name: str | None, spec: Any) -> Any:
        return tf.constant(paddings[name], spec.dtype) if name in paddings else tf.zeros((), spec.dtype)

    if isinstance(specs, tuple):
        return examples.padded_batch(size, None, tuple(map(padding, ("image", target), specs)), drop)
    return examples.padded_batch(size, None, {name: padding(name, spec) for name, spec in specs.items()}, drop)


def _counted(shards: list[ShardFile]) -> list[ShardFile]:
    """Another tool's files are counted, and so checked, if that is quick."""
    if sum(shard.size for shard in shards) > _MOST_BYTES_COUNTED:
        return shards
    return [shard._replace(records=sum(1 for _ in framing.records(shard.path, shard.compression))) for shard in shards]


def _records(shards: list[ShardFile], parts: int, part: int, shuffle: bool, seed: int | None) -> tuple[Any, int | None]:
    """One worker's records, and their number. Workers share out whole files if that is fair, and else records."""
    by_file = len(shards) % parts == 0
    if by_file:
        shards = shards[part::parts]
    counts = [shard.records for shard in shards]
    count = None if None in counts else sum(filter(None, counts))
    if count is not None and not by_file:
        count = len(range(part, count, parts))

    if shuffle and by_file:
        order = tf.data.Dataset.range(len(shards)).shuffle(len(shards), seed)
        return order.interleave(_opener(shards), min(len(shards), _OPEN_SHARDS)), count
    if len({shard.compression for shard in shards}) == 1 and not any(storage.is_url(s.path) for s in shards):
        records = _local([shard.path for shard in shards], _TF_COMPRESSION[shards[0].compression], shards)
    else:
        records = tf.data.Dataset.range(len(shards)).flat_map(_opener(shards))
    return records if by_file else records.shard(parts, part), count


def _local(paths: Any, compression: Any, shards: list[ShardFile]) -> Any:
    large = all(s.compression == "none" and s.records and s.size / s.records >= _LARGE_RECORD for s in shards)
    return tf.data.TFRecordDataset(paths, compression, buffer_size=0 if large else None)


def _opener(shards: list[ShardFile]) -> Callable[[Any], Any]:
    """From a shard's number to its records."""
    if not any(storage.is_url(shard.path) for shard in shards):
        paths, kinds = [shard.path for shard in shards], [_TF_COMPRESSION[shard.compression] for shard in shards]
        return lambda i: _local(tf.gather(paths, i), tf.gather(kinds, i), shards)

    def runs(number: int) -> Iterator[list[bytes]]:  # TensorFlow cannot read S3 by itself.
        records = framing.records(shards[number].path, shards[number].compression)
        while run := list(itertools.islice(records, 64)):
            yield tf.constant(run)

    spec = tf.TensorSpec((None,), tf.string)
    return lambda i: tf.data.Dataset.from_generator(runs, args=(i,), output_signature=spec).prefetch(2).unbatch()
