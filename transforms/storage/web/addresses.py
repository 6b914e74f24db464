"""Web addresses as text: which cells are one, and what one is called once its secrets are gone."""

import hashlib
import re
from typing import Any, TypeGuard
from urllib.parse import unquote

START = r"(?i:https?)://"

_START = re.compile(START)
_ADDRESS = re.compile(
    rf"(?P<scheme>{START})(?:[^/?#]*@|[^/?#@:\[]*:(?![0-9]*(?:[/?#]|\Z))[^@]*@)?"  # A password may have a slash.
    r"(?P<host>[^/?#]*)(?P<path>[^?#]*)\??(?P<query>[^#]*)"
)
_SESSION_IN_A_PATH = re.compile(r";\w*(?:sess|token|sig)\w*=[^/]*", re.IGNORECASE)

# These are the names of a query's parameters, in lower case and without marks.
_SIGNATURE = re.compile(
    r".*(signature|securitytoken|secret|password|passwd|credential|hmac|jwt|apikey|accesskey|accesskeyid|sessionid)"
    r"|sig|sign|authorization|authkey|pwd|phpsessid|hdnts|hdnea|verify"
)
_TOKEN = re.compile(r".*token|auth|key")  # It is a secret too, but some servers tell their pictures apart by it.
_PART_OF_SIGNING = re.compile(
    r"x(amz|goog)\w*|x(oss|tos|bce)(date|expires|algorithm|signatureversion|signedheaders|additionalheaders)"
    r"|q(signalgorithm|ak|signtime|keytime|headerlist|urlparamlist)"
    r"|x?(expires?|expiry|expiration|exp)|policy|keypairid|hashalgorithm|keyname|urlprefix|googleaccessid"
)
# The names of some schemes are too short to mean anything alone. They count where all those of the key are there.
_SCHEMES = {
    ("sig",): r"s[vtersip]|spr|sip|srt|sdd|ses|sk[tesv]|s[kau]oid|sktid|scid",  # Azure
    ("ex", "hm"): r"ex|is|hm",  # Discord
    ("oh", "oe"): r"oh|oe|nc\w+",  # Facebook and Instagram
    ("md5", "expires"): r"md5|expires",  # nginx
}
_NAMES_A_PICTURE = re.compile(r".*\.(jpe?g|png|webp|gif|bmp|tiff?|avif|heic|npy)", re.IGNORECASE)


def is_address(cell: Any) -> TypeGuard[str]:
    """Whether a cell is an http or https address."""
    return isinstance(cell, str) and "://" in cell and _START.match(cell) is not None


def is_only_an_address(text: str) -> bool:
    """Whether a text is an address, with nothing after it."""
    return is_address(text.strip()) and len(text.split()) == 1


def path_of(address: str) -> str:
    """Return what lies between an address's host and its query."""
    return _parts(address)["path"]


def host_of(address: str) -> str:
    """Return the host of an address, with its port if it has one."""
    return _parts(address)["host"].lower()


def name_of(address: str) -> str:
    """Return the address without its login, its signature and its fragment. It is the same when signed anew.

    Records and ledgers store such names, and splits follow from them.
    """
    parts = _parts(address)
    query = "&".join(_without_signing(parts["query"].split("&"))) if parts["query"] else ""
    name = parts["scheme"] + parts["host"] + _SESSION_IN_A_PATH.sub("", parts["path"])
    return f"{name}?{query}" if query else name


def digest_of_tokens(address: str) -> str:
    """Return a text that stands for the secrets in an address which may also say what picture it leads to."""
    parts = _parts(address)
    tokens = [each for each in parts["query"].split("&") if _is_token(_key(each))]
    if _NAMES_A_PICTURE.fullmatch(parts["path"]):
        tokens = [each for each in tokens if _key(each) == "key"]
    return hashlib.sha256(ascii(tokens).encode()).hexdigest()[:12] if tokens else ""


def _parts(address: str) -> re.Match[str]:
    parts = _ADDRESS.match(address)
    assert parts
    return parts


def _key(parameter: str) -> str:
    return re.sub(r"[\W_]", "", unquote(parameter.removeprefix("amp;").partition("=")[0])).lower()


def _is_token(key: str) -> bool:
    return _TOKEN.fullmatch(key) is not None and not _SIGNATURE.fullmatch(key)


def _without_signing(parameters: list[str]) -> list[str]:
    keys = list(map(_key, parameters))
    signing = {key for key in keys if _SIGNATURE.fullmatch(key) or _TOKEN.fullmatch(key)}
    for marks, names in _SCHEMES.items():
        if all(mark in keys for mark in marks):
            signing.update(key for key in keys if re.fullmatch(names, key))
    if signing:
        signing.update(filter(_PART_OF_SIGNING.fullmatch, keys))
    return [parameter for parameter, key in zip(parameters, keys, strict=True) if key not in signing]
