"""Checking the records of one shard."""

import hashlib
import io
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..reader.shards import ShardFile
from ..transforms.errors import BadRow
from ..transforms.format.fields import Field, Values, features_of
from ..transforms.format.framing import Damage, frames
from ..transforms.format.image_fields import ImageFile
from ..transforms.image.decode import open_picture
from ..transforms.image.origin import REPAIRED
from .records import read

# What is kept of each record, to find duplicates: 24 bytes.
MARK = np.dtype([("image", "S12"), ("label", "S8"), ("record", "<u4")])

_TENSORFLOW_FORMATS = ("jpg", "png", "JPEG", "GIF", "BMP", "WEBP")


@dataclass(frozen=True)
class Rules:
    fields: list[Field] | None  # None if no record was sound enough to find them from.
    ours: bool
    num_classes: int | None


@dataclass
class Findings:
    records: int = 0
    sha256: str = ""
    faults: list[tuple[int, str]] = field(default_factory=list)
    marks: bytes = b""


def check(shard: ShardFile, rules: Rules, part: int, parts: int) -> Findings:
    """Every part reads the whole shard, which is quick, and decodes its own share. Part 0 judges the framing."""
    findings, digest, marks = Findings(), hashlib.sha256(), io.BytesIO()
    try:
        for number, frame in enumerate(frames(shard.path, shard.compression, None if part else digest.update)):
            findings.records += 1
            if isinstance(frame, Damage):
                findings.faults += [(number, frame.cause)] * (part == 0)
            elif rules.fields and number % parts == part:
                try:
                    values = read(rules.fields, frame)
                    findings.faults += ((number, fault) for fault in _faults(values, rules))
                except ValueError as error:
                    findings.faults.append((number, str(error)))
                else:
                    marks.write(_mark(values, number))
    except OSError as error:
        findings.faults += [(findings.records, f"it cannot be read: {error.strerror or error}")] * (part == 0)
    findings.sha256, findings.marks = digest.hexdigest(), marks.getvalue()
    return findings


def _faults(values: Values, rules: Rules) -> list[str]:
    faults, image = [], values.get("image")
    shapes = {name: np.shape(value) for name, value in values.items() if isinstance(value, np.ndarray)}
    if isinstance(image, ImageFile):
        try:
            shapes["image"] = _decoded_shape(image, rules.ours)
        except BadRow as fault:
            faults.append(f"its image does not decode ({fault.reason}: {fault.detail.split('. ')[0].rstrip('.')})")
        except ValueError as error:
            faults.append(str(error))
    if "mask" in shapes and "image" in shapes and shapes["mask"][:2] != shapes["image"][:2]:
        faults.append(f"its mask is {shapes['mask'][:2]} and its image {shapes['image'][:2]}")

    for name, feature in features_of(rules.fields or []).items():
        shape = shapes.get(name)
        if shape is None:
            continue
        if name == "image" and isinstance(image, ImageFile) and not rules.ours:
            # TensorFlow converts channels. But it drops colour without a word, and cannot give a JPEG four.
            if (feature.shape[2] == 1 and shape[2] > 2) or (feature.shape[2] == 4 and image.data[:1] == b"\xff"):
                faults.append(f"its image has {shape[2]} channels, and the first records have {feature.shape[2]}")
            continue
        if len(shape) != len(feature.shape) or any(
            w not in (None, s) for s, w in zip(shape, feature.shape, strict=True)
        ):
            faults.append(f"its {name} has the shape {shape}, and the dataset has {feature}")
        elif isinstance(values[name], np.ndarray) and values[name].dtype != feature.dtype and name != "mask":
            faults.append(f"its {name} is {values[name].dtype}, and the dataset has {feature}")

    labels = np.ravel(values.get("label", ()))
    if (count := rules.num_classes) and labels.dtype.kind == "i":
        wrong = labels[(labels < (0 if rules.ours else -1)) | (labels >= count)]  # TFDS hides test labels as -1.
        faults += (f"its label {label} is outside 0 to {count - 1}" for label in wrong[:1])
    return faults


def _decoded_shape(image: ImageFile, ours: bool) -> tuple[int, ...]:
    origin = open_picture(image.data, upright=False).origin
    origin.check()
    is_jpeg = origin.format in ("jpg", "JPEG")
    if origin.format not in _TENSORFLOW_FORMATS or (is_jpeg and not origin.lossy):
        raise ValueError(f"TensorFlow cannot decode its image, which is {'lossless ' * is_jpeg}{origin.format}")
    if REPAIRED in origin.changes and (b"\xff\xd9" if is_jpeg else b"IEND") not in image.data:
        raise ValueError("its image lacks its end marker")
    # Other tools state 3 channels for grey files too, since TensorFlow converts them.
    stated = image.shape if ours else image.shape[:2]
    if any(size not in (None, found) for size, found in zip(stated, origin.shape, strict=False)):
        raise ValueError(f"its image decodes to {origin.shape}, and the record states {image.shape}")
    return origin.shape


def _mark(values: Values, number: int) -> bytes:
    if "image" not in values:
        return b""
    target: Any = values.get("label")
    label = b"" if target is None else hashlib.sha256(np.asarray(target).tobytes()).digest()[:8]
    image = values["image"]
    digest = hashlib.sha256(image.data if isinstance(image, ImageFile) else np.ascontiguousarray(image).data)
    digest.update(b"" if isinstance(image, ImageFile) else str(image.shape).encode())
    return digest.digest()[:12] + label.ljust(8, b"\0") + number.to_bytes(4, "little")
