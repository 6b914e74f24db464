"""Where the graph runs: on this machine's cores, on Flink, on Dataflow, or on another of Beam's runners."""

from ..transforms.options.settings import Settings
from .base import Runner, without_beam_logs

__all__ = ["Runner", "choose", "without_beam_logs"]


def choose(settings: Settings) -> Runner:
    """Return the runner that the settings name. Raise UsageError for whatever would stop the job once submitted."""
    with without_beam_logs():
        from .beam_options import beam_options, beam_runner_named
        from .local.runner import LocalRunner, is_local

        beam = beam_options(settings)
        name = beam.get_all_options()["runner"]
        runner = beam_runner_named(name) if name else None
        if runner is None or is_local(runner):
            return LocalRunner(settings, beam)

        from .dataflow.runner import DataflowRunner
        from .flink.runner import FlinkRunner
        from .remote import RemoteRunner

        for ours in (DataflowRunner, FlinkRunner):
            if isinstance(runner, ours.beam_class):
                return ours(settings, beam)
        return RemoteRunner(settings, beam)
