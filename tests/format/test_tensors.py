"""Serialized tensors, arrays and masks."""

import io
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as st_numpy
from PIL import Image, ImageOps

import imgshard
from imgshard.transforms.format import protos

from helpers import convert, encoded, examples, loaded, picture, pixels, records, rejections, write

DTYPES = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
DTYPES += ["float16", "float32", "float64", "complex64", "complex128"]
ARRAY_LAYOUTS = ["raw", "tensor", "tensor-example"]
MASK_LAYOUTS = ["encoded", *ARRAY_LAYOUTS]


def numbers(shape, dtype, seed=0):
    return np.random.default_rng(seed).uniform(0, 120, shape).astype(dtype)


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


@given(st_numpy.arrays(st.sampled_from([*DTYPES, "bool"]), st_numpy.array_shapes(min_dims=0, min_side=0, max_dims=5)))
def test_our_bytes_are_tensorflows(array):
    assert protos.serialize_tensor(array) == tf.io.serialize_tensor(array).numpy()
    assert protos.serialize_tensor(array.T) == tf.io.serialize_tensor(array.T.copy()).numpy()


def test_without_a_target_the_record_is_the_image():
    convert([picture("a.png")], layout="tensor")
    assert records() == [tf.io.serialize_tensor(pixels()).numpy()]


def test_tensor_example_has_a_tensor_for_each_array():
    row = {"image": numbers((4, 5, 13), "float32"), "label": 7, "depth": numbers((2, 3), "int16")}
    convert([row], layout="tensor-example")
    expected = {name: [tf.io.serialize_tensor(np.asarray(value)).numpy()] for name, value in row.items()}
    assert examples() == [{**expected, "filename": [b"1"]}]
    assert_same(loaded()[0]["depth"], row["depth"])


@pytest.mark.parametrize("batch_size", [None, 4])
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 3), (2, 9, 1), (3,)])
def test_any_int64_label_survives_beside_a_tiny_image(shape, batch_size):
    labels = [-(2**63), 2**63 - 1, 256, -1]
    convert([(numbers(shape, "uint8"), label) for label in labels], layout="tensor", shuffle=False)
    dataset = imgshard.load("out", batch_size=batch_size)
    own = tf.data.TFRecordDataset(tf.io.gfile.glob("out/train*")).map(imgshard.reader.parser("out"))
    for found in (dataset.unbatch() if batch_size else dataset, own):
        assert [example["label"] for example in found.as_numpy_iterator()] == labels
        assert_same(next(found.as_numpy_iterator())["image"], numbers(shape, "uint8"))


@pytest.mark.parametrize("layout", ARRAY_LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_arrays_keep_their_dtype_as_image_and_as_target(layout, dtype):
    other = DTYPES[DTYPES.index(dtype) - 5]
    shapes = [((2, 3, 4, 2), (5,)), ((3, 1, 2, 2), (2,))] if DTYPES.index(dtype) % 2 else [((6, 5), (2, 3))] * 2
    rows = [(numbers(image, dtype, i), numbers(label, other, i)) for i, (image, label) in enumerate(shapes)]
    convert(rows, layout=layout, shuffle=False)
    for example, (image, label) in zip(loaded(), rows, strict=True):
        assert_same(example["image"], image)
        assert_same(example["label"], label)
    assert imgshard.verify("out").ok


def test_npy_files_of_any_order_are_read_and_pickles_never():
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("unpickled"),)

    tile = numbers((4, 4, 13), "float32")
    np.save("a.npy", tile)
    np.save("b.npy", np.asfortranarray(tile.astype(">f4")))
    np.save("c.npy", np.array([Trap()]))
    np.save("d.npy", tile.astype("int8"))
    convert({f"{name}.npy": 0 for name in "abcd"}, layout="raw", max_rejected=2)
    assert_same(np.stack([example["image"] for example in loaded()]), np.stack([tile, tile]))
    assert rejections() == {"c.npy": "not a numeric array", "d.npy": "image of another type"}
    assert not Path("unpickled").exists()


def test_arrays_are_cast_and_never_rescaled():
    convert([numbers((3, 3, 3), "uint8")], layout="raw", dtype="float32")
    assert_same(loaded()[0]["image"], numbers((3, 3, 3), "uint8").astype("float32"))


def test_encoded_refuses_arrays_and_names_a_layout_that_fits():
    with pytest.raises(imgshard.UsageError, match="tensor-example"):
        convert([(pixels(), 0)])


def palette_mask(indices):
    mask, file = Image.fromarray(indices), io.BytesIO()
    mask.putpalette(np.random.default_rng(0).bytes(768))
    mask.save(file, "PNG")
    return file.getvalue()


def with_mask(image, mask, **options):
    write("image", image)
    write("mask", mask)
    convert(write("m.csv", "path,outline\nimage,mask\n"), mask_column="outline", overwrite=True, **options)
    return loaded()[0]


@pytest.mark.parametrize("layout", MASK_LAYOUTS)
@pytest.mark.parametrize(("dtype", "step", "save"), [("uint8", 1, palette_mask), ("uint16", 500, encoded)])
@pytest.mark.parametrize("image_dtype", ["uint8", "uint16"])
def test_a_mask_keeps_its_class_indices(layout, dtype, step, save, image_dtype):
    indices = numbers((12, 16), dtype) * step
    example = with_mask(encoded(pixels()), save(indices), layout=layout, dtype=image_dtype)
    assert_same(example["mask"], indices[..., None])
    assert_same(example["image"], pixels().astype(image_dtype) * (257 if image_dtype == "uint16" else 1))
    small = loaded(size=(3, 4), batch_size=1, as_supervised=True)[0][1]
    assert_same(small[0], indices[2::4, 2::4, None])


def test_tensorflow_decodes_a_stored_mask_to_its_indices():
    indices = numbers((12, 16), "uint8")
    with_mask(encoded(pixels()), palette_mask(indices))
    assert_same(tf.io.decode_png(examples()[0]["image/segmentation/class/encoded"][0]).numpy(), indices[..., None])


@pytest.mark.parametrize("fit", ["stretch", "crop", "pad"])
def test_a_mask_follows_its_image(fit):
    indices = np.kron(np.arange(1, 9, dtype=np.uint8).reshape(2, 4), np.ones((24, 24), np.uint8))
    exif = Image.Exif()
    exif[0x112] = 6
    image = encoded(indices * 30, exif=exif)
    example = with_mask(image, encoded(indices), layout="raw", size=(32, 32), fit=fit, background="black", mask_fill=0)
    turned = Image.fromarray(indices).transpose(Image.ROTATE_270)
    how = {"stretch": Image.Image.resize, "crop": ImageOps.fit, "pad": ImageOps.pad}[fit]
    assert_same(example["mask"][..., 0], np.asarray(how(turned, (32, 32), Image.NEAREST)))
    assert np.mean(np.rint(example["image"][..., :1] / 30) == example["mask"]) > 0.95


def test_a_mask_of_another_size_or_in_colours_is_rejected():
    masks = {"good": pixels(0, 12, 16, 1) // 64, "small": pixels(0, 6, 8, 1) // 64, "rgb": pixels()}
    convert([{"path": picture(f"{k}.png"), "mask": write(k, encoded(v))} for k, v in masks.items()], max_rejected=2)
    assert rejections() == {"small.png": "mask of another size", "rgb.png": "mask in colours"}
