"""Records as plain Python values, and work on many shards at once."""

import io
import multiprocessing
import os
import signal
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

import numpy as np
from PIL import Image

from ..machine import can_fork, end_with_parent, usable_cores
from ..reader.shards import ShardFile
from ..transforms.errors import DatasetError
from ..transforms.format import framing, protos
from ..transforms.format.fields import BARE, Field, Values
from ..transforms.format.image_fields import ImageFile

_NAME_KEYS = ("image/class/text", "image/object/class/text")


def read(fields: list[Field], record: bytes) -> Values:
    """Raises ValueError for a record that TensorFlow could not parse with these fields."""
    keys = {key: spec for field in fields for key, spec in field.keys.items()}
    if BARE in keys:
        return fields[0].read({BARE: [record]})
    example = protos.parse_example(record)
    stored = {key: values for key, (_, values) in example.items()}
    for key, spec in keys.items():
        kind, values = example.get(key, (spec.kind, []))
        wanted = spec.shape[0] if spec.shape else 1
        if kind != spec.kind or wanted not in (None, len(values)):
            found = f"{len(values)} {kind} values" if key in example else "nothing"
            raise ValueError(f"it has {found} under {key!r}, where {wanted or 'some'} {spec.kind} should be")
        stored[key] = values
    return {name: value for field in fields for name, value in field.read(stored).items()}


def each(shards: Iterable[ShardFile], fields: list[Field]) -> Iterator[Values]:
    """Raises DatasetError at the first fault."""
    for shard in shards:
        for number, record in enumerate(framing.records(shard.path, shard.compression)):
            try:
                yield read(fields, record)
            except ValueError as error:
                raise DatasetError(f"{shard.path}, record {number}: {error}. Run imgshard verify for more.") from error


def as_text(value: Any) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def class_names(values: Values, classes: list[str] | None) -> list[str]:
    """Empty unless the label is a class or several."""
    if "unpadded_label" in values or "label" not in values:
        return []
    labels = np.asarray(values["label"])
    if labels.dtype.kind not in "iS" or labels.ndim > 1:
        return []
    ids = labels.ravel().tolist()
    if classes and labels.dtype.kind == "i":
        return [classes[id] if 0 <= id < len(classes) else str(id) for id in ids]
    stated: list[Any] = next((np.ravel(values[key]).tolist() for key in _NAME_KEYS if key in values), [])
    return list(map(as_text, stated if len(stated) == len(ids) else ids))


def image_size(image: Any) -> tuple[int, ...] | None:
    """Height and width, without decoding."""
    if not isinstance(image, ImageFile):
        return None if image is None or image.ndim < 2 else image.shape[:2]
    if image.shape[0] and image.shape[1]:
        return image.shape[0], image.shape[1]
    try:
        with Image.open(io.BytesIO(image.data), formats=("JPEG", "PNG", "GIF", "BMP", "WEBP")) as opened:
            return opened.height, opened.width
    except Exception:  # Damage is for verify to report.
        return None


def in_parallel(action: Callable[..., Any], tasks: list[tuple[Any, ...]]) -> Generator[Any, None, None]:
    """Results in order, from every core."""
    cores = min(usable_cores(), len(tasks))
    if cores < 2:
        yield from (action(*task) for task in tasks)
        return
    pool: Executor = ThreadPoolExecutor(cores)  # The decoders release the GIL.
    if can_fork():
        pool = ProcessPoolExecutor(cores, multiprocessing.get_context("fork"), _start_worker, (os.getpid(),))
    try:
        yield from pool.map(action, *zip(*tasks, strict=True))
    except KeyboardInterrupt:
        for child in multiprocessing.active_children() if isinstance(pool, ProcessPoolExecutor) else ():
            child.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with_parent(parent)
