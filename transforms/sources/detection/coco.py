"""COCO JSON: a list of images, a list of their objects in any order, and a list of categories."""

import posixpath
from collections.abc import Callable, Iterator
from typing import Any

from ...errors import BadRow, UsageError
from ...format.classes import MOST_CLASSES
from ...messages import some, without_secrets
from ...options import SourceOptions
from ...storage.web.addresses import is_address
from ...targets.annotation import Annotation, Drawn
from ...targets.cells import as_int, as_name, as_word, file_and_name, with_slashes
from ..fetch import MISSING_FILE
from ..ignoring import SourceFiles
from ..rows import Row
from ..tables.json_stream import restored
from .annotated import BROKEN, Annotated, as_flag, class_name, declared_side, numbers, with_fault
from .coco_files import CocoFile, folder_with_most, image_folders, read_items
from .groups import Groups, temporary_groups
from .shapes import MASKS_WERE_LEFT, box_of_outline, upright

_OWN_KEYS = {"id", "file_name", "height", "width", "license", "coco_url", "flickr_url", "date_captured"}
_NAMES_TRIED = 20
_MOST_LISTINGS = 100  # Of one image under one id. Each would get all its objects.

Items = list[dict[str, Any]]
PathOf = Callable[[dict[str, Any]], str]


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
        self._has_outlines = False
        self._taken_ids: set[int] = set()
        self._highest_id = 0

    def annotated_rows(self) -> Iterator[Row]:
        for file in self._documents:
            encoding = self.encoding_of(self._files, file.path, self.options.encoding)
            with temporary_groups(file.path) as groups:
                gathered = self._gather(file.path, encoding, groups, self.options.object_masks)
                if not gathered:  # Polygons had been passed over, and are needed for the boxes.
                    groups.clear()
                    gathered = self._gather(file.path, encoding, groups, with_polygons=True)
                assert gathered
                categories, first_images = gathered
                classes = self._classes(categories, file.path)
                root, path_of = self._find_images(file, first_images)
                for group in groups:
                    yield from self._rows(group, classes, file, root, path_of)
        if self._has_outlines:
            self.advice.append(MASKS_WERE_LEFT)
        if len(self._keypoint_lists) == 1:
            (self.keypoint_names,) = self._keypoint_lists

    def _gather(self, path: str, encoding: str, groups: Groups, with_polygons: bool) -> tuple[Items, Items] | None:
        """Put each image in a group with its objects. Return the categories and the first images.

        Return None if an object has only polygons, and those are not being read.
        """
        categories: Items = []
        first_images: Items = []
        for kind, item in read_items(self._files, path, encoding, self.options, with_polygons):
            if not isinstance(item, dict):
                raise UsageError(f"{path} lists {str(item)[:60]} among its {kind}. Give each its keys, as COCO does.")
            if kind == "annotations":
                if item.get("segmentation") and not self.options.object_masks:
                    self._has_outlines = True
                    if item.get("bbox"):
                        del item["segmentation"]
                    elif not with_polygons:
                        return None
                groups.add(_id_text(item.get("image_id")), (kind, item))
            elif kind == "images":
                groups.add(_id_text(item.get("id")), (kind, restored(item)))
                if len(first_images) < _NAMES_TRIED and _path_of(restored(item)):
                    first_images.append(restored(item))
            else:
                categories.append(restored(item))
        return categories, first_images

    def _classes(self, categories: list[dict[str, Any]], path: str) -> dict[str, str]:
        """Return the name of each category by its id, and add the names to those of the source."""
        classes: dict[str, str] = {}
        names: set[str] = set()
        # The id 0 comes last, since exports give it to a heading that may have the name of a class.
        for category in sorted(categories, key=lambda category: as_int(category.get("id")) == 0):
            id = _id_text(category.get("id"))
            name = class_name(category.get("name")) or id
            if classes.get(id, name) != name:
                raise UsageError(f"{path} gives the id {id} to {classes[id]!r} and to {name!r}. Renumber one.")
            if id not in classes and name in names:
                if id != "0":
                    self.warn(f"{path} has two categories called {name!r}. The one with the id {id} is {name}_{id}.")
                name = f"{name}_{id}"
            classes[id] = name
            names.add(name)
            self._keep_id(name, as_int(id), path)
            if isinstance(points := category.get("keypoints"), list) and points:
                self._keypoint_lists.add(tuple(map(as_name, points)))
        return classes

    def _keep_id(self, name: str, id: int | None, path: str) -> None:
        """Files that disagree are merged by name, and the ids of the first stay."""
        if name not in self.class_ids:
            is_free = id is not None and 0 <= id <= MOST_CLASSES and id not in self._taken_ids
            self.class_ids[name] = id if id is not None and is_free else self._highest_id + 1
            self._taken_ids.add(self.class_ids[name])
            self._highest_id = max(self._highest_id, self.class_ids[name])
        if self.class_ids[name] != id:
            self.warn(
                f"Not all category ids of {path} can be kept: they clash with another file's, or are no small numbers. "
                "Classes are matched by name, and label_map.pbtxt has their ids."
            )

    def _find_images(self, file: CocoFile, images: Items) -> tuple[str, PathOf]:
        """Return the images' folder, and what gives each one's path there."""
        home = self._root or posixpath.dirname(file.path)
        if key := self.options.image_column:
            if not any(image.get(key) for image in images):
                raise UsageError(f"The images of {file.path} have no {key!r}. Leave out --image-column.")
            if any(is_address(image.get(key)) for image in images):
                return home, lambda image: as_word(image.get(key))
        folders = image_folders(file, self._root)
        for path_of in (_path_of, _bare_name_of, _path_in_address):
            folder, _ = folder_with_most(self._files, folders, list(filter(None, map(path_of, images))))
            if folder:
                return folder, path_of
        first = next(iter(images), {})
        if len(self._documents) == 1 and is_address(first.get("coco_url")) and not is_address(_path_of(first)):
            raise UsageError(
                f"{file.path} points at missing files, such as {_path_of(first)}. Name their folder with --root. "
                "To download them, add --image-column coco_url."
            )
        return home, _path_of

    def _rows(
        self, group: list[tuple[str, Any]], classes: dict[str, str], file: CocoFile, root: str, path_of: PathOf
    ) -> Iterator[Row]:
        images = [item for kind, item in group if kind == "images"]
        objects = [item for kind, item in group if kind == "annotations"]
        if not images:
            detail = (
                f"{file.path} has objects for the image id {objects[0].get('image_id')!r}, and no such image. Add it."
            )
            yield Row("", None, split=file.split, problem=(MISSING_FILE, detail))
        shares_its_id = len(images) > 1 and len(set(map(_path_of, images))) > 1
        if not shares_its_id and len(images) > _MOST_LISTINGS:
            raise UsageError(f"{file.path} lists {_path_of(images[0])} {len(images):,} times. List each image once.")
        for image in images:
            row = self._row(image, file, root, path_of)
            if self._files.is_row_ignored(row):
                continue
            try:
                if row.image is None:
                    raise BadRow("no path", f"the image {image.get('id')!r} has no file_name. Give it one.")
                if shares_its_id:
                    raise BadRow(BROKEN, f"several images have the id {image.get('id')!r}. Give each its own.")
                yield from self.rows_of_image(row, image, objects, classes)
            except BadRow as fault:
                yield with_fault(row, fault, file.path)

    def _row(self, image: dict[str, Any], file: CocoFile, root: str, path_of: PathOf) -> Row:
        path, filename = file_and_name(path_of(image))
        columns = {key: cell for key, cell in image.items() if key not in _OWN_KEYS and not isinstance(cell, dict)}
        columns.pop(self.options.image_column or "", None)
        split = as_word(columns.pop(self.options.split_column or "split", None)) or file.split
        return Row(filename, path, {}, split, columns, root)

    def rows_of_image(self, row: Row, image: dict[str, Any], items: Items, classes: dict[str, str]) -> Iterator[Row]:
        """Yield the row of an image with what its annotations say. Raises BadRow if one is broken."""
        box_format = self.options.box_format or "xywh"
        objects = [_drawn(item, classes, box_format) for item in items]
        if not self.options.object_masks:
            objects = [drawn._replace(outline=None) if drawn.outline else drawn for drawn in objects]
        height, width = declared_side(image.get("height")), declared_side(image.get("width"))
        yield self.with_objects(row, Annotation(objects, box_format, height, width, as_int(image.get("id"))))


def _id_text(id: Any) -> str:
    """An id may be 7 in one list, and "7" or 7.0 in another."""
    return str(id) if type(id) is int else as_word(id)


def _path_of(image: dict[str, Any]) -> str:
    return with_slashes(as_word(image.get("file_name"))) or _path_in_address(image)


def _bare_name_of(image: dict[str, Any]) -> str:
    """Its path may be of another machine. The end of a signature would pass for a name."""
    path = _path_of(image)
    return posixpath.basename(path) if without_secrets(path) == path else path


def _path_in_address(image: dict[str, Any]) -> str:
    """LVIS gives a web address, which ends in COCO's folder and name."""
    return "/".join(as_word(image.get("coco_url")).split("/")[-2:])


def _box(item: dict[str, Any], name: str, box_format: str) -> list[float]:
    if not item.get("bbox") and item.get("segmentation"):
        return box_of_outline(item["segmentation"], name, box_format)
    box, attributes = numbers(item.get("bbox"), "a bbox", 4), item.get("attributes")
    degrees = item.get("rotation") or (isinstance(attributes, dict) and attributes.get("rotation"))
    return upright(box, box_format, *numbers([degrees], "a rotation", 1)) if degrees else box


def _drawn(item: dict[str, Any], classes: dict[str, str], box_format: str) -> Drawn:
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
        box=_box(item, classes[category], box_format),
        name=classes[category],
        area=area,
        is_crowd=as_flag(item["iscrowd"]) if item.get("iscrowd") else 0,
        difficult=as_flag(item["difficult"]) if item.get("difficult") else 0,
        keypoints=keypoints,
        outline=item.get("segmentation"),
    )
