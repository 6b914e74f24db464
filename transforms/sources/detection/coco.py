"""COCO JSON: a list of images, a list of their objects in any order, and a list of categories."""

import posixpath
from collections.abc import Iterator
from typing import Any

from ... import text
from ...errors import BadRow, UsageError
from ...format.classes import MOST_CLASSES
from ...messages import some, without_secrets
from ...options import SourceOptions
from ...targets.annotation import Annotation, Drawn
from ...targets.cells import as_int, as_name, as_word, file_and_name
from ..fetch import MISSING_FILE
from ..ignoring import SourceFiles
from ..rows import Row
from ..tables.json_stream import restored
from .annotated import BROKEN, Annotated, as_flag, class_name, declared_side, numbers, with_fault
from .coco_files import CocoFile, folder_with_most, image_folders, read_items
from .groups import Groups, temporary_groups

_OWN_KEYS = {"id", "file_name", "height", "width", "license", "coco_url", "flickr_url", "date_captured"}
_NAMES_TRIED = 20


class Coco(Annotated):
    """One or more COCO files. `root` is the folder that the user named for the images, if any."""

    def __init__(
        self, name: str, documents: list[CocoFile], root: str | None, options: SourceOptions, files: SourceFiles
    ) -> None:
        super().__init__(name, options)
        self.typed = True
        self.form = f"COCO, from {some(dict.fromkeys(posixpath.basename(file.path) for file in documents), 3)}"
        self._documents, self._root, self._files = documents, root, files
        self._keypoint_lists: set[tuple[str, ...]] = set()

    def annotated_rows(self) -> Iterator[Row]:
        for file in self._documents:
            encoding = text.find_encoding(self._files, file.path, self.options.encoding)
            if encoding.sample:
                self.warn(encoding.warning(file.path, "If that is wrong, name its encoding with --encoding."))
            with temporary_groups(file.path) as groups:
                categories, first_names = self._gather(file.path, encoding.name, groups)
                classes = self._classes(categories, file.path)
                root, has_bare_names = self._find_images(file, first_names)
                for group in groups:
                    yield from self._rows(group, classes, file, root, has_bare_names)
        if len(self._keypoint_lists) == 1:
            (self.keypoint_names,) = self._keypoint_lists

    def _gather(self, path: str, encoding: str, groups: Groups) -> tuple[list[dict[str, Any]], list[str]]:
        """Put each image in a group with its objects. Return the categories, and the names of the first images."""
        categories: list[dict[str, Any]] = []
        first_names: list[str] = []
        for kind, item in read_items(self._files, path, encoding, self.options):
            if not isinstance(item, dict):
                raise UsageError(f"{path} lists {str(item)[:60]} among its {kind}. Give each its keys, as COCO does.")
            if kind == "annotations":
                if not self.options.object_masks:
                    item.pop("segmentation", None)
                groups.add(_id_text(item.get("image_id")), (kind, item))
            elif kind == "images":
                groups.add(_id_text(item.get("id")), (kind, restored(item)))
                if len(first_names) < _NAMES_TRIED and (name := _path_of(restored(item))):
                    first_names.append(name)
            else:
                categories.append(restored(item))
        return categories, first_names

    def _classes(self, categories: list[dict[str, Any]], path: str) -> dict[str, str]:
        """Return the name of each category by its id, and add the names to those of the source."""
        classes: dict[str, str] = {}
        # The id 0 comes last, since exports give it to a heading that may have the name of a class.
        for category in sorted(categories, key=lambda category: as_int(category.get("id")) == 0):
            id = _id_text(category.get("id"))
            name = class_name(category.get("name")) or id
            if classes.get(id, name) != name:
                raise UsageError(f"{path} gives the id {id} to {classes[id]!r} and to {name!r}. Renumber one.")
            if id not in classes and name in classes.values():
                if id != "0":
                    self.warn(f"{path} has two categories called {name!r}. The one with the id {id} is {name}_{id}.")
                name = f"{name}_{id}"
            classes[id] = name
            self._keep_id(name, as_int(id), path)
            if isinstance(points := category.get("keypoints"), list) and points:
                self._keypoint_lists.add(tuple(map(as_name, points)))
        return classes

    def _keep_id(self, name: str, id: int | None, path: str) -> None:
        """Files that disagree are merged by name, and the ids of the first stay."""
        if name not in self.class_ids:
            taken = self.class_ids.values()
            is_free = id is not None and 0 <= id <= MOST_CLASSES and id not in taken
            self.class_ids[name] = id if id is not None and is_free else max(taken, default=0) + 1
        if self.class_ids[name] != id:
            self.warn(
                f"Not all category ids of {path} can be kept: they clash with another file's, or are no small numbers. "
                "Classes are matched by name, and label_map.pbtxt has their ids."
            )

    def _find_images(self, file: CocoFile, names: list[str]) -> tuple[str, bool]:
        """Return the images' folder, and whether their paths are of another machine, so that only the names count."""
        folders = image_folders(file, self._root)
        folder, count = folder_with_most(self._files, folders, names)
        if not count:
            folder, count = folder_with_most(self._files, folders, [posixpath.basename(name) for name in names])
            if folder:
                return folder, True
        return folder or self._root or posixpath.dirname(file.path), False

    def _rows(
        self, group: list[tuple[str, Any]], classes: dict[str, str], file: CocoFile, root: str, has_bare_names: bool
    ) -> Iterator[Row]:
        images = [item for kind, item in group if kind == "images"]
        objects = [item for kind, item in group if kind == "annotations"]
        if not images:
            detail = (
                f"{file.path} has objects for the image id {objects[0].get('image_id')!r}, and no such image. Add it."
            )
            yield Row("", None, split=file.split, problem=(MISSING_FILE, detail))
        for image in images:
            row = self._row(image, file, root, has_bare_names)
            if self._files.is_row_ignored(row):
                continue
            try:
                if row.image is None:
                    raise BadRow("no path", f"the image {image.get('id')!r} has no file_name. Give it one.")
                if len(images) > 1 and len(set(map(_path_of, images))) > 1:
                    raise BadRow(BROKEN, f"several images have the id {image.get('id')!r}. Give each its own.")
                yield self.with_objects(row, self._annotation(image, objects, classes))
            except BadRow as fault:
                yield with_fault(row, fault, file.path)

    def _row(self, image: dict[str, Any], file: CocoFile, root: str, has_bare_names: bool) -> Row:
        named = _path_of(image)
        if has_bare_names and without_secrets(named) == named:  # The end of a signature would pass for a name.
            named = posixpath.basename(named)
        path, filename = file_and_name(named)
        columns = {key: cell for key, cell in image.items() if key not in _OWN_KEYS and not isinstance(cell, dict)}
        split = as_word(columns.pop(self.options.split_column or "split", None)) or file.split
        return Row(filename, path, {}, split, columns, root)

    def _annotation(self, image: dict[str, Any], objects: list[dict[str, Any]], classes: dict[str, str]) -> Annotation:
        return Annotation(
            objects=[_drawn(item, classes) for item in objects],
            box_format=self.options.box_format or "xywh",
            height=declared_side(image.get("height")),
            width=declared_side(image.get("width")),
            source_id=as_int(image.get("id")),
        )


def _id_text(id: Any) -> str:
    """An id may be 7 in one list, and "7" or 7.0 in another."""
    return str(id) if type(id) is int else as_word(id)


def _path_of(image: dict[str, Any]) -> str:
    """LVIS gives only a web address, which ends in COCO's folder and name."""
    path = as_word(image.get("file_name")) or "/".join(as_word(image.get("coco_url")).split("/")[-2:])
    return path.replace("\\", "/")


def _drawn(item: dict[str, Any], classes: dict[str, str]) -> Drawn:
    category = _id_text(item.get("category_id"))
    if category not in classes:
        raise BadRow("unknown class", f"the category_id {category or None} is not among its categories. Add it there.")
    keypoints = numbers(item["keypoints"], "a list of keypoints") if item.get("keypoints") else None
    if keypoints and len(keypoints) % 3:
        raise BadRow(BROKEN, f"an object has {len(keypoints)} numbers as keypoints. Give each x, y and visibility.")
    area = item.get("area") or 0
    if type(area) is not float:
        (area,) = numbers([area], "an area", 1)
    return Drawn(
        box=numbers(item.get("bbox"), "a bbox", 4),
        name=classes[category],
        area=area,
        is_crowd=as_flag(item["iscrowd"]) if item.get("iscrowd") else 0,
        difficult=as_flag(item["difficult"]) if item.get("difficult") else 0,
        keypoints=keypoints,
        outline=item.get("segmentation"),
    )
