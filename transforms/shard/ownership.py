"""Which files in OUT are ours to replace."""

from collections.abc import Iterable

from ..errors import UsageError
from ..record.layouts import LAYOUTS, fsns
from ..record.schema import Schema
from .folders import INDEX, LABELS, METADATA, REJECTED, STATE, TFDS_FEATURES, TFDS_INFO, Folders, is_ours
from .metadata import find_info
from .side_files import REJECTED_HEADER

OWNED = f"{Folders.DONE}/files.json"

_SIDE_NAMES = (
    METADATA, REJECTED, INDEX, LABELS, TFDS_INFO, TFDS_FEATURES, fsns.CHARSET, fsns.CONFIG,
    "image.class.label.labels.txt", "label.labels.txt",
)  # fmt: skip


def owned(folders: Folders) -> set[str]:
    """What earlier runs wrote. Two lists say so, so that the loss of one orphans no file."""
    store = folders.store
    names = set(folders.state(OWNED) or ())
    if info := find_info(folders.out, store):
        names |= {METADATA, *info.files, *(shard.file for shard in info.shards)}
    if store.stat(report := folders.path(REJECTED)):  # A failed run leaves this one.
        with store.open(report) as file:
            if file.read(len(REJECTED_HEADER)) == REJECTED_HEADER.encode():
                names.add(REJECTED)
    return {name for name in names if is_ours(name) and not name.startswith(STATE)}


def likely_side_files(layout: str, schema: Schema, compression: str) -> list[str]:
    """So that a clash is found before the work, and not after it."""
    spec = LAYOUTS[layout]
    names = [REJECTED, *(spec.side_files(schema, {}) if spec.side_files else ()), *[LABELS] * bool(schema.classes)]
    return names + [TFDS_INFO, TFDS_FEATURES] * bool(spec.marker and compression == "none")


def check_room(folders: Folders, splits: Iterable[str], side_files: Iterable[str]) -> None:
    """Refuse an OUT in which a training script's `train*` would match more than shards, or a user's file be lost."""
    ours = {name.split("/")[0] for name in owned(folders)}
    others = sorted(folders.store.names(folders.out) - ours - {STATE})
    side_files = list(side_files)
    for split in splits:
        if clash := next((name for name in (*_SIDE_NAMES, *side_files) if name.startswith(split)), None):
            raise UsageError(f"A split cannot be called {split!r}, since {split}* would match {clash}. Rename it.")
        if clash := next((name for name in others if name.startswith(split)), None):
            raise UsageError(
                f"{folders.out}/{clash} would match {split}* beside the shards. Move it, or use another OUT."
            )
    for name in set(side_files).intersection(others):
        raise UsageError(f"{folders.out}/{name} is not imgshard's, and would be replaced. Move it, or use another OUT.")
