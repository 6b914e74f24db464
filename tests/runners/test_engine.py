"""Fails when Beam changes a private name that imgshard leans on."""

import os
import re
import traceback

import apache_beam as beam
import pytest
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms import userstate
from apache_beam.utils import interactive_utils

import imgshard
from imgshard.runners import engine
from imgshard.transforms.storage.buckets.connecting import beam_options

from helpers import ROOT


def test_the_filesystems_keep_their_options():
    FileSystems.set_options(options := PipelineOptions([]))
    assert beam_options() is options


def test_a_parser_learns_beams_options():
    parser = engine.beam_parser(more_flags=[])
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
    private = re.compile(r"(?<!\bself)\._(?!_|make|replace|asdict|exit)\w+")
    users = {path.name for path in sources if "apache_beam" in (text := path.read_text()) and private.search(text)}
    assert users == {"engine.py", "sink.py", "job.py"}


def test_only_our_pipelines_are_hidden_from_ipython(monkeypatch):
    monkeypatch.setattr(engine, "_beam_is_in_ipython", lambda: True)
    answers = []

    class Ask(beam.PTransform):
        def expand(self, begin):
            answers.append((beam.pipeline.is_in_ipython(), interactive_utils.is_in_ipython()))
            return begin | beam.Impulse()

    imgshard.local_pipeline(1) | Ask()
    assert answers == [(False, False)]
    assert beam.pipeline.is_in_ipython()


@pytest.mark.parametrize("workers", [1, 2])
def test_a_dofns_error_is_shown_once_with_its_cause(workers, caplog, capfd):
    def look_up(key):
        try:
            return {}[key]
        except KeyError as error:
            raise ValueError("No such key") from error

    with pytest.raises((ValueError, RuntimeError)) as caught, imgshard.local_pipeline(workers) as pipeline:
        pipeline | beam.Create(["a"]) | beam.Map(look_up)
    shown = "".join(traceback.format_exception(caught.value))
    assert "KeyError: 'a'" in shown
    assert shown.count("ValueError: No such key") == 1
    assert len(shown.splitlines()) < 30
    assert "Traceback" not in caplog.text + capfd.readouterr().err


def test_an_interrupt_inside_a_dofn_stays_an_interrupt():
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), imgshard.local_pipeline(1) as pipeline:
        pipeline | beam.Create([0]) | beam.Map(interrupt)
