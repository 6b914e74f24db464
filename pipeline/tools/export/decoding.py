"""`decoder`: from a record's bytes, as Grain reads them from an ArrayRecord file, to a sample."""

import functools
from collections.abc import Callable
from typing import Any

from ...reader.contents import Contents
from ...reader.datasets import open_dataset
from ...reader.indexed.samples import SampleMaker
from ...reader.request import SampleOptions
from ...transforms import storage
from ...transforms.checks import suggestion
from ...transforms.errors import DatasetError, UsageError
from .reading_back import is_export, open_export


def decoder(path: Any, split: str | None = None, **options: Any) -> Callable[[bytes], Any]:
    """Return a function that turns one record's bytes into the sample that `open` gives, and that can be pickled.

    `path` is an export to ArrayRecord, or the records that it was made of. `split` is needed only if some splits lack
    the label or the mask. The other arguments are those of `open`.
    """
    hints = {name: options.pop(name, None) for name in ("shape", "stored_dtype", "label_key", "image_key")}
    for name in sorted(options.keys() - vars(SampleOptions()).keys()):
        raise UsageError(f"decoder has no argument {name}.{suggestion(name, vars(SampleOptions()))}")
    if options.get("fit") == "random-crop" or options.get("flip"):
        raise UsageError("A decoder gives the same sample every time. Crop and flip at random in a step of your own.")
    if not isinstance(path, list | tuple) and is_export(storage.absolute(path)):
        dataset = open_export(storage.absolute(path))
    else:
        dataset = open_dataset(path, hints.pop("shape"), hints.pop("stored_dtype"), options.get("dtype"), **hints)
    splits = list(dataset.splits) if split is None else dataset.choose(split)
    decode = _Decoder(dataset.contents_to_read(splits), SampleOptions(**options))
    decode.maker.request.check_mask_fill(batches_all=False)
    return decode


class _Decoder:
    def __init__(self, contents: Contents, options: SampleOptions) -> None:
        self._contents, self._options = contents, options

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._contents, self._options)

    @functools.cached_property
    def maker(self) -> SampleMaker:
        return SampleMaker(self._contents, self._options)

    def __call__(self, record: bytes) -> Any:
        try:
            values = self.maker.values_of(record)
        except ValueError as error:
            raise DatasetError(f"This is no sound record of {self._contents.path}: {error}.") from error
        return self.maker.request.paired(self.maker.transformed(values))
