"""`export`: each shard of a dataset as one Parquet, WebDataset or ArrayRecord file."""

import collections
import functools
import hashlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from tqdm import tqdm

from ...console import counted, from_here, ranked, size_text, table
from ...notebook import ShownInline
from ...reader.opened import Dataset
from ...reader.records import ShardRecord
from ...reader.shards import ShardFile
from ...transforms import storage
from ...transforms.checks import parse_choice
from ...transforms.errors import DatasetError, UsageError
from ...transforms.format.framing import reading_shard
from ...transforms.messages import printable
from ..copying import all_records, copying, open_to_copy
from ..workers import in_parallel
from .card import CARD, card
from .columns import BYTES, Columns, fields_of, split_name
from .formats import FORMATS, form_named
from .forms import Exported, Form
from .listing import Listing, described
from .rows import NotText, Row, row_of
from .swap import ExportFolder

_REVISION = 1  # Raise it when the same records give other bytes, so that old files are written again.


@dataclass
class Export(ShownInline):
    """What `export` has written."""

    folder: str
    format: str
    records: int
    splits: dict[str, int]
    bytes: int
    files: list[str]
    written: list[str]  # Those of `files` that were not up to date.
    removed: list[str]
    code: str  # A line of Python that reads it.

    def to_json(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return asdict(self)

    def __str__(self) -> str:
        files = f"{len(self.written):,} written, {len(self.files) - len(self.written):,} kept"
        rows = [
            ("Records", f"{self.records:,} in {counted(len(self.files), 'file')} ({size_text(self.bytes)})"),
            ("Files", f"{files}, {len(self.removed):,} removed"),
            ("Splits", ranked(self.splits)),
            ("Read it", self.code.replace(self.folder, from_here(self.folder))),
        ]
        return f"Exported to {printable(from_here(self.folder))} as {self.format}.\n{table(rows)}"


class _Task(NamedTuple):
    shard: ShardFile
    split: str
    name: str


def export(
    path: Any,
    folder: Any,
    to: str,
    shape: Any = None,
    dtype: Any = None,
    *,
    stored_dtype: Any = None,
    label_key: str | None = None,
    image_key: str | None = None,
    quiet: bool = False,
) -> Export:
    """Write a dataset to `folder`, where `to` is parquet, webdataset or arrayrecord. Image files keep their bytes.

    An earlier export in `folder` is brought up to date.
    `shape`, `stored_dtype` or `dtype`, `label_key` and `image_key` describe another tool's records.
    """
    to = parse_choice("to", to, tuple(FORMATS))
    form = form_named(to)
    if not folder:
        raise UsageError("DIR is empty. Name a folder for the export.")
    dataset = open_to_copy(path, shape, stored_dtype or dtype, label_key, image_key)
    folder = storage.absolute(folder)
    if any(storage.real_path(shard.folder) == storage.real_path(folder) for shard in dataset.shards):
        raise UsageError(f"{folder} holds the records that are to be exported. Name another folder.")

    with copying(dataset, folder, "Mend that, then run the same command to go on."):
        out = ExportFolder(folder, to)
        columns, results = _write_all(dataset, form, out, quiet)
        files, changed = [file for file, _ in results], [file for file, is_new in results if is_new]
        texts = {CARD: card(form, files, columns, dataset), **form.side_files(files, columns)}
        listing = Listing(to, True, files, {}, *described(dataset, columns, files, form.holds_rows))
        removed = out.finish(listing, changed, texts)

    splits = collections.Counter[str]()
    for file in files:
        splits[file.split] += file.records
    shown = "train" if "train" in splits else files[0].split
    code = form.how_to_read(folder, [file for file in files if file.split == shown])
    names, written = [file.name for file in files], [file.name for file in changed]
    return Export(folder, to, splits.total(), dict(splits), sum(f.size for f in files), names, written, removed, code)


def _write_all(
    dataset: Dataset, form: Form, out: ExportFolder, quiet: bool
) -> tuple[Columns, list[tuple[Exported, bool]]]:
    """Return each file, and whether it is new. Only its values show that a column is no text, so it may start anew."""
    tasks = [
        _Task(shard, split, f"{split_name(split, dataset)}-{number:05d}.{form.ending}")
        for split, shards in dataset.splits.items()
        for number, shard in enumerate(shard for shard in shards if shard.size)
    ]
    binary = {column.source for column in out.old.columns if column.kind == BYTES}
    tqdm.monitor_interval = 0  # With its thread, no worker could be forked.
    while True:
        columns = Columns.of(dataset, binary)
        out.begin()
        results = in_parallel(functools.partial(_write_one, dataset, columns, form, out), tasks)
        try:
            return columns, list(tqdm(results, total=len(tasks), unit=" shards", leave=False, disable=quiet or None))
        except NotText as found:
            binary.add(found.args[0])


def _write_one(dataset: Dataset, columns: Columns, form: Form, out: ExportFolder, task: _Task) -> tuple[Exported, bool]:
    shard, split, name = task
    content = shard.sha256 or _sha256_of(shard)
    identity = _REVISION, content, form.identity(columns), columns.categories and columns.classes
    stamp = hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]
    if kept := out.kept(name, stamp):
        return kept, False

    count = 0

    def items() -> Iterator[tuple[ShardRecord, Row]]:
        nonlocal count
        for record in all_records(shard, fields_of(dataset.contents(split))):
            count += 1
            yield record, row_of(record, split, dataset, columns) if form.holds_rows else {}
        if shard.records not in (None, count):
            raise DatasetError(f"{shard.path} has {count:,} records of {shard.records:,}. Copy or write it again.")

    place = out.waiting_place(name, stamp)
    if shard.records and out.store.stat(place):  # An interrupted run has finished it.
        count = shard.records
    else:
        with out.store.create(place, shard.size) as file:
            form.write(file, items(), columns, content[:12])
    out.store.flush(place)
    written = out.store.stat(place)
    assert written
    return Exported(name, split_name(split, dataset), count, written.size, stamp), True


def _sha256_of(shard: ShardFile) -> str:
    with reading_shard(shard.path), storage.store(shard.path).open(shard.path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
