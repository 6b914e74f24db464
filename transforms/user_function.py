"""The function of --transform: loading it, sending it to workers, and telling whether it has been edited."""

import contextlib
import dis
import functools
import hashlib
import linecache
import os
import sys
import sysconfig
import traceback
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .errors import TransformError, UsageError

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, os.PathLike)
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_DEEPEST = 50  # Of the objects that a function refers to.


@dataclass(frozen=True)
class UserFunction:
    """It holds the function as the text of its file or as a pickle, so that it travels with the job."""

    name: str
    digest: str
    code: bytes = field(repr=False)
    path: str = ""  # Of the file. It is empty for a pickle.

    @classmethod
    def of(cls, given: Any) -> "UserFunction":
        """Take a callable, or file.py:function. Only what a user has typed comes here, and nothing that a file says."""
        function = cls._of_callable(given) if callable(given) else cls._in_file(os.fspath(given))
        _loaded.cache_clear()  # A run starts with the function's state as it was given.
        function.load()
        return function

    @classmethod
    def _in_file(cls, place: str) -> "UserFunction":
        path, _, name = place.rpartition(":")
        if not (path and name.isidentifier()):
            raise UsageError(f"--transform must name a file and a function, such as crop.py:to_face, not {place!r}.")
        path = os.path.abspath(os.path.expanduser(path))
        try:
            with open(path, "rb") as file:
                code = file.read().replace(b"\r\n", b"\n")
        except OSError as error:
            raise UsageError(f"--transform {path} cannot be read: {error.strerror}. Check the path.") from error
        return cls(name, hashlib.sha256(code).hexdigest()[:12], code, path)

    @classmethod
    def _of_callable(cls, function: Callable[..., Any]) -> "UserFunction":
        walk = _Walk()
        digest = hashlib.sha256(walk.text_of(function).encode()).hexdigest()[:12]
        return cls(getattr(function, "__name__", type(function).__name__), digest, _pickled(function, walk.modules))

    def load(self) -> Callable[..., Any]:
        """Return the function itself, which each process loads once."""
        return _loaded(self)

    def __str__(self) -> str:
        return f"{self.name}, sha256 {self.digest}"


@functools.lru_cache(4)
def _loaded(function: UserFunction) -> Callable[..., Any]:
    if not function.path:
        import cloudpickle

        return cloudpickle.loads(function.code)
    try:
        found = getattr(_as_module(function), function.name, None)
    except (Exception, SystemExit) as error:
        raise failure(f"--transform cannot load {function.path}", error) from error
    if not callable(found):
        raise UsageError(f"--transform {function.path} has no function {function.name}. Check its spelling.")
    return found


def _as_module(function: UserFunction) -> types.ModuleType:
    """Run the file's text. As in a script, it may import the modules beside it."""
    path, module = function.path, types.ModuleType(f"imgshard_transform_{function.digest}")
    module.__file__, sys.modules[module.__name__] = path, module
    linecache.cache[path] = (0, None, function.code.decode(errors="replace").splitlines(True), path)
    if os.path.dirname(path) not in sys.path:
        sys.path.append(os.path.dirname(path))
    exec(compile(function.code, path, "exec"), vars(module))
    return module


def failure(what: str, error: BaseException) -> TransformError:
    """Return the error that shows the user's own traceback, without our frames above it."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals.get("__name__", "").startswith("imgshard."):
        trace = trace.tb_next
    return TransformError.of(what, "".join(traceback.format_exception(type(error), error, trace)))


def _pickled(function: Callable[..., Any], modules: set[types.ModuleType]) -> bytes:
    """The user's own `modules` go along, since a cluster has none. What cannot be pickled must be importable there."""
    import cloudpickle

    try:
        with contextlib.suppress(Exception), contextlib.ExitStack() as stack:
            for module in modules:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
            return cloudpickle.dumps(function)
        return cloudpickle.dumps(function)
    except Exception as error:
        raise UsageError(
            f"The transform cannot be sent to the workers ({error}). Have it make such objects when it is first "
            'called, or put it in a file, and give transform="file.py:function".'
        ) from error


class _Walk:
    """It spells out a callable and what that refers to, as a text that is the same in every process."""

    def __init__(self) -> None:
        self.modules: set[types.ModuleType] = set()  # Those of the user's own that it has met.
        self._seen: dict[int, object] = {}

    def text_of(self, value: Any, depth: int = 0) -> str:
        if isinstance(value, _PLAIN):
            return ascii(value)
        if isinstance(value, set | frozenset):
            return ascii(sorted(self.text_of(item, depth + 1) for item in value))
        if depth > _DEEPEST or id(value) in self._seen:
            return "..."
        if not isinstance(value, tuple):  # Whether equal tuples are one object is up to the compiler.
            self._seen[id(value)] = value
        parts = ",".join([self.text_of(part, depth + 1) for part in self._parts(value)])
        return f"{type(value).__name__}({parts})"

    def _parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, list | tuple):
            yield from value
        elif isinstance(value, dict):
            yield from value.items()
        elif isinstance(value, types.CodeType):  # Its file and its lines are left out.
            yield from (value.co_code, value.co_consts, value.co_names)
        elif isinstance(value, types.ModuleType):
            yield value.__name__
        elif isinstance(value, functools.partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, types.MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, type | types.FunctionType | types.BuiltinFunctionType):
            yield value.__name__
            if self._is_the_users(value.__module__):
                yield from _parts_of_class(value) if isinstance(value, type) else _parts_of_function(value)
        elif hasattr(value, "tobytes"):  # An array, a number of numpy's or a Pillow image.
            yield hashlib.sha256(value.tobytes()).hexdigest()
        else:
            yield from (type(value), getattr(value, "pattern", None), getattr(value, "__dict__", None))

    def _is_the_users(self, name: str | None) -> bool:
        module = sys.modules.get(name or "")
        if module is None or name == "__main__":
            return True
        file = getattr(module, "__file__", None)
        if not file or file.startswith(_INSTALLED) or "-packages/" in file or module.__name__.startswith("imgshard."):
            return False
        self.modules.add(module)
        return True


def _parts_of_class(cls: type) -> Iterator[Any]:
    yield cls.__bases__
    for name, value in sorted(vars(cls).items()):
        if not name.startswith(("__", "_abc")) or name == "__call__":
            yield name, getattr(value, "__func__", getattr(value, "fget", value))


def _parts_of_function(function: Any) -> Iterator[Any]:
    if not isinstance(function, types.FunctionType):
        return
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # It is not set yet.
            yield cell.cell_contents
    used = list(_instructions(function.__code__))
    assigned = {each.argval for each in used if each.opname == "STORE_GLOBAL"}  # Such as a model that it loads once.
    for name in sorted({each.argval for each in used if each.opname == "LOAD_GLOBAL"} - assigned):
        value = function.__globals__.get(name)
        yield name, getattr(value, "__wrapped__", value)


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)
