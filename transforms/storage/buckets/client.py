"""What the client of an object store offers, and what its failures mean."""

import abc
import contextlib
import errno
import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from ..base import Stat, StoreError
from ..retries import tries

Result = TypeVar("Result")

REQUESTS_AT_ONCE = 32
BLOCK_BYTES = 1 << 20
CONNECT_SECONDS = 4
SILENCE_SECONDS = 60

_TRIES = 12  # They take about 25 seconds. If one request in ten fails, one in 10^12 fails every try.
# An endpoint that has never answered is more likely wrong than down, so it gets less patience.
_TRIES_TO_FIRST_CONNECT = 7
_SECONDS_TO_FIRST_CONNECT = 5
_CONTENT_RANGE = re.compile(r"bytes (\d+)--?\d+/(\d+)")
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}


class Location(NamedTuple):
    """Where an object lies. For a listing, the key is the start that all keys have."""

    scheme: str
    bucket: str
    key: str

    @classmethod
    def of(cls, path: str) -> "Location":
        """Take a path such as s3://bucket/key apart."""
        scheme, _, rest = path.partition("://")
        bucket, _, key = rest.partition("/")
        return cls(scheme, bucket, key)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.bucket}/{self.key}"


class Answer(NamedTuple):
    """An HTTP response whose body is still to be read. It must be closed."""

    headers: Mapping[str, str]  # By their names in lower case.
    blocks: Iterator[bytes]
    close: Callable[[], None]


class Download(NamedTuple):
    """The answer to a GET, whose body is still to be read. It must be closed."""

    stat: Stat  # Of the whole object. The version is empty if the store did not tell it.
    start: int  # Where the body starts in the object. A store may ignore the range that was asked for.
    revision: str  # What `put` takes, to replace only this very object. It is empty if the store did not tell it.
    blocks: Iterator[bytes]
    close: Callable[[], None]

    @classmethod
    def of(cls, answer: Answer, version: str, revision: str) -> "Download":
        """Read from the headers of `answer` which bytes it has."""
        headers, blocks, close = answer
        if span := _CONTENT_RANGE.fullmatch(headers.get("content-range", "")):
            return cls(Stat(int(span[2]), version), int(span[1]), revision, blocks, close)
        if "content-length" in headers and "content-range" not in headers:
            return cls(Stat(int(headers["content-length"]), version), 0, revision, blocks, close)
        with contextlib.closing(answer):
            # A store that unpacks an object on the way does not know its length. Only chunks then show where it ends.
            if headers.get("transfer-encoding") != "chunked" or "content-range" in headers:
                raise PassingFault("The answer does not state its length")
            data = b"".join(blocks)
        return cls(Stat(len(data), version), 0, revision, iter([data]), lambda: None)


class KeyPage(NamedTuple):
    """One answer to a listing. It may be empty and still not be the last."""

    keys: list[str]  # Those of folders end in a slash.
    next_token: str | None
    stats: tuple[Stat, ...] = ()  # Of the files, which come first.


class PassingFault(Exception):
    """A failure that the next try may well not meet."""


class NoConnection(PassingFault):
    """The endpoint could not be reached at all."""


class NoBucket(FileNotFoundError):
    """The bucket itself is missing."""

    def __init__(self, where: Location) -> None:
        super().__init__(errno.ENOENT, f"There is no bucket named {where.bucket}", str(where))


class BeyondTheEnd(Exception):
    """A range starts where the object has ended."""


class Upload(abc.ABC):
    """A large object on its way, piece by piece. It appears only when it is finished."""

    @abc.abstractmethod
    def send(self, number: int, offset: int, data: bytes, is_last: bool) -> None:
        """Send a piece. They are numbered from 1, and the last finishes the object."""

    @abc.abstractmethod
    def abort(self) -> None:
        """Have the store drop the pieces."""


class Client(abc.ABC):
    """Each method tries once. It raises a `PassingFault`, or else an OSError that no further try would mend."""

    is_anonymous = False  # Whether it has found no credentials, and so can read only what is public.
    access_advice = "Check the permissions"  # For a request that is forbidden.
    _has_connected = False

    @abc.abstractmethod
    def get(self, where: Location, start: int, end: int | None) -> Download:
        """Ask for the bytes from `start` up to `end`, which is None for the end of the object."""

    @abc.abstractmethod
    def head(self, where: Location) -> Stat:
        """Return an object's size and version."""

    @abc.abstractmethod
    def list_page(self, where: Location, is_deep: bool, token: str | None, limit: int) -> KeyPage:
        """List the keys that start with the given one. Unless `is_deep`, a folder stands for all that is in it."""

    @abc.abstractmethod
    def put(self, where: Location, data: bytes) -> None:
        """Write an object with one request."""

    @abc.abstractmethod
    def put_if(self, where: Location, data: bytes, revision: str | None) -> None:
        """Write an object if it has `revision`, or for None if it is missing. Else raise FileExistsError."""

    @abc.abstractmethod
    def start_upload(self, where: Location) -> Upload:
        """Begin an object that is sent in pieces."""

    def unfinished_uploads(self, where: Location) -> list[Upload]:
        """List the uploads whose keys start with the given one, if the store charges for those."""
        return []

    @abc.abstractmethod
    def copy(self, source: Location, target: Location) -> None:
        """Have the store copy an object of any size by itself."""

    @abc.abstractmethod
    def delete(self, where: Location) -> None:
        """Delete an object."""

    @abc.abstractmethod
    def delete_if(self, where: Location, revision: str) -> None:
        """Delete an object if it has `revision`. Else raise FileExistsError."""

    def delete_many(self, where: Location, keys: list[str]) -> list[str]:
        """Delete up to 1,000 objects below `where` with one request, if the store can. Return the keys left."""
        return keys

    def retrying(self, request: Callable[..., Result], where: Location, *arguments: Any) -> Result:
        """Call `request(where, *arguments)` until it meets no passing fault."""
        deadline = time.monotonic() + _SECONDS_TO_FIRST_CONNECT
        for number in tries(_TRIES, first_pause=0.05):
            try:
                result = request(where, *arguments)
            except NoConnection as error:
                fault: PassingFault = error
                if not self._has_connected and (number == _TRIES_TO_FIRST_CONNECT or time.monotonic() > deadline):
                    raise StoreError(str(where), str(fault), "Check the endpoint and the connection") from fault
            except PassingFault as error:
                self._has_connected, fault = True, error
            except PermissionError as error:
                self._has_connected = True
                raise PermissionError(errno.EACCES, f"{error.strerror}. {self.access_advice}", str(where)) from error
            except OSError:
                self._has_connected = True
                raise
            else:
                self._has_connected = True
                return result
        advice = "Check the store and the connection, then run the same command again"
        raise StoreError(str(where), f"{str(fault).rstrip('.')}, in {_TRIES} tries", advice) from fault


def error_for(status: int, message: str, where: Location) -> Exception:
    """Return the error that an HTTP status means in every store."""
    message = message.rstrip(".")
    if status in _PASSING_STATUSES:
        return PassingFault(f"The store answered {status} ({message})")
    if status == 404:
        return FileNotFoundError(errno.ENOENT, "No such file", str(where))
    if status == 403:
        return PermissionError(errno.EACCES, message, str(where))
    if status == 412:
        return FileExistsError(errno.EEXIST, message, str(where))
    if status == 416:
        return BeyondTheEnd()
    return StoreError(str(where), f"The store answered {status} ({message})", "Check the path and the store's settings")


def range_header(start: int, end: int | None) -> dict[str, str]:
    """Return the header that asks for a range. The whole object needs none."""
    if end is not None:
        return {"Range": f"bytes={start}-{end - 1}"}
    return {"Range": f"bytes={start}-"} if start else {}
