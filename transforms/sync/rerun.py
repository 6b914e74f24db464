"""A rerun is an update that finds the same rows. Only then may it repair the dataset without --sync."""

from dataclasses import replace

import numpy as np

from ..manifest.manifest import Manifest
from ..manifest.plan import permute
from ..options import ShardOptions
from ..out.ledger import record_rules
from .old_dataset import OldDataset


def recognised(manifest: Manifest, old: OldDataset | None, sharding: ShardOptions) -> Manifest:
    """If the ledgers show that `old` was made from these rows, give the manifest the dataset's name for them."""
    if old and old.has_ledgers and old.info.source and _has_same_rows(manifest, old, sharding):
        return replace(manifest, known_name=old.info.source["digest"])
    return manifest


def _has_same_rows(manifest: Manifest, old: OldDataset, sharding: ShardOptions) -> bool:
    if manifest.rows != len(old.rows) or set(manifest.splits) != set(old.rows.split_names):
        return False
    # The rows that --limit leaves out are in no ledger, but have a say in the type of the labels.
    if not manifest.is_kept.all() and not {part.rules for part in old.parts} <= set(record_rules(manifest).values()):
        return False
    cells = manifest.cell_keys()
    for index, split in enumerate(old.rows.split_names):
        before, now = old.rows.cells[old.rows.splits == index], cells[manifest.in_order_of(split)]
        if len(before) != len(now):
            return False
        if old.info.updates:  # Its rows lie where their history has put them.
            before, now = np.sort(before), np.sort(now)
        elif sharding.shuffle:
            before = before[permute(np.arange(len(now)), len(now), f"{sharding.seed}/{split}")]
        if not np.array_equal(before, now):
            return False
    return True
