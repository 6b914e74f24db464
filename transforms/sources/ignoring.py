"""`--ignore`: which files are no part of the source."""

import contextlib
import functools
import itertools
import marshal
import posixpath
import re
import zlib
from collections.abc import Iterator
from typing import Any

from .. import storage
from ..errors import UsageError
from ..globs import Glob
from ..image.signatures import IMAGE_EXTENSIONS, extension
from ..messages import as_typed
from ..storage.web.addresses import is_address
from ..targets.cells import stored_name
from .listing import is_clutter, visible_files
from .rows import Row

_NAMES_IN_A_BLOCK = 1000


class SourceFiles(storage.Stores):
    """The files that a source may use: none that are hidden, lie below `out`, or match one of the `ignored` globs.

    A file is given as a folder and a name below it. A glob starts from that folder, or from one of the `tops`.
    """

    def __init__(self, ignored: tuple[str, ...] | None = None, out: str | None = None) -> None:
        super().__init__()
        self._globs, self.out = ignored or (), out
        self.tops: set[str] = set()  # The folders that stand for SOURCE.
        self._met: set[int] = set()  # A hash of each ignored file, since a source is gone through several times.
        self._used: set[str] = set()  # The globs that have matched.
        self._listings: dict[str, list[bytes]] = {}  # The names below each folder that has been walked, packed.

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_met": set(), "_listings": {}}

    @property
    def ignored_count(self) -> int:
        """The number of ignored files that this process has met."""
        return len(self._met)

    def below(self, folder: str, glob: Glob | None = None) -> Iterator[str]:
        """Yield the sorted paths below `folder` that match `glob`."""
        return (name for name in self.with_ignored(folder, glob) if not self.is_ignored(folder, name))

    def with_ignored(self, folder: str, glob: Glob | None = None) -> Iterator[str]:
        """Do as `below` does, with the ignored files too. Pairing by name needs them, to leave out their partners."""
        if folder in self._listings:
            names = (name for block in self._listings[folder] for name in marshal.loads(zlib.decompress(block)))
            return filter(glob.fullmatch, names) if glob else names
        return visible_files(self, folder, glob, self.out) if glob else self._walk(folder)

    def _walk(self, folder: str) -> Iterator[str]:
        """Walk a folder, and keep its names in a few bytes each, so that it is never walked again."""
        names, blocks = visible_files(self, folder, None, self.out), []
        while block := list(itertools.islice(names, _NAMES_IN_A_BLOCK)):
            blocks.append(zlib.compress(marshal.dumps(block), 1))
            yield from block
        self._listings[folder] = blocks

    def is_ignored(self, folder: str, name: str) -> bool:
        """Whether a file is ignored. If so, it is counted."""
        if not (self._globs and self.matches(folder, name)):
            return False
        self._met.add(hash(_full_path(folder, name)))
        return True

    def is_row_ignored(self, row: Row) -> bool:
        """Whether the picture that a row names is ignored. The name may be an id, which lacks the extension."""
        if not (self._globs and row.filename):
            return False
        if self.is_ignored(row.root, row.filename):
            return True
        if not isinstance(row.image, str) or is_address(row.image) or extension(row.image) in IMAGE_EXTENSIONS:
            return False
        if not any(self._matching(row.root, row.image + ending) for ending in IMAGE_EXTENSIONS):
            return False
        path = storage.join(row.root, row.image)
        endings = [file.removeprefix(path) for file in self.of(path).extended(path, IMAGE_EXTENSIONS)]
        return bool(endings) and all(self.is_ignored(row.root, row.image + ending) for ending in endings)

    def matches(self, folder: str, name: str) -> bool:
        """Do as `is_ignored` does, without counting the file."""
        globs = self._matching(folder, name)
        self._used.update(globs)
        return bool(globs)

    def _matching(self, folder: str, name: str) -> list[str]:
        if not self._globs:
            return []
        path = _full_path(folder, name)
        starts = [_full_path(start, "") for start in {folder, *self.tops}]
        starts = [start for start in starts if path.startswith(f"{start}/")] or [""]
        return [
            glob
            for glob in self._globs
            if any(form.fullmatch(path[len(start) :].lstrip("/")) for start in starts for form in _forms(glob, start))
        ]

    def check_all_matched(self) -> None:
        """Refuse a glob that names nothing, since what it was meant to leave out would be stored.

        One such as *.bak names a kind of file, of which there may well be none.
        """
        for glob in self._globs:
            if glob in self._used or glob.startswith("*.") or is_clutter(posixpath.basename(glob.rstrip("/"))):
                continue
            paths = [storage.join(top, glob).rstrip("/") for top in self.tops]
            if not any(self.is_file(path) or self.is_folder(path) for path in paths):
                raise UsageError(
                    f"{as_typed('--ignore', glob)} matches no file of SOURCE. Give the name of a file or a folder, "
                    "or its path from SOURCE, or leave the option out."
                )


def _full_path(folder: str, name: str) -> str:
    return posixpath.normpath(stored_name(storage.join(folder, name)))


@functools.lru_cache(1024)
def _forms(glob: str, start: str) -> list[Glob]:
    """List the patterns that a glob stands for below the folder `start`, which is empty if it is not known."""
    typed = stored_name(glob).replace("\\", "/")
    text = re.sub(r"\A(\.\./|~/|/)+", "", posixpath.normpath(typed))
    is_at_any_depth = "/" not in typed.rstrip("/") or not start
    texts = {f"**/{text}" if is_at_any_depth else text}
    # A path from the working folder begins as `start` ends. --sync inherits it, and may be run in another folder.
    steps = start.lstrip("/").split("/")
    endings = ["/".join([*steps[cut:], ""]) for cut in range(len(steps))]
    texts |= {text.removeprefix(ending) for ending in endings if text.startswith(ending)}
    texts |= {text.replace("[", "[[]") for text in texts}  # Brackets may be part of a name.

    forms = []
    for text in texts:
        with contextlib.suppress(re.error):
            forms.append(Glob(f"{text}/**"))
            if not typed.endswith("/"):
                forms.append(Glob(text))
    return forms
