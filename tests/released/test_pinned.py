"""Every literal here was produced by commit ef77c58. A failure means that users' datasets would change.

Mend the code, and never the literal.
"""

import hashlib
import json
from pathlib import Path

import pytest

import imgshard

from .inputs import mask_pixels, pixels, png, write

CLASSES = ["cat", "dog", "émeu"]

# By row count, seed and split name: the rows in their stored order.
ORDERS = {
    (2, 0, "train"): "0 1",
    (5, 0, "train"): "0 3 1 2 4",
    (16, 0, "train"): "11 5 7 14 10 3 13 1 2 9 4 15 12 6 8 0",
    (17, 0, "train"): "0 1 9 7 10 11 13 6 5 15 3 14 16 8 4 12 2",
    (17, 1, "train"): "13 4 5 8 7 14 3 10 6 15 12 11 16 9 0 1 2",
    (17, 0, "validation"): "3 4 2 10 7 16 8 14 11 9 12 13 0 5 1 15 6",
    (17, 1099511627776, "prüfung"): "9 4 1 3 10 14 12 5 15 11 16 8 7 2 0 13 6",
    (70, 42, "test"): (
        "46 64 8 7 17 35 44 19 0 54 31 27 2 39 30 16 15 48 11 40 55 13 41 12 3 34 61 58 62 63 6 43 22 67 21 38 14 "
        "26 59 49 42 57 10 68 1 60 20 45 65 29 66 51 9 18 32 47 52 33 50 24 25 28 37 56 36 69 53 23 5 4"
    ),
}

FILENAMES = [
    "0.png", "1.png", "2.png", "007.png", "a.png", "A.png", "b.png", "cat/1.png", "dog/1.png", "a/b/c/d.png",
    "with space.png", "IMG_0001.PNG", "n01440764_10026.png", "caf\u00e9.png", "nin\u0303o.png", "straße.png",
    "кошка.png", "猫/写真.png", "고양이.png", "🐈.png",
]  # fmt: skip

# By shares: the filenames in each split, as they are stored.
SPLITS = {
    "train=0.8,validation=0.2": {
        "train": [
            "0.png",
            "1.png",
            "2.png",
            "007.png",
            "a.png",
            "A.png",
            "b.png",
            "cat/1.png",
            "dog/1.png",
            "a/b/c/d.png",
            "with space.png",
            "IMG_0001.PNG",
            "n01440764_10026.png",
            "café.png",
            "straße.png",
            "кошка.png",
            "猫/写真.png",
            "고양이.png",
        ],
        "validation": ["niño.png", "🐈.png"],
    },
    "test=0.3,train=0.4,dev=0.3": {
        "dev": ["007.png", "dog/1.png", "niño.png", "🐈.png"],
        "test": ["0.png", "2.png", "A.png", "café.png"],
        "train": [
            "1.png",
            "a.png",
            "b.png",
            "cat/1.png",
            "a/b/c/d.png",
            "with space.png",
            "IMG_0001.PNG",
            "n01440764_10026.png",
            "straße.png",
            "кошка.png",
            "猫/写真.png",
            "고양이.png",
        ],
    },
}

DATASETS = {
    "encoded": ("labels.csv", {"layout": "encoded"}),
    "raw": ("labels.csv", {"layout": "raw"}),
    "tensor": ("labels.csv", {"layout": "tensor"}),
    "tensor-example": ("labels.csv", {"layout": "tensor-example"}),
    "fsns": ("texts.csv", {"layout": "fsns", "format": "raw", "size": "4x6", "max_length": 12}),
    "raw with masks": ("masks.csv", {"layout": "raw"}),
    "tensor with masks": ("masks.csv", {"layout": "tensor", "label_column": "none"}),
    "encoded with lists and columns": ("lists.jsonl", {"layout": "encoded"}),
    "tensor-example with lists and columns": ("lists.jsonl", {"layout": "tensor-example"}),
}

# By dataset: the SHA-256 of each shard, in the order of SHARD_NAMES.
SHARD_CHECKSUMS = {
    "encoded": [
        "0abd452a43a1a25944f72dff03b386580f1785a4188802354c5b44f1c9a62992",
        "45e5d4383529d5b4fdd4713a8a9c59a6d025fb73b76fc4fba9889a4ea129e425",
        "847f8fa47a8c6384b48a8b23d40a2911b49596e1c2ca94f70fcc15ebcf803a1f",
        "8fe2ca73196f5045e91e6bcb1dc87ea4e3329baddcb24bcbd92d0a2821f52966",
    ],
    "raw": [
        "6160807a7453be061afa4acf0d13c59e285df047413e414fcdde97b5bee7a203",
        "1b8bfa7f380bff6c670556def49290c7aea52ae0e1b7a9f042df32e75a3ec979",
        "66d7b766eb8465f047797023dc1d319ae552e8838546d3296aeb32709427059f",
        "ae3cf31fb49e29ef69adb154d6ac8adafa86710f46f4956f7ea6b0949879fc67",
    ],
    "tensor": [
        "e407401566c8accf7e1aa23014698e1a643d6e3b9df018dc679e85d21a7c1c74",
        "3600fe090ba964c460cb8fdd02d31b7cd5648d406a6b0090deeae8ef60c17292",
        "9df937d86919447157a45d9b408474a3f44e06407d63055fddf66621cacaa30f",
        "876ba5d4a155df7f7cca75ca08405ddd5dbd06f6aeec7f11d942da873c48797c",
    ],
    "tensor-example": [
        "07269ebf6ffa6c8604c145f2253c8d556e9464e85261145c463910fd80006a3e",
        "25e83e2a09bb9caec86dff3578b314052d7c78f1bd0916253271837af591834d",
        "c0677390a0a1c8e2b4474433fc718cbb37e6bd116b189d9255c585e674c11477",
        "f972a67849f2932d26b31b111111b29c071de7ad09761f08f3cc42c5731baad5",
    ],
    "fsns": [
        "31ee6eece4a6831ac771f4bdcf3958e945d7ceae0c35c870ad401a787c7d14a8",
        "ca1d339b986ebf50773336b10bdf97e8e0c5090bbae130368e2fb4e1129c4bd9",
        "b341864e30bbc5da68fae9b165f9cf54c200b0f3421440e821694ea0e467d982",
        "ea3eee3a67c1b645eca90dad243612448f3db479acebb119b50aea131a6c8612",
    ],
    "raw with masks": [
        "218e0c724c02b93625988a2468079a478258156aa966ae400aa689fd3c18715b",
        "b7cfc32c5b37ab2284215deeeb0ef3c05db01c557ea12e8ffca447c616a7142b",
        "40c4674e43e9f7ad91f800edaa383f4c35b3c88f01277bbfe10531b302c6d362",
        "711a74c8e3066db5566a73943b4879e97fec447fb9317b4b450fa97cf6a944af",
    ],
    "tensor with masks": [
        "38e5c9cf74ee124eb85394ddf881de132daa7ae9faabd126e9bc0335fd83308c",
        "f931ec1150f28a3a02c4935fe8a80fc8b943ef8b0620bd83cbb028f160f75a7a",
        "be51e15bb293c0e277c4e186a368fded1b469b8d7c6ea27ffc3be79e94ab8ad3",
        "455f1b7bfa9c7000023e866f2c29613d3f87b337283df99184d5c8c72cb3a3ee",
    ],
    "encoded with lists and columns": [
        "f407e5062d32ebcd4dca28d6fdd697b89beb5e8c592c50d1297fc2085a3e8ed9",
        "fb58b553af433af76a44073da7f875702cbff6ae3bafab76bf6a56a8d0166cbc",
        "5fdcb866b0a27fea3650a7c155a131771a743c51686768933bee648224862c3e",
        "8a8d61a30abfaeebbabe125ada377d87624655228ba9f8b32c2af9da3fad6a3a",
    ],
    "tensor-example with lists and columns": [
        "6d6837fe80d4a2e3e62007af04fbfb403ddbe55df1ee39d59b9e5e75c4729045",
        "3d411d2ec2e425d761dbf2e0bdb9c1a08c66db5d71caaea4632197f6139be6d1",
        "5b432d8c298442060790ea30bf35df6dca0e8c0a77dd4981fda6ccacfdc77c76",
        "85dba1b26963fbf8e048d0d16e81b6ee4de3bbbb6922e1b3fc553d85e98f69ff",
    ],
}

SHARD_NAMES = [
    "test-00000-of-00002.tfrecord",
    "test-00001-of-00002.tfrecord",
    "train-00000-of-00002.tfrecord",
    "train-00001-of-00002.tfrecord",
]

FITS = {
    "stretch": {"size": "9x8", "fit": "stretch"},
    "pad": {"size": "9x8", "fit": "pad"},
    "pad left": {"size": "7x16", "fit": "pad", "align": "left"},
    "crop": {"size": "5x4", "fit": "crop"},
}

# By fit: the start of the SHA-256 of the mask's bytes, for the EXIF orientations 1 to 8.
MASK_CHECKSUMS = {
    "stretch": [
        "ec19eb40c8902900",
        "34fb713d3680e828",
        "99b356cb397f0568",
        "3fe46f96c60e8a0e",
        "bd00be320ea84230",
        "0937abb3a4809e33",
        "898f8edb10254788",
        "29a441772f8a5f00",
    ],
    "pad": [
        "785dd9eaf7a955d9",
        "3be7f492f0279084",
        "02185c43bf08e4a0",
        "937fe2abd5684f8d",
        "24ccb22ce42c8545",
        "25e618a6ab9f311d",
        "7b15ad2da73441fb",
        "4ee0bc2996175b56",
    ],
    "pad left": [
        "7d43890a5e94fabe",
        "09dd6a9eb549f8d5",
        "dd5836946cf18dbb",
        "edf3500902f2d747",
        "8b774b96132d3e84",
        "bee269e0c263c3b3",
        "1b4597f014130856",
        "f56baf3043ae7b74",
    ],
    "crop": [
        "536edb78ed58ffbb",
        "c412d612903982ad",
        "901cf700cca5036d",
        "9cb6663ec108217b",
        "2936e86779640e8c",
        "3960ba6268963a9c",
        "790077f2e9746907",
        "634ba4115babc172",
    ],
}

SOURCES = {
    "csv": "everything.csv",
    "json": "labels.json",
    "folder": "folders",
    "python": [
        {"path": "0.png", "label": "cat", "weight": 0.5},
        {"path": "1.png", "label": "émeu", "weight": 2},
        {"path": png(pixels(2)), "label": "dog", "weight": None},
    ],
}

SOURCE_DIGESTS = {
    "csv": "9078e574f037aeb3b26e19b87d74e313b07ba3397edc7771f58124c9a45e942a",
    "json": "5017375de59e82de0ecdb9a537b908875677e55048ab83d6e4eb8c5084b181cd",
    "folder": "889f2b1b5ee4b8daaf63e0e729b6068162517b7c5e6505fc3b076fe50c44ba89",
    "python": "f3d9c9c878986f86dcc7c2c3c8f303e55496afda831221b6b89aee07d7cf5258",
}

DEFAULT_OPTIONS = {
    "image_column": None,
    "label_column": None,
    "text_column": None,
    "mask_column": None,
    "split_column": None,
    "root": None,
    "encoding": None,
    "label_type": "auto",
    "label_separator": None,
    "classes": None,
    "label_offset": 0,
    "split": None,
    "max_file_bytes": 1000000000,
    "max_row_bytes": 16000000,
    "exif": "apply",
    "max_pixels": 300000000,
    "mask_dtype": None,
    "channels": None,
    "dtype": None,
    "background": [255, 255, 255],
    "to_srgb": False,
    "resize": None,
    "size": None,
    "fit": "stretch",
    "align": "centre",
    "layout": "encoded",
    "format": "keep",
    "quality": None,
    "charset": None,
    "max_length": None,
    "null_id": None,
    "shards": None,
    "shard_size": 128000000,
    "seed": 0,
    "shuffle": True,
    "compression": "none",
}

GIVEN_OPTIONS = {
    "image_column": "path",
    "label_column": "label",
    "text_column": "text",
    "mask_column": "mask",
    "encoding": "UTF8",
    "label_type": "name",
    "label_separator": "|",
    "classes": CLASSES,
    "split": "train=0.75,test=0.25",
    "max_file_bytes": "2MB",
    "max_row_bytes": "1MB",
    "exif": "ignore",
    "max_pixels": "1M",
    "mask_dtype": "uint16",
    "channels": 1,
    "dtype": "uint8",
    "background": "#102030",
    "to_srgb": True,
    "size": "8x10",
    "fit": "pad",
    "align": "left",
    "format": "jpg",
    "quality": 80,
    "shards": 2,
    "seed": 5,
    "shuffle": False,
    "compression": "gzip",
}

GIVEN_OPTIONS_AS_STORED = {
    "image_column": "path",
    "label_column": "label",
    "text_column": "text",
    "mask_column": "mask",
    "split_column": None,
    "root": None,
    "encoding": "utf-8",
    "label_type": "name",
    "label_separator": "|",
    "classes": "3 ids, sha256 99d0ae6518fa",
    "label_offset": 0,
    "split": "train=0.75,test=0.25",
    "max_file_bytes": 2000000,
    "max_row_bytes": 1000000,
    "exif": "ignore",
    "max_pixels": 1000000,
    "mask_dtype": "uint16",
    "channels": 1,
    "dtype": "uint8",
    "background": [16, 32, 48],
    "to_srgb": True,
    "resize": None,
    "size": [8, 10],
    "fit": "pad",
    "align": "left",
    "layout": "encoded",
    "format": "jpeg",
    "quality": 80,
    "charset": None,
    "max_length": None,
    "null_id": None,
    "shards": 2,
    "shard_size": None,
    "seed": 5,
    "shuffle": False,
    "compression": "gzip",
}


def convert(source, **options):
    imgshard.convert(source, "out", workers=1, quiet=True, max_rejected=0, **options)


def stored_examples(split):
    return list(imgshard.load("out", split).as_numpy_iterator())


def stored_filenames(split):
    return [example["filename"].decode() for example in stored_examples(split)]


def write_lines(path, lines):
    write(path, "".join(f"{line}\n" for line in lines))


def write_sources():
    """Write 40 pictures with their masks, and every source that the tests name."""
    rows = [(i, CLASSES[i % 3]) for i in range(40)]
    for i, label in rows:
        write(f"{i}.png", png(pixels(i)))
        write(f"masks/{i}.png", png(mask_pixels(i)))
        write(f"folders/{['train', 'test'][i % 2]}/{label}/{i}.png", png(pixels(i)))

    write_lines("labels.csv", ["path,label", *(f"{i}.png,{label}" for i, label in rows)])
    write_lines("texts.csv", ["path,text", *(f"{i}.png,{label} {i}" for i, label in rows)])
    write_lines("masks.csv", ["path,label,mask", *(f"{i}.png,{label},masks/{i}.png" for i, label in rows)])
    everything = [f"{i}.png,{label},masks/{i}.png,a {label},{i - 3},{i / 4},00{i}" for i, label in rows]
    write_lines("everything.csv", ["path,label,mask,text,count,weight,code", *everything])
    write("labels.json", json.dumps([{"path": f"{i}.png", "label": i % 3, "tags": [label]} for i, label in rows]))
    lists = [
        {
            "path": f"{i}.png",
            "labels": CLASSES[: 1 + i % 3],
            "count": (i - 20) * 10**10,
            "weight": i / 4,
            "note": f"{label} {i}",
            "points": list(range(i % 4)),
        }
        for i, label in rows
    ]
    write_lines("lists.jsonl", map(json.dumps, lists))


def shuffled_rows(count, seed, split):
    for i in range(count):
        write(f"{i}.png", png(pixels(i)))
    convert([{"path": f"{i}.png", "split": split} for i in range(count)], seed=seed, shards=3)
    return " ".join(name.removesuffix(".png") for name in stored_filenames(split))


def filenames_by_split(shares):
    for name in FILENAMES:
        write(name, png(pixels(0)))
    convert(dict.fromkeys(FILENAMES, 0), split=shares, shuffle=False)
    return {split: stored_filenames(split) for split in imgshard.info("out").counts}


def shard_checksums(dataset):
    source, options = DATASETS[dataset]
    write_sources()
    convert(source, split="train=0.75,test=0.25", shards=2, seed=3, **options)
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(Path("out").glob("*.tfrecord"))}


def mask_checksums(fit):
    rows = []
    write("mask.png", png(mask_pixels(0, height=7, width=10)))
    for orientation in range(1, 9):
        write(f"{orientation}.png", png(pixels(0, height=7, width=10), orientation))
        rows.append({"path": f"{orientation}.png", "mask": "mask.png"})
    convert(rows, layout="raw", shuffle=False, **FITS[fit])
    return [hashlib.sha256(example["mask"].tobytes()).hexdigest()[:16] for example in stored_examples("train")]


def dataset_json(kind, **options):
    write_sources()
    convert(SOURCES[kind], **options)
    return json.loads(Path("out/dataset.json").read_bytes())


@pytest.mark.parametrize(("count", "seed", "split"), ORDERS)
def test_a_seed_gives_the_released_order(count, seed, split):
    assert shuffled_rows(count, seed, split) == ORDERS[count, seed, split]


@pytest.mark.parametrize("shares", SPLITS)
def test_a_filename_falls_in_its_released_split(shares):
    assert filenames_by_split(shares) == SPLITS[shares]


@pytest.mark.parametrize("dataset", DATASETS)
def test_shards_have_the_released_bytes(dataset):
    assert shard_checksums(dataset) == dict(zip(SHARD_NAMES, SHARD_CHECKSUMS[dataset], strict=True))


def test_the_pinned_encoded_shards_hold_the_files_own_bytes():
    """Their checksums would otherwise depend on the version of a PNG library."""
    shard_checksums("encoded")
    stored = b"".join(Path("out", name).read_bytes() for name in SHARD_NAMES)
    assert [i for i in range(40) if png(pixels(i)) not in stored] == []


@pytest.mark.parametrize("fit", FITS)
def test_a_mask_is_turned_and_fitted_as_released(fit):
    assert mask_checksums(fit) == MASK_CHECKSUMS[fit]


@pytest.mark.parametrize("kind", SOURCES)
def test_a_source_has_its_released_digest_and_default_options(kind):
    stored = dataset_json(kind)
    assert stored["source"]["digest"] == SOURCE_DIGESTS[kind]
    assert DEFAULT_OPTIONS.items() <= stored["options"].items()


def test_given_options_are_stored_as_released():
    stored = dataset_json("csv", **GIVEN_OPTIONS)
    assert GIVEN_OPTIONS_AS_STORED.items() <= stored["options"].items()
