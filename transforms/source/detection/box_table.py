"""Tables with a row for each box, and rows from Python or JSON that each have a list of boxes."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from ...errors import BadRow, UsageError
from ...format.classes import MOST_CLASSES, as_the_labels_need
from ...image.arrays import open_array
from ...messages import some
from ...options import SourceOptions
from ...targets.annotation import Annotation, Drawn
from ...targets.cells import as_int, as_name, is_array, is_empty
from ..delimited import Delimited
from ..rows import Row
from ..tables import Table
from .annotated import BROKEN, Annotated, as_flag, declared_side, numbers, with_fault
from .box_columns import BoxColumns, find_columns, names_without_header
from .groups import Groups, temporary_groups

_ONLY_CLASS = "object"
_ROWS_LOOKED_AT = 200
_NUMBER = re.compile(r"[^\s,;()\[\]]+")
_MOST_RELATIVE = 1.5  # No table in pixels keeps all its boxes within so few.


class BoxTables(Annotated):
    """Any tables whose rows hold boxes. The rows of one image need not follow one another."""

    def __init__(self, tables: list[Table], options: SourceOptions) -> None:
        super().__init__(tables[0].name, options)
        self._tables = tables
        self.typed, self.decimal_comma = tables[0].typed, tables[0].decimal_comma
        self._classes: set[str] = set()
        self._largest_number = 0.0

    def rows(self) -> Iterator[Row]:
        return self.annotated_rows()  # The tables apply --pattern themselves.

    def annotated_rows(self) -> Iterator[Row]:
        with temporary_groups(self.name) as groups:
            for number, table in enumerate(self._tables):
                self._gather(table, groups, str(number))
            names = self._class_names()
            varying = self._columns_of_objects(groups)
            for group in groups:
                yield self._image_row([_Line(*line) for line in group], names, varying)

    def _gather(self, table: Table, groups: Groups, table_key: str) -> None:
        if isinstance(table, Delimited) and not table.has_header:
            self._name_columns(table)
        found: dict[tuple[str, ...], BoxColumns] = {}  # By a row's keys, which may differ in JSON.
        for number, row in enumerate(table.rows()):
            row = row._replace(columns=_flattened(row.columns))
            drawn: list[Drawn] = []
            size, order = (0.0, 0.0), ""
            if not row.problem:
                keys = tuple(row.columns)
                found[keys] = columns = found.get(keys) or self._choose_columns(table, row)
                order = self._order_of(table, columns)
                try:
                    drawn, size = self._objects(row, columns)
                except BadRow as fault:
                    row = with_fault(row, fault, table.name)
                others = {name: cell for name, cell in row.columns.items() if name not in columns.all()}
                row = row._replace(columns=others, targets={k: v for k, v in row.targets.items() if k != "label"})
            key = f"{table_key} {row.filename}" if row.filename else f"{table_key}#{number}"
            groups.add(key, (tuple(row), list(map(tuple, drawn)), size, order))
        self.chosen = table.chosen | self.chosen
        for warning in table.warnings:
            self.warn(warning)

    def _name_columns(self, table: Delimited) -> None:
        lines = itertools.islice(table.lines(), _ROWS_LOOKED_AT)
        rows = [cells for names, cells in lines if names]
        if not rows:
            return
        names, is_guess = names_without_header(table.name, table.dialect.names, rows)
        table.dialect = table.dialect._replace(names=names)
        if is_guess:
            self.warn(
                f"{table.name} has no header, and its columns are taken as {','.join(names)}. "
                "If that is wrong, name them with --columns."
            )

    def _choose_columns(self, table: Table, row: Row) -> BoxColumns:
        has_label = "label" in table.chosen or self.options.label_column == "none"
        columns = find_columns(table.name, row.columns, has_label, self.options.box_format)
        self.chosen["box"] = ", ".join(columns.box)
        if columns.name:
            self.chosen["label"] = columns.name
        elif not has_label:
            self.warn(
                f"{table.name} has no label column, so every box is of the class {_ONLY_CLASS!r}. "
                "If a column has the classes, name it with --label-column."
            )
        return columns

    def _order_of(self, table: Table, columns: BoxColumns) -> str:
        """torchvision has made boxes mean xyxy. A bbox is COCO's xywh about as often as not."""
        if order := self.options.box_format or columns.order:
            return order
        if "boxes" in columns.box[0].lower():
            return "xyxy"
        raise UsageError(
            f"{table.name}: the column {columns.box[0]!r} does not say what its four numbers are. "
            "Add --box-format xywh, xyxy, yxyx or center_xywh, with rel_ in front if they are shares of the sides."
        )

    def _objects(self, row: Row, columns: BoxColumns) -> tuple[list[Drawn], tuple[float, float]]:
        """Return the objects in one row, and the size that it declares."""
        cells = {name: _unpacked(cell) for name, cell in row.columns.items() if name in columns.all()}
        boxes = _boxes([cells[name] for name in columns.box])
        label = cells[columns.name] if columns.name else _unpacked(row.targets.get("label", _ONLY_CLASS))
        lists = [label, *(cells.get(name or "") for name in (columns.area, columns.is_crowd, columns.difficult))]
        drawn = []
        for box, name, area, is_crowd, difficult in zip(boxes, *(_each(cell, boxes) for cell in lists), strict=True):
            if is_empty(name):
                raise BadRow("no label", "a box has no class. Give it one, or remove it.")
            (area,) = numbers([0 if is_empty(area) else area], "an area", 1)
            drawn.append(Drawn(box, as_name(name), area, as_flag(is_crowd), as_flag(difficult)))
            self._largest_number = max(self._largest_number, *box)
            if len(self._classes) <= MOST_CLASSES:
                self._classes.add(drawn[-1].name)

        height, width = (declared_side(cells.get(name or "")) for name in (columns.height, columns.width))
        is_size_of_box = any((box[3] - box[1], box[2] - box[0]) == (height, width) for box in boxes)
        return drawn, (0, 0) if is_size_of_box else (height, width)

    def _class_names(self) -> dict[str, str]:
        """Labels that are all integers are ids: into --classes, or else kept as COCO's are. Return any new names."""
        ids = {name: id for name in self._classes if (id := as_int(name)) is not None and 0 <= id <= MOST_CLASSES}
        listed, _ = as_the_labels_need(self.options.classes, self._classes)
        if (
            len(ids) < len(self._classes)
            or self.options.label_type == "name"
            or not ids.keys().isdisjoint(listed or ())
        ):
            return {}
        if not listed:
            self.class_ids = {str(id): id for id in ids.values()}
            return {name: str(id) for name, id in ids.items()}
        first = 1 if min(ids.values(), default=0) > 0 and len(listed) in ids.values() else 0
        return {name: listed[id - first] for name, id in ids.items() if id - first < len(listed)}

    def _columns_of_objects(self, groups: Groups) -> set[str]:
        """Return the other columns that differ between the rows of an image. A record has no place for them."""
        varying: set[str] = set()
        for group in groups:
            rows = [Row._make(cells) for cells, *_ in group]
            if not any(row.problem for row in rows):
                first = rows[0].columns
                varying.update(
                    name for row in rows[1:] for name, cell in row.columns.items() if cell != first.get(name)
                )
        if varying:
            self.warn(
                f"{self.name}: the columns {some(sorted(varying))} differ between an image's boxes, and are left out."
            )
        return varying

    def _image_row(self, lines: list["_Line"], names: dict[str, str], varying: set[str]) -> Row:
        """Join the rows of one image. If one is bad, so is the image, which would otherwise lack a box."""
        first = lines[0].row
        if problem := next((line.row.problem for line in lines if line.row.problem), None):
            return first._replace(problem=problem)
        if len({line.row.split for line in lines}) > 1:
            return first._replace(problem=("image in two splits", f"{self.name}: put all its boxes in one split."))
        sizes = {line.size for line in lines} - {(0, 0)}
        if len(sizes) > 1:
            return first._replace(problem=(BROKEN, f"{self.name}: its rows declare different sizes. Make them alike."))

        box_format = lines[0].order
        if not self.options.box_format and 0 < self._largest_number <= _MOST_RELATIVE:
            box_format = f"rel_{box_format}"
        self.form = f"a table of boxes, as {box_format}"
        drawn = [each._replace(name=names.get(each.name, each.name)) for line in lines for each in line.drawn]
        row = first._replace(columns={name: cell for name, cell in first.columns.items() if name not in varying})
        return self.with_objects(row, Annotation(drawn, box_format, *next(iter(sizes), (0, 0))))


class _Line:
    """One row of a table, as it comes back from the groups."""

    def __init__(
        self, row: tuple[Any, ...], drawn: list[tuple[Any, ...]], size: tuple[float, float], order: str
    ) -> None:
        self.row, self.drawn, self.size, self.order = Row._make(row), list(map(Drawn._make, drawn)), size, order


def _flattened(columns: dict[str, Any]) -> dict[str, Any]:
    """A column `objects` holds lists by name, as Hugging Face has them, or a mapping for each object."""
    objects = columns.get("objects")
    if isinstance(objects, list) and all(isinstance(each, dict) for each in objects):
        names = dict.fromkeys(name for each in objects for name in each)
        objects = {name: [each.get(name) for each in objects] for name in names} or {"boxes": []}
    if not isinstance(objects, dict):
        return columns
    return {name: cell for name, cell in columns.items() if name != "objects"} | objects


def _unpacked(cell: Any) -> Any:
    """Return a list for a cell that holds one as an array or as text."""
    if isinstance(cell, bytes) and is_array(cell):
        return open_array(cell).tolist()
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        try:
            return json.loads(cell.replace("'", '"'))
        except (ValueError, RecursionError):
            return cell
    return cell


def _boxes(cells: list[Any]) -> list[list[float]]:
    """Return the boxes in one cell or in four. Each cell has a number, a box, or a list of either."""
    if all(map(is_empty, cells)):
        return []
    if len(cells) == 4:
        are_lists = all(isinstance(cell, list) for cell in cells) and len(set(map(len, cells))) == 1
        boxes = list(zip(*cells, strict=True)) if are_lists else [cells]
    elif isinstance(cells[0], str):
        boxes = [_NUMBER.findall(cells[0])]
    else:
        is_list_of_boxes = isinstance(cells[0], list) and isinstance(cells[0][0], list)
        boxes = cells[0] if is_list_of_boxes else cells
    return [numbers(box, "a box", 4) for box in boxes]


def _each(cell: Any, boxes: list[list[float]]) -> list[Any]:
    """Return a value for each box, from a list of them or from one for all."""
    if not isinstance(cell, list):
        return [cell] * len(boxes)
    if len(cell) != len(boxes):
        raise BadRow(BROKEN, f"it has {len(boxes)} boxes, and {str(cell)[:100]} beside them. Give each box one.")
    return cell
