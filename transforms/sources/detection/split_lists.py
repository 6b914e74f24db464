"""Text files that list the images of each split, as VOC's ImageSets and Darknet's train.txt do."""

import posixpath
import re
from typing import NamedTuple

from ... import storage, text
from ...format.splits import DEFAULT_SPLIT, split_kind
from ...image.signatures import IMAGE_EXTENSIONS, extension
from ...options import SourceOptions
from ...storage import Stores
from ...targets.cells import stored_name
from ..sidecars import stem

_CLASS_LINE = re.compile(r".*\s(-1|0|1)")
_MORE_COLUMNS = re.compile(r"(\s+-?[0-9]+){2,}\Z")


class Listed(NamedTuple):
    """One line of a list."""

    path: str  # The image's, without its extension. It may start anywhere.
    split: str
    list_path: str


def list_lines(stores: Stores, path: str, options: SourceOptions) -> list[str]:
    """Return the paths or ids in a list, with forward slashes."""
    lines = text.lines(stores, path, text.find_encoding(stores, path, options.encoding).name, options.max_row_bytes)
    return [line.strip().replace("\\", "/") for line in lines if line.strip()]


def read_split_lists(stores: Stores, folder: str, names: list[str], options: SourceOptions) -> list[Listed]:
    """Read the lists `names` in one folder. Those of single classes are left out, and trainval beside its halves."""
    lists = {}
    for name in names:
        split, path = stem(posixpath.basename(name)), storage.join(folder, name)
        lines = list_lines(stores, path, options)
        is_of_one_class = "_" in split and all(map(_CLASS_LINE.fullmatch, lines))
        if lines and not is_of_one_class:
            lists[split] = (path, lines)
    if any(split_kind(split) for split in lists):
        lists = {split: content for split, content in lists.items() if split_kind(split)}
    elif len(lists) == 1:
        lists = {DEFAULT_SPLIT: next(iter(lists.values()))}
    if "train" in lists and any(split_kind(split) == "validation" for split in lists):
        lists = {split: content for split, content in lists.items() if split not in ("trainval", "train_val")}
    return [Listed(_without_extension(line), split, path) for split, (path, lines) in lists.items() for line in lines]


def _without_extension(line: str) -> str:
    path = _MORE_COLUMNS.sub("", line).removeprefix("./")
    return stored_name(stem(path) if extension(path) in IMAGE_EXTENSIONS or path.endswith(".xml") else path)
