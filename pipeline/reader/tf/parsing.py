"""Parse functions: a serialized record to a dict of tensors."""

from collections.abc import Callable, Mapping
from typing import Any

from ...transforms.format.fields import BARE, Field, Values, needed_keys
from ...transforms.format.image_fields import FORMAT
from ...transforms.format.layouts import LAYOUTS
from ...transforms.format.protos import STEPS_PREFIX
from ...transforms.format.schema import Feature, Schema
from ...transforms.lazy import tf
from ..datasets import open_dataset
from ..opened import Dataset

_KINDS = {int: "int64", float: "float32", str: "string", bytes: "string"}


def parse_keys(fields: list[Field], records: Any) -> Values:
    """Return the stored values that `fields` need, from one record or a batch."""
    keys = needed_keys(fields)
    if BARE in keys:
        return {BARE: records}
    specs = {name: key.spec() for name, key in keys.items() if not key.in_steps}
    list_keys = {name.removeprefix(STEPS_PREFIX): name for name, key in keys.items() if key.in_steps}
    if list_keys:
        list_specs = {stored: keys[name].spec() for stored, name in list_keys.items()}
        context, lists = tf.io.parse_single_sequence_example(records, specs, list_specs)
        return context | {name: lists[stored] for stored, name in list_keys.items()}
    parse = tf.io.parse_example if records.shape.rank else tf.io.parse_single_example
    return parse(records, specs)


def decode(fields: list[Field], parsed: Values) -> Values:
    """Return all that `fields` give, from what `parse_keys` has returned."""
    return {name: value for field in fields for name, value in field.decode(parsed).items()}


def parser(
    path: Any,
    split: str | None = None,
    *,
    shape: Any = None,
    dtype: Any = None,
    stored_dtype: Any = None,
    cast: Any = None,
    label_key: str | None = None,
    image_key: str | None = None,
) -> Callable[[Any], Values]:
    """Return the parse function for the records of the dataset at `path`, for a TFRecordDataset of your own.

    `split` matters only where some splits have no labels or masks. Without it, the function is for those that have.
    Files without dataset.json may need `shape` and `stored_dtype` for raw pixels, and `label_key` or `image_key`.
    """
    dataset = open_dataset(path, shape, stored_dtype or dtype, cast, label_key=label_key, image_key=image_key)
    if split is None:
        split = _fullest_split(dataset)
    fields = dataset.contents_to_read(dataset.choose(split)).fields
    layout = dataset.info and dataset.info.layout
    return lambda record: _parse(fields, _checked(record, layout) if layout else _scalar(record))


def _fullest_split(dataset: Dataset) -> str:
    """Return the first split of those that lack the fewest targets."""
    if info := dataset.info:
        return min(dataset.splits, key=lambda name: len(info.splits[name].lacks))
    if dataset.hints.label_key:
        return max(dataset.splits, key=lambda name: dataset.hints.label_key in dataset.contents(name).keys)
    return next(iter(dataset.splits))


def _scalar(record: Any) -> Any:
    return tf.ensure_shape(tf.convert_to_tensor(record, tf.string), ())


def _parse(fields: list[Field], record: Any) -> Values:
    return decode(fields, parse_keys(fields, record))


def _checked(record: Any, expected: str) -> Any:
    """Return `record`, unless it has another layout. TensorFlow's own error would only name a missing key."""
    record = _scalar(record)
    is_example = tf.strings.substr(record, 0, 1) == b"\n"
    markers = {key: kind for layout in LAYOUTS.values() for key, kind in layout.marker}
    spec = {key: tf.io.VarLenFeature(tf.string if kind == "bytes" else kind) for key, kind in markers.items()}
    parsed = tf.io.parse_single_example(tf.where(is_example, record, b""), spec)

    def complaint(name: str) -> str:
        function = f"parse_{name.replace('-', '_')}"
        use = f"imgshard.reader.{function if function in globals() else 'parser(path)'}"
        return "" if name == expected else f"This record has the {name} layout, not {expected}. Use {use}."

    message = tf.constant(f"This record does not have the {expected} layout. Run imgshard inspect on its file.")
    for layout in sorted(LAYOUTS.values(), key=lambda layout: len(layout.marker)):  # The closest match comes last.
        fits = [tf.size(parsed[key].values) > 0 for key, _ in layout.marker] or [~is_example]
        message = tf.where(tf.reduce_all(fits), complaint(layout.name), message)
    with tf.control_dependencies([tf.debugging.Assert(message == b"", [message])]):
        return tf.identity(record)


def _feature(kind: Any) -> Feature:
    if isinstance(kind, list):
        return Feature(_feature(kind[0]).dtype, (None,))
    return kind if isinstance(kind, Feature) else Feature(_KINDS.get(kind) or tf.as_dtype(kind).name)


def _schema(
    channels: int | None = 3,
    dtype: Any = "uint8",
    rank: int = 3,
    label: Any = int,
    mask: Any = None,
    columns: Mapping[str, Any] = {},
    keypoints: int = 0,
    masks: bool = False,
    **settings: Any,
) -> Schema:
    features = {"image": Feature(tf.as_dtype(dtype).name, (None, None, channels) if rank == 3 else (None,) * rank)}
    if label:
        features["label"] = _feature(label)
    if mask:
        features["mask"] = Feature(tf.as_dtype(mask).name, (None, None, 1))
    if keypoints:
        features["keypoints"] = Feature("float32", (None, keypoints, 3))
    if masks:
        features["masks"] = Feature("uint8", (None, None, None))
    return Schema(features | {name: _feature(kind) for name, kind in columns.items()}, **settings)


def _parse_as(layout: str, record: Any, **holds: Any) -> Values:
    return _parse(LAYOUTS[layout].fields(_schema(**holds)), _checked(record, layout))


def parse_encoded(record: Any, **holds: Any) -> Values:
    """Parse an `encoded` record into `image`, `label` and `filename`, without a dataset.json.

    Say where records differ from the usual: `channels=3`, `dtype="uint8"`, `rank=3`, `label=int` (or float, `[int]`
    for several, None for none), `mask=None` (or its dtype), and `columns={"name": str}`.
    """
    return _parse_as("encoded", record, **holds)


def parse_raw(record: Any, **holds: Any) -> Values:
    """Parse a `raw` record. It takes the keywords of `parse_encoded`."""
    return _parse_as("raw", record, **holds)


def parse_tensor_example(record: Any, **holds: Any) -> Values:
    """Parse a `tensor-example` record. It takes the keywords of `parse_encoded`."""
    return _parse_as("tensor-example", record, **holds)


def parse_tensor(record: Any, label: Any = None, **holds: Any) -> Values:
    """Parse a `tensor` record, with the keywords of `parse_encoded`. Name any target, which a record cannot do."""
    return _parse_as("tensor", record, label=label, **holds)


def parse_detection(record: Any, **holds: Any) -> Values:
    """Parse a `detection` record into `image`, `boxes` as rel_yxyx, `label` and the other lists of its objects.

    It takes `channels` and `columns` as `parse_encoded` does, `keypoints=17` for so many points, and `masks=True`.
    """
    return _parse_as("detection", record, **holds)


def parse_fsns(record: Any, max_length: int | None = None, **holds: Any) -> Values:
    """Parse a record of the `fsns` layout, which holds a PNG or raw pixels.

    It gives `image`, `label`, `unpadded_label`, `text`, `length`, `orig_width` and `filename`.
    """
    record = _checked(record, "fsns")

    def reading(format: str) -> Callable[[], Values]:
        return lambda: _parse(LAYOUTS["fsns"].fields(_schema(max_length=max_length, format=format, **holds)), record)

    stored = tf.io.parse_single_example(record, {FORMAT: tf.io.FixedLenFeature((), tf.string)})[FORMAT]
    return tf.cond(tf.strings.lower(stored) == b"raw", reading("raw"), reading("png"))
