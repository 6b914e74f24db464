"""What a training loop asks of a loader: a cache, normalised pictures, epochs and checkpoints."""

import io
import json
import pickle
import sys
import types

import numpy as np
import pytest
import simplejpeg
from PIL import Image

import imgshard
from imgshard import machine
from imgshard.transforms.image import jpeg

from helpers import convert, encoded, loaded, manifest, pixels, write

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
AUGMENTED = {"size": 24, "fit": "random-crop", "flip": True, "shuffle": True}


@pytest.fixture
def decodes(monkeypatch):
    """One item for each JPEG that is decoded."""
    calls, decode = [], simplejpeg.decode_jpeg
    monkeypatch.setattr(simplejpeg, "decode_jpeg", lambda *given, **named: calls.append(1) or decode(*given, **named))
    return calls


def photos(count=20, **options):
    convert(manifest(count, ending="jpg", height=40, width=48), **options)
    return imgshard.open("out")


def with_masks(ending="jpg", sides=(40, 40, 150, 260, 40, 56)):
    rows = []
    for i, side in enumerate(sides):
        image = write(f"{i}.{ending}", encoded(pixels(i, side, side + 8), "JPEG" if ending == "jpg" else "PNG"))
        rows.append({"path": image, "mask": pixels(i, side, side + 8, 1) // 128, "sharp": image})
    convert(rows, aligned={"target": "sharp"})
    return imgshard.open("out")


def assert_same(first, second):
    np.testing.assert_equal(list(first), list(second))


@pytest.mark.parametrize("ending", ["jpg", "png"])
@pytest.mark.parametrize("cache", [True, "300kB"])
def test_batches_are_the_same_with_a_cache(ending, cache):
    data = with_masks(ending)
    for options in (AUGMENTED, {"size": 32, "fit": "pad", "as_supervised": True}, {"flip": True}, {}):
        for epoch in range(3):
            assert_same(data.batches(4, epoch=epoch, cache=cache, **options), data.batches(4, epoch=epoch, **options))


def test_a_later_call_and_a_view_decode_nothing(decodes):
    data = photos()
    list(data.batches(8, cache=True, as_supervised=True, **AUGMENTED))
    decodes.clear()
    list(data.batches(4, cache=True, size=32))
    list(data[5:].batches(4, cache=True, **AUGMENTED))
    assert decodes == []


def test_a_dataset_that_does_not_fit_is_cached_in_part(decodes):
    data = photos()
    list(data.batches(1, cache=10 * 40 * 48 * 3, workers=1, **AUGMENTED))
    decodes.clear()
    list(data.batches(1, cache=10 * 40 * 48 * 3, workers=1, **AUGMENTED))
    assert 10 <= len(decodes) < 18


def test_true_leaves_half_of_the_free_memory(decodes, monkeypatch):
    monkeypatch.setattr("imgshard.reader.indexed.cache.free_memory", lambda: 20 * 40 * 48 * 3)
    data = photos()
    list(data.batches(1, cache=True, size=32))
    decodes.clear()
    list(data.batches(1, cache=True, size=32))
    assert 10 <= len(decodes) < 18


def test_the_limit_of_a_control_group_above_counts_and_its_page_cache_is_free(tmp_path):
    for folder, limit in (("job", 1000), ("job/step", "max")):
        write(f"{folder}/memory.max", f"{limit}\n")
        write(f"{folder}/memory.current", "700\n")
        write(f"{folder}/memory.stat", "anon 400\nactive_file 100\ninactive_file 200\n")
    assert list(machine.free_in_control_groups("3:cpu:/a\n0::/job/step\n", tmp_path)) == [600]


def test_a_transform_that_writes_to_its_sample_spoils_no_cache():
    def blank(sample):
        sums = sample["image"].sum(), sample["mask"].sum()
        sample["image"][...] = sample["mask"][...] = 0
        return sums

    data = with_masks()
    assert_same(*(data.batches(2, cache=True, transform=blank) for _ in range(2)))
    assert_same(data.batches(2, cache=True), data.batches(2))
    assert len(pickle.dumps(data)) < 20_000


def test_a_cache_does_not_hide_a_replaced_dataset():
    data = photos()
    list(data.batches(4, cache=True))
    photos(21, overwrite=True)
    with pytest.raises(imgshard.DatasetError, match="replaced"):
        list(data.batches(4, cache=True))


@pytest.mark.parametrize(
    "settings", [{"subsampling": 2}, {"subsampling": 0}, {"restart_marker_rows": 1}, {"progressive": True}]
)
def test_the_top_of_a_jpeg_has_the_pixels_of_the_whole(settings):
    data = encoded(np.random.default_rng(0).integers(0, 256, (70, 50, 3), np.uint8), "JPEG", **settings)
    whole = np.asarray(Image.open(io.BytesIO(data)))
    for rows in range(1, 71):
        assert np.array_equal(jpeg.top_rows(data, (70, 50), rows, "RGB")[:rows], whole[:rows])
    with pytest.raises(ValueError, match="Premature"):
        jpeg.top_rows(data[: len(data) // 2], (70, 50), 5, "RGB")


@pytest.mark.parametrize("options", [AUGMENTED, {"size": 32, "fit": "pad"}, {}])
def test_mean_std_and_channels_first_are_plain_arithmetic(options):
    data = with_masks()
    plain = next(data.batches(6, epoch=0, **options))
    last = next(data.batches(6, epoch=0, mean=MEAN, std=STD, **options))
    first = next(data.batches(6, epoch=0, mean=MEAN, std=STD, channels_first=True, **options))
    moved = next(data.batches(6, epoch=0, channels_first=True, **options))
    for name in ("image", "target"):
        assert last[name].dtype == first[name].dtype == np.float32
        np.testing.assert_allclose(last[name], (plain[name] / 255 - MEAN) / STD, atol=1e-5)
        assert np.array_equal(first[name], last[name].transpose(0, 3, 1, 2))
    for name in ("image", "target", "mask"):
        assert np.array_equal(moved[name], plain[name].transpose(0, 3, 1, 2))
        assert moved[name].flags.c_contiguous


@pytest.mark.parametrize("options", [{"size": 8, "batch_size": 4}, {"batch_size": 6}, {}])
def test_load_normalises_alike(options):
    with_masks()
    plain, (image, mask) = loaded(**options)[0], loaded(mean=MEAN, std=STD, as_supervised=True, **options)[0]
    assert image.dtype == np.float32
    np.testing.assert_allclose(image, (plain["image"] / 255 - MEAN) / STD, atol=1e-5)
    assert np.array_equal(mask, plain["mask"])


def test_sixteen_bits_are_shares_of_their_own_scale():
    deep = pixels(channels=1).astype(np.uint16) * 257
    convert([write("a.png", encoded(deep))], dtype="uint16", channels=1)
    image = imgshard.open("out", mean=0.5, std=0.5, channels_first=True)[0]["image"]
    np.testing.assert_allclose(image, deep.transpose(2, 0, 1) / 65535 * 2 - 1, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mean": (124, 116, 104)}, "Divide both by 255"),
        ({"mean": (0.5, 0.5)}, "one for each channel"),
        ({"std": 0}, "above 0"),
        ({"mean": "imagenet"}, "must be a number"),
        ({"mean": 0.5, "dtype": "uint8"}, "give floats"),
        ({"cache": "much"}, "positive amount"),
    ],
)
def test_a_wrong_argument_is_refused(options, message):
    with pytest.raises(imgshard.UsageError, match=message):
        photos(2).batches(2, **options)


def test_set_epoch_gives_the_epoch_of_that_number():
    data = photos()
    loader = data.batches(4, **AUGMENTED)
    for epoch in (3, 0, 3):
        loader.set_epoch(epoch)
        assert_same(loader, data.batches(4, epoch=epoch, **AUGMENTED))


@pytest.mark.parametrize("taken", [0, 2, 3])
def test_a_new_loader_goes_on_where_the_state_was_taken(taken):
    data = photos()
    options = {"num_shards": 2, "shard_index": 1, "seed": 7, **AUGMENTED}
    loader = data.batches(4, epoch=5, **options)
    for _ in range(taken):
        next(loader)
    state = json.loads(json.dumps(loader.state_dict()))
    resumed = imgshard.open("out").batches(4, **options)
    resumed.load_state_dict(state)
    resumed.set_epoch(5)
    assert_same(resumed, list(data.batches(4, epoch=5, **options))[taken:])
    assert resumed.state_dict()["epoch"] == 6
    assert_same(resumed, data.batches(4, epoch=6, **options))


def test_the_state_of_a_counted_epoch_resumes_that_epoch():
    data = photos()
    loader = data.batches(4, **AUGMENTED)
    list(loader)
    states, batches = zip(*((loader.state_dict(), batch) for batch in loader), strict=True)
    resumed = data.batches(4, **AUGMENTED)
    resumed.load_state_dict(states[1])
    assert_same(resumed, batches[2:])
    with pytest.raises(imgshard.UsageError, match="samples=20, and this one has samples=19"):
        data[1:].batches(4, **AUGMENTED).load_state_dict(states[1])


def test_ranks_do_not_get_the_same_samples_in_silence(monkeypatch):
    data = photos()
    made_early = data.batches(4, shuffle=True)
    running = types.SimpleNamespace(is_available=lambda: True, is_initialized=lambda: True, get_world_size=lambda: 2)
    monkeypatch.setitem(sys.modules, "torch.distributed", running)
    for start in (lambda: data.batches(4, shuffle=True), lambda: next(made_early)):
        with pytest.raises(imgshard.UsageError, match=r"num_shards=torch.distributed.get_world_size\(\)"):
            start()
    assert len(list(data.batches(4))) == 5
    assert len(list(data.batches(4, shuffle=True, num_shards=2, shard_index=1))) == 3
