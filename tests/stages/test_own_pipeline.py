"""The stages in a user's own graph."""

import os

import apache_beam as beam
import numpy as np
import pytest
import tensorflow as tf

import imgshard
from imgshard.transforms import (
    DecodeImages,
    NormaliseChannels,
    ReadManifest,
    ResizeImages,
    SerializeExamples,
    WriteDataset,
)

from helpers import (
    by_name,
    convert,
    image_of,
    labels,
    manifest,
    picture,
    pixels,
    python,
    records,
    rejections,
    shards,
    write,
)


def pictures(pipeline, **options):
    return pipeline | ReadManifest("in/manifest.csv", **options) | DecodeImages() | NormaliseChannels()


@pytest.mark.parametrize("workers", [1, 2])
def test_a_dofn_may_yield_none_one_or_many_and_reject(workers):
    class Augment(beam.DoFn):
        def process(self, sample):
            if sample.filename == "0.png":
                yield sample.reject("too dark", "Take it again.")
            elif sample.filename != "1.png":
                yield sample
                yield sample.replace(image=sample.image[:, ::-1], filename=f"flipped/{sample.filename}")

    manifest(9)
    write("in/2.png", "broken")
    with imgshard.local_pipeline(workers) as pipeline:
        (
            pictures(pipeline)
            | beam.ParDo(Augment())
            | ResizeImages()
            | SerializeExamples("raw")
            | WriteDataset("out", shards=2)
        )
    assert rejections() == {"0.png": "too dark", "2.png": "not an image"}
    assert (imgshard.info("out").records, len(shards()), imgshard.verify("out").ok) == (12, 2, True)
    np.testing.assert_array_equal(image_of(by_name()["flipped/8.png"]), pixels(8)[:, ::-1])
    assert imgshard.reader.parse_raw(records()[0])["image"].shape == (12, 16, 3)


def test_the_stages_write_the_records_that_convert_does():
    convert(manifest(30), "converted", resize=6)
    with imgshard.local_pipeline(1) as pipeline:
        pictures(pipeline) | ResizeImages(6) | SerializeExamples() | WriteDataset("out")
    assert records() == records("converted")


def test_a_pipeline_may_end_in_a_stock_writer():
    manifest(6)
    with imgshard.local_pipeline(1) as pipeline:
        pictures(pipeline) | SerializeExamples() | beam.io.WriteToTFRecord("stock/part", num_shards=2)
    dataset = tf.data.TFRecordDataset(tf.io.gfile.glob("stock/*")).map(imgshard.reader.parse_encoded)
    examples = sorted(dataset.as_numpy_iterator(), key=lambda example: example["filename"])
    np.testing.assert_array_equal([example["image"] for example in examples], [pixels(i) for i in range(6)])
    assert [example["label"] for example in examples] == [0, 0, 1, 1, 2, 2]


def test_samples_may_be_reshuffled_moved_to_other_splits_and_given_columns():
    def change(sample, bright):
        split = "test" if sample.label == "owl" else "train"
        return sample.replace(split=split, columns={"bright": bright})

    manifest(12)
    with imgshard.local_pipeline(2) as pipeline:
        side = beam.pvalue.AsSingleton(pipeline | beam.Create([0.5]))
        changed = pictures(pipeline) | beam.Reshuffle() | beam.Map(change, side)
        changed | SerializeExamples(columns={"bright": float}) | WriteDataset("out")
    assert imgshard.info("out").counts == {"test": 4, "train": 8}
    assert labels(split="test", key="bright") == {f"{i}.png": [0.5] for i in range(8, 12)}


def test_metrics_count_the_rows():
    manifest(9)
    os.remove("in/4.png")
    pipeline = imgshard.local_pipeline(2)
    pictures(pipeline) | SerializeExamples() | WriteDataset("out")
    counts = dict.fromkeys(["rows_read", "rows_written", "rows_rejected"], 0)
    for counter in pipeline.run().metrics().query()["counters"]:
        counts[counter.key.metric.name] += counter.result
    assert counts == {"rows_read": 9, "rows_written": 8, "rows_rejected": 1}


def test_a_dofns_own_error_reaches_the_user():
    with pytest.raises(RuntimeError, match="ZeroDivisionError"), imgshard.local_pipeline(2) as pipeline:
        pipeline | beam.Create(range(100)) | beam.Map(lambda number: 1 / number)


def test_an_existing_dataset_needs_overwrite():
    convert(manifest())
    with pytest.raises(imgshard.UsageError, match="overwrite=True"):
        pictures(imgshard.local_pipeline(1)) | SerializeExamples() | WriteDataset("out")


def test_workers_are_processes_without_tensorflow_and_a_script_needs_no_main_guard():
    code = """
import os, sys, time, apache_beam as beam, imgshard
sys.modules["tensorflow"] = sys  # As in a training script, where a fork is not safe.
driver = os.getpid()
def facts(_):
    time.sleep(0.05)
    return os.getpid(), "tensorflow" in sys.modules
with imgshard.local_pipeline(2) as pipeline:
    found = pipeline | beam.Create(range(64)) | beam.Map(facts) | beam.Distinct()
    found | beam.MapTuple(lambda pid, loaded: os.write(1, f"{pid != driver} {loaded};".encode()))
"""
    assert python(code) == "True False;True False;"


def test_samples_that_pass_through_a_side_input_keep_their_classes_and_rejected_rows():
    manifest(6)
    write("in/2.png", "broken")
    with imgshard.local_pipeline(1) as pipeline:
        side = beam.pvalue.AsIter(pictures(pipeline))
        samples = pipeline | beam.Create([None]) | beam.FlatMap(lambda _, samples: samples, side)
        samples | SerializeExamples() | WriteDataset("out")
    assert rejections() == {"2.png": "not an image"}
    assert imgshard.info("out").classes == ["cat", "dog", "owl"]


def test_another_source_in_a_side_input_is_no_part_of_the_dataset():
    manifest(6)
    manifest(3, folder="seen")
    write("seen/2.png", "broken")
    with imgshard.local_pipeline(1) as pipeline:
        seen = pipeline | "Seen" >> ReadManifest("seen/manifest.csv") | "Check" >> DecodeImages()
        names = beam.pvalue.AsList(seen | beam.Map(lambda sample: sample.filename))
        new = pictures(pipeline) | beam.Filter(lambda sample, names: sample.filename not in names, names)
        new | SerializeExamples() | WriteDataset("out")
    assert sorted(by_name()) == ["2.png", "3.png", "4.png", "5.png"]
    assert rejections() == {}


@pytest.mark.parametrize("options", [{}, {"size": "20x90", "fit": "pad"}])
def test_the_stages_give_fsns_the_size_and_alignment_that_convert_does(options):
    convert(manifest(3), "converted", layout="fsns", **options)
    with imgshard.local_pipeline(1) as pipeline:
        pictures(pipeline, text=True) | ResizeImages(**options) | SerializeExamples("fsns") | WriteDataset("out")
    assert records() == records("converted")


def test_fsns_keeps_a_size_that_a_dofn_has_chosen():
    manifest(3)
    with imgshard.local_pipeline(1) as pipeline:
        cropped = pictures(pipeline, text=True) | beam.Map(lambda sample: sample.replace(image=sample.image[:8]))
        cropped | SerializeExamples("fsns") | WriteDataset("out")
    assert imgshard.info("out").features["image"].shape == (8, 16, 3)


def test_a_step_between_serializing_and_writing_is_refused():
    manifest(3)
    filtered = pictures(imgshard.local_pipeline(1)) | SerializeExamples() | beam.Filter(bool)
    with pytest.raises(imgshard.UsageError, match="straight after SerializeExamples"):
        filtered | WriteDataset("out")


def test_a_doubtful_label_is_refused():
    picture("in/Cat/7.png")
    picture("in/cat/8.png")
    with pytest.raises(imgshard.UsageError, match="would be two classes"):
        ReadManifest("in")


def test_a_dofn_may_replace_a_doubtful_label_that_is_not_checked():
    picture("in/images/7.png")
    with imgshard.local_pipeline(1) as pipeline:
        samples = pipeline | ReadManifest("in", check=False) | beam.Map(lambda sample: sample.replace(label=7))
        samples | DecodeImages() | SerializeExamples(label_type="int") | WriteDataset("out")
    assert labels() == {"images/7.png": [7]}


def test_an_option_of_objects_is_refused_where_none_are_wanted():
    with pytest.raises(imgshard.UsageError, match="objects=False"):
        ReadManifest(manifest(2), box_format="xywh", objects=False)
