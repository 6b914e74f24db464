"""Manifests, class lists and sidecar texts, in Unicode and in legacy encodings."""

import pytest

import imgshard
from imgshard.transforms.options import SourceOptions
from imgshard.transforms.sources.ignoring import SourceFiles
from imgshard.transforms.sources.sidecars import read_sidecar
from imgshard.transforms.sources.tables.delimited import Delimited
from imgshard.transforms.text import read_lines

from helpers import write

FILLER = "a.png,plain\n" * 200_000


def rows(*names):
    return "".join(f"{i}.png,{name}\n" for i, name in enumerate(names))


def read(data, **options):
    """Return a manifest's text and its warnings."""
    table = Delimited(
        str(write("m.csv", data).resolve()), ".", SourceFiles(), SourceOptions(**options), wants_text=False
    )
    return "".join(table.text_lines()), table.warnings


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        *[("cp1252", [name]) for name in ("niño", "café", "José", "château", "20°C", "Größe", "£5")],
        ("cp1251", ["кошка", "собака"]),
        ("gb18030", ["猫", "狗", "飞机"]),
        ("big5hkscs", ["波斯貓", "飛機", "這是一隻黑色的狗", "臺灣的腳踏車"]),
        ("cp932", ["ねこ", "動物\\いぬ"]),
        ("cp949", ["고양이", "자동차"]),
    ],
)
def test_a_legacy_encoding_is_read_with_a_warning(encoding, names):
    content = "path,label\n" + rows(*names)
    text, [warning] = read(content.encode(encoding))
    assert text == content
    assert encoding in warning
    assert names[0] in warning
    assert "--encoding" in warning


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-16", "utf-32", "utf-8-sig"])
def test_unicode_is_read_without_a_warning(encoding):
    content = "猫.png,café\n" + rows("dog", "owl")
    assert read(content.encode(encoding)) == (content, [])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_may_first_appear_deep_in_a_file(encoding):
    text, _ = read((FILLER + "b.png,niño").encode(encoding))
    assert text.endswith("b.png,niño")


@pytest.mark.parametrize(
    "data",
    [
        rows("café").encode() + (FILLER + rows("niño", "Größe", "crème")).encode("cp1252"),
        (rows("niño", "Größe", "crème") + FILLER).encode("cp1252") + rows("café").encode(),
        rows("波斯猫", "飞机").encode()[:-2],
        b"0.png,caf\xc3\n" + rows("niño", "Größe").encode(),
    ],
    ids=["UTF-8 first", "UTF-8 last", "cut", "damaged"],
)
def test_a_file_that_is_partly_utf8_is_refused(data):
    with pytest.raises(imgshard.UsageError, match=r"only in part.*--encoding"):
        read(data)


@pytest.mark.parametrize(
    "data", [bytes(range(256)) * 8, rows("cat", "dog", "owl").encode() + b"\0"], ids=["bytes", "NUL"]
)
def test_a_binary_file_is_refused(data):
    with pytest.raises(imgshard.UsageError, match="is not text"):
        read(data)


@pytest.mark.parametrize(
    ("saved", "given"), [("cp1250", "cp1250"), ("utf-8-sig", "utf-8"), ("utf-16", "cp1252"), ("utf-16-be", "utf-16")]
)
def test_only_a_byte_order_mark_overrules_a_given_encoding(saved, given):
    content = rows("żółć")
    assert read(content.encode(saved), encoding=given) == (content, [])


def test_a_western_class_list_is_taken_at_its_word(capsys):
    assert read_lines(str(write("c.txt", "niño\nowl\n".encode("cp1252"))), "--classes") == ["niño", "owl"]
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_sidecar_may_be_any_unicode(encoding, tmp_path):
    write("a.txt", "café".encode(encoding))
    assert read_sidecar(SourceFiles(), str(tmp_path), "a.txt", SourceOptions()) == ("café", None)


@pytest.mark.parametrize("encoding", ["cp1251", "utf-16-le"])
def test_a_sidecar_is_never_guessed(encoding, tmp_path):
    write("a.txt", "кот и пёс".encode(encoding))
    _, (reason, _) = read_sidecar(SourceFiles(), str(tmp_path), "a.txt", SourceOptions())
    assert reason == "text in an unknown encoding"
    assert read_sidecar(SourceFiles(), str(tmp_path), "a.txt", SourceOptions(encoding=encoding)) == ("кот и пёс", None)
