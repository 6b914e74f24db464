"""The folder that `extract` fills. No stored filename can lead out of it, and no file in it is ever replaced."""

import os
import re
from collections.abc import Iterator
from typing import TextIO

import numpy as np

from ...reader.decoding import as_text
from ...reader.records import ShardRecord
from ...transforms.format.classes import numbered_lines
from ...transforms.format.image_fields import ImageFile
from ...transforms.format.schema import Feature
from ...transforms.image import png
from ...transforms.image.signatures import extension
from ...transforms.storage.local import make_folders
from ..copying import as_npy
from ..pictures import image_pixels

CLASSES, CHARSET, METADATA = "classes.txt", "charset.txt", "metadata.jsonl"

_EXTENSIONS = {
    b"\xff\xd8": (".jpg", ".jpeg"),
    b"\x89P": (".png",),
    b"GI": (".gif",),
    b"BM": (".bmp",),
    b"RI": (".webp",),
    b"\x93N": (".npy",),
}
_UNSAFE = re.compile(r":|^[-.\s]+|\s$")  # A command would take a dash in front for an option.
_LONGEST_NAME = 200  # Bytes. A disk takes 255.
_MOST_FOLDERS = 11


class OutputFolder:
    """It saves the files of one record after another. `records` is the number of the record in hand, from 1."""

    def __init__(self, path: str) -> None:
        make_folders(path)
        self.path = path
        self.records = 0
        self._below = ""  # The folder of the record in hand, with its slash.
        self.has_arrays = False  # Whether some image is saved as .npy, since no PNG could hold it.

    def open_text(self, name: str) -> TextIO:
        """Create a text file under a name of our own."""
        make_folders(os.path.dirname(f"{self.path}/{name}"))
        return open(f"{self.path}/{name}", "x", encoding="utf-8", errors="backslashreplace")

    def save_text(self, name: str, text: str) -> str:
        """Save a text file under a name of our own, and return its whole path."""
        with self.open_text(name) as file:
            file.write(text)
        return f"{self.path}/{name}"

    def append_line(self, name: str, line: str) -> None:
        """Add a line to a text file that has a name of our own, in a folder that is there."""
        with open(f"{self.path}/{name}", "a", encoding="utf-8") as file:
            print(line, file=file)

    def save_classes(self, names: list[str]) -> list[str]:
        """Save the names by id, and return the arguments that give them to `convert`."""
        return ["--classes", self.save_text(CLASSES, numbered_lines(names))]

    def save_image(self, below: str, record: ShardRecord, feature: Feature) -> str:
        """Start on the next record by saving its image in the folder `below`."""
        self.records += 1
        self._below = f"{below}/" if below else ""
        name, image = as_text(record.values.get("filename", "")), record.values["image"]
        if isinstance(image, ImageFile):
            return self._save(name, image.data)
        array = image_pixels(record, feature)
        if _fits_png(array):
            return self._save(name, png.encode(array))
        self.has_arrays = True
        return self._save(name, as_npy(array))

    def image_arguments(self, image: Feature) -> list[str]:
        """Return the arguments that make `convert` leave the saved images as they are."""
        arguments = ["--exif", "ignore"]  # TensorFlow ignores it too.
        if self.has_arrays:
            return arguments
        if image.shape[2] != 3:
            arguments += ["--channels", str(image.shape[2] or "keep")]
        if image.dtype != "uint8":
            arguments += ["--dtype", image.dtype]
        return arguments

    def save_beside(self, image_path: str, column: str, value: ImageFile | np.ndarray, is_picture: bool) -> str:
        """Save a file or an array beside its record's image. An array is a PNG if it is a picture that fits one."""
        name = f"{image_path.removeprefix(self._below)}.{column.replace('/', '_')}"
        if isinstance(value, ImageFile):
            return self._save(name, value.data)
        if is_picture and _fits_png(np.atleast_3d(value)):
            return self._save(name, png.encode(np.atleast_3d(value)))
        return self._save(name, as_npy(value))

    def _save(self, name: str, data: bytes) -> str:
        """Save `data` under the first free path that is like `name`, and return that path."""
        for alike in self._paths_like(name, _EXTENSIONS.get(data[:2], (".bin",))):
            path = self._below + alike
            if path.split("/")[0] in (CLASSES, CHARSET) or METADATA in path.split("/"):  # Those are written later.
                continue
            try:
                os.makedirs(os.path.dirname(f"{self.path}/{path}"), exist_ok=True)
                with open(f"{self.path}/{path}", "xb") as file:
                    file.write(data)
            except (FileExistsError, NotADirectoryError):
                continue
            return path
        raise AssertionError("A random name is free.")

    def _paths_like(self, name: str, endings: tuple[str, ...]) -> Iterator[str]:
        """Yield safe paths with one of `endings`, which are ever less like `name` and ever more likely to be free."""
        parts = [part for part in re.split(r"[/\\]", name) if part.strip(". ")]
        wanted = "/".join(map(_safe, parts[-1 - _MOST_FOLDERS :])) or str(self.records)
        if extension(wanted) not in endings:
            wanted += endings[0]
        ending = extension(wanted)
        yield wanted
        yield f"{wanted[: -len(ending)]}.{self.records}{ending}"
        yield f"{self.records}.{os.urandom(8).hex()}{ending}"


def _safe(name: str) -> str:
    """Return the name of a file or a folder without anything that would steer a terminal or a command."""
    shown = "".join(character if character.isprintable() else "_" for character in name)
    return _UNSAFE.sub("_", shown.encode()[-_LONGEST_NAME:].decode(errors="ignore"))


def _fits_png(array: np.ndarray) -> bool:
    is_picture = array.ndim == 3 and array.shape[2] in (1, 3, 4) and array.size > 0
    return is_picture and array.dtype in (np.uint8, np.uint16)
