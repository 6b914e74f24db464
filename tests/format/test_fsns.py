"""Lines of text: the fsns layout, charsets, and one height for all."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import imgshard
from imgshard import cli, reader
from imgshard.transforms.options import RecordOptions, ResizeOptions

from helpers import (
    ROOT,
    but_for_their_history,
    by_name,
    convert,
    examples,
    labels,
    loaded,
    picture,
    pixels,
    rejections,
    write,
)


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


def charset_of(text, **options):
    return RecordOptions(layout="fsns", charset=write("set.txt", text), **options).charset


@pytest.mark.parametrize("name", ["en_dict.txt", "ppocr_keys_v1.txt"])
def test_a_real_dictionary_gives_each_character_its_line_number(data, name):
    text = (data / "ocr" / name).read_text("utf-8")
    assert charset_of(text).characters == ["", *text.removesuffix("\n").split("\n")]


@pytest.mark.parametrize("text", ["7\n \nb\n", "\ufeff7\r\n \r\nb", "7 \n \nb\t\n\n\n"])
def test_a_character_a_line_counts_from_one_and_has_the_space(text):
    charset = charset_of(text)
    assert charset.encode("b 7") == [3, 2, 1]
    assert charset.null_id == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\n\nb\n", "line 2 is empty"),
        ("a\nb\na\n", "line 3: 'a' already has the id 1"),
        ("0 a\n1 b\n", "line 1: '0 a' is not one character"),
        ("0\ta\nb\n", "line 2: 'b' is not an id, a tab and a character"),
    ],
)
def test_a_charset_whose_ids_are_in_doubt_is_refused(text, message):
    with pytest.raises(imgshard.UsageError, match=message):
        charset_of(text)


def two_lines(**columns):
    return [
        {"path": picture("a.png", width=16), "text": "ab", **columns},
        {"path": picture("b.png", width=50), "text": "b a b", **columns},
    ]


@pytest.mark.parametrize("options", [{"layout": "tensor-example"}, {"layout": "fsns", "format": "raw"}])
def test_a_height_alone_keeps_the_aspect_ratio(options):
    rows = two_lines()
    convert(rows, size="32x", shuffle=False, **options)
    assert [example["image"].shape for example in loaded()] == [(32, 43, 3), (32, 133, 3)]
    assert convert(rows, size=(32, None), shuffle=False, **options).unchanged


def test_a_height_alone_cannot_be_padded_into():
    with pytest.raises(imgshard.UsageError, match="Give it a width"):
        ResizeOptions(size="32x", fit="pad")


def test_lines_of_one_height_have_their_measures_and_survive_extract():
    convert(two_lines(), layout="fsns", size="24x", charset=write("set.txt", "a\nb\n \n"), shuffle=False)
    (batch,) = loaded(batch_size=2)
    assert batch["orig_width"].tolist() == [32, 100]
    assert batch["length"].tolist() == [2, 5]
    assert batch["unpadded_label"].tolist() == [[1, 2, 0, 0, 0], [2, 3, 1, 3, 2]]

    command = shlex.split(imgshard.extract("out", "files").command)
    assert cli.main([*command[1:], "--workers=1"]) == 0
    assert by_name("OUT") == dict(zip(by_name(), but_for_their_history(examples()), strict=True))


def test_a_column_keeps_the_name_of_a_measure():
    convert(two_lines(length=0.5), layout="fsns", size="12x60", fit="pad", shuffle=False)
    assert [example["length"] for example in loaded()] == [0.5, 0.5]
    assert [example["orig_width"] for example in loaded()] == [16, 50]
    imgshard.extract("out", "files")
    row = json.loads(Path("files/manifest.jsonl").read_text().splitlines()[0])
    assert row["length"] == 0.5
    assert "orig_width" not in row


def test_the_manuals_ctc_recipe_scores_a_perfect_prediction_as_0_and_spells_it():
    import keras

    for number, text in enumerate(["a book", "zoo"]):
        picture(f"lines/{number}.png")
        write(f"lines/{number}.txt", text)
    (command,) = re.findall(r"^imgshard (convert lines ctc .*)", (ROOT / "docs/layouts.md").read_text(), re.MULTILINE)
    assert cli.main([*shlex.split(command), "--workers", "1"]) == 0
    charset, (batch,) = imgshard.info("ctc").charset, loaded("ctc", batch_size=2)
    steps = np.full((2, 2 * batch["label"].shape[1]), charset.null_id)
    steps[:, ::2] = batch["label"]
    logits = 30 * np.eye(len(charset), dtype=np.float32)[steps]

    assert float(keras.losses.CTC()(batch["label"], logits)) < 1e-3
    ids = keras.ops.ctc_decode(logits, [steps.shape[1]] * 2)[0][0]
    assert [charset.decode(line).encode() for line in ids] == batch["text"].tolist()
    assert reader.ids_to_text(ids, charset).numpy().tolist() == batch["text"].tolist()
