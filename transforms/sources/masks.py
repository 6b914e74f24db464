"""Finding each image's mask among files that no manifest lists."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping

from .. import storage
from ..errors import UsageError
from ..image.signatures import IMAGE_EXTENSIONS, extension
from ..path_pattern import PathPattern
from ..storage import Stores
from ..targets.cells import stored_name
from .folders.names import place_of
from .ignoring import SourceFiles
from .pairing import Partners
from .pictures import READABLE, picture_format
from .rows import Row
from .sidecars import stem

STEM = "stem"

_ORPHAN = ("mask without an image", "No image has its name. Add the image, or remove the mask.")


class Masks:
    """The masks of a source. `paths` start from `folder`, and a `pattern` that they match says how they are named."""

    def __init__(
        self, files: SourceFiles, folder: str, paths: Iterable[str], pattern: PathPattern | None = None
    ) -> None:
        self._files, self._folder = files, folder
        self._names = pattern.names if pattern else [STEM]
        self._partners = Partners()
        self._image_of: dict[str, str] = {}
        self._excused: set[str] = set()
        self.paths: dict[str, str] = {}  # By their full paths.
        for path in paths:
            name = stored_name(path)
            values = pattern.match(name) if pattern else {STEM: stem(posixpath.basename(name))}
            if values and picture_format(files, folder, path) == READABLE:
                place = place_of(name) if self._names == [STEM] else ()
                self._partners.add(path, tuple(values.values()), place)
                self.paths[storage.join(folder, path)] = path

    @classmethod
    def stated(cls, place: str, source_folder: str, known_names: Iterable[str], files: SourceFiles) -> "Masks":
        """List what --masks names: a folder, or a pattern with {stem} or with some of `known_names`.

        A relative path starts from the working folder, or else from the source's.
        """
        folder, pattern = _folder_and_pattern(place)
        for name in pattern.names if pattern else ():
            if name not in (STEM, *known_names):
                raise UsageError(f"--masks {place} has {{{name}}}. Use {{stem}}, or give it a value with --pattern.")
        for start in map(storage.normalised, (storage.absolute(folder or "."), storage.join(source_folder, folder))):
            masks = cls(files, start, files.below(start), pattern)
            if masks.paths:
                return masks
        raise UsageError(
            f"--masks {place} finds no image file. Name a folder, or a pattern like 'DIR/{{stem}}_mask.png'."
        )

    def pair(self, row: Row, values: Mapping[str, str]) -> Row:
        """Return the row with its mask, if it has one. `values` are those that --pattern found in its path."""
        found = self._fitting(row, values)
        if not found:
            return row
        for path in found:
            other = self._image_of.setdefault(path, row.filename)
            if other != row.filename:
                raise UsageError(
                    f"{other} and {row.filename} would both get the mask {path}. "
                    "Rename one, or choose between them with --pattern."
                )
        if len(found) > 1:
            return row._replace(problem=("several masks", f"It fits {' and '.join(found)}. Keep one, or set --masks."))
        mask = storage.join(self._folder, found[0]).removeprefix(f"{row.root}/")
        return row._replace(targets={**row.targets, "mask": mask})

    def excuse(self, row: Row, values: Mapping[str, str]) -> None:
        """Note that the masks of an image which is left out are not masks without an image."""
        self._excused.update(self._fitting(row, values))

    def _fitting(self, row: Row, values: Mapping[str, str]) -> list[str]:
        name = posixpath.basename(row.filename)
        values = {STEM: stem(name) if _has_extension(self._files, row) else name, **values}
        return self._partners.of(tuple(values[name] for name in self._names), place_of(row.filename))

    def orphans(self) -> Iterator[Row]:
        """Yield a bad row for each mask that `pair` has given to no image."""
        for path in self.paths.values():
            if path not in self._image_of and path not in self._excused:
                yield Row(stored_name(path), None, problem=_ORPHAN)


def _has_extension(stores: Stores, row: Row) -> bool:
    """Whether a row's filename ends in an extension. An id such as 1.5 does not, and nor is it a file's whole name."""
    ending = extension(row.filename)
    if ending in IMAGE_EXTENSIONS:
        return True
    if not isinstance(row.image, str) or not ending[1:2].isalpha():
        return False
    path = storage.join(row.root, row.image)
    return stores.is_file(path)


def _folder_and_pattern(place: str) -> tuple[str, PathPattern | None]:
    """The masks of subfolders count too, as they do where only a folder is named."""
    steps = place.replace("\\", "/").split("/")
    for number, step in enumerate(steps):
        if "{" in step or "*" in step:
            rest = "/".join(steps[number:])
            pattern = PathPattern.parse("--masks", rest if "/" in rest else f"**/{rest}")
            if not pattern.names:
                raise UsageError(f"--masks {place} does not say whose each mask is. Put {{stem}} in the place of *.")
            return "/".join(steps[:number]), pattern
    return place, None
