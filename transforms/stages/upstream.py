"""Finding the earlier stages of a user's own pipeline, which need not pass the manifest from one to the next."""

from dataclasses import dataclass
from typing import Any, TypeVar

import apache_beam as beam

from ..errors import UsageError
from ..manifest.manifest import Manifest
from .read import ReadManifest

Stage = TypeVar("Stage")


@dataclass
class Upstream:
    """What the stages ahead of a collection of samples know."""

    manifest: Manifest | None  # It is None if the user made the samples without `ReadManifest`.
    rejected: list[beam.PCollection]  # The output `rejected` of each stage.


def find_upstream(samples: beam.PCollection) -> Upstream:
    """Walk back from `samples`, through whatever a user has put between the stages."""
    results = _stage_results(samples, {})
    readers = [reader for result in results if (reader := stage_that_made(result, ReadManifest))]
    if len(readers) > 1:
        raise UsageError("Two sources would number their classes apart. Read both with one ReadManifest.")
    return Upstream(readers[0].manifest if readers else None, [result.rejected for result in results])


def stage_that_made(collection: beam.PCollection, kind: type[Stage]) -> Stage | None:
    """Return the transform of the class `kind` inside which `collection` was made, if there is one."""
    applied = collection.producer
    while applied and not isinstance(applied.transform, kind):
        applied = applied.parent
    return applied.transform if applied else None


def _stage_results(collection: Any, known: dict[Any, list[Any]]) -> list[Any]:
    """List the results of our stages that lead to `collection`. `known` spares a second walk up a shared branch.

    A side input counts only where a step's main input has no samples of ours. Beside those it is a look-up, such as
    a mean image, and its source and its rejected rows are no part of the dataset.
    """
    if collection not in known:
        producer = collection.producer
        main_inputs = producer.inputs if producer else ()
        side_inputs = [side.pvalue for side in producer.side_inputs] if producer else []
        results = [result for each in main_inputs for result in _stage_results(each, known)]
        if not results:
            results = [result for each in side_inputs for result in _stage_results(each, known)]
        if hasattr(collection, "rejected"):
            results.append(collection)
        known[collection] = list(dict.fromkeys(results))
    return known[collection]
