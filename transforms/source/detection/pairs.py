"""Pairing images with files of annotations that are named after them. They are paired by name, never by order."""

import collections
import posixpath
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ... import storage
from ...errors import BadRow, UsageError
from ...format.splits import SplitKind, split_kind
from ...image.signatures import IMAGE_EXTENSIONS, extension
from ...targets.cells import stored_name
from ..folder_names import Folders, holds_images, holds_masks, top_splits, without_holders
from ..listing import visible_files
from ..sidecars import stem

_DEVKIT_IMAGES = "JPEGImages/"


class Files(NamedTuple):
    """Some paths, and the folder that they start from."""

    folder: str
    paths: list[str]


def find_images(annotations_folder: str, root: str | None, out: str | None) -> Files:
    """List the images in `root`, or else in the annotations' folder, or else in one such as images beside it."""
    for folder in [root] if root else _at_and_beside(annotations_folder):
        paths = _without_masks([path for path in visible_files(folder, None, out) if is_image(path)])
        if in_devkit := [path.removeprefix(_DEVKIT_IMAGES) for path in paths if path.startswith(_DEVKIT_IMAGES)]:
            return Files(f"{folder}/{_DEVKIT_IMAGES.rstrip('/')}", in_devkit)
        if paths:
            return Files(folder, paths)
    raise UsageError(
        f"{root or annotations_folder} holds no images for the annotations. Name their folder with --root."
    )


def _at_and_beside(folder: str) -> Iterator[str]:
    yield folder
    above = posixpath.dirname(folder)
    yield from (f"{above}/{name}" for name in sorted(storage.store(above).names(above)) if holds_images(name))


def is_image(path: str) -> bool:
    """Whether a file is named as an image is."""
    return extension(path) in IMAGE_EXTENSIONS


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
            self._by_name[stem(name)].append(path)
            self._by_name[name].append(path)  # Some tools keep the extension, as in a.jpg.xml.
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
