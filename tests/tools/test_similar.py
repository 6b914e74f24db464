"""`verify --similar` and `verify --group-by`."""

import io
import json
import random

import numpy as np
import pytest
from PIL import Image, ImageDraw

import imgshard
from imgshard import cli
from imgshard.tools.verify import fingerprints

from helpers import convert, encoded, picture, pixels, write, write_records


def halved(file):
    image = Image.open(io.BytesIO(file)).convert("RGB")
    return encoded(np.asarray(image.resize((image.width // 2, image.height // 2))), "JPEG", quality=60)


def found(verdict):
    return sorted(sorted(record.filename for record in group) for group in verdict.similar)


def test_halved_copies_of_the_imagenet_files_are_found(data):
    files = {path.name: path.read_bytes() for path in (data / "imagenet").rglob("*.JPEG")}
    assert len(files) == 500
    for split, change in (("train", bytes), ("test", halved)):
        write_records(f"set/{split}", [{"image": change(f), "filename": name.encode()} for name, f in files.items()])
    groups = found(imgshard.verify("set", similar=True))
    true_pairs = [group for group in groups if len(group) == 2 and group[0] == group[1]]
    assert len(true_pairs) >= 475
    assert sum(len(set(group)) - 1 for group in groups) <= 1


@pytest.mark.parametrize("layout", ["encoded", "raw"])
def test_copies_within_and_across_splits_are_told_apart(layout, capsys):
    rows = [{"path": picture(f"{i}.png", i, 96, 128), "split": "train"} for i in range(8)]
    rows.append({"path": write("leak.jpg", halved(encoded(pixels(1, 96, 128)))), "split": "val"})
    rows.append({"path": write("twin.jpg", halved(encoded(pixels(2, 96, 128)))), "split": "train"})
    convert(rows, layout=layout)
    assert imgshard.verify("out").warnings == []

    verdict = imgshard.verify("out", similar=True)
    across, within = verdict.warnings
    assert found(verdict) == [["1.png", "leak.jpg"], ["2.png", "twin.jpg"]]
    assert "in another split" in across and "leak.jpg (val-00000-of-00001.tfrecord, record 0)" in across
    assert "in the same split" in within and "twin.jpg" in within
    assert verdict.ok
    assert cli.main(["verify", "out", "--similar", "--strict", "--json"]) == 1
    assert [record["split"] for record in json.loads(capsys.readouterr().out)["similar"][0]] == ["train", "val"]


def test_plain_colours_and_lines_of_text_are_no_copies_of_each_other():
    images = [Image.new("RGB", (40, 40), colour) for colour in ("red", "blue", "white", "black", "grey")]
    images.append(Image.new("RGB", (20, 30), "blue"))
    chance = random.Random(0)
    for _ in range(100):
        images.append(Image.new("RGB", (200, 32), "white"))
        ImageDraw.Draw(images[-1]).text((4, 4), "".join(chance.choices("abdeghkmostwy ", k=18)), "black", font_size=18)
    write_records("file", [{"image": encoded(np.asarray(image))} for image in images])
    assert [[record.record for record in group] for group in imgshard.verify("file", similar=True).similar] == [[1, 5]]


def test_an_image_that_does_not_decode_is_a_fault_and_is_left_out():
    write_records("file", [{"image": encoded(pixels())}, {"image": encoded(pixels(1))[:60]}])
    verdict = imgshard.verify("file", similar=True)
    assert len(verdict.faults) == 1
    assert verdict.notes == ["--similar leaves out 1 record with no image that decodes."]


def test_the_search_finds_planted_groups_with_a_linear_number_of_comparisons(monkeypatch):
    chance = np.random.default_rng(0)
    rows = np.zeros(20_000, fingerprints.FINGERPRINT)
    details = chance.normal(0, 20, rows["detail"].shape)
    details[1000:2000] = details[:1000] + chance.normal(0, 3, details[:1000].shape)
    details[10_000:] = details[10_000] + chance.normal(0, 1, details[10_000:].shape)  # The frames of a still video.
    rows["detail"] = details
    compared, are_near = [], fingerprints._are_near
    monkeypatch.setattr(fingerprints, "_are_near", lambda a, b: compared.append(len(a)) or are_near(a, b))

    groups = [group.tolist() for group in fingerprints.near_copies(rows)]
    assert groups == [*([i, 1000 + i] for i in range(1000)), list(range(10_000, 20_000))]
    assert sum(compared) < 2 * len(rows)


def patients(**by_split):
    cells = [(split, patient) for split, patients in by_split.items() for patient in patients]
    return [{"path": picture(f"{i}.png", i), "split": s, "patient": p} for i, (s, p) in enumerate(cells)]


def test_groups_in_two_splits_are_named_with_their_counts():
    convert(patients(train=["ann", "ann", "bo", "", "cy"], val=["ann", "di", ""], test=["cy", "ed", "ann"]))
    verdict = imgshard.verify("out", group_by="patient")
    assert verdict.leaked_groups == {"ann": {"train": 2, "val": 1, "test": 1}, "cy": {"train": 1, "test": 1}}
    assert "2 groups of patient are in more than one split" in verdict.faults[0]
    assert verdict.notes == ["The patient of 2 records is empty, which is taken for no group."]
    assert cli.main(["verify", "out", "--group-by", "patient"]) == 1
    assert cli.main(["verify", "out", "--group-by", "patient", "--allow-leaks"]) == 0


def test_groups_that_keep_to_their_splits_pass():
    convert(patients(train=[0, 0, 1], val=[2, 2]))
    assert imgshard.verify("out", strict=True, group_by="patient").ok


def test_another_tools_key_may_list_several_groups():
    write_records("set/train", [{"image": encoded(pixels(0)), "people": [0, 2]}])
    write_records("set/test", [{"image": encoded(pixels(1)), "people": [0, 3, 4]}])
    assert imgshard.verify("set", group_by="people").leaked_groups == {"0": {"train": 1, "test": 1}}


@pytest.mark.parametrize("column", ["patiant", "image"])
def test_a_column_that_names_no_groups_is_refused(column):
    convert(patients(train=["ann"]))
    with pytest.raises(imgshard.UsageError, match="Its columns are: filename, patient"):
        imgshard.verify("out", group_by=column)
