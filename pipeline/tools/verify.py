"""`verify`: find every fault before training does."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ..console import counted
from ..notebook import ShownInline
from ..reader.datasets import MISSING, REBUILD, open_dataset, size_faults
from ..reader.opened import Dataset
from ..reader.shards import ShardFile
from ..transforms.errors import UsageError
from ..transforms.format.framing import NAME_ANOTHER_FILE
from ..transforms.format.memory import needing_memory
from ..transforms.format.names import DATASET_JSON, TFDS_INFO
from ..transforms.format.object_fields import BOX_KEYS
from ..transforms.messages import printable, some
from .checks import Check, Findings, Rules, check
from .duplicates import MARK, duplicate_warnings
from .fingerprints import FINGERPRINT
from .folder_checks import WRITE_AGAIN, folder_faults
from .group_leaks import GroupCounts, check_group_column
from .object_checks import ObjectRules
from .object_survey import ObjectSurvey
from .places import NamedRecord, Place, RecordTable, name_records
from .record_objects import has_boxes
from .similar import similar_places, similar_warnings
from .workers import in_parallel, parts_for

_MOST_LINES = 1000


@dataclass
class Verdict(ShownInline):
    """What `verify` has found."""

    path: str
    records: int
    shards: int
    faults: list[str]
    warnings: list[str]  # Duplicates, leaks, and what only some detectors mind.
    ok: bool
    notes: list[str] = field(default_factory=list)  # What was not looked into, or may have been read wrongly.
    # With `group_by`: for each group that is in more than one split, its records in each.
    leaked_groups: dict[str, dict[str, int]] = field(default_factory=dict)
    # With `similar`: each group of near copies. Most are pairs.
    similar: list[list[NamedRecord]] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return asdict(self)

    def __str__(self) -> str:
        lines = [*map(printable, self.faults[:_MOST_LINES]), *(f"Warning: {warning}" for warning in self.warnings)]
        if len(self.faults) > _MOST_LINES:
            lines.append(f"--json lists the other {len(self.faults) - _MOST_LINES:,} faults.")
        lines += (printable(f"Note: {note}") for note in self.notes)
        found = f"{counted(len(self.faults), 'fault')} and {counted(len(self.warnings), 'warning')}"
        checked = f"{counted(self.records, 'record')} in {counted(self.shards, 'shard')}"
        return "\n".join([*lines, f"{'OK' if self.ok else 'FAILED'}: {checked}, with {found}."])


def verify(
    path: Any,
    strict: bool = False,
    shape: Any = None,
    dtype: Any = None,
    *,
    label_key: str | None = None,
    image_key: str | None = None,
    group_by: str | None = None,
    similar: bool = False,
) -> Verdict:
    """Check framing, checksums, counts, images, labels, boxes and side files. With `strict`, warnings fail it too.

    It warns of identical images, with `similar` of near copies, and of each value of the column `group_by` that is in
    more than one split.

    `shape`, `dtype`, `label_key` and `image_key` describe another tool's records, where they do not tell.
    """
    dataset = open_dataset(path, shape, dtype, label_key=label_key, image_key=image_key)
    if group_by is not None:
        check_group_column(dataset, group_by)
    verdict = Verdict(dataset.path, records=0, shards=0, faults=list(folder_faults(dataset)), warnings=[], ok=False)
    with needing_memory(dataset.path):
        comparison = _Comparison(dataset, group_by, similar)
        _check_shards(dataset, comparison, verdict)
        comparison.report(verdict)
    _add_notes(dataset, verdict)
    verdict.ok = not verdict.faults and not (strict and verdict.warnings)
    return verdict


def find_similar(dataset: Dataset) -> list[list[Place]]:
    """Return the groups of near copies that `verify` would report."""
    comparison = _Comparison(dataset, group_by=None, similar=True)
    _check_shards(dataset, comparison, Verdict(dataset.path, records=0, shards=0, faults=[], warnings=[], ok=False))
    return similar_places(comparison.fingerprints)


class _Comparison:
    """It keeps a little of every record, to find what records have in common: images, looks, groups and ids."""

    def __init__(self, dataset: Dataset, group_by: str | None, similar: bool) -> None:
        self._dataset = dataset
        self._group_by, self._similar = group_by, similar
        self._marks = RecordTable(MARK)
        self.fingerprints = RecordTable(FINGERPRINT)
        self._groups = GroupCounts(group_by or "")
        self._objects = ObjectSurvey(ours=bool(dataset.info))

    def added_to(self, rules: Rules) -> Rules:
        """Return `rules` with the request for what is to be compared."""
        return replace(rules, group_by=self._group_by, similar=self._similar)

    def add(self, split: str, shard: ShardFile, findings: Findings) -> None:
        """Take what a check has kept of some records of `shard`."""
        self._marks.add(split, shard, findings.marks)
        self.fingerprints.add(split, shard, findings.fingerprints)
        self._groups.add(split, findings.groups)
        self._objects.add(split, shard, findings.objects)

    def report(self, verdict: Verdict) -> None:
        """Compare the records, and add what is found to `verdict`."""
        verdict.warnings += duplicate_warnings(self._dataset, self._marks)
        verdict.faults += self._objects.faults()
        verdict.warnings += self._objects.warnings()
        verdict.notes += self._objects.notes()
        if self._group_by:
            verdict.leaked_groups = self._groups.leaks()
            verdict.warnings += self._groups.warnings()
            verdict.notes += self._groups.notes()
        if self._similar:
            groups = similar_places(self.fingerprints)
            names = name_records(self._dataset, itertools.chain.from_iterable(groups))
            verdict.similar = [[names[place] for place in group] for group in groups]
            verdict.warnings += similar_warnings(verdict.similar)
            if left_out := verdict.records - len(self.fingerprints.rows):
                verdict.notes.append(f"--similar leaves out {counted(left_out, 'record')} with no image that decodes.")


def _check_shards(dataset: Dataset, comparison: _Comparison, verdict: Verdict) -> None:
    """Read every shard. Its faults go to `verdict`, and what is kept of its records to `comparison`."""
    wrong_size = size_faults(dataset.shards)
    planned: list[tuple[str, list[Check]]] = []
    for split, shards in dataset.splits.items():
        rules = comparison.added_to(_rules(dataset, split))
        for shard in shards:
            if wrong_size.get(shard.path) == MISSING:
                verdict.faults.append(f"{shard.name} is missing. {REBUILD}")
            else:
                planned.append((split, _checks(shard, rules, len(dataset.shards))))

    other_keys: set[str] = set()
    with contextlib.closing(in_parallel(check, [task for _, tasks in planned for task in tasks])) as results:
        for split, tasks in planned:
            shard = tasks[0].shard
            parts = list(itertools.islice(results, len(tasks)))
            verdict.shards += 1
            verdict.records += parts[0].records
            verdict.faults += _shard_faults(shard, parts, wrong_size.get(shard.path))
            for part in parts:
                comparison.add(split, shard, part)
                other_keys |= part.other_keys
    if other_keys and not dataset.info:
        keys = some(map(repr, sorted(other_keys)))
        verdict.notes.append(f"Some records have keys that the sampled ones lack, and that load leaves out: {keys}.")


def _checks(shard: ShardFile, rules: Rules, all_shards: int) -> list[Check]:
    parts = parts_for(shard, all_shards)
    return [Check(shard, rules, part, parts) for part in range(parts)]


def _rules(dataset: Dataset, split: str) -> Rules:
    if dataset.info:
        fields, info = dataset.fields(split), dataset.info
        objects = ObjectRules.of(fields, info.schema) if has_boxes(fields) else None
        return Rules(fields, ours=True, num_classes=info.num_classes, objects=objects)
    if not dataset.has_sound_record(split):  # The framing will show why.
        return Rules([], ours=False)
    guess = dataset.guess(split)
    # Beside an image's label, some of the boxes' four lists may be kept for their own sake.
    has_objects = guess.layout == "detection" or guess.keys >= set(BOX_KEYS)
    objects = ObjectRules.of(guess.fields, schema=None) if has_objects else None
    num_classes = len(dataset.classes) if dataset.classes else None
    return Rules(
        guess.fields, ours=False, num_classes=num_classes, empty_image_key=guess.empty_image_key, objects=objects
    )


def _add_notes(dataset: Dataset, verdict: Verdict) -> None:
    """Say what was not understood. Records whose image could not be checked are never called sound."""
    if dataset.info:
        return
    for split in filter(dataset.has_sound_record, dataset.splits):
        guess = dataset.guess(split)
        if guess.needs_hint and not verdict.faults:
            raise UsageError(f"{guess.refusal} All else is sound in its {counted(verdict.records, 'record')}.")
        notes = [*dataset.notes(split), str(guess.refusal)] if guess.needs_hint else dataset.notes(split)
        verdict.notes += [note for note in notes if note not in verdict.notes]


def _shard_faults(shard: ShardFile, parts: list[Findings], wrong_size: str | None) -> Iterator[str]:
    first = parts[0]
    if not shard.sha256:
        way_out = NAME_ANOTHER_FILE if first.other_kind else WRITE_AGAIN
    elif wrong_size:  # A rerun rebuilds a shard that is gone or has the wrong size.
        way_out = REBUILD
    else:
        way_out = "Delete it, and run the same convert command to rebuild it."

    in_records = sorted(fault for part in parts for fault in part.faults)
    for fault in in_records:
        yield f"{shard.name}, record {fault.record}: {fault.cause}. {way_out}"
    if first.other_kind:
        yield f"{shard.name} {first.other_kind}. {way_out}"
    elif not first.records:
        yield f"{shard.name} is empty. {way_out}"
    elif shard.records not in (None, first.records):
        lister = DATASET_JSON if shard.sha256 else TFDS_INFO
        yield f"{shard.name} has {counted(first.records, 'record')}, but {lister} lists {shard.records:,}. {way_out}"
    elif wrong_size:
        yield f"{shard.name} {wrong_size}. {way_out}"
    elif shard.sha256 not in (None, first.sha256) and not in_records:
        yield f"{shard.name} does not have the checksum that {DATASET_JSON} lists. {way_out}"
