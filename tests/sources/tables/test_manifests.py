"""A manifest in any ordinary form gives the dataset that the clean one gives."""

import csv
import io
import json
import unicodedata
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

import imgshard

from helpers import by_name, convert, examples, labels, picture, records, rejections, write

ROWS = [("a/1.png", "cat"), ("b c/2 [x].png", "dog"), ("café/é, 3.png", "café"), ("4.png", "NA"), ("5.png", "null")]
FRAME = pd.DataFrame(ROWS, columns=["path", "label"])


def table(header=("path", "label"), rows=ROWS, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n", **dialect}).writerows([*filter(None, [header]), *rows])
    return file.getvalue()


def parquet(frame):
    frame.to_parquet(file := io.BytesIO())
    return file.getvalue()


FORMS = {
    "bom.csv": table().encode("utf-8-sig"),
    "utf16.txt": table(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "utf16be.csv": table().encode("utf-16-be"),
    "cp1252.csv": table().encode("cp1252"),
    "semicolons.csv": table(delimiter=";"),
    "sep.csv": "sep=|\n" + table(delimiter="|"),
    "crlf.csv": table(lineterminator="\r\n"),
    "cr.csv": table(lineterminator="\r"),
    "quoted.csv": table(quoting=csv.QUOTE_ALL),
    "title.csv": "Our pets,\nMade in May, 2020\n,\n" + table(),
    "no_header.csv": table(None),
    "label_first.csv": table(None, [row[::-1] for row in ROWS]),
    "empty_rows.csv": table().replace("\n", "\n\n,\n"),
    "no_last_newline.csv": table().rstrip(),
    "index.csv": FRAME.to_csv(),
    "index_saved_twice.csv": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "names.csv": table((" File Name", "CLASS_name ")),
    "trailing_commas.csv": table().replace("\n", ",,\n"),
    "backslashes.csv": table().replace("/", "\\"),
    "nfd.csv": unicodedata.normalize("NFD", table()),
    "rows.tsv": table(delimiter="\t"),
    "list.txt": "".join(f"{path} {label}\n" for path, label in ROWS),
    "rows.json": FRAME.to_json(orient="records"),
    "columns.json": FRAME.to_json(),
    "index.json": FRAME.to_json(orient="index"),
    "binary.parquet": parquet(FRAME.map(str.encode).assign(path=FRAME.path)),
    "mapping.json": json.dumps(dict(ROWS), indent=2, ensure_ascii=False).encode("utf-8-sig"),
    "rows.jsonl": FRAME.to_json(orient="records", lines=True),
    "lines.json": FRAME.to_json(orient="records", lines=True),
    "list.jsonl": FRAME.to_json(orient="records", indent=1),
    "rows.parquet": parquet(FRAME),
}


@pytest.fixture
def clean():
    for seed, (path, _) in enumerate(ROWS):
        picture(f"in/{path}", seed)
    convert(write("in/clean.csv", table()), "clean")
    assert labels("clean", key="image/class/text") == {path: [label.encode()] for path, label in ROWS}
    return records("clean")


@pytest.mark.parametrize("name", FORMS)
def test_saved_form(clean, name):
    assert convert(write(f"in/{name}", FORMS[name])).rejected == 0
    assert records() == clean


@pytest.mark.parametrize(
    "source",
    [
        dict(ROWS),
        ROWS,
        FRAME,
        pa.Table.from_pandas(FRAME),
        FRAME.to_dict("records"),
        FRAME.to_dict("list"),
        "generator",
    ],
    ids=lambda source: type(source).__name__,
)
def test_python_object(clean, source):
    convert((row for row in ROWS) if isinstance(source, str) else source, root="in")
    assert records() == clean


def test_glob_of_manifests(clean):
    write("in/part-1.csv", table(rows=ROWS[:2]))
    write("in/part-2.csv", table(rows=ROWS[2:], delimiter=";"))
    convert("in/part-*.csv")
    assert records() == clean


def test_files_in_nfd_are_found_by_a_manifest_in_nfc(clean):
    Path("in/café/é, 3.png").rename(unicodedata.normalize("NFD", "nfd.png"))
    write(unicodedata.normalize("NFD", "in/café/é, 3.png"), Path("nfd.png").read_bytes())
    convert("in/clean.csv")
    assert records() == clean


def test_a_legacy_chinese_encoding_is_read_with_a_warning_that_names_the_flag(capsys):
    picture("猫/一.png")
    source = write("m.csv", "path,label\n猫/一.png,波斯猫\n".encode("gbk"))
    convert(source)
    assert "波斯猫'. If that is wrong, name its encoding with --encoding" in capsys.readouterr().err
    assert labels(key="image/class/text") == {"猫/一.png": ["波斯猫".encode()]}


def test_parquet_may_hold_the_images_themselves():
    images = [picture(f"{i}.png", i).read_bytes() for i in range(2)]
    cells = [{"bytes": images[0], "path": "first.png"}, {"bytes": images[1], "path": None}]
    pyarrow.parquet.write_table(pa.table({"image": cells, "label": [4, 2]}), "hub.parquet")
    convert("hub.parquet")
    stored = {name: (e["image/encoded"][0], e["image/class/label"]) for name, e in by_name().items()}
    assert stored == {"first.png": (images[0], [4]), "2": (images[1], [2])}
    assert not Path("out/.imgshard/spool").exists()


def test_ids_find_their_files_below_root_and_keep_their_zeros():
    picture("images/007.jpg")
    picture("images/7.PNG")
    convert(write("m.csv", "id,target,text\n007,3.0,00123\n7,1.0,5\n"), root="images")
    assert labels() == {"007": [3], "7": [1]}
    assert labels(key="text") == {"007": [b"00123"], "7": [b"5"]}
    assert imgshard.info("out").num_classes == 4


def test_other_columns_become_typed_features():
    picture("a.png")
    rows = [
        "path,label,age,score,note,big,image/width,mask_on",
        "a.png,x,3,0.5,hi,9007199254740993,9,",
        "a.png,x,4,,,,8,1",
    ]
    convert(write("m.csv", "\n".join(rows)), shuffle=False)
    first, second = examples()
    assert [first[key] for key in ("age", "score", "note", "column/image/width")] == [[3], [0.5], [b"hi"], [9]]
    assert (first["big"], first["image/width"]) == ([b"9007199254740993"], [16])
    assert (str(second["score"]), second["note"]) == ("[nan]", [b""])


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["0.5", "2"], {}, [[0.5], [2.0]]),
        (["10", "9"], {}, [[10], [9]]),
        (["10", "9"], {"label_type": "name"}, [[0], [1]]),
        (["02", "01"], {}, [[1], [0]]),
        (["b a", "c"], {"label_separator": " "}, [[1, 0], [2]]),
        (["b", "a"], {"label_offset": 1}, [[2], [1]]),
        (["0", "1"], {"label_offset": 1, "classes": ["cat", "dog"]}, [[1], [2]]),
        (["1.0", "2.0"], {"classes": ["1", "2", "3"]}, [[0], [1]]),
        (["b", "a"], {"classes": ["b", "z", "a"]}, [[0], [2]]),
    ],
)
def test_label_kinds(cells, options, expected):
    rows = [(picture(f"{number}.png"), cell) for number, cell in enumerate(cells)]
    convert(write("m.csv", table(rows=rows)), shuffle=False, **options)
    assert repr([example["image/class/label"] for example in examples()]) == repr(expected)


def test_gaps_among_numbers_are_nan_and_among_words_are_words():
    picture("a.png")
    rows = ["path, score, country", "a.png, NA, NA", "a.png, -inf, DE", "a.png, 0, FR"]
    convert(write("m.csv", "\n".join(rows)), shuffle=False)
    assert (
        str([example["score"] + example["country"] for example in examples()])
        == "[[nan, b'NA'], [-inf, b'DE'], [0.0, b'FR']]"
    )


def test_classes_that_differ_only_in_case_are_one_or_two_as_stated():
    rows = {picture("a.png"): "Cat", picture("b.png"): "cat"}
    with pytest.raises(imgshard.UsageError, match=r"add --rename Cat=cat.*--classes"):
        convert(rows)
    assert convert(rows, rename="Cat=cat").classes == ["cat"]
    assert convert(rows, "apart", classes=["Cat", "cat"]).classes == ["Cat", "cat"]


def test_a_name_outside_the_classes_file_is_rejected():
    source = {picture("a.png"): "cat", picture("b.png"): "yak"}
    convert(source, classes=write("classes.txt", "1:dog\r\n2:cat\r\n"))
    assert (labels(), rejections()) == ({"a.png": [2]}, {"b.png": "unknown class"})
    assert Path("out/labels.txt").read_text() == "0:background\n1:dog\n2:cat\n"


def test_splits_share_one_vocabulary_and_only_a_whole_split_may_lack_labels():
    rows = [("a", "cat", "train"), ("b", "owl", "train"), ("c", "", "train"), ("d", "owl", "val"), ("e", "", "test")]
    for name, _, _ in rows:
        picture(f"{name}.png")
    convert(write("m.csv", table(("id", "label", "split"), rows)))
    assert [labels(split=name) for name in ("train", "val", "test")] == [{"a": [0], "b": [1]}, {"d": [1]}, {"e": None}]
    assert rejections() == {"c": "no label"}


def test_a_path_listed_twice_is_stored_twice_with_a_warning(capsys):
    picture("a.png")
    assert convert([("a.png", 0), ("a.png", 0)]).written == 2
    assert "twice or more, such as a.png" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table(rows=[(f"{i}.png", 0) for i in range(30)]), r"first 20 rows.*/0\.png.*--root"),
        ("foto,klasse\nfirst,cat\n", "no image column. Its columns are: foto, klasse.*--image-column"),
        ("path,label\n", "no rows"),
        ("", "no rows"),
        ('path,label\n"a.png,1\nb.png,2\n', "quote that is never closed, in '.a.png,1'"),
        ('path,label\na.png,5" disk\nb.png,"2', "quote that is never closed, in 'b.png"),
        ('path,label\n"a.png,1\n' + "b.png,2\n" * 200, "Close an open quote, or raise --max-row-bytes"),
        (b"PK\3\4 a spreadsheet", "Save it as CSV"),
        ('[{"path": "a.png"', "not valid JSON"),
        ("path,label\n" + "x" * 2000, "--max-row-bytes"),
    ],
    ids=range(10),
)
def test_an_unusable_source_is_refused_before_anything_is_written(content, message):
    with pytest.raises(imgshard.UsageError, match=message):
        convert(write("m.csv", content), "new/out", max_row_bytes=1000)
    assert not Path("new").exists()


@pytest.mark.parametrize("space", ["\xa0", "\u3000", "\f"])
@pytest.mark.parametrize("delimiter", " ,")
def test_a_line_of_unusual_space_is_an_empty_line(space, delimiter):
    picture("a.png"), picture("b.png", 1)
    convert(write("m.txt", f"{space}\na.png{delimiter}3\n{space}\nb.png{delimiter}5\n"))
    assert labels() == {"a.png": [3], "b.png": [5]}


@pytest.mark.parametrize("delimiter", "\t,;|")
@pytest.mark.parametrize("header", [[], [("path", "label")]])
def test_a_quoted_label_of_several_lines_is_one_rejected_row(delimiter, header):
    picture("a.png"), picture("b.png", 1)
    with open("m.txt", "w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([*header, ("a.png", "red\nsports car"), ("b.png", "van")])
    convert("m.txt")
    assert labels(key="image/class/text") == {"b.png": [b"van"]}
    assert list(rejections()) == ["a.png"]


def test_a_row_with_too_many_cells_is_rejected_and_not_misread():
    for name in "abc":
        picture(f"{name}.png")
    summary = convert(write("m.csv", "path,label\na.png,cat\nb.png,tench, Tinca\nc.png,dog\n"))
    assert (summary.written, summary.reasons) == (2, {"malformed row": 1})


def test_a_quote_far_down_a_tsv_swallows_no_row():
    picture("a.png")
    texts = ["word"] * 210 + ['"Hello', "there", 'world"']
    convert(write("m.tsv", "path\ttext\n" + "".join(f"a.png\t{text}\n" for text in texts)), shuffle=False)
    assert [example["text"][0].decode() for example in examples()] == texts


def test_a_glob_names_splits_and_refuses_a_file_that_has_none():
    picture("a.png")
    for name in ("train", "test"):
        write(f"{name}.csv", "path\na.png\n")
    assert convert("*.csv").splits == {"test": 1, "train": 1}
    write("sample_submission.csv", "path\na.png\n")
    with pytest.raises(imgshard.UsageError, match="sample_submission"):
        convert("*.csv", "other")


def test_the_first_rows_are_not_taken_for_a_header_or_a_title():
    for name in ("1.png", "2.png", "plain"):
        picture(name)
    convert(write("m.csv", ",id,kind,label,time\n0,1,photo,a,1700000001.0\n1,2,image,b,1700000002.0\n"))
    assert labels(key="time") == {"1": [1700000001], "2": [1700000002]}
    assert convert(write("list.txt", "plain a\n1.png a\n2.png b\n"), "list").written == 3


def test_brackets_in_a_missing_path_are_no_pattern():
    with pytest.raises(imgshard.UsageError, match="does not exist"):
        convert("data[v2-1].csv")
