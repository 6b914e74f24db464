"""The tools after a power failure, with little memory, and when a worker is killed."""

import gzip
import os
import resource
import struct
import sys
import time
from pathlib import Path

import google_crc32c
import numpy as np
import pytest

import imgshard

from helpers import convert, encoded, manifest, picture, pixels, python, write, write_records

DAMAGE = {
    "is missing": os.remove,
    "is empty": lambda path: os.truncate(path, 0),
    "is cut short or changed": lambda path: os.truncate(path, os.path.getsize(path) - 2),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_verify_names_each_damaged_side_file_and_a_rerun_mends_them(words):
    source = {picture("a.png"): "cat", picture("b.png", 1): "dog", "gone.png": "cat"}
    convert(source, max_rejected=1)
    names = ["dataset_info.json", "features.json", "image.class.label.labels.txt"]
    names += ["index/train-00000-of-00001.idx", "labels.txt", "rejected.csv"]
    for name in names:
        DAMAGE[words](f"out/{name}")
    faults = imgshard.verify("out").faults
    for name, fault in zip(names, faults, strict=True):
        assert fault.startswith(f"{name} {words}")
        assert fault.endswith("Run the same convert command to mend it.")
    convert(source, max_rejected=1)
    assert imgshard.verify("out").ok


@pytest.mark.parametrize("filler", [bytes(16), np.uint64([1, 2]).tobytes()], ids=["zeros", "small numbers"])
def test_a_long_stretch_without_records_is_passed_quickly(filler):
    write_records("file", [{"image": encoded(pixels())}])
    record = Path("file").read_bytes()
    write("file", record + filler * (1 << 20) + b"odd" + record)
    start = time.process_time()
    verdict = imgshard.verify("file")
    assert time.process_time() - start < 5  # Trying each place in turn takes 30 s.
    assert (verdict.records, len(verdict.faults)) == (3, 1)


def test_a_zeroed_shard_is_not_passed_over_whatever_its_name():
    for number in range(2):
        write_records(f"set/part_{number}", [{"image": encoded(pixels(number))}])
    write("set/part_1", bytes(5000))
    (fault,) = imgshard.verify("set").faults
    assert fault.startswith("part_1, record 0") and "zeros" in fault


def masked_crc(crc):
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit.")
def test_a_record_too_large_for_memory_ends_in_a_clear_error():
    megabyte, crc = bytes(1 << 20), 0
    for _ in range(1024):
        crc = google_crc32c.extend(crc, megabyte)
    length = struct.pack("<Q", 1 << 30)
    header = length + masked_crc(google_crc32c.value(length))
    write("big.tfrecord.gz", gzip.compress(header) + gzip.compress(megabyte) * 1024 + gzip.compress(masked_crc(crc)))
    script = f"""
import resource, imgshard
uses = [imgshard.inspect, imgshard.verify, imgshard.preview, imgshard.load, imgshard.reader.parser]
extract = imgshard.extract
in_use = int(open("/proc/self/statm").read().split()[0]) * {resource.getpagesize()}
resource.setrlimit(resource.RLIMIT_AS, (in_use + (60 << 20),) * 2)
for use in [*uses, lambda path: extract(path, "files")]:
    try:
        use("big.tfrecord.gz")
    except imgshard.ImgshardError as error:
        print(error)
"""
    lines = python(script).splitlines()
    assert len(lines) == 6
    for line in lines:
        assert "not enough memory to read a record of 1,073,741,824 bytes in" in line
        assert "big.tfrecord.gz" in line


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit.")
def test_a_record_that_fits_in_memory_only_unparsed_is_not_taken_for_another_kind():
    write_records("file", [{"image": bytes(2048 * 2048 * 3), "shape": [2048, 2048, 3]}], "GZIP")
    script = f"""
import resource, imgshard
inspect = imgshard.inspect
in_use = int(open("/proc/self/statm").read().split()[0]) * {resource.getpagesize()}
for megabytes in range(15, 200, 10):
    resource.setrlimit(resource.RLIMIT_AS, (in_use + (megabytes << 20), -1))
    try:
        print(inspect("file").layout)
    except imgshard.ImgshardError as error:
        print(str(error)[:26])
"""
    assert set(python(script).splitlines()) == {"There is not enough memory", "raw"}


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere the workers are threads.")
def test_a_killed_worker_ends_in_an_error_that_names_its_shard():
    convert(manifest(6), shards=3)
    script = """
import multiprocessing, os, signal, imgshard
from multiprocessing.connection import Connection
from imgshard.tools import workers
workers.usable_cores = lambda: 2
parent, send = os.getpid(), Connection.send
def die_in_the_middle(connection, message):
    if os.getpid() != parent:
        os.write(connection.fileno(), b"\\0\\0\\1\\0half")
        os.kill(os.getpid(), signal.SIGKILL)
    send(connection, message)
Connection.send = die_in_the_middle
for tool in (imgshard.verify, imgshard.inspect):
    try:
        tool("out/train-0000[01]*")
    except imgshard.ImgshardError as error:
        print(error, multiprocessing.active_children())
"""
    lines = python(script).splitlines()
    assert len(lines) == 2
    for line in lines:
        assert ".tfrecord was killed by SIGKILL" in line
        assert line.endswith("[]")
