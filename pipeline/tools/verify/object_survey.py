"""What is wrong with detection records only when they are seen together, or beside their label map."""

import collections
import hashlib
import itertools
import posixpath
from collections.abc import Iterator

import numpy as np

from ...console import counted
from ...reader.decoding import as_text
from ...reader.opened import Dataset
from ...transforms import storage
from ...transforms.errors import UsageError
from ...transforms.format.fields import Stored
from ...transforms.format.label_map import parse_label_map
from ...transforms.format.names import LABEL_MAP
from ...transforms.format.object_fields import OBJECT_LABELS, OBJECT_NAMES, SOURCE_ID, SOURCE_ID_LIMIT
from ...transforms.messages import printable, some
from ..places import Place
from .census import Census, Remarks, Weight
from .object_checks import ObjectRules, count_boxes

StatedClasses = dict[tuple[int | None, str | None], Place]  # An id and a name, which records may each leave out.

_SOURCE_ID_MARK = np.dtype([("id", "S8"), ("record", "<u4")])


def note_objects(census: Census, stored: Stored, place: Place, rules: ObjectRules) -> None:
    """Keep what is to be compared of one record's objects. Each of our own records is held to dataset.json."""
    for source_id in filter(None, map(as_text, stored.get(SOURCE_ID, [])[:1])):
        digest = hashlib.sha256(source_id.encode()).digest()[:8]
        census.keep(_SOURCE_ID_MARK, digest + place.record.to_bytes(4, "little"), place)
        if not rules.schema and source_number(source_id) is None and not census.seen("odd source id"):
            census.note("odd source id", [source_id], place)
    if rules.schema or not count_boxes(stored):
        return
    ids = [id for id in stored.get(OBJECT_LABELS, ()) if isinstance(id, int)]
    names = [as_text(name) or None for name in stored.get(OBJECT_NAMES, ())]
    if not ids or not names or len(ids) == len(names):
        folder = posixpath.dirname(place.shard.path)
        census.note("object class", ((folder, stated) for stated in itertools.zip_longest(ids, names)), place)
    for key in (*rules.lists, *rules.point_lists):
        census.note("filled list" if stored[key] else "empty list", [key], place)


def source_number(source_id: str) -> int | None:
    """Return the number that a source id spells, or None if it is none that evaluation can use."""
    is_short_number = source_id.isascii() and source_id.isdigit() and len(source_id) <= 20
    if is_short_number and int(source_id) < SOURCE_ID_LIMIT:
        return int(source_id)
    return None


def object_remarks(census: Census, dataset: Dataset) -> Remarks:
    """Yield what would make a detector fail or learn the wrong classes, and what only some detectors mind."""
    for split in dataset.splits:
        yield from _missing_lists(census, split)
        yield from _repeated_source_ids(census, split, bool(dataset.info))
    classes_by_folder: dict[str, StatedClasses] = collections.defaultdict(dict)
    for (folder, stated), seen in census.seen("object class").items():
        classes_by_folder[folder][stated] = seen.first
    for folder, classes in classes_by_folder.items():
        if path := _label_map_in(folder):
            yield from ((Weight.FAULT, fault) for fault in _label_map_faults(path, classes))
    all_classes = {stated: place for classes in classes_by_folder.values() for stated, place in classes.items()}
    yield from ((Weight.WARNING, printable(warning)) for warning in _class_warnings(all_classes))
    for source_id in list(census.seen("odd source id"))[:1]:
        found = f"{SOURCE_ID} is not always a whole number below {SOURCE_ID_LIMIT:,}, as in {source_id[:80]!r}."
        yield Weight.NOTE, f"{found} Model Garden trains on such records, but cannot evaluate on them."


def _missing_lists(census: Census, split: str) -> Remarks:
    """Name each list that some records with boxes have, and others lack."""
    empty = census.seen("empty list", split)
    for key in sorted(empty.keys() & census.seen("filled list", split).keys()):
        records = counted(empty[key].records, "record")
        found = f"its lists differ in length: it has boxes, and nothing under {key}, which other records fill"
        yield Weight.FAULT, f"{empty[key].first}: {found}. That is so in {records} of {split}. Write them again."


def _repeated_source_ids(census: Census, split: str, ours: bool) -> Remarks:
    table = census.take_table(_SOURCE_ID_MARK, split)
    if not (groups := table.equal_rows("id")):
        return
    first, second, *_ = table.places(groups[0])
    found = printable(
        f"{second}: its {SOURCE_ID} is also that of {first}, so evaluation takes them for one image. "
        f"In {split}, {counted(sum(map(len, groups)), 'record')} share their ids."
    )
    if ours:
        yield Weight.FAULT, f"{found} Delete the shards, and run the same convert command to rebuild them."
    else:
        yield Weight.WARNING, f"{found} Give each image its own."


def _class_warnings(classes: StatedClasses) -> Iterator[str]:
    if any(id == 0 for id, _ in classes):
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
    names = [name for name in storage.store(folder).names(folder) if name.endswith(LABEL_MAP)]
    if LABEL_MAP in names:
        return f"{folder}/{LABEL_MAP}"
    return f"{folder}/{names[0]}" if len(names) == 1 else None


def _label_map_faults(path: str, classes: StatedClasses) -> Iterator[str]:
    """The Object Detection API goes by an object's name if it has one, and other readers go by its id."""
    file = posixpath.basename(path)
    try:
        names = {
            id: name
            for id, name, _ in parse_label_map(storage.store(path).read(path).decode("utf-8-sig", "replace"), file)
        }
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
