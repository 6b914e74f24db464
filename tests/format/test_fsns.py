import json
import re
from pathlib import Path

import numpy as np
import pytest

import imgshard

from helpers import by_name, convert, labels, loaded, picture, pixels, rejections, write


def lines(texts, **options):
    for name, text in texts.items():
        picture(f"in/{name}.png")
        write(f"in/{name}.txt", text)
    return convert("in", layout="fsns", max_rejected="100%", **options)


def read_charset(path):
    """With Attention OCR's pattern."""
    matches = (re.match(r"(\d+)\t(.+)", line) for line in Path(path).read_text().split("\n"))
    return [(int(match[1]), match[2]) for match in matches if match]


@pytest.mark.parametrize("format", ["png", "raw"])
def test_real_lines_are_paired_with_their_own_texts(data, format):
    folder, charset = data / "ocr/lines", data / "ocr/dic.txt"
    convert(folder, layout="fsns", charset=charset, format=format)
    ids, stored = {text: id for id, text in read_charset(charset)}, by_name()
    assert len(stored) == 12
    for name, example in stored.items():
        text = (folder / name).with_suffix(".txt").read_text("utf-8-sig").rstrip("\n")
        assert example["image/unpadded_class"] == [ids[character] for character in text]
        assert example["image/class"] == example["image/unpadded_class"] + [5462] * (37 - len(text))
        assert (example["image/text"], example["image/format"]) == ([text.encode()], [format.encode()])
    assert read_charset("out/charset.txt")[-1] == (5462, "<nul>")

    (batch,), charset = loaded(batch_size=12), imgshard.info("out").charset
    assert (batch["image"].shape, batch["label"].shape) == ((12, 150, 600, 3), (12, 37))
    for key in ("label", "unpadded_label"):
        assert imgshard.reader.ids_to_text(batch[key], charset).numpy().tolist() == batch["text"].tolist()
    assert charset.decode(batch["label"][0]) == batch["text"][0].decode()


def test_the_fsns_charset_has_a_space_shared_ids_and_a_null(data):
    charset = data / "ocr/charset_size=134.txt"
    entries = [entry for entry in read_charset(charset) if entry[0] in (0, 2)]
    assert len(entries) > 2
    lines({"a": "".join(text for _, text in entries)}, charset=charset, max_length=8)
    assert labels(key="image/class")["a.png"] == [id for id, _ in entries] + [133] * (8 - len(entries))
    assert imgshard.info("out").num_classes == 134


def test_spaces_are_text_and_marks_and_line_ends_are_not():
    lines({"a": "\ufeff a b \r\n", "b": "ab\n \n".encode("utf-16"), "c": "a\nb", "d": ""})
    assert labels(key="image/text") == {"a.png": [b" a b "], "b.png": [b"ab"]}
    assert rejections() == {"c.png": "second line of text", "d.png": "no text"}
    assert read_charset("out/charset.txt") == [(0, " "), (1, "a"), (2, "b"), (3, "<nul>")]


def test_what_has_no_partner_is_rejected_and_folders_are_not_classes():
    picture("in/x/1.png")
    write("in/y/1.txt", "stray")
    lines({"x/10": "ten", "y/2": "two"})
    assert labels(key="image/text") == {"x/10.png": [b"ten"], "y/2.png": [b"two"]}
    assert rejections() == {"x/1.png": "no text file", "y/1.txt": "text without an image"}
    assert imgshard.info("out").classes is None


def test_text_is_never_cut_and_the_summary_says_what_would_fit():
    summary = lines({"a": "ab", "b": "ababa", "c": "aß"}, max_length=4, charset=write("set.txt", "0\ta\n1\tb\n"))
    assert rejections() == {"b.png": "text too long", "c.png": "character outside the charset"}
    assert "lacks 'ß'" in str(summary) and "--max-length 5" in str(summary)


def test_padding_records_the_original_width_and_the_config_matches():
    convert([{"path": picture("a.png"), "text": "007"}], layout="fsns", size="12x40", fit="pad", null_id=0)
    example = by_name()["a.png"]
    assert [example[f"image/{key}"] for key in ("orig_width", "width", "height")] == [[16], [40], [12]]
    assert example["image/unpadded_class"] == [1, 1, 2]
    np.testing.assert_array_equal(loaded()[0]["image"][:, :16], pixels())
    config = json.loads(Path("out/fsns_config.json").read_text())
    expected = {"image_shape": [12, 40, 3], "num_of_views": 1, "max_sequence_length": 37, "null_code": 0}
    assert config.items() >= {**expected, "charset_filename": "charset.txt"}.items()
    assert config["splits"]["train"]["size"] == len(list(Path("out").glob(config["splits"]["train"]["pattern"])))
