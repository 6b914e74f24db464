"""Parsing the XML of annotations. No entity is ever expanded."""

from typing import Any

from ...errors import BadRow
from ...storage import Stores
from .annotated import BROKEN

_HEAD_BYTES = 4096


def head_of(stores: Stores, path: str) -> bytes:
    """Return the start of a text file, without the zeros that UTF-16 adds."""
    with stores.open(path) as file:
        return file.read(_HEAD_BYTES).replace(b"\0", b"")


def parse_xml(data: bytes, encoding: str | None) -> Any:
    """Return the root element. Raises BadRow if there is none."""
    from lxml import etree

    try:
        document = data.decode(encoding).encode() if encoding else data
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, encoding="utf-8" if encoding else None)
        root = etree.fromstring(document.lstrip(), parser)
    except (etree.XMLSyntaxError, UnicodeError) as error:
        raise BadRow(BROKEN, f"it is not XML ({error}). Mend it, or name its encoding with --encoding.") from error
    definitions = root.getroottree().docinfo.internalDTD
    if next(root.iter(etree.Entity), None) is not None or (definitions is not None and definitions.entities()):
        raise BadRow(BROKEN, "it has XML entities of its own, which are never expanded. Spell them out.")
    return root
