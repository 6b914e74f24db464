"""Opening a dataset: one of ours by its dataset.json, and any other by its records."""

import contextlib
import os
import posixpath
from collections.abc import Collection
from typing import Any

from ..transforms import storage
from ..transforms.errors import DatasetError, UsageError
from ..transforms.format.dataset_json import DatasetInfo, check_not_unfinished, find_info
from ..transforms.format.documents import TfdsInfoJson, checked
from ..transforms.format.layouts import LAYOUTS
from ..transforms.format.names import DATASET_JSON, SHARD_NAME, STATE_FOLDER, TFDS_INFO
from ..transforms.globs import split_glob
from ..transforms.json_text import TooDeep
from ..transforms.storage.base import reading
from .foreign.split_names import by_split
from .opened import Dataset
from .shards import TFDS_NAME, ShardFile, expand, finds, is_folder, is_hidden, link_chain, recognise


def info(path: Any) -> DatasetInfo:
    """Return what dataset.json says: splits, counts, classes and so on. It imports neither TensorFlow nor Beam."""
    if found := open_dataset(path).info:
        return found
    raise UsageError(f"{path} has no {DATASET_JSON}. Use imgshard.inspect to see what its records hold.")


def open_dataset(
    path: Any, shape: Any = None, dtype: Any = None, cast: Any = None, *, label_key: Any = None, image_key: Any = None
) -> Dataset:
    """Open a dataset's folder, or any TFRecord files. The other arguments are those of `Hints`."""
    return _find_dataset(path).with_hints(shape, dtype, cast, label_key, image_key)


def _find_dataset(path: Any) -> Dataset:
    items = [path] if isinstance(path, str | os.PathLike) else path
    paths = [storage.absolute(item) for item in items]
    if not paths:
        raise UsageError("The list of shards is empty. Check the pattern that made it.")
    if len(paths) == 1:
        name = paths[0].removesuffix(f"/{DATASET_JSON}")
    else:
        name = posixpath.dirname(os.path.commonprefix(paths))
    with reading("the dataset"):
        whole = len(paths) == 1 and is_folder(name)
        if whole and (ours := _our_info(name)):
            return Dataset(name, _listed(ours), ours)

        files = {file: named for item in paths for file, named in expand(item).items()}
        listings = _Listings()
        listed = listings.shards_among(files, patterns=[item for item in paths if item not in files])
        others = recognise({file: named for file, named in files.items() if file not in listed})
        listings.check_no_strays(others)
        by_path = listed | {shard.path: shard for shard in others}
        shards = [by_path[path] for path in dict.fromkeys([*files, *listed]) if path in by_path]
        infos = listings.infos_of(shards)

        if len(infos) == 1 and not others and not any(shard.target for shard in shards):
            picked = _picked(infos[0], listed)
            return Dataset(infos[0].path if whole else name, picked, infos[0], whole)
        _check_readable_together(name, shards, infos)
        counted = _with_tfds_counts(shards, shards[0].folder)
        return Dataset(name, by_split(counted), None, whole)


class _Listings:
    """What the dataset.json of each folder lists. Each is read once."""

    def __init__(self) -> None:
        self._infos: dict[str, DatasetInfo | None] = {}
        self._shards: dict[str, ShardFile] = {}

    def shards_among(self, files: Collection[str], patterns: list[str]) -> dict[str, ShardFile]:
        """Return the listed shards among `files`, by path. `patterns` are the globs and folders that gave those.

        A shard that a pattern should have found counts even if it is gone, so that it is missed.
        """
        found = {file: shard for file in files if (shard := self._shard_at(file))}
        for pattern in patterns:
            for folder in _described_folders(pattern):
                self._info(folder)
            found |= {path: shard for path, shard in self._shards.items() if finds(pattern, path)}
        return found

    def infos_of(self, shards: list[ShardFile]) -> list[DatasetInfo]:
        """Return the datasets beside which `shards` lie."""
        return list(filter(None, map(self._info, dict.fromkeys(shard.folder for shard in shards))))

    def check_no_strays(self, unlisted: list[ShardFile]) -> None:
        """Raise DatasetError for a file that passes for a dataset's shard. Its ids may be of other classes."""
        for shard in unlisted:
            if SHARD_NAME.fullmatch(shard.name) and self._info(shard.folder):
                raise DatasetError(
                    f"{shard.path} is a stray: the {DATASET_JSON} beside it does not list it. "
                    "Move it away, or name the dataset's folder."
                )

    def _shard_at(self, file: str) -> ShardFile | None:
        for path in link_chain(file):
            if path == file or SHARD_NAME.fullmatch(posixpath.basename(path)):
                self._info(posixpath.dirname(path))
            if shard := self._shards.get(path):
                return shard if path == file else shard._replace(path=file, target=path)
        return None

    def _info(self, folder: str) -> DatasetInfo | None:
        if folder not in self._infos:
            info = self._infos[folder] = _our_info(folder)
            if info:
                self._shards |= {shard.path: shard for shards in _listed(info).values() for shard in shards}
        return self._infos[folder]


def _described_folders(glob: str) -> list[str]:
    """Return the folders in which `glob` looks, and that have a dataset.json."""
    top, pattern = split_glob(f"{posixpath.dirname(glob)}/{DATASET_JSON}")
    if not pattern:
        return []
    names = storage.store(top).matching(top, pattern)
    return [posixpath.dirname(f"{top}/{name}") for name in names if not is_hidden(name)]


def _picked(info: DatasetInfo, paths: Collection[str]) -> dict[str, list[ShardFile]]:
    """Return those of a dataset's shards that have one of `paths`."""
    picked = {split: [shard for shard in shards if shard.path in paths] for split, shards in _listed(info).items()}
    return {split: shards for split, shards in picked.items() if shards}


def _check_readable_together(name: str, shards: list[ShardFile], infos: list[DatasetInfo]) -> None:
    """Refuse files that their records alone do not explain. `infos` are of the datasets that some belong to."""
    if not shards:
        raise UsageError(f"{name} holds no TFRecord file. Name a dataset's folder, a TFRecord file or a glob.")
    if any(not LAYOUTS[info.layout].marker and len(info.features) > 1 for info in infos):
        raise UsageError(f"{name}: only its own {DATASET_JSON} can part a tensor record. Read one dataset at a time.")
    if len({(info.schema.classes, info.charset) for info in infos}) > 1:
        raise UsageError(f"The datasets in {name} number their classes differently. Read one at a time.")


def _our_info(folder: str) -> DatasetInfo | None:
    store = storage.store(folder)
    try:
        found = find_info(folder, store)
    except DatasetError as error:
        is_ours = STATE_FOLDER in store.names(folder) or b'"format_version"' in store.read(f"{folder}/{DATASET_JSON}")
        if is_ours or isinstance(error.__cause__, TooDeep):
            raise
        return None  # Another tool's file of the same name.
    if not found:
        check_not_unfinished(folder, store)
    return found


def _listed(info: DatasetInfo) -> dict[str, list[ShardFile]]:
    return {
        name: [ShardFile(f"{info.path}/{s.file}", info.compression, s.bytes, s.records, s.sha256) for s in split.shards]
        for name, split in info.splits.items()
    }


def _with_tfds_counts(shards: list[ShardFile], folder: str) -> list[ShardFile]:
    """Return `shards` with their numbers of records, where TFDS lists them."""
    counts: dict[tuple[str, int, int], int] = {}
    with contextlib.suppress(ValueError):
        listed = checked(storage.store(folder).read_if_there(f"{folder}/{TFDS_INFO}") or b"null", TfdsInfoJson)
        for split in listed["splits"] if listed else ():
            lengths = split["shardLengths"]
            counts |= {(split["name"], i, len(lengths)): int(count) for i, count in enumerate(lengths)}

    def count(shard: ShardFile) -> int | None:
        if shard.sha256:
            return shard.records
        match = TFDS_NAME.fullmatch(shard.path.removeprefix(folder + "/"))
        return match and counts.get((match[1], int(match[2]), int(match[3])))

    return [shard._replace(records=count(shard)) for shard in shards]
