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
from ..transforms.format.names import DATASET_JSON, STATE_FOLDER, TFDS_INFO
from ..transforms.messages import some
from ..transforms.storage.base import reading
from .foreign_keys import stated_image_keys
from .hints import Hints
from .opened import Dataset
from .shards import TFDS_NAME, ShardFile, expand, is_folder, matches, on_threads, recognise
from .split_names import by_split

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
        return Dataset(name, by_split(counted), None, whole)


def _picked(info: DatasetInfo, files: Collection[str], globs: list[str]) -> dict[str, list[ShardFile]]:
    """Return some of a dataset's shards. One that a glob should match counts even if it is gone, to be missed."""
    picked = {
        split: [shard for shard in shards if shard.path in files or any(matches(glob, shard.path) for glob in globs)]
        for split, shards in _listed(info).items()
    }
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


def size_faults(shards: list[ShardFile]) -> dict[str, str]:
    """Say, by path, which shards have the wrong size. TensorFlow reads one that is cut between records silently."""
    with reading("the dataset"):
        stats = on_threads(lambda path: storage.reader(path).stat(path), [shard.path for shard in shards])
    faults = {}
    for shard, stat in zip(shards, stats, strict=True):
        if not stat:
            faults[shard.path] = MISSING
        elif stat.size != shard.size:
            faults[shard.path] = f"has {stat.size:,} bytes, but {DATASET_JSON} lists {shard.size:,}"
    return faults


def check_sizes(shards: list[ShardFile]) -> None:
    """Raise DatasetError for the first shard that is missing or has the wrong size."""
    for path, fault in size_faults(shards).items():
        raise DatasetError(f"{path} {fault}. {REBUILD}")


def _with_tfds_counts(shards: list[ShardFile], folder: str) -> list[ShardFile]:
    """Return `shards` with their numbers of records, where TFDS lists them."""
    counts: dict[tuple[str, int, int], int] = {}
    with contextlib.suppress(ValueError, KeyError, TypeError):
        for split in storage.reader(folder).read_json(f"{folder}/{TFDS_INFO}")["splits"]:
            lengths = split["shardLengths"]
            counts |= {(split["name"], i, len(lengths)): int(count) for i, count in enumerate(lengths)}

    def count(shard: ShardFile) -> int | None:
        match = TFDS_NAME.fullmatch(shard.path.removeprefix(folder + "/"))
        return match and counts.get((match[1], int(match[2]), int(match[3])))

    return [shard._replace(records=count(shard)) for shard in shards]
