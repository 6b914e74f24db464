"""The objects in one row of a table. Its cells hold one box, or lists with an item for each box."""

import re
from typing import Any, NamedTuple

from ...errors import BadRow
from ...format.boxes import LARGEST_SHARE
from ...image.arrays import open_array
from ...json_text import parse_json
from ...targets.annotation import Drawn
from ...targets.cells import is_array, is_empty
from .annotated import BROKEN, as_flag, class_name, declared_side, numbers
from .box_columns import BoxColumns
from .shapes import upright

_NUMBER = re.compile(r"[^\s,;()\[\]]+")


class RowObjects(NamedTuple):
    """What one row says about its image."""

    drawn: list[Drawn]
    size: tuple[float, float] = (0, 0)  # The declared height and width.
    is_whole_image: bool = False  # Whether it has lists, so that no other row adds to them.


def lists_of_objects(cell: Any) -> dict[str, Any] | None:
    """Read a cell that has lists by name, as Hugging Face's datasets do, or a mapping for each object."""
    if isinstance(cell, list) and all(isinstance(each, dict) for each in cell):
        names = dict.fromkeys(name for each in cell for name in each) or ("boxes", "labels")
        return {name: [each.get(name) for each in cell] for name in names}
    return cell if isinstance(cell, dict) else None


def row_objects(
    cells: dict[str, Any], label: Any, columns: BoxColumns, decimal_comma: bool, box_format: str
) -> RowObjects:
    """Read the `columns` among a row's `cells`. Raises BadRow if one is faulty."""

    def cell(name: str | None) -> Any:
        found = _unpacked(cells[name]) if name else None
        return found.replace(",", ".") if decimal_comma and len(columns.box) > 1 and isinstance(found, str) else found

    boxes, is_list = _boxes([cell(name) for name in columns.box])
    for place, degrees in enumerate(_for_each(cell(columns.rotation), boxes) if columns.rotation else ()):
        is_in_shares = max(boxes[place]) <= LARGEST_SHARE and not box_format.startswith("rel_")
        boxes[place] = upright(
            boxes[place], f"{'rel_' * is_in_shares}{box_format}", *numbers([degrees or 0], "a rotation", 1)
        )
    properties = [_unpacked(label), cell(columns.area), cell(columns.is_crowd), cell(columns.difficult)]
    drawn = [_drawn(*each) for each in zip(boxes, *(_for_each(value, boxes) for value in properties), strict=True)]

    size = (declared_side(cell(columns.height)), declared_side(cell(columns.width)))
    return RowObjects(drawn, size, is_list)


def _drawn(box: list[float], name: Any, area: Any, is_crowd: Any, difficult: Any) -> Drawn:
    if is_empty(name):
        raise BadRow("no label", "a box has no class. Give it one, or remove it.")
    (area,) = numbers([0 if is_empty(area) else area], "an area", 1)
    return Drawn(box, class_name(name), area, as_flag(is_crowd), as_flag(difficult))


def _unpacked(cell: Any) -> Any:
    """Return a list for a cell that holds one as an array or as text."""
    if isinstance(cell, bytes) and is_array(cell):
        return open_array(cell).tolist()
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        try:
            return parse_json(cell.replace("'", '"'))
        except ValueError:
            return cell
    return cell


def _boxes(cells: list[Any]) -> tuple[list[list[float]], bool]:
    """Return the boxes in one cell or in several, and whether they were a list."""
    first = cells[0]
    if all(map(is_empty, cells)):
        return [], isinstance(first, list)
    if len(cells) == 8:
        corners = numbers(cells, "a turned box", 8)
        x, y = corners[::2], corners[1::2]
        return [[min(x), min(y), max(x), max(y)]], False
    if len(cells) == 4:
        is_list = all(isinstance(cell, list) for cell in cells) and len(set(map(len, cells))) == 1
        boxes: list[Any] = list(zip(*cells, strict=True)) if is_list else [cells]
    elif isinstance(first, str):
        is_list, boxes = False, [_NUMBER.findall(first)]
    else:
        is_list = isinstance(first, list) and isinstance(first[0], list)
        boxes = first if is_list else [first]
    return [numbers(box, "a box", 4) for box in boxes], is_list


def _for_each(cell: Any, boxes: list[list[float]]) -> list[Any]:
    """Return a value for each box, from a list of them or from one for all."""
    if not isinstance(cell, list):
        return [cell] * len(boxes)
    if len(cell) != len(boxes):
        raise BadRow(BROKEN, f"it has {len(boxes)} boxes, and {str(cell)[:100]} beside them. Give each box one.")
    return cell
