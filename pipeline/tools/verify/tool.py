"""`verify`: find every fault before training does."""

import collections
import contextlib
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ...console import counted
from ...notebook import ShownInline
from ...reader.datasets import MISSING, REBUILD, open_dataset, size_faults
from ...reader.opened import Dataset
from ...reader.shards import ShardFile
from ...transforms.errors import UsageError
from ...transforms.format.framing import NAME_ANOTHER_FILE
from ...transforms.format.memory import needing_memory
from ...transforms.format.names import DATASET_JSON, TFDS_INFO
from ...transforms.format.object_fields import BOX_KEYS
from ...transforms.messages import printable, some
from ..class_names import ClassLabel
from ..places import NamedRecord, Place, RecordTable, name_records
from ..record_objects import has_boxes
from ..workers import in_parallel, parts_for
from .checks import Check, Findings, Rules, check
from .duplicates import MARK, duplicate_remarks
from .fingerprints import FINGERPRINT
from .folder_checks import WRITE_AGAIN, folder_faults
from .group_leaks import GroupCounts, check_group_column
from .label_checks import clash_warnings, miscounted_classes
from .object_checks import ObjectRules
from .object_survey import ObjectSurvey
from .old_defaults import Flaw, Flawed, flaw_remarks, lost_pixels_sought, side_remarks
from .remarks import Remark, Weight
from .similar import similar_places, similar_warnings

_MOST_LINES = 1000
_NEXT_LINE = "\n  "  # It comes ahead of each example of a finding.
_CONVERT_ANEW = "Run the same convert command with --overwrite to rebuild it."


@dataclass
class Verdict(ShownInline):
    """What `verify` has found."""

    path: str
    records: int
    shards: int
    faults: list[str]
    warnings: list[str]  # Duplicates, metadata, leaks that are allowed, and what only some detectors mind.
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
    label_key: str | None = None,
    image_key: str | None = None,
    group_by: str | None = None,
    similar: bool = False,
    allow_leaks: bool = False,
) -> Verdict:
    """Check framing, checksums, counts, images, labels, boxes and side files. With `strict`, warnings fail it too.

    An image in two splits is a fault, unless `allow_leaks`, and so is a value of the column `group_by`. It warns of
    other identical images, and with `similar` of near copies.

    `shape`, `dtype`, `label_key` and `image_key` describe another tool's records, where they do not tell.
    """
    dataset = open_dataset(path, shape, dtype, label_key=label_key, image_key=image_key)
    if group_by is not None:
        check_group_column(dataset, group_by)
    verdict = Verdict(dataset.path, records=0, shards=0, faults=list(folder_faults(dataset)), warnings=[], ok=False)
    with needing_memory(dataset.path):
        comparison = _Comparison(dataset, group_by, similar)
        _check_shards(dataset, comparison, verdict)
        remarks = list(comparison.remarks())
        comparison.report(verdict)
    if dataset.info and dataset.whole:
        remarks += side_remarks(dataset.info)
    _add_notes(dataset, verdict)
    _conclude(verdict, remarks, strict, allow_leaks)
    return verdict


def _conclude(verdict: Verdict, remarks: Iterable[Remark], strict: bool, allow_leaks: bool) -> None:
    """Put each remark in its list, and judge. Leaks that are allowed are warnings which fail no check."""
    allowed: list[str] = []
    lists = {Weight.FAULT: verdict.faults, Weight.WARNING: verdict.warnings, Weight.NOTE: verdict.notes}
    lists[Weight.LEAK] = allowed if allow_leaks else verdict.faults
    for remark in remarks:
        lists[remark.weight].append(remark.text)
    verdict.ok = not verdict.faults and not (strict and verdict.warnings)
    verdict.warnings[:0] = allowed


def find_similar(dataset: Dataset) -> list[list[Place]]:
    """Return the groups of near copies that `verify` would report."""
    comparison = _Comparison(dataset, group_by=None, similar=True)
    _check_shards(dataset, comparison, Verdict(dataset.path, records=0, shards=0, faults=[], warnings=[], ok=False))
    return similar_places(comparison.fingerprints)


class _Comparison:
    """It keeps a little of every record, to find what records have in common: images, looks, groups, ids and flaws."""

    def __init__(self, dataset: Dataset, group_by: str | None, similar: bool) -> None:
        self._dataset = dataset
        self._group_by, self._similar = group_by, similar
        self._marks = RecordTable(MARK)
        self.fingerprints = RecordTable(FINGERPRINT)
        self._groups = GroupCounts(group_by or "")
        self._objects = ObjectSurvey(ours=bool(dataset.info))
        self._class_ids: dict[str, collections.Counter[int]] = collections.defaultdict(collections.Counter)
        self._named_ids: set[ClassLabel] = set()
        self._flawed: dict[Flaw, Flawed] = {}

    def added_to(self, rules: Rules) -> Rules:
        """Return `rules` with the request for what is to be compared."""
        return replace(rules, group_by=self._group_by, similar=self._similar)

    def add(self, split: str, shard: ShardFile, findings: Findings) -> None:
        """Take what a check has kept of some records of `shard`."""
        self._marks.add(split, shard, findings.marks)
        self.fingerprints.add(split, shard, findings.fingerprints)
        self._groups.add(split, findings.groups)
        self._objects.add(split, shard, findings.objects)
        self._class_ids[split].update(findings.class_ids)
        self._named_ids |= findings.named_ids
        for flaw, numbers in findings.flawed.items():
            records, example = self._flawed.get(flaw) or Flawed(0, Place(split, shard, numbers[0]))
            self._flawed[flaw] = Flawed(records + len(numbers), example)

    def remarks(self) -> Iterator[Remark]:
        """Yield what the images, the groups and the flaws of all records show."""
        yield from duplicate_remarks(self._dataset, self._marks)
        yield from flaw_remarks(self._flawed, self._dataset.info)
        if self._group_by:
            yield from self._groups.remarks()

    def _miscounts(self) -> Iterator[str]:
        """Most layouts store no names, so there only the counts show that an id has another name than it had."""
        info = self._dataset.info
        if not (info and info.classes and self._dataset.whole):
            return
        for split, ids in self._class_ids.items():
            if differing := miscounted_classes(ids, info.splits[split].class_counts, info.schema):
                yield f"The ids in {split} do not fit the classes in {DATASET_JSON}: {differing}. {_CONVERT_ANEW}"

    def report(self, verdict: Verdict) -> None:
        """Compare the records, and add what is found to `verdict`."""
        if not verdict.faults:  # Otherwise some records may not have been counted.
            verdict.faults += self._miscounts()
        verdict.warnings += clash_warnings(self._named_ids)
        verdict.faults += self._objects.faults()
        verdict.warnings += self._objects.warnings()
        verdict.notes += self._objects.notes()
        if self._group_by:
            verdict.leaked_groups = self._groups.leaks()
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
        return Rules(
            fields,
            ours=True,
            num_classes=info.num_classes,
            classes=info.schema.classes or (),
            charset=info.charset,
            sought=lost_pixels_sought(info),
            objects=objects,
        )
    if not dataset.has_sound_record(split):  # The framing will show why.
        return Rules([], ours=False)
    guess = dataset.guess(split)
    # Beside an image's label, some of the boxes' four lists may be kept for their own sake.
    has_objects = guess.layout == "detection" or guess.keys >= set(BOX_KEYS)
    objects = ObjectRules.of(guess.fields, schema=None) if has_objects else None
    num_classes = len(dataset.classes) if dataset.classes else None
    classes = tuple(dataset.classes or ()) if guess.has_usual_label else ()
    return Rules(
        guess.fields,
        ours=False,
        num_classes=num_classes,
        classes=classes,
        has_usual_label=guess.has_usual_label,
        empty_image_key=guess.empty_image_key,
        objects=objects,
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
    elif shard.sha256 == first.sha256:  # It is as it was written.
        way_out = _CONVERT_ANEW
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
