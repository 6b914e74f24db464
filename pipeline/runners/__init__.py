"""Where the graph runs: on this machine's cores, on Flink, on Dataflow, or on another of Beam's runners."""

from ..options import Options
from .base import Runner, quietly

__all__ = ["Runner", "choose"]


def choose(options: Options) -> Runner:
    """Raises UsageError for whatever would stop the job after it is submitted."""
    with quietly():
        from .beam_options import beam_options
        from .local import LocalRunner

        beam = beam_options(options)
        name = str(beam.get_all_options()["runner"] or "direct").lower().removesuffix("runner")
        if name == "direct":
            return LocalRunner(options, beam)

        from .dataflow import DataflowRunner
        from .flink import FlinkRunner
        from .remote import RemoteRunner

        return {"dataflow": DataflowRunner, "flink": FlinkRunner}.get(name, RemoteRunner)(options, beam)
