"""`preview`: one self-contained page that shows a dataset."""

import collections
import itertools
import math
import os
from dataclasses import asdict, dataclass
from typing import Any

from ...console import counted, from_here, size_text
from ...notebook import ShownInline, page_html
from ...reader.datasets import open_dataset
from ...reader.decoding import image_size
from ...reader.opened import Dataset
from ...reader.records import RecordReader
from ...transforms import storage
from ...transforms.errors import UsageError
from ...transforms.format.framing import reading_shard
from ...transforms.format.memory import needing_memory
from ...transforms.format.rejections import Rejection, read_rejected
from ...transforms.messages import printable, warn
from ..class_names import ClassLabel, classes_in
from ..inspect.tool import Inspection, describe
from ..places import read_places
from ..verify.similar import crosses_splits, ends_of
from ..verify.tool import find_similar
from .cards import Card, card
from .page import CopyGroup, NearCopies, is_preview, page

# These bound the page's size and the time that it takes, whatever the dataset's.
_MOST_GROUPS, _MOST_PER_GROUP, _MOST_IN_ONLY_GROUP = 40, 16, 60
_MOST_CARDS, _MOST_LARGE_CARDS, _MOST_EMPTY_CARDS = 240, 160, 4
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
        contents = f"{counted(self.samples, 'sample')}, {size_text(self.bytes)}"
        return printable(f"Wrote {from_here(self.output)}: {contents}.")

    def _repr_html_(self) -> str:
        return page_html(str(self), self.output, self.bytes)


class _Gallery:
    """The cards so far, by class or else by split, and the sizes of all the records that were looked at."""

    def __init__(self, report: Inspection) -> None:
        self.class_counts = report.class_counts
        names = [name for name, _ in self.class_counts.most_common(_MOST_GROUPS)] or list(report.splits)[:_MOST_GROUPS]
        self.groups: dict[str, list[Card]] = {name: [] for name in names}
        self.empty_cards: list[Card] = []  # Of detection records that have no objects.
        self.sizes: list[tuple[int, ...]] = []
        self._by_objects = report.layout == "detection" and bool(self.class_counts)
        most_cards = _MOST_LARGE_CARDS if self._by_objects else _MOST_CARDS
        self._per_group = _MOST_IN_ONLY_GROUP
        if len(names) > 1:
            self._per_group = min(_MOST_PER_GROUP, most_cards // len(names))

    def names_of(self, labels: list[ClassLabel]) -> list[str]:
        """Return what the page calls each of a record's classes."""
        return [label.full_name if label.full_name in self.class_counts else label.name for label in labels]

    def group_with_room(self, names: list[str], split: str) -> list[Card] | None:
        """Return the cards that a record of these classes is to join, if any. Its rarest class comes first."""
        if self._by_objects and not names:
            return self.empty_cards if len(self.empty_cards) < _MOST_EMPTY_CARDS else None
        for name in sorted(names, key=self.class_counts.__getitem__) or [split]:
            if name in self.groups and len(self.groups[name]) < self._per_group:
                return self.groups[name]
        return None


def preview(
    path: Any,
    output: Any = "report.html",
    shape: Any = None,
    dtype: Any = None,
    *,
    stored_dtype: Any = None,
    label_key: str | None = None,
    image_key: str | None = None,
    similar: bool = False,
    overwrite: bool = False,
) -> Preview:
    """Write a page of samples and charts to `output`. It has no script, and loads nothing from the network.

    With `similar`, every image is read, and the page shows the near copies that `verify` finds side by side.
    A file that is no preview is replaced only with `overwrite`.

    `shape`, `stored_dtype` or `dtype`, `label_key` and `image_key` describe another tool's records.
    """
    dataset = open_dataset(path, shape, stored_dtype or dtype, label_key=label_key, image_key=image_key)
    output = storage.absolute(output)
    if storage.is_remote(output) or not output.lower().endswith((".html", ".htm")):
        raise UsageError(f"{output} cannot be the page. Name a local file that ends in .html.")
    _place_to_write(output, overwrite)  # It is asked again after the work, which may be long.
    for split in dataset.splits:
        dataset.contents(split).check_decodable()
    report = describe(dataset)
    for note in report.notes:
        warn(note)
    gallery = _Gallery(report)
    with needing_memory(dataset.path), reading_shard(dataset.path):
        for split in dataset.splits:
            _collect(dataset, split, gallery)
        copies = _near_copies(dataset) if similar else None
    groups = {name: cards for name, cards in gallery.groups.items() if cards}
    data = page(report, groups, gallery.empty_cards, gallery.sizes, _rejected(dataset), copies).encode(
        errors="backslashreplace"
    )
    storage.store(output).write(_place_to_write(output, overwrite), data)
    return Preview(output, sum(map(len, groups.values())) + len(gallery.empty_cards), len(data))


def _place_to_write(output: str, overwrite: bool) -> str:
    """Return the file that the page replaces or becomes. Raises UsageError if something of the user's would be lost."""
    if os.path.isdir(output):
        raise UsageError(f"{output} is a folder. Name a file with -o.")
    if is_preview(output):
        return os.path.realpath(output)  # A link to it stays a link.
    if os.path.lexists(output) and not overwrite:
        raise UsageError(f"{output} is there, and is no preview. Name another file with -o, or add --overwrite.")
    return output


def _collect(dataset: Dataset, split: str, gallery: _Gallery) -> None:
    """Add cards from the start of shards all over the split, in case it is sorted."""
    contents = dataset.contents(split)
    if "image" not in contents.features:
        return
    reader = RecordReader(contents.quick_fields, all_keys=True)
    most_records, most_bytes = (math.ceil(most / len(dataset.splits)) for most in (_MOST_RECORDS, _MOST_BYTES))
    for record in filter(None, reader.sample(contents.shards, most_records, _MOST_SHARDS, most_bytes)):
        record.check()
        if size := image_size(record.values["image"]):
            gallery.sizes.append(size)
        labels = classes_in(record.values, dataset, split) if gallery.class_counts else []
        names = gallery.names_of(labels)
        group = gallery.group_with_room(names, split)
        if group is not None:
            group.append(card(record, contents, labels, names))


def _near_copies(dataset: Dataset) -> NearCopies:
    """Find the near copies in all the records, and make cards for the first groups."""
    groups = find_similar(dataset)
    shown = [ends_of(group, _MOST_PER_COPY_GROUP) for group in groups[:_MOST_COPY_GROUPS]]
    cards = {}
    for place, record in read_places(dataset, itertools.chain.from_iterable(shown)):
        labels = classes_in(record.values, dataset, place.split)
        cards[place] = card(record, dataset.contents(place.split), labels, [label.name for label in labels])

    sections = []
    for group, places in zip(groups, shown, strict=False):
        splits = ", ".join(dict.fromkeys(place.split for place in group))
        sections.append(CopyGroup(splits, len(group), [cards[place] for place in places]))
    return NearCopies(sections, len(groups), sum(map(crosses_splits, groups)))


def _rejected(dataset: Dataset) -> dict[str, list[Rejection]]:
    """Return the first rows of rejected.csv for each reason. An earlier release may have left secrets in them."""
    rows: dict[str, list[Rejection]] = collections.defaultdict(list)
    for rejection in read_rejected(dataset.info.path) if dataset.info else ():
        if len(rows[rejection.reason]) < _ROWS_PER_REASON:
            rows[rejection.reason].append(rejection.for_others())
    return rows
