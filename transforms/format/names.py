"""The names of the files that make up a dataset."""

import re

DATASET_JSON = "dataset.json"
REJECTED_CSV = "rejected.csv"
LABELS_TXT = "labels.txt"
TFDS_INFO = "dataset_info.json"
TFDS_FEATURES = "features.json"
INDEX_FOLDER = "index"
STATE_FOLDER = ".imgshard"  # What the writer keeps, to resume and to repair.

SHARD_NAME = re.compile(r"[^/\\]+-\d{5,}-of-\d{5,}\.tfrecord(\.gz)?")


def shard_name(split: str, number: int, count: int, compression: str) -> str:
    """Return the name of one of the `count` shards of `split`."""
    ending = ".tfrecord.gz" if compression == "gzip" else ".tfrecord"
    return f"{split}-{number:05d}-of-{count:05d}{ending}"


def index_name(shard: str) -> str:
    """Return the name of the index of the shard called `shard`."""
    return f"{INDEX_FOLDER}/{shard.removesuffix('.tfrecord')}.idx"
