"""The `imgshard` command."""

from .command import main, run

__all__ = ["main", "run"]
