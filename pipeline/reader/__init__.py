"""Reading records back, with TensorFlow or as numpy arrays. Nothing here imports Beam."""

from .datasets import info
from .tf.loading import load
from .tf.parsing import (
    parse_detection,
    parse_encoded,
    parse_fsns,
    parse_raw,
    parse_tensor,
    parse_tensor_example,
    parser,
)
from .tf.tensors import ids_to_text, reshape, resize, resize_shorter_side

__all__ = [
    "ids_to_text",
    "info",
    "load",
    "parse_detection",
    "parse_encoded",
    "parse_fsns",
    "parse_raw",
    "parse_tensor",
    "parse_tensor_example",
    "parser",
    "reshape",
    "resize",
    "resize_shorter_side",
]
