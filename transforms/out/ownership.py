"""Which files in OUT are ours to replace."""

from collections.abc import Iterable

from ..errors import UsageError
from ..format.dataset_json import find_info
from ..format.documents import FirstJournalJson
from ..format.layouts import LAYOUTS, fsns
from ..format.names import DATASET_JSON, INDEX_FOLDER, LABELS_TXT, REJECTED_CSV, STATE_FOLDER, TFDS_FEATURES, TFDS_INFO
from ..format.rejections import REJECTED_HEADER
from ..format.schema import Schema
from . import FINISHED_JOB, JOURNAL, OWNED_FILES, WORK
from .folder import OutFolder, is_ours

_SIDE_NAMES = (
    DATASET_JSON, REJECTED_CSV, INDEX_FOLDER, LABELS_TXT, TFDS_INFO, TFDS_FEATURES, fsns.CHARSET, fsns.CONFIG,
    "image.class.label.labels.txt", "label.labels.txt",
)  # fmt: skip


def owned(out: OutFolder) -> set[str]:
    """Return the files that earlier jobs wrote. Two lists name them, so that the loss of one orphans no file."""
    names = set(out.read_state(OWNED_FILES, list[str]) or ())
    if info := find_info(out.root, out.store):
        names |= {DATASET_JSON, *info.files, *(shard.file for shard in info.shards)}
    if out.has(REJECTED_CSV):  # A failed job leaves this one, and no list.
        with out.store.open(out.path(REJECTED_CSV)) as file:
            if file.read(len(REJECTED_HEADER)) == REJECTED_HEADER.encode():
                names.add(REJECTED_CSV)
    return {name for name in names if is_ours(name) and not name.startswith(STATE_FOLDER)}


def own_first_release_files(out: OutFolder) -> None:
    """List as ours the files of a commit that the first release left half done, so that a new job may replace them."""
    journal = out.read_state(JOURNAL, FirstJournalJson) or {}
    staged = out.read_state(f"{WORK}/commit/files.json", list[str]) or ()
    names = {*journal.get("remove", ()), *journal.get("moves", ()), *staged}
    for name in names:
        out.path(name)  # It refuses a name that is not ours, before anything is touched.
    if names and not out.has(DATASET_JSON):
        out.delete(FINISHED_JOB)  # Its checkpoints could take an old shard for a new one.
        out.store.write_json(out.path(OWNED_FILES), sorted({*names, *(out.read_state(OWNED_FILES, list[str]) or ())}))


def likely_side_files(layout_name: str, schema: Schema, compression: str) -> list[str]:
    """Foresee the files beside the shards, so that a clash is found before the work and not after it."""
    layout = LAYOUTS[layout_name]
    names = [REJECTED_CSV]
    if layout.side_files:
        names += layout.side_files(schema, {})
    if schema.classes:
        names.append(LABELS_TXT)
    if layout.marker and compression == "none":
        names += [TFDS_INFO, TFDS_FEATURES]
    return names


def check_room(out: OutFolder, splits: Iterable[str], side_files: Iterable[str]) -> None:
    """Refuse an OUT in which a training script's `train*` would match more than shards, or a user's file be lost."""
    ours = {name.split("/")[0] for name in owned(out)}
    others = sorted(out.store.names(out.root) - ours - {STATE_FOLDER})
    side_files = list(side_files)
    indexes = sorted(out.store.names(f"{out.root}/{INDEX_FOLDER}")) if INDEX_FOLDER in others else []
    for split in splits:
        if clash := _first_starting_with(f"{split}-", indexes):
            raise UsageError(f"{out.root}/{INDEX_FOLDER}/{clash} is not imgshard's. Move it, or use another OUT.")
        if clash := _first_starting_with(split, [*_SIDE_NAMES, *side_files]):
            raise UsageError(f"A split cannot be called {split!r}, since {split}* would match {clash}. Rename it.")
        if clash := _first_starting_with(split, others):
            raise UsageError(f"{out.root}/{clash} would match {split}* beside the shards. Move it, or use another OUT.")
    for name in side_files:
        if name in others:
            raise UsageError(
                f"{out.root}/{name} is not imgshard's, and would be replaced. Move it, or use another OUT."
            )


def _first_starting_with(start: str, names: list[str]) -> str | None:
    return next((name for name in names if name.startswith(start)), None)
