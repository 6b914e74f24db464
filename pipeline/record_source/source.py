"""One dataset among the sources: what its splits hold, and what its ids stand for."""

import collections
import contextlib
import dataclasses
import posixpath
from dataclasses import dataclass, field

import numpy as np

from ..reader.decoding import as_text
from ..reader.foreign.spelling import Spelling
from ..reader.opened import Dataset
from ..transforms import storage
from ..transforms.errors import DatasetError, UsageError
from ..transforms.format.charset import Charset
from ..transforms.format.classes import BACKGROUND, MOST_CLASSES, read_classes
from ..transforms.format.fields import Stored
from ..transforms.format.layouts import fsns
from ..transforms.format.names import LABEL_MAP, unused_class
from ..transforms.format.object_fields import OBJECT_MASKS, OBJECT_NAMES
from ..transforms.options import SourceOptions
from ..transforms.targets.cells import as_name
from .contents import LABEL_NAMES, RowContents, contents_of
from .objects import TFDS_LABELS, has_boxes

_TFDS_OBJECT_CLASSES = "objects-label.labels.txt"


@dataclass
class Source:
    """Our own dataset.json says what the ids stand for. Another tool's records are read once to find that out."""

    dataset: Dataset
    splits: dict[str, RowContents]  # Those that have a sound record.
    classes: tuple[str, ...] | None = None  # By id, if the labels are ids of named classes.
    used: list[str] = field(default_factory=list)  # The classes that records have: names, or else the digits of ids.
    are_named_in_records: bool = False  # Whether a label is a name itself, or each object has its name with it.
    has_object_masks: bool = False
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, dataset: Dataset, options: SourceOptions, layout: str | None) -> "Source":
        """Look into `dataset`. Raises DatasetError if none of its records is sound."""
        readable = dataset.sound_splits
        for split in readable or dataset.splits:
            _check_decodable(dataset, split)
        with_boxes = [found for found in readable.values() if has_boxes(found.keys)]
        are_meant = layout == "detection" or (not layout and not dataset.info)
        with_objects = any(are_meant or found.layout == "detection" for found in with_boxes)
        splits = {
            split: contents_of(found, options, with_objects, layout == "detection") for split, found in readable.items()
        }
        source = cls(dataset, splits)
        source.warnings += [doubt for found in readable.values() for doubt in found.doubts]
        if dataset.info and source.first.label in ("label", None):
            source.classes = _by_id(dict(enumerate(dataset.info.classes))) if dataset.info.classes else None
            source.has_object_masks = source.first.has_objects and OBJECT_MASKS in source.first.keys
            source.used = [name for split in readable for name in dataset.info.splits[split].class_counts]
        else:
            source._find_classes(options)
        return source

    @property
    def path(self) -> str:
        return self.dataset.path

    @property
    def first(self) -> RowContents:
        return next(iter(self.splits.values()))

    @property
    def layout(self) -> str:
        """The layout that the reader takes its records for, which may be none of ours."""
        return self.first.found.layout

    def label_kind(self, contents: RowContents) -> str | None:
        """Return what the labels of one of its splits are: name, int, float or array."""
        if contents.has_objects:
            return "name" if self.classes or self.are_named_in_records else "int"
        if not contents.label_type:
            return None
        return "name" if self.classes or contents.label_type.kind == "text" else contents.label_type.kind

    def _find_classes(self, options: SourceOptions) -> None:
        names_of_ids: dict[int, set[str]] = collections.defaultdict(set)
        names: set[str] = set()
        for contents in self.splits.values():
            if not contents.has_objects and self.label_kind(contents) not in ("name", "int"):
                continue
            for record in contents.sound_records():
                stored, values = record.stored, record.values
                labels = values[contents.label] if contents.label else stored.get(contents.label_key or "", [])
                labels = labels if isinstance(labels, list) else np.ravel(np.asarray(labels, object)).tolist()
                ids = [label for label in labels if isinstance(label, int)]
                self.has_object_masks |= contents.has_objects and bool(stored.get(OBJECT_MASKS))
                stated = self._stated_names(stored, contents)
                names.update(stated, (name_of(label) for label in labels if isinstance(label, bytes)))
                for place, id in enumerate(ids):
                    names_of_ids[id].update(stated[place : place + 1] if len(stated) == len(ids) else ())
        self._settle_classes(names_of_ids, names - {""}, options)

    def _stated_names(self, stored: Stored, contents: RowContents) -> list[str]:
        if self.dataset.info or not contents.label_key or not contents.found.has_usual_label:
            return []
        return [name_of(name) for name in stored.get(OBJECT_NAMES if contents.has_objects else LABEL_NAMES, ())]

    def _settle_classes(self, names_of_ids: dict[int, set[str]], names: set[str], options: SourceOptions) -> None:
        ids = sorted(names_of_ids)
        stated = {id: found - {"", str(id)} for id, found in names_of_ids.items()}
        by_id = {id: min(found) for id, found in stated.items() if found}
        doubled = [id for id in ids if len(stated[id]) > 1]
        if doubled:
            both = " and ".join(map(repr, sorted(stated[doubled[0]])[:2]))
            found = f"{self.path} calls the class {doubled[0]} both {both}."
            states_label = options.label_type != "auto" or options.classes or options.label_key
            if self.first.has_objects:
                self.warnings.append(f"{found} The names decide.")
            elif not states_label:
                raise UsageError(
                    f"{found} If the names are right, add --label-key {LABEL_NAMES}. "
                    "If the ids are, add --label-type int."
                )
        if not ids or (doubled and self.first.has_objects):
            self.used, self.are_named_in_records = sorted(names), bool(names)
            return

        self.used = [str(id) for id in ids]
        if doubled or ids[0] < -1 or ids[-1] > MOST_CLASSES:
            return
        listed = self._listed_classes()
        if len(listed) > ids[-1]:
            by_id = dict(enumerate(listed)) | by_id
        elif listed and not by_id:
            self.warnings.append(
                f"The list beside {self.path} has {len(listed):,} classes, and the records have the id {ids[-1]}. "
                "The ids are kept, without names. To name them, add --classes."
            )
        by_id.pop(-1, None)
        if by_id:
            self.classes = _by_id({id: str(id) for id in ids if id >= 0} | by_id)
            self.used = [self.classes[id] for id in ids if id >= 0]

    def _listed_classes(self) -> list[str]:
        """Return the classes in a file beside the shards."""
        if self.dataset.info or not self.first.label_key:
            return []
        is_of_tfds = any(contents.label_key == TFDS_LABELS for contents in self.splits.values())
        label_map = (
            f"{posixpath.dirname(self.dataset.shards[0].path)}/{_TFDS_OBJECT_CLASSES if is_of_tfds else LABEL_MAP}"
        )
        if self.first.has_objects and storage.store(label_map).stat(label_map):
            with contextlib.suppress(UsageError, DatasetError):
                return list(read_classes(label_map))
        return self.dataset.classes or []

    def with_classes(self, classes: tuple[str, ...] | None) -> "Source":
        """Return the source with its ids standing for `classes`, or for nothing but themselves."""
        return dataclasses.replace(self, classes=classes)

    def charset(self) -> tuple[Charset, int] | None:
        """Return the ids that spell its texts, and the length that they are padded to."""
        if self.dataset.info:
            schema = self.dataset.info.schema
            return (schema.charset, schema.max_length) if schema.charset and schema.max_length else None
        spelling = Spelling()
        for contents in self.splits.values():
            for record in contents.sound_records() if contents.is_spelt else ():
                stored = record.stored
                spelling.add(as_text(record.values["text"]), stored[fsns.UNPADDED], stored.get(fsns.PADDED, []))
        charset = spelling.charset()
        return (charset, spelling.length) if charset else None


def _check_decodable(dataset: Dataset, split: str) -> None:
    """Raise what the reader would. Its --dtype is the type that is stored, and that of `convert` the one wanted."""
    try:
        dataset.contents(split).check_decodable()
    except UsageError as refusal:
        raise type(refusal)(str(refusal).replace("--dtype", "--stored-dtype")) from None


def name_of(label: object) -> str:
    """Return a record's value as the name of a class."""
    return as_name(as_text(label))


def _by_id(names: dict[int, str]) -> tuple[str, ...]:
    """Name every id up to the highest. Two that share a name, as ImageNet's cranes do, stay two classes."""
    classes: dict[int, str] = {}
    seen: set[str] = set()
    for id, name in sorted(names.items()):
        name = name or str(id)
        classes[id] = f"{name} ({id})" if name in seen and name != BACKGROUND else name
        seen.add(name)
    lowest = min(classes)
    return tuple(classes.get(id, BACKGROUND if id < lowest else unused_class(id)) for id in range(max(classes) + 1))
