"""`load`'s crops, flips, lists of splits and even shares."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import imgshard
from imgshard.reader.indexed import pictures
from imgshard.reader.tf import loading

from helpers import convert, encoded, loaded, manifest, picture, pixels, psnr, write, write_records


def labels_of(batches):
    return [label for batch in batches for label in batch["label"][batch.get("valid", ...)].tolist()]


def numbered_files(*counts):
    """Another tool's files, whose records are labelled with their numbers."""
    for number, (start, count) in enumerate(zip(np.cumsum([0, *counts]).tolist(), counts, strict=False)):
        write_records(f"theirs/{number}.tfrecord", [{"label": i} for i in range(start, start + count)])
    return "theirs"


@pytest.mark.parametrize("counts", [(21, 5, 5, 10), (20, 0, 21), (2, 0, 0, 0)], ids=str)
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("drop", [False, True])
def test_even_gives_every_worker_the_same_number_of_whole_batches(counts, shuffle, drop):
    path, total = numbered_files(*counts), sum(counts)
    steps = total // 8 if drop else -(-total // 8)
    labels = []
    for i in range(4):
        part = imgshard.load(
            path, batch_size=2, num_shards=4, shard_index=i, even=True, shuffle=shuffle, drop_remainder=drop
        )
        batches = list(part.as_numpy_iterator())
        assert (len(part), [len(batch["label"]) for batch in batches]) == (steps, [2] * steps)
        assert ("valid" in part.element_spec) != drop
        labels += labels_of(batches)
    assert len(labels) == len(set(labels)) == (8 * steps if drop else total)


def test_even_counts_files_that_are_too_large_to_check_and_pads_single_samples(monkeypatch):
    monkeypatch.setattr(loading, "_MOST_BYTES_COUNTED", 0)
    path = numbered_files(4, 1)
    parts = [loaded(path, num_shards=2, shard_index=i, even=True) for i in range(2)]
    assert [[example["valid"] for example in part] for part in parts] == [[True, True, False], [True, True, True]]
    assert [example["label"] for part in parts for example in part if example["valid"]] == [0, 1, 2, 3, 4]


def test_even_adds_a_third_element_and_pads_no_worker_that_is_alone():
    convert(manifest(9), shards=2)
    options = {"batch_size": 4, "as_supervised": True, "even": True}
    assert [valid.tolist() for _, _, valid in loaded(**options)] == [[True] * 4, [True] * 4, [True]]
    assert [valid.sum() for _, _, valid in loaded(num_shards=2, shard_index=1, **options)] == [4, 1]


@pytest.mark.parametrize("is_counted", [True, False])
def test_files_are_shuffled_though_the_workers_do_not_divide_them(is_counted, monkeypatch):
    monkeypatch.setattr("imgshard.reader.tf.streams._SHUFFLE_RECORDS", 2)
    monkeypatch.setattr(loading, "_MOST_BYTES_COUNTED", 1 << 30 if is_counted else 0)
    path = numbered_files(*[5] * 21)
    # Each worker has a seed of its own here, as it has when none is given.
    parts = [labels_of(loaded(path, batch_size=99, num_shards=2, shard_index=i, shuffle=True, seed=i)) for i in (0, 1)]
    assert sorted(parts[0] + parts[1]) == list(range(105))
    assert all(max(part[:8]) > 60 for part in parts)


def test_a_list_of_splits_is_read_as_one():
    convert(manifest(30), split="train=0.4,validation=0.3,test=0.3")
    expected = [example["filename"] for split in ("test", "train") for example in loaded("out", split)]
    assert [example["filename"] for example in loaded("out", ["test", "train"])] == expected


def test_crop_fraction_narrows_the_centred_window():
    convert({picture("a.png", 0, 32, 43): 0})
    (example,) = loaded(size=28, fit="crop", crop_fraction=0.875)
    np.testing.assert_array_equal(example["image"], pixels(0, 32, 43)[2:30, 7:35])


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    """Pictures with masks, which are scaled down, scaled up, and only cut."""
    folder, chance = tmp_path_factory.mktemp("noise"), np.random.default_rng(0)
    images = [chance.integers(64, 192, (*size, 3), np.uint8) for size in [(91, 67), (31, 45), (9, 15), (21, 42)]]
    rows = [{"image": image, "mask": image[..., 0] % 2} for image in images]
    convert(rows, folder / "out", layout="raw", shuffle=False)
    return images, folder / "out"


@pytest.mark.parametrize(
    ("method", "fit"),
    [*((method, "crop") for method in pictures.METHODS), ("bilinear", "stretch"), ("bilinear", "pad")],
)
def test_load_gives_the_picture_and_the_mask_that_open_gives(noise, method, fit):
    options = {"size": (21, 31), "fit": fit, "method": method}
    for sample, example in zip(imgshard.open(noise[1], **options), loaded(noise[1], **options), strict=True):
        np.testing.assert_allclose(example["image"], sample["image"].astype(int), atol=2)
        np.testing.assert_array_equal(example["mask"], sample["mask"])


def test_load_gives_pillows_pixels_unless_antialias_is_off(noise):
    (image, *_), out = noise
    assert (
        psnr(loaded(out, size=20)[0]["image"], np.asarray(Image.fromarray(image).resize((20, 20), Image.BILINEAR))) > 50
    )
    plain = loaded(out, size=20, antialias=False)[0]["image"]
    np.testing.assert_array_equal(plain, np.rint(tf.image.resize(image, (20, 20))))


def test_a_stated_epoch_decides_the_order():
    path = numbered_files(20, 20)
    first, again, second = (labels_of(loaded(path, shuffle=True, batch_size=40, epoch=epoch)) for epoch in (0, 0, 1))
    assert first == again != second


@pytest.mark.parametrize(
    "options", [{}, {"size": (12, 21), "fit": "pad", "mask_fill": 99}, {"size": 7, "dtype": "float32"}]
)
def test_a_flip_mirrors_half_of_the_pictures_with_their_masks(options):
    convert([{"path": picture("a.png"), "mask": write("m.png", encoded(pixels(1, channels=1) // 16))}] * 100)
    plain = loaded(**options)[0]
    (batch,) = loaded(flip=True, batch_size=100, seed=0, **options)
    is_flipped = (batch["image"] != plain["image"]).any(axis=(1, 2, 3))
    assert 30 < is_flipped.sum() < 70
    for name in ("image", "mask"):
        assert (batch[name][is_flipped] == plain[name][:, ::-1]).all()
        assert (batch[name][~is_flipped] == plain[name]).all()


@pytest.mark.parametrize(("layout", "ending"), [("encoded", "jpg"), ("encoded", "png"), ("raw", "png")])
def test_a_random_crop_is_the_resize_of_the_window_that_its_mask_shows(layout, ending):
    height, width = 60, 80
    places = write("m.png", encoded(np.arange(height * width, dtype=np.uint16).reshape(height, width, 1)))
    convert([{"path": picture(f"a.{ending}", 0, height, width), "mask": places}] * 100, layout=layout)
    whole = Image.fromarray(loaded()[0]["image"])
    areas, ratios = [], []
    for example in loaded(size=80, fit="random-crop", flip=True, seed=0):
        rows, columns = np.divmod(example["mask"][..., 0].astype(int), width)
        left, top, right, bottom = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        expected = np.asarray(whole.crop((left, top, right, bottom)).resize((80, 80), Image.BILINEAR))
        assert psnr(example["image"], expected[:, ::-1] if columns[0, 0] > left else expected) >= 40
        areas.append((right - left) * (bottom - top) / (height * width))
        ratios.append((right - left) / (bottom - top))
    assert 0.075 < min(areas) < 0.15 and 0.7 < max(areas) <= 1
    assert 0.72 < min(ratios) < 0.8 and 1.25 < max(ratios) < 1.38


def test_random_crops_follow_from_the_seed_and_differ_by_epoch_and_by_worker():
    convert([(picture("a.jpg", 0, 60, 80), 0)] * 8, shards=2)

    def two_epochs(worker):
        part = imgshard.load("out", size=8, fit="random-crop", batch_size=4, seed=3, num_shards=2, shard_index=worker)
        return [next(part.as_numpy_iterator())["image"].tobytes() for _ in range(2)]

    first = two_epochs(0)
    assert two_epochs(0) == first
    assert len({*first, *two_epochs(1)}) == 4


def test_slivers_grey_and_cmyk_jpegs_get_a_random_crop_too():
    images = [Image.new("RGB", (300, 1), "grey"), Image.new("L", (1, 1), 128), Image.new("RGB", (40, 30), "grey")]
    images[2] = images[2].convert("CMYK")
    for number, image in enumerate(images):
        image.save(f"{number}.jpg")
    write_records("theirs.tfrecord", [{"image": tf.io.read_file(f"{i}.jpg").numpy()} for i in range(3)] * 5)
    (batch,) = loaded("theirs.tfrecord", size=8, fit="random-crop", batch_size=15)
    np.testing.assert_allclose(batch["image"], np.full((15, 8, 8, 3), 128), atol=1)
