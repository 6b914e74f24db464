"""Beam's own pipeline options, checked so that a misspelt one is never ignored."""

import argparse
import collections
import re
from collections.abc import Mapping
from typing import Any

from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.runner import PipelineRunner, create_runner

from ..cli.arguments import option_flag
from ..transforms.checks import suggestion
from ..transforms.errors import UsageError
from ..transforms.options import DECLARATIONS
from ..transforms.options.settings import Settings
from . import engine

EVERY_CORE = "--direct_num_workers=0"  # Beam's own default is 1, which could not be told from a stated 1.

_RUNNERS = ["DirectRunner", "FlinkRunner", "DataflowRunner", "PortableRunner", "SparkRunner", "PrismRunner"]
_OF_CLUSTERS = re.compile(
    r"(flink|spark|dataflow|environment|sdk_container|worker)_.*|(max_)?parallelism|job_endpoint|template_location"
    r"|max_num_workers|machine_type"
)
_OUR_FLAGS = [*(option_flag(declared) for declared in DECLARATIONS.values() if declared.help), "--json", "--help"]
# Beam takes these, and only Dataflow heeds them. Anywhere else, one of ours was meant.
_LOOKALIKES = {"num_workers": "--workers", "labels": "--label-column", "dry_run": "--dry-run"}
# Beam's Python SDK learns these only from a running Flink job server, and passes them on to it.
_FLINK_FLAGS = (
    "--number_of_execution_retries --execution_retry_delay --execution_mode_for_batch --use_data_stream_for_batch "
    "--max_bundle_size --max_bundle_time_mills --object_reuse --faster_copy --flink_conf_dir --disable_metrics"
)


def _unknown(word: str, parser: argparse.ArgumentParser) -> UsageError:
    name = word.split("=")[0]
    hint = suggestion(name.replace("_", "-"), _OUR_FLAGS, 0.8)
    if not hint:
        hint = suggestion(name, [*_OUR_FLAGS, *engine.option_actions(parser)])
    return UsageError(f"Neither imgshard nor Beam has the option {name}.{hint or ' See imgshard convert --help.'}")


def part_arguments(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Split a command line's words into ours, and Beam's with their values."""
    parser = engine.beam_parser(_FLINK_FLAGS.split())
    actions = engine.option_actions(parser)
    words = collections.deque(arguments)
    ours, beams = [], []
    while words:
        word = words.popleft()
        name = word.split("=")[0]
        if not word.startswith("--") or name in _OUR_FLAGS:
            ours.append(word)
        elif name in actions:
            beams.append(word)
            needs_value = actions[name].nargs != 0 and "=" not in word
            if needs_value and words and not words[0].startswith("--"):
                beams.append(words.popleft())
        else:
            raise _unknown(word, parser)
    return ours, beams


def beam_runner_named(name: object) -> PipelineRunner:
    """Return Beam's runner for a short name, or for the full name of its class."""
    if "dask" in str(name).lower():
        raise UsageError("DaskRunner mixes up a step's outputs, and still reports success. Use another runner.")
    try:
        return create_runner(str(name))
    except (ValueError, ImportError, AttributeError) as error:
        hint = suggestion(str(name), _RUNNERS) or f" Use one of: {', '.join(_RUNNERS)}."
        raise UsageError(f"Beam has no runner {name!r}.{hint}") from error


def beam_options(settings: Settings) -> PipelineOptions:
    """Gather Beam's options from flags, keywords or an object of its own, and refuse any that would be ignored."""
    given = settings.running.beam_options
    keywords = dict(settings.others)
    if isinstance(given, PipelineOptions):
        given = given.get_all_options(drop_default=True)
    if isinstance(given, Mapping):
        keywords = {**given, **keywords}
        given = []
    flags = given.split() if isinstance(given, str) else list(given)

    parser = engine.beam_parser(_FLINK_FLAGS.split())
    known = {action.dest for action in engine.option_actions(parser).values()}
    for name in sorted(keywords.keys() - known):
        raise UsageError(f"convert has no option {name!r}.{suggestion(name, DECLARATIONS) or suggestion(name, known)}")
    try:
        _, unknown = parser.parse_known_args(flags)
    except argparse.ArgumentError as error:
        meant = _LOOKALIKES.get((error.argument_name or "").split("/")[-1].lstrip("-"))
        hint = f" Did you mean {meant}?" if meant else ""
        raise UsageError(f"Beam's {error}.{hint}") from error
    if unknown:
        raise _unknown(unknown[0], parser)

    beam = PipelineOptions([EVERY_CORE, *flags], **keywords)
    values: dict[str, Any] = beam.get_all_options(drop_default=True)
    if "dataflow" not in str(values.get("runner")).lower():
        for name in sorted(_LOOKALIKES.keys() & values.keys()):
            raise UsageError(f"--{name} is Dataflow's option, and would be ignored. Did you mean {_LOOKALIKES[name]}?")
    if not values.get("runner"):
        _refuse_options_of_clusters(values)
    FileSystems.set_options(beam)  # They may hold a store's endpoint and credentials.
    return beam


def _refuse_options_of_clusters(given: dict[str, Any]) -> None:
    """Without a runner, the job would run on this machine as if they had not been given."""
    for name in filter(_OF_CLUSTERS.fullmatch, sorted(given)):
        raise UsageError(f"--{name} is for a cluster, and no runner is named. Add --runner, or leave it out.")
