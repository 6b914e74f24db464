"""Folders and globs of images: flat, in class folders, under split folders, or with texts or masks beside them."""

import itertools
import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from ... import storage
from ...errors import UsageError
from ...globs import Glob
from ...image.signatures import extension
from ...options import SourceOptions
from ...storage.archives.formats import ENDING
from ...targets.cells import stored_name
from ...targets.text import Text
from ..ignoring import SourceFiles
from ..masks import Masks
from ..pictures import READABLE, not_read, picture_format
from ..rows import Row, Slice
from ..sidecars import GROUND_TRUTH, no_text, read_sidecar, stem
from ..split_names import sibling_splits, top_splits
from ..stated import as_stated, no_match, stated_masks
from .names import Folders, holds_images, holds_masks, without_holders

_MANIFEST_EXTENSIONS = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".parquet")
TABLE_EXTENSIONS = (".csv", ".tsv", ".jsonl", ".parquet")
_METADATA_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")  # As Hugging Face calls them.
_OUTSIDE_SPLITS = ("outside the split folders", "Move it into one, or give one split's folder as SOURCE.")
_ORPHAN_TEXT = ("text without an image", "No image has its stem. Add the image, or remove the text.")
_MOST_EXAMPLES = 100


class _Files(NamedTuple):
    """Files that follow one another in one folder."""

    folders: Folders
    images: list[str]
    texts: dict[str, str]  # By their path without its extension.
    others: list[str]
    unmatched: list[str]  # Images that --pattern leaves out.
    unread: dict[str, str]  # The format of each picture that cannot be read.
    ignored: list[str]

    def text_of(self, image: str) -> str | None:
        name = stored_name(stem(image))
        return self.texts.get(name) or self.texts.get(name + GROUND_TRUTH)


class Folder(Slice):
    """It goes through its listing once to learn its form, and then again for its rows."""

    is_folder = True
    float_labels = False  # A folder called 0.5 is a class.

    def __init__(
        self, folder: str, glob: Glob | None, files: SourceFiles, options: SourceOptions, wants_text: bool
    ) -> None:
        super().__init__(folder, wants_text)
        self._glob, self.files, self._options = glob, files, options
        self.metadata: list[str] = []  # The tables among its files that describe its images.
        self.image_count = 0
        self._listing = listing = self._take_stock()

        is_stated = bool(options.pattern)
        self._mask_folders = set() if is_stated or options.masks else _mask_folders(listing.places, options)
        self.has_masks = bool(options.masks or self._mask_folders)
        places = {self._meaningful(folders) for folders in listing.places - self._mask_folders}
        self._splits = {} if is_stated else self._find_splits(places)
        classes = {self._split_and_class(folders)[1] for folders in places} - {None}
        self.has_class_folders = sum(not holds_images(str(name)) for name in classes) > 1

        texts = listing.with_text + (0 if self.has_class_folders else listing.with_ground_truth)
        text_is_stated = {Text.name, "label"} & set(options.pattern_names())
        self.has_texts = not text_is_stated and (wants_text or (texts > self.image_count / 2 and not self.has_masks))
        labels_are_stated = is_stated or options.label_column == "none"
        only_hold_images = self._mask_folders or (self.has_masks and len(classes) == 1)
        self._has_labels = bool(classes) and not (labels_are_stated or self.has_texts or only_hold_images)
        is_devkit = any("JPEGImages" in folders for folders in listing.places)
        names_only_hold_files = is_devkit or any(holds_images(str(name)) for name in classes)
        self.has_own_labels = self._has_labels and self.has_class_folders and not names_only_hold_files
        self.has_other_files = bool(listing.passed_over)
        self._report(listing)

    def _take_stock(self) -> "_Listing":
        listing = _Listing()
        for files in self._files(stated_masks(self._options, self.name, self.files)):
            listing.add(files)
            self.image_count += len(files.images)
            self.metadata += [path for path in files.others if posixpath.basename(path) in _METADATA_NAMES]
        return listing

    def _find_splits(self, places: set[Folders]) -> dict[str, str]:
        """seg_train stays a split when seg_test is ignored."""
        places = places | {self._meaningful(folders) for folders in self._listing.unread_places}
        tops = {folders[0] for folders in places if folders}
        ignored_tops = {folders[0] for folders in self._listing.ignored_places if folders}
        with_ignored = sibling_splits(tops | ignored_tops)
        return top_splits(places) or {top: split for top, split in with_ignored.items() if top in tops}

    def lone_table(self) -> str | None:
        """Return the one table among its files, if the folder itself says nothing of its images."""
        says_something = self._has_labels or self._splits or self.has_masks or self.has_texts or self.metadata
        is_stated = self._options.pattern or self._options.label_column == "none"
        if says_something or is_stated or len(self._listing.passed_over) >= _MOST_EXAMPLES:
            return None
        tables = [path for path in self._listing.passed_over if extension(path) in TABLE_EXTENSIONS]
        tables = [path for path in tables if "submission" not in path.lower()]  # Its labels are made up.
        return tables[0] if len(tables) == 1 else None

    def check_has_images(self) -> None:
        """Raise UsageError if there are none."""
        if self.image_count:
            return
        if self._listing.first_unmatched:
            raise no_match(self.name, self._options, self._listing.first_unmatched)
        if self._listing.first_unread:
            path, format = self._listing.first_unread
            raise UsageError(f"{self.name} holds {path}, and {format} is not read. Save the images as PNG or .npy.")
        if self._listing.ignored_places:
            raise UsageError(f"{self.name} holds no images but those that --ignore leaves out. Check its globs.")
        raise UsageError(f"{self.name} holds no images. {_advice_for(self._listing.passed_over)}")

    def _report(self, listing: "_Listing") -> None:
        holds = {"split folders": self._splits, "class folders": self._has_labels, "texts": self.has_texts}
        found = [name for name, is_there in {**holds, "masks": self.has_masks}.items() if is_there]
        self.form = f"a folder of images, with {' and '.join(found)}" if found else "a folder of images"
        for role, column in self._options.named_columns().items():
            if column != "none":
                self.warn(f"{self.name} is a folder and has no columns, so --{role}-column has no effect.")
        if listing.unmatched:
            self.warn(
                f"--pattern does not match {listing.unmatched:,} of the images in {self.name}, "
                f"such as {listing.first_unmatched}. They are left out."
            )
        passed_over = [path for path in listing.passed_over if not (self.has_texts and extension(path) == ".txt")]
        if passed_over:
            more = " and more" if len(passed_over) > 3 else ""
            has_table = any(extension(path) == ".csv" for path in passed_over)
            advice = (
                " To read a table, give it as SOURCE, with --layout detection if it has boxes." if has_table else ""
            )
            self.warn(
                f"Passed over in {self.name}, as they are not images: {', '.join(passed_over[:3])}{more}.{advice}"
            )
        if self.metadata:
            table = storage.join(self.name, self.metadata[0])
            self.warn(f"The classes are the folders' names. To use {self.metadata[0]} instead, give {table} as SOURCE.")

    def _files(self, masks: Masks | None) -> Iterator[_Files]:
        pattern = self._options.pattern
        for folder, paths in itertools.groupby(self.files.with_ignored(self.name), posixpath.dirname):
            files = _Files(tuple(stored_name(folder).split("/")) if folder else (), [], {}, [], [], {}, [])
            left_out = []
            for path in paths:
                is_text = extension(path) == ".txt"
                if self._glob and not is_text and not self._glob.fullmatch(path):
                    left_out.append(path)
                elif self.files.is_ignored(self.name, path):
                    files.ignored.append(path)
                elif is_text:
                    files.texts[stored_name(stem(path))] = path
                elif masks and storage.join(self.name, path) in masks.paths:
                    continue
                elif not (format := picture_format(self.files, self.name, path)):
                    files.others.append(path)
                elif pattern and pattern.match(stored_name(path)) is None:
                    files.unmatched.append(path)
                elif format == READABLE:
                    files.images.append(path)
                else:
                    files.unread[path] = format
            if files.texts:
                _forget_texts_of([*left_out, *files.unmatched, *files.unread, *files.ignored], files)
            if files.images or files.unread or files.ignored or not self._glob:
                yield files

    def _meaningful(self, folders: Folders) -> Folders:
        return without_holders(folders) if self.has_masks else folders

    def _split_and_class(self, folders: Folders) -> tuple[str | None, str | None]:
        """The split is empty for a file outside the split folders."""
        split = None
        if self._splits:
            top = folders[0] if folders else ""
            if top not in self._splits:
                return "", None
            split = self._splits[top]
            is_doubled = folders[1:2] == (top,)  # As archives unpack: train/train/cat.
            folders = folders[2:] if is_doubled else folders[1:]
        return split, folders[0] if folders else None

    def split_of(self, path: str) -> str | None:
        """Return the split of the file at `path`, if the folder has splits."""
        split, _ = self._split_and_class(tuple(stored_name(path).split("/")[:-1]))
        return split

    def rows(self) -> Iterator[Row]:
        masks = stated_masks(self._options, self.name, self.files)
        if self._mask_folders:
            paths = [
                path for files in self._files(None) if files.folders in self._mask_folders for path in files.images
            ]
            masks = Masks(self.files, self.name, paths)
        rows = self._rows(masks)
        if masks or self._options.pattern:
            rows = as_stated(rows, self, self._options, masks)
        yield from rows
        if masks:
            yield from masks.orphans()

    def _rows(self, masks: Masks | None) -> Iterator[Row]:
        for files in self._files(masks):
            split, label = self._split_and_class(self._meaningful(files.folders))
            problem = _OUTSIDE_SPLITS if split == "" else None
            targets = {"label": label} if self._has_labels else {}
            if self.has_texts:
                yield from self._rows_with_texts(files, split, problem)
            else:
                for path in files.images:
                    yield Row(stored_name(path), path, targets, split, {}, self.name, self._odd_key(path) or problem)
            for path, format in files.unread.items():
                yield Row(stored_name(path), path, targets, split, {}, self.name, not_read(path, format))
            if masks:
                self._excuse_masks_of([*files.unread, *files.ignored], masks)

    def _excuse_masks_of(self, left_out: list[str], masks: Masks) -> None:
        pattern = self._options.pattern
        for path in left_out:
            values = pattern.match(stored_name(path)) if pattern else {}
            if values is not None:
                masks.excuse(Row(stored_name(path), path, root=self.name), values)

    def _odd_key(self, path: str) -> tuple[str, str] | None:
        """A bucket may list a key with a doubled slash. As a path, that would lead to another file."""
        if "//" not in path and not path.startswith("/"):
            return None
        return "unreadable file", f"{self.name}/{path} cannot be read, as it has // in its key. Rename it."

    def _rows_with_texts(self, files: _Files, split: str | None, problem: tuple[str, str] | None) -> Iterator[Row]:
        """They are paired by stem, never by the order of a listing."""
        unused = dict.fromkeys(files.texts.values())
        for image in files.images:
            if sidecar := files.text_of(image):
                unused.pop(sidecar, None)
                text, fault = read_sidecar(self.files, self.name, sidecar, self._options)
            else:
                text, fault = None, no_text(f"{stored_name(stem(image))}.txt")
            fault = self._odd_key(image) or problem or fault
            yield Row(stored_name(image), image, {}, split, {Text.name: text}, self.name, fault)
        for path in unused:
            yield Row(stored_name(path), None, split=split, problem=_ORPHAN_TEXT)


class _Listing:
    """What a first pass over a folder finds."""

    def __init__(self) -> None:
        self.places: set[Folders] = set()  # The folders that hold images.
        self.unread_places: set[Folders] = set()
        self.ignored_places: set[Folders] = set()
        self.first_unread: tuple[str, str] | None = None  # A picture that cannot be read, and its format.
        self.with_text = self.with_ground_truth = 0  # Images that have a .txt, or only a .gt.txt.
        self.passed_over: list[str] = []  # Some of the files that are no images.
        self.unmatched, self.first_unmatched = 0, ""

    def add(self, files: _Files) -> None:
        if files.images:
            self.places.add(files.folders)
        if files.unread:
            self.unread_places.add(files.folders)
            self.first_unread = self.first_unread or next(iter(files.unread.items()))
        if files.ignored:
            self.ignored_places.add(files.folders)
        for image in files.images if files.texts else ():
            if stored_name(stem(image)) in files.texts:
                self.with_text += 1
            elif files.text_of(image):
                self.with_ground_truth += 1
        if len(self.passed_over) < _MOST_EXAMPLES:
            self.passed_over += [*files.others[:4], *itertools.islice(files.texts.values(), 4)]
        self.unmatched += len(files.unmatched)
        self.first_unmatched = self.first_unmatched or next(iter(files.unmatched), "")


def _mask_folders(places: set[Folders], options: SourceOptions) -> set[Folders]:
    """Find the places below a folder such as masks/, where every other image is below one such as images/."""
    masks = {folders for folders in places if any(map(holds_masks, folders)) and not any(map(holds_images, folders))}
    images = places - masks
    if options.mask_column == "none" or not images or not all(any(map(holds_images, folders)) for folders in images):
        return set()
    return masks


def _forget_texts_of(left_out: list[str], files: _Files) -> None:
    """The text of an image that was not asked for is not a text without an image."""
    wanted = {files.text_of(image) for image in files.images}
    for sidecar in {files.text_of(image) for image in left_out} - wanted:
        if sidecar:
            del files.texts[stored_name(stem(sidecar))]


def _advice_for(others: list[str]) -> str:
    if not others:
        return "Check the path."
    for path in others:
        if extension(path) in _MANIFEST_EXTENSIONS:
            return f"It holds {path}: to read a manifest, name the file itself."
    if ENDING.search(others[0]):
        return f"It holds {others[0]}: to read archives, name one, or a quoted glob of them."
    return f"It holds {others[0]}, of a kind that is not read. Save the images as PNG or .npy."
