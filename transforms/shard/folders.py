"""The names in OUT."""

import re
from dataclasses import dataclass
from typing import Any

from .. import storage
from ..errors import ConversionError

METADATA, REJECTED, INDEX, STATE = "dataset.json", "rejected.csv", "index", ".imgshard"
LABELS, TFDS_INFO, TFDS_FEATURES = "labels.txt", "dataset_info.json", "features.json"

SHARD_NAME = re.compile(r"[^/\\]+-\d{5,}-of-\d{5,}\.tfrecord(\.gz)?")
_SIDE_FILE = re.compile(r"[\w.-]+\.(json|txt|csv)|index/[^/\\]+\.idx")
_STATE_FILE = re.compile(r"\.imgshard/((work|done|work/commit)/)?\w[^/\\]*")


def shard_name(split: str, number: int, count: int, compression: str) -> str:
    return f"{split}-{number:05d}-of-{count:05d}.tfrecord{'.gz' * (compression == 'gzip')}"


def index_name(shard: str) -> str:
    return f"{INDEX}/{shard.removesuffix('.tfrecord')}.idx"


def is_ours(name: object) -> bool:
    """Whether imgshard could have written a file of this name. No such name leads out of OUT."""
    return isinstance(name, str) and any(form.fullmatch(name) for form in (SHARD_NAME, _SIDE_FILE, _STATE_FILE))


@dataclass(frozen=True)
class Folders:
    """OUT, and the state below it.

    .imgshard/work/          the unfinished run: its job.json, pieces and shards, each with a receipt
    .imgshard/done/          the finished dataset's job.json and shard receipts, for repairs
    .imgshard/spool/         images that the source held itself
    .imgshard/journal.json   a commit that has begun
    """

    out: str

    WORK = f"{STATE}/work"
    DONE = f"{STATE}/done"
    JOURNAL = f"{STATE}/journal.json"

    @property
    def store(self) -> storage.Store:
        return storage.store(self.out)

    @property
    def work(self) -> str:
        return f"{self.out}/{self.WORK}"

    @property
    def spool(self) -> str:
        return f"{self.out}/{STATE}/spool"

    def state(self, name: str) -> Any:
        """A JSON file below .imgshard. None if it is missing, or was cut short by a power failure."""
        try:
            return self.store.read_json(self.path(name))
        except ValueError:
            return None

    def path(self, name: str) -> str:
        """Every name that is read from a file passes through here before it is written to or deleted."""
        if not is_ours(name):
            raise ConversionError(f"{self.out}/{STATE} names the file {name!r}. Delete {STATE}, and run again.")
        return f"{self.out}/{name}"
