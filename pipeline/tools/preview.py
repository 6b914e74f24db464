"""`preview`: one self-contained page that shows a dataset."""

import collections
import csv
import io
import itertools
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ..console import counted, size_text
from ..notebook import ShownInline, page_html
from ..reader.datasets import Dataset, open_dataset
from ..transforms import storage
from ..transforms.errors import UsageError
from ..transforms.format.fields import Values
from ..transforms.format.names import REJECTED_CSV
from ..transforms.messages import printable
from .inspect import describe
from .page import Card, page
from .records import as_text, class_names, each, image_size
from .thumbnails import thumbnail

# These bound the page's size and the time that it takes, whatever the dataset's.
_MOST_GROUPS, _MOST_CARDS, _MOST_PER_GROUP = 40, 240, 16
_MOST_RECORDS, _MOST_BYTES, _MOST_SHARDS = 20_000, 1 << 29, 8
_ROWS_PER_REASON = 10


@dataclass
class Preview(ShownInline):
    output: str
    samples: int
    bytes: int

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        return printable(f"Wrote {self.output}: {counted(self.samples, 'sample')}, {size_text(self.bytes)}.")

    def _repr_html_(self) -> str:
        return page_html(str(self), self.output, self.bytes)


@dataclass
class _Gallery:
    groups: dict[str, list[Card]]
    per_group: int
    sizes: list[tuple[int, ...]] = field(default_factory=list)


def preview(path: Any, output: Any = "report.html", shape: Any = None, dtype: Any = None) -> Preview:
    dataset, output = open_dataset(path, shape, dtype), storage.absolute(output)
    if storage.is_url(output) or not output.lower().endswith((".html", ".htm")):
        raise UsageError(f"{output} cannot be the page. Name a local file that ends in .html.")
    report = describe(dataset)
    names = [name for name, _ in report.class_counts.most_common(_MOST_GROUPS)] or list(dataset.splits)[:_MOST_GROUPS]
    per_group = min(_MOST_PER_GROUP, _MOST_CARDS // len(names)) if len(names) > 1 else _MOST_CARDS // 4
    gallery = _Gallery({name: [] for name in names}, per_group)
    for split in dataset.splits:
        _collect(dataset, split, gallery, by_class=bool(report.class_counts))
    groups = {name: cards for name, cards in gallery.groups.items() if cards}
    data = page(report, groups, gallery.sizes, _rejected(dataset)).encode(errors="backslashreplace")
    storage.store(output).write(output, data)
    return Preview(output, sum(map(len, groups.values())), len(data))


def _collect(dataset: Dataset, split: str, gallery: _Gallery, by_class: bool) -> None:
    """From the start of shards all over the split, in case it is sorted."""
    shards = dataset.splits[split][:: -(-len(dataset.splits[split]) // _MOST_SHARDS)]
    share = len(shards) * len(dataset.splits)
    for shard in shards:
        room = _MOST_BYTES // share
        for values in itertools.islice(each([shard], dataset.fields(split)), max(1, _MOST_RECORDS // share)):
            if "image" not in values or room < 0:
                break
            room -= memoryview(values["image"].data).nbytes
            gallery.sizes += filter(None, [size := image_size(values["image"])])
            names = class_names(values, dataset.classes) if by_class else []
            for name in names or [split]:
                if name in gallery.groups and len(gallery.groups[name]) < gallery.per_group:
                    gallery.groups[name].append(_card(values, names, split, size))
                    break


def _card(values: Values, names: list[str], split: str, size: tuple[int, ...] | None) -> Card:
    is_line = "unpadded_label" in values
    caption = ", ".join(dict.fromkeys(names))
    if is_line:
        caption = as_text(values.get("text", ""))
    elif not names and "label" in values:
        caption = np.array2string(np.asarray(values["label"]), precision=4, threshold=8)
    details = [split, "×".join(map(str, size or ()))]
    picture = thumbnail(values, (400, 120) if is_line else (176, 176))
    return Card(picture, caption, as_text(values.get("filename", "")), ", ".join(filter(None, details)), is_line)


def _rejected(dataset: Dataset) -> dict[str, list[list[str]]]:
    """The first rows of each reason."""
    rows: dict[str, list[list[str]]] = collections.defaultdict(list)
    if dataset.info and (store := storage.reader(path := f"{dataset.info.path}/{REJECTED_CSV}")).stat(path):
        with io.TextIOWrapper(store.open(path), "utf-8-sig", "replace") as file:
            for cells in itertools.islice(csv.reader(line[:10_000] for line in file), 1, None):
                if len(cells) == 4 and len(rows[cells[2]]) < _ROWS_PER_REASON:
                    rows[cells[2]].append([cells[0], cells[1], cells[3]])
    return rows
