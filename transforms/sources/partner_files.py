"""The masks, or the aligned pictures, that go with a source's pictures and that no table lists."""

import fnmatch
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping

from .. import storage
from ..errors import UsageError
from ..image.signatures import IMAGE_EXTENSIONS, extension
from ..path_pattern import PathPattern
from ..storage import Stores
from ..targets.cells import stored_name
from ..targets.mask import Mask
from .folders.names import place_of
from .ignoring import SourceFiles
from .pairing import Partners, without_own_folders
from .pictures import READABLE, picture_format
from .rows import Row
from .sidecars import stem

STEM = "stem"


class PartnerFiles:
    """Files below `folder` that each give one picture its `role`: the mask, or the name of an aligned picture."""

    def __init__(self, role: str, files: SourceFiles, folder: str, names: Iterable[str] = (STEM,)) -> None:
        """They are known by the values of `names`, which are `STEM` or those of --pattern."""
        self.role, self._files, self._folder, self._names = role, files, folder, list(names)
        self.paths: dict[str, str] = {}  # By their full paths.
        self.base_of: Callable[[str], str] = str  # From a stem to what it may share with its partner's.
        self._partners = Partners()
        self._image_of: dict[str, str] = {}
        self._excused: set[str] = set()

    def add(self, path: str, values: Iterable[str], own_folders: Iterable[str] = ()) -> None:
        """Take note of a file. Its `own_folders` are globs for those that its picture does not have."""
        own = [folder for glob in own_folders for folder in fnmatch.filter(place_of(path), glob)]
        place = without_own_folders(place_of(path), own) if self._names == [STEM] else ()
        self._partners.add(path, tuple(values), place)
        self.paths[storage.join(self._folder, path)] = path

    @classmethod
    def stated(
        cls, role: str, place: str, source_folder: str, known_names: Iterable[str], files: SourceFiles
    ) -> "PartnerFiles":
        """List what --masks or --with names: a folder, or a pattern with {stem} or with some of `known_names`.

        A relative path starts from the working folder, or else from the source's. A folder's name may lie at any depth.
        """
        flag, said = ("--masks", f"--masks {place}") if role == Mask.name else ("--with", f"--with {role}={place}")
        folder, pattern = _folder_and_pattern(place, flag)
        for name in pattern.names if pattern else ():
            if name not in (STEM, *known_names):
                raise UsageError(f"{said} has {{{name}}}. Use {{stem}}, or give it a value with --pattern.")
        starts = [storage.join(source_folder, folder)]
        if folder or not place.startswith("**"):
            starts.insert(0 if folder else 1, storage.absolute(folder or "."))
        tries = [(storage.normalised(start), pattern) for start in starts]
        if not pattern and "/" not in place:
            tries.append((source_folder, PathPattern(f"**/{place}/**/{{{STEM}}}.*")))
        for start, each in tries:
            partners = cls(role, files, start, each.names if each else [STEM])
            partners._add_matching(each)
            if partners.paths:
                return partners
        raise UsageError(f"{said} finds no image file. Name a folder, or a pattern like 'DIR/{{stem}}_{role}.png'.")

    def _add_matching(self, pattern: PathPattern | None) -> None:
        own_folders = [step for step in pattern.text.split("/")[:-1] if step.strip("*")] if pattern else []
        for path in self._files.below(self._folder):
            name = stored_name(path)
            values = pattern.match(name) if pattern else {STEM: stem(posixpath.basename(name))}
            if values and picture_format(self._files, self._folder, path) == READABLE:
                self.add(path, values.values(), own_folders)

    def pair(self, row: Row, values: Mapping[str, str]) -> Row:
        """Return the row with its partner, if it has one. `values` are those that --pattern found in its path."""
        found = self._fitting(row, values)
        if not found:
            return row
        for path in found:
            other = self._image_of.setdefault(path, row.filename)
            if other != row.filename:
                raise UsageError(
                    f"{other} and {row.filename} would both get the {self.role} {path}. "
                    "Rename one, or choose between them with --pattern."
                )
        if len(found) > 1:
            detail = f"It fits {' and '.join(found)}. Keep one, or choose with a pattern."
            return row._replace(problem=(f"several {self.role}s", detail))
        cell = {self.role: storage.join(self._folder, found[0]).removeprefix(f"{row.root}/")}
        if self.role == Mask.name:
            return row._replace(targets=row.targets | cell)
        return row._replace(columns=row.columns | cell)

    def excuse(self, row: Row, values: Mapping[str, str]) -> None:
        """Note that the partners of an image which is left out are not partners without an image."""
        self._excused.update(self._fitting(row, values))

    def _fitting(self, row: Row, values: Mapping[str, str]) -> list[str]:
        name = posixpath.basename(row.filename)
        own_stem = stem(name) if _has_extension(self._files, row) else name
        for each in dict.fromkeys((own_stem, self.base_of(own_stem))):
            key = tuple({STEM: each, **values}[name] for name in self._names)
            if found := self._partners.of(key, place_of(row.filename)):
                return found
        return []

    def orphans(self) -> Iterator[Row]:
        """Yield a bad row for each file that `pair` has given to no image."""
        problem = (f"{self.role} without an image", "No image has its name. Add the image, or remove this file.")
        for path in self.paths.values():
            if path not in self._image_of and path not in self._excused:
                yield Row(stored_name(path), None, problem=problem)


def _has_extension(stores: Stores, row: Row) -> bool:
    """Whether a row's filename ends in an extension. An id such as 1.5 does not, and nor is it a file's whole name."""
    ending = extension(row.filename)
    if ending in IMAGE_EXTENSIONS:
        return True
    if not isinstance(row.image, str) or not ending[1:2].isalpha():
        return False
    return stores.is_file(storage.join(row.root, row.image))


def _folder_and_pattern(place: str, flag: str) -> tuple[str, PathPattern | None]:
    """The files of subfolders count too, as they do where only a folder is named."""
    steps = place.replace("\\", "/").split("/")
    for number, step in enumerate(steps):
        if "{" in step or "*" in step:
            rest = "/".join(steps[number:])
            pattern = PathPattern.parse(flag, rest if "/" in rest else f"**/{rest}")
            if not pattern.names:
                raise UsageError(f"{flag} {place} does not say whose each file is. Put {{stem}} in the place of *.")
            return "/".join(steps[:number]), pattern
    return place, None
