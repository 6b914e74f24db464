"""The schedule on which anything that has failed is tried again."""

import random
from collections.abc import Iterator
from time import sleep

_LONGEST_PAUSE = 5


def tries(count: int, first_pause: float) -> Iterator[int]:
    """Yield the numbers from 1 to `count`, and wait between them: about `first_pause` seconds, then twice as long.

    The pauses vary, so that workers who failed together do not come back together.
    """
    yield 1
    pause = first_pause
    for number in range(2, count + 1):
        sleep(pause * random.uniform(0.5, 1.5))
        pause = min(2 * pause, _LONGEST_PAUSE)
        yield number
