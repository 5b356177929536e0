import io
import json
import struct
from contextlib import suppress

import pytest
from archive import Damaged, bolt, snapshots
from archive.gateway import responses
from archive.keeper import unbroken_from
from hypothesis import example, given
from hypothesis import strategies as st

PAGE = 256
ITEMS = st.dictionaries(st.binary(min_size=1, max_size=40), st.binary(max_size=600), max_size=60)


def written(buckets):
    file = io.BytesIO()
    bolt.write(file, PAGE, [(name, sorted(items.items())) for name, items in sorted(buckets.items())])
    return file.getvalue()


def read(data):
    database = bolt.Reader(lambda offset, count: data[offset : offset + count])
    return database, {name: dict(database.items(name)) for name in database.buckets}


@given(st.dictionaries(st.sampled_from([b"key", b"lease", b"meta"]), ITEMS, min_size=1))
@example({b"key": {number.to_bytes(2): bytes(100) for number in range(2 * 9**3 + 2)}})
def test_a_database_reads_back_in_both_directions_and_no_branch_has_one_child(buckets):
    data = written(buckets)
    database, items = read(data)
    assert items == buckets
    for name, wanted in buckets.items():
        assert list(database.items(name, backwards=True)) == sorted(wanted.items(), reverse=True)
    offset = 0
    while offset < len(data):
        number, kind, count, further = struct.unpack_from("<QHHI", data, offset)
        assert number == offset // PAGE
        assert kind != 1 or count > 1
        offset += (further + 1) * PAGE


@given(st.integers(0, 20 * PAGE), st.binary(min_size=1, max_size=8))
def test_a_garbled_database_raises_no_other_error_and_a_garbled_header_is_not_believed(offset, garbage):
    keys = {bytes([number]): bytes(50) for number in range(50)}
    data = written({b"key": keys})
    with suppress(Damaged):
        database, _ = read(data[:offset] + garbage + data[offset + len(garbage) :])
        assert database.page_size == PAGE


def test_a_cut_database_is_refused():
    data = written({b"key": {bytes([number]): bytes(50) for number in range(50)}})
    for size in range(0, len(data) - PAGE, 61):
        with pytest.raises(Damaged):
            read(data[:size])


@given(st.dictionaries(st.integers(1, 20), st.integers(-(2**63), 2**63 - 1) | st.binary()))
def test_a_protocol_buffer_reads_back_without_its_empty_fields(fields):
    assert snapshots.decode(snapshots.encode(fields)) == {
        key: value for key, value in fields.items() if value
    }


@given(st.lists(st.tuples(st.integers(1, 60), st.integers(0, 5)), min_size=1), st.integers(1, 300))
def test_the_last_unbroken_run_is_found_in_any_order(spans, repeats):
    covered = {revision for first, more in spans for revision in range(first, first + more + 1)}
    start = max(revision for revision in covered if revision - 1 not in covered)
    assert unbroken_from((first, first + more) for first, more in spans for _ in range(repeats)) == start


EVENTS = st.lists(
    st.sampled_from([{"kv": {"key": "YQ==", "value": "A" * 300}}, {"type": "DELETE", "kv": {"key": "Yg=="}}]),
    min_size=1,
)


@given(
    st.lists(EVENTS, min_size=1), st.integers(60, 400), st.sampled_from([(",", ":"), (", ", ": ")]), st.data()
)
def test_long_responses_come_in_fragments_and_one_that_is_cut_never_seems_whole(
    batches, limit, separators, data
):
    def whole_ones(stream):
        events = []
        for response in responses(io.BytesIO(stream), limit):
            events += response["events"]
            if not response.get("fragment"):
                yield events
                events = []

    lines = ({"result": {"header": {"revision": "1"}, "events": events}} for events in batches)
    stream = "".join(json.dumps(line, separators=separators) + "\n" for line in lines).encode()
    assert list(whole_ones(stream)) == batches
    cut, given_ones = stream[: data.draw(st.integers(0, len(stream) - 1))], []
    with suppress(ValueError):
        given_ones.extend(whole_ones(cut))
    assert given_ones == batches[: cut.count(b"\n")]
