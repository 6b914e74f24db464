"""From the tallies of a job to its dataset.json."""

import collections
import dataclasses

from ..errors import ConversionError
from ..format.classes import MOST_CLASSES
from ..format.dataset_json import DatasetInfo, ShardInfo, SplitInfo
from ..format.listed_options import without_machine_paths
from ..format.rejections import Rejection
from ..format.schema import Feature, Schema
from ..format.tally import Tally
from ..targets import FEATURE_TARGETS
from .job import Job


def describe(
    shards: dict[str, list[ShardInfo]], tallies: dict[str, Tally], rejections: list[Rejection], job: Job
) -> DatasetInfo:
    """Describe the dataset that has these `shards` and `tallies` in each split. Its `files` are left empty."""
    total = Tally()
    for split in shards:
        total.add(tallies[split])
    schema = _schema_as_written(job.schema, total)
    reasons = collections.Counter(rejection.reason for rejection in rejections)
    return DatasetInfo(
        path=job.out.root,
        layout=job.layout,
        schema=schema,
        splits={split: _describe_split(split, tallies[split], shards[split], schema) for split in shards},
        num_classes=_count_classes(schema, total),
        compression=job.compression,
        rejected=dict(sorted(reasons.items())),
        changes=dict(sorted(total.changes.items())),
        options=without_machine_paths(job.recipe.options) if job.recipe else None,
        source=job.recipe.source if job.recipe else None,
        files=[],
        mask_pixels={split: tallies[split].pixels_by_class() for split in shards if tallies[split].mask_pixels},
        repairs=dict(sorted(total.repairs.items())),
        updates=job.recipe.updates if job.recipe else None,
    )


def _schema_as_written(schema: Schema, total: Tally) -> Schema:
    """Fill in the dtypes and shapes that the records turned out to have, and drop the targets that none has."""
    features = {}
    for name, feature in schema.features.items():
        if extent := total.extents.get(name):
            features[name] = Feature(extent.dtype, extent.shape, feature.array)
        elif name not in FEATURE_TARGETS:
            features[name] = feature
    return dataclasses.replace(schema, features=features)


def _count_classes(schema: Schema, total: Tally) -> int | None:
    if names := schema.classes or schema.charset:
        return len(names)
    ids = total.classes
    if ids and min(ids) >= 0 and max(ids) <= MOST_CLASSES:
        return max(ids) + 1
    return None


def _describe_split(name: str, tally: Tally, shards: list[ShardInfo], schema: Schema) -> SplitInfo:
    lacks = []
    for target in FEATURE_TARGETS:
        if target not in schema.features:
            continue
        if target not in tally.extents:
            lacks.append(target)
        elif tally.extents[target].count != tally.records:
            raise ConversionError(
                f"Only some samples of the split {name} have a {target}. Give one to all, or to none."
            )
    class_counts = {}
    for id, count in sorted(tally.classes.items()):
        class_counts[schema.classes[id] if schema.classes else str(id)] = count
    return SplitInfo(tally.records, shards, lacks, class_counts, tally.extents["image"].side_statistics())
