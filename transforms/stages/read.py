"""`ReadManifest`: from a source to samples that hold their files' bytes."""

import atexit
import shutil
import tempfile
from typing import Any

import apache_beam as beam

from .. import storage
from ..errors import UsageError
from ..manifest.build import Reading, read_manifest
from ..manifest.manifest import Manifest
from ..manifest.plan import Plan
from ..messages import warn
from ..options import ShardOptions, SourceOptions, WebOptions
from ..options.declaring import takes_options
from ..out import SPOOL
from ..out.job import Job
from ..sync.orders import pack_as_ordered
from ..sync.plan import UpdatePlan
from ..targets.label import check_label_digits
from ..write.batches import Batch
from ..write.grouping import pack_by_part, pieces_to_pack
from .load import DownloadFiles, ReadFiles
from .samples import one_by_one

_LOCAL_RUNNERS = ("apache_beam.runners.direct.", "imgshard.runners.")  # Their workers see the launcher's files.


class ReadManifest(beam.PTransform):
    """Reads any source that `convert` takes, and gives shuffled `Sample`s that hold their files' bytes."""

    @takes_options(SourceOptions, WebOptions)
    def __init__(
        self,
        source: Any,
        *,
        seed: int = 0,
        shuffle: bool = True,
        text: bool = False,
        objects: bool | None = None,
        check: bool = True,
        spool: str | None = None,
        job: Job | None = None,
        **options: Any,
    ) -> None:
        """The source is read at once, and refused as `convert` would refuse it.

        `check=False` takes a doubtful source as it is, for a DoFn that mends the rows itself.

        `text=True` reads a text for each image, as the fsns layout needs. `objects=True` reads a table's rows as
        boxes, and `objects=False` passes over the annotations in a folder. Annotations, and images that the source
        holds itself, are first written to the folder `spool`, which the workers must be able to see. `convert` passes
        its own manifest as `source`, and a `job`, which has the plan to follow and the finished parts to skip.
        """
        super().__init__()
        self._job = job
        self._has_shared_spool = bool(job or spool)
        self._spool = job.out.path(SPOOL) if job else storage.absolute(spool or _temporary_folder())
        if not isinstance(source, Manifest):
            web = WebOptions.picked_from(options)
            source_options = SourceOptions(
                seed=seed, **{key: each for key, each in options.items() if key not in vars(web)}
            )
            if objects is False and source_options.speaks_of_objects:
                raise UsageError("annotations, box_format and object_masks read objects. Leave out objects=False.")
            how = Reading(wants_text=text, wants_objects=objects, out=None, spool=self._spool, web=web, check=check)
            source = read_manifest(source, source_options, how)
            if check:
                check_label_digits(source.targets)
            for warning in source.warnings:
                warn(warning)
        self.manifest = source
        # Without a job, shards are formed only after writing. The plan then just orders the rows and shares them out.
        one_shard_each = dict.fromkeys(source.splits, 1)
        planned = job.plan if job else None
        self._plan = planned or Plan.cut(source.splits, one_shard_each, ShardOptions(seed=seed, shuffle=shuffle))

    def expand(self, begin: Any) -> beam.PCollection:
        if isinstance(self._plan, UpdatePlan):
            read_rows = beam.FlatMap(pack_as_ordered, self._job, self._spool)
        else:
            read_rows = beam.FlatMap(pack_by_part, self._plan, self._spool)
        manifest = self.manifest
        if not (self._has_shared_spool or type(begin.pipeline.runner).__module__.startswith(_LOCAL_RUNNERS)):
            manifest = manifest.detached()
        reader = DownloadFiles if manifest.loader.reads_web else ReadFiles
        read_files = beam.ParDo(reader(manifest.loader, self._plan, self._job)).with_output_types(Batch)
        batches = (
            begin
            | "Pieces" >> beam.Create(pieces_to_pack(manifest)).with_output_types(Any)
            | "ReadRows" >> read_rows.with_output_types(tuple[str, bytes])
            | "GroupIntoParts" >> beam.GroupByKey()
            | "ReadFiles" >> read_files
        )
        return batches if self._job else one_by_one(batches)


def _temporary_folder() -> str:
    folder = tempfile.mkdtemp(prefix="imgshard-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
