"""The options that say how `convert` runs."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from ..checks import flag
from ..errors import UsageError
from .declaring import OptionGroup, option, switch, whole_number


def _count_or_share(name: str, value: Any) -> str:
    if not re.fullmatch(r"\d+|(100|\d{1,2}(\.\d+)?)%", str(value)):
        raise UsageError(f"{flag(name)} must be a count or a share, such as 20 or 5%, not {value!r}.")
    return str(value)


@dataclass(frozen=True, kw_only=True)
class RunOptions(OptionGroup):
    """How `convert` runs. None of this changes what it writes into an empty OUT."""

    title = "running"

    workers: int | None = option(None, "N", "local processes (default: every usable core)", whole_number(1))
    max_rejected: Any = option("1%", "N|P%", "exit 3 above this many rejected rows", _count_or_share)
    shared_filesystem: bool = switch(False, "a cluster's workers see local paths as this machine does")
    sync: bool = switch(False, "update the dataset in OUT, and keep its class ids")
    overwrite: bool = switch(False, "replace the dataset in OUT, once the new one is whole")
    dry_run: bool = switch(False, "write nothing, and show what would happen")
    quiet: bool = switch(False, "print only warnings and errors")
    beam_options: Any = option((), None, None)  # Beam's flags, a dict of its options, or a PipelineOptions.

    def most_rejected(self, rows: int) -> int:
        """Return how many of `rows` rows may be rejected."""
        if self.max_rejected.endswith("%"):
            return math.ceil(Fraction(self.max_rejected[:-1]) * rows / 100)
        return int(self.max_rejected)
