"""The names of the files that make up a dataset, and of the gaps among its classes."""

import re

DATASET_JSON = "dataset.json"
REJECTED_CSV = "rejected.csv"
DROPPED_CSV = "dropped_boxes.csv"
LABELS_TXT = "labels.txt"
LABEL_MAP = "label_map.pbtxt"
TFDS_INFO = "dataset_info.json"
TFDS_FEATURES = "features.json"
INDEX_FOLDER = "index"
STATE_FOLDER = ".imgshard"  # What the writer keeps, to resume and to repair.

SHARD_NAME = re.compile(r"[^/\\]+-\d{5,}-of-\d{5,}\.tfrecord(\.gz)?")


def shard_name(split: str, number: int, count: int, compression: str) -> str:
    """Return the name of one of the `count` shards of `split`."""
    ending = ".tfrecord.gz" if compression == "gzip" else ".tfrecord"
    digits = max(5, len(str(count)))  # As TFDS counts them.
    return f"{split}-{number:0{digits}d}-of-{count:0{digits}d}{ending}"


def unused_class(id: int) -> str:
    """Return the name of an id that no class has."""
    return f"unused_{id}"


def index_name(shard: str) -> str:
    """Return the name of the index of the shard called `shard`."""
    return f"{INDEX_FOLDER}/{shard.removesuffix('.tfrecord')}.idx"


# Readers give these names to things of their own, so no column or aligned picture gets one.
TAKEN_NAMES = frozenset(
    ("image", "filename", "image_shape", "img_shape", "label", "label_text", "unpadded_label", "mask")
)
