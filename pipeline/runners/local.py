"""The direct runner's own Python engine, on every core of this machine. It downloads nothing and opens no port."""

import contextlib
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions

from ..machine import can_fork, usable_cores
from ..transforms.beam_private import PooledEngine
from ..transforms.checks import whole
from ..transforms.shard.job import Job
from .base import Runner
from .workers import Workers

# A free worker takes the next bundle, so with many of them no core waits long for another at the end.
_BUNDLES_PER_WORKER = 16
_FEW_ROWS = 200  # These are done before a new interpreter would have imported Beam.


def local_pipeline(workers: int | None = None) -> beam.Pipeline:
    """A pipeline that runs on `workers` processes: by default one for each core. With 1, it stays in this process."""
    workers = whole("workers", workers, 1) or usable_cores()
    return _pipeline(_SelfStarting(workers), workers, PipelineOptions([]))


def _pipeline(engine: PooledEngine, workers: int, options: PipelineOptions) -> beam.Pipeline:
    direct = options.view_as(DirectOptions)
    direct.direct_running_mode = "in_memory"  # The other modes start gRPC servers.
    direct.direct_num_workers = 1 if workers == 1 else workers * _BUNDLES_PER_WORKER
    return beam.Pipeline(engine, options)


class _SelfStarting(PooledEngine):
    """Its workers live only while a pipeline runs."""

    def __init__(self, workers: int) -> None:
        self._workers = Workers(workers) if workers > 1 else None
        super().__init__(self._workers)

    def run_pipeline(self, pipeline: beam.Pipeline, options: PipelineOptions) -> Any:
        with self._workers or contextlib.nullcontext():
            return super().run_pipeline(pipeline, options)


class LocalRunner(Runner):
    def pipeline(self, job: Job, stack: contextlib.ExitStack) -> beam.Pipeline:
        workers = self.options.running.workers or self.beam.get_all_options(drop_default=True).get("direct_num_workers")
        workers = workers or (usable_cores() if job.plan.rows > _FEW_ROWS or can_fork() else 1)
        workers = min(workers, sum(map(len, job.plan.shards())))
        return _pipeline(
            PooledEngine(stack.enter_context(Workers(workers)) if workers > 1 else None), workers, self.beam
        )
