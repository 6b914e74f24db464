"""The Beam graph of `convert`: the public stages, one after another."""

import apache_beam as beam

from .options import Options
from .transforms import DecodeImages, NormaliseChannels, ReadManifest, ResizeImages, SerializeExamples, WriteDataset
from .transforms.manifest.survey import Survey
from .transforms.shard.job import Job


def build(pipeline: beam.Pipeline, survey: Survey, options: Options, job: Job) -> beam.PCollection:
    return (
        pipeline
        | ReadManifest(survey, job=job)
        | DecodeImages(verify=False, **{**vars(options.decoding), "mask_dtype": job.plan.mask_dtype})
        | NormaliseChannels(**vars(options.colour))
        | ResizeImages(**vars(options.frame))
        | SerializeExamples(**vars(options.writing))
        | WriteDataset(job.folders.out, **vars(options.sharding))
    )
