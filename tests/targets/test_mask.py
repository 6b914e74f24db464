"""Masks that a user's DoFn adds."""

import apache_beam as beam
import numpy as np
import pytest
from PIL import Image

import imgshard
from imgshard.transforms import DecodeImages, ReadManifest, ResizeImages, SerializeExamples, WriteDataset

from helpers import loaded, manifest, rejections

MASK = (np.arange(12 * 16).reshape(12, 16) % 5).astype(np.uint8)


def write_with(add_mask, layout="encoded", **options):
    with imgshard.local_pipeline(1) as pipeline:
        samples = pipeline | ReadManifest(manifest(4), **options) | DecodeImages() | beam.Map(add_mask)
        samples | ResizeImages(size=(24, 32)) | SerializeExamples(layout) | WriteDataset("out")


@pytest.mark.parametrize("layout", ["encoded", "raw", "tensor-example", "tensor"])
def test_a_dofn_may_add_a_mask_that_the_source_has_not(layout):
    write_with(lambda sample: sample.replace(mask=MASK), layout, label_column="none" if layout == "tensor" else None)
    expected = np.asarray(Image.fromarray(MASK).resize((32, 24), Image.NEAREST))[..., None]
    np.testing.assert_array_equal([example["mask"] for example in loaded()], [expected] * 4)
    assert imgshard.verify("out").ok


def test_a_mask_of_another_size_rejects_its_row():
    write_with(lambda sample: sample.replace(mask=MASK[1:] if sample.filename == "2.png" else MASK))
    assert rejections() == {"2.png": "mask of another size"}


def test_masks_for_only_some_samples_of_a_split_are_refused():
    with pytest.raises(Exception, match="Only some samples of the split train have a mask"):
        write_with(lambda sample: sample.replace(mask=MASK if sample.label == "cat" else None))


def test_a_layout_without_room_for_the_mask_says_so():
    with pytest.raises(imgshard.UsageError, match="holds one target"):
        write_with(lambda sample: sample.replace(mask=MASK), "tensor")
