"""Pillow in litdata's `optimize`.  with_litdata.py MANIFEST OUT SIDE"""

import functools
import os
import sys

from litdata import optimize
from with_pillow import prepared, read_rows


def sample(number: int, rows: list[tuple[str, int]], side: int) -> tuple[bytes, int]:
    path, label = rows[number]
    data, _, _ = prepared(path, side)
    return data, label


if __name__ == "__main__":
    rows, out, side = read_rows(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    optimize(
        functools.partial(sample, rows=rows, side=side),
        inputs=list(range(len(rows))),  # Given paths, it would first look at every file.
        output_dir=out,
        chunk_bytes="128MB",
        num_workers=len(os.sched_getaffinity(0)),
        start_method="fork",  # Or each worker would import PyTorch again.
    )
