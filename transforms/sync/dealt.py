"""Reruns and updates of a dataset whose rows give any number of records.

Both are one job. It converts the rows that are new or have changed, and deals their records out with those that stay.
"""

import collections
import dataclasses
import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..format.dataset_json import DatasetInfo
from ..format.rejections import Rejection
from ..format.schema import Schema
from ..manifest.identity import NO_ID, RowKeys
from ..manifest.manifest import Manifest
from ..manifest.plan import Plan
from ..options.settings import Settings
from ..out.folder import OutFolder
from ..out.job import Dealing, Job, Recipe
from ..out.ledger import record_rules
from ..out.resume import described_source, new_job, prepare
from ..targets.objects import Objects
from ..write.dealing import numbers_file
from ..write.outputs import outputs_in
from .changes import Counts, compare, source_keys
from .old_dataset import OldDataset, checkpoints_of, rows_in_shards
from .options import check_ids_stay, listed_options
from .rows import KeyGatherer
from .source_ids import serial_ids


def dealing_for(manifest: Manifest, settings: Settings) -> Dealing:
    """Return how a job that starts from nothing deals out its records."""
    spans = {}
    for split in manifest.splits:
        numbers = np.flatnonzero(manifest.is_in(split) & manifest.is_kept) + 1
        spans[split] = int(numbers[0]), int(numbers[-1])
    return Dealing(settings.sharding, spans)


@dataclass(frozen=True)
class DealtDataset(OldDataset):
    """Its `rows` are those of its source, however many records each gave. The arrays have an item for each."""

    numbers: np.ndarray
    sizes: np.ndarray  # The bytes of a row's records, or -1 unless they can all be copied.
    is_rejected: np.ndarray
    keys: list[tuple[str, str]]  # The split and the key of each shard that is there.
    rules: dict[str, str]

    @classmethod
    def read(cls, out: OutFolder, info: DatasetInfo) -> "DealtDataset":
        try:
            return _from_ledgers(out, info)
        except (ValueError, TypeError, KeyError, StopIteration):
            rows = _one_for_each_name(rows_in_shards(out, info))
            sizes, is_rejected = np.full(len(rows), -1), np.zeros(len(rows), bool)
            return cls(info, [], [], rows, False, np.arange(len(rows)), sizes, is_rejected, [], {})


def _from_ledgers(out: OutFolder, info: DatasetInfo) -> DealtDataset:
    """Raises ValueError or the like unless the checkpoints are whole, and are those of this very dataset."""
    rows, keys, rules = KeyGatherer(), [], {}
    files: dict[str, str] = {}
    numbers: list[int] = []
    sizes, unusable, rejected = collections.Counter[int](), set(), set()
    for split, key, shard in checkpoints_of(out):
        outputs, rules[split] = outputs_in(shard.parts[0])
        is_there = not shard.size or out.size_of(shard.file) == shard.size
        keys += [(split, key)] * is_there
        files |= {shard.file: shard.sha256} if shard.size else {}
        for output in outputs:
            sizes[output.number] += output.length
            if isinstance(output.outcome, Rejection) and not output.outcome.is_left_out:
                rejected.add(output.number)
            if not is_there:
                unusable.add(output.number)
        if firsts := [output for output in outputs if output.ordinal == 0]:
            its_numbers, _, _, _, filenames, roots, cells, versions, ids, _, _ = map(list, zip(*firsts, strict=True))
            numbers += its_numbers
            rows.add([split] * len(firsts), filenames, roots, cells, versions, [None] * len(firsts), ids)

    is_whole = len(numbers) == len(sizes) == (info.source or {})["rows"]
    if not is_whole or files != {shard.file: shard.sha256 for shard in info.shards}:
        raise ValueError("the checkpoints are those of another dataset")
    usable_sizes = np.array([-1 if number in unusable else sizes[number] for number in numbers])
    is_rejected = np.isin(numbers, list(rejected))
    return DealtDataset(info, [], [], rows.finish(), True, np.array(numbers), usable_sizes, is_rejected, keys, rules)


def _one_for_each_name(records: RowKeys) -> RowKeys:
    """Without ledgers, the records tell only which split each filename has."""
    _, firsts = np.unique(records.names, return_index=True)
    arrays: dict[str, Any] = {
        name: each[firsts] for name, each in vars(records).items() if isinstance(each, np.ndarray)
    }
    arrays["source_ids"] = np.full(len(firsts), NO_ID)
    return dataclasses.replace(records, **arrays)


class DealtUpdate:
    """What it takes to bring such a dataset up to date. Nothing is written before `begin`."""

    def __init__(
        self, out: OutFolder, old: DealtDataset, manifest: Manifest, schema: Schema, settings: Settings
    ) -> None:
        check_ids_stay(old.info, schema)
        self.old, self._out, self._manifest, self._schema, self._settings = old, out, manifest, schema, settings
        new = source_keys(manifest, with_versions=old.has_ledgers)
        changes = compare(
            *((old.rows, new) if old.has_ledgers else (old.rows.without_versions(), new.without_versions()))
        )
        self.counts = changes.counts()
        self._updates = dict(old.info.updates or {})
        if settings.running.sync and self.counts != Counts():
            self._updates["appended"] = {}  # None are, and this tells a rerun that the dataset has a history.

        ids = np.full(len(new), NO_ID)
        objects = manifest.targets.get(Objects.name)
        if isinstance(objects, Objects) and manifest.splits_with_serial_ids:
            ids, highest = serial_ids(old, new, changes, manifest.splits_with_serial_ids)
            objects.leave_room_above(highest)
            if self._updates:
                self._updates["last_serial_id"] = highest

        rules = record_rules(manifest)
        has_same_rules = np.array([old.rules.get(split) == rules[split] for split in new.split_names])[new.splits]
        stays = changes.has_same_image & changes.has_same_cells & changes.has_same_split & has_same_rules
        stays &= (old.sizes[changes.partners] >= 0) & (new.faults == 0)
        # Anything may have mended a rejected row, so it is tried again. Only --sync does that for one on the web.
        was_rejected = ~changes.is_added & old.is_rejected[changes.partners]
        is_on_web = manifest.kept_on_web
        is_retried_on_web = was_rejected & is_on_web & settings.running.sync
        self.retried = int(is_retried_on_web.sum())
        is_tried_again = is_retried_on_web | (was_rejected & ~is_on_web)
        stays &= ~is_tried_again
        numbers, partners = np.flatnonzero(manifest.is_kept) + 1, changes.partners[stays]
        self._new_numbers = np.zeros(old.numbers.max() + 1, np.int64)
        self._new_numbers[old.numbers[partners]] = numbers[stays]
        old_bytes = np.bincount(new.splits[stays], old.sizes[partners], len(new.split_names)).astype(int).tolist()
        self._old_bytes = dict(zip(new.split_names, old_bytes, strict=True))

        needs_id = ~stays & (ids != NO_ID)
        given_ids = dict(zip(numbers[needs_id].tolist(), ids[needs_id].tolist(), strict=True))
        loader = dataclasses.replace(manifest.loader, serial_ids=given_ids)
        self.to_convert = dataclasses.replace(manifest.only(~stays), loader=loader)

    def begin(self, plan: Plan) -> Job:
        """Get OUT ready for the job that converts `to_convert` by `plan`, and return that job."""
        manifest, settings, info = self._manifest, self._settings, self.old.info
        options = listed_options(settings, info, self._schema)
        recipe = Recipe(options, described_source(manifest), plan, self._updates or None)
        job = new_job(self._out, manifest, self._schema, settings, recipe)
        # A later attempt may use this job's parts only if it finds the same changes to the same dataset.
        decisive = ascii([job.id, info.to_text(), self._schema.to_json(), job.rules]).encode()
        digest = hashlib.sha256(decisive + self._new_numbers.tobytes() + self.to_convert.is_kept.tobytes())
        old_shards = [(split, key) for split, key in self.old.keys if split in manifest.splits]
        dealing = dealing_for(manifest, settings)._replace(old_shards=old_shards, old_bytes=self._old_bytes)
        job = prepare(dataclasses.replace(job, id=digest.hexdigest()[:16], dealing=dealing), manifest, settings, info)
        self._out.store.write(self._out.path(numbers_file(job)), self._new_numbers.tobytes())
        return job
