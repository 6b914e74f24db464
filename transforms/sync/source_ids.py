"""The serial numbers of a detection dataset's pictures. A row keeps its own, and none is ever given out twice."""

import numpy as np

from ..manifest.identity import NO_ID, RowKeys
from .changes import Changes
from .old_dataset import OldDataset


def serial_ids(old: OldDataset, new: RowKeys, changes: Changes, serial_splits: list[str]) -> tuple[np.ndarray, int]:
    """Return the number of each row that is in one of `serial_splits`, and the highest number that was ever given."""
    were_serial = old.splits_with_serial_ids
    old_ids = old.rows.source_ids
    # Where a split can no longer use the source's own ids, those that its records have become their serial numbers.
    counts_as_serial = _is_in(old.rows, {*were_serial, *serial_splits})
    highest = max(int(old_ids[counts_as_serial].max(initial=0)), (old.info.updates or {}).get("last_serial_id", 0))

    ids = np.full(len(new), NO_ID)
    needs_one = _is_in(new, set(serial_splits))
    paired = np.flatnonzero(needs_one & ~changes.is_added)
    partners = changes.partners[paired]
    may_keep = changes.has_same_split[paired] | _is_in(old.rows, set(were_serial))[partners]
    ids[paired[may_keep]] = old_ids[partners[may_keep]]

    lacking = np.flatnonzero(needs_one & (ids == NO_ID) & (new.faults == 0))
    ids[lacking] = highest + 1 + np.arange(len(lacking))
    return ids, highest + len(lacking)


def _is_in(rows: RowKeys, splits: set[str]) -> np.ndarray:
    return np.array([name in splits for name in rows.split_names], bool)[rows.splits]
