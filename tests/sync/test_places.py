"""dataset.json does not say where the source lies, and a rerun or an update still knows."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import imgshard

from helpers import convert, encoded, picture, write


def listing(count, root="photos"):
    names = [picture(f"{root}/{number}.png", number).name for number in range(count)]
    return write("lists/rows.csv", "path\n" + "\n".join(names))


def test_options_hold_only_the_last_folder():
    write("marks/0_mask.png", encoded(np.ones((12, 16), np.uint8)))
    convert(listing(1), root="photos", masks=f"{Path.cwd()}/marks/{{stem}}_mask.png")
    text = Path("out/dataset.json").read_text()
    assert Path.cwd().name not in text
    assert json.loads(text)["options"]["root"] == ".../photos"
    assert json.loads(text)["options"]["masks"] == ".../marks/{stem}_mask.png"


def test_an_update_finds_the_root_again_and_again():
    convert(listing(2), root="photos")
    assert convert(listing(3), sync=True).written == 3
    assert convert(listing(4), sync=True).written == 4


def test_a_rerun_tells_two_roots_of_one_name_apart():
    convert(listing(2), root="photos")
    assert convert("lists/rows.csv", root="photos").unchanged
    with pytest.raises(imgshard.UsageError, match="--root was"):
        convert(listing(2, "other/photos"), root="other/photos")


def test_without_its_state_an_update_asks_for_the_root():
    convert(listing(2), root="photos")
    shutil.rmtree("out/.imgshard")
    with pytest.raises(imgshard.UsageError, match="Give --root again"):
        convert(listing(3), sync=True)
    assert convert(listing(3), root="photos", sync=True).written == 3


def test_brackets_in_a_folder_are_no_pattern():
    convert(listing(1, "take [2]/photos"), root="take [2]/photos")
    assert imgshard.info("out").options["root"] == ".../photos"
