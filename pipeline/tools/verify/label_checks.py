"""Holding class ids to the names beside them, and the ids of a text line to its text."""

import collections
import contextlib
import unicodedata
from collections.abc import Iterator

from ...transforms.errors import BadRow
from ...transforms.format.charset import Charset
from ...transforms.format.fields import Stored, Values
from ...transforms.format.schema import Schema
from ...transforms.messages import printable, some
from ..class_names import CLASS_TEXT, ClassLabel
from ..records import as_text

_CLASS_ID = "image/class/label"


def named_ids(stored: Stored) -> list[ClassLabel]:
    """Return the classes of which a record holds both the id and the name."""
    pairs = zip(stored.get(CLASS_TEXT, ()), stored.get(_CLASS_ID, ()), strict=False)
    return [ClassLabel(as_text(name), id) for name, id in pairs if name and isinstance(id, int)]


def name_faults(stored: Stored, classes: tuple[str, ...], ours: bool) -> Iterator[str]:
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


def miscounted_classes(ids: collections.Counter[int], listed: dict[str, int], schema: Schema) -> str:
    """List the classes that a split's `ids` give another count than dataset.json does, for records without names."""
    names = schema.classes or ()
    found = {names[id]: count for id, count in sorted(ids.items())}
    differing = [name for name in sorted({*found, *listed}) if found.get(name) != listed.get(name)]
    return some((f"{found.get(name, 0):,} of {name!r} and not {listed.get(name, 0):,}" for name in differing), 3)


def clash_warnings(labels: set[ClassLabel]) -> Iterator[str]:
    """Warn of ids that another tool's records call by several names. Two ids may share one, as ImageNet's cranes do."""
    names = collections.defaultdict(list)
    for name, id in sorted(labels):
        names[id].append(repr(name))
    if clashes := [f"{id} is {some(each, 3)}" for id, each in names.items() if len(each) > 1]:
        yield printable(f"Some class ids have several names: {some(clashes, 3)}. Write them from one list.")
