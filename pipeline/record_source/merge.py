"""All the sources together: whether they go with one another, and the manifest of their records."""

import dataclasses
from collections.abc import Callable, Iterator

from ..reader.foreign.split_names import NO_SPLIT
from ..reader.opened import Dataset
from ..transforms.errors import UsageError
from ..transforms.format.boxes import BoxFormat
from ..transforms.format.layouts import LAYOUTS
from ..transforms.format.splits import DEFAULT_SPLIT
from ..transforms.manifest.build import SelfDescribing
from ..transforms.manifest.manifest import Manifest
from ..transforms.options import SourceOptions
from ..transforms.sources.rows import Slice
from ..transforms.targets.cells import CellType
from .contents import RowContents
from .doubts import merge_warnings
from .labels import merge_labels
from .slices import Pictures, RowMaker, ShardSlice
from .source import Source


class Merge(SelfDescribing):
    """Opened sources. One alone is a merge too. `layout` is the one that is asked for, or else the first source's."""

    def __init__(self, datasets: list[Dataset], options: SourceOptions, layout: str | None) -> None:
        self.sources = [Source.of(dataset, options, layout) for dataset in datasets]
        self.layout = LAYOUTS[layout or _own_layout(self.sources[0])]
        self._contents = [contents for source in self.sources for contents in source.splits.values()]

    def pictures(self, source: Source) -> Pictures:
        """Return what tells the pictures of `source` from arrays."""
        options = (source.dataset.info and source.dataset.info.options) or {}
        are_required = self.layout.dtypes is not None
        return Pictures(are_required, options.get("channels") == 4, options.get("dtype") == "float32")

    def slices(
        self, options: SourceOptions, wants_text: bool, wants_objects: bool | None
    ) -> tuple[list[Slice], SourceOptions]:
        self._check_objects(wants_objects)
        self._check_alike("masks", "--mask-column none", lambda contents: bool(contents.mask), options)
        sources = self.sources
        if not wants_text:
            self._check_alike("labels", "--label-column none", lambda contents: bool(contents.label), options)
            sources, options = merge_labels(sources, options)
        if all(source.has_object_masks for source in sources):
            options = dataclasses.replace(options, object_masks=True)

        if aligned := self._aligned():
            options = dataclasses.replace(options, aligned=aligned)

        columns, dropped = self._merged_columns()
        slices = [each for source in sources for each in self._slices(source, columns, dropped, options, wants_text)]
        return slices, options

    def amend(self, manifest: Manifest, options: SourceOptions) -> Manifest:
        columns, dropped = self._merged_columns()
        types = {name: columns.get(name, guessed) for name, guessed in manifest.loader.columns.items()}
        manifest.warnings.extend(dict.fromkeys(merge_warnings(self.sources, manifest, options, dropped)))
        return dataclasses.replace(manifest, loader=dataclasses.replace(manifest.loader, columns=types))

    def _aligned(self) -> list[str]:
        """Return the --with that keeps the sources' aligned pictures."""
        first, *others = self._contents
        for contents in others:
            if contents.aligned != first.aligned:
                raise UsageError(
                    f"{first.found.path} and {contents.found.path} have other aligned pictures. Convert them apart."
                )
        if first.aligned and not (self.layout.holds("aligned") and self.layout.columns):
            raise UsageError(f"The {self.layout.name} layout has no room for {min(first.aligned)!r}. Use another.")
        return [f"{name}={name}:{kind}" for name, kind in first.aligned.items()]

    def _check_objects(self, wants_objects: bool | None) -> None:
        having = [source for source in self.sources if any(each.has_objects for each in source.splits.values())]
        lacking = [source for source in self.sources if source not in having]
        way_out = "To keep only the pictures, add --layout encoded --label-column none."
        if having and wants_objects is False:
            raise UsageError(f"{having[0].path} holds objects, which only --layout detection stores. {way_out}")
        if lacking and having:
            raise UsageError(f"{having[0].path} holds objects, and {lacking[0].path} none. {way_out}")
        if lacking and wants_objects:
            raise UsageError(f"{lacking[0].path} holds no objects, which --layout detection needs. Use another layout.")
        shapes = {_keypoints(source): source for source in self.sources if _keypoints(source)}
        if len(shapes) > 1:
            one, other, *_ = shapes.values()
            raise UsageError(f"The objects of {one.path} and of {other.path} have other keypoints. Convert them apart.")
        flips = {_flip_idx(source): source for source in self.sources if _flip_idx(source)}
        if len(flips) > 1:
            one, other, *_ = flips.values()
            raise UsageError(f"{one.path} and {other.path} flip their keypoints differently. Convert them apart.")

    def _check_alike(self, what: str, way_out: str, has: Callable[[RowContents], bool], options: SourceOptions) -> None:
        """Refuse to fill one split with records of which only some have a target, as the others would be rejected."""
        first_with: dict[tuple[str, bool], str] = {}
        for source in self.sources:
            for split, contents in source.splits.items():
                home = "" if options.pools_all_splits else _split_name(split)
                first_with.setdefault((home, has(contents)), f"the split {split} of {source.path}")
                if (home, True) in first_with and (home, False) in first_with:
                    raise UsageError(
                        f"There are {what} in {first_with[home, True]}, and none in {first_with[home, False]}, so "
                        f"they cannot share a split. Name only some shards, as in 'DATASET/train-*', or add {way_out}."
                    )

    def _merged_columns(self) -> tuple[dict[str, CellType], set[str]]:
        """Return the types that the sources agree on, and the columns that cannot be kept. The rest are guessed."""
        agreed, dropped = {}, set()
        for name in dict.fromkeys(name for contents in self._contents for name in contents.columns):
            types = {contents.columns[name] for contents in self._contents if name in contents.columns}
            has_gaps = any(name not in contents.columns for contents in self._contents)
            kinds = {type.kind for type in types}
            if kinds == {"text", "bytes"} and not any(type.many for type in types):
                agreed[name] = CellType("bytes")
            elif ("array" in kinds and has_gaps) or (kinds & {"array", "bytes"} and len(types) > 1):
                dropped.add(name)
            elif len(types) == 1 and not (has_gaps and types == {CellType("int")}):
                agreed[name] = types.pop()
        return agreed, dropped

    def _slices(
        self, source: Source, columns: dict[str, CellType], dropped: set[str], options: SourceOptions, wants_text: bool
    ) -> Iterator[Slice]:
        all_splits = {_split_name(split) for each in self.sources for split in each.dataset.splits}
        names_splits = all_splits != {DEFAULT_SPLIT} and options.split_column != "none"
        form = self._form()
        keypoint_names = next(filter(None, map(_keypoint_names, self.sources)), None)
        flip_idx = next(filter(None, map(_flip_idx, self.sources)), None)
        for split, shards in source.dataset.splits.items():
            contents = source.splits.get(split, source.first)  # The reader may have found no sound record in it.
            kept = {name: columns.get(name, type) for name, type in contents.columns.items() if name not in dropped}
            maker = RowMaker(
                contents=contents,
                split=_split_name(split) if names_splits else None,
                classes=source.classes,
                pictures=self.pictures(source),
                columns=kept,
                has_label_lists=any(each.label_type and each.label_type.many for each in self._contents),
                wants_text=wants_text,
                with_moves=any(each.dataset.info and each.dataset.info.keeps_geometry for each in self.sources),
                with_widths=wants_text and any(each.is_spelt for each in self._contents),
                with_object_masks=options.object_masks,
                boxes_in_pixels=bool(options.box_format and not BoxFormat.named(options.box_format).is_relative),
            )
            for shard in shards:
                slice = ShardSlice(shard, maker, source.path, form)
                slice.keypoint_names, slice.flip_idx = keypoint_names, flip_idx
                yield slice

    def _form(self) -> str:
        first = self.sources[0]
        if len(self.sources) > 1:
            return f"{len(self.sources)} sets of records, to be merged"
        return f"a dataset in the {first.layout} layout" if first.dataset.info else "another tool's TFRecords"


def _own_layout(source: Source) -> str:
    """Return the source's layout, or the nearest of ours."""
    contents = source.first
    if contents.has_objects:
        return "detection"
    if source.layout in LAYOUTS and source.layout != "detection":
        return source.layout
    return "encoded" if contents.holds_files else "tensor-example"


def _split_name(split: str) -> str:
    return DEFAULT_SPLIT if split == NO_SPLIT else split


def _keypoint_names(source: Source) -> tuple[str, ...] | None:
    return source.dataset.info.schema.keypoint_names if source.dataset.info else None


def _flip_idx(source: Source) -> tuple[int, ...] | None:
    return source.dataset.info.schema.flip_idx if source.dataset.info else None


def _keypoints(source: Source) -> tuple[object, ...] | None:
    """Return what must be equal for two of our datasets to mean the same by their keypoints."""
    info = source.dataset.info
    if not info or "keypoints" not in info.features or not source.first.has_objects:
        return None
    return info.features["keypoints"].shape, _keypoint_names(source)
