"""Serialized records as a tf.data.Dataset, whose errors name the shard.

TensorFlow's own error for a damaged file has only an offset, and tf.data cannot catch an error to add to it. It can
ignore one, though. So a guarded dataset ends where an error was ignored, and one that fails with our message follows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..transforms import storage
from ..transforms.format import framing
from ..transforms.lazy import tf
from .shards import ShardFile
from .shares import Share

LARGE_RECORD = 1 << 15  # From here on, copying costs more than calls do, and a read buffer is one more copy.

_OPEN_SHARDS = 8
_TF_COMPRESSION = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}
_SHUFFLE_BYTES = 1 << 28  # Shards are shuffled already, so a buffer need not be large.
_SHUFFLE_RECORDS = 10_000
_RUN_RECORDS = 64  # So many records are handed on at a time, where each handing costs a call.
_RUN_BYTES = 1 << 21
_UNREADABLE = "is damaged or cannot be read. Run imgshard verify to see every fault and how to mend it."


@dataclass(frozen=True)
class RecordStream:
    """The records of one training worker."""

    share: Share
    shuffle: bool
    seed: int | None
    record_bytes: float  # The mean size of a record in memory.
    is_checked: bool  # Whether the shards were read through on opening, and so need no guard.

    def records(self) -> Any:
        """Return the records one by one."""
        return self._records(guarded=self._needs_guard)

    def seeded_records(self) -> Any:
        """Return each record with two random integers, which differ from worker to worker and from epoch to epoch."""
        seed = None if self.seed is None else (self.seed * self.share.workers + self.share.worker) % 2**31
        integers = tf.data.Dataset.random(seed, rerandomize_each_iteration=True)
        return tf.data.Dataset.zip(self.records(), integers.batch(2, drop_remainder=True))

    def batches(self, length: int, drop_remainder: bool = False) -> Any:
        """Return the records in batches."""
        if not self._needs_guard or self.record_bytes >= LARGE_RECORD:
            return self.records().batch(length, drop_remainder)
        # A guard on each record would slow small ones down. So the batches are guarded, and after an error the
        # shards are read again, each with its guard, to find the one at fault.
        search = tf.data.Dataset.range(len(self._shards)).flat_map(self._guarded_shard)
        silent_search = search.batch(length).filter(_plain_function(lambda batch: tf.size(batch) == 0)).unbatch()
        failure = silent_search.concatenate(_failing(f"{self._shards[0].path} or a shard beside it {_UNREADABLE}"))
        batches = _guard_batches(self._records(guarded=False).batch(length, drop_remainder), failure)
        if drop_remainder:
            return batches.map(_plain_function(lambda batch: tf.ensure_shape(batch, (length,))))
        return batches

    @property
    def _shards(self) -> list[ShardFile]:
        return [piece.shard for piece in self.share.pieces]

    @property
    def _is_local(self) -> bool:
        return not any(storage.is_url(shard.path) for shard in self._shards)

    @property
    def _needs_guard(self) -> bool:
        return self._is_local and not self.is_checked  # A bucket is read by our own code, which names the shard.

    def _records(self, guarded: bool) -> Any:
        shards, share = self._shards, self.share
        open_shard = self._guarded_shard if guarded else self._shard
        numbers = tf.data.Dataset.range(len(shards))
        if self.shuffle:
            shuffled = numbers.shuffle(len(shards), self.seed)
            records = shuffled.interleave(self._pieces(open_shard), min(len(shards), _OPEN_SHARDS))
            buffer = min(_SHUFFLE_RECORDS, int(_SHUFFLE_BYTES / max(1, self.record_bytes)))
            records = records.shuffle(max(2, buffer), self.seed)
        elif share.is_levelled:
            records = numbers.flat_map(self._pieces(open_shard))
        else:
            if self._is_local and not guarded and len({shard.compression for shard in shards}) == 1:
                records = self._files([shard.path for shard in shards], _TF_COMPRESSION[shards[0].compression])
            else:
                records = numbers.flat_map(open_shard)
            if share.step > 1:
                records = records.shard(share.workers, share.worker)
        return self._levelled(records) if share.is_levelled else records

    def _pieces(self, open_shard: Any) -> Any:
        """Return the function from a shard's number to this worker's records in it."""
        pieces, step = self.share.pieces, self.share.step
        if step == 1 and not self.share.is_levelled:
            return open_shard
        starts = tf.constant([piece.start for piece in pieces], tf.int64)
        stops = tf.constant([-1 if piece.stop is None else piece.stop for piece in pieces], tf.int64)

        def open_piece(number: Any) -> Any:
            if step > 1:
                return open_shard(number).shard(step, starts[number])
            return open_shard(number).take(stops[number]).skip(starts[number])

        return _plain_function(open_piece)

    def _levelled(self, records: Any) -> Any:
        """Drop the excess, or pad the end with copies of the dataset's first record."""
        count, real_count = self.share.count or 0, self.share.real_count or 0
        if count <= real_count:
            return records.take(count)
        shard = next(shard for shard in self.share.all_shards if shard.records)
        first_record = next(framing.records(shard.path, shard.compression))
        return records.concatenate(tf.data.Dataset.from_tensors(first_record).repeat(count - real_count))

    def _files(self, paths: Any, compression: Any) -> Any:
        is_large = all(_has_large_records(shard) for shard in self._shards)
        return tf.data.TFRecordDataset(paths, compression, buffer_size=0 if is_large else None)

    @property
    def _shard(self) -> Any:
        """The function from a shard's number to its records."""
        shards = self._shards
        paths = [shard.path for shard in shards]
        compressions = [_TF_COMPRESSION[shard.compression] for shard in shards]

        def on_disk(number: Any) -> Any:
            return self._files(tf.gather(paths, number), tf.gather(compressions, number))

        def runs(number: int) -> Iterator[Any]:
            return map(tf.constant, _in_runs(framing.records(shards[number].path, shards[number].compression)))

        def in_bucket(number: Any) -> Any:  # TensorFlow cannot read S3 by itself.
            spec = tf.TensorSpec((None,), tf.string)
            return tf.data.Dataset.from_generator(runs, args=(number,), output_signature=spec).prefetch(2).unbatch()

        return _plain_function(on_disk if self._is_local else in_bucket)

    @property
    def _guarded_shard(self) -> Any:
        """The same function as `_shard`, but that an error names the shard."""
        shards = self._shards

        def guarded(number: Any) -> Any:
            records = self._shard(number)
            failure = _failing(tf.gather([shard.path for shard in shards], number) + f" {_UNREADABLE}")
            if all(shard.sha256 for shard in shards):
                # dataset.json vouches for the counts, and a sound shard reaches its count before the failure.
                count = tf.gather(tf.constant([shard.records for shard in shards], tf.int64), number)
                return records.ignore_errors().concatenate(failure).take(count)
            length = max(1, int(_RUN_BYTES / self.record_bytes))
            return _guard_batches(records.batch(length), failure).unbatch()

        return _plain_function(guarded)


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


def _plain_function(function: Any) -> Any:
    """Spare TensorFlow the time of rewriting a function that has no `if` or loop on tensors."""
    return tf.autograph.experimental.do_not_convert(function)


def _failing(message: Any) -> Any:
    """Return a dataset of records that fails with `message` as soon as it is read."""

    def fail(text: Any) -> Any:
        with tf.control_dependencies([tf.raw_ops.Assert(condition=False, data=[text])]):
            return tf.identity(text)

    return tf.data.Dataset.from_tensors(message).map(_plain_function(fail))


def _guard_batches(batches: Any, failure: Any) -> Any:
    """Return `batches` up to their first error, and after one go on to the dataset of records `failure`."""
    end_mark = tf.data.Dataset.from_tensors(tf.constant([], tf.string))
    # An error uses up one of the inner numbers and none of the outer ones, so from then on the two differ.
    numbered = batches.concatenate(end_mark).enumerate().ignore_errors().enumerate()
    before_error = numbered.take_while(_plain_function(lambda outer, inner: outer == inner[0]))
    sound = before_error.map(_plain_function(lambda _, inner: inner[1]))
    return sound.concatenate(failure.batch(1)).take_while(_plain_function(lambda batch: tf.size(batch) > 0))
