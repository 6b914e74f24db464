"""Sources with a file of annotations for each image, as VOC and YOLO have."""

import abc
import collections
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field

from ... import storage
from ...errors import BadRow, UsageError
from ...format.splits import split_kind
from ...image.signatures import extension
from ...options import SourceOptions
from ...targets.annotation import Annotation
from ...targets.cells import stored_name
from ..fetch import MISSING_FILE
from ..folders.names import Folders, place_of
from ..ignoring import SourceFiles
from ..pairing import pictures_called
from ..pictures import READABLE, not_read, picture_format
from ..rows import Row
from ..sidecars import stem
from ..split_lists import Listed, unlisted_advice
from .annotated import Annotated, with_fault
from .image_files import Files, splits_by_folder

Splits = dict[str, list[str | None]]  # Those of each image. None leaves it to the manifest.


@dataclass
class Holdings:
    """The files of a source. Splits come from `stated_splits`, or the `lists`, or else the images' folders."""

    annotations: Files
    images: Files
    files: SourceFiles  # They say which of those are ignored.
    lists: list[Listed] = field(default_factory=list)
    stated_splits: Splits = field(default_factory=dict)


class FileForEach(Annotated):
    """A format has only to read one file, and to say what an image without one means."""

    outcome_without_file: str  # What the summary says of such images.

    def __init__(self, name: str, holdings: Holdings, options: SourceOptions) -> None:
        super().__init__(name, options)
        self.annotations, self.images = holdings.annotations, holdings.images
        self._lists, self._stated_splits = holdings.lists, holdings.stated_splits
        self._files = holdings.files
        self._ignored = {path for path in self.images.paths if self._files.is_ignored(self.images.folder, path)}
        self._unread = self._unread_formats()
        self._given_up: set[str] = set()  # The images whose annotation is ignored.
        self._images_by_file: dict[str, list[str]] = {}
        self._files_by_image: dict[str, list[str]] = collections.defaultdict(list)
        self._files_by_stem: dict[tuple[Folders, str], list[str]] = collections.defaultdict(list)  # In each place.
        self._images_by_line = pictures_called((listed.key for listed in self._lists), self.images.paths)

    @abc.abstractmethod
    def read(self, path: str) -> Annotation:
        """Read one of the annotations' files. Raises BadRow if it is broken."""

    @abc.abstractmethod
    def without_file(self, is_listed: bool) -> Annotation | None:
        """Return the annotation of an image that has no file, or None to leave the image out, or raise BadRow."""

    @abc.abstractmethod
    def is_annotation(self, path: str) -> bool:
        """Whether a file that belongs to no image is an annotation at all."""

    def stated_name(self, path: str) -> str:
        """Return what one of the annotations' files says that its image is called, if anything. It may raise BadRow."""
        return ""

    def _images_of_files(self) -> dict[str, list[str]]:
        """A file's own stem comes first, since tools leave a stale name in it when pictures are renamed."""
        called = pictures_called(map(stem, self.annotations.paths), self.images.paths)
        found = {path: called[stem(path)] for path in self.annotations.paths}
        stated = {path: self._stated_image(path) for path, images in found.items() if len(images) != 1}
        called = pictures_called([*stated.values(), *map(stem, stated.values())], self.images.paths)
        for path, image in stated.items():
            if found[path]:
                name = posixpath.basename(image)
                found[path] = [each for each in found[path] if posixpath.basename(each) == name] or found[path]
            elif stem(image) + extension(path) not in found:
                found[path] = called[image] or called[stem(image)]
        return found

    def _stated_image(self, path: str) -> str:
        """Return the path that the picture which a file names would have beside it."""
        try:
            name = posixpath.basename(self.stated_name(path).replace("\\", "/"))
        except BadRow:
            name = ""
        return posixpath.join(posixpath.dirname(path), name)

    def _unread_formats(self) -> dict[str, str]:
        """Return the format of each picture that cannot be read."""
        formats = ((path, picture_format(self._files, self.images.folder, path)) for path in self.images.paths)
        return {path: format for path, format in formats if format and format != READABLE}

    def annotated_rows(self) -> Iterator[Row]:
        self._pair()
        left_out = self._ignored | (self._given_up - self._files_by_image.keys())
        images = [image for image in self.images.paths if image not in left_out]
        if not (self._stated_splits or self._lists):
            images = self._without_strays(images)
        splits = self._splits(images)
        for image in images:
            for split in splits[image]:
                yield from self._row(image, split)
        yield from self._rows_without_images()

        if unlisted := [image for image in images if not splits[image]]:
            self.advice.append(unlisted_advice(unlisted))
        readable = [image for image in images if image not in self._unread]
        without_files = [image for image in readable if splits[image] and not self._files_by_image[image]]
        self._tell_of(without_files, "have no annotation file", self.outcome_without_file)

    def _pair(self) -> None:
        """Ignored files are paired too, or else their partners would be paired with namesakes in other folders."""
        for path, found in self._images_of_files().items():
            kept = [image for image in found if image not in self._ignored]
            readable = [image for image in kept if image not in self._unread]
            self._images_by_file[path] = readable or kept or found
            self._files_by_stem[place_of(path), stored_name(stem(posixpath.basename(path)))].append(path)
            if self._files.is_ignored(self.annotations.folder, path):
                self._given_up.update(found)
                continue
            for image in self._images_by_file[path]:
                self._files_by_image[image].append(path)
        if not (self._files_by_image or self._given_up):
            raise UsageError(
                f"No image in {self.images.folder} is named as a file in {self.annotations.folder} is. "
                "Name the images' folder with --root, or the annotations' with --annotations."
            )

    def _without_strays(self, images: list[str]) -> list[str]:
        """Return the images, but for plots and the like: those in a folder with no annotation that is no split's."""
        folders = {posixpath.dirname(image) for image in self._files_by_image}
        kept: list[str] = []
        strays: list[str] = []
        for image in images:
            is_of_dataset = posixpath.dirname(image) in folders or any(map(split_kind, place_of(image)))
            (kept if is_of_dataset else strays).append(image)
        self._tell_of(strays, "lie in folders that have no annotation", "They are left out.")
        return kept

    def _splits(self, images: list[str]) -> Splits:
        """An image that is in no list has no split. Where all splits are pooled, every image is used once."""
        if self._stated_splits:
            splits = self._stated_splits
        elif self._lists:
            splits = self._listed_splits()
        else:
            by_folder = splits_by_folder(images)
            splits = {image: [by_folder.get(image)] for image in images}
        if self.options.pools_all_splits:
            return {image: own[:1] or [None] for image, own in splits.items()}
        return splits

    def _listed_splits(self) -> Splits:
        splits: Splits = {image: [] for image in self.images.paths}
        for listed in self._lists:
            for image in self._listed_images(listed):
                if listed.split not in splits[image]:
                    splits[image].append(listed.split)
        return splits

    def _listed_images(self, listed: Listed) -> list[str]:
        """A line is the name of an image, or else that of its annotation."""
        if images := self._images_by_line[listed.key]:
            return images
        return [image for path in self._listed_files(listed) for image in self._images_by_file[path]]

    def _listed_files(self, listed: Listed) -> list[str]:
        return self._files_by_stem.get((place_of(listed.key), posixpath.basename(listed.path)), [])

    def _row(self, image: str, split: str | None) -> Iterator[Row]:
        """Yield the image's row, unless it is left out."""
        row, files = Row(stored_name(image), image, {}, split, {}, self.images.folder), self._files_by_image[image]
        if image in self._unread:
            yield row._replace(problem=not_read(image, self._unread[image]))
            return
        try:
            annotation = self._annotation(files, is_listed=bool(self._lists and split))
        except BadRow as fault:
            yield with_fault(row, fault, storage.join(self.annotations.folder, files[0]) if files else image)
            return
        if annotation is not None:
            yield self.with_objects(row, annotation)

    def _annotation(self, files: list[str], is_listed: bool) -> Annotation | None:
        if not files:
            return self.without_file(is_listed)
        if len(files) > 1:
            fit = " and ".join(files[:3])
            raise BadRow("several annotations", f"{fit} fit the same image. Keep one, or choose with --annotations.")
        if len(images := self._images_by_file[files[0]]) > 1:
            raise BadRow("ambiguous id", f"it fits {' and '.join(images[:3])}. Rename or remove all but one.")
        return self.read(files[0])

    def _rows_without_images(self) -> Iterator[Row]:
        for path, images in self._images_by_file.items():
            if not images and not self._files.is_ignored(self.annotations.folder, path) and self.is_annotation(path):
                detail = f"No image in {self.images.folder} has its name. Add the image, or remove the annotation."
                yield Row(stored_name(path), None, problem=(MISSING_FILE, detail))
        for listed in self._lists:
            is_found = self._listed_files(listed) or self._listed_images(listed)
            if not (is_found or self._files.matches(self.images.folder, listed.path)):
                detail = f"{listed.list_path} lists it, and no image has that name. Add the image, or remove the line."
                yield Row(listed.path, None, split=listed.split, problem=(MISSING_FILE, detail))

    def _tell_of(self, images: list[str], predicate: str, outcome: str) -> None:
        if images:
            self.advice.append(f"{len(images):,} of the images {predicate}, such as {images[0]}. {outcome}")
