"""examples/postgres, on real pods."""

import json

import pytest

from tests.support.canary import assert_never_shown
from tests.support.packs import cli
from tests.support.postgres import NEW, PACKS, Postgres, database
from tests.support.repo import Preview
from tests.support.waiting import DEADLINE, eventually

SWITCHOVER = ["db-0 hands over to db-1", "promote db-1"]


@pytest.mark.parametrize("command", [["lint", "--strict"], ["test"]])
def test_the_packs_pass_their_own_checks(command):
    result = cli(*command, PACKS)
    assert result.exit_code == 0, result.output


def create(kube, instances, *databases):
    postgres = Postgres(kube, instances)
    kube.create(postgres.manifest())
    postgres.wait_until_ready("initialise db-0")
    for each in databases:
        kube.create(each)
    for each in databases:
        kube.wait_for("Database", each["metadata"]["name"])
    return postgres


def delete(kube, kind, name, **options):
    kube.delete(kind, name, **options)
    eventually(lambda: kube.get(kind, name) is None)


def preview_the_new_image(postgres):
    """Returns the steps, and all of the output."""
    flags = ["--live", "--format=json", f"--packs={PACKS}", *postgres.kube.flags]
    result = cli("diff", "-", *flags, stdin=json.dumps(postgres.manifest(NEW)))
    consequences = Preview(result).report["consequences"]
    return [step["text"] for item in consequences for step in item.get("steps", ())], result.output


def request(kube, *words):
    return cli("request", "postgres/db", *words, f"--timeout={DEADLINE:.0f}s", *kube.flags)


def assert_passwords_are_hidden(postgres, *texts):
    kube = postgres.kube
    pods = [pod["metadata"]["name"] for pod in kube.list("Pod")]
    texts += tuple(kube.request("GET", kube.path("Pod", pod) + "/log").text for pod in pods)
    texts += tuple(json.dumps(kube.list(kind)) for kind in ("Database", "Job", "Pod"))
    for secret in ("db-superuser", "shop-password"):
        assert_never_shown(postgres.password(secret), kube, "Postgres", *texts)


def names_on(postgres):
    return set(
        postgres.sql("SELECT 'database ' || datname FROM pg_database UNION SELECT rolname FROM pg_roles")
    )


def test_a_rolling_change_loses_no_write_and_a_database_is_dropped_only_by_its_creator(kube, start_loop):
    loop = start_loop(PACKS)
    postgres = create(kube, 2, database("shop", dropOnDelete=True))
    postgres.sql("CREATE DATABASE older")
    kube.create(database("older", dropOnDelete=True))

    with postgres.writing("shop"):
        steps, output = preview_the_new_image(postgres)
        kube.patch("Postgres", "db", postgres.manifest(NEW))
        postgres.wait_until_ready(*steps)
    assert steps == ["restart db-1", *SWITCHOVER, "restart db-0"]
    assert postgres.steps() == ["initialise db-0", *steps]
    postgres.assert_one_primary("db-1", switchovers=1)
    kube.wait_for("Database", "older", "ObjectFailed")
    assert_passwords_are_hidden(postgres, loop.log, output)

    before = names_on(postgres)
    kube.delete("Database", "older")
    delete(kube, "Database", "shop")
    eventually(lambda: kube.get("Database", "older") is None)
    assert before - names_on(postgres) == {"database shop", "shop"}
    assert "older" not in before


@pytest.mark.long
@pytest.mark.own_cluster(nodes=3)
@pytest.mark.parametrize("is_killed", [False, True], ids=["undisturbed", "killed-after-each-step"])
def test_on_three_nodes_a_rolling_change_switches_over_once_as_previewed(kube, start_loop, is_killed):
    loops = [start_loop(PACKS)]
    postgres = create(kube, 3, database("shop"))
    assert len({kube.get("Pod", pod)["spec"]["nodeName"] for pod in postgres.pods}) == 3

    with postgres.writing("shop"):
        steps, output = preview_the_new_image(postgres)
        assert steps == ["restart db-2", "restart db-1", *SWITCHOVER, "restart db-0"]
        if is_killed:
            loops[0].kill()
        kube.patch("Postgres", "db", postgres.manifest(NEW))
        if is_killed:
            while steps[-1] not in postgres.steps():
                loops.append(start_loop(PACKS, module="tests.support.dying_after_steps"))
                assert loops[-1].wait() == 9
            loops.append(start_loop(PACKS))
        postgres.wait_until_ready(*steps)
    assert postgres.steps() == ["initialise db-0", *steps]
    assert {kube.get("Pod", pod)["spec"]["containers"][0]["image"] for pod in postgres.pods} == {NEW}
    postgres.assert_one_primary("db-1", switchovers=1)
    assert_passwords_are_hidden(postgres, output, *(loop.log for loop in loops))


@pytest.mark.long
def test_a_requested_switchover_happens_only_if_the_successor_has_every_write(kube, start_loop):
    start_loop(PACKS)
    postgres = create(kube, 2, database("shop"))
    refused = request(kube, "switchover", "to=db-7; reboot")
    assert (refused.exit_code, refused.stdout) == (1, "Refused: db-7; reboot is not one of the pods\n")

    with postgres.writing("shop"):
        postgres.sql("SELECT pg_wal_replay_pause()", "db-1")
        failed = request(kube, "switchover", "to=db-1")
        assert (failed.exit_code, "the primary was not stopped" in failed.stdout) == (1, True), failed.output

        # As if the standby had fallen behind just after the step's own check, which this leaves out.
        kube.kubectl("exec", "db-0", "--", "sh", "-c", "echo db-1 >/tmp/new; mv /tmp/new /tmp/hand-over")
        eventually(lambda: kube.kubectl("logs", "db-0").count("ready to accept connections") == 2)
        postgres.wait_for_a_write()
        postgres.sql("SELECT pg_wal_replay_resume()", "db-1")
        eventually(lambda: postgres.sql("SELECT state FROM pg_stat_replication", "db-0") == ["streaming"])
        postgres.assert_one_primary("db-0", switchovers=0)

        for switchovers, pod in enumerate(["db-1", "db-0"], 1):
            result = request(kube, "switchover", f"to={pod}")
            assert result.exit_code == 0, result.output
            postgres.wait_until_ready()
            postgres.assert_one_primary(pod, switchovers)
            postgres.wait_for_a_write()


@pytest.mark.long
def test_data_is_adopted_or_copied_and_a_lost_volume_is_never_initialised(kube, start_loop):
    def lose(pod):
        kube.delete("PersistentVolumeClaim", f"data-{pod}")
        kube.delete("Pod", pod)

    start_loop(PACKS)
    postgres = create(kube, 2)
    postgres.sql("CREATE TABLE kept AS SELECT 1")
    assert request(kube, "switchover", "to=db-1").exit_code == 0
    delete(kube, "Postgres", "db", propagationPolicy="Foreground")
    kube.create(postgres.manifest())
    postgres.wait_until_ready()
    postgres.assert_one_primary("db-1", switchovers=1)

    claim = kube.uid("PersistentVolumeClaim", "data-db-0")
    lose("db-0")
    eventually(lambda: kube.uid("PersistentVolumeClaim", "data-db-0") != claim)
    eventually(lambda: postgres.sql("TABLE kept", "db-0") == ["1"])

    lose("db-1")
    kube.wait_for_message("Postgres", "db", "db-1 is empty")
    assert postgres.sql("SELECT pg_is_in_recovery(), * FROM kept", "db-0") == ["t|1"]
    lose("db-0")
    kube.wait_for_message("Postgres", "db", "the data is gone from every volume")
    assert postgres.steps() == ["initialise db-0", *SWITCHOVER, "adopt the data of db-1"]


@pytest.mark.long
def test_a_database_is_kept_or_dropped_as_asked_and_its_password_follows_its_secret(kube, start_loop):
    kube.enforce_restricted_pods()
    start_loop(PACKS)
    postgres = create(kube, 1, database("kept"), database("shop", dropOnDelete=True))
    old = postgres.password("shop-password")
    assert postgres.log_in("shop", old) == "shop"
    kube.delete("Secret", "shop-password")
    eventually(lambda: postgres.log_in("shop", postgres.password("shop-password")) == "shop")
    assert postgres.log_in("shop", old) == ""

    postgres.sql("CREATE ROLE person")
    before = names_on(postgres)
    delete(kube, "Database", "kept")
    # Neither is this resource's: one was left by an earlier resource, and the other is a user alone.
    for name in ("kept", "person"):
        kube.create(database(name, dropOnDelete=True) | {"metadata": {"name": f"another-{name}"}})
        kube.wait_for("Database", f"another-{name}", "ObjectFailed")
        delete(kube, "Database", f"another-{name}")
    assert names_on(postgres) == before
    assert postgres.log_in("kept", postgres.password("kept-password")) == "kept"

    delete(kube, "Database", "shop", propagationPolicy="Foreground")
    assert before - names_on(postgres) == {"database shop", "shop"}
