"""From a path, a glob or a list to the TFRecord files that it names."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..transforms import storage
from ..transforms.errors import UsageError
from ..transforms.format.framing import Damage, sniff
from ..transforms.globs import split_glob

TFDS_NAME = re.compile(r"\w+-(\w+)\.tfrecord-(\d+)-of-(\d+)")

_NAMED_LIKE_A_SHARD = re.compile(r"(\.(tf)?rec(ords?)?|-\d+-of-\d+)(\.(gz|zlib|zz))?$", re.IGNORECASE)


class ShardFile(NamedTuple):
    """One TFRecord file, of ours or of another tool."""

    path: str
    compression: str
    size: int
    records: int | None = None  # These two are known if a dataset.json lists the shard.
    sha256: str | None = None
    target: str | None = None  # Where it lies beside its dataset.json, if `path` is a link to there.
    stat: storage.Stat | None = None  # What it was when a reader opened it.
    unpack: Callable[[str], Iterator[bytes | Damage]] | None = None  # It gives the records of an export's file.

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def folder(self) -> str:
        """The folder of its dataset, with the files that describe it."""
        return posixpath.dirname(self.target or self.path)

    @property
    def listed_name(self) -> str:
        """The name that it has in that folder."""
        return posixpath.basename(self.target or self.path)


def is_folder(path: str) -> bool:
    """Whether `path` is a folder, or in a bucket the start of some files' names."""
    if not storage.is_remote(path):
        return os.path.isdir(path)
    store = storage.store(path)
    return not store.stat(path) and next(store.walk(path), None) is not None


def expand(path: str) -> dict[str, bool]:
    """Return the files that `path` names, each with whether it was named itself, and not by its folder or a glob."""
    store = storage.store(path)
    if store.stat(path):
        return {path: True}
    folder, pattern = (path, None) if is_folder(path) else split_glob(path)
    names = store.matching(folder, pattern) if pattern else store.walk(folder)
    found = {f"{folder}/{name}": False for name in names if not is_hidden(name)}
    if found:
        return found
    cause = "does not exist"
    if pattern:
        cause = "matches no file"
    elif is_folder(path):
        cause = "is empty"
    raise UsageError(f"{path} {cause}. Name a dataset's folder, a TFRecord file or a glob.")


def is_hidden(name: str) -> bool:
    """Whether a folder or a glob passes over the file that has this path below it."""
    return re.search(r"(^|/)\.", name) is not None


def finds(pattern: str, path: str) -> bool:
    """Whether `pattern`, which is a folder or a glob, would find a file at `path`."""
    if path.startswith(f"{pattern}/"):
        return True
    folder, glob = split_glob(pattern)
    return bool(glob and path.startswith(f"{folder}/") and glob.fullmatch(path.removeprefix(f"{folder}/")))


def link_chain(path: str) -> Iterator[str]:
    """Yield the path of a file, and each that it leads to if it is a symbolic link."""
    yield path
    while not storage.is_remote(path) and os.path.islink(path) and os.path.exists(path):
        folder, name = os.path.split(os.path.join(os.path.dirname(path), os.readlink(path)))
        path = os.path.join(os.path.realpath(folder), name)
        yield path


def on_threads(action: Any, paths: list[str]) -> list[Any]:
    """Return what `action` gives for each path. Those in a bucket are asked for at the same time."""
    return storage.for_each(action, paths, any(map(storage.is_remote, paths)))


def recognise(files: dict[str, bool]) -> list[ShardFile]:
    """Return those of `files` that are TFRecords by their bytes.

    A broken one counts too, so that it is not passed over: if it is named like a shard, if only a number parts its
    name from that of a sound one, or if the user named it and it is alone or empty.
    """
    looks = dict(filter(None, on_threads(look_at, list(files))))
    sound_names = {_without_numbers(shard.path) for shard, starts_with_record in looks.items() if starts_with_record}
    shards = []
    for shard in looks:
        is_named_like_one = _NAMED_LIKE_A_SHARD.search(shard.path) or _without_numbers(shard.path) in sound_names
        is_meant = files[shard.path] and (len(files) == 1 or not shard.size)
        if is_named_like_one or is_meant:
            shards.append(shard)
    return shards


def look_at(path: str) -> tuple[ShardFile, bool] | None:
    """Return a file as a shard, and whether it starts with a record. Return None if it is not there."""
    store = storage.store(path)
    stat = store.stat(path)
    if not stat:
        return None
    with store.open(path) as file:
        compression, starts_with_record = sniff(file.read(4096))
    return ShardFile(path, compression, stat.size), starts_with_record


def _without_numbers(path: str) -> str:
    return re.sub(r"\d+", "0", path)
