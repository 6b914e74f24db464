"""The sizes of the columns in a Parquet file's footer, which is written in Thrift's compact protocol.

pyarrow has these figures too, but it ends the whole process when it is asked for a column whose entry is damaged.
"""

import io
from typing import IO, Any, NamedTuple

# Thrift's types.
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
# The numbers of fields in parquet.thrift.
_ROW_GROUPS, _COLUMNS, _COLUMN_METADATA, _VALUE_COUNT, _UNCOMPRESSED_SIZE = 4, 1, 3, 5, 6


class ColumnSize(NamedTuple):
    """The size of one column in one row group."""

    values: int
    uncompressed_bytes: int


def column_sizes(file: IO[bytes]) -> list[list[ColumnSize]]:
    """List the columns of each row group. Raises ValueError if the footer is damaged."""
    file.seek(-8, io.SEEK_END)
    length = int.from_bytes(file.read(4), "little")
    file.seek(-8 - length, io.SEEK_END)
    try:
        footer = _read_struct(io.BytesIO(file.read(length)))
        return [[_size_of(column) for column in group[_COLUMNS]] for group in footer[_ROW_GROUPS]]
    except (LookupError, TypeError, RecursionError) as error:
        raise ValueError("its footer is damaged") from error


def _size_of(column: dict[int, Any]) -> ColumnSize:
    metadata = column[_COLUMN_METADATA]
    return ColumnSize(int(metadata[_VALUE_COUNT]), int(metadata[_UNCOMPRESSED_SIZE]))


def _read_struct(stream: IO[bytes]) -> dict[int, Any]:
    fields, number = {}, 0
    while header := stream.read(1)[0]:
        step, type = divmod(header, 16)
        number = number + step if step else _read_value(stream, _I16)
        if type not in (_TRUE, _FALSE):  # A switch has no bytes beyond its header.
            fields[number] = _read_value(stream, type)
    return fields


def _read_value(stream: IO[bytes], type: int) -> Any:
    if type in (_I16, _I32, _I64):
        zigzag = _read_varint(stream)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if type == _STRUCT:
        return _read_struct(stream)
    if type == _BINARY:
        return stream.read(_read_varint(stream))
    if type in (_LIST, _SET):
        count, item_type = divmod(stream.read(1)[0], 16)
        if count == 15:
            count = _read_varint(stream)
        return [_read_value(stream, item_type) for _ in range(count)]
    if type in (_TRUE, _FALSE, _BYTE):
        return stream.read(1)[0]
    if type == _DOUBLE:
        return stream.read(8)[7]  # Its value is never needed, only that its bytes are there.
    raise TypeError(f"Parquet does not use Thrift's type {type}.")


def _read_varint(stream: IO[bytes]) -> int:
    value = shift = 0
    while True:
        byte = stream.read(1)[0]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
        shift += 7
