"""Other tools' records that hold something other than one picture and one label."""

import io
import shlex

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import imgshard
from imgshard import cli, reader
from imgshard.reader.foreign.split_names import by_split
from imgshard.reader.shards import ShardFile

from helpers import convert, encoded, loaded, manifest, pixels, write, write_records

FRAMES = [pixels(seed) for seed in range(3)]
INDICES = np.arange(12 * 16, dtype=np.uint8).reshape(12, 16) % 4


def from_snippet(path, **hints):
    scope = {}
    exec(imgshard.inspect(path, **hints).snippet, scope)
    return list(scope["dataset"].as_numpy_iterator())


def run_printed_command(path):
    assert cli.main([*shlex.split(imgshard.extract(path, "files").command)[1:], "--quiet", "--workers", "1"]) == 0


def test_empty_images_are_reported_and_never_loaded():
    write_records("file", [{"image/encoded": b"", "image/height": 5, "image/width": 10}] * 2)
    assert "record 1: its image is empty" in imgshard.verify("file").faults[1]
    assert imgshard.inspect("file").splits["all"].sizes == {}
    assert "'image/encoded' is empty" in str(imgshard.inspect("file"))
    for use in (imgshard.load, imgshard.preview, reader.parser, lambda path: imgshard.extract(path, "files")):
        with pytest.raises(imgshard.DatasetError, match="'image/encoded' is empty"):
            use("file")


@pytest.mark.parametrize("image", [encoded(pixels()), pixels().tobytes()], ids=["file", "raw"])
def test_verify_names_each_empty_image_though_most_are(image):
    write_records("file", [{"image": data, "height": 12, "width": 16} for data in (b"", image, b"")])
    assert [fault.split(":")[0] for fault in imgshard.verify("file").faults] == ["file, record 0", "file, record 2"]
    assert imgshard.inspect("file").records == 3


def test_the_real_file_with_empty_images_fails_verify(data):
    assert len(imgshard.verify(data / "tfrecords/detection_empty_images.tfrecord").faults) == 100


def test_sizes_are_those_of_the_images_and_not_those_that_records_state():
    write_records("file", [{"image/encoded": encoded(pixels()), "image/height": 99, "image/width": 99}])
    write_records("channels_first", [{"image": pixels().tobytes(), "shape": [3, 12, 16]}])
    assert imgshard.inspect("file").splits["all"].sizes["height"]["max"] == 12
    assert imgshard.inspect("channels_first").splits["all"].sizes == {}


def test_a_list_of_frames_is_one_image_of_rank_four():
    write_records("file", [{"image/encoded": list(map(encoded, FRAMES[:count])), "label": count} for count in (3, 1)])
    for examples in (loaded("file"), from_snippet("file")):
        np.testing.assert_equal([example["image"] for example in examples], [np.stack(FRAMES), np.stack(FRAMES[:1])])
    assert imgshard.verify("file").ok
    assert imgshard.preview("file").samples == 2
    imgshard.extract("file", "files")
    np.testing.assert_array_equal(np.load("files/1.npy"), FRAMES)


def test_frames_of_several_sizes_stay_bytes_and_load_says_so(capsys):
    files = [encoded(pixels()), encoded(pixels(0, 5, 5))]
    write_records("file", [{"views": files}])
    assert loaded("file")[0]["views"].tolist() == files
    assert "differ in size" in capsys.readouterr().err


def sequence_example(frames):
    example = tf.train.SequenceExample()
    example.context.feature["clip/label/index"].int64_list.value.append(2)
    example.context.feature["time"].int64_list.value.append(7)
    lists = example.feature_lists.feature_list
    for step, frame in enumerate(frames):
        lists["image/encoded"].feature.add().bytes_list.value.append(frame)
        lists["time"].feature.add().float_list.value.extend([step, 0.5])
        lists["ragged"].feature.add().int64_list.value.extend([9] * step)
    return example.SerializeToString()


def test_a_sequence_example_gives_its_feature_lists():
    write_records("file", [sequence_example(map(encoded, FRAMES))])
    expected = {
        "image": np.stack(FRAMES),
        "label": 2,
        "clip/label/index": 2,
        "time": 7,
        "feature_lists/time": [[0, 0.5], [1, 0.5], [2, 0.5]],
        "ragged": [[0, 0], [9, 0], [9, 9]],
    }
    np.testing.assert_equal(loaded("file"), [expected])
    np.testing.assert_equal(from_snippet("file"), [expected])
    assert imgshard.inspect("file").layout == "sequence-example"


def test_verify_decodes_every_frame():
    write_records("file", [sequence_example([encoded(FRAMES[0]), encoded(FRAMES[1])[:60]])])
    assert "record 0: its image does not decode" in imgshard.verify("file").faults[0]


def test_bands_are_asked_for_and_then_stacked(capsys):
    image = pixels(0, 8, 8).astype("float32")
    write_records("file", [{f"B{band}": image[..., band].ravel().tolist() for band in range(3)}])
    assert cli.main(["inspect", "file", "--shape", "8x8"]) == 2
    assert "--image-key B0,B1,B2" in capsys.readouterr().err
    assert cli.main(["verify", "file", "--shape", "8x8x3", "--image-key", "B2,B1,B0"]) == 0
    np.testing.assert_array_equal(loaded("file", shape=(8, 8), image_key=["B2", "B0"])[0]["image"], image[..., [2, 0]])
    np.testing.assert_array_equal(from_snippet("file", shape="8x8", image_key="B0,B1,B2")[0]["image"], image)


def png(indices, palette=False, **settings):
    image = Image.fromarray(indices)
    if palette:
        image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0])
    file = io.BytesIO()
    image.save(file, "PNG", **settings)
    return file.getvalue()


@pytest.mark.parametrize("key", ["image/segmentation/class/encoded", "label", "segmentation_mask"])
def test_a_png_mask_gives_its_indices_whatever_its_palette_and_depth(key):
    masks = [
        (png(INDICES, palette=True), INDICES),
        (png(INDICES, palette=True, bits=8, transparency=0), INDICES),
        (png(INDICES), INDICES),
        (png(INDICES > 1), INDICES > 1),
    ]
    if key == "label":
        masks.append((png(INDICES * np.uint16(1000)), INDICES * np.uint16(1000)))
    write_records("file", [{"image": encoded(pixels(i)), key: file} for i, (file, _) in enumerate(masks)])
    expected = [indices[..., None] for _, indices in masks]
    np.testing.assert_array_equal([mask for _, mask in loaded("file", as_supervised=True)], expected)
    np.testing.assert_array_equal([example["mask"] for example in from_snippet("file")], expected)
    assert imgshard.inspect("file").class_counts == {}
    assert imgshard.verify("file").ok


def test_a_label_that_is_a_colour_picture_is_no_class():
    write_records("file", [{"image": encoded(pixels()), "label": encoded(pixels(1))}])
    assert imgshard.inspect("file").class_counts == {}
    assert "'label' stay bytes" in imgshard.verify("file").notes[0]


@pytest.mark.parametrize("key", ["train/label", "image_class"])
def test_a_key_named_like_a_label_is_the_label_and_keeps_its_own_name(key):
    write_records("file", [{"image": encoded(pixels()), key: 4, "num_class": 9}])
    (example,) = loaded("file")
    assert (example["label"], example[key]) == (4, 4)


def test_stated_keys_win_in_every_reader(capsys):
    row = {"image": encoded(pixels(0)), "right": encoded(pixels(1)), "label": 1, "coarse": 0}
    write_records("set/data", [row])
    write("set/label.labels.txt", "cat\ndog\n")
    write("set/coarse.labels.txt", "animal\n")
    keys = {"label_key": "coarse", "image_key": "right"}
    (example,) = loaded("set", **keys)
    np.testing.assert_array_equal(example["image"], pixels(1))
    assert (example["label"], example["column/label"]) == (0, 1)
    assert reader.parser("set", **keys)(next(iter(tf.data.TFRecordDataset("set/data"))))["label"] == 0
    assert imgshard.inspect("set", **keys).class_counts == {"animal": 1}
    for command in (["verify", "set"], ["preview", "set"], ["extract", "set", "files"]):
        assert cli.main([*command, "--label-key", "coarse", "--image-key", "right"]) == 0
    np.testing.assert_array_equal(Image.open("files/1.png"), pixels(1))


def test_a_stated_key_that_the_records_lack_is_refused():
    write_records("file", [{"image": encoded(pixels()), "species": 1}])
    with pytest.raises(imgshard.UsageError, match="Name one of species with label_key="):
        imgshard.load("file", as_supervised=True)
    with pytest.raises(imgshard.UsageError, match="Did you mean species"):
        imgshard.load("file", label_key="specie")
    convert(manifest(3))
    with pytest.raises(imgshard.UsageError, match="other tools' records"):
        imgshard.inspect("out", label_key="image/height")


@pytest.mark.parametrize("record", [b"\n\x07\n\x05scene\x10*", b"\n\x00\x10*", b"a line of text", b""])
def test_records_of_any_kind_are_checked_and_counted(record):
    write_records("file", [record] * 3, "GZIP")
    verdict = imgshard.verify("file")
    assert (verdict.ok, verdict.records) == (True, 3)
    assert "neither Examples nor tensors" in verdict.notes[0]
    assert imgshard.inspect("file").records == 3
    assert from_snippet("file") == [record] * 3
    with pytest.raises(imgshard.UsageError, match="neither Examples nor tensors"):
        imgshard.load("file")


def test_a_message_that_only_starts_like_an_example_gets_a_note():
    write_records("file", [{"label": 1}])
    write_records("file", [next(iter(tf.data.TFRecordDataset("file"))).numpy() + b"\x18*"])
    assert "parts that no Example has" in imgshard.verify("file").notes[0]


def test_pixels_of_unknown_shape_are_counted_but_not_called_sound():
    write_records("file", [{"image": pixels().tobytes()}] * 2)
    for tool in (imgshard.verify, imgshard.inspect):
        with pytest.raises(imgshard.UsageError, match=r"--shape.*2 records"):
            tool("file")


def test_verify_names_a_key_that_only_late_records_have():
    write_records("file", [{"a": 1}] * 4096 + [{"a": 1, "late": 2}])
    assert "'late'" in imgshard.verify("file").notes[0]


@pytest.mark.parametrize("content", ["path,label\n" * 20, "hello\n", encoded(pixels()), bytes(range(7, 250))], ids=len)
def test_a_file_of_another_kind_is_not_called_damaged(content):
    write("x.tfrecord", content)
    (fault,) = imgshard.verify("x.tfrecord").faults
    assert fault.startswith("x.tfrecord is not a TFRecord file")
    for use in (imgshard.inspect, imgshard.load):
        with pytest.raises(imgshard.DatasetError, match=r"x\.tfrecord is not a TFRecord file"):
            use("x.tfrecord")


def test_classes_of_one_name_stay_apart():
    rows = [{"image": encoded(pixels(id)), "label": id} for id in range(3)]
    write_records("set/data", rows)
    write("set/labels.txt", "crane\nowl\ncrane\n")
    assert imgshard.inspect("set").class_counts == {"crane (id 0)": 1, "owl": 1, "crane (id 2)": 1}
    assert imgshard.preview("set").samples == 3
    run_printed_command("set")
    assert sorted(example["label"] for example in loaded("OUT")) == [0, 1, 2]


def test_hidden_labels_are_extracted_as_none():
    write("set/label.labels.txt", "a\nb\n")
    for split, label in (("train", 1), ("test", -1)):
        write_records(f"set/toy-{split}.tfrecord-00000-of-00001", [{"image": encoded(pixels()), "label": label}])
    assert imgshard.inspect("set").class_counts == {"b": 1}
    run_printed_command("set")
    assert loaded("OUT", "train")[0]["label"] == 1
    assert "label" not in loaded("OUT", "test")[0]


SPLITS = [
    {"train-0-of-1.tfrecord": "train", "train_aug-0-of-1.tfrecord": "train_aug", "trainval-0-of-1": "trainval"},
    {"voc_train.record": "train", "voc_train_aug.record": "train_aug", "voc_val.record": "val"},
    {"train/train_0.tfrecord": "train", "val/train_1.tfrecord": "val"},
    {"train/a.tfrecord": "train", "train/b.tfrecord": "train", "train_extra/a.tfrecord": "train_extra"},
    {"training/train-0": "train", "training/val-0": "val", "testing/test-0": "test"},
    {"train.tfrecord": "train", "train_part2.tfrecord": "train", "train-7.tfrec": "train", "x.tfrecord": "other"},
    {"flowers_train_00000-of-00002.tfrecord": "train", "flowers_validation_00000-of-00001.tfrecord": "validation"},
    {"train00-512.tfrec": "train", "train01-498.tfrec": "train", "segTest.tfrec": "Test"},
    {"train_val.tfrecord": "train_val", "data.tfrecord.test": "test"},
    {"contest.tfrecord": "all", "strain.tfrecord": "all"},
]


@pytest.mark.parametrize("splits", SPLITS, ids=lambda splits: next(iter(splits)))
def test_splits_come_from_names_and_folders(splits):
    found = by_split([ShardFile(f"/data/test/{path}", "none", 0) for path in splits])
    assert {shard.path.removeprefix("/data/test/"): name for name in found for shard in found[name]} == splits


def test_numbered_files_of_one_split_get_no_note():
    for name in ("train00-512", "train01-498"):
        write_records(f"set/{name}.tfrec", [{"image": encoded(pixels())}])
    assert imgshard.inspect("set").notes == []


def test_a_split_that_joins_two_series_says_so():
    for name in ("train2014", "train2017"):
        write_records(f"set/{name}-00000-of-00001", [{"image": encoded(pixels())}])
    assert "joins the files of train2014, train2017" in imgshard.inspect("set").notes[0]
