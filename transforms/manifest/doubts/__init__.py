"""Judging a manifest, so that a source is never misread in silence.

Each check is one small function. Where the dataset would almost surely be wrong it raises UsageError, and where it
may be meant it yields a warning. Either names the option that settles it. What the user has stated is never doubted.
"""

from ...options import SourceOptions
from ..manifest import Manifest
from .boxes import check_box_format
from .evidence import Evidence
from .refusals import REFUSALS
from .warnings import WARNINGS


def judge(manifest: Manifest, options: SourceOptions) -> list[str]:
    """Return the warnings for a manifest, or raise UsageError."""
    evidence = Evidence(manifest, options)
    for refuse in REFUSALS:
        refuse(evidence)
    warnings = list(check_box_format(manifest, options))
    return warnings + [warning for check in WARNINGS for warning in check(evidence)]
