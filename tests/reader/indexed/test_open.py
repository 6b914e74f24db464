"""`imgshard.open` gives what `load` gives, by number and without TensorFlow."""

import gzip
import io
import itertools
import multiprocessing
import os
import pickle
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

import imgshard

from helpers import (
    LAYOUTS,
    ROOT,
    convert,
    encoded,
    loaded,
    manifest,
    picture,
    pixels,
    psnr,
    python,
    shards,
    write,
    write_records,
)

SIZES = [(12, 16), (20, 8), (5, 5)]


def assert_same(ours, theirs):
    """The same keys, and under each the same Python type, dtype, shape and values."""
    assert ours.keys() == theirs.keys()
    for name, value in theirs.items():
        assert (name, type(ours[name])) == (name, type(value))
        np.testing.assert_array_equal(ours[name], value, strict=True, err_msg=name)


def assert_equals_load(path, *split, **options):
    data = imgshard.open(path, *split, **options)
    expected = loaded(path, *split, **options)
    assert len(data) == len(expected) > 0
    for number, example in enumerate(expected):
        assert_same(data[number], example)
    for ours, theirs in zip(data.batches(2), loaded(path, *split, batch_size=2, **options), strict=True):
        assert_same(ours, theirs)


def names(samples):
    return [int(sample["filename"].split(b".")[0]) for sample in samples]


@pytest.mark.parametrize("folder", sorted((ROOT / "tests/golden/v1").iterdir()), ids=lambda folder: folder.name)
def test_a_released_dataset_equals_load(folder):
    assert_equals_load(folder)


@pytest.mark.parametrize("layout", LAYOUTS[:-1])
def test_mixed_sizes_lists_of_labels_and_columns_equal_load(layout):
    rows = [
        {"path": picture(f"{i}.{ending}", i, *size), "label": ["x", "y", "z"][i:], "age": i / 3, "place": "é" * i}
        for i, (size, ending) in enumerate(zip(SIZES, ("jpg", "png", "jpg"), strict=True))
    ]
    convert(rows, layout=layout, shards=2)
    assert_equals_load("out")


@pytest.mark.parametrize("layout", LAYOUTS[:-1])
def test_masks_equal_load(layout):
    rows = [
        {"path": picture(f"{i}.png", i, *size), "mask": write(f"m{i}.png", encoded(pixels(i, *size, 1) // 64))}
        for i, size in enumerate(SIZES)
    ]
    convert(rows, layout=layout)
    assert_equals_load("out", mask_fill=255)


@pytest.mark.parametrize("dtype", ["int8", "float32", "uint16"])
def test_a_cast_equals_load(dtype):
    convert([(pixels(i).astype(np.float32) * 3 - 200.5, i) for i in range(3)], layout="tensor-example")
    assert_equals_load("out", dtype=dtype)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_every_kind_of_png_that_we_store_equals_load(data, dtype):
    files = [path for path in sorted((data / "awkward/pngsuite").glob("*.png")) if not path.name.startswith("x")]
    convert(dict.fromkeys(files, 0), channels="keep", dtype=dtype)
    for sample, example in zip(imgshard.open("out"), loaded(), strict=True):
        assert_same(sample, example)


@pytest.mark.parametrize(
    "kinds", ["*", "*0g0[1248]", "*0g16", "*6a08", "*6a16", "*16", "*3p*"], ids=lambda kinds: f"png{kinds}"
)
def test_another_tools_pngs_equal_load(data, kinds):
    files = [path for path in sorted((data / "awkward/pngsuite").glob(f"{kinds}.png")) if path.name[0] != "x"]
    write_records("theirs.tfrecord", [{"image": path.read_bytes(), "name": path.name.encode()} for path in files])
    for sample, example in zip(imgshard.open("theirs.tfrecord"), loaded("theirs.tfrecord"), strict=True):
        np.testing.assert_array_equal(sample["image"], example["image"], strict=True, err_msg=str(sample["name"]))


def test_another_tools_masks_of_every_depth_equal_load(data):
    files = [path for path in sorted((data / "awkward/pngsuite").glob("*[03][gp]*.png")) if path.name[0] != "x"]
    write_records("theirs.tfrecord", [{"image": encoded(pixels()), "mask": path.read_bytes()} for path in files])
    for sample, example in zip(imgshard.open("theirs.tfrecord"), loaded("theirs.tfrecord"), strict=True):
        assert_same(sample, example)


def cmyk():
    file = io.BytesIO()
    Image.frombytes("CMYK", (16, 12), pixels(channels=4).tobytes()).save(file, "JPEG")
    return file.getvalue()


def with_stray_bytes(jpeg):
    return jpeg[:-2] + bytes(range(40)) + jpeg[-2:]


FOREIGN = {
    "jpegs": lambda: [
        {"image/encoded": file, "image/class/label": 1}
        for file in (
            encoded(pixels(), "JPEG"),
            encoded(pixels(channels=1), "JPEG"),
            encoded(pixels(), "JPEG", progressive=True, subsampling=1),
            with_stray_bytes(encoded(pixels(), "JPEG")),
            cmyk(),
            cmyk().replace(b"Adobe", b"Other"),
            encoded(pixels()),
        )
    ],
    "other formats": lambda: [{"image": encoded(pixels(), format)} for format in ("BMP", "GIF", "WEBP", "PNG")],
    "pixels": lambda: [
        {"image_raw": pixels(i, *size).tobytes(), "height": size[0], "width": size[1], "tags": [b"a\0"] * i + [b""]}
        for i, size in enumerate(SIZES)
    ],
    "frames": lambda: [{"frames": [encoded(pixels(i), "JPEG") for i in range(count)]} for count in (2, 3)],
    "mask": lambda: [{"image": encoded(pixels(i)), "mask": encoded(pixels(i, channels=1) // 50)} for i in range(3)],
    "bare tensors": lambda: [tf.io.serialize_tensor(pixels(i) / 2).numpy() for i in range(3)],
    "no image": lambda: [{"a": [0.1] * i, "b": [1, 2], "label": b"cat"} for i in range(3)],
    "steps": lambda: [sequence_example(count) for count in (0, 1, 3)],
}


def sequence_example(count):
    example = tf.train.SequenceExample()
    example.context.feature["label"].int64_list.value.append(count)
    for step in range(count):
        example.feature_lists.feature_list["even"].feature.add().float_list.value.extend([step, 0.5])
        example.feature_lists.feature_list["ragged"].feature.add().bytes_list.value.extend([b"x"] * (step + 1))
    return example.SerializeToString()


@pytest.mark.parametrize("kind", FOREIGN)
def test_another_tools_records_equal_load(kind):
    write_records("theirs.tfrecord", FOREIGN[kind]())
    assert_equals_load("theirs.tfrecord")


def test_real_detection_records_equal_load(data):
    assert_equals_load(data / "tfrecords/detection_raccoon_test.record")


def test_stated_keys_are_taken_by_open_and_by_batches():
    write_records("theirs.tfrecord", [{"px": pixels(i).tobytes(), "a": i, "b": 7 - i} for i in range(4)])
    assert_equals_load("theirs.tfrecord", image_key="px", shape=(12, 16, 3), label_key="a")
    data = imgshard.open("theirs.tfrecord", image_key="px", shape=(12, 16, 3), label_key="a")
    assert next(data.batches(4, label_key="b"))["label"].tolist() == [7, 6, 5, 4]


@pytest.fixture(scope="module")
def photos(data, tmp_path_factory):
    """ImageNet pictures as they are, and the folder of their dataset."""
    files = sorted((data / "imagenet").glob("*.JPEG"))[::20]
    out = tmp_path_factory.mktemp("photos") / "out"
    convert(dict.fromkeys(files, 0), out, shuffle=False)
    return [Image.fromarray(example["image"]) for example in loaded(out)], out


def centre(image, size, fraction):
    side = min(image.size) * fraction
    left, top = (image.width - side) / 2, (image.height - side) / 2
    return image.resize((size, size), Image.BILINEAR, (left, top, left + side, top + side))


@pytest.mark.parametrize("size", [32, 64, 224, 601])
def test_what_is_resized_is_40_db_from_pillows_bilinear(photos, size):
    images, out = photos
    judges = [
        ({"fit": "stretch"}, lambda image: image.resize((size, size), Image.BILINEAR)),
        ({"fit": "crop"}, lambda image: ImageOps.fit(image, (size, size), Image.BILINEAR)),
        ({"fit": "crop", "crop_fraction": 0.8}, lambda image: centre(image, size, 0.8)),
    ]
    for options, judge in judges:
        for sample, image in zip(imgshard.open(out, size=size, **options), images, strict=True):
            assert psnr(sample["image"], np.asarray(judge(image))) >= 40


def test_a_centre_crop_that_needs_no_resize_keeps_the_stored_pixels():
    convert({picture("a.jpg", 0, 32, 43): 0})
    cropped = imgshard.open("out", size=28, fit="crop", crop_fraction=0.875)[0]["image"]
    np.testing.assert_array_equal(cropped, loaded()[0]["image"][2:30, 7:35])


def test_padding_centres_the_picture_and_fills_the_mask():
    convert([{"path": picture("a.png", 0, 12, 16), "mask": write("m.png", encoded(pixels(1, 12, 16, 1) // 64))}])
    sample = imgshard.open("out", size=(20, 16), fit="pad", mask_fill=255)[0]
    margins = [(4, 4), (0, 0), (0, 0)]
    np.testing.assert_array_equal(sample["image"], np.pad(pixels(), margins))
    np.testing.assert_array_equal(sample["mask"], np.pad(pixels(1, 12, 16, 1) // 64, margins, constant_values=255))


@pytest.mark.parametrize("method", ["nearest", "bilinear", "bicubic", "lanczos3"])
@pytest.mark.parametrize("shape", [(30, 40), (30, 40, 1), (30, 40, 4), (30, 40, 7)])
def test_arrays_are_resized_as_tensorflow_does_with_antialiasing(method, shape):
    array = pixels(0, 30, 40, np.prod(shape[2:], dtype=int)).astype(np.float32).reshape(shape)
    convert([(array, 0)], layout="tensor-example")
    expected = tf.image.resize(np.atleast_3d(array), (11, 17), method, antialias=True).numpy()
    resized = imgshard.open("out", size=(11, 17), method=method)[0]["image"]
    np.testing.assert_allclose(resized, expected.reshape(11, 17, *shape[2:]), atol=0.01)


def test_a_transform_gets_each_sample_and_may_write_to_it():
    def darken(sample):
        sample["image"] //= 2
        return sample

    convert(manifest(3), layout="raw", shuffle=False)
    data = imgshard.open("out", transform=darken, as_supervised=True)
    np.testing.assert_equal(data[2], (pixels(2) // 2, 2))
    np.testing.assert_equal(next(data.batches(2)), ([pixels(0) // 2, pixels(1) // 2], [0, 1]))


def test_splits_are_joined_in_the_order_given():
    convert(manifest(30), split="train=0.4,validation=0.3,test=0.3")
    assert names(imgshard.open("out", ["test", "train"])) == names(loaded("out", "test") + loaded("out", "train"))


def test_indexing_is_that_of_a_list():
    convert(manifest(12), shards=5, shuffle=False)
    data = imgshard.open("out")
    assert names([data[-1], data[np.int32(3)], data[-12]]) == [11, 3, 0]
    assert names(data[9:1:-3]) == [9, 6, 3]
    assert names(data.__getitems__([7, 2, 3, 3])) == [7, 2, 3, 3]
    for index in (12, -13):
        with pytest.raises(IndexError, match="has 12"):
            data[index]
    with pytest.raises(TypeError, match=r"column\('label'\)"):
        data["label"]


def test_column_and_select_give_views_and_decode_nothing(monkeypatch):
    convert(manifest(12), shards=3, shuffle=False)
    data = imgshard.open("out")
    with monkeypatch.context() as patch:
        patch.setattr("imagecodecs.png_decode", None)
        labels = data.column("label")
        dogs = data.select(labels == 1)
        assert dogs.column("filename").tolist() == [b"4.png", b"5.png", b"6.png", b"7.png"]
    np.testing.assert_array_equal(labels, np.arange(12) // 4, strict=True)
    assert names(dogs.select([-1, 0, 0])) == [7, 4, 4]
    assert next(dogs[1:].batches(8))["filename"].tolist() == [b"5.png", b"6.png", b"7.png"]
    assert list(data.select([]).batches(4, shuffle=True, balance=True)) == []
    assert data.classes == ["cat", "dog", "owl"]


def test_a_column_of_lists_is_an_array_of_arrays():
    convert({picture("a.png"): ["x", "y"], picture("b.png"): ["y"]}, shuffle=False)
    assert [labels.tolist() for labels in imgshard.open("out").column("label")] == [[0, 1], [1]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: data.column("lable"), "Did you mean label"),
        (lambda data: data.column("image"), "would have to be decoded"),
        (lambda data: data.select([0.5]), "whole numbers"),
        (lambda data: data.select([True]), "1 booleans, and the dataset 12"),
        (lambda data: imgshard.open("out", size=8, fit="random-crop"), "batches"),
        (lambda data: imgshard.open("out", fit="pad"), "Add size="),
        (lambda data: imgshard.open("out", size=8, crop_fraction=0.5), 'fit="crop"'),
        (lambda data: imgshard.open("out", size=8, fit="crop", crop_fraction=87.5), "at most 1"),
        (lambda data: imgshard.open("out", []), "list of splits is empty"),
        (lambda data: data.batches(4, num_shards=2, shard_index=2), "from 0 to 1"),
        (lambda data: data.batches(4, start=100), "an epoch has 12"),
    ],
)
def test_a_wrong_call_says_what_to_do(call, message):
    convert(manifest())
    with pytest.raises(imgshard.UsageError, match=message):
        call(imgshard.open("out"))


@pytest.mark.parametrize("damage", ["none", "missing", "cut", "garbled", "another shard's"])
def test_the_records_are_found_whatever_has_become_of_the_index(damage):
    convert(manifest(13), shards=2, shuffle=False)
    index, other = sorted(Path("out/index").iterdir())
    content = {"cut": index.read_bytes()[:-9], "garbled": b"0 1x\n" * 7, "another shard's": other.read_bytes()}
    if damage == "missing":
        shutil.rmtree("out/index")
    elif damage != "none":
        index.write_bytes(content[damage])
    assert names(imgshard.open("out")) == list(range(13))


@pytest.mark.parametrize(("offset", "cause"), [(40, "it fails the CRC"), (2, "its length fails the CRC")])
def test_damage_names_the_shard_and_the_record_and_spoils_no_other(offset, cause):
    convert(manifest(12), shards=2, shuffle=False)
    start = int(Path("out/index/train-00001-of-00002.idx").read_text().splitlines()[2].split()[0])
    content = bytearray(Path(shards()[1]).read_bytes())
    content[start + offset] ^= 1
    write(shards()[1], content)
    data = imgshard.open("out")
    for read in (lambda: data[8], lambda: data.column("label"), lambda: list(data.batches(4))):
        with pytest.raises(imgshard.DatasetError, match=rf"train-00001-of-00002\.tfrecord, record 2: {cause}"):
            read()
    assert names(itertools.islice(data, 8)) == list(range(8))
    assert names([data[9]]) == [9]


def test_a_shard_that_is_cut_is_refused_on_opening_and_after_it():
    convert(manifest(12), shuffle=False, shards=1)
    shutil.copy(shards()[0], "theirs.tfrecord")
    data = imgshard.open("out")
    for path in (shards()[0], "theirs.tfrecord"):
        os.truncate(path, os.path.getsize(path) - 3)
    with pytest.raises(imgshard.DatasetError, match=r"dataset\.json lists"):
        imgshard.open("out")
    with pytest.raises(imgshard.DatasetError, match=r"tfrecord has been replaced or damaged"):
        data[11]
    with pytest.raises(imgshard.DatasetError, match=r"tfrecord, record 11: the file ends inside"):
        imgshard.open("theirs.tfrecord")


@pytest.mark.parametrize("size", [None, 8])
def test_an_image_that_does_not_decode_names_its_record(size):
    jpeg = encoded(pixels(0, 64, 64), "JPEG")
    write_records("theirs.tfrecord", [{"image": file} for file in (jpeg, jpeg, jpeg[:-200])])
    with pytest.raises(imgshard.DatasetError, match=r"theirs\.tfrecord, record 2: its image does not decode"):
        list(imgshard.open("theirs.tfrecord", size=size).batches(2))


def test_compressed_shards_are_refused_with_the_way_to_plain_ones():
    convert(manifest(), compression="gzip")
    with pytest.raises(imgshard.UsageError, match=r"tfrecord\.gz is compressed.*--compression none"):
        imgshard.open("out")
    plain = gzip.decompress(Path(shards()[0]).read_bytes())
    for compress, program in ((gzip.compress, "gzip -dc"), (zlib.compress, "pigz")):
        with pytest.raises(imgshard.UsageError, match=program):
            imgshard.open(write("theirs.tfrecord", compress(plain)))


def test_it_holds_few_files_open_and_gives_them_back():
    for number in range(150):
        write_records(f"theirs/{number:03}.tfrecord", [{"label": number}])
    before = psutil.Process().num_fds()
    with imgshard.open("theirs") as data, ThreadPoolExecutor(4) as threads:
        assert [sample["label"] for sample in threads.map(data.__getitem__, range(150))] == list(range(150))
        assert psutil.Process().num_fds() - before <= 32
    assert psutil.Process().num_fds() <= before


def test_a_pickle_does_not_grow_with_the_records():
    write_records("theirs.tfrecord", [{"label": number} for number in range(5000)])
    data = imgshard.open("theirs.tfrecord")
    assert data[7]["label"] == 7
    assert len(pickle.dumps(data)) < 2000
    copy = pickle.loads(pickle.dumps(data.select([4999, 3])))
    assert copy.column("label").tolist() == [4999, 3]
    assert repr(copy) == repr(data.select([4999, 3])) != repr(data.select([3, 4999]))


@pytest.mark.parametrize("start_method", multiprocessing.get_all_start_methods()[:2])
def test_it_survives_fork_and_spawn_and_imports_neither_tensorflow_nor_beam(start_method):
    convert(manifest(12), shards=3, shuffle=False)
    script = f"""
import multiprocessing, sys, imgshard

def read(data, results):
    results.put([*data.column("label").tolist(), *next(data.batches(12, size=8))["label"].tolist()])

if __name__ == "__main__":
    context, data = multiprocessing.get_context({start_method!r}), imgshard.open("out")
    data[0]
    results = context.Queue()
    context.Process(target=read, args=(data, results)).start()
    read(data, results)
    print(results.get(timeout=60) == results.get(timeout=60) == sorted([0, 1, 2] * 4) * 2)
    print([name for name in ("tensorflow", "apache_beam") if name in sys.modules])
"""
    write("script.py", script)
    assert python("import runpy; runpy.run_path('script.py', run_name='__main__')") == "True\n[]\n"


def test_a_star_import_leaves_pythons_open_alone():
    scope = {}
    exec("from imgshard import *", scope)
    assert "open" not in scope
