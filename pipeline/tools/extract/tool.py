"""`extract`: records back to image files and a manifest, or COCO files."""

import contextlib
import itertools
import os
from dataclasses import asdict, dataclass
from typing import Any

from ...console import counted, from_here
from ...notebook import ShownInline
from ...reader.opened import Dataset
from ...transforms import storage
from ...transforms.errors import UsageError
from ...transforms.format.layouts import fsns
from ...transforms.messages import printable, shell_word, some
from ..copying import all_records, copying, open_to_copy
from .coco_writer import CocoWriter
from .manifest_writer import ManifestWriter
from .metadata_writer import MetadataWriter
from .output_folder import OutputFolder


@dataclass
class Extraction(ShownInline):
    """What `extract` has written."""

    folder: str
    records: int
    command: str  # What converts the files back into the same images and labels.
    listings: list[str]  # The manifest or the COCO files, from `folder`.

    def to_json(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return asdict(self)

    def __str__(self) -> str:
        done = f"Wrote {counted(self.records, 'image')} to {from_here(self.folder)}, with {some(self.listings)}."
        return f"{printable(done)} To convert them again:\n  {printable(self.command)}"


def extract(
    path: Any,
    folder: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    stored_dtype: Any = None,
    label_key: str | None = None,
    image_key: str | None = None,
) -> Extraction:
    """Write each record's image below `folder`, under its stored filename where that is safe and free.

    `shape`, `stored_dtype` or `dtype`, `label_key` and `image_key` describe another tool's records.
    """
    dataset = open_to_copy(path, shape, stored_dtype or dtype, label_key, image_key)
    folder = storage.absolute(folder)
    if storage.is_remote(folder) or os.path.isfile(folder) or storage.store(folder).names(folder):
        raise UsageError(f"{folder} is not a new or empty local folder. Name one, so that no file is replaced.")
    with copying(dataset, folder, "Mend that, empty the folder, and run again."):
        return _write(dataset, OutputFolder(folder))


def _write(dataset: Dataset, folder: OutputFolder) -> Extraction:
    with contextlib.ExitStack() as open_writers:
        writers = [open_writers.enter_context(contextlib.closing(kind(folder, dataset))) for kind in _writers(dataset)]
        metadata = MetadataWriter(folder, dataset) if isinstance(writers[0], ManifestWriter) else None
        for split, contents in dataset.sound_splits.items():
            fields = fsns.without_measures(contents.fields)
            image, below = contents.features["image"], writers[0].image_folder(split)
            for record in itertools.chain.from_iterable(all_records(shard, fields) for shard in contents.shards):
                path = folder.save_image(below, record, image)
                for writer in writers:
                    writer.add(record, split, path)
                if metadata and not folder.has_arrays:
                    metadata.add(record, split, path)
    arguments = writers[0].arguments()
    if dataset.info and (dataset.info.options or {}).get("keep_metadata"):
        arguments.append("--keep-metadata")
    command = " ".join(map(shell_word, ["imgshard", "convert", *arguments]))
    return Extraction(folder.path, folder.records, command, [name for writer in writers for name in writer.names])


def _writers(dataset: Dataset) -> list[type[CocoWriter] | type[ManifestWriter]]:
    """Return what lists the records. The first decides where the images go, and how to convert them again."""
    if not any(dataset.contents(split).is_detection for split in dataset.splits):
        return [ManifestWriter]
    if dataset.info:
        return [CocoWriter]
    return [CocoWriter, ManifestWriter]  # Another tool's objects may have lists that COCO has no place for.
