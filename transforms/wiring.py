"""What the stages' Beam wiring shares: how bad rows leave, and how a stage learns of those before it."""

import functools
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam

from .errors import UsageError
from .manifest.survey import Survey
from .record.schema import Schema
from .record.serializer import Record
from .runs import Run, Step, attempt, in_runs
from .sample import Sample
from .shard.job import Job

ROWS_READ, ROWS_WRITTEN, ROWS_REJECTED = (
    beam.metrics.Metrics.counter("imgshard", f"rows_{name}") for name in ("read", "written", "rejected")
)


@dataclass
class Context:
    survey: Survey | None = None
    job: Job | None = None
    layout: str | None = None
    schema: Schema | None = None
    records: beam.PCollection | None = None
    rejected: list[beam.PCollection] = field(default_factory=list)


def annotate(collection: beam.PCollection, context: Context) -> beam.PCollection:
    collection.imgshard = [*getattr(collection, "imgshard", ()), context]
    return collection


def upstream(collection: beam.PCollection) -> Context:
    """All that earlier stages have noted, found through whatever a user has put between them."""
    found, seen, waiting = Context(), set(), [collection]
    while waiting:
        current = waiting.pop()
        if id(current) in seen:
            continue
        seen.add(id(current))
        for context in getattr(current, "imgshard", ()):
            if found.survey and context.survey:
                raise UsageError("Two sources would number their classes apart. Read both with one ReadManifest.")
            found.survey, found.job = found.survey or context.survey, found.job or context.job
            found.rejected += context.rejected
        if current.producer is not None:
            waiting.extend(current.producer.inputs)
    return found


def apply_step(samples: beam.PCollection, step: Step) -> beam.PCollection:
    """Map `step` over the good samples. One for which it raises BadRow is rejected.

    In `convert` no DoFn but ours follows. There the elements are runs of samples, in which bad rows keep their place.
    They are recorded with their piece, which is what lets a finished piece be skipped on resume.
    """
    guarded = functools.partial(attempt, step)
    if upstream(samples).job:
        return samples | "Step" >> beam.FlatMap(lambda run: in_runs(map(guarded, run))).with_output_types(Run)
    return part_rejected(samples | "Step" >> beam.Map(lambda sample: guarded(sample)).with_output_types(Sample))


def part_rejected(mixed: beam.PCollection, type: type = Sample) -> beam.PCollection:
    """Send bad rows to a tagged output, which is the result's `rejected`, so that a user's DoFn never meets one."""
    parts = mixed | "PartRejected" >> beam.Map(_route).with_outputs("rejected", main="good")
    good = parts.good
    good.element_type, good.rejected = type, parts.rejected
    return annotate(good, Context(rejected=[parts.rejected]))


def _route(element: Any) -> Any:
    if element.rejection:
        ROWS_REJECTED.inc()
        return beam.pvalue.TaggedOutput("rejected", element.rejection)
    return element


class _UnmeasuredCoder(beam.coders.Coder):
    """Beam measures a sample of every step's elements by encoding them. These hold images, so a guess must do."""

    def encode(self, value: Any) -> bytes:
        return beam.coders.PickleCoder().encode(value)

    def decode(self, encoded: bytes) -> Any:
        return beam.coders.PickleCoder().decode(encoded)

    def estimate_size(self, value: Any) -> int:
        return len(value.data) if isinstance(value, Record) else 100_000

    def to_type_hint(self) -> Any:
        return Any


for _element in (Sample, Record, Run):
    beam.coders.registry.register_coder(_element, _UnmeasuredCoder)
