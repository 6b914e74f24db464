"""S3 and the stores that speak its protocol, through boto3."""

import base64
import contextlib
import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

import boto3
import urllib3
from boto3.s3.transfer import TransferConfig
from botocore import UNSIGNED, exceptions, handlers, parsers
from botocore.client import BaseClient
from botocore.config import Config
from botocore.response import StreamingBody
from botocore.session import Session, get_session

from ...errors import UsageError
from ...messages import without_secrets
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
from .s3_shortcut import Shortcut

_CREDENTIALS_ADVICE = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, to credentials that are valid"
# These are no fault of one object, so they must never reject a row.
_CREDENTIALS_CODES = {
    "ExpiredToken", "InvalidAccessKeyId", "InvalidToken", "RequestTimeTooSkewed", "SignatureDoesNotMatch",
    "TokenRefreshRequired",
}  # fmt: skip
_RENEWALS = ("AssumeRole", "GetRoleCredentials", "CreateToken")  # boto3 asks other services for these on the way.
_PASSING_CODES = {"BadDigest", "ConditionalRequestConflict", "IncompleteBody", "InternalError", "RequestTimeout"}
_CUT_CONNECTION = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.CredentialRetrievalError,
    parsers.ResponseParserError,
    urllib3.exceptions.HTTPError,
)
_NO_CREDENTIALS = f"No credentials for S3 were found. {_CREDENTIALS_ADVICE}"
_PERMISSIONS_ADVICE = "Check the permissions. If the bucket has its readers pay, set AWS_REQUEST_PAYER=requester"
_CONFIG = Config(
    max_pool_connections=REQUESTS_AT_ONCE,
    connect_timeout=CONNECT_SECONDS,
    read_timeout=SILENCE_SECONDS,
    retries={"total_max_attempts": 1},  # Its own retries would multiply ours, and they miss a cut body.
)
_AMAZON = re.compile(r"https?://[^/]+\.(amazonaws\.com(\.cn)?|api\.aws)")
_FOLDER_TAG = '""'  # SeaweedFS answers a GET of a folder with an empty file that has this ETag.


class _BadRequest(StoreError):
    """The store cannot do what was asked in the way that it was asked."""


class S3Client(Client):
    """It takes its credentials and its endpoint from Beam's `options`, and else from wherever boto3 finds them.

    Without credentials its requests are unsigned, which is how a public bucket is read.
    """

    def __init__(self, options: Mapping[str, Any]) -> None:
        core, verify = get_session(), _certificates_to_trust(options.get("verify"))
        try:
            session = boto3.session.Session(
                aws_access_key_id=options.get("access_key_id"),
                aws_secret_access_key=options.get("secret_access_key"),
                aws_session_token=options.get("session_token"),
                botocore_session=core,
            )
            self.is_anonymous = session.get_credentials() is None
            self._boto = session.client(
                "s3",
                region_name=options.get("region_name"),
                api_version=options.get("api_version"),
                use_ssl=not options.get("disable_ssl"),
                verify=verify,
                endpoint_url=options.get("endpoint_url"),
                config=_CONFIG.merge(Config(signature_version=UNSIGNED)) if self.is_anonymous else _CONFIG,
            )
        except (exceptions.BotoCoreError, ValueError) as error:
            raise StoreError("s3://", str(error).rstrip("."), "Check the settings for S3") from None
        events = self._boto.meta.events
        events.unregister("before-call.s3", handlers.add_expect_header)  # It costs each upload a round trip.
        if not _AMAZON.fullmatch(self._boto.meta.endpoint_url) and not _has_checksum_setting(core):
            self._send_no_trailers()

        pays = os.environ.get("AWS_REQUEST_PAYER", "").lower() in ("requester", "true")
        headers = {"x-amz-request-payer": "requester"} if pays else {}
        events.register("before-call.s3", lambda params, **_: params["headers"].update(headers))
        self.access_advice = _NO_CREDENTIALS if self.is_anonymous else _PERMISSIONS_ADVICE

        if verify is None:
            verify = core.get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE", True)
        self._shortcut = Shortcut(self._boto, session.get_credentials, verify, headers)

    def _send_no_trailers(self) -> None:
        """Some stores refuse the checksum that boto3 sends behind an upload. All take an MD5 ahead of it."""
        self._boto.meta.config.request_checksum_calculation = "when_required"
        for operation in ("PutObject", "UploadPart"):
            self._boto.meta.events.register(f"provide-client-params.s3.{operation}", _add_md5)

    def get(self, where: Location, start: int, end: int | None) -> Download:
        headers = range_header(start, end)
        with _translating(where):
            answer = self._shortcut.ask("GET", where, headers)
            if answer is None:
                response = self._boto.get_object(Bucket=where.bucket, Key=where.key, **headers)
                body = response["Body"]
                answer = Answer(response["ResponseMetadata"]["HTTPHeaders"], _blocks(body, where), body.close)
        tag = answer.headers.get("etag", "")
        if tag == _FOLDER_TAG:
            answer.close()
            raise error_for(404, "", where)
        return Download.of(answer, version=tag, revision=tag)

    def head(self, where: Location) -> Stat:
        try:
            with _translating(where):
                if answer := self._shortcut.ask("HEAD", where, {}):
                    answer.close()
                    return Stat(int(answer.headers.get("content-length", 0)), answer.headers.get("etag", ""))
                response = self._boto.head_object(Bucket=where.bucket, Key=where.key)
                return Stat(response["ContentLength"], response.get("ETag", ""))
        except (PermissionError, _BadRequest):
            download = self.get(where, 0, None)  # The answer to a HEAD has no body, and so does not say what is wrong.
            download.close()
            return download.stat

    def list_page(self, where: Location, is_deep: bool, token: str | None, limit: int) -> KeyPage:
        request = {"Bucket": where.bucket, "Prefix": where.key, "MaxKeys": limit}
        if not is_deep:
            request["Delimiter"] = "/"
        if token:
            request["ContinuationToken"] = token
        with _translating(where):
            page = self._boto.list_objects_v2(**request)
        next_token = page.get("NextContinuationToken") or None
        is_truncated = page.get("IsTruncated", True)  # An answer that lacks this is no whole page.
        if is_truncated and not next_token:
            raise PassingFault("A listing is cut short, and does not say where it goes on")
        files = [entry["Key"] for entry in page.get("Contents", ())]
        folders = [entry["Prefix"] for entry in page.get("CommonPrefixes", ())]
        stats = tuple(Stat(entry.get("Size", 0), entry.get("ETag", "")) for entry in page.get("Contents", ()))
        return KeyPage(files + folders, next_token if is_truncated else None, stats)

    def put(self, where: Location, data: bytes) -> None:
        self._put(where, data)

    def put_if(self, where: Location, data: bytes, revision: str | None) -> None:
        condition = {"IfNoneMatch": "*"} if revision is None else {"IfMatch": revision}
        try:
            self._put(where, data, **condition)
        except _BadRequest:  # Some stores take no conditions.
            self._put(where, data)

    def _put(self, where: Location, data: bytes, **condition: str) -> None:
        with _translating(where):
            self._boto.put_object(Bucket=where.bucket, Key=where.key, Body=data, **condition)

    def start_upload(self, where: Location) -> Upload:
        with _translating(where):
            started = self._boto.create_multipart_upload(Bucket=where.bucket, Key=where.key)
        return _MultipartUpload(self._boto, where, started["UploadId"])

    def unfinished_uploads(self, where: Location) -> list[Upload]:
        with _translating(where):
            pages = self._boto.get_paginator("list_multipart_uploads").paginate(Bucket=where.bucket, Prefix=where.key)
            listed = [upload for page in pages for upload in page.get("Uploads", ())]
        return [
            _MultipartUpload(self._boto, where._replace(key=upload["Key"]), upload["UploadId"])
            for upload in listed
            if upload["Key"].startswith(where.key)  # Not every store heeds the prefix.
        ]

    def copy(self, source: Location, target: Location) -> None:
        origin = {"Bucket": source.bucket, "Key": source.key}
        try:
            with _translating(source):
                self._boto.copy_object(CopySource=origin, Bucket=target.bucket, Key=target.key)
        except _BadRequest:  # It is over 5 GB, or in SeaweedFS it is missing. This looks, and then copies in pieces.
            with _translating(source):
                self._boto.copy(origin, target.bucket, target.key, Config=TransferConfig(multipart_chunksize=1 << 30))

    def delete(self, where: Location) -> None:
        with _translating(where):
            self._boto.delete_object(Bucket=where.bucket, Key=where.key)

    def delete_if(self, where: Location, revision: str) -> None:
        try:
            with _translating(where):
                self._boto.delete_object(Bucket=where.bucket, Key=where.key, IfMatch=revision)
        except _BadRequest:  # Some stores take no conditions.
            self.delete(where)

    def delete_many(self, where: Location, keys: list[str]) -> list[str]:
        objects = [{"Key": key} for key in keys]
        try:
            with _translating(where):
                answer = self._boto.delete_objects(Bucket=where.bucket, Delete={"Objects": objects})
        except OSError:  # Some stores lack this request. Any other fault will show again, with its object's name.
            return keys
        deleted = {entry["Key"] for entry in answer.get("Deleted", ())}
        return [key for key in keys if key not in deleted]


class _MultipartUpload(Upload):
    def __init__(self, boto: BaseClient, where: Location, id: str) -> None:
        self._boto, self._where = boto, where
        self._tags: dict[int, str] = {}
        self._name = {"Bucket": where.bucket, "Key": where.key, "UploadId": id}

    def send(self, number: int, offset: int, data: bytes, is_last: bool) -> None:
        if number not in self._tags:
            with _translating(self._where):
                self._tags[number] = self._boto.upload_part(PartNumber=number, Body=data, **self._name)["ETag"]
        if is_last:
            self._complete(offset + len(data))

    def _complete(self, size: int) -> None:
        """If an earlier try succeeded and its answer was lost, some stores no longer know the upload."""
        parts = [{"PartNumber": number, "ETag": tag} for number, tag in self._tags.items()]
        try:
            with _translating(self._where):
                self._boto.complete_multipart_upload(MultipartUpload={"Parts": parts}, **self._name)
        except FileNotFoundError:
            with _translating(self._where):
                found = self._boto.head_object(Bucket=self._where.bucket, Key=self._where.key)
            if (found["ContentLength"], found["ETag"].strip('"')) != (size, self._tag_of_the_whole()):
                raise

    def _tag_of_the_whole(self) -> str:
        """Return the ETag that S3 gives an object of these parts."""
        digests = b"".join(bytes.fromhex(tag.strip('"').partition("-")[0]) for tag in self._tags.values())
        return f"{hashlib.md5(digests, usedforsecurity=False).hexdigest()}-{len(self._tags)}"

    def abort(self) -> None:
        with _translating(self._where):
            self._boto.abort_multipart_upload(**self._name)


def _certificates_to_trust(verify: str | bool | None) -> str | bool | None:
    """Return Beam's --s3_verify as boto3 takes it. That would take "false" for the path of a certificate."""
    if not isinstance(verify, str):
        return verify
    if verify.lower() in ("true", "false"):
        return verify.lower() == "true"
    if not os.path.exists(verify):
        raise UsageError(f"--s3_verify or --aws_verify is {verify}. Give true, false, or the path of a certificate.")
    return verify


def _has_checksum_setting(core: Session) -> bool:
    setting = "request_checksum_calculation"
    return f"AWS_{setting.upper()}" in os.environ or setting in core.get_scoped_config()


def _add_md5(params: dict[str, Any], **_: Any) -> None:
    params["ContentMD5"] = base64.b64encode(hashlib.md5(params["Body"], usedforsecurity=False).digest()).decode()


def _blocks(body: StreamingBody, where: Location) -> Iterator[bytes]:
    with _translating(where):
        yield from body.iter_chunks(BLOCK_BYTES)


@contextlib.contextmanager
def _translating(where: Location) -> Iterator[None]:
    """Turn boto3's errors into those of a `Client`. Some are no cause, since they repeat the endpoint's password."""
    try:
        yield
    except exceptions.ClientError as error:
        if error.operation_name.startswith(_RENEWALS):  # Its 403 says nothing of the object, and must reject no row.
            cause = f"The credentials could not be renewed ({error})"
            raise StoreError(str(where), cause, _CREDENTIALS_ADVICE) from error
        raise _refusal(error.response, where) from error
    except (exceptions.EndpointConnectionError, exceptions.ConnectTimeoutError, exceptions.SSLError) as error:
        raise NoConnection(without_secrets(str(error))) from None
    except _CUT_CONNECTION as error:
        raise PassingFault(without_secrets(str(error))) from None
    except exceptions.BotoCoreError as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise StoreError(str(where), cause, "Check the path and the settings for S3") from None


def _refusal(response: Mapping[str, Any], where: Location) -> Exception:
    status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    code = response.get("Error", {}).get("Code", "")
    message = (response.get("Error", {}).get("Message") or code).rstrip(".")
    if code == "NoSuchBucket":
        return NoBucket(where)
    if code in _CREDENTIALS_CODES:
        return StoreError(str(where), f"The store refuses the credentials ({code}: {message})", _CREDENTIALS_ADVICE)
    if code in _PASSING_CODES:
        return PassingFault(f"The store answered {status} ({message})")
    if status in (400, 501):
        return _BadRequest(str(where), f"The store answered {status} ({message})", "Check the path and the endpoint")
    return error_for(status, message, where)
