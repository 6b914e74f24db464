"""What `extract` writes beside the images of a detection dataset: a COCO file for each split."""

import json
import shutil
import tempfile
from typing import Any

import numpy as np

from ...reader.decoding import as_text, image_size
from ...reader.foreign.split_names import NO_SPLIT
from ...reader.objects import RecordObjects
from ...reader.opened import Dataset
from ...reader.records import ShardRecord
from ...transforms.format.classes import BACKGROUND
from ...transforms.format.fields import Values
from ...transforms.format.image_fields import CHANNELS, FORMAT, HEIGHT, WIDTH
from ...transforms.format.object_fields import OBJECTS, SOURCE_ID
from ...transforms.format.objects import OBJECT_LISTS
from ..categories import Categories
from ..class_names import classes_in, names_for_a_source
from ..coco_objects import describe_objects
from ..json_values import as_json
from ..verify.object_survey import source_number
from .output_folder import OutputFolder

ANNOTATIONS = "annotations"

_NO_COLUMNS = {"image", "filename", "source_id", *OBJECT_LISTS, SOURCE_ID, FORMAT, HEIGHT, WIDTH, CHANNELS}
# These keys of an image mean something to COCO or to convert, so a column cannot have them.
_TAKEN_KEYS = {"id", "file_name", "height", "width", "license", "coco_url", "flickr_url", "date_captured", "split"}


class CocoWriter:
    """It lists one record after another, split by split. Nothing but their ids is kept in memory."""

    def __init__(self, folder: OutputFolder, dataset: Dataset) -> None:
        self._folder, self._dataset = folder, dataset
        self._categories = Categories(dataset)
        self._files: dict[str, _CocoFile] = {}
        self._objects = 0
        self._objects_with_masks = 0

    @property
    def names(self) -> list[str]:
        """The files that it has written."""
        return [_file_name(split) for split in self._files]

    def image_folder(self, split: str) -> str:
        """Return where a split's images go. Ours are kept apart, since filenames often restart in each split."""
        return f"images/{split}" if self._dataset.info else ""

    def add(self, record: ShardRecord, split: str, path: str) -> None:
        """List a record whose image has been saved at `path`."""
        if split not in self._files:
            self.close()
            self._files[split] = _CocoFile(self._folder, _file_name(split), self._category_entries())
        file, values = self._files[split], record.values
        height, width = image_size(values["image"]) or (0, 0)
        own_id = values.get("source_id", values.get(SOURCE_ID, ""))
        id = file.free_image_id(own_id if self._dataset.info else source_number(as_text(own_id)))
        entry = {"id": id, "file_name": self._name_of(path, split), "height": height, "width": width}
        if split != NO_SPLIT or self._dataset.info:
            entry["split"] = split
        file.add_image(entry | self._columns(values, split, path))

        if not self._dataset.contents(split).has_boxes:
            return
        objects = RecordObjects(record)
        category_ids = self._categories.ids_of(classes_in(values, self._dataset, split), len(objects.boxes))
        for category_id, description in zip(category_ids, describe_objects(objects, height, width), strict=True):
            self._objects += 1
            self._objects_with_masks += "segmentation" in description
            file.add_annotation({"id": self._objects, "image_id": id, "category_id": category_id, **description})

    def _category_entries(self) -> list[dict[str, Any]]:
        keypoint_names = self._dataset.info and self._dataset.info.schema.keypoint_names
        points = {"keypoints": keypoint_names} if keypoint_names else {}
        return [{"id": id, "name": name, **points} for id, name in sorted(self._categories.names.items())]

    def _name_of(self, path: str, split: str) -> str:
        return path.removeprefix(f"{self.image_folder(split)}/")

    def _columns(self, values: Values, split: str, path: str) -> dict[str, Any]:
        columns = {}
        for name, value in values.items():
            if name in _NO_COLUMNS or (name.startswith(OBJECTS) and not self._dataset.info):
                continue
            if isinstance(value, np.ndarray):
                value = self._name_of(self._folder.save_beside(path, name, value, name == "mask"), split)
            columns[f"column/{name}" if name in _TAKEN_KEYS else name] = as_json(value)
        return columns

    def close(self) -> None:
        """End the file that is being written."""
        for file in self._files.values():
            file.close()

    def arguments(self) -> list[str]:
        """Return the arguments of `convert` that give the same images and objects, and save the files they name."""
        dataset = self._dataset
        image = dataset.contents(next(iter(dataset.splits))).features["image"]
        arguments = [self._folder.path, "OUT", "--layout", "detection", *self._folder.image_arguments(image)]
        if self._objects and self._objects_with_masks == self._objects:
            arguments.append("--object-masks")
        classes = dataset.classes or []
        if dataset.info and BACKGROUND in classes[1:]:  # COCO has no way to say that several ids are background.
            arguments += self._folder.save_classes(names_for_a_source(classes))
        return arguments


def _file_name(split: str) -> str:
    return f"{ANNOTATIONS}/instances_{split}.json"


class _CocoFile:
    """A COCO file whose images and annotations come in turns. The annotations wait in a temporary file."""

    def __init__(self, folder: OutputFolder, name: str, categories: list[dict[str, Any]]) -> None:
        self._file = folder.open_text(name)
        self._annotations = tempfile.TemporaryFile("w+", encoding="utf-8", dir=folder.path)  # noqa: SIM115
        self._image_ids: set[int] = set()
        self._spare_id = 1
        self._before_image = self._before_annotation = "\n"
        self._file.write(f'{{"info": {{}},\n"categories": {_as_line(categories)},\n"images": [')

    def free_image_id(self, wanted: int | None) -> int:
        """Return an id that no image of the file has yet: `wanted`, if that is one."""
        if wanted is None or wanted in self._image_ids:
            while self._spare_id in self._image_ids:
                self._spare_id += 1
            wanted = self._spare_id
        self._image_ids.add(wanted)
        return wanted

    def add_image(self, entry: dict[str, Any]) -> None:
        self._file.write(self._before_image + _as_line(entry))
        self._before_image = ",\n"

    def add_annotation(self, entry: dict[str, Any]) -> None:
        self._annotations.write(self._before_annotation + _as_line(entry))
        self._before_annotation = ",\n"

    def close(self) -> None:
        if self._file.closed:
            return
        with self._file, self._annotations:
            self._file.write('\n],\n"annotations": [')
            self._annotations.seek(0)
            shutil.copyfileobj(self._annotations, self._file)
            self._file.write("\n]}\n")


def _as_line(entry: Any) -> str:
    """It is all ASCII, since pycocotools opens a file in the machine's own encoding."""
    return json.dumps(entry, allow_nan=False)
