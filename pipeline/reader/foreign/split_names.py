"""The splits of another tool's files, from their names and folders."""

import collections
import os
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from ...transforms.format.splits import split_kind, split_words
from ...transforms.messages import some
from ..shards import TFDS_NAME, ShardFile

NO_SPLIT = "all"
_UNNAMED = "other"

# What follows the name of a series of files: their numbers, and their ending.
_AFTER_SERIES = re.compile(r"[-_.]?\d+[-_]of[-_]\d+.*|\.(tf)?rec.*|\.\w{1,4}$", re.IGNORECASE)
_NUMBERING = re.compile(r"([-_. ]*+(shard|part|chunk|batch|file)?[-_. ]*+\d++)+$|[-_. ]+$", re.IGNORECASE)
_SEPARATORS = re.compile(r"[\W_]+")


class _Naming(NamedTuple):
    """What the path of one file says of its split."""

    split: str  # Empty if it says nothing.
    series: str  # The whole name in which that was found, such as voc_train_aug.

    @property
    def words(self) -> frozenset[str]:
        return frozenset(_SEPARATORS.split(self.series))


def by_split(shards: list[ShardFile]) -> dict[str, list[ShardFile]]:
    """Group `shards` by a word such as train in each one's name or folder, or by the name that TFDS gives a split."""
    namings = _namings(shards)
    distinct = set(namings.values())
    names = {naming: _split_name(naming, distinct) for naming in distinct}
    splits: dict[str, list[ShardFile]] = {}
    for shard, naming in namings.items():
        splits.setdefault(names[naming], []).append(shard)
    return {NO_SPLIT: shards} if list(splits) == [_UNNAMED] else splits


def merged_series(splits: dict[str, list[ShardFile]]) -> Iterator[tuple[str, str]]:
    """Yield each split that holds files of several names, such as train2014 and train2017, with a note on that."""
    namings = _namings([shard for shards in splits.values() for shard in shards])
    for split, shards in splits.items():
        series = sorted({namings[shard].series for shard in shards} - {""})
        if len(series) > 1:
            yield split, f"The split {split} joins the files of {some(series)}. To read one alone, name it with a glob."


def _namings(shards: list[ShardFile]) -> dict[ShardFile, _Naming]:
    top = posixpath.dirname(os.path.commonprefix([shard.path for shard in shards]))
    by_folder: dict[str, dict[ShardFile, _Naming]] = collections.defaultdict(dict)
    for shard in shards:
        by_folder[posixpath.dirname(shard.path)][shard] = _file_naming(shard.name)

    namings = {}
    for folder, files in by_folder.items():
        of_folder = _folder_naming(folder[len(top) :])
        kinds = {split_kind(naming.split) for naming in files.values() if naming.split}
        for shard, of_file in files.items():
            # Files keep their names when they are moved, so a folder's name outweighs theirs, unless they differ.
            folder_decides = of_folder.split and len(kinds) == 1 and kinds != {split_kind(of_folder.split)}
            if folder_decides or not of_file.split:
                namings[shard] = of_folder
            elif of_folder.split and of_folder.words > of_file.words:
                namings[shard] = of_file._replace(series=of_folder.series)
            else:
                namings[shard] = of_file
    return {shard: namings[shard] for shard in shards}


def _file_naming(name: str) -> _Naming:
    if match := TFDS_NAME.fullmatch(name):
        return _Naming(match[1], match[1])
    series = _AFTER_SERIES.sub("", name)
    if "-of-" not in name:
        series = _NUMBERING.sub("", series)
    # The word may also be in the ending, as in data.tfrecord.train.
    return _naming(series) if split_words(series) else _naming(name)._replace(series="")


def _folder_naming(folders: str) -> _Naming:
    """Return what the innermost of `folders` that is named like a split says."""
    namings = map(_naming, reversed(folders.split("/")))
    return next((naming for naming in namings if naming.split), _Naming("", ""))


def _naming(series: str) -> _Naming:
    words = split_words(series)
    if not words:
        return _Naming("", "")
    if "".join(words) == _SEPARATORS.sub("", series):  # Such as train_val, which is not val.
        return _Naming(series, series)
    return _Naming(words[-1], series)


def _split_name(naming: _Naming, others: set[_Naming]) -> str:
    """A series whose name only adds to another's, as train_aug does to train, is a split of its own."""
    if not naming.split:
        return _UNNAMED
    shorter = [other for other in others if other.split == naming.split and other.words < naming.words]
    if not shorter:
        return naming.split
    base = min(other.series for other in shorter)
    return naming.series.removeprefix(base.partition(naming.split)[0])  # A prefix that both have says nothing.
