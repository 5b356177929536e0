"""Restores from one archive of a real etcd, whole and with faults."""

import gzip
import json
import shutil
import time
from types import SimpleNamespace

import pytest
from archive import Failure, snapshots, times
from archive.store import checksum_of

from tests.support.changes import b64, keys_at, revision_of, under
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def recorded(new_site):
    site = new_site()
    try:
        site.writer.write_some()
        site.start_archiver()
        first = site.wait_until_archived()
        for _ in range(3):
            site.writer.write_some()
            site.wait_until_archived()
        leases = {ttl: site.call("lease/grant", {"TTL": ttl})["ID"] for ttl in (3, 500)}
        for ttl, lease in leases.items():
            site.call("kv/put", {"key": b64(f"leased/{ttl}"), "lease": lease})
        with_leases = site.revision
        eventually(lambda: "kvs" not in site.call("kv/range", {"key": b64("leased/3")}))
        before_the_mistake, moment = site.wait_until_archived(), time.time()
        site.call("kv/deleterange", under("/"))
        last = site.wait_until_archived()
        last_time = times.seconds_of(site.report()["lastTime"])
        site.stop_archiver()
        shutil.copytree(site.root, site.folder / "whole")
        yield SimpleNamespace(**locals())
    finally:
        site.close()


@pytest.fixture
def site(recorded):
    shutil.rmtree(recorded.site.root)
    shutil.copytree(recorded.site.folder / "whole", recorded.site.root)
    return recorded.site


def rewrite(site, segment, edit):
    """Stores what `edit` makes of the segment's changes, under the name that fits them."""
    changes = edit(list(segment.changes(site.file_of(segment))))
    (file := site.scratch / "edited").write_bytes(gzip.compress("\n".join(map(json.dumps, changes)).encode()))
    site.file_of(segment).unlink()
    ends = {"first": changes[0]["revision"], "last": changes[-1]["revision"]}
    site.archive.upload(segment._replace(**ends, checksum=checksum_of(file)), file)


def test_a_time_just_before_a_mistake_brings_the_keys_back_and_the_cluster_works_on(site, recorded):
    with site.restored(time=recorded.moment) as call:
        assert keys_at(call) == keys_at(site.call, recorded.before_the_mistake) != keys_at(site.call)
        # Deleting every page makes bbolt rebalance the whole of the tree that was written for it.
        call("kv/deleterange", under("/"))
        call("kv/compaction", {"revision": revision_of(call), "physical": True})
        call("kv/put", {"key": b64("/new")})
        call("kv/deleterange", {"key": b64("/new")})
        assert keys_at(call) == keys_at(site.call)


def test_a_leased_key_comes_back_with_its_lease_and_then_expires(site, recorded):
    with site.restored(revision=recorded.with_leases) as call:
        assert call("lease/timetolive", {"ID": recorded.leases[500]})["grantedTTL"] == "500"
        eventually(lambda: revision_of(call) > recorded.with_leases)
        assert keys_at(call, recorded.with_leases) == keys_at(site.call, recorded.with_leases)
        assert [item["key"] for item in call("kv/range", under("leased/"))["kvs"]] == [b64("leased/500")]


def test_a_lease_that_ended_before_the_archiver_could_ask_still_expires(site, recorded):
    for segment in site.segments():
        rewrite(site, segment, lambda changes: [{k: v for k, v in c.items() if k != "ttl"} for c in changes])
    with site.restored(revision=recorded.with_leases) as call:
        assert call("lease/timetolive", {"ID": recorded.leases[500]})["grantedTTL"] == "60"


def test_the_newest_entry_has_the_last_revision_even_after_a_deletion_as_a_restore_raises_that(
    site, recorded
):
    with snapshots.opened(site.replay()[1] / "snapshot.db") as database:
        newest, _ = next(database.items(snapshots.KEYS, backwards=True))
    assert snapshots.REVISION.unpack(newest)[0] == recorded.last


def flip_a_bit(site, segment):
    data = site.file_of(segment).read_bytes()
    site.file_of(segment).write_bytes(data[:-20] + bytes([data[-20] ^ 1]) + data[-19:])


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda site, segment: site.file_of(segment).unlink(), "lacks the revisions {0.first} to {0.last}"),
        (flip_a_bit, "the segment with the revisions {0.first} to {0.last} is damaged"),
        (
            lambda site, segment: rewrite(
                site, segment, lambda old: [old[0] | {"value": "", "created": 1, "version": 99}, *old[1:]]
            ),
            "the revision {0.first} in the archive does not fit the keys before it",
        ),
    ],
    ids=["a gap", "damage", "another history"],
)
@pytest.mark.parametrize("target", ["latest", "revision", "time"])
def test_a_broken_chain_names_the_last_good_revision_which_can_be_restored(
    site, recorded, spoil, words, target
):
    segment = site.segments()[1]
    spoil(site, segment)
    targets = {"latest": {}, "revision": {"revision": recorded.last}, "time": {"time": recorded.moment}}
    with pytest.raises(
        Failure, match=f"{words.format(segment)}. The last good revision is {segment.first - 1}:"
    ):
        site.replay(**targets[target])
    assert site.replay(revision=segment.first - 1)[0].endswith(f".db+{segment.first - 1}")


def test_a_lost_end_is_noticed_if_it_is_known_how_far_the_archive_went(site, recorded):
    site.file_of(site.segments()[-1]).unlink()
    with pytest.raises(Failure, match=f"ends before the revision {recorded.last}. The last good revision is"):
        site.replay(at_least=recorded.last)


def test_overlapping_segments_are_replayed_once(site, recorded):
    one, two = site.segments()[:2]
    more = list(two.changes(site.file_of(two)))
    rewrite(site, one, lambda changes: changes + [item for item in more if item["revision"] <= two.first + 1])
    with site.restored(revision=recorded.before_the_mistake) as call:
        assert keys_at(call) == keys_at(site.call, recorded.before_the_mistake)


def test_the_newest_backup_that_is_not_past_the_target_is_used(site, recorded):
    (older,) = snapshots.backups_in(site.store)
    newer = site.back_up(time.time() + 5)
    (site.root / "29990101T000000Z-ffffffff-other.db").write_bytes(b"another cluster's")
    ours = {"lineages": older.lineage}
    assert (
        site.replay(**ours)[0] == site.replay(revision=recorded.last, **ours)[0] == f"{newer}+{recorded.last}"
    )
    assert site.replay(revision=recorded.last - 1, **ours)[0] == f"{older.name}+{recorded.last - 1}"
    assert site.replay(time=recorded.moment)[0] == f"{older.name}+{recorded.before_the_mistake}"
    assert site.replay(snapshot=older.name, revision=recorded.last)[0] == f"{older.name}+{recorded.last}"
    with pytest.raises(
        Failure, match=r"other\.db cannot be used: it is no etcd database\. Name an older backup"
    ):
        site.replay(revision=recorded.last)


def test_a_target_that_the_archive_cannot_vouch_for_is_refused(site, recorded):
    refusals = [
        ({"revision": recorded.first - 1}, f"too early: the oldest backup is at revision {recorded.first}"),
        ({"revision": recorded.last + 1}, f"The last good revision is {recorded.last}:"),
        ({"time": recorded.moment - 86400}, "toTime is too early: the oldest backup is of 20"),
        ({"time": recorded.last_time + 0.01}, f"cannot show that nothing changed .* is {recorded.last}:"),
        ({"snapshot": "old.db", "revision": 5}, "no backup named old.db that an archive can continue"),
    ]
    for target, words in refusals:
        with pytest.raises(Failure, match=words):
            site.replay(**target)

    assert site.replay(time=recorded.last_time)[0].endswith(f"+{recorded.last}")

    late = {"after": times.text_of(recorded.moment - 0.01, "milliseconds")}
    rewrite(site, site.segments()[-1], lambda changes: [change | late for change in changes])
    with pytest.raises(Failure, match=f"does not know when the revision {recorded.last} was made"):
        site.replay(time=recorded.moment)
