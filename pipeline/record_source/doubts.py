"""What records as a source are refused for, and what the user may not expect of them."""

from collections.abc import Iterator

from ..transforms.errors import UsageError
from ..transforms.format.object_fields import SOURCE_ID
from ..transforms.format.splits import DEFAULT_SPLIT, split_kind
from ..transforms.manifest.chunk import SPLIT
from ..transforms.manifest.doubts.boxes import box_format_doubts
from ..transforms.manifest.manifest import Manifest
from ..transforms.messages import as_typed, some
from ..transforms.options import SourceOptions
from ..transforms.targets.objects import Objects
from .source import Source


def check_object_lists(sources: list[Source], fit: str) -> None:
    """Refuse to crop or pad where plain columns describe the objects, as those would no longer fit the picture."""
    for source in sources:
        for contents in source.splits.values():
            may_be_places = [name for name in contents.object_lists if contents.columns[name].kind == "float"]
            lists = {"crop": contents.object_lists, "pad": may_be_places}.get(fit)
            if lists:
                raise UsageError(
                    f"{source.path} describes its objects under {some(lists, 3)}, which cannot follow --fit {fit}. "
                    "Use --resize or --fit stretch."
                )


def merge_warnings(
    sources: list[Source], manifest: Manifest, options: SourceOptions, dropped: set[str]
) -> Iterator[str]:
    """Yield each warning. `dropped` are the columns that are not kept. Raises UsageError for a misread source."""
    all_contents = [contents for source in sources for contents in source.splits.values()]
    for source in sources:
        yield from source.warnings
    if left_out := sorted(dropped.union(*(contents.left_out for contents in all_contents))):
        yield f"These are not stored, as no one column can hold them for every record: {some(left_out)}."
    if len({contents.label_type.many for contents in all_contents if contents.label_type}) > 1:
        yield "Some of the sources have lists of labels, so each single label becomes a list too."
    if foreign := [source for source in sources if not source.dataset.info]:
        yield from _about_other_tools(foreign[0], manifest, options)
    objects = manifest.targets.get(Objects.name)
    if isinstance(objects, Objects):
        yield from _about_objects(sources, objects, manifest, options)


def _about_other_tools(source: Source, manifest: Manifest, options: SourceOptions) -> Iterator[str]:
    manifest.doubts.extend(box_format_doubts(manifest, options))
    columns = list(manifest.loader.columns)
    if columns and not (manifest.has_targets or options.label_column):
        yield f"{source.path} has no label. If one of {some(columns, 20)} is, name it with --label-key."
    if manifest.is_filled(SPLIT).any() or options.pools_all_splits or options.split_column:
        return
    for name, values in manifest.few_values.items():
        if len({split_kind(value) for value in values} - {None}) > 1:
            raise UsageError(
                f"{source.path}: {name!r} seems to name splits, whose records would all join {DEFAULT_SPLIT}. "
                f"To keep to it, add {as_typed('--split-column', name)}. If it names none, add --split-column none."
            )


def _about_objects(
    sources: list[Source], objects: Objects, manifest: Manifest, options: SourceOptions
) -> Iterator[str]:
    if not options.object_masks and any(source.has_object_masks for source in sources):
        yield "Only some of the sources have a mask for each object, so no masks are stored."
    renumbered = [split for split in manifest.splits if split not in objects.splits_with_own_ids]
    if renumbered and any(SOURCE_ID in source.first.keys for source in sources):
        yield f"The source ids in {some(renumbered)} are not all different numbers below 2^24. They are renumbered."
    first = sources[0]
    if first.classes and objects.classes[1 : len(first.classes) + 1] == first.classes:
        yield f"The class ids of {first.path} are raised by one, since detectors take 0 for the background."
