"""Telling which kind of annotations a file, a folder or a glob holds."""

import collections
import posixpath
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ... import storage
from ...errors import UsageError
from ...format.splits import SPLIT_NAMES
from ...globs import Glob
from ...image.signatures import extension
from ...messages import some
from ...options import SourceOptions
from ...storage import Stores
from ..folders.names import holds_masks
from ..ignoring import SourceFiles
from ..listing import is_clutter
from ..sidecars import stem
from ..split_lists import IMAGE_SETS, Listed, is_named_as_list, lists_among, read_split_lists
from . import coco_files, yolo, yolo_yaml
from .annotated import Annotated
from .coco import Coco
from .coco_captions import CocoCaptions
from .cvat import Cvat, is_cvat
from .file_for_each import Holdings
from .image_files import Files, find_images, splits_by_folder
from .labelme import LabelMe, is_labelme
from .voc import Voc, is_voc

FORMATS = "COCO, VOC, YOLO, LabelMe or CVAT"

_FILES_TRIED = 50  # Of each kind. A folder with more JSON files has one for each image, and is not COCO.
_JSON_FILES_TRIED = 5
_NO_LABELS = re.compile(r"(.*/)?(ImageSets/.*|(readme|licen[cs]e)[^/]*)", re.IGNORECASE)


class Found(NamedTuple):
    """Annotations of one format. Only `open` reads them all, and may find fault with them."""

    format: str
    example: str
    open: Callable[[], Annotated]
    extensions: tuple[str, ...]  # Of the files that belong to the format.
    has_objects: bool = True


class Finder:
    """It looks for annotations. `root` is the images' folder, if the user has named it."""

    def __init__(self, options: SourceOptions, root: str | None, files: SourceFiles) -> None:
        self._options, self._root, self._files = options, root, files

    def in_file(self, path: str) -> Annotated | None:
        """Return the source that a file is, or None if it may be a table."""
        folder, name = posixpath.split(path)
        if extension(path) in yolo_yaml.YAML_EXTENSIONS:
            return yolo_yaml.described_by(path, self._root, self._options, self._files)
        if extension(path) in (".names", ".labels") or name == "classes.txt":
            return self._yolo(folder, None)
        if extension(path) == ".xml" and is_cvat(self._files, path):
            return self._cvat(folder, [name])
        if extension(path) == ".xml" or (extension(path) == ".json" and is_labelme(self._files, path)):
            raise UsageError(
                f"{path} may describe one image. Give the folder of all such files, as {FORMATS} has them."
            )
        kind = coco_files.kind_of_file(self._files, path, self._options)
        if kind == "not COCO":
            return None
        if kind == "no objects":
            raise UsageError(f"{path} is a COCO file whose annotations have no boxes. Give its instances file instead.")
        reader = CocoCaptions if kind == "captions" else Coco
        return reader(path, [coco_files.CocoFile.named(folder, name)], self._root, self._options, self._files)

    def in_folder(self, folder: str, glob: Glob | None = None) -> list[Found]:
        """Return each format that the files below a folder have."""
        samples: dict[str, list[str]] = collections.defaultdict(list)
        for path in self._files.below(folder, glob):
            paths = samples[extension(path)]
            is_sample = len(paths) <= _FILES_TRIED and (
                extension(path) != ".txt" or _may_hold_labels(self._files, folder, path)
            )
            if is_sample or coco_files.is_named_like_coco(path):
                paths.append(path)
        found = (
            self._find_coco(folder, samples, "objects") or self._find_coco(folder, samples, "captions"),
            self._find_voc(folder, glob, samples),
            self._find_yolo(folder, glob, samples),
            self._find_labelme(folder, glob, samples),
            self._find_cvat(folder, samples),
        )
        return list(filter(None, found))

    def _find_coco(self, folder: str, samples: dict[str, list[str]], kind: coco_files.Kind) -> Found | None:
        names = samples[".json"]
        if len(names) > _FILES_TRIED:
            names = [name for name in names if coco_files.is_named_like_coco(name)]
        chosen = coco_files.chosen_names(self._files, folder, names, self._options, kind)
        if not chosen:
            return None

        def open_coco() -> Coco:
            reader = Coco if kind == "objects" else CocoCaptions
            coco = reader(
                folder, coco_files.with_splits(folder, chosen, self._options), self._root, self._options, self._files
            )
            if others := [name for name in names if name not in chosen and coco_files.is_of_another_kind(name)]:
                coco.advice.append(f"{some(others, 3)} would be read if given as SOURCE.")
            return coco

        return Found("COCO", storage.join(folder, chosen[0]), open_coco, (".json",), has_objects=kind == "objects")

    def _find_labelme(self, folder: str, glob: Glob | None, samples: dict[str, list[str]]) -> Found | None:
        paths = (storage.join(folder, path) for path in samples[".json"][:_JSON_FILES_TRIED])
        example = next((path for path in paths if is_labelme(self._files, path)), None)
        if not example:
            return None
        return Found(
            "LabelMe",
            example,
            lambda: LabelMe(folder, self._holdings(folder, glob, ".json"), self._options),
            (".json",),
        )

    def _find_cvat(self, folder: str, samples: dict[str, list[str]]) -> Found | None:
        few = samples[".xml"] if len(samples[".xml"]) <= _FILES_TRIED else []
        names = [name for name in few if is_cvat(self._files, storage.join(folder, name))]
        return (
            Found("CVAT", storage.join(folder, names[0]), lambda: self._cvat(folder, names), (".xml",))
            if names
            else None
        )

    def _cvat(self, folder: str, names: list[str]) -> Cvat:
        return Cvat(folder, names, find_images(folder, self._root, self._files), self._files, self._options)

    def _find_voc(self, folder: str, glob: Glob | None, samples: dict[str, list[str]]) -> Found | None:
        paths = (storage.join(folder, path) for path in samples[".xml"])
        example = next((path for path in paths if is_voc(self._files, path)), None)
        return Found("VOC", example, lambda: self._voc(folder, glob), (".xml",)) if example else None

    def _find_yolo(self, folder: str, glob: Glob | None, samples: dict[str, list[str]]) -> Found | None:
        verdicts = {path: yolo.looks_like_yolo(self._files, folder, path, self._options) for path in samples[".txt"]}
        labels = [path for path, verdict in verdicts.items() if verdict]
        if not labels or len(labels) < list(verdicts.values()).count(False):
            return None
        return Found(
            "YOLO",
            storage.join(folder, labels[0]),
            lambda: self._yolo(folder, glob),
            (".txt", *yolo_yaml.YAML_EXTENSIONS),
        )

    def _voc(self, folder: str, glob: Glob | None) -> Voc:
        return Voc(folder, self._holdings(folder, glob, ".xml"), self._options)

    def _yolo(self, folder: str, glob: Glob | None) -> yolo.Yolo:
        """A YAML file in the folder says all. One in the folder above only says what the labels mean."""
        own = [storage.join(folder, path) for path in self._files.below(folder, glob)]
        above = _files_above(folder, self._files) if holds_masks(posixpath.basename(folder)) else []
        yamls = self._yamls_among(own) or self._yamls_among(above)
        if len(yamls) > 1:
            raise UsageError(f"There are several YAML files of YOLO: {some(yamls, 3)}. Give one of them as SOURCE.")
        if (
            yamls
            and yamls[0] in own
            and not SPLIT_NAMES.isdisjoint(yolo_yaml.read_yaml(self._files, yamls[0], self._options))
        ):
            return yolo_yaml.described_by(yamls[0], self._root, self._options, self._files)

        holdings = self._holdings(folder, glob, ".txt")
        if yamls:
            return yolo_yaml.with_classes_of(yamls[0], holdings, self._options)
        names_files = list(filter(yolo.is_names_file, own)) or list(filter(yolo.is_names_file, above))
        return yolo.Yolo(folder, holdings, yolo.names_in_files(self._files, names_files, self._options), self._options)

    def _yamls_among(self, paths: list[str]) -> list[str]:
        yamls = [path for path in paths if extension(path) in yolo_yaml.YAML_EXTENSIONS]
        return [path for path in yamls if yolo_yaml.describes_dataset(self._files, path, self._options)]

    def _holdings(self, folder: str, glob: Glob | None, ending: str) -> Holdings:
        paths = list(self._files.with_ignored(folder, glob))
        annotations = Files(folder, [path for path in paths if extension(path) == ending])
        images = find_images(folder, self._root, self._files)
        kept = [path for path in paths if not self._files.is_ignored(folder, path)]
        return Holdings(annotations, images, self._files, self._lists(folder, kept, images))

    def _lists(self, folder: str, paths: list[str], images: Files) -> list[Listed]:
        """Read the lists in ImageSets, or else those such as train.txt, unless folders tell the splits."""
        lists = lists_among(paths, "Main")
        if not any(IMAGE_SETS in path for path in lists):
            image_stems = {stem(posixpath.basename(path)) for path in images.paths}
            lists = [path for path in lists if stem(posixpath.basename(path)) not in image_stems]
            lists = [] if splits_by_folder(images.paths) else lists
        return read_split_lists(self._files, folder, lists, self._options)


def _may_hold_labels(stores: Stores, folder: str, name: str) -> bool:
    if _NO_LABELS.fullmatch(name) or yolo.is_names_file(name) or is_named_as_list(name):
        return False
    path = storage.join(folder, name)
    found = stores.of(path).stat(path)
    return found is not None and found.size > 0  # An empty file tells nothing.


def _files_above(folder: str, files: SourceFiles) -> list[str]:
    above = posixpath.dirname(folder)
    names = sorted(files.names(above))
    return [f"{above}/{name}" for name in names if not (is_clutter(name) or files.matches(above, name))]


def the_only(found: Iterable[Found], folder: str) -> Annotated:
    """Open the one format that was found in `folder`."""
    first, *others = found
    if others:
        formats = " and ".join(f"{each.format} ({each.example})" for each in (first, *others))
        raise UsageError(f"{folder} has annotations as {formats}. Name one's file or folder with --annotations.")
    return first.open()
