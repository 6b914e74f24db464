"""Text files that list the images of each split, as VOC's ImageSets and Darknet's train.txt do."""

import itertools
import posixpath
import re
from collections.abc import Iterable
from typing import NamedTuple

from .. import storage, text
from ..format.splits import DEFAULT_SPLIT, split_kind
from ..image.signatures import IMAGE_EXTENSIONS, extension
from ..options import SourceOptions
from ..storage import Stores
from ..targets.cells import stored_name
from .sidecars import stem
from .split_names import plain_split

IMAGE_SETS = "ImageSets/"

_CLASS_LINE = re.compile(r".*\s(-1|0|1)")
_MORE_COLUMNS = re.compile(r"(?:[0-9]++-?\s++){2,}+")  # Two numbers or more, at the start of a line that is reversed.


class Listed(NamedTuple):
    """One line of a list."""

    path: str  # The image's, without its extension. It may start anywhere.
    split: str
    list_path: str
    key: str  # The path from the source's folder. A list speaks of what lies below the folder that holds its ImageSets.
    has_more: bool  # Whether numbers follow the path.


def lists_among(paths: Iterable[str], task: str) -> list[str]:
    """Return the lists in ImageSets that are for `task`, such as Main, or else the files that are called as splits."""
    texts = [path for path in paths if extension(path) == ".txt"]
    for_the_task = [path for path in texts if re.fullmatch(f"(.*/)?{IMAGE_SETS}({task}/)?[^/]+", path)]
    return for_the_task or [path for path in texts if IMAGE_SETS not in path and is_named_as_list(path)]


def is_named_as_list(path: str) -> bool:
    """Whether a file is called train.txt, test_list.txt or the like."""
    return extension(path) == ".txt" and plain_split(stem(posixpath.basename(path))) is not None


def unlisted_advice(images: list[str]) -> str:
    """Say that some images are in no list."""
    return (
        f"{len(images):,} of the images are in no split's list, such as {images[0]}. They are left out. "
        "To use every image, add --split with --split-from all."
    )


def list_lines(stores: Stores, path: str, options: SourceOptions) -> list[str]:
    """Return the paths or ids in a list, with forward slashes."""
    lines = text.lines(stores, path, text.find_encoding(stores, path, options.encoding).name, options.max_row_bytes)
    return [line.strip().replace("\\", "/") for line in lines if line.strip()]


def read_split_lists(stores: Stores, folder: str, names: list[str], options: SourceOptions) -> list[Listed]:
    """Read the lists `names` below `folder`."""
    in_one_folder = (list(group) for _, group in itertools.groupby(names, posixpath.dirname))
    return [listed for group in in_one_folder for listed in _read_siblings(stores, folder, group, options)]


def _read_siblings(stores: Stores, folder: str, names: list[str], options: SourceOptions) -> list[Listed]:
    """The lists of single classes are left out, and trainval beside its halves."""
    lists = {}
    below, _, _ = names[0].rpartition(IMAGE_SETS)
    for name in names:
        split, path = stem(posixpath.basename(name)), storage.join(folder, name)
        lines = list_lines(stores, path, options)
        is_of_one_class = "_" in split and all(map(_CLASS_LINE.fullmatch, lines))
        if lines and not is_of_one_class:
            word = plain_split(split)
            lists[word if word and word not in lists and not re.search(r"\d", split) else split] = (path, lines)
    if any(split_kind(split) for split in lists):
        lists = {split: content for split, content in lists.items() if split_kind(split)}
    elif len(lists) == 1:
        lists = {DEFAULT_SPLIT: next(iter(lists.values()))}
    if "train" in lists and any(split_kind(split) == "validation" for split in lists):
        lists = {split: content for split, content in lists.items() if split not in ("trainval", "train_val")}
    return [
        Listed(image := _without_extension(line), split, path, below + image, _first_column(line) != line)
        for split, (path, lines) in lists.items()
        for line in lines
    ]


def _first_column(line: str) -> str:
    """A search for the numbers at its end would take time as the square of the line's length."""
    numbers = _MORE_COLUMNS.match(line[::-1])
    return line[: -numbers.end()] if numbers else line


def _without_extension(line: str) -> str:
    path = _first_column(line).removeprefix("./")
    return stored_name(stem(path) if extension(path) in IMAGE_EXTENSIONS or path.endswith(".xml") else path)
