"""Checking the records of one shard."""

import collections
import contextlib
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...reader.shards import ShardFile
from ...transforms.errors import BadRow
from ...transforms.format.charset import Charset
from ...transforms.format.fields import Field, Stored, Values, features_of
from ...transforms.format.framing import Damage, frames
from ...transforms.format.image_fields import ImageFile
from ...transforms.format.schema import Feature
from ...transforms.image.decode import open_picture
from ...transforms.image.origin import REPAIRED, Origin
from ..class_names import HIDDEN_LABEL, ClassLabel
from ..records import RecordReader, image_files
from .duplicates import mark
from .fingerprints import fingerprint
from .group_leaks import groups_in
from .label_checks import name_faults, named_ids, text_faults
from .object_checks import ObjectRules, object_faults
from .object_survey import ObjectsSeen
from .old_defaults import Flaw, flaws_of, lost_pixels

_TENSORFLOW_FORMATS = ("jpg", "png", "JPEG", "GIF", "BMP", "WEBP")


@dataclass(frozen=True)
class Rules:
    """What the records of one split are held to."""

    fields: list[Field]  # With none, only the framing is checked.
    ours: bool
    num_classes: int | None = None
    classes: tuple[str, ...] = ()  # The names by id, if the label is a class and they are known.
    charset: Charset | None = None
    has_usual_label: bool = False  # Whether another tool's image/class/text belongs to its label.
    empty_image_key: str | None = None  # A key that should hold an image, though no sampled record has one there.
    objects: ObjectRules | None = None
    group_by: str | None = None
    similar: bool = False
    sought: frozenset[Flaw] = frozenset()  # The flaws for which the pixels are to be looked at.


class Check(NamedTuple):
    """One of the `parts` in which a shard is checked."""

    shard: ShardFile
    rules: Rules
    part: int
    parts: int


class Fault(NamedTuple):
    """What is wrong with one record."""

    record: int
    cause: str


@dataclass
class Findings:
    """What one `Check` has found."""

    records: int = 0
    sha256: str = ""
    faults: list[Fault] = field(default_factory=list)
    other_kind: str = ""  # What to say of a file that is no TFRecord file at all.
    other_keys: set[str] = field(default_factory=set)  # Those that some record has and no field reads.
    marks: bytearray = field(default_factory=bytearray)
    fingerprints: bytearray = field(default_factory=bytearray)
    groups: collections.Counter[str] = field(default_factory=collections.Counter)
    objects: ObjectsSeen = field(default_factory=ObjectsSeen)
    class_ids: collections.Counter[int] = field(default_factory=collections.Counter)
    named_ids: set[ClassLabel] = field(default_factory=set)  # Those of records that no list of classes explains.
    flawed: dict[Flaw, list[int]] = field(default_factory=dict)  # The numbers of the records that have each.


def check(task: Check) -> Findings:
    """Every part reads the whole shard, which is quick, and decodes its own share. Part 0 judges the framing."""
    shard, rules = task.shard, task.rules
    judges_framing = task.part == 0
    reader = RecordReader(rules.fields)
    findings = Findings(other_keys=reader.other_keys)
    digest = hashlib.sha256()
    tap = digest.update if judges_framing else None
    try:
        for number, frame in enumerate(frames(shard.path, shard.compression, tap)):
            if isinstance(frame, Damage) and frame.is_other_kind:
                findings.other_kind = frame.cause
                break
            findings.records += 1
            if isinstance(frame, Damage):
                if judges_framing:
                    findings.faults.append(Fault(number, frame.cause))
            elif rules.fields and number % task.parts == task.part:
                _check_record(frame, number, reader, rules, findings)
    except OSError as error:
        if judges_framing:
            findings.faults.append(Fault(findings.records, f"it cannot be read: {error.strerror or error}"))
    findings.sha256 = digest.hexdigest()
    return findings


def _check_record(record: bytes, number: int, reader: RecordReader, rules: Rules, findings: Findings) -> None:
    try:
        stored = reader.stored(record)
        values = reader.values(stored)
        shape = _check_image(values, number, rules, findings)
        findings.faults += (Fault(number, cause) for cause in _faults(values, shape, rules))
    except ValueError as error:
        findings.faults.append(Fault(number, str(error)))
        return
    _check_classes(stored, values, number, rules, findings)
    if rules.sought and (shape or not image_files(values["image"])):
        for flaw in rules.sought & {lost_pixels(values["image"])}:
            findings.flawed.setdefault(flaw, []).append(number)
    findings.marks += mark(values, number)
    if rules.objects:
        findings.faults += (Fault(number, cause) for cause in object_faults(stored, values, rules.objects))
        findings.objects.add(stored, number, rules.objects)
    if rules.group_by:
        findings.groups.update(groups_in(values[rules.group_by]))
    if rules.similar and "image" in values:
        with contextlib.suppress(BadRow):  # That is a fault already.
            findings.fingerprints += fingerprint(values["image"], number)


def _check_image(values: Values, number: int, rules: Rules, findings: Findings) -> tuple[int, ...] | None:
    """Decode the record's image files. Return their shape, or None if there are none or they have a fault."""
    files = image_files(values.get("image"))
    if not files:
        return None
    try:
        origins = [_decoded(file, rules.ours) for file in files]
        shape = _common_shape(files, origins, features_of(rules.fields)["image"], rules.ours)
    except ValueError as error:
        findings.faults.append(Fault(number, str(error)))
        return None
    pictures = zip(files, origins, strict=True)
    for flaw in {flaw for file, origin in pictures for flaw in flaws_of(file.data, origin, rules.ours)}:
        findings.flawed.setdefault(flaw, []).append(number)
    return shape


def _check_classes(stored: Stored, values: Values, number: int, rules: Rules, findings: Findings) -> None:
    """Hold the record's ids to its names or its text, and keep what can be judged only with the other records."""
    if rules.charset:
        findings.faults += (Fault(number, cause) for cause in text_faults(values, rules.charset))
    elif rules.classes and "label" in values:
        findings.faults += (Fault(number, cause) for cause in name_faults(stored, rules.classes, rules.ours))
        findings.class_ids.update(np.ravel(values["label"]).tolist())
    elif rules.has_usual_label:
        findings.named_ids.update(named_ids(stored))


def _faults(values: Values, decoded_shape: tuple[int, ...] | None, rules: Rules) -> Iterator[str]:
    features = features_of(rules.fields)
    shapes = {name: value.shape for name, value in values.items() if isinstance(value, np.ndarray)}
    for name in shapes:
        yield from _shape_faults(name, shapes[name], features[name])
        if name != "mask" and values[name].dtype != features[name].dtype:
            yield f"its {name} is {values[name].dtype}, and the dataset has {features[name]}"

    if decoded_shape:
        shapes["image"] = decoded_shape
    if rules.empty_image_key and _is_empty(values, rules.fields, rules.empty_image_key):
        yield f"its image is empty: there are no bytes under {rules.empty_image_key!r}"
    if "mask" in shapes and "image" in shapes and shapes["mask"][:2] != shapes["image"][:2]:
        yield f"its mask is {shapes['mask'][:2]} and its image {shapes['image'][:2]}"
    if rules.num_classes and "label" in values:
        yield from _label_faults(np.ravel(values["label"]), rules.num_classes, rules.ours)


def _is_empty(values: Values, fields: list[Field], key: str) -> bool:
    return any(not values[name] for field in fields if key in field.keys for name in field.gives)


def _shape_faults(name: str, shape: tuple[int, ...], feature: Feature) -> Iterator[str]:
    sides_fit = all(wanted in (None, size) for size, wanted in zip(shape, feature.shape, strict=False))
    if len(shape) != len(feature.shape) or not sides_fit:
        yield f"its {name} has the shape {shape}, and the dataset has {feature}"


def _label_faults(labels: np.ndarray, num_classes: int, ours: bool) -> Iterator[str]:
    if labels.dtype.kind != "i":
        return
    lowest = 0 if ours else HIDDEN_LABEL
    wrong = labels[(labels < lowest) | (labels >= num_classes)]
    if wrong.size:
        yield f"its label {wrong[0]} is outside 0 to {num_classes - 1}"


def _common_shape(files: list[ImageFile], origins: list[Origin], feature: Feature, ours: bool) -> tuple[int, ...]:
    """Return the shape that a record's image files decode to. Raises ValueError at the first fault."""
    shapes = [origin.shape for origin in origins]
    if len({shape[:2] for shape in shapes}) > 1:
        raise ValueError("its frames differ in size")
    if ours:
        for fault in _shape_faults("image", shapes[0], feature):
            raise ValueError(fault)
        return shapes[0]
    # TensorFlow converts channels. But it drops colour without a word, and cannot give a JPEG four.
    channels = feature.shape[-1]
    for file, shape in zip(files, shapes, strict=True):
        if (channels == 1 and shape[2] > 2) or (channels == 4 and file.data.startswith(b"\xff")):
            raise ValueError(f"its image has {shape[2]} channels, and the first records have {channels}")
    return shapes[0]


def _decoded(image: ImageFile, ours: bool) -> Origin:
    """Open and check an image file. Raises ValueError if TensorFlow would not give what the record states."""
    try:
        origin = open_picture(image.data, upright=False).origin
        origin.check()
    except BadRow as fault:
        detail = fault.detail.split(". ")[0].rstrip(".")
        raise ValueError(f"its image does not decode ({fault.reason}: {detail})") from fault
    is_jpeg = origin.format in ("jpg", "JPEG")
    if is_jpeg and not origin.lossy:
        raise ValueError(f"TensorFlow cannot decode its image, which is lossless {origin.format}")
    if origin.format not in _TENSORFLOW_FORMATS:
        raise ValueError(f"TensorFlow cannot decode its image, which is {origin.format}")
    end_marker = b"\xff\xd9" if is_jpeg else b"IEND"
    if REPAIRED in origin.changes and end_marker not in image.data:
        raise ValueError("its image lacks its end marker")
    # Other tools state 3 channels for grey files too, since TensorFlow converts them.
    stated = image.shape if ours else image.shape[:2]
    if any(size not in (None, found) for size, found in zip(stated, origin.shape, strict=False)):
        raise ValueError(f"its image decodes to {origin.shape}, and the record states {image.shape}")
    return origin
