"""One kind of label, and one list of classes, for all the sources."""

import dataclasses
from collections.abc import Iterator

from ..transforms.errors import UsageError
from ..transforms.format.classes import BACKGROUND, as_the_labels_need, with_offset
from ..transforms.format.names import unused_class
from ..transforms.options import SourceOptions
from .source import Source

_WORDS = {"name": "named classes", "int": "integers", "float": "floats", "array": "arrays"}


def merge_labels(sources: list[Source], options: SourceOptions) -> tuple[list[Source], SourceOptions]:
    """Return the sources as their labels are to be read, and the options that state those labels to the manifest."""
    has_objects = any(source.first.has_objects for source in sources)
    if options.label_type in ("int", "float") and not has_objects:
        return [source.with_classes(None) for source in sources], options
    if options.classes and (has_objects or "name" in _kinds(sources)):
        sources = [_named_by_option(source, options, has_objects) for source in sources]

    kinds = _kinds(sources)
    if options.label_type == "name" and kinds.keys() <= {"name", "int"}:
        kind = "name"
    elif len(kinds) > 1:
        raise _unlike(kinds)
    else:
        kind = next(iter(kinds), "")

    if has_objects and kind == "int":
        sources = [_named_by_digits(source) for source in sources]
        kind = "name"
    if kind == "name" and not (options.classes or options.label_separator):
        options = dataclasses.replace(options, classes=_merged_classes(sources) or None)
    if kind in ("name", "int", "float") and (kind == "name" or not options.classes):
        options = dataclasses.replace(options, label_type=kind)
    return sources, options


def _kinds(sources: list[Source]) -> dict[str, Source]:
    """Return each kind of label, with the first source that has it."""
    kinds: dict[str, Source] = {}
    for source in sources:
        for contents in source.splits.values():
            if kind := source.label_kind(contents):
                kinds.setdefault(kind, source)
    return kinds


def _unlike(kinds: dict[str, Source]) -> UsageError:
    found = ", and those of ".join(f"{source.path} are {_WORDS[kind]}" for kind, source in kinds.items())
    if kinds.keys() == {"name", "int"}:
        way_out = "If the integers are ids, name their classes with --classes. If they are names, add --label-type name"
    elif kinds.keys() == {"int", "float"}:
        way_out = "To store all as floats, add --label-type float"
    else:
        way_out = "Convert them apart, or merge them without labels by --label-column none"
    return UsageError(f"The labels cannot be merged: those of {found}. {way_out}.")


def _named_by_option(source: Source, options: SourceOptions, has_objects: bool) -> Source:
    """Integers without names are ids into --classes."""
    if "int" not in _kinds([source]) or options.label_type == "name":
        return source
    classes, _ = as_the_labels_need(options.classes, source.used)
    assert classes
    return source.with_classes(with_offset(classes, 1) if has_objects and "0" not in source.used else classes)


def _named_by_digits(source: Source) -> Source:
    """Objects need class names. Where there are none, each id is its own."""
    highest = max(map(int, source.used), default=1)
    names = (BACKGROUND if "0" not in source.used else "0", *map(str, range(1, highest + 1)))
    return source.with_classes(names)


def _merged_classes(sources: list[Source]) -> tuple[str, ...]:
    """The first source's classes keep their ids, and each new name gets the next."""
    first, *others = [source for source in sources if _kinds([source])]
    classes = list(first.classes or _real_classes(first))
    known = set(classes)
    for source in others:
        new = [name for name in _real_classes(source) if name not in known]
        classes += new
        known.update(new)
    return tuple(classes)


def _real_classes(source: Source) -> Iterator[str]:
    """Yield the classes in the order of their ids, without the names that only fill gaps."""
    if not source.classes:
        yield from dict.fromkeys(source.used)
        return
    used = set(source.used)
    for id, name in enumerate(source.classes):
        if name in used or name not in (BACKGROUND, unused_class(id)):
            yield name
