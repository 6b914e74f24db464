"""WebDataset shards: images whose class, text and columns lie beside them in .cls, .txt and .json files."""

import collections
import json
import posixpath
from collections.abc import Iterator
from typing import Any

from ...errors import BadRow
from ...format.splits import SPLIT_NAMES
from ...image.signatures import IMAGE_EXTENSIONS, extension
from ...options import SourceOptions
from ...targets.cells import as_int, file_and_name
from ..ignoring import SourceFiles
from ..pictures import READABLE, not_read, picture_format
from ..rows import Row
from ..sidecars import no_text, read_sidecar, stem
from ..tables.base import Line, Table, plain_name
from ..tables.typed_lines import as_line

SIDECARS = (".cls", ".txt", ".json")

_ORPHAN = ("no image", "No image has its stem. Add the image, or remove this file.")


def sidecars_of_shards(folder: str, files: SourceFiles, is_flat: bool) -> tuple[str, ...]:
    """Return the endings of the files beside the images, or none if `folder` is to be read as any other folder.

    That is so for images with only texts, and for class folders with .json files. `is_flat` says that no folder in it
    is a class, since each stands for an archive.
    """
    store = files.of(folder)
    images, last_key = 0, ""
    places: set[str] = set()  # Up to two of the folders that hold images, below any split's folder.
    paired = collections.Counter[str]()
    for path in files.below(folder):
        if picture_format(files, folder, path) != READABLE:
            continue
        images += 1
        if len(places) < 2:
            places.add(posixpath.dirname(path).removeprefix(_split_folder(path)))
        if stem(path) == last_key:
            continue
        last_key = stem(path)
        for sidecar in store.extended(f"{folder}/{last_key}", frozenset(SIDECARS)):
            paired[extension(sidecar)] += not files.matches(folder, sidecar.removeprefix(f"{folder}/"))

    common = {kind for kind in SIDECARS if paired[kind] > images / 2}
    has_class_folders = len(places) > 1 and not is_flat
    if not has_class_folders:
        common |= {".cls"} if paired[".cls"] else set()
    if ".cls" in common or (".json" in common and not has_class_folders):
        return tuple(kind for kind in SIDECARS if kind in common)
    return ()


def _split_folder(path: str) -> str:
    top = posixpath.dirname(path).split("/")[0]
    return top if top.lower() in SPLIT_NAMES else ""


class WebDataset(Table):
    """Each image is a row. Its .cls is the label, its .txt the text, and the keys of its .json are columns."""

    typed = True

    def __init__(
        self, folder: str, files: SourceFiles, sidecars: tuple[str, ...], options: SourceOptions, wants_text: bool
    ) -> None:
        super().__init__(folder, folder, files, options, wants_text)
        self.root = folder
        self.form = "WebDataset shards"
        self._sidecars = sidecars
        self._problems: dict[str, tuple[str, str]] = {}  # Of the lines that have not yet become rows, by image.
        self._has_splits = False
        self._odd_keys: set[str] = set()  # The stems of the pictures that have no picture's extension.
        passed_over: list[str] = []
        for path in files.with_ignored(folder):
            is_picture = picture_format(files, folder, path) is not None
            if is_picture and extension(path) not in IMAGE_EXTENSIONS:
                self._odd_keys.add(stem(path))
            if files.is_ignored(folder, path):
                continue
            if is_picture:
                self._has_splits |= bool(_split_folder(path))
            elif extension(path) not in sidecars and len(passed_over) < 4:
                passed_over.append(path)
        if passed_over:
            more = " and more" if len(passed_over) > 3 else ""
            self.warn(f"Passed over in {folder}, as they are not images: {', '.join(passed_over[:3])}{more}.")

    def rows(self) -> Iterator[Row]:
        for row in super().rows():
            yield row._replace(problem=self._problems.pop(row.image, None) or row.problem)

    def lines(self) -> Iterator[Line]:
        for path in self.files.below(self.root):
            format = picture_format(self.files, self.root, path)
            is_orphan = extension(path) == ".cls" and not self._has_picture(stem(path))
            if not (format or is_orphan):
                continue
            cells = self._own_cells(path)
            try:
                if not format:
                    raise BadRow(*_ORPHAN)
                self._add_sidecars(stem(path), cells)
                if format != READABLE:
                    raise BadRow(*not_read(path, format))
            except BadRow as fault:
                image, _ = file_and_name(path)
                self._problems[image] = (fault.reason, fault.detail)
            yield as_line(cells)

    def _has_picture(self, key: str) -> bool:
        """Whether a sample has a picture, even an ignored one."""
        path = f"{self.root}/{key}"
        return key in self._odd_keys or bool(self.files.of(path).extended(path, IMAGE_EXTENSIONS))

    def _own_cells(self, path: str) -> dict[str, Any]:
        """Every row has these columns, so that a key of a .json never takes their role."""
        cells: dict[str, Any] = {"path": path}
        if self._has_splits:
            cells["split"] = _split_folder(path)
        if ".cls" in self._sidecars:
            cells["label"] = None
        if ".txt" in self._sidecars:
            cells["text"] = None
        return cells

    def _add_sidecars(self, key: str, cells: dict[str, Any]) -> None:
        """A missing .cls or .json leaves its cells empty, so that a whole split may be without labels."""
        if ".cls" in self._sidecars and self._exists(f"{key}.cls"):
            label = self._read(f"{key}.cls").strip()
            number = as_int(label)
            cells["label"] = label if number is None else number
        if ".txt" in self._sidecars:
            cells["text"] = self._read(f"{key}.txt")
        if ".json" in self._sidecars and self._exists(f"{key}.json"):
            taken = set(cells)
            for name, value in self._read_columns(f"{key}.json").items():
                cells[f"json/{name}" if plain_name(name) in taken else name] = value

    def _exists(self, path: str) -> bool:
        return self.files.is_file(f"{self.root}/{path}") and not self.files.is_ignored(self.root, path)

    def _read(self, path: str) -> str:
        if self.files.matches(self.root, path):
            raise BadRow(*no_text(path))
        text, problem = read_sidecar(self.files, self.root, path, self.options)
        if problem:
            raise BadRow(*problem)
        return text or ""

    def _read_columns(self, path: str) -> dict[str, Any]:
        try:
            document = json.loads(self._read(path))
        except (ValueError, RecursionError) as error:
            raise BadRow("malformed row", f"{self.root}/{path} is not JSON ({error}). Mend it.") from error
        return document if isinstance(document, dict) else {"json": document}
