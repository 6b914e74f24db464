"""Doubts: what a picture would lose unless an option says what is meant.

A step raises a `Doubt` as it would any `BadRow`. `stages/trial.py` looks for the same doubts in a sample before
anything is written, and refuses a source that has more than a few.
"""

import collections
import math
from collections.abc import Mapping

from ..errors import BadRow, UsageError
from ..messages import some

CRUSHED = "range not stated"
STACK = "stack of pictures"
NO_SUCH_FRAME = "no such frame"
EXTRA_BANDS = "extra bands"
BLANK = "blank on white"

# Rows that are rejected for these reasons are sound, and lack only an option.
DOUBT_REASONS = frozenset({CRUSHED, STACK, NO_SUCH_FRAME, EXTRA_BANDS, BLANK})

KEEP_BANDS = "--channels keep --dtype keep --layout tensor-example"


class Doubt(BadRow):
    """A sound row that cannot be converted without an option. `detail` says what was found, and fills that in."""

    def joined(self, other: "Doubt") -> "Doubt":
        """Return the doubt whose options also settle `other`, which has the same reason."""
        return self


class Doubts:
    """The doubts about the tried rows of a source. Its text has each kind, with the options that settle it."""

    def __init__(self, rows: Mapping[str, int]) -> None:
        """`rows` has the number of rows in each split, which the tried ones were drawn from."""
        self._rows = rows
        self._tried = collections.Counter[str]()  # These two are by split.
        self._doubted = collections.Counter[str]()
        self._joined: dict[str, Doubt] = {}  # These two are by reason.
        self._filenames: dict[str, list[str]] = collections.defaultdict(list)

    def add(self, filename: str, split: str, doubts: list[Doubt]) -> None:
        """Count a tried row, with any doubts about it."""
        self._tried[split] += 1
        if doubts:
            self._doubted[split] += 1
        for doubt in doubts:
            self._joined[doubt.reason] = self._joined.get(doubt.reason, doubt).joined(doubt)
            self._filenames[doubt.reason].append(filename)

    @property
    def reasons(self) -> set[str]:
        """The kinds of doubt that were found."""
        return set(self._joined)

    def fewest_rows(self) -> float:
        """Return how many of all the rows are in doubt at the least, unless the draw was a freak."""
        fewest = 0.0
        for split, count in self._doubted.items():
            lowest_mean = max(0, math.sqrt(count) - 1.5) ** 2  # Three standard deviations below a Poisson count.
            untried = self._rows[split] - self._tried[split]
            fewest += count + untried * lowest_mean / self._tried[split]
        return fewest

    def check(self, most_rejected: int) -> None:
        """Raise UsageError if every tried row is in doubt, or surely more rows than may be rejected."""
        if self._doubted and (self._doubted == self._tried or self.fewest_rows() > most_rejected):
            raise UsageError(str(self))

    def __str__(self) -> str:
        kinds = [f"{some(sorted(self._filenames[reason]), 3)}: {each.detail}" for reason, each in self._joined.items()]
        if len(kinds) > 1:
            kinds = [f"({number}) {kind}" for number, kind in enumerate(kinds, 1)]
        count = f"An option is needed for {self._doubted.total()} of {self._tried.total()} tried rows."
        return " ".join([count, *kinds])


def stack(frames: int) -> Doubt:
    """Return the doubt about a file that holds several pictures of equal rank."""
    return Doubt(
        STACK,
        f"The TIFF has {frames:,} pages. Choose one, from --frame 0 to --frame {frames - 1}. "
        "To keep all, save them as a .npy array, or as the bands of one page for --channels keep.",
    )


def no_such_frame(frame: int, frames: int) -> Doubt:
    """Return the doubt about a file that ends before the frame that is asked for."""
    return Doubt(NO_SUCH_FRAME, f"--frame {frame} is asked for, and the file's last is --frame {frames - 1}.")


def extra_bands(bands: int) -> Doubt:
    """Return the doubt about a file with bands that are neither colour nor alpha."""
    if bands == 2:
        ways_out = f"To keep both, add {KEEP_BANDS}. For only the first, add --channels 1."
    elif bands == 4:
        ways_out = "To keep all, add --channels 4. For three colours, add --channels 3."
    else:
        ways_out = f"To keep all, add {KEEP_BANDS}. For only the first three, add --channels 3."
    return Doubt(EXTRA_BANDS, f"The TIFF has {bands} bands, not all of which are colour or alpha. {ways_out}")


def blank(shows_on_black: bool) -> Doubt:
    """Return the doubt about a transparent picture of which nothing shows on white."""
    way_out = "Add --background black, or keep" if shows_on_black else "Keep"
    return Doubt(
        BLANK,
        f"Laid over white, nothing of it shows. {way_out} the transparency with --channels 4. "
        "If blank is meant, add --background white.",
    )
