"""The training loader: threads that turn records into batches, ahead of the loop that takes them."""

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
from .epochs import Epoch, EpochCounter, EpochOrder, Schedule
from .numbered import NumberedRecords
from .samples import SampleMaker, Transformed
from .selection import take

_MOST_SAMPLES_A_TASK = 16  # A batch is cut into tasks, so that many threads need not each hold one.
_FEWEST_BATCHES_AHEAD = 2
_SAMPLES_AHEAD_IN_BUCKET = 256


class _Underway(NamedTuple):
    """A batch that threads are working on."""

    tasks: list[Future[list[Transformed]]]  # Each gives some of its samples.
    images: np.ndarray | None  # Where they put the images, if they need no padding.
    valid: np.ndarray


@dataclasses.dataclass(eq=False)
class Batches:
    """The batches of one epoch, for one training worker. `IndexedDataset.batches` makes it.

    Each loop is another epoch, but a stated one moves on only when a loop reaches its end.
    Leaving a loop early stops its threads.
    """

    _records: NumberedRecords = dataclasses.field(repr=False)
    _maker: SampleMaker = dataclasses.field(repr=False)
    _order: EpochOrder = dataclasses.field(repr=False)
    schedule: Schedule
    epoch: Epoch | EpochCounter
    workers: int
    _marks_valid: bool = dataclasses.field(repr=False)
    _begun: Generator[Any, None, None] | None = dataclasses.field(default=None, repr=False)  # By `next`.

    def __len__(self) -> int:
        return len(self.schedule)

    def __iter__(self) -> Generator[Any, None, None]:
        # The loop alone holds the generator, so leaving it closes that.
        begun, self._begun = self._begun, None
        return begun or self._epoch_then_move_on()

    def __next__(self) -> Any:
        if self._begun is None:
            # It runs on a copy, as a generator that held this object would outlive the user's last reference to it.
            self._begun = iter(dataclasses.replace(self))
        return next(self._begun)

    def close(self) -> None:
        """Stop the threads that `next` has started."""
        if self._begun:
            self._begun.close()

    def _epoch_then_move_on(self) -> Generator[Any, None, None]:
        schedule = self.schedule
        epoch = self.epoch.take() if isinstance(self.epoch, EpochCounter) else self.epoch
        places = self._order.of(epoch)
        keep_freed_memory()
        # The fetchers are stopped first, so that no other thread is left waiting for their queue.
        with thread_pool(self.workers) as decoders, self._records.fetchers() as fetchers:
            begun = (self._begin(step, epoch, places, decoders, fetchers) for step in range(len(schedule)))
            yield from map(self._finish, started_early(begun, self._batches_ahead))
        self.schedule = dataclasses.replace(schedule, start=0)
        if isinstance(self.epoch, Epoch):
            self.epoch = dataclasses.replace(epoch, number=epoch.number + 1)

    @property
    def _task_samples(self) -> int:
        return min(_MOST_SAMPLES_A_TASK, math.ceil(self.schedule.batch_size / self.workers))

    @property
    def _batches_ahead(self) -> int:
        samples = 2 * self.workers * self._task_samples
        if self._records.is_remote:
            samples = max(samples, _SAMPLES_AHEAD_IN_BUCKET)
        return max(_FEWEST_BATCHES_AHEAD, math.ceil(samples / self.schedule.batch_size))

    def _begin(
        self, step: int, epoch: Epoch, places: range | np.ndarray, decoders: Executor, fetchers: Executor | None
    ) -> _Underway:
        positions, valid = self.schedule.step(step)
        numbers = take(self._order.numbers, take(places, positions)).tolist()
        draws = epoch.draws(positions) if self._maker.request.fit.is_random else [[]] * len(numbers)
        images = self._maker.empty_images(len(numbers))
        outs = [None] * len(numbers) if images is None else list(images)
        tasks = []
        for first in range(0, len(numbers), self._task_samples):
            part = slice(first, first + self._task_samples)
            records = self._records.read(numbers[part], fetchers)
            tasks.append(decoders.submit(self._samples, numbers[part], records, draws[part], outs[part]))
        return _Underway(tasks, images, valid)

    def _samples(
        self, numbers: list[int], records: Iterator[bytes], draws: list[list[float]], outs: Sequence[np.ndarray | None]
    ) -> list[Transformed]:
        """Make the samples of one task. Each step is done for all in a row, which keeps its code in the caches."""
        parsed = self._for_each(self._maker.parse, numbers, list(records), draws)
        geometries = self._for_each(self._maker.decode, numbers, parsed, outs)
        finished = self._for_each(self._maker.finish, numbers, parsed, geometries)
        return list(map(self._maker.transformed_for_padding, finished))

    def _for_each(self, step: Callable[..., Any], numbers: list[int], *arguments: Sequence[Any]) -> list[Any]:
        """Do a step for each of the records `numbers`, and name the one at which it fails."""
        results: list[Any] = []
        try:
            results.extend(map(step, *arguments))
        except UsageError:
            raise
        except ValueError as error:
            raise self._records.fault(numbers[len(results)], error) from error
        return results

    def _finish(self, underway: _Underway) -> Any:
        made = [each for task in underway.tasks for each in task.result()]
        samples = [each.sample for each in made]
        if underway.images is not None:
            for sample in samples:
                del sample["image"]
        batch = collate(samples, self._maker.request.paddings)
        self._follow_padding(batch, made)
        if underway.images is not None:
            batch = {"image": underway.images, **batch}
        elif self._maker.request.has_mixed_sizes("image") and isinstance(batch, dict) and "image" in batch:
            batch.setdefault("image_shape", np.array([np.shape(sample["image"]) for sample in samples], np.int32))
        batch = self._maker.request.paired(batch)
        return with_valid(batch, underway.valid) if self._marks_valid else batch

    def _follow_padding(self, batch: Any, made: list[Transformed]) -> None:
        """Have the targets of `batch` suit any padding that it has given to its samples."""
        request, samples = self._maker.request, [each.sample for each in made]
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
        sizes = np.array([shape[:2] for shape in shapes])
        following.to_padded_frame(batch, request, (sizes / sizes.max(axis=0)).astype(np.float32))


def _image_shape(sample: Any) -> tuple[int, ...]:
    """Return the shape of the image in a dict, or at the start of a tuple. It is empty if there is none."""
    if isinstance(sample, dict):
        return tuple(np.shape(sample.get("image", 0)))
    return tuple(np.shape(sample[0])) if isinstance(sample, tuple) else ()
