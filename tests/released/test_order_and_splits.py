"""A seed gives the same order, and a filename the same split, as in every release.

Commit ef77c58 produced these literals. If a split changed, a model would be tested on pictures that it was trained on.
"""

import pytest

import imgshard

from .inputs import pixels, png, write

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


def convert(source, **options):
    imgshard.convert(source, "out", workers=1, quiet=True, max_rejected=0, **options)


def stored_examples(split):
    return list(imgshard.load("out", split).as_numpy_iterator())


def stored_filenames(split):
    return [example["filename"].decode() for example in stored_examples(split)]


def shuffled_rows(count, seed, split):
    for i in range(count):
        write(f"{i}.png", png(pixels(i)))
    convert([{"path": f"{i}.png", "split": split} for i in range(count)], seed=seed, shards=3)
    return " ".join(name.removesuffix(".png") for name in stored_filenames(split))


def filenames_by_split(shares):
    for seed, name in enumerate(FILENAMES):
        write(name, png(pixels(seed)))
    convert(dict.fromkeys(FILENAMES, 0), split=shares, shuffle=False)
    return {split: stored_filenames(split) for split in imgshard.info("out").counts}


@pytest.mark.parametrize(("count", "seed", "split"), ORDERS)
def test_a_seed_gives_the_released_order(count, seed, split):
    assert shuffled_rows(count, seed, split) == ORDERS[count, seed, split]


@pytest.mark.parametrize("shares", SPLITS)
def test_a_filename_falls_in_its_released_split(shares):
    assert filenames_by_split(shares) == SPLITS[shares]
