"""Threads that turn records into batches, ahead of the loop that takes them."""

import dataclasses
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

import numpy as np

from ...machine import keep_freed_memory
from ...transforms.errors import UsageError
from ...transforms.storage.threads import started_early, thread_pool
from .. import following
from ..request import GEOMETRY, with_valid
from .arrays import collate
from .cache import Entry, SampleCache
from .epochs import Epoch, EpochOrder, Schedule, check_ranks_differ
from .numbered import NumberedRecords
from .samples import Parsed, SampleMaker, Transformed
from .selection import take

_MOST_SAMPLES_A_TASK = 32  # A batch is cut into tasks, so that many threads need not each hold one.
_FEWEST_BATCHES_AHEAD = 2
_SAMPLES_AHEAD_IN_BUCKET = 256


class _Underway(NamedTuple):
    """A batch that threads are working on."""

    tasks: list[Future[list[Transformed]]]  # Each gives some of its samples.
    images: np.ndarray | None  # Where they put the images, if they need no padding.
    valid: np.ndarray


@dataclasses.dataclass(frozen=True)
class BatchMaker:
    """It makes the batches of any epoch."""

    records: NumberedRecords
    maker: SampleMaker
    order: EpochOrder
    batch_size: int
    workers: int
    marks_valid: bool
    has_shard: bool  # Whether the user has said which share of the samples is this process's.
    cache: SampleCache | None
    hints: str  # They are part of the cache's keys, as other hints make another sample of the same record.

    def batches(self, epoch: Epoch, schedule: Schedule) -> Generator[Any, None, None]:
        """Yield those that `schedule` gives this training worker."""
        self.check_shard()
        if self.cache:
            self.records.check()  # Nothing else would notice a dataset that has been replaced.
        places = self.order.of(epoch)
        keep_freed_memory()
        # The fetchers are stopped first, so that no other thread is left waiting for their queue.
        with thread_pool(self.workers) as decoders, self.records.fetchers() as fetchers:
            steps = map(schedule.step, range(len(schedule)))
            begun = (self._begin(*step, epoch, places, decoders, fetchers) for step in steps)
            yield from map(self._finish, started_early(begun, self._batches_ahead))

    def check_shard(self) -> None:
        """Raise UsageError if several ranks would train on the same samples."""
        if self.order.is_random and not self.has_shard:
            check_ranks_differ()

    @property
    def _task_samples(self) -> int:
        return min(_MOST_SAMPLES_A_TASK, math.ceil(self.batch_size / self.workers))

    @property
    def _batches_ahead(self) -> int:
        samples = 2 * self.workers * self._task_samples
        if self.records.is_remote:
            samples = max(samples, _SAMPLES_AHEAD_IN_BUCKET)
        return max(_FEWEST_BATCHES_AHEAD, math.ceil(samples / self.batch_size))

    def _begin(
        self,
        positions: np.ndarray,
        valid: np.ndarray,
        epoch: Epoch,
        places: range | np.ndarray,
        decoders: Executor,
        fetchers: Executor | None,
    ) -> _Underway:
        numbers = take(self.order.numbers, take(places, positions)).tolist()
        draws = epoch.draws(positions) if self.maker.request.fit.is_random else [[]] * len(numbers)
        images = self.maker.empty_images(len(numbers))
        outs = [None] * len(numbers) if images is None else list(images)
        cached = list(map(self._cached, numbers))
        tasks = []
        for first in range(0, len(numbers), self._task_samples):
            part = slice(first, first + self._task_samples)
            missing = [number for number, entry in zip(numbers[part], cached[part], strict=True) if not entry]
            records = self.records.read(missing, fetchers)
            tasks.append(decoders.submit(self._samples, numbers[part], cached[part], records, draws[part], outs[part]))
        return _Underway(tasks, images, valid)

    def _cached(self, number: int) -> Entry | None:
        return self.cache.find((self.hints, number), self.maker.request.features) if self.cache else None

    def _samples(
        self,
        numbers: list[int],
        cached: list[Entry | None],
        records: Iterator[bytes],
        draws: list[list[float]],
        outs: Sequence[np.ndarray | None],
    ) -> list[Transformed]:
        """Make the samples of one task. Each step is done for all in a row, which keeps its code in the caches."""
        sources = [entry or next(records) for entry in cached]
        parsed = self._for_each(self._plan, numbers, numbers, sources, draws)
        geometries = self._for_each(self.maker.decode, numbers, parsed, outs)
        finished = self._for_each(self.maker.finish, numbers, parsed, geometries, outs)
        return list(map(self.maker.transformed_for_padding, finished))

    def _plan(self, number: int, source: Entry | bytes, draws: list[float]) -> Parsed:
        if isinstance(source, Entry):
            return self.maker.plan(self.maker.values_in(source), draws, source)
        values = self.maker.read(source)
        cached = self.cache.keep((self.hints, number), values) if self.cache else None
        return self.maker.plan(values, draws, cached)

    def _for_each(self, step: Callable[..., Any], numbers: list[int], *arguments: Sequence[Any]) -> list[Any]:
        """Do a step for each of the records `numbers`, and name the one at which it fails."""
        results: list[Any] = []
        try:
            results.extend(map(step, *arguments))
        except UsageError:
            raise
        except ValueError as error:
            raise self.records.fault(numbers[len(results)], error) from error
        return results

    def _finish(self, underway: _Underway) -> Any:
        made = [each for task in underway.tasks for each in task.result()]
        samples = [each.sample for each in made]
        if underway.images is not None:
            for sample in samples:
                del sample["image"]
        batch = collate(samples, self.maker.paddings)
        self._follow_padding(batch, made)
        if underway.images is not None:
            batch = {"image": underway.images, **batch}
        elif self.maker.request.has_mixed_sizes("image") and isinstance(batch, dict) and "image" in batch:
            batch.setdefault("image_shape", np.array([np.shape(sample["image"]) for sample in samples], np.int32))
        batch = self.maker.request.paired(batch)
        return with_valid(batch, underway.valid) if self.marks_valid else batch

    def _follow_padding(self, batch: Any, made: list[Transformed]) -> None:
        """Have the targets of `batch` suit any padding that it has given to its samples."""
        request, samples = self.maker.request, [each.sample for each in made]
        if isinstance(batch, dict) and "mask" in batch:
            request.mask_fill.checked(batch["mask"], len({np.shape(sample["mask"]) for sample in samples}) > 1)
        if request.options.geometry and isinstance(batch, dict) and GEOMETRY in batch:
            batch[GEOMETRY][:, -2:] = batch[GEOMETRY][:, -2:].max(axis=0)  # The frame that is given is the padded one.
        if not request.shares:
            return
        shapes = [_image_shape(sample) for sample in samples]
        if len(set(shapes)) == 1:
            return
        if not all(each.has_same_shares for each in made):
            raise UsageError(
                "A batch pads its pictures, and cannot move relative boxes that the transform has changed. "
                'Give size=, or a box_format in pixels such as "xyxy", or have the transform return one size.'
            )
        sizes = np.array(list(map(request.sides_of, shapes)))
        following.to_padded_frame(batch, request, (sizes / sizes.max(axis=0)).astype(np.float32))


def _image_shape(sample: Any) -> tuple[int, ...]:
    """Return the shape of the image in a dict, or at the start of a tuple. It is empty if there is none."""
    if isinstance(sample, dict):
        return tuple(np.shape(sample.get("image", 0)))
    return tuple(np.shape(sample[0])) if isinstance(sample, tuple) else ()
