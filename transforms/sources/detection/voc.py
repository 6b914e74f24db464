"""Pascal VOC: an XML file for each image."""

import posixpath
import re
from typing import Any

from ... import storage
from ...errors import BadRow
from ...storage import Stores
from ...targets.annotation import Annotation, Drawn
from ..fetch import fetch
from ..pairing import pictures_called
from ..sidecars import stem
from .annotated import BROKEN, as_flag, class_name, declared_side, numbers
from .file_for_each import FileForEach

_ROOT_ELEMENT = re.compile(rb"<annotation[\s>/]")
_HEAD_BYTES = 4096
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def is_voc(stores: Stores, path: str) -> bool:
    """Whether an XML file starts as VOC's do."""
    with stores.open(path) as file:
        return _ROOT_ELEMENT.search(file.read(_HEAD_BYTES).replace(b"\0", b"")) is not None


class Voc(FileForEach):
    """The devkit's folders, or files beside their images."""

    form = "Pascal VOC"
    outcome_without_file = "They are left out. To store one as a picture with no objects, give it a file with none."

    def images_of_files(self) -> dict[str, list[str]]:
        """The file's own stem comes first, since tools leave a stale <filename> when pictures are renamed."""
        found = super().images_of_files()
        stated = {path: self._stated_image(path) for path, images in found.items() if len(images) != 1}
        called = pictures_called([*stated.values(), *map(stem, stated.values())], self.images.paths)
        for path, image in stated.items():
            if found[path]:
                name = posixpath.basename(image)
                found[path] = [each for each in found[path] if posixpath.basename(each) == name] or found[path]
            elif not self._files.is_file(storage.join(self.annotations.folder, f"{stem(image)}.xml")):
                found[path] = called[image] or called[stem(image)]
        return found

    def _stated_image(self, path: str) -> str:
        """Return the path that the picture in a file's <filename> would have beside it."""
        try:
            name = posixpath.basename(_text(self._parse(path), "filename").replace("\\", "/"))
        except BadRow:
            name = ""
        return posixpath.join(posixpath.dirname(path), name)

    def is_annotation(self, path: str) -> bool:
        return is_voc(self._files, storage.join(self.annotations.folder, path))

    def without_file(self, is_listed: bool) -> None:
        if is_listed:
            raise BadRow("no annotation", "it is in a split's list, and has no XML file. Add one, or remove the line.")

    def read(self, path: str) -> Annotation:
        root = self._parse(path)
        return Annotation(
            objects=[_drawn(element) for element in root.findall("object")],
            box_format=self.options.box_format or "xyxy",
            height=declared_side(_text(root, "size/height")),
            width=declared_side(_text(root, "size/width")),
        )

    def _parse(self, path: str) -> Any:
        from lxml import etree

        data, _ = fetch(self._files, self.annotations.folder, path, self.options.max_row_bytes, "--max-row-bytes")
        try:
            document = data.decode(self.options.encoding).encode() if self.options.encoding else data
            parser = etree.XMLParser(
                resolve_entities=False, remove_comments=True, encoding="utf-8" if self.options.encoding else None
            )
            root = etree.fromstring(document.lstrip(), parser)
        except (etree.XMLSyntaxError, UnicodeError) as error:
            raise BadRow(BROKEN, f"it is not XML ({error}). Mend it, or name its encoding with --encoding.") from error
        definitions = root.getroottree().docinfo.internalDTD
        if next(root.iter(etree.Entity), None) is not None or (definitions is not None and definitions.entities()):
            raise BadRow(BROKEN, "it has XML entities of its own, which are never expanded. Spell them out.")
        if root.tag != "annotation":
            raise BadRow(BROKEN, f"it starts with <{root.tag}>, and VOC's files with <annotation>. Export it as VOC.")
        return root


def _text(element: Any, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _drawn(element: Any) -> Drawn:
    """The parts of an object, such as a person's hands, are not objects."""
    name = class_name(_text(element, "name"))
    if not name:
        raise BadRow(BROKEN, "an object has no <name>. Give it one.")
    box = numbers([_text(element, f"bndbox/{corner}") for corner in _CORNERS], f"the <bndbox> of a {name!r}", 4)
    return Drawn(box, name, difficult=as_flag(_text(element, "difficult")))
