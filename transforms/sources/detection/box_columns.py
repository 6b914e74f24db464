"""Which columns of a table hold a box, and in which format."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ...errors import UsageError
from ...format.boxes import BoxFormat
from ...targets.cells import as_float, as_int
from ..tables.base import Names, plain_name

# For each order, the ways in which its four columns are named. Each alternative is in order of preference.
_SIZES = ("w|width", "h|height")
_NAMED_ORDERS = (
    ("xyxy", ("xmin|minx", "ymin|miny", "xmax|maxx", "ymax|maxy")),
    ("xyxy", ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")),  # The corners of a turned box.
    ("xyxy", ("x1", "y1", "x2", "y2")),
    ("xyxy", ("x0", "y0", "x1", "y1")),
    ("xyxy", ("left|xtl", "top|ytl", "right|xbr", "bottom|ybr")),
    ("center_xywh", ("xcenter|xcentre|centerx|centrex|cx|xc", "ycenter|ycentre|centery|centrey|cy|yc", *_SIZES)),
    ("xywh", ("x|xmin|x1|left", "y|ymin|y1|top", *_SIZES)),
)
_BOX_PREFIX = re.compile(r"\A(b?box|bb|bndbox|roi)(?=.)")
_WHOLE_BOX_NAMES = ("boxes", "bboxes", "box", "bbox")
_HEIGHT_NAMES, _WIDTH_NAMES = ("imageheight", "imgheight", "height"), ("imagewidth", "imgwidth", "width")
# The words in the name of a column of classes, from the surest.
_CLASS_WORDS = ("class classes cls label labels category categories species", "name names object", "type tag")
_IMAGE_WORDS = {"image", "img", "file", "filename"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")


class BoxColumns(NamedTuple):
    """The columns that describe an object. One that the table lacks is None."""

    box: Names  # Four or eight with a number each, or one with a whole box or a list of boxes.
    order: str  # What their names say. It is empty if they say nothing.
    height: str | None
    width: str | None
    name: str | None  # A column that is named like a class, for a table that has no label column.
    area: str | None
    is_crowd: str | None
    difficult: str | None
    rotation: str | None  # In degrees.

    def all(self) -> set[str]:
        """Return the name of every one."""
        return {*self.box, *filter(None, self[2:])}


def _plain(name: str) -> str:
    return re.sub(r"[-./]", "", plain_name(name))


def named_box(names: Sequence[str]) -> tuple[Names, str] | None:
    """Return the columns whose names say that they hold a box, with its order. None if there are none."""
    # A name such as bbox_width wins over width, which is then the image's.
    by_name = {_BOX_PREFIX.sub("", _plain(name)): name for name in sorted(names, key=lambda name: len(_plain(name)))}
    for order, choices in _NAMED_ORDERS:
        found = [next((by_name[name] for name in choice.split("|") if name in by_name), None) for choice in choices]
        if None not in found:
            return tuple(filter(None, found)), order
    if whole := _first_named(names, _WHOLE_BOX_NAMES):
        # torchvision has made boxes mean xyxy. A bbox is COCO's xywh about as often as not.
        return (whole,), "xyxy" if _plain(whole) == "boxes" else ""
    return None


def find_columns(table: str, cells: dict[str, object], has_label: bool, box_format: str | None) -> BoxColumns:
    """Choose among the `cells` of one row. A box whose columns have no telling names needs a stated `box_format`."""
    names = list(cells)
    box, order = named_box(names) or ((), "")
    if box_format and BoxFormat.named(box_format).order == "yxyx":
        box = tuple(name for name in names if name in box)  # Names that put x first cannot be trusted then.
    others = [name for name in names if name not in box]
    height, width = _first_named(others, _HEIGHT_NAMES), _first_named(others, _WIDTH_NAMES)
    if not box and box_format:
        box = tuple(name for name in others if name not in (height, width) and as_float(cells[name]) is not None)
    if len(box) not in (1, 4, 8) or (len(box) == 8 and not order):
        raise UsageError(
            f"{table} has no columns for a box, among {', '.join(names) or 'none but the image and the label'}. "
            "Call them xmin, ymin, xmax and ymax with --columns, or state the order of four numbers with --box-format."
        )
    if angle := _first_named(others, ("angle", "theta")):
        raise UsageError(
            f"{table} has turned boxes, and the unit of {angle!r} is not known. Give it in degrees, as rotation."
        )
    return BoxColumns(
        box=box,
        order=order,
        height=height,
        width=width,
        name=None if has_label else class_column({name: cells[name] for name in others}),
        area=_first_named(others, ("area",)),
        is_crowd=_first_named(others, ("iscrowd", "isgroupof")),
        difficult=_first_named(others, ("difficult",)),
        rotation=_first_named(others, ("rotation",)),
    )


def class_column(cells: dict[str, object]) -> str | None:
    """Return the column that is most surely named for the objects' classes. A name says more than an id."""
    words = {name: {word.lower() for word in _WORD.findall(name)} for name in cells}
    for class_words in map(str.split, _CLASS_WORDS):
        found = [name for name in cells if words[name] & set(class_words) and not words[name] & _IMAGE_WORDS]
        if found:
            return min(found, key=lambda name: as_int(cells[name]) is not None)
    return None


def _first_named(names: Sequence[str], wanted: Names) -> str | None:
    return next((name for plain in wanted for name in names if _plain(name) == plain), None)


def names_without_header(table: str, guessed: Names, rows: list[Sequence[str]]) -> tuple[Names, bool]:
    """Name the columns of a table that has no header, from its first `rows`. Also say whether that is a guess.

    The box is the run of four numbers. Two more numbers are the width and height, and one more is the class.
    """
    names = [name if name in ("path", "split", "") else f"column_{place + 1}" for place, name in enumerate(guessed)]
    columns = {place: [row[place].strip() for row in rows if row[place].strip()] for place in range(len(names))}
    free = [place for place, name in enumerate(names) if name.startswith("column_") and columns[place]]
    numeric = [place for place in free if _mostly_numbers(columns[place])]
    label = [place for place in free if place not in numeric]
    is_guess = not label and len(numeric) in (5, 7)
    if is_guess:
        ends = (numeric[-5], numeric[-1])
        label = [min(ends, key=lambda place: _unlike_ids(columns[place]))]
        numeric.remove(label[0])
    if len(numeric) not in (4, 6) or len(label) > 1:
        raise UsageError(
            f"{table} has no header, and its columns are not plainly a path, a box and a class. "
            "Name them, as in --columns path,xmin,ymin,xmax,ymax,label."
        )
    if len(numeric) == 6:
        parted_at = [cut for cut in (2, 4) if numeric[cut] - numeric[cut - 1] > 1]
        is_guess = is_guess or not parted_at
        if parted_at != [4]:
            numeric = [*numeric[2:], *numeric[:2]]
    named = zip(numeric, ("xmin", "ymin", "xmax", "ymax", "width", "height"), strict=False)
    for place, name in (*named, *zip(label, ["label"], strict=False)):
        names[place] = name
    return tuple(names), is_guess


def _mostly_numbers(cells: list[str]) -> bool:
    return sum(as_float(cell) is not None for cell in cells) > len(cells) / 2


def _unlike_ids(cells: list[str]) -> tuple[bool, int]:
    """Class ids are whole numbers, and smaller than coordinates."""
    ids = [as_int(cell) for cell in cells]
    return None in ids, max(id or 0 for id in ids)
