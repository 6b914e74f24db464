"""`preview`: one self-contained page that shows a dataset."""

import collections
import csv
import io
import itertools
import math
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ..console import counted, size_text
from ..notebook import ShownInline, page_html
from ..reader.datasets import open_dataset
from ..reader.opened import Dataset
from ..transforms import storage
from ..transforms.errors import UsageError
from ..transforms.format.fields import Values
from ..transforms.format.memory import needing_memory
from ..transforms.format.names import REJECTED_CSV
from ..transforms.messages import printable, warn
from .class_names import ClassFinder
from .inspect import describe
from .page import Card, CopyGroup, NearCopies, page
from .places import read_places
from .records import as_text, image_files, image_size, read_all
from .similar import crosses_splits, ends_of
from .thumbnails import thumbnail
from .verify import find_similar

# These bound the page's size and the time that it takes, whatever the dataset's.
_MOST_GROUPS, _MOST_CARDS, _MOST_PER_GROUP = 40, 240, 16
_MOST_RECORDS, _MOST_BYTES, _MOST_SHARDS = 20_000, 1 << 29, 8
_MOST_COPY_GROUPS, _MOST_PER_COPY_GROUP = 100, 4
_ROWS_PER_REASON = 10


@dataclass
class Preview(ShownInline):
    """The page that `preview` has written."""

    output: str
    samples: int
    bytes: int

    def to_json(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return asdict(self)

    def __str__(self) -> str:
        return printable(f"Wrote {self.output}: {counted(self.samples, 'sample')}, {size_text(self.bytes)}.")

    def _repr_html_(self) -> str:
        return page_html(str(self), self.output, self.bytes)


@dataclass
class _Gallery:
    """The cards so far, by class or else by split, and the sizes of all the records that were looked at."""

    groups: dict[str, list[Card]]
    per_group: int
    sizes: list[tuple[int, ...]] = field(default_factory=list)


def preview(
    path: Any,
    output: Any = "report.html",
    shape: Any = None,
    dtype: Any = None,
    *,
    label_key: str | None = None,
    image_key: str | None = None,
    similar: bool = False,
) -> Preview:
    """Write a page of samples and charts to `output`. It has no script, and loads nothing from the network.

    With `similar`, every image is read, and the page shows the near copies that `verify` finds side by side.

    `shape`, `dtype`, `label_key` and `image_key` describe another tool's records, where they do not tell.
    """
    dataset = open_dataset(path, shape, dtype, label_key=label_key, image_key=image_key)
    output = storage.absolute(output)
    if storage.is_url(output) or not output.lower().endswith((".html", ".htm")):
        raise UsageError(f"{output} cannot be the page. Name a local file that ends in .html.")
    for split in dataset.splits:
        dataset.decodable_fields(split)
    report = describe(dataset)
    for note in report.notes:
        warn(note)
    names = [name for name, _ in report.class_counts.most_common(_MOST_GROUPS)] or list(dataset.splits)[:_MOST_GROUPS]
    per_group = min(_MOST_PER_GROUP, _MOST_CARDS // len(names)) if len(names) > 1 else _MOST_CARDS // 4
    gallery = _Gallery({name: [] for name in names}, per_group)
    with needing_memory(dataset.path):
        for split in dataset.splits:
            _collect(dataset, split, gallery, report.class_counts)
        copies = _near_copies(dataset) if similar else None
    groups = {name: cards for name, cards in gallery.groups.items() if cards}
    data = page(report, groups, gallery.sizes, _rejected(dataset), copies).encode(errors="backslashreplace")
    storage.store(output).write(output, data)
    return Preview(output, sum(map(len, groups.values())), len(data))


def _collect(dataset: Dataset, split: str, gallery: _Gallery, class_counts: dict[str, int]) -> None:
    """Add cards from the start of shards all over the split, in case it is sorted."""
    shards = dataset.splits[split][:: math.ceil(len(dataset.splits[split]) / _MOST_SHARDS)]
    share = len(shards) * len(dataset.splits)
    classes = ClassFinder.of(dataset, split)
    for shard in shards:
        room = _MOST_BYTES // share
        for values in itertools.islice(read_all([shard], dataset.fields(split)), max(1, _MOST_RECORDS // share)):
            if "image" not in values or room < 0:
                break
            room -= _stored_bytes(values["image"])
            if size := image_size(values["image"]):
                gallery.sizes.append(size)
            labels = classes.find(values) if class_counts else []
            names = [label.full_name if label.full_name in class_counts else label.name for label in labels]
            for name in names or [split]:
                if name in gallery.groups and len(gallery.groups[name]) < gallery.per_group:
                    gallery.groups[name].append(_card(values, names, split, size))
                    break


def _near_copies(dataset: Dataset) -> NearCopies:
    """Find the near copies in all the records, and make cards for the first groups."""
    groups = find_similar(dataset)
    shown = [ends_of(group, _MOST_PER_COPY_GROUP) for group in groups[:_MOST_COPY_GROUPS]]
    finders = {split: ClassFinder.of(dataset, split) for split in dataset.splits}
    cards = {}
    for place, values in read_places(dataset, itertools.chain.from_iterable(shown)):
        names = [label.name for label in finders[place.split].find(values)]
        cards[place] = _card(values, names, place.split, image_size(values["image"]))

    sections = []
    for group, places in zip(groups, shown, strict=False):
        splits = ", ".join(dict.fromkeys(place.split for place in group))
        sections.append(CopyGroup(splits, len(group), [cards[place] for place in places]))
    return NearCopies(sections, len(groups), sum(map(crosses_splits, groups)))


def _stored_bytes(image: Any) -> int:
    if isinstance(image, np.ndarray):
        return image.nbytes
    return sum(len(file.data) for file in image_files(image))


def _card(values: Values, names: list[str], split: str, size: tuple[int, ...] | None) -> Card:
    is_line = "unpadded_label" in values
    caption = ", ".join(dict.fromkeys(names))
    if is_line:
        caption = as_text(values.get("text", ""))
    elif not names and "label" in values:
        caption = _label_text(values["label"])
    details = [split, "×".join(map(str, size or ()))]
    picture = thumbnail(values, (400, 120) if is_line else (176, 176))
    return Card(picture, caption, as_text(values.get("filename", "")), ", ".join(filter(None, details)), is_line)


def _label_text(label: Any) -> str:
    """Spell out a label that is no class."""
    if isinstance(label, bytes):
        return counted(len(label), "byte")
    try:
        return np.array2string(np.asarray(label), precision=4, threshold=8)
    except ValueError:  # Its steps differ in length.
        return str(label)


def _rejected(dataset: Dataset) -> dict[str, list[list[str]]]:
    """Return the first rows of rejected.csv for each reason."""
    rows: dict[str, list[list[str]]] = collections.defaultdict(list)
    if not dataset.info:
        return rows
    path = f"{dataset.info.path}/{REJECTED_CSV}"
    if not storage.reader(path).stat(path):
        return rows
    with io.TextIOWrapper(storage.reader(path).open(path), "utf-8-sig", "replace") as file:
        for cells in itertools.islice(csv.reader(line[:10_000] for line in file), 1, None):
            if len(cells) != 4:
                continue
            row, source, reason, detail = cells
            if len(rows[reason]) < _ROWS_PER_REASON:
                rows[reason].append([row, source, detail])
    return rows
