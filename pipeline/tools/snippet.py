"""Plain TensorFlow code that parses a dataset without imgshard."""

import os

from ..reader.shards import ShardFile
from ..transforms.format.fields import BARE, DTYPES, Field, Key


def _spec(key: Key) -> str:
    if None in key.shape:
        return f"tf.io.FixedLenSequenceFeature([], tf.{DTYPES[key.kind]}, allow_missing=True)"
    return f"tf.io.FixedLenFeature({list(key.shape)}, tf.{DTYPES[key.kind]})"


def _files(shards: list[ShardFile]) -> str:
    paths = [shard.path for shard in shards]
    start = os.path.commonprefix(paths).rstrip("0123456789")
    end = os.path.commonprefix([path[::-1] for path in paths])[::-1]
    if len(paths) < 4 or "-of-" not in end or set(start + end) & set("*?[\\"):
        return repr(paths)
    return f"sorted(tf.io.gfile.glob({start + '*' + end[end.rindex('-of-') :]!r}))"


def snippet(fields: list[Field], shards: list[ShardFile]) -> str:
    keys = {key: field.keys[key] for field in fields for key in field.needs}
    code = {name: line for field in fields for name, line in field.snippet().items()}
    given = [name for field in fields for name in field.gives]
    lines = ["import tensorflow as tf", "", f"def parse({'x' if BARE in keys else 'record'}):"]
    if BARE not in keys:
        lines.append("    x = tf.io.parse_single_example(record, {")
        lines += [*(f"        {name!r}: {_spec(key)}," for name, key in keys.items()), "    })"]
    lines += (f"    {name} = {line}" for name, line in code.items() if name not in given)
    lines += ["    return {", *(f"        {name!r}: {code[name]}," for name in given), "    }", ""]
    compression = "" if shards[0].compression == "none" else f", {shards[0].compression.upper()!r}"
    lines += [f"files = {_files(shards)}", f"dataset = tf.data.TFRecordDataset(files{compression}).map(parse)"]
    return "\n".join(lines)
