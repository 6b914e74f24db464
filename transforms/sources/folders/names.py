"""The names of folders that only say what kind of file they hold."""

import functools
import re

from ...targets.cells import stored_name

Folders = tuple[str, ...]  # The folders above a file, from the top of the source.

_IMAGES = re.compile(r"(jpe?g|png)?[ _-]?(images?|imgs?)", re.IGNORECASE)
_MASKS = re.compile(
    r"masks?|labels?|annotations?|ann|gts?|ground[ _-]?truths?|seg(mentations?(class|object)?)?|trimaps?", re.IGNORECASE
)


def holds_images(name: str) -> bool:
    """Whether a folder is named for holding the images, and so for no class."""
    return _IMAGES.fullmatch(name) is not None


def holds_masks(name: str) -> bool:
    """Whether a folder beside such a one is named for holding what is predicted."""
    return _MASKS.fullmatch(name) is not None


def without_holders(folders: Folders) -> Folders:
    """Leave out the folders that only say whether a file is an image or a mask."""
    return tuple(name for name in folders if not (holds_images(name) or holds_masks(name)))


def place_of(path: str) -> Folders:
    """Return the folders of a file, without those."""
    return _place_called(path.rpartition("/")[0])


@functools.lru_cache(1024)
def _place_called(folder: str) -> Folders:
    return without_holders(tuple(stored_name(folder).split("/"))) if folder else ()
