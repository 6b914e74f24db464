"""Judging a scan's result, so that a source is never misread in silence.

Each check is one small function. Where the dataset would almost surely be wrong it raises UsageError, and where it
may be meant it yields a warning. Either names the option that settles it. What the user has stated is never doubted.
"""

from ...options import SourceOptions
from ...sources.folders.folder import Folder
from ...targets.label import Label
from ..scan import Scan
from .boxes import check_box_format
from .evidence import Evidence
from .refusals import REFUSALS
from .warnings import WARNINGS


def judge(scan: Scan, options: SourceOptions) -> list[str]:
    """Return the warnings for a scan, or raise UsageError."""
    first = scan.slices[0].slice
    drawn = sorted((entry for rows in scan.trial_rows.values() for entry in rows), key=lambda entry: entry[0])
    label = scan.targets.get(Label.name)
    is_stated = options.pattern or options.classes or options.label_type != "auto" or first.class_names
    classes = label.classes if isinstance(label, Label) and not is_stated else None
    evidence = Evidence(scan, options, first.name, isinstance(first, Folder), [row for _, row in drawn], classes or ())
    for refuse in REFUSALS:
        refuse(evidence)
    warnings = list(check_box_format(scan, options))
    return warnings + [warning for check in WARNINGS for warning in check(evidence)]
