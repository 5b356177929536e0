"""Seeded histories of a join, apart from the others so that those keep their seeds."""

from collections import Counter

import pytest

from reconciler.etcd import safety
from reconciler.etcd.state import join_record
from reconciler.etcd.steps import moving_in
from tests.etcd.simulation.joining import live_through_a_join

_IN_EVERY_RUN, _HISTORIES = 150, 1500
_ALWAYS_SAFE = safety.Ruling(True, "")


@pytest.mark.slow
@pytest.mark.parametrize(
    "first",
    [
        pytest.param(first, marks=[pytest.mark.long] * bool(first))
        for first in range(0, _HISTORIES, _IN_EVERY_RUN)
    ],
)
def test_no_join_bootstraps_breaks_quorum_or_loses_a_write_and_each_is_finished_or_undone(first):
    ends, steps = Counter(), Counter()
    for seed in range(first, first + _IN_EVERY_RUN):
        end, taken = live_through_a_join(seed)
        ends[end] += 1
        steps += taken
    assert ends.keys() == {"Done", "Undone"}
    assert {"OldMemberRemoved", "LeadershipMoved", "VolumeDiscarded", "MemberRestarted"} <= steps.keys()


def _retire_all(state, join, retire=moving_in._retire):
    everyone = frozenset(member.id for member in state.old.listed.values())
    return retire(state, moving_in.replace(join, retiring=everyone))


_NO_GATE = (safety, "_retirement_was_requested", lambda *_: _ALWAYS_SAFE)
CARELESS = {
    "retiring unasked": ([(moving_in, "_retire", _retire_all), _NO_GATE], "removed unasked"),
    "retiring while a member is down": ([_NO_GATE], "while another member was down"),
    "forgetting the join": ([(join_record, "merged", lambda _: None)], "does not settle"),
}


@pytest.mark.slow
@pytest.mark.parametrize("mistake", CARELESS)
def test_it_finds_a_safety_check_that_is_disabled(monkeypatch, mistake):
    patches, failure = CARELESS[mistake]
    for patch in patches:
        monkeypatch.setattr(*patch)

    def fails_so(seed):
        try:
            live_through_a_join(seed)
        except AssertionError as error:
            return failure in str(error)
        return False

    assert any(map(fails_so, range(_IN_EVERY_RUN)))


def test_the_gate_alone_keeps_an_old_member_whose_removal_nobody_requested(monkeypatch):
    monkeypatch.setattr(moving_in, "_retire", _retire_all)
    assert live_through_a_join(1)[0] in ("Done", "Undone")
