"""Opening a dataset: one of ours by its dataset.json, and any other by its records."""

import contextlib
import os
import posixpath
from collections.abc import Collection
from typing import Any

from ..transforms import storage
from ..transforms.checks import suggestion
from ..transforms.errors import DatasetError, UsageError
from ..transforms.format.dataset_json import DatasetInfo, check_not_unfinished, find_info
from ..transforms.format.layouts import LAYOUTS
from ..transforms.format.names import DATASET_JSON, SHARD_NAME, STATE_FOLDER, TFDS_INFO
from ..transforms.globs import split_glob
from ..transforms.messages import some
from ..transforms.storage.base import Stat, reading
from .foreign.hints import Hints
from .foreign.keys import stated_image_keys
from .foreign.split_names import by_split
from .opened import Dataset
from .shards import TFDS_NAME, ShardFile, expand, finds, is_folder, is_hidden, link_chain, on_threads, recognise

REBUILD = "Run the same convert command to rebuild it."
MISSING = "is missing"


def info(path: Any) -> DatasetInfo:
    """Return what dataset.json says: splits, counts, classes and so on. It imports neither TensorFlow nor Beam."""
    if found := open_dataset(path).info:
        return found
    raise UsageError(f"{path} has no {DATASET_JSON}. Use imgshard.inspect to see what its records hold.")


def open_dataset(
    path: Any, shape: Any = None, dtype: Any = None, cast: Any = None, *, label_key: Any = None, image_key: Any = None
) -> Dataset:
    """Open a dataset's folder, or any TFRecord files. The other arguments are those of `Hints`."""
    dataset = _find_dataset(path)
    if dataset.info:
        _check_own_keys(dataset, {"label": label_key, "image": image_key})
    else:
        dataset.hints = Hints.of(shape, dtype, cast, label_key, image_key)
        _check_stated_keys(dataset)
    return dataset


def _check_own_keys(dataset: Dataset, stated: dict[str, Any]) -> None:
    """Refuse a key that is not the one which dataset.json gives for the image or the label."""
    for name, key in stated.items():
        if key is None:
            continue
        fields = [field for split in dataset.splits for field in dataset.fields(split)]
        if not any(name in field.gives and key in field.needs for field in fields):
            raise UsageError(
                f"The {DATASET_JSON} of {dataset.path} says where its {name} is, and that is not {key!r}. "
                f"Leave out --{name}-key, or {name}_key= in Python: it is for other tools' records."
            )


def _check_stated_keys(dataset: Dataset) -> None:
    """Refuse a key that no split has. Some may lack it, as a test split may lack labels."""
    hints = dataset.hints
    if not hints.label_key and not hints.image_key:
        return
    known: set[str] = set()
    for split in filter(dataset.has_sound_record, dataset.splits):
        known |= dataset.guess(split).keys
    if not any(map(dataset.has_sound_record, dataset.splits)):
        return  # Whoever reads it will say why.
    stated = [(key, "image") for key in stated_image_keys(hints.image_key, known)] if hints.image_key else []
    if hints.label_key:
        stated.append((hints.label_key, "label"))
    for key, name in stated:
        if key not in known:
            way_out = suggestion(key, known) or f" Name one of them as the {name}'s."
            keys = some(sorted(filter(None, known)), 40) or "none"
            raise UsageError(f"The records of {dataset.path} have no key {key!r}. Their keys are: {keys}.{way_out}")


def absolute_paths(path: Any) -> list[str]:
    """Return one path or several as a list that means the same in any process."""
    items = [path] if isinstance(path, str | os.PathLike) else path
    return [storage.absolute(item) for item in items]


def _find_dataset(path: Any) -> Dataset:
    paths = absolute_paths(path)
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
    names = storage.reader(top).matching(top, pattern)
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
    store = storage.reader(folder)
    try:
        found = find_info(folder, store)
    except DatasetError:
        if STATE_FOLDER in store.names(folder) or b'"format_version"' in store.read(f"{folder}/{DATASET_JSON}"):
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


def stats_of(shards: list[ShardFile]) -> list[Stat | None]:
    """Return the stat of each shard, or None for one that is missing."""
    with reading("the dataset"):
        return on_threads(lambda path: storage.reader(path).stat(path), [shard.path for shard in shards])


def size_faults(shards: list[ShardFile], stats: list[Stat | None] | None = None) -> dict[str, str]:
    """Say, by path, which shards have the wrong size. TensorFlow reads one that is cut between records silently."""
    faults = {}
    for shard, stat in zip(shards, stats or stats_of(shards), strict=True):
        if not stat:
            faults[shard.path] = MISSING
        elif stat.size != shard.size:
            faults[shard.path] = f"has {stat.size:,} bytes, but {DATASET_JSON} lists {shard.size:,}"
    return faults


def check_sizes(shards: list[ShardFile], stats: list[Stat | None] | None = None) -> None:
    """Raise DatasetError for the first shard that is missing or has the wrong size."""
    for path, fault in size_faults(shards, stats).items():
        raise DatasetError(f"{path} {fault}. {REBUILD}")


def check_count(shard: ShardFile, count: int) -> None:
    """Raise DatasetError if a shard that has `count` records is listed with another number."""
    if shard.records in (None, count):
        return
    lister, way_out = (DATASET_JSON, REBUILD) if shard.sha256 else (TFDS_INFO, "Copy or write it again.")
    raise DatasetError(f"{shard.path} has {count:,} records, but {lister} lists {shard.records:,}. {way_out}")


def _with_tfds_counts(shards: list[ShardFile], folder: str) -> list[ShardFile]:
    """Return `shards` with their numbers of records, where TFDS lists them."""
    counts: dict[tuple[str, int, int], int] = {}
    with contextlib.suppress(ValueError, KeyError, TypeError):
        for split in storage.reader(folder).read_json(f"{folder}/{TFDS_INFO}")["splits"]:
            lengths = split["shardLengths"]
            counts |= {(split["name"], i, len(lengths)): int(count) for i, count in enumerate(lengths)}

    def count(shard: ShardFile) -> int | None:
        if shard.sha256:
            return shard.records
        match = TFDS_NAME.fullmatch(shard.path.removeprefix(folder + "/"))
        return match and counts.get((match[1], int(match[2]), int(match[3])))

    return [shard._replace(records=count(shard)) for shard in shards]
