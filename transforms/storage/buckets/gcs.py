"""Google Cloud Storage, through Google's client."""

import base64
import contextlib
import gzip
import http.client
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

import google.auth
import google_crc32c
import requests
import urllib3
from google.api_core.exceptions import GoogleAPICallError, from_http_response
from google.auth import impersonated_credentials
from google.auth.credentials import Credentials
from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError, InvalidOperation, TransportError
from google.cloud import storage

from ..base import Stat, StoreError
from .client import (
    BLOCK_BYTES,
    CONNECT_SECONDS,
    REQUESTS_AT_ONCE,
    SILENCE_SECONDS,
    Answer,
    Client,
    Download,
    KeyPage,
    Location,
    NoBucket,
    NoConnection,
    PassingFault,
    Upload,
    error_for,
    range_header,
)

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_TIMEOUT = (CONNECT_SECONDS, SILENCE_SECONDS)
_ONE_TRY: dict[str, Any] = {"retry": None, "timeout": _TIMEOUT}  # The client's own retries would multiply ours.
_NO_CREDENTIALS = "No valid credentials for GCS were found"
_CREDENTIALS_ADVICE = "Run gcloud auth application-default login, or set GOOGLE_APPLICATION_CREDENTIALS"
_CUT_CONNECTION = (requests.RequestException, urllib3.exceptions.HTTPError, http.client.HTTPException, TransportError)
_MORE_EXPECTED = 308
_MOST_BYTES_UNPACKED = 300_000_000
_UPLOAD_PLAIN = "Upload it again without Content-Encoding"


class _Unpacked(NamedTuple):
    """A gzipped object has no ranges, so the one that was read last is kept whole."""

    where: Location
    version: str
    data: bytes

    def download(self) -> Download:
        """It tells no version, so that callers ask for the stat that every other request gives: that of the gzip."""
        return Download(Stat(len(self.data), ""), 0, "", iter([self.data]), lambda: None)


class GcsClient(Client):
    """It takes the default credentials, and what Beam's `options` say about them. With none, it is anonymous."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        credentials = None
        if not os.environ.get("STORAGE_EMULATOR_HOST"):
            credentials = _credentials(options)
        if credentials:
            self._client = storage.Client(project=options.get("project"), credentials=credentials)
        else:
            self._client = storage.Client.create_anonymous_client()
        # Its own downloads cannot be read as they come, nor its uploads be sent again piece by piece.
        self._session = self._client._http
        self._session.headers.update(options.get("gcs_custom_audit_entries") or {})
        if payer := os.environ.get("GS_USER_PROJECT"):
            self._session.params = {"userProject": payer}
        self._unpacked: _Unpacked | None = None
        if job_name := options.get("job_name"):
            self._session.headers.setdefault("x-goog-custom-audit-job", job_name)
        if not self._session.is_mtls:
            for scheme in ("http://", "https://"):
                self._session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=REQUESTS_AT_ONCE))

    def _blob(self, where: Location) -> storage.Blob:
        return self._client.bucket(where.bucket).blob(where.key)

    def get(self, where: Location, start: int, end: int | None) -> Download:
        last = self._unpacked
        if last and last.where == where and last.version == self.head(where).version:
            return last.download()
        response = self._ask_for(where, range_header(start, end))
        checksum = re.search(r"crc32c=([^,\s]+)", response.headers.get("x-goog-hash", ""))
        version = checksum[1] if checksum else ""
        if "gzip" in map(response.headers.get, ("x-goog-stored-content-encoding", "content-encoding")):
            self._unpacked = last = _Unpacked(where, version or self.head(where).version, self._unpack(response, where))
            return last.download()
        answer = Answer(response.headers, _blocks(response, where), response.close)
        return Download.of(answer, version, response.headers.get("x-goog-generation", ""))

    def _ask_for(self, where: Location, headers: dict[str, str]) -> requests.Response:
        url = f"{self._client.api_endpoint}/download/storage/v1/b/{where.bucket}/o/{quote(where.key, safe='~')}"
        headers = {"Accept-Encoding": "identity", **headers}
        with _translating(where):
            response = self._session.get(f"{url}?alt=media", headers=headers, stream=True, timeout=_TIMEOUT)
            if not response.ok:
                raise from_http_response(response)
        return response

    def _unpack(self, response: requests.Response, where: Location) -> bytes:
        """Return all of an object that is stored with Content-Encoding: gzip, whether or not the store unpacks it."""
        if response.status_code == http.HTTPStatus.PARTIAL_CONTENT:
            response.close()
            response = self._ask_for(where, {})
        with response, _translating(where):
            is_packed = response.headers.get("content-encoding") == "gzip"
            data, body = bytearray(), gzip.GzipFile(fileobj=response.raw) if is_packed else response.raw
            try:
                while len(data) <= _MOST_BYTES_UNPACKED and (block := body.read(BLOCK_BYTES)):
                    data += block
            except (gzip.BadGzipFile, zlib.error, EOFError) as error:
                raise StoreError(str(where), f"It is marked as gzip, and is none ({error})", _UPLOAD_PLAIN) from error
        if len(data) > _MOST_BYTES_UNPACKED:
            raise StoreError(str(where), f"It unpacks to over {_MOST_BYTES_UNPACKED:,} bytes", _UPLOAD_PLAIN)
        return bytes(data)

    def head(self, where: Location) -> Stat:
        with _translating(where):
            blob = self._blob(where)
            blob.reload(**_ONE_TRY)
        return Stat(blob.size, blob.crc32c)

    def list_page(self, where: Location, is_deep: bool, token: str | None, limit: int) -> KeyPage:
        try:
            with _translating(where):
                listing = self._client.list_blobs(
                    where.bucket,
                    prefix=where.key,
                    delimiter=None if is_deep else "/",
                    page_token=token,
                    page_size=limit,
                    fields="items(name,size,crc32c),prefixes,nextPageToken",
                    **_ONE_TRY,
                )
                page = next(listing.pages)
        except FileNotFoundError as error:
            raise NoBucket(where) from error
        files = {blob.name: Stat(blob.size, blob.crc32c) for blob in page}
        return KeyPage([*files, *page.prefixes], listing.next_page_token, tuple(files.values()))

    def put(self, where: Location, data: bytes) -> None:
        self._put(where, data, None)

    def put_if(self, where: Location, data: bytes, revision: str | None) -> None:
        self._put(where, data, int(revision or 0))

    def _put(self, where: Location, data: bytes, generation: int | None) -> None:
        with _translating(where):
            self._blob(where).upload_from_string(
                data, "application/octet-stream", if_generation_match=generation, **_ONE_TRY
            )

    def start_upload(self, where: Location) -> Upload:
        with _translating(where):
            url = self._blob(where).create_resumable_upload_session("application/octet-stream", **_ONE_TRY)
        return _ResumableUpload(self._session, url, where)

    def copy(self, source: Location, target: Location) -> None:
        with _translating(source):
            original, copy = self._blob(source), self._blob(target)
            token, _, _ = copy.rewrite(original, **_ONE_TRY)
            while token:
                token, _, _ = copy.rewrite(original, token, **_ONE_TRY)

    def delete(self, where: Location) -> None:
        with _translating(where):
            self._blob(where).delete(**_ONE_TRY)

    def delete_if(self, where: Location, revision: str) -> None:
        with _translating(where):
            self._blob(where).delete(if_generation_match=int(revision), **_ONE_TRY)


class _ResumableUpload(Upload):
    def __init__(self, session: requests.Session, url: str, where: Location) -> None:
        self._session, self._url, self._where = session, url, where
        self._crc = 0  # Of the pieces that the store has taken.

    def send(self, number: int, offset: int, data: bytes, is_last: bool) -> None:
        """The store passes over any bytes that it has already, so a piece can be sent again."""
        end = offset + len(data)
        headers = {"Content-Range": f"bytes {offset}-{end - 1}/{end if is_last else '*'}"}
        crc = google_crc32c.extend(self._crc, data)
        if is_last:
            headers["X-Goog-Hash"] = f"crc32c={base64.b64encode(crc.to_bytes(4)).decode()}"
        with _translating(self._where):
            response = self._session.put(self._url, data, headers=headers, timeout=_TIMEOUT, allow_redirects=False)
            if not response.ok:
                raise from_http_response(response)
        is_unfinished = response.status_code == _MORE_EXPECTED
        if is_unfinished and (is_last or response.headers.get("Range") != f"bytes=0-{end - 1}"):
            raise PassingFault("The store kept only some of the bytes that were sent")
        self._crc = crc

    def abort(self) -> None:
        with _translating(self._where):
            self._session.delete(self._url, timeout=_TIMEOUT)


def _credentials(options: Mapping[str, Any]) -> Credentials | None:
    """Return the credentials that Beam would use, or None if there are none."""
    scopes = options.get("gcp_oauth_scopes") or _SCOPES
    try:
        credentials, _ = google.auth.default(scopes=scopes)
    except DefaultCredentialsError as error:
        if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
            raise StoreError("gs://", str(error).rstrip("."), _CREDENTIALS_ADVICE) from error
        return None
    if accounts := options.get("impersonate_service_account"):
        *delegates, target = accounts.split(",")
        return impersonated_credentials.Credentials(credentials, target, scopes, delegates=delegates)
    return credentials


def _blocks(response: requests.Response, where: Location) -> Iterator[bytes]:
    with _translating(where):
        yield from response.raw.stream(BLOCK_BYTES, decode_content=False)  # Decoding would drop what precedes a cut.


@contextlib.contextmanager
def _translating(where: Location) -> Iterator[None]:
    """Turn the errors of Google's client into those of a `Client`."""
    try:
        yield
    except GoogleAPICallError as error:  # It is no cause, since it repeats the endpoint's password.
        if error.code == http.HTTPStatus.UNAUTHORIZED:
            raise StoreError(str(where), _NO_CREDENTIALS, _CREDENTIALS_ADVICE) from None
        message = re.sub(r"^[A-Z]+ http\S+ ", "", str(error.message))
        if "requester pays" in message.lower():
            raise StoreError(str(where), message.rstrip("."), "To pay for it, set GS_USER_PROJECT=PROJECT") from None
        raise error_for(int(error.code or 0), message, where) from None
    except _CUT_CONNECTION as error:
        cause = next(iter(error.args), None)
        if isinstance(cause, urllib3.exceptions.MaxRetryError):
            raise NoConnection(f"Could not connect to {cause.pool.host}") from error
        raise PassingFault(f"The connection failed ({error})") from error
    except InvalidOperation as error:  # An anonymous client was refused, and has nothing to renew.
        raise StoreError(str(where), _NO_CREDENTIALS, _CREDENTIALS_ADVICE) from error
    except GoogleAuthError as error:
        if error.retryable:
            raise PassingFault(f"The credentials could not be renewed ({error})") from error
        raise StoreError(str(where), f"The credentials for GCS fail ({error})", _CREDENTIALS_ADVICE) from error
    except ValueError as error:
        raise StoreError(str(where), str(error).rstrip("."), "Check the path") from error
