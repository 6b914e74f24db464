"""Damage rejects a row. A lack of memory, or any other failure, ends the job and names the file."""

import io
import struct
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import tifffile
from PIL import Image

import imgshard
from imgshard.transforms import steps
from imgshard.transforms.errors import BadRow, DeclarationError
from imgshard.transforms.image.decode import open_picture
from imgshard.transforms.options import DecodeOptions, ResizeOptions, SourceOptions
from imgshard.transforms.sample import Sample
from imgshard.transforms.sources.ignoring import SourceFiles
from imgshard.transforms.sources.tables.parquet import Parquet
from imgshard.transforms.sources.tables.parquet_footer import column_sizes

from helpers import convert, encoded, picture, pixels, python, rejections, write

# Takes each file through the steps with a few amounts of memory to spare, and prints what came of it.
SHORT_OF_MEMORY = """
import os, resource, tifffile
from imgshard.transforms import errors, steps
from imgshard.transforms.options import DecodeOptions, ResizeOptions
from imgshard.transforms.sample import Sample

def every_step(sample):
    sample = steps.resize(steps.decode(sample, DecodeOptions(), True), ResizeOptions(resize=2900))
    sample.picture.encode("keep", None)
    return sample

for name in os.listdir("in"):
    sample = Sample(name, content=open(f"in/{name}", "rb").read())
    for megabytes in (4, 20, 45, 70):
        if os.fork() == 0:
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), -1))
            try:
                print(name, steps.attempt(every_step, sample).rejection or "converted", flush=True)
            except errors.ConversionError as error:
                print(name, error, flush=True)
            os._exit(0)
        assert os.wait()[1] == 0, name
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux holds a process to its limit.")
def test_no_decoder_blames_a_sound_file_for_a_lack_of_memory():
    Path("in").mkdir()
    image = Image.new("RGB", (3000, 3000), "teal")
    image.save("in/a.jpg", progressive=True)
    image.save("in/a.webp", lossless=True, method=0)
    image.save("in/a.png", compress_level=1)
    image.save("in/a.tif", compression="tiff_adobe_deflate", strip_size=10**8)
    lines = python(SHORT_OF_MEMORY).splitlines()
    assert len(lines) == 16
    for line in lines:
        name, outcome = line.split(" ", 1)
        assert outcome == "converted" or outcome.startswith(f"Memory ran out on {name}.")


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        ("simplejpeg.decode_jpeg", MemoryError(), r"Memory ran out on a\.jpg"),
        ("simplejpeg.encode_jpeg", KeyError("odd"), r"Cannot convert a\.jpg \(KeyError: 'odd'\)"),
        ("imgshard.transforms.manifest.loader.fetch", MemoryError(), r"Memory ran out on a\.jpg"),
    ],
)
def test_a_failure_names_the_file_and_a_rerun_converts_it(function, error, message, monkeypatch):
    def fail(*arguments, **keywords):
        raise error

    source = {picture("a.jpg"): 0}
    with monkeypatch.context() as patch:
        patch.setattr(function, fail)
        with pytest.raises(imgshard.ConversionError, match=message):
            convert(source, resize=8)
    assert convert(source, resize=8).written == 1


def test_a_declaration_error_names_the_file():
    def step(sample):
        raise DeclarationError("Declare it.")

    with pytest.raises(DeclarationError, match=r"^a\.jpg: Declare it\.$"):
        steps.attempt(step, Sample("a.jpg"))


def test_whatever_a_decoder_raises_rejects_the_row(monkeypatch):
    monkeypatch.setattr("simplejpeg.decode_jpeg", lambda *arguments, **keywords: [][0])
    convert({picture("a.jpg"): 0, picture("b.png"): 0})
    assert rejections() == {"a.jpg": "damaged image"}


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("cutting", [{"rowsperstrip": 16}, {"tile": (16, 16)}])
@pytest.mark.parametrize("fault", ["taller", "no offset", "no length"])
def test_a_tiff_that_lacks_a_strip_or_a_tile_is_rejected(dtype, compression, cutting, fault):
    source = pixels(0, 40, 24).astype(dtype)
    tifffile.imwrite("a.tif", source, compression=compression, **cutting)
    np.testing.assert_array_equal(open_picture(Path("a.tif").read_bytes()).pixels, source)

    with tifffile.TiffFile("a.tif", mode="r+") as file:
        tags, kind = file.pages.first.tags, "Tile" if "tile" in cutting else "Strip"
        offsets, lengths = tags[f"{kind}Offsets"], tags[f"{kind}ByteCounts"]
        tag, value = {
            "taller": (tags["ImageLength"], 400),
            "no offset": (offsets, (*offsets.value[:-1], 0)),
            "no length": (lengths, (0, *lengths.value[1:])),
        }[fault]
        tag.overwrite(value)
    with pytest.raises(BadRow, match="damaged image"):
        open_picture(Path("a.tif").read_bytes())


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("bigtiff", [False, True])
def test_sizes_are_judged_before_tifffile_multiplies_them(byteorder, bigtiff, monkeypatch):
    tifffile.imwrite("a.tif", pixels().astype(np.uint16), byteorder=byteorder, bigtiff=bigtiff)
    np.testing.assert_array_equal(open_picture(Path("a.tif").read_bytes()).pixels, pixels())
    with tifffile.TiffFile("a.tif", mode="r+") as file:
        file.pages.first.tags["ImageWidth"].overwrite((16, 16))
    monkeypatch.delattr(tifffile, "TiffFile")
    with pytest.raises(BadRow, match="not one whole number"):
        open_picture(Path("a.tif").read_bytes())


def test_a_jpeg_with_no_components_is_rejected():
    content = bytearray(encoded(pixels(), "JPEG"))
    content[content.index(b"\xff\xc0") + 9] = 0
    with pytest.raises(BadRow, match="0 components"):
        open_picture(bytes(content))


def test_a_tiny_jpeg_that_claims_a_huge_size_is_rejected_from_its_header():
    content = bytearray(encoded(pixels(), "JPEG", progressive=True))
    struct.pack_into(">HH", content, content.index(b"\xff\xc2") + 5, 16000, 16000)
    with pytest.raises(BadRow, match="far too short"):
        open_picture(bytes(content))


def test_a_long_run_of_padding_takes_no_time():
    start = time.process_time()
    with pytest.raises(BadRow, match="ends before"):
        open_picture(b"\xff\xd8" + b"\xff" * 200_000 + b"\0")
    assert time.process_time() - start < 1


def test_max_pixels_judges_the_resized_picture():
    source = {write("sliver.png", encoded(pixels(0, 1, 8000))): 0, picture("usual.png"): 0}
    convert(source, resize=256, max_pixels="1M")
    assert rejections() == {"sliver.png": "too many pixels"}
    assert "--max-pixels" in Path("out/rejected.csv").read_text()


@pytest.mark.parametrize(
    ("source", "asked", "limit", "result"),
    [
        ((12, 16), {"size": "20000x20000"}, {}, (20000, 20000, 3)),
        ((12, 16), {"resize": 18000}, {}, (18000, 24000, 3)),
        ((12, 16), {"size": "2000x2000"}, {"max_pixels": "1M"}, None),
        ((1, 8000), {"resize": 256}, {}, None),
        ((900_000, 1), {"size": "1000x1000"}, {}, None),
    ],
)
def test_only_a_size_that_is_plainly_asked_for_outranks_the_default_limit(source, asked, limit, result):
    sample = Sample("a.png", content=encoded(np.zeros((*source, 3), np.uint8)))
    sample = steps.decode(sample, DecodeOptions(**limit), verify=False)
    sample = steps.attempt(lambda sample: steps.resize(sample, ResizeOptions(**asked)), sample)
    assert (None if sample.rejection else sample.picture.shape) == result


def parquet_lines(cells, **options):
    images = [{"bytes": b"\x89" * 200_000, "path": "a.png"}] * len(cells)
    pyarrow.parquet.write_table(pa.table({"image": images, "note": cells}), "m.parquet", **options)
    source = Parquet(
        str(Path("m.parquet").resolve()), ".", SourceFiles(), SourceOptions(max_row_bytes=10_000), wants_text=False
    )
    return list(source.lines())


@pytest.mark.parametrize("large", ["x" * 10_100, [0] * 1300, {"words": ["x" * 101] * 100}], ids=type)
def test_a_parquet_row_over_the_limit_is_refused_by_its_number(large):
    with pytest.raises(imgshard.UsageError, match=r"m\.parquet has a row of over 10,000.*row 3\).*--max-row-bytes"):
        parquet_lines([None, None, large, None])


@pytest.mark.parametrize("type", [pa.string(), pa.string_view(), pa.dictionary(pa.int32(), pa.string())], ids=str)
def test_the_limit_is_for_each_row_and_spares_files(type):
    assert len(parquet_lines(pa.array([letter * 9000 for letter in "abcdef"], type))) == 6


@pytest.mark.parametrize("large", ["x" * 10**6, [0] * 10**5], ids=type)
def test_parquet_metadata_refuses_a_row_before_it_is_inflated(large, monkeypatch):
    monkeypatch.delattr(pyarrow.parquet.ParquetFile, "iter_batches")
    with pytest.raises(imgshard.UsageError, match="--max-row-bytes"):
        parquet_lines([large])


def test_the_footer_gives_the_sizes_that_pyarrow_does():
    table = pa.table({"name": [f"{i}.png" for i in range(40)], "tags": [[0.5] * i for i in range(40)]})
    pyarrow.parquet.write_table(table, file := io.BytesIO(), row_group_size=2)
    groups = pyarrow.parquet.read_metadata(file).to_dict()["row_groups"]
    expected = [[(c["num_values"], c["total_uncompressed_size"]) for c in group["columns"]] for group in groups]
    assert column_sizes(file) == expected
