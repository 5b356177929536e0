"""What `decide` and `simulate` make of a request, without a cluster."""

from dataclasses import replace

import pytest

from reconciler.driver import Request, RequestState
from reconciler.etcd.client.queries import _parse_metrics
from reconciler.etcd.requests.handler import PATIENCE_SECONDS
from reconciler.etcd.state.evidence import Empty
from reconciler.etcd.state.jobs import JobRun, with_result
from reconciler.etcd.state.pods import Pod
from reconciler.etcd.state.records import Defragmentation
from reconciler.manifests import names
from reconciler.manifests.objects import without_nulls
from tests.etcd.simulation.history import DESIRED
from tests.etcd.simulation.settled import DRIVER, Settled

BACKUP = {"claim": {"name": "backups"}}
SNAPSHOT = "20260101T000000Z-0123abcd-xxxxx.db"
RUNNING, SUCCEEDED, FAILED, REFUSED = RequestState


class Asked(Settled):
    """With a request that has just been stored."""

    def __init__(self, name, member=None, **spec):
        super().__init__(**spec)
        self.resource = replace(
            self.resource, request=Request("one", name, {"member": member} if member else {})
        )
        for at in self.facts.answers:
            self.change("answers", at, defragment_seconds=0.0)

    def lose(self, *ordinals):
        for at in ordinals:
            self.silence(at).change("pods", at, runs_etcd=False, volume=Empty())
        return self

    def give_a_new_pod(self, ordinal, created="9999"):
        return self.change(
            "pods", ordinal, manifest={"metadata": {"uid": "new", "creationTimestamp": created}}
        )

    def store(self):
        decision = self.decide()
        self.resource = replace(
            self.resource,
            manifest=self.resource.manifest | {"status": without_nulls(dict(decision.status))},
            request=replace(self.resource.request, notes=decision.request.notes),
        )
        return self

    def answers(self, state, words):
        answer = self.decide().request
        assert (answer.state, words in answer.message) == (state, True), answer
        return self

    def with_job(self, result=None, **fields):
        (task,) = self.values["tasks"]
        run = JobRun(task["id"], "the-job", **fields)
        self.facts = replace(self.facts, runs=(run if result is None else with_result(run, result),))
        return self


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        (Asked("backup"), "set spec.backup"),
        (Asked("backup", backup=BACKUP, size=0), "raise spec.size"),
        (Asked("restart", "demo-3"), "name one of demo-0, demo-1, demo-2"),
        (Asked("restart", storageSpec={"ephemeral": True}), "ask for replace-member"),
        (Asked("restart").lose(1, 2), "Lost quorum"),
        (Asked("defragment").change("answers", 0, alarms=("CORRUPT",)), "CORRUPT"),
        (Asked("defragment").change("volumes", 1, capacity=1 << 20), "volumeSizeRequest to 384Mi"),
        (Asked("replace-member", "demo-0", size=1), "has the only copy"),
        (Asked("replace-member", "other-0"), 'there is no member "other-0"'),
        (Asked("recover"), "no recovery is called for"),
        (Asked("recover").silence(0, 1, 2), "no recovery is called for"),
        (Asked("recover").lose(1, 2).change("volumes", 0, is_being_deleted=True), "Take a snapshot"),
        (Asked("compact"), "knows only backup, restart"),
    ],
)
def test_what_makes_no_sense_is_refused_with_a_remedy(asked, words):
    asked.answers(REFUSED, words)
    assert "recovery" not in asked.store().resource.status


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        (Asked("backup", backup=BACKUP).silence(0, 1, 2), "no member is ready"),
        (Asked("restart", "demo-1").silence(2), "demo-2 must be healthy first: demo-2 does not answer"),
        (Asked("restart").silence(1, 2), "no quorum confirms a leader"),
        (Asked("restart").change("pods", 1, is_outdated=True), "for a change of the spec"),
        (Asked("restart").change("volumes", 1, is_being_deleted=True), "would go with its pod"),
        (Asked("defragment").change("answers", 1, defragment_seconds=None), "reach port 2381"),
        (Asked("replace-member", "demo-1", size=5).silence(2), "demo-2 must be healthy first"),
        (
            Asked("replace-member", "demo-1", size=2).change("volumes", 0, is_being_deleted=True),
            "no other healthy member has every write",
        ),
    ],
)
def test_what_is_not_safe_now_waits_and_is_refused_in_the_end(asked, words):
    asked.store().answers(RUNNING, words)
    assert "plan" not in asked.resource.request.notes
    asked.facts = replace(asked.facts, now=PATIENCE_SECONDS + 1)
    asked.answers(REFUSED, words)


@pytest.mark.parametrize(
    ("asked", "step"),
    [
        (Asked("restart"), "restarted demo-2"),
        (Asked("restart").silence(1), "restarted demo-1, which was not serving"),
        (Asked("restart", "demo-0"), "moved leadership from demo-0 to demo-1"),
        (Asked("defragment"), "defragmented demo-1"),
        (Asked("replace-member", "demo-1"), "removed demo-1, to replace it as requested"),
        (Asked("replace-member", "demo-1").silence(1), "removed demo-1, to replace it as requested"),
    ],
)
def test_the_first_step_waits_for_the_plan_to_be_in_status(asked, step):
    assert asked.step is None
    assert asked.store().step == step


@pytest.mark.parametrize(("name", "member"), [("restart", "demo-1"), ("replace-member", "demo-1")])
def test_a_drain_cannot_take_a_second_member_and_a_sick_one_stops_the_request(name, member):
    asked = Asked(name, member, size=5)
    assert (asked.values["minAvailable"], asked.store().values["minAvailable"]) == (3, 4)
    assert asked.silence(2).answers(RUNNING, "demo-2 does not answer").step is None


@pytest.mark.parametrize("name", ["backup", "restart", "defragment", "replace-member"])
def test_a_request_makes_way_for_a_recovery(name):
    Asked(name, "demo-1", backup=BACKUP).store().lose(1, 2).answers(FAILED, "Lost quorum")


def test_a_restart_waits_for_each_member_and_succeeds_once_all_are_new_and_healthy():
    asked = Asked("restart").store().give_a_new_pod(2)
    answers = asked.facts.answers
    assert asked.silence(2).answers(RUNNING, "1 of 3").step is None
    asked.give_a_new_pod(1).give_a_new_pod(0).answers(RUNNING, "3 of 3")
    asked.facts = replace(asked.change("pods", 2, is_ready=True).facts, answers=answers, query_errors={})
    assert asked.answers(SUCCEEDED, "restarted demo-0, demo-1, demo-2").step is None


def test_an_earlier_pod_or_one_without_a_uid_is_not_a_new_one():
    asked = Asked("restart", "demo-1").store()
    asked.give_a_new_pod(1, created="2020-01-01T00:00:00Z").answers(RUNNING, "0 of 1")
    asked.facts = replace(asked.facts, pods=asked.facts.pods | {1: Pod(asked.facts.pods[0].version, True)})
    asked.answers(RUNNING, "0 of 1")


@pytest.mark.parametrize("plan", ["text", {"demo-1": "2"}, {"demo-1": {}}, {"demo-1": {"id": None}}])
@pytest.mark.parametrize("name", ["restart", "defragment", "replace-member"])
def test_garbled_notes_cause_no_step_and_no_success(name, plan):
    asked = Asked(name, "demo-1")
    asked.resource = replace(asked.resource, request=replace(asked.resource.request, notes={"plan": plan}))
    assert (asked.step, asked.decide().request.state is SUCCEEDED) == (None, False)


def test_only_etcds_own_metric_proves_a_defragmentation():
    asked = Asked("defragment", "demo-1").change("answers", 1, defragment_seconds=0.5).store()
    assert asked.change("answers", 1, defragment_seconds=None).answers(RUNNING, "cannot be read").step is None
    assert asked.change("answers", 1, defragment_seconds=0.0).answers(RUNNING, "0 of 1").step
    assert asked.change("answers", 1, defragment_seconds=0.7).answers(SUCCEEDED, "demo-1 from").step is None


def test_a_defragmentation_that_never_shows_is_given_up():
    asked = Asked("defragment", "demo-1").store()
    for time in (1, 2):
        assert asked.change("volumes", 1, defragmentation=Defragmentation(time)).store().step
    assert (
        asked.change("volumes", 1, defragmentation=Defragmentation(3)).answers(FAILED, "3 tries").step is None
    )


def test_a_failed_defragmentation_fails_the_request_and_spares_the_other_members():
    asked = Asked("defragment").store()
    asked.change("volumes", 1, defragmentation=Defragmentation(1, failure="no space left"))
    assert asked.answers(FAILED, "no space left").step is None


@pytest.mark.parametrize(
    ("text", "seconds"), [("0\n", 0), ("1.5e-05\n", 1.5e-05), ("NaN\n", None), ("1.2", None), ("\n", None)]
)
def test_a_metric_that_is_garbled_or_cut_short_is_unknown(text, seconds):
    known = (
        'etcd_server_id{server_id="a"} 1\netcd_debugging_mvcc_current_revision 1\netcd_server_has_leader 1\n'
    )
    metrics = _parse_metrics(f"{known}etcd_disk_backend_defrag_duration_seconds_sum {text}")
    assert metrics.defragment_seconds == seconds


@pytest.mark.parametrize(
    ("job", "state", "words"),
    [
        ({"result": SNAPSHOT}, SUCCEEDED, SNAPSHOT),
        ({"result": "sidecar: Error"}, FAILED, "not understood"),
        ({"failure": "the upload failed"}, FAILED, "the upload failed"),
        ({"has_lost_its_result": True}, FAILED, "not known whether a backup was stored"),
        ({"problem": "its pod cannot be scheduled"}, RUNNING, "cannot be scheduled"),
    ],
)
def test_a_backup_succeeds_only_with_the_name_of_its_snapshot(job, state, words):
    asked = Asked("backup", backup=BACKUP)
    assert asked.values["tasks"] == []
    asked.store().with_job(**job)
    asked.facts = replace(asked.facts, now=60)
    assert asked.answers(state, words).step is None


def test_a_deleted_backup_job_is_not_made_again_and_one_that_cannot_be_listed_is_not_deleted():
    asked = Asked("backup", backup=BACKUP).store().with_job().store()
    asked.facts = replace(asked.facts, runs=(), are_runs_known=False)
    assert asked.answers(RUNNING, "cannot list Jobs").values["tasks"]
    asked.facts = replace(asked.facts, are_runs_known=True)
    assert not asked.answers(FAILED, "the-job was deleted").values["tasks"]


def test_a_backup_waits_for_one_that_is_running():
    asked = Asked("backup", backup=BACKUP)
    asked.facts = replace(asked.facts, runs=(JobRun("backup", "hourly"),))
    assert not asked.store().answers(RUNNING, "hourly must end first").values["tasks"]


def test_a_recovery_begins_once_and_goes_on_without_its_request():
    asked = Asked("recover").lose(1, 2).store()
    assert "recovery" not in asked.resource.status
    begun = asked.store().resource.status["recovery"]["startTime"]
    asked.facts = replace(asked.facts, now=60)
    assert asked.store().resource.status["recovery"]["startTime"] == begun
    asked.resource = replace(asked.resource, request=None)
    assert asked.values["replicas"] == 0


def test_a_recovery_does_not_lie_in_wait():
    asked = Asked("recover")
    healthy = asked.facts
    asked.lose(1, 2).store()
    asked.resource.manifest["metadata"]["annotations"] = {names.PAUSED: "true"}
    assert asked.answers(REFUSED, "paused").decide().status["recovery"] is None
    del asked.resource.manifest["metadata"]["annotations"]
    asked.facts = healthy
    assert asked.answers(REFUSED, "no recovery is called for").decide().status["recovery"] is None


REPLACE = [
    "remove demo-0, to replace it as requested",
    "delete the claim etcd-data-demo-0, which no member uses",
    "add demo-0 as a learner",
    "promote demo-0",
]
MOVE = "move leadership from demo-0 to demo-1"


@pytest.mark.parametrize(
    ("asked", "steps"),
    [
        (Asked("backup", backup=BACKUP), ["take a backup"]),
        (Asked("restart"), ["restart demo-2", "restart demo-1", MOVE, "restart demo-0"]),
        (Asked("restart", "demo-1"), ["restart demo-1"]),
        (Asked("defragment"), ["defragment demo-1", "defragment demo-2", MOVE, "defragment demo-0"]),
        (Asked("replace-member", "demo-0"), [MOVE, *REPLACE]),
        (Asked("replace-member", "demo-0", storageSpec={"ephemeral": True}), [MOVE, *REPLACE]),
    ],
)
def test_a_dry_run_lists_the_steps(asked, steps):
    forecast = DRIVER.simulate(asked.resource, asked.facts, DESIRED, ())
    assert [step.text for step in forecast.steps] == steps


def test_a_dry_run_of_a_recovery_says_what_it_costs():
    asked = Asked("recover").lose(1, 2)
    forecast = DRIVER.simulate(asked.resource, asked.facts, DESIRED, ())
    assert "stop every member" in [step.text for step in forecast.steps]
    assert "are lost" in forecast.remark
