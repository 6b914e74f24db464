"""Records as a source. The reader finds what they hold, and this turns them into the rows that the stages take."""

from .defaults import with_defaults
from .records import Records, as_records

__all__ = ["Records", "as_records", "with_defaults"]
