"""Folders and globs of images: flat, in class folders, under split folders, or with texts beside them."""

import itertools
import posixpath
import re
from collections.abc import Iterator

from .. import storage
from ..errors import UsageError
from ..format.splits import SPLIT_NAMES
from ..image.signatures import IMAGE_EXTENSIONS, PICTURE, extension
from ..options import SourceOptions
from ..targets.cells import stored_name
from ..targets.text import Text
from .rows import Row, Slice
from .sidecars import no_text, read_sidecar, stem

_CLUTTER = re.compile(r"(?:^|/)(?:\.|__MACOSX/|@eaDir/|(?:thumbs\.db|desktop\.ini)$)", re.IGNORECASE)


def files(folder: str, pattern: re.Pattern[str] | None, skip: str | None) -> Iterator[str]:
    """The files below `folder` that a person would see there."""
    for path in storage.store(folder).walk(folder, skip):
        if not _CLUTTER.search(path) and (pattern is None or pattern.fullmatch(path)):
            yield path


class Folder(Slice):
    float_labels = False  # A folder called 0.5 is a class.

    def __init__(
        self, folder: str, pattern: re.Pattern[str] | None, skip: str | None, options: SourceOptions, wants_text: bool
    ) -> None:
        super().__init__(folder)
        self._pattern, self._skip, self._options = pattern, skip, options

        depths: dict[str, int] = {}  # How far down each top folder has images.
        count = paired = 0
        passed_over: list[str] = []
        for images, texts, others in self._groups():
            count += len(images)
            paired += sum(stored_name(stem(image)) in texts for image in images) if texts else 0
            passed_over += [*others[:4], *list(texts.values())[:4]][: 100 - len(passed_over)]
            if images and "/" in images[0]:
                top = images[0].split("/")[0]
                depths[top] = max(depths.get(top, 0), images[0].count("/"))
        if not count:
            hint = f" It holds {passed_over[0]}: to read a manifest, name the file itself." if passed_over else ""
            raise UsageError(f"{folder} holds no images.{hint or ' Check the path.'}")

        self._sidecars = wants_text or paired > count / 2
        # "train" can be a class too, beside "car" and "plane". A split has company, or class folders of its own.
        splits = {top: depth for top, depth in depths.items() if top.lower() in SPLIT_NAMES}
        self._splits = len(splits) > 1 or any(len(depths) == 1 or depth > 1 for depth in splits.values())
        for role, column in options.named_columns().items():
            if (role, column) != ("label", "none"):
                self.warn(f"{folder} is a folder and has no columns, so --{role}-column has no effect.")
        passed_over = [path for path in passed_over if not (self._sidecars and extension(path) == ".txt")]
        if passed_over:
            more = " and more" if len(passed_over) > 3 else ""
            self.warn(f"Passed over in {folder}, as they are not images: {', '.join(passed_over[:3])}{more}.")

    def _groups(self) -> Iterator[tuple[list[str], dict[str, str], list[str]]]:
        """For each folder: its images, its texts by stem, and its other files."""
        for _, group in itertools.groupby(files(self.name, None, self._skip), posixpath.dirname):
            images, texts, others, unmatched = [], {}, [], set()
            for path in group:
                kind = extension(path)
                if kind == ".txt":
                    texts[stored_name(stem(path))] = path
                elif self._pattern and not self._pattern.fullmatch(path):
                    unmatched.add(stored_name(stem(path)))
                elif kind in IMAGE_EXTENSIONS or self._looks_like_picture(path):
                    images.append(path)
                else:
                    others.append(path)
            if images or not self._pattern:
                wanted = {stored_name(stem(image)) for image in images} if unmatched else set()
                yield images, {k: v for k, v in texts.items() if k in wanted or k not in unmatched}, others

    def _looks_like_picture(self, path: str) -> bool:
        path = storage.join(self.name, path)
        store = storage.store(path)
        try:
            if not store.stat(path):
                return False
            with store.open(path) as file:
                return PICTURE.match(file.read(16)) is not None
        except PermissionError:
            return True  # So that it is reported.

    def rows(self) -> Iterator[Row]:
        places: set[tuple[str, ...]] = set()  # The first two levels of the folders that hold labelled images.
        for images, texts, _ in self._groups():
            if not images and not (self._sidecars and texts):
                continue
            folders = stored_name(images[0] if images else next(iter(texts.values()))).split("/")[:-1]
            split = problem = None
            if self._splits:
                split = folders.pop(0) if folders and folders[0].lower() in SPLIT_NAMES else ""
                if folders[:1] == [split]:  # As archives unpack: train/train/cat.
                    folders.pop(0)
                if not split:
                    problem = ("outside the split folders", "Move it into one, or give one split's folder as SOURCE.")
            if self._sidecars:
                yield from self._paired(images, texts, split, problem)
            else:
                label = folders[0] if folders and not problem and self._options.label_column != "none" else None
                places.update([tuple(folders[:2])] if label else [])
                yield from (
                    Row(stored_name(path), path, {"label": label}, split, {}, self.name, problem) for path in images
                )
        classes = sorted({place[0] for place in places})
        if len(classes) < min(len(places), 4) and all(len(place) == 2 for place in places):
            found = f"The classes in {self.name} are {', '.join(classes)}"
            self.warn(f"{found}. If the folders below them are meant, give {classes[0]} as SOURCE.")

    def _paired(
        self, images: list[str], texts: dict[str, str], split: str | None, problem: tuple[str, str] | None
    ) -> Iterator[Row]:
        """By stem, never by the order of a listing."""
        unused = dict(texts)
        for image in images:
            key = stored_name(stem(image))
            unused.pop(key, None)
            if key in texts:
                text, fault = read_sidecar(self.name, texts[key], self._options)
            else:
                text, fault = None, no_text(f"{key}.txt")
            yield Row(stored_name(image), image, {}, split, {Text.name: text}, self.name, problem or fault)
        for path in unused.values():
            orphan = ("text without an image", "No image has its stem. Add the image, or remove the text.")
            yield Row(stored_name(path), None, split=split, problem=orphan)
