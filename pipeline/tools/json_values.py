"""A record's values as JSON."""

import base64
import math
from typing import Any

import numpy as np


def as_json(value: Any) -> Any:
    """Return a value as JSON can hold it. Bytes that are not text become base64."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list):
        return list(map(as_json, value))
    if isinstance(value, complex):
        return str(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return base64.b64encode(value).decode()
    return value
