import shlex
from pathlib import Path

import numpy as np
import pytest

import imgshard
from imgshard import cli

from helpers import LAYOUTS, convert, encoded, loaded, manifest, picture, pixels, write, write_records


@pytest.mark.parametrize("layout", ["encoded", "raw"])
def test_converting_the_manifest_gives_the_same_images_labels_and_names(layout):
    convert(manifest(9, ending="jpg" if layout == "encoded" else "png"), layout=layout, split="train=0.5,val=0.5")
    assert cli.main(["extract", "out", "files"]) == 0
    convert("files/manifest.jsonl", "again", layout=layout, shuffle=False)
    for split in ("train", "val"):
        np.testing.assert_equal(loaded("again", split), loaded("out", split))


def rows(*cells):
    return [{"path": picture(f"{i}.png", i), **row} for i, row in enumerate(cells)]


CASES = {
    **{layout: (lambda: rows({"label": "b a"}, {"label": "007"}), {"layout": layout}) for layout in LAYOUTS},
    "offset and unused classes": (
        lambda: rows({"label": "z"}, {"label": "1"}),
        {"classes": ["z", "y", "1"], "label_offset": 2},
    ),
    "whole floats": (lambda: rows({"label": 1.0}, {"label": 2.0}), {"label_type": "float"}),
    "lists and columns": (lambda: rows({"label": ["a", "b"], "age": 3, "filename": "x", "note": "007"}), {}),
    "no labels": (lambda: rows({"category": "x"}), {"label_column": "none"}),
    "deep grey": (lambda: rows({"label": 0}), {"dtype": "uint16", "channels": 1}),
    "masks": (lambda: rows({"mask": pixels(0, 12, 16, 1)}), {"mask_dtype": "uint8"}),
    "arrays": (lambda: [(np.arange(24.0).reshape(2, 3, 4), np.int8([1, 2]))], {"layout": "tensor-example"}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_printed_command_gives_the_same_dataset(case):
    source, options = CASES[case]
    convert(source(), **options)
    command = shlex.split(imgshard.extract("out", "files").command)
    assert cli.main([*command[1:], "--no-shuffle", "--quiet"]) == 0
    before, after = ([{k: v for k, v in e.items() if k != "filename"} for e in loaded(out)] for out in ("out", "OUT"))
    np.testing.assert_equal(after, before)


def test_no_stored_filename_leaves_the_folder_or_replaces_a_file(tmp_path):
    names = ["../x.png", f"{tmp_path}/y.png", "a/../../z.png", "..\\w", "same.png", "same.png", "same.png/under.png"]
    names += ["manifest.jsonl", "", "..", "a\0b", "猫" * 300, ".hidden.png"]
    write_records("in/file", [{"image": encoded(pixels(i)), "filename": n.encode()} for i, n in enumerate(names)])
    imgshard.extract("in/file", "deep/files")
    outside = [path for path in Path().rglob("*") if path.is_file() and not path.is_relative_to("deep/files")]
    assert outside == [Path("in/file")]
    convert("deep/files/manifest.jsonl", shuffle=False)
    np.testing.assert_array_equal([example["image"] for example in loaded()], [pixels(i) for i in range(len(names))])


def test_a_folder_with_files_is_refused():
    convert(manifest())
    write("files/0.png", "mine")
    with pytest.raises(imgshard.UsageError, match="empty"):
        imgshard.extract("out", "files")
