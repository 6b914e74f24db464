"""Whatever is done to a manifest, reading it gives a result or one of our own errors."""

import functools
import io
import json

import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from imgshard.transforms.errors import ImgshardError
from imgshard.transforms.manifest.build import Reading, read_manifest
from imgshard.transforms.options import SourceOptions

from helpers import picture, write

NAMES = ["m.csv", "m.txt", "m.json", "m.jsonl", "m.parquet"]
ROWS = [
    {"path": "a.png", "label": "cat", "split": "train", "score": 0.5, "tags": [1, 2]},
    {"path": "a.png", "label": "dog", "split": "test", "score": 2, "tags": []},
    {"path": "b.png", "label": "owl", "split": "train", "score": None, "tags": [3]},
]
PIECES = [
    *(bytes([byte]) for byte in b"\"',;|\t\n\r \0\\[]{}:-.0\xff\xe9"),
    *(b"\xef\xbb\xbf", b"\xff\xfe", b"sep=", b"null", b"NaN", b"1e999", b"\\ud800", b"\\u0000", b"9" * 5000),
    *(b"[" * 1500, b"label", b"path", b"mask", b"text", b"a.npy", b"[[1]]", b'{"bytes":1}', "²".encode()),
]
CELLS = [
    None,
    True,
    -1,
    2**70,
    1.5,
    float("inf"),
    "",
    "a.png",
    "\0",
    "\ud800",
    [],
    [None],
    [[1]],
    ["a", 1],
    {},
    {"a": 1},
]


def parquet(rows, **options):
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), file := io.BytesIO(), **options)
    return file.getvalue()


@functools.cache
def sound_parquet():
    stamped = [{**row, "taken": pa.scalar(0, pa.timestamp("s")).as_py()} for row in ROWS]
    holding = [{"image": {"bytes": b"\x89PNG", "path": "a.png"}, "label": 1}]
    return [parquet(stamped, compression="none"), parquet(ROWS, row_group_size=2), parquet(holding, store_schema=False)]


def manifest(name, random):
    """Write the rows in the format of `name`. In JSON, a few cells get values of any type."""
    if name == "m.csv":
        return "\n".join(",".join(f'"{cell}"' for cell in row) for row in [ROWS[0], *map(dict.values, ROWS)]).encode()
    if name == "m.txt":
        return b"a.png 0\nb.png 1\na.png 2\n"
    if name == "m.parquet":
        return random.choice(sound_parquet())
    rows = [dict(row) for row in ROWS]
    for _ in range(random.randrange(4)):
        random.choice(rows)[random.choice([*ROWS[0], "mask", "text"])] = random.choice(CELLS)
    if name == "m.jsonl":
        return "\n".join(map(json.dumps, rows)).encode()
    by_path = {str(row["path"]): row["label"] for row in rows}
    by_column = {key: [row[key] for row in rows] for key in ROWS[0]}
    return json.dumps(random.choice([rows, {"images": rows}, by_path, by_column])).encode()


def damaged(name, random):
    content = manifest(name, random)
    for _ in range(random.randrange(4)):
        at = random.randrange(len(content) + 1)
        if name == "m.parquet":  # Its offsets stay true, so that the damage gets past them.
            content = content[:at] + random.randbytes(1) + content[at + 1 :]
        else:
            content = content[:at] + random.choice(PIECES) + content[at + random.choice([0, 0, 1, 5, 1000]) :]
    return content


def scan_and_load(name, content, random):
    options = random.choice([{}, {}, {"label_separator": " "}, {"label_type": "int"}, {"max_row_bytes": 60}])
    path, wants_text = str(write(name, content)), random.randrange(5) == 0
    try:
        found = read_manifest(path, SourceOptions(**options), Reading(wants_text=wants_text, out=None, spool="spool"))
    except ImgshardError:
        return
    list(found.trial_samples())  # What is accepted must load, or be rejected.


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=100, suppress_health_check=[HealthCheck.too_slow])
@given(st.randoms(use_true_random=True))
def test_any_table_gives_a_scan_or_one_of_our_errors(name, random):
    picture("a.png")
    scan_and_load(name, damaged(name, random), random)
