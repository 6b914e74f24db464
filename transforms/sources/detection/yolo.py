"""YOLO: a text file for each image, with a line for each object."""

import posixpath
import re

import numpy as np

from ... import text
from ...errors import BadRow, UsageError
from ...format.boxes import BoxFormat
from ...format.classes import BACKGROUND, MOST_CLASSES, as_the_labels_need
from ...format.names import unused_class
from ...options import SourceOptions
from ...storage import Stores
from ...targets.annotation import Annotation, Drawn
from ..sidecars import read_sidecar
from .annotated import BROKEN, class_name, numbers
from .file_for_each import FileForEach, Holdings

_NAMES_FILE = re.compile(r".*\.names|classes\.txt|labels\.txt|_darknet\.labels", re.IGNORECASE)
_OBJECT_LINE = re.compile(r"\s*\d+(\.0*)?(?=.*[.,])(\s+-?[\d.,]+([eE][-+]?\d+)?){4,}\s*")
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
            self.warn(f"{name} has no file of class names, so the classes are called by number. Add --classes FILE.")
        for id, each in enumerate(self._names):
            if self.class_ids.setdefault(each, id + 1) != id + 1:
                raise UsageError(f"{name} has two classes called {each!r}. Rename one.")

    def is_annotation(self, path: str) -> bool:
        return bool(looks_like_yolo(self._files, self.annotations.folder, path, self.options))

    def without_file(self, is_listed: bool) -> Annotation:
        return Annotation([], self._format)

    def read(self, path: str) -> Annotation:
        content, problem = read_sidecar(self._files, self.annotations.folder, path, self.options)
        if problem:
            raise BadRow(*problem)
        lines = [line.split() for line in (content or "").splitlines()]
        return Annotation([self._drawn(words) for words in lines if words], self._format)

    def _drawn(self, words: list[str]) -> Drawn:
        id, *rest = numbers(words, "a line")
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
        x, y = np.reshape(rest, (-1, 2)).T
        box = BoxFormat.named(self._format).from_corners((y.min(), x.min(), y.max(), x.max()))
        area = abs(np.dot(x, np.roll(y, 1)) - np.dot(y, np.roll(x, 1))) / 2
        return Drawn(list(map(float, box)), name, float(area), outline=[rest] if self.options.object_masks else None)

    def _name(self, id: float) -> str:
        if not (id.is_integer() and 0 <= id < (len(self._names) or MOST_CLASSES)):
            raise BadRow("unknown class", f"{id:g} is no id of the {len(self._names)} classes. Mend it, or the names.")
        if self._names:
            return self._names[int(id)]
        self.class_ids[str(int(id))] = int(id) + 1
        return str(int(id))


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
