"""ArrayRecord, which holds the very records of the shards. Its library reads and writes only named, local files."""

import contextlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from typing import IO, Any

from ...reader.records import ShardRecord
from ...transforms.errors import ConversionError, UsageError
from .columns import Column, Columns
from .forms import Exported, Form
from .rows import Row

_SETTINGS = "group_size:1,uncompressed"  # Grain reads records one by one, in any order.


class ArrayRecord(Form):
    ending = "array_record"
    holds_rows = False

    def __init__(self) -> None:
        _library()

    def identity(self, columns: Columns) -> object:
        return _SETTINGS

    def write(self, file: IO[bytes], items: Iterator[tuple[ShardRecord, Row]], columns: Columns, key: str) -> None:
        with tempfile.NamedTemporaryFile(prefix="imgshard-") as local:
            try:
                with contextlib.closing(_library().ArrayRecordWriter(local.name, _SETTINGS)) as writer:
                    for record, _ in items:
                        writer.write(record.data)
            except RuntimeError as error:
                raise ConversionError(f"Cannot write {local.name}: {error}. Make room there, or set TMPDIR.") from error
            shutil.copyfileobj(local, file, 1 << 20)

    def read(self, file: IO[bytes], columns: list[Column]) -> Iterator[bytes]:
        with tempfile.NamedTemporaryFile(prefix="imgshard-") as local:
            shutil.copyfileobj(file, local, 1 << 20)
            local.flush()
            with contextlib.closing(_library().ArrayRecordReader(local.name)) as reader:
                for _ in range(reader.num_records()):
                    yield reader.read()

    def how_to_read(self, folder: str, files: list[Exported]) -> str:
        pattern = json.dumps(f"{folder}/{files[0].split}-*.{self.ending}", ensure_ascii=False)
        return f"grain.sources.ArrayRecordDataSource(sorted(glob.glob({pattern})))"


def _library() -> Any:
    try:
        from array_record.python import array_record_module
    except ImportError as error:
        advice = 'In the checkout, run: pip install ".[arrayrecord]"'
        raise UsageError(f"ArrayRecord needs the arrayrecord extra. {advice}") from error
    return array_record_module
