import base64
import shutil
import struct
import subprocess
import sys
import tracemalloc

import google_crc32c
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.etcd import wal
from testbed import tools
from tests.support.local_etcd import call, running
from tests.support.network import free_port

MEMBER, OTHER, CLUSTER = 0xA1, 0xB2, 0x0C1D2E3F4A5B6C7D


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def message(*values):
    """None leaves a field out, as etcd 3.7 does."""
    return b"".join(
        varint(place * 8) + varint(value)
        if isinstance(value, int)
        else varint(place * 8 + 2) + varint(len(value)) + value
        for place, value in enumerate(values, 1)
        if value is not None
    )


def entries(first, last, term=1, value=b"value"):
    return [(2, message(0, term, index, value)) for index in range(first, last + 1)]


def state(commit, term=1, vote=OTHER):
    return [(3, message(term, vote, commit))]


def snapshot(index, term=1):
    return [(5, message(index, term, message(MEMBER)))]


def removal(index, member, term=1):
    return [(2, message(1, term, index, message(7, 1, member)))]


class Log:
    """Writes segments as etcd does."""

    def __init__(self, folder, *batches):
        shutil.rmtree(folder / "member", ignore_errors=True)
        (folder / "member/wal").mkdir(parents=True)
        (folder / "member/snap").mkdir()
        self.folder, self.crc, self.segments = folder, 0, []
        self.cut(0).write(snapshot(0, 0), *batches)

    def cut(self, index, member=MEMBER):
        self.path = self.folder / f"member/wal/{len(self.segments):016x}-{index:016x}.wal"
        self.segments.append(self.path)
        self.ends = []
        return self.write([(4, None), (1, message(member, CLUSTER))])

    def write(self, *batches):
        with self.path.open("ab") as file:
            for kind, data in (record for batch in batches for record in batch):
                self.crc = google_crc32c.extend(self.crc, data or b"")
                record = message(kind, self.crc, data)
                padding = -len(record) % 8
                file.write(struct.pack("<IxxxB", len(record), padding and 128 + padding))
                file.write(record + bytes(padding))
                self.ends.append(file.tell())
        return self

    def overwrite(self, offset, data):
        with self.path.open("r+b") as file:
            file.seek(offset)
            file.write(data)

    def preallocate(self):
        self.overwrite(self.path.stat().st_size, bytes(4096))

    def save_snapshot_files(self, index, term):
        for name in (f"{term:016x}-{index:016x}.snap", f"{index:016x}.snap.db"):
            (self.folder / "member/snap" / name).touch()

    def contents(self):
        return {path.name: path.read_bytes() for path in self.path.parent.iterdir()}

    def assert_committed(self, term, index, *appended):
        """Two runs leave the intact records followed by exactly `appended`."""
        contents = self.path.read_bytes()
        self.path.write_bytes(contents[: self.ends[-1]])
        expected = self.write(*appended).path.read_bytes()
        self.path.write_bytes(contents)
        for _ in range(2):
            assert wal.commit_all(self.folder) == f"cluster c1d2e3f4a5b6c7d term {term} index {index}"
            assert self.path.read_bytes().rstrip(b"\0") == expected.rstrip(b"\0")
            assert self.path.stat().st_size >= len(expected)

    def assert_refused(self, reason):
        before = self.contents()
        with pytest.raises(wal.InvalidLog, match=reason) as error:
            wal.commit_all(self.folder)
        assert str(self.folder) in str(error.value)
        assert self.contents() == before


@pytest.fixture
def log(tmp_path):
    """Five entries, of which three are committed."""
    return Log(tmp_path, entries(1, 5), state(3))


# What follows those five entries, the last term and index, and the records that are appended.
HISTORIES = {
    "uncommitted entries": ([], 1, 5, state(5)),
    "all committed": (state(5), 1, 5, []),
    "an election without entries": (state(3, 4, MEMBER), 1, 5, state(5, 4, MEMBER)),
    "entries overwritten by a later term": (entries(4, 4, 2) + state(3, 2), 2, 4, state(4, 2)),
    "a new term whose state was not written": (entries(6, 6, 2), 2, 6, state(6, 2, 0)),
    "fields left out": ([(2, message(None, 1, 6))], 1, 6, state(6)),
    "the member's own snapshot": (snapshot(3), 1, 5, state(5)),
    "no entries after the leader's snapshot": (snapshot(9, 2) + state(9, 2), 2, 9, []),
    "entries after the leader's snapshot": (
        snapshot(9, 2) + entries(10, 11, 2) + state(9, 2),
        *(2, 11, state(11, 2)),
    ),
    "lost entries above the leader's snapshot": (snapshot(4, 2) + state(4, 2), 2, 4, []),
    "an uncommitted snapshot without files": (snapshot(9, 2), 1, 5, state(5)),
    "catching up past an uncommitted snapshot": (snapshot(7) + entries(6, 8), 1, 8, state(8)),
    "another member's removal": (removal(6, OTHER), 1, 6, state(6)),
    "the member's own removal": (
        removal(6, MEMBER) + entries(7, 8),
        *(1, 8, entries(6, 6, value=None) + entries(7, 8) + state(8)),
    ),
    "an overwritten removal": (removal(6, MEMBER) + entries(6, 6, 2) + state(3, 2), 2, 6, state(6, 2)),
}


@pytest.mark.parametrize("preallocated", [False, True], ids=["full", "preallocated"])
@pytest.mark.parametrize("history", HISTORIES)
def test_the_commit_index_is_raised_to_the_last_entry(log, history, preallocated):
    records, *expected = HISTORIES[history]
    log.write(records)
    if preallocated:
        log.preallocate()
    log.assert_committed(*expected)


@pytest.mark.parametrize(
    ("records", "reason"),
    [
        (entries(7, 7), "a gap between entries 5 and 7"),
        (entries(3, 3, 2), "replaces a committed entry"),
        (entries(6, 6, 3) + entries(7, 7, 2), "term is older"),
        (state(6), "up to 6 are committed, but end at 5"),
        (snapshot(2, 2), "contradicts the committed entries"),
        (snapshot(4, 2), "files of snapshot 4 are missing"),
        (snapshot(9, 2) + entries(10, 10, 2), "files of snapshot 9 are missing"),
        (removal(6, MEMBER) + state(6), "removal of this member"),
        ([(2, message(2, 1, 6, b"joint"))], "unknown entry of type 2"),
        ([(3, message(1, 1, 3, 1))], "unknown field 4"),
        ([(1, message(MEMBER, CLUSTER))], "misplaced record"),
    ],
)
def test_what_is_not_understood_is_refused(log, records, reason):
    log.write(records).assert_refused(reason)


@pytest.mark.parametrize(("index", "last"), [(4, 4), (9, 9), (9, 11)])
def test_an_uncommitted_snapshot_is_used_if_its_files_are_there(log, index, last):
    log.write(snapshot(index, 2), entries(index + 1, last, 2)).save_snapshot_files(index, 2)
    log.assert_committed(2, last, state(last, 2, 0))


def test_a_member_that_has_received_nothing_is_at_index_zero(tmp_path):
    Log(tmp_path).assert_committed(0, 0)


@pytest.fixture
def segmented(log):
    log.cut(6).write(state(3), snapshot(2), entries(6, 9), state(8), snapshot(7))
    return log.cut(10).write(state(8), entries(9, 12, 2), state(10, 2))


@pytest.mark.parametrize("purged", [0, 1])
def test_the_checksum_runs_through_all_segments(segmented, purged):
    for path in segmented.segments[:purged]:
        path.unlink()
    (segmented.path.parent / "0.tmp").write_bytes(bytes(64))
    segmented.assert_committed(2, 12, state(12, 2))


def test_a_last_segment_may_hold_only_its_header(segmented):
    segmented.cut(13).assert_committed(2, 12, state(12, 2))


@pytest.mark.parametrize(("lost", "reason"), [([1], "segment 1 is missing"), ([0, 1], "no snapshot covers")])
def test_a_lost_segment_is_refused(segmented, lost, reason):
    for number in lost:
        segmented.segments[number].unlink()
    segmented.assert_refused(reason)


def test_only_the_last_segment_may_be_torn(segmented):
    segmented.segments[1].write_bytes(segmented.segments[1].read_bytes()[:-8])
    segmented.assert_refused("incomplete segment")


def test_a_segment_of_another_log_is_refused(log):
    log.crc += 1
    log.cut(6).assert_refused("fails its checksum")


def test_a_segment_of_another_member_is_refused(log):
    log.cut(6, OTHER).assert_refused("another member")


@pytest.mark.parametrize("in_length_word", [False, True])
@pytest.mark.parametrize("written_on", [False, True])
def test_a_blank_sector_is_a_torn_write_only_in_the_last_batch(log, in_length_word, written_on):
    intact, crc = list(log.ends), log.crc
    log.write(entries(6, 8, value=b"x" * 1500), state(5), entries(9, 9) if written_on else [])
    log.preallocate()
    log.overwrite(*((intact[-1], bytes(512 - intact[-1])) if in_length_word else (512, bytes(512))))
    if written_on:
        log.assert_refused("damage that later writes follow")
    else:
        log.ends, log.crc = intact, crc
        log.assert_committed(1, 5, state(5))


SIZES = st.lists(st.integers(1, 1200), min_size=1, max_size=8)


def log_of_sizes(tmp_path_factory, sizes):
    """Each entry is followed by the commit of the one before."""
    log = Log(tmp_path_factory.getbasetemp() / "generated-log")
    for index, size in enumerate(sizes, 1):
        log.write(entries(index, index, value=b"x" * size if size % 5 else None), state(index - 1))
    return log


@given(sizes=SIZES, data=st.data(), preallocated=st.booleans())
def test_a_log_cut_anywhere_keeps_its_whole_entries(tmp_path_factory, sizes, data, preallocated):
    log = log_of_sizes(tmp_path_factory, sizes)
    cut = data.draw(st.integers(log.ends[2], log.ends[-1]))
    if preallocated:
        cut += -cut % 512
    log.path.write_bytes(log.path.read_bytes()[:cut])
    if preallocated:
        log.preallocate()
    last = sum(end <= cut for end in log.ends[3::2])
    assert wal.commit_all(log.folder).endswith(f" index {last}")
    repaired = log.contents()
    assert wal.commit_all(log.folder).endswith(f" index {last}")
    assert log.contents() == repaired


@given(sizes=SIZES, data=st.data(), bit=st.integers(0, 7))
def test_a_flipped_bit_never_costs_an_entry_silently(tmp_path_factory, sizes, data, bit):
    log = log_of_sizes(tmp_path_factory, sizes)
    log.preallocate()
    # No checksum covers the first bytes of a frame, so they are drawn more often.
    heads = [start + offset for start in [0, *log.ends[:-1]] for offset in range(16)]
    offset = data.draw(st.sampled_from(heads) | st.integers(0, log.ends[-1] - 1))
    log.overwrite(offset, bytes([log.path.read_bytes()[offset] ^ 1 << bit]))
    before = log.contents()
    try:
        assert wal.commit_all(log.folder) == f"cluster {CLUSTER:x} term 1 index {len(sizes)}"
    except wal.InvalidLog:
        assert log.contents() == before


def test_memory_does_not_grow_with_the_log(log):
    log.write(entries(6, 2005, value=b"x" * 10_000))
    tracemalloc.start()
    try:
        wal.commit_all(log.folder)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def run(*arguments):
    command = [sys.executable, "-m", "reconciler.etcd.wal", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


def test_the_command_prints_and_writes_one_line(log, tmp_path):
    line = "cluster c1d2e3f4a5b6c7d term 1 index 5\n"
    assert run(log.folder, "--output", tmp_path / "result") == (0, line)
    assert (tmp_path / "result").read_text() == line


def test_the_command_names_the_damaged_file(log, tmp_path):
    log.overwrite(log.ends[3] - 9, b"?")
    error = f"Error: a record that fails its checksum, at byte {log.ends[2]} of {log.path}\n"
    assert run(log.folder, "--output", tmp_path / "result") == (1, error)
    assert not (tmp_path / "result").exists()


def test_an_unwritable_output_leaves_the_log_alone(log, tmp_path):
    before = log.contents()
    assert run(log.folder, "--output", tmp_path) == (1, f"Error: Is a directory, {tmp_path}\n")
    assert log.contents() == before


def test_only_a_missing_folder_is_excused_and_only_on_request(tmp_path):
    assert run(tmp_path / "data", "--missing-ok", "--output", tmp_path / "result") == (0, "")
    assert not list(tmp_path.iterdir())
    assert run(tmp_path / "data")[0] == 1
    assert run(tmp_path, "--missing-ok") == (1, f"Error: No such file or directory, {tmp_path}/member/wal\n")


@pytest.mark.slow
@pytest.mark.parametrize("suite", ["bookworm", "trixie"])
def test_a_write_above_the_commit_index_survives_a_forced_new_cluster(suite, tmp_path, testbed):
    program = tools.TOOLS / suite / "usr/bin/etcd"
    key = base64.b64encode(b"uncommitted").decode()
    with running(program, tmp_path / "original") as port:
        assert "a running etcd has locked" in run(tmp_path / "original")[1]
        # A second voter that never starts keeps the next write from being committed.
        added = call(port, "cluster/member/add", peerURLs=[f"http://127.0.0.1:{free_port()}"])
        assert "header" not in call(port, "kv/put", key=key, value=key)
    for copy in ("plain", "raised"):
        shutil.copytree(tmp_path / "original", tmp_path / copy)
    assert run(tmp_path / "raised")[1].startswith(f"cluster {int(added['header']['cluster_id']):x} term ")
    for copy, count in (("plain", 0), ("raised", 1)):
        with running(program, tmp_path / copy, "--force-new-cluster") as port:
            assert len(call(port, "kv/range", key=key).get("kvs", [])) == count
