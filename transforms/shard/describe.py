"""From the tallies of a run to its dataset.json."""

import collections
import dataclasses

from ..errors import ConversionError
from ..manifest.classes import MOST_CLASSES
from ..record.schema import Feature, Schema
from ..sample import Rejection
from .job import Destination
from .metadata import DatasetInfo, ShardInfo, SplitInfo
from .tally import Extent, Tally


def describe(
    splits: dict[str, tuple[Tally, list[ShardInfo]]], rejections: list[Rejection], to: Destination
) -> DatasetInfo:
    total = Tally()
    for tally, _ in splits.values():
        total.add(tally)
    features = {}
    for name, feature in to.schema.features.items():
        if extent := total.extents.get(name):
            shape = tuple(low if low == high else None for low, high in zip(extent.least, extent.most, strict=True))
            features[name] = Feature(extent.dtype, shape, feature.array)
        elif name in to.schema.columns:
            features[name] = feature
    schema = dataclasses.replace(to.schema, features=features)

    num_classes = len(schema.classes or schema.charset or ()) or None
    if not num_classes and total.classes and min(total.classes) >= 0 and max(total.classes) <= MOST_CLASSES:
        num_classes = max(total.classes) + 1
    identity = to.job.identity if to.job else {}
    return DatasetInfo(
        to.folders.out,
        to.layout,
        schema,
        {name: _split(name, tally, shards, schema) for name, (tally, shards) in splits.items()},
        num_classes,
        to.compression,
        dict(sorted(collections.Counter(rejection.reason for rejection in rejections).items())),
        dict(sorted(total.changes.items())),
        identity.get("options"),
        identity.get("source"),
        files=[],
    )


def _split(name: str, tally: Tally, shards: list[ShardInfo], schema: Schema) -> SplitInfo:
    targets: list[str] = [target for target in ("label", "mask") if target in schema.features]
    for target in targets:
        if target in tally.extents and tally.extents[target].count != tally.records:
            raise ConversionError(
                f"Only some samples of the split {name} have a {target}. Give one to all, or to none."
            )
    counts = {schema.classes[id] if schema.classes else str(id): n for id, n in sorted(tally.classes.items())}
    lacks = [target for target in targets if target not in tally.extents]
    return SplitInfo(tally.records, shards, lacks, counts, side_statistics(tally.extents["image"]))


def side_statistics(image: Extent) -> dict[str, dict[str, float]]:
    sides = zip(("height", "width"), image.least, image.total, image.most, strict=False)
    return {side: {"min": low, "mean": round(total / image.count, 2), "max": high} for side, low, total, high in sides}
