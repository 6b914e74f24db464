"""YOLO: a text file for each image, with a line for each object."""

import collections
import math
import posixpath
import re
from collections.abc import Iterator

import numpy as np

from ... import storage, text
from ...errors import BadRow, UsageError
from ...format.classes import BACKGROUND, MOST_CLASSES, as_the_labels_need
from ...format.names import unused_class
from ...options import SourceOptions
from ...storage import Stores
from ...targets.annotation import Annotation, Drawn
from ..rows import Row
from ..sidecars import read_sidecar
from .annotated import BROKEN, class_name, numbers
from .file_for_each import FileForEach, Holdings
from .shapes import MASKS_WERE_LEFT, box_around, of_polygons

_NAMES_FILE = re.compile(r".*\.names|classes\.txt|labels\.txt|_darknet\.labels", re.IGNORECASE)
_OBJECT_LINE = re.compile(r"\s*+\d++(\.0*+)?+(?=.*[.,])(\s++-?[\d.,]++([eE][-+]?\d++)?){4,}+\s*")
_LONGEST_BOX_LINE = 6  # A class, a box and one more number. Such a line is no polygon.
_LABELLED = 2  # The visibility of a keypoint that has only x and y.


def is_names_file(path: str) -> bool:
    """Whether a file is called as YOLO's lists of classes are."""
    return _NAMES_FILE.fullmatch(posixpath.basename(path)) is not None


def looks_like_yolo(stores: Stores, folder: str, path: str, options: SourceOptions) -> bool | None:
    """Whether a text file starts with a class and four fractions or more. An empty one does not tell."""
    content, _ = read_sidecar(stores, folder, path, options)
    if not (content and content.strip()):
        return None
    return _OBJECT_LINE.fullmatch(content.strip().splitlines()[0]) is not None


def names_in_files(stores: Stores, paths: list[str], options: SourceOptions) -> list[str]:
    """Return the classes that some names files agree on. A line's place is its id, whatever the line says."""
    listed = [_names_in_file(stores, path, options) for path in paths]
    for path, names in zip(paths, listed, strict=True):
        if names != listed[0]:
            raise UsageError(f"{paths[0]} and {path} list other classes. Make them alike, or convert them apart.")
    return listed[0] if listed else []


def _names_in_file(stores: Stores, path: str, options: SourceOptions) -> list[str]:
    lines = "".join(
        text.lines(stores, path, text.find_encoding(stores, path, options.encoding).name, options.max_row_bytes)
    )
    return [class_name(line) or unused_class(id) for id, line in enumerate(lines.strip().splitlines(), 1)]


class Yolo(FileForEach):
    """`names` are the classes by YOLO's ids. Without them --classes has that part, or else the ids are the names."""

    form = "YOLO"
    outcome_without_file = "As in YOLO, they are stored as pictures with no objects."
    keypoint_shape: tuple[int, int] | None = None  # The points of each object, and the numbers of each point.

    def __init__(self, name: str, holdings: Holdings, names: list[str], options: SourceOptions) -> None:
        super().__init__(name, holdings, options)
        self._format = options.box_format or "rel_center_xywh"
        self._names = names
        if not names and options.classes:
            listed, _ = as_the_labels_need(options.classes, ())
            self._names = [each for each in listed or () if each != BACKGROUND]
        if not self._names:
            self.advice.append(
                "No file names the classes, so they are called by number. For names, add --classes FILE."
            )
        for id, each in enumerate(self._names):
            if self.class_ids.setdefault(each, id + 1) != id + 1:
                raise UsageError(f"{name} has two classes called {each!r}. Rename one.")

    def annotated_rows(self) -> Iterator[Row]:
        self._long_lines = collections.Counter[bool]()  # By whether one seems to be a box with more numbers.
        self._example = ""
        yield from super().annotated_rows()
        if self._long_lines[True] > self._long_lines[False] and not self.options.object_masks:
            self.doubt(
                f"The lines of {storage.join(self.annotations.folder, self._example)} seem to be boxes with more "
                "numbers after them. If those are keypoints, state their kpt_shape in a YAML file. Remove any "
                "confidence or track. If the lines are polygons, add --object-masks."
            )
        elif self._long_lines and not self.options.object_masks:
            self.advice.append(MASKS_WERE_LEFT)

    def is_annotation(self, path: str) -> bool:
        return bool(looks_like_yolo(self._files, self.annotations.folder, path, self.options))

    def without_file(self, is_listed: bool) -> Annotation:
        return Annotation([], self._format)

    def read(self, path: str) -> Annotation:
        content, problem = read_sidecar(self._files, self.annotations.folder, path, self.options)
        if problem:
            raise BadRow(*problem)
        lines = dict.fromkeys(tuple(numbers(line.split(), "a line")) for line in (content or "").splitlines())
        for line in lines if not self.keypoint_shape else ():
            if len(line) > _LONGEST_BOX_LINE:
                is_a_box = _is_a_box_with_more(line[1:])
                self._long_lines[is_a_box] += 1
                self._example = self._example or (path if is_a_box else "")
        return Annotation([self._drawn(*line) for line in lines if line], self._format)  # YOLO drops repeats too.

    def _drawn(self, id: float, *others: float) -> Drawn:
        rest = list(others)
        name = self._name(id)
        if len(rest) == 4:
            return Drawn(rest, name)
        if self.keypoint_shape:
            return Drawn(rest[:4], name, keypoints=_keypoints(rest[4:], *self.keypoint_shape))
        if len(rest) < 6 or len(rest) % 2:
            raise BadRow(
                BROKEN,
                f"a line has {len(rest)} numbers after its class. A box has 4, and a polygon 3 pairs or more. "
                "Remove any confidence, or state keypoints with kpt_shape in a YAML file.",
            )
        points = np.reshape(rest, (-1, 2))
        return of_polygons(name, [points], self.options.object_masks)._replace(box=box_around(points, self._format))

    def _name(self, id: float) -> str:
        if not (id.is_integer() and 0 <= id < (len(self._names) or MOST_CLASSES)):
            raise BadRow("unknown class", f"{id:g} is no id of the {len(self._names)} classes. Mend it, or the names.")
        if self._names:
            return self._names[int(id)]
        self.class_ids[str(int(id))] = int(id) + 1
        return str(int(id))


def _is_a_box_with_more(line: tuple[float, ...]) -> bool:
    """Whether the numbers after a class could be a box with a confidence and a track, or with keypoints inside it."""
    (x, y, width, height), more = line[:4], np.array(line[4:])
    if len(more) == 2 and any(number.is_integer() for number in line[4:]):
        return True
    if len(more) % 3 == 0 and np.isin(more[2::3], (0, 1, 2)).all():
        return True
    points = more[: len(more) // 2 * 2].reshape(-1, 2)
    is_inside = (np.abs(points - (x, y)) <= (width / 2, height / 2)).all(axis=1) | ~points.any(axis=1)
    # A polygon's second point lies next to its first, and a box's size need not be anywhere near its centre.
    is_far = math.dist((x, y), (width, height)) > 2 * np.ptp(points, axis=0).max()
    return bool(is_inside.all() and is_far and len(points) > 1)


def _keypoints(values: list[float], count: int, numbers_each: int) -> list[float]:
    if len(values) != count * numbers_each:
        raise BadRow(
            BROKEN, f"a line has {len(values)} numbers after its box, and kpt_shape is {count}x{numbers_each}."
        )
    points = np.reshape(values, (count, numbers_each))
    if numbers_each == 2:
        is_there = (points > 0).any(axis=1) & (points >= 0).all(axis=1)
        points = np.column_stack([points, _LABELLED * is_there])
    return points.ravel().tolist()
