"""Swapping one set of files for another, so that a kill at any point can be finished later."""

from collections.abc import Callable, Iterable
from typing import Any

from .. import storage
from ..storage.base import cannot_write
from .folders import METADATA, Folders


def for_each(action: Callable[[Any], Any], items: Iterable[Any], folders: Folders) -> list[Any]:
    return storage.for_each(action, items, storage.is_url(folders.out))


def swap(folders: Folders, remove: Iterable[str], moves: dict[str, str]) -> None:
    """`moves` maps final names to staged files, dataset.json among them. No staged name may be a final one."""
    draft = f"{folders.work}/journal.json"  # There, what a kill leaves half written is cleared away with the rest.
    folders.store.write_json(draft, {"remove": sorted(remove), "moves": moves})
    folders.store.move(draft, folders.path(Folders.JOURNAL))
    finish_swap(folders)


def finish_swap(folders: Folders) -> bool:
    """Carry out the journal, if there is one. Every step can be repeated, also where a rename is a copy."""
    store, path = folders.store, folders.path
    if (journal := folders.state(Folders.JOURNAL)) is None:
        return False
    waiting = store.names(folders.work) | {f"commit/{name}" for name in store.names(f"{folders.work}/commit")}
    moves = {new: old for new, old in journal["moves"].items() if old.removeprefix(f"{Folders.WORK}/") in waiting}
    last = moves.pop(METADATA, None)
    try:
        if last:  # While dataset.json is gone, readers know that the dataset is unfinished.
            store.delete(path(METADATA))
            # What has the name of a file that is already moved in is that file.
            stale = [name for name in journal["remove"] if name in moves or name not in journal["moves"]]
            for_each(lambda name: store.delete(path(name)), stale, folders)
            for_each(lambda name: store.move(path(moves[name]), path(name)), moves, folders)
            store.move(path(last), path(METADATA))
        store.delete_tree(folders.work)
        store.delete(path(Folders.JOURNAL))
    except OSError as error:
        raise cannot_write(error.filename or folders.out, error) from error
    return True
