"""Fails when Beam changes a private name that imgshard leans on."""

import os
import re

import apache_beam as beam
from apache_beam.io.aws.clients.s3.fake_client import FakeS3Client
from apache_beam.io.aws.s3io import S3IO
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms import userstate

import imgshard
from imgshard.runners import engine
from imgshard.transforms.storage.buckets import filesystem_options

from helpers import ROOT


def test_the_filesystems_keep_their_options():
    FileSystems.set_options(options := PipelineOptions([]))
    assert filesystem_options() is options


def test_an_objects_status_has_its_size_and_checksum():
    client = S3IO(client=FakeS3Client())
    with client.open("s3://bucket/key", "wb") as file:
        file.write(b"abc")
    status = client._status("s3://bucket/key")
    assert status["size"] == 3 and status["checksum"]


def test_a_parser_learns_beams_options():
    engine.add_beam_arguments(parser := engine.new_argument_parser())
    assert {"--runner", "--flink_master", "--region"} <= engine.option_actions(parser).keys()


def test_pooled_workers_run_groupings_side_inputs_and_state():
    class Count(beam.DoFn):
        SEEN = userstate.CombiningValueStateSpec("seen", sum)

        def process(self, _, seen=beam.DoFn.StateParam(SEEN)):  # noqa: B008
            seen.add(1)
            yield seen.read()

    with imgshard.local_pipeline(2) as pipeline:
        numbers = pipeline | beam.Create(range(4))
        total = beam.pvalue.AsSingleton(numbers | beam.CombineGlobally(sum))
        assert_that(numbers | beam.Map(lambda n, total: n + total, total), equal_to([6, 7, 8, 9]), "side")
        assert_that(numbers | beam.WithKeys(0) | beam.ParDo(Count()), equal_to([1, 2, 3, 4]), "state")
        assert_that(numbers | beam.Map(lambda _, here: os.getpid() != here, os.getpid()), equal_to([True] * 4), "where")


def test_other_pipelines_keep_beams_own_handler():
    with beam.Pipeline(FnApiRunner()) as pipeline:
        assert_that(pipeline | beam.Create([0]) | beam.Map(lambda _: os.getpid()), equal_to([os.getpid()]))


def test_no_other_module_uses_a_private_attribute():
    sources = [path for folder in ("pipeline", "transforms") for path in (ROOT / folder).rglob("*.py")]
    private = re.compile(r"(?<!\bself)\._(?!_|replace|asdict|exit)\w+")
    users = {path.name for path in sources if "apache_beam" in (text := path.read_text()) and private.search(text)}
    assert users == {"engine.py", "sink.py", "buckets.py"}
