"""JSON manifests, judged by the standard library's parser."""

import json
import math
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

import imgshard
from imgshard.transforms.options import SourceOptions
from imgshard.transforms.sources.ignoring import SourceFiles
from imgshard.transforms.sources.tables.json_files import Json

from helpers import write

AWKWARD = ["NaN", "-Infinity", ",]", '"', "\\", "\\ud83d", "\0", "d800", "\udce9", "\ud83d", "😀", "é", ","]
TEXTS = st.lists(st.sampled_from(AWKWARD), max_size=5).map("".join)
CELLS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXTS


def table(content, **options):
    return Json(str(write("m.json", content).resolve()), ".", SourceFiles(), SourceOptions(**options), wants_text=False)


def rows(content, **options):
    return [dict(zip(*line, strict=True)) for line in table(content, **options).lines()]


@given(st.lists(st.dictionaries(TEXTS, CELLS | st.lists(CELLS, max_size=3), max_size=3)), st.integers(1700, 2000))
def test_rows_are_what_python_reads_wherever_blocks_end(written, limit):
    content = json.dumps(written)
    assert ascii(rows(content, max_row_bytes=limit)) == ascii(json.loads(content))


def test_numbers_keep_their_values_and_types():
    [row] = rows('[{"a": [NaN, Infinity, -Infinity, 1.5E1, 123456789012345678901234567890]}]')
    assert repr(row["a"]) == repr([None, math.inf, -math.inf, 15.0, 123456789012345678901234567890])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_json_may_have_any_encoding(encoding):
    assert rows('{"a.png": "niño"}'.encode(encoding)) == [{"path": "a.png", "label": "niño"}]


@pytest.mark.parametrize("content", ['{"a.png": 1,\n}', '[["a.png", 1], ]'])
def test_a_comma_may_follow_the_last_row(content):
    assert rows(content) == [{"path": "a.png", "label": 1}]


@pytest.mark.parametrize("content", ["", " \n", "[]", "{}"])
def test_an_empty_document_has_no_rows(content):
    assert rows(content) == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"path": "a.png"} {"path": "b.png"}]', r"not valid JSON: .* near .*a\.png"),
        ('["' + "猫" * 30 + '"x"' + "猫" * 30 + '"]', "not valid JSON: .* near .*猫"),
        ('["a.png",', "not valid JSON"),
        ('["a.png"] ["b.png"]', "goes on after its JSON ends"),
        ("7", "holds one JSON value"),
        ("[0," * 100_000, "nested too deep"),
        ('["' + "x" * 20_000 + '"]', "--max-row-bytes"),
        ("[" + "1" * 5000 + ", 2]", "number that is too long"),
    ],
    ids=range(8),
)
def test_a_fault_is_named(content, message):
    with pytest.raises(imgshard.UsageError, match=message):
        rows(content, max_row_bytes=10_000)


def test_a_file_that_is_cut_anywhere_is_refused():
    content = '[{"path": "a.png", "n": [1, NaN]}, "b.png", 12]'
    for end in range(1, len(content)):
        with pytest.raises(imgshard.UsageError, match="not valid JSON"):
            rows(content[:end])


def test_the_row_limit_is_for_each_row():
    assert len(rows(json.dumps(["x" * 998] * 50), max_row_bytes=1000)) == 50


def test_memory_does_not_grow_with_the_file():
    large = table(json.dumps([{"path": "x" * 1000}] * 20_000))
    tracemalloc.start()
    count = sum(1 for _ in large.lines())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 20_000
    assert peak < 3_000_000
