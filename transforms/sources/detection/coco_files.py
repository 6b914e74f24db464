"""Which JSON files are COCO's, which split each is, and where its images lie."""

import contextlib
import posixpath
import re
from collections.abc import Generator
from typing import Any, Literal, NamedTuple

from ... import storage, text
from ...errors import UsageError
from ...format.splits import DEFAULT_SPLIT, SPLIT_NAMES, split_kind
from ...options import SourceOptions
from ...storage import Stores
from ...storage.web.addresses import is_address
from ..fetch import fault_of
from ..sidecars import stem
from ..split_names import split_named_in, splits_of_files
from ..tables.json_stream import items_of_lists, json_faults

_LISTS = ("images", "annotations", "categories")
_HEAD_BYTES = 1 << 16
_BLOCK_SIZE = 1 << 15
_POLYGONS = re.compile(r'"segmentation":\s*\[(?:\s*\[[^]]*+\]\s*,?)++\s*\]')
_HAS_COCO_LIST = re.compile(rb'\s*\{.*?"(images|annotations|categories|licenses)"\s*:\s*\[', re.DOTALL)
_HAS_COCO_KEY = re.compile(rb'"(file_name|category_id|licenses)"')
_INSTANCES = re.compile(r"instances_.*\.json", re.IGNORECASE)
_OTHER_KINDS = re.compile(r"(person_keypoints|captions|panoptic|stuff|image_info)_")
_KIND = re.compile(r"(instances|person_keypoints|image_info|captions)_")
_IMAGE_FOLDERS = ("images", "JPEGImages", "imgs", "img", "data")

Kind = Literal["objects", "captions", "no objects", "not COCO"]


class CocoFile(NamedTuple):
    """One file of annotations. Its split is None if nothing names one."""

    path: str
    split: str | None

    @classmethod
    def named(cls, folder: str, name: str) -> "CocoFile":
        """Take the split from the path `name`, or else from a `folder` that is called nothing more."""
        above = posixpath.basename(folder)
        split = split_named_in(name) or (above if above.lower() in SPLIT_NAMES else None)
        return cls(storage.join(folder, name), split)


def read_items(
    stores: Stores, path: str, encoding: str, options: SourceOptions, with_polygons: bool = False
) -> Generator[tuple[str, Any], None, None]:
    """Yield each image, annotation and category of a file, after the name of its list."""
    with text.open_text(stores, path, encoding) as file, json_faults(path):
        blocks = iter(lambda: file.read(_BLOCK_SIZE), "")
        if not with_polygons:  # They are most of the file, and to parse them takes most of the time.
            blocks = (_POLYGONS.sub('"segmentation":[[]]', block) for block in blocks)
        yield from items_of_lists(blocks, _LISTS, path, options.max_row_bytes)


def is_named_like_coco(path: str) -> bool:
    """Whether a file's name alone says that it lists instances."""
    return bool(_INSTANCES.fullmatch(posixpath.basename(path))) or path.endswith(".coco.json")


def is_of_another_kind(path: str) -> bool:
    """Whether a file is named as COCO's captions or keypoints are."""
    return posixpath.basename(path).startswith(("captions_", "person_keypoints_"))


def kind_of_file(stores: Stores, path: str, options: SourceOptions) -> Kind:
    """Tell COCO's files of objects from its others. A manifest may have one of its lists, but not two."""
    firsts = _first_items(stores, path, options)
    image, annotation = firsts.get("images"), firsts.get("annotations")
    has_categories = "name" in firsts.get("categories", ())
    if image is None or "id" not in image or not (has_categories or "image_id" in (annotation or ())):
        return "not COCO"
    if annotation is None or "bbox" in annotation or "segmentation" in annotation:
        return "objects"
    return "captions" if "caption" in annotation else "no objects"


def _first_items(stores: Stores, path: str, options: SourceOptions) -> dict[str, dict[str, Any]]:
    """Return the first item of each list, as far as the first image and the first annotation."""
    firsts: dict[str, dict[str, Any]] = {}
    if not _HAS_COCO_LIST.match(_head(stores, path)):
        return firsts
    encoding = text.find_encoding(stores, path, options.encoding).name
    with contextlib.closing(read_items(stores, path, encoding, options)) as items:
        for name, item in items:
            firsts.setdefault(name, item if isinstance(item, dict) else {})
            if "images" in firsts and "annotations" in firsts:
                break
    return firsts


def chosen_names(stores: Stores, folder: str, names: list[str], options: SourceOptions, kind: Kind) -> list[str]:
    """Return those of the JSON files `names` that are of one kind. Instances come before all other kinds."""
    if any(_INSTANCES.fullmatch(posixpath.basename(name)) for name in names):
        names = [name for name in names if not _OTHER_KINDS.match(posixpath.basename(name))]
    return [
        name
        for name in names
        if (is_named_like_coco(name) and kind == "objects")
        or _may_hold(kind, stores, storage.join(folder, name), options)
    ]


def _may_hold(kind: Kind, stores: Stores, path: str, options: SourceOptions) -> bool:
    try:
        return kind_of_file(stores, path, options) == kind
    except UsageError:  # If it starts as COCO's files do, its fault is reported when it is read.
        return _HAS_COCO_KEY.search(_head(stores, path)) is not None


def _head(stores: Stores, path: str) -> bytes:
    """Return a file's start, without what UTF-16 or a byte order mark adds to it."""
    with stores.open(path) as file:
        return file.read(_HEAD_BYTES).translate(None, b"\0\xef\xbb\xbf\xff\xfe")


def with_splits(folder: str, names: list[str], options: SourceOptions) -> list[CocoFile]:
    """Return the files `names`, each with its split."""
    files = [CocoFile.named(folder, name) for name in names]
    has_held_out_split = any(split_kind(file.split or DEFAULT_SPLIT) != "train" for file in files)
    if options.pools_all_splits or not has_held_out_split:
        return files
    named = {file.path: file.split or _own_split(file.path) for file in files}
    return list(map(CocoFile, named, splits_of_files(named, folder)))


def _own_split(path: str) -> str | None:
    """Beside other splits, instances_minival.json is one too."""
    name = posixpath.basename(path)
    return _KIND.sub("", stem(name)) if _INSTANCES.fullmatch(name) else None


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


def folder_with_most(stores: Stores, folders: list[str], names: list[str]) -> tuple[str | None, int]:
    """Return the first of `folders` that has the most of the files `names`, if any has one, and how many it has."""
    best, most = None, 0
    for folder in dict.fromkeys(folders):
        if most < len(names) and stores.is_folder(folder):
            count = sum(not (is_address(name) or fault_of(stores, folder, name)) for name in names)
            if count > most:
                best, most = folder, count
    return best, most
