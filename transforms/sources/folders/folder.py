"""Folders and globs of images: flat, in class folders, under split folders, or with their partners beside them."""

import collections
import functools
import posixpath
from collections.abc import Collection, Iterator
from typing import Any, TypeVar

from ... import storage
from ...errors import BadRow, UsageError
from ...globs import Glob
from ...image.signatures import IMAGE_EXTENSIONS, extension
from ...messages import as_typed, shell_word, some
from ...options import SourceOptions
from ...storage.archives.formats import ENDING
from ...targets.cells import stored_name
from ...targets.mask import Mask
from ...targets.text import Text
from .. import inventory
from ..ignoring import SourceFiles
from ..pictures import READABLE, not_read, picture_format
from ..rows import Row, Slice
from ..sidecars import no_text, stem
from ..split_lists import IMAGE_SETS, is_named_as_list, unlisted_advice
from ..split_names import OUTSIDE
from ..stated import as_stated, no_match, stated_partners
from .beside import COLUMNS, LABELS, TEXTS, Sidecars
from .form import Form
from .names import Folders, holds_images
from .namesakes import Namesakes
from .partners import SortedPictures

Reported = TypeVar("Reported", bound=Slice)

_MANIFEST_EXTENSIONS = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".parquet")
_OUTSIDE_SPLITS = ("outside the split folders", "Move it into one, or give one split's folder as SOURCE.")
_ORPHAN = "No image has its stem. Add the image, or remove this file."


class Folder(Slice):
    """It gives each of its files a role, and learns from the pictures that are samples what its folders mean."""

    is_folder = True
    float_labels = False  # A folder called 0.5 is a class.
    can_be_read_again = False

    def __init__(
        self,
        folder: str,
        glob: Glob | None,
        files: SourceFiles,
        options: SourceOptions,
        wants_text: bool,
        known_classes: Collection[str] = (),
    ) -> None:
        super().__init__(folder, wants_text)
        self.files, self._options, self._known_classes = files, options, known_classes
        self.pictures: list[str] = []  # Those that are samples, readable or not.
        self.listed_splits: dict[str, list[str | None]] = {}  # Of each picture that a list names.
        self.has_classes = not (options.pattern or options.label_column == "none")
        self._unread: dict[str, str] = {}  # The format of each picture that cannot be read.
        self._left_out: list[str] = []  # By --ignore or by the glob.
        self._unmatched: list[str] = []  # By --pattern.
        self._partner_doubts: list[str] = []
        self.inventory = inventory.Inventory(files, folder, self._list(glob))
        self._sort_out_partners()
        self._sidecars: dict[str, Sidecars] = {}
        self._needs_texts = False

    def _list(self, glob: Glob | None) -> Iterator[str]:
        """Keep the pictures, and yield the other files. A glob leaves out all of those but texts."""
        for path in self.files.with_ignored(self.name):
            ending = extension(path)
            if glob and ending != TEXTS and not glob.fullmatch(path):
                self._left_out += [path] if ending in IMAGE_EXTENSIONS else []
            elif self.files.is_ignored(self.name, path):
                self._left_out += [path] if picture_format(self.files, self.name, path) else []
            elif not (format := picture_format(self.files, self.name, path)):
                yield path
            else:
                self.pictures.append(path)
                if format != READABLE:
                    self._unread[path] = format

    def _sort_out_partners(self) -> None:
        options, namesakes = self._options, Namesakes(self.pictures)
        self._partners = stated_partners(options, self.name, self.files)
        for each in self._partners:
            self.pictures = [path for path in self.pictures if storage.join(self.name, path) not in each.paths]
        if options.pattern:
            self._unmatched = [path for path in self.pictures if options.pattern.match(stored_name(path)) is None]
            taken = set(self._unmatched)
        else:
            readable = [path for path in self.pictures if path not in self._unread]
            found = SortedPictures(self.name, readable, namesakes, self.files, options)
            self._partners += [found.masks] if found.masks else []
            self._partner_doubts = found.doubts
            self.inventory.give(inventory.LEFT_OUT, [*found.unused_masks, *found.unexplained])
            taken = {*found.unused_masks, *found.unexplained, *(found.masks.paths.values() if found.masks else ())}
        if taken:
            self.pictures = [path for path in self.pictures if path not in taken]
        for each in self._partners:
            each.base_of = namesakes.base_of

    @property
    def has_masks(self) -> bool:
        return any(each.role == Mask.name for each in self._partners)

    @functools.cached_property
    def _form(self) -> Form:
        """seg_train stays a split when seg_test is ignored, and cat a class when dog is."""
        places = collections.Counter(dict.fromkeys(map(_folders_of, self._left_out), 0))
        for folder, count in collections.Counter(path.rpartition("/")[0] for path in self.pictures).items():
            places[_folders_of(f"{folder}/")] += count
        with_pictures = Form(+places, self._known_classes)
        with_all = Form(places, self._known_classes)
        adds_splits = with_all.splits and not with_pictures.splits
        is_one_of_several = len(with_all.classes) > 1 and len({len(place) for place in places}) == 1
        adds_classes = is_one_of_several and not (with_pictures.classes or self._has_left_out_partners())
        return with_all if adds_splits or adds_classes else with_pictures

    def _has_left_out_partners(self) -> bool:
        """Whether what is left out has the names of the pictures that remain, as their masks or targets would."""
        stems = {stem(posixpath.basename(path)) for path in self.pictures}
        namesakes = sum(stem(posixpath.basename(path)) in stems for path in self._left_out)
        return bool(self._partners) or 2 * namesakes > len(self._left_out)

    @property
    def classes(self) -> list[str]:
        """The classes that its folders name. Beside masks, those below a folder such as images only sort the files."""
        if not self.has_classes:
            return []
        is_below_a_holder = any(map(holds_images, _folders_of(self.pictures[0])[:-1])) if self.pictures else False
        is_sorted_only = is_below_a_holder and self.has_masks and not self._options.masks
        return [] if is_sorted_only else self._form.classes

    @property
    def has_own_labels(self) -> bool:
        """Whether its folders are plainly classes."""
        has_a_holder = any(map(holds_images, {name for path in self.pictures for name in path.split("/")[:-1]}))
        return len(self.classes) > 1 and not has_a_holder

    def check_has_images(self) -> None:
        """Raise UsageError if there are none."""
        if len(self.pictures) > len(self._unread.keys() & self.pictures):
            return
        if self._unmatched:
            raise no_match(self.name, self._options, self._unmatched[0])
        for path, format in self._unread.items():
            raise UsageError(f"{self.name} holds {path}, and {format} is not read. Save the images as PNG or .npy.")
        if self._left_out:
            raise UsageError(f"{self.name} holds no images but those that --ignore leaves out. Check its globs.")
        raise UsageError(f"{self.name} holds no images. {_advice_for(self.name, list(self.inventory.unexplained))}")

    def use_sidecars(self) -> None:
        """Give their roles to the texts, labels and columns that have a file for each picture."""
        options, pictures = self._options, [*self.pictures, *self._left_out, *self._unmatched]
        is_text_stated = not {Text.name, "label" if self.wants_text else ""}.isdisjoint(options.pattern_names())
        for ending in (TEXTS, LABELS, COLUMNS):
            found = Sidecars(self.name, self.inventory.with_extension(ending), pictures, self.files, options)
            is_asked_for = ending == TEXTS and (self.wants_text or options.text_column == Text.name)
            if ending == TEXTS and (is_text_stated or options.text_column == "none"):
                self.inventory.give(inventory.LEFT_OUT, found.paired)
            elif is_asked_for or (found.paired and not found.hold_shapes()):
                self._sidecars[ending] = found
                self.inventory.give(inventory.TEXT if ending == TEXTS else inventory.ANNOTATION, found.paired)
        if texts := self._sidecars.get(TEXTS):
            self._needs_texts = self.wants_text or 2 * len(texts.by_picture) > len(pictures)
        for ending in (TEXTS, LABELS) if self._needs_texts else (LABELS,):
            self.inventory.give(inventory.LEFT_OUT, self._orphans(ending))
        self.has_classes &= LABELS not in self._sidecars and not self.wants_text

    def _orphans(self, ending: str) -> list[str]:
        return self._sidecars[ending].orphans if ending in self._sidecars else []

    @property
    def has_texts(self) -> bool:
        """Whether most of its pictures have a text."""
        return self._needs_texts

    @property
    def has_columns(self) -> bool:
        """Whether it has labels or columns in files, as WebDataset does."""
        return LABELS in self._sidecars or COLUMNS in self._sidecars

    def cells_beside(self, picture: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the label and the columns of one picture. Raises BadRow if a file cannot be read."""
        label = {"label": self._sidecars[LABELS].label(picture)} if LABELS in self._sidecars else {}
        return label, self._sidecars[COLUMNS].columns(picture) if COLUMNS in self._sidecars else {}

    def leave_out_the_unlisted(self) -> None:
        """Leave out the pictures that neither a list nor a folder gives a split."""
        has_split = {path for path in self.pictures if path in self.listed_splits or self._form.splits}
        unlisted = [path for path in self.pictures if path not in has_split]
        if self._options.pools_all_splits or not unlisted:
            return
        self.pictures = [path for path in self.pictures if path in has_split]
        self._left_out += unlisted
        self.inventory.give(inventory.LEFT_OUT, unlisted)
        self.advice.append(unlisted_advice(unlisted))

    def with_full_paths(self, row: Row) -> Row:
        """Return one of its rows with partners that are found from any root."""
        roles = {each.role for each in self._partners}

        def full(cells: dict[str, Any]) -> dict[str, Any]:
            return {name: storage.join(row.root, cell) if name in roles else cell for name, cell in cells.items()}

        return row._replace(targets=full(row.targets), columns=full(row.columns))

    def report(self, to: Slice) -> None:
        """Tell `to` what the folder was taken for, and what is in doubt."""
        options = self._options
        holds = {
            "split folders": self._form.splits and "split" not in options.pattern_names(),
            "split lists": self.listed_splits,
            "class folders": self.classes,
            "texts": TEXTS in self._sidecars,
            "masks": self.has_masks,
        }
        found = [name for name, is_there in holds.items() if is_there]
        self.form = f"a folder of images, with {' and '.join(found)}" if found else "a folder of images"
        if options.pattern:
            self.inventory.give(inventory.LEFT_OUT, self._unmatched)
        else:
            to.doubts += [f"{doubt} {self._each_as_a_sample()}" for doubt in self._partner_doubts]
            to.doubts += self._form.doubts(self.name, wants_classes=bool(self.classes))
        if to is not self:
            to.advice += self.advice
            to.doubts += self.doubts
        if self._unmatched:
            count, example = len(self._unmatched), self._unmatched[0]
            to.advice.append(f"--pattern does not match {count:,} of the images, such as {example}. They are left out.")
        if archives := self.inventory.packed():
            to.advice.append(f"Archives beside the images are passed over: {some(archives, 3)}.")
        to.doubts += self.inventory.doubts([*self.pictures, *self._unmatched])
        self.inventory.give(inventory.PICTURE, self.pictures)
        for each in self._partners:
            self.inventory.give(inventory.MASK if each.role == Mask.name else inventory.ALIGNED, each.paths)
        to.roles = self.inventory.counts()

    def report_annotated(self, annotated: Reported) -> Reported:
        """Do the same for a known form of annotations. Its other files raise no doubt, unless they may tell splits."""
        lists = [path for path in self.inventory.unexplained if IMAGE_SETS in path or is_named_as_list(path)]
        self.inventory.give(inventory.SPLIT_LIST, lists)
        if not (lists or self._form.splits or self._options.pools_all_splits):
            annotated.doubts += self.inventory.doubts(self.pictures, only_of_splits=True)
        if self.has_masks:
            annotated.advice.append(
                f"{self.name} has masks too. To store those and not the boxes, add --layout encoded."
            )
        self.inventory.give(inventory.PICTURE, self.pictures)
        self.inventory.give(inventory.LEFT_OUT, [path for each in self._partners for path in each.paths])
        annotated.roles = self.inventory.counts()
        return annotated

    def _each_as_a_sample(self) -> str:
        pictures = (path for path in self.files.below(self.name) if picture_format(self.files, self.name, path))
        pattern = Form(collections.Counter(map(_folders_of, pictures)), ()).pattern()
        return f"If each is a sample by itself, add {as_typed('--pattern', pattern)}."

    def rows(self) -> Iterator[Row]:
        rows = self._rows()
        if self._partners or self._options.pattern:
            rows = as_stated(rows, self, self._options, self._partners)
        yield from rows
        pattern = self._options.pattern
        for each in self._partners:
            for path in [*self._unread, *self._left_out]:
                if (values := pattern.match(stored_name(path)) if pattern else {}) is not None:
                    each.excuse(Row(stored_name(path), path, root=self.name), values)
            yield from each.orphans()
        for ending in (TEXTS, LABELS) if self._needs_texts else (LABELS,):
            reason = "text without an image" if ending == TEXTS else "no image"
            yield from (Row(stored_name(path), None, problem=(reason, _ORPHAN)) for path in self._orphans(ending))

    def _rows(self) -> Iterator[Row]:
        has_classes, splits = bool(self.classes), self._splits_of_folders()
        for path in self.pictures:
            folders = _folders_of(path)
            targets = {"label": self._form.class_of(folders)} if has_classes else {}
            columns, problem = self._text_of(path) if TEXTS in self._sidecars else ({}, None)
            if path in self._unread:
                problem = not_read(path, self._unread[path])
            elif "//" in path or path.startswith("/"):  # A bucket may list such a key. As a path, it is another file's.
                problem = "unreadable file", f"{self.name}/{path} cannot be read, as it has // in its key. Rename it."
            for split in self.listed_splits.get(path) or [splits.get(folders)]:
                fault = problem or (_OUTSIDE_SPLITS if split == OUTSIDE else None)
                yield Row(stored_name(path), path, targets, split, columns, self.name, fault)

    def _splits_of_folders(self) -> dict[Folders, str]:
        """A folder that --pattern takes a value from is no split."""
        pattern, splits = self._options.pattern, self._form.splits
        if not (pattern and splits):
            return splits
        values = {value for path in self.pictures for value in (pattern.match(stored_name(path)) or {}).values()}
        return {} if "split" in pattern.names or not values.isdisjoint(splits.values()) else splits

    def _text_of(self, picture: str) -> tuple[dict[str, str | None], tuple[str, str] | None]:
        try:
            text = self._sidecars[TEXTS].read(picture)
        except BadRow as fault:
            return {Text.name: None}, (fault.reason, fault.detail)
        is_missing = text is None and self._needs_texts
        return {Text.name: text}, no_text(f"{stored_name(stem(picture))}.txt") if is_missing else None


def _folders_of(path: str) -> Folders:
    return _steps(path.rpartition("/")[0])


@functools.lru_cache(1024)
def _steps(folder: str) -> Folders:
    return tuple(stored_name(folder).split("/")) if folder else ()


def _advice_for(folder: str, others: list[str]) -> str:
    if not others:
        return "Check the path."
    for path in filter(ENDING.search, others):
        glob = shell_word(f"{folder}/{'**/' * ('/' in path)}*{path[len(ENDING.sub('', path)) :]}")
        return f"It holds {path}: to read archives, give {glob} as SOURCE."
    for path in others:
        if extension(path) in _MANIFEST_EXTENSIONS:
            return f"It holds {path}: to read a manifest, name the file itself."
    return f"It holds {others[0]}, of a kind that is not read. Save the images as PNG or .npy."
