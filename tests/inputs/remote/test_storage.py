"""Archives, and the cache that holds them."""

import io
import os
import tarfile

import pytest

from reconciler.inputs.remote import cache
from reconciler.inputs.remote.addresses import parse_address
from reconciler.inputs.remote.archive import MAX_ARCHIVE_BYTES, Snapshot, build_archive, unpack
from reconciler.manifests.problems import InputError

ONE, TWO, THREE = (parse_address(f"oci://r.test/a:{tag}") for tag in "123")
SNAPSHOT = Snapshot("revision", b"x\n" * 500)


@pytest.mark.parametrize(
    ("name", "type_", "why"),
    [
        ("../outside", tarfile.REGTYPE, "may leave it"),
        ("a\\b", tarfile.REGTYPE, "may leave it"),
        ("link", tarfile.SYMTYPE, "as a link"),
        ("pack.yaml", tarfile.REGTYPE, "twice"),
    ],
)
def test_an_archive_with_an_odd_member_writes_nothing(tmp_path, name, type_, why):
    buffer, odd = io.BytesIO(), tarfile.TarInfo(name)
    odd.type = type_
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("pack.yaml"))
        archive.addfile(odd)
    with pytest.raises(InputError, match=why):
        unpack(buffer.getvalue(), tmp_path / "inner", "address")
    assert not list(tmp_path.iterdir())


def test_an_archive_must_be_whole_and_within_the_limit(tmp_path):
    with pytest.raises(InputError, match="not a whole"):
        unpack(build_archive({"pack.yaml": b"x" * 2000}, "pack")[:1000], tmp_path, "address")
    with pytest.raises(InputError, match="larger than 32 MiB"):
        build_archive({"pack.yaml": bytes(MAX_ARCHIVE_BYTES)}, "pack")


def test_a_cut_or_misplaced_entry_is_a_miss(pack_cache):
    packs = cache.PackCache()
    packs.keep(ONE, SNAPSHOT)
    (first,) = pack_cache.iterdir()
    packs.keep(TWO, SNAPSHOT)
    (second,) = set(pack_cache.iterdir()) - {first}
    assert packs.get(ONE) == packs.get(TWO) == SNAPSHOT
    second.write_bytes(first.read_bytes())
    first.write_bytes(first.read_bytes()[:-2])
    assert (packs.get(ONE), packs.get(TWO)) == (None, None)


def test_a_full_cache_drops_the_entry_that_was_used_longest_ago_and_no_other_file(pack_cache, monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 2500)
    packs = cache.PackCache()
    for address in (ONE, TWO):
        packs.keep(address, SNAPSHOT)
    (pack_cache / "notes").write_bytes(bytes(5000))
    for file in pack_cache.iterdir():
        os.utime(file, (1, 1))
    packs.get(ONE)
    packs.keep(THREE, SNAPSHOT)
    assert [packs.get(address) for address in (ONE, TWO, THREE)] == [SNAPSHOT, None, SNAPSHOT]
    assert (pack_cache / "notes").exists()


def test_a_cache_that_cannot_be_written_gives_one_warning(pack_cache, caplog):
    pack_cache.parents[1].touch()
    packs = cache.PackCache()
    for address in (ONE, TWO):
        packs.keep(address, SNAPSHOT)
    assert (packs.get(ONE), caplog.text.count("set XDG_CACHE_HOME")) == (None, 1)
