"""The archiver as a process, beside a real etcd."""

import random
import shutil
import signal
import time
from itertools import pairwise

import pytest
from archive import Failure, snapshots

from tests.support.changes import b64, keys_at, revision_of, under
from tests.support.etcd import VERSIONS
from tests.support.waiting import eventually


def started(site):
    site.writer.write_some()
    site.start_archiver()
    return site.wait_until_archived()


def assert_unbroken(segments):
    assert all(later.first == earlier.last + 1 for earlier, later in pairwise(segments))


@pytest.mark.parametrize("site", VERSIONS, indirect=True)
def test_every_revision_is_stored_once_through_kills_and_an_outage(site):
    first = started(site)
    site.writer.write_some()
    site.stop_archiver(signal.SIGKILL)
    site.writer.write_some()
    # More than the archiver reads at a time, in one revision and in many.
    for number in range(5):
        site.call("kv/put", {"key": b64(f"/big/{number}" * 100_000), "value": b64("x" * 500_000)})
    site.call("kv/deleterange", under("/big/"))
    whole_deletion = site.revision
    site.start_archiver()
    site.wait_until_archived()

    site.kill_etcd()
    site.start_etcd()
    (site.root / "archive").rename(site.root / "away")
    (site.root / "archive").touch()
    site.writer.write_some()
    eventually(lambda: "cannot write to" in site.report()["problem"] and site.report()["lagSeconds"])
    site.writer.write_some()
    (site.root / "archive").unlink()
    (site.root / "away").rename(site.root / "archive")
    last = site.wait_until_archived()
    eventually(lambda: (site.report()["lagSeconds"], site.report()["problem"]) == (0, ""))

    segments = site.segments()
    assert_unbroken(segments)
    assert (segments[0].first, segments[-1].last, site.report()["firstRevision"]) == (first + 1, last, first)
    assert len(snapshots.backups_in(site.store)) == 1
    for revision in [
        first,
        whole_deletion - 1,
        whole_deletion,
        *random.Random(0).sample(range(first, last), 4),
    ]:
        with site.restored(revision=revision) as call:
            assert (revision_of(call), keys_at(call)) == (revision, keys_at(site.call, revision))


def test_after_a_compaction_has_overtaken_it_a_new_backup_starts_a_new_chain(site):
    started(site)
    site.writer.write_some()
    before_the_gap = site.wait_until_archived()
    site.stop_archiver()
    # Compacted at a deletion, of which some versions then tell a watch nothing.
    site.call("kv/deleterange", under("/"))
    site.call("kv/compaction", {"revision": (compacted := site.revision), "physical": True})
    site.writer.write_some()
    site.start_archiver()
    after_the_gap = site.wait_until_archived()
    site.writer.write_some()
    site.wait_until_archived()

    assert site.report()["firstRevision"] == after_the_gap
    with site.restored() as call:
        assert keys_at(call) == keys_at(site.call)
    assert site.replay(revision=before_the_gap)[0].endswith(f"+{before_the_gap}")
    with pytest.raises(
        Failure, match=f"lacks the revisions {compacted} to .* last good revision is {before_the_gap}:"
    ):
        site.replay(revision=compacted)


def test_a_last_segment_that_a_crash_left_empty_is_written_again(site):
    started(site)
    site.writer.write_some()
    site.wait_until_archived()
    site.stop_archiver()
    site.file_of(site.segments()[-1]).write_bytes(b"")
    site.writer.write_some()
    site.start_archiver()
    site.wait_until_archived()
    with site.restored() as call:
        assert keys_at(call) == keys_at(site.call)


def test_a_deletion_of_many_keys_is_archived_and_a_moment_in_an_outage_is_refused(site):
    for start in range(0, 60_000, 120):
        puts = [
            {"request_put": {"key": b64(f"/events/default/pod-{at:030}")}} for at in range(start, start + 120)
        ]
        site.call("kv/txn", {"success": puts})
    started(site)
    site.call("kv/deleterange", under("/events/"))
    site.wait_until_archived()
    site.stop_archiver()
    site.writer.write_some(3)
    moment = time.time()
    site.start_archiver()
    site.wait_until_archived()
    with site.restored() as call:
        assert keys_at(call) == keys_at(site.call)
    with pytest.raises(Failure, match="does not know when the revision"):
        site.replay(time=moment)


@pytest.mark.parametrize("later_writes", [2, 200])
def test_a_history_that_the_cluster_no_longer_has_is_neither_continued_nor_replayed(site, later_writes):
    started(site)
    site.kill_etcd()
    shutil.copytree(site.folder / "data", site.folder / "earlier")
    site.start_etcd()
    site.writer.write_some()
    site.call("kv/put", {"key": b64("only in the first history")})
    last = site.wait_until_archived()
    site.stop_archiver()
    site.kill_etcd()
    shutil.rmtree(site.folder / "data")
    (site.folder / "earlier").rename(site.folder / "data")
    site.start_etcd()
    for number in range(later_writes):
        site.call("kv/put", {"key": b64(f"other/{number}")})

    segments = site.segments()
    site.start_archiver()
    assert site.archiver.wait() == 1
    assert f"Error: the cluster does not have the archive's revision {last}" in site.log
    assert site.segments() == segments
    backup = site.back_up(time.time() + 5)
    if site.revision < last:
        with pytest.raises(Failure, match=f"different histories. The last good revision is {site.revision}:"):
            site.replay()
    assert site.replay(revision=site.revision)[0] == f"{backup}+{site.revision}"


def test_it_takes_nothing_from_another_cluster_and_stops_for_a_wrong_password(site):
    site.start_archiver(CLUSTER_ID="abc")
    eventually(lambda: "is not the cluster abc" in site.report()["problem"])
    assert (site.stop_archiver(), site.root.exists()) == (0, False)

    for command in ("user add root:right", "user grant-role root root", "auth enable"):
        site.etcdctl(*command.split())
    site.start_archiver(PASSWORD="not the right one")
    assert site.archiver.wait() == 1
    assert "Error: etcd's authentication is on: spec.auth.rootSecret must give" in site.log
    assert "not the right one" not in site.log


def test_a_segment_that_someone_deletes_is_noticed_and_a_new_backup_bridges_it(site, monkeypatch):
    started(site)
    for _ in range(2):
        site.writer.write_some(10)
        last = site.wait_until_archived()
    site.stop_archiver()
    keeper = site.keeper(last)
    keeper.look()
    site.file_of(site.segments()[0]).unlink()
    later = time.time() + 601
    monkeypatch.setattr(time, "time", lambda: later)
    keeper.look()
    assert [revision for _, revision in keeper.backups] == [last]


def test_retention_keeps_all_that_any_backup_needs_and_deletes_nothing_in_doubt(site, monkeypatch):
    def write():
        site.writer.write_some(10)
        return site.wait_until_archived()

    def segments_after_a_look(hours_later=2):
        later = time.time() + hours_later * 3600
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: later)
            site.keeper(last).look()
        return site.segments()

    started(site)
    write()
    kept_from = write()
    # Its clock is wrong, so its name is not the oldest.
    kept = site.back_up(time.time() + 86400)
    write()
    site.back_up(time.time())
    last = write()
    site.stop_archiver()
    everything = site.segments()

    assert segments_after_a_look() == everything
    (site.root / snapshots.backups_in(site.store)[0].name).unlink()
    assert segments_after_a_look(hours_later=0) == everything
    whole = (site.root / kept).read_bytes()
    (site.root / kept).write_bytes(whole[:5000])
    assert segments_after_a_look() == everything
    (site.root / kept).write_bytes(whole)
    assert segments_after_a_look() == [item for item in everything if item.last >= kept_from] != everything
    with site.restored(snapshot=kept, revision=last) as call:
        assert keys_at(call) == keys_at(site.call)
