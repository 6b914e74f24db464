"""The Beam graph of `convert`: the six public stages, one after another."""

import dataclasses

import apache_beam as beam

from ..transforms.manifest.manifest import Manifest
from ..transforms.manifest.plan import Plan
from ..transforms.options.settings import Settings
from ..transforms.out.job import Job
from ..transforms.stages.images import DecodeImages, NormaliseChannels, ResizeImages, StepStage
from ..transforms.stages.prepare import PrepareSamples
from ..transforms.stages.read import ReadManifest
from ..transforms.stages.serialize import SerializeExamples
from ..transforms.stages.write import WriteDataset


def step_stages(manifest: Manifest, settings: Settings, plan: Plan | None) -> list[StepStage]:
    """List what happens to each sample between reading and writing. The trial does it with a draft of the plan."""
    decoding = dataclasses.replace(settings.decoding, mask_dtype=plan.mask_dtype) if plan else settings.decoding
    return [
        DecodeImages(verify=False, manifest=manifest, **vars(decoding)),
        NormaliseChannels(manifest=manifest, plan=plan, **vars(settings.channels)),
        *([PrepareSamples(manifest, settings, decoding, plan)] if settings.preparing.fans_out else []),
        ResizeImages(manifest=manifest, **vars(settings.resizing)),
        SerializeExamples(manifest=manifest, plan=plan, **vars(settings.records)),
    ]


def build(
    pipeline: beam.Pipeline, manifest: Manifest, settings: Settings, job: Job, guard: beam.DoFn | None = None
) -> None:
    """Add the whole conversion to `pipeline`. The batches pass through a `guard` before any work is done on them."""
    batches = pipeline | ReadManifest(manifest, job=job)
    if guard:
        batches |= "Guard" >> beam.ParDo(guard).with_output_types(batches.element_type)
    for stage in step_stages(manifest, settings, job.plan):
        batches |= stage
    batches | WriteDataset(job.out.root, job=job)
