"""One shard as a slice of the source. Each record gives a row, and so does each that is damaged or lost."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..reader.decoding import as_numpy, as_text, image_size
from ..reader.records import RecordReader, ShardRecord
from ..reader.shards import ShardFile
from ..transforms import storage
from ..transforms.errors import BadRow, UsageError
from ..transforms.format.fields import WAY_BACK, Stored, Values
from ..transforms.format.image_fields import ImageFile
from ..transforms.format.index import FRAMING
from ..transforms.format.layouts import fsns
from ..transforms.format.object_fields import OBJECT_NAMES, SOURCE_ID
from ..transforms.format.schema import PICTURE, Shape
from ..transforms.messages import some
from ..transforms.sources.rows import BYTES_FOR_A_ROW, Row, Slice
from ..transforms.targets.annotation import Annotation
from ..transforms.targets.cells import CellType
from ..transforms.targets.earlier_moves import EarlierMoves
from ..transforms.targets.label import NO_LABELS
from ..transforms.targets.objects import Objects
from .cells import RecordCells
from .contents import RowContents
from .objects import annotation_of
from .source import name_of

_HEADER_BYTES = 12  # Ahead of each record's own.
_NO_LABEL = -1  # As TFDS marks the records of a test split.
_TARGET_KEYS = ("label", "image/class/", "image/object/", "image/segmentation/")
_RESTORE = "Restore the shard from a copy, or do without the record."


@dataclass(frozen=True)
class Pictures:
    """It tells which bare pixels are pictures. The others are arrays, which are never rescaled and have no alpha."""

    are_required: bool  # Whether the layout holds nothing else.
    has_alpha: bool  # Whether a fourth channel is known to be opacity, and not a band.
    has_floats: bool  # Whether floats are known to be pictures that were scaled to run from 0 to 1.

    def include(self, shape: Shape, dtype: str) -> bool:
        """Whether pixels of this shape and type are a picture."""
        if self.are_required:
            return len(shape) == 2 or shape[2:] in ((1,), (2,), (3,), (4,), (None,))
        has_picture_type = dtype in ("uint8", "uint16") or (dtype == "float32" and self.has_floats)
        return has_picture_type and (shape[2:] in ((1,), (3,), (None,)) or (shape[2:] == (4,) and self.has_alpha))


@dataclass(frozen=True)
class RowMaker:
    """What it takes to make a row of a record, in one split of one source."""

    contents: RowContents
    split: str | None
    classes: tuple[str, ...] | None  # The source's own, by id.
    pictures: Pictures
    columns: dict[str, CellType]
    has_label_lists: bool  # Whether any source has several labels in a record.
    wants_text: bool
    with_widths: bool  # Whether any source has padded its text lines.
    with_moves: bool  # Whether any source tells what it has done to its pictures.
    with_object_masks: bool
    boxes_in_pixels: bool

    def row(self, record: ShardRecord, cells: RecordCells) -> Row:
        """Raises ValueError for a record that contradicts itself, and BadRow for any other fault."""
        contents, stored, values = self.contents, record.stored, record.values
        columns = {
            name: _column(values[name], type, cells)
            for name, type in self.columns.items()
            if name not in contents.aligned
        }
        columns |= {name: _aligned(values[name], kind, cells) for name, kind in contents.aligned.items()}
        targets = {}
        if contents.label:
            targets["label"] = self._label(values[contents.label], cells)
        if contents.mask:
            mask = values["mask"]
            targets["mask"] = cells.of_bytes(mask) if isinstance(mask, bytes) else cells.of_array(mask)
        if contents.has_objects:
            targets[Objects.name] = self._objects(record)
        if contents.text != "text":
            columns["text"] = columns.pop(contents.text)
        if self.wants_text and "label" in targets:
            columns["label" if "text" in columns else "text"] = targets.pop("label")
        if self.with_widths:
            targets[fsns.UNPADDED_WIDTH] = _unpadded_share(stored, values)
        if self.with_moves:
            targets[WAY_BACK] = EarlierMoves.cell_of(stored.get(WAY_BACK, []))
        split = name_of(values[contents.split]) if contents.split else self.split
        return Row(_filename(stored, values), self._image(values["image"], cells), targets, split, columns)

    def _image(self, image: Any, cells: RecordCells) -> Any:
        if isinstance(image, ImageFile):
            return cells.of_bytes(image.data)
        if not isinstance(image, np.ndarray):
            image = as_numpy("image", image, self.contents.image)
        return cells.of_array(image, self.pictures.include(image.shape, image.dtype.name))

    def _label(self, label: Any, cells: RecordCells) -> Any:
        assert self.contents.label_type
        if self.contents.label_type.kind == "array":
            return cells.of_array(label)
        if isinstance(label, np.ndarray):
            label = label.tolist()
        if isinstance(label, list):
            return [self._named(item) for item in label] or NO_LABELS
        label = self._named(label)
        return [label] if self.has_label_lists and label is not None else label

    def _named(self, label: Any) -> Any:
        if isinstance(label, bytes):
            return name_of(label)
        if not self.classes:
            return label
        if label == _NO_LABEL:
            return None
        if not 0 <= label < len(self.classes):
            raise BadRow("unknown class", f"{label} is no id of the {len(self.classes):,} classes. Check --classes.")
        return self.classes[label]

    def _objects(self, record: ShardRecord) -> str | bytes:
        stored, values = record.stored, record.values
        labels = stored.get(self.contents.label_key or "", [])
        if not self.classes:
            labels = stored.get(OBJECT_NAMES) or labels
        names = [self._named(label) for label in labels]
        if not all(name and isinstance(name, str) for name in names):
            raise ValueError("one of its objects has no class")
        size = image_size(values["image"]) or (1, 1)  # A file without a size is rejected when it is opened.
        with_masks = self.with_object_masks
        annotation = annotation_of(record, names, size, in_pixels=self.boxes_in_pixels, with_masks=with_masks)
        if self.contents.object_lists and _may_lose_a_box(annotation, size, self.boxes_in_pixels):
            lists = some(self.contents.object_lists, 3)
            raise BadRow("box with no area", f"Dropping it would put {lists} out of step. Mend the box.")
        return annotation.to_cell(with_masks)


def _may_lose_a_box(annotation: Annotation, size: tuple[int, ...], in_pixels: bool) -> bool:
    """Whether a box has no area inside its picture, and so will be dropped."""
    corners = annotation.corners().reshape(-1, 2, 2).clip(0, size if in_pixels else 1)
    return bool((corners[:, 0] == corners[:, 1]).any())


def _aligned(value: ImageFile | np.ndarray, kind: str, cells: RecordCells) -> Any:
    return cells.of_bytes(value.data) if isinstance(value, ImageFile) else cells.of_array(value, kind == PICTURE)


def _column(value: Any, type: CellType, cells: RecordCells) -> Any:
    if isinstance(value, np.ndarray):
        return cells.of_array(value)
    if isinstance(value, list):
        return [_column(item, type, cells) for item in value]
    if not isinstance(value, bytes):
        return value
    return cells.of_bytes(value) if type.kind == "bytes" else value.decode(errors="surrogateescape")


def _filename(stored: Stored, values: Values) -> str:
    """A record without one gives an empty name, for which the manifest puts the row's number."""
    name = values.get("filename") or stored.get(SOURCE_ID) or ""
    return as_text(name[0] if isinstance(name, list) else name)


def _unpadded_share(stored: Stored, values: Values) -> float:
    size = image_size(values["image"]) if stored.get(fsns.ORIGINAL_WIDTH) else None
    return stored[fsns.ORIGINAL_WIDTH][0] / size[1] if size else 1.0


class ShardSlice(Slice):
    """It reads its shard from start to end, and goes on after damage."""

    typed = True

    def __init__(self, shard: ShardFile, maker: RowMaker, source: str, form: str) -> None:
        super().__init__(source, maker.wants_text)
        self.form = form
        self._shard, self._maker = shard, maker

    def cost(self) -> int:
        return (self._shard.records or 0) + self._shard.size // BYTES_FOR_A_ROW

    def rows(self) -> Iterator[Row]:
        shard = self._shard
        found = storage.store(shard.path).stat(shard.path)
        count, has_faults = 0, not found
        for row in self._rows_in_file() if found else ():
            count += 1
            has_faults |= row.problem is not None
            yield row

        listed = shard.records or 0
        for number in range(count, listed):
            cause = f"it is not among the {count:,} that are left of {listed:,}" if found else "the file is missing"
            yield self._rejected(number, "lost record", f"{cause}. {_RESTORE}")
        if found and found.size != shard.size and count >= listed and not has_faults:
            raise UsageError(
                f"{shard.path} is sound, but has {found.size:,} bytes where its dataset lists {shard.size:,}, so its "
                "ids may mean other classes. Restore it, or move it to a folder of its own and name that too."
            )
        if not count and not listed:
            self.warn(f"{shard.path} is empty. If it should hold records, copy or write it again.")

    def _rows_in_file(self) -> Iterator[Row]:
        shard, maker = self._shard, self._maker
        reader = RecordReader(maker.contents.fields, all_keys=True)
        offset = _HEADER_BYTES if shard.compression == "none" else None
        for record in reader.walk(shard):
            yield self._row(record, offset)
            if record.damage:
                offset = None  # It is not known how many bytes the damage took.
            elif offset is not None:
                offset += len(record.data) + FRAMING
        self._judge_other_keys(sorted(reader.other_keys - maker.contents.keys))

    def _judge_other_keys(self, keys: list[str]) -> None:
        """These keys are in none of the records that showed what the source holds."""
        contents = self._maker.contents
        has_target = contents.label_key or contents.label or contents.mask
        if not has_target and (targets := [key for key in keys if key.startswith(_TARGET_KEYS)]):
            raise UsageError(
                f"Only some records of {self.name} have {some(targets)}, so all would be stored without. "
                "Name only the shards whose records have them."
            )
        if keys:
            self.warn(f"Only some records of {self.name} have the keys {some(keys)}. Those are not stored.")

    def _row(self, record: ShardRecord, offset: int | None) -> Row:
        if record.damage:
            return self._rejected(record.number, "damaged record", f"{record.damage.cause}. {_RESTORE}")
        try:
            if record.misfit:
                raise ValueError(record.misfit)
            return self._maker.row(record, RecordCells(record.data, self._shard.path, offset))
        except BadRow as fault:
            return self._rejected(record.number, fault.reason, fault.detail)
        except ValueError as error:
            return self._rejected(record.number, "malformed record", f"{error}. Write it again, or do without it.")

    def _rejected(self, number: int, reason: str, detail: str) -> Row:
        place = f"{self._shard.name}, record {number}"
        problem = (reason, f"{self._shard.path}, record {number}: {detail}")
        return Row(place, None, split=self._maker.split, problem=problem)
