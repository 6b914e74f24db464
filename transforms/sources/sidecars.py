"""Texts that lie beside their images, in .txt files of the same stem."""

import json
import re

from .. import storage
from ..errors import BadRow
from ..image.signatures import IMAGE_EXTENSIONS, extension
from ..options import SourceOptions
from ..storage import Stores
from ..storage.web.addresses import is_address
from ..text import stated_encoding
from .fetch import MISSING_FILE, fetch
from .ignoring import SourceFiles

GROUND_TRUTH = ".gt"  # Tesseract and Kraken put this between the stem and .txt.

_NO_TEXT = "no text file"


def stem(path: str) -> str:
    """Return `path` without its extension."""
    return path[: len(path) - len(extension(path))]


def read_sidecar_of(
    root: str, image: str, options: SourceOptions, files: SourceFiles
) -> tuple[str | None, tuple[str, str] | None]:
    """Return the text that belongs to `image`, or the row's problem."""
    if is_address(image):
        return None, (_NO_TEXT, "None is looked for on the web. Put the texts into a column called text.")
    name = stem(image) if extension(image) in IMAGE_EXTENSIONS else image
    for path in (f"{name}.txt", f"{name}{GROUND_TRUTH}.txt"):
        text, problem = read_sidecar(files, root, path, options)
        is_missing = problem is not None and problem[0] == _NO_TEXT
        if not (is_missing or files.is_ignored(root, path)):
            return text, problem
    return None, no_text(storage.join(root, f"{name}.txt"))


def no_text(path: str) -> tuple[str, str]:
    """Return the reason and detail for an image whose text file is missing."""
    return _NO_TEXT, f"There is no {path}. Add it, or remove the image."


def read_sidecar(
    stores: Stores, root: str, path: str, options: SourceOptions
) -> tuple[str | None, tuple[str, str] | None]:
    """Return the text, or the row's problem. Spaces are text; a byte order mark and last blank lines are not."""
    try:
        data, _ = fetch(stores, root, path, options.max_row_bytes, "--max-row-bytes")
        text = _decode(data, options.encoding)
    except BadRow as fault:
        if fault.reason == MISSING_FILE:
            return None, no_text(storage.join(root, path))
        return None, fault.args
    except UnicodeError:
        return None, ("text in an unknown encoding", f"Save {path} as UTF-8, or name its encoding with --encoding.")
    body = text.rstrip()
    spaces_on_its_last_line = re.split(r"[\r\n]", text[len(body) :], maxsplit=1)[0]
    return body.replace("\r\n", "\n") + spaces_on_its_last_line, None


def _decode(data: bytes, given: str | None) -> str:
    """Read a text as Unicode unless its encoding is stated, since it is too short to guess another from."""
    stated = stated_encoding(data, given)
    if stated:
        return data.decode(stated)
    text = data.decode(json.detect_encoding(data))
    if "\0" in text:
        raise UnicodeError("UTF-16 without a byte order mark can pass for UTF-8 with NULs in it.")
    return text
