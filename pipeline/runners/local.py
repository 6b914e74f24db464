"""The direct runner's own Python engine, on every core of this machine. It downloads nothing and opens no port."""

import contextlib
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions

from ..machine import can_fork, usable_cores
from ..transforms.checks import parse_int
from ..transforms.settings import Settings
from ..transforms.write.job import Job
from .base import Runner
from .engine import PooledEngine
from .workers import Workers

# A free worker takes the next bundle, so with many of them no core waits long for another at the end.
_BUNDLES_PER_WORKER = 16
_FEW_ROWS = 200  # These are done before a new interpreter would have imported Beam.


def local_pipeline(workers: int | None = None) -> beam.Pipeline:
    """A pipeline that runs on `workers` processes: by default one for each core. With 1, it stays in this process."""
    return beam.Pipeline(_SelfStarting(parse_int("workers", workers, 1) or usable_cores()), PipelineOptions([]))


class _SelfStarting(PooledEngine):
    """Its workers live only while a pipeline runs."""

    def __init__(self, count: int) -> None:
        self._workers = Workers(count) if count > 1 else None
        super().__init__(self._workers, count * _BUNDLES_PER_WORKER)

    def run_pipeline(self, pipeline: beam.Pipeline, options: PipelineOptions) -> Any:
        with self._workers or contextlib.nullcontext():
            return super().run_pipeline(pipeline, options)


class _KeptViews(PipelineOptions):
    """Beam builds an argument parser for each view of its options, and asks for hundreds while it builds a graph."""

    def view_as(self, cls: type) -> Any:
        views = self.__dict__.setdefault("views", {})
        if cls not in views:
            views[cls] = super().view_as(cls)
        return views[cls]


class LocalRunner(Runner):
    workers: int

    def __init__(self, settings: Settings, beam: PipelineOptions) -> None:
        super().__init__(settings, beam)
        self._asked = settings.running.workers or beam.get_all_options(drop_default=True).get("direct_num_workers")
        self.workers = self._asked or usable_cores()

    def pipeline(self, job: Job, stack: contextlib.ExitStack) -> beam.Pipeline:
        assert job.plan
        worth_it = self._asked or job.plan.rows > _FEW_ROWS or can_fork()
        count = min(self.workers, sum(map(len, job.plan.shards()))) if worth_it else 1
        workers = stack.enter_context(Workers(count)) if count > 1 else None
        self.beam.view_as(DirectOptions).direct_running_mode = "in_memory"  # The other modes start gRPC servers.
        return beam.Pipeline(PooledEngine(workers, count * _BUNDLES_PER_WORKER), self.beam.view_as(_KeptViews))
