"""The direct runner's own Python engine, on every core of this machine. It downloads nothing and opens no port.

Its bundles go down socket pairs to a pool of processes, as Beam's own multi-process mode listens on every interface and
hangs when a worker dies. A free worker takes the heaviest bundle that is waiting, so all finish together.
"""

import contextlib
import copy

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions
from apache_beam.runners.direct.direct_runner import BundleBasedDirectRunner, DirectRunner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.runner import PipelineResult, PipelineRunner

from ...machine import can_fork, usable_cores
from ...transforms.checks import parse_int
from ...transforms.manifest.reading import Section
from ...transforms.options.settings import Settings
from ...transforms.out.job import Job
from ..base import Runner
from ..engine import PlainPipeline, PooledEngine, bundle_workers

# A free worker takes the next bundle, so with many of them no core waits long for another at the end.
_BUNDLES_PER_WORKER = 16
_WEB_ROWS_IN_A_BUNDLE = 10_000
_FEW_ROWS = 200  # These are done before a new interpreter would have imported Beam.


def local_pipeline(workers: int | None = None) -> beam.Pipeline:
    """Return a pipeline that runs on `workers` processes, by default one for each core.

    With 1 it stays in this process, and a DoFn's error keeps its type. From another process the error comes as a
    RuntimeError that holds its traceback.
    """
    count = parse_int("workers", workers, 1) or usable_cores()
    return PlainPipeline(_SelfStartingEngine(count), PipelineOptions([]))


def is_local(runner: PipelineRunner) -> bool:
    """Whether one of Beam's runners is the direct one, in any of its forms."""
    return isinstance(runner, DirectRunner | BundleBasedDirectRunner | FnApiRunner)


class _SelfStartingEngine(PooledEngine):
    """An engine whose workers live only while a pipeline runs."""

    def __init__(self, count: int) -> None:
        self._workers = bundle_workers(count) if count > 1 else None
        super().__init__(self._workers, count * _BUNDLES_PER_WORKER)

    def run_pipeline(self, pipeline: beam.Pipeline, options: PipelineOptions) -> PipelineResult:
        with self._workers or contextlib.nullcontext():
            return super().run_pipeline(pipeline, options)


class _KeptViews(PipelineOptions):
    """Beam builds an argument parser for each view of its options, and asks for hundreds while it builds a graph."""

    def view_as(self, cls: type) -> PipelineOptions:
        views = self.__dict__.setdefault("views", {})
        if cls not in views:
            views[cls] = super().view_as(cls)
        return views[cls]


class LocalRunner(Runner):
    """Runs a job on this machine."""

    workers: int

    def __init__(self, settings: Settings, beam: PipelineOptions) -> None:
        super().__init__(settings, beam)
        self._workers_asked_for = settings.running.workers or beam.view_as(DirectOptions).direct_num_workers
        self.workers = self._workers_asked_for or usable_cores()

    def for_reading(self, sections: list[Section]) -> Runner | None:
        if self.workers == 1 or len(sections) == 1:
            return None
        runner = copy.copy(self)
        runner.workers = min(self.workers, len(sections))
        return runner

    def pipeline(self, job: Job | None, stack: contextlib.ExitStack) -> beam.Pipeline:
        count = self._worker_count(job) if job else self.workers
        workers = stack.enter_context(bundle_workers(count)) if count > 1 else None
        self.beam.view_as(DirectOptions).direct_running_mode = "in_memory"  # The other modes start gRPC servers.
        return PlainPipeline(
            PooledEngine(workers, count * _bundles_per_worker(job, count)), self.beam.view_as(_KeptViews)
        )

    def _worker_count(self, job: Job) -> int:
        """Return how many processes are worth starting for `job`."""
        assert job.plan
        if job.plan.rows <= _FEW_ROWS and not self._workers_asked_for and not can_fork():
            return 1
        parts = sum(len(shard) for shard in job.plan.shards())
        return min(self.workers, parts)


def _bundles_per_worker(job: Job | None, workers: int) -> int:
    """A bundle downloads only its own rows ahead, so it starts with a wait, and ends with one for its slowest host."""
    if not (job and job.plan and job.reads_web and workers):
        return _BUNDLES_PER_WORKER
    return max(1, min(_BUNDLES_PER_WORKER, job.plan.rows_to_write // (workers * _WEB_ROWS_IN_A_BUNDLE)))
