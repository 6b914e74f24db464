"""Byte-identical images: stored twice, under two labels, or in two splits."""

import collections
import hashlib

import numpy as np

from ...console import counted
from ...reader.decoding import image_files
from ...reader.opened import Dataset
from ...transforms.format.fields import Values
from ...transforms.messages import printable
from ..places import Place, name_records
from .census import RecordTable, Remarks, Weight
from .similar import ends_of

# What is kept of each record, to find duplicates: 24 bytes.
MARK = np.dtype([("image", "S12"), ("label", "S8"), ("record", "<u4")])

_EXAMPLES = 5
_LEAKED, _MISLABELLED, _REPEATED = "in two splits", "under two labels", "twice"
_ADVICE = {
    _LEAKED: "Scores on them are too good. Drop them with --list, or accept that with --allow-leaks.",
    _MISLABELLED: "Keep the right label.",
    _REPEATED: "Remove the copies, unless they are meant. convert does so with --drop-copies.",
}


def mark(values: Values, number: int) -> bytes:
    """Return the `MARK` of the record `number`."""
    image, image_digest = values["image"], hashlib.sha256()
    for file in image_files(image):
        image_digest.update(file.data)
    if isinstance(image, np.ndarray):
        image_digest.update(image.tobytes())
        image_digest.update(str(image.shape).encode())
    label_digest = bytes(8)
    if "label" in values:
        label = values["label"]
        label_bytes = label.tobytes() if isinstance(label, np.ndarray) else repr(label).encode()
        label_digest = hashlib.sha256(label_bytes).digest()[:8]
    return image_digest.digest()[:12] + label_digest + number.to_bytes(4, "little")


def duplicate_remarks(marks: RecordTable, dataset: Dataset) -> Remarks:
    """Yield a remark, with a few examples, for each kind of duplicate."""
    counts = collections.Counter[str]()
    examples: dict[str, list[list[Place]]] = collections.defaultdict(list)
    for group in marks.equal_rows("image"):
        places, labels = marks.places(group), set(marks.rows["label"][group]) - {b""}
        for kind in _kinds(places, labels):
            counts[kind] += 1
            if counts[kind] <= _EXAMPLES:
                examples[kind].append(ends_of(places, 3))

    names = name_records(dataset, (place for shown in examples.values() for places in shown for place in places))
    for kind, advice in _ADVICE.items():
        count = counts[kind]
        if not count:
            continue
        lines = [f"{counted(count, 'image')} {'is' if count == 1 else 'are'} stored {kind}. {advice}"]
        lines += (printable(" = ".join(str(names[place]) for place in places)) for places in examples[kind])
        if count > _EXAMPLES:
            lines.append("and more")
        yield Weight.LEAK if kind == _LEAKED else Weight.WARNING, "\n  ".join(lines)


def _kinds(places: list[Place], labels: set[bytes]) -> list[str]:
    kinds = []
    if len({place.split for place in places}) > 1:
        kinds.append(_LEAKED)
    if len(labels) > 1:
        kinds.append(_MISLABELLED)
    return kinds or [_REPEATED]
