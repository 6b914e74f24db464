"""Checking the files beside the shards of one of our datasets, which other readers rely on."""

from collections.abc import Iterator

from ...reader.shards import on_threads
from ...transforms import storage
from ...transforms.format.dataset_json import DatasetInfo
from ...transforms.format.index import is_whole_index
from ...transforms.format.names import DATASET_JSON, REJECTED_CSV, index_name
from ...transforms.format.side_files import side_files

_MEND = "Run the same convert command to mend it."


def side_file_faults(info: DatasetInfo) -> Iterator[str]:
    """Name each file that dataset.json lists and that is missing, empty, cut short or changed."""
    texts = side_files(info)
    indexed = {index_name(shard.file): shard for shard in info.shards}

    def is_whole(name: str, content: bytes) -> bool:
        if name in indexed:
            return is_whole_index(content, indexed[name].records, indexed[name].bytes)
        if name in texts:
            return content == texts[name].encode(errors="backslashreplace")
        if name == REJECTED_CSV:  # It has a header, and a line for each row.
            return content.count(b"\n") == 1 + sum(info.rejected.values()) and b"\0" not in content
        return True  # A later release has written it.

    def fault(path: str) -> str | None:
        name = path.removeprefix(f"{info.path}/")
        try:
            content = storage.store(path).read(path)
        except (FileNotFoundError, NotADirectoryError):
            return f"{name} is missing. {_MEND}"
        except OSError as error:
            return f"{name} cannot be read: {error.strerror or error}. Check it and its permissions."
        if not content:
            return f"{name} is empty. {_MEND}"
        if not is_whole(name, content):
            return f"{name} is cut short or changed, and no longer agrees with {DATASET_JSON}. {_MEND}"
        return None

    yield from filter(None, on_threads(fault, [f"{info.path}/{name}" for name in info.files]))
