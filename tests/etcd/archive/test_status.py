"""What the driver makes of the archiver, and what the pack renders for it."""

import json
from dataclasses import replace

import pytest

from reconciler.etcd.client.archiver import parse_report
from reconciler.etcd.disasters import archive
from reconciler.etcd.simulation.model import settled
from reconciler.etcd.state.archiver import Archiver, ArchiveReport
from reconciler.etcd.state.cluster import ClusterState
from reconciler.packs.loader import read_files
from tests.etcd.simulation.history import PACK
from tests.support.disasters import values_flag
from tests.support.etcd import etcd_cluster
from tests.support.packs import ETCD, admitted, cli, write_files

BACKUP = {"s3": {"bucket": "backups"}, "continuous": True}
EXTENT = {
    "firstRevision": 5,
    "firstTime": "2026-01-01T00:00:01Z",
    "lastRevision": 9,
    "lastTime": "2026-01-01T00:10:00Z",
    "lastSnapshot": "20260101T000000Z-0123abcd-abcde.db",
}
BEFORE = EXTENT | {"lineage": "0123abcd", "clusterID": "old", "lagSeconds": 2}


def state_with(status, **facts):
    resource = admitted(PACK, etcd_cluster(version="3.5.16", backup=BACKUP))
    resource = replace(resource, manifest=resource.manifest | {"status": {"archive": status}})
    return ClusterState(resource, replace(settled(resource), **facts))


@pytest.mark.parametrize(
    ("archiver", "holds", "reason", "words"),
    [
        (Archiver(report=ArchiveReport(10, "", EXTENT)), True, "Archiving", "at most 10 s behind"),
        (Archiver(report=ArchiveReport(0, "cannot delete", EXTENT)), True, "Archiving", "but cannot delete"),
        (Archiver(report=ArchiveReport(11, "cannot write", EXTENT)), False, "ArchiveBehind", "cannot write"),
        (Archiver(report=ArchiveReport(None, "cannot list")), False, "ArchiveFailing", "cannot list"),
        (Archiver(report=ArchiveReport(0)), None, "NoArchiveYet", "a backup to start from"),
        (Archiver(problem="cannot pull python"), False, "ArchiverDown", "the archiver cannot pull python"),
        (Archiver(pod={"metadata": {}}), False, "ArchiverDown", "the archiver does not answer"),
    ],
)
def test_the_condition_says_how_it_goes_and_the_range_outlasts_any_trouble(archiver, holds, reason, words):
    report = archive.report(state_with(BEFORE, archiver=archiver))
    assert (report.condition.holds, report.condition.reason) == (holds, reason)
    assert words in report.condition.message
    assert report.status.items() >= EXTENT.items()
    lag = archiver.report and archiver.report.lag_seconds
    assert (report.status["lagSeconds"], report.gauges.get("etcd_archive_lag_seconds")) == (lag, lag)
    assert report.gauges["etcd_archive_failing"] == (holds is False)


def test_without_a_quorum_the_archiver_stays_as_it_is():
    assert archive.for_templates(state_with(BEFORE))["clusterID"] == "settled"
    down = {"answers": {}, "volumes": {}}
    assert archive.for_templates(state_with(BEFORE, **down)) == {
        "lineage": "0123abcd",
        "clusterID": "old",
        "replicas": 1,
    }
    assert archive.for_templates(state_with({}, **down)) is None


def test_the_archivers_last_backup_is_remembered_when_it_is_turned_off():
    state = state_with(BEFORE)
    state.spec["backup"] = {"s3": BACKUP["s3"]}
    assert archive.report(state).status == {"lastSnapshot": EXTENT["lastSnapshot"]}


def test_only_its_own_pods_report_is_believed():
    reply = EXTENT | {"pod": "ours", "lagSeconds": 3, "problem": ""}
    assert parse_report(reply, "ours") == ArchiveReport(3, "", EXTENT)
    assert parse_report(reply, "another") is None
    assert parse_report(reply | {"lastSnapshot": "../other.db"}, "ours") is None


def rendered(*flags, **spec):
    result = cli(
        "render", "-", "-o", "json", *flags, stdin=json.dumps(etcd_cluster(version="3.5.16", **spec))
    )
    return {f"{item['kind']}/{item['metadata']['name']}": item for item in json.loads(result.stdout)["items"]}


def test_the_pod_has_stock_images_and_none_of_the_program_so_that_an_upgrade_leaves_it_alone(tmp_path):
    objects = rendered(values_flag(tmp_path, {"images": {"reconciler": "ours:2"}}), backup=BACKUP)
    pod = objects["Deployment/demo-archiver"]["spec"]["template"]
    images = [item["image"] for item in pod["spec"]["initContainers"] + pod["spec"]["containers"]]
    assert images == ["docker.io/rclone/rclone:1.73.3", "docker.io/library/python:3.13-alpine"]
    assert "annotations" not in pod["metadata"]
    modules = {file.name: file.read_text() for file in (ETCD / "files/archive").glob("*.py")}
    assert objects["ConfigMap/demo-archive-code"]["data"] == modules


def test_a_cluster_without_an_archive_needs_no_python():
    assert "python" not in json.dumps(rendered(backup={"s3": BACKUP["s3"], "drill": {}}))


def test_what_pip_compiles_is_no_part_of_a_pack(tmp_path):
    write_files(tmp_path, {"pack.yaml": "{}", "files/a.py": "", "files/__pycache__/a.pyc": ""})
    assert sorted(read_files(tmp_path)) == ["files/a.py", "pack.yaml"]


@pytest.mark.parametrize(
    ("restore", "words"),
    [
        ({"toRevision": 5, "toTime": "2026-01-01T00:00:00Z"}, "Set toRevision or toTime, not both"),
        ({"toTime": "2026-01-01 00:00"}, "spec.restore.toTime"),
        ({"toRevision": 5, "ifExists": True}, "Remove ifExists"),
        ({"toRevision": 0}, "spec.restore.toRevision"),
    ],
)
def test_a_target_that_makes_no_sense_is_refused(restore, words):
    result = cli("render", "-", stdin=json.dumps(etcd_cluster(backup=BACKUP, restore=restore)))
    assert (result.exit_code, words in result.stderr) == (2, True)
