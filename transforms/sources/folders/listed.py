"""The tables and the lists of splits that lie among a folder's pictures, and say more about them."""

import contextlib
import itertools
import posixpath
import re
from collections.abc import Callable, Iterator

from ... import storage
from ...errors import UsageError
from ...format.splits import split_kind
from ...image.signatures import IMAGE_EXTENSIONS, extension
from ...messages import as_typed, shell_word, some
from ...options import SourceOptions
from ...targets.cells import as_name, is_empty, stored_name
from .. import inventory
from ..pairing import pictures_called
from ..rows import Row, Slice
from ..sidecars import stem
from ..split_lists import IMAGE_SETS, lists_among, read_split_lists
from ..split_names import split_named_in, splits_of_files
from ..tables.base import Table
from .folder import Folder
from .namesakes import spread

TABLE_EXTENSIONS = (".csv", ".tsv", ".jsonl", ".parquet")

_MOST_TRIED = 50  # Tables, and the rows of each.
_MOST_ROOTS_TRIED = 4
_FROM_EXTRACT = re.compile(rb'\{"file_name": "[^\n]*?", "split": "')
_PORTION = re.compile(r".*(part|batch|shard|chunk|images?)[ _-]?\d+", re.IGNORECASE)

OpenTable = Callable[[str, str | None], Table]  # It takes a path, and the folder that the table's paths start from.


def use_split_lists(folder: Folder, options: SourceOptions) -> None:
    """Give the pictures the splits that lists such as train.txt state. One that is in none of them is left out."""
    texts = folder.inventory.with_extension(".txt")
    names = lists_among(texts, "Segmentation" if folder.has_masks else "Main")
    lines = read_split_lists(folder.files, folder.name, names, options)
    called = pictures_called((listed.key for listed in lines), folder.pictures) if lines else {}
    have_more = {listed.list_path for listed in lines if listed.has_more and IMAGE_SETS not in listed.list_path}
    if have_more or 2 * sum(bool(called[listed.key]) for listed in lines) <= len(lines):
        return  # If they are tables, those are read next.
    for listed in lines:
        for picture in called[listed.key]:
            splits = folder.listed_splits.setdefault(picture, [])
            splits += [] if listed.split in splits else [listed.split]
    stems = set(map(stem, names))  # The same list may be there as JSON too.
    lists = [
        path for path in folder.inventory.with_extension(".txt", ".json") if stem(path) in stems or IMAGE_SETS in path
    ]
    folder.inventory.give(inventory.SPLIT_LIST, lists)
    folder.leave_out_the_unlisted()


class Listing:
    """One table, and the picture that each of its paths stands for."""

    def __init__(self, table: Table, name: str) -> None:
        self.table, self.name = table, name
        # train.csv speaks of the pictures in a folder such as train, if namesakes lie in others.
        self.split_folder = ""
        self.pictures: dict[str, str] = {}
        self.labels: set[tuple[str, str]] = set()  # Each picture with its label.

    def read(self, pictures: list[str], most: int | None = None) -> bool:
        """Look for the pictures of its first rows, or of all, and return whether most are found."""
        cells = [(row.image, row.targets.get("label")) for row in itertools.islice(self.table.rows(), most)]
        keys = {image: self._key(image) for image, _ in cells if isinstance(image, str)}
        called = pictures_called(keys.values(), pictures)
        self.pictures = {image: found for image, key in keys.items() if (found := _the_one(called[key], image))}
        labelled = ((image, label) for image, label in cells if image in self.pictures and not is_empty(label))
        self.labels = {(self.pictures[image], as_name(label)) for image, label in labelled}
        return 2 * len(self.pictures) > len(keys)

    @property
    def is_class_list(self) -> bool:
        """Whether it only seems to list pictures, as these are called after their classes."""
        return inventory.is_class_list(self.name) and IMAGE_EXTENSIONS.isdisjoint(map(extension, self.pictures))

    def _key(self, cell: str) -> str:
        path = posixpath.normpath(stem(cell) if extension(cell) in IMAGE_EXTENSIONS else cell)
        return posixpath.normpath(posixpath.join(posixpath.dirname(self.name), self.split_folder, path)).lstrip("/")


def _the_one(found: list[str], cell: str) -> str | None:
    if len(found) > 1:
        found = [path for path in found if stored_name(path).endswith(stored_name(posixpath.basename(cell)))]
    return found[0] if len(found) == 1 else None


def tables_among(folder: Folder, open_table: OpenTable) -> list[Listing]:
    """Return the tables that list the folder's pictures."""
    names = folder.inventory.with_extension(*TABLE_EXTENSIONS, ".json", ".txt")
    metadata = [name for name in names if stem(posixpath.basename(name)) == "metadata"]  # As Hugging Face calls them.
    if metadata and _repeats_the_manifest(folder, metadata[0], names):
        folder.inventory.give(inventory.LEFT_OUT, metadata)
        names, metadata = sorted(set(names) - set(metadata)), []
    names = metadata or (names if len(names) <= _MOST_TRIED else [])
    return [listing for name in names if (listing := _as_listing(folder, name, open_table))]


def _repeats_the_manifest(folder: Folder, metadata: str, tables: list[str]) -> bool:
    """`extract` lists some of its manifest's columns once more, for Hugging Face."""
    if "manifest.jsonl" not in tables:
        return False
    with folder.files.open(storage.join(folder.name, metadata)) as file:
        return _FROM_EXTRACT.match(file.read(4096)) is not None


def _as_listing(folder: Folder, name: str, open_table: OpenTable) -> Listing | None:
    """A column of ids under an unusual name shows only from the folder in which its pictures lie."""
    places = dict.fromkeys(posixpath.dirname(path) for path in spread(folder.pictures, _MOST_TRIED))
    for root in [None, *(storage.join(folder.name, place) for place in places if place)][:_MOST_ROOTS_TRIED]:
        with contextlib.suppress(UsageError):  # Then it is no table of pictures, and the inventory judges it.
            listing = Listing(open_table(storage.join(folder.name, name), root), name)
            for listing.split_folder in dict.fromkeys(("", split_named_in(posixpath.basename(name)) or "")):
                if listing.read(folder.pictures, _MOST_TRIED):
                    return None if listing.is_class_list else listing
            return None
    return None


def joined(folder: Folder, listings: list[Listing], options: SourceOptions) -> list[Slice]:
    """Have the tables give their rows what the folder knows of each picture. Return a slice for any other pictures."""
    first = listings[0].table
    for listing in listings:
        listing.read(folder.pictures)
        listing.table.form = f"a folder of images, with {posixpath.basename(listing.name)}"
    folder.inventory.give(inventory.TABLE, [listing.name for listing in listings])
    has_labels = any(listing.labels for listing in listings)
    if all(map(_PORTION.fullmatch, folder.classes)) or (has_labels and options.label_column):
        folder.has_classes = False
    own = {row.image or row.filename: row for row in folder.rows()}

    if len(listings) > 1 and not any(row.split for row in own.values()):
        named = {listing.name: split_named_in(listing.name) for listing in listings}
        for listing, split in zip(listings, splits_of_files(named, folder.name), strict=True):
            listing.table.split = split
    first.doubts += _overlaps(folder.name, listings)
    if folder.classes:
        first.doubts += _two_labels(folder, listings, own)
    for listing in listings:
        listing.table.complete_with(_completing(listing, folder, own))

    listed = {picture for listing in listings for picture in listing.pictures.values()}
    splits = {own[picture].split for picture in listed}
    others = [row for picture, row in own.items() if picture not in listed]
    needs_the_table = not folder.classes or "split" in first.chosen
    if needs_the_table and (lacking := [row.filename for row in others if row.split in splits and not row.problem]):
        ignored = " ".join(as_typed("--ignore", listing.name) for listing in listings)
        first.doubts.append(
            f"{first.name} lists {len(listed):,} of the images beside it, but not {some(lacking, 3)}. For only those "
            f"that it lists, give it as SOURCE{_with_root(folder, listings[0])}. For all without it, add {ignored}."
        )
    return [_Rows(folder, others)] if others else []


def _with_root(folder: Folder, listing: Listing) -> str:
    cell, picture = next(iter(listing.pictures.items()))
    root = storage.join(folder.name, picture).rsplit("/", cell.count("/") + 1)[0]
    return "" if root == listing.table.root else f" with {as_typed('--root', root)}"


def _overlaps(source: str, listings: list[Listing]) -> Iterator[str]:
    """Tables of different splits may share a picture, which is then stored as they state."""
    for one, other in itertools.combinations(listings, 2):
        kinds = {split_kind(each.table.split or "") for each in (one, other)}
        if len(kinds) == 1 and not set(one.pictures.values()).isdisjoint(other.pictures.values()):
            yield (
                f"In {source}, {one.name} and {other.name} list the same pictures. For the first, add --ignore "
                f"{shell_word(other.name)}. For the second, add {as_typed('--ignore', one.name)}."
            )
            return


def _two_labels(folder: Folder, listings: list[Listing], own: dict[str, Row]) -> Iterator[str]:
    pairs = {(own[picture].targets.get("label"), label) for listing in listings for picture, label in listing.labels}
    if not len(pairs) == len({name for name, _ in pairs}) == len({label for _, label in pairs}):
        table = next(listing.table for listing in listings if listing.labels)
        ignored = " ".join(as_typed("--ignore", listing.name) for listing in listings)
        yield (
            f"The labels could come from the folders of {folder.name} or from {table.name}, and those differ. For the "
            f"folders', add {ignored}. For the table's, add {as_typed('--label-column', table.chosen['label'])}."
        )


def _completing(listing: Listing, folder: Folder, own: dict[str, Row]) -> Callable[[Row], Row]:
    has_classes = bool(folder.classes)

    def complete(row: Row) -> Row:
        picture = own.get(listing.pictures.get(row.image, "")) if isinstance(row.image, str) else None
        if picture is None:
            return row
        path = storage.join(picture.root, picture.image)
        if storage.normalised(storage.join(row.root, row.image)) not in (path, stem(path)):
            row = row._replace(filename=picture.filename, image=path)
        if row.root != picture.root:
            picture = folder.with_full_paths(picture)
        targets = row.targets | picture.targets if has_classes else picture.targets | row.targets
        return row._replace(
            targets=targets,
            columns=picture.columns | row.columns,
            split=picture.split if row.split is None else row.split,
            problem=row.problem or picture.problem,
        )

    return complete


class _Rows(Slice):
    """Those rows of a folder that no table lists."""

    is_folder = True
    float_labels = False
    can_be_read_again = False

    def __init__(self, folder: Folder, rows: list[Row]) -> None:
        super().__init__(folder.name, folder.wants_text)
        self._rows = rows

    def rows(self) -> Iterator[Row]:
        return iter(self._rows)
