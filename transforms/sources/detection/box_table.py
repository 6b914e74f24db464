"""Tables with a row for each box, and rows from Python or JSON that each have a list of boxes."""

import itertools
import posixpath
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...errors import BadRow, UsageError
from ...format.boxes import LARGEST_SHARE
from ...format.classes import BACKGROUND, MOST_CLASSES, as_the_labels_need
from ...messages import some
from ...options import SourceOptions
from ...targets.annotation import Annotation, Drawn
from ...targets.cells import as_int
from ..rows import Row, digested
from ..tables.base import KNOWN_NAMES, Table, plain_name
from ..tables.delimited import Delimited
from .annotated import BROKEN, Annotated, with_fault
from .box_cells import RowObjects, lists_of_objects, row_objects
from .box_columns import BoxColumns, class_column, find_columns, named_box, names_without_header
from .groups import Groups, temporary_groups

_ONLY_CLASS = "object"
_ROWS_LOOKED_AT = 200


class _Line(NamedTuple):
    """One row of a table, with its objects taken out of its cells."""

    row: Row
    objects: RowObjects
    box_format: str = ""

    def plain(self) -> tuple[Any, ...]:
        """Return it in the types that `Groups` can hold."""
        return tuple(self.row), list(map(tuple, self.objects.drawn)), self.objects.size, self.box_format

    @classmethod
    def from_plain(cls, plain: tuple[Any, ...]) -> "_Line":
        row, drawn, size, box_format = plain
        return cls(Row._make(row), RowObjects(list(map(Drawn._make, drawn)), size), box_format)


class _Seen:
    """What all the rows have in common."""

    def __init__(self) -> None:
        self.classes: set[str] = set()
        self._boxes = 0
        self._boxes_of_shares = 0
        self._boxes_of_declared_size = 0  # Those that do not simply fill their picture.

    def add(self, objects: RowObjects) -> None:
        for drawn in objects.drawn:
            left, top, right, bottom = drawn.box
            self._boxes += 1
            self._boxes_of_shares += 0 < max(drawn.box) <= LARGEST_SHARE
            self._boxes_of_declared_size += (bottom - top, right - left) == objects.size != (bottom, right)
            if len(self.classes) <= MOST_CLASSES:
                self.classes.add(drawn.name)

    @property
    def has_shares(self) -> bool:
        """Whether the numbers are shares of the sides, and not pixels."""
        return self._boxes_of_shares > self._boxes / 2

    @property
    def has_sizes_of_boxes(self) -> bool:
        """Whether the columns width and height are those of the box, and not of the picture."""
        return self._boxes_of_declared_size >= self._boxes / 2


def holds_boxes(cells: dict[str, Any]) -> bool:
    """Whether the first row of a table has columns that are named for a box, and no mask."""
    names = [*cells, *(lists_of_objects(cells.get("objects")) or ())]
    return named_box(names) is not None and not any(plain_name(name) in KNOWN_NAMES["mask"] for name in cells)


class BoxTables(Annotated):
    """Any tables whose rows hold boxes. The rows of one image need not follow one another."""

    def __init__(self, tables: list[Table], options: SourceOptions) -> None:
        super().__init__(tables[0].name, options)
        self._tables = tables
        self.typed, self.decimal_comma = tables[0].typed, tables[0].decimal_comma
        self._seen = _Seen()
        self._listed: tuple[str, ...] = ()  # The classes that a table's schema names.

    def rows(self) -> Iterator[Row]:
        return self.annotated_rows()  # The tables apply --pattern themselves.

    def annotated_rows(self) -> Iterator[Row]:
        with temporary_groups(self.name) as groups:
            for table in self._tables:
                for number, line in enumerate(self._lines(table)):
                    self._seen.add(line.objects)
                    groups.add(f"{table.name} {_image_key(line) or number}", line.plain())
            names = self._names_of_ids()
            varying = self._columns_of_objects(groups)
            for group in groups:
                yield self._image_row(list(map(_Line.from_plain, group)), names, varying)

    def _lines(self, table: Table) -> Iterator[_Line]:
        if isinstance(table, Delimited) and not table.has_header:
            self._name_columns(table)
        columns_by_keys: dict[tuple[str, ...], BoxColumns] = {}  # JSON rows need not all have the same keys.
        for row in table.rows():
            if row.problem:
                yield _Line(row, RowObjects([]))
                continue
            row = self._with_objects_spread(row)
            keys = tuple(row.columns)
            if keys not in columns_by_keys:
                columns_by_keys[keys] = self._choose_columns(table, row)
            yield self._line(table, row, columns_by_keys[keys])
        self.chosen = table.chosen | self.chosen
        if "label" not in self.chosen and self.options.label_column != "none":
            self.advice.append(
                f"Every box is of the class {_ONLY_CLASS!r}. If a column has the classes, name it with --label-column."
            )
        self._listed = self._listed or self._classes_of(table)
        self.warnings += table.warnings
        self.doubts += table.doubts

    def _classes_of(self, table: Table) -> tuple[str, ...]:
        label = self.chosen.get("label", "")
        return table.classes_of(f"objects/{label}") or table.classes_of(label)

    def _with_objects_spread(self, row: Row) -> Row:
        """If a column `objects` has classes, then a label beside it is the image's, and only a column."""
        of_objects = lists_of_objects(row.columns.get("objects"))
        if of_objects is None:
            return row
        columns = {name: cell for name, cell in row.columns.items() if name != "objects"} | of_objects
        name = class_column(of_objects)
        if name is None or self.options.label_column:
            return row._replace(columns=columns)
        self.chosen["label"] = name
        labels = columns.pop(name)
        if "label" in row.targets:
            columns["label"] = row.targets["label"]
        return row._replace(targets={**row.targets, "label": labels}, columns=columns)

    def _name_columns(self, table: Delimited) -> None:
        rows = [cells for names, cells in itertools.islice(table.lines(), _ROWS_LOOKED_AT) if names]
        if not rows:
            return
        names, is_guess = names_without_header(table.name, table.dialect.names, rows)
        table.dialect = table.dialect._replace(names=names)
        if is_guess:
            self.doubt(
                f"{table.name} has no header, and its numbers could be read in several ways. If its columns are these, "
                f"add --columns {','.join(names)}."
            )

    def _choose_columns(self, table: Table, row: Row) -> BoxColumns:
        has_label = "label" in table.chosen or "label" in row.targets or self.options.label_column == "none"
        columns = find_columns(table.name, row.columns, has_label, self.options.box_format)
        if not (self.options.box_format or columns.order):
            raise UsageError(
                f"{table.name}: the column {columns.box[0]!r} does not say what its four numbers are. "
                "Add --box-format xywh, xyxy, yxyx or center_xywh, with rel_ in front if they are shares of the sides. "
                "To store it as a plain column, add --layout encoded."
            )
        self.chosen["box"] = ", ".join(columns.box)
        if columns.name:
            self.chosen["label"] = columns.name
        return columns

    def _line(self, table: Table, row: Row, columns: BoxColumns) -> _Line:
        targets = dict(row.targets)
        label = targets.pop("label", None if "label" in table.chosen else _ONLY_CLASS)
        if columns.name:
            label = row.columns[columns.name]
        try:
            objects = row_objects(
                row.columns, label, columns, table.decimal_comma, self.options.box_format or columns.order
            )
        except BadRow as fault:
            return _Line(with_fault(row, fault, table.name), RowObjects([]))
        taken = columns.all()
        others = {name: cell for name, cell in row.columns.items() if name not in taken}
        return _Line(row._replace(targets=targets, columns=others), objects, self.options.box_format or columns.order)

    def _names_of_ids(self) -> dict[str, str]:
        """Labels that are all integers are ids: into --classes, or else kept as COCO's are. Return the name of each."""
        ids = {name: id for name in self._seen.classes if (id := as_int(name)) is not None and 0 <= id <= MOST_CLASSES}
        if self._listed and not self.options.classes:
            self.class_ids = {name: id for id, name in enumerate(self._listed, 1)}
            return {name: self._listed[id] for name, id in ids.items() if id < len(self._listed)}
        listed, _ = as_the_labels_need(self.options.classes, self._seen.classes)
        are_names = self.options.label_type == "name" or not ids.keys().isdisjoint(listed or ())
        if are_names or len(ids) < len(self._seen.classes):
            return {}
        if not listed:
            self.class_ids = {str(id): id for id in ids.values()}
            return {name: str(id) for name, id in ids.items()}
        counts_from_one = 0 not in ids.values() and len(listed) in ids.values()
        is_stated = listed[0] == BACKGROUND or self.options.label_type == "int"
        if 0 not in ids.values() and not counts_from_one and not is_stated:
            self.doubt(
                f"The labels of {self.name} could be places in --classes that count from 0 or from 1. For the first, "
                "add --label-type int. For the second, start that list with a line background."
            )
        by_id = dict(enumerate(listed, 1 if counts_from_one else 0))
        return {name: by_id[id] for name, id in ids.items() if id in by_id}

    def _columns_of_objects(self, groups: Groups) -> set[str]:
        """Return the other columns that differ between the rows of an image. A record has no place for them."""
        varying: set[str] = set()
        for group in groups:
            rows = [Row._make(cells) for cells, *_ in group]
            sound = [row.columns for row in rows if not row.problem]
            for columns in sound[1:]:
                varying.update(name for name, cell in columns.items() if cell != sound[0].get(name))
        if varying:
            names = some(sorted(varying))
            self.advice.append(f"The columns {names} differ between an image's boxes, and are left out.")
        return varying

    def _image_row(self, lines: list[_Line], names: dict[str, str], varying: set[str]) -> Row:
        """Join the rows of one image. If one is bad, so is the image, which would otherwise lack a box."""
        first = lines[0].row
        if problem := next((line.row.problem for line in lines if line.row.problem), None):
            return first._replace(problem=problem)
        if len({line.row.split for line in lines}) > 1:
            return first._replace(problem=("image in two splits", f"{self.name}: put all its boxes in one split."))
        sizes = set() if self._seen.has_sizes_of_boxes else {line.objects.size for line in lines} - {(0, 0)}
        if len(sizes) > 1:
            return first._replace(problem=(BROKEN, f"{self.name}: its rows declare different sizes. Make them alike."))

        box_format = lines[0].box_format
        if not self.options.box_format and self._seen.has_shares:
            box_format = f"rel_{box_format}"
        self.form = f"a table of boxes, as {box_format}"
        drawn = [each._replace(name=names.get(each.name, each.name)) for line in lines for each in line.objects.drawn]
        row = first._replace(columns={name: cell for name, cell in first.columns.items() if name not in varying})
        return self.with_objects(row, Annotation(drawn, box_format, *next(iter(sizes), (0, 0))))


def _image_key(line: _Line) -> str:
    """Return what the rows of one image share, or nothing for a row that stands alone."""
    row = line.row
    if line.objects.is_whole_image or row.image is None:
        return ""
    return f"/{posixpath.normpath(row.filename)}" if isinstance(row.image, str) else f"#{digested(row.image)}"
