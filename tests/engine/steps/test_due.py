"""What counts as due in a deletion, and in a request beside a failure."""

from dataclasses import replace

import pytest

from reconciler.driver import Request
from reconciler.engine.clean_up import remainder
from reconciler.engine.evaluate import Observed, evaluate
from reconciler.engine.findings import Finding
from reconciler.engine.steps.forecast import evaluate_as_new, forecast_steps
from reconciler.engine.steps.progress import CurrentStep, Failure, Progress
from reconciler.engine.steps.sequence import Delivery, Sending, Sequencer
from reconciler.manifests.objects import timestamp
from reconciler.packs.settings import load_settings
from reconciler.packs.steps.application import Answer, Application
from tests.support.packs import admitted, make_pack, sample

WORKLOAD = """\
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec: {template: {metadata: {labels: {{ ownerLabels }}}, spec: {containers: [{name: main}]}}}
"""
PROBES = """\
role: {exec: {command: [role]}, assume: primary}
backup: {http: {url: "http://a.test"}, assume: {status: 404}}
"""
DROP = '- {name: drop, http: {url: "http://a.test"}}\n'
DRAIN = "- {name: drain, exec: {pod: {{ pods[0].name }}, command: [drain]}}\n"
NO_BACKUP = "{% if probes.backup.status != 200 %}\n- wait: no backup\n{% endif %}\n"
NO_PRIMARY = """\
{% if not pods | selectattr("probes.role", "eq", "primary") %}
- wait: no primary
{% endif %}
"""


def evaluated(steps, backup=Answer({"status": 404}), request=None, application=None, **observed):  # noqa: B008
    """With no pod, unless an application is given."""
    files = {"_probes.yaml.j2": PROBES, "_steps.yaml.j2": "{% if deleting %}{% endif %}\n" + steps}
    pack = make_pack(
        WORKLOAD, files, owns=["apps/v1/StatefulSet"], uses=["exec", "http"], requests={"go": {}}
    )
    given = Observed(replace(admitted(pack, sample()), request=request), load_settings(), **observed)
    (question,) = evaluate(pack, given).operation.application.questions
    answers = {question.target: replace(backup, identity=question.identity)}
    return evaluate(pack, replace(given, application=replace(application or Application(), answers=answers)))


def names(evaluation):
    return [getattr(step, "name", None) or step.why for step in evaluation.operation.steps.steps]


@pytest.mark.parametrize(
    ("steps", "due", "skipped"),
    [
        (DROP, ["drop"], []),
        (DRAIN + DROP, ["drop"], ['the step "drain", as db-0 has gone']),
        (NO_BACKUP + DROP, ["no backup", "drop"], []),
        (
            NO_BACKUP + NO_PRIMARY + DROP,
            ["no backup"],
            ["any step that depends", 'the steps from "no primary" on'],
        ),
        (NO_PRIMARY + DROP, [], ["any step that depends", 'the steps from "no primary" on']),
        ("{% if pods[0].probes.role %}\n" + DROP + "{% endif %}", [], ["all steps, which need the pods"]),
    ],
)
def test_with_the_pods_gone_nothing_passes_a_wait(steps, due, skipped):
    left = remainder(evaluated(steps, is_deleted=True), {"StatefulSet/db"}, can_create_jobs=True)
    assert names(left.evaluation) == due
    assert [text[: len(start)] for text, start in zip(left.skipped, skipped, strict=True)] == skipped


def test_a_mistake_in_the_steps_is_no_reason_to_skip_them():
    left = remainder(evaluated("{{ typo }}", is_deleted=True), {"StatefulSet/db"}, can_create_jobs=True)
    assert isinstance(left.evaluation.operation.steps, Finding)


def test_a_clean_up_that_went_on_without_a_value_is_not_finished():
    steps = "{% if probes.backup.status | default(0) == 200 %}\n" + DROP + "{% endif %}"
    silent = Answer(why_not="no answer")
    assert evaluated(steps, silent).operation.steps.awaited == ()
    assert (
        str(evaluated(steps, silent, is_deleted=True).operation.steps.awaited[0])
        == "Probe/backup status (no answer)"
    )

    workload = evaluated("").objects[0].id
    lacking = Application(workloads={workload: 1}, missing_pods={workload: ["db-0"]})
    each = evaluated("{% for pod in pods %}{% endfor %}", application=lacking, is_deleted=True)
    assert str(each.operation.steps.awaited[0]) == "Pod/db-0 (it does not exist)"


@pytest.mark.parametrize(
    ("own", "due"),
    [
        (DROP.replace("drop", "go"), "go"),
        ("", 'the pack\'s other steps come first, and have stopped as "drop" failed'),
    ],
)
def test_a_request_does_not_carry_on_what_a_failure_has_stopped(own, due):
    steps = "{% if request %}\n" + own + "{% endif %}\n" + DROP
    progress = Progress(failure=Failure("drop", "", evaluated(steps).operation.epoch))
    assert names(evaluated(steps, request=Request("1", "go"), progress=progress)) == [due]


def move(delivery, backup, pod="", **observed):
    expect, epoch = {"backup": {"status": 200}}, evaluated("").operation.epoch
    current = CurrentStep("make", timestamp(0), 5, epoch, pod=pod, expect=expect, record={"made": True})
    evaluation = evaluated("", backup, progress=Progress(current), **observed)
    return Sequencer(evaluation, evaluation.operation, delivery, None, (), 100).move().progress


@pytest.mark.parametrize("is_deleted", [False, True])
def test_what_a_step_has_made_is_recorded_though_its_expectation_fails(is_deleted):
    after = move(Delivery(Sending.SUCCEEDED), Answer({"status": 404}), is_deleted=is_deleted)
    assert (after.recorded, after.current, bool(after.failure)) == ({"made": True}, None, not is_deleted)


def test_a_deletion_finds_out_what_a_step_made_before_a_crash():
    assert move(None, Answer({"status": 200}), is_deleted=True).recorded == {"made": True}
    assert move(None, Answer({"status": 404}), is_deleted=True) == Progress()
    assert move(None, Answer(why_not="no answer"), is_deleted=True).current


def test_a_step_whose_pod_has_gone_for_good_stops_nothing():
    after = move(Delivery(Sending.FAILED), Answer({"status": 404}), pod="web-abc")
    assert (after.current, after.failure) == (None, None)


def test_a_step_that_only_done_holds_back_never_ends():
    evaluation = evaluated('{% if "drop" not in done %}\n' + DROP + "{% endif %}")
    assert forecast_steps(evaluate_as_new(evaluation.pack, evaluation.observed)).is_endless
