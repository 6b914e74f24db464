"""`load`: a dataset as a tf.data pipeline."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from ..transforms import storage
from ..transforms.checks import choice, dimensions, whole
from ..transforms.errors import UsageError
from ..transforms.lazy import tf
from ..transforms.record.fields import Field, Values, features_of
from . import framing, tensors
from .datasets import check_sizes, open_dataset
from .parsing import decode, parse_keys
from .shards import Shard

_SHUFFLE_BYTES, _SHUFFLE_RECORDS = 1 << 28, 10_000  # Shards are shuffled already, so a buffer need not be large.
_OPEN_SHARDS = 8
_TF_COMPRESSION = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}
_PARSE_BYTES = 1 << 19  # Records parsed together. More would no longer fit the processor's cache.
_LARGE_RECORD = 1 << 15  # From here on, copying costs more than calls do: no parsing in batches, and no read buffer.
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
    size = dimensions("size", (size, size) if isinstance(size, int) else size, "HxW")
    method, batch_size = choice("method", method, tensors.METHODS), whole("batch_size", batch_size, 1)
    shard_index = whole("shard_index", shard_index, 0, whole("num_shards", num_shards, 1) - 1)

    dataset = open_dataset(path, shape, stored_dtype, cast=dtype)
    splits = dataset.choose(split)
    shards = [shard for name in splits for shard in dataset.splits[name]]
    check_sizes(shards)
    fields = dataset.fields(*splits)
    features = features_of(fields)
    if (size or dtype or as_supervised) and "image" not in features:
        raise UsageError(f"No image was found in {dataset.path}. If it holds raw pixels, give shape=.")
    resized = [name for name in ("image", "mask") if size and name in features and features[name].shape]
    for name in resized:
        sides = features[name].shape
        channels_first = not dataset.info and len(sides) == 3 and sides[0] in (1, 3) and (sides[2] or 5) > 4
        if len(sides) not in (2, 3) or channels_first:
            raise UsageError(
                f"size= is for height x width x channels, and the {name} is {features[name]}. Leave it out."
            )
    target = next((name for name in ("label", "mask") if name in features), None)
    if as_supervised:
        if not target:
            raise UsageError(f"{dataset.path} has no labels in {', '.join(splits)}. Leave out as_supervised.")
        fields = [field for field in fields if not field.gives.keys().isdisjoint(("image", target))]

    if not dataset.info:
        shards = _counted(shards)
        record_bytes = dataset.guess(*splits).record_bytes
    else:
        record_bytes = sum(shard.size for shard in shards) / sum(shard.records or 0 for shard in shards)
    records, count = _records(shards, num_shards, shard_index, shuffle, seed)
    if shuffle:
        buffer = max(2, min(_SHUFFLE_RECORDS, int(_SHUFFLE_BYTES / max(1, record_bytes))))
        records = records.shuffle(buffer, seed)

    def finish(values: Values) -> Any:
        if size:
            values["image"] = tensors.resize(values["image"], size, method, dtype)
            if "mask" in values and "mask" in resized:
                values["mask"] = tensors.resize(values["mask"], size, "nearest")
        elif dtype:
            values["image"] = tensors.cast(values["image"], dtype)
        if batch_size and not size and "image" in values and not features["image"].fixed:
            values.setdefault("image_shape", tf.shape(values["image"]))
        return (values["image"], values[target or ""]) if as_supervised else values

    # A batch of planes would be taken for one image.
    together = all(field.batchable for field in fields) and all(len(features[n].shape) == 3 for n in resized)
    if together and record_bytes < _LARGE_RECORD:
        runs = (
            records.batch(batch_size, drop_remainder) if batch_size else records.batch(int(_PARSE_BYTES / record_bytes))
        )
        examples = _parsed(runs, fields, finish) if batch_size else _parsed(runs, fields, finish).unbatch()
    else:
        only_copies = together and not size  # One thread does that fastest, while the record is still in its cache.
        examples = _parsed(records, fields, finish, parallel=not only_copies)
        examples = _batched(examples, fields, batch_size, drop_remainder, target) if batch_size else examples
    if count is not None:
        batches = count // (batch_size or 1) if drop_remainder else -(-count // (batch_size or 1))
        examples = examples.apply(tf.data.experimental.assert_cardinality(batches))
    return examples.prefetch(tf.data.AUTOTUNE) if batch_size else examples


def _parsed(records: Any, fields: list[Field], finish: Callable[[Values], Any], parallel: bool = True) -> Any:
    @tf.autograph.experimental.do_not_convert
    def parse(data: Any) -> Any:
        return finish(decode(fields, parse_keys(fields, data)))

    return records.map(parse, num_parallel_calls=tf.data.AUTOTUNE if parallel else None)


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


def _counted(shards: list[Shard]) -> list[Shard]:
    """Another tool's files are counted, and so checked, if that is quick."""
    if sum(shard.size for shard in shards) > _MOST_BYTES_COUNTED:
        return shards
    return [shard._replace(records=sum(1 for _ in framing.records(shard.path, shard.compression))) for shard in shards]


def _records(shards: list[Shard], parts: int, part: int, shuffle: bool, seed: int | None) -> tuple[Any, int | None]:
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


def _local(paths: Any, compression: Any, shards: list[Shard]) -> Any:
    large = all(s.compression == "none" and s.records and s.size / s.records >= _LARGE_RECORD for s in shards)
    return tf.data.TFRecordDataset(paths, compression, buffer_size=0 if large else None)


def _opener(shards: list[Shard]) -> Callable[[Any], Any]:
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
