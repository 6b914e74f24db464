"""Objects: boxes with their classes, and any masks and keypoints."""

import array
import collections
import dataclasses
import functools
from collections.abc import Container, Iterable
from typing import Any, NamedTuple

import numpy as np

from ..errors import BadRow, DeclarationError, UsageError
from ..format.classes import extended
from ..format.fields import features_of
from ..format.keypoints import FlipOrder, flip_order_of
from ..format.layouts import detection
from ..format.layouts.base import OBJECTS_TARGET
from ..format.object_fields import SOURCE_ID_LIMIT
from ..format.objects import PictureObjects
from ..format.schema import Feature, Schema
from ..format.tally import Form
from ..image.geometry import Geometry, Size
from ..image.picture import Picture
from ..messages import some
from ..options import DecodeOptions, RecordOptions, SourceOptions
from .annotation import Annotation
from .base import Stored, Target
from .cells import Counted
from .object_classes import object_classes
from .outlines import draw_outline
from .placing import is_upright, place

_MOST_KEYPOINTS = 1000


class Unplaced(NamedTuple):
    """An annotation whose picture is not opened yet, with what every record of its source is to have."""

    annotation: Annotation
    keypoint_count: int
    with_masks: bool
    flip_order: FlipOrder | None
    own_id: int | None = None


class Objects(Target):
    """A sample holds an annotation at first, and a `PictureObjects` once its picture is opened."""

    name = OBJECTS_TARGET
    column_names = ()  # A source makes the cell, from several columns or from files.
    is_one_feature = False

    def __init__(self) -> None:
        super().__init__()
        self.classes: tuple[str, ...] = ()
        self._renames: dict[str, str] = {}
        self._keypoint_count = 0
        self._keypoint_names: tuple[str, ...] | None = None
        self._flip_idx: FlipOrder | None = None
        self._flip_order: FlipOrder | None = None  # The stated one, or else that of the names.
        self._with_masks = False
        self.splits_with_own_ids: set[str] = set()
        self._splits_with_serial_ids: Container[str] = ()
        self._splits_with_distinct_ids: set[str] = set()  # Of any size.
        self.highest_own_id = 0
        self.id_stride = 0  # Between the source ids of one row's records.

    def keep_to(self, schema: Schema, splits_with_serial_ids: Container[str]) -> None:
        super().keep_to(schema, splits_with_serial_ids)
        self._splits_with_serial_ids = splits_with_serial_ids

    def learn(self, cells: Iterable[Counted], source: str, options: SourceOptions) -> list[str]:
        seen = _SeenObjects()
        self._renames = options.renames
        for cell, rows, split, notation in cells:
            seen.add(self._annotation(cell), split, rows)
            self._keypoint_names, self._flip_idx = notation.keypoint_names, notation.flip_idx
        if options.object_masks and seen.names and not seen.has_outlines:
            raise UsageError(f"{source} has boxes, but no polygons or run lengths. Leave out --object-masks.")
        if seen.most_keypoints > _MOST_KEYPOINTS:  # Every object would get as many.
            raise UsageError(f"{source} has an object with over {_MOST_KEYPOINTS:,} keypoints. Mend or remove it.")
        self.is_file = self._with_masks = options.object_masks
        self._keypoint_count = seen.most_keypoints
        if len(self._keypoint_names or ()) != self._keypoint_count:
            self._keypoint_names = None
        if len(self._flip_idx or ()) != self._keypoint_count:
            self._flip_idx = None
        self._flip_order = self._flip_idx or flip_order_of(self._keypoint_names, self._keypoint_count)
        distinct = {split: max(ids) for split, ids in seen.source_ids.items() if _are_distinct(ids)}
        usable = {split for split, highest in distinct.items() if highest < SOURCE_ID_LIMIT}
        self._splits_with_distinct_ids = set(distinct)
        self.highest_own_id = max(map(distinct.__getitem__, usable), default=0)
        self.splits_with_own_ids = {split for split in usable if split not in self._splits_with_serial_ids}
        class_ids = {self._renames[name]: id for name, id in notation.class_ids.items() if name in self._renames}
        class_ids |= {name: id for name, id in notation.class_ids.items() if name not in self._renames}
        self.classes, warnings = object_classes(seen.names, class_ids, source, options)
        self.class_names = seen.names
        if self.earlier and self.earlier.classes:
            self.classes = extended(self.earlier.classes, self.classes)
        if empty := sorted(seen.source_ids.keys() - seen.splits_with_objects):
            warnings.append(f"{source} has no objects in {some(empty)}. Those pictures are stored with empty lists.")
        return warnings

    def leave_room_above(self, highest_serial_id: int) -> None:
        """Choose `id_stride`. It is a power of two, so that it seldom changes as rows are added."""
        highest_own_id = self.highest_own_id if self.splits_with_own_ids else 0
        self.id_stride = max(self.id_stride, 1 << max(highest_serial_id, highest_own_id).bit_length())

    def _annotation(self, cell: Any) -> Annotation:
        annotation, renames = Annotation.from_cell(cell), self._renames
        if not renames:
            return annotation
        self.renamed.update(drawn.name for drawn in annotation.objects if drawn.name in renames)
        objects = [drawn._replace(name=renames.get(drawn.name, drawn.name)) for drawn in annotation.objects]
        return annotation._replace(objects=objects)

    @functools.cached_property
    def _class_set(self) -> frozenset[str]:
        return frozenset(self.classes)

    def classes_in(self, cell: Any) -> list[str]:
        return [drawn.name for drawn in self._annotation(cell).objects if drawn.name in self._class_set]

    def rules(self, split: str) -> tuple[Any, ...]:
        rules = self._keypoint_count, split in self.splits_with_own_ids, *self._renames.items()
        if split in self._splits_with_distinct_ids - self.splits_with_own_ids:
            rules += ("own ids",)
        return (*rules, self.id_stride) if self.id_stride else rules

    def load(self, cell: Any) -> Unplaced:
        return Unplaced(self._annotation(cell), self._keypoint_count, self._with_masks, self._flip_order)

    def numbered(self, value: Unplaced, split: str, number: int) -> Unplaced:
        if split in self.splits_with_own_ids:
            return value
        own_id = value.annotation.source_id if split in self._splits_with_distinct_ids else None
        return value._replace(annotation=value.annotation._replace(source_id=number), own_id=own_id)

    @classmethod
    def is_drawn_upright(cls, value: Unplaced, turning: Geometry, options: DecodeOptions) -> bool:
        return is_upright(value.annotation, turning)

    @classmethod
    def decode(cls, value: Unplaced, geometry: Geometry, options: DecodeOptions) -> PictureObjects:
        draw = functools.partial(draw_outline, max_pixels=options.max_pixels) if value.with_masks else None
        objects = place(value.annotation, geometry, value.keypoint_count, draw)
        return dataclasses.replace(objects, flip_order=value.flip_order, own_id=value.own_id)

    @classmethod
    def follow(cls, value: PictureObjects, geometry: Geometry) -> PictureObjects:
        _check_frame(value, geometry.source)
        return value.follow(geometry)

    @classmethod
    def mirror(cls, value: PictureObjects, size: Size) -> PictureObjects:
        if value.keypoints is not None and not value.flip_order:
            raise DeclarationError(
                "Nothing tells which of its keypoints change places in a mirror. Give them names such as left_eye and "
                "right_eye in the source, or a flip_idx, or leave out the flip."
            )
        return super().mirror(value, size).with_sides_swapped(value.flip_order)

    def add_to(self, schema: Schema, options: RecordOptions) -> Schema:
        if not self.classes:
            raise UsageError(
                "The detection layout needs objects. Give ReadManifest a source with boxes, and objects=True."
            )
        optional = {}
        if self._keypoint_count:
            optional["keypoints"] = Feature("float32", (None, self._keypoint_count, 3))
        if self._with_masks:
            optional["masks"] = Feature("uint8", (None, None, None))
        features = features_of(detection.object_fields(Schema(schema.features | optional)))
        return dataclasses.replace(
            schema,
            features=schema.features | features,
            classes=self.classes,
            keypoint_names=self._keypoint_names,
            flip_idx=self._flip_idx,
        )

    def store(self, value: PictureObjects, picture: Picture, schema: Schema) -> Stored:
        _check_frame(value, picture.geometry.canvas)
        names = value.labels.tolist()
        ids = tuple(_class_id(name, schema) for name in names)
        values = value.to_values()
        values |= {name: values[name].tolist() for name in ("area", "is_crowd", "difficult")}
        values |= {"label": ids, "label_text": names, "source_id": value.source_id, "own_id": value.own_id}
        values["masks"] = (draw() for draw in value.masks or ())
        return Stored(values, (Form("label", "int64", (len(ids),)),), class_ids=ids, repairs=value.repairs)


class _SeenObjects:
    """What all the annotations of a source have in common."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self.source_ids: dict[str, array.array[int]] = collections.defaultdict(_new_ids)  # By split. -1 is unusable.
        self.splits_with_objects: set[str] = set()
        self.most_keypoints = 0
        self.has_outlines = False

    def add(self, annotation: Annotation, split: str, rows: int) -> None:
        id = annotation.source_id
        self.source_ids[split].append(id if id is not None and 0 <= id < 2**63 and rows == 1 else -1)
        if annotation.objects:
            self.splits_with_objects.add(split)
        for drawn in annotation.objects:
            self.names.add(drawn.name)
            if drawn.outline:
                self.has_outlines = True
            if drawn.keypoints:
                self.most_keypoints = max(self.most_keypoints, len(drawn.keypoints) // 3)


def _new_ids() -> "array.array[int]":
    return array.array("q")


def _are_distinct(source_ids: "array.array[int]") -> bool:
    return min(source_ids) >= 0 and len(np.unique(source_ids)) == len(source_ids)


def _class_id(name: str, schema: Schema) -> int:
    if not schema.class_ids.get(name):
        raise BadRow("unknown class", f"{name!r} is not among the classes. Add it, or mend the annotation.")
    return schema.class_ids[name]


def _check_frame(objects: PictureObjects, size: Size) -> None:
    """A user's DoFn may have given the sample another picture, on which the boxes would be wrong."""
    if objects.frame != size:
        found = f"They lie on {objects.frame}, and the picture is {size}."
        raise BadRow("objects of another size", f"{found} Use sample.crop(...), or leave sizes to the resizing stage.")
