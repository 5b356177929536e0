"""Reads and writes the file format of bbolt, version 2: named buckets, each a B+tree of keys and values."""

import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import BinaryIO

from . import Damaged

Item = tuple[bytes, bytes]

# A page's number, type, count of elements, and count of further pages.
_PAGE = struct.Struct("<QHHI")
_BRANCH, _LEAF, _META, _FREELIST = 0x01, 0x02, 0x04, 0x10
# The key's offset from the element, its size, and the child's page.
_BRANCH_ELEMENT = struct.Struct("<IIQ")
# Flags, the key's offset from the element, its size, and the value's size.
_LEAF_ELEMENT = struct.Struct("<IIII")
_IS_BUCKET = 0x01
# The root page and a counter. If the page is 0, the bucket's only leaf follows.
_BUCKET = struct.Struct("<QQ")
# Magic, version, page size, flags, the root bucket, the freelist's page, the count of pages, the transaction.
_HEADER = struct.Struct("<IIIIQQQQQ")
_MAGIC, _VERSION = 0xED0CDAED, 2
_FREELIST_PAGE = 2
# So that a damaged file cannot ask for endless work.
_MAX_DEPTH, _MAX_NODE_BYTES = 16, 1 << 28


def _fnv64a(data: bytes) -> bytes:
    value = 0xCBF29CE484222325
    for byte in data:
        value = (value ^ byte) * 0x100000001B3 % (1 << 64)
    return value.to_bytes(8, "little")


class Reader:
    """Reads only the pages that it needs, so `read(offset, count)` may go over the network."""

    def __init__(self, read: Callable[[int, int], bytes]) -> None:
        self._read = read
        # In a snapshot, the first of the two headers is the newer.
        header = read(0, _PAGE.size + _HEADER.size + 8)[_PAGE.size :]
        if header[_HEADER.size :] != _fnv64a(header[: _HEADER.size]):
            raise Damaged("it is no etcd database")
        magic, version, self.page_size, _, root, *_ = _HEADER.unpack_from(header)
        if (magic, version) != (_MAGIC, _VERSION):
            raise Damaged("its database has an unknown format")
        self._buckets = dict(self._items(self._page(root), 1, _IS_BUCKET))

    @property
    def buckets(self) -> list[bytes]:
        return list(self._buckets)

    def items(self, bucket: bytes, *, backwards: bool = False) -> Iterator[Item]:
        if len(value := self._buckets.get(bucket, b"")) < _BUCKET.size:
            raise Damaged(f"its database lacks the bucket {bucket.decode()}")
        root, _ = _BUCKET.unpack_from(value)
        return self._items(self._page(root) if root else value[_BUCKET.size :], -1 if backwards else 1, 0)

    def _page(self, number: int) -> bytes:
        page = self._read(number * self.page_size, self.page_size) if number < 1 << 40 else b""
        own_number, _, _, further = _PAGE.unpack_from(page.ljust(_PAGE.size))
        if own_number != number or further * self.page_size > _MAX_NODE_BYTES:
            raise Damaged(f"page {number} of its database is damaged")
        return page + self._read((number + 1) * self.page_size, further * self.page_size) if further else page

    def _items(self, page: bytes, step: int, wanted_flags: int, depth: int = 0) -> Iterator[Item]:
        _, kind, count, _ = _PAGE.unpack_from(page.ljust(_PAGE.size))
        end = _PAGE.size + count * _LEAF_ELEMENT.size
        if kind not in (_BRANCH, _LEAF) or end > len(page) or depth > _MAX_DEPTH:
            raise Damaged("its database is damaged")
        for element in range(_PAGE.size, end, _LEAF_ELEMENT.size)[::step]:
            if kind == _BRANCH:
                child = self._page(_BRANCH_ELEMENT.unpack_from(page, element)[2])
                yield from self._items(child, step, wanted_flags, depth + 1)
                continue
            flags, offset, key_size, value_size = _LEAF_ELEMENT.unpack_from(page, element)
            value = element + offset + key_size
            # etcd has no bucket within a bucket.
            if flags != wanted_flags or value + value_size > len(page):
                raise Damaged("its database is damaged")
            yield page[element + offset : value], page[value : value + value_size]


def write(file: BinaryIO, page_size: int, buckets: Iterable[tuple[bytes, Iterable[Item]]]) -> None:
    """The buckets, and the keys of each, must come in order. Only one page a level is in memory."""
    writer = _Writer(file, page_size)
    file.seek(_FREELIST_PAGE * page_size)
    writer.page(_FREELIST, 0, b"")
    roots = [(name, _BUCKET.pack(writer.tree(items), 0)) for name, items in buckets]
    root, pages = writer.tree(roots, _IS_BUCKET), file.tell() // page_size
    file.seek(0)
    for transaction in (2, 1):
        header = _HEADER.pack(_MAGIC, _VERSION, page_size, 0, root, 0, _FREELIST_PAGE, pages, transaction)
        writer.page(_META, 0, header + _fnv64a(header))


class _Writer:
    def __init__(self, file: BinaryIO, page_size: int) -> None:
        self._file, self._page_size = file, page_size

    def page(self, kind: int, count: int, body: bytes) -> int:
        number, further = (
            self._file.tell() // self._page_size,
            (_PAGE.size + len(body) - 1) // self._page_size,
        )
        page = _PAGE.pack(number, kind, count, further) + body
        self._file.write(page.ljust((further + 1) * self._page_size, b"\0"))
        return number

    def tree(self, items: Iterable[Item], flags: int = 0) -> int:
        """Returns the root's page. Each level is the first keys and the page numbers of the one below."""
        level = self._level(items, _LEAF, flags)
        while len(start := list(islice(level, 2))) > 1:
            level = self._level(chain(start, level), _BRANCH, 0)
        return int.from_bytes(start[0][1])

    def _level(self, items: Iterable[Item], kind: int, flags: int) -> Iterator[Item]:
        for node in self._nodes(items):
            elements, data, offset = [], [], len(node) * _LEAF_ELEMENT.size
            for key, value in node:
                if kind == _LEAF:
                    elements.append(_LEAF_ELEMENT.pack(flags, offset, len(key), len(value)))
                    data.append(key + value)
                else:
                    elements.append(_BRANCH_ELEMENT.pack(offset, len(key), int.from_bytes(value)))
                    data.append(key)
                offset += len(data[-1]) - _LEAF_ELEMENT.size
            number = self.page(kind, len(node), b"".join(elements + data))
            yield node[0][0] if node else b"", number.to_bytes(8)

    def _nodes(self, items: Iterable[Item]) -> Iterator[list[Item]]:
        """Fills pages. None has a single element unless it is the only one: bbolt panics on such a branch."""
        full: list[Item] = []
        node: list[Item] = []
        size = _PAGE.size
        for key, value in items:
            needed = _LEAF_ELEMENT.size + len(key) + len(value)
            if len(node) > 1 and size + needed > self._page_size:
                if full:
                    yield full
                full, node, size = node, [], _PAGE.size
            node.append((key, value))
            size += needed
        yield from [full, node] if full and len(node) > 1 else [full + node]
