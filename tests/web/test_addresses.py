"""Addresses as text. Nothing here connects to anything."""

import pytest

from imgshard.transforms.storage.web.addresses import name_of
from imgshard.transforms.storage.web.guard import is_allowed, is_public
from imgshard.transforms.storage.web.robots import forbidding_word

# From IANA's registries of special addresses.
NOT_PUBLIC = """
    127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 172.31.255.255 192.168.0.1 169.254.0.7 100.64.0.1 192.0.2.1
    198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fc00::1 fd12::1 fec0::1 ff02::1
    ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::127.0.0.1 64:ff9b::a00:1 2002:7f00:1:: 2001:db8::1
"""


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_a_special_address_is_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["8.8.8.8", "172.32.0.1", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"])
def test_any_other_address_is_public(address):
    assert is_public(address)


def test_a_host_is_allowed_by_its_own_name_or_with_its_port():
    assert is_allowed("nas", 80, ["nas"])
    assert is_allowed("nas", 81, ["nas:81"])
    assert is_allowed("::1", 81, ["[::1]:81"])
    assert not is_allowed("nas", 82, ["nas:81"])
    assert not is_allowed("nas.example", 80, ["nas"])


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("https://b.s3/a.jpg?X-Amz-Date=1&X-Amz-Credential=c&X-Amz-Signature=s&versionId=7", "https://b.s3/a.jpg?versionId=7"),
        ("https://h/a.jpg?AWSAccessKeyId=k&Expires=1&Signature=s", "https://h/a.jpg"),
        ("https://h/a.jpg?Policy=p&Signature=s&Key-Pair-Id=k", "https://h/a.jpg"),
        ("https://h/a.jpg?X-Goog-Algorithm=a&X-Goog-Date=1&X-Goog-Signature=s", "https://h/a.jpg"),
        ("https://h/a.jpg?sp=r&st=1&se=2&spr=https&sv=3&sr=b&sig=s&size=4", "https://h/a.jpg?size=4"),
        ("https://h/a.jpg?ex=1&is=2&hm=s&width=5", "https://h/a.jpg?width=5"),
        ("https://h/get?id=3&access_token=s", "https://h/get?id=3"),
        ("https://ann:s@h:81/a@2x.jpg#top", "https://h:81/a@2x.jpg"),
        ("https://ann:s/s@h/a.jpg", "https://h/a.jpg"),
        ("https://h/a.jpg;jsessionid=s?w=1", "https://h/a.jpg?w=1"),
        ("http://[::1]:81/a@b", "http://[::1]:81/a@b"),
        ("https://h/a?design=1&author=2&keyword=3&expires=4&se=5", "https://h/a?design=1&author=2&keyword=3&expires=4&se=5"),
    ],
)  # fmt: skip
def test_a_name_lacks_the_secrets_and_keeps_the_rest(address, name):
    assert name_of(address) == name


@pytest.mark.parametrize(
    ("header", "word"),
    [
        ("noai, noimageai", "noai"),
        ("nofollow, NoIndex", "noindex"),
        ("imgshard: none", "none"),
        ("max-snippet: 20, noimageindex", "noimageindex"),
        ("otherbot: nofollow, noindex", None),
        ("max-image-preview: none", None),
    ],
)
def test_only_a_robots_tag_that_is_meant_for_us_keeps_us_out(header, word):
    assert forbidding_word([header]) == word
