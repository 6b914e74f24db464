"""What the stages share: applying a step to each sample, and sending rejected rows aside."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam

from ..sample import Sample
from ..steps import Step, attempt

ROWS_READ = beam.metrics.Metrics.counter("imgshard", "rows_read")
ROWS_WRITTEN = beam.metrics.Metrics.counter("imgshard", "rows_written")
ROWS_REJECTED = beam.metrics.Metrics.counter("imgshard", "rows_rejected")

_BATCH_SAMPLES = 32
_BATCH_WEIGHT = 1 << 24  # So large images go alone.


class ApplyInBatches(beam.DoFn):
    """It gives one sample for each that it gets, in order: the result of the step, or a rejected one.

    Work on one image sweeps Python's own code out of the processor's caches, so every step is far quicker when it is
    done for several samples in a row. A sample therefore waits for the next few of its part.
    """

    def __init__(self, step: Step) -> None:
        self._step = step

    def start_bundle(self) -> None:
        self._waiting: list[Sample] = []
        self._waiting_weight = 0

    def process(self, sample: Sample) -> Iterable[Sample]:
        self._waiting.append(sample)
        self._waiting_weight += sample.weight
        is_full = len(self._waiting) == _BATCH_SAMPLES or self._waiting_weight >= _BATCH_WEIGHT
        if not is_full and sample.place and not sample.place.ends_part:
            return ()
        batch = self._waiting
        self.start_bundle()
        return self._results(batch)

    def _results(self, batch: list[Sample]) -> Iterator[Sample]:
        """A small file may decode to a large picture, so results too are held back only while they are light."""
        results, weight = [], 0
        for sample in batch:
            result = attempt(self._step, sample)
            results.append(result)
            weight += result.weight
            if weight >= _BATCH_WEIGHT:
                yield from results
                results, weight = [], 0
        yield from results


def route_rejected(samples: beam.PCollection, keep_rejected: bool) -> beam.PCollection:
    """Send rejected rows to the result's output `rejected`, so that a user's DoFn never meets one.

    With `keep_rejected` they stay among the samples instead. `convert` asks for that, since a rejected row that is
    recorded with its part lets a resumed job skip the part.
    """
    if keep_rejected:
        return samples
    outputs = samples | "RouteRejected" >> beam.Map(_route).with_outputs("rejected", main="good")
    outputs.good.element_type = Sample
    outputs.good.rejected = outputs.rejected
    return outputs.good


def _route(sample: Sample) -> Any:
    if sample.rejection:
        ROWS_REJECTED.inc()
        return beam.pvalue.TaggedOutput("rejected", sample.rejection)
    return sample


class _SampleCoder(beam.coders.Coder):
    """Beam measures some of every step's elements by encoding them. Samples hold images, so a guess must do."""

    def encode(self, value: Sample) -> bytes:
        return beam.coders.PickleCoder().encode(value)

    def decode(self, encoded: bytes) -> Sample:
        return beam.coders.PickleCoder().decode(encoded)

    def estimate_size(self, value: Sample) -> int:
        return value.weight

    def to_type_hint(self) -> Any:
        return Any


beam.coders.registry.register_coder(Sample, _SampleCoder)
