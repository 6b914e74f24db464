"""From the old dataset and a manifest to the job that updates it.

Parts whose bytes stay are given to the job as checkpoints, as if an earlier attempt had finished them. Joining the
shards and the commit are then those of any conversion.
"""

import dataclasses
import hashlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import storage
from ..errors import UsageError
from ..format.documents import WithOptions
from ..format.rejections import Rejection
from ..format.schema import Schema
from ..manifest.manifest import Manifest
from ..options.settings import Settings
from ..out import FINISHED_JOB
from ..out.checkpoints import Checkpoints, PartCheckpoint
from ..out.folder import OutFolder
from ..out.job import Job, Recipe
from ..out.ledger import Ledger, record_rules
from ..out.resume import described_source, new_job, prepare
from ..sample import Part
from .changes import Counts, compare, source_keys
from .old_dataset import OldDataset, OldPart, expected_types, read_checkpoint
from .options import check_ids_stay, listed_options
from .orders import orders_file
from .plan import Action, Planner, UpdatePlan
from .settled import check_meanings_stay, check_reading_stays
from .source_ids import serial_ids

_POORLY_MIXED = 0.2  # The share of a split's rows that updates have put behind the others.


class Update:
    """What it takes to bring a dataset up to date. Nothing is written before `begin`."""

    def __init__(self, out: OutFolder, old: OldDataset, manifest: Manifest, schema: Schema, settings: Settings) -> None:
        check_ids_stay(old.info, schema)
        check_meanings_stay(old.info)
        check_reading_stays(old.info, manifest.targets)
        self.old, self._out, self._manifest, self._schema, self._settings = old, out, manifest, schema, settings
        new = source_keys(manifest, with_versions=old.has_ledgers)
        if old.has_ledgers:
            changes = compare(old.rows, new)
        else:
            changes = compare(old.rows.without_versions(), new.without_versions())
        self._root_names, self._roots = new.root_names, new.roots
        self._numbers = np.flatnonzero(manifest.is_kept) + 1
        self.is_added = changes.is_added  # For each row of the source.
        self._counts, self._rules = changes.counts(), record_rules(manifest)
        self._has_new_ids = (schema.classes, schema.charset) != (old.info.schema.classes, old.info.schema.charset)

        was_rejected = ~changes.is_added & (old.rows.faults[changes.partners] != 0)
        is_retried = was_rejected & manifest.kept_on_web & settings.running.sync
        self.retried = int(is_retried.sum())

        self._planner = Planner(old, new, changes, self._rules, self._has_new_ids, is_retried)
        self._planner.arrange(settings.sharding)
        self._updates: dict[str, Any] = {"appended": self._appended()}
        if manifest.splits_with_serial_ids or "last_serial_id" in (old.info.updates or ()):
            ids, highest = serial_ids(old, new, changes, manifest.splits_with_serial_ids)
            self._planner.orders["source_id"], self._updates["last_serial_id"] = ids, highest
        # The same rows need no matching, unless earlier updates have decided their splits.
        has_same_rows = old.info.source == described_source(manifest)
        if not old.can_match_rows and (not has_same_rows or (old.info.updates and settings.source.balances_splits)):
            raise UsageError(
                f"The {old.info.layout} layout stores no filenames, and {out.root} has no other record of its rows, "
                "so they cannot be matched. Convert it once with --overwrite and without --sync. --sync then works."
            )

    @property
    def counts(self) -> Counts | None:
        """What has changed. Without ledgers, that shows only once the records are made."""
        return self._counts if self.old.has_ledgers else None

    @property
    def rows_to_convert(self) -> np.ndarray:
        """For each row of the source, whether its picture has to be read."""
        return self._planner.orders["action"] == Action.CONVERT

    @property
    def is_a_rerun(self) -> bool:
        """Whether the dataset is what a conversion of this source would give, so that at most a repair is needed."""
        info, settings = self.old.info, self._settings
        if info.updates or self._has_new_ids or self.retried or info.source != described_source(self._manifest):
            return False
        if settings.differences_from(info.options or {}) or not self._out.read_state(FINISHED_JOB, WithOptions):
            return False
        if not self.old.has_ledgers:
            return not settings.source.balances_splits
        return self._counts == Counts() and {part.rules for part in self.old.parts} <= set(self._rules.values())

    def mass_removal(self) -> str | None:
        """Say so if too many rows would go."""
        return mass_removal(self.old, self._counts, self._manifest, self._settings)

    def _appended(self) -> dict[str, int]:
        before = (self.old.info.updates or {}).get("appended", {})
        now = self._planner.appended
        return {
            split: min(rows, before.get(split, 0) + now.get(split, 0)) for split, rows in self._manifest.splits.items()
        }

    def mixing_warnings(self) -> Iterator[str]:
        """Warn of each split that this update leaves with many rows behind the shuffled ones."""
        for split in self._planner.appended if self._settings.sharding.shuffle else ():
            share = self._updates["appended"][split] / self._manifest.splits[split]
            if share > _POORLY_MIXED:
                yield (
                    f"The order of {split} is poorly mixed: updates have put {share:.0%} of its rows at the end. "
                    f"To reshuffle it into the folder NEW, run: imgshard convert {self._out.root} NEW"
                )

    def job(self, mask_dtype: str | None, uses_full_scale: bool) -> Job:
        """Return the job, given what a trial has found of the masks and of the new pictures."""
        info, planner = self.old.info, self._planner
        plan = UpdatePlan(
            splits={},
            seed=None,
            expected=expected_types(info),
            keeps_geometry=info.keeps_geometry,
            mask_dtype=mask_dtype,
            uses_full_scale=uses_full_scale,
            parts=planner.parts,
            kept=planner.kept,
            old_parts=self.old.parts,
            old_info=info,
        )
        options = listed_options(self._settings, info, self._schema)
        recipe = Recipe(options, described_source(self._manifest), plan, self._updates)
        job = new_job(self._out, self._manifest, self._schema, self._settings, recipe)
        # A later attempt may use this job's parts only if it finds the same changes to the same dataset.
        decisive = [job.id, info.to_text(), self._schema.to_json(), self._rules, plan.mask_dtype, plan.parts]
        digest = hashlib.sha256(json.dumps(decisive).encode())
        digest.update(planner.orders.data)
        return dataclasses.replace(job, id=digest.hexdigest()[:16])

    def begin(self, job: Job) -> Job:
        """Get OUT ready for `job`: write the orders, and the checkpoints of what stays."""
        job = prepare(job, self._manifest, self._settings, self.old.info)
        self._out.store.write(self._out.path(orders_file(job)), self._planner.orders.tobytes())
        parts, orders = self._planner.parts, self._planner.orders
        in_place_order = np.lexsort((orders["position"], orders["part"]))
        rows_of_part = np.split(in_place_order, np.cumsum([part.rows for part in parts]))
        checkpoints = Checkpoints(job)
        kept_by_shard: dict[str, dict[int, OldPart]] = {}
        for index, number in self._planner.kept.items():
            kept_by_shard.setdefault(parts[index].shard_key, {})[index] = self.old.parts[number]

        def carry_over(key: str) -> None:
            if job.resume and checkpoints.shard(key):
                return
            old_parts = kept_by_shard[key]
            shard = read_checkpoint(self._out, next(iter(old_parts.values())).shard_key)
            carried = [
                self._carried(shard.parts[old_part.number], parts[index], rows_of_part[index])
                for index, old_part in old_parts.items()
            ]
            checkpoints.keep_shard(key, dataclasses.replace(shard, parts=carried), loose=())

        storage.for_each(carry_over, kept_by_shard, self._out.store.is_remote)
        return job

    def _carried(self, checkpoint: PartCheckpoint, part: Part, rows: np.ndarray) -> PartCheckpoint:
        """Return the checkpoint of a part that stays. Its rows may have other numbers now, and another root."""
        checkpoint = dataclasses.replace(checkpoint, name=part.name)
        has_moved = not set(self.old.rows.root_names) <= set(self._root_names)
        if not (has_moved or checkpoint.rejections or checkpoint.tally.get("dropped")):
            return checkpoint
        ledger = Ledger.from_text(checkpoint.ledger, checkpoint.rejections)
        ledger = ledger.reordered(self._planner.orders["old_position"][rows].tolist())
        ledger.roots = [self._root_names[root] for root in self._roots[rows].tolist()]
        rejections, dropped = [], []
        numbers = self._numbers[rows].tolist()
        for number, filename, outcome in zip(numbers, ledger.filenames, ledger.outcomes, strict=True):
            if isinstance(outcome, Rejection):
                rejections.append(outcome._replace(row=number))
            else:
                dropped += [Rejection(number, filename, *each) for each in outcome.repairs if each.dropped]
        tally = {**checkpoint.tally, "dropped": dropped} if dropped else checkpoint.tally
        return dataclasses.replace(checkpoint, tally=tally, rejections=rejections, ledger=ledger.to_text())


def mass_removal(old: OldDataset, counts: Counts, manifest: Manifest, settings: Settings) -> str | None:
    """Say so if a split or over half the rows would go, unless --overwrite. That is usually a wrong path."""
    if settings.running.overwrite:
        return None
    way_out = "Check SOURCE. If that is meant, add --overwrite."
    if emptied := [split for split in old.info.splits if split not in manifest.splits]:
        return f"--sync would empty the split {emptied[0]} of {old.info.path}. {way_out}"
    if 2 * counts.removed <= len(old.rows) or not old.can_match_rows:
        return None
    removed = f"{counts.removed:,} of the {len(old.rows):,} rows in {old.info.path}"
    return f"--sync would remove {removed}, which is over half. {way_out}"
