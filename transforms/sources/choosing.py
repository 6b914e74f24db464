"""From whatever the user names as SOURCE to the slices that read it. A new kind of source is chosen here."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

from .. import storage
from ..errors import UsageError
from ..format.names import DATASET_JSON
from ..globs import Glob, split_glob
from ..image.signatures import IMAGE_EXTENSIONS, extension
from ..json_text import parse_json
from ..options import SourceOptions
from ..storage import Stores
from . import inventory
from .archives import Archives
from .detection.annotated import Annotated
from .detection.box_table import BoxTables, holds_boxes
from .detection.choosing import FORMATS, Finder, the_only
from .detection.yolo_yaml import YAML_EXTENSIONS
from .folders.folder import Folder
from .folders.listed import TABLE_EXTENSIONS, joined, tables_among, use_split_lists
from .folders.webdataset import WebDataset
from .ignoring import SourceFiles
from .listing import visible_files
from .pictures import picture_format
from .rows import Slice
from .split_names import split_named_in, splits_of_files
from .tables.base import Table, image_names, plain_name
from .tables.delimited import Delimited, TextTable
from .tables.hugging_face import HuggingFaceParquet
from .tables.in_python import PythonRows
from .tables.json_files import Json, JsonLines

_SHARD_ENDING = re.compile(r"\.tfrecords?(\.gz)?$")
_ARCHIVES = (b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")


@dataclass(frozen=True)
class Chooser:
    """It tells what kind of source it is given."""

    archives: Archives
    options: SourceOptions
    wants_text: bool
    wants_objects: bool | None
    files: SourceFiles
    uses_tables: bool  # Whether those that lie among the pictures of a folder are read.
    known_classes: Collection[str]

    def slices(self, source: Any) -> list[Slice]:
        """List the slices that read `source`. Raises UsageError if it cannot be converted."""
        if not isinstance(source, str | os.PathLike):
            return self._of_python(source)
        path = storage.absolute(source)
        if self.files.out is None:
            _refuse_records(self.files, path)
        if self.options.ignore:
            self.files.tops.add(_top_of(self.files, path))
        if self.options.annotations:
            return self._of_stated_annotations(path)
        if self.files.is_file(path):
            return self._of_file(path)
        if self.files.is_folder(path):
            return self._of_folder(path)
        return self._of_glob(path)

    def _of_python(self, source: Any) -> list[Slice]:
        if not isinstance(source, Iterable) and not hasattr(source, "schema"):
            raise UsageError(f"A source is a path, a dict, a table or an iterable of rows, not {source!r}.")
        return self._of_tables([PythonRows(source, self.files, self.options, self.wants_text)])

    def _of_file(self, path: str) -> list[Slice]:
        if extension(path) in IMAGE_EXTENSIONS:
            raise UsageError(f"{path} is one image. Give its folder, a quoted glob, or a manifest.")
        if annotated := self._finder(self.options.root).in_file(path):
            return self._of_annotated(annotated)
        return self._of_tables([_manifest(path, self.files, self.options, self.wants_text)])

    def _of_folder(self, path: str) -> list[Slice]:
        options = self.options
        folder = Folder(path, None, self.files, options, self.wants_text, self.known_classes)
        folder.has_classes &= not self.archives.holds_only_shards(path)
        found = self._finder(options.root).in_folder(path) if folder.inventory.unexplained else []
        found = [each for each in found if each.has_objects] or ([] if self.wants_objects else found)
        is_stated = options.pattern or options.masks or options.named_columns() or self.wants_objects is False
        wanted = [each for each in found if self.wants_objects or not (is_stated and each.has_objects)]
        for each in found:
            role = inventory.ANNOTATION if wanted else inventory.LEFT_OUT
            folder.inventory.give(role, folder.inventory.with_extension(*each.extensions))
        folder.use_sidecars()
        if wanted and (self.wants_objects or not (folder.has_own_labels or folder.has_texts)):
            return self._of_annotated(folder.report_annotated(the_only(wanted, path)))
        if self.wants_objects and not folder.pictures:
            return self._of_tables_in(path)

        folder.check_has_images()
        for each in found:
            offer = f"{each.example} holds {each.format}'s annotations. To store those, add --layout detection."
            if wanted:
                folder.doubts.append(f"{offer} For the classes or the texts of {path}, add --layout encoded.")
            else:
                folder.advice.append(offer)
        slices = self._of_pictures_and_tables(folder)
        if self.wants_objects and not isinstance(slices[0], BoxTables):
            return self._of_tables_in(path)
        folder.report(slices[0])
        return slices

    def _of_pictures_and_tables(self, folder: Folder) -> list[Slice]:
        options = self.options
        if not self.uses_tables:
            folder.inventory.give(inventory.LEFT_OUT, folder.inventory.with_extension(*TABLE_EXTENSIONS))
        if not options.pattern:
            use_split_lists(folder, options)
        if folder.has_columns:
            return [WebDataset(folder, options)]
        listings = [] if options.pattern else tables_among(folder, self._table_among_pictures)
        if not listings:
            return [folder]
        tables = [listing.table for listing in listings]
        others = joined(folder, listings, options)
        slices = self._of_tables(tables)
        if others and isinstance(slices[0], BoxTables):
            slices[0].advice.append(f"Only the images that {tables[0].name} lists are stored.")
            return slices
        return slices + others

    def _table_among_pictures(self, path: str, root: str | None) -> Table:
        """The folder pairs its pictures with their partners, so the table does not."""
        options = replace(self.options, masks=None, aligned=None, root=self.options.root or root)
        return _manifest(path, self.files, options, self.wants_text)

    def _of_glob(self, path: str) -> list[Slice]:
        folder, pattern = split_glob(path)
        if pattern is None:
            raise UsageError(f"{path} does not exist. SOURCE is a manifest, a folder or a quoted glob.")
        matches = []
        for name in self.files.below(folder, pattern):
            if picture_format(self.files, folder, name):
                return self._of_image_glob(path, folder, pattern)
            matches.append(name)
        if not matches:
            raise UsageError(f"No file matches {path}. Check the pattern, and any --ignore.")
        if found := self._finder(self.options.root).in_folder(folder, pattern):
            return self._of_annotated(the_only(found, path))
        return self._of_manifests(folder, matches, path)

    def _of_image_glob(self, path: str, folder: str, pattern: Glob) -> list[Slice]:
        if self.wants_objects:
            raise UsageError(f"{path} matches images, and those have no boxes. Give their folder, or the annotations.")
        images = Folder(folder, pattern, self.files, self.options, self.wants_text, self.known_classes)
        images.check_has_images()
        images.use_sidecars()
        images.inventory.give(inventory.LEFT_OUT, images.inventory.unexplained)
        images.report(images)
        return [images]

    def _of_stated_annotations(self, source: str) -> list[Slice]:
        """SOURCE then says where the images are."""
        annotations = self.options.annotations
        if extension(source) in YAML_EXTENSIONS:
            return self._of_file(source)
        if not self.files.is_folder(source):
            raise UsageError(f"With --annotations, SOURCE is the folder of the images, and {source} is no folder.")
        root = self.options.root or source
        if self.files.is_file(annotations):
            if annotated := self._finder(root).in_file(annotations):
                return self._of_annotated(annotated)
            options = replace(self.options, root=root)
            return self._of_tables([_manifest(annotations, self.files, options, self.wants_text)])
        folder, pattern = (annotations, None) if self.files.is_folder(annotations) else split_glob(annotations)
        found = self._finder(root).in_folder(folder, pattern) if pattern or folder == annotations else []
        if not found:
            raise UsageError(f"--annotations {annotations} has no files of {FORMATS}. Check the path.")
        return self._of_annotated(the_only(found, annotations))

    def _of_tables_in(self, folder: str) -> list[Slice]:
        names = [name for name in self.files.below(folder) if extension(name) in TABLE_EXTENSIONS]
        if not names:
            raise UsageError(f"{folder} has no files of {FORMATS}, and no table. Name them with --annotations.")
        return self._of_manifests(folder, names, folder)

    def _of_manifests(self, folder: str, names: list[str], source: str) -> list[Slice]:
        options = self.options
        tables = [_manifest(storage.join(folder, name), self.files, options, self.wants_text) for name in names]
        if not (options.pools_all_splits or options.split_column or "split" in options.pattern_names()):
            splits = splits_of_files({name: split_named_in(name) for name in names}, source)
            for table, split in zip(tables, splits, strict=True) if len(set(splits)) > 1 else ():
                table.split = split
        return self._of_tables(tables)

    def _of_tables(self, tables: list[Table]) -> list[Slice]:
        has_boxes = self.wants_objects or (self.wants_objects is None and holds_boxes(tables[0].first_cells()))
        return self._of_annotated(BoxTables(tables, self.options)) if has_boxes else list(tables)

    def _of_annotated(self, annotated: Annotated) -> list[Slice]:
        if self.wants_objects is False and annotated.has_objects:
            raise UsageError(f"{annotated.name} holds objects, which only --layout detection stores. Use that.")
        if self.wants_objects and not annotated.has_objects:
            raise UsageError(f"{annotated.name} has captions, and no boxes. Give a file of instances instead.")
        return [annotated]

    def _finder(self, root: str | None) -> Finder:
        return Finder(self.options, root, self.files)


def _top_of(stores: Stores, source: str) -> str:
    """Return the folder that SOURCE is, or that holds the file or the glob that it is."""
    if stores.is_file(source):
        return posixpath.dirname(source)
    return source if stores.is_folder(source) else split_glob(source)[0]


def _refuse_records(stores: Stores, path: str) -> None:
    """`convert` opens records itself. A user's own pipeline must ask for that, as it takes the reader."""
    holds_records = _SHARD_ENDING.search(path) is not None
    if stores.of(path).stat(f"{path}/{DATASET_JSON}"):
        names = list(visible_files(stores, path))
        has_images = any(extension(name) in IMAGE_EXTENSIONS for name in names)
        holds_records = any(map(_SHARD_ENDING.search, names)) and not has_images
    if holds_records:
        raise UsageError(f"{path} holds TFRecords. Give ReadManifest imgshard.Records({path!r}) as its source.")


def _manifest(path: str, files: SourceFiles, options: SourceOptions, wants_text: bool) -> Table:
    with files.open(path) as file:
        head = file.read(64)
        size = 0 if files.is_in_archive(path) else file.seek(0, os.SEEK_END)
    if head.startswith(_ARCHIVES):
        raise UsageError(f"{path} is a spreadsheet or an archive. Save it as CSV, or unpack it.")
    if head.startswith(b"PAR1"):
        return HuggingFaceParquet(path, posixpath.dirname(path), files, options, wants_text)
    table = _text_table(path, head, files, options, wants_text)
    table.size = size
    return table


def _text_table(path: str, head: bytes, files: SourceFiles, options: SourceOptions, wants_text: bool) -> TextTable:
    arguments = (path, posixpath.dirname(path), files, options, wants_text)
    start = head.translate(None, b"\0\xef\xbb\xbf\xff\xfe").lstrip()
    if extension(path) in (".jsonl", ".ndjson") and not re.match(rb"\[\s*\{", start):
        return JsonLines(*arguments)
    starts_like_json = re.match(rb'\{\s*"|\[\s*[\[{"]', start)
    if extension(path) == ".json" or starts_like_json:
        document = Json(*arguments)
        return JsonLines(*arguments) if _has_a_row_a_line(document, options) else document
    return Delimited(*arguments)


def _has_a_row_a_line(document: Json, options: SourceOptions) -> bool:
    try:
        first = parse_json(next(document.text_lines(), ""))
    except ValueError:
        return False
    if not isinstance(first, dict):
        return False
    return any(plain_name(key) in image_names(options) and isinstance(first[key], str | int) for key in first)
