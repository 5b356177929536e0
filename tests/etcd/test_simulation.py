import pytest

from reconciler.etcd.steps import leaving, restarts
from reconciler.etcd.survey import Survey
from tests.etcd.simulation import live_through

HISTORIES, AT_A_TIME = 10_000, 1000


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, HISTORIES, AT_A_TIME))
def test_no_step_breaks_quorum_bootstraps_twice_or_deletes_the_last_copy_and_all_settles(first):
    for seed in range(first, first + AT_A_TIME):
        live_through(seed)


@pytest.mark.parametrize(
    ("owner", "name", "careless", "failure"),
    [
        (restarts, "_is_no_loss", lambda *_: True, "it broke quorum"),
        (leaving, "_can_spare", lambda *_: True, "it broke quorum"),
        (
            Survey,
            "has_left",
            lambda self, at: self.leader is not None and at not in self.healthy,
            "a voter's data",
        ),
    ],
)
def test_it_finds_a_safety_check_that_is_disabled(monkeypatch, owner, name, careless, failure):
    monkeypatch.setattr(owner, name, careless)
    failures = []
    for seed in range(300):
        try:
            live_through(seed)
        except AssertionError as error:
            failures.append(str(error))
            if failure in str(error):
                break
    assert failure in str(failures)
