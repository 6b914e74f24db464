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
from ..notebook import ShownInline
from ..reader.datasets import check_sizes, open_dataset
from ..reader.foreign_fields import Clip
from ..reader.opened import Dataset
from ..reader.split_names import NO_SPLIT
from ..transforms import storage
from ..transforms.errors import BadRow, ConversionError, DatasetError, UsageError
from ..transforms.format.charset import Charset
from ..transforms.format.classes import BACKGROUND
from ..transforms.format.fields import Values, features_of
from ..transforms.format.image_fields import ImageFile
from ..transforms.format.layouts import LAYOUTS, fsns
from ..transforms.format.memory import needing_memory
from ..transforms.image import png
from ..transforms.image.colour import Colour
from ..transforms.image.decode import open_picture
from ..transforms.image.signatures import extension
from ..transforms.messages import printable, warn
from ..transforms.storage.local import make_folders
from .class_names import HIDDEN_LABEL, ClassLabel, distinct_names
from .records import as_text, image_size, read_all

MANIFEST, CLASSES, CHARSET = "manifest.jsonl", "classes.txt", "charset.txt"

_EXTENSIONS = {
    b"\xff\xd8": (".jpg", ".jpeg"), b"\x89P": (".png",), b"GI": (".gif",), b"BM": (".bmp",), b"RI": (".webp",),
    b"\x93N": (".npy",),
}  # fmt: skip
_UNSAFE = re.compile(r"[\x00-\x1f\x7f:]|^[.\s]+|\s+$")


@dataclass
class Extraction(ShownInline):
    """What `extract` has written."""

    folder: str
    records: int
    command: str  # What converts the files back into the same images and labels.

    def to_json(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return asdict(self)

    def __str__(self) -> str:
        done = f"Wrote {counted(self.records, 'image')} and {MANIFEST} to {self.folder}. To convert them again:"
        return f"{printable(done)}\n  {printable(self.command)}"


def extract(
    path: Any,
    folder: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    label_key: str | None = None,
    image_key: str | None = None,
) -> Extraction:
    """Write each record's image below `folder`, under its stored filename where that is safe and free.

    `shape`, `dtype`, `label_key` and `image_key` describe another tool's records, where they do not tell.
    """
    dataset = open_dataset(path, shape, dtype, label_key=label_key, image_key=image_key)
    folder = storage.absolute(folder)
    if storage.is_url(folder) or os.path.isfile(folder) or storage.reader(folder).names(folder):
        raise UsageError(f"{folder} is not a new or empty local folder. Name one, so that no file is replaced.")
    check_sizes(dataset.shards)
    fields = {split: fsns.without_measures(dataset.decodable_fields(split)) for split in dataset.splits}
    if not all(any("image" in field.gives for field in found) for found in fields.values()):
        raise UsageError(f"No image was found in {dataset.path}. Give --image-key, or --shape for raw pixels.")
    for doubt in dict.fromkeys(doubt for split in dataset.splits for doubt in dataset.doubts(split)):
        warn(doubt)

    try:
        make_folders(folder)
        writer = _Writer(folder, dataset)
        with open(f"{folder}/{MANIFEST}", "x", encoding="utf-8") as manifest, needing_memory(dataset.path):
            for split, shards in dataset.splits.items():
                for values in read_all(shards, fields[split]):
                    print(json.dumps(writer.row(values, split), ensure_ascii=False), file=manifest)
        return Extraction(folder, writer.count, shlex.join(["imgshard", "convert", *writer.arguments()]))
    except OSError as error:
        cause = f"{error.filename or folder}: {error.strerror}"
        raise ConversionError(f"Cannot write {cause}. Mend that, empty the folder, and run again.") from error


class _Writer:
    """It saves the files of one record after another, and notes what converting them again will take."""

    def __init__(self, folder: str, dataset: Dataset) -> None:
        self._folder, self._dataset = folder, dataset
        self._classes = _distinct_classes(dataset.classes or [])
        self._arrays = False  # Whether some image is saved as .npy, since no PNG could hold it.
        self._sizes: set[tuple[int, ...] | None] = set()
        self._characters: dict[str, int] = {}  # What another tool's FSNS records show of their charset.
        self._null_id: int | None = None
        self.count = 0

    def row(self, values: Values, split: str) -> dict[str, Any]:
        """Save a record's files, and return its line of the manifest."""
        self.count += 1
        info = self._dataset.info
        name = as_text(values.pop("filename", "")) or str(self.count)
        if _is_text_line(values):  # The text is the target.
            self._note_line(values, values.pop("unpadded_label"), values.pop("label", ()))
        path = self._save(name, self._file(values.pop("image"), split))
        row: dict[str, Any] = {"path": path}
        if "label" in values and not (info and info.features["label"].array):
            label = _plain(values.pop("label"))
            if not self._classes or label != HIDDEN_LABEL:
                row["label"] = _named(label, self._classes)
        if split != NO_SPLIT or info:
            row["split"] = split
        for key, value in values.items():
            column = key.removeprefix("column/") if key in ("column/filename", "column/image") else key
            if isinstance(value, np.ndarray):
                value = self._save(f"{path}.{key.replace('/', '_')}", _array_file(key, value))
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

    def _file(self, image: Any, split: str) -> bytes:
        if isinstance(image, ImageFile):
            return image.data
        if isinstance(image, Clip):
            image = self._stacked(image, split)
        if _fits_png(image):
            return png.encode(image)
        self._arrays = True
        return _npy(image)

    def _stacked(self, clip: Clip, split: str) -> np.ndarray:
        feature = features_of(self._dataset.fields(split))["image"]
        colour = Colour(feature.shape[-1] or 3, feature.dtype)
        try:
            return np.stack([open_picture(file.data, upright=False).normalised(colour).pixels for file in clip.frames])
        except (BadRow, ValueError) as error:
            raise DatasetError(
                f"{self._dataset.path} has a record whose frames do not decode to one size. imgshard verify names it."
            ) from error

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
        """Return the arguments of `convert` that give the same images and labels, and save the files they name."""
        dataset, folder = self._dataset, self._folder
        # A test split may lack the label.
        split = max(dataset.splits, key=lambda name: "label" in features_of(dataset.fields(name)))
        features = features_of(dataset.fields(split))
        image, label = features["image"], features.get("label")
        arguments = [f"{folder}/{MANIFEST}", "OUT", "--exif", "ignore"]  # TensorFlow ignores it too.
        layout = dataset.layout(split)
        if layout not in LAYOUTS:
            layout = "tensor-example" if self._arrays else "encoded"
        if layout != "encoded":
            arguments += ["--layout", layout]
        if not self._arrays and image.shape[2] != 3:
            arguments += ["--channels", str(image.shape[2] or "keep")]
        if not self._arrays and image.dtype != "uint8":
            arguments += ["--dtype", image.dtype]
        if label and label.dtype == "float32" and not label.array:
            arguments += ["--label-type", "float"]
        if self._classes:
            with open(f"{folder}/{CLASSES}", "x", encoding="utf-8") as file:
                file.writelines(f"{id}:{name}\n" for id, name in enumerate(self._classes))
            arguments += ["--classes", f"{folder}/{CLASSES}"]
        if not label:
            arguments += ["--label-column", "none"]  # Or a column such as category would be taken for it.
        if label and label.shape and (charset := self._charset()):
            with open(f"{folder}/{CHARSET}", "x", encoding="utf-8") as file:
                file.write(charset.to_text())
            arguments += ["--charset", f"{folder}/{CHARSET}", "--max-length", str(label.shape[0] or fsns.LENGTH)]
        heights, widths = ({size[side] for size in self._sizes if size} for side in (0, 1))
        if len(heights) == 1:
            arguments += ["--size", f"{heights.pop()}x{widths.pop() if len(widths) == 1 else ''}"]
        return arguments


def _is_text_line(values: Values) -> bool:
    lists = values.get("unpadded_label"), values.get("label", [])
    return all(isinstance(ids, list) and all(isinstance(id, int) for id in ids) for ids in lists)


def _fits_png(array: np.ndarray) -> bool:
    is_picture = array.ndim == 3 and array.shape[2] in (1, 3, 4) and array.size > 0
    return is_picture and array.dtype in (np.uint8, np.uint16)


def _array_file(name: str, array: np.ndarray) -> bytes:
    if name == "mask" and _fits_png(np.atleast_3d(array)):
        return png.encode(np.atleast_3d(array))
    return _npy(array)


def _distinct_classes(classes: list[str]) -> list[str]:
    """Return names that each stand for one id, as a manifest needs. Only the unused background may repeat."""
    labels = [ClassLabel(name, id) for id, name in enumerate(classes)]
    names = distinct_names(labels)
    return [BACKGROUND if label.name == BACKGROUND else names[label] for label in labels]


def _named(label: Any, classes: list[str]) -> Any:
    if isinstance(label, list):
        return [_named(item, classes) for item in label]
    return classes[label] if isinstance(label, int) and 0 <= label < len(classes) else label


def _npy(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def _plain(value: Any) -> Any:
    """Return `value` as JSON can hold it. Bytes that are not text become base64."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, complex):
        return str(value)
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return base64.b64encode(value).decode()
    return None if isinstance(value, float) and not math.isfinite(value) else value
