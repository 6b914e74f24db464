"""This program uses everything that release 0.1.0 (commit ef77c58) documents, as a user's script would.

If it fails, a change has broken users' programs. Mend that change, or follow its step in CHANGELOG.md here.
Run it in an empty folder. It needs no cluster and no bucket, and imports nothing from the other tests.
"""

import contextlib
import csv
import glob
import hashlib
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import apache_beam as beam
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
from numpy.testing import assert_array_equal
from PIL import Image

import imgshard
from imgshard import reader
from imgshard.transforms import (
    DecodeImages,
    NormaliseChannels,
    ReadManifest,
    ResizeImages,
    SerializeExamples,
    WriteDataset,
)

CLASSES = ["cat", "dog", "owl"]
FILENAMES = [f"{CLASSES[i // 4]}/{i:02d}.png" for i in range(12)]
LABELS = [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2]


def pixels(number):
    row, column, channel = np.indices((4, 6, 3))
    return ((number * 37 + row * 29 + column * 11 + channel * 83) % 251).astype(np.uint8)


def mask_pixels(number):
    return (1 + number + np.arange(24).reshape(4, 6, 1)).astype(np.uint8)


def save(path, array, **settings):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path, **settings)


def write_inputs():
    """Write pictures in class folders, and two manifests of them. Only `plain.csv` has the usual column names."""
    plain = ["path,label,mask,weight"]
    unusual = ["foto;klasse;wort;umriss;teil"]
    for i, name in enumerate(FILENAMES):
        save(f"photos/{name}", pixels(i))
        save(f"photos_masks/{i}.png", mask_pixels(i)[..., 0])
        plain.append(f"photos/{name},{CLASSES[i // 4]},photos_masks/{i}.png,{i / 2}")
        unusual.append(f"{name};{CLASSES[i // 4]}|pet;猫 {i};../photos_masks/{i}.png;{['train', 'test'][i % 2]}")
    Path("plain.csv").write_text("\n".join(plain), encoding="utf-8")
    Path("unusual.csv").write_text("\n".join(unusual), encoding="gbk")
    Path("classes.txt").write_text("pet\nowl\ndog\ncat\n")

    save("lines/0.png", pixels(0))
    save("lines/1.png", pixels(1))
    Path("lines/0.txt").write_text("ab\n")
    Path("lines/1.txt").write_text("b a\n")
    Path("charset.txt").write_text("0\t \n1\tb\n2\ta\n")

    exif = Image.Exif()
    exif[0x0112] = 6  # A viewer turns this picture a quarter clockwise.
    save("odd/turned.png", pixels(0), exif=exif)
    save("odd/clear.png", np.zeros((4, 6, 4), np.uint8))
    save("odd/large.png", np.zeros((40, 60, 3), np.uint8))
    Path("odd/broken.png").write_text("This is no picture.")


def convert(source, out, **options):
    return imgshard.convert(source, out, workers=1, quiet=True, **options)


def examples(path, *arguments, **options):
    return list(imgshard.load(path, *arguments, **options).as_numpy_iterator())


def by_filename(path, *arguments, **options):
    return {example["filename"].decode(): example for example in examples(path, *arguments, **options)}


def records(pattern):
    return tf.data.TFRecordDataset(sorted(glob.glob(pattern)))


def first_record(folder):
    return next(iter(records(f"{folder}/train*")))


def rejections(out):
    with open(f"{out}/rejected.csv", encoding="utf-8") as file:
        return {row["path"]: row for row in csv.DictReader(file)}


def command(line, exit_code=0):
    program = Path(sys.executable).with_name("imgshard")
    done = subprocess.run([program, *shlex.split(line)], capture_output=True, text=True)
    assert done.returncode == exit_code, done.stderr
    return done.stdout


@contextlib.contextmanager
def raises(kind):
    """Yield a list, which holds the error once the block has ended."""
    caught = []
    try:
        yield caught
    except kind as error:
        caught.append(error)
    assert caught, f"No {kind.__name__} was raised."


def check_summary_and_info():
    forecast = convert("plain.csv", "encoded", dry_run=True)
    assert forecast.dry_run
    assert forecast.sampled == 12
    assert not os.path.exists("encoded")

    summary = convert("plain.csv", "encoded", shards=2, shuffle=False)
    assert isinstance(summary, imgshard.Summary)
    assert summary.out == os.path.abspath("encoded")
    assert summary.layout == "encoded"
    assert summary.rows == 12
    assert summary.written == 12
    assert summary.rejected == 0
    assert summary.reasons == {}
    assert summary.splits == {"train": 12}
    assert summary.shards == 2
    assert summary.bytes == sum(map(os.path.getsize, glob.glob("encoded/train*")))
    assert summary.classes == CLASSES
    assert summary.columns == {"image": "path", "label": "label", "mask": "mask"}
    assert summary.changes == {}
    assert isinstance(summary.advice, list)
    assert summary.seconds > 0
    assert not summary.unchanged
    assert summary.to_json()["written"] == 12
    assert "12 records" in str(summary)
    assert convert("plain.csv", "encoded", shards=2, shuffle=False).unchanged

    info = imgshard.info("encoded")
    assert info.layout == "encoded"
    assert info.records == 12
    assert info.counts == {"train": 12}
    assert info.classes == CLASSES
    assert info.num_classes == 3
    assert info.charset is None
    assert info.features["image"].dtype == "uint8"
    assert info.features["image"].shape == (4, 6, 3)
    assert info.features["weight"].dtype == "float32"
    assert reader.info(Path("encoded")).counts == {"train": 12}

    document = json.loads(Path("encoded/dataset.json").read_text())
    shard = document["splits"]["train"]["shards"][0]
    assert document["format_version"] == 1
    assert document["splits"]["train"]["class_counts"] == {"cat": 4, "dog": 4, "owl": 4}
    assert shard["file"] == "train-00000-of-00002.tfrecord"
    assert shard["sha256"] == hashlib.sha256(Path("encoded", shard["file"]).read_bytes()).hexdigest()
    assert Path("encoded/labels.txt").read_text() == "0:cat\n1:dog\n2:owl\n"
    assert len(Path("encoded/index/train-00000-of-00002.idx").read_text().splitlines()) == 6
    assert Path("encoded/dataset_info.json").exists()
    assert Path("encoded/features.json").exists()
    assert isinstance(imgshard.__version__, str)


def check_sources():
    columns = {"path": [f"photos/{name}" for name in FILENAMES], "label": LABELS}
    rows = pa.table(columns).to_pylist()
    pq.write_table(pa.table(columns), "rows.parquet")
    pd.DataFrame(columns).to_csv("rows.tsv", sep="\t", index=False)
    Path("rows.json").write_text(json.dumps(rows))
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("rows.txt").write_text("".join(f"{row['path']} {row['label']}\n" for row in rows))
    sources = [
        "photos",
        "photos/*/*.png",
        Path("rows.parquet"),
        "rows.tsv",
        "rows.json",
        "rows*.jsonl",
        "rows.txt",
        {row["path"]: row["label"] for row in rows},
        pa.table(columns),
        pd.DataFrame(columns),
        ({"image": Image.fromarray(pixels(i)), "label": LABELS[i]} for i in range(12)),
    ]
    for number, source in enumerate(sources):
        convert(source, f"source{number}", shuffle=False)
        found = examples(f"source{number}")
        assert [example["label"] for example in found] == LABELS, source
        assert_array_equal(found[5]["image"], pixels(5))

    tiles = ({"image": np.full((2, 2, 13), i, "float32"), "label": i / 2, "cloud": 0.25} for i in range(3))
    convert(tiles, "tiles", layout="tensor-example", label_type="float", shuffle=False)
    tile = examples("tiles")[2]
    assert_array_equal(tile["image"], np.full((2, 2, 13), 2, "float32"), strict=True)
    assert tile["label"] == 1.0
    assert tile["cloud"] == 0.25


def check_image_options():
    odd = {"odd/turned.png": 0, "odd/clear.png": 1}
    convert(odd, "upright", background="red", channels=3, exif="apply", label_offset=1, shard_size="1MB")
    found = by_filename("upright")
    assert_array_equal(found["odd/turned.png"]["image"], np.rot90(pixels(0), -1))
    assert found["odd/clear.png"]["image"][0, 0].tolist() == [255, 0, 0]
    assert found["odd/clear.png"]["label"] == 2

    convert(odd, "kept", exif="ignore", channels="keep", dtype="keep", format="keep")
    found = by_filename("kept")
    assert_array_equal(found["odd/turned.png"]["image"], pixels(0))
    assert found["odd/clear.png"]["image"].shape == (4, 6, 4)

    convert(odd, "cropped", size=(4, 4), fit="crop", channels=4, dtype="uint16", format="png", exif="ignore")
    image = by_filename("cropped")["odd/turned.png"]["image"]
    assert_array_equal(image[..., :3], pixels(0)[:, 1:5].astype("uint16") * 257, strict=True)

    convert("photos", "jpeg", resize=8, channels=1, format="jpeg", quality=80, label_column="none")
    example = by_filename("jpeg")["cat/00.png"]
    assert example["image"].shape == (8, 12, 1)
    assert "label" not in example
    stored = tf.train.Example.FromString(first_record("jpeg").numpy()).features.feature
    assert stored["image/format"].bytes_list.value == [b"jpg"]

    halves = convert("photos", "halves", split="train=0.5,validation=0.5", seed=1)
    assert sorted(halves.splits) == ["train", "validation"]
    assert sorted([*by_filename("halves", "train"), *by_filename("halves", split="validation")]) == FILENAMES


def check_load():
    dataset = imgshard.load("encoded")
    found = list(dataset.as_numpy_iterator())
    assert len(dataset) == 12
    assert [example["filename"].decode() for example in found] == [f"photos/{name}" for name in FILENAMES]
    assert_array_equal(found[5]["image"], pixels(5), strict=True)
    assert_array_equal(found[5]["mask"], mask_pixels(5), strict=True)
    assert found[5]["weight"] == 2.5

    batches = examples(
        "encoded",
        split="train",
        size=(8, 12),
        method="nearest",
        dtype="float32",
        batch_size=5,
        drop_remainder=True,
        as_supervised=True,
    )
    images, labels = batches[0]
    assert len(batches) == 2
    assert_array_equal(images[1], pixels(1).repeat(2, 0).repeat(2, 1).astype("float32"), strict=True)
    assert labels.tolist() == LABELS[:5]

    shuffled = list(by_filename("encoded", shuffle=True, seed=1))
    assert shuffled != sorted(shuffled)
    assert shuffled == list(by_filename("encoded", shuffle=True, seed=1))
    assert [example["label"] for example in examples("encoded", num_shards=2, shard_index=1)] == LABELS[6:]
    assert len(examples("encoded/train-00000-of-00002.tfrecord")) == 6
    assert len(examples("encoded/train*")) == 12
    assert len(examples(glob.glob("encoded/train*"))) == 12

    (batch,) = examples("upright", batch_size=2)
    assert batch["image"].shape == (2, 6, 6, 3)
    assert sorted(batch["image_shape"].tolist()) == [[4, 6, 3], [6, 4, 3]]


def check_parse_functions():
    for layout in ["raw", "tensor-example"]:
        convert("plain.csv", layout, layout=layout, shuffle=False)
    functions = {
        "encoded": reader.parse_encoded,
        "raw": reader.parse_raw,
        "tensor-example": reader.parse_tensor_example,
    }
    for layout, parse in functions.items():
        record = first_record(layout)
        assert_array_equal(parse(record)["image"], pixels(0))
        assert parse(record)["filename"] == b"photos/cat/00.png"
        example = parse(record, channels=3, dtype="uint8", rank=3, label=int, mask="uint8", columns={"weight": float})
        assert example["label"] == 0
        assert example["weight"] == 0.0
        assert_array_equal(example["mask"], mask_pixels(0))
        assert "label" not in parse(record, label=None)
        assert_array_equal(reader.parser(layout)(record)["mask"], mask_pixels(0))
    parsed = records("encoded/train*").map(reader.parser("encoded", split="train"))
    assert [int(example["label"]) for example in parsed] == LABELS
    tile = reader.parse_tensor_example(first_record("tiles"), channels=13, dtype="float32", label=float)
    assert tile["image"].shape == (2, 2, 13)

    convert("photos", "tensor", layout="tensor", shuffle=False, label_offset=1)
    example = reader.parse_tensor(first_record("tensor"), label=int)
    assert_array_equal(example["image"], pixels(0))
    assert example["label"] == 1
    assert imgshard.info("tensor").classes == ["background", *CLASSES]
    convert("photos", "bare", layout="tensor", shuffle=False, label_column="none")
    assert_array_equal(reader.parse_tensor(first_record("bare"))["image"], pixels(0))
    with raises(tf.errors.InvalidArgumentError) as caught:
        reader.parse_encoded(first_record("raw"))
    assert "parse_raw" in str(caught[0])

    doubled = pixels(0).repeat(2, 0).repeat(2, 1)
    assert_array_equal(reader.reshape(data=pixels(0).tobytes(), shape=(4, 6, 3), dtype="uint8"), pixels(0))
    assert_array_equal(reader.reshape(pixels(0).tobytes(), (4, 6, 3), "uint8", channels=3), pixels(0))
    assert_array_equal(reader.resize(image=pixels(0), size=(8, 12), method="nearest"), doubled)
    assert_array_equal(reader.resize_shorter_side(image=pixels(0), side=8, method="nearest"), doubled)
    assert reader.resize(pixels(0), (2, 2)).dtype == tf.uint8
    assert reader.resize(pixels(0), (2, 2), "area", dtype="float32").dtype == tf.float32
    assert reader.resize_shorter_side(pixels(0), 3).shape == (3, 4, 3)


def check_text_lines():
    options = {"size": "4x8", "fit": "pad", "charset": "charset.txt", "max_length": 4, "null_id": 3}
    convert("lines", "ocr", layout="fsns", shuffle=False, **options)
    charset = imgshard.info("ocr").charset
    example = reader.parse_fsns(first_record("ocr"), max_length=4)
    assert example["label"].numpy().tolist() == [2, 1, 3, 3]
    assert example["unpadded_label"].numpy().tolist() == [2, 1]
    assert example["text"] == b"ab"
    assert_array_equal(example["image"][:, :6], pixels(0))
    assert reader.ids_to_text(example["label"], charset) == b"ab"
    assert charset.decode([1, 0, 2, 3]) == "b a"
    assert by_filename("ocr")["1.png"]["text"] == b"b a"
    assert "3\t<nul>" in Path("ocr/charset.txt").read_text()
    assert Path("ocr/fsns_config.json").exists()

    convert("lines", "ocr_defaults", layout="fsns", format="raw")
    example = reader.parse_fsns(first_record("ocr_defaults"))
    assert example["image"].shape == (150, 600, 3)
    assert example["label"].shape == (37,)


def check_tools():
    inspection = imgshard.inspect("encoded")
    assert inspection.layout == "encoded"
    assert inspection.records == 12
    assert inspection.classes == CLASSES
    assert inspection.splits["train"].shards == 2
    assert inspection.class_counts == {"cat": 4, "dog": 4, "owl": 4}
    assert "image/encoded" in inspection.snippet
    assert inspection.to_json()["num_classes"] == 3

    verdict = imgshard.verify("encoded", strict=True)
    assert verdict.ok
    assert verdict.records == 12
    assert verdict.shards == 2
    assert verdict.faults == []
    convert([{"image": pixels(0), "label": label} for label in "ab"], "twice", layout="raw")
    assert imgshard.verify("twice").ok
    assert imgshard.verify("twice").warnings
    assert not imgshard.verify("twice", strict=True).ok

    page = imgshard.preview("encoded", output="page.html")
    assert page.output == os.path.abspath("page.html")
    assert page.samples == 12
    assert page.bytes == os.path.getsize("page.html")

    extraction = imgshard.extract("encoded", folder="files")
    assert extraction.folder == os.path.abspath("files")
    assert extraction.records == 12
    assert extraction.command.startswith("imgshard convert ")
    assert Path("files/photos/dog/05.png").read_bytes() == Path("photos/dog/05.png").read_bytes()
    assert len(Path("files/manifest.jsonl").read_text().splitlines()) == 12


def check_another_tools_files():
    with tf.io.TFRecordWriter("foreign.tfrecord", "ZLIB") as writer:
        for i in range(3):
            example = tf.train.Example()
            example.features.feature["image_raw"].bytes_list.value.append(pixels(i).astype("<u2").tobytes())
            example.features.feature["label"].int64_list.value.append(i)
            writer.write(example.SerializeToString())
    found = examples("foreign.tfrecord", shape=(4, 6, 3), stored_dtype="uint16")
    assert_array_equal(found[2]["image"], pixels(2).astype("uint16"), strict=True)
    assert found[2]["label"] == 2

    hints = {"shape": "4x6x3", "dtype": "uint16"}
    record = next(iter(tf.data.TFRecordDataset("foreign.tfrecord", "ZLIB")))
    assert_array_equal(reader.parser("foreign.tfrecord", **hints)(record)["image"], pixels(0))
    assert imgshard.inspect("foreign.tfrecord", **hints).compression == "zlib"
    assert imgshard.verify("foreign.tfrecord", **hints).ok
    assert imgshard.preview("foreign.tfrecord", **hints).output == os.path.abspath("report.html")
    assert imgshard.extract("foreign.tfrecord", "foreign_files", **hints).records == 3


def check_errors():
    assert issubclass(imgshard.ConversionError, imgshard.ImgshardError)
    assert issubclass(imgshard.TooManyRejected, imgshard.ImgshardError)
    assert issubclass(imgshard.UsageError, imgshard.ImgshardError)
    assert issubclass(imgshard.UsageError, ValueError)
    assert issubclass(imgshard.DatasetError, imgshard.UsageError)

    with raises(imgshard.UsageError):
        convert("photos", "never", resize=8, size="8x8")
    with raises(imgshard.UsageError):
        convert("photos", "never", misspelt_option=1)
    with raises(imgshard.UsageError):
        imgshard.load("halves")
    with raises(imgshard.ConversionError):
        convert("photos", "never", max_file_bytes=10)

    source = {"odd/turned.png": 0, "odd/large.png": 0, "odd/broken.png": 0, "lost.png": 1}
    with raises(imgshard.TooManyRejected) as caught:
        convert(source, "partial", max_rejected=0, max_pixels=100)
    assert caught[0].summary.written == 1
    assert caught[0].summary.rejected == 3
    assert caught[0].summary.reasons["missing file"] == 1
    assert list(rejections("partial")["lost.png"]) == ["row", "path", "reason", "detail"]
    assert convert(source, "partial", max_rejected="75%", max_pixels=100).unchanged

    with raises(imgshard.UsageError):
        convert("photos", "partial")
    assert convert("photos", "partial", overwrite=True).written == 12
    os.remove("partial/train-00000-of-00001.tfrecord")
    assert not imgshard.verify("partial").ok
    with raises(imgshard.DatasetError):
        imgshard.load("partial")


def check_commands():
    summary = json.loads(
        command(
            "convert unusual.csv by_command --image-column foto --label-column klasse --text-column wort "
            "--mask-column umriss --split-column teil --root photos --encoding gbk --label-type name "
            "--label-separator '|' --classes classes.txt --size 4x8 --fit pad --align left --channels 3 --dtype uint8 "
            "--mask-fill 0 "
            "--mask-dtype uint16 --background 1,2,3 --exif ignore --to-srgb --layout encoded --format png --shards 2 "
            "--seed 1 --no-shuffle --compression gzip --max-rejected 0 --max-pixels 1M --max-file-bytes 1MB "
            "--max-row-bytes 1MB --workers 2 --shared-filesystem --overwrite --json"
        )
    )
    example = examples("by_command", "test")[0]
    assert summary["splits"] == {"train": 6, "test": 6}
    assert Path("by_command/test-00001-of-00002.tfrecord.gz").exists()
    assert example["filename"] == b"cat/01.png"
    assert example["label"].tolist() == [3, 0]
    assert example["text"].decode() == "猫 1"
    assert example["image"][0, 7].tolist() == [1, 2, 3]
    assert_array_equal(example["image"][:, :6], pixels(1))
    assert_array_equal(example["mask"][:, :6], mask_pixels(1).astype("uint16"), strict=True)
    record = next(iter(tf.data.TFRecordDataset("by_command/test-00000-of-00002.tfrecord.gz", "GZIP")))
    assert reader.parse_encoded(record, label=[int])["label"].numpy().tolist() == [3, 0]

    printed = command(
        "convert odd odd_by_command --resize 8 --format jpeg --quality 80 --label-offset 1 --split train=1 "
        "--shard-size 1MB --max-rejected 0% --workers 1 --quiet",
        exit_code=3,
    )
    assert printed == ""
    assert imgshard.info("odd_by_command").counts == {"train": 3}
    printed = command("convert lines never --layout fsns --charset charset.txt --max-length 4 --null-id 3 --dry-run")
    assert "2 records" in printed
    assert "--resize" in command("convert --help")
    command("convert photos", exit_code=2)

    foreign = "foreign.tfrecord --shape 4x6x3 --dtype uint16 --json"
    assert "12 records" in command("inspect encoded")
    assert json.loads(command(f"inspect {foreign}"))["records"] == 3
    assert json.loads(command(f"verify {foreign}"))["ok"]
    command("verify twice --strict", exit_code=1)
    assert json.loads(command(f"preview {foreign} --output long.html"))["samples"] == 3
    command("preview encoded -o short.html")
    assert Path("short.html").exists()
    extraction = command("extract foreign.tfrecord files_by_command --shape 4x6x3 --dtype uint16 --json")
    assert json.loads(extraction)["records"] == 3


def check_samples():
    sample = imgshard.Sample("a.png")
    assert sample.filename == "a.png"
    assert sample.split == "train"
    assert sample.label is None
    assert sample.columns == {}
    assert sample.mask is None

    sample = imgshard.Sample(filename="a.png", split="test", label="cat", columns={"n": 1}, mask=mask_pixels(0))
    changed = sample.replace(image=pixels(0), filename="b.png", label="dog")
    assert changed.filename == "b.png"
    assert changed.split == "test"
    assert changed.label == "dog"
    assert sample.label == "cat"
    assert_array_equal(changed.image, pixels(0))
    assert not changed.image.flags.writeable
    assert_array_equal(sample.replace(image=Image.fromarray(pixels(1))).image, pixels(1))
    assert isinstance(sample.reject(reason="dull", detail="Take another."), imgshard.Sample)

    def sample_by_hand(number):
        return imgshard.Sample(f"{number}.png", "test", number).replace(image=pixels(number))

    with imgshard.local_pipeline(workers=1) as pipeline:
        samples = pipeline | beam.Create([0, 1, 2]) | beam.Map(sample_by_hand)
        samples | SerializeExamples("raw", label_type="int") | WriteDataset("by_hand")
    example = by_filename("by_hand", "test")["2.png"]
    assert example["label"] == 2
    assert_array_equal(example["image"], pixels(2))


class Mirror(beam.DoFn):
    def process(self, sample):
        if sample.filename == "photos/cat/00.png":
            yield sample.reject("too dark", "Take it again.")
        elif sample.filename != "photos/cat/01.png":
            kind = {"owl": "bird"}.get(sample.label, "mammal")
            sample = sample.replace(label=kind, columns={**sample.columns, "corner": float(sample.image[0, 0, 0])})
            yield sample
            yield sample.replace(
                image=sample.image[:, ::-1],
                mask=sample.mask[:, ::-1],
                filename=f"mirrored/{sample.filename}",
                split="mirrored",
            )


def check_a_dofn_between_the_stages():
    with imgshard.local_pipeline(workers=2) as pipeline:
        (
            pipeline
            | ReadManifest("plain.csv")
            | DecodeImages()
            | NormaliseChannels(3)
            | beam.ParDo(Mirror())
            | ResizeImages(4)
            | SerializeExamples("raw", classes=["mammal", "bird"], columns={"corner": float})
            | WriteDataset("own", shards=2)
        )
    example = by_filename("own", "mirrored")["mirrored/photos/owl/08.png"]
    assert imgshard.info("own").counts == {"train": 10, "mirrored": 10}
    assert example["label"] == 1
    assert example["weight"] == 4.0
    assert example["corner"] == pixels(8)[0, 0, 0]
    assert_array_equal(example["image"], pixels(8)[:, ::-1])
    assert_array_equal(example["mask"], mask_pixels(8)[:, ::-1])
    assert rejections("own")["photos/cat/00.png"]["reason"] == "too dark"
    assert rejections("own")["photos/cat/00.png"]["detail"] == "Take it again."


def check_the_stages_options():
    with imgshard.local_pipeline(1) as pipeline:
        (
            pipeline
            | ReadManifest(
                source="unusual.csv",
                image_column="foto",
                label_column="klasse",
                text_column="wort",
                mask_column="umriss",
                split_column="teil",
                root="photos",
                encoding="gbk",
                classes="classes.txt",
                label_type="name",
                label_separator="|",
                max_file_bytes="1MB",
                max_row_bytes="1MB",
                seed=1,
                shuffle=False,
            )
            | DecodeImages(exif="ignore", max_pixels=100, mask_dtype="uint16", verify=False)
            | NormaliseChannels(channels=3, dtype="uint8", background="black", to_srgb=True)
            | ResizeImages(size=(4, 8), fit="pad", background=(1, 2, 3), align="left", mask_fill=0)
            | SerializeExamples(layout="encoded", format="png")
            | WriteDataset(out="own", shard_size="1MB", compression="gzip", overwrite=True)
        )
    example = by_filename("own", "test")["cat/01.png"]
    assert imgshard.info("own").counts == {"train": 6, "test": 6}
    assert Path("own/test-00000-of-00001.tfrecord.gz").exists()
    assert example["label"].tolist() == [3, 0]
    assert example["text"].decode() == "猫 1"
    assert example["image"][0, 7].tolist() == [1, 2, 3]
    assert_array_equal(example["mask"][:, :6], mask_pixels(1).astype("uint16"), strict=True)

    rows = [{"image": Path(f"photos/{name}").read_bytes(), "label": 4} for name in FILENAMES]
    with imgshard.local_pipeline(1) as pipeline:
        (
            pipeline
            | ReadManifest(rows, spool="spool", split="dev=1", label_offset=1)
            | DecodeImages()
            | NormaliseChannels(1)
            | ResizeImages(resize=8)
            | SerializeExamples(format="jpeg", quality=80)
            | WriteDataset("spooled")
        )
    example = examples("spooled", "dev")[0]
    assert example["image"].shape == (8, 12, 1)
    assert example["label"] == 5

    with imgshard.local_pipeline(1) as pipeline:
        (
            pipeline
            | ReadManifest("lines", text=True)
            | DecodeImages()
            | NormaliseChannels()
            | ResizeImages(size="4x8", fit="pad", align="left")
            | SerializeExamples("fsns", format="raw", charset="charset.txt", max_length=4, null_id=3)
            | WriteDataset("own_ocr")
        )
    example = by_filename("own_ocr")["1.png"]
    assert example["label"].tolist() == [1, 0, 2, 3]
    assert_array_equal(example["image"][:, :6], pixels(1))


def check_rejected_outputs_and_metrics():
    def as_line(row):
        return f"{row.path}: {row.reason}"

    pipeline = imgshard.local_pipeline(1)
    read = pipeline | ReadManifest({"odd/turned.png": 0, "odd/broken.png": 0, "lost.png": 1})
    decoded = read | DecodeImages()
    normalised = decoded | NormaliseChannels()
    resized = normalised | ResizeImages(2)
    rejected = [read.rejected, decoded.rejected, normalised.rejected, resized.rejected] | beam.Flatten()
    rejected | beam.Map(as_line) | beam.io.WriteToText("rejected.txt", shard_name_template="")
    resized | SerializeExamples() | WriteDataset("counted")
    result = pipeline.run()
    result.wait_until_finish()

    counts = dict.fromkeys(["rows_read", "rows_written", "rows_rejected"], 0)
    for counter in result.metrics().query(beam.metrics.MetricsFilter().with_namespace("imgshard"))["counters"]:
        if counter.key.metric.name in counts:
            counts[counter.key.metric.name] += counter.result
    lines = sorted(Path("rejected.txt").read_text().splitlines())
    assert counts == {"rows_read": 3, "rows_written": 1, "rows_rejected": 2}
    assert lines == ["lost.png: missing file", "odd/broken.png: not an image"]
    assert sorted(rejections("counted")) == ["lost.png", "odd/broken.png"]


def check_beams_own_writer():
    with imgshard.local_pipeline() as pipeline:
        samples = pipeline | ReadManifest("photos") | DecodeImages() | NormaliseChannels()
        samples | SerializeExamples() | beam.io.WriteToTFRecord("stock/part")
    with beam.Pipeline(runner="FnApiRunner") as pipeline:
        samples = pipeline | ReadManifest("photos") | DecodeImages() | NormaliseChannels()
        samples | SerializeExamples() | beam.io.WriteToTFRecord("stock_in_two/part", num_shards=2)
    assert len(os.listdir("stock_in_two")) == 2

    for folder in ["stock", "stock_in_two"]:
        parsed = records(f"{folder}/part*").map(imgshard.reader.parse_encoded)
        found = sorted(parsed.as_numpy_iterator(), key=lambda example: example["filename"])
        assert [example["label"] for example in found] == LABELS
        assert_array_equal(found[5]["image"], pixels(5))


if __name__ == "__main__":
    write_inputs()
    check_summary_and_info()
    check_sources()
    check_image_options()
    check_load()
    check_parse_functions()
    check_text_lines()
    check_tools()
    check_another_tools_files()
    check_errors()
    check_commands()
    check_samples()
    check_a_dofn_between_the_stages()
    check_the_stages_options()
    check_rejected_outputs_and_metrics()
    check_beams_own_writer()
    print("Every check passed.")
