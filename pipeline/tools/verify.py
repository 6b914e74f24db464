"""`verify`: find every fault before training does."""

import collections
import contextlib
import itertools
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from ..console import counted
from ..machine import usable_cores
from ..reader.datasets import REBUILD, Dataset, open_dataset, size_faults
from ..reader.shards import ShardFile
from ..transforms import storage
from ..transforms.errors import DatasetError
from ..transforms.format.names import DATASET_JSON, SHARD_NAME, TFDS_INFO
from ..transforms.messages import printable
from . import duplicates
from .checks import Findings, Rules, check
from .records import in_parallel

_NUMBERED = re.compile(r"(.*[-_])(\d+)(-of-(\d+).*)")
_LEAST_PART_BYTES = 1 << 22
_MOST_LINES = 1000


@dataclass
class Verdict:
    path: str
    records: int
    shards: int
    faults: list[str]
    warnings: list[str]  # Duplicates and leaks.
    ok: bool

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        lines = [*map(printable, self.faults[:_MOST_LINES]), *(f"Warning: {warning}" for warning in self.warnings)]
        if len(self.faults) > _MOST_LINES:
            lines.append(f"--json lists the other {len(self.faults) - _MOST_LINES:,} faults.")
        found = f"{counted(len(self.faults), 'fault')} and {counted(len(self.warnings), 'warning')}"
        checked = f"{counted(self.records, 'record')} in {counted(self.shards, 'shard')}"
        return "\n".join([*lines, f"{'OK' if self.ok else 'FAILED'}: {checked}, with {found}."])


def verify(path: Any, strict: bool = False, shape: Any = None, dtype: Any = None) -> Verdict:
    """Check framing, checksums, counts, images and labels. With `strict`, duplicates fail it too."""
    dataset = open_dataset(path, shape, dtype)
    wrong_size = size_faults(dataset.shards)
    faults = list(_strays(dataset) if dataset.info else _gaps(dataset))
    tasks: list[tuple[ShardFile, Rules, int, int]] = []
    owners = []
    parts_each = -(-usable_cores() // len(dataset.shards))
    for split, shards in dataset.splits.items():
        rules = _rules(dataset, split)
        for shard in shards:
            if wrong_size.get(shard.path) == "is missing":
                faults.append(f"{shard.name} is missing. {REBUILD}")
                continue
            parts = max(1, min(parts_each, shard.size // _LEAST_PART_BYTES))
            tasks += ((shard, rules, part, parts) for part in range(parts))
            owners.append((split, shard, parts))

    results, marked, records = in_parallel(check, tasks), [], 0
    for split, shard, parts in owners:
        found = list(itertools.islice(results, parts))
        records += found[0].records
        faults += _shard_faults(shard, found, wrong_size.get(shard.path))
        marked.append((split, shard, b"".join(part.marks for part in found)))
    results.close()
    warnings = list(duplicates.find(dataset, marked))
    return Verdict(dataset.path, records, len(owners), faults, warnings, not faults and not (strict and warnings))


def _rules(dataset: Dataset, split: str) -> Rules:
    if dataset.info:
        return Rules(dataset.fields(split), True, dataset.info.num_classes)
    fields = classes = None
    with contextlib.suppress(DatasetError):  # A split with no sound record, which the framing will show.
        fields = dataset.fields(split)
        classes = dataset.classes
    return Rules(fields, False, len(classes) if classes else None)


def _shard_faults(shard: ShardFile, parts: list[Findings], wrong_size: str | None) -> Iterator[str]:
    way_out = "Copy or write it again."
    if shard.sha256:  # A rerun rebuilds a shard that is gone or has the wrong size.
        way_out = REBUILD if wrong_size else "Delete it, and run the same convert command to rebuild it."
    first = parts[0]
    in_records = sorted(fault for part in parts for fault in part.faults)
    for number, cause in in_records:
        yield f"{shard.name}, record {number}: {cause}. {way_out}"
    if not first.records:
        yield f"{shard.name} is empty. {way_out}"
    elif shard.records not in (None, first.records):
        lister = DATASET_JSON if shard.sha256 else TFDS_INFO
        yield f"{shard.name} has {counted(first.records, 'record')}, but {lister} lists {shard.records:,}. {way_out}"
    elif wrong_size:
        yield f"{shard.name} {wrong_size}. {way_out}"
    elif shard.sha256 not in (None, first.sha256) and not in_records:
        yield f"{shard.name} does not have the checksum that {DATASET_JSON} lists. {way_out}"


def _strays(dataset: Dataset) -> Iterator[str]:
    assert dataset.info
    if dataset.whole:
        listed = {shard.name for shard in dataset.shards}
        for name in sorted(storage.reader(dataset.path).names(dataset.path) - listed):
            if name.startswith(tuple(dataset.splits)) or SHARD_NAME.fullmatch(name):
                yield f"{name} is a stray: {DATASET_JSON} does not list it, but a glob would find it. Move it away."


def _gaps(dataset: Dataset) -> Iterator[str]:
    """Another tool's shards say in their names how many there are. One file that is named is checked alone."""
    series: dict[tuple[str, str, int, int], set[int]] = collections.defaultdict(set)
    alone = len(dataset.shards) == 1 and not dataset.whole
    for shard in dataset.shards:
        if match := _NUMBERED.fullmatch(shard.path):
            series[match[1], match[3], len(match[2]), int(match[4])].add(int(match[2]))
    for (start, end, digits, count), numbers in series.items():
        first = 1 if count in numbers else 0
        for number in range(first, first + min(count, 10**5)):
            path = f"{start}{number:0{digits}d}{end}"
            if not alone and number not in numbers and not storage.reader(path).stat(path):
                yield f"{path.rpartition('/')[2]} is missing. Copy or write it again."
    for start, count in collections.Counter(key[0] for key in series).items():
        if count > 1 and len({key[3] for key in series if key[0] == start}) > 1:
            names = " and ".join(f"{start.rpartition('/')[2]}*{key[1]}" for key in series if key[0] == start)
            yield f"{names} are of different runs, and one glob would find both. Move the strays away."
