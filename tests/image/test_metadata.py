"""A record holds the picture, and nothing else that its file held."""

import io
import struct
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import ExifTags, Image, PngImagePlugin

from imgshard.transforms.image.decode import open_picture
from imgshard.transforms.image.metadata import without_metadata

from helpers import by_name, convert, encoded, pixels, write

SECRET = b"the shed behind number 7"
PICTURE = pixels(1, 40, 56)
PROFILE = b"a colour profile, which stays"


def segment(marker, body):
    return bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + body


def with_place(format):
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = SECRET.decode()
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (47.0, 22.0, 36.0)}
    return encoded(PICTURE, format, exif=exif)


SEGMENTS = {
    "comment": segment(0xFE, SECRET),
    "EXIF with a thumbnail": segment(0xE1, b"Exif\0\0" + encoded(pixels(2), "JPEG") + SECRET),
    "extended XMP": segment(0xE1, b"http://ns.adobe.com/xmp/extension/\0" + SECRET),
    "FlashPix": segment(0xE2, b"FPXR\0" + SECRET),
    "C2PA": segment(0xEB, b"JP" + SECRET),
    "IPTC": segment(0xED, b"Photoshop 3.0\0" + SECRET),
    "JFXX thumbnail": segment(0xE0, b"JFXX\0\x10" + SECRET),
}
CODINGS = {"baseline": {}, "progressive": {"progressive": True}, "restarts": {"restart_marker_blocks": 1}}


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("kind", SEGMENTS)
def test_a_jpeg_loses_a_segment_wherever_it_lies(kind, coding):
    clean = encoded(PICTURE, "JPEG", icc_profile=PROFILE, **CODINGS[coding])
    for place in (2, clean.index(b"\xff\xda"), clean.rindex(b"\xff\xda"), len(clean) - 2, len(clean)):
        file = clean[:place] + SEGMENTS[kind] + clean[place:]
        assert without_metadata(file) == clean
        assert open_picture(file).encode("keep", None) == (clean, "jpg")


def test_a_jpeg_loses_the_thumbnail_in_its_jfif_segment():
    clean = encoded(PICTURE, "JPEG")
    with_thumbnail = clean[:2] + segment(0xE0, clean[6:18] + b"\x08\x01" + SECRET) + clean[20:]
    assert without_metadata(with_thumbnail) == clean


def test_a_jpeg_in_rgb_keeps_the_segment_that_says_so():
    clean = encoded(PICTURE, "JPEG", keep_rgb=True)
    assert b"Adobe" in clean
    assert without_metadata(clean + SECRET) == clean


def test_a_png_loses_its_texts_and_private_chunks():
    extras = PngImagePlugin.PngInfo()
    extras.add_text("Comment", SECRET.decode(), zip=True)
    extras.add_itxt("XML:com.adobe.xmp", SECRET.decode())
    extras.add(b"mkBF", SECRET)
    extras.add(b"caBX", SECRET, after_idat=True)
    described = {"icc_profile": PROFILE, "dpi": (300, 300)}
    assert without_metadata(encoded(PICTURE, pnginfo=extras, **described)) == encoded(PICTURE, **described)


def test_real_photos_keep_their_pixels_and_profiles(data):
    cut = 0
    for path in sorted((data / "imagenet").glob("*.JPEG"))[::3]:
        file = path.read_bytes()
        stored = without_metadata(file)
        before, after = Image.open(io.BytesIO(file)), Image.open(io.BytesIO(stored))
        assert not after.getexif()
        assert after.info.get("icc_profile") == before.info.get("icc_profile")
        if stored != file:
            cut += 1
            np.testing.assert_array_equal(tf.io.decode_jpeg(stored), tf.io.decode_jpeg(file))
    assert cut > 10


@pytest.fixture
def photos():
    write("photos/place.jpg", with_place("JPEG"))
    write("photos/spot.png", with_place("PNG"))
    write("photos/cropped.jpg", encoded(PICTURE, "JPEG") + with_place("JPEG"))
    write("photos/trimmed.png", encoded(PICTURE) + with_place("PNG"))
    write("photos/clean.jpg", encoded(PICTURE, "JPEG"))
    return {path.name: path.read_bytes() for path in Path("photos").iterdir()}


def stored_files(out="out"):
    return {name: example["image/encoded"][0] for name, example in by_name(out).items()}


def test_records_hold_no_metadata(photos):
    summary = convert("photos")
    clean = {".jpg": encoded(PICTURE, "JPEG"), ".png": encoded(PICTURE)}
    assert stored_files() == {name: clean[name[-4:]] for name in photos}
    assert summary.changes == {"metadata cut": 4}


def test_keep_metadata_keeps_the_files_own_bytes(photos):
    convert("photos", keep_metadata=True)
    assert stored_files() == photos


def test_a_dataset_as_the_source_loses_its_metadata(photos):
    convert("photos", "kept", keep_metadata=True)
    convert("kept")
    assert not any(SECRET in file for file in stored_files().values())
