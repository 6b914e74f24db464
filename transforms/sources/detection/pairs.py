"""Pairing images with files of annotations that are named after them. They are paired by name, never by order."""

import collections
import posixpath
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...errors import BadRow, UsageError
from ...format.splits import SplitKind, split_kind
from ...storage import Stores
from ...targets.cells import stored_name
from ..folders.names import Folders, holds_images, holds_masks, top_splits, without_holders
from ..ignoring import SourceFiles
from ..pictures import READABLE, picture_format
from ..sidecars import stem

_DEVKIT_IMAGES = "JPEGImages/"


class Files(NamedTuple):
    """Some paths, and the folder that they start from."""

    folder: str
    paths: list[str]


def find_images(annotations_folder: str, root: str | None, files: SourceFiles) -> Files:
    """List the pictures in `root`, or else in the annotations' folder, or else in one such as images beside it.

    Ignored pictures are among them, so that their annotations are known.
    """
    for folder in [root] if root else _at_and_beside(files, annotations_folder):
        paths = _without_masks([path for path in files.with_ignored(folder) if picture_format(files, folder, path)])
        if not any(
            picture_format(files, folder, path) == READABLE and not files.is_ignored(folder, path) for path in paths
        ):
            continue
        if in_devkit := [path.removeprefix(_DEVKIT_IMAGES) for path in paths if path.startswith(_DEVKIT_IMAGES)]:
            return Files(f"{folder}/{_DEVKIT_IMAGES.rstrip('/')}", in_devkit)
        return Files(folder, paths)
    raise UsageError(
        f"{root or annotations_folder} holds no readable images for the annotations. Name their folder with --root."
    )


def _at_and_beside(stores: Stores, folder: str) -> Iterator[str]:
    yield folder
    above = posixpath.dirname(folder)
    yield from (f"{above}/{name}" for name in sorted(stores.names(above)) if holds_images(name))


def _without_masks(paths: list[str]) -> list[str]:
    """Masks have the names of their images. Only where all lie in a folder such as labels, those are the images."""

    def is_mask(path: str) -> bool:
        return any(holds_masks(name) or name == "SegmentationObject" for name in path.split("/")[:-1])

    return [path for path in paths if not is_mask(path)] or paths


def named_split_kind(place: Folders) -> SplitKind | None:
    """Return the kind of split that one of some folders is named for."""
    return next(filter(None, map(split_kind, place)), None)


def place_of(path: str) -> Folders:
    """Return a file's folders, without those that only tell images from annotations."""
    return without_holders(tuple(stored_name(path).split("/")[:-1]))


def splits_by_folder(paths: list[str]) -> dict[str, str]:
    """Return the split of each image that lies in a split's folder."""
    splits = top_splits({place_of(path) for path in paths})
    return {path: splits[place[0]] for path in paths if (place := place_of(path)) and place[0] in splits}


class ImageIndex:
    """It finds images by the names of their annotations."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_name: dict[str, list[str]] = collections.defaultdict(list)
        self._places: set[Folders] = set()
        for path in paths:
            name = stored_name(posixpath.basename(path))
            for spelling in {stem(name), name}:  # Some tools keep the extension, as in a.jpg.xml.
                self._by_name[spelling].append(path)
            self._places.add(place_of(path))

    def namesakes(self, annotation: str, name: str | None = None) -> list[str]:
        """Return the closest images that are called `name`, which is by default the stem of the file `annotation`."""
        found = self._by_name.get(stored_name(name or stem(posixpath.basename(annotation))), [])
        place = place_of(annotation)
        if place in self._places:  # Then a namesake elsewhere is another picture.
            return [path for path in found if place_of(path) == place]
        kind = named_split_kind(place)
        found = [path for path in found if kind is None or named_split_kind(place_of(path)) in (kind, None)]
        closest = max((_closeness(place, place_of(path)) for path in found), default=0)
        return [path for path in found if _closeness(place, place_of(path)) == closest]


def _closeness(first: Folders, second: Folders) -> int:
    """Count the folders that two places share at their starts and at their ends."""
    return len(posixpath.commonprefix([first, second])) + len(posixpath.commonprefix([first[::-1], second[::-1]]))


def check_only_image(images: list[str]) -> None:
    """Raise BadRow if an annotation fits several `images`."""
    if len(images) > 1:
        raise BadRow("ambiguous id", f"it fits {' and '.join(images[:3])}. Rename or remove all but one.")


def check_only_annotation(annotations: list[str]) -> None:
    """Raise BadRow if an image has several `annotations`."""
    if len(annotations) > 1:
        fit = " and ".join(annotations[:3])
        raise BadRow("several annotations", f"{fit} fit the same image. Keep one, or choose with --annotations.")
