"""Fields and layouts: samples to record bytes, and back."""

# Each is a file in layouts/. They are listed here because `--help` must not wait for numpy, which those files import.
LAYOUT_NAMES = ("encoded", "raw", "tensor", "tensor-example", "fsns")
