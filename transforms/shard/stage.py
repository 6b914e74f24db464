"""Beam wiring for writing a dataset."""

import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from .. import beam_private, storage
from ..errors import ConversionError, UsageError
from ..manifest.options import check_split_name
from ..record.serializer import Record
from ..runs import Run
from ..sample import Rejection
from ..wiring import ROWS_REJECTED, ROWS_WRITTEN, upstream
from . import journal
from .assemble import Shard, Written, assemble, pack
from .commit import commit
from .folders import METADATA, Folders
from .job import Destination
from .ownership import check_room, likely_side_files
from .pieces import PieceWriter
from .plan import Sharding
from .receipts import shard_key


class WriteDataset(beam.PTransform):
    """Writes what `SerializeExamples` gives as shards, with dataset.json and the rows that any stage rejected.

    It takes `shards`, `shard_size` and `compression`. Samples may come in any order and number.
    """

    def __init__(self, out: Any, *, overwrite: bool = False, **options: Any) -> None:
        super().__init__()
        self._folders = Folders(storage.absolute(out))
        self._overwrite = overwrite
        self.options = Sharding(**options)

    def expand(self, serialized: beam.PCollection) -> beam.PCollection:
        source = getattr(serialized, "imgshard", [None])[-1]
        if not (source and source.records):
            raise UsageError("WriteDataset comes straight after SerializeExamples. Put other steps ahead of that.")
        context = upstream(serialized)
        to = Destination(self._folders, source.layout, source.schema, self.options.compression, context.job)
        if not to.job:
            self._prepare(context.survey.splits if context.survey else (), to)

        rows = context.survey.rows if context.survey else 10**6
        written = source.records | WritePieces(to, self.options, rows)
        shards = (
            _gather([written], "Pieces")
            | "FormShards" >> beam.FlatMap(_form_shards, to, self.options).with_output_types(tuple[str, Any])
            | "SpreadShards" >> beam.GroupByKey()
            | "Assemble" >> beam.Map(_assemble, to).with_output_types(tuple[int, Any])
        )
        rejected = [
            rows | f"KeyRejected{i}" >> beam.Map(lambda row: (0, row)).with_output_types(tuple[int, Any])
            for i, rows in enumerate(context.rejected)
        ]
        return _gather([shards, *rejected], "Shards") | "Commit" >> beam.Map(_commit, to)

    def _prepare(self, splits: Iterable[str], to: Destination) -> None:
        folders = self._folders
        journal.finish_swap(folders)
        if folders.store.stat(folders.path(METADATA)) and not self._overwrite:
            raise UsageError(f"{folders.out} already holds a dataset. Pass overwrite=True, or use another folder.")
        check_room(folders, splits, likely_side_files(to.layout, to.schema, to.compression))
        folders.store.delete_tree(folders.work)
        folders.store.write_json(f"{folders.work}/job.json", {})


class WritePieces(beam.io.WriteToTFRecord):
    """Beam's TFRecord writer and sink, with the files cut differently.

    The stock `expand` shuffles every record's bytes to get a number of shards, or else names its files at random.
    Its side input also keeps portable runners from fusing the write with the step before it.
    """

    def __init__(self, to: Destination, sharding: Sharding, rows: int) -> None:
        super().__init__(f"{to.folders.work}/piece")
        self._to, self._sharding, self._rows = to, sharding, rows

    def expand(self, records: beam.PCollection) -> beam.PCollection:
        frame = beam_private.record_writer(self)
        if self._to.job:
            return records | beam.ParDo(_WritePlanned(self._to, frame)).with_output_types(tuple[int, Any])
        # Pieces must be small enough to be packed into shards of about the right size.
        most_rows = max(1, min(self._rows // (4 * (self._sharding.shards or 1)), 10_000))
        most_bytes = (self._sharding.shard_size or 10**8) // 8
        return records | beam.ParDo(_WriteAsTheyCome(self._to, frame, most_rows, most_bytes)).with_output_types(
            tuple[int, Any]
        )


class _Write(beam.DoFn):
    def __init__(self, to: Destination, frame: Any) -> None:
        self._to, self._frame = to, frame
        self._open: dict[str, PieceWriter] = {}

    def start_bundle(self) -> None:
        self.teardown()

    def teardown(self) -> None:
        """What a failed bundle left open."""
        while self._open:
            self._open.popitem()[1].abandon(InterruptedError())

    def _start(self, split: str, name: str, alone: bool = False) -> PieceWriter:
        self._open[split] = PieceWriter(self._to.folders, name, self._to.compression, self._frame, alone)
        return self._open[split]

    def _finish(self, split: str) -> tuple[int, Written]:
        writer = self._open.pop(split)
        writer.finish()
        ROWS_WRITTEN.inc(writer.tally.records)
        ROWS_REJECTED.inc(len(writer.rejections))
        return 0, Written(writer.name, split, writer.size)


class _WritePlanned(_Write):
    """A piece's rows arrive together and in order, because every runner fuses the steps since the grouping."""

    def process(self, records: Run) -> Iterator[tuple[int, Written]]:
        assert self._to.job
        _, piece, position, _ = records[0].place
        if not (writer := self._open.get(piece.split)):
            alone = self._to.job.plan.splits[piece.split].pieces(piece.shard) == 1
            writer = self._start(piece.split, piece.name, alone)
        if position != writer.rows:
            raise _out_of_order()
        for record in records:
            writer.add(record)
        if writer.rows == piece.rows:
            yield self._finish(piece.split)

    def finish_bundle(self) -> None:
        if self._open:
            raise _out_of_order()


def _out_of_order() -> ConversionError:
    return ConversionError("The runner parted the rows of one piece. Leave its fusion of steps switched on.")


class _WriteAsTheyCome(_Write):
    def __init__(self, to: Destination, frame: Any, most_rows: int, most_bytes: int) -> None:
        super().__init__(to, frame)
        self._most_rows, self._most_bytes = most_rows, most_bytes

    def process(self, record: Record) -> Iterator[tuple[int, Written]]:
        split, place = record.split, record.place
        if not (writer := self._open.get(split)):
            check_split_name(split, "A sample")
            # Sorted by name, pieces are in the order that ReadManifest gave. A failed bundle's are never listed.
            order = f"{place.piece.number:09d}-{place.position:09d}" if place else "0"
            writer = self._start(split, f"{split}-{order}-{uuid.uuid4().hex}")
        writer.add(record)
        ends_piece = place and place.position + 1 == place.piece.rows
        if ends_piece or writer.rows >= self._most_rows or writer.size >= self._most_bytes:
            yield self._finish(split)

    def finish_bundle(self) -> Iterator[Any]:
        for split in list(self._open):
            yield GlobalWindows.windowed_value(self._finish(split))


def _gather(keyed: list[beam.PCollection], name: str) -> beam.PCollection:
    """One group of all the values under the key 0, made once they are all there. A None is always among them."""
    start = keyed[0].pipeline | f"Start{name}" >> beam.Impulse()
    seed = start | f"Seed{name}" >> beam.Map(lambda _: (0, None)).with_output_types(tuple[int, Any])
    return [seed, *keyed] | f"Flatten{name}" >> beam.Flatten() | f"Gather{name}" >> beam.GroupByKey()


def _form_shards(group: tuple[int, Iterable[Any]], to: Destination, sharding: Sharding) -> Iterator[tuple[str, Any]]:
    if to.job:
        shards = (Shard(p[0].split, shard_key(p[0]), [piece.name for piece in p]) for p in to.job.plan.shards())
        return ((shard.key, shard) for shard in shards)
    return ((shard.key, shard) for shard in pack(list(filter(None, group[1])), sharding))


def _assemble(group: tuple[str, Iterable[Any]], to: Destination) -> tuple[int, Any]:
    shard = next(iter(group[1]))
    assemble(shard, to.folders, to.compression, to.repair)
    return 0, shard._replace(pieces=[])


def _commit(group: tuple[int, Iterable[Any]], to: Destination) -> str:
    items = list(group[1])
    shards = sorted((item for item in items if isinstance(item, Shard)), key=lambda s: (s.split, len(s.key), s.key))
    commit(shards, [item for item in items if isinstance(item, Rejection)], to)
    return to.folders.out
