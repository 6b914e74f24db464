"""Which JSON files are COCO's, which split each is, and where its images lie."""

import contextlib
import posixpath
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ... import storage, text
from ...errors import UsageError
from ...format.splits import DEFAULT_SPLIT, SPLIT_NAMES, split_kind, split_named_in
from ...options import SourceOptions
from ..fetch import fault_of
from ..json_stream import items_of_lists, json_faults
from ..sidecars import stem

_LISTS = ("images", "annotations", "categories")
_HEAD_BYTES = 1 << 16
_HAS_COCO_LIST = re.compile(rb'\s*\{.*?"(images|annotations|categories|licenses)"\s*:\s*\[', re.DOTALL)
_INSTANCES = re.compile(r"instances_.*\.json", re.IGNORECASE)
_KIND = re.compile(r"(instances|person_keypoints|image_info)_")
_IMAGE_FOLDERS = ("images", "JPEGImages", "imgs", "img", "data")


class CocoFile(NamedTuple):
    """One file of annotations. Its split is None if nothing names one."""

    path: str
    split: str | None


def read_items(path: str, options: SourceOptions) -> Iterator[tuple[str, Any]]:
    """Yield each image, annotation and category of a file, after the name of its list."""
    with text.open_text(path, text.find_encoding(path, options.encoding).name) as file, json_faults(path):
        yield from items_of_lists(file, _LISTS, path, options.max_row_bytes)


def is_named_like_coco(path: str) -> bool:
    """Whether a file's name alone says that it lists instances."""
    return bool(_INSTANCES.fullmatch(posixpath.basename(path))) or path.endswith(".coco.json")


def is_coco(path: str, options: SourceOptions) -> bool:
    """Whether a file has COCO's form. A manifest may have one of its lists, but not two."""
    firsts = _first_items(path, options)
    if "images" not in firsts:
        return "name" in firsts.get("categories", ()) or "bbox" in firsts.get("annotations", ())
    return "id" in firsts["images"] and ("categories" in firsts or "image_id" in firsts.get("annotations", ()))


def has_boxes(path: str, options: SourceOptions) -> bool:
    """Whether a COCO file is about objects, and not about captions or the like. One with no annotations may be."""
    first = _first_items(path, options).get("annotations")
    return first is None or "bbox" in first or "segmentation" in first


def _first_items(path: str, options: SourceOptions) -> dict[str, dict[str, Any]]:
    """Return the first item of each list, as far as the first image and the first annotation."""
    with storage.store(path).open(path) as file:
        head = file.read(_HEAD_BYTES).translate(None, b"\0\xef\xbb\xbf\xff\xfe")
    firsts: dict[str, dict[str, Any]] = {}
    if not _HAS_COCO_LIST.match(head):
        return firsts
    with contextlib.closing(read_items(path, options)) as items:  # type: ignore[type-var]
        for name, item in items:
            firsts.setdefault(name, item if isinstance(item, dict) else {})
            if "images" in firsts and "annotations" in firsts:
                break
    return firsts


def chosen_files(folder: str, names: list[str], options: SourceOptions) -> list[CocoFile]:
    """Return those of the JSON files `names` that hold objects, with their splits. Instances beat other kinds."""
    chosen = [name for name in names if is_named_like_coco(name)]
    if not any(_INSTANCES.fullmatch(posixpath.basename(name)) for name in chosen):
        paths = {name: storage.join(folder, name) for name in names if name not in chosen}
        chosen += [name for name, path in paths.items() if is_coco(path, options) and has_boxes(path, options)]
    files = [CocoFile(storage.join(folder, name), _split_of(folder, name)) for name in sorted(chosen)]

    kinds = {split_kind(file.split or DEFAULT_SPLIT) for file in files}
    unnamed = [file.path for file in files if file.split is None]
    if unnamed and kinds != {"train"} and not options.split:
        raise UsageError(
            f"{folder} has COCO files that are named for splits, and {unnamed[0]}. "
            "Rename that, or choose the files with a quoted glob."
        )
    return files


def _split_of(folder: str, name: str) -> str | None:
    above = posixpath.basename(folder)
    return split_named_in(name) or (above if above.lower() in SPLIT_NAMES else None)


def image_folders(file: CocoFile, root: str | None) -> list[str]:
    """List the folders in which a file's images may lie. Those of its split come first, as names recur in others."""
    folder = posixpath.dirname(file.path)
    starts = [root] if root else [folder, posixpath.dirname(folder)]
    subsets = [_KIND.sub("", stem(posixpath.basename(file.path)))]
    if file.split:
        subsets += [file.split, *sorted(name for name in SPLIT_NAMES if split_kind(name) == split_kind(file.split))]
    own = [place for subset in subsets for place in (f"{subset}/images", f"images/{subset}", subset)]
    below = [f"{start}/{place}" for start in starts for place in own]
    shared = [f"{start}/{place}".removesuffix("/") for start in starts for place in ("", *_IMAGE_FOLDERS)]
    if (
        posixpath.basename(folder) == file.split and not root
    ):  # As Roboflow exports it, with the images beside the file.
        return [folder, *below, *shared]
    return [*below, *shared]


def folder_with_most(folders: list[str], names: list[str]) -> tuple[str | None, int]:
    """Return the first of `folders` that has the most of the files `names`, if any has one, and how many it has."""
    best, most = None, 0
    for folder in dict.fromkeys(folders):
        if most < len(names) and storage.is_folder(folder):
            count = sum(not fault_of(folder, name) for name in names)
            if count > most:
                best, most = folder, count
    return best, most
