"""What is on disk, and so what the writer and the reader share: layouts, fields, framing, index and dataset.json."""

# Each is a file in layouts/. They are listed here because `--help` must not wait for numpy, which those files import.
LAYOUT_NAMES = ("encoded", "raw", "tensor", "tensor-example", "fsns", "detection")
