"""Being polite to one host: few connections, pauses when it is busy, and no more requests once it is down."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from .faults import HOST_IS_DOWN, TIMED_OUT, LinkFault
from .robots import Rules

Result = TypeVar("Result")

CONNECTIONS = 12  # Of one worker.
FIRST_PAUSE = 0.25  # In seconds. Each further one is twice as long.

_TRIES = 5
_MOST_TRIES = 12  # For a host that limits the rate, and so serves other requests meanwhile.
_LONGEST_PAUSE = 120  # A host that asks for more counts as down.
_FAILURES_IN_A_ROW = 2 * CONNECTIONS
_SECONDS_LEFT_ALONE = 30


class Host:
    """What one worker knows of a scheme, a name and a port."""

    def __init__(self) -> None:
        self.rules: Rules | None = None
        self.reading_rules = asyncio.Lock()
        self._connections = asyncio.Semaphore(CONNECTIONS)
        self._not_before = 0.0
        self._answers = self._failures_in_a_row = 0
        self._down_with: LinkFault | None = None
        self._down_until = 0.0

    def give_up(self, fault: LinkFault, seconds: float = _SECONDS_LEFT_ALONE) -> None:
        """Let all requests fail with `fault` for a while. A dead host's rows would take minutes otherwise."""
        self._down_with, self._down_until = fault, max(self._down_until, time.monotonic() + seconds)

    def check_is_up(self) -> None:
        """Raise the fault for which the host has been given up, if it has."""
        if self._down_with and time.monotonic() < self._down_until:
            raise self._down_with.copy()

    async def with_retries(self, request: Callable[[], Awaitable[Result]]) -> Result:
        """Make a request when its turn has come, and again while its fault may pass."""
        async with self._connections:  # It is held through the pauses, so that a failing host gets ever fewer requests.
            tries = tries_in_vain = 0
            while True:
                await self._wait_for_turn()
                answers_before = self._answers
                try:
                    result = await request()
                except LinkFault as fault:
                    tries, tries_in_vain = tries + 1, tries_in_vain + 1
                    if not self._is_worth_another(fault, tries, tries_in_vain):
                        raise
                    await self._pause(fault, tries_in_vain)
                    if fault.pause is not None and self._answers > answers_before:
                        tries_in_vain = 1
                else:
                    self._note_answer()
                    return result

    async def _wait_for_turn(self) -> None:
        self.check_is_up()
        while time.monotonic() < self._not_before:
            await asyncio.sleep(self._not_before - time.monotonic())

    def _note_answer(self) -> None:
        self._answers += 1
        self._failures_in_a_row = 0

    def _is_worth_another(self, fault: LinkFault, tries: int, tries_in_vain: int) -> bool:
        if fault.pause and fault.pause > _LONGEST_PAUSE:
            self.give_up(fault, fault.pause)
            return False
        if fault.may_pass and tries < _MOST_TRIES and tries_in_vain < _TRIES:
            return True
        if fault.pause is None and fault.reason not in (HOST_IS_DOWN, TIMED_OUT):  # It may be of this file alone.
            self._note_answer()
            return False
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= _FAILURES_IN_A_ROW:
            self.give_up(fault)
        return False

    async def _pause(self, fault: LinkFault, tries: int) -> None:
        """The pauses vary, so that requests which failed together do not come back together."""
        seconds = FIRST_PAUSE * 2 ** (tries - 1) * random.uniform(1, 1.5)
        if fault.pause is not None:  # A busy host is left alone by all requests.
            self._not_before = max(self._not_before, time.monotonic() + max(fault.pause, FIRST_PAUSE))
        await asyncio.sleep(max(seconds, fault.pause or 0))
