"""Holding class ids to the names beside them, and the ids of a text line to its text."""

import collections
import contextlib
import unicodedata
from collections.abc import Iterator

from ...reader.decoding import as_text
from ...transforms.errors import BadRow
from ...transforms.format.charset import Charset
from ...transforms.format.dataset_json import DatasetInfo
from ...transforms.format.fields import Stored, Values
from ...transforms.format.names import DATASET_JSON
from ...transforms.messages import printable, some
from ..class_names import CLASS_TEXT, ClassLabel
from .census import Census, Remarks, Weight

CONVERT_ANEW = "Run the same convert command with --overwrite to rebuild it."

_CLASS_ID = "image/class/label"


def named_ids(stored: Stored) -> list[ClassLabel]:
    """Return the classes of which a record holds both the id and the name."""
    pairs = zip(stored.get(CLASS_TEXT, ()), stored.get(_CLASS_ID, ()), strict=False)
    return [ClassLabel(as_text(name), id) for name, id in pairs if name and isinstance(id, int)]


def name_faults(stored: Stored, classes: list[str], ours: bool) -> Iterator[str]:
    """Yield where a record's names are not those of its ids. An id beyond the classes is reported elsewhere."""
    names, ids = stored.get(CLASS_TEXT, ()), stored.get(_CLASS_ID, ())
    if ours and len(names) != len(ids):
        yield f"it has {len(ids)} class ids, and {len(names)} names under {CLASS_TEXT!r}"
        return
    for name, id in named_ids(stored):
        if id is not None and 0 <= id < len(classes) and name != _as_stored(classes[id]):
            yield f"its class is called {name!r}, but its id {id} is that of {classes[id]!r}"


def _as_stored(name: str) -> str:
    """A folder's name may have bytes that are no UTF-8, which a record spells out."""
    return name.encode(errors="backslashreplace").decode()


def text_faults(values: Values, charset: Charset) -> Iterator[str]:
    """Yield where the two lists of ids in a text line's record do not spell its text."""
    text, ids, padded = as_text(values["text"]), values["unpadded_label"], values["label"]
    if not all(0 <= id < len(charset) for id in ids):
        yield f"its text {text!r} has an id that the charset lacks"
    elif not _spells(ids, text, charset):
        yield f"its text is {text!r}, but its ids spell {charset.decode(ids)!r}"
    if padded != ids + [charset.null_id] * (len(padded) - len(ids)):
        yield f"its padded ids are not those of its text {text!r}"


def _spells(ids: list[int], text: str, charset: Charset) -> bool:
    """Characters may share an id. An update may also have added some that spell the same text another way."""
    with contextlib.suppress(BadRow):
        if charset.encode(text) == ids:
            return True
    spelt = charset.decode(ids)
    return charset.null_id not in ids and unicodedata.normalize("NFC", spelt) == unicodedata.normalize("NFC", text)


def miscount_remarks(census: Census, info: DatasetInfo, classes: list[str]) -> Remarks:
    """Most layouts store no names, so there only the counts show that an id has another name than it had."""
    for split, listing in info.splits.items():
        found = {classes[id]: seen.records for id, seen in sorted(census.seen("class id", split).items())}
        listed = listing.class_counts
        differing = [name for name in sorted({*found, *listed}) if found.get(name) != listed.get(name)]
        counts = [f"{found.get(name, 0):,} of {name!r} and not {listed.get(name, 0):,}" for name in differing]
        if counts:
            cause = f"The ids in {split} do not fit the classes in {DATASET_JSON}: {some(counts, 3)}."
            yield Weight.FAULT, f"{cause} {CONVERT_ANEW}"


def clash_remarks(census: Census) -> Remarks:
    """Warn of ids that another tool's records call by several names. Two ids may share one, as ImageNet's cranes do."""
    names = collections.defaultdict(list)
    for name, id in sorted(census.seen("named id")):
        names[id].append(repr(name))
    if clashes := [f"{id} is {some(each, 3)}" for id, each in names.items() if len(each) > 1]:
        found = f"Some class ids have several names: {some(clashes, 3)}."
        yield Weight.WARNING, printable(f"{found} Write them from one list.")
