"""WebDataset: tars in which the files of one sample share a key."""

import base64
import itertools
import json
import math
import tarfile
from collections.abc import Iterator
from typing import IO, Any

from ...reader.records import ShardRecord
from ...transforms.format.classes import on_one_line
from ...transforms.json_text import parse_json
from ..copying import as_npy, from_npy
from .columns import ARRAY, BYTES, OBJECTS, PLAIN, Column, Columns
from .forms import Exported, Form
from .rows import Row, has_objects


class WebDataset(Form):
    ending = "tar"
    is_typed_by_last_split = True

    def write(self, file: IO[bytes], items: Iterator[tuple[ShardRecord, Row]], columns: Columns, key: str) -> None:
        """A TarFile would keep every member's header in memory."""
        for record, row in items:
            for ending, data in _members(row, columns.columns).items():
                header = tarfile.TarInfo(f"{key}{record.number:07d}.{ending}")
                header.size = len(data)
                file.write(header.tobuf(tarfile.USTAR_FORMAT))
                file.write(data)
                file.write(bytes(-len(data) % tarfile.BLOCKSIZE))
        file.write(bytes(2 * tarfile.BLOCKSIZE))

    def read(self, file: IO[bytes], columns: list[Column]) -> Iterator[Row]:
        with tarfile.open(fileobj=file, mode="r:") as tar:
            for _, members in itertools.groupby(tar, lambda member: member.name.partition(".")[0]):
                opened = ((member.name.partition(".")[2], tar.extractfile(member)) for member in members)
                yield _row({ending: each.read() for ending, each in opened if each}, columns)

    def side_files(self, files: list[Exported], columns: Columns) -> dict[str, str]:
        """timm reads _info.json and a list of classes, and open_clip reads sizes.json."""
        splits = {}
        for split, of_split in itertools.groupby(files, lambda file: file.split):
            names, _, counts, _, _ = zip(*of_split, strict=True)
            splits[split] = {"name": split, "num_samples": sum(counts), "filenames": names, "shard_lengths": counts}
        texts = {
            "_info.json": json.dumps({"splits": splits}, indent=1) + "\n",
            "sizes.json": json.dumps({file.name: file.records for file in files}, indent=1) + "\n",
        }
        if columns.classes:
            texts["classes.txt"] = "".join(f"{on_one_line(name)}\n" for name in columns.classes)
        return texts

    def how_to_read(self, folder: str, files: list[Exported]) -> str:
        pattern = f"{folder}/{files[0].split}-{{00000..{len(files) - 1:05d}}}.tar"
        return f'webdataset.WebDataset({json.dumps(pattern, ensure_ascii=False)}).decode("pil")'


def _members(row: Row, columns: list[Column]) -> dict[str, bytes]:
    """The .json has all that is no picture and no array, and so also what the .cls and the .txt repeat."""
    members, others = {}, dict(row)
    for column in columns:
        value = others.pop(column.name) if column.member else row[column.name]
        if value is None:
            continue
        if column.member:
            members[column.member] = as_npy(value) if column.kind == ARRAY else value
        elif column.is_class_id:
            members["cls"] = b"%d" % value
        elif (column.name, column.kind, column.dtype, column.rank) == ("text", PLAIN, "string", 0):
            members["txt"] = value.encode()
    given = {name: _for_json(value) for name, value in others.items() if value is not None}
    return members | {"json": json.dumps(given, ensure_ascii=False).encode()}


def _for_json(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_for_json, value))
    if isinstance(value, dict):
        return {name: _for_json(item) for name, item in value.items()}
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return None if isinstance(value, float) and math.isnan(value) else value


def _row(members: dict[str, bytes], columns: list[Column]) -> Row:
    row = parse_json(members["json"])
    for column in columns:
        if column.member and column.member in members:
            data = members[column.member]
            row[column.name] = from_npy(data) if column.kind == ARRAY else data
        elif column.name in row and (column.kind == BYTES or "float" in column.dtype):
            row[column.name] = _from_json(row[column.name])
    if has_objects(row, columns) and "mask" in row[OBJECTS]:
        row[OBJECTS]["mask"] = _from_json(row[OBJECTS]["mask"])
    return row


def _from_json(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_from_json, value))
    if isinstance(value, str):
        return base64.b64decode(value)
    return math.nan if value is None else value
