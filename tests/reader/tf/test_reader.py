import gzip
import os
import platform
import zlib
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import imgshard
from imgshard import reader

from helpers import LAYOUTS, convert, loaded, manifest, picture, pixels, python, records, shards, write

PICTURES = LAYOUTS[:-1]
SIZES = [(12, 16), (20, 8), (5, 5)]


def mixed(layout, **options):
    source = {picture(f"{i}.png", i, *size): i for i, size in enumerate(SIZES)}
    convert(source, layout=layout, shuffle=False, **options)


@pytest.mark.parametrize("layout", PICTURES)
def test_images_come_back_with_their_own_shapes(layout):
    mixed(layout)
    dataset = imgshard.load("out")
    assert (len(dataset), dataset.element_spec["image"]) == (3, tf.TensorSpec([None, None, 3], tf.uint8))
    own = tf.data.TFRecordDataset(shards()).map(reader.parser("out"))
    for examples in (dataset, own):
        for i, (example, size) in enumerate(zip(examples, SIZES, strict=True)):
            np.testing.assert_array_equal(example["image"], pixels(i, *size))
            assert example["label"] == i


@pytest.mark.parametrize("layout", PICTURES)
@pytest.mark.parametrize("batch_size", [None, 5])
def test_a_fixed_shape_is_static_and_its_values_are_right(layout, batch_size):
    convert(manifest(12), layout=layout, shuffle=False, shards=2, compression="gzip")
    dataset = imgshard.load("out", batch_size=batch_size, as_supervised=True)
    assert (len(dataset), dataset.element_spec[0].shape[-3:]) == (3 if batch_size else 12, [12, 16, 3])
    images, labels = zip(*(dataset.unbatch() if batch_size else dataset), strict=True)
    np.testing.assert_array_equal(images, [pixels(i) for i in range(12)])
    np.testing.assert_array_equal(labels, np.arange(12) // 4)


@pytest.mark.parametrize("layout", PICTURES)
def test_batches_of_mixed_sizes_are_padded_and_carry_their_shapes(layout):
    mixed(layout)
    (batch,) = loaded(batch_size=3)
    assert batch["image"].shape == (3, 20, 16, 3)
    assert batch["image_shape"].tolist() == [[*size, 3] for size in SIZES]
    np.testing.assert_array_equal(batch["image"][2], np.pad(pixels(2, 5, 5), [(0, 15), (0, 11), (0, 0)]))


@pytest.mark.parametrize("layout", PICTURES)
def test_several_labels_are_padded_with_minus_one(layout):
    convert({picture("a.png"): ["x", "y"], picture("b.png"): ["y"]}, layout=layout, shuffle=False)
    assert loaded(batch_size=2)[0]["label"].tolist() == [[0, 1], [1, -1]]


@pytest.mark.parametrize("method", ["nearest", "bilinear"])
def test_size_stretches_and_a_cast_never_rescales(method):
    mixed("encoded")
    expected = tf.image.resize(pixels(0), (6, 7), method, antialias=True).numpy()
    kept, cast = (loaded(size=(6, 7), method=method, dtype=dtype)[0]["image"] for dtype in (None, "float32"))
    assert (kept.dtype, cast.dtype) == (np.uint8, np.float32)
    np.testing.assert_array_equal(kept, np.rint(expected))
    np.testing.assert_allclose(cast, expected)
    np.testing.assert_array_equal(loaded(dtype=tf.float32)[0]["image"], pixels(0))


def test_the_helpers_work_in_a_graph():
    def prepare(data, shape):
        image = reader.reshape(data, shape, channels=3)
        return image, reader.resize(image, (3, 4), "nearest"), reader.resize_shorter_side(image, 5)

    dataset = tf.data.Dataset.from_tensors((pixels().tobytes(), [12, 16, 3])).map(prepare)
    assert [spec.shape[-1] for spec in dataset.element_spec] == [3, 3, 3]
    image, small, scaled = dataset.get_single_element()
    np.testing.assert_array_equal(image, pixels())
    np.testing.assert_array_equal(small, pixels()[2::4, 2::4])
    assert scaled.shape == (5, 6, 3)


def test_shuffle_gives_every_record_in_a_new_order_each_epoch():
    convert(manifest(40), shards=4)
    dataset = imgshard.load("out", shuffle=True, seed=1)
    epochs = [[example["filename"] for example in dataset.as_numpy_iterator()] for _ in range(2)]
    assert epochs[0] != epochs[1]
    assert sorted(epochs[0]) == sorted(epochs[1]) == sorted(f"{i}.png".encode() for i in range(40))


@pytest.mark.parametrize("workers", [2, 3, 5])
def test_training_workers_share_out_every_record_once(workers):
    convert(manifest(22), shards=4)
    parts = [imgshard.load("out", num_shards=workers, shard_index=i, shuffle=True) for i in range(workers)]
    names = [[example["filename"] for example in part.as_numpy_iterator()] for part in parts]
    assert list(map(len, parts)) == list(map(len, names))
    assert sorted(name for part in names for name in part) == sorted(f"{i}.png".encode() for i in range(22))


def test_shards_may_be_named_by_a_list_or_a_glob():
    convert(manifest(12), layout="tensor", shards=3)
    assert len(loaded(shards()[:2])) == len(loaded("out/train-0000[01]*")) == 8
    assert loaded(shards()[0])[0]["image"].shape == (12, 16, 3)


def test_several_splits_need_a_choice():
    convert(manifest(30), split="train=0.5,validation=0.5")
    with pytest.raises(imgshard.UsageError, match="train, validation"):
        imgshard.load("out")
    with pytest.raises(imgshard.UsageError, match="Did you mean validation"):
        imgshard.load("out", "valdation")
    assert len(loaded("out", "train")) + len(loaded("out", "validation")) == 30


def test_a_split_without_labels_gives_none():
    picture("in/train/cat/a.png")
    picture("in/test/b.png")
    convert("in")
    assert loaded("out", "test")[0].keys() == {"image", "filename"}
    with pytest.raises(imgshard.UsageError, match="no labels in test"):
        imgshard.load("out", "test", as_supervised=True)


@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 0)])
def test_load_checks_shard_sizes(damage):
    convert(manifest(), shards=2)
    damage(shards()[1])
    with pytest.raises(imgshard.DatasetError, match=r"train-00001-of-00002\.tfrecord.*convert"):
        imgshard.load("out")


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
def test_compression_is_found_from_the_bytes(compress):
    convert(manifest(), shuffle=False)
    write("packed/anything", compress(Path(shards()[0]).read_bytes()))
    np.testing.assert_array_equal([example["image"] for example in loaded("packed")], [pixels(i) for i in range(12)])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_parse_function_reads_its_layout_and_names_the_right_one_for_others(layout):
    convert({picture("a.png"): "a"}, layout=layout, size=(12, 16))
    for name in LAYOUTS:
        parse = getattr(reader, f"parse_{name.replace('-', '_')}")
        dataset = tf.data.TFRecordDataset(shards()).map(lambda r, f=parse: f(r, label=int))
        if name == layout:
            assert dataset.element_spec["image"].shape.as_list() == [None, None, 3]
            np.testing.assert_array_equal(dataset.get_single_element()["image"], pixels())
            continue
        for attempt in (lambda dataset=dataset: list(dataset), lambda parse=parse: parse(records()[0])):
            with pytest.raises(tf.errors.InvalidArgumentError, match=f"has the {layout} layout, not {name}"):
                attempt()


def test_keras_learns_from_load():
    chance, source = np.random.default_rng(0), {}
    for i in range(128):
        image = chance.integers(0, 120, (*chance.integers(10, 20, 2), 3), np.uint8)
        image[..., i % 3] += 60
        source[write(f"in/{i}.png", tf.io.encode_png(image).numpy())] = "rgb"[i % 3]
    convert(source, split="train=0.75,test=0.25")
    train, test = (
        imgshard.load(
            "out", split, size=(8, 8), dtype="float32", shuffle=True, seed=0, batch_size=16, as_supervised=True
        )
        for split in ("train", "test")
    )
    layers = tf.keras.layers
    tf.keras.utils.set_random_seed(0)
    model = tf.keras.Sequential(
        [layers.Rescaling(1 / 255), layers.GlobalAveragePooling2D(), layers.Dense(3, "softmax")]
    )
    model.compile(tf.keras.optimizers.Adam(0.1), "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(train, epochs=10, shuffle=False, verbose=0)
    assert model.evaluate(test, verbose=0)[1] > 0.95


def test_info_imports_no_tensorflow_and_reading_imports_no_beam():
    convert(manifest())
    code = """
import sys, imgshard
info = imgshard.info("out")
print(info.counts, info.classes, info.num_classes, "tensorflow" in sys.modules)
print(len(list(imgshard.load("out"))), "apache_beam" in sys.modules)
"""
    assert python(code) == "{'train': 12} ['cat', 'dog', 'owl'] 3 False\n12 False\n"


@pytest.mark.parametrize("drop", [False, True])
def test_records_that_are_parsed_together_come_in_the_asked_batches(drop):
    convert([(np.full((2, 2, 1), i, np.int32), i) for i in range(601)], layout="tensor-example", shuffle=False)
    ours = imgshard.load("out", batch_size=7, drop_remainder=drop, as_supervised=True)
    expected = tf.data.Dataset.range(601).batch(7, drop)
    assert (len(ours), ours.element_spec[1]) == (len(expected), expected.element_spec)
    for (images, labels), numbers in zip(ours, expected, strict=True):
        assert images[:, 1, 1, 0].numpy().tolist() == labels.numpy().tolist() == numbers.numpy().tolist()


@pytest.mark.parametrize("layout", ["raw", "tensor", "tensor-example"])
@pytest.mark.parametrize("drop", [False, True])
def test_large_records_come_in_the_asked_batches(layout, drop):
    arrays = np.stack([pixels(i, 120, 120) for i in range(7)])
    convert(list(zip(arrays, range(7), strict=True)), layout=layout, shuffle=False)
    ours = imgshard.load("out", batch_size=3, drop_remainder=drop, as_supervised=True)
    expected = tf.data.Dataset.from_tensor_slices((arrays, np.arange(7))).batch(3, drop)
    assert (len(ours), ours.element_spec) == (len(expected), expected.element_spec)
    np.testing.assert_equal(list(ours.as_numpy_iterator()), list(expected.as_numpy_iterator()))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Other allocators have other rules.")
def test_after_load_the_memory_of_one_batch_serves_the_next():
    mixed("raw")
    script = """
import resource, imgshard
imgshard.load("out")
def faults_of_a_batch():
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    [b"x" * 150_000 for _ in range(200)]
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before
print(faults_of_a_batch(), faults_of_a_batch())
"""
    first, second = map(int, python(script).split())
    assert second < first / 10


def test_the_shuffle_buffer_is_sized_by_records_as_they_are_in_memory(monkeypatch):
    convert([(np.zeros((1000, 1000, 3), np.uint8), 0)] * 2, layout="raw", compression="gzip")
    buffers, shuffle = [], tf.data.Dataset.shuffle
    monkeypatch.setattr(
        tf.data.Dataset, "shuffle", lambda self, size, seed: buffers.append(size) or shuffle(self, size)
    )
    assert len(loaded(shuffle=True)) == 2
    assert 1 < max(buffers) * 3_000_000 < 300_000_000
