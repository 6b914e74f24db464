"""Finishing the commit that a killed run left half done, also if it was a run of the first release."""

import uuid

from ..format.dataset_json import find_info
from ..format.names import DATASET_JSON
from . import FINISHED_JOB, JOURNAL, OWNED_FILES, WORK
from .folder import OutFolder
from .journal import GivenUp, Journal, Placement, close_swap, move

_STAGING = f"{WORK}/commit"  # The first release staged every small file there.


def finish_swap(out: OutFolder) -> bool:
    """Carry out, in this process, the journal that a killed run left. Return whether that gave a dataset."""
    if translated := _of_first_release(out):
        translated.store(out)
    journal = Journal.read(out)
    if journal is None:
        if out.has(JOURNAL):  # Nothing in it is left to do.
            out.delete(JOURNAL)
        return False
    try:
        close_swap([move(batch, out) for batch in journal.open(out)], out)
    except GivenUp:
        return False
    return True


def _of_first_release(out: OutFolder) -> Journal | None:
    """Return what is left of such a commit. If it cannot be finished, see that its files are known to be ours.

    Its journal has the names to remove, and for each final name the staged one. It deleted dataset.json and the old
    files, moved the others in, and moved dataset.json last.
    """
    journal = out.read_state(JOURNAL) or {}
    if "texts" in journal:
        return None
    remove, moves = journal.get("remove", []), journal.get("moves", {})
    for name in [*remove, *moves, *moves.values()]:
        out.path(name)  # It refuses a name that is not ours, before anything is touched.
    dataset = find_info(out.path(_STAGING), out.store) if moves else None
    if dataset is None:
        if not out.has(DATASET_JSON):
            _own(out, [*remove, *moves, *(out.read_state(f"{_STAGING}/files.json") or ())])
        return None

    texts = {}
    for name in (FINISHED_JOB, DATASET_JSON):
        if name in moves and (data := out.read(moves[name]) or out.read(name)):
            texts[name] = data.decode()
    files = {}
    for name, staged in moves.items():
        if name not in texts and (size := out.size_of(staged)) is not None:
            files[name] = Placement(staged, size, "")
    for shard in dataset.shards:  # One that is no longer staged must prove to be the new one.
        files[shard.file] = Placement(moves.get(shard.file, ""), shard.bytes, shard.sha256, replaces=True)
    return Journal(uuid.uuid4().hex, [name for name in remove if name not in moves], files, texts)


def _own(out: OutFolder, names: list[str]) -> None:
    """Add to the list of our files, since the journal and the staged list are about to be cleared away."""
    if names:
        out.store.write_json(out.path(OWNED_FILES), sorted({*names, *(out.read_state(OWNED_FILES) or ())}))
