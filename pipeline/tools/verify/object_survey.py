"""What is wrong with detection records only when they are seen together, or beside their label map."""

import collections
import hashlib
import itertools
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...console import counted
from ...reader.shards import ShardFile
from ...transforms import storage
from ...transforms.errors import UsageError
from ...transforms.format.fields import Stored
from ...transforms.format.label_map import parse_label_map
from ...transforms.format.names import LABEL_MAP
from ...transforms.format.object_fields import OBJECT_LABELS, OBJECT_NAMES, SOURCE_ID, SOURCE_ID_LIMIT
from ...transforms.messages import printable, some
from ..places import Place, RecordTable, equal_rows
from ..records import as_text
from .object_checks import ObjectRules, count_boxes

_SOURCE_ID_MARK = np.dtype([("id", "S8"), ("record", "<u4")])


class StatedClass(NamedTuple):
    """What a record says of an object's class. It may leave out the id or the name."""

    id: int | None
    name: str | None


@dataclass
class ObjectsSeen:
    """What one check keeps of the objects in some records of a shard."""

    classes: dict[StatedClass, int] = field(default_factory=dict)  # The first record of each.
    filled_lists: set[str] = field(default_factory=set)
    # For each list that is empty beside boxes, the first such record and how many there are.
    first_without: dict[str, int] = field(default_factory=dict)
    records_without: collections.Counter[str] = field(default_factory=collections.Counter)
    source_ids: bytearray = field(default_factory=bytearray)
    odd_source_id: str | None = None  # One that is no small whole number.

    def add(self, stored: Stored, number: int, rules: ObjectRules) -> None:
        """Take the record `number`."""
        for source_id in stored.get(SOURCE_ID, [])[:1]:
            self._add_source_id(as_text(source_id), number)
        if rules.schema or not count_boxes(stored):  # Each of our records is held to dataset.json.
            return
        ids = [id for id in stored.get(OBJECT_LABELS, ()) if isinstance(id, int)]
        names = [as_text(name) for name in stored.get(OBJECT_NAMES, ())]
        if not ids or not names or len(ids) == len(names):
            for id, name in itertools.zip_longest(ids, names):
                self.classes.setdefault(StatedClass(id, name or None), number)
        for key in (*rules.lists, *rules.point_lists):
            if stored[key]:
                self.filled_lists.add(key)
            else:
                self.first_without.setdefault(key, number)
                self.records_without[key] += 1

    def _add_source_id(self, source_id: str, number: int) -> None:
        if not source_id:
            return
        self.source_ids += hashlib.sha256(source_id.encode()).digest()[:8] + number.to_bytes(4, "little")
        if self.odd_source_id is None and source_number(source_id) is None:
            self.odd_source_id = source_id


def source_number(source_id: str) -> int | None:
    """Return the number that a source id spells, or None if it is none that evaluation can use."""
    is_short_number = source_id.isascii() and source_id.isdigit() and len(source_id) <= 20
    if is_short_number and int(source_id) < SOURCE_ID_LIMIT:
        return int(source_id)
    return None


class ObjectSurvey:
    """It gathers what the checks have seen of objects, and then judges it. `ours` says who wrote the dataset."""

    def __init__(self, ours: bool) -> None:
        self._ours = ours
        self._seen: dict[str, list[tuple[ShardFile, ObjectsSeen]]] = collections.defaultdict(list)

    def add(self, split: str, shard: ShardFile, seen: ObjectsSeen) -> None:
        """Take what a check has kept of some records of `shard`."""
        self._seen[split].append((shard, seen))

    def faults(self) -> Iterator[str]:
        """Yield what would make a detector fail, or learn the wrong classes."""
        for split in self._seen:
            yield from self._missing_lists(split)
        if self._ours:
            yield from self._repeated_source_ids("Delete the shards, and run the same convert command to rebuild them.")
            return
        classes_by_folder: dict[str, dict[StatedClass, Place]] = collections.defaultdict(dict)
        for stated, place in self._stated_classes():
            classes_by_folder[posixpath.dirname(place.shard.path)].setdefault(stated, place)
        for folder, classes in classes_by_folder.items():
            if path := _label_map_in(folder):
                yield from _label_map_faults(path, classes)

    def warnings(self) -> Iterator[str]:
        """Yield what is odd in another tool's records, though some detectors train on it."""
        if self._ours:
            return
        classes = {stated for stated, _ in self._stated_classes()}
        warnings = [*self._repeated_source_ids("Give each image its own."), *_class_warnings(classes)]
        yield from map(printable, warnings)

    def notes(self) -> Iterator[str]:
        """Yield what only matters to some readers."""
        odd_ids = [seen.odd_source_id for parts in self._seen.values() for _, seen in parts if seen.odd_source_id]
        if odd_ids and not self._ours:
            yield (
                f"{SOURCE_ID} is not always a whole number below {SOURCE_ID_LIMIT:,}, as in {odd_ids[0][:80]!r}. "
                "Model Garden trains on such records, but cannot evaluate on them."
            )

    def _stated_classes(self) -> Iterator[tuple[StatedClass, Place]]:
        for split, parts in self._seen.items():
            for shard, seen in parts:
                yield from ((stated, Place(split, shard, record)) for stated, record in seen.classes.items())

    def _missing_lists(self, split: str) -> Iterator[str]:
        """Name each list that some records with boxes have, and others lack."""
        parts = self._seen[split]
        for key in sorted({key for _, seen in parts for key in seen.filled_lists}):
            places = [
                Place(split, shard, seen.first_without[key]) for shard, seen in parts if key in seen.first_without
            ]
            if places:
                records = counted(sum(seen.records_without[key] for _, seen in parts), "record")
                yield (
                    f"{places[0]}: its lists differ in length: it has boxes, and nothing under {key}, which other "
                    f"records fill. That is so in {records} of {split}. Write them again."
                )

    def _repeated_source_ids(self, way_out: str) -> Iterator[str]:
        for split, parts in self._seen.items():
            table = RecordTable(_SOURCE_ID_MARK)
            for shard, seen in parts:
                table.add(split, shard, seen.source_ids)
            if groups := equal_rows(table.rows["id"]):
                first, second, *_ = next(table.places(groups))
                yield (
                    f"{second}: its {SOURCE_ID} is also that of {first}, so evaluation takes them for one image. "
                    f"In {split}, {counted(sum(map(len, groups)), 'record')} share their ids. {way_out}"
                )


def _class_warnings(classes: set[StatedClass]) -> Iterator[str]:
    if any(stated.id == 0 for stated in classes):
        yield "Some objects have the class id 0, which most detectors take for the background. Number them from 1."
    names_by_id, ids_by_name = collections.defaultdict(list), collections.defaultdict(list)
    for id, name in sorted((id, name) for id, name in classes if id is not None and name is not None):
        names_by_id[id].append(repr(name))
        ids_by_name[name].append(str(id))
    clashes = [f"{id} is {' and '.join(names)}" for id, names in names_by_id.items() if len(names) > 1]
    clashes += [f"{name!r} is {' and '.join(ids)}" for name, ids in ids_by_name.items() if len(ids) > 1]
    if clashes:
        yield f"The ids and the names of classes do not match one to one: {some(clashes)}. Write them from one list."


def _label_map_in(folder: str) -> str | None:
    """Return the path of the folder's label map, which may have a longer name if it is the only one."""
    names = [name for name in storage.reader(folder).names(folder) if name.endswith(LABEL_MAP)]
    if LABEL_MAP in names:
        return f"{folder}/{LABEL_MAP}"
    return f"{folder}/{names[0]}" if len(names) == 1 else None


def _label_map_faults(path: str, classes: dict[StatedClass, Place]) -> Iterator[str]:
    """The Object Detection API goes by an object's name if it has one, and other readers go by its id."""
    file = posixpath.basename(path)
    try:
        names = dict(parse_label_map(storage.reader(path).read(path).decode("utf-8-sig", "replace"), file))
    except UsageError as error:
        yield str(error)
        return
    except OSError as error:
        yield f"{file} cannot be read: {error.strerror or error}. Check it and its permissions."
        return
    for (id, name), place in classes.items():
        if name is not None and name not in names.values():
            yield f"{place}: its class {name!r} is not in {file}. Add it there, or mend the records."
        elif id is not None and id not in names:
            yield f"{place}: its class id {id} is not in {file}. Add it there, or mend the records."
        elif id is not None and name not in (None, names[id]):
            yield f"{place}: its class {name!r} has the id {id}, which {file} gives to {names[id]!r}. Mend one of them."
