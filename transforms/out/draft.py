"""The dataset that a job's shards would make: their names, its dataset.json, and its other small files."""

import dataclasses
import itertools

from ..errors import ConversionError
from ..format.classes import MOST_CLASSES
from ..format.dataset_json import DatasetInfo, ShardInfo, SplitInfo
from ..format.layouts import LAYOUTS
from ..format.listed_options import without_machine_paths
from ..format.names import DATASET_JSON, index_name, shard_name
from ..format.schema import Schema
from ..format.side_files import side_files
from ..format.tally import Extent, Tally
from ..manifest.plan import Plan
from ..targets import FEATURE_TARGETS
from . import DATASET_COPY, FINISHED_JOB, OWNED_FILES
from .contents import Contents
from .folder import compact_json
from .job import Job
from .ownership import check_room
from .staging import NamedShard


def name_shards(contents: Contents, job: Job) -> list[NamedShard]:
    """Return the shards in their order. Empty ones get no name, and the others are numbered."""
    shards = sorted(contents.shards, key=lambda shard: (shard.split, len(shard.key), shard.key))
    names = {}
    for split, of_split in itertools.groupby(shards, lambda shard: shard.split):
        filled = [shard for shard in of_split if shard.info.bytes]
        for number, shard in enumerate(filled):
            names[shard.key] = shard_name(split, number, len(filled), job.compression)
    taken = {*names.values(), *map(index_name, names.values())}
    return [NamedShard(each, names.get(each.key, ""), taken & {each.info.file, each.index_file}) for each in shards]


def small_files(contents: Contents, named: list[NamedShard], job: Job) -> dict[str, str]:
    """Return the text of dataset.json, of the files beside it, and of the state that later runs need."""
    shards: dict[str, list[ShardInfo]] = {}
    for shard, name, _ in named:
        if name:
            shards.setdefault(shard.split, []).append(dataclasses.replace(shard.info, file=name))
    dataset = _describe(shards, contents, job)
    texts = side_files(dataset)
    beside = {*texts, *(section.report for section in contents.sections)}
    check_room(job.out, dataset.splits, sorted(beside))

    names = [shard.file for shard in dataset.shards]
    indexes = [index_name(name) for name in names] if job.compression == "none" else []
    dataset = dataclasses.replace(dataset, files=sorted([*beside, *indexes]))
    dataset_json = dataset.to_text()
    state = {OWNED_FILES: compact_json(sorted({DATASET_JSON, *dataset.files, *names}))}
    if job.recipe:
        # Shards that were dealt out owe nothing to the plan, which no later run follows.
        recipe = dataclasses.replace(job.recipe, plan=Plan({}, None)) if job.dealing else job.recipe
        state[FINISHED_JOB] = compact_json(recipe.to_json())
    if dataset.updates:
        state[DATASET_COPY] = dataset_json
    return {**state, **texts, DATASET_JSON: dataset_json}


def _describe(shards: dict[str, list[ShardInfo]], contents: Contents, job: Job) -> DatasetInfo:
    """Describe the dataset that has these `shards` in each split. Its `files` are left empty."""
    tallies, total = contents.tallies, Tally()
    for split in shards:
        total.add(tallies[split])
    schema = _schema_as_written(job.schema, total)
    return DatasetInfo(
        path=job.out.root,
        layout=job.layout,
        schema=schema,
        splits={split: _describe_split(split, tallies[split], shards[split], schema) for split in shards},
        num_classes=_count_classes(schema, total),
        compression=job.compression,
        rejected=dict(sorted(contents.reasons.items())),
        changes=dict(sorted(total.changes.items())),
        options=without_machine_paths(job.recipe.options) if job.recipe else None,
        source=job.recipe.source if job.recipe else None,
        files=[],
        mask_pixels={split: tallies[split].pixels_by_class() for split in shards if tallies[split].mask_pixels},
        repairs=dict(sorted(total.repairs.items())),
        updates=job.recipe.updates if job.recipe else None,
        left_out=dict(sorted(contents.left_out.items())),
        keeps_geometry=LAYOUTS[job.layout].columns and (not job.plan or job.plan.keeps_geometry),
    )


def _schema_as_written(schema: Schema, total: Tally) -> Schema:
    """Fill in the dtypes and shapes that the records turned out to have, and drop the targets that none has."""
    features = {}
    for name, feature in schema.features.items():
        if extent := total.extents.get(name):
            scale = _scale_of(extent, total.extents["image"]) if feature.aligned else 0
            features[name] = dataclasses.replace(feature, dtype=extent.dtype, shape=extent.shape, scale=scale)
        elif name not in FEATURE_TARGETS:
            features[name] = feature
    return dataclasses.replace(schema, features=features)


def _scale_of(aligned: Extent, image: Extent) -> int:
    """Return the one factor between an aligned picture and its image, or 0 if records differ in that."""
    sides = ((aligned.least, image.least), (aligned.most, image.most), (aligned.total, image.total))
    factors = {own[side] / first[side] for own, first in sides for side in (0, 1)}
    return int(factors.pop()) if len(factors) == 1 else 0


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
