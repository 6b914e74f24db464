"""Shards are written by the sink of Beam's WriteToTFRecord."""

import collections

from apache_beam.io import filebasedsink, tfrecordio

from helpers import convert, manifest, records


def test_beams_sink_opens_writes_and_closes_every_part(monkeypatch):
    calls = collections.Counter()

    def count(owner, name):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: calls.update([name]) or method(*arguments))

    count(filebasedsink.FileBasedSink, "open_writer")
    count(tfrecordio._TFRecordSink, "write_encoded_record")
    count(filebasedsink.FileBasedSink, "close")
    convert(manifest(12), shards=3)
    assert calls == {"open_writer": 3, "write_encoded_record": 12, "close": 3}
    assert len(records()) == 12
