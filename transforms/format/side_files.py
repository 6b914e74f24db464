"""The files beside the shards that people and other readers use."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from .classes import numbered_lines, on_one_line
from .dataset_json import DatasetInfo
from .fields import BARE, DTYPES, Key
from .image_fields import EncodedImage, EncodedMask
from .layouts import LAYOUTS
from .names import LABELS_TXT, TFDS_FEATURES, TFDS_INFO
from .object_fields import OWN_ID

_TFDS = "tensorflow_datasets.core.features."


def side_files(info: DatasetInfo) -> dict[str, str]:
    """Return the text of each file that follows from dataset.json, by name. `verify` holds the files to these."""
    layout = LAYOUTS[info.layout]
    files = layout.side_files(info.schema, info.counts) if layout.side_files else {}
    if info.classes:
        files[LABELS_TXT] = numbered_lines(info.classes)
    return files | _tfds_files(info)


def _tfds_files(info: DatasetInfo) -> dict[str, str]:
    """Return what `tfds.builder_from_directory` needs. It reads no gzip, bare tensors or split named "all"."""
    fields = LAYOUTS[info.layout].fields(info.schema)
    keys = {key: spec for field in fields for key, spec in field.keys.items() if key != OWN_ID}
    if info.compression != "none" or BARE in keys or "all" in map(str.lower, info.splits):
        return {}
    key_of = {name: field.needs[0] for field in fields for name in field.gives}
    features, files = {key: _tensor(spec) for key, spec in keys.items()}, {}
    for field in fields:
        if isinstance(field, EncodedImage | EncodedMask) and field.feature.shape[2]:
            dtype, shape = "uint8" if field.feature.dtype == "uint8" else "uint16", _shape(field.feature.shape)
            features[field.needs[0]] = _feature("image_feature.Image", "image", shape=shape, dtype=dtype)

    label = key_of.get("label")
    if label and info.num_classes and keys[label].kind == "int64" and not info.charset:
        features[label] = _feature("class_label_feature.ClassLabel", "classLabel", numClasses=str(info.num_classes))
        names_file = label.replace("/", ".")
        if keys[label].shape:
            features[label] = _sequence(features[label])
        if info.classes and len(set(info.classes)) == len(info.classes):
            files[f"{names_file}.labels.txt"] = "".join(f"{on_one_line(name)}\n" for name in info.classes)

    dataset: dict[str, Any] = {"name": "imgshard", "version": "1.0.0", "fileFormat": "tfrecord"}
    dataset["splits"] = [
        {
            "name": listed,
            "numBytes": str(split.bytes),
            "shardLengths": [str(shard.records) for shard in split.shards],
            "filepathTemplate": f"{'{SPLIT}' if listed == name else name}-{{SHARD_X_OF_Y}}.{{FILEFORMAT}}",
        }
        for (name, split), listed in zip(info.splits.items(), _tfds_split_names(info.splits), strict=True)
    ]
    if target := label or key_of.get("mask") or next(iter(info.schema.aligned), None):
        dataset["supervisedKeys"] = {"tuple": {"items": [{"featureKey": key_of["image"]}, {"featureKey": target}]}}
    everything = _feature("features_dict.FeaturesDict", "featuresDict", features=features)
    for name, document in ((TFDS_INFO, dataset), (TFDS_FEATURES, everything)):
        files[name] = json.dumps(document, indent=1) + "\n"
    return files


def _tfds_split_names(splits: Collection[str]) -> Iterator[str]:
    """TFDS takes only word characters and hyphens, so the split a.b is a_b there."""
    taken = set(splits)
    for name in splits:
        listed = re.sub(r"[^\w-]", "_", name)
        while listed != name and listed in taken:
            listed += "_"
        taken.add(listed)
        yield listed


def _feature(python_class: str, kind: str, **content: Any) -> dict[str, Any]:
    return {"pythonClassName": _TFDS + python_class, kind: content}


def _shape(shape: Iterable[int | None]) -> dict[str, Any]:
    return {"dimensions": [str(-1 if size is None else size) for size in shape]}


def _sequence(item: dict[str, Any]) -> dict[str, Any]:
    return _feature("sequence_feature.Sequence", "sequence", feature=item, length="-1")


def _tensor(key: Key) -> dict[str, Any]:
    if None in key.shape:
        return _sequence(_tensor(Key(key.kind)))
    return _feature("tensor_feature.Tensor", "tensor", shape=_shape(key.shape), dtype=DTYPES[key.kind], encoding="none")
