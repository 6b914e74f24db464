"""What the rows' paths show: that they lead nowhere, and the folders in them."""

import posixpath

import pyarrow.compute as pc

from .. import storage
from ..errors import UsageError
from ..image.signatures import IMAGE_EXTENSIONS, extension
from ..messages import as_typed
from ..sources.fetch import MISSING_FILE, fault_of
from ..sources.folders.names import Folders, without_holders
from ..sources.rows import PIXELS_ADVICE, Row
from ..sources.tables.base import plain_name
from ..sources.tables.lists import has_image_extension
from ..sources.tables.pictures_in_cells import ADDRESS_NAMES
from ..storage.web.addresses import is_address
from ..targets.cells import is_run_of_numbers
from .chunk import FILENAME
from .manifest import Manifest

FIRST_ROWS = 20  # If none of these has its file, the paths are wrong.

_MOST_FOLDERS = 200_000


def check_some_exist(stores: storage.Stores, rows: list[Row]) -> None:
    """Refuse a source whose first sound rows all point at missing files."""
    if not rows or not all(
        isinstance(row.image, str) and fault_of(stores, row.root, row.image) == MISSING_FILE for row in rows
    ):
        return
    first = rows[0]
    if is_run_of_numbers(first.image):
        raise UsageError(f"The image cells hold pixels, such as {first.image[:30]!r}. Instead, {PIXELS_ADVICE}")
    advice = "Name the folder that the paths start from with --root, or another column with --image-column."
    for name, cell in first.columns.items():
        if is_address(cell) and (has_image_extension(cell) or plain_name(name) in ADDRESS_NAMES):
            advice += f" To download the pictures, add {as_typed('--image-column', name)}."
        elif isinstance(cell, str) and extension(cell) in IMAGE_EXTENSIONS and not fault_of(stores, first.root, cell):
            advice = f"The column {name!r} names files that exist. Add {as_typed('--image-column', name)}."
            break
    path = storage.join(first.root, first.image)
    if storage.is_bucket(path) and (of_access := stores.of(path).hides_missing_files(path)):
        advice += f" This bucket gives the same answer for a file that may not be read. {of_access}."
    which = "The only row points" if len(rows) == 1 else f"The first {len(rows)} rows all point"
    raise UsageError(f"{which} at missing files, such as {path}. {advice}")


def folders_in(manifest: Manifest) -> dict[str, Folders]:
    """Return the folders in the sound rows' paths, up to a limit, each with those of its steps that may mean something.

    The steps that absolute paths share are those of a machine.
    """
    folders: set[str] = set()
    for _, chunk in manifest.chunks([FILENAME], manifest.is_sound):
        paths = pc.binary_join_element_wise("", chunk.column(FILENAME), "/")  # Each now has a folder, if an empty one.
        found = pc.list_element(pc.split_pattern(paths, "/", max_splits=1, reverse=True), 0).unique()
        folders.update(folder[1:] for folder in found[: _MOST_FOLDERS - len(folders)].to_pylist())
    steps = {folder: tuple(step for step in folder.split("/") if step not in ("", ".")) for folder in folders}
    are_absolute = all(folder.startswith("/") or ":" in folder for folder in folders)
    shared = len(posixpath.commonprefix(list(steps.values()))) if are_absolute else 0
    return {folder: without_holders(place[shared:]) for folder, place in steps.items()}
