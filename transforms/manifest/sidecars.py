"""Texts that lie beside their images, in .txt files of the same stem."""

import re

from .. import storage
from ..errors import BadRow
from .fetch import fetch
from .options import Reading
from .rows import IMAGE_EXTENSIONS, extension
from .text import marked_encoding


def stem(path: str) -> str:
    return path[: len(path) - len(extension(path))]


def sidecar_of(image: str) -> str:
    return (stem(image) if extension(image) in IMAGE_EXTENSIONS else image) + ".txt"


def no_text(path: str) -> tuple[str, str]:
    return "no text file", f"There is no {path}. Add it, or remove the image."


def read_sidecar(root: str, path: str, options: Reading) -> tuple[str | None, tuple[str, str] | None]:
    """The text, or the row's problem. Spaces are text; a byte order mark and blank lines at the end are not."""
    try:
        data, _ = fetch(root, path, options.max_row_bytes, "--max-row-bytes")
        text = data.decode(marked_encoding(data) or options.encoding or "utf-8")
    except BadRow as fault:
        return None, no_text(storage.join(root, path)) if fault.reason == "missing file" else fault.args
    except UnicodeError:
        return None, ("text in an unknown encoding", f"Save {path} as UTF-8, or name its encoding with --encoding.")
    return re.sub(r"[\r\n]\s*\Z", "", text.replace("\r\n", "\n")), None
