"""Calling a user's function on a sample, and holding what it returns to what the dataset has room for."""

import random
import zlib
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import BadRow, TransformError
from ..sample import Sample
from ..targets.cells import CellType, as_name
from ..user_function import UserFunction, failure
from .tiles import TILE_X, TILE_Y

_KINDS: dict[type, str] = {bool: "int", int: "int", float: "double", str: "text", bytes: "bytes"}
_ALSO_HOLDS = {("double", "int"), ("float", "int"), ("float", "double")}


@dataclass(frozen=True)
class Transform:
    """While a trial finds out what the function gives, it has no `columns` or `classes` to hold that to."""

    function: UserFunction
    seed: int
    columns: Mapping[str, CellType] | None = None
    classes: Container[str] | None = None

    def results_of(self, sample: Sample) -> Iterator[Sample]:
        """Yield what the function makes of a sample. Only a damaged picture raises BadRow."""
        self._seed_for(sample)
        try:
            for result in _as_several(self.function.load()(sample)):
                yield self._checked(result, sample)
        except (BadRow, TransformError):
            raise
        except (Exception, SystemExit) as error:
            raise failure(f"--transform failed on {sample.filename}", error) from error

    def _seed_for(self, sample: Sample) -> None:
        """A function that draws from the global generators then gives the same bytes, on whichever worker."""
        corner = sample.columns.get(TILE_Y), sample.columns.get(TILE_X)
        seed = zlib.crc32(ascii((self.seed, sample.filename, corner)).encode())
        random.seed(seed)
        np.random.seed(seed)

    def _checked(self, result: Any, sample: Sample) -> Sample:
        if not isinstance(result, Sample):
            advice = "Return sample.replace(image=...), None, or several samples."
            raise _misfit(sample, f"a {type(result).__name__}. {advice}")
        if result.rejection:
            return result
        if result.split != sample.split:
            raise _misfit(sample, "a sample of another split. What one row gives stays in its split.")
        if result.columns or self.columns:
            result = result.replace(columns={name: _plain(value) for name, value in result.columns.items()})
            self._check_columns(result)
        labels = result.label if isinstance(result.label, list | tuple) else [result.label]
        for label in labels if self.classes is not None else ():
            if isinstance(label, str) and as_name(label) not in (self.classes or ()):
                raise _misfit(sample, f"the class {label!r}, which the source lacks. List all with --classes FILE.")
        return result

    def _check_columns(self, result: Sample) -> None:
        if self.columns is None:
            return
        for name in sorted(result.columns.keys() ^ self.columns.keys()):
            having = "with" if name in result.columns else "without"
            raise _misfit(result, f"a sample {having} the column {name!r}. Give all samples the same columns.")
        for name, value in result.columns.items():
            if not holds(self.columns[name], value):
                raise _misfit(result, f"{value!r:.60} as its {name}. Give a column one type in all samples.")


def _as_several(returned: Any) -> Iterable[Any]:
    if isinstance(returned, list | tuple | Iterator):
        return (each for each in returned if each is not None)
    return () if returned is None else (returned,)


def _misfit(sample: Sample, what: str) -> TransformError:
    return TransformError.of(f"For {sample.filename}, --transform gave {what.rstrip('.')}")


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def type_of(value: Any) -> CellType | None:
    """Return the type of the column that holds `value`, or None if none does, or if it is an empty list."""
    if isinstance(value, np.ndarray):
        return CellType("array")
    items = _plain(value if isinstance(value, list | tuple) else [value])
    kinds = {_KINDS.get(type(item)) for item in items}
    kind = "double" if kinds == {"int", "double"} else kinds.pop() if len(kinds) == 1 else None
    return CellType(kind, isinstance(value, list | tuple)) if kind else None


def holds(column: CellType, value: Any) -> bool:
    """Whether a column of this type can hold `value` as it is."""
    own = type_of(value)
    if own is None:
        return column.many and isinstance(value, list) and not value
    return own.many == column.many and (own.kind == column.kind or (column.kind, own.kind) in _ALSO_HOLDS)
