"""The dataset that `open` returns."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ...machine import usable_cores
from ...transforms.checks import parse_int, suggestion
from ...transforms.errors import UsageError
from ...transforms.format.schema import Feature
from ...transforms.messages import some
from ..decoding import as_numpy, numpy_type
from ..opened import Dataset
from ..records import RecordReader
from ..request import SampleOptions
from .batch_maker import BatchMaker
from .batches import Batches
from .cache import SampleCache
from .epochs import Epoch, EpochCounter, EpochOrder, Schedule
from .numbered import NumberedRecords
from .samples import SampleMaker
from .selection import Numbers, number_at, places_among, take

_PICTURES = ("image", "mask", "masks")
_NO_LABEL = -1  # Beside a list of class names.


class IndexedDataset:
    """Samples by their numbers. `imgshard.open` makes it. Threads may share it, and it survives fork and pickle."""

    def __init__(
        self,
        dataset: Dataset,
        splits: list[str],
        options: SampleOptions,
        records: NumberedRecords,
        numbers: Numbers,
        cache: SampleCache,
    ) -> None:
        self._dataset = dataset
        self._contents = dataset.contents(*splits)
        self._options = options
        self._records = records
        self._numbers = numbers
        self._cache = cache
        self._maker = SampleMaker(self._contents, options)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (
            self._dataset,
            self._contents.splits,
            self._options,
            self._records,
            self._numbers,
            self._cache,
        )

    def __repr__(self) -> str:
        # Grain compares this text to tell whether a checkpoint is of the same source.
        text = f"imgshard.open({self._contents.path!r}, {self._contents.splits})"
        if isinstance(self._numbers, np.ndarray):
            text += f", selection {hashlib.sha256(self._numbers.tobytes()).hexdigest()[:12]}"
        elif self._numbers != range(len(self._records)):
            text += f", selection {self._numbers}"
        return f"<{len(self):,} samples of {text}>"

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        """Return one sample. A slice or a list gives a dataset, as `select` does."""
        if isinstance(index, slice) or np.ndim(index):
            return self.select(index)
        number = number_at(self._numbers, index)
        return self._sample(number, next(self._records.read([number])))

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """Return several samples. PyTorch calls this for each batch, whose records a bucket then sends at once."""
        numbers = [number_at(self._numbers, index) for index in indices]
        return list(map(self._sample, numbers, self._records.stream(numbers)))

    def __iter__(self) -> Iterator[Any]:
        for number, record in self._numbered_records():
            yield self._sample(number, record)

    def __enter__(self) -> "IndexedDataset":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close its files and empty its cache, as dropping the dataset would. Reading opens the files again."""
        self._cache.clear()
        self._records.close()

    @property
    def features(self) -> dict[str, Feature]:
        """The type and shape of all that a record holds, as it is stored."""
        return self._contents.features

    @functools.cached_property
    def classes(self) -> list[str] | None:
        """The class names by id, if they are known."""
        if any(shard.sha256 for shard in self._contents.shards):
            return self._dataset.classes
        with self._records.unchanged():  # Finding another tool's takes a sample of every split.
            return self._dataset.classes

    def select(self, indices: Any) -> "IndexedDataset":
        """Return a view of some samples, in the order given. `indices` is numbers, a slice or a mask of booleans."""
        if isinstance(indices, slice):
            numbers = self._numbers[indices]
        else:
            numbers = take(self._numbers, places_among(self._numbers, indices))
            numbers = numbers.astype(np.min_scalar_type(len(self._records)))
        return IndexedDataset(self._dataset, self._contents.splits, self._options, self._records, numbers, self._cache)

    def column(self, name: str) -> np.ndarray:
        """Return what every sample has under `name`, as it is stored. It reads each record, and decodes no image.

        Texts are bytes. Where the samples' shapes differ, the result is an array of arrays.
        """
        names = [known for known in self.features if known not in _PICTURES]
        if name not in names:
            cause = f"{name!r} is no column, as it would have to be decoded" if name in self.features else ""
            raise UsageError(
                f"{cause or f'{self._contents.path} has no column {name!r}'}. "
                f"The columns are: {some(names, 40) or 'none'}.{suggestion(str(name), names)}"
            )
        feature = self.features[name]
        padding = self._maker.request.paddings.get(name)
        reader = RecordReader([field for field in self._contents.fields if name in field.gives])
        if feature.fixed:
            shape: Any = (len(self), *feature.shape)
            column = np.empty(shape, numpy_type(feature))
        else:
            column = np.empty(len(self), object)
        for place, (number, record) in enumerate(self._numbered_records()):
            try:
                value = as_numpy(name, reader.read(record)[name], feature, padding)
            except ValueError as error:
                raise self._records.fault(number, error) from error
            column[place] = value if feature.fixed else np.array(value)  # A view would keep its whole record.
        return column

    def batches(
        self,
        batch_size: int,
        *,
        size: Any = None,
        fit: str | None = None,
        crop_fraction: float | None = None,
        flip: bool = False,
        flip_pairs: Iterable[Sequence[str | int]] | None = None,
        method: str | None = None,
        antialias: bool | None = None,
        dtype: Any = None,
        mean: Any = None,
        std: Any = None,
        channels_first: bool | None = None,
        cache: bool | int | str = False,
        shuffle: bool = False,
        seed: int | None = 0,
        epoch: int | None = None,
        start: int = 0,
        balance: bool = False,
        drop_remainder: bool = False,
        as_supervised: bool | None = None,
        box_format: str | None = None,
        mask_fill: int | None = None,
        num_shards: int | None = None,
        shard_index: int = 0,
        even: bool = True,
        workers: int | None = None,
        geometry: bool | None = None,
        transform: Callable[[Any], Any] | None = None,
        shape: Any = None,
        stored_dtype: Any = None,
        label_key: str | None = None,
        image_key: str | None = None,
    ) -> Batches:
        """Return the batches of one epoch, which `workers` threads make ahead of the loop that takes them.

        The order, the crops and the flips follow from `seed` and `epoch` alone. Without `epoch`, the random passes
        that this process makes over the same samples are counted, so each is another epoch.
        `start` is how many samples of this epoch all training workers together have had.
        `cache` keeps decoded pictures in memory for later epochs and calls: up to a size such as "8GB", or with True
        up to half of what is free. The batches are the same as without.
        `balance` draws each class equally often, in an epoch of the same length.
        With `num_shards`, every worker gets the same number of batches. Unless `drop_remainder` is set, the last is
        padded, and `valid` marks the real samples.
        The other arguments are those of `load` and `open`. One that is left out is as it was given to `open`.
        """
        if not even:
            raise UsageError("batches always gives every worker the same number of batches. Leave out even=.")
        if batch_size is None:
            raise UsageError("batches needs a batch_size. For single samples, loop over the dataset itself.")
        shard_count = parse_int("num_shards", num_shards, 1) or 1
        schedule = Schedule(
            samples=len(self),
            batch_size=parse_int("batch_size", batch_size, 1),
            num_shards=shard_count,
            shard_index=parse_int("shard_index", shard_index, 0, shard_count - 1) or 0,
            start=parse_int("start", start, 0) or 0,
            drop_remainder=drop_remainder,
        )
        seed = parse_int("seed", seed, -(2**64), 2**64) or 0
        epoch = parse_int("epoch", epoch, 0)
        if epoch is None and schedule.start and (shuffle or balance):
            raise UsageError("start= resumes an epoch, and each has its own order. Say which one with epoch=.")
        threads = parse_int("workers", workers, 1) or usable_cores()

        data = self._restated(shape, stored_dtype, label_key, image_key)
        options = self._options
        if fit is not None and fit != "crop":
            options = dataclasses.replace(options, crop_fraction=None)
        options = _with_given(
            options,
            size=size,
            fit=fit,
            crop_fraction=crop_fraction,
            flip=flip,
            flip_pairs=flip_pairs,
            method=method,
            antialias=antialias,
            dtype=dtype,
            mean=mean,
            std=std,
            channels_first=channels_first,
            as_supervised=as_supervised,
            box_format=box_format,
            mask_fill=mask_fill,
            transform=transform,
            geometry=geometry,
            decode=True,
        )
        is_batched = schedule.batch_size > 1
        try:
            maker = SampleMaker(data._contents, options, is_batched)
        except UsageError:
            self._records.check()  # It may have looked at records that are no longer ours.
            raise
        if len(self) == len(self._records):
            maker.request.check_mask_fill(batches_all=is_batched and not options.transform)
        epochs: Epoch | EpochCounter = Epoch(seed, epoch or 0)
        if epoch is None and (shuffle or balance or maker.request.fit.is_random):
            epochs = EpochCounter(repr(self), seed, schedule.num_shards, schedule.shard_index)
        order = EpochOrder(self._numbers, shuffle, data._class_members if balance else None)
        marks_valid = num_shards is not None and not drop_remainder
        if cache:
            self._cache.set_size(cache)
        batch_maker = BatchMaker(
            self._records,
            maker,
            order,
            schedule.batch_size,
            threads,
            marks_valid,
            has_shard=num_shards is not None,
            cache=self._cache if cache else None,
            hints=repr(data._dataset.hints),
        )
        batch_maker.check_shard()
        return Batches(batch_maker, schedule, epochs)

    def _restated(self, shape: Any, stored_dtype: Any, label_key: Any, image_key: Any) -> "IndexedDataset":
        """Return the same samples, read with the hints that are given in place of those that `open` had."""
        if all(hint is None for hint in (shape, stored_dtype, label_key, image_key)):
            return self
        with self._records.unchanged():
            dataset = self._dataset.with_hints(shape, stored_dtype, None, label_key, image_key)
            splits = dataset.contents_to_read(self._contents.splits).splits
        return IndexedDataset(dataset, splits, self._options, self._records, self._numbers, self._cache)

    @functools.cached_property
    def _class_members(self) -> list[np.ndarray]:
        """The places of each class's samples. They are kept, since finding them reads every record."""
        label = self.features.get("label")
        if not label or label.shape or label.dtype.startswith(("float", "complex")):
            found = f"its label is {label}" if label else "it has no label"
            raise UsageError(
                f"balance= needs one class for each sample of {self._contents.path}, and {found}. "
                "Leave it out, and repeat the samples that you want more of with select."
            )
        classes, ids, counts = np.unique(self.column("label"), return_inverse=True, return_counts=True)
        places = np.argsort(ids, kind="stable").astype(np.min_scalar_type(len(self)))
        members = np.split(places, np.cumsum(counts)[:-1]) if len(self) else []
        if len(classes) > 1 and classes[0] == _NO_LABEL and self.classes:
            return members[1:]
        return members

    def _numbered_records(self) -> Iterator[tuple[int, bytes]]:
        return zip(map(int, self._numbers), self._records.stream(map(int, self._numbers)), strict=True)

    def _sample(self, number: int, record: bytes) -> Any:
        try:
            values = self._maker.values_of(record)
        except UsageError:
            raise
        except ValueError as error:
            raise self._records.fault(number, error) from error
        return self._maker.request.paired(self._maker.transformed(values))


def _with_given(options: SampleOptions, **arguments: Any) -> SampleOptions:
    """Return `options` with those of `arguments` that are not None in place of its own."""
    return dataclasses.replace(options, **{name: value for name, value in arguments.items() if value is not None})
