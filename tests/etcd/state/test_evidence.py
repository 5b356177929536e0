"""What the driver makes of pods, Jobs and Events, from objects as Kubernetes writes them."""

import json

import pytest
from hypothesis import given, strategies

from reconciler.etcd.state.evidence import DAMAGED, Empty, HasData, Unknown, read_report
from reconciler.etcd.state.jobs import TASK_LABEL, read_run
from reconciler.etcd.state.pod_failures import newest_warning
from reconciler.etcd.state.pods import read_pod

TIME = "2026-01-01T00:00:00Z"


def ended(name, code, message="", **fields):
    return {"name": name, "state": {"terminated": {"exitCode": code, "message": message}}, **fields}


def member(gate=None, etcd=None):
    status = {
        "initContainerStatuses": [gate or ended("gate", 0)],
        "containerStatuses": [etcd] if etcd else [],
    }
    return read_pod({"metadata": {"labels": {}}, "spec": {}, "status": status}, None, frozenset())


def crashing(*lines):
    return member(etcd=ended("etcd", 1, "\n".join(lines), restartCount=1))


def fatal(error):
    return json.dumps({"level": "fatal", "msg": "discovery failed", "error": error}, separators=(",", ":"))


@pytest.mark.parametrize(
    ("text", "evidence"),
    [
        ("volume: revision 7 cluster ab12", HasData(cluster_id="ab12", revision=7)),
        (
            "volume: revision 9.8123456789e+11 cluster ab term 3 index 9",
            HasData(None, "ab", 981234567890, (3, 9)),
        ),
        ("revision 7", HasData(revision=7)),
        ("volume: revision  cluster ab12", None),
        ("volume: revision 7 cluster ", None),
        ("volume: revision NaN", None),
        ("volume: empty\nsignal: terminated", None),
        ("", None),
    ],
)
def test_only_a_whole_report_is_evidence(text, evidence):
    assert read_report(text) == evidence


@given(
    strategies.integers(1, 255), strategies.sampled_from(["volume: empty", "empty", ""]) | strategies.text()
)
def test_a_volume_is_empty_only_if_the_gate_says_just_that_with_its_own_exit_status(code, text):
    is_proved = (code, text.strip()) == (4, "volume: empty")
    assert isinstance(member(ended("gate", code, text)).volume, Empty) == is_proved


def test_a_gate_that_reports_an_empty_volume_is_believed():
    assert member(ended("gate", 4, "volume: empty\n")).volume == Empty()


@pytest.mark.parametrize(
    "error",
    [
        "walpb: crc mismatch: expected: 1",
        "proto:\u00a0cannot parse invalid wire-format data",
        "proto: integer overflow",
    ],
)
def test_each_versions_words_for_a_damaged_log_are_known(error):
    assert crashing(fatal(error)).volume == DAMAGED


@pytest.mark.parametrize(
    "error",
    ["failed to recover v3 backend from snapshot: permission denied", 'couldn\'t find local name "demo-0"'],
)
def test_words_that_a_whole_volume_can_cause_prove_nothing(error):
    assert isinstance(crashing(fatal(error)).volume, Unknown)


@pytest.mark.parametrize(
    ("lines", "quoted"),
    [
        (
            ["flag provided but not defined: -x", "Usage:", "  etcd [flags]"],
            "flag provided but not defined: -x",
        ),
        ([fatal("no space left on device"), "goroutine 1"], "discovery failed: no space left on device"),
        ([], "exit status 1"),
    ],
)
def test_status_quotes_why_a_member_fails(lines, quoted):
    assert crashing(*lines).problem == f"keeps failing: {quoted}"


def compare_job(*statuses, condition=None):
    template = {"spec": {"containers": [{"name": "read"}]}}
    metadata = {"name": "job", "uid": "1", "creationTimestamp": TIME, "labels": {TASK_LABEL: "compare-1"}}
    conditions = [{"type": condition, "status": "True", "lastTransitionTime": TIME}] * bool(condition)
    job = {"metadata": metadata, "spec": {"template": template}, "status": {"conditions": conditions}}
    pod = {
        "metadata": {"creationTimestamp": TIME, "ownerReferences": [{"uid": "1"}]},
        "status": {"containerStatuses": list(statuses)},
    }
    return read_run(job, [pod] * bool(statuses))


@pytest.mark.parametrize(
    "sidecar", [ended("proxy", 143, "volume: empty"), {"name": "proxy", "state": {"running": {}}}]
)
def test_a_jobs_result_is_that_of_its_own_container(sidecar):
    assert compare_job(sidecar, ended("read", 0, "revision 7\n"), sidecar).result == "revision 7"
    assert compare_job(sidecar, condition="Complete").result is None


def test_a_job_whose_result_is_garbled_or_gone_has_not_succeeded():
    garbled, gone = (
        compare_job(ended("read", 0, "Killed"), condition="Complete"),
        compare_job(condition="Complete"),
    )
    assert (garbled.result, garbled.failure) == (None, "its result is not understood: 'Killed'")
    assert (gone.result, gone.has_lost_its_result) == (None, True)


def test_a_job_that_fails_beside_a_sidecar_that_never_exits_has_failed():
    run = compare_job({"name": "proxy", "state": {"running": {}}}, ended("read", 1, "Error: no room"))
    assert run.failure == "no room"


def test_a_warning_that_a_later_event_has_overtaken_is_not_quoted():
    refused = {"type": "Warning", "lastTimestamp": TIME, "message": 'pods "demo-0" is forbidden: too large'}
    created = {"type": "Normal", "lastTimestamp": "2026-01-01T00:00:01Z"}
    assert (newest_warning([refused]), newest_warning([created, refused])) == ("too large", None)
