"""From whatever the user names as SOURCE to the slices that read it. A new kind of source is chosen here."""

import json
import os
import posixpath
import re
from collections.abc import Iterable
from typing import Any

from .. import storage
from ..errors import UsageError
from ..format.splits import DEFAULT_SPLIT, split_kind, split_named_in
from ..globs import split_glob
from ..image.signatures import IMAGE_EXTENSIONS, extension
from ..options import SourceOptions
from ..storage.base import reading
from .archives import Archives
from .delimited import Delimited
from .doubts import judge
from .folders import Folder
from .hugging_face import HuggingFaceParquet
from .json_files import Json, JsonLines
from .listing import visible_files
from .objects import Objects, listed_slices
from .rows import Slice
from .scan import Scan, scan_slices
from .spool import Spool
from .tables import Table, image_names, plain_name

_ARCHIVES = (b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")


def scan_source(
    source: Any,
    options: SourceOptions,
    *,
    wants_text: bool,
    out: str | None,
    spool: str,
    quiet: bool = False,
    may_refuse: bool = True,
) -> Scan:
    """Scan a source. Nothing below `out` is read. What workers cannot read in place goes into the folder `spool`."""
    if isinstance(source, str) and not source:
        raise UsageError("SOURCE is empty. Name a manifest, a folder or a quoted glob.")
    with reading("the source"):
        archives = Archives(options, out, spool, quiet)
        slices = _slices(archives.open(source), archives, options, wants_text, out, spool)
        scan = archives.attach(scan_slices(slices, options))
        scan.warnings.extend(judge(scan, options, may_refuse))
    return scan


def _slices(
    source: Any, archives: Archives, options: SourceOptions, wants_text: bool, out: str | None, spool: str
) -> list[Slice]:
    if not isinstance(source, str | os.PathLike):
        if not isinstance(source, Iterable) and not hasattr(source, "schema"):
            raise UsageError(f"A source is a path, a dict, a table or an iterable of rows, not {source!r}.")
        return list(listed_slices(Objects(source, options, wants_text), Spool(spool)))

    path = storage.absolute(source)
    store = storage.store(path)
    if store.stat(path):
        if extension(path) in IMAGE_EXTENSIONS:
            raise UsageError(f"{path} is one image. Give its folder, a quoted glob, or a manifest.")
        return [_manifest(path, options, wants_text)]
    if storage.is_folder(path):
        if shards := archives.webdataset(path, wants_text):
            return [shards]
        return _folder_or_its_metadata(Folder(path, None, out, options, wants_text), options)

    folder, pattern = split_glob(path)
    if pattern is None:
        raise UsageError(f"{path} does not exist. SOURCE is a manifest, a folder or a quoted glob.")
    matches = []
    for name in visible_files(folder, pattern, out):
        if extension(name) in IMAGE_EXTENSIONS:
            return [Folder(folder, pattern, out, options, wants_text)]
        matches.append(name)
    if not matches:
        raise UsageError(f"No file matches {path}. Check the pattern.")
    tables = [_manifest(storage.join(folder, name), options, wants_text) for name in matches]
    if not (options.split or options.split_column or "split" in options.pattern_names()):
        _name_splits_after_files(tables, matches, path)
    return list(tables)


def _name_splits_after_files(tables: list[Table], names: list[str], glob: str) -> None:
    """As in train.csv and test.csv."""
    splits = [split_named_in(name) for name in names]
    kinds = {split_kind(split or DEFAULT_SPLIT) for split in splits}
    if len(set(splits)) == 1 or (None in splits and kinds == {"train"}):
        return
    if None in splits:
        raise UsageError(f"{glob} matches files named for splits, and {names[splits.index(None)]}. Leave that out.")
    for table, split in zip(tables, splits, strict=True):
        table.split = split


def _folder_or_its_metadata(folder: Folder, options: SourceOptions) -> list[Slice]:
    """A folder without class folders is described by its metadata.csv or the like, as Hugging Face has it."""
    if not folder.metadata or folder.has_class_folders or options.pattern:
        return [folder]
    tables = [_manifest(storage.join(folder.name, name), options, folder.wants_text) for name in folder.metadata]
    for table, name in zip(tables, folder.metadata, strict=True):
        table.split = folder.split_of(name) or None
        table.form = f"a folder of images, with {posixpath.basename(name)}"
    listed = sum(1 for table in tables for _ in table.lines())
    if listed < folder.image_count:
        tables[0].warn(
            f"{folder.name} has {folder.image_count:,} images. Only the {listed:,} in its metadata are read."
        )
    return list(tables)


def _manifest(path: str, options: SourceOptions, wants_text: bool) -> Table:
    arguments = (path, posixpath.dirname(path), options, wants_text)
    with storage.store(path).open(path) as file:
        head = file.read(64)
    if head.startswith(b"PAR1"):
        return HuggingFaceParquet(*arguments)
    if head.startswith(_ARCHIVES):
        raise UsageError(f"{path} is a spreadsheet or an archive. Save it as CSV, or unpack it.")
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
        first = json.loads(next(document.text_lines(), ""))
    except (ValueError, RecursionError):
        return False
    if not isinstance(first, dict):
        return False
    return any(plain_name(key) in image_names(options) and isinstance(first[key], str | int) for key in first)
