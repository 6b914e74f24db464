"""`open`, and the dataset that it returns."""

import dataclasses
import functools
import hashlib
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ...machine import usable_cores
from ...transforms.checks import parse_int, suggestion
from ...transforms.errors import UsageError
from ...transforms.format.schema import Feature
from ...transforms.messages import some
from ..contents import Contents
from ..datasets import absolute_paths, open_dataset
from ..field_reader import FieldReader
from ..opened import Dataset
from ..versions import with_versions
from .batches import Batches, Order, take
from .epochs import Epoch, EpochCounter, Schedule
from .records import Records, check_not_compressed
from .samples import SampleMaker, SampleOptions
from .values import as_numpy, numpy_type

_PICTURES = ("image", "mask", "masks")
_NO_LABEL = -1  # Beside a list of class names.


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
    as_supervised: bool = False,
    box_format: str | None = None,
    mask_fill: int | None = None,
    flip_pairs: Iterable[Sequence[str | int]] | None = None,
    transform: Callable[[Any], Any] | None = None,
    shape: Any = None,
    stored_dtype: Any = None,
    label_key: str | None = None,
    image_key: str | None = None,
) -> "IndexedDataset":
    """Return the records at `path` as a sequence of dicts of numpy values. It needs neither TensorFlow nor Beam.

    The result is a PyTorch map-style dataset and a Grain source, and its `batches` is a whole training loader.
    `transform` is called with each sample's dict, once that has its size and dtype, and returns the sample.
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
        as_supervised=as_supervised,
        box_format=box_format,
        mask_fill=mask_fill,
        flip_pairs=list(flip_pairs) if isinstance(flip_pairs, Iterator) else flip_pairs,
        transform=transform,
    )
    origin = _Origin(absolute_paths(path), shape, stored_dtype, dtype, label_key, image_key)
    dataset = origin.open()
    splits = dataset.choose(split)
    shards = with_versions([shard for name in splits for shard in dataset.splits[name]])
    check_not_compressed(shards)
    contents = Contents.of(dataset, splits)
    # A wrong argument is refused before the records are counted.
    SampleMaker(contents, options).request.check_mask_fill(batches_all=False)
    records = Records(shards)
    return IndexedDataset(origin, contents, options, records, range(len(records)))


@dataclasses.dataclass(frozen=True)
class _Origin:
    """The files that the user has named, and what they have stated about the records."""

    paths: list[str]
    shape: Any
    stored_dtype: Any
    dtype: Any
    label_key: str | None
    image_key: str | None

    def open(self) -> Dataset:
        return open_dataset(
            self.paths, self.shape, self.stored_dtype, self.dtype, label_key=self.label_key, image_key=self.image_key
        )


class IndexedDataset:
    """Samples by their numbers. `imgshard.open` makes it. Threads may share it, and it survives fork and pickle."""

    def __init__(
        self, origin: _Origin, contents: Contents, options: SampleOptions, records: Records, numbers: range | np.ndarray
    ) -> None:
        self._origin = origin
        self._contents = contents
        self._options = options
        self._records = records
        self._numbers = numbers  # The record of each sample.
        self._maker = SampleMaker(contents, options)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._origin, self._contents, self._options, self._records, self._numbers)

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
        number = self._number(index)
        return self._sample(number, next(self._records.read([number])))

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """Return several samples. PyTorch calls this for each batch, whose records a bucket then sends at once."""
        numbers = [self._number(index) for index in indices]
        return list(map(self._sample, numbers, self._records.stream(numbers)))

    def __iter__(self) -> Iterator[Any]:
        for number, record in self._numbered_records():
            yield self._sample(number, record)

    def __enter__(self) -> "IndexedDataset":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the files that are open, as dropping the dataset would. Reading opens them again."""
        self._records.close()

    @property
    def features(self) -> dict[str, Feature]:
        """The type and shape of all that a record holds, as it is stored."""
        return self._contents.features

    @functools.cached_property
    def classes(self) -> list[str] | None:
        """The class names by id, if they are known."""
        if any(shard.sha256 for shard in self._contents.shards):
            return self._contents.classes
        return self._open_again(self._origin).classes  # Finding another tool's takes a sample of every split.

    def select(self, indices: Any) -> "IndexedDataset":
        """Return a view of some samples, in the order given. `indices` is numbers, a slice or a mask of booleans."""
        if isinstance(indices, slice):
            numbers = self._numbers[indices]
        else:
            numbers = take(self._numbers, self._places(indices)).astype(np.min_scalar_type(len(self._records)))
        return IndexedDataset(self._origin, self._contents, self._options, self._records, numbers)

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
        reader = FieldReader([field for field in self._contents.fields if name in field.gives])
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
        `balance` draws each class equally often, in an epoch of the same length.
        With `num_shards`, every worker gets the same number of batches. Unless `drop_remainder` is set, the last is
        padded, and `valid` marks the real samples.
        The other arguments are those of `load`. One that is left out is as it was given to `open`.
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

        data = self._restated(shape=shape, stored_dtype=stored_dtype, label_key=label_key, image_key=image_key)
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
            as_supervised=as_supervised,
            box_format=box_format,
            mask_fill=mask_fill,
            transform=transform,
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
        order = Order(self._numbers, shuffle, data._class_members if balance else None)
        marks_valid = num_shards is not None and not drop_remainder
        return Batches(self._records, maker, order, schedule, epochs, threads, marks_valid)

    def _restated(self, **hints: Any) -> "IndexedDataset":
        """Return the same samples, read with the `hints` that are given in place of those that `open` had."""
        if all(hint is None for hint in hints.values()):
            return self
        origin = _with_given(self._origin, **hints)
        contents = Contents.of(self._open_again(origin), self._contents.splits)
        return IndexedDataset(origin, contents, self._options, self._records, self._numbers)

    def _open_again(self, origin: _Origin) -> Dataset:
        try:
            return origin.open()
        finally:
            self._records.check()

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

    def _number(self, index: Any) -> int:
        """Return the record that holds the sample `index`."""
        try:
            return int(self._numbers[operator.index(index)])
        except IndexError:
            raise IndexError(f"There is no sample {index}: the dataset has {len(self):,}.") from None
        except TypeError:
            way_out = f"For all its values under a key, use column({index!r})." if isinstance(index, str) else ""
            raise TypeError(f"A sample's index is a whole number, not {index!r}. {way_out}".strip()) from None

    def _places(self, indices: Any) -> np.ndarray:
        """Return what `select` was given, as places from 0 up to the length."""
        places = np.asarray(list(indices) if isinstance(indices, Iterator) else indices)
        if places.ndim != 1 or (places.size and places.dtype.kind not in "iub"):
            found = f"{places.dtype} of the shape {places.shape}"
            raise UsageError(f"select takes a list of whole numbers, a slice or a mask of booleans, not {found}.")
        if places.dtype == bool:
            if len(places) != len(self):
                raise UsageError(f"The mask has {len(places):,} booleans, and the dataset {len(self):,} samples.")
            return np.flatnonzero(places)
        if places.size:
            self._number(places.min())
            self._number(places.max())
        return places.astype(np.int64) % max(1, len(self))

    def _numbered_records(self) -> Iterator[tuple[int, bytes]]:
        return zip(map(int, self._numbers), self._records.stream(map(int, self._numbers)), strict=True)

    def _sample(self, number: int, record: bytes) -> Any:
        try:
            parsed = self._maker.parse(record)
            values = self._maker.finish(parsed, self._maker.decode(parsed))
        except UsageError:
            raise
        except ValueError as error:
            raise self._records.fault(number, error) from error
        return self._maker.paired(self._maker.transformed(values))


def _with_given(options: Any, **arguments: Any) -> Any:
    """Return a dataclass with those of `arguments` that are not None in place of its own values."""
    return dataclasses.replace(options, **{name: value for name, value in arguments.items() if value is not None})
