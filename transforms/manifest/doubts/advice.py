"""Where a source without labels might have some."""

from collections.abc import Iterator

from ...messages import as_typed
from ...path_pattern import PathPattern
from .evidence import Evidence


def labels_are_overlooked(found: Evidence) -> Iterator[str]:
    """Its columns and its filenames are stored, so nothing is lost."""
    if found.manifest.has_targets or not found.guessed_labels or found.options.aligned:
        return
    columns, flags = list(found.manifest.loader.columns), found.flag_columns()
    if found.label_column:
        yield f"The column {found.label_column!r} is empty. For labels, name another with --label-column."
    elif len(flags) > 1:
        yield f"To make one label of the 0/1 columns, add {as_typed('--label-column', ','.join(flags))}."
    elif columns:
        yield f"If one of {', '.join(columns[:20])} is the label, name it with --label-column."
    elif pattern := _label_in_paths(found):
        yield f"To take labels from the paths, add {as_typed('--pattern', pattern)}."


def _label_in_paths(found: Evidence) -> str:
    """Return the pattern for paths such as pie/1.jpg or cat.1.jpg, if most are like that."""
    in_names = [f"**/{{label}}{mark}*.*" for mark in "._-"]
    for pattern in map(PathPattern, in_names if found.is_folder else ["**/{label}/*", *in_names]):
        words = [values["label"] for row in found.trial_rows if (values := pattern.match(row.filename))]
        are_classes = len(set(words) - set(found.manifest.splits)) > 1 and not any(map(str.isdecimal, "".join(words)))
        if are_classes and len(words) > len(found.trial_rows) / 3:
            return pattern.text
    return ""
