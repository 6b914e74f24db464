"""The usual script: one process, Pillow and tf.io.TFRecordWriter.  single.py MANIFEST OUT SIDE"""

import csv
import io
import os
import sys

import tensorflow as tf
from PIL import Image

manifest, out, side = sys.argv[1], sys.argv[2], int(sys.argv[3])
os.makedirs(out)
with open(manifest) as file:
    rows = list(csv.reader(file))[1:]
classes = {name: id for id, name in enumerate(sorted({label for _, label in rows}))}

with tf.io.TFRecordWriter(f"{out}/train.tfrecord") as writer:
    for path, label in rows:
        image, jpeg = Image.open(path).convert("RGB"), io.BytesIO()
        image = image.resize([length * side // min(image.size) for length in image.size], Image.LANCZOS)
        image.save(jpeg, "JPEG", quality=90)
        example = tf.train.Example()
        features = example.features.feature
        features["image/encoded"].bytes_list.value.append(jpeg.getvalue())
        features["image/filename"].bytes_list.value.append(path.encode())
        features["image/height"].int64_list.value.append(image.height)
        features["image/width"].int64_list.value.append(image.width)
        features["image/class/label"].int64_list.value.append(classes[label])
        writer.write(example.SerializeToString())
