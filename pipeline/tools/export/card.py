"""The README.md of an export: a dataset card, which also tells `datasets` the files of each split."""

import collections
import itertools
import re
from collections.abc import Sequence

import yaml

from ...reader.opened import Dataset
from ...transforms.messages import printable
from .columns import IMAGE_ID, OBJECTS, PICTURE, Columns
from .forms import Exported, Form

CARD = "README.md"

_MOST_CLASSES_SHOWN = 1000
_MARKUP = re.compile(r"[!-+./:-@\[-`{-~]")


def card(form: Form, files: list[Exported], columns: Columns, dataset: Dataset) -> str:
    """Return the card. It names no licence and no source, as only the user knows those."""
    splits = {split: list(its) for split, its in itertools.groupby(files, lambda file: file.split)}
    counts = [(split, f"{sum(file.records for file in its):,}", str(len(its))) for split, its in splits.items()]
    sections = [
        "# Image dataset",
        f"```python\n{form.how_to_read('path/to/this/folder', next(iter(splits.values())))}\n```",
        _table(("Split", "Records", "Files"), counts),
    ]
    if form.holds_rows:
        sections = [
            _front_matter(splits, form),
            *sections,
            "## Columns",
            _table(("Name", "Holds"), _described(columns)),
        ]
    if columns.classes:
        sections += ["## Classes", _classes(columns.classes, dataset, bool(columns.object_lists))]
    return "\n\n".join(sections) + "\n"


def _front_matter(splits: dict[str, list[Exported]], form: Form) -> str:
    data_files, taken = [], {"all"}  # `datasets` has a meaning of its own for that, and takes no dash.
    for split, files in sorted(splits.items(), key=lambda item: "-" in item[0]):
        name = split.replace("-", "_")
        while name in taken:
            name += "_"
        taken.add(name)
        data_files.append({"split": name, "path": [file.name for file in files]})
    data_files.sort(key=lambda each: (each["split"] == "train") == form.is_typed_by_last_split)
    configs = [{"config_name": "default", "data_files": data_files}]
    return f"---\n{yaml.safe_dump({'configs': configs}, sort_keys=False)}---"


def _described(columns: Columns) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [
        (each.name, "a picture" if each.kind == PICTURE else f"{'lists of ' * each.rank}{each.dtype}")
        for each in columns.columns
    ]
    if columns.object_lists:
        lists = ", ".join(columns.object_lists)
        rows += [(IMAGE_ID, "int64"), (OBJECTS, f"lists of {lists}, where bbox is x, y, width and height in pixels")]
    return rows


def _classes(classes: tuple[str, ...], dataset: Dataset, has_objects: bool) -> str:
    """Only the dataset.json of a whole dataset has the counts."""
    shown = list(enumerate(classes[:_MOST_CLASSES_SHOWN]))
    more = f"\n\nThere are {len(classes) - len(shown):,} more." if len(shown) < len(classes) else ""
    if not (dataset.info and dataset.whole):
        return _table(("Id", "Name"), [(str(id), name) for id, name in shown]) + more
    counts = collections.Counter[str]()
    for split in dataset.info.splits.values():
        counts.update(split.class_counts)
    header = ("Id", "Name", "Objects" if has_objects else "Records")
    return _table(header, [(str(id), name, f"{counts[name]:,}") for id, name in shown]) + more


def _table(header: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    lines = [f"| {' | '.join(map(_as_text, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _as_text(text: str) -> str:
    """Return Markdown that shows `text`, and is no link, tag, formula or end of a cell."""
    return _MARKUP.sub(r"\\\g<0>", printable(text.replace("\n", " ")))
