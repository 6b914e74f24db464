"""A bucket in memory that takes conditions as S3 does, and a runner without Beam. Together they convert in 20 ms."""

import collections
import hashlib

from imgshard.conversion.graph import step_stages
from imgshard.runners.base import Runner
from imgshard.transforms.out.commit import commit
from imgshard.transforms.stages.commit import merged
from imgshard.transforms.stages.load import ReadFiles
from imgshard.transforms.stages.samples import step_batch
from imgshard.transforms.stages.sink import AsPlanned
from imgshard.transforms.stages.write import _assemble
from imgshard.transforms.storage.base import Stat
from imgshard.transforms.storage.buckets.client import BeyondTheEnd, Client, Download, KeyPage
from imgshard.transforms.sync.orders import pack_as_ordered
from imgshard.transforms.sync.plan import UpdatePlan
from imgshard.transforms.write.assemble import planned_shards
from imgshard.transforms.write.grouping import pack_by_part, pieces_to_pack


def _etag(data):
    return hashlib.md5(data).hexdigest()


class Bucket(Client):
    """A revision follows from the bytes. `before_request` gets the kind of each request, before that takes effect."""

    def __init__(self):
        self.files = {}
        self.takes_conditions = True
        self.before_request = lambda kind: None

    def retrying(self, request, where, *arguments):
        self.before_request(request.__name__)
        return request(where, *arguments)

    def _bytes(self, where):
        if where.key not in self.files:
            raise FileNotFoundError(2, "No such file", str(where))
        return self.files[where.key]

    def _require(self, where, revision):
        present = _etag(self.files[where.key]) if where.key in self.files else None
        if self.takes_conditions and present != revision:
            raise FileExistsError(17, "Precondition failed", str(where))

    def get(self, where, start, end):
        data = self._bytes(where)
        if start and start >= len(data):
            raise BeyondTheEnd
        return Download(self.head(where), start, _etag(data), iter([data[start:end]]), lambda: None)

    def head(self, where):
        data = self._bytes(where)
        return Stat(len(data), _etag(data))

    def list_page(self, where, is_deep, token, limit):
        rests = [key.removeprefix(where.key) for key in self.files if key.startswith(where.key)]
        if not is_deep:
            rests = {"".join(rest.partition("/")[:2]) for rest in rests}
        return KeyPage(sorted(where.key + rest for rest in rests), None)

    def put(self, where, data):
        self.files[where.key] = data

    def put_if(self, where, data, revision):
        self._require(where, revision)
        self.put(where, data)

    def start_upload(self, where):
        raise NotImplementedError

    def copy(self, source, target):
        self.put(target, self._bytes(source))

    def delete(self, where):
        self.files.pop(where.key, None)

    def delete_if(self, where, revision):
        self._require(where, revision)
        self.delete(where)


class WithoutBeam(Runner):
    """It takes the steps of the graph one after another."""

    workers = 1

    def pipeline(self, job, stack):
        raise NotImplementedError

    def for_reading(self, sections):
        return None

    def run(self, manifest, settings, job, progress):
        packs = collections.defaultdict(list)
        for rows in pieces_to_pack(manifest):
            is_update = isinstance(job.plan, UpdatePlan)
            for part, pack in pack_as_ordered(rows, job, "") if is_update else pack_by_part(rows, job.plan, ""):
                packs[part].append(pack)
        steps = [stage.step(manifest) for stage in step_stages(manifest, settings, job.plan)]
        reader = ReadFiles(manifest.loader, job.plan, job)
        writer = AsPlanned(job)
        reader.setup()
        reader.start_bundle()
        for group in packs.items():
            batches = reader.process(group)
            for step in steps:
                batches = [result for batch in batches for result in step_batch(step, batch)]
            for batch in batches:
                list(writer.process(batch))
        found = [element for shard in planned_shards(job.plan) for element in _assemble((0, [shard]), job)]
        commit(merged(found, job), job.new_swap(), job)
