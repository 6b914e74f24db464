"""img2dataset, with all that it can leave out left out.  with_img2dataset.py MANIFEST OUT SIDE [THREADS]

The manifest has paths or web addresses. Local files have no latency for more than one thread to hide.
"""

import csv
import os
import sys

from img2dataset import download

if __name__ == "__main__":
    manifest, out, side = sys.argv[1], sys.argv[2], int(sys.argv[3])
    os.makedirs(out)
    with open(manifest) as source, open(f"{out}/urls.csv", "w", newline="") as target:
        rows = [(path if "://" in path else f"file://{path}", label) for path, label in list(csv.reader(source))[1:]]
        csv.writer(target).writerows([("url", "label"), *rows])
    cores = len(os.sched_getaffinity(0))
    download(
        f"{out}/urls.csv",
        input_format="csv",
        save_additional_columns=["label"],
        output_folder=out,
        output_format="tfrecord",
        image_size=side,
        resize_mode="keep_ratio",
        encode_quality=90,
        processes_count=cores,
        thread_count=int(sys.argv[4]) if sys.argv[4:] else 1,
        number_sample_per_shard=-(-len(rows) // cores),
        compute_hash=None,
        extract_exif=False,
    )
