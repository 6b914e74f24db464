"""Why an address gave no picture."""

import http
import time

from ...errors import BadRow, ConversionError

UNKNOWN_HOST = "unknown host"
HOST_IS_DOWN = "host is down"
TIMED_OUT = "timed out"
BAD_CERTIFICATE = "bad certificate"
A_PAGE = "page in place of a picture"
BAD_REDIRECT = "bad redirect"
# With these, we have chosen not to fetch a file, or not to keep it.
PRIVATE = "private address"
BAD_ADDRESS = "bad address"
KEPT_OUT_BY_FILE = "forbidden by robots.txt"
KEPT_OUT_BY_HEADER = "forbidden by X-Robots-Tag"

TRY_LATER = "To try it again, run the command with --sync."

_STATUS = "HTTP "
_FAILURES = (_STATUS, UNKNOWN_HOST, HOST_IS_DOWN, TIMED_OUT, BAD_CERTIFICATE, A_PAGE, BAD_REDIRECT)
_CHOICES = (PRIVATE, BAD_ADDRESS, KEPT_OUT_BY_FILE, KEPT_OUT_BY_HEADER)
_GONE = (f"{_STATUS}404", f"{_STATUS}410")
_PHRASES = {status.value: status.phrase for status in http.HTTPStatus}


class LinkFault(BadRow):
    """An address gave no picture. The detail starts with the host, and never holds a library's own words.

    Those may repeat the address with its secrets.
    """

    def __init__(self, reason: str, detail: str, *, may_pass: bool = False, pause: float | None = None) -> None:
        super().__init__(reason, detail)
        self.may_pass = may_pass  # Whether another try is worth it.
        self.pause = pause  # If the host is busy, the seconds for which it has asked to be left alone.
        self.time = time.monotonic()

    @classmethod
    def of_status(cls, host: str, status: int, pause: float = 0) -> "LinkFault":
        """Return the fault for an answer that is no success."""
        reason = f"{_STATUS}{status} {_PHRASES.get(status, '')}".strip()
        if status in (429, 503):
            return cls(reason, f"{host} stays too busy. {TRY_LATER}", may_pass=True, pause=pause)
        if status >= 500 or status == 408:
            return cls(reason, f"{host} keeps failing. {TRY_LATER}", may_pass=True)
        if status in (400, 401, 403):
            return cls(reason, f"{host} refuses it. If the link has expired, sign it anew, and add --sync.")
        return cls(reason, f"{host} does not have it. Mend the address, or remove the row.")

    def copy(self) -> "LinkFault":
        """Return the same fault for another row. An error that is raised again and again keeps every traceback."""
        copy = LinkFault(self.reason, self.detail)
        copy.time = self.time
        return copy


def is_failure(reason: str) -> bool:
    """Whether a row was rejected since the network or a host has failed it."""
    return reason.startswith(_FAILURES)


def is_of_a_link(reason: str) -> bool:
    """Whether a row was rejected for its address, and not for the file that came."""
    return reason.startswith(_FAILURES + _CHOICES)


def may_be_an_outage(reason: str) -> bool:
    """Whether a failure leaves it open that the file is still there."""
    return is_failure(reason) and not reason.startswith(_GONE)


def outage(found: str) -> ConversionError:
    """Return the error that ends a job whose links have nearly all failed."""
    return ConversionError(
        f"Nearly every link fails, so nothing was committed: {found} Check the network and any proxy, or sign the "
        "links anew, and run the same command to resume. If a host is gone for good, remove its rows."
    )
