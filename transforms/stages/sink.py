"""Beam's `WriteToTFRecord`, writing one file for each part.

Beam's sink opens each writer, names its file, frames each record and closes it. These are ours:

    initialize_write   The folder is the job's and not a random one, so that a later attempt finds the parts.
    open               The file appears only when whole, is checksummed on the way, and gets no gzip timestamp.
    expand             The stock one shuffles every record's bytes to get a number of shards, or else cuts files where
                       bundles end. Its side input also keeps portable runners from fusing the write.
    the commit         The stock `finalize_write` names files in a random order, counts no records, and leaves an
                       earlier job's shards.
"""

import posixpath
import uuid
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.io import tfrecordio
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.transforms.window import GlobalWindows

from ..errors import ConversionError
from ..format.splits import check_split_name
from ..out.job import Job
from ..sample import Sample
from ..write.batches import Batch
from ..write.outputs import OpenPile
from ..write.parts import OpenPart, PartFile, WrittenPart
from .samples import ROWS_REJECTED, ROWS_WRITTEN

_ENDING = "part"


class WriteParts(beam.io.WriteToTFRecord):
    """Takes records, and gives a `WrittenPart` for each part that its sink has opened, written and closed.

    The stock `expand` cannot be used. It shuffles every record's bytes to get a number of shards, or else cuts files
    where bundles end and names them at random. Its side input also keeps portable runners from fusing the write with
    the step before it.
    """

    def __init__(self, writer: "PartWriter") -> None:
        super().__init__(_file_prefix(writer.job))
        self._writer, self._sink = writer, writer.sink

    def expand(self, records: beam.PCollection) -> beam.PCollection:
        return records | beam.ParDo(self._writer).with_output_types(Any)


class _PartSink(tfrecordio._TFRecordSink):
    """Beam's sink opens the writers, frames the records and closes the files. Two hooks say where, and into what."""

    def __init__(self, job: Job) -> None:
        super().__init__(_file_prefix(job), beam.coders.BytesCoder(), "", 0, None, CompressionTypes.UNCOMPRESSED)
        self._job = job

    def initialize_write(self) -> str:
        """The folder is the job's own and not a random one, so that a later attempt finds the parts."""
        return self._job.out.path(self._job.work)

    def open(self, temp_path: str) -> PartFile:
        """The file appears only once it is whole, and is compressed without a timestamp."""
        name, plan = posixpath.basename(temp_path).removesuffix(f".{_ENDING}"), self._job.plan
        is_whole_shard = plan is not None and not self._job.dealing and plan.is_whole_shard(plan.part(name))
        return PartFile(self._job, temp_path, is_whole_shard)


def _file_prefix(job: Job) -> str:
    return job.out.path(f"{job.work}/{_ENDING}")  # The sink ends the name of each file in the prefix's last word.


class PartWriter(beam.DoFn):
    """It has a part open for each split. A subclass says where parts start and end."""

    def __init__(self, job: Job) -> None:
        self.job, self.sink = job, _PartSink(job)
        self._open: dict[str, OpenPart] = {}

    def start_bundle(self) -> None:
        self.teardown()

    def teardown(self) -> None:
        """Delete what a failed bundle left open."""
        for part in self._open.values():
            part.abandon()
        self._open.clear()

    def _begin(self, split: str, name: str) -> None:
        self._open[split] = (OpenPile if self.job.dealing else OpenPart)(
            self.job, split, name, lambda: self.sink.open_writer(self.sink.initialize_write(), name)
        )

    def _finish(self, split: str) -> WrittenPart:
        part = self._open.pop(split)
        part.finish()
        ROWS_WRITTEN.inc(part.rows - len(part.rejections))
        ROWS_REJECTED.inc(len(part.rejections))
        return WrittenPart(split, part.name, part.size)


class AsPlanned(PartWriter):
    """The batches of a part arrive together and in order, because every runner fuses the steps after the grouping."""

    def process(self, batch: Batch) -> Iterator[WrittenPart]:
        split = batch.part.split
        if split not in self._open:
            self._begin(split, batch.part.name)
        part = self._open[split]
        if (part.name, part.rows) != (batch.part.name, batch.position):
            raise _parted()
        if batch.copies:
            part.add_copies(batch.copies)
        else:
            part.add(batch.samples)
        if part.rows == batch.part.rows:
            yield self._finish(split)

    def finish_bundle(self) -> None:
        if self._open:
            raise _parted()


def _parted() -> ConversionError:
    return ConversionError("The runner parted the rows of one part. Leave its fusion of steps switched on.")


class AsTheyCome(PartWriter):
    """A user's DoFns may give any samples in any order. They go into small parts."""

    def __init__(self, job: Job, most_rows: int, most_bytes: int) -> None:
        super().__init__(job)
        self._most_rows, self._most_bytes = most_rows, most_bytes

    def process(self, sample: Sample) -> Iterator[WrittenPart]:
        split, place = sample.split, sample.place
        if split not in self._open:
            check_split_name(split, "A sample")
            # Sorted by name, parts are in the order that `ReadManifest` gave. A retried bundle's get new names.
            order = f"{place.part.number:09d}-{place.position:09d}" if place else "0"
            self._begin(split, f"{split}-{order}-{uuid.uuid4().hex}")
        part = self._open[split]
        part.add([sample])
        is_full = part.rows >= self._most_rows or part.size >= self._most_bytes
        if is_full or (place and place.ends_part):  # What follows such an end may come from anywhere in the order.
            yield self._finish(split)

    def finish_bundle(self) -> Iterator[Any]:
        for split in list(self._open):
            yield GlobalWindows.windowed_value(self._finish(split))
