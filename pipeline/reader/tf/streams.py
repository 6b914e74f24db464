"""Serialized records as a tf.data.Dataset, which names a damaged shard and never reads on in a replaced one.

TensorFlow's own error for a damaged file has only an offset, and tf.data cannot catch an error to add to it. It can
ignore one, though. So a guarded dataset ends where an error was ignored, and one that fails with our message follows.
Shards on a disk are guarded by TensorFlow's ops alone, so that the dataset can be checkpointed and sent to a service.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ...transforms import storage
from ...transforms.format.names import DATASET_JSON
from ...transforms.lazy import tf
from ..shards import ShardFile
from ..versions import ShardReader, replaced
from .shares import Share

LARGE_RECORD = 1 << 15  # From here on, copying costs more than calls do, and a read buffer is one more copy.

_OPEN_SHARDS = 8
_TF_COMPRESSION = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}
_SHUFFLE_BYTES = 1 << 28  # Shards are shuffled already, so a buffer need not be large.
_SHUFFLE_RECORDS = 10_000
_RUN_RECORDS = 64  # So many records are handed on at a time, where each handing costs a call.
_MOST_RECORDS_GUARDED = 256  # At a time.
_RUN_BYTES = 1 << 21
_UNREADABLE = "is damaged or cannot be read. Run imgshard verify to see every fault and how to mend it."


@dataclass(frozen=True)
class RecordStream:
    """The records of one training worker."""

    share: Share
    shuffle: bool
    seed: int | None
    record_bytes: float  # The mean size of a record in memory.
    is_checked: bool  # Whether the shards were read through on opening, and so are not damaged.

    def records(self) -> Any:
        """Return the records one by one."""
        shards, share = self._shards, self.share
        numbers = tf.data.Dataset.range(len(shards))
        if self.shuffle:
            shuffled = numbers.shuffle(len(shards), self.seed)
            records = shuffled.interleave(self._spans(), min(len(shards), _OPEN_SHARDS))
            buffer = min(_SHUFFLE_RECORDS, int(_SHUFFLE_BYTES / max(1, self.record_bytes)))
            records = records.shuffle(max(2, buffer), self.seed)
        elif share.is_levelled:
            records = numbers.flat_map(self._spans())
        else:
            records = numbers.flat_map(self._opener())
            if share.step > 1:
                records = records.shard(share.workers, share.worker)
        return self._levelled(records) if share.is_levelled else records

    def runs(self, length: int) -> Any:
        """Return the records in runs of `length`. A shorter one may come at the end of any shard."""
        shards, share = self._shards, self.share
        is_every_record = not (self.shuffle or share.is_levelled or share.step > 1)
        if not (is_every_record and all(shard.sha256 and not storage.is_remote(shard.path) for shard in shards)):
            return self.records().batch(length)
        return tf.data.Dataset.range(len(shards)).flat_map(
            plain_function(lambda number: self._listed_runs(number, length))
        )

    def seeded_records(self) -> Any:
        """Return each record with two random integers, which differ from worker to worker and from epoch to epoch."""
        seed = None if self.seed is None else (self.seed * self.share.workers + self.share.worker) % 2**31
        integers = tf.data.Dataset.random(seed, rerandomize_each_iteration=True)
        return tf.data.Dataset.zip(self.records(), integers.batch(2, drop_remainder=True))

    @property
    def _shards(self) -> list[ShardFile]:
        return [span.shard for span in self.share.spans]

    def _spans(self) -> Any:
        """Return the function from a shard's number to this worker's records in it."""
        spans, step, open_shard = self.share.spans, self.share.step, self._opener()
        if step == 1 and not self.share.is_levelled:
            return open_shard
        starts = tf.constant([span.start for span in spans], tf.int64)
        stops = tf.constant([-1 if span.stop is None else span.stop for span in spans], tf.int64)

        def open_span(number: Any) -> Any:
            if step > 1:
                return open_shard(number).shard(step, starts[number])
            return open_shard(number).take(stops[number]).skip(starts[number])

        return plain_function(open_span)

    def _levelled(self, records: Any) -> Any:
        """Drop the excess, or pad the end with copies of the dataset's first record."""
        count, real_count = self.share.count or 0, self.share.real_count or 0
        if count <= real_count:
            return records.take(count)
        shard = next(shard for shard in self.share.all_shards if shard.records)
        first_record = next(ShardReader(shard).records())
        return records.concatenate(tf.data.Dataset.from_tensors(first_record).repeat(count - real_count))

    def _opener(self) -> Any:
        """Return the function from a shard's number to its records."""
        shards = self._shards
        if any(storage.is_remote(shard.path) for shard in shards):
            return plain_function(self._in_bucket)
        if all(shard.sha256 for shard in shards):
            return plain_function(self._listed)
        if any(shard.sha256 for shard in shards):
            return plain_function(self._listed_or_not)
        return plain_function(self._unlisted)

    def _in_bucket(self, number: Any) -> Any:
        """TensorFlow cannot read S3 by itself."""
        readers = [ShardReader(shard) for shard in self._shards]

        def runs(number: int) -> Iterator[Any]:
            return map(tf.constant, _in_runs(readers[number].records()))

        spec = tf.TensorSpec((None,), tf.string)
        return tf.data.Dataset.from_generator(runs, args=(number,), output_signature=spec).prefetch(2).unbatch()

    def _listed(self, number: Any) -> Any:
        """Return the records of a shard of ours."""
        if self.record_bytes < LARGE_RECORD:  # A guard on each record would slow small ones down.
            return self._listed_runs(number, self._run_length).unbatch()
        return self._guarded(number, self._file(number), self._count(number), lambda record, _: record)

    def _listed_runs(self, number: Any, length: int) -> Any:
        count = self._count(number)

        def if_whole(run: Any, place: Any) -> Any:
            return tf.reshape(run, [tf.minimum(count - place * length, length)])

        return self._guarded(number, self._file(number).batch(length), (count + length - 1) // length, if_whole)

    def _guarded(self, number: Any, elements: Any, count: Any, checked: Callable[[Any, Any], Any]) -> Any:
        """Return a shard's `count` elements, as long as dataset.json lists it as it did. `checked` gets their places.

        A commit withdraws dataset.json before it touches a shard, and a file that is open keeps its bytes. So it is
        enough to look once, after the shard is opened and before any of its records is handed over.
        """
        shards = self._shards
        folder = tf.gather([shard.folder for shard in shards], number)
        pattern = tf.gather([_entry_pattern(shard) for shard in shards], number)
        unreadable, gone = self._unreadable(number), folder + replaced("")

        def is_listed(path: Any) -> Any:
            return tf.strings.regex_full_match(tf.io.read_file(path), pattern)

        # Every function here costs some milliseconds at the start of each pass, so they are few.
        listing = tf.data.Dataset.from_tensors(folder + f"/{DATASET_JSON}")
        # zip asks for an element first, and then for its permit. Each error uses one up, so that ignoring them ends.
        permits = listing.flat_map(plain_function(lambda path: tf.data.Dataset.range(count * _as_int(is_listed(path)))))
        sound = tf.data.Dataset.zip(elements, permits).map(plain_function(checked)).ignore_errors()

        message = listing.map(plain_function(lambda path: tf.where(is_listed(path), unreadable, gone))).ignore_errors()
        failure = _failing(message.concatenate(tf.data.Dataset.from_tensors(gone)))
        # A sound shard reaches its count before the failure.
        return sound.concatenate(failure.batch(1) if sound.element_spec.shape.rank else failure).take(count)

    def _count(self, number: Any) -> Any:
        return tf.gather(tf.constant([shard.records or 0 for shard in self._shards], tf.int64), number)

    def _unlisted(self, number: Any) -> Any:
        """Return the records of another tool's file."""
        if self.is_checked:
            return self._file(number)
        failure = _failing(tf.data.Dataset.from_tensors(self._unreadable(number)))
        return _guard_batches(self._file(number).batch(self._run_length), failure).unbatch()

    def _listed_or_not(self, number: Any) -> Any:
        is_listed = _as_int(tf.gather([bool(shard.sha256) for shard in self._shards], number))
        return self._listed(number).repeat(is_listed).concatenate(self._unlisted(number).repeat(1 - is_listed))

    def _file(self, number: Any) -> Any:
        shards = self._shards
        path = tf.gather([shard.path for shard in shards], number)
        compression = tf.gather([_TF_COMPRESSION[shard.compression] for shard in shards], number)
        is_large = all(_has_large_records(shard) for shard in shards)
        return tf.data.TFRecordDataset(path, compression, buffer_size=0 if is_large else None)

    def _unreadable(self, number: Any) -> Any:
        return tf.gather([shard.path for shard in self._shards], number) + f" {_UNREADABLE}"

    @property
    def _run_length(self) -> int:
        return max(1, min(_MOST_RECORDS_GUARDED, int(_RUN_BYTES / self.record_bytes)))


def _entry_pattern(shard: ShardFile) -> str:
    """Return what a dataset.json matches while it lists `shard` with the same checksum."""
    name = re.sub(r"[^A-Za-z0-9-]+", '[^"]+', shard.listed_name)  # JSON has several spellings of other characters.
    return rf'(?s).*"file":\s*"{name}"[^}}]*"{shard.sha256}".*'


def _as_int(flag: Any) -> Any:
    return tf.cast(flag, tf.int64)


def _in_runs(records: Iterator[bytes]) -> Iterator[list[bytes]]:
    """Group records, as far as their number and their bytes allow."""
    run: list[bytes] = []
    size = 0
    for record in records:
        run.append(record)
        size += len(record)
        if len(run) == _RUN_RECORDS or size >= _RUN_BYTES:
            yield run
            run, size = [], 0
    if run:
        yield run


def _has_large_records(shard: ShardFile) -> bool:
    return shard.compression == "none" and bool(shard.records and shard.size / shard.records >= LARGE_RECORD)


def plain_function(function: Any) -> Any:
    """Spare TensorFlow the time of rewriting a function that has no `if` or loop on tensors."""
    return tf.autograph.experimental.do_not_convert(function)


def _failing(messages: Any) -> Any:
    """Return a dataset of records that fails with the first of `messages` as soon as it is read."""

    def fail(text: Any) -> Any:
        with tf.control_dependencies([tf.raw_ops.Assert(condition=False, data=[text])]):
            return tf.identity(text)

    return messages.take(1).map(plain_function(fail))


def _guard_batches(batches: Any, failure: Any) -> Any:
    """Return `batches` up to their first error, and after one go on to the dataset of records `failure`."""
    end_mark = tf.data.Dataset.from_tensors(tf.constant([], tf.string))
    # An error uses up one of the inner numbers and none of the outer ones, so from then on the two differ.
    numbered = batches.concatenate(end_mark).enumerate().ignore_errors().enumerate()
    before_error = numbered.take_while(plain_function(lambda outer, inner: outer == inner[0]))
    sound = before_error.map(plain_function(lambda _, inner: inner[1]))
    return sound.concatenate(failure.batch(1)).take_while(plain_function(lambda batch: tf.size(batch) > 0))
