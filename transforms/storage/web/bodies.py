"""Where downloads wait for their turn: in temporary files that have no name, and so vanish even after a kill.

Thousands may wait behind one slow request, and hundreds arrive at once, so memory would not do.
"""

import os
import tempfile
import weakref

from ...errors import ConversionError

_FILE_BYTES = 1 << 26


class _File:
    """It is closed, and its room is given back, when the last body in it has gone."""

    def __init__(self) -> None:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        self.descriptor, self.size = file.fileno(), 0


class Body:
    """The bytes of one answer."""

    def __init__(self, asked_at: float) -> None:
        self.asked_at = asked_at  # When its request was sent, by the monotonic clock.
        self.size = 0
        self.pieces: list[tuple[_File, int, int]] = []  # Each with its offset and its length.

    def read(self) -> bytes:
        """Return them. Any thread may call this."""
        return b"".join([os.pread(file.descriptor, length, offset) for file, offset, length in self.pieces])


class BodyWriter:
    """It appends the pieces of all bodies to one file, and starts another when that is large."""

    def __init__(self) -> None:
        self._file: _File | None = None

    def add(self, body: Body, data: bytes) -> None:
        """Add the next bytes of `body`."""
        try:
            if not self._file or self._file.size >= _FILE_BYTES:
                self._file = _File()
            while data:
                length = os.pwrite(self._file.descriptor, data, self._file.size)
                body.pieces.append((self._file, self._file.size, length))
                body.size += length
                self._file.size += length
                data = data[length:]
        except OSError as error:
            raise ConversionError(
                f"Cannot keep downloads in {tempfile.gettempdir()}: {error.strerror}. Make room there, or set TMPDIR. "
                "Then run the same command to resume."
            ) from error
