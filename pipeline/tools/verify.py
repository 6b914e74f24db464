"""`verify`: find every fault before training does."""

import collections
import contextlib
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from ..console import counted
from ..machine import usable_cores
from ..notebook import ShownInline
from ..reader.datasets import MISSING, REBUILD, open_dataset, size_faults
from ..reader.opened import Dataset
from ..reader.shards import ShardFile
from ..transforms import storage
from ..transforms.errors import UsageError
from ..transforms.format.framing import NAME_ANOTHER_FILE
from ..transforms.format.memory import needing_memory
from ..transforms.format.names import DATASET_JSON, SHARD_NAME, TFDS_INFO
from ..transforms.messages import printable, some
from .checks import Check, Findings, Rules, check
from .duplicates import Duplicates
from .side_checks import side_file_faults
from .workers import in_parallel

_NUMBERED = re.compile(r"(?P<start>.*[-_])(?P<number>\d+)(?P<end>-of-(?P<count>\d+).*)")
_LEAST_PART_BYTES = 1 << 22
_MOST_LINES = 1000
_MOST_SHARDS_SOUGHT = 10**5
_WRITE_AGAIN = "Copy or write it again."


@dataclass
class Verdict(ShownInline):
    """What `verify` has found."""

    path: str
    records: int
    shards: int
    faults: list[str]
    warnings: list[str]  # Duplicates and leaks.
    ok: bool
    notes: list[str] = field(default_factory=list)  # What was not looked into, or may have been read wrongly.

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
) -> Verdict:
    """Check framing, checksums, counts, images, labels and side files. With `strict`, duplicates fail it too.

    `shape`, `dtype`, `label_key` and `image_key` describe another tool's records, where they do not tell.
    """
    dataset = open_dataset(path, shape, dtype, label_key=label_key, image_key=image_key)
    verdict = Verdict(dataset.path, records=0, shards=0, faults=list(_folder_faults(dataset)), warnings=[], ok=False)
    with needing_memory(dataset.path):
        _check_shards(dataset, verdict)
    _add_notes(dataset, verdict)
    verdict.ok = not verdict.faults and not (strict and verdict.warnings)
    return verdict


def _check_shards(dataset: Dataset, verdict: Verdict) -> None:
    """Read every shard, and add what is found to `verdict`."""
    wrong_size = size_faults(dataset.shards)
    planned: list[tuple[str, list[Check]]] = []
    for split, shards in dataset.splits.items():
        rules = _rules(dataset, split)
        for shard in shards:
            if wrong_size.get(shard.path) == MISSING:
                verdict.faults.append(f"{shard.name} is missing. {REBUILD}")
            else:
                planned.append((split, _checks(shard, rules, len(dataset.shards))))

    duplicates = Duplicates(dataset)
    other_keys: set[str] = set()
    with contextlib.closing(in_parallel(check, [task for _, tasks in planned for task in tasks])) as results:
        for split, tasks in planned:
            shard = tasks[0].shard
            parts = list(itertools.islice(results, len(tasks)))
            verdict.shards += 1
            verdict.records += parts[0].records
            verdict.faults += _shard_faults(shard, parts, wrong_size.get(shard.path))
            for part in parts:
                duplicates.add(split, shard, part.marks)
                other_keys |= part.other_keys
    verdict.warnings += duplicates.warnings()
    if other_keys and not dataset.info:
        keys = some(map(repr, sorted(other_keys)))
        verdict.notes.append(f"Some records have keys that the sampled ones lack, and that load leaves out: {keys}.")


def _checks(shard: ShardFile, rules: Rules, all_shards: int) -> list[Check]:
    """Share a large shard out, if there are fewer shards than cores."""
    parts = max(1, min(math.ceil(usable_cores() / all_shards), shard.size // _LEAST_PART_BYTES))
    return [Check(shard, rules, part, parts) for part in range(parts)]


def _rules(dataset: Dataset, split: str) -> Rules:
    if dataset.info:
        return Rules(dataset.fields(split), ours=True, num_classes=dataset.info.num_classes)
    if not dataset.has_sound_record(split):  # The framing will show why.
        return Rules([], ours=False)
    guess = dataset.guess(split)
    num_classes = len(dataset.classes) if dataset.classes else None
    return Rules(guess.fields, ours=False, num_classes=num_classes, empty_image_key=guess.empty_image_key)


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
        way_out = NAME_ANOTHER_FILE if first.other_kind else _WRITE_AGAIN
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


def _folder_faults(dataset: Dataset) -> Iterator[str]:
    """Yield the faults that are not inside a shard."""
    if not dataset.info:
        yield from _series_faults(dataset)
    elif dataset.whole:
        yield from _strays(dataset)
        yield from side_file_faults(dataset.info)


def _strays(dataset: Dataset) -> Iterator[str]:
    listed = {shard.name for shard in dataset.shards}
    for name in sorted(storage.reader(dataset.path).names(dataset.path) - listed):
        if name.startswith(tuple(dataset.splits)) or SHARD_NAME.fullmatch(name):
            yield f"{name} is a stray: {DATASET_JSON} does not list it, but a glob would find it. Move it away."


class _Series(NamedTuple):
    """Files whose paths are `start`, a number and `end`, such as train-00003-of-00008."""

    start: str
    end: str
    digits: int
    length: int  # How many files their names say there are.

    def path(self, number: int) -> str:
        return f"{self.start}{number:0{self.digits}d}{self.end}"

    def __str__(self) -> str:
        return f"{self.start.rpartition('/')[2]}*{self.end}"


def _series_faults(dataset: Dataset) -> Iterator[str]:
    """Another tool's shards say in their names how many there are. One file that is named is checked alone."""
    if len(dataset.shards) == 1 and not dataset.whole:
        return
    numbers: dict[_Series, set[int]] = collections.defaultdict(set)
    for shard in dataset.shards:
        if match := _NUMBERED.fullmatch(shard.path):
            series = _Series(match["start"], match["end"], len(match["number"]), int(match["count"]))
            numbers[series].add(int(match["number"]))

    by_start: dict[str, list[_Series]] = collections.defaultdict(list)
    for series, present in numbers.items():
        by_start[series.start].append(series)
        first = 1 if series.length in present else 0
        for number in range(first, first + min(series.length, _MOST_SHARDS_SOUGHT)):
            path = series.path(number)
            if number not in present and not storage.reader(path).stat(path):
                yield f"{path.rpartition('/')[2]} is missing. {_WRITE_AGAIN}"
    for alike in by_start.values():
        if len({series.length for series in alike}) > 1:
            names = " and ".join(map(str, alike))
            yield f"{names} are of different runs, and one glob would find both. Move the strays away."
