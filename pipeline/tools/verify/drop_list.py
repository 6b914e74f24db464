"""`--list`: the filenames to drop so that no copy, near copy or leak remains. Held-out pictures are kept."""

import collections
from collections.abc import Iterator

from ...console import counted
from ...reader.decoding import as_text
from ...reader.opened import Dataset
from ...reader.records import RecordReader
from ...transforms import storage
from ...transforms.errors import UsageError
from ...transforms.format.classes import on_one_line
from ...transforms.format.splits import held_out_rank
from ..places import Place
from .group_leaks import groups_in


def check_has_filenames(dataset: Dataset) -> None:
    """Raise UsageError if its records could not be listed."""
    if any("filename" not in contents.features for contents in dataset.sound_splits.values()):
        raise UsageError(f"The records of {dataset.path} have no filenames, so --list cannot name any. Leave it out.")


def names_to_drop(
    dataset: Dataset, copies: list[list[Place]], column: str | None, leaks: dict[str, dict[str, int]]
) -> tuple[list[str], int]:
    """Return the filenames, and how many records should go too, but share their filename with one that stays."""
    keeping_split = {group: min(splits, key=_rank) for group, splits in leaks.items()}
    names, unwanted = {}, set()
    in_copies = {place for group in copies for place in group}
    records = collections.Counter[str]()
    for place, name, groups in _records(dataset, column):
        records[name] += 1
        if any(keeping_split.get(group, place.split) != place.split for group in groups):
            unwanted.add(place)
        if place in in_copies or place in unwanted:
            names[place] = name
    for group in copies:
        staying = [place for place in group if place not in unwanted]
        unwanted.update(sorted(staying, key=lambda place: (_rank(place.split), names[place], str(place)))[1:])

    unwanted_by_name = collections.Counter(names[place] for place in unwanted)
    listed = sorted(name for name, count in unwanted_by_name.items() if name and count == records[name])
    return listed, len(unwanted) - sum(map(unwanted_by_name.__getitem__, listed))


def _rank(split: str) -> tuple[int, str]:
    return held_out_rank(split), split


def _records(dataset: Dataset, column: str | None) -> Iterator[tuple[Place, str, set[str]]]:
    for split, contents in dataset.sound_splits.items():
        reader = RecordReader([field for field in contents.fields if {"filename", column} & field.gives.keys()])
        for record in reader.sound_records(contents.shards):
            groups = groups_in(record.values[column]) if column else set()
            yield Place(split, record.shard, record.number), as_text(record.values["filename"]), groups


def write_list(path: str, names: list[str], overwrite: bool) -> None:
    """Write one name a line. A file that has other lines may be a list in use, and is kept."""
    store, lines = storage.store(path), [on_one_line(name) for name in names]
    before = (store.read_if_there(path) or b"").decode(errors="replace").splitlines()
    if not overwrite and not set(before) <= set(lines):
        raise UsageError(f"{path} has lines that --list would not write. Name another file, or add --overwrite.")
    store.write(path, "".join(f"{line}\n" for line in lines).encode(errors="backslashreplace"))


def list_notes(names: list[str], unlisted: int) -> Iterator[str]:
    """Say what the list is for, and what it cannot mend."""
    yield f"The list has {counted(len(names), 'filename')}. To drop them, convert with --exclude, also in a --sync."
    if unlisted:
        yield (
            f"It cannot name {counted(unlisted, 'more record')}, whose filenames others have too, as tiles do. "
            "For copies of whole pictures, convert with --drop-copies."
        )
