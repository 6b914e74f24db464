"""Sources with a file of annotations for each image, as VOC and YOLO have."""

import abc
import collections
import posixpath
from collections.abc import Iterator

from ... import storage
from ...errors import BadRow, UsageError
from ...options import SourceOptions
from ...targets.annotation import Annotation
from ...targets.cells import stored_name
from ..fetch import MISSING_FILE
from ..rows import Row
from ..sidecars import stem
from .annotated import Annotated, with_fault
from .pairs import Files, ImageIndex, check_only_annotation, check_only_image, splits_by_folder
from .split_lists import Listed


class FileForEach(Annotated):
    """A format has only to read one file, and to say what an image without one means.

    Splits come from the lines of `lists`, or else from the images' folders.
    """

    def __init__(
        self, name: str, annotations: Files, images: Files, lists: list[Listed], options: SourceOptions
    ) -> None:
        super().__init__(name, options)
        self.annotations, self.images, self._lists = annotations, images, lists
        self.index = ImageIndex(images.paths)

    @abc.abstractmethod
    def read(self, path: str) -> Annotation:
        """Read one of the annotations' files. Raises BadRow if it is broken."""

    @abc.abstractmethod
    def without_file(self, is_listed: bool) -> Annotation | None:
        """Return the annotation of an image that has no file, or None to leave the image out, or raise BadRow."""

    def images_of(self, path: str) -> list[str]:
        """Return the images that one of the annotations' files may belong to."""
        return self.index.namesakes(path)

    def is_annotation(self, path: str) -> bool:
        """Whether a file that belongs to no image is an annotation at all."""
        return True

    def splits(self) -> dict[str, list[str | None]]:
        """Return the splits of each image. One that is in no list has none, unless --split makes new splits."""
        if not self._lists:
            by_folder = splits_by_folder(self.images.paths)
            return {image: [by_folder.get(image)] for image in self.images.paths}
        found: dict[str, list[str | None]] = {image: [] for image in self.images.paths}
        for listed in self._lists:
            for image in self._listed_images(listed):
                if listed.split not in found[image]:
                    found[image].append(listed.split)
        if self.options.split:
            return {image: splits[:1] or [None] for image, splits in found.items()}
        return found

    def _listed_images(self, listed: Listed) -> list[str]:
        """A list speaks of the images below the folder that holds its ImageSets."""
        below, _, _ = listed.list_path.removeprefix(f"{self.annotations.folder}/").rpartition("ImageSets/")
        if images := self.index.namesakes(below, listed.name):
            return images
        return [image for path in self._by_stem.get(listed.name, ()) for image in self._images_by_file[path]]

    def annotated_rows(self) -> Iterator[Row]:
        self._images_by_file = {path: self.images_of(path) for path in self.annotations.paths}
        self._by_stem: dict[str, list[str]] = collections.defaultdict(list)
        files_by_image: dict[str, list[str]] = collections.defaultdict(list)
        for path, images in self._images_by_file.items():
            self._by_stem[stored_name(stem(posixpath.basename(path)))].append(path)
            for image in images:
                files_by_image[image].append(path)
        if not files_by_image:
            raise UsageError(
                f"No image in {self.images.folder} is named as a file in {self.annotations.folder} is. "
                "Name the images' folder with --root, or the annotations' with --annotations."
            )

        splits = self.splits()
        for image in self.images.paths:
            for split in splits[image]:
                yield from self._row(image, split, files_by_image.get(image, []))
        yield from self._rows_without_images()
        self.report(
            unlisted=[image for image in self.images.paths if not splits[image]],
            without_files=[image for image in self.images.paths if splits[image] and image not in files_by_image],
        )

    def _row(self, image: str, split: str | None, files: list[str]) -> Iterator[Row]:
        row = Row(stored_name(image), image, {}, split, {}, self.images.folder)
        try:
            check_only_annotation(files)
            if files:
                check_only_image(self._images_by_file[files[0]])
            annotation = self.read(files[0]) if files else self.without_file(is_listed=bool(self._lists and split))
        except BadRow as fault:
            yield with_fault(row, fault, storage.join(self.annotations.folder, files[0]) if files else image)
            return
        if annotation is not None:
            yield self.with_objects(row, annotation)

    def _rows_without_images(self) -> Iterator[Row]:
        for path, images in self._images_by_file.items():
            if not images and self.is_annotation(path):
                detail = f"No image in {self.images.folder} has its name. Add the image, or remove the annotation."
                yield Row(stored_name(path), None, problem=(MISSING_FILE, detail))
        for listed in self._lists:
            if listed.name not in self._by_stem and not self._listed_images(listed):
                detail = f"{listed.list_path} lists it, and no image has that name. Add the image, or remove the line."
                yield Row(listed.name, None, split=listed.split, problem=(MISSING_FILE, detail))

    def report(self, unlisted: list[str], without_files: list[str]) -> None:
        """Warn of the images that are in no list, and of those that have no file."""
        if unlisted:
            self.warn(
                f"{len(unlisted):,} of the images in {self.name} are in no split's list, such as {unlisted[0]}. "
                "They are left out. To use every image, add --split."
            )
