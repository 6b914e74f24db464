"""A column whose digits float32 would lose comes back as it was typed."""

from pathlib import Path

import numpy as np
import pytest

import imgshard

from helpers import by_name, convert, loaded, picture, write

LATITUDES = ["-33.8567844", "-33.8567851", ""]


def with_column(cells):
    lines = [f"{picture(f'in/{number}.png', number).name},{cell}\n" for number, cell in enumerate(cells)]
    return write("in/rows.csv", "path,value\n" + "".join(lines))


def assert_given_back(cells, out="out"):
    typed = np.array([float(cell or "nan") for cell in cells])
    batch = next(iter(imgshard.open(out).batches(8)))
    for filenames, values in [(each["filename"], each["value"]) for each in (batch, *loaded(out, batch_size=8))]:
        assert values.dtype == np.float64
        np.testing.assert_array_equal(values[np.argsort(filenames)], typed)


@pytest.mark.parametrize("cells", [LATITUDES, ["1700000000", "1700000000.25", ""], ["1e-60", "0.5"]])
def test_readers_give_every_digit(cells):
    convert(with_column(cells))
    assert_given_back(cells)
    assert imgshard.verify("out").ok


def test_a_shard_without_its_dataset_json_has_every_digit():
    convert(with_column(LATITUDES))
    write("bare/train.tfrecord", Path("out/train-00000-of-00001.tfrecord").read_bytes())
    assert_given_back(LATITUDES, "bare")
    assert loaded("bare")[0].keys() >= {"image", "value"}
    assert not [name for name in loaded("bare")[0] if "float64" in name]


def test_other_readers_still_find_a_float_under_the_columns_name():
    convert(with_column(LATITUDES))
    assert by_name()["0.png"]["value"] == [np.float32(LATITUDES[0])]


@pytest.mark.parametrize("cells", [["0.1", "36.6", "123456"], [repr(float(np.float32(0.1))), "0"]])
def test_numbers_that_float32_holds_stay_float32(cells):
    convert(with_column(cells))
    assert imgshard.info("out").features["value"].dtype == "float32"


def test_lists_keep_their_digits():
    rows = [{"image": picture("a.png"), "track": [47.3768866, 8.5416940]}, {"image": picture("b.png"), "track": [1.5]}]
    convert(rows, shuffle=False)
    assert [sample["track"].tolist() for sample in loaded()] == [[47.3768866, 8.5416940], [1.5]]
    assert imgshard.open("out")[0]["track"].tolist() == [47.3768866, 8.5416940]


def test_the_digits_survive_resharding_and_extracting():
    convert(with_column(LATITUDES), "first")
    convert("first", "resharded", shards=2)
    assert_given_back(LATITUDES, "resharded")
    imgshard.extract("first", "files")
    assert LATITUDES[1] in Path("files/manifest.jsonl").read_text()


def test_an_update_widens_the_column_for_a_precise_row():
    convert(with_column(["0.5", "0.25"]))
    convert(with_column(["0.5", "0.25", LATITUDES[0]]), sync=True)
    assert_given_back(["0.5", "0.25", LATITUDES[0]])


def test_labels_that_float32_would_make_alike_are_refused():
    times = ["1700000000.25", "1700000001.25", "1700000002.25"]
    with pytest.raises(imgshard.UsageError, match="--label-column none"):
        convert(with_column(times), label_column="value")
    convert(with_column(times), label_column="none")
    assert_given_back(times)


def test_labels_with_more_digits_than_matter_stay_float32():
    convert(with_column([repr(1 / 3), repr(5 / 7)]), label_column="value")
    assert imgshard.info("out").features["label"].dtype == "float32"
