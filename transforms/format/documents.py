"""What each JSON file of ours must hold. Every one is held to its form here, before any value of it is believed.

Keys that are not listed pass, since a later release may add some.
"""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

import msgspec

from ..json_text import parse_json

Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
Positive = Annotated[int, msgspec.Meta(ge=1, le=2**62)]
Id = Annotated[int, msgspec.Meta(ge=0, le=2**24)]  # A list may be made with a place for each.
Length = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
Digits = Annotated[str, msgspec.Meta(pattern=r"\A-?[0-9]{1,20}\Z")]
Counts = dict[str, Count]
Shape = Annotated[list[Length | None], msgspec.Meta(max_length=32)]
DType = Annotated[str, msgspec.Meta(pattern=r"\A(string|bool|u?int(8|16|32|64)|float(16|32|64)|complex(64|128))\Z")]
Line = tuple[int | None, str, str, str]  # Of rejected.csv.


class _Aligned(TypedDict):
    kind: Literal["picture", "values"]
    scale: Count
    dtype: DType
    shape: Shape


class _Feature(TypedDict):
    dtype: DType
    shape: Shape
    array: NotRequired[bool]
    aligned: NotRequired[_Aligned]


class _Charset(TypedDict):
    characters: list[tuple[Id, str]]
    null_id: Id


class _Shard(TypedDict):
    file: str
    records: Count
    bytes: Count
    sha256: str


class _Side(TypedDict):
    min: Count
    mean: Annotated[float, msgspec.Meta(ge=0, le=2**62)]
    max: Count


class _Split(TypedDict):
    records: Positive
    shards: Annotated[list[_Shard], msgspec.Meta(min_length=1)]
    lacks: list[str]
    class_counts: Counts
    sizes: dict[Literal["height", "width"], _Side]


class _Source(TypedDict):
    rows: Count
    digest: str
    serial_ids: NotRequired[list[str]]


class _Updates(TypedDict, total=False):
    appended: Counts
    last_serial_id: Count


_CellType = tuple[Literal["int", "double", "text", "bytes", "array"], bool]


class _Gives(TypedDict):
    columns: dict[str, _CellType | None]
    label: NotRequired[_CellType | None]


class _Options(TypedDict, total=False):
    """The others are checked as the options that they are, when a run inherits them."""

    settled: list[str]
    classes: Annotated[str, msgspec.Meta(pattern=r"\A[0-9]{1,9} ")] | None
    root: str | None
    annotations: str | None
    masks: str | None
    pattern: str | None
    aligned: list[str] | None
    ignore: list[str] | None
    exclude: list[str] | None
    transform_gives: _Gives | None
    mask_map: str | None


class Versioned(TypedDict):
    """What every release's dataset.json has."""

    format_version: Positive


class DatasetJson(TypedDict):
    layout: str
    compression: Literal["none", "gzip"]
    num_classes: Id | None
    features: dict[str, _Feature]
    classes: list[str] | None
    charset: _Charset | None
    max_length: Length | None
    image_format: str
    keypoint_names: NotRequired[list[str]]
    flip_idx: NotRequired[list[Id]]
    splits: Annotated[dict[str, _Split], msgspec.Meta(min_length=1)]
    rejected: Counts
    changes: Counts
    options: _Options | None
    source: _Source | None
    files: list[str]
    mask_pixels: NotRequired[dict[str, dict[Digits, Count]]]
    repairs: NotRequired[Counts]
    updates: NotRequired[_Updates]
    left_out: NotRequired[Counts]
    keeps_geometry: NotRequired[bool]


class _Plan(TypedDict):
    splits: dict[str, tuple[Positive, Positive, Positive, Count]]
    seed: int | None
    expected: dict[str, tuple[DType, Count]]
    mask_dtype: DType | None


class WithOptions(TypedDict):
    """The recipe of a conversion, or of an update."""

    options: _Options


class RecipeJson(WithOptions):
    source: _Source
    plan: _Plan


class _Extent(TypedDict):
    dtype: DType
    count: Positive
    least: list[Count]
    most: list[Count]
    total: list[Count]


class _Tally(TypedDict):
    records: Count
    classes: dict[Digits, Count]
    changes: Counts
    extents: dict[str, _Extent]
    mask_pixels: NotRequired[dict[Digits, Count]]
    repairs: NotRequired[Counts]
    dropped: NotRequired[list[Line]]


class PartJson(TypedDict):
    name: str
    stamp: str
    size: Count
    crc: Count
    tally: _Tally
    rejections: list[Line]
    file: str
    offset: Count
    sha256: str
    index: str
    ledger: NotRequired[str]
    outputs: NotRequired[tuple[list[Positive], list[Count], list[Positive], list[Count]]]


class ShardJson(TypedDict):
    file: str
    size: Count
    sha256: str
    index: str
    pieces: Annotated[list[PartJson], msgspec.Meta(min_length=1)]


class JournalJson(TypedDict):
    id: str
    remove: list[str]
    files: dict[str, tuple[str, Count, str, bool]]
    texts: dict[str, str]


class FirstJournalJson(TypedDict, total=False):
    """The first release's journal."""

    remove: list[str]
    moves: dict[str, Any]


class SubmissionJson(TypedDict):
    project: str
    region: str
    name: str
    command: str
    recipe: str
    id: str | None


class _TfdsSplit(TypedDict):
    name: str
    shardLengths: list[Digits | Count]


class TfdsInfoJson(TypedDict):
    splits: list[_TfdsSplit]


def checked(data: bytes, form: Any) -> Any:
    """Return the JSON in `data`. Raises ValueError unless it has `form`, or is null."""
    document = parse_json(data)
    check(document, form | None)
    return document


def check(document: Any, form: Any) -> None:
    """Raise ValueError, with the place of the fault, unless `document` has `form`."""
    try:
        msgspec.convert(document, form)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`", "")) from None


def only(document: dict[str, Any], form: Any) -> dict[str, Any]:
    """Return `document` without the keys that `form` does not list."""
    return {key: value for key, value in document.items() if key in form.__annotations__}
