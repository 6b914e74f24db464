"""The training loader: which epoch a loop is, and how far it has come."""

import contextlib
import dataclasses
from collections.abc import Generator, Mapping
from typing import Any

from ...transforms.checks import parse_int
from ...transforms.errors import UsageError
from .batch_maker import BatchMaker
from .epochs import Epoch, EpochCounter, Schedule


@dataclasses.dataclass
class _Position:
    """Where the next loop starts, and how far the last one has come."""

    epoch: Epoch | EpochCounter
    schedule: Schedule
    reached: tuple[Epoch, int] | None = None  # With the samples that were handed over, until the loop has ended.


class Batches:
    """The batches of one epoch, for one training worker. `IndexedDataset.batches` makes it.

    Each loop is another epoch, but a stated one moves on only when a loop reaches its end.
    Leaving a loop early stops its threads.
    """

    def __init__(self, maker: BatchMaker, schedule: Schedule, epoch: Epoch | EpochCounter) -> None:
        self._maker, self._position = maker, _Position(epoch, schedule)
        self._begun: Generator[Any, None, None] | None = None  # By `next`.

    def __len__(self) -> int:
        return len(self._position.schedule)

    def __iter__(self) -> Generator[Any, None, None]:
        # The loop alone holds the generator, so leaving it closes that.
        begun, self._begun = self._begun, None
        return begun or _epoch_then_move_on(self._maker, self._position)

    def __next__(self) -> Any:
        if self._begun is None:
            self._begun = iter(self)
        return next(self._begun)

    def close(self) -> None:
        """Stop the threads that `next` has started."""
        if self._begun:
            self._begun.close()

    def set_epoch(self, epoch: int) -> None:
        """Have the next loop be this epoch. If it is the one that is being resumed, it goes on where it was."""
        position = self._position
        wanted = Epoch(position.epoch.seed, _whole_number("epoch", epoch))
        self._go_to(wanted, position.schedule.start if wanted == position.epoch else 0)

    def state_dict(self) -> dict[str, Any]:
        """Return where training stands, in plain numbers. It counts the batches that were handed over."""
        position = self._position
        upcoming = position.epoch.upcoming() if isinstance(position.epoch, EpochCounter) else position.epoch
        epoch, start = position.reached or (upcoming, position.schedule.start)
        return {"seed": epoch.seed, "epoch": epoch.number, "start": start, **self._maker.order.description()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Have the next loop go on from `state`. The batch size and the number of workers may be others now."""
        own = self.state_dict()
        if not isinstance(state, Mapping) or not own.keys() <= state.keys():
            raise UsageError(f"load_state_dict takes what state_dict has returned, with the keys {', '.join(own)}.")
        for name, value in self._maker.order.description().items():
            if state[name] != value:
                raise UsageError(
                    f"The state is of a loader with {name}={state[name]}, and this one has {name}={value}, so its "
                    "order is another. Begin the next epoch with set_epoch instead."
                )
        epoch = Epoch(_whole_number("seed", state["seed"], -(2**64)), _whole_number("epoch", state["epoch"]))
        self._go_to(epoch, min(_whole_number("start", state["start"]), own["samples"]))

    def _go_to(self, epoch: Epoch, start: int) -> None:
        self.close()
        self._begun = None
        self._position = _Position(epoch, dataclasses.replace(self._position.schedule, start=start))


def _whole_number(name: str, value: Any, least: int = 0) -> int:
    if value is None:
        raise UsageError(f"{name} must be a whole number, not None.")
    return parse_int(name, value, least)


def _epoch_then_move_on(maker: BatchMaker, position: _Position) -> Generator[Any, None, None]:
    """This holds no `Batches`, whose threads would otherwise outlive the user's last reference to it."""
    schedule = position.schedule
    epoch = position.epoch.take() if isinstance(position.epoch, EpochCounter) else position.epoch
    with contextlib.closing(maker.batches(epoch, schedule)) as batches:
        for steps, batch in enumerate(batches, 1):
            position.reached = epoch, schedule.samples_after(steps)
            yield batch
    position.schedule, position.reached = dataclasses.replace(schedule, start=0), None
    if isinstance(position.epoch, Epoch):
        position.epoch = dataclasses.replace(epoch, number=epoch.number + 1)
