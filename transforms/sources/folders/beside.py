"""The texts, labels and columns that lie in files of their own, one for each picture, as WebDataset has them."""

import posixpath
import re
from typing import Any

from ...errors import BadRow
from ...json_text import parse_json
from ...options import SourceOptions
from ...targets.cells import as_float, as_int, stored_name
from ..ignoring import SourceFiles
from ..pairing import pictures_called
from ..rows import MOST_COLUMNS
from ..sidecars import GROUND_TRUTH, read_sidecar, stem
from .namesakes import spread

TEXTS, LABELS, COLUMNS = SIDECARS = (".txt", ".cls", ".json")

_FILES_TRIED = 5
_SHAPE = re.compile(r'\[\s*\{.*"(points?|polygon|b?box(2d)?|bounding_?box|segmentation|geometry|x(min)?)"', re.I | re.S)


class Sidecars:
    """The files of one extension that are named after `pictures`, which may be ones that are left out."""

    def __init__(
        self, folder: str, paths: list[str], pictures: list[str], files: SourceFiles, options: SourceOptions
    ) -> None:
        self._folder, self._files, self._options = folder, files, options
        keys = {path: stem(path).removesuffix(GROUND_TRUTH) for path in paths}
        called = pictures_called(keys.values(), pictures) if paths else {}
        self.by_picture = {picture: path for path in reversed(paths) for picture in called[keys[path]]}
        self.by_picture |= {each: path for path in paths if keys[path] == stem(path) for each in called[keys[path]]}
        self.paired = [path for path in paths if called[keys[path]]]
        folders = set(map(posixpath.dirname, self.paired))
        self.orphans = [path for path in paths if not called[keys[path]] and posixpath.dirname(path) in folders]

    def read(self, picture: str) -> str | None:
        """Return the text of a picture's file, or None if it has none. Raises BadRow if that cannot be read."""
        if picture not in self.by_picture:
            return None
        text, problem = read_sidecar(self._files, self._folder, self.by_picture[picture], self._options)
        if problem:
            raise BadRow(*problem)
        return text

    def label(self, picture: str) -> str | int | None:
        """Return the class or the number in a picture's file."""
        label = (self.read(picture) or "").strip()
        number = as_int(label)
        return label or None if number is None else number

    def columns(self, picture: str) -> dict[str, Any]:
        """Return the keys of a picture's JSON file."""
        text, path = self.read(picture), stored_name(self.by_picture.get(picture, ""))
        try:
            document = {} if text is None else parse_json(text)
        except ValueError as error:
            raise BadRow("malformed row", f"{path} is not JSON ({error}). Mend it.") from error
        if isinstance(document, dict) and len(document) > MOST_COLUMNS:
            raise BadRow("malformed row", f"{path} has over {MOST_COLUMNS:,} keys. Keep those that you need.")
        return document if isinstance(document, dict) else {"json": document}

    def hold_shapes(self) -> bool:
        """Whether they seem to describe objects, in rows of numbers or in JSON."""
        texts = (
            read_sidecar(self._files, self._folder, path, self._options) for path in spread(self.paired, _FILES_TRIED)
        )
        return any(_SHAPE.search(text[:10_000]) or _has_coordinates(text) for text, _ in texts if text)


def _has_coordinates(text: str) -> bool:
    words = re.split(r"[\s,;]+", text.strip()[:1000])
    numbers = sum(as_float(word) is not None for word in words)
    return numbers >= 4 and 2 * numbers > len(words) and not text.lstrip().startswith("{")
