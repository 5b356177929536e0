"""The backups in the store, and what etcd keeps in the database that a snapshot is."""

import hashlib
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from . import Damaged, bolt, times
from .store import Store

KEYS, LEASES, META = b"key", b"lease", b"meta"
COMPACTION_MARKS = (b"finishedCompactRev", b"scheduledCompactRev")
# The fields of the protocol buffers mvccpb.KeyValue, in KEYS, and leasepb.Lease, in LEASES.
KEY, CREATED, MODIFIED, VERSION, VALUE, LEASE = range(1, 7)
LEASE_ID, LEASE_TTL = 1, 2
# The key of an entry in KEYS: its revision, "_", and its place in that revision. A deletion's has "t" too.
REVISION = struct.Struct(">qcq")
_NAME = re.compile(r"(\d{8}T\d{6}Z)-([0-9a-f]+)-[a-z0-9]+\.db", re.ASCII)
_CHECKSUM_BYTES = 32
_WORD = 1 << 64


class Backup(NamedTuple):
    name: str
    lineage: str
    # It holds no change that is later than this.
    time: float


def backups_in(store: Store) -> list[Backup]:
    """The oldest first."""
    matches = (_NAME.fullmatch(name) for name, _ in store.list("", "--files-only"))
    # A name's time is rounded down.
    return sorted(Backup(match[0], match[2], times.seconds_of(match[1]) + 1) for match in matches if match)


def stored_revision(store: Store, backup: Backup) -> int:
    """Reads a few pages, and not the whole file."""
    try:
        return revision_of(bolt.Reader(partial(store.read, backup.name)))
    except Damaged as error:
        raise Damaged(f"{backup.name} cannot be used: {error}") from None


@contextmanager
def opened(snapshot: Path) -> Iterator[bolt.Reader]:
    with snapshot.open("rb") as file:
        yield bolt.Reader(lambda offset, count: os.pread(file.fileno(), count, offset))


def revision_of(database: bolt.Reader) -> int:
    """The newest entry's, unless that was a deletion which a compaction has dropped."""
    newest, _ = next(database.items(KEYS, backwards=True), (b"", b""))
    marks = [value for key, value in database.items(META) if key in COMPACTION_MARKS]
    return max(1, *(int.from_bytes(entry[:8]) for entry in (newest, *marks)))


def _checksum(file: Path, size: int) -> bytes:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        for start in range(0, size, 1 << 20):
            digest.update(stream.read(min(1 << 20, size - start)))
    return digest.digest()


def is_whole(file: Path) -> bool:
    """A snapshot ends with the SHA-256 of all before it."""
    size = file.stat().st_size - _CHECKSUM_BYTES
    with file.open("rb") as stream:
        return size > 0 and os.pread(stream.fileno(), _CHECKSUM_BYTES, size) == _checksum(file, size)


def append_checksum(file: Path) -> None:
    checksum = _checksum(file, file.stat().st_size)
    with file.open("ab") as stream:
        stream.write(checksum)


def _varint(number: int) -> bytearray:
    encoded, number = bytearray(), number % _WORD
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return encoded


def encode(fields: dict[int, int | bytes]) -> bytes:
    """A protocol buffer. As in etcd, fields that are zero or empty are left out."""
    message = bytearray()
    for field, value in fields.items():
        if value and isinstance(value, bytes):
            message += _varint(field << 3 | 2) + _varint(len(value)) + value
        elif value and isinstance(value, int):
            message += _varint(field << 3) + _varint(value)
    return bytes(message)


def decode(message: bytes) -> dict[int, int | bytes]:
    fields: dict[int, int | bytes] = {}
    position = 0

    def varint() -> int:
        nonlocal position
        number = shift = 0
        while True:
            byte, position = message[position], position + 1
            number, shift = number | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                return number - _WORD if number >= _WORD // 2 else number

    while position < len(message):
        (field, wire_type), number = divmod(varint(), 8), varint()
        if wire_type not in (0, 2):
            raise Damaged("its database has an unknown format")
        fields[field] = message[position : position + number] if wire_type else number
        position += number if wire_type else 0
    return fields
