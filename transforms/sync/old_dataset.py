"""The dataset that is to be updated: its rows, and the part that each lies in."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from .. import storage
from ..format import framing, protos
from ..format.dataset_json import DatasetInfo, ShardInfo, find_info
from ..format.documents import ShardJson, WithOptions
from ..format.fields import BARE, Field, Stored
from ..format.layouts import LAYOUTS
from ..format.listed_options import has_former_defaults, without_machine_paths
from ..format.object_fields import SOURCE_ID
from ..format.rejections import Rejection
from ..manifest.identity import Earlier, RowKeys, keys_of
from ..manifest.plan import rows_for_each_part
from ..options import RunOptions, SourceOptions
from ..out import DONE, FINISHED_JOB
from ..out.checkpoints import SHARD_CHECKPOINT, ShardCheckpoint
from ..out.folder import OutFolder
from ..out.ledger import Ledger
from .rows import KeyGatherer

_CHECKPOINTS_AT_ONCE = 64


class OldPart(NamedTuple):
    """A part of the old dataset. Its rows are those from `start` to `end` of all the dataset's rows."""

    shard_key: str
    number: int  # Among the parts of its shard's checkpoint.
    start: int
    end: int
    rules: str = ""


class OldShard(NamedTuple):
    """A shard of the old dataset."""

    split: str
    parts: range  # Their numbers among all the dataset's parts.
    is_reusable: bool = False  # Whether its file is there, and ledgers tell what it holds.


@dataclass(frozen=True)
class OldDataset:
    """Without ledgers, its rows are those of its records, and their versions are keys of what the records hold."""

    info: DatasetInfo
    shards: list[OldShard]
    parts: list[OldPart]
    rows: RowKeys
    has_ledgers: bool

    @classmethod
    def read(cls, out: OutFolder, info: DatasetInfo) -> "OldDataset":
        """Read the ledgers. Where any is lacking, as in a dataset of the first release, read the shards instead."""
        return cls.from_ledgers(out, info) or _from_shards(out, info)

    @staticmethod
    def from_ledgers(out: OutFolder, info: DatasetInfo) -> "OldDataset | None":
        """Read the ledgers, or return None if any is lacking."""
        try:
            return _from_ledgers(out, info)
        except (ValueError, TypeError, KeyError, StopIteration):
            return None

    @property
    def can_match_rows(self) -> bool:
        """Whether anything tells which row each record was made from."""
        return self.has_ledgers or BARE not in image_field(self.info, next(iter(self.info.splits))).keys

    @property
    def splits_with_serial_ids(self) -> frozenset[str]:
        """The splits whose records have a serial number as their source id."""
        return frozenset((self.info.source or {}).get("serial_ids", ()))

    def as_earlier(self, options: SourceOptions) -> Earlier:
        """Return what the manifest of the source must keep to. A list of --classes does not grow by itself."""
        schema = replace(self.info.schema, classes=None) if options.classes else self.info.schema
        return Earlier(schema, self.splits_with_serial_ids, self.rows, has_former_defaults(self.info.options or {}))


def info_to_keep(out: OutFolder, running: RunOptions, is_rehearsal: bool) -> DatasetInfo | None:
    """Return the dataset in OUT if this run is to repair or update it, with the full paths among its options."""
    if not running.sync and (running.overwrite or is_rehearsal):
        return None
    info = find_info(out.root, out.store)
    if info is None and (copy := find_info(out.path(DONE), out.store)):  # Its source could not give the ids again.
        info = replace(copy, path=out.root)
    options = (out.read_state(FINISHED_JOB, WithOptions) or {}).get("options") if info else None
    if info and options and without_machine_paths(options) == info.options:
        return replace(info, options=options)
    return info


def expected_types(info: DatasetInfo) -> dict[str, tuple[str, int]]:
    """Return the dtype and rank that the image and each array have in a dataset, and so must have in new records."""
    return {
        name: (each.dtype, len(each.shape)) for name, each in info.features.items() if name == "image" or each.array
    }


def image_field(info: DatasetInfo, split: str) -> Field:
    """Return the field that holds the image in the records of `split`."""
    lacks = info.splits[split].lacks if split in info.splits else ()
    return LAYOUTS[info.layout].fields(info.schema.without(*lacks))[0]


def stored_values(record: bytes, field: Field) -> Stored:
    """Return what a record holds, by key. `field` is that of its image."""
    if BARE in field.keys:
        return {BARE: [record]}
    return {key: listed.values for key, listed in protos.parse_example(record).items()}


def read_checkpoint(out: OutFolder, shard_key: str) -> ShardCheckpoint:
    """Return the checkpoint that the finished dataset has for a shard, whether or not the shard is still there."""
    return ShardCheckpoint.from_json(out.read_state(f"{DONE}/{shard_key}{SHARD_CHECKPOINT}", ShardJson))


def checkpoints_of(out: OutFolder) -> Iterator[tuple[str, str, ShardCheckpoint]]:
    """Yield the split, the key and the checkpoint of each shard, in their order."""
    keys = [name.removesuffix(SHARD_CHECKPOINT) for name in out.names_in(DONE) if name.endswith(SHARD_CHECKPOINT)]
    keys.sort(key=lambda key: (key.rpartition("-")[0], len(key), key))
    for start in range(0, len(keys), _CHECKPOINTS_AT_ONCE):
        some = keys[start : start + _CHECKPOINTS_AT_ONCE]
        checkpoints = storage.for_each(lambda key: read_checkpoint(out, key), some, out.store.is_remote)
        for key, checkpoint in zip(some, checkpoints, strict=True):
            yield key.rpartition("-")[0], key, checkpoint


def _from_ledgers(out: OutFolder, info: DatasetInfo) -> OldDataset:
    """Raises ValueError or the like unless the checkpoints are whole, and are those of this very dataset."""
    rows, shards, files = KeyGatherer(), [], {}
    parts: list[OldPart] = []
    names = [shard.file for shard in info.shards]
    sizes = dict(zip(names, storage.for_each(out.size_of, names, out.store.is_remote), strict=True))
    for split, key, checkpoint in checkpoints_of(out):
        first_part = len(parts)
        for index, part in enumerate(checkpoint.parts):
            ledger, start = Ledger.from_text(part.ledger, part.rejections), rows.rows
            faults = [(each.reason, each.detail) if isinstance(each, Rejection) else None for each in ledger.outcomes]
            splits = [split] * len(faults)
            rows.add(splits, ledger.filenames, ledger.roots, ledger.cells, ledger.versions, faults, ledger.source_ids)
            parts.append(OldPart(key, index, start, rows.rows, ledger.rules))
        if checkpoint.size:
            files[checkpoint.file] = checkpoint.sha256
        is_there = not checkpoint.size or sizes.get(checkpoint.file) == checkpoint.size
        shards.append(OldShard(split, range(first_part, len(parts)), is_there))

    is_whole = rows.rows == info.records + sum(info.rejected.values())
    if not is_whole or files != {shard.file: shard.sha256 for shard in info.shards}:
        raise ValueError("the checkpoints are those of another dataset")
    return OldDataset(info, shards, parts, rows.finish(), has_ledgers=True)


def _from_shards(out: OutFolder, info: DatasetInfo) -> OldDataset:
    rows, shards = KeyGatherer(), []
    parts: list[OldPart] = []
    known_lengths = _records_in_parts(out)
    for split, listed in info.splits.items():
        for shard in listed.shards:
            first_part, start = len(parts), rows.rows
            add_records(rows, _sound_records(out, shard, info.compression), split, info)
            for length in _part_lengths(rows.rows - start, known_lengths.get(shard.sha256, []), info.records):
                parts.append(OldPart("", 0, start, start + length))
                start += length
            shards.append(OldShard(split, range(first_part, len(parts))))
    return OldDataset(info, shards, parts, rows.finish(), has_ledgers=False)


def rows_in_shards(out: OutFolder, info: DatasetInfo) -> RowKeys:
    """Return a dataset's rows as its records show them, to be compared with those of one without ledgers."""
    return _from_shards(out, info).rows


def add_records(rows: KeyGatherer, records: Iterable[bytes], split: str, info: DatasetInfo) -> None:
    """Add a row for each record. The bytes of its image stand for a version, and all its bytes for the cells."""
    field = image_field(info, split)
    filename_keys = [each.needs[0] for each in LAYOUTS[info.layout].fields(info.schema) if "filename" in each.gives]
    filenames, cells, versions, source_ids = [], [], [], []
    for record in records:
        stored = stored_values(record, field)
        filenames.append(stored[filename_keys[0]][0].decode() if filename_keys else "")
        cells.append(keys_of([record])[0])
        versions.append(str(hash(stored[field.needs[0]][0])))
        source_ids.append(int(stored[SOURCE_ID][0]) if SOURCE_ID in stored else None)
    count = len(filenames)
    rows.add([split] * count, filenames, [""] * count, cells, versions, [None] * count, source_ids)


def _sound_records(out: OutFolder, shard: ShardInfo, compression: str) -> Iterator[bytes]:
    """A record that is lost or damaged is passed over. Its row then counts as a new one."""
    if out.has(shard.file):
        frames = framing.frames(storage.join(out.root, shard.file), compression)
        yield from (frame for frame in frames if isinstance(frame, bytes))


def _records_in_parts(out: OutFolder) -> dict[str, list[int]]:
    """Return the records in each part of each shard, by its checksum, as far as checkpoints tell."""
    try:
        return {shard.sha256: [part.tally["records"] for part in shard.parts] for _, _, shard in checkpoints_of(out)}
    except (TypeError, KeyError):
        return {}


def _part_lengths(records: int, known: list[int], all_records: int) -> list[int]:
    """Keep the old parts where they are known, as a compressed shard has the same bytes only with the same parts."""
    if sum(known) == records:
        return known
    count = math.ceil(records / rows_for_each_part(all_records))
    return [(records + number) // count for number in range(count)]
