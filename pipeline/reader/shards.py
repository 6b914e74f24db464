"""From a path, a glob or a list to the TFRecord files that it names."""

import os
import posixpath
import re
from typing import Any, NamedTuple

from ..transforms import storage
from ..transforms.errors import UsageError
from ..transforms.format.framing import sniff
from ..transforms.format.splits import SPLIT_NAMES
from ..transforms.globs import split_glob

NO_SPLIT = "all"
TFDS_NAME = re.compile(r"\w+-(\w+)\.tfrecord-(\d+)-of-(\d+)")

_NAMED_LIKE_A_SHARD = re.compile(r"(\.(tf)?rec(ords?)?|-\d+-of-\d+)(\.(gz|zlib|zz))?$", re.IGNORECASE)


class ShardFile(NamedTuple):
    path: str
    compression: str
    size: int
    records: int | None = None  # These two are known if a dataset.json lists the shard.
    sha256: str | None = None

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


def is_folder(path: str) -> bool:
    if not storage.is_url(path):
        return os.path.isdir(path)
    store = storage.reader(path)
    return not store.stat(path) and next(store.walk(path), None) is not None


def expand(path: str) -> dict[str, bool]:
    """The files that `path` names, each with whether it was named itself, and not by its folder or a glob."""
    store = storage.reader(path)
    if store.stat(path):
        return {path: True}
    folder, pattern = (path, None) if is_folder(path) else split_glob(path)
    visible = (name for name in store.walk(folder) if not re.search(r"(^|/)\.", name))
    found = {f"{folder}/{name}": False for name in visible if not pattern or pattern.fullmatch(name)}
    if not found:
        cause = "matches no file" if pattern else "is empty" if is_folder(path) else "does not exist"
        raise UsageError(f"{path} {cause}. Name a dataset's folder, a TFRecord file or a glob.")
    return found


def matches(glob: str, path: str) -> bool:
    folder, pattern = split_glob(glob)
    return bool(pattern and pattern.fullmatch(path.removeprefix(f"{folder}/")))


def on_threads(action: Any, paths: list[str]) -> list[Any]:
    return storage.for_each(action, paths, any(map(storage.is_url, paths)))


def recognise(files: dict[str, bool]) -> list[ShardFile]:
    """Those of `files` that are TFRecords by their bytes. A broken one counts if it is named like one."""

    def look(path: str) -> ShardFile | None:
        store = storage.reader(path)
        if not (found := store.stat(path)):
            return None
        with store.open(path) as file:
            compression, sound = sniff(file.read(4096))
        counts = sound or _NAMED_LIKE_A_SHARD.search(path) or (files[path] and (len(files) == 1 or not found.size))
        return ShardFile(path, compression, found.size) if counts else None

    return [shard for shard in on_threads(look, list(files)) if shard]


def by_split(shards: list[ShardFile]) -> dict[str, list[ShardFile]]:
    """By a word such as train in each file's name or folder, or by the place that TFDS gives a split's name."""
    top = posixpath.dirname(os.path.commonprefix([shard.path for shard in shards]))
    splits: dict[str, list[ShardFile]] = {}
    for shard in shards:
        words = re.split(r"[\W_\d]+", shard.path[len(top) :])
        named = [match[1]] if (match := TFDS_NAME.fullmatch(shard.name)) else []
        named = named or [word for word in words if word.lower() in {*SPLIT_NAMES, "eval"}]
        splits.setdefault(named[-1] if named else "other", []).append(shard)
    return {NO_SPLIT: shards} if list(splits) == ["other"] else splits
