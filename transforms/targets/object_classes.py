"""The classes of objects: one list of names for all splits, in which the id 0 is the background."""

from collections.abc import Mapping

from ..errors import UsageError
from ..format.classes import BACKGROUND, MOST_CLASSES, as_the_labels_need, with_offset
from ..format.names import unused_class
from ..options import SourceOptions


def object_classes(
    used: set[str], stated_ids: Mapping[str, int], source: str, options: SourceOptions
) -> tuple[tuple[str, ...], list[str]]:
    """Return the names by id, and any warnings. `used` are the objects' classes, and `stated_ids` the source's ids."""
    if len(used) > MOST_CLASSES:
        raise UsageError(f"{source} has over {MOST_CLASSES:,} classes. Name the right --label-column.")
    names, warnings = as_the_labels_need(options.classes, used)
    if names is None:
        names = _by_stated_id(used, stated_ids) if stated_ids else _by_name(used)
    if names[:1] == (BACKGROUND,) and BACKGROUND in used and BACKGROUND not in names[1:]:
        names = (BACKGROUND, *names)  # Objects of that name need an id that detectors do not skip.
    return with_offset(names, max(1, options.label_offset)), warnings


def _by_name(used: set[str]) -> tuple[str, ...]:
    return (BACKGROUND, *sorted(used))


def _by_stated_id(used: set[str], stated_ids: Mapping[str, int]) -> tuple[str, ...]:
    """Keep the ids and their gaps. A class with the id 0 is dropped if it is unused, and else shifts all by one."""
    by_id = {id: name for name, id in stated_ids.items()}
    shift = 1 if by_id.get(0) in used else 0
    ids = range(1 - shift, max(by_id) + 1)
    return (BACKGROUND, *(by_id.get(id) or unused_class(id + shift) for id in ids))
