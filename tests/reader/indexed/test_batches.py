"""`batches` is a whole training loader."""

import collections
import functools
import itertools
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import imgshard

from helpers import convert, encoded, manifest, picture, pixels, psnr, write, write_records


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    """60 samples whose label is their number."""
    folder = tmp_path_factory.mktemp("numbered")
    convert({picture(folder / f"{i}.jpg", i): i for i in range(60)}, folder / "out", shuffle=False, shards=7)
    return imgshard.open(folder / "out")


def real_samples(batches):
    """The label and the pixels of each sample that is not padding."""
    return [
        (label, image.tobytes())
        for batch in batches
        for label, image, valid in zip(batch["label"].tolist(), batch["image"], batch["valid"], strict=True)
        if valid
    ]


@settings(max_examples=60)
@given(
    count=st.integers(1, 60),
    batch_size=st.integers(1, 9),
    worker_counts=st.tuples(st.integers(1, 5), st.integers(1, 5)),
    stop=st.integers(0, 12),
    epoch=st.integers(0, 3),
)
def test_each_sample_comes_once_in_equal_steps_across_a_resume(numbered, count, batch_size, worker_counts, stop, epoch):
    options = {"size": 6, "fit": "random-crop", "flip": True, "shuffle": True, "seed": 5, "epoch": epoch, "workers": 2}
    batches = functools.partial(numbered[:count].batches, **options)
    whole = real_samples(batches(count, num_shards=1))
    assert sorted(label for label, _ in whole) == list(range(count))

    before, after = worker_counts
    first = [list(itertools.islice(batches(batch_size, num_shards=before, shard_index=i), stop)) for i in range(before)]
    had = [sample for part in first for sample in real_samples(part)]
    loaders = [batches(batch_size, num_shards=after, shard_index=i, start=len(had)) for i in range(after)]
    second = [list(loader) for loader in [*loaders]]
    assert len(set(map(len, first))) == len(set(map(len, second))) == 1
    assert sorted(had) == sorted(whole[: len(had)])
    assert sorted(had + [sample for part in second for sample in real_samples(part)]) == sorted(whole)
    if after > 1:
        assert {len(batch["label"]) for part in second for batch in part} <= {batch_size}


@settings(max_examples=25)
@given(count=st.integers(1, 60), batch_size=st.integers(1, 9), workers=st.integers(1, 5))
def test_drop_remainder_gives_every_worker_as_many_whole_batches_as_there_are(numbered, count, batch_size, workers):
    steps = count // (batch_size * workers)
    labels = []
    for i in range(workers):
        loader = numbered[:count].batches(
            batch_size, shuffle=True, drop_remainder=True, num_shards=workers, shard_index=i
        )
        assert len(loader) == steps
        batches = list(loader)
        assert [len(batch["label"]) for batch in batches] == [batch_size] * steps
        labels += [label for batch in batches for label in batch["label"]]
    assert len(set(labels)) == len(labels)


def test_one_worker_alone_gets_no_padding_and_a_pair(numbered):
    assert [len(labels) for _, labels in numbered.batches(25, as_supervised=True)] == [25, 25, 10]
    *_, (images, labels, valid) = numbered.batches(25, as_supervised=True, num_shards=2, shard_index=1)
    assert (len(images), labels[valid].tolist()) == (25, [51, 53, 55, 57, 59])


def test_a_column_called_valid_is_not_lost():
    write_records("theirs.tfrecord", [{"valid": 7}] * 3)
    batch = next(imgshard.open("theirs.tfrecord").batches(2, num_shards=2, shard_index=1))
    assert (batch["valid"].tolist(), batch["column/valid"].tolist()) == ([True, False], [7, 7])


def test_the_bytes_are_the_same_for_any_number_of_threads(numbered):
    options = {"size": (9, 7), "fit": "random-crop", "flip": True, "shuffle": True, "num_shards": 1, "epoch": 0}
    one, *others = (real_samples(numbered.batches(20, workers=count, **options)) for count in (1, 2, 7))
    assert others == [one, one]


def test_the_shuffle_spans_the_split_and_changes_with_the_seed_and_the_epoch(numbered):
    def order(**options):
        return tuple(next(numbered.batches(60, shuffle=True, **options))["label"].tolist())

    orders = [order(seed=seed, epoch=epoch) for seed in range(5) for epoch in range(5)]
    assert len(set(orders)) == 25
    assert abs(np.mean([np.corrcoef(each, range(60))[0, 1] for each in orders])) < 0.1


def test_a_loop_that_reaches_the_end_moves_on_to_the_next_epoch(numbered):
    def labels(loader):
        return [label for batch in loader for label in batch["label"].tolist()]

    loader = numbered.batches(16, shuffle=True, epoch=3, start=32)
    assert next(iter(loader))["label"].tolist() == labels(numbered.batches(16, shuffle=True, epoch=3))[32:48]
    assert len(labels(loader)) == 28
    assert labels(loader) == labels(numbered.batches(16, shuffle=True, epoch=4))


@pytest.mark.parametrize("options", [{"shuffle": True}, {"fit": "random-crop"}, {"flip": True}], ids=str)
def test_each_pass_is_another_epoch_however_the_loader_is_made(options):
    convert(manifest(40))
    data = imgshard.open("out", size=6)
    kept = data.batches(40, **options)
    loaders = [kept, kept, data.batches(40, **options), imgshard.open("out", size=6).batches(40, **options)]
    passes = [next(iter(loader))["image"].tobytes() for loader in loaders]
    assert len(set(passes)) == 4
    assert passes == [next(data.batches(40, epoch=epoch, **options))["image"].tobytes() for epoch in range(4)]


def test_workers_that_state_no_epoch_agree_whatever_else_one_of_them_asks(numbered):
    for _ in range(3):
        len(numbered.batches(30, shuffle=True, num_shards=2))
        list(numbered.batches(30, num_shards=2))
        parts = [next(numbered.batches(30, shuffle=True, num_shards=2, shard_index=i))["label"] for i in range(2)]
        assert sorted(np.concatenate(parts)) == list(range(60))


def test_a_resume_must_state_its_epoch(numbered):
    with pytest.raises(imgshard.UsageError, match="epoch="):
        numbered.batches(4, shuffle=True, start=8)


def test_a_loop_goes_on_where_next_has_left_off(numbered):
    loader = numbered.batches(20)
    assert [batch["label"][0] for batch in (next(loader), *loader)] == [0, 20, 40]


@pytest.mark.parametrize("way_out", ["break", "error", "close", "drop"])
def test_leaving_early_stops_the_threads(numbered, way_out):
    before = set(threading.enumerate())
    loader = numbered.batches(2, workers=3)
    if way_out == "break":
        for _ in loader:
            assert set(threading.enumerate()) > before
            break
    elif way_out == "error":
        with pytest.raises(ZeroDivisionError):
            list(numbered.batches(2, workers=3, transform=lambda sample: 1 / 0))
    else:
        next(loader)
        assert set(threading.enumerate()) > before
        loader = loader.close() if way_out == "close" else None
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("shuffle", [False, True])
def test_balance_draws_each_class_equally_often(shuffle):
    labels = [0] * 50 + [1] * 8 + [2] * 2
    write_records("theirs.tfrecord", [{"label": label, "number": i} for i, label in enumerate(labels)])
    data = imgshard.open("theirs.tfrecord")
    epochs = [next(data.batches(60, balance=True, shuffle=shuffle, epoch=epoch)) for epoch in range(12)]
    assert np.bincount(epochs[0]["label"]).tolist() == [20, 20, 20]
    times = collections.Counter(epochs[0]["number"].tolist())
    assert max(times[i] for i in range(50)) == 1
    assert {times[i] for i in range(50, 58)} == {2, 3}
    assert len({number for batch in epochs for number in batch["number"]}) > 55


def test_balance_refuses_lists_of_labels():
    convert({picture("a.png"): ["x", "y"], picture("b.png"): ["y"]})
    with pytest.raises(imgshard.UsageError, match="one class for each sample"):
        imgshard.open("out").batches(2, balance=True)


@pytest.mark.parametrize("ending", ["jpg", "png"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"size": (7, 9)},
        {"size": 16},
        {"size": (6, 7), "fit": "crop"},
        {"size": (12, 21), "fit": "pad", "mask_fill": 99},
    ],
)
def test_a_flip_mirrors_half_of_the_pictures_with_their_masks(ending, options):
    convert([{"path": picture(f"a.{ending}"), "mask": write("m.png", encoded(pixels(1, channels=1) // 16))}])
    data = imgshard.open("out", **options)
    batch = next(data.select([0] * 200).batches(200, flip=True))
    is_flipped = (batch["image"] != data[0]["image"]).any(axis=(1, 2, 3))
    assert 70 < is_flipped.sum() < 130
    for name in ("image", "mask"):
        assert (batch[name][is_flipped] == data[0][name][:, ::-1]).all()
        assert (batch[name][~is_flipped] == data[0][name]).all()


@pytest.mark.parametrize(("ending", "size"), [("png", 150), ("jpg", 150), ("jpg", 24)])
def test_a_random_crop_is_pillows_resize_of_the_window_that_its_mask_shows(ending, size):
    height, width = 120, 150
    places = np.arange(height * width, dtype=np.uint16).reshape(height, width, 1)
    convert([{"path": picture(f"a.{ending}", 0, height, width), "mask": write("m.png", encoded(places))}])
    data = imgshard.open("out").select([0] * 300)
    whole = Image.fromarray(data[0]["image"])
    # Masks that are not scaled down show each row and column of the window.
    masks = next(data.batches(300, size=150, fit="random-crop", flip=True, epoch=0))["mask"].astype(int)
    images = next(data.batches(300, size=size, fit="random-crop", flip=True, epoch=0))["image"]
    areas, ratios, edges = [], [], set()
    for image, mask in zip(images, masks, strict=True):
        rows, columns = np.divmod(mask[..., 0], width)
        left, top, right, bottom = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        expected = np.asarray(whole.crop((left, top, right, bottom)).resize((size, size), Image.BILINEAR))
        assert psnr(image, expected[:, ::-1] if columns[0, 0] > left else expected) >= 40
        areas.append((right - left) * (bottom - top) / (height * width))
        ratios.append((right - left) / (bottom - top))
        edges |= {("left", left), ("top", top), ("right", right), ("bottom", bottom)}
    assert 0.075 < min(areas) < 0.1 and 0.9 < max(areas) <= 1
    assert 0.73 < min(ratios) < 0.78 and 1.3 < max(ratios) < 1.36
    assert edges >= {("left", 0), ("top", 0), ("right", width), ("bottom", height)}


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 2)])
@pytest.mark.parametrize("fit", ["random-crop", "crop", "pad"])
def test_a_sliver_is_fitted_too(shape, fit):
    convert({write("a.jpg", encoded(np.full((*shape, 3), 128, np.uint8), "JPEG")): 0})
    batch = next(imgshard.open("out").select([0] * 20).batches(20, size=8, fit=fit, flip=True))
    assert (batch["image"].shape, batch["image"].max()) == ((20, 8, 8, 3), 128)


def test_batches_takes_what_open_was_given_unless_it_is_restated():
    convert(manifest(4))
    data = imgshard.open("out", size=8, fit="crop", crop_fraction=0.5, dtype="float32")
    np.testing.assert_array_equal(next(data.batches(4))["image"], [sample["image"] for sample in data], strict=True)
    assert next(data.batches(4, size=6, fit="random-crop"))["image"].shape == (4, 6, 6, 3)


def test_the_threads_never_touch_the_warning_filters_which_all_threads_share(monkeypatch):
    exif = Image.Exif()
    exif[0x0112] = 1
    palette = Image.fromarray(pixels(channels=1)[..., 0] // 64).convert("P")
    palette.save("palette.png")
    masks = [Path("palette.png").read_bytes(), encoded(pixels(channels=1)), encoded(pixels(channels=1) > 99)]
    write_records(
        "theirs.tfrecord", [{"image": encoded(pixels(0, 90, 90), "JPEG", exif=exif), "mask": m} for m in masks]
    )
    data = imgshard.open("theirs.tfrecord")
    entered = []
    with monkeypatch.context() as patch:
        patch.setattr("warnings.catch_warnings", lambda **settings: entered.append(settings))
        assert next(data.batches(3, size=8))["mask"].shape == (3, 8, 8, 1)
    assert entered == []
