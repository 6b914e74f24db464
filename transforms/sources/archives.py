"""SOURCE and --root as archives: finding them in a path, and the folder that they would unpack to."""

import contextlib
import dataclasses
import itertools
import os
import posixpath
import re
import shutil
import sqlite3
import tempfile
import uuid
from collections.abc import Iterator
from typing import Any

from .. import messages, storage
from ..errors import ConversionError, UsageError
from ..format.splits import split_words
from ..globs import split_glob
from ..image.signatures import extension
from ..messages import some
from ..options import SourceOptions
from ..storage.archives.formats import ENDING, looks_like_archive
from ..storage.archives.index import Index, follow_links
from ..storage.archives.listing import MemberListing
from ..storage.archives.members import open_member
from ..storage.archives.store import ArchiveStore
from .folders.beside import SIDECARS
from .ignoring import SourceFiles
from .listing import is_clutter
from .pictures import HEAD_BYTES, picture_format
from .split_names import split_named_in, splits_of_files

_OTHER_ARCHIVES = (".7z", ".rar")


@dataclasses.dataclass
class _Archive:
    """One archive that the user named, and what it holds."""

    path: str
    name: str  # Its path below the glob's first wildcard, without its ending.
    listed_in: str  # The folder of its members in the listing's index.
    folder: str = ""  # The folder that they are unpacked to.
    images: int = 0
    sidecars: int = 0
    tops: set[str] = dataclasses.field(default_factory=set)  # The first folder of each image, or "" if it has none.
    is_flat: bool = True  # Whether all images lie at the top of this archive, or of archives inside it.


class _Members:
    """The members of the archives at `root`, while those are being listed and no store holds them yet."""

    def __init__(self, root: str, listing: MemberListing, files: SourceFiles) -> None:
        self.listing, self.index = listing, listing.index
        self._root, self._files = root, files

    def names(self, archive: _Archive, folder: str = "") -> Iterator[str]:
        """Yield the names below a folder of `archive` that count, relative to the archive."""
        names = (name.removeprefix(archive.listed_in) for name in self.index.names(archive.listed_in + folder))
        return filter(self.counts, names)

    def counts(self, name: str) -> bool:
        """Whether a member is neither clutter nor ignored."""
        return not (is_clutter(name) or self._files.matches(self._root, name))

    def is_picture(self, archive: _Archive, name: str) -> bool:
        """Whether a member of `archive` is a picture, in any format."""
        return picture_format(self._files, self._root, archive.listed_in + name, self._head) is not None

    def _head(self, name: str) -> bytes:
        member = self.index.find(name)
        if member is None or member.link is not None or ENDING.search(name):
            return b""
        path = self.listing.holders[member.holder].path
        with open_member(storage.store(path).open(path), member, name) as file:
            return file.read(HEAD_BYTES)


class Archives:
    """The archives that one source needs. It adds them to `files`, where their members then have paths."""

    def __init__(self, options: SourceOptions, files: SourceFiles, spool: str, quiet: bool) -> None:
        self._options, self._files, self._spool, self._quiet = options, files, spool, quiet
        self._flat: set[str] = set()  # The roots of the stores whose archives all are flat, and hold texts or the like.
        self.doubts: list[str] = []
        self.advice: list[str] = []

    def open(self, source: Any) -> Any:
        """Open what `source` and the options lead into. Return `source`, or the folder in it that holds all."""
        path = storage.absolute(source) if isinstance(source, str | os.PathLike) else None
        store = self._open(path, is_source=True) if path else None
        aligned = [each.place for each in self._options.aligned_pictures]
        for folder in filter(None, (self._options.root, self._options.masks, self._options.annotations, *aligned)):
            self._open(storage.absolute(folder), is_source=False)
        if store and path == store.root and store.wrapper and self._is_meaningless(store.wrapper):
            self._files.tops.add(path)
            return f"{path}/{store.wrapper}"
        return source

    def _is_meaningless(self, wrapper: str) -> bool:
        """A wrapper stays in the paths if it names a split, or if --pattern speaks of it."""
        pattern = self._options.pattern.text if self._options.pattern else ""
        return not split_words(wrapper) and not pattern.startswith(f"{wrapper}/")

    def holds_only_shards(self, folder: str) -> bool:
        """Whether `folder` lies in archives without folders of their own, so that each of its folders is one shard."""
        store = self._files.of(folder)
        return isinstance(store, ArchiveStore) and store.root in self._flat

    def _open(self, path: str, is_source: bool) -> ArchiveStore | None:
        """Open the archive, or the glob of archives, that `path` is or starts with."""
        if isinstance(store := self._files.of(path), ArchiveStore):
            return store
        if os.path.isdir(path):
            return None
        steps = path.split("/")
        starts = ["/".join(steps[:depth]) for depth in range(1, len(steps)) if ENDING.search(steps[depth - 1])]
        for root in [*starts, path]:
            if archives := self._find(root):
                self._files.archives[root] = store = self._read(root, archives, is_source)
                return store
        return None

    def _find(self, path: str) -> list[_Archive]:
        if storage.store(path).stat(path):
            return [_Archive(path, "", "0/")] if _is_archive(path) else []
        folder, pattern = split_glob(path)
        names_other_files = extension(path)[1:].isalnum() and not ENDING.search(f".tar{extension(path)}")
        if pattern is None or names_other_files:
            return []
        archives: list[_Archive] = []
        others = []
        for name in self._files.below(folder, pattern):
            if ENDING.search(name):
                archives.append(_Archive(storage.join(folder, name), ENDING.sub("", name), f"{len(archives)}/"))
            elif picture_format(self._files, folder, name):
                return []
            else:
                others.append(name)
        if archives and others:
            self.advice.append(f"Passed over in {path}, as they are not archives: {some(others, 3)}.")
        return archives

    def _read(self, root: str, archives: list[_Archive], is_source: bool) -> ArchiveStore:
        """List the archives, choose a folder for each, and put the index where the workers can read it."""
        say = (lambda _: None) if self._quiet else messages.say
        largest_read = max(self._options.max_file_bytes, self._options.max_row_bytes)
        index_path = f"{self._spool}/{uuid.uuid4().hex}.index"
        with _scratch_folder(root) as scratch:
            with (
                contextlib.closing(Index.create(f"{scratch}/listed")) as listed,
                contextlib.closing(Index.create(f"{scratch}/unpacked")) as unpacked,
            ):
                listing = MemberListing(listed, self._spool, largest_read, self._options.encoding, say)
                members = _Members(root, listing, self._files)
                for archive in archives:
                    _list(archive, members)
                if is_source and len(archives) > 1:
                    self._choose_folders(root, archives, members)
                _unpack(archives, members, unpacked)
                wrapper = _only_folder(unpacked, root, self._files)
            with open(f"{scratch}/unpacked", "rb") as file, storage.store(index_path).create(index_path) as copy:
                shutil.copyfileobj(file, copy)

        if all(archive.is_flat for archive in archives) and any(archive.sidecars for archive in archives):
            self._flat.add(root)
        for path, name in list(listing.guessed_names.items())[:1]:
            self.doubts.append(
                f"The names in {path} are not UTF-8. Read as cp437, one is {name!r}. If that is right, add "
                "--encoding cp437. Otherwise name another, such as cp866, gbk or shift_jis."
            )
        return ArchiveStore(root, index_path, listing.holders, wrapper)

    def _choose_folders(self, glob: str, archives: list[_Archive], members: _Members) -> None:
        """Each archive unpacks where it lies, unless that would lose a split or a class that only its name tells."""
        for archive in archives:
            archive.folder = archive.name.removesuffix(posixpath.basename(archive.name))
        archives = [archive for archive in archives if archive.images]
        _move_to_their_splits(archives, glob)

        if any(archive.sidecars > archive.images / 2 for archive in archives):
            needs_own_folders = all(archive.is_flat for archive in archives) and _repeats_names(archives, members)
        else:
            needs_own_folders = _are_classes(archives)
            if needs_own_folders and self._options.label_column != "none":
                names = some([posixpath.basename(archive.name) for archive in archives], 3)
                self.advice.append(
                    f"The archives of {glob} hold no folders, so their names are taken as the classes: {names}. "
                    "If that is not meant, add --label-column none."
                )
        if needs_own_folders:
            for archive in archives:
                archive.folder += f"{posixpath.basename(archive.name)}/"


def _is_archive(path: str) -> bool:
    if ENDING.search(path):
        return True
    if extension(path) in _OTHER_ARCHIVES:
        raise UsageError(f"{path} is an archive, but no zip or tar. Unpack it, and name the folder.")
    if extension(path) == ".npz":  # This is a zip too, but each array in it is a whole column and not an image.
        return False
    with storage.store(path).open(path) as file:
        return looks_like_archive(file)


@contextlib.contextmanager
def _scratch_folder(root: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="imgshard-") as folder:
        try:
            yield folder
        except sqlite3.OperationalError as error:
            raise ConversionError(
                f"Cannot list the files of {root} in {folder}: {error}. Make room there, or set TMPDIR."
            ) from error


def _list(archive: _Archive, members: _Members) -> None:
    """Archives inside it count as folders only if it has no images itself. Beside images, they are stray files."""
    members.listing.add_archive(archive.path, archive.listed_in)
    _count(archive, members, "")
    if archive.images:
        return
    for name in [name for name in members.names(archive) if ENDING.search(name)]:
        member = members.index.find(archive.listed_in + name)
        if member and member.link is None:
            folder = f"{ENDING.sub('', name)}/"
            members.listing.add_inner_archive(member, f"{archive.path}/{name}", archive.listed_in + folder)
            _count(archive, members, folder)


def _count(archive: _Archive, members: _Members, folder: str) -> None:
    """Take note of what lies below `folder`, which is the top of `archive` or of an archive inside it."""
    for name in members.names(archive, folder):
        if extension(name) in SIDECARS:
            archive.sidecars += 1
        elif members.is_picture(archive, name):
            archive.images += 1
            archive.is_flat &= "/" not in name.removeprefix(folder)
            top, slash, _ = name.partition("/")
            archive.tops.add(top if slash else "")


def _move_to_their_splits(archives: list[_Archive], glob: str) -> None:
    """To unpack them together would mix a split that only a name tells with other images."""
    named = {archive.path: split_named_in(archive.name) for archive in archives}
    if len(set(named.values()) - {None}) < 2 and (len(set(named.values())) < 2 or _are_classes(archives)):
        return
    for archive, split in zip(archives, splits_of_files(named, glob), strict=True):
        if split and not (split_named_in(archive.folder) or all(map(split_named_in, archive.tops))):
            archive.folder = f"{split}/{archive.folder}"


def _are_classes(archives: list[_Archive]) -> bool:
    """Whether the archives are like cat.zip or n01440764.tar, and not like part1.zip or train.zip."""
    if any(archive.tops != {""} for archive in archives):
        return False
    if len({archive.folder for archive in archives}) == len(archives):
        return False
    words = {(archive.folder, re.sub(r"\d+", "", posixpath.basename(archive.name))) for archive in archives}
    is_one_series_a_folder = len(words) == len({folder for folder, _ in words})
    return not (is_one_series_a_folder and all(len(word) > 1 for _, word in words))


def _repeats_names(archives: list[_Archive], members: _Members) -> bool:
    """Whether an image's name comes back in the next archive, as in shards that each number theirs from zero."""
    for archive, following in itertools.pairwise(archives):
        images = (name for name in members.names(archive) if members.is_picture(archive, name))
        repeated = (name for name in images if members.index.find(following.listed_in + name))
        if archive.folder == following.folder and any(repeated):
            return True
    return False


def _unpack(archives: list[_Archive], members: _Members, unpacked: Index) -> None:
    """Give every member the name that it has once all the archives are unpacked. No file is written."""
    links = {}
    for number, archive in enumerate(archives):
        for listed_member in members.index.starting_with(archive.listed_in):
            own_name = listed_member.name.removeprefix(archive.listed_in)
            name = archive.folder + own_name
            if number and members.is_picture(archive, own_name) and unpacked.find(name) and members.counts(name):
                raise UsageError(
                    f"{archive.path} holds {name}, and so does an archive before it. One would replace the other. "
                    "Leave one archive out, or unpack each into a folder of its own."
                )
            member = listed_member._replace(name=name)
            unpacked.add(member)
            if member.link is not None:
                links[name] = member
    follow_links(unpacked, list(links.values()))


def _only_folder(index: Index, root: str, files: SourceFiles) -> str | None:
    """Return the folder that holds everything, if there is one."""
    names = (name for name in index.names("") if not (is_clutter(name) or files.is_ignored(root, name)))
    folder, slash, _ = next(names, "").partition("/")
    if slash and all(name.startswith(folder + slash) for name in names):
        return folder
    return None
