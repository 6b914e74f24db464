"""What the records of a prepared dataset are to hold. A trial shows what a user's function adds, changes or drops."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from ..errors import UsageError
from ..manifest.manifest import NO_SPLIT, Manifest
from ..options import PrepareOptions, SourceOptions
from ..sample import Sample
from ..steps import AnyStep, through
from ..targets.cells import CellType
from ..targets.label import Label
from ..targets.objects import Objects
from .tiles import TILE_X, TILE_Y
from .transform import holds, type_of

_SAMPLES_TRIED = 8  # Of each split.
_MOST_ROWS_TRIED = 1000  # For a function that drops most.
_TRIAL_ROWS_OF_TILES = 4  # Each may be huge.
_HIGHEST_OWN_ID = 2**20  # Above it, there would be no room for the ids of a row's other records.


def for_preparing(manifest: Manifest, options: PrepareOptions) -> Manifest:
    """Return the manifest as a job needs it whose rows give any number of records."""
    row_splits = manifest.row_splits.copy()
    row_splits[row_splits == NO_SPLIT] = manifest.split_names.index(min(manifest.splits))
    targets = dict(manifest.targets)
    objects = targets.get(Objects.name)
    if isinstance(objects, Objects):
        if options.tile or (options.transform and objects.highest_own_id >= _HIGHEST_OWN_ID):
            objects.splits_with_own_ids.clear()
        objects.leave_room_above(len(manifest.is_kept))
    manifest = dataclasses.replace(manifest, row_splits=row_splits, is_selected=True)
    if not options.tile:
        return manifest
    return dataclasses.replace(
        manifest,
        loader=dataclasses.replace(manifest.loader, leaves_large_tiffs=True),
        most_trial_rows=_TRIAL_ROWS_OF_TILES,
        changed_columns=dict.fromkeys((TILE_Y, TILE_X), CellType("int")),
    )


def what_it_gives(manifest: Manifest, steps: list[AnyStep]) -> dict[str, Any]:
    """Try the function, and return the types of the columns and the label that it changes. None is for one it drops."""
    samples = [sample for split in manifest.splits for sample in _first_made(manifest.trial_samples(split), steps)]
    if not samples:
        rows = list(manifest.first_rows(manifest.is_usable, _MOST_ROWS_TRIED, with_bytes=True))
        samples = list(_first_made(manifest.samples(rows), steps))
    if not samples:
        return {"columns": {}}

    columns: dict[str, CellType | None] = {}
    for name in dict.fromkeys([*manifest.columns, *(name for sample in samples for name in sample.columns)]):
        values = [sample.columns[name] for sample in samples if name in sample.columns]
        if name not in manifest.columns or not values or not all(holds(manifest.columns[name], v) for v in values):
            columns[name] = _common_type(values, f"column {name!r}")
    gives: dict[str, Any] = {"columns": {name: _as_json(type) for name, type in columns.items()}}

    label, labels = manifest.targets.get(Label.name), [sample.label for sample in samples if sample.label is not None]
    own = label.type if isinstance(label, Label) else None
    if bool(own) != bool(labels) or (own and not all(holds(own, each) for each in labels)):
        gives["label"] = _as_json(_common_type(labels, "label"))
    return gives


def _first_made(rows: Iterable[Sample], steps: list[AnyStep]) -> Iterator[Sample]:
    made = (each for sample in rows for each in through(steps, sample) if not each.rejection)
    return itertools.islice(made, _SAMPLES_TRIED)


def _common_type(values: list[Any], what: str) -> CellType | None:
    if not values:
        return None
    for type in dict.fromkeys(filter(None, map(type_of, values))):
        if all(holds(type, value) for value in values):
            return type
    raise UsageError(
        f"--transform gives the {what} values such as {values[-1]!r:.60}, whose type is unclear. Give all samples a "
        "number, a text, bytes, an array, or a list of numbers or texts."
    )


def _as_json(type: CellType | None) -> list[Any] | None:
    return [type.kind, type.many] if type else None


def as_declared(manifest: Manifest, gives: dict[str, Any], options: SourceOptions) -> Manifest:
    """Return the manifest whose records hold what `what_it_gives` has found."""
    columns = {name: type and CellType(*type) for name, type in gives["columns"].items()}
    targets = dict(manifest.targets)
    if "label" in gives:
        before = targets.pop(Label.name, None)
        if gives["label"]:
            targets[Label.name] = _declared_label(CellType(*gives["label"]), before, options)
    changed = manifest.changed_columns | columns
    return dataclasses.replace(manifest, changed_columns=changed, targets=targets, known_name=manifest.name)


def _declared_label(type: CellType, before: Any, options: SourceOptions) -> Label:
    classes = options.classes
    if type.kind == "text":
        classes = before.classes if before and before.classes else classes
        if not classes:
            raise UsageError("--transform gives class names, and the source has none. List them with --classes FILE.")
    label = Label.declared(CellType("float", type.many) if type.kind == "double" else type, classes)
    if before:
        label.splits_without, label.renamed = before.splits_without, before.renamed
    return label
