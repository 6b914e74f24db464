"""Each option is declared once, and the command, Python and dataset.json follow from that."""

import inspect
import json
from pathlib import Path

import pytest

import imgshard
from imgshard.transforms import ResizeImages
from imgshard.transforms.options import DECLARATIONS
from imgshard.transforms.options.settings import Settings

from helpers import convert, manifest, run, write


def forget(*names):
    """Make the dataset in OUT look as if it were written before these options existed."""
    for path in map(Path, ("out/dataset.json", "out/.imgshard/done/job.json")):
        document = json.loads(path.read_text())
        document["options"] = {name: value for name, value in document["options"].items() if name not in names}
        write(path, json.dumps(document))


def test_every_option_is_a_flag_and_a_keyword():
    flags = run("convert", "--help-all").stdout.replace("--no-", "--").split()
    for name in DECLARATIONS.keys() - {"beam_options", "transform_gives"}:
        assert ("--with" if name == "aligned" else "--" + name.replace("_", "-")) in flags
        assert name in inspect.signature(imgshard.convert).parameters
        assert f"\n    {name}" in imgshard.convert.__doc__


def test_the_help_fits_a_screen_and_names_the_rest(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    help = run("convert", "--help").stdout
    assert len(help.splitlines()) <= 42
    assert "--resize" in help and "--help-all" in help
    assert "transform_gives" not in inspect.signature(imgshard.convert).parameters


def test_a_stage_spells_out_its_own_options():
    parameters = inspect.signature(ResizeImages).parameters
    assert parameters["fit"].default == "stretch"
    assert "quality" not in parameters


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("resize", 8, "--resize was not set and is now 8"),
        ("to_srgb", True, "--to-srgb was not set and is now True"),
        ("exif", "ignore", "--exif was apply and is now ignore"),
    ],
)
def test_an_option_that_a_dataset_does_not_list_had_its_default(option, value, message):
    source = manifest()
    convert(source)
    forget(option)
    with pytest.raises(imgshard.UsageError, match=message):
        convert(source, **{option: value})


def test_a_dataset_that_lists_fewer_options_is_the_same_job_with_their_defaults():
    source = manifest()
    convert(source, shards=2)
    before = Path("out/train-00000-of-00002.tfrecord").stat().st_mtime_ns
    forget("exif", "to_srgb", "shard_size")
    convert(source, shards=2, exif="apply")
    assert Path("out/train-00000-of-00002.tfrecord").stat().st_mtime_ns == before
    assert convert(source, shards=2).unchanged


@pytest.mark.parametrize("size", [6, "6", "6x6", (6, 6)])
def test_a_size_is_spelt_alike_for_writing_and_reading(size):
    convert(manifest(1), "square", size=size)
    convert("in/manifest.csv")

    assert imgshard.open("square")[0]["image"].shape == (6, 6, 3)
    assert imgshard.open("out", size=size)[0]["image"].shape == (6, 6, 3)
    assert imgshard.load("out", size=size).element_spec["image"].shape == (6, 6, 3)


@pytest.mark.parametrize(
    ("given", "listed"), [("0,4095", [0, 4095]), ((-1.5, 2.0), [-1.5, 2]), ([0, 9], [0, 9]), ("Full", "full")]
)
def test_a_range_is_listed_in_a_form_that_is_taken_again(given, listed):
    written = json.loads(json.dumps(Settings.of({"range": given}).to_json()))
    assert written["range"] == listed
    assert Settings.of({"range": listed}).differences_from(written) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"range": "4095"}, "LOW,HIGH"),
        ({"range": 4095}, "LOW,HIGH"),
        ({"range": "9,1"}, "LOW,HIGH"),
        ({"range": "0,inf"}, "LOW,HIGH"),
        ({"range": "0,4095", "dtype": "keep"}, "Give only one"),
        ({"range": "0,4095"}, "more than 8 bits"),
        ({"frame": 1}, "last is --frame 0"),
        ({"quality": 80, "format": "png"}, "--quality is for JPEG"),
        ({"quality": 80, "layout": "raw"}, "--quality is for JPEG"),
        ({"mask_map": "255=1"}, "--mask-map is for masks"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(options, message):
    with pytest.raises(imgshard.UsageError, match=message):
        convert(manifest(2), **options)
