"""Datasets that earlier releases wrote keep opening. Never remake them: add a folder for each new format version.

Each was converted, with shuffling off, from the two pictures and labels below.
"""

import shutil

import numpy as np
import pytest

import imgshard
from imgshard.transforms.format.dataset_json import FORMAT_VERSION

from helpers import LAYOUTS, ROOT, loaded, write

GOLDEN = ROOT / "tests/golden"
IMAGES = [np.arange(72, dtype=np.uint8).reshape(4, 6, 3) * step for step in (1, 3)]
LABELS = ["cat", "dog"]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_golden_dataset_opens_whole(version, layout):
    path = GOLDEN / f"v{version}" / layout
    info, examples = imgshard.info(path), loaded(path)
    np.testing.assert_array_equal([example["image"] for example in examples], IMAGES)
    names = [info.charset.decode(e["label"]) if info.charset else info.classes[e["label"]] for e in examples]
    assert (info.layout, names, imgshard.verify(path, strict=True).ok) == (layout, LABELS, True)


def test_the_golden_detection_dataset_opens_whole():
    """Its first picture has a cat, with one keypoint and a mask that fills its box, and its second has nothing."""
    path = GOLDEN / "v1/detection"
    first, second = loaded(path, box_format="xyxy")
    np.testing.assert_array_equal([first["image"], second["image"]], IMAGES)
    np.testing.assert_allclose(first["boxes"], [[3, 1, 6, 3]])
    np.testing.assert_allclose(first["keypoints"], [[[3, 2, 2]]])
    assert first["masks"].tolist() == [[[0] * 6, [0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 1], [0] * 6]]
    assert (first["source_id"], first["label"].tolist(), first["area"].tolist()) == (7, [1], [6])
    assert second["boxes"].shape == (0, 4)
    assert imgshard.info(path).classes == ["background", *LABELS]
    assert imgshard.verify(path, strict=True).ok


def test_a_later_format_asks_for_an_upgrade():
    shutil.copytree(GOLDEN / "v1/raw", "out")
    write(
        "out/dataset.json",
        (GOLDEN / "v1/raw/dataset.json").read_text().replace('"format_version": 1', '"format_version": 99'),
    )
    with pytest.raises(imgshard.UsageError, match="Upgrade imgshard"):
        imgshard.load("out")
