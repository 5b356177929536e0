"""The soak lets only a recovery lose writes, and only the last ones, above the revision that was safe."""

import pytest

from benchmarks.soak.ledger import Entry, Loss, check

ENTRIES = [Entry("a", "old", 1), Entry("b", "old", 2), Entry("c", "old", 3), Entry("d", "new", 100)]
LOSSES = [Loss("old", 1)]


@pytest.mark.parametrize(("keys", "lost"), [("abcd", 0), ("abd", 1), ("ad", 2)])
def test_a_recovery_may_lose_the_last_writes(keys, lost):
    assert check(ENTRIES, LOSSES, set(keys)) == lost


@pytest.mark.parametrize(
    ("entries", "losses", "keys", "words"),
    [
        (ENTRIES, LOSSES, "d", "key='a'.* is lost"),
        (ENTRIES, LOSSES, "abc", "key='d'.* is lost"),
        (ENTRIES, LOSSES, "acd", "key='b'.* is lost, but not"),
        (ENTRIES[:3], [], "ab", "key='c'.* is lost"),
        (ENTRIES, [], "abcd", "were replaced"),
        (ENTRIES[:3], LOSSES, "abc", "were replaced"),
        ([*ENTRIES, Entry("e", "old", 4)], LOSSES, "abcd", "a cluster that had been replaced"),
    ],
)
def test_any_other_loss_fails_and_so_does_a_recovery_that_was_not_expected(entries, losses, keys, words):
    with pytest.raises(AssertionError, match=words):
        check(entries, losses, set(keys))
