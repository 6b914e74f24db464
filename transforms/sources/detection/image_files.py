"""Finding the images of files of annotations that are named after them."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from ...errors import UsageError
from ...storage import Stores
from ..folders.names import holds_images, holds_masks, place_of
from ..ignoring import SourceFiles
from ..pictures import READABLE, picture_format
from ..split_names import splits_of_places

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
        return any(holds_masks(name) for name in path.split("/")[:-1])

    return [path for path in paths if not is_mask(path)] or paths


def splits_by_folder(paths: list[str]) -> dict[str, str]:
    """Return the split of each image that lies in a split's folder."""
    splits = splits_of_places(set(map(place_of, paths)))
    return {path: splits[place_of(path)].split for path in paths} if splits else {}
