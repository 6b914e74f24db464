"""Making sources that change, and judging an updated dataset by a fresh conversion."""

import collections
import json
import shutil
from pathlib import Path

import imgshard

from helpers import checksums, convert, picture, records, write

NOTHING = {"added": 0, "removed": 0, "relabelled": 0, "changed": 0, "moved": 0}


def listed(rows):
    """Write the manifest of `rows`, which are dicts with the same keys, and any picture that is not there yet."""
    for row in rows:
        if not Path("in", row["path"]).exists():
            picture(f"in/{row['path']}", int(Path(row["path"]).stem), height=12 + len(row["path"]))
    lines = [rows[0].keys(), *(map(str, row.values()) for row in rows)]
    return write("in/list.csv", "".join(",".join(line) + "\n" for line in lines))


def some_rows(count, first=0, **more):
    return [{"path": f"{i}.png", "label": ("cat", "owl")[i % 2], **more} for i in range(first, first + count)]


def sync(rows, **options):
    return convert(listed(rows), sync=True, **options)


def assert_as_fresh(source="in/list.csv", **options):
    """OUT has the records, the figures and the reports of a conversion with its classes, and is sound."""
    info = imgshard.info("out")
    same_ids = {"charset": "out/charset.txt"} if info.charset else {"classes": info.classes}
    shutil.rmtree("fresh", ignore_errors=True)
    fresh = convert(source, "fresh", **{"max_rejected": "100%", **same_ids, **options})
    assert info.counts == fresh.splits
    for split in fresh.splits:
        assert collections.Counter(records("out", split)) == collections.Counter(records("fresh", split))
    assert figures("out") == figures("fresh")
    assert reports("out") == reports("fresh")
    assert imgshard.verify("out").ok


def figures(out):
    document = json.loads(Path(out, "dataset.json").read_text())
    for split in document["splits"].values():
        del split["shards"]
    return {
        key: value for key, value in document.items() if key not in ("options", "files", "updates", "keeps_geometry")
    }


def reports(out):
    about_shards = ("dataset.json", "dataset_info.json")
    files = checksums(out).items()
    return {name: sum for name, sum in files if "-of-" not in name and name not in about_shards}


def file_versions():
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in Path("out").rglob("*") if path.is_file()}
