"""Readers that we did not write open our output."""

import json

import numpy as np
import pytest
import tensorflow as tf

from imgshard.transforms.format.names import shard_name

from helpers import convert, examples, manifest, picture, pixels, python, shards


@pytest.fixture
def tfds(monkeypatch):
    import tensorflow_datasets
    from tensorflow_datasets.core.utils import gcs_utils

    monkeypatch.setattr(gcs_utils, "_is_gcs_disabled", True)
    return tensorflow_datasets


@pytest.fixture
def slim(monkeypatch):
    import tf_slim
    from tensorflow.python.ops import control_flow_ops

    for name in ("case", "cond"):
        monkeypatch.setattr(control_flow_ops, name, getattr(tf, name), raising=False)
    return tf_slim.tfexample_decoder


def test_tfds_opens_encoded(tfds):
    summary = convert(manifest(30), split="train=0.6,validation=0.4", shards=2)
    builder = tfds.builder_from_directory("out")
    assert {name: split.num_examples for name, split in builder.info.splits.items()} == summary.splits
    assert builder.info.features["image/class/label"].names == ["cat", "dog", "owl"]
    pairs = builder.as_dataset("train+validation", as_supervised=True).as_numpy_iterator()
    assert sorted((image.tobytes(), label) for image, label in pairs) == sorted(
        (pixels(i).tobytes(), i // 10) for i in range(30)
    )


@pytest.mark.parametrize("layout", ["encoded", "raw", "tensor-example", "fsns"])
def test_tfds_opens_every_example_layout_with_columns(tfds, layout):
    label = "ab" if layout == "fsns" else ["a", "b"]
    convert([{"path": picture("a.png"), "label": label, "score": 0.5, "tags": [1, 2]}], layout=layout)
    (example,) = tfds.builder_from_directory("out").as_dataset("train").as_numpy_iterator()
    assert (example["score"], example["tags"].tolist()) == (0.5, [1, 2])


def decoded_by(decoder, items):
    return list(tf.data.TFRecordDataset(shards()).map(lambda r: tuple(decoder.decode(r, items))).as_numpy_iterator())


def test_slim_decodes_encoded(slim):
    convert(manifest(3), shuffle=False)
    keys = {
        "image/encoded": tf.io.FixedLenFeature((), tf.string),
        "image/format": tf.io.FixedLenFeature((), tf.string),
        "image/class/label": tf.io.FixedLenFeature((), tf.int64),
    }
    decoder = slim.TFExampleDecoder(keys, {"image": slim.Image(), "label": slim.Tensor("image/class/label")})
    images, labels = zip(*decoded_by(decoder, ["image", "label"]), strict=True)
    np.testing.assert_array_equal(images, [pixels(i) for i in range(3)])
    assert labels == (0, 1, 2)


@pytest.mark.parametrize("format", ["png", "raw"])
def test_slim_decodes_fsns_with_the_spec_of_attention_ocr(slim, format):
    convert({picture("a.png", 0, 150, 600): "ba"}, layout="fsns", format=format)
    keys = {
        "image/encoded": tf.io.FixedLenFeature((), tf.string),
        "image/format": tf.io.FixedLenFeature((), tf.string),
        "image/width": tf.io.FixedLenFeature([1], tf.int64),
        "image/orig_width": tf.io.FixedLenFeature([1], tf.int64),
        "image/class": tf.io.FixedLenFeature([37], tf.int64),
        "image/unpadded_class": tf.io.VarLenFeature(tf.int64),
        "image/text": tf.io.FixedLenFeature([1], tf.string),
    }
    handlers = {"image": slim.Image(shape=(150, 600, 3)), "label": slim.Tensor("image/class")}
    decoder = slim.TFExampleDecoder(keys, handlers | {"text": slim.Tensor("image/text")})
    ((image, label, text),) = decoded_by(decoder, ["image", "label", "text"])
    np.testing.assert_array_equal(image, pixels(0, 150, 600))
    assert (label.tolist(), text.tolist()) == ([1, 0] + [2] * 35, [b"ba"])


def test_the_tfrecord_package_reads_through_our_index_without_tensorflow():
    convert(manifest(40), shuffle=False)
    code = """
import json, sys
from tfrecord.reader import tfrecord_loader
files = "out/train-00000-of-00001.tfrecord", "out/index/train-00000-of-00001.idx"
parts = [tfrecord_loader(*files, {"image/filename": "byte"}, shard=(i, 4)) for i in range(4)]
print(json.dumps([[bytes(e["image/filename"]).decode() for e in part] for part in parts]))
assert "tensorflow" not in sys.modules
"""
    assert json.loads(python(code)) == [[f"{i}.png" for i in range(n, n + 10)] for n in range(0, 40, 10)]


def test_imagenet_input_code_gets_jpegs_and_labels_from_one():
    convert(manifest(3), shuffle=False, label_offset=1, format="jpeg")
    assert [example["image/class/label"] for example in examples()] == [[1], [2], [3]]
    for example in examples():
        assert tf.image.extract_jpeg_shape(example["image/encoded"][0]).numpy().tolist() == [12, 16, 3]


def test_tfds_reads_a_split_whose_name_it_would_not_take(tfds):
    names = {"fold.1": "fold_1_", "fold_1": "fold_1", "a+b c": "a_b_c"}
    convert([{"path": str(picture(f"{i}.png", i)), "label": i, "split": name} for i, name in enumerate(names)])
    builder = tfds.builder_from_directory("out")
    for label, listed in enumerate(names.values()):
        assert [each["image/class/label"] for each in builder.as_dataset(listed).as_numpy_iterator()] == [label]


@pytest.mark.parametrize("count", [8, 99_999, 100_000])
def test_shards_are_numbered_as_tfds_expects(tfds, count):
    template = tfds.core.ShardedFileTemplate("/", "{SPLIT}-{SHARD_X_OF_Y}.{FILEFORMAT}", None, "train", "tfrecord")
    assert shard_name("train", 7, count, "none") == template.sharded_filepath(shard_index=7, num_shards=count).name
