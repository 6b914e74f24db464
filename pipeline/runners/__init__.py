"""Where the graph runs: on this machine's cores, on Flink, on Dataflow, or on another of Beam's runners."""

from ..transforms.options.settings import Settings
from .base import Runner, without_beam_logs

__all__ = ["Runner", "choose", "without_beam_logs"]


def choose(settings: Settings) -> Runner:
    """Return the runner that the settings name. Raise UsageError for whatever would stop the job once submitted."""
    with without_beam_logs():
        from .beam_options import beam_options
        from .local.runner import LocalRunner

        beam = beam_options(settings)
        name = str(beam.get_all_options()["runner"] or "direct").lower().removesuffix("runner")
        if name == "direct":
            return LocalRunner(settings, beam)

        from .dataflow.runner import DataflowRunner
        from .flink.runner import FlinkRunner
        from .remote import RemoteRunner

        if name == "dataflow":
            return DataflowRunner(settings, beam)
        if name == "flink":
            return FlinkRunner(settings, beam)
        return RemoteRunner(settings, beam)
