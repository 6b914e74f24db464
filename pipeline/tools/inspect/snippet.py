"""Plain TensorFlow code that parses a dataset without imgshard."""

import os

from ...reader.shards import ShardFile
from ...transforms.format.fields import BARE, Field, Key, needed_keys
from ...transforms.format.protos import STEPS_PREFIX


def snippet(fields: list[Field], shards: list[ShardFile]) -> str:
    """Return a program whose `dataset` gives what `fields` do. Without fields it gives the records' bytes."""
    imports = ["import tensorflow as tf", *(line for field in fields for line in field.snippet_imports)]
    arguments = "files"
    if shards[0].compression != "none":
        arguments += f", {shards[0].compression.upper()!r}"
    reading = [f"files = {_files(shards)}", f"dataset = tf.data.TFRecordDataset({arguments})"]
    if not fields:
        return "\n".join([*imports, "", *reading])
    return "\n".join([*imports, "", *_parse_function(fields), "", *reading]) + ".map(parse)"


def _parse_function(fields: list[Field]) -> list[str]:
    code = {name: line for field in fields for name, line in field.snippet().items()}
    given = [name for field in fields for name in field.gives]
    steps = [f"    {name} = {line}" for name, line in code.items() if name not in given]
    results = [f"        {name!r}: {code[name]}," for name in given]
    return [*_parsing(needed_keys(fields)), *steps, "    return {", *results, "    }"]


def _parsing(keys: dict[str, Key]) -> list[str]:
    """Return the start of the parse function, up to where `x` holds the stored values."""
    if BARE in keys:
        return ["def parse(x):"]
    context = [f"        {name!r}: {key.spec_code()}," for name, key in keys.items() if not key.in_steps]
    lists = {name: name.removeprefix(STEPS_PREFIX) for name, key in keys.items() if key.in_steps}
    if not lists:
        return ["def parse(record):", "    x = tf.io.parse_single_example(record, {", *context, "    })"]
    return [
        "def parse(record):",
        "    x, lists = tf.io.parse_single_sequence_example(record, {",
        *context,
        "    }, {",
        *(f"        {stored!r}: {keys[name].spec_code()}," for name, stored in lists.items()),
        "    })",
        *(f"    x[{name!r}] = lists[{stored!r}]" for name, stored in lists.items()),
    ]


def _files(shards: list[ShardFile]) -> str:
    """Return code for the list of the shards' paths: a glob, if they are many and it is safe."""
    paths = [shard.path for shard in shards]
    start = os.path.commonprefix(paths).rstrip("0123456789")
    end = os.path.commonprefix([path[::-1] for path in paths])[::-1]
    if len(paths) < 4 or "-of-" not in end or set(start + end) & set("*?[\\"):
        return repr(paths)
    return f"sorted(tf.io.gfile.glob({start + '*' + end[end.rindex('-of-') :]!r}))"
