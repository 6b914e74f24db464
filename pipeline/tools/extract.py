"""`extract`: records back to image files and a manifest."""

import base64
import io
import json
import math
import os
import re
import shlex
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..console import counted
from ..reader.datasets import Dataset, check_sizes, open_dataset
from ..reader.shards import NO_SPLIT
from ..transforms import storage
from ..transforms.errors import ConversionError, UsageError
from ..transforms.format.charset import Charset
from ..transforms.format.fields import Values, features_of
from ..transforms.format.image_fields import ImageFile
from ..transforms.format.layouts import fsns
from ..transforms.image import png
from ..transforms.image.signatures import extension
from ..transforms.messages import printable
from .records import as_text, each, image_size

MANIFEST, CLASSES, CHARSET = "manifest.jsonl", "classes.txt", "charset.txt"

_EXTENSIONS = {
    b"\xff\xd8": (".jpg", ".jpeg"), b"\x89P": (".png",), b"GI": (".gif",), b"BM": (".bmp",), b"RI": (".webp",),
    b"\x93N": (".npy",),
}  # fmt: skip
_UNSAFE = re.compile(r"[\x00-\x1f\x7f:]|^[.\s]+|\s+$")


@dataclass
class Extraction:
    folder: str
    records: int
    command: str  # What converts the files back into the same images and labels.

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        done = f"Wrote {counted(self.records, 'image')} and {MANIFEST} to {self.folder}. To convert them again:"
        return f"{printable(done)}\n  {printable(self.command)}"


def extract(path: Any, folder: Any, shape: Any = None, dtype: Any = None) -> Extraction:
    """Write each record's image below `folder`, under its stored filename where that is safe and free."""
    dataset, folder = open_dataset(path, shape, dtype), storage.absolute(folder)
    if storage.is_url(folder) or os.path.isfile(folder) or storage.reader(folder).names(folder):
        raise UsageError(f"{folder} is not a new or empty local folder. Name one, so that no file is replaced.")
    check_sizes(dataset.shards)
    fields = {split: dataset.fields(split) for split in dataset.splits}
    if not all(any("image" in field.gives for field in found) for found in fields.values()):
        raise UsageError(f"No image was found in {dataset.path}. If it holds raw pixels, give --shape HxWxC.")

    try:
        os.makedirs(folder, exist_ok=True)
        writer = _Writer(folder, dataset)
        with open(f"{folder}/{MANIFEST}", "x", encoding="utf-8") as manifest:
            for split, shards in dataset.splits.items():
                for values in each(shards, fields[split]):
                    print(json.dumps(writer.row(values, split), ensure_ascii=False), file=manifest)
        return Extraction(folder, writer.count, shlex.join(["imgshard", "convert", *writer.arguments()]))
    except OSError as error:
        cause = f"{error.filename or folder}: {error.strerror}"
        raise ConversionError(f"Cannot write {cause}. Mend that, empty the folder, and run again.") from error


class _Writer:
    def __init__(self, folder: str, dataset: Dataset) -> None:
        self._folder, self._dataset = folder, dataset
        self._arrays = False
        self._sizes: set[tuple[int, ...] | None] = set()
        self._characters: dict[str, int] = {}  # What another tool's FSNS records show of their charset.
        self._null_id: int | None = None
        self.count = 0

    def row(self, values: Values, split: str) -> dict[str, Any]:
        self.count += 1
        info, classes = self._dataset.info, self._dataset.classes
        name = as_text(values.pop("filename", "")) or str(self.count)
        if "unpadded_label" in values:  # The text is the target.
            self._note_line(values, values.pop("unpadded_label"), values.pop("label", ()))
        path = self._save(name, self._file(values.pop("image")))
        row: dict[str, Any] = {"path": path}
        if "label" in values and not (info and info.features["label"].array):
            row["label"] = _named(_plain(np.asarray(values.pop("label")).tolist()), classes or [])
        if split != NO_SPLIT or info:
            row["split"] = split
        for key, value in values.items():
            column = key.removeprefix("column/") if key in ("column/filename", "column/image") else key
            if isinstance(value, np.ndarray):
                as_png = key == "mask" and value.dtype in (np.uint8, np.uint16)
                value = self._save(f"{path}.{key.replace('/', '_')}", png.encode(value) if as_png else _npy(value))
            row[f"column/{column}" if column in row else column] = _plain(value)
        return row

    def _note_line(self, values: Values, ids: list[int], padded: list[int]) -> None:
        self._sizes.add(image_size(values["image"]))
        if len(text := as_text(values.get("text", ""))) == len(ids):
            self._characters.update(zip(text, ids, strict=True))
        if len(padded) > len(ids):
            self._null_id = padded[-1]

    def _charset(self) -> Charset | None:
        if info := self._dataset.info:
            return info.charset
        entries = tuple((id, character) for character, id in self._characters.items())
        highest = max(self._characters.values(), default=0)
        return Charset(entries, highest + 1 if self._null_id is None else self._null_id) if entries else None

    def _file(self, image: Any) -> bytes:
        if isinstance(image, ImageFile):
            return image.data
        if image.dtype in (np.uint8, np.uint16) and image.ndim == 3 and image.shape[2] in (1, 3, 4):
            return png.encode(image)
        self._arrays = True
        return _npy(image)

    def _save(self, name: str, data: bytes) -> str:
        """No part of the name can be `..` or start at the root, and no file is ever replaced."""
        parts = [_UNSAFE.sub("_", part)[-80:].lstrip(".") for part in re.split(r"[/\\]", name) if part.strip(". ")]
        endings = _EXTENSIONS.get(data[:2], (".bin",))
        wanted = "/".join(parts[-12:]) or str(self.count)
        wanted += "" if extension(wanted) in endings else endings[0]
        ending = extension(wanted)
        for path in (
            wanted,
            f"{wanted[: -len(ending)]}.{self.count}{ending}",
            f"{self.count}.{os.urandom(8).hex()}{ending}",
        ):
            if path.split("/")[0] in (CLASSES, CHARSET):
                continue
            try:
                os.makedirs(os.path.dirname(f"{self._folder}/{path}"), exist_ok=True)
                with open(f"{self._folder}/{path}", "xb") as file:
                    file.write(data)
            except (FileExistsError, NotADirectoryError):
                continue
            return path
        raise AssertionError

    def arguments(self) -> list[str]:
        dataset, folder, split = self._dataset, self._folder, next(iter(self._dataset.splits))
        features = features_of(dataset.fields(split))
        image, label, layout = features["image"], features.get("label"), dataset.layout(split)
        arguments = [f"{folder}/{MANIFEST}", "OUT", "--exif", "ignore"]  # TensorFlow ignores it too.
        if layout not in ("encoded", "detection"):
            arguments += ["--layout", layout]
        if not self._arrays:
            arguments += ["--channels", str(image.shape[2] or "keep")] * (image.shape[2] != 3)
            arguments += ["--dtype", image.dtype] * (image.dtype != "uint8")
        if label and label.dtype == "float32" and not label.array:
            arguments += ["--label-type", "float"]
        if dataset.classes:
            with open(f"{folder}/{CLASSES}", "x", encoding="utf-8") as file:
                file.writelines(f"{id}:{name}\n" for id, name in enumerate(dataset.classes))
            arguments += ["--classes", f"{folder}/{CLASSES}"]
        if not any("label" in features_of(dataset.fields(name)) for name in dataset.splits):
            arguments += ["--label-column", "none"]  # Or a column such as category would be taken for it.
        if label and label.shape and (charset := self._charset()):
            with open(f"{folder}/{CHARSET}", "x", encoding="utf-8") as file:
                file.write(charset.to_text())
            arguments += ["--charset", f"{folder}/{CHARSET}", "--max-length", str(label.shape[0] or fsns.LENGTH)]
        if len(self._sizes) == 1 and (size := self._sizes.pop()):
            arguments += ["--size", "{}x{}".format(*size)]
        return arguments


def _named(label: Any, classes: list[str]) -> Any:
    if isinstance(label, list):
        return [_named(item, classes) for item in label]
    return classes[label] if isinstance(label, int) and 0 <= label < len(classes) else label


def _npy(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def _plain(value: Any) -> Any:
    """For JSON. Bytes that are not text become base64."""
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return base64.b64encode(value).decode()
    return None if isinstance(value, float) and not math.isfinite(value) else value
