"""Reading a large source in sections. Here "large" is made a few dozen rows."""

import copy
import csv
import io
import json
import os
import random
import re
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from released.test_rerun import FINISHED, write_source
from sectioning import make_large
from syncing import NOTHING, file_versions

import imgshard
from imgshard.runners import Runner
from imgshard.transforms.manifest import paths, piece, reading
from imgshard.transforms.manifest.build import Reading, read_manifest
from imgshard.transforms.options import SourceOptions
from imgshard.transforms.sources.rows import digested
from imgshard.transforms.sources.tables import line_cuts
from imgshard.transforms.sources.tables.delimited import Delimited
from imgshard.transforms.targets import label

from helpers import checksums, convert, encoded, manifest, picture, pixels, write

CAPTIONS = [
    "plain",
    "a, b",
    'say "hi"',
    "two\nlines",
    "ends\n",
    '\n7.png,cat,"x"\n8.png,dog,y\n',
    "é 猫 ソ",
    "\ufeff",
    "",
]


@pytest.fixture(autouse=True)
def _a_file_that_exists():
    picture("in/0.png")


def as_workers_would(sections):
    for section in sections:
        copy.deepcopy(section).read_for_launcher()
    return True


def no_workers(sections):
    raise AssertionError("workers were started")


def manifest_of(source, wants_text=False, on_workers=as_workers_would, **keywords):
    how = Reading(wants_text=wants_text, out=None, spool=os.path.abspath("spool"), check=False, on_workers=on_workers)
    return read_manifest(source, SourceOptions(**keywords), how)


def rows_of(found):
    return list(found.each_row(with_bytes=True))


def outcome(source, **options):
    """All that the manifest says, or else the refusal."""
    try:
        found = manifest_of(source, **options)
    except imgshard.UsageError as refusal:
        return re.sub(r"position \d+", "", str(refusal))  # Python counts from the start of its buffer.
    rows = [(number, split, row.with_cells(digested)) for number, split, row in rows_of(found)]
    for split, drawn in found.trial_rows.items():
        assert {each.split for each in drawn} <= {split}
        assert min(16, found.sound_rows[split]) <= len(drawn) <= 64
    targets = {name: {**vars(target), "_seen": None} for name, target in found.targets.items()}
    counts = (list(found.splits.items()), found.sound_rows, dict(found.problems), found.doubts, found.advice)
    columns = (list(found.loader.columns.items()), found.chosen, found.few_values)
    return rows, targets, counts, columns, paths.folders_in(found), found.warnings, found.form, found.name


def assert_same_in_sections(source, monkeypatch, cost=25, **options):
    whole = outcome(source, **options)
    with monkeypatch.context() as patch:
        make_large(patch, cost)
        assert outcome(source, **options) == whole
    return whole


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def captioned(seed, count=300):
    chance = random.Random(seed)
    return [[f"{i}.png", chance.choice(["cat", "dog"]), chance.choice(CAPTIONS)] for i in range(count)]


@pytest.mark.parametrize("guesses_well", [True, False])
@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("gb18030", "\r\n"), ("utf-16", "\n")]
)
def test_quoted_line_breaks_are_never_misread(monkeypatch, encoding, line_end, guesses_well):
    rows = captioned(len(encoding))
    write("in/a.csv", as_csv([["path", "label", "note"], *rows], lineterminator=line_end).encode(encoding))
    if not guesses_well:
        monkeypatch.setattr(line_cuts, "_well_quoted", lambda delimiter: None)
    for cost in (1, 3, 20):
        make_large(monkeypatch, cost)
        found = manifest_of("in/a.csv", encoding=encoding)
        assert [[row.filename, row.targets["label"], row.columns["note"]] for _, _, row in rows_of(found)] == rows
        assert [number for number, _, _ in rows_of(found)] == list(range(1, 301))
        if guesses_well:
            assert (len(found.pieces) > 1) == (encoding != "utf-16")


def test_cuts_are_guessed_well_enough_that_the_launcher_reads_only_the_first_section(monkeypatch):
    write("in/a.csv", as_csv([["path", "label", "note"], *captioned(0, 2000)]))
    make_large(monkeypatch, 100)
    read_here = []
    read = reading.Section.read
    monkeypatch.setattr(reading.Section, "read", lambda section: read_here.append(section.number) or read(section))
    found = manifest_of("in/a.csv")
    assert sorted(read_here) == list(range(len(found.pieces)))  # None failed, and was read a second time.
    assert len(found.pieces) > 8


def random_table(chance):
    """Each column changes its nature somewhere, as no single section could know."""
    natures = {
        "label": [["cat", "dog"], ["1", "2"], ["1.5", "3"], [""], ["a|b", "Cat"], list(map(str, range(90)))],
        "split": [["train"], ["train", "test"], ["val", ""]],
        "size": [["1", "2"], ["0.5"], ["n/a", "3"], ["big"], ["1,234", "5"], [str(2**30)], ["x.npy"]],
        "text": [["ab"], ["é", "xyz"], ["two\nlines"]],
    }
    names = [name for name in natures if chance.random() < 0.8]
    rows = []
    while len(rows) < 400:
        now = [chance.choice(natures[name]) for name in names]
        for _ in range(chance.choice([5, 60, 150])):
            path = chance.choices([f"d{len(rows) // 50}/{len(rows)}.png", "", "twice.png"], [200, 2, 1])[0]
            rows.append([path, *map(chance.choice, now)])
    rows[0][0] = "0.png"
    return [["path", *names], *rows]


@pytest.mark.parametrize("seed", range(10))
def test_sections_give_what_one_pass_does(monkeypatch, seed):
    chance = random.Random(seed)
    header, *rows = random_table(chance)
    monkeypatch.setattr(piece, "CHUNK_ROWS", 64)
    monkeypatch.setattr(label, "MOST_CLASSES", 40)
    options = chance.choice([{}, {}, {"split": "train=0.7,test=0.3"}, {"label_separator": "|"}, {"wants_text": True}])

    write("in/one.csv", as_csv([["A title"], header, *rows, ["too", "many", "cells", "for", "this", "table"]]))
    for number in range(0, len(rows), 40):
        write(f"in/some-{number:03}.tsv", as_csv([header, *rows[number : number + 40]], delimiter="\t"))
    table = pa.table(dict(zip(header, zip(*rows, strict=True), strict=True)))
    pq.write_table(table, "in/one.parquet", row_group_size=chance.choice([7, 130, 1000]))
    for source in ("in/one.csv", "in/some-*.tsv", "in/one.parquet"):
        assert_same_in_sections(source, monkeypatch, chance.choice([10, 25, 60]), **options)


@pytest.mark.parametrize("seed", range(10))
def test_arrow_parts_a_text_without_quotes_as_the_csv_module_does(monkeypatch, seed):
    chance = random.Random(seed)
    cells = ["cat", " dog ", "007", "1.5", "", "é", "e\u0301", "a\\b", "\u00a0x", "NA", "a|b"]
    rows = [[f" d\\{i}{chance.choice(cells)}.png", *chance.choices(cells, k=2), "Test "] for i in range(200)]
    rows[0][0] = "0.png"
    dialect = {"delimiter": chance.choice(",;\t"), "lineterminator": chance.choice(["\n", "\r\n", "\r"])}
    write("in/a.csv", as_csv([["path", "label", "note", "split"], *rows], **dialect))
    assert Delimited.columns(manifest_of("in/a.csv").pieces[0].slice) is not None
    with_arrow = outcome("in/a.csv")
    monkeypatch.setattr(Delimited, "columns", lambda slice: None)
    assert outcome("in/a.csv") == with_arrow


@pytest.mark.parametrize(
    ("late_line", "message"),
    [
        (b"x.png,cat,no/good", "a.csv, row 201: 'no/good' cannot name a split"),
        (b'x.png,"cat,train', "has a quote that is never closed"),
        (b"x.png," + b"a" * 6000 + b",train", "has a row of over 5,000 bytes"),
        (b"x.png,\xff,train", "cannot be decoded"),
        (b"\n".join(b"x.png,cat,s%d" % i for i in range(120)), "row 300 starts split number 101"),
    ],
    ids=["split", "quote", "long", "encoding", "splits"],
)
def test_a_late_fault_is_refused_in_the_same_words(monkeypatch, late_line, message):
    lines = [b"%d.png,cat,train" % i for i in range(300)]
    write("in/a.csv", b"\n".join([b"path,label,split", *lines[:200], late_line, *lines[200:]]))
    assert message in assert_same_in_sections("in/a.csv", monkeypatch, encoding="utf-8", max_row_bytes=5000)


def test_wrong_paths_are_refused_before_any_worker_starts(monkeypatch):
    write("in/a.csv", "path,label\n" + "".join(f"gone/{i}.png,cat\n" for i in range(300)))
    make_large(monkeypatch)
    with pytest.raises(imgshard.UsageError, match="The first 20 rows all point at missing files"):
        manifest_of("in/a.csv", on_workers=no_workers)


def test_a_small_source_starts_no_worker():
    assert manifest_of(manifest(), on_workers=no_workers).rows == 12


@pytest.mark.parametrize("options", [{"pattern": "{label}/*"}, {"limit": 50}, {"folds": 3}])
def test_options_that_judge_all_rows_together_still_do(monkeypatch, options):
    for number in range(100):
        write(f"in/cat/{number}.png", b"")
    write("in/a.csv", "path\n" + "".join(f"{'cat/' * (i < 100)}{i}.png\n" for i in range(300)))
    whole = manifest_of("in/a.csv", **options)
    make_large(monkeypatch)
    assert manifest_of("in/a.csv", **options).name == whole.name


def test_repeated_paths_are_counted_across_sections(monkeypatch):
    names = [f"{i}.png" for i in range(400)]
    names[250] = names[290] = names[390] = "120.png"
    write("in/a.csv", "path,label\n" + "".join(f"{path},cat\n" for path in names))
    make_large(monkeypatch)
    assert manifest_of("in/a.csv").warnings == [
        "3 of the rows list a path twice or more, such as 120.png. Every one is stored."
    ]


@pytest.mark.parametrize("source", ["in/b.parquet", "in/*"])
def test_images_without_names_are_called_by_their_numbers_in_the_whole_source(monkeypatch, source):
    Path("in/0.png").rename("0.png")
    write("in/a.csv", "path,label\n" + "../0.png,1\n" * 30)
    features = {"info": {"features": {"label": {"_type": "ClassLabel", "names": ["cat", "dog"]}}}}
    metadata = {"huggingface": json.dumps(features)} if source != "in/*" else None
    table = pa.table({"image": [encoded(pixels())] * 150, "label": [0, 1, 1] * 50}, metadata=metadata)
    pq.write_table(table, "in/b.parquet", row_group_size=60)
    rows, *_ = assert_same_in_sections(source, monkeypatch, split="train=0.5,test=0.5")
    assert [row.filename for _, _, row in rows[-150:]] == [str(len(rows) - back) for back in range(149, -1, -1)]


def test_the_name_is_that_of_the_rows_wherever_they_are_cut(monkeypatch):
    rows = [["path", "label", "note"], *captioned(0)]
    names = []
    for cost, quoting in ((10, csv.QUOTE_MINIMAL), (33, csv.QUOTE_ALL)):
        make_large(monkeypatch, cost)
        names.append(manifest_of(write("in/a.csv", as_csv(rows, quoting=quoting))).name)
    rows[100], rows[200] = rows[200], rows[100]
    assert names[0] == names[1]
    assert manifest_of(write("in/a.csv", as_csv(rows))).name != names[0]


@pytest.mark.parametrize(
    "change", [lambda text: text.replace("\n3.png", "\n3.jpeg"), lambda text: text + "x.png,a,b\n"]
)
def test_workers_that_cannot_see_the_manifest_refuse_a_file_that_has_changed(monkeypatch, change):
    text = as_csv([["path", "label", "note"], *captioned(0)], lineterminator="\n")
    make_large(monkeypatch)
    found = manifest_of(write("in/a.csv", text)).detached()
    write("in/a.csv", change(text))
    with pytest.raises((imgshard.ConversionError, OSError), match="changed"):
        rows_of(found)


def test_the_dataset_is_the_same_on_any_number_of_workers(monkeypatch):
    lines = manifest(150).read_text().splitlines()
    lines[120] = "gone.png,owl"
    write("in/manifest.csv", "\n".join(lines))
    options = {"shards": 3, "max_rejected": 1}
    convert("in/manifest.csv", "whole", **options)
    make_large(monkeypatch, 10)
    convert("in/manifest.csv", "one", **options)
    assert convert("in/manifest.csv", "out", workers=2, **options).written == 149
    assert checksums("out") == checksums("one")
    assert checksums("out") == checksums("whole")
    assert not Path("out/.imgshard/spool").exists()


def test_records_are_read_a_shard_at_a_time(monkeypatch, data):
    convert(data / "detection/coco", "first", resize=32, shards=4)
    convert("first", "whole", shards=2)
    make_large(monkeypatch, 1)
    monkeypatch.setattr(Runner, "read_sections", lambda runner, sections: as_workers_would(sections))
    convert("first", "out", shards=2)
    assert checksums("out") == checksums("whole")


@pytest.mark.parametrize("options", [{}, {"sync": True}])
def test_a_dataset_of_the_first_release_reruns_as_unchanged_though_its_source_is_cut(monkeypatch, options):
    write_source()
    shutil.copytree(FINISHED, "out")
    before = file_versions()
    make_large(monkeypatch, 1)
    assert len(manifest_of("in/manifest.csv").pieces) > 1
    summary = convert("in/manifest.csv", shards=4, **options)
    assert summary.unchanged
    assert summary.update == (NOTHING if options else None)
    assert file_versions() == before


def test_a_dataset_of_the_first_release_still_tells_other_rows_from_its_own(monkeypatch):
    write_source()
    shutil.copytree(FINISHED, "out")
    *lines, last_but_one, last = Path("in/manifest.csv").read_text().splitlines()
    write("in/manifest.csv", "\n".join([*lines, last, last_but_one]))
    make_large(monkeypatch, 1)
    with pytest.raises(imgshard.UsageError, match="the source's rows have changed"):
        convert("in/manifest.csv", shards=4)


def test_a_dataset_of_a_cut_source_reruns_and_updates(monkeypatch):
    source = manifest(90)
    make_large(monkeypatch, 5)
    convert(source)
    assert convert(source).unchanged
    write(source, source.read_text().replace("80.png,owl", "80.png,ant"))
    assert convert(source, sync=True).update == NOTHING | {"relabelled": 1}
    assert imgshard.info("out").splits["train"].class_counts["ant"] == 1
