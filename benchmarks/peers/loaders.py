"""One training loader, in a process of its own. It prints the images a second after the first batch.

loaders.py NAME FOLDER WORKERS

FOLDER holds the same JPEGs in the form that each loader prefers, and the name `prepare` makes those from its shards.
Each gives shuffled batches of 64 uint8 images at 224x224, with their labels.
"""

import io
import math
import random
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

BATCH, SIDE = 64, 224
SHARDS = 8

FOLDER, WORKERS = Path(sys.argv[2]), int(sys.argv[3])


def stored() -> Iterator[tuple[bytes, int]]:
    """Yield the JPEG and the label of each record in the shards."""
    from imgshard.transforms.format import framing, protos

    for shard in sorted(FOLDER.glob("shards/*.tfrecord")):
        for example in map(protos.parse_example, framing.records(str(shard), "none")):
            yield example["image/encoded"].values[0], example["image/class/label"].values[0]


def prepare() -> None:
    import webdataset
    from array_record.python.array_record_module import ArrayRecordWriter
    from litdata.streaming import Cache

    samples = list(stored())
    (FOLDER / "tars").mkdir()
    (FOLDER / "litdata").mkdir()
    tars = webdataset.ShardWriter(f"{FOLDER}/tars/%d.tar", maxcount=math.ceil(len(samples) / SHARDS), verbose=0)
    array_records = ArrayRecordWriter(f"{FOLDER}/grain.array_record", "group_size:1,uncompressed")
    chunks = Cache(f"{FOLDER}/litdata", chunk_bytes="32MB")
    for number, (jpeg, label) in enumerate(samples):
        loose = FOLDER / f"files/{label}/{number}.jpg"
        loose.parent.mkdir(parents=True, exist_ok=True)
        loose.write_bytes(jpeg)
        tars.write({"__key__": str(number), "jpg": jpeg, "cls": label})
        array_records.write(label.to_bytes(4) + jpeg)
        chunks[number] = (jpeg, label)
    tars.close()
    array_records.close()
    chunks.done()
    chunks.merge()


def imgshard_batches(**options: Any) -> Iterable[Any]:
    import imgshard

    data = imgshard.open(FOLDER / "shards")
    return data.batches(BATCH, size=SIDE, shuffle=True, as_supervised=True, workers=WORKERS, **options)


def second_epoch() -> Iterable[Any]:
    batches = imgshard_batches(fit="random-crop", flip=True, cache=True)
    for _ in batches:
        pass
    return batches


def decoding_alone() -> Iterable[Any]:
    """The JPEGs are in memory already, and their pixels are thrown away."""
    import simplejpeg

    from imgshard.machine import keep_freed_memory

    def decode(jpegs: list[bytes]) -> tuple[None, list[bytes]]:
        for jpeg in jpegs:
            simplejpeg.decode_jpeg(jpeg)
        return None, jpegs

    keep_freed_memory()
    jpegs = [jpeg for jpeg, _ in stored()]
    random.shuffle(jpegs)
    return ThreadPoolExecutor(WORKERS).map(decode, [jpegs[i : i + BATCH] for i in range(0, len(jpegs), BATCH)])


def torch_augmenter() -> Callable[[bytes], Any]:
    """Return torchvision's way from a JPEG to a training image, all in uint8 tensors, as its manual advises."""
    import torch
    from torchvision.io import decode_jpeg
    from torchvision.transforms import v2

    augment = v2.Compose([v2.RandomResizedCrop(SIDE, antialias=True), v2.RandomHorizontalFlip()])
    return lambda jpeg: augment(decode_jpeg(torch.frombuffer(bytearray(jpeg), dtype=torch.uint8), "RGB"))


def torchvision_files(with_pillow: bool) -> Iterable[Any]:
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms

    if with_pillow:
        steps = [transforms.RandomResizedCrop(SIDE), transforms.RandomHorizontalFlip(), transforms.PILToTensor()]
        files = datasets.ImageFolder(FOLDER / "files", transforms.Compose(steps))
    else:
        files = datasets.ImageFolder(FOLDER / "files", torch_augmenter(), loader=lambda path: Path(path).read_bytes())
    return DataLoader(files, BATCH, shuffle=True, num_workers=WORKERS)


def webdataset_tars() -> Iterable[Any]:
    import webdataset
    from torch.utils.data import DataLoader

    tars = webdataset.WebDataset(sorted(map(str, FOLDER.glob("tars/*.tar"))), shardshuffle=SHARDS)
    samples = tars.shuffle(1000).to_tuple("jpg", "cls").map_tuple(torch_augmenter(), int)
    return DataLoader(samples, BATCH, num_workers=WORKERS)


def litdata_chunks() -> Iterable[Any]:
    import litdata

    augment = torch_augmenter()
    chunks = litdata.StreamingDataset(
        f"{FOLDER}/litdata", shuffle=True, transform=lambda sample: (augment(sample[0]), sample[1])
    )
    return litdata.StreamingDataLoader(chunks, batch_size=BATCH, num_workers=WORKERS)


def grain_records(in_processes: bool) -> Iterable[Any]:
    """Grain has no image operations, so it gets Pillow's."""
    import grain
    from absl import flags
    from PIL import Image

    def augment(record: bytes, chance: np.random.Generator) -> tuple[np.ndarray, int]:
        image = Image.open(io.BytesIO(record[4:]))
        box = (0, 0, *image.size)
        for _ in range(10):
            area, ratio = image.width * image.height * chance.uniform(0.08, 1), (4 / 3) ** chance.uniform(-1, 1)
            width, height = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if width <= image.width and height <= image.height:
                left, top = chance.integers(image.width - width + 1), chance.integers(image.height - height + 1)
                box = (left, top, left + width, top + height)
                break
        image = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box)
        if chance.random() < 0.5:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return np.asarray(image), int.from_bytes(record[:4])

    flags.FLAGS.mark_as_parsed()
    source = grain.sources.ArrayRecordDataSource(f"{FOLDER}/grain.array_record")
    batches = grain.MapDataset.source(source).seed(0).shuffle().random_map(augment).batch(BATCH)
    if in_processes:
        return batches.to_iter_dataset(grain.ReadOptions(0, 0)).mp_prefetch(grain.MultiprocessingOptions(WORKERS, 2))
    return batches.to_iter_dataset(grain.ReadOptions(WORKERS, 2 * WORKERS))


def dali_shards() -> Iterable[Any]:
    """DALI reads imgshard's own shards and index, and decodes only the crop."""
    from nvidia.dali import fn, pipeline_def, tfrecord, types

    @pipeline_def(batch_size=BATCH, num_threads=WORKERS, device_id=None)
    def pipeline() -> Any:
        example = fn.readers.tfrecord(
            path=sorted(map(str, FOLDER.glob("shards/*.tfrecord"))),
            index_path=sorted(map(str, FOLDER.glob("shards/index/*.idx"))),
            features={
                "image/encoded": tfrecord.FixedLenFeature((), tfrecord.string, ""),
                "image/class/label": tfrecord.FixedLenFeature([1], tfrecord.int64, -1),
            },
            random_shuffle=True,
            name="shards",
        )
        images = fn.decoders.image_random_crop(example["image/encoded"], random_area=[0.08, 1], device="cpu")
        images = fn.resize(images, size=(SIDE, SIDE), interp_type=types.INTERP_LINEAR, antialias=True)
        return fn.flip(images, horizontal=fn.random.coin_flip()), example["image/class/label"]

    loader = pipeline()
    loader.build()
    for _ in range(loader.epoch_size("shards") // BATCH):
        yield tuple(output.as_array() for output in loader.run())


def tf_load() -> Iterable[Any]:
    import imgshard

    options = {"size": SIDE, "fit": "random-crop", "flip": True, "shuffle": True, "as_supervised": True}
    return imgshard.load(FOLDER / "shards", batch_size=BATCH, **options)


def tf_by_hand() -> Iterable[Any]:
    """The ImageNet recipe of TensorFlow's models, with the pixels of `load`. With 0 workers tf.data tunes itself."""
    import tensorflow as tf

    keys = {
        "image/encoded": tf.io.FixedLenFeature([], tf.string),
        "image/class/label": tf.io.FixedLenFeature([], tf.int64),
    }

    def augment(record: Any) -> Any:
        jpeg, label = map(tf.io.parse_single_example(record, keys).get, keys)
        corner, sides, _ = tf.image.sample_distorted_bounding_box(
            tf.io.extract_jpeg_shape(jpeg),
            tf.zeros((1, 0, 4)),
            min_object_covered=0,
            aspect_ratio_range=(3 / 4, 4 / 3),
            area_range=(0.08, 1),
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        window = tf.concat([corner[:2], sides[:2]], 0)
        image = tf.image.random_flip_left_right(
            tf.io.decode_and_crop_jpeg(jpeg, window, 3, dct_method="INTEGER_ACCURATE")
        )
        return tf.cast(tf.image.resize(image, (SIDE, SIDE), antialias=True), tf.uint8), label

    files = tf.data.Dataset.list_files(f"{FOLDER}/shards/*.tfrecord")
    records = files.interleave(tf.data.TFRecordDataset, SHARDS).shuffle(8192)
    return records.map(augment, WORKERS or tf.data.AUTOTUNE).batch(BATCH).prefetch(tf.data.AUTOTUNE)


LOADERS: dict[str, Callable[[], Iterable[Any]]] = {
    "batches": lambda: imgshard_batches(fit="random-crop", flip=True),
    "batches-cached": second_epoch,
    "batches-centre": lambda: imgshard_batches(fit="crop", crop_fraction=0.875),
    "decoding": decoding_alone,
    "torchvision-pillow": lambda: torchvision_files(with_pillow=True),
    "torchvision-tensors": lambda: torchvision_files(with_pillow=False),
    "webdataset": webdataset_tars,
    "litdata": litdata_chunks,
    "grain-threads": lambda: grain_records(in_processes=False),
    "grain-processes": lambda: grain_records(in_processes=True),
    "dali": dali_shards,
    "load": tf_load,
    "tf.data": tf_by_hand,
}


def main(name: str) -> None:
    batches = iter(LOADERS[name]())
    images, labels = next(batches)
    if images is not None and sorted(images.shape) != sorted((BATCH, SIDE, SIDE, 3)):
        sys.exit(f"{name} gives batches of the shape {images.shape}.")
    start, count = time.perf_counter(), 0
    for _, labels in batches:
        count += len(labels)
        end = time.perf_counter()  # Shutting its workers down does not count against a loader.
    print(count + BATCH, count / (end - start))


if __name__ == "__main__":
    prepare() if sys.argv[1] == "prepare" else main(sys.argv[1])
