"""The members of archives by name, in an SQLite file, so that no process has to hold millions of them in memory."""

import contextlib
import marshal
import posixpath
import sqlite3
import threading
import urllib.parse
from collections.abc import Iterable, Iterator
from typing import Any

from ..base import FolderVisits
from .members import Member, ZipEntry

_PAGE = 1000
_MOST_LINKS_IN_A_ROW = 40  # As in Linux.


class Index:
    """It maps names to members. Threads may share one, but processes may not."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()

    @classmethod
    def create(cls, path: str) -> "Index":
        """Start an empty index in a local file."""
        connection = sqlite3.connect(path)
        connection.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
            "CREATE TABLE members (name BLOB PRIMARY KEY, fields BLOB) WITHOUT ROWID"
        )
        return cls(connection)

    @classmethod
    def open(cls, path: str) -> "Index":
        """Open a finished index in a local file. It takes no locks, which network file systems may lack."""
        address = f"file:{urllib.parse.quote(path, errors='surrogateescape')}?mode=ro&immutable=1"
        return cls(sqlite3.connect(address, uri=True, check_same_thread=False))

    def close(self) -> None:
        """Write out what has been added."""
        with contextlib.closing(self._connection):
            self._connection.commit()

    def add(self, member: Member) -> None:
        """Add a member. It replaces an earlier one of the same name, as it would when it is unpacked."""
        zipped = member.zipped and tuple(member.zipped)
        fields = marshal.dumps((member.holder, member.offset, member.size, zipped, member.link, member.fault))
        self._query("REPLACE INTO members VALUES (?, ?)", _key(member.name), fields)

    def remove(self, name: str) -> None:
        """Forget a member."""
        self._query("DELETE FROM members WHERE name = ?", _key(name))

    def find(self, name: str) -> Member | None:
        """Return the member of this name, if there is one."""
        rows = self._query("SELECT * FROM members WHERE name = ?", _key(name))
        return _member(*rows[0]) if rows else None

    def starting_with(self, start: str) -> Iterator[Member]:
        """Yield the members whose names start with `start`, sorted by name."""
        return (_member(key, fields) for key, fields in self._rows(start))

    def names(self, start: str) -> Iterator[str]:
        """Yield only the names of those members, which is several times as fast."""
        return (_name(key) for key, _ in self._rows(start))

    def _rows(self, start: str) -> Iterator[tuple[bytes, bytes]]:
        """They come in pages, so that no statement is under way while the caller works."""
        statement = "SELECT * FROM members WHERE name >= ? AND name < ? ORDER BY name LIMIT ?"
        first, end = _key(start), _key(start) + b"\xff"
        while True:
            rows = self._query(statement, first, end, _PAGE)
            yield from rows
            if len(rows) < _PAGE:
                return
            last_key, _ = rows[-1]
            first = last_key + b"\0"

    def _query(self, statement: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._connection.execute(statement, values).fetchall()


def _key(name: str) -> bytes:
    """These bytes sort as the names do, also where a name is not valid Unicode."""
    return name.encode("utf-8", "surrogatepass")


def _name(key: bytes) -> str:
    return key.decode("utf-8", "surrogatepass")


def _member(key: bytes, fields: bytes) -> Member:
    holder, offset, size, zipped, link, fault = marshal.loads(fields)
    return Member(_name(key), holder, offset, size, zipped and ZipEntry(*zipped), link, fault)


def follow_links(index: Index, links: list[Member]) -> None:
    """Put what each symbolic link points to in its place: a file, or all the files of a folder."""
    visits = FolderVisits()
    followed = [each for link in links for each in _behind(index, link, link.name, _folders_above(link.name), visits)]
    for link in links:
        index.remove(link.name)
    for member in followed:
        index.add(member)


def _behind(
    index: Index, link: Member, name: str, closed: set[str], visits: FolderVisits, depth: int = 0
) -> Iterable[Member]:
    """Yield the files behind `link`, under `name`. A link back to one of the `closed` folders ends there."""
    target = _real_name(index, link.name) if depth < _MOST_LINKS_IN_A_ROW else None
    if target in closed:
        return
    if target is not None and (file := index.find(target)):
        yield file._replace(name=name)
    elif target is not None and next(index.starting_with(f"{target}/"), None):
        visits.add(target, name)
        for member in index.starting_with(f"{target}/"):
            inner_name = name + member.name.removeprefix(target)
            if member.link is None:
                yield member._replace(name=inner_name)
            else:
                passed = {folder for folder in _folders_above(member.name) if len(folder) >= len(target)}
                yield from _behind(index, member, inner_name, closed | passed, visits, depth + 1)
    else:
        detail = f"is a link to {link.link}, which is not in the archive. Pack the file itself, as tar -h does."
        yield Member(name, link.holder, fault=("broken link", detail))


def _folders_above(name: str) -> set[str]:
    steps = name.split("/")
    return {"/".join(steps[:depth]) for depth in range(len(steps))}


def _real_name(index: Index, name: str) -> str | None:
    """Return `name` with every link in it followed, or None if that leaves the archive or never ends."""
    real, steps, links_followed = "", name.split("/"), 0
    while steps:
        step = steps.pop(0)
        if step in ("", "."):
            continue
        if step == "..":
            if not real:
                return None
            real = posixpath.dirname(real)
            continue
        member = index.find(posixpath.join(real, step))
        if member is None or member.link is None:
            real = posixpath.join(real, step)
            continue
        links_followed += 1
        if member.link.startswith("/") or links_followed > _MOST_LINKS_IN_A_ROW:
            return None
        steps = member.link.split("/") + steps
    return real
