"""Datasets and TFRecord files, as the user names them."""

import os
from typing import Any

from ..transforms import storage
from ..transforms.checks import flag, parse_choice
from ..transforms.errors import UsageError
from ..transforms.format import LAYOUT_NAMES
from ..transforms.manifest.build import SelfDescribing
from ..transforms.manifest.manifest import Manifest
from ..transforms.options import SourceOptions
from ..transforms.sources.rows import Slice
from ..transforms.storage.base import reading
from .finding import holds_records, open_sources
from .merge import Merge

_PATHS_LOOKED_AT = 8  # Where a shell has expanded a glob, a few other files may come ahead of the first shard.
_OPTIONS_OF_FILES = (
    "image_column", "columns", "delimiter", "pattern", "ignore", "masks", "aligned", "repeats", "annotations",
    "root", "encoding",
)  # fmt: skip


class Records(SelfDescribing):
    """Datasets or any TFRecords, as a source for `ReadManifest`. Each path is a folder, a file or a glob."""

    def __init__(self, *paths: Any) -> None:
        if not paths or not all(paths):
            raise UsageError("A SOURCE is empty. Name a dataset's folder, a TFRecord file or a glob.")
        self.paths = [storage.absolute(path) for path in paths]

    def open(self, options: SourceOptions, layout: str | None, out: str | None) -> Merge:
        """Find out what the records hold. `layout` is the one that is asked for, and nothing below `out` is read."""
        for name in _OPTIONS_OF_FILES:
            if getattr(options, name):
                raise UsageError(f"{flag(name)} is for manifests and folders, and SOURCE is TFRecords. Leave it out.")
        if layout is not None:
            layout = parse_choice("layout", layout, LAYOUT_NAMES)
        elif options.speaks_of_objects:
            layout = "detection"
        with reading("the source"):
            return Merge(open_sources(self.paths, options, out), options, layout)

    def slices(
        self, options: SourceOptions, wants_text: bool, wants_objects: bool | None
    ) -> tuple[list[Slice], SourceOptions]:
        layout = None
        if wants_text:
            layout = "fsns"
        elif wants_objects:
            layout = "detection"
        self._opened = self.open(options, layout, None)
        return self._opened.slices(options, wants_text, wants_objects)

    def amend(self, manifest: Manifest, options: SourceOptions) -> Manifest:
        return self._opened.amend(manifest, options)


def as_records(source: Any, out: str) -> Records | None:
    """Return `source` as records, or None if it is anything else, such as a list of images."""
    if isinstance(source, Records):
        return source
    paths = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(path, str | os.PathLike) and path for path in paths):
        return None
    if any(holds_records(storage.absolute(path), out) for path in paths[:_PATHS_LOOKED_AT]):
        return Records(*paths)
    return None
