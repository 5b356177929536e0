import os

import pytest

from reconciler.driver import RequestState
from reconciler.etcd import safety
from reconciler.etcd.disasters import restoring
from reconciler.etcd.requests import members
from reconciler.etcd.state import data_loss, jobs, recovery_source, requested
from reconciler.etcd.state.claims import Volume
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.evidence import Empty, read_report
from reconciler.etcd.state.requested import RequestName
from reconciler.etcd.steps import leaving, restarts
from tests.etcd.simulation.history import live_through

HISTORIES, IN_EVERY_RUN, AT_A_TIME = int(os.environ.get("TEST_HISTORIES", "10000")), 1000, 500


@pytest.mark.slow
@pytest.mark.parametrize(
    "first",
    [
        pytest.param(first, marks=[pytest.mark.long] * (first >= IN_EVERY_RUN))
        for first in range(0, HISTORIES, AT_A_TIME)
    ],
)
def test_no_step_breaks_quorum_makes_two_clusters_or_deletes_the_last_copy_and_all_settles(first):
    ended = set()
    for seed in range(first, first + AT_A_TIME):
        # A history's beginning repeats with every 16 seeds.
        ended.update(live_through(seed, has_requests=seed // 16 % 2).requests.ended)
    # The requests that end a join have histories of their own.
    names = set(RequestName) - {RequestName.RETIRE_OLD_MEMBERS, RequestName.UNDO_JOIN}
    assert {name for name, state in ended if state is RequestState.SUCCEEDED} == names


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(6747, id="a restart while the cache hides a claim's deletion"),
        pytest.param(12531, id="the only claim that lasts is damaged"),
        pytest.param(15938, id="only a joiner's claim is left"),
        pytest.param(85218, id="a recovery from a joiner while the spec skips a version"),
    ],
)
def test_a_history_that_is_too_rare_for_the_first_thousand(seed):
    live_through(seed)


def _empty_if_kept_out(state, at, evidence=data_loss.evidence):
    pod = state.facts.pods.get(at)
    return Empty() if pod and pod.is_start_blocked and at not in state.answers else evidence(state, at)


_ALWAYS_SAFE = (safety, "judge", lambda *_: safety.Ruling(True, ""))
CARELESS = {
    "restarting without regard to quorum": (
        [(restarts, "_can_restart_unhealthy", lambda *_: True)],
        "it broke quorum",
    ),
    "removing without regard to quorum": ([(leaving, "_can_spare", lambda *_: True)], "it broke quorum"),
    "taking the sick for gone": (
        [(ClusterState, "has_left", lambda self, at: self.leader is not None and at not in self.healthy)],
        "a voter's data",
    ),
    "taking unexpected text for an empty volume": (
        [
            (jobs, "with_result", lambda run, text: jobs.replace(run, result=text)),
            (recovery_source, "read_report", lambda text: read_report(text) or Empty()),
        ],
        "it deleted the last",
    ),
    "shrinking to a deleted claim": ([_ALWAYS_SAFE], "it deleted the last lasting copy"),
    "forgetting that a restore began": (
        [
            (restoring, "claims_with_unwanted_snapshot", lambda _: {}),
            (Volume, "record_names_a_snapshot", False),
        ],
        "there are two clusters",
    ),
    "taking an unreadable volume for empty": (
        [(data_loss, "evidence", _empty_if_kept_out)],
        "its data is whole",
    ),
    "starting on a copy": (
        [(ClusterState, "is_owner_unverified", False)],
        "a copy called the members of its original",
    ),
}


def _noted(name):
    return lambda state: list(requested.noted_members(state, name).keys() & state.facts.pods.keys())


CARELESS_WITH_REQUESTS = {
    "restarting pods by their names": (
        [(requested, "pods_to_restart", _noted("restart"))],
        "restart happened twice",
    ),
    "replacing a member by its name": (
        [(requested, "member_to_replace", lambda state: min(_noted("replace-member")(state), default=None))],
        "replace-member happened twice",
    ),
    "taking a healthy cluster for a restarted one": (
        [(members.Restart, "_has_a_new_pod", lambda *_: True)],
        "it is not so",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("mistake", CARELESS | CARELESS_WITH_REQUESTS)
def test_it_finds_a_safety_check_that_is_disabled(monkeypatch, mistake):
    patches, failure = (CARELESS | CARELESS_WITH_REQUESTS)[mistake]
    for patch in patches:
        monkeypatch.setattr(*patch)

    def fails_so(seed):
        try:
            live_through(seed, has_requests=mistake in CARELESS_WITH_REQUESTS)
        except AssertionError as error:
            return failure in str(error)
        return False

    assert any(map(fails_so, range(3000)))
