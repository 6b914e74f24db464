"""Opening a dataset: one of ours by its dataset.json, and any other by its records."""

import contextlib
import functools
import os
import posixpath
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from ..transforms import storage
from ..transforms.checks import suggestion
from ..transforms.errors import DatasetError, UsageError
from ..transforms.format.classes import names_by_id
from ..transforms.format.dataset_json import DatasetInfo, check_not_unfinished, find_info
from ..transforms.format.fields import Field
from ..transforms.format.layouts import LAYOUTS
from ..transforms.format.names import DATASET_JSON, LABELS_TXT, STATE_FOLDER, TFDS_INFO
from ..transforms.storage.base import reading
from . import foreign
from .shards import TFDS_NAME, ShardFile, by_split, expand, is_folder, matches, on_threads, recognise

REBUILD = "Run the same convert command to rebuild it."


@dataclass
class Dataset:
    path: str
    splits: dict[str, list[ShardFile]]
    info: DatasetInfo | None = None
    whole: bool = True  # False if the user picked the files.
    hints: foreign.Hints = field(default_factory=foreign.Hints)
    _guesses: dict[tuple[str, ...], foreign.Guess] = field(default_factory=dict)

    @property
    def shards(self) -> list[ShardFile]:
        return [shard for shards in self.splits.values() for shard in shards]

    @functools.cached_property
    def classes(self) -> list[str] | None:
        """By id. A list beside another tool's shards counts only if the records do not contradict it."""
        if self.info:
            return self.info.classes
        listed, *others = map(_class_names, dict.fromkeys(posixpath.dirname(shard.path) for shard in self.shards))
        if not listed or any(other != listed for other in others):
            return None
        by_id = {id: name.encode() for id, name in enumerate(listed)}
        stated = (pair for split in self.splits for pair in self.guess(split).names.items())
        return listed if all(by_id.get(id) == name for id, name in stated) else None

    def choose(self, split: str | None) -> list[str]:
        """The splits to read."""
        if split is None and (len(self.splits) == 1 or not self.whole):
            return list(self.splits)
        if split not in self.splits:
            lacks = f"no split {split!r}" if split else "several splits"
            hint = suggestion(str(split), self.splits) or " Name one with split=."
            raise UsageError(f"{self.path} has {lacks}. Its splits are: {', '.join(self.splits)}.{hint}")
        return [str(split)]

    def guess(self, *splits: str) -> foreign.Guess:
        if splits not in self._guesses:
            self._guesses[splits] = foreign.guess([s for name in splits for s in self.splits[name]], self.hints)
        return self._guesses[splits]

    def layout(self, *splits: str) -> str:
        return self.info.layout if self.info else self.guess(*splits).layout

    def fields(self, *splits: str) -> list[Field]:
        """What all records of `splits` hold."""
        if not self.info:
            return self.guess(*splits).fields
        lacks = [set(self.info.splits[split].lacks) for split in splits]
        if self.info.layout not in LAYOUTS:
            raise UsageError(f"{self.path} has the layout {self.info.layout!r}, which is unknown. Upgrade imgshard.")
        if any(lacking != lacks[0] for lacking in lacks):
            raise UsageError(f"Only some splits of {self.path} have a {min(set.union(*lacks))}. Name one with split=.")
        return LAYOUTS[self.info.layout].fields(self.info.schema.without(*lacks[0]))


def info(path: Any) -> DatasetInfo:
    """What dataset.json says: splits, counts, classes, charset and so on. It imports neither TensorFlow nor Beam."""
    if found := open_dataset(path).info:
        return found
    raise UsageError(f"{path} has no {DATASET_JSON}. Use imgshard.inspect to see what its records hold.")


def open_dataset(path: Any, shape: Any = None, dtype: Any = None, cast: Any = None) -> Dataset:
    """`shape` and `dtype` are those of raw pixels whose records do not tell. `cast` is what the caller wants."""
    paths = [storage.absolute(item) for item in ([path] if isinstance(path, str | os.PathLike) else path)]
    if not paths:
        raise UsageError("The list of shards is empty. Check the pattern that made it.")
    name = (
        paths[0].removesuffix(f"/{DATASET_JSON}") if len(paths) == 1 else posixpath.dirname(os.path.commonprefix(paths))
    )
    with reading("the dataset"):
        whole = len(paths) == 1 and is_folder(name)
        if whole and (ours := _our_info(name)):
            return Dataset(name, _listed(ours), ours)

        files = {file: named for item in paths for file, named in expand(item).items()}
        infos = [_our_info(folder) for folder in dict.fromkeys(map(posixpath.dirname, files))]
        ours = infos[0]
        listed = {shard.path for shards in _listed(ours).values() for shard in shards} if ours else set()
        others = recognise({file: named for file, named in files.items() if file not in listed})
        if ours and not others and not listed.isdisjoint(files):
            globs = [item for item in paths if item not in files]
            return Dataset(name, _picked(ours, files, globs), ours, whole=False)

        shards = recognise(files) if listed else others
        _check_readable_together(name, shards, [info for info in infos if info])
        counted = _with_tfds_counts(shards, posixpath.dirname(shards[0].path))
        return Dataset(name, by_split(counted), None, whole, foreign.Hints.of(shape, dtype, cast))


def _picked(info: DatasetInfo, files: Collection[str], globs: list[str]) -> dict[str, list[ShardFile]]:
    """Some of a dataset's shards. One that a glob should match counts even if it is gone, so that it is missed."""
    picked = {
        split: [shard for shard in shards if shard.path in files or any(matches(glob, shard.path) for glob in globs)]
        for split, shards in _listed(info).items()
    }
    return {split: shards for split, shards in picked.items() if shards}


def _check_readable_together(name: str, shards: list[ShardFile], infos: list[DatasetInfo]) -> None:
    """For files that are to be read by their records alone. `infos` are of the datasets that some belong to."""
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


def size_faults(shards: list[ShardFile]) -> dict[str, str]:
    """By path. TensorFlow reads an empty shard, or one cut between records, without a word."""
    with reading("the dataset"):
        stats = on_threads(lambda path: storage.reader(path).stat(path), [shard.path for shard in shards])
    return {
        shard.path: f"has {found.size:,} bytes, but {DATASET_JSON} lists {shard.size:,}" if found else "is missing"
        for shard, found in zip(shards, stats, strict=True)
        if not found or found.size != shard.size
    }


def check_sizes(shards: list[ShardFile]) -> None:
    for path, fault in size_faults(shards).items():
        raise DatasetError(f"{path} {fault}. {REBUILD}")


def _with_tfds_counts(shards: list[ShardFile], folder: str) -> list[ShardFile]:
    """TFDS lists each shard's records."""
    counts: dict[tuple[str, int, int], int] = {}
    with contextlib.suppress(ValueError, KeyError, TypeError):
        for split in storage.reader(folder).read_json(f"{folder}/{TFDS_INFO}")["splits"]:
            lengths = split["shardLengths"]
            counts |= {(split["name"], i, len(lengths)): int(count) for i, count in enumerate(lengths)}

    def count(shard: ShardFile) -> int | None:
        match = TFDS_NAME.fullmatch(shard.path.removeprefix(folder + "/"))
        return match and counts.get((match[1], int(match[2]), int(match[3])))

    return [shard._replace(records=count(shard)) for shard in shards]


def _class_names(folder: str) -> list[str] | None:
    """From the file that TF-Slim or TFDS keeps beside the shards."""
    store = storage.reader(folder)
    for path in (f"{folder}/{LABELS_TXT}", f"{folder}/label.labels.txt"):
        if store.stat(path):
            with contextlib.suppress(ValueError):
                return names_by_id(store.read(path).decode("utf-8-sig").splitlines(), path)
    return None
