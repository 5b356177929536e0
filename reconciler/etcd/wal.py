"""Commits every entry in the write-ahead log of a copy of a member's data folder.

`etcd --force-new-cluster` drops the entries above the stored commit index. A follower learns of a commit
only after the client has had its answer, so those entries may be acknowledged writes.

The log is a series of segment files. Each holds frames: a length word, a protobuf record, and padding to
eight bytes. A record's CRC covers its data and all data before it, but neither its type nor its length.
"""

import argparse
import fcntl
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

import google_crc32c

METADATA, ENTRY, STATE, CRC, SNAPSHOT = range(1, 6)
NORMAL_ENTRY, MEMBERSHIP_ENTRY = 0, 1
REMOVE_MEMBER = 1
WORD = 8
SECTOR = 512
CHUNK = 1 << 20

SEGMENT_NAME = re.compile(r"([0-9a-f]{16})-([0-9a-f]{16})\.wal")
# A record up to its data: the type, the CRC and the data's length.
RECORD_HEAD = re.compile(
    rb"\x08([\x01-\x05])\x10([\x80-\xff]{0,4}[\0-\x7f])(?:\x1a([\x80-\xff]{0,4}[\0-\x7f]))?"
)
# The upper half of a length word, and the type of the record after it.
FRAME_MARK = re.compile(rb"\0\0\0[\0\x81-\x87]\x08([\x02\x03\x05])\x10")
# etcd syncs after a snapshot, and after a batch of entries, which a state ends. Only then does it write on.
WRITE_AFTER_SYNC = re.compile(rb"\A[^\x02]*\x02[^\x03]*\x03.|\x05.", re.DOTALL)


class InvalidLog(Exception):
    """The log is damaged, or holds something that etcd is not known to write."""


class Position(NamedTuple):
    at: int
    term: int


def _read_varint(data: bytes, offset: int = 0) -> tuple[int, int]:
    """Returns the number, and the offset after it."""
    number = shift = 0
    while offset < len(data) and shift < 64:
        byte = data[offset]
        offset += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, offset
        shift += 7
    raise InvalidLog("a malformed number")


def _decode(data: bytes, count: int) -> tuple[list[int], bytes]:
    """Each message in the log has `count` numbers as its first fields, and at most one string after them."""
    numbers, string, offset = [0] * count, b"", 0
    while offset < len(data):
        number, wire_type = divmod(data[offset], 8)
        value, offset = _read_varint(data, offset + 1)
        if wire_type == 0 and 1 <= number <= count:
            numbers[number - 1] = value
        elif wire_type == 2 and number == count + 1 and offset + value <= len(data):
            string = data[offset : offset + value]
            offset += value
        else:
            raise InvalidLog(f"an unknown field {number}")
    return numbers, string


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def _encode(*numbers: int, string: bytes = b"") -> bytes:
    fields = b"".join(bytes([place << 3]) + _varint(number) for place, number in enumerate(numbers, 1))
    return fields + (bytes([len(numbers) + 1 << 3 | 2]) + _varint(len(string)) + string if string else b"")


def _length_word(size: int) -> bytes:
    padding = -size % WORD
    return (size | ((0x80 | padding) << 56 if padding else 0)).to_bytes(WORD, "little")


class WalRecord(NamedTuple):
    kind: int
    crc: int
    data: bytes
    size: int


def _intact_record(body: bytes, previous_crc: int | None) -> WalRecord | None:
    """The record that `body` begins with, measured by its own fields and not by the length word."""
    if not (head := RECORD_HEAD.match(body)):
        return None
    kind, crc = head[1][0], _read_varint(head[2])[0]
    size = head.end() + (_read_varint(head[3])[0] if head[3] else 0)
    data = body[head.end() : size]
    # Where earlier segments were purged, the first record says what their CRC was.
    expected = crc & 0xFFFFFFFF if previous_crc is None else google_crc32c.extend(previous_crc, data)
    return WalRecord(kind, crc, data, size) if crc == expected and size <= len(body) else None


class SegmentReader:
    def __init__(self, file: BinaryIO, crc: int | None) -> None:
        self.file = file
        self.size = os.fstat(file.fileno()).st_size
        self.crc = crc
        # Where the intact records end, and whether an unfinished write follows them.
        self.end = 0
        self.torn = False

    def records(self) -> Iterator[WalRecord]:
        while len(word := self.file.read(WORD)) == WORD and any(word):
            size = int.from_bytes(word[:-1], "little")
            padded = size + -size % WORD
            body = self.file.read(min(padded, self.size - self.end))
            record = _intact_record(body, self.crc)
            # A length word lies within one sector, so no crash leaves half of it.
            if word != _length_word(size) or (record and record.size != size):
                raise InvalidLog("a damaged record length")
            if not record or len(body) < padded:
                if len(body) == padded and not self._has_blank_sector(body):
                    raise InvalidLog("a record that fails its checksum")
                break
            yield record
            self.crc = record.crc
            self.end += WORD + padded
        self._check_remainder()

    def _has_blank_sector(self, body: bytes) -> bool:
        """etcd's own sign of a torn write: a sector that still holds the preallocated zeros."""
        starts = range(-((self.end + WORD) % SECTOR), len(body), SECTOR)
        return any(not any(body[max(start, 0) : start + SECTOR]) for start in starts)

    def _check_remainder(self) -> None:
        """Stricter than etcd, which takes any blank sector for the end and drops all that follows."""
        self.file.seek(self.end)
        sector = self.file.read(SECTOR - self.end % SECTOR)
        if not any(sector[:WORD]) and any(sector):
            raise InvalidLog("a damaged record length")
        kinds = bytearray()
        for offset in range(self.end, self.size, CHUNK):
            self.file.seek(offset)
            # The extra word completes a mark that begins at the end of the chunk.
            chunk = self.file.read(CHUNK + WORD)
            if chunk.count(0) < len(chunk):
                self.torn = True
                marks = FRAME_MARK.finditer(chunk)
                kinds.extend(mark[1][0] for mark in marks if mark.start() % WORD == WORD // 2)
        if WRITE_AFTER_SYNC.search(kinds):
            raise InvalidLog("damage that later writes follow")


@dataclass
class RaftLog:
    """What remains of the entries once later terms and the leader's snapshots have replaced some."""

    # While purged segments hide the start of the log, its first entry may have any index.
    start_unknown: bool
    member: int = 0
    cluster: int = 0
    term: int = 0
    vote: int = 0
    commit: int = 0
    last: Position = field(default=Position(0, 0))
    # Where each term begins, which keeps memory independent of the number of entries.
    terms: list[Position] = field(default_factory=list)
    # The newest snapshot that the entries agree with.
    snapshot: int | None = None
    # A snapshot from the leader that has not yet replaced the entries, and the last one that did.
    received: Position | None = None
    installed: Position | None = None
    # The entries from this member's own removal on, with an empty entry in place of the removal.
    since_removal: list[tuple[int, bytes]] = field(default_factory=list)

    def add(self, record: WalRecord) -> None:
        if record.kind == ENTRY:
            self._add_entry(record.data)
        elif record.kind == STATE:
            self._add_state(record.data)
        elif record.kind == SNAPSHOT:
            self._add_snapshot(Position(*_decode(record.data, 2)[0]))
        elif record.kind == METADATA:
            (member, cluster), _ = _decode(record.data, 2)
            if not (member and cluster) or (self.member, self.cluster) not in ((0, 0), (member, cluster)):
                raise InvalidLog("a segment of another member")
            self.member, self.cluster = member, cluster

    def _add_entry(self, data: bytes) -> None:
        (kind, term, index), payload = _decode(data, 3)
        if not term or not (kind == NORMAL_ENTRY or (kind == MEMBERSHIP_ENTRY and payload)):
            raise InvalidLog(f"an unknown entry of type {kind} and term {term}")
        if self.received and index == self.received.at + 1:
            self.install_received()
        if index <= self.commit:
            raise InvalidLog(f"entry {index}, which replaces a committed entry")
        if index > self.last.at + 1:
            if not self.start_unknown:
                raise InvalidLog(f"a gap between entries {self.last.at} and {index}")
            self.terms.clear()
        self.start_unknown = False
        self._drop_from(index)
        if self.terms and term < self.terms[-1].term:
            raise InvalidLog(f"entry {index}, whose term is older than that of the entry before it")
        self.last = Position(index, term)
        if not self.terms or term > self.terms[-1].term:
            self.terms.append(self.last)
        if kind == MEMBERSHIP_ENTRY and _decode(payload, 3)[0][1:] == [REMOVE_MEMBER, self.member]:
            self.since_removal.append((index, _encode(NORMAL_ENTRY, term, index)))
        elif self.since_removal:
            self.since_removal.append((index, data))
        if self.received == self.last:
            # The member crashed before it installed the snapshot, and then caught up by entries.
            self.snapshot, self.received = index, None

    def _drop_from(self, index: int) -> None:
        while self.terms and self.terms[-1].at >= index:
            self.terms.pop()
        while self.since_removal and self.since_removal[-1][0] >= index:
            self.since_removal.pop()

    def _add_state(self, data: bytes) -> None:
        (self.term, self.vote, self.commit), payload = _decode(data, 3)
        if payload or not self.term:
            raise InvalidLog("a malformed state")
        if self.received and self.commit >= self.received.at:
            self.install_received()
        if self.since_removal and self.commit >= self.since_removal[0][0]:
            raise InvalidLog("the committed removal of this member from its cluster")

    def _add_snapshot(self, snapshot: Position) -> None:
        term = next((start.term for start in reversed(self.terms) if start.at <= snapshot.at), None)
        if snapshot.at <= self.last.at and term in (None, snapshot.term):
            self.snapshot = max(self.snapshot or 0, snapshot.at)
            return
        self.received = snapshot
        if snapshot.at <= self.commit:
            if not self.start_unknown:
                raise InvalidLog(f"snapshot {snapshot.at}, which contradicts the committed entries")
            self.install_received()

    def install_received(self) -> None:
        """Entries above the snapshot go too. etcd would still read them, but they are of a lost term."""
        assert self.received
        self.last = self.installed = self.received
        self.snapshot, self.terms, self.received = self.last.at, [self.last], None
        self.since_removal.clear()

    def closing_records(self) -> list[tuple[int, bytes]]:
        """What to append so that every entry is committed.

        Other changes of membership can stay, as etcd then removes whichever members they leave. But a
        member that applies its own removal stops, so that entry is overwritten.
        """
        if self.commit == self.last.at:
            return []
        # A crash can separate the first entries of a term from the state that follows them.
        term, vote = (self.term, self.vote) if self.term >= self.last.term else (self.last.term, 0)
        entries = [(ENTRY, data) for _, data in self.since_removal]
        return [*entries, (STATE, _encode(term, vote, self.last.at))]


def _list_segments(folder: Path) -> list[Path]:
    segments = sorted(path for path in folder.iterdir() if path.name.endswith(".wal"))
    if not segments:
        raise InvalidLog(f"no segment, in {folder}")
    first = _parse_name(segments[0])[0]
    for expected, path in enumerate(segments, first):
        if _parse_name(path)[0] != expected:
            raise InvalidLog(f"segment {expected} is missing, before {path}")
    return segments


def _parse_name(segment: Path) -> tuple[int, int]:
    """Returns the segment's sequence number, and the index that it begins at."""
    if not (name := SEGMENT_NAME.fullmatch(segment.name)):
        raise InvalidLog(f"not the name of a segment, {segment}")
    return int(name[1], 16), int(name[2], 16)


def _read_segment(path: Path, crc: int | None, log: RaftLog, *, is_last: bool) -> SegmentReader:
    with path.open("rb") as file:
        reader = SegmentReader(file, crc)
        header = [CRC, METADATA]
        try:
            for record in reader.records():
                if record.kind not in ([header.pop(0)] if header else (ENTRY, STATE, SNAPSHOT)):
                    raise InvalidLog(f"a misplaced record of type {record.kind}")
                log.add(record)
            if header or (reader.torn and not is_last):
                raise InvalidLog("an incomplete segment")
        except InvalidLog as error:
            raise InvalidLog(f"{error}, at byte {reader.end} of {path}") from None
    return reader


def _settle_snapshots(log: RaftLog, folder: Path) -> None:
    """Decides on a snapshot from the leader that was saved, but that a crash kept from being committed.

    It holds only what the cluster had committed, so it is used if its files are there. Otherwise it is
    ignored, as etcd does, unless the commit index would have to pass it.
    """

    def has_files(snapshot: Position) -> bool:
        names = f"{snapshot.term:016x}-{snapshot.at:016x}.snap", f"{snapshot.at:016x}.snap.db"
        return all((folder / name).is_file() for name in names)

    if log.received and (has_files(log.received) or log.received.at <= log.last.at):
        log.install_received()
    if log.installed and log.installed.at > log.commit and not has_files(log.installed):
        raise InvalidLog(f"the files of snapshot {log.installed.at} are missing, in {folder}")


def _read_log(segments: list[Path], snapshots: Path) -> tuple[RaftLog, SegmentReader]:
    sequence, first_index = _parse_name(segments[0])
    log = RaftLog(start_unknown=sequence > 0)
    crc = None if sequence else 0
    for path in segments:
        reader = _read_segment(path, crc, log, is_last=path == segments[-1])
        crc = reader.crc
    _settle_snapshots(log, snapshots)
    if log.snapshot is None or log.snapshot < max(first_index, log.terms[0].at - 1 if log.terms else 0):
        raise InvalidLog(f"no snapshot covers what comes before {segments[0]}")
    if log.commit > log.last.at:
        raise InvalidLog(f"entries up to {log.commit} are committed, but end at {log.last.at} in {path}")
    return log, reader


def _append(file: BinaryIO, tail: SegmentReader, records: list[tuple[int, bytes]]) -> None:
    """A full segment simply grows: etcd starts the next one at its own next write."""
    frames, crc = bytearray(), tail.crc or 0
    for kind, data in records:
        crc = google_crc32c.extend(crc, data)
        record = _encode(kind, crc, string=data)
        frames += _length_word(len(record)) + record + bytes(-len(record) % WORD)
    if tail.torn:
        file.truncate(tail.end)
    # The first length word goes last, so that no reader sees only some of the records.
    for offset, part in ((WORD, frames[WORD:]), (0, frames[:WORD])):
        file.seek(tail.end + offset)
        file.write(part)
        file.flush()
        os.fsync(file.fileno())


def commit_all(data_dir: Path, output: Path | None = None) -> str:
    """Returns the line that says where the log ends."""
    segments = _list_segments(data_dir / "member/wal")
    with ExitStack() as stack:
        file = stack.enter_context(segments[-1].open("r+b"))
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise InvalidLog(f"a running etcd has locked {segments[-1]}") from None
        log, tail = _read_log(segments, data_dir / "member/snap")
        line = f"cluster {log.cluster:x} term {log.last.term} index {log.last.at}"
        # Opened first, so that a wrong path leaves the log as it was.
        result = stack.enter_context(output.open("w")) if output else None
        _append(file, tail, log.closing_records())
        if result:
            print(line, file=result)
    return line


def _is_missing(path: Path) -> bool:
    """Unlike `Path.exists`, takes neither a broken link nor a failed look-up for absence."""
    try:
        path.lstat()
    except FileNotFoundError:
        return True
    return False


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m reconciler.etcd.wal", description=__doc__)
    parser.add_argument("data_dir", type=Path, metavar="DATA_DIR", help="a copy of a member's data folder")
    parser.add_argument("--output", type=Path, metavar="FILE", help="also write the result to this file")
    parser.add_argument("--missing-ok", action="store_true", help="do nothing if DATA_DIR does not exist")
    options = parser.parse_args(arguments)
    try:
        if not (options.missing_ok and _is_missing(options.data_dir)):
            print(commit_all(options.data_dir, options.output))
    except InvalidLog as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"Error: {error.strerror}, {error.filename or options.data_dir}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
