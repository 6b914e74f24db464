"""Listing a folder as a person would see it."""

import re
from collections.abc import Iterator

from ..globs import Glob
from ..storage import Stores

_CLUTTER = re.compile(r"(?:^|/)(?:\.|__MACOSX/|@eaDir/|(?:thumbs\.db|desktop\.ini)$)", re.IGNORECASE)


def is_clutter(path: str) -> bool:
    """Whether a file is hidden, or is one that a system leaves in every folder."""
    return _CLUTTER.search(path) is not None


def visible_files(stores: Stores, folder: str, glob: Glob | None = None, skip: str | None = None) -> Iterator[str]:
    """Yield the sorted paths below `folder` that match `glob`, but for hidden files and those below `skip`."""
    store = stores.of(folder)
    paths = store.matching(folder, glob, skip) if glob else store.walk(folder, skip)
    yield from (path for path in paths if not is_clutter(path))
