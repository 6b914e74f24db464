"""What the stages share: their two kinds of element, and how a step is applied to each.

In `convert` the element is a `Batch`. Rejected rows stay in it, since one that is recorded with its part lets a resumed
job skip the part. In a user's own pipeline it is a `Sample`, and rejected rows leave by the output `rejected`.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam

from ..sample import Sample
from ..steps import AnyStep, FanOut, attempt, through
from ..write.batches import Batch, in_batches

ROWS_READ = beam.metrics.Metrics.counter("imgshard", "rows_read")
ROWS_WRITTEN = beam.metrics.Metrics.counter("imgshard", "rows_written")
ROWS_REJECTED = beam.metrics.Metrics.counter("imgshard", "rows_rejected")


def apply_step(elements: beam.PCollection, step: AnyStep) -> beam.PCollection:
    """Apply `step` to every sample, and give elements of the same kind."""
    if elements.element_type is Batch:
        return elements | "Step" >> beam.FlatMap(lambda batch: step_batch(step, batch)).with_output_types(Batch)
    return _routed(elements, "Step", lambda sample: list(through([step], sample)))


def step_batch(step: AnyStep, batch: Batch) -> Iterable[Batch]:
    """Return what `step` makes of a batch. That is several batches if the samples grow heavy."""
    if batch.copies:
        return [batch]
    if isinstance(step, FanOut):
        return in_batches(
            batch.part, batch.position, itertools.chain.from_iterable(map(step.samples_of, batch.samples))
        )
    return in_batches(batch.part, batch.position, map(functools.partial(attempt, step), batch.samples))


def one_by_one(batches: beam.PCollection) -> beam.PCollection:
    """Give the samples of `batches` as a user's DoFn is to get them."""
    return _routed(batches, "Samples", lambda batch: batch.samples)


def _routed(elements: beam.PCollection, label: str, samples_of: Callable[[Any], list[Sample]]) -> beam.PCollection:
    def route(element: Any) -> Iterator[Any]:
        for sample in samples_of(element):
            if sample.rejection:
                ROWS_REJECTED.inc()
                yield beam.pvalue.TaggedOutput("rejected", sample.rejection)
            else:
                yield sample

    outputs = elements | label >> beam.FlatMap(route).with_outputs("rejected", main="good")
    outputs.good.element_type = Sample
    outputs.good.rejected = outputs.rejected
    return outputs.good


class _WeighingCoder(beam.coders.Coder):
    """Beam measures some of every step's elements by encoding them. These hold images, so a guess must do."""

    def encode(self, value: Sample | Batch) -> bytes:
        return beam.coders.PickleCoder().encode(value)

    def decode(self, encoded: bytes) -> Sample | Batch:
        return beam.coders.PickleCoder().decode(encoded)

    def estimate_size(self, value: Sample | Batch) -> int:
        return value.weight

    def to_type_hint(self) -> Any:
        return Any


beam.coders.registry.register_coder(Sample, _WeighingCoder)
beam.coders.registry.register_coder(Batch, _WeighingCoder)
