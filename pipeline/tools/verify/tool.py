"""`verify`: find every fault before training does."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from ...console import counted
from ...notebook import ShownInline
from ...reader.datasets import open_dataset
from ...reader.opened import Dataset
from ...reader.shards import ShardFile
from ...reader.versions import MISSING, REBUILD, WRITE_AGAIN, size_faults
from ...transforms import storage
from ...transforms.errors import UsageError
from ...transforms.format.framing import NAME_ANOTHER_FILE
from ...transforms.format.memory import needing_memory
from ...transforms.format.names import DATASET_JSON, TFDS_INFO
from ...transforms.messages import printable, some
from ..places import NamedRecord, Place, name_records, stripes_of
from ..workers import in_parallel
from .census import Census, Remarks, Weight
from .checks import Checked, SplitChecker
from .drop_list import check_has_filenames, list_notes, names_to_drop, write_list
from .duplicates import MARK, duplicate_remarks
from .fingerprints import FINGERPRINT
from .folder_checks import folder_faults
from .group_leaks import check_group_column, group_remarks, leaked_groups
from .label_checks import CONVERT_ANEW, clash_remarks, miscount_remarks
from .object_survey import object_remarks
from .old_defaults import flaw_remarks, side_remarks
from .similar import similar_places, similar_remarks

_MOST_LINES = 1000
_NEXT_LINE = "\n  "  # It comes ahead of each example of a finding.


@dataclass
class Verdict(ShownInline):
    """What `verify` has found."""

    path: str
    records: int = 0
    shards: int = 0
    faults: list[str] = field(default_factory=list)
    # Duplicates, metadata, leaks that are allowed, and what only some detectors mind.
    warnings: list[str] = field(default_factory=list)
    ok: bool = False
    notes: list[str] = field(default_factory=list)  # What was not looked into, or may have been read wrongly.
    # With `group_by`: for each group that is in more than one split, its records in each.
    leaked_groups: dict[str, dict[str, int]] = field(default_factory=dict)
    # With `similar`: each group of near copies. Most are pairs.
    similar: list[list[NamedRecord]] = field(default_factory=list)
    to_drop: list[str] = field(default_factory=list)  # With `list`: the filenames that it has got.

    def to_json(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return asdict(self)

    def __str__(self) -> str:
        lines = [*self.faults[:_MOST_LINES], *(f"Warning: {warning}" for warning in self.warnings)]
        if len(self.faults) > _MOST_LINES:
            lines.append(f"--json lists the other {len(self.faults) - _MOST_LINES:,} faults.")
        lines += (f"Note: {note}" for note in self.notes)
        found = f"{counted(len(self.faults), 'fault')} and {counted(len(self.warnings), 'warning')}"
        checked = f"{counted(self.records, 'record')} in {counted(self.shards, 'shard')}"
        lines.append(f"{'OK' if self.ok else 'FAILED'}: {checked}, with {found}.")
        return "\n".join(_NEXT_LINE.join(map(printable, line.split(_NEXT_LINE))) for line in lines)


def verify(
    path: Any,
    strict: bool = False,
    shape: Any = None,
    dtype: Any = None,
    *,
    stored_dtype: Any = None,
    label_key: str | None = None,
    image_key: str | None = None,
    group_by: str | None = None,
    similar: bool = False,
    allow_leaks: bool = False,
    list: Any = None,
    overwrite: bool = False,
) -> Verdict:
    """Check framing, checksums, counts, images, labels, boxes and side files. With `strict`, warnings fail it too.

    An image in two splits is a fault, unless `allow_leaks`, and so is a value of the column `group_by`. It warns of
    other identical images, and with `similar` of near copies. `list` names a file, which gets the filenames to drop
    so that none of these remains. With `overwrite`, that may hold other lines.

    `shape`, `stored_dtype` or `dtype`, `label_key` and `image_key` describe another tool's records.
    """
    dataset = open_dataset(path, shape, stored_dtype or dtype, label_key=label_key, image_key=image_key)
    if group_by is not None:
        check_group_column(dataset, group_by)
    list_path = list and storage.absolute(list)
    if list_path:
        check_has_filenames(dataset)
    verdict = _verdict(dataset, strict, group_by, similar or bool(list_path), allow_leaks, bool(list_path))
    if list_path:
        write_list(list_path, verdict.to_drop, overwrite)
    return verdict


def _verdict(
    dataset: Dataset, strict: bool, group_by: str | None, similar: bool, allow_leaks: bool, lists_names: bool
) -> Verdict:
    verdict = Verdict(dataset.path, faults=list(folder_faults(dataset)))
    copies: list[list[Place]] = []
    allowed: list[str] = []  # These leaks are warnings which fail no check.
    lists = {Weight.FAULT: verdict.faults, Weight.WARNING: verdict.warnings, Weight.NOTE: verdict.notes}
    lists[Weight.LEAK] = allowed if allow_leaks else verdict.faults
    with needing_memory(dataset.path):
        census = _check_shards(dataset, verdict, group_by, similar)
        for weight, text in _remarks(dataset, census, verdict, group_by, similar, copies):
            lists[weight].append(text)
        if lists_names:
            verdict.to_drop, unlisted = names_to_drop(dataset, copies, group_by, verdict.leaked_groups)
            verdict.notes += list_notes(verdict.to_drop, unlisted)
    _add_notes(dataset, verdict)
    verdict.ok = not verdict.faults and not (strict and verdict.warnings)
    verdict.warnings[:0] = allowed
    return verdict


def find_similar(dataset: Dataset) -> list[list[Place]]:
    """Return the groups of near copies that `verify` would report."""
    census = _check_shards(dataset, Verdict(dataset.path), group_by=None, similar=True)
    return similar_places(census.take_table(FINGERPRINT))


def _check_shards(dataset: Dataset, verdict: Verdict, group_by: str | None, similar: bool) -> Census:
    """Read every shard, add its counts and faults to `verdict`, and return what is kept of its records."""
    wrong_size = size_faults(dataset.shards)
    checkers = {split: SplitChecker(dataset, split, group_by, similar) for split in dataset.splits}
    stripes = []
    for split, shards in dataset.splits.items():
        for shard in shards:
            if wrong_size.get(shard.path) == MISSING:
                verdict.faults.append(f"{shard.name} is missing. {REBUILD}")
            else:
                stripes += stripes_of(split, shard, sum(map(len, dataset.splits.values())))

    census = Census()
    with contextlib.closing(in_parallel(lambda stripe: checkers[stripe.split].check(stripe), stripes)) as results:
        for shard, own_stripes in itertools.groupby(stripes, lambda stripe: stripe.shard):
            checks = [next(results) for _ in own_stripes]
            verdict.shards += 1
            verdict.records += sum(check.records for check in checks)
            verdict.faults += _shard_faults(shard, checks, wrong_size.get(shard.path))
            for check in checks:
                census.add(check.census)
    return census


def _remarks(
    dataset: Dataset, census: Census, verdict: Verdict, group_by: str | None, similar: bool, copies: list[list[Place]]
) -> Remarks:
    """Yield what the records show together. `verdict` gets its groups, and with `similar` both get the copies."""
    info = dataset.info
    if info and info.classes and dataset.whole and not verdict.faults:  # Otherwise some records may not be counted.
        yield from miscount_remarks(census, info, info.classes)
    if not info and (keys := some(map(repr, sorted(census.seen("other key"))))):
        yield Weight.NOTE, f"Some records have keys that the sampled ones lack, and that load leaves out: {keys}."
    yield from clash_remarks(census)
    yield from object_remarks(census, dataset)
    marks = census.take_table(MARK)
    if similar:
        fingerprints = census.take_table(FINGERPRINT)
        groups = similar_places(fingerprints)
        copies += [*map(marks.places, marks.equal_rows("image")), *groups]
        names = name_records(dataset, itertools.chain.from_iterable(groups))
        verdict.similar = [[names[place] for place in group] for group in groups]
        yield from similar_remarks(verdict.similar)
        if left_out := verdict.records - len(fingerprints.rows):
            yield Weight.NOTE, f"--similar leaves out {counted(left_out, 'record')} with no image that decodes."
    yield from duplicate_remarks(marks, dataset)
    yield from flaw_remarks(census, info)
    if group_by:
        verdict.leaked_groups = leaked_groups(census, dataset)
        yield from group_remarks(census, dataset, group_by, verdict.leaked_groups)
    if info and dataset.whole:
        yield from side_remarks(info)


def _add_notes(dataset: Dataset, verdict: Verdict) -> None:
    """Say what was not understood. Records whose image could not be checked are never called sound."""
    for contents in dataset.sound_splits.values():
        notes = [*contents.doubts, *contents.notes]
        if contents.needs_hint:
            if not verdict.faults:
                raise UsageError(f"{contents.refusal} All else is sound in its {counted(verdict.records, 'record')}.")
            notes.append(str(contents.refusal))
        verdict.notes += [note for note in notes if note not in verdict.notes]


def _shard_faults(shard: ShardFile, checks: list[Checked], wrong_size: str | None) -> Iterator[str]:
    first, records = checks[0], sum(check.records for check in checks)
    if not shard.sha256:
        way_out = NAME_ANOTHER_FILE if first.other_kind else WRITE_AGAIN
    elif wrong_size:  # A rerun rebuilds a shard that is gone or has the wrong size.
        way_out = REBUILD
    elif shard.sha256 == first.sha256:  # It is as it was written.
        way_out = CONVERT_ANEW
    else:
        way_out = "Delete it, and run the same convert command to rebuild it."

    in_records = sorted(fault for check in checks for fault in check.faults)
    in_records += [(records, check.unreadable) for check in checks if check.unreadable][:1]
    for number, cause in in_records:
        yield f"{shard.name}, record {number}: {cause}. {way_out}"
    if first.other_kind:
        yield f"{shard.name} {first.other_kind}. {way_out}"
    elif not records:
        yield f"{shard.name} is empty. {way_out}"
    elif shard.records not in (None, records):
        lister = DATASET_JSON if shard.sha256 else TFDS_INFO
        yield f"{shard.name} has {counted(records, 'record')}, but {lister} lists {shard.records:,}. {way_out}"
    elif wrong_size:
        yield f"{shard.name} {wrong_size}. {way_out}"
    elif shard.sha256 not in (None, first.sha256) and not in_records:
        yield f"{shard.name} does not have the checksum that {DATASET_JSON} lists. {way_out}"
