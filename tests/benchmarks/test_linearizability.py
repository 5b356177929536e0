"""The soak's checker accepts only histories that an exhaustive search does, and catches a real stale read."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations, permutations
from math import inf

import pytest

from benchmarks.soak.clients import Recorder
from benchmarks.soak.linearizability import NotLinearizable, Operation, Version, check
from testbed import etcd_releases, tools
from tests.support import local_etcd
from tests.support.etcd import NEW


def history_of_a_register(dice):
    """Five overlapping operations, some of whose replies are lost."""
    state, history = Version(), []
    for moment in range(1, 6):
        value = dice.choice([None, f"v{moment}", f"v{moment}"])
        # Like the soak's clients, it expects only a value that a reply has shown.
        shown = [item.value if item.revision else item.saw.value for item in history if item.cluster]
        expected = (value and dice.choice([None, *shown[-2:]])) or None
        asked = Operation("key", moment - 2 * dice.random(), value, expected)
        writes = value is not None and expected in (None, state.value)
        answered = replace(asked, end=moment + 2 * dice.random(), cluster="a", saw=state)
        history.append(
            asked if dice.random() < 0.2 else replace(answered, revision=moment if writes else None)
        )
        state = Version(value, moment) if writes else state
    return history


def some_order_fits(history):
    """By the definition, which knows nothing of revisions."""

    def fits(order):
        value = ""
        for item in order:
            writes = item.value is not None and item.expected in (None, value)
            if item.cluster and (item.saw.value, item.revision is not None) != (value, writes):
                return False
            value = item.value if writes else value
        return not any(later.end < earlier.start for earlier, later in combinations(order, 2))

    # An operation without a reply can come last, where it does no harm.
    return any(map(fits, permutations(history)))


def is_accepted(history):
    try:
        check(history)
    except NotLinearizable:
        return False
    return True


def test_it_accepts_what_a_register_did_and_nothing_for_which_no_order_exists():
    refused = 0
    for dice in map(random.Random, range(1500)):
        history = history_of_a_register(dice)
        assert is_accepted(history), history
        at, other = dice.randrange(5), dice.choice(history)
        fault = dice.choice([{"saw": other.saw or Version()}, {"start": 9, "end": 10}, {"revision": None}])
        history[at] = replace(history[at], **fault) if history[at].cluster else history[at]
        if not some_order_fits(history):
            assert not is_accepted(history), history
            refused += 1
    assert refused > 300


def test_a_recovered_cluster_may_begin_with_an_older_value_but_not_return_to_one():
    first, second = Version("first", 1), Version("second", 2)
    before = [
        Operation("key", 0, "first", None, 1, "a", Version(), 1),
        Operation("key", 2, "second", None, 3, "a", first, 2),
    ]
    assert check([*before, Operation("key", 4, end=5, cluster="b", saw=first)]) == 2
    for cluster, versions in (("a", [first]), ("b", [first, second]), ("b", [Version("made up", 1)])):
        reads = [
            Operation("key", 4 + at, end=inf, cluster=cluster, saw=saw) for at, saw in enumerate(versions)
        ]
        assert not is_accepted(before + reads)


@pytest.mark.usefixtures("_can_run_clusters")
def test_a_real_etcd_passes_until_a_read_is_one_revision_behind(tmp_path):
    def call(path, body):
        return local_etcd.call(port, path, **body)

    def call_one_behind(path, body):
        if "compare" not in body:
            body["success"][0]["request_range"]["revision"] = int(call(path, {})["header"]["revision"]) - 1
        return call(path, body)

    def history_of(recorder):
        for _ in range(60):
            recorder.operate()
        return recorder.history

    tools.install()
    with local_etcd.running(etcd_releases.available()[NEW] / "etcd", tmp_path / "data") as port:
        with ThreadPoolExecutor() as pool:
            histories = pool.map(history_of, [Recorder(f"client{number}", call) for number in range(4)])
        history = [item for each in histories for item in each]
        assert check(history) == 1
        assert {(item.expected is None, item.revision is None) for item in history} == {
            (one, other) for one in (True, False) for other in (True, False)
        }
        with pytest.raises(NotLinearizable, match="saw an older state"):
            check(history + history_of(Recorder("stale", call_one_behind)))
