"""`verify` names the wrong labels in a dataset, and the faults of old defaults with the command that mends them."""

import hashlib
import json
import shlex
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

import imgshard
from imgshard import cli

from helpers import convert, encoded, examples, image_of, labels, manifest, picture, pixels, write, write_records

SHARD = Path("out/train-00000-of-00001.tfrecord")


def edit_info(change):
    document = json.loads(Path("out/dataset.json").read_text())
    change(document)
    write("out/dataset.json", json.dumps(document))


def as_if_written(changes):
    """Change the first record of train, and list its shard as if a conversion had written it so."""
    first, *others = examples(split="train")
    write_records(SHARD, [first | changes, *others])
    data = SHARD.read_bytes()

    def relist(document):
        document["splits"]["train"]["shards"][0] |= {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        document["files"] = []

    edit_info(relist)


def two_splits():
    """The ids are not those that a new conversion would choose."""
    rows = [{"path": picture(f"{i}.png", i), "label": "ab"[i % 2], "split": ["train", "val"][i // 2]} for i in range(4)]
    convert(rows, classes=["b", "unused", "a"])


def mended(remark):
    """Run the command that ends a remark, and return the dataset that it writes."""
    program, *arguments = shlex.split(remark.partition("run: ")[2])
    assert program == "imgshard"
    assert cli.main([*arguments, "--workers", "1"]) == 0
    new = arguments[-1]
    verdict = imgshard.verify(new, strict=True)
    assert (verdict.ok, verdict.notes) == (True, [])
    assert imgshard.info(new).classes == ["b", "unused", "a"]
    for split in ("train", "val"):
        assert labels(new, split) == labels("out", split)
    return new


def with_position(format):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (1.0, 2.0, 3.0)}
    return encoded(pixels(9), format, exif=exif)


def with_late_chunk():
    png, chunk = encoded(pixels(9)), b"ABCD"
    return png[:-12] + bytes(4) + chunk + struct.pack(">I", zlib.crc32(chunk)) + png[-12:]


OLD_PICTURES = {
    "GPS in a JPEG": (with_position("JPEG"), "faults", "GPS position"),
    "GPS in a PNG": (with_position("PNG"), "faults", "GPS position"),
    "late chunk": (with_late_chunk(), "faults", "TensorFlow may not decode"),
    "comment": (encoded(pixels(9), "JPEG", comment="Ann"), "warnings", "metadata"),
    "hidden picture": (encoded(pixels(9)) + encoded(pixels(8)), "warnings", "after the picture's end"),
}


@pytest.mark.parametrize("kind", OLD_PICTURES)
def test_a_picture_of_an_old_default_is_named_with_a_command_that_mends_it(kind):
    file, weight, words = OLD_PICTURES[kind]
    two_splits()
    as_if_written({"image/encoded": file})
    verdict = imgshard.verify("out")
    (remark,) = getattr(verdict, weight)
    assert words in remark
    assert f"{SHARD.name}, record 0" in remark
    assert verdict.ok == (weight == "warnings")
    assert {image_of(example).shape for example in examples(mended(remark))} == {(12, 16, 3)}


def test_metadata_that_was_asked_for_or_is_another_tools_is_sound():
    convert({write("a.jpg", with_position("JPEG")): "cat"}, keep_metadata=True)
    write_records("foreign", [{"image": with_position("JPEG")}])
    assert imgshard.verify("out", strict=True).ok
    assert imgshard.verify("foreign", strict=True).ok
    assert imgshard.extract("out", "files").command.endswith("--keep-metadata")


def test_another_tools_odd_png_is_a_warning():
    write_records("foreign", [{"image": with_late_chunk()}])
    assert "TensorFlow may not decode" in imgshard.verify("foreign").warnings[0]


OLD_TEXTS = {
    "root": (lambda: edit_info(lambda info: info["options"].update(root="/home/ann")), "notes", "dataset.json names"),
    "detail": (lambda: write("out/rejected.csv", "\n1,a,missing,No /home/ann/a\n"), "notes", "rejected.csv names"),
    "secret": (lambda: write("out/rejected.csv", "\n1,http://h/a?Sig=x,missing,\n"), "faults", "login or the query"),
}


@pytest.mark.parametrize("kind", OLD_TEXTS)
def test_folders_and_secrets_beside_the_shards_are_named_with_a_command_that_mends_them(kind):
    spoil, weight, words = OLD_TEXTS[kind]
    two_splits()
    spoil()
    verdict = imgshard.verify("out")
    remark = getattr(verdict, weight)[0]
    assert words in remark
    assert verdict.ok == (weight == "notes")
    mended(remark)


@pytest.mark.parametrize(
    ("path", "fault"),
    [("train/unused/1.png", "class 'unused' were rejected"), ("test/a/1.png", "split 'test' were rejected")],
)
def test_a_class_or_a_split_whose_rows_were_all_rejected_is_a_fault(path, fault):
    two_splits()
    write("out/rejected.csv", "row,path,reason,detail\n9,validation/a/1.png,damaged image,\n")
    assert imgshard.verify("out", strict=True).ok
    write("out/rejected.csv", f"row,path,reason,detail\n9,{path},damaged image,\n")
    (found,) = imgshard.verify("out").faults
    assert fault in found


def as_if_by_former_defaults(**listed):
    def unlist(info):
        for name in ("keep_metadata", "range", "frame", "settled"):
            info["options"].pop(name, None)
        info["options"] |= listed

    edit_info(unlist)


@pytest.mark.parametrize("layout", ["encoded", "raw"])
@pytest.mark.parametrize(
    ("values", "options", "fault"),
    [
        (pixels(channels=1).astype(np.uint16) * 16, {"range": "full"}, "nearly black"),
        (np.dstack([np.full((12, 16, 3), 255, np.uint8), pixels(channels=1)]), {"background": "white"}, "blank"),
    ],
    ids=["12 bits", "white drawing"],
)
def test_pictures_that_were_spoilt_unasked_are_a_fault(values, options, fault, layout):
    convert({write("a.png", encoded(values)): 0}, layout=layout, **options)
    assert imgshard.verify("out", strict=True).ok
    as_if_by_former_defaults()
    (found,) = imgshard.verify("out").faults
    assert fault in found


def test_true_16_bit_pictures_of_a_former_default_are_no_fault():
    convert({write("a.png", encoded(pixels(channels=1).astype(np.uint16) * 257)): 0})
    as_if_by_former_defaults()
    assert imgshard.verify("out", strict=True).ok


def test_masks_that_were_padded_with_a_class_are_named():
    mask = write("mask.png", encoded(pixels(channels=1) % 3))
    convert([{"path": picture("a.png"), "mask": mask}], size="16x16", fit="pad", mask_fill=0)
    as_if_by_former_defaults()
    assert "padded with 0" in imgshard.verify("out").warnings[0]


def test_an_update_does_not_let_a_former_default_spoil_new_pictures():
    for seed in range(3):
        write(f"in/{seed}.png", encoded(pixels(seed, channels=1).astype(np.uint16) * 257))
    convert("in")
    as_if_by_former_defaults()
    write("in/3.png", encoded(pixels(3, channels=1).astype(np.uint16) * 257))
    assert convert("in", sync=True).written == 4
    write("in/4.png", encoded(np.linspace(0, 4095, 12 * 16).reshape(12, 16).astype(np.uint16)))
    with pytest.raises(imgshard.UsageError, match=r"4\.png.*--range 0,4095.*--overwrite"):
        convert("in", sync=True)


@pytest.mark.parametrize(
    ("label", "changes", "fault"),
    [
        ("cat", {"image/class/label": 1}, "its class is called 'cat', but its id 1 is that of 'dog'"),
        (["cat", "dog"], {"image/class/text": [b"cat", b"cat"]}, "called 'cat', but its id 1 is that of 'dog'"),
        (["cat", "dog"], {"image/class/text": [b"cat"]}, "it has 2 class ids, and 1 names"),
    ],
)
def test_a_name_that_is_not_its_ids_is_a_fault(label, changes, fault):
    other = "dog" if isinstance(label, str) else ["dog"]
    convert([{"path": picture("a.png"), "label": label}, {"path": picture("b.png", 1), "label": other}], shuffle=False)
    as_if_written(changes)
    (found,) = imgshard.verify("out").faults
    assert fault in found
    assert "--overwrite" in found


@pytest.mark.parametrize("layout", ["raw", "tensor", "tensor-example"])
def test_records_without_names_are_held_to_the_count_of_each_class(layout):
    convert(manifest(3, classes=("cat", "dog")), layout=layout)
    assert imgshard.verify("out").ok
    edit_info(lambda info: info.update(classes=["dog", "cat"], files=[]))
    (fault,) = imgshard.verify("out").faults
    assert "1 of 'cat' and not 2" in fault


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"image/text": b"ba"}, "its text is 'ba', but its ids spell 'ab'"),
        ({"image/class": [1, 0, 2]}, "its padded ids are not those of its text 'ab'"),
        ({"image/unpadded_class": [0, 9]}, "an id that the charset lacks"),
    ],
)
def test_a_text_that_its_ids_do_not_spell_is_a_fault(changes, fault):
    convert({picture("a.png"): "ab"}, layout="fsns", size="12x16", max_length=3)
    as_if_written(changes)
    assert fault in str(imgshard.verify("out"))


def test_characters_that_share_an_id_or_are_decomposed_are_spelt_rightly():
    charset = write("charset.txt", "0\ta\n0\tA\n1\t\u00e9\n2\t<nul>\n")
    convert({picture("a.png"): "Aae\u0301"}, layout="fsns", size="12x16", charset=charset)
    assert imgshard.verify("out", strict=True).ok


def test_another_tools_id_with_two_names_is_a_warning_and_two_ids_with_one_name_are_not():
    pairs = [(1, b"crane"), (2, b"crane"), (3, b"cat"), (3, b"dog")]
    rows = [
        {"image/encoded": encoded(pixels(seed)), "image/class/label": id, "image/class/text": name}
        for seed, (id, name) in enumerate(pairs)
    ]
    write_records("file", rows)
    assert imgshard.verify("file").warnings == [
        "Some class ids have several names: 3 is 'cat', 'dog'. Write them from one list."
    ]
