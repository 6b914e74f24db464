"""Telling records from other sources, and parting the paths that a user names into datasets."""

import itertools
import os
import posixpath
from collections.abc import Iterator

from ..reader.datasets import open_dataset
from ..reader.opened import Dataset
from ..reader.shards import look_at, recognise
from ..tools.export.reading_back import is_export, open_export
from ..transforms import storage
from ..transforms.errors import UsageError
from ..transforms.format import names
from ..transforms.format.dataset_json import find_info
from ..transforms.globs import split_glob
from ..transforms.image.signatures import IMAGE_EXTENSIONS, extension
from ..transforms.options import SourceOptions
from ..transforms.sources.listing import visible_files

_FILES_OPENED = 8  # Of a folder without images, to see whether any is a shard.
_HEAD_BYTES = 4096
# Files that end so are never opened to see whether they are shards.
_OTHER_ENDINGS = frozenset((".csv", ".tsv", ".txt", ".json", ".jsonl", ".parquet", ".xml", ".yaml", ".zip", ".tar"))
# A shell that expands `folder/*` names these along with the shards.
_SIDE_FILES = (names.DATASET_JSON, names.TFDS_INFO, names.TFDS_FEATURES, names.LABEL_MAP, names.LABELS_TXT)


def holds_records(path: str, out: str | None) -> bool:
    """Whether `path` is a dataset, a TFRecord file, or a folder or a glob that has such files and no images."""
    if extension(path) in IMAGE_EXTENSIONS:
        return False
    try:
        if posixpath.basename(path) == names.DATASET_JSON:
            return _is_dataset(posixpath.dirname(path))
        if extension(path) in _OTHER_ENDINGS and not os.path.isdir(path):
            return False
        if storage.store(path).stat(path):
            return _is_shard(path)
        if is_export(path):
            return True
        if _is_dataset(path):
            return not _was_made_of_its_own_images(path, out)
        is_unfinished = os.path.isdir(f"{path}/{names.STATE_FOLDER}") and not _is_same(path, out)
        return _has_shards_and_no_images(_files_of(path, out), is_unfinished)
    except OSError:
        return False  # Whatever reads it next will say why it cannot.


def _was_made_of_its_own_images(folder: str, out: str | None) -> bool:
    """A folder of images may have been its own OUT. A dataset may also just have a stray picture beside its shards."""
    images = sum(extension(file) in IMAGE_EXTENSIONS for file in _files_of(folder, out))
    info = find_info(folder, storage.store(folder)) if images else None
    return info is not None and 2 * images > info.records


def _has_shards_and_no_images(files: Iterator[str], is_unfinished: bool) -> bool:
    candidates = []
    for file in files:
        if extension(file) in IMAGE_EXTENSIONS:
            return False
        if extension(file) not in (".idx", *_OTHER_ENDINGS):
            candidates.append(file)
    return is_unfinished or any(map(_is_shard, candidates[:_FILES_OPENED]))


def _is_shard(path: str) -> bool:
    """A file that is named as one counts, since its start may be damaged."""
    if ".tfrec" in posixpath.basename(path).lower() or extension(path) == ".record":
        return True
    _, starts_with_record = look_at(path) or (None, False)
    return starts_with_record


def _is_dataset(folder: str) -> bool:
    path = f"{folder}/{names.DATASET_JSON}"
    store = storage.store(path)
    if not store.stat(path):
        return False
    with store.open(path) as file:
        return b'"format_version"' in file.read(_HEAD_BYTES)


def _files_of(path: str, out: str | None) -> Iterator[str]:
    """Yield the files of a folder or a glob, but for those in an OUT that lies inside it."""
    folder, pattern = (path, None) if storage.store(path).is_folder(path) else split_glob(path)
    if pattern or folder == path:
        skipped = None if _is_same(folder, out) else out
        yield from (f"{folder}/{name}" for name in visible_files(storage.Stores(), folder, pattern, skipped))


def _is_same(folder: str, other: str | None) -> bool:
    return other is not None and storage.real_path(folder) == storage.real_path(other)


def open_sources(paths: list[str], options: SourceOptions, out: str | None) -> list[Dataset]:
    """Open each source, in the order in which they are named."""
    datasets = []
    for source in _sources(paths, out):
        keys = {"label_key": options.label_key, "image_key": options.image_key}
        if is_export(source[0]):
            dataset = open_export(source[0])
        else:
            dataset = open_dataset(source, options.shape, options.stored_dtype, **keys)
        if any(_is_same(posixpath.dirname(shard.path), out) for shard in dataset.shards):
            raise UsageError(f"{out} is OUT, and holds the records that are to be read. Name another folder as OUT.")
        datasets.append(dataset)
    return datasets


def _sources(paths: list[str], out: str | None) -> Iterator[list[str]]:
    """Yield the paths of each source. Files of one folder that are named in a row are one, as a glob of them is."""
    for folder, neighbours in itertools.groupby(paths, _folder_of_file):
        if folder is not None:
            yield _among_files(list(neighbours), folder)
            continue
        for path in neighbours:
            yield from _in_folder_or_glob(path, out)


def _folder_of_file(path: str) -> str | None:
    """A dataset's folders of indexes and of state count as its files."""
    folder = posixpath.dirname(path)
    is_inner = posixpath.basename(path) in (names.INDEX_FOLDER, names.STATE_FOLDER) and _is_dataset(folder)
    return folder if is_inner or storage.store(path).stat(path) else None


def _among_files(files: list[str], folder: str) -> list[str]:
    if f"{folder}/{names.DATASET_JSON}" in files and _is_dataset(folder):
        return [folder]
    meant = [file for file in files if not file.endswith((*_SIDE_FILES, ".idx", ".pbtxt"))] or files
    shards = {shard.path for shard in recognise(dict.fromkeys(meant, False))}
    for file in meant:
        if file not in shards:
            raise _not_records(file)
    return meant


def _in_folder_or_glob(path: str, out: str | None) -> Iterator[list[str]]:
    """Each dataset of ours that it finds is a source, and any other TFRecords together are one more."""
    if _is_dataset(path) or is_export(path):
        yield [path]
        return
    files = list(_files_of(path, out))
    if files and not holds_records(path, out):
        raise _not_records(path)
    described = [posixpath.dirname(file) for file in files if posixpath.basename(file) == names.DATASET_JSON]
    ours = list(filter(_is_dataset, described))
    may_hold_out = out is not None and out.startswith(f"{split_glob(path)[0]}/")
    if not files or not (ours or may_hold_out):
        yield [path]
        return
    yield from ([folder] for folder in ours)
    others = recognise({file: False for file in files if posixpath.dirname(file) not in ours})
    if others:
        yield [shard.path for shard in others]


def _not_records(path: str) -> UsageError:
    return UsageError(
        f"{path} is no dataset and no TFRecord file, and only those can be merged. "
        "Convert it first, or leave it out. The last path is OUT."
    )
