"""Telling by the cells of a table's first row which of its columns hold pictures."""

import re
from collections.abc import Callable
from typing import Any

from ... import storage
from ...image.signatures import PICTURE
from ...storage.web.addresses import is_address
from ...targets.cells import as_word, is_array
from ..sidecars import stem
from .lists import has_image_extension

ADDRESS_NAMES = ("imageurl", "imgurl", "url")  # Such a column is the picture only where there is no other.

_OF_MASKS = re.compile(r"mask|seg|annot|label|truth|gt|target", re.IGNORECASE)
_MOST_IDS_TRIED = 4


def holds_a_picture(cell: Any) -> bool:
    """Whether a cell has the bytes of an image file, bare or as Hugging Face wraps them."""
    content = cell.get("bytes") if isinstance(cell, dict) else cell
    return isinstance(content, bytes) and PICTURE.match(content) is not None


def picture_column(
    cells: dict[str, Any], by_name: list[str], of_addresses: list[str], names_a_file: Callable[[str], bool]
) -> str | None:
    """Choose the image's column. `by_name` and `of_addresses` are those that are called as one, from the likeliest."""
    on_the_web = [name for name, cell in cells.items() if name not in by_name and is_address(_start_of(cell))]
    chosen = _column_at_hand({name: cells[name] for name in cells if name not in on_the_web}, by_name, names_a_file)
    if not (of_addresses or on_the_web):
        return chosen
    if chosen and not (_is_an_id(chosen, cells[chosen]) and _finds_nothing(cells[chosen], names_a_file)):
        return chosen
    pictures = [name for name in on_the_web if has_image_extension(as_word(cells[name]))]
    pictures = [name for name in pictures if not _OF_MASKS.search(name)]
    return next(iter(of_addresses or (pictures if len(pictures) == 1 else [])), chosen)


def _start_of(cell: Any) -> str:
    return cell.lstrip()[:16] if isinstance(cell, str) else ""


def _finds_nothing(cell: Any, names_a_file: Callable[[str], bool]) -> bool:
    return not isinstance(cell, bytes | dict) and not names_a_file(as_word(cell))


def _column_at_hand(cells: dict[str, Any], by_name: list[str], names_a_file: Callable[[str], bool]) -> str | None:
    with_pixels = [name for name in by_name if holds_a_picture(cells[name]) or _holds_an_array(cells[name])]
    if with_pixels or (by_name and not _is_an_id(by_name[0], cells[by_name[0]])):
        return (with_pixels or by_name)[0]
    others = {name: cell for name, cell in cells.items() if name not in by_name and not _OF_MASKS.search(name)}
    paths = [name for name, cell in others.items() if _is_a_path(cell)]
    if by_name:  # An id may be only the row's number, and then finds another row's picture.
        id = as_word(cells[by_name[0]])
        is_of_the_id = [name for name in paths if stem(cells[name]).endswith(id) and names_a_file(id)]
        paths = [name for name in paths if name not in is_of_the_id and names_a_file(cells[name])]
    found = [name for name, cell in others.items() if holds_a_picture(cell)] or paths
    if not (found or by_name):
        found = [name for name in list(others)[:_MOST_IDS_TRIED] if names_a_file(as_word(cells[name])[:255])]
    return found[0] if len(found) == 1 else next(iter(by_name), None)


def mask_column(cells: dict[str, Any]) -> str | None:
    """Return the one column that holds a picture and is called as what is predicted."""
    found = [name for name, cell in cells.items() if _OF_MASKS.search(name) and holds_a_picture(cell)]
    return found[0] if len(found) == 1 else None


def _holds_an_array(cell: Any) -> bool:
    return isinstance(cell, bytes) and is_array(cell)


def _is_an_id(name: str, cell: Any) -> bool:
    return name.strip().lower().endswith("id") and not has_image_extension(as_word(cell))


def _is_a_path(cell: Any) -> bool:
    if not isinstance(cell, str) or is_array(cell):
        return False
    return has_image_extension(cell) and not storage.why_not_read(cell.strip())
