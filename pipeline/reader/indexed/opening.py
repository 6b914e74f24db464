"""`open`: a dataset as a sequence of samples."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ...transforms.errors import UsageError
from ..datasets import open_dataset
from ..request import SampleOptions
from ..versions import with_versions
from .cache import SampleCache
from .dataset import IndexedDataset
from .numbered import NumberedRecords, check_not_compressed
from .samples import SampleMaker


def open(
    path: Any,
    split: str | Sequence[str] | None = None,
    *,
    size: Any = None,
    fit: str = "stretch",
    crop_fraction: float | None = None,
    method: str = "bilinear",
    antialias: bool = True,
    dtype: Any = None,
    mean: Any = None,
    std: Any = None,
    channels_first: bool = False,
    as_supervised: bool = False,
    box_format: str | None = None,
    mask_fill: int | None = None,
    flip_pairs: Iterable[Sequence[str | int]] | None = None,
    geometry: bool = False,
    decode: bool = True,
    transform: Callable[[Any], Any] | None = None,
    shape: Any = None,
    stored_dtype: Any = None,
    label_key: str | None = None,
    image_key: str | None = None,
) -> IndexedDataset:
    """Return the records at `path` as a sequence of dicts of numpy values. It needs neither TensorFlow nor Beam.

    The result is a PyTorch map-style dataset and a Grain source, and its `batches` is a whole training loader.
    `channels_first` gives the image, its mask and its aligned pictures as channels x height x width.
    `transform` is called with each sample's dict once all else is done to it, and returns the sample.
    With `decode=False`, a picture or a mask that is stored as a file is given as that file's bytes.
    The other arguments are those of `load`, but that resizing is always antialiased. `flip_pairs` is for `batches`.
    """
    if fit == "random-crop":
        raise UsageError('open gives the same sample every time. Give fit="random-crop" to its batches method.')
    options = SampleOptions(
        size=size,
        fit=fit,
        crop_fraction=crop_fraction,
        method=method,
        antialias=antialias,
        dtype=dtype,
        mean=mean,
        std=std,
        channels_first=channels_first,
        as_supervised=as_supervised,
        box_format=box_format,
        mask_fill=mask_fill,
        flip_pairs=list(flip_pairs) if isinstance(flip_pairs, Iterator) else flip_pairs,
        transform=transform,
        geometry=geometry,
        decode=decode,
    )
    dataset = open_dataset(path, shape, stored_dtype, dtype, label_key=label_key, image_key=image_key)
    splits = dataset.choose(split)
    shards = with_versions(dataset.shards_of(splits))
    check_not_compressed(shards)
    # A wrong argument is refused before the records are counted.
    SampleMaker(dataset.contents_to_read(splits), options).request.check_mask_fill(batches_all=False)
    if any(shard.sha256 for shard in shards):
        _ = dataset.classes  # A commit may replace their list. Another tool's are found only if they are asked for.
    records = NumberedRecords(shards)
    return IndexedDataset(dataset, splits, options, records, range(len(records)), SampleCache())
