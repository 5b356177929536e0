import json

import pytest

from tests.support.etcd import etcd_cluster
from tests.support.packs import cli

ROLL = ["restart demo-2", "restart demo-1", "move leadership from demo-0 to demo-1", "restart demo-0"]


def diff(repo, before, after, format_="json"):
    before = {"version": "v3.5.16"} | before
    repo.commit({"etcd.json": etcd_cluster(**before)})
    repo.write({"etcd.json": etcd_cluster(**before | after)})
    result = cli("diff", "etcd.json", "--base=main", f"--format={format_}")
    assert result.exit_code == 1, result.stderr
    return json.loads(result.stdout)["consequences"] if format_ == "json" else result.stdout


@pytest.mark.parametrize(
    ("before", "after", "steps", "risk"),
    [
        (
            {},
            {"etcdOptions": ["--log-level=warn"]},
            ROLL,
            "While a member restarts, one more failure would lose quorum.",
        ),
        (
            {"tls": {}},
            {"size": 4},
            ["add demo-3 as a learner", "promote demo-3"],
            "At the riskiest point, 2 more failures would lose quorum.",
        ),
        (
            {"size": 1},
            {"version": "3.5.17"},
            ["restart demo-0"],
            "the cluster is unavailable. Assumes that the only member is healthy.",
        ),
        (
            {"size": 2},
            {"size": 1},
            ["remove demo-1", "delete the claim etcd-data-demo-1, which no member uses"],
            "At the riskiest point, one more failure",
        ),
        (
            {"size": 1},
            {"storageSpec": {"volumeSizeRequest": "9Gi"}},
            ["grow the claim etcd-data-demo-0 to 9Gi"],
            "At the riskiest point, one more failure",
        ),
        (
            {"version": "3.4.37", "backup": {"claim": {"name": "b"}}},
            {"version": "3.5.16"},
            ["take a backup", *ROLL],
            "Assumes 3 healthy members, with demo-0 as the leader.",
        ),
        (
            {"auth": {"rootSecret": "root", "users": [{"name": "old"}, {"name": "shop", "read": ["/a"]}]}},
            {"auth": {"rootSecret": "root", "users": [{"name": "new"}, {"name": "shop", "read": ["/b"]}]}},
            ["delete the user old", "create the user new", "set the permissions of the user shop"],
            "Assumes 3 healthy members",
        ),
        (
            {"auth": {"rootSecret": "root", "users": [{"name": "shop", "read": ["/a"]}]}},
            {"auth": {"rootSecret": "root", "users": [{"name": "shop", "readWrite": ["/a"]}]}},
            ["set the permissions of the user shop"],
            "Assumes 3 healthy members",
        ),
        (
            {"auth": {"rootSecret": "root", "users": [{"name": "shop"}]}},
            {"auth": None},
            ["turn authentication off, which opens every key to every client", "delete the user shop"],
            "Assumes 3 healthy members",
        ),
        ({}, {"auth": {"rootSecret": "root"}}, ["turn authentication on"], "Assumes 3 healthy members"),
    ],
)
def test_it_shows_the_steps_and_the_lowest_fault_tolerance(repo, before, after, steps, risk):
    (planned,) = (item for item in diff(repo, before, after) if item["concern"] == "steps")
    assert [step["text"] for step in planned["steps"]] == steps
    assert risk in planned["message"]


def test_markdown_numbers_the_steps(repo):
    assert "\n  1. `add demo-3 as a learner`\n  2. `promote demo-3`\n" in diff(
        repo, {}, {"size": 4}, "markdown"
    )


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ({}, {"version": "3.4.37"}, "cannot go back from 3.5.16 to 3.4.37"),
        ({}, {"version": "3.6.11"}, "go to 3.5.32 or later first"),
        ({"version": "3.6.10"}, {"version": "3.7.0"}, "go to 3.6.11 or later first"),
        ({"version": "3.5.32", "etcdOptions": ["--enable-v2"]}, {"version": "3.6.11"}, "with --enable-v2"),
        (
            {"version": "3.6.11", "etcdOptions": ["-experimental-x 1"]},
            {"version": "3.7.0"},
            "--experimental-x:",
        ),
        ({"tls": {}}, {"tls": None}, "cannot be turned on or off: set it back"),
        ({"size": 0}, {"size": 3, "version": "3.7.0"}, "one minor version at a time"),
    ],
)
def test_it_refuses_what_the_loop_would(repo, before, after, words):
    (refusal,) = (item["message"] for item in diff(repo, before, after) if item["concern"] == "refused")
    assert words in refusal


def test_new_flags_do_not_reach_the_old_version_when_the_new_one_is_refused(repo):
    consequences = diff(repo, {}, {"version": "3.6.0", "etcdOptions": ["--feature-gates=A=true"]})
    assert [item["concern"] for item in consequences] == ["refused"]


def test_a_dropped_flag_is_refused_and_does_not_reach_a_running_cluster(repo):
    (refusal,) = diff(repo, {"version": "3.7.1"}, {"etcdOptions": ["--experimental-max-learners=2"]})
    assert (refusal["concern"], "use --max-learners" in refusal["message"]) == ("refused", True)


@pytest.mark.parametrize(
    ("storage", "claims", "is_at_risk"),
    [({"whenDeleted": "Delete"}, 3, True), ({"ephemeral": True}, 0, True), ({}, 0, False)],
)
def test_removing_a_resource_shows_the_data_that_goes_with_it(repo, storage, claims, is_at_risk):
    repo.commit(
        {"apps/etcd.json": etcd_cluster(storageSpec=storage), "apps/other.json": etcd_cluster("other")}
    )
    (repo.folder / "apps/etcd.json").unlink()
    report = json.loads(cli("diff", "apps", "--base=main", "--format=json").stdout)
    changes = [item for entry in report["environments"][0]["resources"] for item in entry["changes"]]
    deleted = [item["name"] for item in changes if item["kind"] == "PersistentVolumeClaim"]
    assert deleted == [f"etcd-data-demo-{ordinal}" for ordinal in range(claims)]
    assert any(item["concern"] == "data-at-risk" for item in report["consequences"]) == is_at_risk


def test_turning_the_archive_on_is_a_step_and_restarts_no_member(repo):
    backup = {"claim": {"name": "backups"}}
    text = diff(repo, {"backup": backup}, {"backup": backup | {"continuous": True}}, "text")
    assert "1. start archiving every change, with a new backup unless one leads up to it" in text
    assert "restart" not in text.partition("\ncreate ")[0]
