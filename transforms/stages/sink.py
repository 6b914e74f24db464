"""Beam's `WriteToTFRecord`, writing one file for each part."""

import posixpath
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.io import tfrecordio
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.transforms.window import GlobalWindows

from ..out.job import Job
from ..sample import Sample
from ..write.arrangement import Arrangement, WrittenPart
from ..write.parts import OpenPart, PartFile
from .samples import ROWS_REJECTED, ROWS_WRITTEN

_ENDING = "part"


class WriteParts(beam.io.WriteToTFRecord):
    """Takes serialized samples, and gives a `WrittenPart` for each part that its sink has opened, written and closed.

    The stock `expand` cannot be used. It shuffles every record's bytes to get a number of shards, or else cuts files
    where bundles end and names them at random. Its side input also keeps portable runners from fusing the write with
    the step before it.
    """

    def __init__(self, job: Job, arrangement: Arrangement) -> None:
        super().__init__(_file_prefix(job))
        self._job, self._arrangement = job, arrangement
        self._sink = _PartSink(job, arrangement)

    def expand(self, samples: beam.PCollection) -> beam.PCollection:
        return samples | beam.ParDo(_WriteParts(self._job, self._arrangement, self._sink)).with_output_types(Any)


class _PartSink(tfrecordio._TFRecordSink):
    """Beam's sink opens the writers, frames the records and closes the files. Two hooks say where, and into what."""

    def __init__(self, job: Job, arrangement: Arrangement) -> None:
        super().__init__(_file_prefix(job), beam.coders.BytesCoder(), "", 0, None, CompressionTypes.UNCOMPRESSED)
        self._job, self._arrangement = job, arrangement

    def initialize_write(self) -> str:
        """The folder is the job's own and not a random one, so that a later attempt finds the parts."""
        return self._job.out.path(self._job.work)

    def open(self, temp_path: str) -> PartFile:
        """The file appears only once it is whole, and is compressed without a timestamp."""
        name = posixpath.basename(temp_path).removesuffix(f".{_ENDING}")
        return PartFile(self._job, temp_path, self._arrangement.is_whole_shard(name))


def _file_prefix(job: Job) -> str:
    return job.out.path(f"{job.work}/{_ENDING}")  # The sink ends the name of each file in the prefix's last word.


class _WriteParts(beam.DoFn):
    def __init__(self, job: Job, arrangement: Arrangement, sink: _PartSink) -> None:
        self._job, self._arrangement, self._sink = job, arrangement, sink
        self._open: dict[str, OpenPart] = {}  # By split.

    def start_bundle(self) -> None:
        self.teardown()

    def process(self, sample: Sample) -> Iterator[WrittenPart]:
        part = self._open.get(sample.split)
        if part is None:
            part = OpenPart(self._job, self._arrangement.part_name(sample), self._open_writer)
            self._open[sample.split] = part
        part.add(sample)
        if self._arrangement.is_full(part, sample):
            yield self._finish(sample.split)

    def finish_bundle(self) -> Iterator[Any]:
        for split in list(self._open):
            yield GlobalWindows.windowed_value(self._finish(split))

    def teardown(self) -> None:
        """Delete what a failed bundle left open."""
        for part in self._open.values():
            part.abandon()
        self._open.clear()

    def _open_writer(self, name: str) -> Any:
        return self._sink.open_writer(self._sink.initialize_write(), name)

    def _finish(self, split: str) -> WrittenPart:
        part = self._open.pop(split)
        part.finish()
        ROWS_WRITTEN.inc(part.tally.records)
        ROWS_REJECTED.inc(len(part.rejections))
        return WrittenPart(split, part.name, part.size)
